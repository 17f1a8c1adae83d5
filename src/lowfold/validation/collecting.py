"""Bringing Dask collections and devices' arrays into memory."""

from typing import Any

import numpy as np

from lowfold.arrays import delayed_parts, is_lazy, to_host
from lowfold.validation.matrices import from_obs
from lowfold.validation.pairing import paired

# A method that cannot work part by part computes a Dask collection of up to this size.
MAX_COLLECTED_BYTES = 4e9


def in_memory(table: Any) -> Any:
    """A Dask collection computed, or a device's array copied here. Anything else as it is."""
    if not is_lazy(table):
        return to_host(table)
    _require_small(table)
    return table.compute()


def paired_in_memory(X: Any, *partners: Any) -> list[Any]:
    """`in_memory` for X and for whatever else has an entry for each of its rows, in one graph.

    The `partners` of an AnnData object may name columns of its `obs`.
    """
    with paired([X, *(from_obs(X, partner) for partner in partners)]) as tables:
        lazy = list(filter(is_lazy, tables))
        if len(lazy) < 2:
            return list(map(in_memory, tables))
        computed = iter(_computed_together(lazy))
        return [next(computed) if is_lazy(table) else to_host(table) for table in tables]


def _computed_together(tables: list[Any]) -> list[Any]:
    from dask import compute

    for table in tables:
        _require_small(table)
    wanted = [table if hasattr(table, "chunks") else delayed_parts(table) for table in tables]
    results = compute(*wanted, optimize_graph=False)
    return [_joined(result) if isinstance(result, list) else result for result in results]


def _joined(parts: list[Any]) -> Any:
    """The partitions of a frame as one. Dask's way unites their categories, and pandas' not."""
    from dask.dataframe.dispatch import concat

    return concat([part for part in parts if len(part)] or parts[:1], uniform=True)


def _require_small(table: Any) -> None:
    if (size := _lazy_bytes(table)) > MAX_COLLECTED_BYTES:
        raise ValueError(
            f"This needs its rows in memory, but the Dask collection holds about {size / 1e9:,.0f} "
            "GB. Pass a sample of the rows, or call its compute() if they do fit."
        )


def _lazy_bytes(table: Any) -> float:
    """The size of a Dask collection. Where it is unknown, three partitions stand for the rest."""
    from dask import compute

    is_array = hasattr(table, "chunks")
    if is_array and not np.isnan(table.nbytes):
        return table.nbytes
    if table.npartitions <= 4:  # measuring would cost as much as collecting
        return 0
    parts = np.ravel(table.to_delayed()) if is_array else table.to_delayed()
    some = (parts[len(parts) * sixth // 6] for sixth in (1, 3, 5))
    sizes = compute(*(part.nbytes if is_array else part.memory_usage(deep=True) for part in some))
    return len(parts) * float(np.median([np.sum(size) for size in sizes]))
