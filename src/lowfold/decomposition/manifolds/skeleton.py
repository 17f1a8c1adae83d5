"""A rooted tree of straight edges, with coordinates that measure length from the root."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import depth_first_order, dijkstra

from lowfold.decomposition.manifolds.mesh import Mesh
from lowfold.numerics.neighbours import squared_distances
from lowfold.numerics.parallel import row_chunks, thread_map
from lowfold.state import saved


@dataclass(frozen=True)
class Places:
    """Where some points project: on the `edges` that end at these vertices, `shares` along them."""

    edges: np.ndarray
    shares: np.ndarray
    squared_errors: np.ndarray


@saved("skeleton")
@dataclass(frozen=True)
class Skeleton:
    """`vertices` of shape (m, p) in depth-first order, each joined to one of its `parents`.

    Vertex 0 is the root, and its own parent. A branch runs from the root or a fork to the next fork
    or tip, and a twig is a branch with a free end.
    """

    vertices: np.ndarray
    parents: np.ndarray

    @classmethod
    def of(cls, vertices: np.ndarray, edges: np.ndarray, root: int) -> "Skeleton":
        """The tree that `edges`, of shape (2, m), join to the `root`."""
        both = np.hstack([edges, edges[::-1]])
        graph = csr_array((np.ones(both.shape[1]), tuple(both)), shape=(len(vertices),) * 2)
        order, parents = depth_first_order(graph, root)
        ranks = np.zeros(len(vertices), int)
        ranks[order] = np.arange(len(order))
        return cls(vertices[order], np.append(0, ranks[parents[order[1:]]]))

    @classmethod
    def along(cls, path: np.ndarray) -> "Skeleton":
        """The unbranched tree through the points of a `path`."""
        return cls(path, np.maximum(np.arange(len(path)) - 1, 0))

    @property
    def edges(self) -> np.ndarray:
        """Each vertex but the root, below its parent: shape (2, m − 1)."""
        return np.array([self.parents[1:], np.arange(1, len(self.parents))])

    @cached_property
    def degrees(self) -> np.ndarray:
        """The number of edges at each vertex."""
        return np.bincount(self.edges.ravel())

    @property
    def tips(self) -> np.ndarray:
        """The vertices with one edge, which may include the root."""
        return np.flatnonzero(self.degrees == 1)

    @cached_property
    def lengths(self) -> np.ndarray:
        """The length of the edge that ends at each vertex."""
        return np.linalg.norm(self.vertices - self.vertices[self.parents], axis=1)

    @cached_property
    def depths(self) -> np.ndarray:
        """The distance of each vertex from the root."""
        return self.distances_from(0)

    @cached_property
    def labels(self) -> np.ndarray:
        """The branch of the edge that ends at each vertex."""
        is_first = (self.parents == 0) | (self.degrees[self.parents] > 2)
        return np.append(0, is_first[1:].cumsum() - 1)

    @cached_property
    def branches(self) -> list[np.ndarray]:
        """The vertices of each branch, from the root outward."""
        bounds = [1, *np.flatnonzero(np.diff(self.labels)) + 1, len(self.parents)]
        return [
            np.array([self.parents[first], *range(first, stop)]) for first, stop in pairwise(bounds)
        ]

    @property
    def junctions(self) -> np.ndarray:
        """The first and the last vertex of each branch."""
        return np.array([path[[0, -1]] for path in self.branches])

    @property
    def branch_parents(self) -> np.ndarray:
        """The branch that each one continues, or −1 if it starts at the root."""
        starts = self.junctions[:, 0]
        return np.where(starts > 0, self.labels[starts], -1)

    @cached_property
    def twigs(self) -> list[np.ndarray]:
        """The vertices of each branch that joins a tip to a fork, from the fork outward."""
        paths = (path[::way] for path in self.branches for way in (1, -1))
        return [path for path in paths if self.degrees[path[0]] > 2 and self.degrees[path[-1]] == 1]

    @property
    def links(self) -> list[np.ndarray]:
        """The vertices of each branch that joins two forks."""
        return [path for path in self.branches if self.degrees[path[[0, -1]]].min() > 2]

    def distances_from(self, sources: int | np.ndarray | None = None) -> np.ndarray:
        """The distances along the tree from some vertices, or all of them, to every vertex."""
        graph = csr_array((self.lengths[1:], tuple(self.edges)), shape=(len(self.parents),) * 2)
        return dijkstra(graph, directed=False, indices=sources)

    def locate(self, points: np.ndarray, *, except_branch: int = -1) -> Places:
        """Each point's nearest place on the tree."""
        starts = self.vertices[self.parents[1:]]
        steps, squares = self.vertices[1:] - starts, np.maximum(self.lengths[1:] ** 2, 1e-300)
        offsets, is_barred = np.vecdot(starts, steps), self.labels[1:] == except_branch

        def of_chunk(chunk: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            products = points[chunk] @ steps.T - offsets
            along = np.clip(products, 0, squares)
            errors = squared_distances(points[chunk], starts)
            errors -= along * (2 * products - along) / squares
            errors[:, is_barred] = np.inf
            best = np.arange(len(errors)), errors.argmin(axis=1)
            return best[1] + 1, along[best] / squares[best[1]], np.maximum(errors[best], 0)

        parts = thread_map(of_chunk, row_chunks(len(points), 4 * len(starts)))
        return Places(*map(np.concatenate, zip(*parts, strict=True)))

    def interpolate(self, values: np.ndarray, places: Places) -> np.ndarray:
        """The `values` of the vertices, such as their depths, at some places between them."""
        before, after = values[self.parents[places.edges]], values[places.edges]
        return before + ((after - before).T * places.shares).T

    def separations(self, places: Places, others: np.ndarray) -> np.ndarray:
        """The distance along the tree from each place to those that its row of `others` lists."""
        ends = np.array([self.parents[places.edges], places.edges])
        offsets = np.array([places.shares, 1 - places.shares]) * self.lengths[places.edges]
        between = self.distances_from()[ends[:, None, :, None], ends[:, others]]
        routes = offsets[:, None, :, None] + between + offsets[:, others]
        depths = self.interpolate(self.depths, places)
        shares_edge = places.edges[:, None] == places.edges[others]
        return np.where(shares_edge, np.abs(depths[:, None] - depths[others]), routes.min((0, 1)))

    def nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The depth of each point's nearest place, of shape (n, 1), and that place."""
        places = self.locate(points)
        return self.interpolate(self.depths[:, None], places), self.interpolate(
            self.vertices, places
        )

    def rooted_at(self, vertex: int) -> "Skeleton":
        """The same tree with another root."""
        return self.of(self.vertices, self.edges, vertex)

    def rooted_within(self, edge: int, share: float) -> "Skeleton":
        """The same tree, rooted a `share` of the way along the edge that ends at vertex `edge`."""
        parent, new = self.parents[edge], len(self.parents)
        if not 0 < share < 1:
            return self.rooted_at(edge if share else parent)
        root = (1 - share) * self.vertices[parent] + share * self.vertices[edge]
        edges = np.column_stack([np.delete(self.edges, edge - 1, 1), [new, parent], [new, edge]])
        return self.of(np.vstack([self.vertices, root]), edges, new)

    def without(self, twig: np.ndarray) -> "Skeleton":
        """The tree less one of its `twigs`, rooted at a tip so that only forks part branches."""
        edges = self.edges[:, ~np.isin(self.edges, twig[1:]).any(axis=0)]
        return self.of(self.vertices, edges, self.tips[self.tips != twig[-1]][0])

    def contracted(self, link: np.ndarray) -> "Skeleton":
        """The tree with one of its `links` shrunk to a point, so that two forks become one."""
        vertices = self.vertices.copy()
        vertices[link[0]] = vertices[link].mean(axis=0)
        edges = np.where(np.isin(self.edges, link), link[0], self.edges)
        return self.of(vertices, edges[:, edges[0] != edges[1]], 0)

    def covering(self, points: np.ndarray) -> "Skeleton":
        """The tree with each twig cut back, or continued straight, to its outermost point."""
        labels = self.labels[self.locate(points).edges]
        vertices, is_kept = self.vertices.copy(), np.ones(len(self.parents), bool)
        for twig in self.twigs:
            line, own = Mesh.through(vertices[twig]), labels == self.labels[twig.max()]
            if own.any() and (end := line.locate(points[own], past_edges=True).max()) > 0:
                last = np.searchsorted(line.ticks[0][:-1], end)
                vertices[twig[last]] = line.at(np.array([[end]]))[0]
                is_kept[twig[last + 1 :]] = False
        return self.of(
            vertices, self.edges[:, is_kept[self.edges].all(axis=0)], int(is_kept.argmax())
        )
