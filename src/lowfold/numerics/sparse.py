"""Passes over a compressed sparse matrix that need no temporary of its size."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

# Stored entries in a part: 8 MB of float64.
_PART_ENTRIES = 2**20


def canonical(X: Any) -> Any:
    """`X` as CSR or CSC with one entry to a cell. It is copied only if it is not so already."""
    if X.format not in ("csr", "csc"):
        X = X.tocsr()
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def major_parts(X: Any, entries: int = _PART_ENTRIES) -> list[slice]:
    """Runs of the rows of a CSR matrix, or the columns of a CSC one, with about so many entries."""
    cuts = np.searchsorted(X.indptr, np.arange(entries, X.indptr[-1], entries))
    return [slice(*pair) for pair in pairwise(np.unique([0, *cuts, len(X.indptr) - 1]).tolist())]


def entry_columns(X: Any) -> Iterator[tuple[slice, np.ndarray]]:
    """Spans of a CSR or CSC matrix's `data`, and the column of each entry in them."""
    for part in major_parts(X):
        ends = X.indptr[part.start : part.stop + 1]
        span = slice(ends[0], ends[-1])
        if X.format == "csr":
            yield span, X.indices[span].astype(np.intp)
        else:
            yield span, np.repeat(np.arange(part.start, part.stop), np.diff(ends))


def column_sums(X: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each column's count of non-zero entries, and their sum in float64."""
    p = X.shape[1]
    counts, sums = np.zeros(p), np.zeros(p)
    for span, columns in entry_columns(X):
        counts += np.bincount(columns, X.data[span] != 0, p)
        sums += np.bincount(columns, X.data[span], p)
    return counts, sums


def column_scatter(X: Any) -> tuple[np.ndarray, np.ndarray]:
    """The mean of each column of a `canonical` matrix, and its sum of squares about that."""
    (n, p), (counts, sums) = X.shape, column_sums(X)
    mean = sums / n
    rest, scatter = (counts - n) * mean, (n - counts) * mean**2
    for span, columns in entry_columns(X):
        centred = np.where(X.data[span] != 0, X.data[span] - mean[columns], 0)
        rest += np.bincount(columns, centred, p)
        scatter += np.bincount(columns, centred**2, p)
    # The corrected two-pass algorithm, which removes the rounding of the first mean.
    return mean + rest / n, np.maximum(scatter - rest**2 / n, 0)


def times(X: Any, dense: np.ndarray) -> np.ndarray:
    """``X @ dense`` in float64. SciPy would first promote all of the entries."""
    if X.dtype == np.float64 or X.nnz <= _PART_ENTRIES:
        return X @ dense
    dense = np.ascontiguousarray(dense)
    if X.format == "csc":
        products = (X[:, part] @ dense[part] for part in major_parts(X, 8 * _PART_ENTRIES))
        return sum(products, next(products))
    X = X.tocsr()
    return np.concatenate([X[part] @ dense for part in major_parts(X)])
