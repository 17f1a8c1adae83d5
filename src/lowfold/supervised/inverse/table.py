"""Rows with their response, in memory or in partitions, as a source of sums and samples."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from lowfold.arrays import is_lazy, is_on_device
from lowfold.model_selection.groups import read_groups
from lowfold.numerics.coordinates import MAX_SHORTER_SIDE
from lowfold.partitions import Partitions, is_partitioned
from lowfold.partitions.eager import is_large_map
from lowfold.partitions.table import joined
from lowfold.preprocessing.indicators import is_lazy_with_labels
from lowfold.preprocessing.outliers import winsorized
from lowfold.spaces import Space
from lowfold.supervised.inverse.targets import Targets
from lowfold.supervised.inverse.whitening import PLENTY
from lowfold.supervised.objects.columns import read_targets
from lowfold.validation import (
    check_choice,
    check_features,
    paired_in_memory,
)

# The most entries of a partitioned table that are brought together: 256 MB of float64.
MAX_HELD_ENTRIES = 2**25
# Past this, checking every row for outliers and duplicates would cost more than a fit from moments.
MAX_INSPECTED_ROWS = 100_000
# A column is suspected of outliers if its standard deviation is this many times that of a sample.
SPREAD_RATIO = 1.5
_ROWS_PER_GROUP = 4


def is_tall(n_rows: int, n_columns: int) -> bool:
    """Whether a table is fitted from sums and a sample, wherever it is stored."""
    is_large = n_rows > MAX_INSPECTED_ROWS or n_rows * n_columns > MAX_HELD_ENTRIES
    return is_large and n_rows >= PLENTY * n_columns and n_columns <= MAX_SHORTER_SIDE


@dataclass(frozen=True)
class Table:
    """`X` is in partitions only if it `is_tall`. Its cells are read as clipped to `limits`.

    A `lazy_y` is read again where the partitions are, which spares sending them the `targets`.
    """

    X: np.ndarray | Partitions
    targets: Targets
    lazy_y: Any = None
    limits: np.ndarray | None = None
    groups: np.ndarray | None = None
    winsorize: bool = True
    n_clipped: np.ndarray | None = None

    @classmethod
    def read(
        cls,
        estimator: BaseEstimator,
        X: Any,
        y: Any,
        groups: Any,
        target: str,
        space: Space | None,
        *,
        winsorize: bool,
        may_stream: bool = True,
    ) -> "Table":
        """Check the arguments of `fit`, and have the estimator record the columns."""
        check_choice("winsorize", winsorize, [True, False])
        may_stream &= space is None and not is_lazy_with_labels(X)
        if may_stream and is_partitioned(X) and not is_on_device(X):
            parts = Partitions.recorded(estimator, X)
            if is_lazy(X) or is_tall(*parts.shape):
                table = cls._of_parts(parts, y, target)
                groups = read_groups(parts.collected(groups), len(parts))
                return replace(table, groups=groups, winsorize=winsorize)
        X, y, groups = paired_in_memory(X, y, groups)
        X = check_features(estimator, X, reset=True)
        groups = read_groups(groups, len(X))
        targets = read_targets(X, y, target, space, groups, winsorize)
        return cls(X, targets, groups=groups, winsorize=winsorize)

    @classmethod
    def _of_parts(cls, parts: Partitions, y: Any, target: str) -> "Table":
        lazy_y = y if is_lazy(y) or (parts.is_lazy and is_large_map(y)) else None
        if is_lazy(y):
            y = _gathered(parts, y)
        n, p = parts.shape
        if is_tall(n, p):
            return cls(parts, Targets.read(y, n, target), lazy_y)
        if n * p > MAX_HELD_ENTRIES:
            raise ValueError(
                f"X is {n:,} × {p:,}, but a fit from partitions needs {PLENTY} rows for each "
                f"column, and at most {MAX_SHORTER_SIDE:,} columns. Reduce X by PCA first, or call "
                "its compute() if it fits in memory."
            )
        return cls(parts.take(np.arange(n))[0], Targets.read(y, n, target))

    def random_rows(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Up to `count` positions, of so few groups that they show how alike a group's rows are."""
        if self.groups is None or len(self.groups) <= count:
            return rng.choice(len(self.X), min(len(self.X), count), replace=False)
        sizes = np.bincount(self.groups)
        order = rng.permutation(len(sizes))
        enough = np.searchsorted(np.minimum(sizes[order], _ROWS_PER_GROUP).cumsum(), count) + 1
        return rng.choice(np.flatnonzero(np.isin(self.groups, order[:enough])), count, False)

    def sum(self, function: Callable[..., Any], *others: np.ndarray) -> Any:
        """Add up ``function(X, columns of the targets, *others)`` over the parts, in one pass."""
        if isinstance(self.X, np.ndarray):
            return function(self.X, self.targets.columns, *others)
        return self.X.sum(*self._visit(function), *others)

    def hold_and_sum(self, rows: np.ndarray, function: Callable[..., Any]) -> tuple[Any, Any]:
        """A function that gives any of these `rows` of X with no further pass, and the `sum`."""
        if isinstance(self.X, np.ndarray):
            return self.X.__getitem__, self.sum(function)
        rows = np.unique(rows)
        taken, total = self.X.take_and_sum(rows, *self._visit(function))
        held = _clipped(taken[0], self.limits)
        return lambda some: held[np.searchsorted(rows, some)], total

    def _visit(self, function: Callable[..., Any]) -> tuple[Callable[..., Any], Any]:
        """What to call on each part of X, and the response to give it."""
        if self.lazy_y is None:
            return partial(_visited, function, self.limits, np.asarray), self.targets.columns
        encode = self.targets.take(np.arange(0)).encode
        return partial(_visited, function, self.limits, encode), self.lazy_y

    def ranges(self) -> np.ndarray:
        """Each column's range, which takes a pass."""
        extremes = self.sum(lambda X, Y: [X.min(axis=0), X.max(axis=0)])
        return np.ptp(np.array(extremes, np.float64), axis=0)

    def winsorized(self, sample: np.ndarray, deviations: np.ndarray) -> "Table":
        """This table with its outlying cells clipped, given a random `sample` of its rows."""
        if not self.winsorize:
            return self
        if isinstance(self.X, np.ndarray):
            X, clipping = winsorized(self.X, winsorize=True)
            return self if X is self.X else replace(self, X=X, n_clipped=clipping.counts)
        n, p = self.X.shape
        limits = np.repeat([[-np.inf], [np.inf]], p, axis=1).astype(self.X.dtype)
        suspects, step = _may_have_outliers(sample, deviations), max(1, MAX_HELD_ENTRIES // (2 * n))
        counts = np.zeros(p, int)
        for start in range(0, len(suspects), step):
            columns = suspects[start : start + step]
            values = np.concatenate(self.X.sum(partial(_columns, columns)))
            clipped, clipping = winsorized(values, winsorize=True)
            if clipped is not values:
                limits[:, columns] = clipped.min(axis=0), clipped.max(axis=0)
                counts[columns] = clipping.counts
        return replace(self, limits=limits, n_clipped=counts) if counts.any() else self


def _may_have_outliers(sample: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """The columns whose `deviations` the bulk of a random `sample` does not account for."""
    low, high = np.transpose(
        [np.quantile(np.unique(column), [0.05, 0.95], method="nearest") for column in sample.T]
    )
    bulk = np.clip(sample, 2 * low - high, 2 * high - low)
    return np.flatnonzero(deviations > SPREAD_RATIO * bulk.std(axis=0, dtype=np.float64))


def _gathered(parts: Partitions, y: Any) -> Any:
    """A Dask response in memory. Text travels as codes, and each label is then stored once."""
    pieces = parts.gather(_compact, y)
    pieces = [piece for piece in pieces if len(piece)] or pieces
    if not isinstance(pieces[0], pd.Categorical):
        return joined(pieces)
    labels = np.concatenate([np.asarray(piece) for piece in pieces])
    return pd.Categorical(labels) if isinstance(y.dtype, pd.CategoricalDtype) else labels


def _compact(y: Any) -> Any:
    if isinstance(y, pd.Series):
        return pd.Categorical(y) if y.dtype.kind == "O" else np.asarray(y)
    return y.reset_index(drop=True) if isinstance(y, pd.DataFrame) else y


def _visited(
    function: Callable[..., Any], limits: Any, encode: Any, X: np.ndarray, y: Any, *others: Any
) -> Any:
    return function(_clipped(X, limits), encode(y), *others)


def _clipped(X: np.ndarray, limits: np.ndarray | None) -> np.ndarray:
    return X if limits is None else np.clip(X, limits[0], limits[1])


def _columns(columns: np.ndarray, X: np.ndarray) -> list[np.ndarray]:
    return [X[:, columns]]
