"""Which dependence among rows an unsupervised fit must allow for, and which is its subject."""

from typing import Any

from lowfold.decomposition.stability import residual_autocorrelation
from lowfold.model_selection import MIN_CLUSTERS, Dependence

# With a lower autocorrelation, a row's neighbour in time gives away under a tenth of its error.
DRIFTING_ERRORS = 0.3


def nuisance_dependence(found: Dependence | None) -> Dependence | None:
    """The part of what `find_dependence` found that components or a curve must allow for.

    Fewer than `MIN_CLUSTERS` units or times are kinds of row, such as batches, whose differences
    are what is sought.
    """
    if found is None or (found.kind == "units" and found.n_groups >= MIN_CLUSTERS):
        return found
    if found.time is not None and found.time.max() + 1 >= MIN_CLUSTERS:
        return Dependence.of_time(found.time, found.time_column)
    return None


def residuals_drift(model: Any, X: Any, time: Any) -> bool:
    """Say whether rows drift about a fitted reducer, so that a check must hold out blocks of time.

    They do if the `residual_autocorrelation` is at least 0.3. A drift along a curve does not
    count, since that may be the very path that is sought.

    Parameters
    ----------
    model : fitted reducer with ``inverse_transform``
    X : array or frame of shape (n_samples, n_features)
    time : array-like of shape (n_samples,)
    """
    return residual_autocorrelation(model, X, time) >= DRIFTING_ERRORS
