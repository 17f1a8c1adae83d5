"""The parts of an array, a memory map, a sparse table or a device's array, which are slices."""

import math
import mmap
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from lowfold.arrays import is_lazy, is_on_device, to_host
from lowfold.numerics.parallel import DEVICE_ENTRIES, thread_map
from lowfold.partitions import limits
from lowfold.validation import MatrixTable, in_memory, require_same_length


def part_rows(X: Any, min_rows: int = 2048) -> list[slice]:
    """The rows of each part, which are enough to outweigh a merge of p × p sums."""
    n, entries = X.shape[0], DEVICE_ENTRIES if is_on_device(X) else limits.PART_ENTRIES
    size = max(min_rows, entries // max(1, math.prod(X.shape[1:])))
    return [slice(start, min(n, start + size)) for start in range(0, max(n, 1), size)]


def sliceable(table: Any) -> Any:
    """An array or a pandas object, from a list or any other container of rows."""
    if table is None or hasattr(table, "iloc") or isinstance(table, np.ndarray):
        return table
    return table if is_on_device(table) else np.asarray(to_host(table))


def rows_between(table: Any, rows: slice) -> Any:
    if table is None:
        return None
    if isinstance(table, MatrixTable):
        return table[rows].dense()
    return table.iloc[rows] if hasattr(table, "iloc") else table[rows, ...]


def release(table: Any) -> None:
    """Let go of a memory map's pages, which would otherwise count against the process."""
    # The pages of a copy-on-write map hold the user's changes.
    if isinstance(table, np.memmap) and table.mode != "c" and hasattr(mmap, "MADV_DONTNEED"):
        while isinstance(table, np.ndarray):
            table = table.base
        if isinstance(table, mmap.mmap):
            table.madvise(mmap.MADV_DONTNEED)


class Source:
    """Visits the slices on the threads of the enclosing `threads` block, or a device's in turn."""

    def __init__(self, X: Any, stack: bool = False) -> None:
        # A stack's rows can be far longer than a table's, and have no p × p sums.
        self._X, self._parts = X, part_rows(X, 64) if stack else part_rows(X)
        self.lengths = [rows.stop - rows.start for rows in self._parts]

    def counted(self) -> list[int]:
        return self.lengths

    def sum(self, visit: Callable[..., Any], merge: Callable[..., Any], others: Any) -> Any:
        tables = [self._X, *(sliceable(in_memory(t) if is_lazy(t) else t) for t in others)]
        for table in tables:
            if table is not None:
                require_same_length(self._X.shape[0], table.shape[0])

        def at(number: int) -> Any:
            rows = self._parts[number]
            result = visit(number, rows.start, *(rows_between(table, rows) for table in tables))
            for table in tables:
                release(table)
            return result

        each = map if is_on_device(self._X) else thread_map
        return reduce(merge, each(at, range(len(self._parts))))
