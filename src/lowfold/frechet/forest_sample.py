"""Training data in a form that no change of row order, column order or units alters."""

from dataclasses import dataclass

import numpy as np

from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.preprocessing.duplicates import groups_of_copies, point_ranks
from lowfold.spaces import Space

# A split costs in proportion to the coordinates, so only the leading ones choose it.
_MAX_COORDINATES, _NEGLECTED_VARIANCE = 32, 1e-3
_SKETCH_COLUMNS = 256


@dataclass(frozen=True)
class ForestSample:
    """The rows and columns on which trees grow.

    Attributes
    ----------
    rows, columns : ndarray of int
        Their places in the data given. Constant columns are left out.
    representatives : ndarray of int
        For each column given, the one here that orders the rows alike, or -1 if it is constant.
    X, ranks : ndarray
        The values, and their ranks in their columns. scikit-learn's trees work in float32, which
        would merge distinct values that have a large offset or tiny units; ranks are safe.
    values, offsets : ndarray
        Rank r of column j stands for ``values[offsets[j] + r]``.
    table, leading : ndarray
        The responses' centred coordinates, and a few combinations that hold most of their variance.
    weights, groups : ndarray
    """

    rows: np.ndarray
    columns: np.ndarray
    representatives: np.ndarray
    X: np.ndarray
    ranks: np.ndarray
    values: np.ndarray
    offsets: np.ndarray
    table: np.ndarray
    leading: np.ndarray
    weights: np.ndarray
    groups: np.ndarray

    @classmethod
    def of(
        cls,
        X: np.ndarray,
        space: Space,
        points: np.ndarray,
        weights: np.ndarray,
        groups: np.ndarray,
    ) -> "ForestSample":
        ranks, values = _column_ranks(X)
        rows, weights = _ordered_rows(ranks, points, weights, groups)
        columns, representatives = _distinct(ranks[rows].T)
        if len(columns) > 1 and len(values[columns[0]]) == 1:  # constants sort first
            columns, representatives = columns[1:], representatives - 1
        table = space.coordinates(points[rows])
        table = table - np.median(table, axis=0)
        first_rows, groups = np.unique(groups[rows], return_index=True, return_inverse=True)[1:]
        return cls(
            rows,
            columns,
            representatives,
            np.ascontiguousarray(X[np.ix_(rows, columns)], np.float64),
            np.asfortranarray(ranks[np.ix_(rows, columns)], np.float32),
            np.concatenate([values[j] for j in columns], dtype=np.float64),
            np.cumsum([0] + [len(values[j]) for j in columns]),
            table,
            _leading(table),
            # Rounded, so that their last bits cannot decide between equally good splits.
            (weights / weights.max()).astype(np.float32).clip(1e-30).astype(np.float64),
            np.argsort(np.argsort(first_rows))[groups],
        )

    def thresholds(self, columns: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """The values that split some columns as these fractional ranks do."""
        whole = ranks.astype(int)
        below, above = (self.values[self.offsets[columns] + whole + step] for step in (0, 1))
        return np.minimum(below + (ranks - whole) * (above - below), np.nextafter(above, below))


def _ordered_rows(
    ranks: np.ndarray, points: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows in an order set by their values, and their weights, with duplicates merged."""
    keys = np.column_stack([point_ranks(points), ranks.sum(axis=1) % 2**31, ranks])
    firsts, kinds = _distinct(keys)
    may_merge = len(firsts) < len(kinds) and groups.max() == len(groups) - 1
    if may_merge and groups_of_copies(ranks, points) is not None:
        return firsts, np.bincount(kinds, weights)
    order = np.argsort(kinds, kind="stable")
    return order, weights[order]


def _column_ranks(X: np.ndarray) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    """Each entry's place among its column's distinct values, and those values."""
    values, by_column = zip(*(np.unique(x, return_inverse=True) for x in X.T), strict=True)
    return np.array(by_column, np.int32).T, values


def _distinct(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first of each kind of row, in dictionary order, and each row's kind."""
    words = np.ascontiguousarray(counts, ">u4").view(f"V{4 * counts.shape[1]}").ravel()
    return np.unique(words, return_index=True, return_inverse=True)[1:]


def _leading(table: np.ndarray) -> np.ndarray:
    if not table.any():
        return table[:, :1].copy()
    if min(table.shape) > _SKETCH_COLUMNS:
        sketch = np.random.default_rng(0).standard_normal((table.shape[1], _SKETCH_COLUMNS))
        table = table @ np.linalg.qr(table.T @ (table @ sketch))[0]
    coordinates = PrincipalCoordinates.of(table, standardise=False)
    remaining = np.cumsum(coordinates.variances[::-1])[::-1]
    count = min(np.sum(remaining > _NEGLECTED_VARIANCE * remaining[0]), _MAX_COORDINATES)
    return table @ coordinates.axes[:, :count]
