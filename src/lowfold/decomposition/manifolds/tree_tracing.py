"""Where some rows lie beside a fitted tree, and how far that holds for rows it has not seen."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.base import clone

from lowfold.decomposition.grouped import ordered_groups
from lowfold.decomposition.manifolds.base import StraightLineWarning
from lowfold.decomposition.manifolds.mesh import Mesh
from lowfold.decomposition.manifolds.tracing import Trace, misfit
from lowfold.decomposition.pca import PCA
from lowfold.decomposition.stability import CURVE_ROWS, MIN_ROWS, CurveCheck, sample_rows
from lowfold.decomposition.standardised import unwrapped
from lowfold.model_selection.folds import deal_folds
from lowfold.validation import take_rows

_POINTS = 51


@dataclass(frozen=True)
class TreeTrace(Trace):
    """A tree and some rows. Lengths are among the standardised columns, if the tree's were.

    Attributes
    ----------
    grid : ndarray of shape (n_branches, m)
        Evenly spaced distances from the root along each branch.
    points : ndarray of shape (n_branches, m, p)
        The tree at those distances, in the columns' own units.
    movements, positions, distances, explained
        As in a `CurveTrace`, with positions measured from the root.
    branches : ndarray of shape (n,)
        Each row's branch.
    """

    branches: np.ndarray


@dataclass(frozen=True)
class TreeCheck(CurveCheck):
    """A `CurveCheck` of distances from the root, and the `n_ends` of the two halves' trees."""

    n_ends: list[int]


def trace_tree(model: Any, X: Any) -> TreeTrace:
    """Project rows onto a fitted `PrincipalTree`, which may be `Standardised`.

    Parameters
    ----------
    model : fitted PrincipalTree or Standardised
    X : array or frame of shape (n_samples, n_features)

    Returns
    -------
    TreeTrace
    """
    tree, rows = unwrapped(model), _as_fitted(model, X)
    grid = np.linspace(
        tree.branches_["start"].values, tree.branches_["stop"].values, _POINTS, axis=1
    )
    lines = [Mesh.through(path) for path in tree.paths_]
    points = np.array([line.at(np.linspace(0, line.extent, _POINTS)) for line in lines])
    return TreeTrace(
        grid,
        points * getattr(model, "scale_", 1.0) + getattr(model, "mean_", 0.0),
        np.ptp(points, axis=(0, 1)),
        tree.transform(rows)[:, 0],
        *misfit(np.asarray(rows), tree.project(rows)),
        tree.predict(rows),
    )


def check_tree(
    model: Any, X: Any, groups: Any = None, *, is_series: bool = False
) -> TreeCheck | None:
    """Refit a tree, from its root, to each half of at most 4,000 rows, and judge it by the other.

    The parameters are those of `check_curve`.

    Returns
    -------
    TreeCheck or None
        None if the rows are too few to refit.
    """
    tree, table = unwrapped(model), _as_fitted(model, X)
    rows = sample_rows(len(table), CURVE_ROWS)
    if len(rows) < MIN_ROWS:
        return None
    sample, whole = np.asarray(table)[rows], tree.transform(take_rows(table, rows))[:, 0]
    codes = ordered_groups(groups, len(table))
    groups = None if codes is None else codes[rows]
    positions, lost, n_ends = np.empty(len(rows)), np.zeros(3), []
    for seen, unseen in deal_folds(2, sample, groups=groups):
        part, new = clone(tree).set_params(root=tree.root_), sample[unseen]
        if not np.ptp(sample[seen], axis=0).any():
            return None
        with warnings.catch_warnings(action="ignore", category=StraightLineWarning):
            part.fit(sample[seen], groups=None if groups is None or is_series else groups[seen])
        line = PCA(1).fit(sample[seen])
        rebuilt = part.project(new), line.inverse_transform(line.transform(new)), line.mean_
        lost += [np.sum((new - points) ** 2) for points in rebuilt]
        positions[unseen] = (rankdata(part.transform(sample))[unseen] - 0.5) / len(rows)
        n_ends.append(part.n_ends_)
    agreement = float(np.corrcoef(positions, rankdata(whole))[0, 1])
    explained, by_line = (1 - lost[:2] / lost[2]).tolist()
    return TreeCheck(rows, positions, agreement, explained, by_line, n_ends)


def _as_fitted(model: Any, X: Any) -> Any:
    """The rows as the tree itself saw them."""
    return X if unwrapped(model) is model else (np.asarray(X) - model.mean_) / model.scale_
