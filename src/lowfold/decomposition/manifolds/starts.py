"""Initial coordinates of the rows along a curve or across a surface."""

from itertools import compress

import numpy as np

from lowfold.decomposition.manifolds.graphs import (
    in_whole_units,
    neighbour_graphs,
    pairwise_distances,
    unfold,
    without_shortcuts,
)
from lowfold.decomposition.manifolds.mesh import Mesh
from lowfold.numerics.neighbours import nearest_rows, spread_rows

_N_STOPS = 48
# Layouts that place every row within this share of the same position lead to the same fit.
_SAME_PLACE = 0.04


def starting_layouts(points: np.ndarray, n_axes: int, closed: bool) -> list[np.ndarray]:
    """Layouts of shape (n, n_axes) from the principal axes and from neighbour graphs.

    `points` are distinct rows in principal coordinates. A closed curve's layouts are angles.
    """
    if len(points) < 3:  # a few rows hold nearly all the weight
        return [points[:, :n_axes]]
    distances = pairwise_distances(points)
    graphs = neighbour_graphs(distances)
    tight, loose = next(graphs), next(graphs)
    layouts = [points[:, :2], unfold(distances, tight), unfold(distances, loose)]
    if n_axes == 2:
        mended = without_shortcuts(distances, tight, loose)
        return [*layouts, unfold(distances, mended)] if mended.size < loose.size else layouts
    if closed:
        layouts = [np.arctan2(layout[:, 1:], layout[:, :1]) for layout in layouts]
    layouts += [unfold(distances, tree) for tree in graphs]  # only a tree can cut a ring open
    layouts = [layout[:, :1] for layout in layouts]
    rounded = in_whole_units(points - np.median(points, axis=0), distances)
    return [*layouts, _along_route(rounded, layouts, closed)]


def distinct(layouts: list[np.ndarray], weights: np.ndarray) -> list[np.ndarray]:
    """The layouts that repeat no earlier one, whichever way each axis runs."""
    places = np.array([on_unit_grid(layout, weights) for layout in layouts])
    gaps = [np.abs(places[:, None] - other).max(axis=2) for other in (places, 1 - places)]
    is_repeat = np.tril(np.minimum(*gaps).max(axis=2) < _SAME_PLACE, -1).any(axis=1)
    return list(compress(layouts, ~is_repeat))


def on_unit_grid(layout: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each axis mapped to [0, 1], halfway to its ranks, so that no gap or tail takes most nodes."""
    positions = np.empty_like(layout)
    for axis, values in enumerate(layout.T):
        shares = (values - values.min()) / (np.ptp(values) or 1)
        _, levels = np.unique(shares.round(9), return_inverse=True)
        masses = np.bincount(levels, weights) / weights.sum()
        positions[:, axis] = ((masses.cumsum() - masses / 2)[levels] + shares) / 2
    return positions


def _along_route(points: np.ndarray, layouts: list[np.ndarray], closed: bool) -> np.ndarray:
    """Arc lengths along a travelling-salesman route, which is sought from each layout's order.

    At a wide gap in a spiral, a spanning tree branches off to the next turn. A route cannot branch,
    so it crosses the gap.
    """
    seeds = spread_rows(points, _N_STOPS)
    owners = nearest_rows(points, points[seeds], 1)[0] == np.arange(len(seeds))
    stops = owners.T @ points / owners.sum(axis=0)[:, None]
    distances = np.rint(np.linalg.norm(stops[:, None] - stops, axis=2))
    # Rows on one branch of a tree can tie, and rounding error must not order them.
    orders = (np.round(layout[seeds, 0] / (np.ptp(layout) or 1), 6) for layout in layouts)
    routes = [np.argsort(order, kind="stable") for order in orders]
    if not closed:  # an open route is a round trip through a depot that is next to every stop
        distances = np.pad(distances, (0, 1))
        routes = [np.append(len(stops), route) for route in routes]
    routes = [_two_opt(np.append(route, route[0]), distances) for route in routes]
    best = min(routes, key=lambda route: distances[route[:-1], route[1:]].sum())
    line = Mesh.through(stops[best[best < len(stops)]], closed)
    return line.locate(points, past_edges=not closed)


def _two_opt(route: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """2-opt: reverse parts of a round trip for as long as that shortens it (Croes, 1958)."""
    while True:
        between = distances[route][:, route]
        taken = between.diagonal(1)
        gains = taken + taken[:, None] - between[:-1, :-1] - between[1:, 1:]
        np.fill_diagonal(gains, 0)
        i, j = sorted(divmod(int(gains.argmax()), len(gains)))
        if gains[i, j] <= 0:
            return route
        route[i + 1 : j + 1] = route[j:i:-1]
