"""Partial pooling: empirical Bayes levels and scales for tasks with too few rows of their own."""

import numpy as np
from scipy.special import digamma, polygamma

# From this many rows on, a task's level and scale are not shrunk.
SMALL_ROWS = 20
# Fewer rows than this can have the same y by chance.
CHANCE_ROWS = 8
# A function of X has heavier tails than the noise, so its variance is the less certain.
_EXCESS_KURTOSIS = 4
# A task this many standard deviations from the others is an outlier among them.
_FAR = 4
# A residual is gross beyond this multiple of the residuals' 90% quantile: 4.1 Gaussian SDs.
_GROSS = 2.5


def robust_weights(Y: np.ndarray, fitted: np.ndarray | None = None) -> np.ndarray | None:
    """Weights that winsorize the rows far from `fitted`, or from the median, if there are any.

    `clip_outliers` looks six deviations out, which no value reaches in a task of under 38 rows.
    """
    sizes = np.linalg.norm(Y - (np.median(Y, axis=0) if fitted is None else fitted), axis=1)
    if 5 <= len(Y) < SMALL_ROWS:  # an outlier would set the quantile itself
        limit, margin = 3 * np.sort(sizes)[-2], 3
    else:  # ties count once, or the non-zeros of a mostly zero response would all be outliers
        distinct = np.unique(Y[:, 0], return_index=True)[1]
        limit, margin = _GROSS * np.quantile(sizes[distinct], 0.9), 2
    return (limit / np.maximum(sizes, limit)) ** 2 if 0 < margin * limit < sizes.max() else None


def pooled_scales(scales: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The tasks' standard deviations of one target, with the small tasks' shrunk together.

    A task whose y is constant by chance gets the typical one.
    """
    varies, is_small = scales > 0, counts < SMALL_ROWS
    if varies.sum() < 2 or not is_small.any():
        return scales
    n = counts[varies]
    logs = 2 * np.log(scales[varies]) + np.log(n / 2) - digamma((n - 1) / 2)
    logs = _shrunk(logs, polygamma(1, (n - 1) / 2) + _EXCESS_KURTOSIS / n)
    pooled = np.full(len(scales), np.median(logs))
    pooled[varies] = logs
    return np.where(is_small & (varies | (counts < CHANCE_ROWS)), np.exp(pooled / 2), scales)


def level_shifts(levels: np.ndarray, noise: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """How far to move each task's level of one target, whose rows have the variance `noise`."""
    shifts, known = np.zeros(len(levels)), noise > 0
    if known.sum() > 1:
        shifts[known] = _shrunk(levels[known], (noise / counts)[known]) - levels[known]
    return shifts * (counts < SMALL_ROWS)


def _shrunk(estimates: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Posterior means under a Gaussian prior that is fitted to the estimates, bar the far ones."""
    squares = (estimates - np.median(estimates)) ** 2
    # The median of a squared standard normal is 0.455.
    is_near = squares <= _FAR**2 * np.maximum(np.median(squares) / 0.455, variances)
    values, errors = estimates[is_near], variances[is_near]
    spread = values.var()
    for _ in range(20):  # Fisher scoring of the restricted likelihood
        weights = (spread + errors).min() / (spread + errors)
        centre = np.average(values, weights=weights)
        excess = np.average((values - centre) ** 2 - errors, weights=weights**2)
        spread = max(excess + (spread + errors).min() / weights.sum(), 0)
    return estimates + is_near * variances / (spread + variances) * (centre - estimates)
