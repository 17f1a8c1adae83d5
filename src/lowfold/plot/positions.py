"""Rows that have one number each: its spread, and the columns along it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lowfold.plot.canvas import COLOUR, LITERAL, panel_grid, point_style, rows_to_draw, shorten
from lowfold.plot.series import item_colours, single_panel

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def score_strip(scores: Any, name: str, values: Any = None, *, label: str | None = None) -> Figure:
    """Spread the rows along one score, at random heights so that they hide each other less.

    Parameters
    ----------
    scores : array of shape (n,)
    name : str
        The name of the score.
    values : array of shape (n,), optional
        Numbers or labels that colour the points, under a key titled `label`.
    label : str, optional
    """
    scores = np.asarray(scores, float)
    figure, ax = single_panel(None, (7.5, 3.2))
    rows = rows_to_draw(len(scores))
    colours = item_colours(ax, len(scores), values, label)[rows]
    heights = np.random.default_rng(1).random(len(rows))
    ax.scatter(scores[rows], heights, c=colours, **point_style(len(rows)))
    ax.set_xlabel(name, **LITERAL)
    ax.set_yticks([])
    ax.spines[["top", "right", "left"]].set_visible(False)
    return figure


def curve_profiles(positions: Any, X: Any, grid: Any, curve: Any, names: Sequence[str]) -> Figure:
    """Draw each of a few columns against the position along a curve, with the curve's own values.

    Parameters
    ----------
    positions : array of shape (n,)
    X : array of shape (n, p)
    grid : array of shape (m,)
        Increasing positions.
    curve : array of shape (m, p)
        The curve's points at those positions.
    names : sequence of length p
    """
    rows = rows_to_draw(len(positions))
    positions, X = np.asarray(positions)[rows], np.asarray(X)[rows]
    figure, panels = panel_grid(len(names), "")
    for panel, name, column, line in zip(panels, names, X.T, np.transpose(curve), strict=True):
        panel.scatter(positions, column, color=COLOUR, **point_style(len(rows)))
        panel.plot(grid, line, color="#b5382b", linewidth=2)
        panel.set_xlabel("position")
        panel.set_ylabel(shorten(name), **LITERAL)
    return figure
