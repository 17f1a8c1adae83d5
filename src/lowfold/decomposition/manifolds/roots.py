"""Read a root, and start a tree from it."""

from typing import Any

import numpy as np
import pandas as pd

from lowfold.arrays import to_host
from lowfold.decomposition.manifolds.skeleton import Skeleton
from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.linalg import leading_signs
from lowfold.validation import in_fitted_order, require_finite

# A root moves to an end or a fork within this many deviations of the noise.
_WITHIN_NOISE = 4
# It also moves to an end within this share of the branch, since an early row is seldom the first.
_NEAR_END = 0.25


def checked_root(estimator: Any) -> np.ndarray | None:
    """An estimator's root as one row. A frame's or a Series' entries are matched by name."""
    if estimator.root is None:
        return None
    given = to_host(estimator.root)
    root = given.to_frame().T if isinstance(given, pd.Series) else given
    point = np.atleast_2d(np.asarray(in_fitted_order(estimator, root)))
    if point.shape != (1, estimator.n_features_in_):
        raise ValueError(
            f"root has shape {np.shape(given)}. Give one point, with a value for each of "
            f"the {estimator.n_features_in_} columns, such as a row of X."
        )
    point = point.astype(float)
    require_finite(point, "root")
    return point


def rooted_near(tree: Skeleton, point: np.ndarray, deviation: float) -> Skeleton:
    """The tree rooted at the place nearest to `point`, or at an end or a fork close to that."""
    place = tree.locate(point)
    junctions = tree.junctions[tree.labels[place.edges.item()]]
    gaps = np.abs(tree.depths[junctions] - tree.interpolate(tree.depths, place))
    is_end = tree.degrees[junctions] == 1
    is_close = gaps <= np.maximum(_WITHIN_NOISE * deviation, is_end * _NEAR_END * gaps.sum())
    if is_close.any():
        return tree.rooted_at(junctions[np.where(is_close, gaps, np.inf).argmin()])
    return tree.rooted_within(place.edges.item(), place.shares.item())


def likely_root(tree: Skeleton, coordinates: PrincipalCoordinates) -> Skeleton:
    """The tree rooted at the end from which the others are most nearly equally far.

    That is the origin if all lineages ran for equally long at one speed. A curve runs as a
    `PrincipalCurve` does.
    """
    tips = tree.tips
    if len(tips) == 2:
        chord = coordinates.in_columns(np.diff(tree.vertices[tips], axis=0))
        return tree.rooted_at(tips[0 if leading_signs(chord)[0] > 0 else 1])
    others = np.sort(tree.distances_from(tips)[:, tips], axis=1)[:, 1:]
    return tree.rooted_at(tips[np.argmin(others.std(axis=1) / others.mean(axis=1))])


def by_size(tree: Skeleton) -> Skeleton:
    """The same tree with the longer subtree first at each fork, whatever the search's order."""
    sizes = tree.lengths.copy()
    for vertex in range(len(sizes) - 1, 0, -1):
        sizes[tree.parents[vertex]] += sizes[vertex]
    order = np.argsort(-sizes, kind="stable")
    return Skeleton.of(tree.vertices[order], np.argsort(order)[tree.edges], 0)
