"""Keeping the rows of Dask collections paired, though each computation may order them anew.

A merge, a sort or a group-by moves rows between partitions in a *shuffle*. The order in which they
arrive depends on which task ends first, and on the plan that Dask makes for the columns that are
asked for. So a shuffle is run once, for all the columns, and its partitions are stored.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from lowfold.arrays import delayed_parts, is_lazy
from lowfold.paths import writing_to

Function = TypeVar("Function", bound=Callable[..., Any])

# The names that Dask gives to the tasks that end a shuffle.
_SHUFFLE = re.compile(r"(disk|task|simple|p2p)shuffle|hashjoinp2p")


class UnstableRowsError(ValueError):
    """A Dask collection gave its rows in another order than it did before."""


def keeps_rows_paired(function: Function) -> Function:
    """Give a function its Dask arguments `paired`. Its result must not refer to them."""

    @wraps(function)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        given = [*arguments, *options.values()]
        if not any(map(is_lazy, given)):
            return function(*arguments, **options)

        def call(store: bool) -> Any:
            with paired(given, store=store) as tables:
                named = dict(zip(options, tables[len(arguments) :], strict=True))
                return function(*tables[: len(arguments)], **named)

        try:
            return call(store=False)
        except UnstableRowsError:  # from the user's own tasks, which a graph does not show
            return call(store=True)

    return cast(Function, wrapper)


@contextmanager
def paired(values: Sequence[Any], *, store: bool = False) -> Iterator[list[Any]]:
    """The `values`, of which the Dask collections keep one order of rows until the block ends.

    Those that come from a shuffle, or with `store` all of them, are computed once. An error is
    raised if tables cannot be matched by position.
    """
    rows = [i for i, value in enumerate(values) if _has_rows(value)]
    lazy, result = [i for i in rows if is_lazy(values[i])], list(values)
    for i in rows[1:]:
        require_same_order(values[rows[0]], values[i])
    shuffles = {i: _shuffles(values[i]) for i in rows} if len(rows) > 1 else {}
    if not (store or any(shuffles.values())):
        yield result
        return
    import dask

    with TemporaryDirectory(prefix="lowfold-", dir=dask.config.get("temporary_directory")) as path:
        for i, stored in zip(lazy, _stored([values[i] for i in lazy], Path(path)), strict=True):
            result[i] = stored
        for i in rows[1:]:
            if shuffles[i] != shuffles[rows[0]]:
                _require_known_order([(result[j], bool(shuffles[j])) for j in (rows[0], i)])
        yield result


def require_same_order(X: Any, y: Any) -> None:
    """Raise an error if Dask seems to have sorted the rows of one of these, and not the other's."""
    for lazy, held in (X, y), (y, X):
        is_sorted = is_lazy(lazy) and getattr(lazy, "known_divisions", False)
        if not (is_sorted and isinstance(held, pd.Series | pd.DataFrame)):
            continue
        index, ends = held.index, [lazy.divisions[0], lazy.divisions[-1]]
        if not index.is_monotonic_increasing and all(end in index for end in ends):
            raise ValueError(
                "Rows are matched by position, but the Dask collection is sorted by its index and "
                f"the pandas {type(held).__name__} is not. Take both from one Dask frame, use "
                "from_pandas(..., sort=False), or call to_numpy() if the positions do agree."
            )


def _has_rows(value: Any) -> bool:
    return isinstance(value, list | tuple) or bool(getattr(value, "ndim", 0))


def _shuffles(table: Any) -> set[str]:
    """The names of the shuffles that the rows have been through, before Dask optimises them."""
    if not is_lazy(table):
        return set()
    names = {key[0] for key in table.__dask_graph__() if isinstance(key, tuple)}
    return set(filter(_SHUFFLE.search, map(str, names)))


def _require_known_order(tables: list[tuple[Any, bool]]) -> None:
    """Two tables that were not shuffled together match only if an index vouches for it."""
    indexes = [_index(table) for table, _ in tables]
    is_known = [index is not None and index.is_unique for index in indexes]
    if all(is_known) and indexes[0].equals(indexes[1]):
        return
    for (_, is_shuffled), index, is_unique in zip(tables, indexes, is_known, strict=True):
        if is_shuffled and not (is_unique and index.is_monotonic_increasing):
            raise ValueError(
                "Rows are matched by position, but Dask shuffles these tables apart, as it does "
                "in a merge, a sort or a group-by, and their rows may come in different orders. "
                "Pass columns of one Dask frame as they are, or persist() the frame before "
                "calling values, to_dask_array() or compute() on its columns."
            )


def _index(table: Any) -> Any:
    if not hasattr(table, "divisions"):
        return table.index if isinstance(table, pd.Series | pd.DataFrame) else None
    return table.index.compute()


def _stored(tables: list[Any], folder: Path) -> list[Any]:
    """The collections computed in one graph, and kept by a cluster's workers or in the `folder`."""
    from dask import compute, delayed, persist
    from dask.base import get_scheduler

    parts = [delayed_parts(table, simplify=False) for table in tables]
    if hasattr(get_scheduler(), "__self__"):  # a method of a distributed client
        parts = persist(*parts)
    else:
        paths = [[folder / f"{i}-{j}" for j in range(len(own))] for i, own in enumerate(parts)]
        write = delayed(_write)
        compute([list(map(write, *pair)) for pair in zip(parts, paths, strict=True)])
        parts = [list(map(delayed(pd.read_pickle), own)) for own in paths]
    return list(map(_like, tables, parts))


def _write(part: Any, path: Path) -> None:
    with writing_to(path):
        pd.to_pickle(part, path)


def _like(table: Any, parts: list[Any]) -> Any:
    """A collection of the same kind as `table`, with these partitions."""
    if hasattr(table, "chunks"):
        import dask.array as da

        shapes = [(length, *table.shape[1:]) for length in table.chunks[0]]
        meta = np.empty((0,) * table.ndim, table.dtype)
        blocks = [da.from_delayed(*pair, meta=meta) for pair in zip(parts, shapes, strict=True)]
        return da.concatenate(blocks)
    import dask.dataframe as dd
    from dask import config

    with config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(parts, meta=table._meta, verify_meta=False)
