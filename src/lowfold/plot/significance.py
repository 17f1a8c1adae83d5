"""Where a statistic falls among its resampled values, and where in the data an effect lies."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lowfold.plot.canvas import COLOUR, LITERAL, name_ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def null_histogram(resampled: Any, observed: float, pvalue: float, label: str, *, ax: Axes) -> None:
    """Draw the `resampled` values of the statistic named `label`, and a line at the `observed`."""
    # A few huge values would squeeze the rest into one bar, so the last bar gathers them.
    top = max(1.5 * np.quantile(resampled, 0.99), 1.05 * observed) or 1.0
    bins = np.linspace(0, top, 61).tolist()
    ax.hist(np.clip(resampled, 0, top), bins, color=COLOUR, label="resampled")
    ax.axvline(observed, color="#c0392b", linewidth=2, label=f"observed, p = {pvalue:.3g}")
    ax.set_xlabel(label, **LITERAL)
    ax.set_ylabel("Resamples")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)


def entry_map(
    rows: Any, columns: Any, values: Any, marked: Any, label: str, *, ax: Axes, names: Any = None
) -> None:
    """Draw `values` at their places in a square matrix, with a dot on those that are `marked`."""
    rows, columns, values, marked = map(np.asarray, (rows, columns, values, marked))
    size, reach = rows.max() + 1, np.abs(values).max() or 1.0
    matrix = np.full((size, size), np.nan)
    matrix[rows, columns] = values
    colours, low = ("RdBu_r", -reach) if values.min() < 0 else ("Reds", 0)
    image = ax.imshow(matrix, colours, vmin=low, vmax=reach, interpolation="nearest")
    area = min(40, (90 / size) ** 2)
    ax.scatter(
        columns[marked], rows[marked], area, "black", edgecolors="white", linewidths=area / 50
    )
    ticks = range(size) if names is None else names
    is_crowded = size > 12 or max(len(str(tick)) for tick in ticks) > 2
    name_ticks(ax.xaxis, ticks, rotation=90 if is_crowded else 0)
    name_ticks(ax.yaxis, ticks)
    ax.spines[:].set_visible(False)
    ax.figure.colorbar(image, ax=ax, shrink=0.8).set_label(label, **LITERAL)


def group_spreads(
    names: Sequence[Any], variances: Any, errors: Any, pooled: float, *, ax: Axes
) -> None:
    """Draw each group's variance with two standard `errors`, beside the `pooled` variance."""
    ax.errorbar(variances, range(len(names)), xerr=2 * np.asarray(errors), fmt="o", color=COLOUR)
    ax.axvline(pooled, color="grey", linestyle="--", label="about the pooled mean")
    name_ticks(ax.yaxis, names)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.set_xlabel("Fréchet variance ± 2 standard errors")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
