"""Pillai's trace test for the rank of a cross-covariance, at any number of rows and columns."""

import numpy as np
from scipy.stats import pearson3

# Sums of squared correlations are known no better than this fraction of their size.
_ROUNDING = 1e-9


def score_pvalues(
    variances: np.ndarray,
    cross: np.ndarray,
    n_rows: float,
    rows: tuple[np.ndarray, np.ndarray] | None = None,
) -> np.ndarray:
    """For each d below the shorter side of `cross`, a test that d directions are enough.

    The columns of X are uncorrelated, with these `variances`, and `cross` holds their covariances
    with orthonormal basis functions. The statistic is the sum of its squared singular values
    after the d-th. With unit variances that is Pillai's trace, the likelihood's score statistic.

    If d directions are enough, the other basis functions point anywhere among the vectors over
    the rows that are orthogonal to a constant and to the first d. The statistic's first three
    moments under such rotations are known for any n, p and correlation, where no χ² law holds.
    Given the `rows` of X and of the functions, they also allow for heavy tails in both.
    """
    left, singular, right = np.linalg.svd(cross, full_matrices=False)
    fitted = left * singular
    extra = np.zeros((len(singular), 2))
    if rows is not None:
        extra = _leverage_cumulants(*rows, fitted, right.T, n_rows)
    # The covariance left after d functions is S − FFᵀ, for the first d columns F of `fitted`.
    squares = singular**2
    once, twice = (variances**power @ fitted**2 for power in (1, 2))
    pvalues = np.ones(len(singular))
    for d in range(len(singular)):
        s = squares[:d]
        traces = (
            variances.sum() - s.sum(),
            np.sum(variances**2) - 2 * once[:d].sum() + s @ s,
            np.sum(variances**3) - 3 * twice[:d].sum() + 3 * once[:d] @ s - np.sum(s**3),
        )
        if traces[0] > _ROUNDING * variances.sum():
            m, r = n_rows - 1 - d, cross.shape[1] - d
            pvalues[d] = _upper_tail(squares[d:].sum(), traces, m, r, extra[d])
    return pvalues


def _leverage_cumulants(
    X: np.ndarray, functions: np.ndarray, fitted: np.ndarray, mixing: np.ndarray, n: float
) -> np.ndarray:
    """For each d, the second and third cumulants, under permutation, of the terms within rows.

    An outlying row of X that falls in a rare class adds much to the statistic by chance. Rotations
    miss this, as they spread every row evenly. For Gaussian rows it is smaller by a factor of n.
    """
    sizes, leverages = np.vecdot(X, X), np.vecdot(functions, functions)
    cumulants = []
    for direction, products, values in zip(
        fitted.T, fitted.T @ X.T, mixing.T @ functions.T, strict=True
    ):
        a, b = (sizes - sizes.mean()) / n, (leverages - leverages.mean()) / n
        cumulants.append([(a @ a) * (b @ b), (a * a @ a) * (b * b @ b)])
        sizes += values * (values * (direction @ direction) - 2 * products)
        leverages -= values**2
    return np.array(cumulants) * n / len(X) ** 2


def _upper_tail(
    statistic: float, traces: tuple[float, float, float], m: float, r: int, extra: np.ndarray
) -> float:
    """P(tr KP ≥ statistic) for a random rank-r projection P of m dimensions, from tr K, K², K³."""
    first, second, third = traces
    spread = second - first**2 / m
    if m <= max(r, 2) or spread <= _ROUNDING * second:
        return 1.0  # every rotation gives the same statistic
    lean = third - 3 * first * second / m + 2 * first**3 / m**2
    variance = 2 * r * (m - r) * spread / (m * (m - 1) * (m + 2))
    cumulant = 8 * r * (m - r) * (m - 2 * r) * lean / (m * (m - 1) * (m - 2) * (m + 2) * (m + 4))
    variance, cumulant = variance + extra[0], cumulant + extra[1]
    # A negative skew would end the tail at a point that the statistic can pass.
    skew = max(cumulant / variance**1.5, 0.0)
    return float(pearson3.sf((statistic - first * r / m) / np.sqrt(variance), skew))
