"""Large-sample tests that d directions are enough, for d = 0, 1, …

Several response columns add their statistics, and the χ² is scaled to allow for their overlap.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import chdtrc
from scipy.stats.contingency import crosstab

from lowfold.supervised.inverse.candidates import SliceMoments, hessian_candidate

LEVEL = 0.01
_MAX_TESTS = 10
_PAIRED_ROWS = 1000


def first_accepted(tests: pd.DataFrame) -> int:
    """The smallest dimension that is not rejected."""
    return int(np.append(tests["pvalue"] < LEVEL, False).argmin())


def sir_tests(eigenvalues: np.ndarray, n: int, columns: Sequence[np.ndarray]) -> pd.DataFrame:
    """n Σ_{j > d} λ_j against χ² with (q − d)(H − d − 1) degrees of freedom (Li 1991).

    `columns` holds the slice codes of each response column.
    """
    n_contrasts, overlap = _contrasts(columns)
    d = np.arange(min(len(eigenvalues), n_contrasts))
    statistics = len(columns) * n * _tail_sums(eigenvalues)[d]
    df = (len(eigenvalues) - d) * (n_contrasts - d)
    return _frame(statistic=statistics, df=df, pvalue=chdtrc(df / overlap, statistics / overlap))


def save_tests(
    scores: np.ndarray, distinct: np.ndarray | slice, columns: Sequence[np.ndarray]
) -> pd.DataFrame:
    """n/2 Σ_h f_h |I − C_h|² over the scores after the d-th (Shao, Cook and Weisberg 2007).

    `scores` are whitened rows along the eigenvectors, of which the `distinct` ones are independent
    and in a random order. `columns` holds the slice codes of each response column.
    """
    slices = (SliceMoments.of(scores, codes) for codes in columns)
    squares = np.sum([np.tensordot(s.shares, s.gaps() ** 2, axes=1) for s in slices], axis=0)
    scores = scores[distinct]
    (n, q), (n_contrasts, overlap) = scores.shape, _contrasts(columns)
    n_tests = min(q, _MAX_TESTS) if n_contrasts else 0
    statistics = [n / 2 * squares[d:, d:].sum() for d in range(n_tests)]
    multipliers = np.full((1, n), np.sqrt(n / (n - 1)))  # for a covariance with divisor n − 1
    return _second_moment_tests(statistics, scores, multipliers, n_contrasts, overlap)


def hessian_tests(
    scores: np.ndarray, distinct: np.ndarray | slice, residuals: np.ndarray
) -> pd.DataFrame:
    """n Σ_{j > d} λ_j² / (2 var r) (Li 1992; Cook 1998), for each column r of `residuals`.

    The `scores` are as for `save_tests`.
    """
    spreads = residuals[distinct].std(axis=0, ddof=1)
    units = residuals.T[spreads > 0] / spreads[spreads > 0, None]
    if len(units) == 0:
        return _second_moment_tests([], scores, units, 1, 1.0)
    squares = np.sum([hessian_candidate(scores, r) ** 2 for r in units], axis=0)
    scores, units = scores[distinct], units[:, distinct]
    n, q = scores.shape
    statistics = [n / 2 * squares[d:, d:].sum() for d in range(min(q, _MAX_TESTS))]
    overlap = np.sum(np.corrcoef(units) ** 2) / len(units)
    return _second_moment_tests(statistics, scores, units, 1, overlap)


def _contrasts(columns: Sequence[np.ndarray]) -> tuple[int, float]:
    """The contrasts among all the slices: how many, and how often over they say the same thing.

    The second is tr C² / tr C for their correlation matrix C. A block of C has the squared norm
    φ², the mean square contingency of two columns.
    """
    count, shared = sum(int(codes.max()) for codes in columns), 0.0
    for a, b in combinations(columns, 2):
        table = crosstab(a, b).count
        shared += 2 * (np.sum(table**2 / np.outer(table.sum(axis=1), table.sum(axis=0))) - 1)
    return count, 1 + shared / max(count, 1)


def _second_moment_tests(
    statistics: Sequence[float],
    scores: np.ndarray,
    multipliers: np.ndarray,
    n_copies: int,
    overlap: float,
) -> pd.DataFrame:
    """Refer each statistic to the χ² that Gaussian rows give it, and to its law for any rows.

    That law is a sum of χ² variables with `n_copies` degrees of freedom, weighted by the
    eigenvalues of the covariance of r (z zᵀ − I) / √2, for each row r of `multipliers`. It is
    replaced by the scaled χ² of the same mean and variance. Under heavy tails the Gaussian test
    finds directions that are not there.
    """
    sizes = scores.shape[1] - np.arange(len(statistics))
    df = n_copies * len(multipliers) * sizes * (sizes + 1) // 2
    pvalues = np.ones(len(statistics))
    for d, statistic in enumerate(statistics):
        total, total_of_squares = np.sum([_weight_sums(scores[:, d:], r) for r in multipliers], 0)
        if total > 1e-9:  # z² does not vary for a balanced two-valued column
            scale = overlap * total_of_squares / total
            pvalues[d] = chdtrc(n_copies * total / scale, statistic / scale)
    normal = chdtrc(df / overlap, np.array(statistics) / overlap)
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
