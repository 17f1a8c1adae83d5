"""A table of numbers that is visited part by part, and never held whole."""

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
from lowfold.validation import check_features, check_part, column_names


def is_partitioned(X: Any) -> bool:
    """Whether `X` is a Dask collection, a large memory map or a device's array."""
    return is_lazy(X) or is_on_device(X) or eager.is_large_map(X)


class Partitions:
    """The rows of a table for which `is_partitioned` holds.

    Each call of `sum` or `take` is one pass over the table. So is `len` for a Dask frame, unless
    another pass came first. The rows of a `stack` may have any shape, and are summed `raw` only.
    """

    def __init__(self, X: Any, *, stack: bool = False) -> None:
        self.is_lazy = is_lazy(X)
        self._source = lazy.Source(X) if self.is_lazy else eager.Source(X, stack)
        if stack:
            return
        self.names = column_names(X)
        if self.names is None and len(X.shape) != 2:
            raise ValueError(
                f"Expected a 2D table, but X has shape {tuple(X.shape)}. Reshape your data to one "
                "row for each observation."
            )
        self.n_columns = X.shape[1]
        self.dtype = _float_type(X)

    @classmethod
    def recorded(cls, estimator: BaseEstimator, X: Any, *, reset: bool = True) -> "Partitions":
        """The partitions of `X`, whose columns the estimator records, as `check_features` does."""
        table = cls(X)
        row = np.zeros((1, table.n_columns))
        named = row if table.names is None else pd.DataFrame(row, columns=table.names)
        check_features(estimator, named, reset=reset)
        return table

    def __len__(self) -> int:
        return sum(self._source.counted())

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.n_columns

    def sum(self, function: Callable[..., Any], *others: Any, raw: bool = False) -> Any:
        """Add up ``function(part, *parts_of_others)`` over the parts that have rows.

        A part is a finite float matrix, which on a device stays there. With `raw` it comes as it is
        stored, unchecked. `others` have an entry for each row, in memory or not, or are None.
        Results merge by ``+``, and tuples of them entry by entry, in an order that does not depend
        on the workers. So lists concatenate: return ``[y]`` to gather y.
        """
        names = None if raw else self.names
        return self._sum(partial(_without_start, function, names, raw), others, raw)

    def take(self, rows: np.ndarray, *others: Any, raw: bool = False) -> tuple[Any, ...]:
        """These increasing `rows` of the table, and of each of `others`, in memory."""
        return self.take_and_sum(rows, None, *others, raw=raw)[0]

    def take_and_sum(
        self, rows: np.ndarray, function: Callable[..., Any] | None, *others: Any, raw: bool = False
    ) -> tuple[tuple[Any, ...], Any]:
        """`take` and `sum` in a single pass."""
        self._source.counted()
        pieces, total = self._sum(partial(_sampled, rows, function, self.names, raw), others, raw)
        return tuple(joined(piece) for piece in pieces), total

    def gather(self, function: Callable[[Any], Any], other: Any) -> list[Any]:
        """``function(part)``, of the same length, for each part of a Dask collection of these rows.

        The table itself is not read, and a frame learns its lengths without a pass. Later passes
        raise `UnstableRowsError` if the rows no longer come in this order.
        """
        source = self._source if isinstance(self._source, lazy.Source) else lazy.Source(other)
        return source.gather(function, other)

    def collected(self, other: Any) -> Any:
        """`in_memory` for whatever has an entry for each row, in the order of later passes."""
        if not is_lazy(other):
            return to_host(other)
        pieces = self.gather(copy, other)
        return joined([piece for piece in pieces if len(piece)] or pieces)

    def _sum(self, visit: Callable[..., Any], others: tuple[Any, ...], raw: bool = False) -> Any:
        lengths, total = self._source.sum(partial(_visited, visit, raw), _merged, others)
        self._source.lengths = lengths
        if total is None:
            raise ValueError("X has no rows (n_samples=0). Check the filter that made it.")
        return total


def joined(pieces: list[Any]) -> Any:
    """Consecutive rows of arrays, frames or series as one. Nones give None."""
    if pieces[0] is None:
        return None
    if isinstance(pieces[0], pd.DataFrame | pd.Series):
        return pd.concat(pieces, ignore_index=True)
    return np.concatenate([to_host(piece) for piece in pieces])


def _float_type(X: Any) -> np.dtype:
    """The type in which `check_features` would hold the table."""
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


def _without_start(
    function: Callable[..., Any], names: Any, raw: bool, start: int, part: Any, *others: Any
) -> Any:
    return function(part if raw else check_part(part, names, start), *others)


def _sampled(
    rows: np.ndarray, function: Any, names: Any, raw: bool, start: int, part: Any, *others: Any
) -> tuple[Any, Any]:
    part = part if raw else check_part(part, names, start)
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
