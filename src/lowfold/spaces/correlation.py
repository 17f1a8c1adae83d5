"""Correlation matrices, and the nearest one in the Frobenius norm."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from lowfold.arrays import beside, namespace, to_host
from lowfold.messages import slot
from lowfold.numerics import Array
from lowfold.numerics.dual_newton import project_by_dual
from lowfold.numerics.linalg import all_definite, conjugate_gradients
from lowfold.spaces.base import Space
from lowfold.spaces.embedded import EmbeddedSpace
from lowfold.spaces.matrices import ROUNDING, require_positive, require_square, symmetrised
from lowfold.spaces.stacks import TINY
from lowfold.state import saved
from lowfold.validation import refuse_points


@saved("Correlation")
class Correlation(EmbeddedSpace):
    """Positive semi-definite matrices with a unit diagonal, with the distance ‖A − B‖_F.

    The mean is the correlation matrix nearest to Σᵢ wᵢ Aᵢ. With non-negative weights that is the
    sum itself. Otherwise Newton's method finds it to about 1e-10 or better, at the cost of a few
    eigendecompositions (Qi and Sun, 2006), and it may be singular.

    A matrix may have negative eigenvalues as large as its rounding explains, whether to single
    precision or to two or more decimals.

    Examples
    --------
    >>> Correlation().mean([np.eye(2), [[1, 0.8], [0.8, 1]]], weights=[-1, 2])
    array([[1., 1.],
           [1., 1.]])
    """

    point_ndim = 2
    free_entries = "off-diagonal"
    runs_on_devices = True

    def validate(self, points: Any) -> Array:
        return check_correlations(points, self, definite=False)

    def embed(self, points: Array) -> Array:
        return symmetrised(points)

    def restore(self, coordinates: Array) -> Array:
        # The projection branches for each matrix, which does not suit a device.
        return beside(nearest_correlation(to_host(symmetrised(coordinates))), coordinates)


def check_correlations(points: Any, space: Space, *, definite: bool) -> Array:
    """Return a stack of definite, or semi-definite, correlation matrices as float64."""
    matrices = Space.validate(space, points)
    require_square(matrices)
    # A wrong diagonal also spoils the eigenvalues, so it is looked for first.
    gaps = np.abs(to_host(namespace(matrices).linalg.diagonal(matrices)) - 1)
    refuse_points(
        gaps.max(axis=1) > ROUNDING,
        lambda i: (
            f"is not a correlation matrix: diagonal entry {gaps[i].argmax()} differs from 1 by "
            f"{gaps[i].max():.3g}. " + _diagonal_remedy(to_host(matrices[i, ...]))
        ),
    )
    require_positive(matrices, definite=definite, remedy=_eigenvalue_remedy)
    return matrices


def _diagonal_remedy(matrix: np.ndarray) -> str:
    diagonal = matrix.diagonal()
    if np.abs(diagonal).max() <= ROUNDING:  # as C − I leaves it
        if np.abs(matrix).max() > 1 + ROUNDING:
            return (
                "Its diagonal is zero and some entries are beyond ±1. If they are Fisher's z, take "
                "their tanh, and then set the diagonal to 1."
            )
        return "Its diagonal is zero. Set the diagonal to 1; if the rest is Fisher's z, take tanh."
    if diagonal.min() <= 0:
        return (
            f"Variable {diagonal.argmin()} has no positive variance, and so no correlations. Leave "
            "it out of every matrix, or if the entry is a slip, set it to 1."
        )
    return (
        "Divide its rows and columns by the square roots of its diagonal, or use a space of "
        "covariances such as " + slot("singular_spaces", "PowerEuclidean") + "."
    )


def _eigenvalue_remedy(matrix: np.ndarray) -> str:
    if np.abs(matrix).max() > 1 + ROUNDING:
        return (
            f"An entry has size {np.abs(matrix).max():.3g}, but correlations lie between −1 and 1. "
            "Take the tanh of Fisher's z, or divide percentages by 100, off the diagonal."
        )
    # Adding a multiple of the identity, as for covariances, would spoil the diagonal.
    least = min(np.linalg.eigvalsh(matrix)[0], 0)
    share = np.floor(100 * (ROUNDING - least) / (1 - least) + 1) / 100
    remedy = f"Shrink it towards the identity, to {1 - share:g} C + {share:g} I"
    if least > -ROUNDING:
        return (
            remedy + ", or allow singular matrices with " + slot("frobenius", "Correlation") + "."
        )
    return remedy + ", or compute all its correlations from the same rows."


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


class UnitDiagonalDual(ABC):
    """tr F(G + diag y) − Σ y for a convex F. At its minimum, F′(G + diag y) has a unit diagonal."""

    def __init__(self, matrices: np.ndarray, multipliers: np.ndarray) -> None:
        self.identity = np.eye(matrices.shape[1])
        self.spectra, self.vectors = np.linalg.eigh(matrices + multipliers[:, None] * self.identity)
        terms, self.images = self.spectral()
        self.value = terms.sum(axis=1) - multipliers.sum(axis=1)
        self.gradient = np.sum(self.vectors**2 * self.images[:, None], axis=2) - 1
        self.scale = np.maximum(np.abs(self.spectra).max(axis=1), 1)

    @abstractmethod
    def spectral(self) -> tuple[np.ndarray, np.ndarray]:
        """F and F′ of the `spectra`."""

    @abstractmethod
    def slopes(self, rows: np.ndarray) -> np.ndarray:
        """The divided differences of F′ between each two eigenvalues, for some of the matrices."""

    def direction(self, rows: np.ndarray) -> np.ndarray:
        vectors, slopes = self.vectors[rows], self.slopes(rows)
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
        factors = self.vectors[rows] * np.sqrt(self.images[rows, None])
        factors /= np.linalg.norm(factors, axis=2, keepdims=True)
        products = factors @ factors.mT
        return np.where(self.identity == 1, 1.0, np.clip((products + products.mT) / 2, -1, 1))


class _Dual(UnitDiagonalDual):
    def spectral(self) -> tuple[np.ndarray, np.ndarray]:
        kept = np.maximum(self.spectra, 0)
        return kept**2 / 2, kept

    def slopes(self, rows: np.ndarray) -> np.ndarray:
        # This form needs no care at equal eigenvalues.
        kept, sizes = self.images[rows], np.maximum(np.abs(self.spectra[rows]), TINY)
        return (kept[:, :, None] + kept[:, None]) / (sizes[:, :, None] + sizes[:, None])
