"""Quantile residuals, against the normal law and against the predictions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import betaincinv, ndtri

from lowfold.plot.canvas import COLOUR, panel_grid, point_style, rows_to_draw
from lowfold.validation import require_finite, require_same_length

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_QUARTILES = [0.25, 0.5, 0.75]


def quantile_residuals(residuals: Any, predictions: Any) -> Figure:
    """Draw residuals that should be standard normal, and return the figure.

    The first panel is a normal quantile plot with a pointwise 95% band. The second has the
    residuals by the rank of their predictions, with running quartiles that should follow the
    dashed lines.

    Parameters
    ----------
    residuals, predictions : array of shape (n_samples,)
    """
    residuals, predictions = np.asarray(residuals, float), np.asarray(predictions, float)
    require_same_length(len(residuals), len(predictions), "predictions")
    require_finite(residuals, "residuals")
    n, (figure, (left, right)) = len(residuals), panel_grid(2, "Quantile residuals")
    drawn, ranks = np.sort(rows_to_draw(n)), np.arange(1, n + 1)
    normal = ndtri((ranks - 0.375) / (n + 0.25))[drawn]
    band = [ndtri(betaincinv(ranks, n + 1 - ranks, tail))[drawn] for tail in (0.025, 0.975)]
    left.fill_between(normal, *band, color="0.88", linewidth=0)
    left.scatter(normal, np.sort(residuals)[drawn], color=COLOUR, **point_style(len(drawn)))
    left.set(xlabel="Expected if the model is right", ylabel="Residual")

    ordered, shares = residuals[np.argsort(predictions)], 100 * (ranks - 0.5) / n
    right.scatter(shares[drawn], ordered[drawn], color=COLOUR, **point_style(len(drawn)))
    bins = np.array_split(np.arange(n), np.clip(n // 40, 2, 10))
    quartiles = [np.quantile(ordered[rows], _QUARTILES) for rows in bins]
    right.plot([shares[rows].mean() for rows in bins], quartiles, color="0.1")
    right.hlines(ndtri(_QUARTILES), 0, 100, color="0.4", linestyle="--", linewidth=0.8)
    right.set(xlabel="Percentile of the prediction", ylabel="Residual")
    return figure
