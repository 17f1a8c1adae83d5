"""Undirected networks on a fixed set of nodes, and the nearest graph Laplacian."""

from typing import Any

import numpy as np

from lowfold.numerics.dual_newton import project_by_dual
from lowfold.numerics.parallel import map_rows
from lowfold.spaces.embedded import EmbeddedSpace
from lowfold.spaces.matrices import (
    ROUNDING,
    check_power,
    decimal_rounding,
    embed_power,
    require_symmetric,
    restore_power,
    symmetrised,
)
from lowfold.state import saved
from lowfold.validation import check_points, refuse_points


@saved("GraphLaplacian")
class GraphLaplacian(EmbeddedSpace):
    """Networks with non-negative edge weights, as Laplacians, with the distance ‖Aᵅ − Bᵅ‖_F.

    A Laplacian is symmetric, has minus the edge weights off its diagonal, and has rows that sum to
    zero. For power 1 the mean is exact: the Laplacian nearest to Σᵢ wᵢ Lᵢ. That is not the same as
    dropping negative edges, since the other edges move to keep the degrees close.

    For another power the mean is the two-step projection of Zhou and Müller (2022): Σᵢ wᵢ Lᵢᵅ is
    projected onto the semi-definite matrices, raised to 1/α, and projected onto the Laplacians in
    the Frobenius norm. Where that last projection moves it, the result is a valid network but need
    not minimise the weighted squared distances.

    Parameters
    ----------
    power : float, default=1
        α, which must be positive.

    Notes
    -----
    Row sums may miss zero by as much as rounding explains. The degrees are then taken from the
    edges, so that a fractional power cannot magnify the error.

    Examples
    --------
    >>> space = GraphLaplacian()
    >>> path = [[0, 3, 0], [3, 0, 3], [0, 3, 0]]
    >>> triangle = [[0, 3, 5], [3, 0, 3], [5, 3, 0]]
    >>> space.to_adjacency(space.mean(space.from_adjacency([path, triangle]), weights=[2, -1]))
    array([[0., 2., 0.],
           [2., 0., 2.],
           [0., 2., 0.]])
    """

    point_ndim = 2
    free_entries = "symmetric"

    def __init__(self, power: float = 1) -> None:
        self.power = power

    @property
    def projects_exactly(self) -> bool:
        return self.power == 1

    @staticmethod
    def from_adjacency(adjacency: Any) -> np.ndarray:
        """The Laplacian D − W of a symmetric matrix of edge weights W, or of each in a stack.

        A loop from a node to itself cancels in D − W, so the diagonal of W has no effect.
        """
        stack, single = _symmetric_stack(adjacency)
        _refuse_negative_edges(
            stack, "Edge weights must be non-negative. If this is a Laplacian, use it as it is."
        )
        laplacians = map_rows(lambda chunk: _rebuilt(-chunk), stack)
        return laplacians[0] if single else laplacians

    @staticmethod
    def to_adjacency(laplacians: Any) -> np.ndarray:
        """The edge weights of a Laplacian, or of each in a stack, with a zero diagonal."""
        stack, single = _symmetric_stack(laplacians)
        _require_laplacians(stack)
        return edge_weights(stack[0] if single else stack)

    def validate(self, points: Any) -> np.ndarray:
        check_power(self.power, "A Laplacian is singular and has no logarithm; try 0.5.")
        matrices = check_points(points, 2, type(self).__name__)
        require_symmetric(matrices)
        _require_laplacians(matrices)
        return matrices

    def embed(self, points: np.ndarray) -> np.ndarray:
        return embed_power(_rebuilt(points), self.power)

    def restore(self, coordinates: np.ndarray) -> np.ndarray:
        if self.power == 1:
            return nearest_laplacian(symmetrised(coordinates))
        return nearest_laplacian(restore_power(coordinates, self.power))


def _rebuilt(laplacians: np.ndarray) -> np.ndarray:
    return laplacians_of(edge_weights(symmetrised(laplacians)))


def _symmetric_stack(matrices: Any) -> tuple[np.ndarray, bool]:
    # A list is judged by its first entry, since a ragged one has no shape.
    is_list = isinstance(matrices, list | tuple) and len(matrices) > 0
    single = np.ndim(matrices[0]) == 1 if is_list else np.ndim(matrices) == 2
    stack = check_points([matrices] if single else matrices, 2, "GraphLaplacian")
    require_symmetric(stack)
    return stack, single


def _refuse_negative_edges(stack: np.ndarray, remedy: str, sign: int = 1) -> None:
    def deepest(chunk: np.ndarray) -> np.ndarray:
        depths = edge_weights(sign * chunk).max(axis=(1, 2))
        return np.where(depths > ROUNDING * np.abs(chunk).max(axis=(1, 2)), depths, 0)

    def complaint(i: int) -> str:
        row, column = divmod(int(edge_weights(sign * stack[i]).argmax()), stack.shape[1])
        return f"has the entry {stack[i, row, column]:.3g} at ({row}, {column}). {remedy}"

    refuse_points(map_rows(deepest, stack) > 0, complaint)


def _require_laplacians(stack: np.ndarray) -> None:
    _refuse_negative_edges(
        stack,
        "A Laplacian has no positive entry off its diagonal. If these are edge weights, convert "
        "them with GraphLaplacian.from_adjacency.",
        sign=-1,
    )
    k, sums = stack.shape[1], stack.sum(axis=2)
    gaps = np.abs(sums).max(axis=1)
    invalid = gaps > 2 * ROUNDING * stack.diagonal(axis1=1, axis2=2).max(axis=1)
    for i in np.flatnonzero(invalid):
        if np.any(stack[i] % 1):  # whole numbers are counts, and exact
            invalid[i] = gaps[i] > min(k, 4 * k**0.5) * decimal_rounding(stack[i])

    def complaint(i: int) -> str:
        row = np.abs(sums[i]).argmax()
        return (
            f"is not a graph Laplacian: row {row} sums to {sums[i, row]:.3g}, not 0. Build it from "
            "its edge weights with GraphLaplacian.from_adjacency."
        )

    refuse_points(invalid, complaint)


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
