"""Defences against uneven noise and gross outliers.

Under an even, Gaussian noise model the noisiest rows set the directions, and an extra direction
can be bought merely by isolating them. Weights are None where that model is adequate.
"""

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from lowfold.numerics.moments import moments

# A residual is gross beyond this multiple of the residuals' 90% quantile: 4.1 Gaussian SDs.
_GROSS = 2.5
# No row's fitted noise SD may differ from the typical one by more than this factor.
_MAX_SPREAD_RATIO = 6


def without_wild_cells(X: np.ndarray) -> np.ndarray:
    """`X`, or a copy with its wild cells pulled in, if any column has most of its spread in them.

    Such a cell would squash the rest of its column once that is standardised.
    """
    total = moments(X, diagonal=True)
    reach = np.maximum(X.max(axis=0) - total.mean, total.mean - X.min(axis=0))
    tamed = X
    for column in np.flatnonzero(reach**2 > 36 * total.covariance()):
        values = X[:, column].astype(np.float64)
        distinct = np.unique(values)
        low, high = np.quantile(distinct, [0.05, 0.95], method="nearest")
        if (
            np.clip(values, low - 4 * (high - low), high + 4 * (high - low)).std()
            < values.std() / 2
        ):
            tamed = X.copy() if tamed is X else tamed
            tamed[:, column] = np.clip(values, 2 * low - high, 2 * high - low)
    return tamed


def outlier_weights(Y: np.ndarray, fitted: np.ndarray | None = None) -> np.ndarray | None:
    """Weights that hold in check the rows far from `fitted`, or from the median."""
    centre = np.median(Y, axis=0) if fitted is None else fitted
    weights = _taming_weights(np.linalg.norm(Y - centre, axis=1), Y)
    return None if weights.min() > 0.25 else weights


def residual_weights(scores: np.ndarray, Y: np.ndarray, fitted: np.ndarray) -> np.ndarray | None:
    """Inverse noise variances, as a smooth function of a model's unit-variance `scores`."""
    sizes = np.linalg.norm(Y - fitted, axis=1)
    level = ndtri(rankdata(fitted[:, 0]) / (len(Y) + 1))
    trends = np.column_stack([level, np.clip(scores, -3, 3)])
    spread = _fitted_spread(
        sizes * np.sqrt(_taming_weights(sizes, Y)), np.hstack([trends, trends**2])
    )
    weights = _taming_weights(sizes / spread, Y) / spread**2
    return None if np.all(spread == 1) and weights.min() > 0.5 else weights


def differ(weights: np.ndarray | None, others: np.ndarray | None) -> bool:
    """Whether two sets of weights are far enough apart to be worth a new fit."""
    if weights is None or others is None:
        return weights is not others
    change = np.log(weights / others)
    return change.std() > 0.25 or np.abs(change).max() > 2


def _taming_weights(sizes: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Weights under which no residual counts for more than a barely gross one."""
    # Tied outputs count once, or the non-zeros of a mostly zero response would all be outliers.
    distinct = np.unique(Y[:, 0], return_index=True)[1]
    limit = _GROSS * np.quantile(sizes[distinct], 0.9) + 1e-100
    return (limit / np.maximum(sizes, limit)) ** 2


def _fitted_spread(sizes: np.ndarray, trends: np.ndarray) -> np.ndarray:
    """A log-linear gamma regression of `sizes`, or all ones if the BIC does not favour it."""
    n, k = trends.shape
    if n < 10 * k or not sizes.any():
        return np.ones(n)
    design = np.column_stack([np.ones(n), trends])
    solver = np.linalg.solve(design.T @ design + np.eye(k + 1), design.T)
    sizes, log_spread, bound = sizes / sizes.mean(), np.zeros(n), np.log(_MAX_SPREAD_RATIO)
    for _ in range(8):
        change = design @ (solver @ (sizes * np.exp(-log_spread) - 1))
        log_spread += change / max(1, np.abs(change).max())
    log_spread = np.clip(log_spread - log_spread.mean(), -bound, bound)
    relative = sizes * np.exp(-log_spread)
    gain = (
        -n * (np.log(relative.mean()) + log_spread.mean()) * relative.mean() ** 2 / relative.var()
    )
    return np.exp(log_spread) if gain > k / 2 * np.log(n) else np.ones(n)
