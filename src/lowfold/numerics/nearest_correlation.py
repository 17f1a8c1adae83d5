"""The nearest correlation matrix in the Frobenius norm."""

import numpy as np

from lowfold.numerics.dual_newton import project_by_dual
from lowfold.numerics.linalg import all_definite, conjugate_gradients


def nearest_correlation(matrices: np.ndarray) -> np.ndarray:
    """Project a stack of symmetric matrices onto the semi-definite ones with a unit diagonal.

    The projection of G is (G + diag y)₊, the part with positive eigenvalues, where y minimises
    ½‖(G + diag y)₊‖² − Σ y. Newton's method finds y in a few eigendecompositions (Qi and Sun,
    2006). The result is exactly symmetric, and its diagonal is exactly 1.
    """
    # The diagonal does not affect the answer, and with ones there y = 0 is a good start.
    result = np.where(np.eye(matrices.shape[1], dtype=bool), 1.0, matrices)
    if not all_definite(result):
        outside = np.linalg.eigvalsh(result)[:, 0] < 0
        if outside.any():
            name = "The nearest correlation matrix"
            result[outside] = project_by_dual(_Dual, result[outside], name)
    return result


class _Dual:
    def __init__(self, matrices: np.ndarray, multipliers: np.ndarray) -> None:
        self.identity = np.eye(matrices.shape[1])
        self.spectra, self.vectors = np.linalg.eigh(matrices + multipliers[:, None] * self.identity)
        self.kept = np.maximum(self.spectra, 0)
        self.value = np.sum(self.kept**2, axis=1) / 2 - multipliers.sum(axis=1)
        self.gradient = np.sum(self.vectors**2 * self.kept[:, None], axis=2) - 1
        self.scale = np.abs(self.spectra).max(axis=1)

    def direction(self, rows: np.ndarray) -> np.ndarray:
        vectors, kept, sizes = self.vectors[rows], self.kept[rows], np.abs(self.spectra[rows])
        # Divided differences of max(λ, 0), in a form that needs no care at equal eigenvalues.
        sizes = np.maximum(sizes, np.finfo(float).tiny)
        slopes = (kept[:, :, None] + kept[:, None]) / (sizes[:, :, None] + sizes[:, None])
        norms = np.linalg.norm(self.gradient[rows], axis=1, keepdims=True)
        # The Hessian can be singular far from the answer. This ridge fades as the answer nears.
        ridge = 1e-2 * np.minimum(norms, 1) / self.scale[rows, None]
        squares = vectors**2
        diagonal = np.sum((squares @ slopes) * squares, axis=2) + ridge

        def hessian(h: np.ndarray) -> np.ndarray:
            change = slopes * (vectors.mT @ (h[:, :, None] * vectors))
            return np.einsum("nij,nij->ni", vectors @ change, vectors) + ridge * h

        # With right sides of one size, a joint solve is accurate for every matrix.
        right_side = -self.gradient[rows] / norms
        run = conjugate_gradients(
            hessian, right_side, lambda r: r / diagonal, tol=1e-3 / len(norms) ** 0.5, max_iter=500
        )
        return run.state * norms

    def primal(self, rows: np.ndarray) -> np.ndarray:
        factors = self.vectors[rows] * np.sqrt(self.kept[rows, None])
        factors /= np.linalg.norm(factors, axis=2, keepdims=True)
        products = factors @ factors.mT
        return np.where(self.identity == 1, 1.0, np.clip((products + products.mT) / 2, -1, 1))
