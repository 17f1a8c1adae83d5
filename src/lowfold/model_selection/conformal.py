"""Conformal prediction's quantiles of held-out scores, for weighted and grouped rows."""

from typing import Any

import numpy as np
from scipy.stats import rankdata

from lowfold.model_selection.effective_size import intraclass_correlations


def effective_rows(scores: np.ndarray, weights: np.ndarray, groups: np.ndarray | None) -> float:
    """How many independent rows of equal weight would fix a quantile as well as these do."""
    shares, ranks = weights / weights.sum(), rankdata(scores)
    variance = shares @ shares
    if groups is not None and np.ptp(ranks) > 0:
        correlation = intraclass_correlations(ranks[:, None], groups)[0]
        variance += correlation * (np.sum(np.bincount(groups, shares) ** 2) - variance)
    # Rounding keeps a whole number whole.
    return float(np.round(1 / variance, 6))


def highest_level(n_rows: Any) -> Any:
    """How often a new score is below all of so many. It takes a place in their ranking too."""
    return n_rows / (n_rows + 1)
