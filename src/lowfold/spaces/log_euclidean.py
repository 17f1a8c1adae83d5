"""Covariance matrices, compared through their logarithms."""

from typing import Any

from lowfold.arrays import namespace
from lowfold.numerics import Array
from lowfold.spaces.embedded import EmbeddedSpace
from lowfold.spaces.matrices import (
    check_matrices,
    map_eigenvalues,
    map_positive_eigenvalues,
    symmetrised,
)
from lowfold.state import saved


@saved("LogEuclidean")
class LogEuclidean(EmbeddedSpace):
    """Positive definite matrices with the distance ‖log A − log B‖_F (Arsigny et al., 2007).

    The mean is exp(Σᵢ wᵢ log Aᵢ). It is positive definite for weights of any sign, and its
    determinant is the weighted geometric mean of theirs. Distances are unchanged when all matrices
    are rotated, inverted or multiplied by one number.

    Examples
    --------
    >>> import numpy as np
    >>> LogEuclidean().mean([np.diag([16, 1]), np.diag([1, 9])])
    array([[4., 0.],
           [0., 3.]])
    """

    point_ndim = 2
    free_entries = "symmetric"
    runs_on_devices = True

    def validate(self, points: Any) -> Array:
        return check_matrices(points, self, definite=True)

    def embed(self, points: Array) -> Array:
        return map_positive_eigenvalues(symmetrised(points), namespace(points).log)

    def restore(self, coordinates: Array) -> Array:
        return map_eigenvalues(coordinates, namespace(coordinates).exp)
