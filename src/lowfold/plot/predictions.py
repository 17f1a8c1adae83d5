"""Held-out predictions against what was observed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lowfold.plot.canvas import COLOUR, LITERAL, name_ticks, point_style

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_predictions(ax: Axes, y: NDArray[Any], predicted: NDArray[Any], name: str) -> None:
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
