"""Distributions against a predictor: a fan of quantile bands, and ridges of densities."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from lowfold.plot.canvas import COLOUR, LITERAL, name_ticks, panel_grid
from lowfold.spaces.distributions import LIGHT_MASS, Distributions
from lowfold.spaces.wasserstein import Wasserstein
from lowfold.validation import check_positive, require_finite

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_INK = "#14344f"
_N_BINS = 500
# The tallest ridge, in units of the gap between two.
_RIDGE_HEIGHT = 1.8
_STEM_LABEL: dict[str, Any] = {
    "textcoords": "offset points",
    "size": "x-small",
    "bbox": {"boxstyle": "round,pad=0.15", "facecolor": "white", "alpha": 0.85, "linewidth": 0},
}


def quantile_fan(
    quantiles: Any,
    values: Any,
    space: Wasserstein | None = None,
    *,
    coverage: Sequence[float] = (0.5, 0.8, 0.95),
    label: str = "",
    name: str = "",
    ax: Axes | None = None,
) -> Figure:
    """Draw the median and central intervals of distributions against a predictor.

    The bands show how values spread within each distribution; they are not confidence bands.

    Parameters
    ----------
    quantiles : array of shape (n, q)
    values : array of shape (n,) or (n, 1)
        Numbers or dates in any order, or labels, which get one bar each.
    space : Wasserstein, optional
        Gives the levels and bounds. By default ``Wasserstein()``.
    coverage : list of float, default=(0.5, 0.8, 0.95)
        The probability within each band.
    label, name : str, optional
        The names of the predictor and of the measured quantity, shown literally.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Examples
    --------
    >>> figure = quantile_fan([[1, 2, 3, 4], [2, 4, 6, 8]], [0, 1], coverage=[0.5])
    >>> figure.axes[0].lines[0].get_ydata()
    array([2.5, 5. ])
    """
    from matplotlib.colors import to_rgb

    shares = np.sort(np.atleast_1d(coverage))[::-1]
    if not (shares.size and np.all((shares > 0) & (shares <= 1))):
        raise ValueError(f"coverage must list probabilities in (0, 1], but got {coverage!r}.")
    series, found = _in_order(values, quantiles, space or Wasserstein())
    ax = _panel(ax, label, name)
    places, rows = series.to_numpy(), np.arange(len(series))
    lows, highs = found.quantile((1 - shares) / 2), found.quantile((1 + shares) / 2)
    medians = found.quantile(0.5)
    if series.dtype.kind not in "iufM" or len(series) == 1:
        name_ticks(ax.xaxis, series)
        # A gap after each bar breaks the bands, since nothing lies between two labels.
        places, rows = (rows[:, None] + [-0.35, 0.35, np.nan]).ravel(), rows.repeat(3)
    else:
        ax.margins(x=0)
    depths = np.linspace(0, 0.66, len(shares) + 1)[1:]
    for share, low, high, depth in zip(shares, lows.T, highs.T, depths, strict=True):
        tint = 1 - depth * (1 - np.array(to_rgb(COLOUR)))
        band = f"{100 * share:g}%"
        ax.fill_between(places, low[rows], high[rows], facecolor=tint, linewidth=0, label=band)
    ax.plot(places, medians[rows], color=_INK, solid_capstyle="butt", label="median")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, reverse=True, handlelength=1)
    return _figure_of(ax)


def density_ridges(
    quantiles: Any,
    values: Any,
    space: Wasserstein | None = None,
    *,
    smoothing: float | str = "auto",
    label: str = "",
    name: str = "",
    ax: Axes | None = None,
) -> Figure:
    """Draw one density for each value of a predictor, stacked and all on one scale.

    A point mass of 5% or more is a stem, labelled with its size. Up to twenty ridges read well.

    Parameters
    ----------
    quantiles : array of shape (n, q)
    values : array of shape (n,) or (n, 1)
        Numbers, dates or labels. The ridges are evenly spaced, the first or least at the bottom.
    space : Wasserstein, optional
        Gives the levels and bounds. By default ``Wasserstein()``.
    smoothing : float or "auto", default="auto"
        The standard deviation of a Gaussian blur that is reflected at the bounds, in the measured
        units. "auto" is a fifth of each distribution's, which widens it by 2%.
    label, name : str, optional
        The names of the predictor and of the measured quantity, shown literally.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Examples
    --------
    >>> figure = density_ridges([[0, 0, 0, 1], [0, 2, 4, 9]], ["dry", "wet"])
    >>> [text.get_text() for text in figure.axes[0].texts]
    ['75%']
    """
    from matplotlib import colormaps

    space = space or Wasserstein()
    width = check_positive("smoothing", smoothing, auto=True)
    series, found = _in_order(values, quantiles, space)
    n = len(series)
    blurs = found.std() / 5 if width is None else np.full(n, width)
    stems = [(at[mass >= LIGHT_MASS], mass[mass >= LIGHT_MASS]) for at, mass in found.atoms()]
    grid, densities = _blurred(found, stems, blurs, space.support())
    heights = _RIDGE_HEIGHT * densities / (densities.max() or 1)

    ax = _panel(ax, name, label)
    for i, colour in enumerate(colormaps["viridis"](np.linspace(0.25, 0.9, n))):
        depth = 2 - i / n  # lower ridges stand in front
        ax.fill_between(grid, i, i + heights[i], facecolor=colour, alpha=0.85, lw=0, zorder=depth)
        ax.plot(grid, i + heights[i], color=_INK, linewidth=0.8, zorder=depth)
        for at, mass in zip(*stems[i], strict=True):
            top = i + 0.9 * mass
            ax.plot([at, at], [i, top], "o-", color=_INK, markevery=[1], ms=3.5, clip_on=False)
            ax.annotate(f"{mass:.0%}", (at, top), (6, 0), **_STEM_LABEL)
    name_ticks(ax.yaxis, _labels(series))
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="y", length=0)
    ax.margins(x=0.01, y=0.02)
    return _figure_of(ax)


def _blurred(
    found: Distributions,
    stems: list[tuple[np.ndarray, np.ndarray]],
    blurs: np.ndarray,
    bounds: tuple[float, float],
) -> tuple[np.ndarray, np.ndarray]:
    """A grid, and on it the smoothed density of all the mass that is not drawn as a stem."""
    low, high = np.min(found.quantile(0) - 3 * blurs), np.max(found.quantile(1) + 3 * blurs)
    if np.isclose(low, high, rtol=1e-12, atol=0):
        low, high = low - (abs(low) or 1), high + (abs(high) or 1)
    edges, step = np.linspace(max(low, bounds[0]), min(high, bounds[1]), _N_BINS + 1, retstep=True)
    densities = []
    for below, (at, mass), blur in zip(found.cdf(edges[1:-1]), stems, blurs, strict=True):
        # Like the CDF, this counts a point mass that is within rounding of an edge.
        counted = np.searchsorted(edges[1:-1], at - 1e-6 * step)
        masses = np.diff(below, prepend=0, append=1) - np.bincount(counted, mass, _N_BINS)
        masses[masses < 1e-12] = 0
        densities.append(gaussian_filter1d(masses, max(blur / step, 0.1), mode="reflect") / step)
    return edges[:-1] + step / 2, np.array(densities)


def _in_order(x: Any, quantiles: Any, space: Wasserstein) -> tuple[pd.Series, Distributions]:
    """The predictor and the distributions, sorted together unless the predictor holds labels."""
    quantiles = space.validate(quantiles)
    if np.shape(x) not in [(len(quantiles),), (len(quantiles), 1)]:
        raise ValueError(
            f"values has shape {np.shape(x)}. Give one for each of {len(quantiles)} distributions."
        )
    column = np.asarray(x)[:, 0] if np.ndim(x) == 2 else x
    series = pd.Series(column).infer_objects().reset_index(drop=True)
    if series.dtype.kind in "iuf":
        require_finite(series.to_numpy(float), "values")
    if series.dtype.kind in "iufM":
        series = series.sort_values(kind="stable")
    return series, space.distributions(quantiles[series.index])


def _labels(series: pd.Series) -> list[str]:
    """Round fractions to a tenth or so of the least gap between them."""
    if series.dtype.kind != "f":
        return series.astype(str).tolist()
    gaps = np.diff(series.unique())
    decimals = max(int(np.ceil(1 - np.log10(gaps.min()))), 0) if gaps.size else 6
    return [f"{round(value, decimals) + 0:.15g}" for value in series]


def _panel(ax: Axes | None, across: str, up: str) -> Axes:
    if ax is None:
        figure, (ax,) = panel_grid(1, "")
        figure.set_size_inches(6.4, 4.4)
    if across:
        ax.set_xlabel(across, **LITERAL)
    if up:
        ax.set_ylabel(up, **LITERAL)
    return ax


def _figure_of(ax: Any) -> Figure:
    return ax.figure.figure  # the second step leaves a subfigure
