"""Rows that lie alone, which a fit would otherwise grow toward.

The model's outliers have the spread of the whole cloud, which along its minor axes is only that of
the noise. So it cannot account for a row that strays along those.
"""

import numpy as np

from lowfold.decomposition.manifolds.model import WeightedPoints
from lowfold.decomposition.manifolds.skeleton import Skeleton
from lowfold.numerics.neighbours import nearest_rows
from lowfold.numerics.parallel import map_rows

_NEIGHBOURS = 8
# An isolated row is this many times as far from its neighbours, or from the tree, as is usual.
_RATIO = 2.5
# A gross error is this many times as far out as nine tenths of a sample of about so many rows.
_GROSS, _SAMPLE_ROWS = 1000, 1000


def is_gross(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Which rows lie so far out that the principal axes would lose the rest in their rounding."""
    sample = np.flatnonzero(weights)
    sample = sample[:: 1 + len(sample) // _SAMPLE_ROWS]
    centre = np.median(X[sample], axis=0).astype(float)
    radii = map_rows(lambda rows: np.linalg.norm(rows - centre, axis=1), X)
    usual = radii[sample][radii[sample] > 0]
    return radii > (_GROSS * np.quantile(usual, 0.9, method="lower") if len(usual) else np.inf)


def without_isolated(rows: WeightedPoints) -> WeightedPoints:
    """The rows less those much further from their neighbours than those are from theirs."""
    neighbours, squares = nearest_rows(rows.points, rows.points, _NEIGHBOURS + 1)
    reach = squares[:, -1]
    return rows.where(reach <= _RATIO**2 * np.median(reach[neighbours], axis=1))


def within_reach(rows: WeightedPoints, tree: Skeleton, sample: WeightedPoints) -> WeightedPoints:
    """The rows less those far from both a tree and the `sample` that it was fitted to."""
    errors = tree.locate(rows.points).squared_errors
    limit = _RATIO**2 * np.quantile(errors, 0.9)
    is_far = errors > limit
    if not is_far.any():
        return rows
    is_far[is_far] = nearest_rows(rows.points[is_far], sample.points, 1)[1][:, 0] > limit
    return rows.where(~is_far)
