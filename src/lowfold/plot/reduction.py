"""A response against the directions that predict it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lowfold.plot.canvas import (
    COLOUR,
    LITERAL,
    name_ticks,
    panel_grid,
    point_style,
    rows_to_draw,
    shorten,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_DIRECTIONS = 3
MAX_VARIABLES = 10
if TYPE_CHECKING:
    from matplotlib.axes import Axes


def reduction_figure(
    scores: ArrayLike,
    y: ArrayLike,
    *,
    classes: bool = False,
    name: str = "y",
    held_out: ArrayLike | None = None,
    importances: Mapping[str, float] | None = None,
    title: str = "",
) -> Figure:
    """Plot a response against each of the first three directions, and over the first two.

    Parameters
    ----------
    scores : array-like of shape (n, d)
        The rows' coordinates along the directions. At most 10,000 rows are drawn.
    y : array-like of shape (n,)
        The response.
    classes : bool, default=False
        Whether `y` holds the labels of classes.
    name : str, default="y"
        The response's name. Like all text, it is drawn literally.
    held_out : array-like of shape (n,), optional
        Out-of-fold predictions, for a panel of their own. Scores of the rows that chose the
        directions look better than they are, the more so the more columns there are.
    importances : mapping, optional
        The variables' importances, for a panel of the leading ones.
    title : str, optional

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> x = np.linspace(-1, 1, 50)
    >>> len(reduction_figure(x[:, None], x**2).axes)
    1
    """
    scores, y, name = np.asarray(scores), np.asarray(y), shorten(name, 40)
    n_shown = min(scores.shape[1], MAX_DIRECTIONS)
    count = n_shown + (n_shown > 1) + (held_out is not None) + bool(importances)
    figure, axes = panel_grid(count, title)
    panels = iter(axes)
    rows = rows_to_draw(len(y))
    labels, heights = np.unique(y, return_inverse=True) if classes else (None, y)

    for direction in range(n_shown):
        ax = next(panels)
        _draw_profile(ax, scores[rows, direction], heights[rows], labels)
        ax.set_xlabel(f"direction {direction + 1}")
        ax.set_ylabel(name, **LITERAL)
    # Only out-of-fold predictions show that these rows are the ones that chose the directions.
    kind = "rows" if held_out is None else "fitted rows"
    sampled = f"{len(rows):,} of " if len(rows) < len(y) else ""
    axes[0].set_title(f"{sampled}{len(y):,} {kind}", loc="left")
    if n_shown > 1:
        _draw_plane(next(panels), scores[rows], heights[rows], labels, name)
    if held_out is not None:
        ax = next(panels)
        if classes:
            _draw_confusion(ax, y, np.asarray(held_out), name)
        else:
            _draw_predictions(ax, y[rows], np.asarray(held_out)[rows], name)
        ax.set_title("Held-out rows", loc="left")
    if importances:
        _draw_importances(next(panels), importances)
    return figure


def _class_colours(codes: NDArray[Any]) -> NDArray[np.float64]:
    from matplotlib import colormaps

    return colormaps["tab10"](codes % 10)


def _thin_ticks(ax: Axes) -> None:
    """Leave room for long labels: scores are in the columns' units, and shares can be tiny."""
    from matplotlib.ticker import MaxNLocator

    ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))


def _draw_profile(
    ax: Axes, score: NDArray[Any], heights: NDArray[Any], labels: NDArray[Any] | None
) -> None:
    style = point_style(len(score))
    _thin_ticks(ax)
    if labels is None:
        ax.scatter(score, heights, color=COLOUR, **style)
        return
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(score))
    ax.scatter(score, heights + jitter, c=_class_colours(heights), **style)
    name_ticks(ax.yaxis, labels)
    ax.invert_yaxis()


def _draw_plane(
    ax: Axes, scores: NDArray[Any], heights: NDArray[Any], labels: NDArray[Any] | None, name: str
) -> None:
    colours = heights if labels is None else _class_colours(heights)
    points = ax.scatter(scores[:, 0], scores[:, 1], c=colours, **point_style(len(scores)))
    ax.set(xlabel="direction 1", ylabel="direction 2")
    _thin_ticks(ax)
    # Classes need no legend to hide their points: the panels before this one name each colour.
    if labels is None:
        ax.figure.colorbar(points, ax=ax).set_label(name, **LITERAL)


def _draw_importances(ax: Axes, importances: Mapping[str, float]) -> None:
    leading = sorted(importances, key=importances.__getitem__, reverse=True)[:MAX_VARIABLES]
    ax.barh(range(len(leading)), [importances[name] for name in leading], color=COLOUR)
    name_ticks(ax.yaxis, leading)
    ax.invert_yaxis()
    _thin_ticks(ax)
    ax.set_xlabel("importance")
    ax.set_title("Leading variables", loc="left")


def _draw_predictions(ax: Axes, y: NDArray[Any], predicted: NDArray[Any], name: str) -> None:
    """Plot a continuous response against its predictions, with the line where they agree."""
    ax.scatter(predicted, y, color=COLOUR, **point_style(len(y)))
    ax.plot([y.min(), y.max()], [y.min(), y.max()], color="0.25", linewidth=1, linestyle="--")
    ax.set_xlabel("predicted")
    ax.set_ylabel(name, **LITERAL)


def _draw_confusion(ax: Axes, y: NDArray[Any], predicted: NDArray[Any], name: str) -> None:
    """Count the rows by observed and predicted class, shaded by their share of the class."""
    classes, codes = np.unique(np.concatenate([y, predicted]), return_inverse=True)
    counts = np.zeros((len(classes), len(classes)), dtype=int)
    np.add.at(counts, (codes[: len(y)], codes[len(y) :]), 1)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    if len(classes) <= 12:
        size = 10 if len(classes) <= 6 else 7
        for row, column in np.argwhere(counts):
            ink = "white" if shares[row, column] > 0.55 else "black"
            count = f"{counts[row, column]:,}"
            ax.text(column, row, count, ha="center", va="center", color=ink, fontsize=size)
    crowded = max(len(str(label)) for label in classes) * min(len(classes), 20) > 30
    name_ticks(ax.xaxis, classes, **({"rotation": 35, "ha": "right"} if crowded else {}))
    name_ticks(ax.yaxis, classes)
    ax.set_xlabel("predicted")
    ax.set_ylabel(name, **LITERAL)
