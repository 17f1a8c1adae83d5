"""Importances of variables, with their intervals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lowfold.plot.canvas import COLOUR, LITERAL, panel_grid, shorten

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GREY = "#8c8c8c"


def importance_intervals(
    importances: Any, low: Any, high: Any, selected: Any, *, names: Sequence[Any], scale: str
) -> Figure:
    """Draw shares of `scale` as dots from the top down, filled and in colour where `selected`."""
    from matplotlib.ticker import PercentFormatter

    figure, (panel,) = panel_grid(1, "Which variables matter")
    figure.set_figheight(1.4 + 0.24 * max(len(names), 4))
    rows, colours = np.arange(len(names)), np.where(selected, COLOUR, _GREY)
    panel.hlines(rows, low, high, color=colours)
    faces = np.where(selected, COLOUR, "white")
    panel.scatter(importances, rows, c=faces, edgecolors=[*colours], zorder=3, clip_on=False)
    panel.set_yticks(rows, [shorten(name) for name in names], **LITERAL)
    panel.xaxis.set_major_formatter(PercentFormatter(1))
    panel.set(xlim=(0, None), ylim=(len(names) - 0.4, -0.6), xlabel=f"share of {scale}")
    return figure
