"""Correlation matrices, compared through the off-diagonal entries of their logarithms."""

from typing import Any

import numpy as np
from scipy.special import exprel, logsumexp

from lowfold.numerics.dual_newton import project_by_dual
from lowfold.spaces.correlation import UnitDiagonalDual, check_correlations
from lowfold.spaces.embedded import EmbeddedSpace
from lowfold.spaces.matrices import map_eigenvalues, symmetrised
from lowfold.state import saved

_WARM_UP_STEPS = 2


@saved("OffLogCorrelation")
class OffLogCorrelation(EmbeddedSpace):
    """Positive definite correlation matrices, with the distance ‖off(log A) − off(log B)‖_F.

    ``off`` sets the diagonal to zero. Every symmetric matrix with a zero diagonal is off(log C) for
    exactly one correlation matrix C, so a mean needs no projection and is positive definite for
    weights of any sign. The order and signs of the variables have no effect. With two variables,
    the mean is that of Fisher's z.

    Examples
    --------
    >>> OffLogCorrelation().mean([np.eye(2), [[1, 0.5], [0.5, 1]]], weights=[-1, 2])
    array([[1. , 0.8],
           [0.8, 1. ]])
    """

    point_ndim = 2
    free_entries = "off-diagonal"

    def validate(self, points: Any) -> np.ndarray:
        return check_correlations(points, self, definite=True)

    def embed(self, points: np.ndarray) -> np.ndarray:
        return _off_diagonal(map_eigenvalues(symmetrised(points), np.log))

    def restore(self, coordinates: np.ndarray) -> np.ndarray:
        logs, identity = _off_diagonal(symmetrised(coordinates)), np.eye(coordinates.shape[1])
        # Subtracting log diag exp always makes progress, and brings exp within range for Newton.
        for _ in range(_WARM_UP_STEPS):
            values, vectors = np.linalg.eigh(logs)
            logs -= logsumexp(values[:, None], b=vectors**2, axis=2)[:, None] * identity
        with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is halved
            return project_by_dual(_Dual, logs, "The correlation matrix with this logarithm")


class _Dual(UnitDiagonalDual):
    """exp(S + diag y) has a unit diagonal at the y that minimises tr exp(S + diag y) − Σ y."""

    def spectral(self) -> tuple[np.ndarray, np.ndarray]:
        return (images := np.exp(self.spectra)), images

    def slopes(self, rows: np.ndarray) -> np.ndarray:
        spectra, images = self.spectra[rows], self.images[rows]
        gaps = np.abs(spectra[:, :, None] - spectra[:, None])
        return np.maximum(images[:, :, None], images[:, None]) * exprel(-gaps)


def _off_diagonal(matrices: np.ndarray) -> np.ndarray:
    return np.where(np.eye(matrices.shape[1], dtype=bool), 0.0, matrices)
