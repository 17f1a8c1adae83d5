"""Nearest-neighbour graphs of some rows, and their Isomap coordinates.

A graph is given by its edges, an array of shape (2, m) that holds each linked pair of rows once.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.csgraph import dijkstra, minimum_spanning_tree
from scipy.sparse.linalg import splu

from lowfold.numerics.linalg import leading_signs
from lowfold.numerics.neighbours import squared_distances
from lowfold.numerics.sampling import generator

# Few neighbours keep the turns of a spiral apart, and many are robust to noise.
_NEIGHBOURS = (10, 25)
_N_PIVOTS = 16
_N_MODES, _DIFFUSIONS = 6, 3
# A slight ridge makes the Laplacian invertible.
_RIDGE = 1e-6
# A shortcut changes the modes by this many times the median change.
_SHORTCUT_JUMP = 4
# The ends of a shortcut lie this many mean edges apart, once the graph is unfolded.
_SHORTCUT_LENGTH = 6


def pairwise_distances(points: np.ndarray) -> np.ndarray:
    """The distance between each pair of rows."""
    near = points - np.median(points, axis=0)  # a remote row can put the origin far from these
    distances = squared_distances(near, near)
    return np.sqrt(np.maximum(distances, 0, out=distances), out=distances)


def in_whole_units(lengths: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Whole numbers keep the ties of gridded data, which rounding error would break at random."""
    return np.rint(lengths / (1e-5 * distances.mean()))


def neighbour_graphs(distances: np.ndarray) -> Iterator[np.ndarray]:
    """Connected graphs of mutual neighbours, a tight and a loose one, then two spanning trees."""
    costs = in_whole_units(distances, distances).astype(np.float32)
    few, many = np.sort(costs, axis=1)[:, np.minimum(_NEIGHBOURS, len(costs) - 1)].T
    # Adding each row's distance to its neighbours keeps outliers from joining distant parts.
    tree = spanning_tree(costs + few + few[:, None])
    for reach in (few, many):
        yield edges_of(tree | ((costs <= reach) & (costs <= reach[:, None])))
    yield edges_of(tree)
    yield edges_of(spanning_tree(costs))  # plain distances suit sparse rows


def edges_of(links: np.ndarray) -> np.ndarray:
    """The edges that a symmetric matrix of flags marks."""
    pairs = np.array(np.divmod(np.flatnonzero(links), len(links)), np.int32)
    return pairs[:, pairs[0] < pairs[1]]


def spanning_tree(costs: np.ndarray) -> np.ndarray:
    """The links of the minimum spanning tree, by Prim's method, which suits a full matrix."""
    costs, links = costs.copy(), np.zeros(costs.shape, bool)
    cheapest, parents = np.full(len(costs), np.inf), np.zeros(len(costs), int)
    newest = 0
    for _ in range(len(costs) - 1):
        costs[:, newest] = cheapest[newest] = np.inf
        parents[costs[newest] < cheapest] = newest
        np.minimum(cheapest, costs[newest], out=cheapest)
        newest = int(cheapest.argmin())
        links[newest, parents[newest]] = links[parents[newest], newest] = True
    return links


def unfold(distances: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Pivot MDS of the graph's shortest paths, in two coordinates (Brandes and Pich, 2007)."""
    graph = csr_array((distances[tuple(edges)], tuple(edges)), shape=distances.shape)
    pivots = np.linspace(0, len(distances) - 1, _N_PIVOTS).astype(int)
    squares = dijkstra(graph, directed=False, indices=pivots) ** 2
    squares -= squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    _, strengths, layout = np.linalg.svd(squares, full_matrices=False)
    return layout[:2].T * np.sqrt(strengths[:2]) * leading_signs(layout[:2])


def without_shortcuts(distances: np.ndarray, tight: np.ndarray, loose: np.ndarray) -> np.ndarray:
    """The `loose` edges, less those that jump from one turn of a rolled sheet to the next.

    The `tight` graph's backbone lacks some valid edges too, so it gives only the first unfolding.
    """
    edges = backbone = _backbone(tight, len(distances))
    limit = _SHORTCUT_LENGTH * distances[tuple(loose)].mean()
    for _ in range(2):
        along = unfold(distances, edges)[:, 0]
        links = np.zeros(distances.shape, bool)
        links[tuple(loose)] = np.abs(along[loose[0]] - along[loose[1]]) < limit
        links[tuple(backbone)] = True
        edges = edges_of(links)
    return edges


def _backbone(edges: np.ndarray, n: int) -> np.ndarray:
    """A connected graph of the edges along which the slowest modes of diffusion change gently.

    One shortcut spoils every path length, but it conducts little beside the sheet itself. So those
    modes still follow the sheet, and change abruptly across the shortcut.
    """

    def graph(weights: np.ndarray) -> csr_array:
        half = csr_array((weights, tuple(edges)), shape=(n, n))
        return half + half.T

    links = graph(np.ones(edges.shape[1]))
    # Rows on different turns have few neighbours in common.
    common = (links @ links + links)[tuple(edges)]
    modes, jumps = generator(0).standard_normal((n, _N_MODES)), np.zeros(len(common))
    for _ in range(_DIFFUSIONS):
        conductances = graph(common / (1 + jumps**2))
        laplacian = diags_array(conductances.sum(axis=0) + _RIDGE) - conductances
        factors = splu(laplacian.tocsc(), "MMD_AT_PLUS_A", options={"SymmetricMode": True})
        modes = factors.solve(modes - modes.mean(axis=0))
        jumps = np.linalg.norm(modes[edges[0]] - modes[edges[1]], axis=1)
        jumps /= _SHORTCUT_JUMP * np.median(jumps)
    tree = minimum_spanning_tree(graph(1 + jumps))
    return edges[:, (jumps < 1) | (csr_array(tree + tree.T)[tuple(edges)] > 0)]
