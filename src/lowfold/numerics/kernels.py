"""Reproducing kernels, and explicit features whose inner products give them."""

from dataclasses import dataclass

import numpy as np

from lowfold.arrays import namespace
from lowfold.numerics import Array
from lowfold.numerics.linalg import leading_eigenpairs
from lowfold.numerics.neighbours import squared_distances
from lowfold.state import saved

KERNEL_NAMES = ("gaussian", "linear", "polynomial")


def cauchy_kernel(A: Array, B: Array) -> Array:
    """1 / (1 + |a − b|²): as accurate here as a Matérn kernel, and it needs no exponential."""
    shifted = squared_distances(A, B, plus=1.0)
    return np.reciprocal(shifted, out=shifted) if isinstance(shifted, np.ndarray) else 1 / shifted


@saved("kernel")
@dataclass(frozen=True)
class Kernel:
    """exp(−|a − b|² / 2ℓ²), 1 + a·b / ℓ² or (1 + a·b / ℓ²)^degree, where ℓ is the bandwidth."""

    name: str
    bandwidth: float
    degree: int = 2

    def __call__(self, A: Array, B: Array) -> Array:
        if self.name == "gaussian":
            return namespace(A).exp(squared_distances(A, B) * (-0.5 / self.bandwidth**2))
        linear = 1 + A @ B.T / self.bandwidth**2
        return linear if self.name == "linear" else linear**self.degree


@saved("kernel_features", stored_as={"inducing": "landmarks"})
@dataclass(frozen=True)
class KernelFeatures:
    """An orthonormal basis of the functions spanned by a kernel at some inducing points (Nyström).

    A function with coefficients a in this basis has squared kernel norm |a|².
    """

    kernel: Kernel
    inducing: Array
    whitening: Array

    @classmethod
    def at(cls, inducing: Array, kernel: Kernel) -> "KernelFeatures":
        # Smaller eigenvalues are rounding error.
        values, vectors = leading_eigenpairs(kernel(inducing, inducing), rtol=1e-14)
        return cls(kernel, inducing, vectors / values**0.5)

    def __call__(self, X: Array) -> Array:
        return self.kernel(X, self.inducing) @ self.whitening
