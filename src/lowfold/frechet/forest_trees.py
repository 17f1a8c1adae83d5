"""Grown trees as plain arrays, and the weights that they give to the training rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from lowfold.numerics.parallel import thread_map
from lowfold.state import is_array, saved

# The most entries in the leaves' means that one task holds at once: 16 MB.
_MAX_ENTRIES = 2**21
_QUERIES_PER_TASK = 2048


@saved("trees")
@dataclass(frozen=True)
class Trees:
    """The nodes of some trees, numbered together.

    A query goes on to a node's second child if its value in the node's column exceeds the
    threshold. A leaf has a negative column, and holds the training rows
    ``members[bounds[leaf]:bounds[leaf + 1]]`` with `shares` that sum to 1.
    """

    roots: np.ndarray
    columns: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    bounds: np.ndarray
    members: np.ndarray
    shares: np.ndarray
    n_rows: int

    @classmethod
    def joined(cls, trees: list["Trees"]) -> "Trees":
        """One set of nodes from single trees."""
        roots = np.cumsum([0] + [len(tree.columns) for tree in trees[:-1]])
        sizes = np.concatenate([[0]] + [np.diff(tree.bounds) for tree in trees])
        return cls(
            roots,
            np.concatenate([tree.columns for tree in trees]),
            np.concatenate([tree.thresholds for tree in trees]),
            np.concatenate([t.children + int(root) for t, root in zip(trees, roots, strict=True)]),
            np.cumsum(sizes, dtype=np.int32),
            np.concatenate([tree.members for tree in trees]),
            np.concatenate([tree.shares for tree in trees]),
            trees[0].n_rows,
        )

    @cached_property
    def n_columns(self) -> int:
        """How many columns a query needs."""
        return int(self.columns.max()) + 1

    def membership(self) -> csr_array:
        """Each node's weights on the training rows. Only leaves have any."""
        return csr_array((self.shares, self.members, self.bounds), (len(self.columns), self.n_rows))

    def leaves(self, queries: np.ndarray, trees: slice = slice(None)) -> np.ndarray:
        """The leaf that each query reaches in each of some trees."""
        from lowfold.frechet.forest_walks import find_leaves

        if queries.shape[1] < self.n_columns:  # the compiled walk checks no bounds
            raise ValueError(f"The trees need {self.n_columns} columns, not {queries.shape[1]}.")
        roots = self.roots[trees]
        leaves = np.empty((len(queries), len(roots)), np.int32)
        find_leaves(queries, roots, self.columns, self.thresholds, self.children, leaves)
        return leaves

    def weights(self, queries: np.ndarray) -> csr_array:
        """Each query's weights on the training rows: its leaves' shares, averaged over trees."""
        visits = _visits(self.leaves(queries), len(self.columns))
        return visits @ self.membership() / len(self.roots)

    def average(self, queries: np.ndarray, table: np.ndarray) -> np.ndarray:
        """``weights(queries) @ table``, from the means of those leaves that are reached."""
        membership, n_trees = self.membership(), len(self.roots)

        def of(block: np.ndarray) -> np.ndarray:
            total = np.zeros((len(block), table.shape[1]))
            step = max(1, _MAX_ENTRIES // total.size)
            for first in range(0, n_trees, step):
                leaves = self.leaves(block, slice(first, first + step))
                leaves -= self.roots[first]
                is_reached = np.zeros(leaves.max() + 1, bool)
                is_reached[leaves] = True
                reached = np.flatnonzero(is_reached)
                visits = _visits((np.cumsum(is_reached, dtype=np.int32) - 1)[leaves], len(reached))
                total += visits @ (membership[reached + self.roots[first]] @ table)
            return total / n_trees

        blocks = np.array_split(queries, -(-len(queries) // _QUERIES_PER_TASK))
        return np.concatenate(list(thread_map(of, blocks)))

    def _check_loaded(self) -> None:
        if not (self._has_shapes() and self._stays_in_bounds()):
            raise ValueError("the arrays do not form trees")

    def _has_shapes(self) -> bool:
        n, m = len(self.columns), len(self.members)
        return (
            is_array(self.roots, "i", (len(self.roots),))
            and is_array(self.columns, "i", (n,))
            and is_array(self.thresholds, "f", (n,))
            and is_array(self.children, "i", (n, 2))
            and is_array(self.bounds, "i", (n + 1,))
            and is_array(self.members, "i", (m,))
            and is_array(self.shares, "f", (m,))
        )

    def _stays_in_bounds(self) -> bool:
        """Whether every walk stays within its tree, and ends at a leaf of training rows."""
        edges = np.append(self.roots, len(self.columns))
        if not len(self.roots) or edges[0] != 0 or np.any(edges[1:] <= edges[:-1]):
            return False
        splits = np.flatnonzero(self.columns >= 0)
        children, ends = self.children[splits], np.repeat(edges[1:], np.diff(edges))[splits]
        return bool(
            np.all((splits[:, None] < children) & (children < ends[:, None]))
            and (self.bounds[0], self.bounds[-1]) == (0, len(self.members))
            and np.all(self.bounds[:-1] <= self.bounds[1:])
            and np.all((self.members >= 0) & (self.members < self.n_rows))
        )


def _visits(leaves: np.ndarray, n_nodes: int) -> csr_array:
    """A row for each query, with a one at each of its leaves."""
    bounds = np.arange(0, leaves.size + 1, leaves.shape[1], dtype=np.int32)
    return csr_array((np.ones(leaves.size), leaves.ravel(), bounds), (len(leaves), n_nodes))
