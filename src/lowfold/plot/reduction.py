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
_MAX_NAMED_CLASSES = 20


def reduction_figure(
    scores: ArrayLike,
    y: ArrayLike,
    *,
    classes: bool = False,
    name: str = "y",
    held_out: ArrayLike | None = None,
    importances: Mapping[str, float] | None = None,
    title: str = "",
    link: ArrayLike | None = None,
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
    link : array-like of shape (n,) or (n, n_classes), optional
        The model's predictions, or its probabilities of the sorted classes. Their mean along each
        direction is drawn as a line. The plane then takes the place of the third direction.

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
    n_shown = min(scores.shape[1], MAX_DIRECTIONS - (link is not None))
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
        if link is not None:
            draw_link(ax, scores[rows, direction], np.asarray(link)[rows], labels)
    # Only out-of-fold predictions show that these rows are the ones that chose the directions.
    kind = "rows" if held_out is None else "fitted rows"
    sampled = f"{len(rows):,} of " if len(rows) < len(y) else ""
    axes[0].set_title(f"{sampled}{len(y):,} {kind}", loc="left")
    if n_shown > 1:
        _draw_plane(next(panels), scores[rows], heights[rows], labels, name)
    if held_out is not None:
        ax = next(panels)
        if classes:
            draw_confusion(ax, y, np.asarray(held_out), name)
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
    reach = 0.3 if len(labels) > 2 else 0.12
    jitter = np.random.default_rng(0).uniform(-reach, reach, len(score))
    ax.scatter(score, heights + jitter, c=_class_colours(heights), **style)
    name_ticks(ax.yaxis, labels)
    ax.invert_yaxis()


def draw_link(
    ax: Axes, score: NDArray[Any], fitted: NDArray[Any], labels: NDArray[Any] | None
) -> None:
    """Join the fitted values, or smooth them by local lines if other directions also move them."""
    order = np.argsort(score)
    x, heights = score[order], fitted.reshape(len(score), -1)[order]
    if not np.ptp(x):
        return
    if np.abs(np.diff(heights, axis=0)).sum() > 4 * np.ptp(heights, axis=0).sum():
        grid = np.linspace(np.quantile(x, 0.01), np.quantile(x, 0.99), 40)
        gaps = (x - grid[:, None]) / (1.5 * x.std() * len(x) ** -0.2)
        weights = 1 / (1 + gaps**2 / 8) ** 4
        weights /= weights.sum(axis=1, keepdims=True)
        mean = np.sum(weights * gaps, axis=1, keepdims=True)
        spread = np.sum(weights * (gaps - mean) ** 2, axis=1, keepdims=True)
        smooth = weights * (1 - mean * (gaps - mean) / (spread + 0.1)) @ heights
        x, heights = grid, np.clip(smooth, heights.min(axis=0), heights.max(axis=0))
    if labels is not None and len(labels) == 2:
        heights = heights[:, 1]
        ax.invert_yaxis()
        ax.set_yticks([0, 0.5, 1], [shorten(labels[0]), "50%", shorten(labels[1])], **LITERAL)
    elif labels is not None:
        heights = np.arange(len(labels)) + 0.45 - 0.9 * heights
    ax.plot(x, heights, color="0.1", linewidth=1.8 if heights.size == len(x) else 0.9)


def _draw_plane(
    ax: Axes, scores: NDArray[Any], heights: NDArray[Any], labels: NDArray[Any] | None, name: str
) -> None:
    colours = heights if labels is None else _class_colours(heights)
    points = ax.scatter(scores[:, 0], scores[:, 1], c=colours, **point_style(len(scores)))
    ax.set(xlabel="direction 1", ylabel="direction 2")
    _thin_ticks(ax)
    if labels is None:
        ax.figure.colorbar(points, ax=ax).set_label(name, **LITERAL)
    elif len(labels) <= _MAX_NAMED_CLASSES:
        box = {"facecolor": "white", "alpha": 0.7, "pad": 1, "linewidth": 0}
        for code in np.unique(heights):
            x, y = np.median(scores[heights == code, :2], axis=0)
            text = shorten(labels[code], 14)
            ax.text(x, y, text, ha="center", va="center", fontsize=8, bbox=box, **LITERAL)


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


def draw_confusion(ax: Axes, y: NDArray[Any], predicted: NDArray[Any], name: str) -> None:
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
