"""Large-sample tests that d directions are enough, for d = 0, 1, …"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from lowfold.supervised.inverse.candidates import SliceMoments, hessian_candidate

LEVEL = 0.01
_MAX_TESTS = 10
_PAIRED_ROWS = 1000


def first_accepted(tests: pd.DataFrame) -> int:
    """The smallest dimension that is not rejected."""
    return int(np.append(tests["pvalue"] < LEVEL, False).argmin())


def sir_tests(eigenvalues: np.ndarray, n: int, n_slices: int) -> pd.DataFrame:
    """n Σ_{j > d} λ_j against χ² with (q − d)(H − d − 1) degrees of freedom (Li 1991)."""
    d = np.arange(min(len(eigenvalues), n_slices - 1))
    statistics, df = n * _tail_sums(eigenvalues)[d], (len(eigenvalues) - d) * (n_slices - d - 1)
    return _frame(statistic=statistics, df=df, pvalue=chdtrc(df, statistics))


def save_tests(scores: np.ndarray, slices: SliceMoments) -> pd.DataFrame:
    """n/2 Σ_h f_h |I − C_h|² over the scores after the d-th (Shao, Cook and Weisberg 2007).

    `scores` are independent whitened rows along the eigenvectors, in a random order, and `slices`
    holds the moments of such scores.
    """
    n, q = scores.shape
    squares = np.tensordot(slices.shares, slices.gaps() ** 2, axes=1)
    n_tests = min(q, _MAX_TESTS) if len(slices.shares) > 1 else 0
    statistics = [n / 2 * squares[d:, d:].sum() for d in range(n_tests)]
    multipliers = np.full(n, np.sqrt(n / (n - 1)))  # for a covariance with divisor n − 1
    return _second_moment_tests(statistics, scores, multipliers, len(slices.shares) - 1)


def hessian_tests(
    eigenvalues: np.ndarray, scores: np.ndarray, residuals: np.ndarray
) -> pd.DataFrame:
    """n Σ_{j > d} λ_j² / (2 var r) (Li 1992; Cook 1998), with `scores` as for `save_tests`."""
    spread = residuals.std(ddof=1)
    if spread == 0:
        return _second_moment_tests([], scores, residuals, 1)
    statistics = len(scores) / 2 * _tail_sums((eigenvalues / spread) ** 2)[:_MAX_TESTS]
    return _second_moment_tests(statistics.tolist(), scores, residuals / spread, 1)


def _second_moment_tests(
    statistics: Sequence[float], scores: np.ndarray, multipliers: np.ndarray, n_copies: int
) -> pd.DataFrame:
    """Refer each statistic to the χ² that Gaussian rows give it, and to its law for any rows.

    That law is a sum of χ² variables with `n_copies` degrees of freedom, weighted by the
    eigenvalues of the covariance of r (z zᵀ − I) / √2, where r is a row's multiplier. It is
    replaced by the scaled χ² of the same mean and variance. Under heavy tails the Gaussian test
    finds directions that are not there.
    """
    sizes = scores.shape[1] - np.arange(len(statistics))
    df = n_copies * sizes * (sizes + 1) // 2
    pvalues = np.ones(len(statistics))
    for d, statistic in enumerate(statistics):
        total, total_of_squares = _weight_sums(scores[:, d:], multipliers)
        if total > 1e-9:  # z² does not vary for a balanced two-valued column
            scale = total_of_squares / total
            pvalues[d] = chdtrc(n_copies * total / scale, statistic / scale)
    normal = chdtrc(df, np.array(statistics))
    return _frame(statistic=statistics, df=df, pvalue=pvalues, pvalue_normal=normal)


def _weight_sums(z: np.ndarray, r: np.ndarray) -> tuple[float, float]:
    """The sums of the weights and of their squares, from inner products between rows.

    The covariance itself would have q⁴ entries. Pairs of different rows come from a sample.
    """
    n, q = z.shape
    norms, mean = np.vecdot(z, z), hessian_candidate(z, r) - r.mean() * np.eye(q)
    # Taking these from both rows of a pair centres their inner product.
    offsets = r * (np.vecdot(z @ mean, z) - np.trace(mean)) - np.sum(mean**2) / 2
    own = (r**2 * (norms**2 - 2 * norms + q) - 2 * offsets) / 2
    z, norms, r, offsets = (values[:_PAIRED_ROWS] for values in (z, norms, r, offsets))
    pairs = np.outer(r, r) * ((z @ z.T) ** 2 - (norms - q)[:, None] - norms)
    pairs -= offsets[:, None] + offsets
    np.fill_diagonal(pairs, 0)
    between = np.vdot(pairs, pairs) / (4 * len(z) * (len(z) - 1))
    return own.mean(), (np.mean(own**2) + (n - 1) * between) / n


def _tail_sums(values: np.ndarray) -> np.ndarray:
    return np.maximum(np.cumsum(values[::-1])[::-1], 0)


def _frame(**columns: np.ndarray | Sequence[float]) -> pd.DataFrame:
    return pd.DataFrame(columns).rename_axis("dimension")
