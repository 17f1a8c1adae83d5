"""A fitted multi-index function, with nothing of the search that found it."""

from dataclasses import dataclass

import numpy as np

from lowfold.arrays import beside
from lowfold.numerics import Array
from lowfold.numerics.smoother import Smoother


@dataclass(frozen=True)
class Projection:
    """The map x ↦ AᵀVᵀx, for the directions V in `basis` and the inverse length scales A."""

    basis: np.ndarray
    stretch: np.ndarray

    @property
    def dimension(self) -> int:
        return self.basis.shape[1]

    def inputs(self, X: Array) -> Array:
        return X @ beside(self.basis @ self.stretch, X)


@dataclass(frozen=True)
class IndexFunction(Projection):
    """The function x ↦ g(AᵀVᵀx), whose link g is a kernel expansion."""

    smoother: Smoother

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.smoother(self.inputs(X))

    def gradients(self, X: Array) -> Array:
        """Gradients as combinations of the columns of `basis`: (n_rows, n_outputs, dimension)."""
        return self.smoother.gradients(self.inputs(X)) @ beside(self.stretch.T, X)

    @property
    def kernel_coefficients(self) -> np.ndarray:
        """The gradients' coefficients in the kernel's basis, by interpolation at the landmarks."""
        at_landmarks = self.smoother.gradients(self.smoother.landmarks) @ self.stretch.T
        return np.tensordot(self.smoother.whitening, at_landmarks, axes=(0, 0))
