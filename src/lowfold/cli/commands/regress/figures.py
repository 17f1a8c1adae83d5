"""The figure that shows each kind of response moving with a predictor."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lowfold import spaces
from lowfold.cli.objects.figures import objects_figure
from lowfold.cli.phrases import change
from lowfold.cli.saved import Layout

if TYPE_CHECKING:
    from matplotlib.figure import Figure

N_STEPS = 60
N_PANELS = 6
MAX_LABELS = 12
# A predictor's extremes are left out of the comparisons, since few responses lie near them.
QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
_NOTES: dict[type, str] = {
    spaces.Wasserstein: " The bands show the spread within a distribution, and are not confidence "
    "bands.",
    spaces.KendallShape: " Position, size and rotation are removed.",
    spaces.Grassmann: " Each subspace is shown as the projection onto it.",
}


def profile_figure(
    model: Any, X: pd.DataFrame, y: np.ndarray, name: str, layout: Layout
) -> tuple["Figure", str]:
    """Draw predictions as the predictor `name` moves and the others stay put, with a caption."""
    space = model.space_
    is_vector = space.point_ndim <= 1 or isinstance(space, spaces.Grassmann)
    queries = path(X, name, N_STEPS if is_vector else N_PANELS)
    values, points = queries[name].to_numpy(), model.find_means(queries).points
    if values.dtype.kind == "f" and len(values) == 2:  # nothing lies between a flag's two values
        values = np.array([f"{value:.12g}" for value in values], dtype=object)
    caption = f"Predictions as {name} changes"
    caption += (
        ", with each other predictor held at its middle or commonest value."
        if X.shape[1] > 1
        else "."
    )
    if isinstance(space, spaces.Sphere) and y.shape[1] == 3:
        caption += " Grey points are the observed directions."
    caption += _NOTES.get(type(space), "")
    return objects_figure(space, points, values, name, layout, observed=y), caption


def furthest_pair(model: Any, X: pd.DataFrame, name: str) -> tuple[np.ndarray, np.ndarray, float]:
    """The two values of a predictor whose predictions lie furthest apart, those, and how far."""
    queries = contrast_rows(X, name, QUANTILES)
    points = model.find_means(queries).points
    distances = np.triu(model.space_.pairwise(points))
    pair = list(np.unravel_index(distances.argmax(), distances.shape))
    return queries[name].to_numpy()[pair], points[pair], distances.max()


def step_words(name: str, values: np.ndarray) -> str:
    """Write "age goes from 20 to 60"."""
    is_number = values.dtype.kind == "f"
    return f"{name} goes {change(*values) if is_number else 'from {} to {}'.format(*values)}"


def contrast_rows(X: pd.DataFrame, name: str, quantiles: tuple[float, ...]) -> pd.DataFrame:
    """Rows at these `quantiles` of a column, or at its labels, with the others typical."""
    column = X[name]
    if (
        column.dtype.kind == "f"
        and len(steps := np.unique(column.quantile(quantiles, "nearest"))) > 1
    ):
        return at_typical_values(X, name, steps)
    return path(X, name, 2)


def path(X: pd.DataFrame, name: str, n_steps: int) -> pd.DataFrame:
    """Rows that cross the range of one column, at the others' medians or commonest labels."""
    column = X[name]
    if column.dtype.kind != "f":
        steps = np.sort(column.value_counts().index[:MAX_LABELS].to_numpy(dtype=object))
    elif column.nunique() <= N_PANELS:
        steps = np.unique(column)
    else:
        steps = np.linspace(column.min(), column.max(), n_steps)
    return at_typical_values(X, name, steps)


def at_typical_values(X: pd.DataFrame, name: str, steps: np.ndarray) -> pd.DataFrame:
    """Rows in which one column takes these `steps`, and the others a typical value."""
    typical = {
        other: cells.quantile(0.5, "lower") if cells.dtype.kind == "f" else cells.mode().iloc[0]
        for other, cells in X.items()
    }
    return pd.DataFrame(typical | {name: steps})
