"""What each column adds to the directions of an additive index model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from lowfold.plot.canvas import LITERAL, name_ticks, panel_grid, shorten

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# A panel shows this many labels, half from each end, and this many directions.
MAX_LABELS, MAX_DIRECTIONS = 16, 3


def column_curves(curves: pd.DataFrame, title: str = "") -> Figure:
    """Plot each variable's curves with their bands, or its labels' effects as sorted dots.

    Parameters
    ----------
    curves : DataFrame
        With the columns ``variable``, ``value``, ``direction``, ``effect``, ``low`` and ``high``,
        as an additive index model's ``curves`` gives. A value of None stands for a missing cell.
    title : str, optional

    Returns
    -------
    matplotlib.figure.Figure
        A panel for each variable, with the three directions to which it adds most.

    Examples
    --------
    >>> import pandas as pd
    >>> line = {"variable": "x", "value": [0.0, 1.0], "direction": 1, "effect": [-1, 1]}
    >>> len(column_curves(pd.DataFrame(line).assign(low=[-2, 0], high=[0, 2])).axes)
    1
    """
    variables = curves.groupby("variable", sort=False)
    figure, axes = panel_grid(len(variables), title)
    drawn: dict[str, Any] = {}
    for ax, (name, own) in zip(axes, variables, strict=True):
        sizes = own["effect"].abs().groupby(own["direction"]).mean()
        # Directions that the column barely enters would only clutter the panel.
        shown = sizes[sizes >= 0.1 * sizes.max()].nlargest(MAX_DIRECTIONS).index
        parts = {direction: own[own["direction"] == direction] for direction in shown}
        draw = _draw_labels if isinstance(own["value"].iloc[0], str | None) else _draw_curves
        draw(ax, parts, shorten(name, 40))
        drawn |= dict(zip(*ax.get_legend_handles_labels()[::-1], strict=True))
    if curves["direction"].max() > 1:
        names = sorted(drawn)
        handles = [drawn[name] for name in names]
        figure.legend(handles, names, loc="outside lower center", ncols=len(names), frameon=False)
    if not curves["value"].map(type).eq(str).any():
        # Numbers need no more room than this, and measuring them would double the time to draw.
        figure.set_layout_engine(None)
        width, height = figure.get_size_inches()
        figure.subplots_adjust(0.8 / width, 1 / height, 0.98, 1 - 0.4 / height, 0.25, 0.25)
    return figure


def _style(direction: int) -> dict[str, Any]:
    if not direction:
        return {"color": "0.4", "label": "adjuster"}
    return {"color": f"C{(direction - 1) % 10}", "label": f"direction {direction}"}


def _added(parts: dict[int, pd.DataFrame]) -> str:
    return "effect of the adjuster" if 0 in parts else "added to the direction"


def _draw_curves(ax: Axes, parts: dict[int, pd.DataFrame], name: str) -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    for direction, part in sorted(parts.items()):
        known, style = part[part["value"].notna()], _style(direction)
        values = known["value"].infer_objects().to_numpy()
        ax.fill_between(values, known["low"], known["high"], color=style["color"], alpha=0.2, lw=0)
        ax.plot(values, known["effect"], **style)
        for effect in part.loc[part["value"].isna(), "effect"]:
            ax.axhline(effect, color=style["color"], linestyle=":")
            name += "" if name.endswith("missing)") else " (dotted: missing)"
    if values.dtype.kind == "M":
        ax.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
    ax.locator_params(axis="y", nbins=5)
    ax.set_xlabel(name, **LITERAL)
    ax.set_ylabel(_added(parts))


def _draw_labels(ax: Axes, parts: dict[int, pd.DataFrame], name: str) -> None:
    leading = next(iter(parts.values()))
    order = np.argsort(leading["effect"].to_numpy())
    if len(order) > MAX_LABELS:
        order = np.concatenate([order[: MAX_LABELS // 2], order[-MAX_LABELS // 2 :]])
        name += f" (the {MAX_LABELS} outermost of {len(leading):,})"
    for number, (direction, part) in enumerate(sorted(parts.items())):
        part, heights = (
            part.iloc[order],
            np.arange(len(order)) + (number - (len(parts) - 1) / 2) / 5,
        )
        errors = part["high"] - part["effect"]
        ax.errorbar(part["effect"], heights, xerr=errors, fmt="o", **_style(direction))
    labels = leading["value"].iloc[order]
    name_ticks(ax.yaxis, labels.where(labels.notna(), "(missing)"))
    ax.set_ylim(-0.7, len(order) - 0.3)
    ax.set_ylabel(name, **LITERAL)
    ax.set_xlabel(_added(parts))
