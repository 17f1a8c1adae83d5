"""The parts of a Dask array or frame, which are tasks for whichever scheduler is current."""

import zlib
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lowfold.arrays import delayed_parts, is_lazy, to_host
from lowfold.numerics.parallel import threads
from lowfold.partitions.eager import rows_between, sliceable
from lowfold.partitions.limits import is_streamed
from lowfold.validation import UnstableRowsError, require_same_length

# The results that one task merges.
_FAN_IN = 8


def on_one_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    """Dask has a task on every core already, so a task must start no threads of its own."""
    with threads(1):
        return function(*arguments)


class Source:
    """Visits the partitions as tasks, and merges their results in a tree."""

    def __init__(self, X: Any) -> None:
        self._parts, self.lengths = _parts(X)
        # Equally many partitions of unknown lengths are matched one to one, until a pass objects.
        self._is_trusting = True
        # Tasks that fail if what was gathered earlier no longer lines up with a pass.
        self._order_checks: list[Any] = []

    def counted(self) -> list[int]:
        if self.lengths is None:
            self.lengths = _count(self._parts)
        return self.lengths

    def sum(self, visit: Callable[..., Any], merge: Callable[..., Any], others: Any) -> Any:
        try:
            return self._sum(visit, merge, others)
        except _MisalignedError as error:
            if not self._is_trusting:
                raise ValueError(
                    "A partition does not have the same number of rows each time that it is "
                    "computed. Call persist() on the collection, or write it to files first."
                ) from error
        assumed, self.lengths, self._is_trusting = self.lengths, None, False
        if assumed is not None:
            require_same_length(sum(self.counted()), sum(assumed))
        return self.sum(visit, merge, others)

    def _sum(self, visit: Callable[..., Any], merge: Callable[..., Any], others: Any) -> Any:
        from dask import compute, delayed

        columns = [self._parts, *map(self._aligned, others)]
        spans = [None] * len(self._parts) if self.lengths is None else _spans(self.lengths)
        # As a task of its own, whatever `visit` holds crosses the network once for each worker.
        shared = delayed(_Held(visit), traverse=False)
        call = delayed(partial(on_one_thread, _Held.call))
        tasks = [call(shared, i, *row) for i, row in enumerate(zip(spans, *columns, strict=True))]
        while len(tasks) > 1:
            groups = range(0, len(tasks), _FAN_IN)
            tasks = [delayed(merge)(*tasks[i : i + _FAN_IN]) for i in groups]
        return compute(tasks[0], *self._order_checks)[0]

    def gather(self, function: Callable[[Any], Any], table: Any) -> list[Any]:
        from dask import compute, delayed

        parts = _parts(table)[0]
        pieces, digests = compute(*([*map(delayed(f), parts)] for f in (function, _order_digest)))
        self._order_checks += map(delayed(_require_order), parts, digests)
        if self.lengths is None and len(parts) == len(self._parts):
            self.lengths = [len(piece) for piece in pieces]
        return pieces

    def _aligned(self, table: Any) -> list[Any]:
        """The parts of another table that has the same rows, matched by position."""
        from dask import delayed

        if table is None:
            return [None] * len(self._parts)
        if not is_lazy(table):
            table = sliceable(to_host(table))
            require_same_length(sum(self.counted()), len(table))
            pieces = [rows_between(table, slice(*span)) for span in _spans(self.counted())]
            if is_streamed(table) and _is_in_file(table):
                return [delayed(_reader(piece))() for piece in pieces]
            return [delayed(piece, traverse=False) for piece in pieces]
        parts, lengths = _parts(table)
        is_trusted = self._is_trusting and (lengths is None or self.lengths is None)
        is_same = lengths is not None and lengths == self.lengths
        if is_same or (is_trusted and len(parts) == len(self._parts)):
            return parts
        bounds = np.array(_starts(lengths or _count(parts)))
        require_same_length(sum(self.counted()), bounds[-1])
        recut = []
        for start, stop in _spans(self.counted()):
            first = min(np.searchsorted(bounds, start, "right"), len(parts)) - 1
            last = max(np.searchsorted(bounds, stop), first + 1)
            offset = int(bounds[first])
            recut.append(delayed(_cut)(start - offset, stop - offset, *parts[first:last]))
        return recut


class _MisalignedError(ValueError):
    """A partition does not have the rows that were expected of it."""


class _Held:
    """A function that Dask must treat as data."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def call(self, number: int, span: tuple[int, int] | None, *parts: Any) -> Any:
        length = parts[0].shape[0] if span is None else span[1] - span[0]
        if any(part is not None and part.shape[0] != length for part in parts):
            raise _MisalignedError(f"X and y are cut at different rows in partition {number}.")
        return self._function(number, span and span[0], *parts)


def _parts(table: Any) -> tuple[list[Any], list[int] | None]:
    """A task for each partition, and their lengths if those are known."""
    is_known = hasattr(table, "chunks") and not np.isnan(table.shape[0])
    return delayed_parts(table), list(table.chunks[0]) if is_known else None


def _order_digest(part: Any) -> int:
    """A checksum of where the values rise, which a new order changes and rounding does not."""
    values = np.asarray(part).ravel()
    if values.dtype.kind not in "biuf":
        values = pd.util.hash_array(values.astype(object))
    return zlib.crc32(np.packbits(values[1:] > values[:-1]).tobytes())


def _require_order(part: Any, digest: int) -> None:
    if _order_digest(part) != digest:
        raise UnstableRowsError(
            "A partition does not have its rows in the same order each time that it is computed. "
            "Call persist() on the collection, or write it to files first."
        )


def _count(parts: list[Any]) -> list[int]:
    from dask import compute

    return list(compute(*(part.shape[0] for part in parts)))


def _starts(lengths: list[int]) -> list[Any]:
    return np.cumsum([0, *lengths]).tolist()


def _spans(lengths: list[int]) -> list[Any]:
    return list(pairwise(_starts(lengths)))


def _cut(start: int, stop: int, *parts: Any) -> Any:
    if hasattr(parts[0], "iloc"):
        return pd.concat(parts).iloc[start:stop]
    return np.concatenate(parts)[start:stop]


def _is_in_file(table: np.memmap) -> bool:
    """Whether opening the file again gives these values. A copy-on-write map may hold others."""
    return table.filename is not None and table.mode != "c" and Path(table.filename).is_file()


def _reader(view: np.memmap) -> Callable[[], np.ndarray]:
    """A small function that reads a slice of a map from its file, and so keeps it off the graph."""
    if not view.size:
        return partial(np.empty, view.shape, view.dtype)
    whole = view
    while isinstance(whole.base, np.memmap):
        whole = whole.base
    offset = whole.offset + view.ctypes.data - whole.ctypes.data
    layout = {"shape": view.shape, "dtype": view.dtype, "strides": view.strides, "offset": offset}
    return partial(_read, str(view.filename), layout)


def _read(filename: str, layout: dict[str, Any]) -> np.ndarray:
    if not Path(filename).is_file():
        raise ValueError(
            f"A worker cannot find the memory-mapped file {filename}. Put it where every worker "
            "can read it, or pass a Dask array."
        )
    return np.ndarray(buffer=np.memmap(filename, np.uint8, "r"), **layout).copy()
