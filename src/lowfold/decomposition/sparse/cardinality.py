"""Loadings with given numbers of non-zeros that maximise the total adjusted variance."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import lapack

from lowfold.decomposition.sparse.acceleration import Sweep, descend
from lowfold.decomposition.sparse.covariance_operator import (
    Covariance,
    FactoredCovariance,
    FormedCovariance,
    SparseCovariance,
)
from lowfold.decomposition.sparse.elastic_net import soft_threshold
from lowfold.decomposition.sparse.problem import (
    SparseProblem,
    adjusted_variances,
    first_best,
    unit_rows,
)
from lowfold.numerics.iteration import Run, iterate

# By default a column is kept if its covariance with the score is this share of the largest.
_DEFAULT_SHARE = 1 / 3
# Candidates are compared before they have converged.
_SCREENING: dict[str, Any] = {"tol": 1e-3, "max_iter": 20}
_REFITTING: dict[str, Any] = {"tol": 1e-9, "max_iter": 200}
# At exactly a refit's L1 norm, other columns enter with tiny loadings. This power keeps most out.
_TIGHTENING_POWER = 0.999
_BEAM_WIDTH, _LARGEST_FOR_BEAM = 6, 2**14
# Backtracking: multiples of the current loadings to add to the gradient, the longest step first.
_DAMPINGS = (0, 0.5, 2, 8, 64)

# From the columns' covariances with some scores, and those scores' loadings, to sparser loadings.
Thresholding = Callable[[np.ndarray, np.ndarray], np.ndarray]
# A pivot below this share of the largest is rounding.
_NULL = 1e-9
# Chance has a median size of 0.67 standard errors. A bulk well above that is signal.
_NOISY_MEDIAN = 1.0
# Where even the best column is weak, those with this share of its correlation are still kept.
_KEPT_SHARE = 2 / 3


def default_counts(problem: SparseProblem) -> np.ndarray:
    """Numbers of non-zeros that are set by the data alone, and not by their unit."""
    error, deviations = _null_standard_error(problem.S), np.sqrt(problem.S.variances)
    varying = deviations > 0

    def threshold(covariances: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        spreads = np.sqrt(np.abs(np.vecdot(covariances, vectors)))[:, None]
        correlations = covariances[:, varying] / deviations[varying]
        correlations /= np.where(spreads > 0, spreads, 1)
        covariances[:, varying] *= _above_universal_threshold(correlations, error)
        largest = np.abs(covariances).max(axis=1, keepdims=True)
        return soft_threshold(covariances, _DEFAULT_SHARE * largest)

    found = problem.axes[:0]
    for _ in problem.axes:
        found = _extensions(problem, found, threshold)[0]
    return np.count_nonzero(found, axis=1)


def default_bounds(problem: SparseProblem) -> np.ndarray:
    """The L1 norms of loadings fitted at the default counts, free of a threshold's shrinkage."""
    counts = default_counts(problem)
    run = best_loadings(problem.S, counts, starting_loadings(problem, counts), **_REFITTING)
    return np.maximum(np.abs(run.state.loadings).sum(axis=1), 1) ** _TIGHTENING_POWER


def starting_loadings(problem: SparseProblem, counts: np.ndarray) -> list[np.ndarray]:
    """Guesses from the eigenvectors, and from building up the components one at a time."""
    starts = [*_beam_search(problem, counts), problem.axes]
    # A stronger direction may do better in a later component that has more columns.
    order = np.argsort(-counts, kind="stable")
    if np.any(counts[order] != counts):
        reordered = [*_beam_search(problem, counts[order]), problem.axes]
        starts += [start[np.argsort(order)] for start in reordered]
    return starts


def best_loadings(
    S: Covariance, counts: np.ndarray, starts: list[np.ndarray], *, tol: float, max_iter: int
) -> Run[Sweep]:
    """Multi-start: take a few steps from each start, and run the best to convergence."""
    sweep = partial(_gradient_step, S, counts)
    trials = [descend(sweep, start, start, **_SCREENING).state for start in starts]
    best = trials[first_best(-np.array([trial.loss for trial in trials]))]
    return descend(sweep, best.image, best.image, tol=tol, max_iter=max_iter)


def _gradient_step(S: Covariance, counts: np.ndarray, point: np.ndarray, _: np.ndarray) -> Sweep:
    """One projected gradient step on the total adjusted variance."""
    B = unit_rows(_keep_largest(point, counts))
    images = S.times(B)
    variances, C = adjusted_variances(images @ B.T)
    gradient, total = C.T @ C @ images, variances.sum()
    for damping in _DAMPINGS:
        new = unit_rows(_keep_largest(gradient + damping * variances[:, None] * B, counts))
        # The undamped step is the best at finding new columns, but oscillates on the old ones.
        if damping == 0 and np.array_equal(new != 0, B != 0):
            continue
        new_total = _total(S, new)
        if new_total >= total * (1 - 1e-14):
            return Sweep(B, new, new, -new_total)
    return Sweep(B, B, B, -total)


def _beam_search(problem: SparseProblem, counts: np.ndarray) -> list[np.ndarray]:
    """Beam search over components, since the best columns for one may be poor for the next."""
    width = _BEAM_WIDTH if problem.S.size <= _LARGEST_FOR_BEAM else 1
    beam = [problem.axes[:0]]
    for count in counts:
        threshold = partial(_truncate, count)
        grown = [new for found in beam for new in _extensions(problem, found, threshold)]
        totals = np.array([_total(problem.S, loadings) for loadings in grown])
        beam = []
        while len(beam) < width and totals.max() > 0:
            best = first_best(totals)
            beam.append(grown[best])
            totals[[np.array_equal(other != 0, grown[best] != 0) for other in grown]] = 0
    return beam


def _truncate(count: np.ndarray, covariances: np.ndarray, _: np.ndarray) -> np.ndarray:
    return _keep_largest(covariances, count)


def _extensions(
    problem: SparseProblem, found: np.ndarray, threshold: Thresholding
) -> list[np.ndarray]:
    """`found` with one more row, by the truncated power method on S deflated by its scores.

    The first comes from the eigenvector with most variance left, and the rest from columns.
    """
    images = problem.S.times(found)
    variances, C = adjusted_variances(images @ found.T)
    # The scores found so far account for the part explainedᵀ · explained of S.
    explained = C @ images / np.sqrt(np.where(variances > 0, variances, np.inf))[:, None]

    def power_step(vectors: np.ndarray) -> tuple[np.ndarray, float]:
        deflated = problem.S.times(vectors) - vectors @ explained.T @ explained
        new = unit_rows(threshold(deflated, vectors))
        return new, np.abs(new - vectors).max()

    left = problem.eigenvalues - np.sum((problem.axes @ explained.T) ** 2, axis=1)
    columns = problem.column_starts(np.sum(explained**2, axis=0))
    starts = np.vstack([problem.axes[first_best(left)], columns])
    return [np.vstack([found, row]) for row in iterate(power_step, starts, **_SCREENING).state]


def _total(S: Covariance, loadings: np.ndarray) -> float:
    return adjusted_variances(S.scores(loadings))[0].sum()


def _keep_largest(vectors: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Zero all but the largest entries of each row, by one count or one for each row."""
    order = np.argpartition(-np.abs(vectors), np.unique(counts) - 1, axis=1)[:, : counts.max()]
    rows = np.arange(len(vectors))[:, None]
    kept = np.zeros_like(vectors)
    kept[rows, order] = vectors[rows, order] * (np.arange(counts.max()) < counts[..., None])
    return kept


def _null_standard_error(S: Covariance) -> float:
    """The standard error of a chance correlation, or zero if S does not reveal it.

    S does not record its n rows, but with many more columns than rows its rank is n − 1.
    """
    p = int(np.count_nonzero(S.variances))
    rank = min(S.n_rows - 1, p) if isinstance(S, SparseCovariance) else _rank(S)
    # A higher rank may come of a few collinear columns. At a lower one, chance explains anything.
    return rank**-0.5 if 2 * np.log(p) < rank < p / 2 else 0.0


def _rank(S: FormedCovariance | FactoredCovariance) -> int:
    variances = S.variances
    factors = 1 / np.sqrt(np.where(variances > 0, variances, np.inf))
    if isinstance(S, FormedCovariance):
        products = S.matrix * factors
        products *= factors[:, None]
    else:
        standardised = S.factor * factors[:, None]
        products = standardised.T @ standardised
    return lapack.dpstrf(products.T, tol=_NULL * products.max(), overwrite_a=True)[2]


def _above_universal_threshold(correlations: np.ndarray, error: float) -> np.ndarray:
    """Mark the entries of each row above √(2 log p) standard errors, the universal threshold.

    All of a row is marked if its bulk is too large to be chance.
    """
    sizes = np.abs(correlations)
    largest = error * np.sqrt(2 * np.log(sizes.shape[1]))
    floors = np.minimum(largest, _KEPT_SHARE * sizes.max(axis=1, keepdims=True))
    return (sizes >= floors) | (np.median(sizes, axis=1, keepdims=True) > _NOISY_MEDIAN * error)
