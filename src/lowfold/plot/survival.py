"""Kaplan–Meier curves, with their bands and the numbers at risk."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from lowfold.plot.canvas import COLOUR, LITERAL, panel_grid, shorten
from lowfold.plot.reduction import MAX_DIRECTIONS, _draw_importances

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

# From blue to red, apart in lightness too.
_COLOURS = (COLOUR, "#4fa89b", "#c9941a", "#8a5fa8", "#b5382f")
_MAX_CURVES, _MAX_STEPS = 10, 1000


def survival_curves(
    curves: pd.DataFrame,
    *,
    name: str = "time",
    importances: Mapping[str, float] | None = None,
    title: str = "",
    ax: Axes | None = None,
) -> Any:
    """Draw each group's survival with its band, above its numbers at risk, and return the figure.

    Parameters
    ----------
    curves : DataFrame
        From `kaplan_meier`. If it has a column ``direction``, the first three get a panel each.
    name : str, default="time"
        The name of the time. Like all text, it is drawn literally.
    importances : mapping, optional
        The variables' importances, for a panel of the leading ones.
    title : str, optional
    ax : Axes, optional
        Draws the first panel alone.
    """
    if (count := curves["group"].nunique()) > _MAX_CURVES:
        raise ValueError(f"There are {count} groups, too many to read. Draw {_MAX_CURVES} at most.")
    parts = list(curves.groupby("direction")) if "direction" in curves else [(None, curves)]
    parts = parts[:MAX_DIRECTIONS]
    panels = [ax] if ax else panel_grid(len(parts) + bool(importances), title)[1]
    for (direction, table), panel in zip(parts, panels, strict=False):
        _draw_curves(panel, table, name)
        if direction is not None:
            panel.set_title(f"Groups along direction {direction}", loc="left")
    if importances and not ax:
        _draw_importances(panels[-1], importances)
    return panels[0].figure


def _draw_curves(ax: Axes, curves: pd.DataFrame, name: str) -> None:
    from matplotlib.ticker import MaxNLocator

    groups, end = list(curves.groupby("group", sort=False)), curves["time"].max() or 1
    ticks = np.asarray(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, end))
    ticks = ticks[ticks <= end]
    colours = [_COLOURS[k] for k in np.linspace(0, 4, len(groups)).round().astype(int)]

    def note(text: str, x: float, line: int, shift: float = 0, **style: Any) -> None:
        place = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points"}
        offset = (shift, -44 - 12 * line)
        ax.annotate(text, (x, 0), offset, **place, fontsize=9, **LITERAL, **style)  # type: ignore[arg-type]

    note("number at risk", 0, 0, color="0.3")
    for line, (label, table) in enumerate(groups, 1):
        colour = colours[line - 1] if len(groups) <= len(_COLOURS) else f"C{line - 1}"
        rows = np.unique(np.linspace(0, len(table) - 1, _MAX_STEPS).round().astype(int))
        steps = table[["time", "survival", "low", "high"]].to_numpy()[rows]
        time, survival, low, high = np.vstack([[0, 1, 1, 1], steps]).T
        ax.fill_between(time, low, high, step="post", color=colour, alpha=0.15, linewidth=0)
        ax.step(time, survival, where="post", color=colour)
        at_risk = np.append(table["at_risk"], 0)[np.searchsorted(table["time"], ticks)]
        note(shorten(label, 14), 0, line, -22, color=colour, ha="right", fontweight="bold")
        for tick, count in zip(ticks, at_risk, strict=True):
            note(f"{count:,}", tick, line, color=colour, ha="center")
    ax.set(xlim=(0, end), ylim=(0, 1.02), xticks=ticks, ylabel="share without the event")
    ax.set_xlabel(shorten(name, 40), **LITERAL)
