"""Graph Laplacians, their edge weights, and the nearest Laplacian in the Frobenius norm."""

import numpy as np

from lowfold.numerics.dual_newton import project_by_dual


def edge_weights(laplacians: np.ndarray) -> np.ndarray:
    """The adjacency matrices of Laplacians: minus their negative entries off the diagonal."""
    is_edge = (laplacians < 0) & ~np.eye(laplacians.shape[-1], dtype=bool)
    return np.where(is_edge, -laplacians, 0.0)


def laplacians_of(weights: np.ndarray) -> np.ndarray:
    """Degrees minus adjacency."""
    return weights.sum(axis=-1, keepdims=True) * np.eye(weights.shape[-1]) - weights


def nearest_laplacian(matrices: np.ndarray) -> np.ndarray:
    """Project a stack of symmetric matrices onto the graph Laplacians, diagonal included.

    The projection of B has edge weights wᵢⱼ = max(−Bᵢⱼ − (uᵢ + uⱼ) / 2, 0), where uᵢ is the excess
    of node i's degree over Bᵢᵢ. That u minimises ½‖u‖² + Σᵢ uᵢBᵢᵢ + Σᵢ<ⱼ wᵢⱼ², a function of k
    numbers and not of k² / 2. It is piecewise quadratic, so Newton's method ends at the exact
    answer once it has found which edges are present.
    """
    return project_by_dual(_Dual, matrices, "The nearest graph Laplacian")


class _Dual:
    def __init__(self, matrices: np.ndarray, excess: np.ndarray) -> None:
        self.weights = edge_weights(matrices + (excess[:, :, None] + excess[:, None]) / 2)
        diagonal = matrices.diagonal(axis1=1, axis2=2)
        squares = np.sum(self.weights**2, axis=(1, 2))
        self.value = np.sum(excess * (excess / 2 + diagonal), axis=1) + squares / 2
        self.gradient = excess + diagonal - self.weights.sum(axis=2)
        self.scale = np.abs(matrices).sum(axis=2).max(axis=1)

    def direction(self, rows: np.ndarray) -> np.ndarray:
        halves = (self.weights[rows] > 0) / 2
        hessians = halves + (1 + halves.sum(axis=2, keepdims=True)) * np.eye(halves.shape[1])
        return -np.linalg.solve(hessians, self.gradient[rows, :, None])[:, :, 0]

    def primal(self, rows: np.ndarray) -> np.ndarray:
        return laplacians_of(self.weights[rows])
