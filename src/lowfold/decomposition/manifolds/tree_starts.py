"""Initial trees, from the way that neighbour graphs part as one moves away from an end."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra, minimum_spanning_tree

from lowfold.decomposition.manifolds.graphs import (
    edges_of,
    in_whole_units,
    neighbour_graphs,
    pairwise_distances,
    spanning_tree,
)
from lowfold.decomposition.manifolds.skeleton import Skeleton
from lowfold.numerics.neighbours import nearest_rows, squared_distances

_NEIGHBOURS = 8
MIN_TWIG_ROWS = 5
_MAX_PATHS = 16
_N_VERTICES = 60


def starting_trees(points: np.ndarray) -> list[Skeleton]:
    """Trees through distinct rows, with branches to spare, from graphs of several reaches."""
    neighbours = nearest_rows(points, points, _NEIGHBOURS + 1)[0]
    # An axis of pure noise, on which neighbours are unrelated, should not decide who is near.
    means = points[neighbours[:, 1:]].mean(axis=1)
    explained = 1 - (points - means).var(axis=0) / (points.var(axis=0) + 1e-300)
    distances = pairwise_distances(points * np.sqrt(np.maximum(explained, 1e-6)))
    return [_merge_tree(points, distances, edges) for edges in neighbour_graphs(distances)]


def respanned(tree: Skeleton) -> Skeleton:
    """The minimum spanning tree of a tree's vertices, which joins branches where they touch."""
    distances = pairwise_distances(tree.vertices)
    edges = edges_of(spanning_tree(in_whole_units(distances, distances)))
    return Skeleton.of(tree.vertices, edges, int(np.bincount(edges.ravel()).argmin()))


def _merge_tree(points: np.ndarray, distances: np.ndarray, edges: np.ndarray) -> Skeleton:
    """The merge tree of the distance along a graph from one of its ends.

    The rows beyond any distance fall into connected parts, one for each branch that reaches so far.
    A thick branch is one part, where a spanning tree would run along it several times.
    """
    graph = csr_array((distances[tuple(edges)], tuple(edges)), shape=distances.shape)
    end = dijkstra(graph, directed=False, indices=0).argmax()
    heights = dijkstra(graph, directed=False, indices=end)
    paths = _persistent_paths(heights, edges)
    spans = [np.ptp(heights[paths == path]) for path in np.unique(paths)]
    levels = (heights * _N_VERTICES / sum(spans)).astype(int)
    keys, owners = np.unique(paths * (levels.max() + 1) + levels, return_inverse=True)
    vertices = np.array([points[owners == key].mean(axis=0) for key in range(len(keys))])
    paths = keys // (levels.max() + 1)
    parents = np.arange(len(keys)) - 1
    for first in np.flatnonzero(np.diff(paths)) + 1:
        parents[first] = squared_distances(vertices[[first]], vertices[:first]).argmin()
    return Skeleton.of(vertices, np.array([parents, np.arange(len(keys))])[:, 1:], 0)


def _persistent_paths(heights: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Number each row by the peak of `heights` that it leads to.

    As the level falls, parts of the graph meet, and the one with the lower peak ends there. Its
    persistence is the height of that peak above the meeting. The most persistent parts are kept.
    """
    n = len(heights)
    levels = heights[edges].min(axis=0)
    # Only the edges of this spanning tree ever join two parts.
    costs = csr_array((2 * heights.max() - levels, tuple(edges)), shape=(n, n))
    joins = minimum_spanning_tree(costs).tocoo()
    height, leaders, sizes = heights.tolist(), list(range(n)), [1] * n
    elders, persistence = np.arange(n), np.zeros(n)

    def peak(row: int) -> int:
        while leaders[row] != row:
            leaders[row] = leaders[leaders[row]]
            row = leaders[row]
        return row

    for pair in np.column_stack(joins.coords)[np.argsort(joins.data, kind="stable")].tolist():
        low, high = sorted(map(peak, pair), key=height.__getitem__)
        elders[low] = leaders[low] = high
        sizes[high] += sizes[low]
        if sizes[low] >= MIN_TWIG_ROWS:
            persistence[low] = height[low] - min(height[row] for row in pair)
    persistence[peak(0)] = np.inf
    kept = np.argsort(-persistence, kind="stable")[:_MAX_PATHS]
    kept = kept[persistence[kept] > heights.max() / _N_VERTICES]
    elders[kept] = kept
    for _ in range(n.bit_length()):
        elders = elders[elders]
    return (elders[:, None] == kept).argmax(axis=1)
