"""Items that follow a predictor: their colours, and the key that explains them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lowfold.plot.canvas import LITERAL, name_ticks, shorten
from lowfold.validation import require_finite

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_LEGEND_ENTRIES = 10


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
        {"loc": "center left", "bbox_to_anchor": (1.02, 0.5)}
        if isinstance(target, Axes)
        else {"loc": "outside right center"}
    )
    legend = target.legend(handles, [""] * len(names), frameon=False, **place)
    # Set afterwards, since Matplotlib may drop a label that starts with an underscore.
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=shorten(name), **LITERAL)
    legend.set_title(label or "")
    legend.get_title().set(**LITERAL)
