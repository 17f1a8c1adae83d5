"""Tell the frequencies of a discrete table from rows that were copied, or merely weighted."""

from math import prod

import numpy as np
import pandas as pd

from lowfold.preprocessing.duplicates import MIN_DISTINCT, copy_groups, count_values, row_hashes

# A tabulation repeats no more cells than this share of those that single cases would repeat.
_STRAY_SHARE = 1 / 3


def observations(
    values: np.ndarray, y: np.ndarray, weights: np.ndarray, groups: np.ndarray | None, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """The position and the weight of each independent observation among these rows.

    Copies of a row are one observation with their summed weight, while rows that agree by chance
    each count. In a contingency table, which lists nearly every cell once, whole weights are
    frequencies: a position is then repeated, up to about `most` in all.
    """
    points = pd.factorize(row_hashes(values))[0]
    cells = _crossed(points, y)
    is_table = _is_contingency_table(points, cells, y)
    if not (is_table or _is_replicated_grid(values, points, cells, y)):
        copies = copy_groups(values, y)
        if copies.max() + 1 < len(y):
            return np.unique(copies, return_index=True)[1], np.bincount(copies, weights)

    if groups is not None:
        points, cells = _crossed(points, groups), _crossed(cells, groups)
    _, firsts, listed = np.unique(cells, return_index=True, return_counts=True)
    totals = np.bincount(cells, weights)
    are_frequencies = is_table and _is_tabulated(points, cells, y) and not np.any(totals % 1)
    counts = np.minimum(totals, 2**53).astype(np.int64) if are_frequencies else listed
    # A table that was pasted k times has counts that k divides, which chance seldom gives. In a
    # contingency table of few cells they are more likely to be round numbers.
    if not is_table or len(counts) >= MIN_DISTINCT:
        counts = counts // np.gcd.reduce(counts)
    if np.array_equal(counts, listed):
        return np.arange(len(y)), weights
    counts = np.ceil(counts * min(1, most / counts.sum(dtype=float))).astype(int)
    return firsts.repeat(counts), (totals / counts).repeat(counts)


def _crossed(codes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The pairs of a code and a label, numbered from 0."""
    return pd.factorize(codes * len(codes) + pd.factorize(labels)[0])[0]


def _is_discrete(y: np.ndarray, cells: np.ndarray) -> bool:
    return count_values(y) <= max(2, (cells.max() + 1) / 2)


def _is_contingency_table(points: np.ndarray, cells: np.ndarray, y: np.ndarray) -> bool:
    """Whether half of the cells share their x with another y, which no copying brings about."""
    of_cells = points[np.unique(cells, return_index=True)[1]]
    return _is_discrete(y, cells) and bool(np.mean(np.bincount(of_cells)[of_cells] > 1) >= 0.5)


def _is_tabulated(points: np.ndarray, cells: np.ndarray, y: np.ndarray) -> bool:
    """Whether far fewer rows repeat a cell than if each were a case, drawn evenly from them all."""
    n, possible = len(y), (points.max() + 1) * count_values(y)
    by_chance = n - possible * (1 - (1 - 1 / possible) ** n)
    return bool(n - (cells.max() + 1) <= _STRAY_SHARE * by_chance)


def _is_replicated_grid(
    values: np.ndarray, points: np.ndarray, cells: np.ndarray, y: np.ndarray
) -> bool:
    """Whether X holds labels or whole numbers in all their combinations, and no row is unique.

    Further rows would have to repeat these, even where x determines y.
    """
    if np.bincount(cells).min() == 1 or not _is_discrete(y, cells):
        return False
    levels = [pd.unique(column) for column in values.T]
    is_whole = not any(np.any(each % 1 > 0) for each in levels)
    return is_whole and prod(map(len, levels)) == points.max() + 1
