"""Momentum and Anderson acceleration for a slow descent, with a bound on each extrapolation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lowfold.numerics.iteration import Run, iterate
from lowfold.numerics.optimise import anderson_weights

# How many steps Anderson's method remembers.
_MEMORY = 10
# The longest extrapolation of a row of unit length. Longer ones can reach other local minima.
_MAX_EXTRAPOLATION = 0.05
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Sweep:
    """One plain step from `point` to `image`, with the `loadings` it found and their `loss`."""

    point: np.ndarray
    image: np.ndarray
    loadings: np.ndarray
    loss: float

    @property
    def move(self) -> np.ndarray:
        return self.image - self.point


def descend(
    sweep: Callable[[np.ndarray, np.ndarray], Sweep],
    point: np.ndarray,
    loadings: np.ndarray,
    *,
    tol: float,
    max_iter: int,
) -> Run[Sweep]:
    """Find a fixed point of ``sweep(point, latest loadings)``, a map that never raises its loss.

    While the signs of the loadings change, momentum speeds the drift. Once they hold, the map is
    smooth, and Anderson's method jumps towards its fixed point. A guess that raises the loss is
    dropped for the plain step. `tol` bounds the largest entry of a plain step.
    """

    def step(state: tuple[list[Sweep], int]) -> tuple[tuple[list[Sweep], int], float]:
        recent, streak = state
        last = recent[-1]
        extra = _extrapolation(recent, streak)
        new = sweep(last.image + extra, last.loadings)
        if new.loss > last.loss + _ROUNDING * abs(last.loss):
            recent, streak, new = [last], 0, sweep(last.image, last.loadings)
        overshot = np.vdot(new.move, new.image - last.image) < 0
        return ([*recent[-_MEMORY:], new], 0 if overshot else streak + 1), np.abs(new.move).max()

    run = iterate(step, ([sweep(point, loadings)], 0), tol=tol, max_iter=max_iter)
    return Run(run.state[0][-1], run.history, run.converged)


def _extrapolation(recent: list[Sweep], streak: int) -> np.ndarray:
    """The extrapolation beyond the last image, after `streak` steps that did not overshoot."""
    last = recent[-1]
    if len(recent) == 1:
        return np.zeros_like(last.image)
    extra = streak / (streak + 3) * (last.image - recent[-2].image)
    signs = np.sign(last.loadings)
    if len(recent) > 2 and np.array_equal(np.sign(recent[-3].loadings), signs):
        alike = [old for old in recent[:-1] if np.array_equal(np.sign(old.loadings), signs)]
        alike.append(last)
        weights = anderson_weights(np.array([each.move.ravel() for each in alike]))
        offsets = np.array([each.image for each in alike]) - last.image
        jump = (weights @ offsets.reshape(len(alike), -1)).reshape(last.image.shape)
        # A jump against the plain step heads for a saddle.
        if np.vdot(jump + last.move, last.move) > 0:
            extra = jump
    return extra * (
        _MAX_EXTRAPOLATION / max(np.linalg.norm(extra, axis=1).max(), _MAX_EXTRAPOLATION)
    )
