"""How a Fréchet regression's predictions err, and how they move with a predictor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lowfold.plot.canvas import (
    COLOUR,
    LITERAL,
    name_ticks,
    panel_grid,
    point_style,
    rows_to_draw,
    shorten,
)
from lowfold.plot.series import single_panel

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def held_out_distances(spreads: Any, distances: Any, *, ax: Axes | None = None) -> Figure:
    """Plot each response's distance from its prediction against that from the overall mean."""
    figure, ax = single_panel(ax, (5.6, 4.2))
    rows = rows_to_draw(len(spreads))
    x, y = np.asarray(spreads)[rows], np.asarray(distances)[rows]
    ax.scatter(x, y, color=COLOUR, **point_style(len(rows)))
    ax.plot([0, x.max()], [0, x.max()], color="0.25", linewidth=1, linestyle="--")
    ax.set(xlabel="distance from the overall mean", ylabel="distance from the held-out prediction")
    ax.spines[["top", "right"]].set_visible(False)
    return figure


def coordinate_profiles(
    points: Any, values: Any, names: Sequence[str], *, label: str = ""
) -> Figure:
    """Draw the first six coordinates of `points` against a predictor's numbers or labels."""
    columns, values = np.reshape(points, (len(values), -1)).T[:6], np.asarray(values)
    figure, panels = panel_grid(len(columns), "")
    for panel, column, name in zip(panels, columns, names, strict=False):
        if values.dtype.kind in "iuf":
            panel.plot(values, column, color=COLOUR)
        else:
            panel.plot(column, "o", color=COLOUR)
            name_ticks(panel.xaxis, values)
        panel.set_xlabel(shorten(label, 40), **LITERAL)
        panel.set_ylabel(shorten(name, 40), **LITERAL)
    return figure
