"""The product with a sparse Gram matrix, in one reading of the entries where SciPy takes two."""

from typing import Any

import numpy as np

from lowfold.numerics.compiled import compiled
from lowfold.numerics.parallel import thread_map
from lowfold.numerics.sparse import major_parts

_PART_ENTRIES = 2**23


def gram_times(A: Any, vector: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Aᵀ (A vector − shifts), for a CSR matrix A."""
    # Unsigned positions spare the loop its test for negative ones.
    indices = A.indices.view(f"u{A.indices.itemsize}")
    starts, vector = A.indptr.astype(np.uint64), np.ascontiguousarray(vector)

    def of(rows: slice) -> np.ndarray:
        return _of_rows(A.data, indices, starts[rows.start : rows.stop + 1], vector, shifts[rows])

    return sum(thread_map(of, major_parts(A, max(_PART_ENTRIES, 16 * A.shape[1]))), 0 * vector)


@compiled
def _of_rows(
    data: np.ndarray, indices: np.ndarray, starts: np.ndarray, v: np.ndarray, shifts: np.ndarray
) -> np.ndarray:
    total = np.zeros(len(v))
    for row in range(len(shifts)):
        values, columns = (
            data[starts[row] : starts[row + 1]],
            indices[starts[row] : starts[row + 1]],
        )
        # Two running sums, so that one addition need not wait for the last.
        even, odd = -shifts[row], 0.0
        for k in range(len(values) // 2):
            even += values[2 * k] * v[columns[2 * k]]
            odd += values[2 * k + 1] * v[columns[2 * k + 1]]
        if len(values) % 2:
            even += values[-1] * v[columns[-1]]
        for k in range(len(values)):
            total[columns[k]] += (even + odd) * values[k]
    return total
