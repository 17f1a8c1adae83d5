"""Covariance matrices, compared through Cholesky factors with a logarithmic diagonal."""

from typing import Any

import numpy as np

from lowfold.spaces.embedded import EmbeddedSpace
from lowfold.spaces.matrices import check_matrices, symmetrised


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
    >>> LogCholesky().mean([np.eye(2), [[16, 8], [8, 5]]])
    array([[4., 2.],
           [2., 2.]])
    """

    point_ndim = 2

    def validate(self, points: Any) -> np.ndarray:
        return check_matrices(points, self, definite=True)

    def embed(self, points: np.ndarray) -> np.ndarray:
        factors = np.linalg.cholesky(points)
        return np.log(factors, out=factors, where=np.eye(points.shape[1], dtype=bool))

    def restore(self, coordinates: np.ndarray) -> np.ndarray:
        factors = coordinates.copy()
        np.exp(factors, out=factors, where=np.eye(factors.shape[1], dtype=bool))
        return symmetrised(factors @ factors.mT)
