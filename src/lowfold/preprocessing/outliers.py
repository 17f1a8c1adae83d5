"""Winsorize the outlying cells that would dominate their column, and keep an account of them."""

from dataclasses import dataclass

import numpy as np

from lowfold.numerics.moments import moments
from lowfold.validation import check_choice

_SAMPLE_ROWS = 20_000
# Centred on a mean this many deviations away, scores would lose half a float32's digits.
_FARTHEST_MEAN = 1000


@dataclass(frozen=True)
class Clipping:
    """For each column, how many cells were clipped, and the true mean less that of the fit."""

    counts: np.ndarray
    shifts: np.ndarray

    @classmethod
    def none(cls, n_columns: int) -> "Clipping":
        return cls(np.zeros(n_columns, int), np.zeros(n_columns))

    @classmethod
    def between(cls, X: np.ndarray, clipped: np.ndarray) -> "Clipping":
        if clipped is X:
            return cls.none(X.shape[1])
        shifts = X.mean(axis=0, dtype=np.float64) - clipped.mean(axis=0, dtype=np.float64)
        return cls(np.count_nonzero(clipped != X, axis=0), shifts)

    def true_mean(self, mean: np.ndarray, deviations: np.ndarray) -> np.ndarray:
        """The mean of the columns as given, from the moments of the clipped ones."""
        return mean + np.where(np.abs(self.shifts) < _FARTHEST_MEAN * deviations, self.shifts, 0)


def winsorized(X: np.ndarray, winsorize: bool) -> tuple[np.ndarray, Clipping]:
    """`X`, after `clip_outliers` if an estimator's setting asks for that, and what was clipped."""
    check_choice("winsorize", winsorize, [True, False])
    clipped = clip_outliers(X) if winsorize else X
    return clipped, Clipping.between(X, clipped)


def clip_outliers(X: np.ndarray) -> np.ndarray:
    """`X`, or a copy with its outlying cells clipped, if they hold most of any column's variance.

    Such a cell would compress the rest of its column once that is standardised.
    """
    total = moments(X, diagonal=True)
    reach = np.maximum(X.max(axis=0) - total.mean, total.mean - X.min(axis=0))
    clipped, deviations = X, np.sqrt(total.covariance())
    for column in np.flatnonzero(reach > 6 * deviations):
        # Most such columns merely have long tails, which a sample shows without a sort of them all.
        _, _, spread, n_distinct = _bulk(X[:: 1 + len(X) // _SAMPLE_ROWS, column])
        if n_distinct > _SAMPLE_ROWS / 20 and spread > 0.75 * deviations[column]:
            continue
        low, high, spread, _ = _bulk(X[:, column])
        if spread < deviations[column] / 2:
            clipped = X.copy() if clipped is X else clipped
            np.clip(clipped[:, column], 2 * low - high, 2 * high - low, out=clipped[:, column])
    return clipped


def _bulk(column: np.ndarray) -> tuple[float, float, float, int]:
    """A column's usual range, its SD within four ranges of that, and its count of values."""
    values = column.astype(np.float64)
    values.sort()
    firsts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    low, high = (float(values[firsts[round(q * (len(firsts) - 1))]]) for q in (0.05, 0.95))
    np.clip(values, low - 4 * (high - low), high + 4 * (high - low), out=values)
    return low, high, float(values.std()), len(firsts)
