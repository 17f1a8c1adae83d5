"""Items that follow a predictor: their checks, and the colours or panels that tell them apart."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lowfold.plot.canvas import COLOUR, LITERAL, name_ticks, shorten
from lowfold.validation import check_points, require_finite

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_LEGEND_ENTRIES = 10
_MAX_PANELS = 48


def colour_series(target: Figure | Axes, values: Any, label: str | None = None) -> np.ndarray:
    """Give each item a colour, and draw the key beside an Axes or beside all of a Figure's.

    Parameters
    ----------
    target : Figure or Axes
    values : array of shape (n,) or (n, 1)
        Numbers and dates get a colour bar. Anything else, categoricals included, gets a legend in
        order of appearance, or a bar with named ticks if there are more than ten distinct labels.
    label : str, optional
        The key's title, shown literally.

    Returns
    -------
    ndarray of shape (n, 4)
        Red, green, blue and opacity.
    """
    from matplotlib import colormaps, dates
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import ListedColormap, Normalize

    series = _as_series(values)
    kind = series.dtype.kind
    codes, names = pd.factorize(series, use_na_sentinel=False)
    if kind not in "iufM" and len(names) <= _MAX_LEGEND_ENTRIES:
        palette = colormaps["tab10"](np.arange(len(names)))
        _legend(target, palette, names, label)
        return palette[codes]

    numbers = series.to_numpy(float) if kind in "iuf" else codes
    if kind == "M":
        numbers = dates.date2num(series)
    require_finite(numbers, "values")
    # The palest yellows vanish as thin lines on white.
    ramp = ListedColormap(colormaps["viridis"](np.linspace(0, 0.92, 256)))
    scale = ScalarMappable(Normalize(numbers.min(), numbers.max()), ramp)
    panels: Any = target if isinstance(target, Axes) else target.axes
    bar = target.figure.colorbar(scale, ax=panels, shrink=0.8, aspect=28)
    bar.set_label(label or "", **LITERAL)
    if kind == "M":
        bar.locator = dates.AutoDateLocator()
        bar.formatter = dates.ConciseDateFormatter(bar.locator)
    elif kind not in "iuf":
        name_ticks(bar.ax.yaxis, names)
    return np.asarray(scale.to_rgba(numbers))


def item_colours(target: Figure | Axes, count: int, values: Any, label: str | None) -> np.ndarray:
    """As `colour_series`, but without `values` all `count` items share a colour and need no key."""
    from matplotlib.colors import to_rgba_array

    check_length("values", values, count, "items")
    if values is None:
        return to_rgba_array([COLOUR] * count)
    return colour_series(target, values, label)


def item_panels(count: int, values: Any, label: str | None) -> tuple[Figure, list[Axes]]:
    """Make a small square panel for each item, titled with its value of the predictor."""
    from matplotlib.figure import Figure

    check_length("values", values, count, "items")
    if count > _MAX_PANELS:
        raise ValueError(f"{count} panels are too many to read. Choose at most {_MAX_PANELS}.")
    rows = -(-count // (4 if count <= 16 else 6))
    columns = -(-count // rows)
    figure = Figure(figsize=(2.7 * columns + 1.3, 2.8 * rows + 0.5), layout="compressed")
    panels = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    if values is not None:
        for panel, text in zip(panels, _as_text(_as_series(values)), strict=True):
            panel.set_title(f"{label} = {text}" if label else text, fontsize=10, **LITERAL)
    return figure, panels


def single_panel(ax: Axes | None, size: tuple[float, float]) -> tuple[Figure, Axes]:
    """The user's Axes and its figure, or a new pair of this size in inches."""
    from matplotlib.figure import Figure

    panel = Figure(figsize=size, layout="constrained").add_subplot() if ax is None else ax
    return panel.figure.figure, panel  # a subfigure's own figure is the whole one


def check_stack(items: Any, plot: str, *, square: bool = False) -> np.ndarray:
    """Return one matrix, or several, as a finite stack."""
    stack = check_points([items] if np.ndim(items) == 2 else items, 2, plot)
    if square and stack.shape[1] != stack.shape[2]:
        raise ValueError(f"{plot} needs a stack of shape (n, k, k), but got shape {stack.shape}.")
    return stack


def check_length(name: str, entries: Any, count: int, noun: str) -> None:
    """Raise an error unless `entries` is None or has one for each of `count` things."""
    if entries is not None and (found := len(np.atleast_1d(entries))) != count:
        raise ValueError(f"{name} has {found} entries. Give one for each of the {count} {noun}.")


def _as_text(series: pd.Series) -> list[str]:
    if series.dtype.kind != "f":
        return [shorten(text) for text in series.astype(str)]
    # The fewest digits that tell the values apart, as years with fractions need.
    for digits in range(4, 18):
        texts = [f"{x:.0f}" if 10**digits <= abs(x) < 1e12 else f"{x:.{digits}g}" for x in series]
        if len(set(texts)) == series.nunique(dropna=False):
            break
    return texts


def _as_series(values: Any) -> pd.Series:
    if np.ndim(values) == 2 and np.shape(values)[1] == 1:
        values = np.asarray(values)[:, 0]
    if np.ndim(values) > 1:
        raise ValueError(
            f"values has shape {np.shape(values)}. Give one column: a number or a label per item."
        )
    return pd.Series(values).infer_objects()


def _legend(target: Figure | Axes, palette: np.ndarray, names: Any, label: str | None) -> None:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

    handles = [Line2D([], [], color=colour, linewidth=2.5) for colour in palette]
    place: dict[str, Any] = (
        {"loc": "upper left", "bbox_to_anchor": (1.02, 1)}
        if isinstance(target, Axes)
        else {"loc": "outside right center"}
    )
    legend = target.legend(handles, [""] * len(names), frameon=False, **place)
    # Set afterwards, since Matplotlib may drop a label that starts with an underscore.
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=shorten(name), **LITERAL)
    legend.set_title(label or "")
    legend.get_title().set(**LITERAL)
