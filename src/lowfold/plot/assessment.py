"""What a predictor does with each column, and how far its predictions and its ranking hold."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from lowfold.plot.canvas import (
    COLOUR,
    LITERAL,
    name_ticks,
    panel_grid,
    point_style,
    rows_to_draw,
    shorten,
)
from lowfold.plot.reduction import draw_confusion, draw_link
from lowfold.plot.survival import survival_curves

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

_MAX_OUTCOMES, _MAX_LABELS = 3, 14


def effect_curves(
    curves: Mapping[Any, pd.DataFrame], name: str = "prediction", *, scale: str = "plain"
) -> Figure:
    """Plot the prediction along each column with its band, or at its labels as sorted dots.

    Parameters
    ----------
    curves : mapping
        Each variable's ``curve`` from `lowfold.supervised.column_effects`. Of several outcomes, the
        three that move most are drawn. All the panels have one scale.
    name : str, default="prediction"
    scale : {"plain", "percent", "ratio"}, default="plain"
        The last two are for probabilities, and for logarithms such as a survival model's risks.

    Examples
    --------
    >>> import pandas as pd
    >>> line = {"value": [0.0, 1.0], "outcome": None, "prediction": [2, 3], "low": 1, "high": 4}
    >>> len(effect_curves({"dose": pd.DataFrame(line)}).axes)
    1
    """
    from matplotlib.ticker import MaxNLocator

    figure, panels = panel_grid(len(curves), "")
    scales, drawn = [], []
    for ax, (variable, curve) in zip(panels, curves.items(), strict=True):
        parts = [part for _, part in curve.groupby("outcome", dropna=False, sort=False)]
        chosen = np.argsort([-np.ptp(part["prediction"]) for part in parts])[:_MAX_OUTCOMES]
        styles = [{"color": f"C{k % 10}" if len(parts) > 1 else COLOUR} for k in chosen]
        parts = [parts[k] for k in chosen]
        labels = [part["outcome"].iloc[0] for part in parts]
        drawn += [part["prediction"] for part in parts]
        known = parts[0]["value"].dropna()
        has_labels = len(known) < 2 or isinstance(known.iloc[0], str)
        handles = (_draw_dots if has_labels else _draw_lines)(ax, parts, styles, variable)
        if len(parts) > 1:
            legend = ax.legend(handles, map(shorten, labels), frameon=False, fontsize="small")
            for text in legend.get_texts():
                text.set(**LITERAL)
        axis = ax.xaxis if has_labels else ax.yaxis
        axis.set_label_text(shorten(name, 40), **LITERAL)
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10], min_n_ticks=3))
        if scale == "percent":
            axis.set_major_formatter(_percent)
        scales.append((axis, ax.set_xlim if has_labels else ax.set_ylim))
    # One wide band must not flatten every curve.
    ends, heights = ([axis.get_view_interval() for axis, _ in scales], np.concatenate(drawn))
    limits = np.clip(
        [np.min(ends), np.max(ends)],
        heights.min() - np.ptp(heights),
        heights.max() + np.ptp(heights),
    )
    for axis, set_limits in scales if np.ptp(limits) else []:
        if scale == "ratio":
            _ratio_ticks(axis, *limits)
        set_limits(*limits)
    return figure


def _percent(share: float, _: Any) -> str:
    return f"{round(100 * share, 8) + 0.0:g}%"


def _ratio_ticks(axis: Axis, low: float, high: float) -> None:
    """Name ratios along an axis of their logarithms."""
    from matplotlib.ticker import MaxNLocator

    if high - low < 2:
        ratios = np.asarray(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(*np.exp([low, high])))
    else:
        base = 2.0 if high - low < 5 else 10.0
        step = np.ceil((high - low) / np.log(base) / 6)
        ratios = base ** (step * np.arange(-12, 13))
    ratios = ratios[(ratios >= np.exp(low)) & (ratios <= np.exp(high))]
    axis.set_ticks(np.log(ratios), [f"{ratio:.3g}" for ratio in ratios])


def survival_directions(
    curves: pd.DataFrame, score: Any, risk: Any, *, name: str = "time"
) -> Figure:
    """Plot Kaplan–Meier curves along each direction, and then the hazard along the first.

    Parameters
    ----------
    curves : DataFrame
        From `lowfold.model_selection.kaplan_meier`, with a column ``direction``.
    score, risk : array-like of shape (n_samples,)
        Some rows' scores on the first direction, and their log relative hazards.
    name : str, default="time"
    """
    figure, (*panels, last) = panel_grid(curves["direction"].nunique() + 1, "")
    for panel, (_, own) in zip(panels, curves.groupby("direction"), strict=True):
        survival_curves(own, name=name, ax=panel)
    last.scatter(score, risk, color=COLOUR, **point_style(len(score)))
    draw_link(last, np.asarray(score), np.asarray(risk), None)
    _ratio_ticks(last.yaxis, *last.get_ylim())
    last.set(xlabel="direction 1", ylabel="relative hazard")
    return figure


def _draw_lines(ax: Axes, parts: list[Any], styles: list[Any], variable: Any) -> list[Any]:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    handles, note = [], ""
    for part, style in zip(parts, styles, strict=True):
        known = part[part["value"].notna()]
        x = known["value"].infer_objects().to_numpy()
        ax.fill_between(x, known["low"], known["high"], alpha=0.2, lw=0, **style)
        handles += ax.plot(x, known["prediction"], marker="o", markersize=3, **style)
        for height in part.loc[part["value"].isna(), "prediction"]:
            ax.axhline(height, linestyle=":", **style)
            note = "\n(dotted: missing)"
    if x.dtype.kind == "M":
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    elif len(x) <= 5 and np.diff(x).min() > np.ptp(x) / 8:
        ax.set_xticks(x)
    else:
        ax.locator_params(axis="x", nbins=5, min_n_ticks=3)
    ax.set_xlabel(shorten(variable, 26) + note, **LITERAL)
    return handles


def _draw_dots(ax: Axes, parts: list[Any], styles: list[Any], variable: Any) -> list[Any]:
    order, name = np.argsort(parts[0]["prediction"].to_numpy()), shorten(variable, 26)
    if len(order) > _MAX_LABELS:
        order = np.concatenate([order[: _MAX_LABELS // 2], order[-_MAX_LABELS // 2 :]])
        name += " (outermost)"
    handles = []
    for number, (part, style) in enumerate(zip(parts, styles, strict=True)):
        part, heights = (
            part.iloc[order],
            np.arange(len(order)) + (number - (len(parts) - 1) / 2) / 5,
        )
        ax.hlines(heights, part["low"], part["high"], **style)
        handles += ax.plot(part["prediction"], heights, "o", markersize=5, **style)
    labels = parts[0]["value"].iloc[order]
    name_ticks(ax.yaxis, labels.where(labels.notna(), "(missing)"))
    ax.set_ylim(-0.7, len(order) - 0.3)
    ax.set_ylabel(name, **LITERAL)
    return handles


def calibration_figure(
    table: pd.DataFrame | None,
    labels: tuple[str, str] = ("predicted", "observed"),
    *,
    y: Any = None,
    predicted: Any = None,
    classes: bool = False,
    percent: bool = False,
) -> Figure:
    """Plot the mean outcome against the mean prediction, beside the line on which they agree.

    Parameters
    ----------
    table : DataFrame or None
        From `lowfold.model_selection.calibration_table`. None for classes without probabilities.
    labels : (str, str)
        Those of the two axes.
    y, predicted : array-like of shape (n_samples,), optional
        Numbers are drawn behind the means. `classes` are counted in a panel of their own.
    classes, percent : bool, default=False
        Whether `y` holds labels, and whether the `table` holds probabilities.

    Examples
    --------
    >>> len(calibration_figure(None, y=["a", "b"], predicted=["a", "a"], classes=True).axes)
    1
    """
    figure, panels = panel_grid((table is not None) + (classes and y is not None), "")
    if y is not None and classes:
        draw_confusion(panels[-1], np.asarray(y), np.asarray(predicted), "observed")
    if table is None:
        return figure
    ax = panels[0]
    if y is not None and not classes:
        rows = rows_to_draw(len(y))
        points = np.asarray(predicted)[rows], np.asarray(y)[rows]
        ax.scatter(*points, color="0.72", **point_style(len(rows)))
    ax.vlines(table["predicted"], table["low"], table["high"], color=COLOUR)
    ax.plot(table["predicted"], table["observed"], "o", color=COLOUR, markersize=5)
    if percent:
        top = 1.05 * np.nanmax(table[["predicted", "observed", "high"]])
        ax.set(xlim=(-top / 40, top), ylim=(-top / 40, top))
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_formatter(_percent)
    centre = float(table["predicted"].mean())
    ax.axline((centre, centre), slope=1, color="0.25", linewidth=1, linestyle="--")
    ax.locator_params(nbins=5)
    ax.set_xlabel(shorten(labels[0], 44), **LITERAL)
    ax.set_ylabel(shorten(labels[1], 40), **LITERAL)
    return figure


def rank_stability(importances: Mapping[Any, float], ranks: pd.DataFrame) -> Figure:
    """Plot some variables' ranks in the fits that each missed a fold.

    Parameters
    ----------
    importances : mapping
        The shares of the variables to draw, from the top down.
    ranks : DataFrame
        From `lowfold.supervised.fold_ranks`. A rank far below those drawn counts as "lower".

    Examples
    --------
    >>> import pandas as pd
    >>> ranks = pd.DataFrame([[1, 2], [2, 1]], ["a", "b"])
    >>> len(rank_stability({"a": 0.6, "b": 0.4}, ranks).axes)
    1
    """
    figure, (dots,) = panel_grid(1, "")
    names, places = list(importances), np.arange(len(importances))
    last = len(names)
    shown = ranks.loc[names].where(ranks.loc[names] <= last, last + 2).to_numpy()
    dots.hlines(places, shown.min(axis=1), shown.max(axis=1), color="0.75", zorder=0)
    pairs = np.column_stack([shown.ravel(), np.repeat(places, shown.shape[1])])
    pairs, counts = np.unique(pairs, axis=0, return_counts=True)
    dots.scatter(
        pairs[:, 0], pairs[:, 1], s=110 * counts / shown.shape[1], color=COLOUR, linewidths=0
    )
    ticks = {rank: str(rank) for rank in range(1, last + 1, 1 + (last > 6))}
    ticks |= {last + 2: "lower"} if shown.max() > last else {}
    dots.set_xticks(list(ticks), list(ticks.values()))
    dots.set(xlim=(0.4, max(shown.max(), last) + 0.8), xlabel="rank in each fold's fit")
    labels = [f"{shorten(name, 20)} ({share:.0%})" for name, share in importances.items()]
    dots.set_yticks(places, [label.replace("(0%)", "(<1%)") for label in labels], **LITERAL)
    dots.set_ylim(last - 0.4, -0.6)
    return figure
