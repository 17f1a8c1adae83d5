"""Bands across quantile levels, intervals, and the sizes of balls around predictions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lowfold.plot.canvas import COLOUR, LITERAL, name_ticks, panel_grid, shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_BANDS, _MAX_PANELS = 6, 12
# Fewer values of a predictor than this are drawn one by one, and not joined into a curve.
_CURVE_POINTS = 10


def level_bands(
    levels: Any,
    estimate: Any,
    lower: Any,
    upper: Any,
    names: Sequence[str],
    *,
    effects: bool = False,
    title: str = "",
) -> Figure:
    """Draw curves and their bands against the quantile level.

    Parameters
    ----------
    levels : array of shape (q,)
    estimate, lower, upper : arrays of shape (m, q)
    names : list of m str
    effects : bool, default=False
        Effects have units of their own, so up to 12 get a panel each, with a line at zero.
        Otherwise up to 6 curves share one panel. Those drawn are evenly spaced in the list.
    title : str, optional
    """
    from matplotlib import colormaps

    count = min(len(names), _MAX_PANELS if effects else _MAX_BANDS)
    shown = np.linspace(0, len(names) - 1, count).round().astype(int)
    note = f" ({count} of {len(names)})" if count < len(names) else ""
    figure, panels = panel_grid(count if effects else 1, title + note)
    for place, (i, shade) in enumerate(zip(shown, np.linspace(0.1, 0.8, count), strict=True)):
        panel = panels[place if effects else 0]
        colour = COLOUR if effects or count == 1 else colormaps["viridis"](shade)
        panel.fill_between(levels, lower[i], upper[i], color=colour, alpha=0.25, linewidth=0)
        panel.plot(levels, estimate[i], color=colour)
        panel.set(xlabel="Quantile level", xlim=(0, 1))
        if effects:
            panel.axhline(0, color="0.3", linewidth=0.8, linestyle="--")
            panel.set_title(shorten(names[i], 44), **LITERAL)
        panel.set_ylabel("Change in the quantile" if effects else "Quantile")
    if not effects:
        figure.set_size_inches(6.4, 4.4)
        legend = panels[0].legend(panels[0].lines, [names[i] for i in shown], frameon=False)
        for text in legend.get_texts():
            text.set(size="small", **LITERAL)
    return figure


def ball_radii(
    values: Any, radii: Any, centres: Any = None, *, label: str = "", title: str = ""
) -> Figure:
    """Draw the radius of a ball at each value of a predictor.

    Parameters
    ----------
    values : array of shape (m,)
        Numbers in any order, or labels.
    radii : array of shape (m,)
    centres : array of shape (m,), optional
        Where responses are numbers, their predictions. The balls are then drawn as intervals.
    label, title : str, optional
    """
    figure, (panel,) = panel_grid(1, title)
    figure.set_size_inches(6.4, 4.4)
    radii = np.asarray(radii)
    heights = radii if centres is None else np.asarray(centres)
    low, high = (0 * radii, radii) if centres is None else (heights - radii, heights + radii)
    _draw_intervals(panel, values, np.array([heights, low, high]), label)
    panel.set_ylabel("Radius" if centres is None else "Response")
    return figure


def interval_panels(
    values: Any,
    estimate: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    names: Sequence[str],
    *,
    effects: bool = False,
    label: str = "",
    title: str = "",
) -> Figure:
    """Draw m × k intervals against m `values`, with a panel for each of the k `names`."""
    figure, panels = panel_grid(len(names), title)
    limits = np.array([estimate, lower, upper])
    for index, (panel, name) in enumerate(zip(panels, names, strict=True)):
        _draw_intervals(panel, values, limits[:, :, index], label)
        panel.set_ylabel("Change in " * effects + shorten(name, 32), **LITERAL)
        if effects:
            panel.axhline(0, color="0.3", linewidth=0.8, linestyle="--")
    return figure


def _draw_intervals(panel: Axes, values: Any, limits: np.ndarray, label: str) -> None:
    """The rows of `limits` are the estimates, the lower limits and the upper ones."""
    places = np.asarray(values)
    is_curve = places.dtype.kind in "iuf" and len(places) >= _CURVE_POINTS
    if places.dtype.kind not in "iuf":
        name_ticks(panel.xaxis, places, rotation=30, ha="right")
        places = np.arange(len(places))
        panel.set_xlim(-0.5, len(places) - 0.5)
    order = np.argsort(places)
    places, (heights, low, high) = places[order], limits[:, order]
    if is_curve:
        panel.fill_between(places, low, high, color=COLOUR, alpha=0.25, linewidth=0)
    else:
        panel.vlines(places, low, high, color=COLOUR)
    panel.plot(places, heights, "-" if is_curve else "o", color=COLOUR)
    panel.set_xlabel(label, **LITERAL)
