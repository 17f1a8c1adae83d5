"""Orthogonal unit directions of greatest variance within a bound on their L1 norm."""

from functools import partial
from typing import Any

import numpy as np

from lowfold.decomposition.sparse.covariance_operator import Covariance
from lowfold.decomposition.sparse.problem import SparseProblem, first_best, unit_rows
from lowfold.numerics.iteration import Run, iterate

# Starts are compared before they have converged.
_SCREENING: dict[str, Any] = {"tol": 1e-4, "max_iter": 100}
# The augmented Lagrangian's penalty on overlap, in variances. Larger is slower but steadier.
_PENALTIES = (1, 8, 64)
# The first direction has no constraint. A slight proximal term breaks ties between equal columns.
_PROXIMAL_WEIGHT = 1e-3
# A widened bound is this power of one known to be feasible, so that 1 stays 1.
_WIDENING_POWER = 1.2
# An overlap that changes by less than this share in a step has stalled.
_STALL = 0.003

# Rows of directions; the multipliers of their overlaps with earlier ones; and those ones' gains.
State = tuple[np.ndarray, np.ndarray, np.ndarray]


def bounded_directions(
    problem: SparseProblem, bounds: np.ndarray, *, widen: bool, tol: float, max_iter: int
) -> tuple[np.ndarray, list[Run[State]]]:
    """Find the directions one after another, each as the best from several starts.

    With `widen`, a bound is raised where it might leave no orthogonal direction, and once more
    if the search does not settle.
    """
    directions, runs = problem.axes[:0], []
    for bound in bounds:
        starts = _orthogonal_starts(problem, directions)
        norms = np.abs(starts).sum(axis=1)
        if widen:
            bound = max(bound, norms.min() ** _WIDENING_POWER)
        run = _next_direction(problem.S, directions, starts, bound, tol, max_iter)
        if widen and not run.converged:
            bound = max(bound, np.median(norms)) ** _WIDENING_POWER
            run = _next_direction(problem.S, directions, starts, bound, tol, max_iter)
        runs.append(run)
        directions = np.vstack([directions, run.state[0]])
    return directions, runs


def _orthogonal_starts(problem: SparseProblem, earlier: np.ndarray) -> np.ndarray:
    """Eigenvectors and single columns, less their parts along the earlier directions."""
    taken = np.sum(earlier**2, axis=0) * problem.S.variances
    starts = np.vstack([problem.axes, problem.column_starts(taken)])
    starts -= starts @ earlier.T @ earlier
    return unit_rows(starts[np.linalg.norm(starts, axis=1) > 1e-6])


def _next_direction(
    S: Covariance, earlier: np.ndarray, starts: np.ndarray, bound: float, tol: float, max_iter: int
) -> Run[State]:
    feasible = starts[np.abs(starts).sum(axis=1) <= bound]
    starts = _project(starts, bound)
    for penalty in _PENALTIES:
        step = partial(_step, S, earlier, bound, penalty)
        zeros = np.zeros((len(starts), len(earlier)))
        found, multipliers, gains = iterate(step, (starts, zeros, zeros + 1), **_SCREENING).state
        # Overlap with earlier directions adds variance, so penalise it by more than it adds.
        variances = np.vecdot(S.times(found), found)
        charges = 3 * np.linalg.norm(multipliers, axis=1) + variances
        best = [first_best(variances - charges * np.linalg.norm(found @ earlier.T, axis=1))]
        state = found[best], multipliers[best], gains[best]
        run = iterate(step, state, tol=tol, max_iter=max_iter)
        if np.abs(run.state[0] @ earlier.T).max(initial=0) <= tol:
            break
        # The best start led to no feasible point, so retry from starts that are feasible.
        starts = feasible if len(feasible) else starts
    return run


def _step(
    S: Covariance, earlier: np.ndarray, bound: float, penalty: float, state: State
) -> tuple[State, float]:
    """A power step on the augmented Lagrangian of orthogonality, then one on its multipliers."""
    vectors, multipliers, gains = state
    before = vectors @ earlier.T
    free = vectors - before @ earlier
    images = S.times(free)
    images -= images @ earlier.T @ earlier
    variances = np.vecdot(images, free)[:, None]
    scaled_penalty = (penalty if len(earlier) else _PROXIMAL_WEIGHT) * variances
    new = _project(images + scaled_penalty * free - multipliers @ earlier, bound)
    overlaps = new @ earlier.T
    # An overlap through a tiny loading needs a huge multiplier, so raise the gain while it stalls.
    stalled = np.abs(overlaps - before) < _STALL * np.abs(before)
    gains = np.clip(gains * np.where(stalled, 1.1, 0.5), 1, 0.01 / (np.abs(overlaps) + 1e-12) + 1)
    error = max(np.abs(new - vectors).max(), np.abs(overlaps).max(initial=0))
    return (new, multipliers + gains * scaled_penalty * overlaps, gains), error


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
