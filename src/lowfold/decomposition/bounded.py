"""Orthogonal unit directions of greatest variance within a bound on their L1 norm."""

from functools import partial

import numpy as np

from lowfold.decomposition.covariance_operator import Covariance
from lowfold.decomposition.sparse_starts import Problem, first_best, unit_rows
from lowfold.numerics.iteration import Run, iterate

# Starts are compared before they have converged.
_SCREENING = {"tol": 1e-4, "max_iter": 100}
# The price of overlap with earlier directions, in variances. Stiffer is slower but steadier.
_STIFFNESSES = (1, 8, 64)
# The first direction needs only enough of itself in a step to choose between copies of a column.
_INERTIA = 1e-3

# Rows of directions, and for each the multipliers of its overlaps with the earlier directions.
State = tuple[np.ndarray, np.ndarray]


def bounded_directions(
    problem: Problem, bounds: np.ndarray, *, tol: float, max_iter: int
) -> tuple[np.ndarray, list[Run[State]]]:
    """Find the directions one after another, each as the best from several starts."""
    directions, runs = problem.axes[:0], []
    for bound in bounds:
        runs.append(_next_direction(problem, directions, bound, tol, max_iter))
        directions = np.vstack([directions, runs[-1].state[0]])
    return directions, runs


def _next_direction(
    problem: Problem, earlier: np.ndarray, bound: float, tol: float, max_iter: int
) -> Run[State]:
    S = problem.S
    taken = np.sum(earlier**2, axis=0) * (S.variances + problem.eigenvalues @ problem.axes**2)
    starts = np.vstack([problem.axes, problem.column_starts(taken / 2)])
    starts = _project(starts - starts @ earlier.T @ earlier, bound)
    for stiffness in _STIFFNESSES:
        step = partial(_step, S, earlier, bound, stiffness)
        state = starts, np.zeros((len(starts), len(earlier)))
        found, multipliers = iterate(step, state, **_SCREENING).state
        overlaps = found @ earlier.T
        # Overlap buys variance, so charge it at more than its price.
        charge = 3 * np.linalg.norm(overlaps, axis=1) * np.linalg.norm(multipliers, axis=1)
        best = [first_best(np.vecdot(S.times(found), found) - charge)]
        run = iterate(step, (found[best], multipliers[best]), tol=tol, max_iter=max_iter)
        if np.abs(run.state[0] @ earlier.T).max(initial=0) <= max(tol, _SCREENING["tol"]):
            break
    return run


def _step(
    S: Covariance, earlier: np.ndarray, bound: float, stiffness: float, state: State
) -> tuple[State, float]:
    """A power step on the augmented Lagrangian of orthogonality, then one on its multipliers."""
    vectors, multipliers = state
    overlaps = vectors @ earlier.T
    free = vectors - overlaps @ earlier
    images = S.times(free)
    images -= images @ earlier.T @ earlier
    price = (stiffness if len(earlier) else _INERTIA) * np.vecdot(images, free)[:, None]
    new = _project(images + price * free - multipliers @ earlier, bound)
    overlaps = new @ earlier.T
    error = max(np.abs(new - vectors).max(), np.abs(overlaps).max(initial=0))
    return (new, multipliers + price * overlaps), error


def _project(vectors: np.ndarray, bound: float) -> np.ndarray:
    """For each row, the most aligned unit vector whose L1 norm is at most `bound`.

    It is the row soft-thresholded at the level that meets the bound, which has a closed form once
    the number of surviving entries is known.
    """
    # Measured from the largest entry, near ties keep their digits.
    sizes = np.abs(vectors)
    top = sizes.max(axis=1, keepdims=True)
    gaps = np.sort(top - sizes, axis=1)
    counts = np.arange(1, gaps.shape[1] + 1)
    means = np.cumsum(gaps, axis=1) / counts
    spreads = np.maximum(np.cumsum(gaps**2, axis=1) / counts - means**2, 0)
    spare = counts - bound**2
    depths = np.where(spare > 0, means + bound * np.sqrt(spreads / np.maximum(spare, 1e-99)), top)
    # The right depth is the first that stops short of the next entry. If none does, the bound
    # is slack, and the depth is that of zero.
    fits = (spare > 0) & (depths <= np.append(gaps[:, 1:], top, axis=1))
    depth = np.take_along_axis(depths, fits.argmax(axis=1)[:, None], axis=1)
    depth = np.where(fits.any(axis=1, keepdims=True), depth, top)
    kept = np.sign(vectors) * np.maximum(depth - (top - sizes), 0)
    # Entries that tie exactly cannot be parted by a threshold, so the first stands for them.
    tied = np.flatnonzero(~kept.any(axis=1))
    first = sizes[tied].argmax(axis=1)
    kept[tied, first] = np.copysign(1, vectors[tied, first])
    return unit_rows(kept)
