"""A series cut into segments."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lowfold.plot.canvas import COLOUR, LITERAL, shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def segmented_series(time: Any, values: Any, positions: Any, label: str, *, ax: Axes) -> None:
    """Draw `values` in order, with a line before each of `positions` and each segment's average."""
    time, edges = pd.Index(time), np.r_[0, positions, len(values)].astype(int)
    ax.plot(values, color=COLOUR, linewidth=0.7, alpha=0.8)
    averages = np.add.reduceat(values, edges[:-1]) / np.diff(edges)
    ax.hlines(averages, edges[:-1] - 0.5, edges[1:] - 0.5, color="black", linewidth=1.5)
    for position in positions:
        ax.axvline(position - 0.5, color="#c0392b", linewidth=1, linestyle="--")
    ticks = np.linspace(0, len(values) - 1, 5).round().astype(int)
    names = [shorten(name) for name in time[ticks].astype(str)]
    tilt: dict[str, Any] = {"rotation": 30, "ha": "right"} if max(map(len, names)) > 6 else {}
    ax.set_xticks(ticks, names, **LITERAL, **tilt)
    ax.set_ylabel(label, **LITERAL)
