"""First guesses at where rows lie along a curve or across a surface."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from lowfold.numerics.linalg import leading_signs
from lowfold.numerics.neighbours import squared_distances

# Few neighbours keep the turns of a spiral apart, and many see through noise.
_NEIGHBOURS = (10, 25)
_N_PIVOTS = 16


def starting_layouts(points: np.ndarray, n_axes: int, closed: bool) -> list[np.ndarray]:
    """Layouts of shape (n, n_axes) from the principal axes and from neighbour graphs.

    `points` are distinct rows in principal coordinates. A closed curve's layouts are angles.
    """
    if len(points) < 3:  # a few rows hold nearly all the weight
        return [points[:, :n_axes]]
    distances = np.sqrt(np.maximum(squared_distances(points, points), 0))
    # Whole numbers keep the ties of gridded data, which rounding error would break at random.
    costs = np.rint(distances * (1e5 / distances.mean()))
    ordered = np.sort(costs, axis=1)
    reaches = [ordered[:, min(count, len(points) - 1)] for count in _NEIGHBOURS]
    # Tolls at lonely rows keep outliers from becoming bridges.
    tree = _spanning_tree(costs + reaches[0] + reaches[0][:, None])
    layouts = [points[:, :2]]
    for reach in reaches:
        is_near = costs <= reach
        layouts.append(_unfold(distances, tree | (is_near & is_near.T)))
    if closed:
        layouts = [np.arctan2(layout[:, 1:], layout[:, :1]) for layout in layouts]
    if n_axes == 1:  # only a tree can cut a ring open, and one without tolls suits sparse rows
        layouts += [_unfold(distances, edges) for edges in (tree, _spanning_tree(costs))]
    return [layout[:, :n_axes] for layout in layouts]


def _spanning_tree(costs: np.ndarray) -> np.ndarray:
    """The edges of the minimum spanning tree, by Prim's method, which suits a full matrix."""
    costs, edges = costs.copy(), np.zeros(costs.shape, bool)
    cheapest, parents = np.full(len(costs), np.inf), np.zeros(len(costs), int)
    newest = 0
    for _ in range(len(costs) - 1):
        costs[:, newest] = cheapest[newest] = np.inf
        parents[costs[newest] < cheapest] = newest
        np.minimum(cheapest, costs[newest], out=cheapest)
        newest = int(cheapest.argmin())
        edges[newest, parents[newest]] = True
    return edges


def _unfold(distances: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Two coordinates that keep path lengths to a few pivots (Brandes and Pich, 2007)."""
    pairs = np.divmod(np.flatnonzero(edges).astype(np.int32), len(edges))
    graph = csr_array((distances[pairs], pairs), shape=edges.shape)
    pivots = np.linspace(0, len(edges) - 1, _N_PIVOTS).astype(int)
    squares = dijkstra(graph, directed=False, indices=pivots) ** 2
    squares -= squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    _, strengths, layout = np.linalg.svd(squares, full_matrices=False)
    return layout[:2].T * np.sqrt(strengths[:2]) * leading_signs(layout[:2])
