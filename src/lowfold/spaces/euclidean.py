"""Ordinary vectors."""

from typing import Any

import numpy as np

from lowfold.arrays import is_on_device, to_host
from lowfold.numerics import Array
from lowfold.spaces.embedded import EmbeddedSpace
from lowfold.state import saved
from lowfold.validation import check_points


@saved("Euclidean")
class Euclidean(EmbeddedSpace):
    """Vectors with the usual distance. A stack of shape (n,) holds n numbers.

    `distance` alone reads that shape as one vector; give it numbers as a column, of shape (n, 1).

    Fréchet regression in this space is least squares, or local linear regression.

    Examples
    --------
    >>> Euclidean().mean([[0, 0], [2, 4]], weights=[-1, 2])
    array([4., 8.])
    """

    runs_on_devices = True

    def validate(self, points: Any) -> Array:
        if is_on_device(points):
            holds_numbers = points.ndim == 1
        else:
            points = to_host(points)
            array = np.asarray(points) if hasattr(points, "__array__") else np.array(points, object)
            holds_numbers = array.ndim == 1 and array.size > 0 and np.ndim(array[0]) == 0
        return check_points(points, 0 if holds_numbers else 1, "Euclidean", keep_device=True)

    def embed(self, points: Array) -> Array:
        return points

    def restore(self, coordinates: Array) -> Array:
        return coordinates
