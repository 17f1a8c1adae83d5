"""Draw objects under the names that their file gave them."""

from typing import TYPE_CHECKING, Any

import numpy as np

from lowfold import plot, spaces
from lowfold.cli.objects.points import columns_of_points
from lowfold.cli.saved import Layout

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def objects_figure(
    space: spaces.Space,
    points: np.ndarray,
    values: np.ndarray,
    label: str,
    layout: Layout,
    observed: Any = None,
) -> "Figure":
    """Draw `points` against the `values` of whatever `label` names."""
    names: Any = layout["names"]
    if space.point_ndim > 1:
        names = layout.get("nodes") or range(1, points.shape[1] + 1)  # as the tables count
    elif not isinstance(space, spaces.Wasserstein):
        names = [
            name.removeprefix("predicted_") for name in columns_of_points(space, points, layout)
        ]
    return plot.objects(space, points, values, label=label, names=names, observed=observed)
