"""Newton's method for the duals of many matrix projections at once."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from lowfold.numerics.iteration import iterate, warn_unconverged

_MAX_STEPS = 300


class Dual(Protocol):
    """A convex function for each matrix of a stack, evaluated at one row of multipliers each."""

    value: np.ndarray
    gradient: np.ndarray
    # The size of the numbers that were summed, which sets the rounding error in the gradient.
    scale: np.ndarray

    def direction(self, rows: np.ndarray) -> np.ndarray:
        """Newton's step for some of the matrices."""

    def primal(self, rows: np.ndarray) -> np.ndarray:
        """The projections that the multipliers give, for some of the matrices."""


def project_by_dual(
    dual: Callable[[np.ndarray, np.ndarray], Dual], matrices: np.ndarray, name: str
) -> np.ndarray:
    """Minimise ``dual(matrices, multipliers)`` from zero, and return the projections.

    Each matrix has its own step length, halved until its value falls, and leaves the batch once
    its gradient is rounding.
    """
    n, k, _ = matrices.shape
    projections = np.empty_like(matrices)
    multipliers, steps = np.zeros((n, k)), np.zeros((n, k))
    values, slopes = np.full(n, np.inf), np.zeros(n)

    def step(active: np.ndarray) -> tuple[np.ndarray, float]:
        trial = dual(matrices[active], multipliers[active] + steps[active])
        done = np.abs(trial.gradient).max(axis=1) <= 1e-13 * trial.scale
        projections[active[done]] = trial.primal(done)
        # The last steps gain less than the rounding of the value, and must not be refused for it.
        slack = 1e-14 * k * trial.scale**2
        better = ~done & (trial.value <= values[active] + 1e-4 * slopes[active] + slack)
        moved, refused = active[better], active[~better]
        steps[refused] /= 2
        slopes[refused] /= 2
        if moved.size:
            multipliers[moved] += steps[moved]
            values[moved], steps[moved] = trial.value[better], trial.direction(better)
            slopes[moved] = np.sum(steps[moved] * trial.gradient[better], axis=1)
        return active[~done], float(np.count_nonzero(~done))

    run = iterate(step, np.arange(n), tol=0, max_iter=_MAX_STEPS)
    if not run.converged:
        warn_unconverged(name, _MAX_STEPS, "The weights extrapolate very far; use milder ones.")
        left = run.state
        projections[left] = dual(matrices[left], multipliers[left]).primal(np.ones(len(left), bool))
    return projections
