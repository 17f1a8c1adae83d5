"""The predicted columns of ``lowfold regress``: a point's entries, or a large matrix's summary."""

import numpy as np
import pandas as pd

from lowfold import spaces
from lowfold.cli.objects.points import columns_of_points
from lowfold.cli.saved import Layout

MAX_ENTRIES = 100


def holds_matrices(space: spaces.Space) -> bool:
    """Whether the points are symmetric matrices, as networks are too."""
    return space.point_ndim == 2 and not isinstance(space, spaces.KendallShape | spaces.Grassmann)


def result_columns(space: spaces.Space, points: np.ndarray, layout: Layout) -> pd.DataFrame:
    """As `columns_of_points`, with each distribution's share in any range that was asked for."""
    table = columns_of_points(space, points, layout)
    if isinstance(space, spaces.Wasserstein) and layout.get("in_range"):
        share = space.distributions(points).probability(*range_limits(layout))
        table.insert(0, "predicted_share_in_range", share, allow_duplicates=True)
    return table


def range_limits(layout: Layout) -> tuple[float, float]:
    """The ends of ``--in-range``, which are saved as None where they are infinite."""
    low, high = layout["in_range"]
    return -np.inf if low is None else low, np.inf if high is None else high


def matrix_summaries(space: spaces.Space, points: np.ndarray) -> pd.DataFrame:
    """Two numbers in place of each matrix's entries."""
    size, traces = points.shape[1], np.trace(points, axis1=1, axis2=2)
    others = (points.sum(axis=(1, 2)) - traces) / (size * (size - 1))
    if isinstance(space, spaces.GraphLaplacian):
        columns = {"mean_degree": traces / size, "mean_edge_weight": -others}
    else:
        columns = {"mean_diagonal": traces / size, "mean_off_diagonal": others}
    return pd.DataFrame(columns).add_prefix("predicted_")
