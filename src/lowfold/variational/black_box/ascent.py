"""L-BFGS for objectives that may be −∞, and whose scaling is learnt on the way.

SciPy's version stops at the first infinite value, and takes no preconditioner.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from lowfold.numerics.optimise import lbfgs_direction

_MEMORY = 10


class Objective(Protocol):
    def __call__(self, position: np.ndarray) -> "Point": ...


@dataclass(frozen=True)
class Point:
    """A position, with the means to apply a guess at the inverse of the curvature there.

    `detour` masks the coordinates that may move alone if the full step is blocked.
    """

    position: np.ndarray
    value: float
    gradient: np.ndarray
    precondition: Callable[[np.ndarray], np.ndarray] = np.positive
    detour: np.ndarray | None = None

    @property
    def decrement(self) -> float:
        """Twice the gain that a Newton step promises."""
        return float(self.gradient @ self.precondition(self.gradient))


@dataclass
class Ascent:
    """An L-BFGS ascent whose every step raises the objective."""

    objective: Objective
    point: Point
    memory: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)

    def step(self) -> bool:
        """Take one step, and say whether any was found."""
        old = self.point
        direction = lbfgs_direction(old.gradient, self.memory, old.precondition)
        new, length = self._search(old, direction)
        if length < 0.1 and self.memory:
            self.memory.clear()
            new, length = self._search(new, new.precondition(new.gradient))
        if length < 0.1 and new.detour is not None:
            new, _ = self._search(new, new.precondition(new.gradient) * new.detour)
        move, change = new.position - old.position, old.gradient - new.gradient
        if 0 < move @ change < np.inf:
            self.memory = [*self.memory[1 - _MEMORY :], (move, change)]
        self.point = new
        return new is not old

    def _search(self, start: Point, direction: np.ndarray) -> tuple[Point, float]:
        """Shorten the step until it gains, or lengthen it while the slope stays steep."""
        slope, length = start.gradient @ direction, 1.0
        for attempt in range(30):
            best = self.objective(start.position + length * direction)
            if best.value > start.value + 1e-4 * max(length * slope, 0):
                break
            if not length * slope > 1e-15 * abs(start.value):
                return start, 0.0
            length /= 3 + attempt
        else:
            return start, 0.0
        while 1 <= length < 1e9 and best.gradient @ direction > slope / 3:
            further = self.objective(start.position + 3 * length * direction)
            if not further.value > best.value:
                break
            best, length = further, 3 * length
        return best, length
