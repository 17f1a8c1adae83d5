"""Any objects, with a distance function of the user's own."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lowfold.arrays import to_host
from lowfold.spaces.base import Space
from lowfold.state import saved


@saved("CustomMetric")
class CustomMetric(Space):
    """Objects of any kind, such as strings or trees, under a given distance.

    Means and medians are the best of the observed points. Finding them takes every pairwise
    distance once, so at most 10,000 points are accepted.

    Parameters
    ----------
    distance : callable
        Takes two points, and returns a non-negative number. It is also the space's `distance`
        method, which therefore takes one pair at a time.

    Examples
    --------
    >>> def differing_letters(a, b):
    ...     return sum(x != y for x, y in zip(a, b))
    >>> CustomMetric(differing_letters).mean(["cold", "cord", "card"])
    'cord'
    """

    def __init__(self, distance: Callable[[Any, Any], float]) -> None:
        self.distance = distance  # type: ignore[method-assign, assignment]

    def validate(self, points: Any) -> np.ndarray:
        points = to_host(points)
        if len(points) == 0:
            raise ValueError("There are no points. Give at least one.")
        if hasattr(points, "__array__"):
            return np.asarray(points)
        return np.fromiter(points, dtype=object)

    def metric(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        pairs = np.broadcast(np.arange(len(a)), np.arange(len(b)))
        return np.array([self._checked_distance(a[i], b[j]) for i, j in pairs])

    def _checked_distance(self, a: Any, b: Any) -> float:
        value = float(self.distance(a, b))
        if not 0 <= value < np.inf:
            raise ValueError(
                f"The distance between {a!r:.60} and {b!r:.60} is {value}. Correct these points "
                "or the function: a distance must be finite and non-negative."
            )
        return value
