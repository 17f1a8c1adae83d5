"""The sizes at which a table is streamed, or sampled, in place of being held and examined whole."""

from typing import Any

import numpy as np

from lowfold.arrays import is_lazy, is_on_device
from lowfold.validation import MatrixTable

# Entries in a part of a memory map: 32 MB of float64. A smaller map is an ordinary array.
PART_ENTRIES = 2**22
# Past this many rows, sorting or permuting them all would cost more than a fit from their sums.
MAX_SMALL_ROWS = 100_000
# The most entries that a fit copies, or brings together, when it could do without: 256 MB.
MAX_SMALL_ENTRIES = 2**25
# Up to this width a p × p sum is cheap, so it may be taken before the rows have been counted.
MAX_SMALL_COLUMNS = 1000


def is_streamed(X: Any) -> bool:
    """Whether `X` is never dense and whole: in Dask, a large memory map or a long sparse table."""
    if isinstance(X, MatrixTable):
        return X.streams
    return is_lazy(X) or (isinstance(X, np.memmap) and X.size > PART_ENTRIES)


def is_partitioned(X: Any) -> bool:
    """Whether `X` is streamed, or is a device's array."""
    return is_streamed(X) or is_on_device(X)


def is_small(n_rows: int, n_columns: int) -> bool:
    """Whether a fit may hold and examine every row, wherever the table is stored."""
    return n_rows <= MAX_SMALL_ROWS and n_rows * n_columns <= MAX_SMALL_ENTRIES


def max_sample_rows(n_columns: int) -> int:
    """The most rows in a sample that, together with one working copy, is still small."""
    return min(MAX_SMALL_ROWS, MAX_SMALL_ENTRIES // (2 * max(n_columns, 1)))
