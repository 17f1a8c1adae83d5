"""Covariance matrices, compared through their Cholesky factors."""

from typing import Any

from lowfold.arrays import namespace
from lowfold.numerics import Array
from lowfold.spaces.embedded import EmbeddedSpace
from lowfold.spaces.matrices import check_matrices, symmetrised
from lowfold.state import saved


@saved("Cholesky")
class Cholesky(EmbeddedSpace):
    """Positive definite matrices A = LLᵀ with the distance ‖L_A − L_B‖_F.

    L is lower triangular with a positive diagonal, so the results depend on the order of the
    variables. The mean is MMᵀ, where M = Σᵢ wᵢ Lᵢ (Dryden, Koloydenko and Zhou, 2009).

    Notes
    -----
    Negative weights can make the diagonal of M negative. As in the R package frechet, M is then
    multiplied out as it is, with no projection. The result is positive semi-definite, but it does
    not minimise the weighted squared distances: no definite matrix does. `LogCholesky` has an
    exact mean for all weights.

    Examples
    --------
    >>> import numpy as np
    >>> Cholesky().mean([np.eye(2), [[9, 6], [6, 5]]])
    array([[4., 2.],
           [2., 2.]])
    """

    point_ndim = 2
    free_entries = "lower"
    runs_on_devices = True
    projects_exactly = False

    def validate(self, points: Any) -> Array:
        return check_matrices(points, self, definite=True)

    def embed(self, points: Array) -> Array:
        return namespace(points).linalg.cholesky(points)

    def restore(self, coordinates: Array) -> Array:
        return symmetrised(coordinates @ coordinates.mT)
