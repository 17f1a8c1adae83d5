"""Whether a test and a held-out score together show a relationship."""

from lowfold.inference.held_out import HeldOutErrors
from lowfold.model_selection import Dependence

# The level for a p-value that the held-out score bears out, and for one that it does not.
SIGNIFICANCE_LEVELS = (0.05, 0.01)


def relationship_found(
    pvalue: float, held_out: HeldOutErrors, dependence: Dependence | None = None
) -> bool:
    """Say whether p ≤ 0.01, or p ≤ 0.05 with a held-out R² of more than its standard error.

    A test at 5% alone errs more often than that, since faint dependence between rows goes unseen.
    Series that drift often score well by chance, so their score bears nothing out.

    Parameters
    ----------
    pvalue : float
        That of `effect_test`, for all the predictors together.
    held_out : HeldOutErrors
    dependence : Dependence, optional
    """
    level, strict_level = SIGNIFICANCE_LEVELS
    drifts = dependence is not None and dependence.time is not None
    is_borne_out = held_out.r2 > held_out.standard_error and not drifts
    return bool(pvalue <= (level if is_borne_out else strict_level))
