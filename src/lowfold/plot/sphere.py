"""Directions on a globe."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from lowfold.plot.canvas import point_style, rows_to_draw
from lowfold.plot.series import item_colours, single_panel
from lowfold.validation import check_points, refuse_points

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Arcs are drawn in pieces no longer than this share of the view's radius.
_PIECE = 0.02


def sphere_path(
    directions: Any,
    values: Any = None,
    *,
    label: str | None = None,
    observed: Any = None,
    join: bool = True,
    zoom: bool = True,
    ax: Axes | None = None,
) -> Figure:
    """Draw a path of directions on an orthographic globe that is turned to face the data.

    Neighbours are joined along great circles, in the order given. On the far side of the globe the
    path is faint and the points are hollow. North, the third axis, is up.

    Parameters
    ----------
    directions : array of shape (n, 3) or (3,)
        Unit vectors.
    values : array of shape (n,), optional
        Each direction's predictor value or label.
    label : str, optional
        The predictor's name.
    observed : array of shape (m, 3), optional
        Unit vectors that are drawn faintly behind.
    join : bool, default=True
        False draws the directions as separate points, as suits unordered labels.
    zoom : bool, default=True
        Show only the cap that holds the data, if that is a small part of the globe.
    ax : Axes, optional

    Examples
    --------
    >>> figure = sphere_path(np.eye(3), [1990, 2000, 2010], label="year")
    >>> figure.axes[1].get_ylabel()
    'year'
    """
    from matplotlib.collections import LineCollection

    path = _unit_vectors(directions)
    cloud = np.empty((0, 3)) if observed is None else _unit_vectors(observed)
    everything = np.vstack([path, cloud])
    view = _facing(everything.sum(axis=0))
    seen = everything @ view
    radius = 1.25 * np.hypot(seen[:, 0], seen[:, 1]).max()
    if not (zoom and 1e-9 < radius < 0.8 and seen[:, 2].min() > 0):
        radius = 1.0

    figure, panel = single_panel(ax, (6, 5))
    colours = item_colours(panel, len(path), values, label)
    _draw_globe(panel, view, radius)
    faint = cloud[rows_to_draw(len(cloud))] @ view
    _draw_points(panel, faint, np.full((len(faint), 3), 0.68), point_style(len(faint))["s"] * 0.7)
    path = path @ view
    joined = join and len(path) > 1
    if joined:
        pieces, starts = _arcs(path, _PIECE * radius)
        shades = colours[starts]
        hidden = pieces[:, :, 2].mean(axis=1) < 0
        shades[hidden, :3] = 0.6 + 0.4 * shades[hidden, :3]
        widths = np.where(hidden, 1, 2.5)
        lines = LineCollection(list(pieces[:, :, :2]), colors=shades, linewidths=widths)
        lines.set(capstyle="round", zorder=3)
        panel.add_collection(lines)
    marked = [0, -1] if joined and len(path) > 30 else slice(None)
    _draw_points(panel, path[marked], colours[marked], 36, zorder=4)
    return figure


def _unit_vectors(directions: Any) -> np.ndarray:
    stack = check_points(np.atleast_2d(directions), 1, "sphere_path")
    if stack.shape[1] != 3:
        raise ValueError(
            f"sphere_path needs unit vectors of shape (n, 3), but got shape {stack.shape}. "
            "Convert latitudes and longitudes to unit vectors first."
        )
    lengths = np.linalg.norm(stack, axis=1)
    refuse_points(
        np.abs(lengths - 1) > 0.01,
        lambda i: f"has length {lengths[i]:.3g}, not 1. Divide it by its length.",
    )
    return stack / lengths[:, None]


def _direction(latitude: Any, longitude: Any) -> np.ndarray:
    north, east = np.radians(np.broadcast_arrays(latitude, longitude))
    return np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], -1)


def _degrees(direction: np.ndarray) -> tuple[Any, Any]:
    x, y, z = direction.T
    return np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))


def _facing(centre: np.ndarray) -> np.ndarray:
    """The rotation whose columns point right, up and at the viewer, who is above `centre`."""
    latitude, longitude = _degrees(centre)
    return _direction([0, latitude + 90, latitude], [longitude + 90, longitude, longitude]).T


def _arcs(path: np.ndarray, longest: float) -> tuple[np.ndarray, np.ndarray]:
    """Short pieces of the great circles between neighbours, and the point nearest to each."""
    pieces, nearest = [], []
    for i, (a, b) in enumerate(pairwise(path)):
        across = b - (a @ b) * a
        sine = np.linalg.norm(across)
        angle = np.arctan2(sine, a @ b)
        count = int(angle / longest) + 1
        # No one arc joins opposite points, so they are left unjoined.
        turns = np.linspace(0, angle if sine > 1e-12 else 0, count + 1)[:, None]
        arc = np.cos(turns) * a + np.sin(turns) * across / (sine or 1.0)
        pieces.append(np.stack([arc[:-1], arc[1:]], axis=1))
        nearest.append(i + (np.arange(count) >= count / 2))
    return np.concatenate(pieces), np.concatenate(nearest)


def _draw_points(
    panel: Axes, points: np.ndarray, colours: np.ndarray, size: float, zorder: int = 2
) -> None:
    faces = np.where(points[:, 2:] < 0, 1.0, colours)
    x, y, _ = points.T
    panel.scatter(x, y, size, facecolor=faces, edgecolor=colours, linewidths=0.8, zorder=zorder)


def _draw_globe(panel: Axes, view: np.ndarray, radius: float) -> None:
    """Draw the visible cap, with labelled parallels and meridians at round numbers of degrees."""
    from matplotlib.patches import Circle
    from matplotlib.ticker import MaxNLocator

    disc = Circle((0, 0), radius, facecolor="#f5f8fb", edgecolor="0.35", linewidth=0.9, zorder=0)
    panel.add_patch(disc)
    latitude, longitude = _degrees(view[:, 2])
    reach = np.degrees(np.arcsin(radius))
    holds_pole = abs(latitude) + reach >= 90 - 1e-9
    width = 180 if holds_pole else np.degrees(np.arcsin(radius / np.cos(np.radians(latitude))))
    norths = np.linspace(max(latitude - reach, -90), min(latitude + reach, 90), 361)
    easts = np.linspace(longitude - width, longitude + width, 721)

    def ticks(span: np.ndarray, count: int) -> list[float]:
        steps = [1, 1.5, 3, 10] if np.ptp(span) > 60 else [1, 2, 5, 10]
        marks = MaxNLocator(count, steps=steps).tick_values(span[0], span[-1])
        return [mark for mark in marks if span[0] <= mark < span[-1]]

    def draw(line: np.ndarray) -> np.ndarray:
        x, y, z = (line @ view).T
        inside = (z >= 0) & (np.hypot(x, y) <= radius)
        panel.plot(np.where(z >= 0, x, np.nan), y, color="0.8", lw=0.6, zorder=1, clip_path=disc)
        return np.column_stack([x, y])[inside]

    style: dict[str, Any] = {"fontsize": 7.5, "color": "0.35", "ha": "center", "va": "center"}
    for north in ticks(norths, 7):
        line = draw(_direction(north, easts))
        line = line[np.hypot(*line.T) < 0.88 * radius]
        if len(line) and abs(north) < 90:
            # To the left of the middle, the names tend to miss the data.
            x, y = line[np.argmin(np.abs(line[:, 0] + 0.6 * radius) + 1e-2 * line[:, 1])]
            panel.text(x, y, _bearing(north, "NS"), zorder=1.5, **style)
    for east in ticks(easts, 13 if holds_pole else 7):
        line = draw(_direction(norths, east))
        name = _bearing((east + 180) % 360 - 180, "EW")
        if radius == 1:  # meridians graze the globe's rim, where a name would be ambiguous
            x, y, z = _direction(np.copysign(15, latitude), east) @ view
            if z > 0.45:
                panel.text(x, y, name, zorder=1.5, **style)
        elif len(line):
            x, y = line[0 if latitude >= 0 else -1]
            outward = 1.06 + 0.05 * abs(x) / radius
            panel.text(outward * x, outward * y, name, **style)
    limits = (-1.2 * radius, 1.2 * radius)
    panel.set(xlim=limits, ylim=limits, aspect="equal")
    panel.set_axis_off()


def _bearing(degrees: float, sides: str) -> str:
    size = round(abs(degrees), 9)
    return f"{size:.9g}°{'' if size in (0, 180) else sides[int(degrees < 0)]}"
