"""P-splines on a tree, which let the principal curve's model branch."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lowfold.decomposition.manifolds.skeleton import Places, Skeleton
from lowfold.numerics.splines import SplineGrid

_MIN_CELLS = 2


@dataclass(frozen=True, kw_only=True)
class TreeGrid(SplineGrid):
    """A natural cubic spline on each branch, which shares its end coefficients with those it meets.

    The branches lie end to end on the positions from 0 to 1, and divide the cells in the given
    `proportions`. Branch b leaves the end of branch `parents[b]`, or the root if that is −1.
    """

    proportions: tuple[int, ...]
    parents: tuple[int, ...]

    @classmethod
    def like(cls, skeleton: Skeleton, n_cells: int) -> "TreeGrid":
        """A grid with the branches of a skeleton, and about `n_cells` cells of equal length."""
        lengths = np.bincount(skeleton.labels, skeleton.lengths)
        counts = np.maximum(np.rint(n_cells * lengths / lengths.sum()), _MIN_CELLS).astype(int)
        parents = tuple(skeleton.branch_parents)
        return cls((int(counts.sum()),), proportions=tuple(counts), parents=parents)

    def positions_of(self, places: Places, skeleton: Skeleton) -> np.ndarray:
        """The positions, of shape (n, 1), of places on the skeleton that this grid is `like`."""
        labels = skeleton.labels[places.edges]
        start, end = skeleton.depths[skeleton.junctions[labels]].T
        depths = skeleton.interpolate(skeleton.depths, places)
        shares = np.clip((depths - start) / np.maximum(end - start, 1e-300), 0, 0.999)
        cells = self._bounds[labels] + shares * np.diff(self._bounds)[labels]
        return cells[:, None] / self.cells[0]

    def skeleton(self, coefficients: np.ndarray, edges_per_cell: int) -> Skeleton:
        """The splines as a tree of straight edges."""
        bounds = edges_per_cell * self._bounds
        points = self.evaluate(coefficients, [np.arange(1, bounds[-1] + 1) / bounds[-1]])
        return Skeleton(np.vstack([coefficients[0], points]), self._vertex_parents(bounds))

    def slopes(self, centres: np.ndarray) -> np.ndarray:
        """The step from node to node at each of the nodes' `centres`, within its own branch."""
        steps = np.diff(centres, axis=0, prepend=centres[:1])
        firsts = self._bounds[:-1] * len(centres) // self.cells[0]
        steps[firsts] = steps[firsts + 1]
        return steps

    @cached_property
    def _bounds(self) -> np.ndarray:
        """The number of cells before each branch, and in all."""
        return np.cumsum([0, *self.proportions]) * self.cells[0] // sum(self.proportions)

    def _vertex_parents(self, bounds: np.ndarray) -> np.ndarray:
        parents = np.maximum(np.arange(bounds[-1] + 1) - 1, 0)
        parents[bounds[:-1] + 1] = bounds[np.add(self.parents, 1)]
        return parents

    @property
    def _sizes(self) -> list[int]:
        return [self.cells[0] + 1]

    @cached_property
    def _differences(self) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients' first difference across each cell, and their second at its far end.

        The second is zero at the end of a branch, which makes the spline natural.
        """
        identity = np.eye(self.cells[0] + 1)
        first = (identity - identity[self._vertex_parents(self._bounds)])[1:]
        second = np.roll(first, -1, axis=0) - first
        second[self._bounds[1:] - 1] = 0
        return first, second

    def _basis_along(self, n_cells: int, positions: np.ndarray) -> np.ndarray:
        # On a cell, a cubic spline is a blend of its values and second derivatives at both ends.
        cells = np.maximum(np.ceil(positions * n_cells - 1e-9).astype(int) - 1, 0)
        share = (positions * n_cells - cells)[:, None]
        first, second = self._differences
        chord = np.eye(n_cells + 1)[cells + 1] - (1 - share) * first[cells]
        return chord + (share**3 * second[cells] + (1 - share) ** 3 * second[cells - 1]) / 6

    @cached_property
    def _penalty(self) -> np.ndarray:
        """∫ f″² + f′². The tension f′² makes the evidence charge for each branch's direction."""
        first, second = self._differences
        return second.T @ second + first.T @ first / self.cells[0] ** 2
