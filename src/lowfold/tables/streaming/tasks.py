"""What a stream asks of Dask, which is imported only when it is used."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from lowfold.tables.streaming.spill import Spilled


def each(function: Callable[..., Any], *lists: Any) -> list[Any]:
    """Map on Dask's workers. Of several faults in the input, the first in order is raised."""
    from dask import compute, delayed

    # As a task of its own, the function crosses the network once for each worker.
    shared = delayed(_Opaque(function), traverse=False)
    tasks = [delayed(_call)(shared, _Opaque(row)) for row in zip(*lists, strict=True)]
    results = list(compute(*tasks))
    for result in results:
        if isinstance(result, ValueError):
            raise result
    return results


class _Opaque:
    """Keeps Dask from searching a value for tasks, and from calling it."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _call(function: _Opaque, arguments: _Opaque) -> Any:
    from lowfold.numerics.parallel import threads

    try:
        with threads(1):  # Dask has a task on every core already
            return function.value(*arguments.value)
    except ValueError as error:
        return error


def collection(pieces: list[Spilled]) -> Any:
    """Join spilled pieces into a Dask array or frame."""
    import dask.array as da
    from dask import delayed

    empty, tasks = pieces[0].empty, [delayed(piece.__call__)() for piece in pieces]
    if isinstance(empty, pd.DataFrame):
        import dask.dataframe as dd

        # Each piece has only the categories that occur in it.
        return dd.from_delayed(tasks, meta=dd.utils.clear_known_categories(empty))
    shapes = [(piece.n_rows, *empty.shape[1:]) for piece in pieces]
    return da.concatenate(
        [da.from_delayed(*pair, meta=empty) for pair in zip(tasks, shapes, strict=True)]
    )
