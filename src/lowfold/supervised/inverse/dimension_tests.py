"""Large-sample tests that d directions are enough, for d = 0, 1, …

Several response columns add their statistics, and the χ² is scaled to allow for their overlap.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import chdtrc
from scipy.stats.contingency import crosstab

from lowfold.supervised.inverse.curvature import Adder, Residuals, curvatures
from lowfold.supervised.inverse.sample import Sample
from lowfold.supervised.inverse.slices import SliceMoments, Slicing

LEVEL = 0.01
MAX_TESTS = 10
_PAIRED_ROWS = 1000

# From the coordinates of some rows and their response to a matrix with a row for each.
Multipliers = Callable[[np.ndarray, np.ndarray], np.ndarray]


def first_accepted(tests: pd.DataFrame) -> int:
    """The smallest dimension that is not rejected."""
    return int(np.append(tests["pvalue"] < LEVEL, False).argmin())


def sir_tests(eigenvalues: np.ndarray, sample: Sample, slicing: Slicing) -> pd.DataFrame:
    """n Σ_{j > d} λ_j against χ² with (q − d)(H − d − 1) degrees of freedom (Li 1991)."""
    n_contrasts, overlap = slicing.n_contrasts, _overlap(sample, slicing)
    d = np.arange(min(len(eigenvalues), n_contrasts))
    statistics = len(slicing.edges) * sample.shape[0] * _tail_sums(eigenvalues)[d]
    df = (len(eigenvalues) - d) * (n_contrasts - d)
    return frame_of_tests(
        statistic=statistics, df=df, pvalue=chdtrc(df / overlap, statistics / overlap)
    )


def save_tests(
    sample: Sample, directions: np.ndarray, slicing: Slicing, slices: Sequence[SliceMoments]
) -> pd.DataFrame:
    """n/2 Σ_h f_h |I − C_h|² over the scores after the d-th (Shao, Cook and Weisberg 2007).

    The `directions` take the sample's coordinates to whitened scores along the eigenvectors.
    """
    turned = (each.along(directions) for each in slices)
    squares = np.sum([np.tensordot(s.shares, s.differences() ** 2, axes=1) for s in turned], axis=0)
    (n, q), n_contrasts = sample.shape, slicing.n_contrasts
    n_tests = min(q, MAX_TESTS) if n_contrasts else 0
    statistics = [n / 2 * squares[d:, d:].sum() for d in range(n_tests)]
    factor = np.sqrt(n / (n - 1))  # for a covariance with divisor n − 1
    means = np.zeros((1, q, q))
    if sample.has_duplicates:  # the scores are white over all the rows, not over the distinct ones
        (products,) = sample.sum(lambda z, Y: (z.T @ z,), distinct=True)
        means += factor * (directions.T @ products @ directions / n - np.eye(q))
    add_up = partial(sample.sum, distinct=True)
    weights = _weight_sums(
        sample, add_up, directions, lambda z, Y: np.full((len(z), 1), factor), means, n_tests
    )
    return _second_moment_tests(statistics, means, weights, n_contrasts, _overlap(sample, slicing))


def hessian_tests(sample: Sample, directions: np.ndarray, residuals: Residuals) -> pd.DataFrame:
    """n Σ_{j > d} λ_j² / (2 var r) (Li 1992; Cook 1998), for each column r of `residuals`.

    The `directions` are as for `save_tests`.
    """
    hessians = curvatures(sample, residuals).hessians
    of_distinct, total, add_up = curvatures(sample, residuals, distinct=True)
    (n, q), covariance = sample.shape, total.covariance(ddof=1)
    kept = np.flatnonzero(covariance.diagonal() > 0)
    if len(kept) == 0:
        return _second_moment_tests([], hessians[kept], np.empty((0, 2)), 1, 1.0)
    spreads = np.sqrt(covariance.diagonal()[kept])
    hessians, means = (
        directions.T @ each[kept] @ directions / spreads[:, None, None]
        for each in (hessians, of_distinct)
    )
    means -= (total.mean[kept] / spreads)[:, None, None] * np.eye(q)
    squares = np.sum(hessians**2, axis=0)
    n_tests = min(q, MAX_TESTS)
    statistics = [n / 2 * squares[d:, d:].sum() for d in range(n_tests)]
    overlap = np.sum((covariance[np.ix_(kept, kept)] / np.outer(spreads, spreads)) ** 2) / len(kept)
    weights = _weight_sums(
        sample, add_up, directions, lambda z, Y: residuals(z, Y)[:, kept] / spreads, means, n_tests
    )
    return _second_moment_tests(statistics, means, weights, 1, overlap)


def _overlap(sample: Sample, slicing: Slicing) -> float:
    """The redundancy among the contrasts of all the responses' slices.

    This is tr C² / tr C for their correlation matrix C. A block of C has the squared norm φ², the
    mean square contingency of two columns.
    """
    if len(slicing.edges) == 1:
        return 1.0
    shared = 0.0
    for a, b in combinations(slicing.codes(sample.targets.columns), 2):
        table = crosstab(a, b).count
        shared += 2 * (np.sum(table**2 / np.outer(table.sum(axis=1), table.sum(axis=0))) - 1)
    return 1 + shared / max(slicing.n_contrasts, 1)


def _second_moment_tests(
    statistics: Sequence[float],
    means: np.ndarray,
    weights: np.ndarray,
    multiplicity: int,
    overlap: float,
) -> pd.DataFrame:
    """Refer each statistic to the χ² that Gaussian rows give it, and to its law for any rows.

    That law is a sum of χ² variables with `multiplicity` degrees of freedom, weighted as in
    `_weight_sums`. It is replaced by the scaled χ² of the same mean and variance. Under heavy tails
    the Gaussian test finds directions that are not there.
    """
    sizes = means.shape[1] - np.arange(len(statistics))
    df = multiplicity * len(means) * sizes * (sizes + 1) // 2
    pvalues = np.ones(len(statistics))
    for d, (total, total_of_squares) in enumerate(weights):
        if total > 1e-9:  # z² does not vary for a balanced two-valued column
            scale = overlap * total_of_squares / total
            pvalues[d] = chdtrc(multiplicity * total / scale, statistics[d] / scale)
    normal = chdtrc(df / overlap, np.array(statistics) / overlap)
    return frame_of_tests(statistic=statistics, df=df, pvalue=pvalues, pvalue_normal=normal)


def _weight_sums(
    sample: Sample,
    add_up: Adder,
    directions: np.ndarray,
    multipliers: Multipliers,
    means: np.ndarray,
    count: int,
) -> np.ndarray:
    """For each d below `count`, the sums of some weights and of their squares.

    The weights are the eigenvalues of the covariance of r (z zᵀ − I) / √2, for the scores z after
    the d-th and each column r of the `multipliers`. `means` holds the means of r (z zᵀ − I). The
    covariance itself would have q⁴ entries, so the sums come from inner products between distinct
    rows. Pairs of different rows come from a sample.
    """
    n, q = sample.shape
    own, squares = add_up(partial(_own, directions, multipliers, means, count))
    rows, targets = sample.drawn(_PAIRED_ROWS)
    z, between = rows @ directions, np.zeros(count)
    for r, mean in zip(multipliers(rows, targets.columns).T, means, strict=True):
        all_norms, all_offsets = _norms_and_offsets(z, r, mean, count)
        for d, (norms, offsets) in enumerate(zip(all_norms.T, all_offsets.T, strict=True)):
            # The pair's product is r r′ ((z · z′)² − |z|² − |z′|² + q − d), less both offsets.
            pairs = z[:, d:] @ z[:, d:].T
            pairs *= pairs
            pairs *= r
            pairs *= r[:, None]
            halves = np.column_stack([r * (norms - (q - d) / 2), offsets, np.ones(len(r)), r])
            pairs -= halves @ halves[:, ::-1].T
            np.fill_diagonal(pairs, 0)
            between[d] += np.vdot(pairs, pairs) / (4 * len(z) * (len(z) - 1))
    return np.column_stack([own, squares / n + (n - 1) * between]) / n


def _own(
    directions: np.ndarray,
    multipliers: Multipliers,
    means: np.ndarray,
    count: int,
    rows: np.ndarray,
    Y: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """For each d, the sums of each row's inner product with itself, and of its square."""
    z, totals = rows @ directions, np.zeros((2, count))
    sizes = z.shape[1] - np.arange(count)
    for r, mean in zip(multipliers(rows, Y).T, means, strict=True):
        norms, offsets = _norms_and_offsets(z, r, mean, count)
        own = r[:, None] ** 2 * (norms**2 - 2 * norms + sizes) / 2 - offsets
        totals += own.sum(axis=0), np.sum(own**2, axis=0)
    return totals[0], totals[1]


def _norms_and_offsets(
    z: np.ndarray, r: np.ndarray, mean: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each row and d: |z|², and what each row of a pair takes off to centre their product."""
    tails = np.tri(z.shape[1], count)
    # With the matrix folded into a triangle, every d takes a tail of the same terms.
    forms = (z * (z @ (np.tril(mean) + np.tril(mean, -1))) - mean.diagonal()) @ tails
    squares = np.array([np.sum(mean[d:, d:] ** 2) for d in range(count)])
    return z**2 @ tails, r[:, None] * forms - squares / 2


def _tail_sums(values: np.ndarray) -> np.ndarray:
    return np.maximum(np.cumsum(values[::-1])[::-1], 0)


def frame_of_tests(**columns: np.ndarray | Sequence[float]) -> pd.DataFrame:
    return pd.DataFrame(columns).rename_axis("dimension")
