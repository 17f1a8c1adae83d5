"""Covariance matrices, compared through Cholesky factors with a logarithmic diagonal."""

from collections.abc import Callable
from typing import Any

from lowfold.arrays import namespace
from lowfold.numerics import Array
from lowfold.spaces.embedded import EmbeddedSpace
from lowfold.spaces.matrices import check_matrices, symmetrised
from lowfold.spaces.stacks import flattened
from lowfold.state import saved


@saved("LogCholesky")
class LogCholesky(EmbeddedSpace):
    """Positive definite matrices A = LLᵀ with the log-Cholesky distance (Lin, 2019).

    It is the Frobenius distance between the lower triangular factors L, after taking the
    logarithm of their diagonals. The mean is positive definite for weights of any sign, its
    determinant is the weighted geometric mean of theirs, and it needs no eigenvalues.

    Results depend on the order of the variables. Means scale with the matrices, but distances mix
    entries that have units with logarithms that have none, so bring variances near 1 before
    relying on a distance, an R² or a chosen bandwidth.

    Examples
    --------
    >>> import numpy as np
    >>> LogCholesky().mean([np.eye(2), [[16, 8], [8, 5]]])
    array([[4., 2.],
           [2., 2.]])
    """

    point_ndim = 2
    free_entries = "lower"
    runs_on_devices = True

    def validate(self, points: Any) -> Array:
        return check_matrices(points, self, definite=True)

    def embed(self, points: Array) -> Array:
        xp = namespace(points)
        return _map_diagonals(xp.linalg.cholesky(points), xp.log)

    def restore(self, coordinates: Array) -> Array:
        factors = _map_diagonals(coordinates, namespace(coordinates).exp)
        return symmetrised(factors @ factors.mT)


def _map_diagonals(matrices: Array, function: Callable[[Array], Array]) -> Array:
    xp = namespace(matrices)
    entries = xp.asarray(flattened(matrices), copy=True)
    diagonals = (slice(None), slice(None, None, matrices.shape[1] + 1))
    entries[diagonals] = function(entries[diagonals])
    return xp.reshape(entries, matrices.shape)
