"""A posterior over subspaces: how its chains moved, and what it says of each column."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from lowfold.plot.canvas import COLOUR, name_ticks, panel_grid
from lowfold.validation import require_finite

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_COMPONENTS, _MAX_VARIABLES = 6, 20


def chain_distances(distances: Any, level: float = 0.95) -> Figure:
    """Draw each chain's distances from the mean subspace, in turn and as a histogram.

    Parameters
    ----------
    distances : array of shape (n_chains, n_draws)
        In radians, as in ``distances_``. Chains that agree lie over each other in both panels.
    level : float, default=0.95
        The share of the draws within the credible radius that is marked.
    """
    distances = np.asarray(distances, dtype=np.float64)
    if distances.ndim != 2 or distances.size == 0:
        raise ValueError(f"distances has shape {distances.shape}. Give a row for each chain.")
    require_finite(distances, "distances")
    radius, edges = np.quantile(distances, level), np.histogram_bin_edges(distances, 25)
    figure, (traces, histogram) = panel_grid(2, "Distance of the draws from their mean")
    for index, chain in enumerate(distances):
        traces.plot(chain, linewidth=0.6, alpha=0.8)
        histogram.hist(chain, edges.tolist(), histtype="step", label=f"chain {index + 1}")
    histogram.axvline(radius, color="0.2", linestyle="--", label=f"{100 * level:g}% radius")
    traces.set(xlabel="Draw", ylabel="Distance (radians)", ylim=(0, None))
    histogram.set(xlabel="Distance (radians)", ylabel="Draws")
    histogram.legend(frameon=False)
    return figure


def coefficient_intervals(intervals: pd.DataFrame) -> Figure:
    """Draw the 20 largest coefficients of each of the first six directions, with their intervals.

    Parameters
    ----------
    intervals : DataFrame
        Indexed by component and variable, with columns "estimate", "lower" and "upper", as from
        ``variable_intervals()``. Intervals that hold zero are grey.
    """
    components = intervals.index.unique(0)[:_MAX_COMPONENTS]
    figure, panels = panel_grid(len(components), "Coefficients and their credible intervals")
    for number, (component, panel) in enumerate(zip(components, panels, strict=True), 1):
        draw_intervals(panel, largest_estimates(intervals.loc[component]))
        panel.set(title=f"Direction {number}", xlabel="Standardised coefficient")
    return figure


def largest_estimates(table: pd.DataFrame) -> pd.DataFrame:
    """The 20 rows whose "estimate" is furthest from zero, in their own order."""
    largest = np.argsort(-np.abs(table["estimate"].to_numpy()), kind="stable")
    return table.iloc[np.sort(largest[:_MAX_VARIABLES])]


def draw_intervals(panel: Axes, table: pd.DataFrame, *, thin: bool = False) -> None:
    """Draw each row's "estimate", "lower" and "upper" from the top down, grey if zero is inside."""
    colours = np.where(table["lower"] * table["upper"] > 0, COLOUR, "#999999").tolist()
    places = np.arange(len(table))
    panel.axvline(0, color="0.8", linewidth=1, zorder=0)
    panel.hlines(places, table["lower"], table["upper"], colors=colours, lw=0.5 if thin else 1.5)
    panel.scatter(table["estimate"], places, s=3 if thin else 16, c=colours)
    name_ticks(panel.yaxis, table.index)
    margin = max(0.5, 0.02 * len(table))
    panel.set_ylim(len(table) - 1 + margin, -margin)
