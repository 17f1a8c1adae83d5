"""The training rows of an inverse regression, and the first pass over them.

A table that `is_tall` is known by sums and a random sample, and any other by all its rows. That
depends on its shape alone, so the fit is the same wherever the table is stored.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from lowfold.arrays import is_lazy
from lowfold.model_selection.clustering import Clustering, design_effect
from lowfold.model_selection.groups import read_groups
from lowfold.numerics.coordinates import (
    MAX_SHORTER_SIDE,
    PrincipalCoordinates,
    Scaling,
    require_short_side,
)
from lowfold.numerics.moments import Moments, moments
from lowfold.numerics.parallel import row_chunks, thread_map
from lowfold.numerics.sampling import generator
from lowfold.partitions import Partitions, is_small, is_streamed, limits, sample_rows
from lowfold.preprocessing.duplicates import Duplicates, count_values, row_hashes
from lowfold.preprocessing.indicators import is_lazy_with_labels
from lowfold.preprocessing.outliers import CELL_TAIL, Clipping, central_range, winsorized
from lowfold.preprocessing.shuffle import Shuffle
from lowfold.spaces import Space
from lowfold.supervised.inverse.rare_columns import without_rare_columns
from lowfold.supervised.inverse.slices import Slicing
from lowfold.supervised.inverse.targets import ClusteredTarget, read_targets
from lowfold.supervised.inverse.whitening import PLENTY, range_coordinates
from lowfold.validation import check_choice, paired_in_memory

# Held-out errors, and the tests for clustered rows, use at most this many rows.
VALIDATION_ROWS = 20_000
# A column is suspected of outliers if its standard deviation is this many times that of a sample.
_SPREAD_RATIO = 1.5

# From some rows of X and of the target's columns to sums that add across sets of rows.
Statistic = Callable[[np.ndarray, np.ndarray], Any]


def is_tall(n_rows: int, n_columns: int) -> bool:
    """Whether a table is large, and its covariance matrix both affordable and well estimated."""
    is_narrow = n_rows >= PLENTY * n_columns and n_columns <= MAX_SHORTER_SIDE
    return is_narrow and not is_small(n_rows, n_columns)


@dataclass(frozen=True)
class Table:
    """Checked rows and their target. Unless the table `is_tall`, `X` is held in memory.

    A `lazy_y` is read again where the partitions are, which spares sending them the `targets`.
    Copies share the cache, so `X` is replaced only before any `total`, or before a `first_pass`.
    """

    X: Partitions
    targets: ClusteredTarget
    groups: np.ndarray | None = None
    is_tall: bool = False
    lazy_y: Any = None
    _cache: dict[Any, Any] = field(default_factory=dict)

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
        needs_rows: bool = False,
    ) -> "Table":
        """Check the arguments of `fit`, and have the estimator record the columns."""
        check_choice("winsorize", winsorize, [True, False])
        if needs_rows or space is not None or not is_streamed(X) or is_lazy_with_labels(X):
            X, y, groups = paired_in_memory(X, y, groups)
        parts = Partitions.recorded(estimator, X)
        lazy_y = y if is_lazy(y) or (parts.is_lazy and is_streamed(y)) else None
        y, groups = parts.collected(y), read_groups(parts.collected(groups), len(parts))
        tall = not needs_rows and is_tall(*parts.shape)
        if tall and space is None:
            return cls(parts, ClusteredTarget.read(y, len(parts), target), groups, tall, lazy_y)
        X = parts.whole()
        targets = read_targets(X, y, target, space, groups, winsorize)
        return cls(Partitions.held(X), targets, groups, tall)

    def cached(self, key: Any, make: Callable[[], Any]) -> Any:
        """The result of `make`, which is called only the first time that `key` is seen."""
        if key not in self._cache:
            self._cache[key] = make()
        return self._cache[key]

    def slicing(self, n_slices: int) -> Slicing:
        return self.cached(n_slices, lambda: Slicing.of(self.targets, n_slices))

    def with_target(self) -> Statistic:
        """The statistic that gives the `joint_moments` of X and the centred target."""
        return self.cached("joint", lambda: partial(joint_moments, self.targets.centring()))

    def coordinates(self, *, by_range: bool = False) -> PrincipalCoordinates:
        """Principal coordinates of the columns, divided by their deviations or their ranges."""
        (n, p), dtype = self.X.shape, self.X.dtype
        require_short_side(n, p)
        if not by_range and p > n:
            return PrincipalCoordinates.of(self.X.whole(), standardise=True)
        if not by_range:
            return PrincipalCoordinates.of_moments(self.total(_moments), dtype, standardise=True)
        ranges = np.ptp(np.array(self.X.sum(_extremes), np.float64), axis=0)
        return range_coordinates(self.X.whole() if p > n else self.total(_moments), ranges, dtype)

    def total(self, statistic: Statistic) -> Any:
        """The `sum` of a statistic, which takes a pass only the first time."""
        return self.cached(statistic, lambda: self.sum(statistic))

    def sum(self, function: Callable[..., Any], *others: np.ndarray | None) -> Any:
        """Add up ``function(X, columns of the targets, *others)`` over the parts, in one pass."""
        return self.X.sum(*self._visit(function), *others)

    def first_pass(self, rows: np.ndarray, statistic: Statistic) -> tuple[Any, Moments]:
        """Hold these `rows` of X, and take its moments and the `total` of the `statistic`."""
        held, sums = self.X.hold_and_sum(rows, *self._visit(partial(_with_moments, statistic)))
        self._cache[_moments], self._cache[statistic] = sums
        return held, sums[0]

    def _visit(self, function: Callable[..., Any]) -> tuple[Callable[..., Any], Any]:
        """What to call on each part of X, and the response to give it."""
        if self.lazy_y is None:
            return function, self.targets.columns
        return partial(_encoded, function, self.targets.take(np.arange(0)).encode), self.lazy_y


@dataclass(frozen=True)
class Survey:
    """A winsorized `table`, with what its first pass found.

    Attributes
    ----------
    held
        Gives the rows of X in `order` when it is indexed, with no further pass.
    order : ndarray
        A random sample of a tall table, or all the rows of another. The first `n_drawn` are
        distinct and in a random order, and the rest are their duplicates.
    is_distinct : ndarray or None
        Marks one row of each set of duplicates in the whole table. None if there are none.
    """

    table: Table
    clipping: Clipping
    held: Any
    order: np.ndarray
    n_drawn: int
    is_distinct: np.ndarray | None

    @classmethod
    def of_rows(
        cls, table: Table, rng: np.random.Generator, *, winsorize: bool, drop_rare: bool = False
    ) -> "Survey":
        """Examine every row, and put them in an order that does not depend on the given one."""
        X, clipping = winsorized(table.X.whole(), winsorize)
        if drop_rare:
            X, n_odd = without_rare_columns(X, table.targets.numbers)
            clipping = replace(clipping, counts=np.maximum(clipping.counts, n_odd))
        n = len(X)
        shuffle = Shuffle.of(X, table.targets.key(), rng)
        is_distinct = None if shuffle.n_distinct == n else shuffle.originals == np.arange(n)
        table = _clustered(replace(table, X=Partitions.held(X)), X, slice(None))
        return cls(table, clipping, X, shuffle.order, shuffle.n_distinct, is_distinct)

    @classmethod
    def of_sums(
        cls,
        table: Table,
        rng: np.random.Generator,
        statistic: Statistic,
        count: int | None = None,
        *,
        winsorize: bool,
    ) -> "Survey":
        """Add up the `statistic` and draw `count` rows, by default `VALIDATION_ROWS`.

        That is one pass. Signs of outlying cells in the `spot_rows` take two more, and a search
        for duplicate rows takes one.
        """
        n, p = table.X.shape
        count = VALIDATION_ROWS if count is None else count
        rows, spots = sample_rows(n, count, rng, table.groups), spot_rows(n)
        wanted, clipping = np.concatenate([spots, rows]), Clipping.none(p)
        held, total = table.first_pass(wanted, statistic)
        deviations = Scaling.of(total, table.X.dtype, standardise=True).deviations
        if winsorize and len(suspects := suspected_columns(held[spots], deviations)):
            X, counts = _winsorized(table.X, suspects)
            if counts.any():
                table, mean = replace(table, X=X), total.mean
                held, total = table.first_pass(wanted, statistic)
                clipping = Clipping(counts, mean - total.mean)
        is_distinct, n_drawn = None, len(rows)
        if n <= limits.MAX_SMALL_ROWS or _shuffle(table, held, spots).n_distinct < len(spots):
            is_distinct = _distinct_mask(table)
        table = _clustered(table, held, rows)
        if is_distinct is not None and len(rows):
            is_first = _shuffle(table, held, rows).originals == np.arange(len(rows))
            rows, n_drawn = np.append(rows[is_first], rows[~is_first]), int(is_first.sum())
        return cls(table, clipping, held, rows, n_drawn, is_distinct)

    @property
    def n_distinct(self) -> int:
        return len(self.table.X) if self.is_distinct is None else int(self.is_distinct.sum())

    @property
    def effective_size(self) -> float:
        """The effective sample size, given the duplicates and the clustering."""
        effect = design_effect(self.table.targets.clustering)
        return min(self.n_distinct, len(self.table.X) / effect)

    def drawn(self, count: int | None = None) -> np.ndarray:
        """The positions of up to `count` distinct rows, by default `VALIDATION_ROWS`."""
        return self.order[: min(count or VALIDATION_ROWS, self.n_drawn)]


def joint_moments(
    functions: Callable[[np.ndarray], np.ndarray], X: np.ndarray, Y: np.ndarray
) -> Moments:
    """The moments of [X, functions(Y)], which is never held whole."""

    def of_chunk(rows: slice) -> Moments:
        return Moments.of(np.hstack([X[rows], functions(Y[rows])]))

    return reduce(add, thread_map(of_chunk, row_chunks(len(X), X.shape[1], min_rows=2048)))


def block(joint: Moments, columns: slice) -> Moments:
    """The moments of some of the columns."""
    return Moments(joint.weight, joint.mean[columns], joint.scatter[columns, columns])


def spot_rows(n_rows: int) -> np.ndarray:
    """10 √n random rows, in order. If every row has a duplicate, about 50 pairs are among them."""
    return np.sort(sample_rows(n_rows, int(10 * np.sqrt(n_rows)), generator(0)))


def suspected_columns(sample: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """The columns that may hold outliers, given a random `sample` and the table's `deviations`.

    Whether the outliers were drawn or not, the winsorized sample's spread falls far short.
    """
    spreads = []
    for column in np.ascontiguousarray(sample.T):
        low, high = central_range(np.unique(column), CELL_TAIL)
        spreads.append(np.clip(column, 2 * low - high, 2 * high - low).std(dtype=np.float64))
    return np.flatnonzero(deviations > _SPREAD_RATIO * np.array(spreads))


def _winsorized(X: Partitions, suspects: np.ndarray) -> tuple[Partitions, np.ndarray]:
    """`X` with the `suspects` winsorized, and each column's count of clipped cells.

    The exact bounds need whole columns, so each pass gathers as many as fit in a small table.
    """
    n, p = X.shape
    low, high = np.full(p, -np.inf, X.dtype), np.full(p, np.inf, X.dtype)
    counts, step = np.zeros(p, int), max(1, limits.MAX_SMALL_ENTRIES // (2 * n))
    for start in range(0, len(suspects), step):
        columns = suspects[start : start + step]
        clipped, clipping = winsorized(np.concatenate(X.sum(partial(_columns, columns))), True)
        low[columns], high[columns] = clipped.min(axis=0), clipped.max(axis=0)
        counts[columns] = clipping.counts
    return X.map(partial(np.clip, a_min=low, a_max=high)) if counts.any() else X, counts


def _distinct_mask(table: Table) -> np.ndarray | None:
    """One row of each set of duplicates. Without ties in y, or in a column of X, there are none."""
    n, key = len(table.X), table.targets.key()
    if count_values(key) == n or (table.X.is_held and count_values(table.X.whole()[:, 0]) == n):
        return None
    duplicates = Duplicates.among(np.concatenate(table.sum(_hashes)), key)
    return None if duplicates is None else duplicates.is_original


def _clustered(table: Table, held: Any, rows: np.ndarray | slice) -> Table:
    """The table with the clustering of its groups, as these `rows` show it."""
    if table.groups is None:
        return table
    clustering = Clustering.of(table.groups, held[rows], table.targets.take(rows).numbers(), rows)
    return replace(table, targets=replace(table.targets, clustering=clustering))


def _shuffle(table: Table, held: Any, rows: np.ndarray) -> Shuffle:
    return Shuffle.of(held[rows], table.targets.take(rows).key(), generator(0))


def _moments(X: np.ndarray, Y: np.ndarray) -> Moments:
    return moments(X)


def _extremes(X: np.ndarray) -> list[np.ndarray]:
    return [X.min(axis=0), X.max(axis=0)]


def _with_moments(statistic: Statistic, X: np.ndarray, Y: np.ndarray) -> tuple[Moments, Any]:
    sums = statistic(X, Y)
    # Joint moments already hold those of X.
    return block(sums, slice(X.shape[1])) if isinstance(sums, Moments) else moments(X), sums


def _encoded(function: Callable[..., Any], encode: Any, X: np.ndarray, y: Any, *others: Any) -> Any:
    return function(X, encode(y), *others)


def _columns(columns: np.ndarray, X: np.ndarray) -> list[np.ndarray]:
    return [X[:, columns]]


def _hashes(X: np.ndarray, Y: np.ndarray) -> list[np.ndarray]:
    return [row_hashes(X)]
