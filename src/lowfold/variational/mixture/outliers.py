"""Outlying rows, which would otherwise set the scale and flatten the clusters of all the others.

Distance is counted in central ranges: those between a column's first and last deciles.
"""

import numpy as np

from lowfold.validation import warn_caller

# Rows beyond `_FAR` count as if they were at `_NEAR` when the coordinates are chosen.
_FAR, _NEAR = 10, 3

# Beyond this, a row's squares leave too few digits for the spread of its cluster.
_ABSURD = 1e4


def reaches(X: np.ndarray) -> np.ndarray:
    """How far each row lies outside the central range, in the column where that is furthest.

    All are 0 if most rows would be far, since there is then no bulk for them to be far from.
    """
    tenth = -(-(len(X) - 1) // 10)
    furthest, rounding = np.zeros(len(X)), 100 * np.finfo(X.dtype).eps
    for column in X.T:
        low, high = np.sort(column)[[tenth, -1 - tenth]].astype(np.float64)
        if high - low > rounding * max(abs(low), abs(high)):
            furthest = np.maximum(furthest, np.maximum(low - column, column - high) / (high - low))
    return furthest if np.mean(furthest > _FAR) < 0.5 else np.zeros(len(X))


def absurd_rows(reach: np.ndarray) -> np.ndarray:
    """The positions of the rows that cannot be fitted with the rest, with a warning if any."""
    rows = np.flatnonzero(reach > _ABSURD)
    if rows.size:
        warn_caller(
            f"{rows.size} of {len(reach)} rows, first row {rows[0]}, lie over {_ABSURD:,.0f} times "
            "a column's central range from the rest, and were left out. See left_out_. If the "
            "values are real, take their logarithms. If they are codes for gaps, impute them."
        )
    return rows


def strays(reach: np.ndarray, n_dimensions: int) -> np.ndarray:
    """Which rows are far, if those are too few to show clusters of their own."""
    is_far = reach > _FAR
    return is_far & (is_far.sum() <= min(max(n_dimensions + 1, 10), len(reach) / 10))


def drawn_in(X: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """`X` with its far rows moved straight towards the others, so that the span is kept."""
    if not (is_far := reach > _FAR).any():
        return X
    centre, X = X[~is_far].mean(axis=0, dtype=np.float64), X.copy()
    X[is_far] = centre + (X[is_far] - centre) * (_NEAR / reach[is_far, None])
    return X
