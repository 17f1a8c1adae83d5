"""Narrow a large sparse table to its best columns, and a few scores that pool all the others."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack, issparse
from scipy.special import ndtri
from scipy.stats import rankdata

from lowfold.model_selection.folds import N_FOLDS, deal_folds
from lowfold.model_selection.groups import read_groups
from lowfold.numerics.iteration import progress
from lowfold.numerics.moments import group_sums
from lowfold.numerics.sampling import generator
from lowfold.numerics.sparse import canonical, column_scatter, times
from lowfold.preprocessing.shuffle import Shuffle
from lowfold.preprocessing.table_encoder import TableEncoder, sketch
from lowfold.preprocessing.target import Target
from lowfold.state import saved
from lowfold.supervised.screening.markers import best_markers
from lowfold.supervised.screening.pooling import fold_weights, held_out_scores, judged
from lowfold.validation import MatrixTable, require_finite
from lowfold.validation.matrices import require_unique_names

# A table with no more columns than this is fitted whole, a few dense rows at a time.
MAX_UNSCREENED = 250
# Past this many columns the fit slows with their square, and the pooled scores lose little.
_MAX_KEPT, _FEWEST_KEPT = 100, 10
# A number marks the rows below these quantiles, and those in its middle half.
_QUANTILES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_COVARIATE_BINS, _BACKFITS = 20, 5


@saved("sparse_screen")
@dataclass(frozen=True)
class Screen:
    """The map from a matrix to its `kept` columns, followed by ``(x − mean) @ weights``.

    Attributes
    ----------
    kept : ndarray of shape (n_kept,)
    weights : ndarray of shape (n_columns, n_pooled)
        Zero for the kept columns.
    mean, deviations : ndarray of shape (n_columns,)
    found : bool
        Whether any column or pooled score beat chance, allowing for how many were tried. A fit to
        the chosen columns cannot tell.
    """

    kept: np.ndarray
    weights: np.ndarray
    mean: np.ndarray
    deviations: np.ndarray
    found: bool

    def __call__(self, table: MatrixTable, pooled: np.ndarray | None = None) -> MatrixTable:
        """The narrow table, with its covariates. Held-out `pooled` scores may be given."""
        X = table.matrix if issparse(table.matrix) else csr_array(table.matrix)
        X = X.tocsr()
        if pooled is None:
            require_finite(X, "X", table.names)
            pooled = times(X, self.weights) - self.mean @ self.weights
        names = None
        if table.names is not None:
            names = [table.names[j] for j in self.kept]
            names += [f"(pooled score {k + 1})" for k in range(pooled.shape[1])]
        matrix = hstack([X[:, self.kept], csr_array(pooled)], "csr", float)
        return replace(table, matrix=matrix, names=names)

    def in_columns(self, slopes: np.ndarray) -> np.ndarray:
        """Slopes on the narrow matrix's columns, along the last axis, as slopes on the original."""
        wide = slopes[..., len(self.kept) :] @ self.weights.T
        wide[..., self.kept] = slopes[..., : len(self.kept)]
        return wide

    def widened_mean(self, narrow: np.ndarray) -> np.ndarray:
        """The original columns' mean, with a fit's own for the kept ones, which it may clip."""
        mean = self.mean.copy()
        mean[self.kept] = narrow[: len(self.kept)]
        return mean


def narrowed(
    table: MatrixTable,
    target: Target,
    groups: np.ndarray | None,
    *,
    rows: np.ndarray | None = None,
    adjusters: Any = (),
    at_least: Any = None,
) -> tuple[MatrixTable, Screen | None]:
    """A table that can be fitted in place of a large sparse one, and any screen that made it.

    Only these `rows` are learnt from. The `adjusters`, which are positions, are always kept, and
    the other columns are judged by what they add to those. `at_least` is a model's `n_components`.
    """
    require_unique_names(table.names or [])
    table = replace(table, matrix=canonical(table.matrix.tocsr()))
    if table.matrix.shape[1] <= MAX_UNSCREENED:
        return replace(table, streams=True), None
    X, (n, p) = table.matrix, table.matrix.shape
    require_finite(X, "X", table.names)
    rows, adjusters = np.arange(n) if rows is None else rows, np.asarray(adjusters, int)
    with progress("Screening columns"):
        folds, used, order = _folds(X, target, groups, rows)
        own, target = X if len(used) == n else X[used], target.take(used)
        groups = None if groups is None else pd.factorize(groups[used])[0]
        (mean, scatter), (marks, Y) = column_scatter(own), _marks_and_outputs(target)
        residuals, forced = None, adjusters[adjusters < p]
        if len(adjusters):
            covariates = replace(table, matrix=X[:, forced], names=forced.tolist())[used].dense()
            residuals, Y = (_unexplained(each, covariates) for each in (marks, Y))
        best = best_markers(own, (mean, scatter), marks, residuals, groups, _MAX_KEPT)
        # The columns that make up the number are chosen without regard to y.
        spare = np.argsort(-scatter, kind="stable")
        kept = pd.unique(np.concatenate([forced, best, spare]))
        least = len(forced) + max(
            _FEWEST_KEPT, int(at_least) if isinstance(at_least, Integral) else 0
        )
        kept = np.sort(kept[: max(len(np.union1d(forced, best)), least)])
        others = np.where(np.isin(np.arange(p), kept), 0, scatter)
        weights = fold_weights(own, others, Y, folds[used], order)
        pooled = held_out_scores(X, mean, weights, folds)
        pooled -= pooled[used].mean(axis=0)
        is_useful, found = judged(pooled[used], Y, groups)
    units = pooled[used][:, is_useful].std(axis=0)
    screen = Screen(
        kept,
        weights.mean(axis=0)[:, is_useful] / units,
        mean,
        np.sqrt(scatter / len(used)),
        found or len(np.setdiff1d(best, forced)) > 0,
    )
    narrow = screen(table, pooled[:, is_useful] / units)
    straight = tuple(range(len(kept), narrow.matrix.shape[1]))
    return replace(narrow, streams=True, straight=straight), screen


def informative_columns(
    X: Any, y: Any, *, groups: Any = None, covariates: Any = None, count: int = _MAX_KEPT
) -> np.ndarray:
    """The positions of up to `count` columns of a sparse matrix that are related to y.

    Each beats chance, allowing for the number of columns, any `groups` and any frame of
    `covariates`. Classes take turns to choose, so that a rare one keeps its markers, and an effect
    need not be monotone.
    """
    X = canonical(csr_array(X))
    require_finite(X, "X")
    marks = _marks_and_outputs(Target.read(y, X.shape[0], "auto"))[0]
    residuals = None if covariates is None else _unexplained(marks, covariates)
    groups = read_groups(groups, len(marks))
    return best_markers(X, column_scatter(X), marks, residuals, groups, count)


def variable_columns(X: Any, count: int) -> np.ndarray:
    """The positions of the `count` columns of a sparse matrix that vary most, in that order."""
    return np.argsort(-column_scatter(canonical(csr_array(X)))[1], kind="stable")[:count]


def _folds(
    X: Any, target: Target, groups: np.ndarray | None, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every row's fold, those of these `rows` that are no duplicates, and an order for those."""
    values, key = sketch(X)[rows], target.key()[rows]
    shuffle = Shuffle.of(values, key, generator(0))
    strata = target.columns[rows, 0] if target.kind == "classes" else None
    groups = None if groups is None else pd.factorize(groups[rows])[0]
    dealt = deal_folds(N_FOLDS, values, key, strata=strata, groups=groups, shuffle=shuffle)
    folds, distinct = np.zeros(X.shape[0], int), np.sort(shuffle.distinct)
    for number, fold in enumerate(dealt):
        folds[rows[fold.held]] = number
    return folds, rows[distinct], np.searchsorted(distinct, shuffle.distinct)


def _marks_and_outputs(target: Target) -> tuple[np.ndarray, np.ndarray]:
    """Indicators of the classes or of ranges of y; and those of classes, or y's normal scores."""
    if target.kind == "classes":
        marks = (target.numbers() > 0).astype(float)
        return marks, marks
    columns = target.columns
    below = columns <= np.quantile(columns, _QUANTILES, axis=0)[:, None]
    marks = np.hstack([*below, below[3] & ~below[1], columns == columns.max(axis=0)])
    return marks.astype(float), ndtri((rankdata(columns, axis=0) - 0.5) / len(columns))


def _unexplained(outputs: np.ndarray, covariates: pd.DataFrame) -> np.ndarray:
    """The residuals of a step function of each covariate, by backfitting."""
    encoder, residuals, steps = TableEncoder.of(covariates), outputs.copy(), []
    for j, cells in enumerate(encoder(covariates).T):
        if j not in encoder.labels and len(np.unique(cells)) > _COVARIATE_BINS:
            cells = np.ceil(pd.Series(cells).rank(pct=True) * _COVARIATE_BINS).to_numpy()
        steps.append(np.unique(cells, return_inverse=True)[1])
    for codes in steps * _BACKFITS:
        sizes = np.bincount(codes)
        residuals -= (group_sums(residuals, codes, len(sizes)) / sizes[:, None])[codes]
    return residuals
