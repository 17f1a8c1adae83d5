"""Paths and frequencies of variable selection."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lowfold.plot.canvas import COLOUR, LITERAL, name_ticks, panel_grid, shorten

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GREY = "#b5b5b5"
_MAX_NAMED, _MAX_BARS = 7, 20
# Matplotlib's usual colours, without its grey.
_COLOURS = ["C0", "C1", "C2", "C3", "C4", "C5", "C6"]


def selection_path(
    budgets: Any,
    allowances: Any,
    chosen: float,
    scores: Any = None,
    standard_errors: Any = 0.0,
    *,
    names: Sequence[Any] | None = None,
) -> Figure:
    """Draw each variable's share of the budget along a path, and the cross-validated R².

    Parameters
    ----------
    budgets : array of shape (n_budgets,)
        Increasing. The scale is logarithmic, so a budget of 0 is not drawn.
    allowances : array of shape (n_budgets, n_features)
    chosen : float
        The budget to mark. The variables in use there are coloured, and the largest are named.
    scores, standard_errors : arrays of shape (n_budgets,), optional
    names : sequence, optional
    """
    budgets, allowances = np.asarray(budgets, float), np.asarray(allowances, float)
    names = names or [f"x{j}" for j in range(allowances.shape[1])]
    figure, panels = panel_grid(1 if scores is None else 2, "Variable selection")
    drawn, at_choice = budgets > 0, allowances[np.abs(budgets - chosen).argmin()]
    shares = allowances[drawn] / budgets[drawn, None]
    named = np.argsort(-at_choice)[: min(np.count_nonzero(at_choice), _MAX_NAMED)]
    for j in np.setdiff1d(np.flatnonzero(shares.any(axis=0)), named):
        panels[0].plot(budgets[drawn], shares[:, j], color="k" if at_choice[j] else _GREY, lw=0.7)
    lines = [
        panels[0].plot(budgets[drawn], shares[:, j], ".-", color=colour, ms=4)[0]
        for j, colour in zip(named, _COLOURS, strict=False)
    ]
    if lines:
        legend = panels[0].legend(lines, [shorten(names[j]) for j in named], frameon=False)
        for text in legend.get_texts():
            text.set(**LITERAL)
    panels[0].set_ylabel("share of the budget")
    if scores is not None:
        scores = np.asarray(scores, float)
        low, high = (scores - standard_errors)[drawn], (scores + standard_errors)[drawn]
        panels[1].fill_between(budgets[drawn], low, high, color=COLOUR, alpha=0.2, lw=0)
        panels[1].plot(budgets[drawn], scores[drawn], ".-", color=COLOUR, ms=4)
        panels[1].set_ylabel("cross-validated R²")
    for panel in panels:
        panel.set(xscale="log", xlabel="budget" if chosen else "budget (0 was chosen)")
        if chosen:
            panel.axvline(chosen, color="k", ls="--", lw=1)
    return figure


def selection_frequencies(
    frequencies: Any, threshold: float, *, names: Sequence[Any] | None = None
) -> Figure:
    """Draw how often the 20 most often selected variables were, against a threshold."""
    frequencies = np.asarray(frequencies, float)
    names = names or [f"x{j}" for j in range(len(frequencies))]
    figure, (panel,) = panel_grid(1, "Stability selection")
    order = np.argsort(-frequencies, kind="stable")[:_MAX_BARS]
    colours = np.where(frequencies[order] >= threshold, COLOUR, _GREY)
    panel.barh(np.arange(len(order)), frequencies[order], color=colours)
    panel.axvline(threshold, color="k", ls="--", lw=1)
    name_ticks(panel.yaxis, [names[j] for j in order])
    panel.set(
        xlim=(0, 1), ylim=(len(order) - 0.4, -0.6), xlabel="share of the halves that select it"
    )
    return figure
