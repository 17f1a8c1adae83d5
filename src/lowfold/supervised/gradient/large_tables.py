"""A table that is read part by part: a sample of it to search on, and sums over the rest."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lowfold.arrays import beside, take, to_host
from lowfold.model_selection.groups import read_groups
from lowfold.numerics import Array
from lowfold.numerics.moments import Moments, moments
from lowfold.numerics.sampling import generator
from lowfold.partitions import Partitions, is_partitioned, is_small, max_sample_rows, sample_rows
from lowfold.partitions.limits import MAX_SMALL_COLUMNS
from lowfold.preprocessing.indicators import is_lazy_with_labels
from lowfold.preprocessing.outliers import Clipping
from lowfold.supervised.index_model.training import MAX_SAMPLE_ROWS
from lowfold.validation import (
    MAX_COLLECTED_BYTES,
    check_labels,
    check_numbers,
    in_memory,
    paired_in_memory,
    require_target,
    target_type,
)

_MAX_CLASSES = 1000
# The most rows that are added to a table's sample for each rare indicator that it lacks.
_ADDED_ROWS = 100
# A column has outliers if its standard deviation is this many times that of the winsorized sample.
_OUTLIER_SPREAD = 1.5


@dataclass(frozen=True)
class Sample:
    """Rows in memory. If they are not all there are, the `table` and its columns' `moments` too."""

    X: Any
    y: Any
    groups: Any = None
    table: Partitions | None = None
    moments: Moments | None = None

    @classmethod
    def of(cls, X: Any, y: Any, groups: Any, target: str | None, random_state: Any) -> "Sample":
        """Draw rows by position, in one pass. The `target` is None for a space's points."""
        if is_lazy_with_labels(X):
            return cls(*paired_in_memory(X, y, groups))
        if not is_partitioned(X):
            return cls(X, in_memory(y), groups)
        require_target(y)
        table = Partitions(X)
        n, p = table.shape
        if p > MAX_SMALL_COLUMNS and 8 * n * p > MAX_COLLECTED_BYTES:
            raise ValueError(
                f"X is {n:,} × {p:,}, or {8e-9 * n * p:,.0f} GB, but gradients are learned part by "
                f"part for at most {MAX_SMALL_COLUMNS:,} columns. Reduce the columns first, "
                "for example with PCA, or pass a sample of the rows."
            )
        groups = read_groups(table.collected(groups), n)
        if p > MAX_SMALL_COLUMNS or (n <= MAX_SAMPLE_ROWS and is_small(n, p)):
            rows, responses = table.take(np.arange(n), y)
            return cls(_named(rows, table), responses, groups)
        size = min(MAX_SAMPLE_ROWS, max_sample_rows(p))
        chosen = np.sort(sample_rows(n, size, generator(random_state)))
        (rows, responses), (total, firsts) = table.take_and_sum(chosen, partial(_survey, target), y)
        missed = np.flatnonzero((np.ptp(rows, axis=0) == 0) & (total.scatter > 0))
        if len(missed):  # indicators so rare that the sample has none: two more passes fetch some
            odd = table.sum(partial(RareRows.of, missed, rows[0, missed]))
            added = np.concatenate([own[: size // len(missed)] for own in odd.positions])
            chosen = np.union1d(chosen, added)
            rows, responses = table.take(chosen, y)
        if firsts is not None and (target == "classes" or target_type(responses) == "classes"):
            rows, responses = firsts.added_to(rows, responses, target)
        if groups is not None:  # the row of a class that the draw missed stands alone
            groups = np.append(groups[chosen], n + np.arange(len(rows) - len(chosen)))
        return cls(_named(rows, table), responses, groups, table, total)

    def clipping(self, own: Clipping, clipped: np.ndarray, winsorize: bool) -> Clipping:
        """The account for all the rows, given that for the sample, which became `clipped`.

        Outliers that the sample missed are as far out as those that it clipped, and are counted.
        """
        if self.table is None or self.moments is None:
            return own
        sampled, counts = moments(clipped, diagonal=True), own.counts.copy()
        has_outliers = self.moments.covariance() > _OUTLIER_SPREAD**2 * sampled.covariance()
        if winsorize and len(columns := np.flatnonzero(has_outliers | (own.counts > 0))):
            low, high = clipped[:, columns].min(axis=0), clipped[:, columns].max(axis=0)
            slack = (high - low) * (own.counts[columns] == 0)
            counts[columns] = self.table.sum(partial(_n_beyond, columns, low - slack, high + slack))
        return Clipping(counts, self.moments.mean - sampled.mean)


@dataclass(frozen=True)
class _FirstRows:
    """The first row of each class, so that one too rare for the sample is still known."""

    X: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, X: Array, labels: np.ndarray) -> "_FirstRows":
        rows = np.flatnonzero(~pd.Series(labels).duplicated())[: _MAX_CLASSES + 1]
        return cls(to_host(take(X, rows)), labels[rows])

    def __add__(self, later: "_FirstRows") -> "_FirstRows":
        return self.of(np.vstack([self.X, later.X]), np.concatenate([self.labels, later.labels]))

    def added_to(self, X: np.ndarray, y: Any, target: str | None) -> tuple[np.ndarray, Any]:
        """The sample, with a row of each class that it lacks."""
        is_categorical = any(map(pd.CategoricalDtype.is_dtype, pd.DataFrame(y).dtypes))
        is_declared = is_categorical or target == "classes" or self.labels.dtype.kind not in "iuf"
        if is_declared and len(self.labels) > _MAX_CLASSES:
            raise ValueError(
                f"y has over {_MAX_CLASSES:,} distinct labels, too many to be classes. If it is "
                "continuous, convert it to numbers and fit a regression."
            )
        known = np.asarray(y).ravel()
        is_new = ~pd.Series(self.labels).isin(pd.unique(known)).to_numpy()
        if not is_new.any():
            return X, y
        labels = np.concatenate([known, self.labels[is_new]])
        X = np.vstack([X, self.X[is_new]])
        return X, pd.Series(labels, dtype="category") if is_categorical else labels


def _survey(target: str | None, X: Array, y: Any) -> tuple[Moments, _FirstRows | None]:
    """Check one part of y, and give what the sample cannot tell about the part."""
    total = moments(X, diagonal=True).on_host()
    if target is None:
        return total, None
    values = np.asarray(to_host(y))
    if target == "continuous" or values.size > len(values):
        check_numbers(to_host(y), len(values))
        return total, None
    if values.dtype.kind == "f":
        check_numbers(values, len(values))
    elif pd.isna(values).any():
        check_labels(values, len(values))
    return total, _FirstRows.of(X, values.ravel())


def _n_beyond(columns: np.ndarray, low: np.ndarray, high: np.ndarray, X: Array) -> np.ndarray:
    cells = to_host(take(X, columns, axis=1))
    return np.count_nonzero((cells < low) | (cells > high), axis=0)


def _named(rows: np.ndarray, table: Partitions) -> Any:
    return rows if table.names is None else pd.DataFrame(rows, columns=table.names, copy=False)


@dataclass(frozen=True)
class RareRows:
    """For some columns, the first positions among `n_rows` at which each is not as usual."""

    n_rows: int
    positions: list[np.ndarray]

    @classmethod
    def of(cls, columns: np.ndarray, usual: np.ndarray, X: Array) -> "RareRows":
        is_odd = to_host(take(X, columns, axis=1) != beside(usual, X))
        return cls(len(is_odd), [np.flatnonzero(odd)[:_ADDED_ROWS] for odd in is_odd.T])

    def __add__(self, later: "RareRows") -> "RareRows":
        pairs = zip(self.positions, later.positions, strict=True)
        positions = [np.append(own, self.n_rows + more)[:_ADDED_ROWS] for own, more in pairs]
        return RareRows(self.n_rows + later.n_rows, positions)
