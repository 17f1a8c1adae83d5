"""The variance that sparse components keep, against the number of loadings that they use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from lowfold.plot.series import single_panel
from lowfold.validation import require_finite

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_COMPONENT_LINES = 10


def sparsity_path(
    n_nonzero: Any,
    explained_variance_ratio: Any,
    ceiling: float | None = None,
    *,
    ax: Axes | None = None,
) -> Figure:
    """Draw adjusted variance against the total number of non-zero loadings.

    Parameters
    ----------
    n_nonzero, explained_variance_ratio : array of shape (n_steps,) or (n_steps, n_components)
        The total is drawn, and with from two to ten components, each one's part of it.
    ceiling : float, optional
        The share of the variance that as many ordinary components explain.
    ax : Axes, optional
    """
    from matplotlib import ticker

    counts, ratios = np.asarray(n_nonzero, float), np.asarray(explained_variance_ratio, float)
    if counts.shape != ratios.shape or counts.ndim not in (1, 2) or counts.size == 0:
        raise ValueError(
            f"n_nonzero has shape {counts.shape} and explained_variance_ratio {ratios.shape}. "
            "Give both a row for each step, and a column for each component."
        )
    require_finite(counts, "n_nonzero")
    require_finite(ratios, "explained_variance_ratio")
    totals = counts.reshape(len(counts), -1).sum(axis=1)
    order = np.argsort(totals, kind="stable")
    totals, ratios = totals[order], ratios.reshape(len(counts), -1)[order]

    figure, panel = single_panel(ax, (7, 4.2))
    if ceiling is not None:
        panel.axhline(ceiling, color="0.5", linestyle="--", linewidth=1, label="ordinary PCA")
    panel.plot(totals, ratios.sum(axis=1), "o-", color="0.15", markersize=4, label="total")
    if 1 < ratios.shape[1] <= _MAX_COMPONENT_LINES:
        for j, part in enumerate(ratios.T):
            panel.plot(totals, part, ".-", linewidth=1, label=f"component {j + 1}")
    if 0 < 20 * totals[0] < totals[-1]:
        panel.set_xscale("log")
        panel.xaxis.set_major_formatter("{x:,.0f}")
    else:
        panel.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    panel.set(xlabel="Non-zero loadings in all", ylabel="Adjusted variance", ylim=(0, None))
    panel.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    panel.spines[["top", "right"]].set_visible(False)
    panel.legend(frameon=False, loc="center left", bbox_to_anchor=(1.02, 0.5))
    return figure
