"""The effective sample size of rows in groups, for a curve or surface."""

from collections.abc import Callable

import numpy as np

from lowfold.decomposition.grouped import Grouped, group_masks
from lowfold.decomposition.manifolds.model import Rows
from lowfold.decomposition.manifolds.search import Manifold
from lowfold.model_selection.effective_size import intraclass_correlations

_MIN_ROWS = 10


def rows_worth(
    points: np.ndarray, weights: np.ndarray, groups: np.ndarray, fit: Callable[[Rows], Manifold]
) -> float:
    """The number of rows over Moulton's (1986) design effect, for their errors given their places.

    Rows count as repeats as far as they share both. The two are taken from a `fit` to the other
    half of the groups, since one that saw a group can pass through it.
    """
    table, is_held = Grouped.of(points, groups), group_masks(groups, 2)[0]
    # A series traces one path, which is what the fit is to describe.
    if table.is_one_series or len(np.unique(points[~is_held], axis=0)) < _MIN_ROWS:
        return np.inf
    mesh = fit(Rows.of(points[~is_held], weights[~is_held])).mesh
    places = mesh.locate(points[is_held])
    of_places, of_errors = (
        np.average(
            intraclass_correlations(part, groups[is_held]), weights=part.var(axis=0) + 1e-300
        )
        for part in (places, points[is_held] - mesh.at(places))
    )
    return float(len(points) / (1 + (table.sizes[table.groups].mean() - 1) * of_places * of_errors))
