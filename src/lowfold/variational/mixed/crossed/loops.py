"""Compiled loops over the upper triangle of a symmetric matrix, in compressed sparse rows.

Each row starts with its diagonal entry. Updates that fall outside the pattern are dropped.
"""

import numpy as np

from lowfold.numerics.compiled import compiled


@compiled
def _find(starts: np.ndarray, indices: np.ndarray, row: int, column: int) -> int:
    low, high = starts[row], starts[row + 1] - 1
    guess = low + column - row  # right wherever the row has no gaps
    if guess <= high and indices[guess] == column:
        return guess
    if column > indices[high]:
        return -1
    while low < high:
        middle = (low + high) // 2
        if indices[middle] < column:
            low = middle + 1
        else:
            high = middle
    return low if indices[low] == column else -1


@compiled
def locate_pairs(starts: np.ndarray, indices: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Where each pair of a row's `columns` is stored, in the order of ``np.triu_indices``."""
    n, width = columns.shape
    slots = np.empty((n, width * (width + 1) // 2), np.int64)
    for i in range(n):
        pair = 0
        for a in range(width):
            for b in range(a, width):
                first, second = columns[i, a], columns[i, b]
                slots[i, pair] = _find(starts, indices, min(first, second), max(first, second))
                pair += 1
    return slots


@compiled
def add_outer_products(
    values: np.ndarray, slots: np.ndarray, rows: np.ndarray, weights: np.ndarray
) -> None:
    """Add Σᵢ weightᵢ rowᵢ rowᵢᵀ."""
    n, width = rows.shape
    for i in range(n):
        pair = 0
        for a in range(width):
            for b in range(a, width):
                if slots[i, pair] >= 0:
                    values[slots[i, pair]] += weights[i] * rows[i, a] * rows[i, b]
                pair += 1


@compiled
def multiply_rows(values: np.ndarray, slots: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Add to `out` the matrix times each row, at that row's own columns."""
    n, width = rows.shape
    for i in range(n):
        pair = 0
        for a in range(width):
            for b in range(a, width):
                if slots[i, pair] >= 0:
                    out[i, a] += values[slots[i, pair]] * rows[i, b]
                    if b > a:
                        out[i, b] += values[slots[i, pair]] * rows[i, a]
                pair += 1


@compiled
def eliminate(values: np.ndarray, starts: np.ndarray, indices: np.ndarray, n_rows: int) -> None:
    """Turn the first rows into D and U of Uᵀ D U, and the others into their Schur complement."""
    for j in range(n_rows):
        head, end = starts[j], starts[j + 1]
        # The matrix exceeds the identity, so only rounding could make a pivot smaller.
        values[head] = max(values[head], 1.0)
        for a in range(head + 1, end):
            row, ratio = indices[a], values[a] / values[head]
            last = indices[starts[row + 1] - 1]
            for b in range(a, end):
                if indices[b] > last:
                    break
                slot = _find(starts, indices, row, indices[b])
                if slot >= 0:
                    values[slot] -= ratio * values[b]
            values[a] = ratio


@compiled
def invert(
    factor: np.ndarray, starts: np.ndarray, indices: np.ndarray, n_rows: int, inverse: np.ndarray
) -> None:
    """Takahashi's recursion: fill the inverse's first rows, which are zero, from its others."""
    for j in range(n_rows - 1, -1, -1):
        head, end = starts[j], starts[j + 1]
        inverse[head] = 1 / factor[head]
        for a in range(head + 1, end):
            row = indices[a]
            last = indices[starts[row + 1] - 1]
            total = factor[a] * inverse[starts[row]]
            for b in range(a + 1, end):
                if indices[b] > last:
                    break
                slot = _find(starts, indices, row, indices[b])
                if slot >= 0:
                    total += factor[b] * inverse[slot]
                    inverse[b] -= factor[a] * inverse[slot]
            inverse[a] -= total
            inverse[head] -= factor[a] * inverse[a]


@compiled
def solve_forward(
    factor: np.ndarray, starts: np.ndarray, indices: np.ndarray, n_rows: int, x: np.ndarray
) -> None:
    """Apply (Uᵀ D)⁻¹ to each column, in place."""
    for j in range(n_rows):
        for a in range(starts[j] + 1, starts[j + 1]):
            for c in range(x.shape[1]):
                x[indices[a], c] -= factor[a] * x[j, c]
        for c in range(x.shape[1]):
            x[j, c] /= factor[starts[j]]


@compiled
def solve_backward(
    factor: np.ndarray, starts: np.ndarray, indices: np.ndarray, n_rows: int, x: np.ndarray
) -> None:
    """Apply U⁻¹ to each column, in place."""
    for j in range(n_rows - 1, -1, -1):
        for a in range(starts[j] + 1, starts[j + 1]):
            for c in range(x.shape[1]):
                x[j, c] -= factor[a] * x[indices[a], c]
