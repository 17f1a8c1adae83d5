"""A variational regression: how its bound rose, its coefficients, and its groups' effects."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtri

from lowfold.plot.canvas import COLOUR, LITERAL, name_ticks, panel_grid, shorten
from lowfold.plot.posterior import draw_intervals, largest_estimates
from lowfold.validation import check_level, require_finite

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_EFFECTS, _MAX_NAMED_GROUPS, _MAX_GROUPS = 6, 20, 300


def bound_trace(history: Any, log_likelihood: float | None = None, ax: Axes | None = None) -> Any:
    """Draw a variational bound after each step, and return the figure.

    Parameters
    ----------
    history : array of shape (n_steps,)
        As in ``elbo_history_``.
    log_likelihood : float, optional
        What the bound bounds, drawn as a line.
    ax : Axes, optional
    """
    history = np.asarray(history, dtype=np.float64)
    if history.ndim != 1 or history.size == 0:
        raise ValueError(f"history has shape {history.shape}. Give one value for each step.")
    require_finite(history, "history")
    panel = ax or panel_grid(1, "The variational bound")[1][0]
    panel.plot(range(1, len(history) + 1), history, ".-", color=COLOUR, label="bound")
    if log_likelihood is not None:
        panel.axhline(log_likelihood, color="0.2", linestyle="--", label="log-likelihood")
        panel.legend(frameon=False, loc="lower right")
    panel.locator_params(axis="x", integer=True, min_n_ticks=1)
    panel.ticklabel_format(axis="y", useOffset=False)
    panel.set(xlabel="Step", ylabel="Nats")
    return panel.figure


def estimate_intervals(intervals: pd.DataFrame, ax: Axes | None = None) -> Any:
    """Draw the 20 largest coefficients with their intervals, and return the figure.

    Parameters
    ----------
    intervals : DataFrame
        A row for each coefficient, with columns "estimate", "lower" and "upper". Intervals that
        hold zero are grey.
    ax : Axes, optional
    """
    panel = ax or panel_grid(1, "Coefficients and their intervals")[1][0]
    draw_intervals(panel, largest_estimates(intervals))
    panel.set(xlabel="Coefficient")
    return panel.figure


def group_effects(effects: pd.DataFrame, sds: pd.DataFrame, level: float = 0.95) -> Figure:
    """Draw groups in order of their effect, with intervals, for each of the first six effects.

    Parameters
    ----------
    effects, sds : DataFrame
        A row for each group and a column for each effect. Up to 20 groups are named. Of more than
        300, evenly spaced ranks are drawn.
    level : float, default=0.95
    """
    check_level(level)
    columns, count = effects.columns[:_MAX_EFFECTS], len(effects)
    figure, panels = panel_grid(len(columns), f"Group effects with {100 * level:g}% intervals")
    ranks = np.linspace(0, count - 1, min(count, _MAX_GROUPS)).round().astype(int)
    grouping = ":".join(str(name or "group") for name in effects.index.names)
    for column, panel in zip(columns, panels, strict=True):
        table = effects[column].to_frame("estimate")
        reach = ndtri((1 + level) / 2) * sds[column]
        table = table.assign(lower=table["estimate"] - reach, upper=table["estimate"] + reach)
        table = table.sort_values("estimate", ascending=False).iloc[ranks]
        draw_intervals(panel, table, thin=count > _MAX_NAMED_GROUPS)
        if count > _MAX_NAMED_GROUPS:
            panel.set_yticks([0, len(ranks) - 1], ["1", f"{count:,}"])
        elif table.index.nlevels > 1:
            name_ticks(panel.yaxis, (":".join(map(str, labels)) for labels in table.index))
        ranked = ", by rank" if count > _MAX_NAMED_GROUPS else ""
        panel.set_ylabel(shorten(grouping) + ranked, **LITERAL)
        panel.set_xlabel(shorten(column, 40), **LITERAL)
    return figure
