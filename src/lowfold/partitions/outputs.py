"""Outputs that have a row for each row of X, made a part at a time."""

import warnings
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from lowfold.arrays import delayed_parts, is_lazy, whole_rows
from lowfold.partitions.eager import part_rows, release, rows_between
from lowfold.partitions.lazy import on_one_thread
from lowfold.partitions.limits import is_streamed
from lowfold.validation import MatrixTable, fitted_columns, is_large_sparse

Method = TypeVar("Method", bound=Callable[..., Any])


def by_rows(method: Method) -> Method:
    """Let a method from rows to an array take a Dask collection lazily, and stream a memory map.

    A Dask array gives a Dask array. A Dask frame gives a frame or a series with the same index, or
    an array if each row's output has several axes. Nothing is computed until it is asked for.
    A large sparse table is taken a part at a time.
    """

    @wraps(method)
    def wrapper(self: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        # Scores are a sparse product, but any other output may need its rows dense.
        is_product = method.__name__ == "transform" and hasattr(self, "components_")
        if not (is_streamed(X) or (is_large_sparse(X) and not is_product)):
            return method(self, X, *arguments, **options)
        check_is_fitted(self)
        # A fit replaces its attributes, so a refit cannot reach the copy that lazy tasks hold.
        output = _Output(copy(self), method, arguments, options)
        names = self.get_feature_names_out() if method.__name__ == "transform" else None
        if method.__name__ == "inverse_transform":
            names = fitted_columns(self)
        result = _lazy(output, X, names) if is_lazy(X) else _streamed(output, X)
        if not output.n_results:
            return result
        columns = range(output.n_results)
        return tuple(result[i] if hasattr(result, "iloc") else result[..., i] for i in columns)

    return cast(Method, wrapper)


class _Output:
    def __init__(self, estimator: Any, method: Any, arguments: Any, options: Any) -> None:
        self._call = partial(method, estimator)
        self._arguments, self._options = arguments, options
        self.n_results = 0

    def __call__(self, part: Any) -> np.ndarray:
        result = self._call(part, *self._arguments, **self._options)
        if not isinstance(result, tuple):
            return np.asarray(result)
        # Several results, such as means and deviations, travel side by side.
        self.n_results = len(result)
        return np.stack(result, axis=-1)

    def of_task(self, example: np.ndarray, part: Any) -> np.ndarray:
        return on_one_thread(self, part) if part.shape[0] else example


def _lazy(output: _Output, X: Any, names: Any) -> Any:
    example = _example(output, X)[:0]
    if hasattr(X, "chunks") or example.ndim > 2:
        return _lazy_array(output, X, example)
    labelled = partial(_labelled, output, example, names)
    return X.map_partitions(labelled, meta=labelled(X._meta))


def _example(output: _Output, X: Any) -> np.ndarray:
    """The output for one row, which shows its shape and type."""
    made_up = np.zeros((1, *X.shape[1:])) if hasattr(X, "chunks") else X._meta_nonempty.head(1)
    try:
        with warnings.catch_warnings(action="ignore"):
            return output(made_up)
    except ValueError:  # a made-up row may be out of range, or hold a label that was never seen
        return output(_first_row(X))


def _first_row(X: Any) -> Any:
    from dask import delayed

    is_array = hasattr(X, "chunks")
    for part in whole_rows(X).to_delayed().ravel() if is_array else X.to_delayed():
        row = delayed(rows_between)(part, slice(1)).compute()
        if row.shape[0]:
            return row
    raise ValueError("X has no rows (n_samples=0). Check the filter that made it.")


def _lazy_array(output: _Output, X: Any, example: np.ndarray) -> Any:
    import dask.array as da
    from dask import delayed

    task = partial(output.of_task, example)
    if hasattr(X, "chunks"):
        X = whole_rows(X)
        axes = {"drop_axis": list(range(1, X.ndim)), "new_axis": list(range(1, example.ndim))}
        chunks = (X.chunks[0], *((size,) for size in example.shape[1:]))
        return X.map_blocks(task, chunks=chunks, meta=example, **axes)
    shape = (np.nan, *example.shape[1:])
    parts = delayed_parts(X)
    return da.concatenate(
        [da.from_delayed(delayed(task)(part), shape, meta=example) for part in parts]
    )


def _labelled(output: _Output, example: np.ndarray, names: Any, part: pd.DataFrame) -> Any:
    values = output.of_task(example, part)
    if values.ndim == 1:
        return pd.Series(values, part.index)
    return pd.DataFrame(values, part.index, names)


def _streamed(output: _Output, X: Any) -> np.ndarray:
    is_map = isinstance(X, np.memmap)
    X = X if is_map else replace(MatrixTable.of(X).in_rows(), streams=False)
    example = output(np.asarray(X[:1]) if is_map else X[:1])
    result = np.empty((len(X), *example.shape[1:]), example.dtype)
    for rows in part_rows(X):
        try:
            result[rows] = output(np.asarray(X[rows]) if is_map else X[rows])
        except ValueError as error:
            if not rows.start:
                raise
            raise ValueError(f"Among the rows from {rows.start} on: " + str(error)) from error
        release(X)
    return result
