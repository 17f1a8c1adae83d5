"""A curve, a tree or a surface, drawn through its data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.linalg import leading_signs
from lowfold.plot.canvas import LITERAL, point_style, rows_to_draw, shorten
from lowfold.plot.series import check_length, item_colours, single_panel
from lowfold.validation import check_points, column_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_INK = "#b5382b"


def curve_through(
    X: Any, curve: Any, values: Any = None, *, label: str | None = None, ax: Axes | None = None
) -> Figure:
    """Draw rows and a curve through them, with a ring at the curve's start.

    Two or three columns are drawn as they are, and more on their leading principal axes.

    Parameters
    ----------
    X : array or frame of shape (n, p)
    curve : array of shape (m, p)
        Points in order along the curve.
    values : array of shape (n,), optional
        A number or a label that colours each row.
    label : str, optional
        The name of `values`.
    ax : Axes, optional
        A flat Axes shows two dimensions, and one with ``projection="3d"`` three.

    Examples
    --------
    >>> figure = curve_through([[0, 0], [1, 2], [2, 1]], [[0, 0.5], [2, 1.5]])
    >>> figure.axes[0].get_xlabel()
    'column 0'
    """
    path = check_points(curve, 1, "curve_through")
    figure, panel, path = _draw_rows(X, path, values, label, ax, "curve_through")
    _draw_paths(panel, [path])
    return figure


def tree_through(
    X: Any,
    paths: Sequence[Any],
    values: Any = None,
    *,
    label: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw rows and the numbered branches of a tree through them, with a ring at its root.

    Parameters
    ----------
    X : array or frame of shape (n, p)
    paths : sequence of arrays of shape (m, p)
        Points in order along each branch. The first starts at the root.
    values, label, ax
        As for `curve_through`.

    Examples
    --------
    >>> paths = [[[0, 0], [1, 0]], [[1, 0], [2, 1]], [[1, 0], [2, -1]]]
    >>> [text.get_text() for text in tree_through([[0, 0], [2, 1]], paths).axes[0].texts]
    ['0', '1', '2']
    """
    branches = [check_points(path, 1, "tree_through") for path in paths]
    figure, panel, points = _draw_rows(X, np.vstack(branches), values, label, ax, "tree_through")
    branches = np.split(points, np.cumsum([len(branch) for branch in branches[:-1]], dtype=int))
    _draw_paths(panel, branches)
    box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": _INK}
    for number, branch in enumerate(branches):
        middle = (branch[len(branch) // 2] + branch[(len(branch) - 1) // 2]) / 2
        panel.text(*middle, str(number), ha="center", va="center", size=8, bbox=box, zorder=5)
    return figure


def surface_through(
    X: Any, surface: Any, values: Any = None, *, label: str | None = None, ax: Axes | None = None
) -> Figure:
    """Draw rows and the wire frame of a surface through them.

    Parameters
    ----------
    X : array or frame of shape (n, p)
    surface : array of shape (m₁, m₂, p)
        Points at a grid of the surface's coordinates.
    values, label, ax
        As for `curve_through`.

    Examples
    --------
    >>> sheet = [[[0, 0, 0], [0, 1, 0]], [[1, 0, 0], [1, 1, 1]]]
    >>> surface_through(np.eye(3), sheet).axes[0].name
    '3d'
    """
    grid = check_points(surface, 2, "surface_through")
    figure, panel, grid = _draw_rows(X, grid, values, label, ax, "surface_through")
    for wire in [*grid, *grid.swapaxes(0, 1)]:
        panel.plot(*wire.T, color=_INK, linewidth=0.6, alpha=0.6, zorder=3)
    return figure


def _draw_paths(panel: Any, paths: list[np.ndarray]) -> None:
    """Draw lines, and a ring at the start of the first."""
    for path in paths:
        panel.plot(*path.T, color=_INK, linewidth=2, zorder=3)
    start = paths[0][:1].T
    panel.plot(*start, "o", color=_INK, markerfacecolor="white", markeredgewidth=2, zorder=4)


def _draw_rows(
    X: Any, shape: np.ndarray, values: Any, label: str | None, ax: Axes | None, plot: str
) -> tuple[Figure, Any, np.ndarray]:
    """Scatter the rows, and return the `shape` in the coordinates that they were drawn in."""
    from matplotlib.figure import Figure

    rows = check_points(X, 1, plot)
    n_columns = rows.shape[1]
    if ax is None and n_columns > 2:
        space: Any = Figure(figsize=(7, 5.5), layout="constrained").add_subplot(projection="3d")
        space.set_box_aspect(None, zoom=0.88)  # the layout leaves no room for the upright label
        ax = space
    figure, panel = single_panel(ax, (6.5, 5))
    n_shown = 3 if panel.name == "3d" else 2
    if n_columns < n_shown or shape.shape[-1] != n_columns:
        raise ValueError(
            f"X has {n_columns} columns and the points through it have {shape.shape[-1]}. Give "
            f"{plot} the same columns for both, at least {n_shown}."
        )
    check_length("values", values, len(rows), "rows")
    chosen = rows_to_draw(len(rows))
    colours = item_colours(panel, len(rows), values, label)[chosen]
    rows, names = rows[chosen], column_names(X) or [f"column {j}" for j in range(n_columns)]
    if n_columns > n_shown:
        coordinates = PrincipalCoordinates.of(rows, standardise=False)
        axes = coordinates.axes @ np.eye(len(coordinates.variances), n_shown)
        axes *= leading_signs(axes.T)
        rows, shape = (rows - coordinates.mean) @ axes, (shape - coordinates.mean) @ axes
        names = [f"principal axis {j + 1}" for j in range(n_shown)]
    panel.scatter(*rows.T, color=colours, **point_style(len(rows)))
    for letter, name in zip("xyz", names, strict=False):
        getattr(panel, f"set_{letter}label")(shorten(name), **LITERAL)
    return figure, panel, shape
