"""Algebra on one tiny matrix per group, with the groups on the last axis.

A loop over a few columns, each step covering every group, is many times faster than calling LAPACK
once a group.
"""

import numpy as np


def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The product a b. Either may be one plain matrix that all groups share."""
    return np.einsum("ij...,jk...->ik...", a, b)


def inner(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The product aᵀ b."""
    return np.einsum("ji...,jk...->ik...", a, b)


def outer(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The product a bᵀ."""
    return np.einsum("ij...,kj...->ik...", a, b)


def apply(a: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """The product of a matrix and a vector."""
    return np.einsum("ij...,j...->i...", a, vector)


def total(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The sum over the groups of aᵀ b."""
    return np.sum(a @ b.mT, axis=0)


def identity(size: int) -> np.ndarray:
    return np.eye(size)[:, :, None]


def diagonal(a: np.ndarray) -> np.ndarray:
    return np.einsum("ii...->i...", a)


def inverse_root(a: np.ndarray) -> np.ndarray:
    """The lower triangular C with C Cᵀ = a⁻¹, for positive definite a.

    A pivot that rounding has wiped out is held at the size of that rounding.
    """
    size = len(a)
    floors = 1e-15 * np.abs(diagonal(a))
    rest, root = a.copy(), np.zeros_like(a) + identity(size)
    for j in reversed(range(size)):
        scale = 1 / np.sqrt(np.maximum(np.abs(rest[j, j]), floors[j]))
        row = rest[j, :j] * scale
        root[:, j] *= scale
        root[:, :j] -= root[:, j, None] * row
        rest[:j, :j] -= row[:, None] * row
    return root
