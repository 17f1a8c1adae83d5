"""Newton's ascent for a few parameters, where the objective need not be concave."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lowfold.numerics.iteration import Run, iterate

_FLAT = 1e-11  # a curvature this small, beside a unit diagonal, is rounding
_HALVINGS = 25
DISPERSION_STEP = 1e-3  # of central differences in a family's coordinate


@dataclass(frozen=True)
class Point:
    """An objective at `parameters`, with its gradient and its negated Hessian.

    Attributes
    ----------
    state : object
        Whatever helps to evaluate the objective nearby.
    slack : float
        How much more an inner maximisation would have added to `value`, had it been finished.
    """

    parameters: np.ndarray
    value: float
    gradient: np.ndarray
    curvature: np.ndarray
    state: Any = None
    slack: float = 0.0


# From the parameters, a point nearby, and the slack that may be left.
Objective = Callable[[np.ndarray, Point, float], Point]


def ascend(
    objective: Objective, start: Point, *, tol: float, max_iter: int, noise: float = 0.0
) -> Run[Point]:
    """Ascend until a further step predicts at most `tol`. The history holds the rising values.

    An objective that is itself approximate, to within `noise`, may promise that much in vain.
    """
    values = [start.value]

    def resolution(point: Point) -> float:
        return max(tol, noise, 1e-9 * abs(point.value))

    def step(point: Point) -> tuple[Point, float]:
        direction, expected = _newton_step(point)
        if expected > tol:
            better = _line_search(objective, point, direction, expected, resolution(point))
        else:
            better = _leave_saddle(objective, point, resolution(point))
        if better is None:
            return point, 0.0
        values.append(better.value)
        return better, np.inf

    run = iterate(step, start, tol=0.0, max_iter=max_iter)
    # A search that finds nothing has converged only if error could hide what was promised.
    hidden = resolution(run.state) if run.converged else tol
    return Run(run.state, values, converged=_newton_step(run.state)[1] <= hidden)


def snap_to_boundary(
    objective: Objective, point: Point, first: int, is_diagonal: np.ndarray, tol: float
) -> Point:
    """Zero the roots' entries that were on their way to zero, if that costs at most `tol`.

    The entries are the parameters from `first` on.
    """
    entries = first + np.arange(len(is_diagonal))
    costs = np.abs(np.diag(point.curvature)[entries]) * point.parameters[entries] ** 2 / 2
    is_small = (costs <= 10 * tol) & (np.abs(point.parameters[entries]) < 0.1)
    if not point.parameters[entries[is_small & is_diagonal]].any():
        return point
    parameters = point.parameters.copy()
    parameters[entries[is_small]] = 0
    settled = objective(parameters, point, tol / 10)
    return settled if settled.value >= point.value - tol else point


def with_dispersion(point: Point, moved: Callable[[np.ndarray], Point]) -> Point:
    """Add a last parameter to a point's derivatives, from the values and gradients beside it."""
    step = DISPERSION_STEP * np.eye(len(point.parameters))[-1]
    up, down = moved(point.parameters + step), moved(point.parameters - step)
    high, middle, low = (each.value + each.slack for each in (up, point, down))
    cross = (down.gradient - up.gradient)[:, None] / (2 * DISPERSION_STEP)
    own = np.full((1, 1), (2 * middle - high - low) / DISPERSION_STEP**2)
    return replace(
        point,
        gradient=np.append(point.gradient, (high - low) / (2 * DISPERSION_STEP)),
        curvature=np.block([[point.curvature, cross], [cross.T, own]]),
    )


def error_axes(curvature: np.ndarray) -> np.ndarray:
    """A root of the inverse curvature, which is huge along directions that the data leave flat."""
    values, axes = _principal_axes(curvature)
    return axes / np.sqrt(np.maximum(np.abs(values), _FLAT))


def invert_curvature(curvature: np.ndarray) -> np.ndarray:
    """A positive definite inverse."""
    axes = error_axes(curvature)
    return axes @ axes.T


def _principal_axes(curvature: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Curvatures along conjugate axes, found at a unit diagonal so that scales do not matter."""
    scale = np.sqrt(np.maximum(np.abs(np.diag(curvature)), 1e-8))
    values, axes = np.linalg.eigh(curvature / np.outer(scale, scale))
    return values, axes / scale[:, None]


def _newton_step(point: Point) -> tuple[np.ndarray, float]:
    direction = invert_curvature(point.curvature) @ point.gradient
    return direction, float(direction @ point.gradient / 2 + point.slack)


def _line_search(
    objective: Objective,
    point: Point,
    direction: np.ndarray,
    expected: float,
    resolution: float,
) -> Point | None:
    reach = 2 + np.abs(point.parameters).max()
    length = reach / max(reach, np.abs(direction).max())
    for _ in range(_HALVINGS if expected > resolution else 1):
        trial = objective(point.parameters + length * direction, point, length * expected / 10)
        if trial.value - point.value > length * expected / 100:
            return trial
        length /= 2
    return None


def _leave_saddle(objective: Objective, point: Point, least_gain: float) -> Point | None:
    """A zero variance is always stationary in its root, even where a positive one is better."""
    values, axes = _principal_axes(point.curvature)
    if values[0] > -1e-6:
        return None
    direction = axes[:, 0] / max(np.sqrt(-values[0]), np.abs(axes[:, 0]).max())
    for length in 1, -1, 1 / 8, -1 / 8, 1 / 64, -1 / 64:
        trial = objective(point.parameters + length * direction, point, least_gain)
        if trial.value - point.value > least_gain + point.slack:
            return trial
    return None
