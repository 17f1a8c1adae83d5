"""Networks as node-link diagrams, on one layout and one scale of widths."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lowfold.plot.canvas import COLOUR, LITERAL, shorten
from lowfold.plot.series import check_length, check_stack, item_panels
from lowfold.spaces import GraphLaplacian
from lowfold.validation import check_points

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_WIDTH = 5.0
_MAX_NAMED_NODES = 40


def networks(
    matrices: Any,
    values: Any = None,
    *,
    label: str | None = None,
    names: Sequence[Any] | None = None,
    positions: Any = None,
    scale_label: str = "edge weight",
) -> Figure:
    """Draw each network, with edge widths proportional to weights and node areas to degrees.

    All panels share their layout and scales, so they can be compared edge by edge.

    Parameters
    ----------
    matrices : array of shape (n, k, k) or (k, k)
        Graph Laplacians, or adjacency matrices; the signs off the diagonal tell which.
    values : array of shape (n,), optional
        Each network's predictor value or label, for its title.
    label : str, optional
        The predictor's name.
    names : sequence of length k, optional
        The nodes' names. By default up to 40 nodes are numbered.
    positions : array of shape (k, 2), optional
        Where the nodes stand. By default they run clockwise round a circle.
    scale_label : str, default="edge weight"

    Examples
    --------
    >>> figure = networks([[[0, 1], [1, 0]], [[0, 3], [3, 0]]], ["before", "after"])
    >>> figure.axes[1].get_title()
    'after'
    """
    weights = _edge_weights(check_stack(matrices, "networks", square=True))
    k = weights.shape[1]
    check_length("names", names, k, "nodes")
    if names is None and k <= _MAX_NAMED_NODES:
        names = range(k)
    places = _layout(positions, k)
    heaviest = weights.max() or 1.0
    degrees = weights.sum(axis=2)
    areas = min(130, 2500 / k) * degrees / (degrees.max() or 1.0)

    figure, panels = item_panels(len(weights), values, label)
    for panel, network, area in zip(panels, weights, areas, strict=True):
        _draw_edges(panel, places, network / heaviest)
        panel.scatter(places[:, 0], places[:, 1], area, color="0.15", linewidths=1, zorder=3)
        if names is not None:
            _name_nodes(panel, places, names)
        panel.margins(0.2)
        panel.set_aspect("equal")
        panel.set_axis_off()
    if weights.any():
        _width_key(figure, heaviest, scale_label)
    return figure


def _edge_weights(stack: np.ndarray) -> np.ndarray:
    off_diagonal = stack[:, ~np.eye(stack.shape[1], dtype=bool)]
    is_adjacency = off_diagonal.sum() >= 0
    return GraphLaplacian.to_adjacency(
        GraphLaplacian.from_adjacency(stack) if is_adjacency else stack
    )


def _layout(positions: Any, k: int) -> np.ndarray:
    if positions is None:
        angles = 2 * np.pi * np.arange(k) / k
        return np.column_stack([np.sin(angles), np.cos(angles)])
    if np.shape(positions) != (k, 2):
        raise ValueError(f"positions has shape {np.shape(positions)}. Give ({k}, 2): x and y.")
    return check_points(positions, 1, "positions")


def _edge_style(shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Widths and colours. Light edges are paler too, or a dense network would be a blot."""
    from matplotlib.colors import to_rgba_array

    return _MAX_WIDTH * shares, to_rgba_array(COLOUR, alpha=0.35 + 0.6 * shares)


def _draw_edges(panel: Axes, places: np.ndarray, shares: np.ndarray) -> None:
    from matplotlib.collections import LineCollection

    ends = np.argwhere(np.triu(shares) > 0)
    if len(ends):
        widths, colours = _edge_style(shares[tuple(ends.T)])
        panel.add_collection(LineCollection(list(places[ends]), linewidths=widths, colors=colours))


def _name_nodes(panel: Axes, places: np.ndarray, names: Sequence[Any]) -> None:
    """Put each name on the side of its node that faces away from the middle."""
    for place, name in zip(places, names, strict=True):
        offset = place - places.mean(axis=0)
        x, y = offset / (np.linalg.norm(offset) or 1.0)
        panel.annotate(
            shorten(name),
            tuple(place),
            (8 * x, 8 * y),
            textcoords="offset points",
            ha="left" if x > 0.3 else "right" if x < -0.3 else "center",
            va="bottom" if y > 0.3 else "top" if y < -0.3 else "center",
            fontsize=8,
            **LITERAL,
        )


def _width_key(figure: Figure, heaviest: float, title: str) -> None:
    from matplotlib.lines import Line2D

    unit = 10 ** np.floor(np.log10(heaviest))
    marks = unit * np.floor(heaviest / unit) * np.array([0.1, 0.5, 1])
    handles = [
        Line2D([], [], linewidth=width, color=colour, solid_capstyle="butt")
        for width, colour in zip(*_edge_style(marks / heaviest), strict=True)
    ]
    texts = [f"{mark:,g}" for mark in marks]
    key = figure.legend(handles, texts, title=title, loc="outside right center", frameon=False)
    key.get_title().set(**LITERAL)
