"""The user's log density: checked, counted, and measured along each axis."""

from collections.abc import Callable
from typing import Any

import numpy as np

LogDensity = Callable[[np.ndarray], tuple[Any, Any]]


class Target:
    """A log density that is −∞ wherever the user's function overflows or is undefined."""

    def __init__(self, function: LogDensity, names: list[str]) -> None:
        self.function, self.names, self.n_calls = function, names, 0

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        if np.isfinite(point).all():
            try:
                value, gradient = self._read(point)
            except (ArithmeticError, np.linalg.LinAlgError):
                pass
            else:
                if np.isfinite(value) and np.isfinite(gradient).all():
                    return value, gradient
        return -np.inf, np.zeros_like(point)

    def values(self, points: np.ndarray) -> np.ndarray:
        return np.array([self(point)[0] for point in points])

    def along(self, point: np.ndarray, axis: int, step: float) -> tuple[float, float]:
        """The value and the partial derivative after a step along one axis."""
        moved = point.copy()
        moved[axis] += step
        value, gradient = self(moved)
        return value, gradient[axis]

    def check_start(self, start: np.ndarray) -> None:
        """Raise an error unless the value and the gradient are finite at `start`."""
        remedy = (
            "Start where the density is positive and does not overflow, and give bounded "
            "parameters on a log or logit scale."
        )
        try:
            value, gradient = self._read(start)
        except ArithmeticError as error:
            raise ValueError(f"log_density raised {error!r} at start. {remedy}") from error
        if not np.isfinite(value):
            raise ValueError(f"log_density is {value} at start. {remedy}")
        for axis in np.flatnonzero(~np.isfinite(gradient)):
            raise ValueError(
                f"The gradient for {self.names[axis]} is {gradient[axis]} at start. {remedy}"
            )

    def check_gradient(self, point: np.ndarray, scales: np.ndarray) -> None:
        """Raise an error if a chord's slope lies outside the derivatives reported along it.

        The mean value theorem, unlike a small difference, also holds at kinks and in float32.
        """
        value, gradient = self(point)
        for axis, step in enumerate(np.maximum(scales / 10, 1e-9 * np.abs(point))):
            (low, before), (high, after) = (self.along(point, axis, h) for h in (-step, step))
            values, slopes = np.array([low, value, high]), np.array([before, gradient[axis], after])
            if not np.isfinite(values).all():
                continue
            precision = 1e-6 if np.all(values.astype(np.float32) == values) else 1e-12
            rounding = (1e-4 + precision * np.abs(values).max()) / step
            chord = (high - low) / (2 * step)
            if abs(chord - slopes[1]) > np.ptp(slopes) / 2 + 0.01 * abs(chord) + rounding:
                raise ValueError(
                    f"The gradient does not match the log density: for {self.names[axis]} at "
                    f"{point[axis]:.6g} it is {slopes[1]:.6g}, but the value changes at the rate "
                    f"{chord:.6g}. Look for a wrong sign, a missing term (the prior, a Jacobian) "
                    "or a jump in the density."
                )

    def scales(self, point: np.ndarray, guesses: np.ndarray) -> np.ndarray:
        """For each axis, roughly the distance over which the log density bends by one."""
        return np.array([self._scale(point, axis, guess) for axis, guess in enumerate(guesses)])

    def _scale(self, point: np.ndarray, axis: int, step: float) -> float:
        # Derivatives are compared, since far from the mode the value has no digits to spare.
        shortest = max(1e-9 * abs(point[axis]), 1e-150)
        short, long, step = 0.0, np.inf, max(step, shortest)
        for _ in range(40):
            (low, before), (high, after) = (self.along(point, axis, h) for h in (-step, step))
            curvature = abs(before - after) * step / 2 if min(low, high) > -np.inf else np.inf
            if 0.25 < curvature < 4 or (step == shortest and 1 < curvature < np.inf):
                return step / np.sqrt(curvature)
            short, long = (step, long) if curvature < 1 else (short, step)
            if long < 2 * short or short > 1e15:
                return short
            if short > 0 and long < np.inf:
                step = np.sqrt(short * long)
            else:
                step = max(step / np.sqrt(np.clip(curvature, 1e-6, 1e6)), shortest)
        return step

    def _read(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        self.n_calls += 1
        answer: Any = self.function(point.copy())
        if not isinstance(answer, tuple | list) or len(answer) != 2:
            raise TypeError(
                "log_density must return the pair (value, gradient), but returned "
                f"{type(answer).__name__}: {answer!r:.60}."
            )
        value, gradient = (np.array(part, dtype=float) for part in answer)
        if value.size != 1:
            raise ValueError(
                f"The value of log_density must be one number, but has shape {value.shape}. Sum "
                "its terms, and return (value, gradient) in that order."
            )
        if gradient.shape != point.shape:
            if np.isfinite(value) and not gradient.size == point.size == 1:
                raise ValueError(
                    f"The gradient must have the shape of start, {point.shape}, but has shape "
                    f"{gradient.shape}. Return one partial derivative for each parameter."
                )
            gradient = np.resize(gradient, point.shape)
        return value.item(), gradient
