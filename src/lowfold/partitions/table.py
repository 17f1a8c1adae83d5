"""A table as a source of sums and samples, which visits its rows part by part."""

from collections.abc import Callable
from copy import copy
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from array_api_compat import array_namespace
from sklearn.base import BaseEstimator

from lowfold.arrays import beside, is_lazy, is_on_device, to_host
from lowfold.partitions import eager, lazy
from lowfold.partitions.limits import is_partitioned
from lowfold.partitions.sampling import HeldRows
from lowfold.validation import (
    MAX_COLLECTED_BYTES,
    check_features,
    check_part,
    column_names,
    fitted_columns,
    in_fitted_order,
)


class Partitions:
    """The rows of an array, a frame, a memory map, a Dask collection or a device's array.

    Each call of `sum` or `take` is one pass over the table. So is `len` for a Dask frame, unless
    another pass came first. The rows of a `stack` may have any shape, and are summed `raw` only.
    """

    def __init__(self, X: Any, *, stack: bool = False) -> None:
        self.is_lazy, self.is_held = is_lazy(X), False
        self._X, self._source = X, lazy.Source(X) if self.is_lazy else eager.Source(X, stack)
        self._steps: tuple[Callable[[Any], Any], ...] = ()
        if stack:
            return
        self.names = column_names(X)
        if self.names is None and len(X.shape) != 2:
            raise ValueError(
                f"Expected a 2D table, but X has shape {tuple(X.shape)}. Reshape your data to one "
                "row for each observation."
            )
        self.n_columns = X.shape[1]

    @classmethod
    def held(cls, X: Any, names: Any = None) -> "Partitions":
        """A float matrix that is in memory and has been checked, as a single part."""
        table = cls(X)
        table.is_held, table.names = True, names
        return table

    @classmethod
    def recorded(
        cls, estimator: BaseEstimator, X: Any, *, reset: bool = True, **checks: bool
    ) -> "Partitions":
        """Any `X`, whose columns the estimator records, or with ``reset=False`` has recorded.

        A table in memory passes through `check_features`, with these `checks`, and is `held`.
        """
        if not is_partitioned(X):
            matrix = check_features(estimator, X, reset=reset, **checks)
            return cls.held(matrix, fitted_columns(estimator))
        table = cls(X if reset else in_fitted_order(estimator, X))
        row = np.zeros((1, table.n_columns))
        named = row if table.names is None else pd.DataFrame(row, columns=table.names)
        check_features(estimator, named, reset=reset)
        return table

    def __len__(self) -> int:
        return sum(self._source.counted())

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.n_columns

    @property
    def dtype(self) -> np.dtype:
        """The type in which `check_features` would hold the table."""
        return _float_type(self._X)

    @property
    def is_on_host(self) -> bool:
        """Whether this process's threads do the work, and not Dask's or a device's."""
        return not (self.is_lazy or is_on_device(self._X))

    def map(self, function: Callable[[Any], Any]) -> "Partitions":
        """The table with `function`, which keeps shape and type, applied to each checked part."""
        if self.is_held:
            return self.held(function(self._X), self.names)
        mapped = copy(self)
        mapped._steps = (*self._steps, function)
        return mapped

    def whole(self) -> Any:
        """All the rows as one checked float matrix, which on a device stays there."""
        if self.is_held:
            return self._X
        if not self.is_lazy:
            return self._reader(raw=False)(eager.rows_between(self._X, slice(None)), 0)
        n, p = self.shape
        if (size := n * p * self.dtype.itemsize) > MAX_COLLECTED_BYTES:
            raise ValueError(
                f"X is {n:,} × {p:,}, which is too wide to be fitted part by part, and at "
                f"{size / 1e9:,.0f} GB too large to collect. Keep fewer columns, or call "
                "X.compute() if it fits in memory."
            )
        return self.take(np.arange(n))[0].astype(self.dtype, copy=False)

    def sum(self, function: Callable[..., Any], *others: Any, raw: bool = False) -> Any:
        """Add up ``function(part, *parts_of_others)`` over the parts that have rows.

        A part is a finite float matrix, which on a device stays there. With `raw` it comes as it is
        stored, unchecked. `others` have an entry for each row, in memory or not, or are None.
        Results merge by ``+``, and tuples of them entry by entry, in an order that does not depend
        on the workers. So lists concatenate: return ``[y]`` to gather y.
        """
        if self.is_held:
            return function(self._X, *others)
        return self._sum(partial(_summed, self._reader(raw), function), others, raw)

    def take(self, rows: np.ndarray, *others: Any, raw: bool = False) -> tuple[Any, ...]:
        """These increasing `rows` of the table, and of each of `others`, in memory."""
        return self.take_and_sum(rows, None, *others, raw=raw)[0]

    def take_and_sum(
        self, rows: np.ndarray, function: Callable[..., Any] | None, *others: Any, raw: bool = False
    ) -> tuple[tuple[Any, ...], Any]:
        """`take` and `sum` in a single pass."""
        self._source.counted()
        pieces, total = self._sum(partial(_sampled, self._reader(raw), rows, function), others, raw)
        return tuple(_joined(piece) for piece in pieces), total

    def hold_and_sum(
        self, rows: np.ndarray, function: Callable[..., Any], *others: Any
    ) -> tuple[Any, Any]:
        """Something that gives any of these `rows` when indexed, and the `sum`, in one pass."""
        if self.is_held:
            return self._X, self.sum(function, *others)
        rows = np.unique(rows)
        taken, total = self.take_and_sum(rows, function, *others)
        return HeldRows(rows, taken[0], self.shape), total

    def collected(self, other: Any) -> Any:
        """`in_memory` for whatever has an entry for each row, in the order of later passes.

        The table itself is not read, and a frame learns its lengths without a pass. Later passes
        raise `UnstableRowsError` if the rows no longer come in this order.
        """
        if not is_lazy(other):
            return to_host(other)
        source = self._source if isinstance(self._source, lazy.Source) else lazy.Source(other)
        pieces = source.gather(_compact, other)
        pieces = [piece for piece in pieces if len(piece)] or pieces
        if not isinstance(pieces[0], pd.Categorical):
            return _joined(pieces)
        labels = np.concatenate([np.asarray(piece) for piece in pieces])
        return pd.Categorical(labels) if isinstance(other.dtype, pd.CategoricalDtype) else labels

    def _reader(self, raw: bool) -> Callable[[Any, int], Any]:
        """A map from a stored part, and the number of its first row, to what a pass sees of it."""
        return _as_stored if raw else partial(_checked, self.names, self._steps)

    def _sum(self, visit: Callable[..., Any], others: tuple[Any, ...], raw: bool = False) -> Any:
        lengths, total = self._source.sum(partial(_visited, visit, raw), _merged, others)
        self._source.lengths = lengths
        if total is None:
            raise ValueError("X has no rows (n_samples=0). Check the filter that made it.")
        return total


def _joined(pieces: list[Any]) -> Any:
    """Consecutive rows of arrays, frames or series as one. Nones give None."""
    if pieces[0] is None:
        return None
    if isinstance(pieces[0], pd.DataFrame | pd.Series):
        return pd.concat(pieces, ignore_index=True)
    return np.concatenate([to_host(piece) for piece in pieces])


def _compact(part: Any) -> Any:
    """A part without its index. Text travels as codes, and each label is then stored once."""
    if isinstance(part, pd.Series):
        return pd.Categorical(part) if part.dtype.kind == "O" else np.asarray(part)
    return part.reset_index(drop=True) if isinstance(part, pd.DataFrame) else part


def _float_type(X: Any) -> np.dtype:
    if is_on_device(X):
        is_single = X.dtype == array_namespace(X).float32
    else:
        stored = list(X.dtypes) if hasattr(X, "dtypes") else [X.dtype]
        is_plain = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in stored)
        is_single = is_plain and np.result_type(*stored) == np.float32
    return np.dtype(np.float32 if is_single else np.float64)


def _visited(
    visit: Callable[..., Any], raw: bool, number: int, start: int | None, part: Any, *others: Any
) -> tuple[list[int], Any]:
    """The part's length, in a list, and what `visit` makes of it."""
    length = part.shape[0]
    try:
        return [length], visit(start or 0, part, *others) if length else None
    except ValueError as error:
        # Only `check_part` counts rows from the start of the whole table.
        if not number or (start is not None and not raw and str(error).startswith("X contains")):
            raise
        place = "" if start is None else f", which starts at row {start}"
        raise ValueError(f"In partition {number}{place}: " + str(error)) from error


def _as_stored(part: Any, start: int) -> Any:
    return part


def _checked(names: Any, steps: tuple[Callable[[Any], Any], ...], part: Any, start: int) -> Any:
    part = check_part(part, names, start)
    for step in steps:
        part = step(part)
    return part


def _summed(read: Any, function: Any, start: int, part: Any, *others: Any) -> Any:
    return function(read(part, start), *others)


def _sampled(
    read: Any, rows: np.ndarray, function: Any, start: int, part: Any, *others: Any
) -> tuple[Any, Any]:
    part = read(part, start)
    inside = rows[slice(*np.searchsorted(rows, [start, start + part.shape[0]]))] - start
    pieces = tuple([_rows_of(table, inside)] for table in (part, *others))
    return pieces, None if function is None else function(part, *others)


def _rows_of(table: Any, rows: np.ndarray) -> Any:
    if is_on_device(table):
        return to_host(array_namespace(table).take(table, beside(rows, table), axis=0))
    return None if table is None else table.take(rows, axis=0)


def _merged(*results: Any) -> Any:
    def add(a: Any, b: Any) -> Any:
        if a is None or b is None:
            return b if a is None else a
        return tuple(map(add, a, b)) if type(a) is tuple else a + b

    return reduce(add, results)
