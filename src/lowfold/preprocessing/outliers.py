"""Find outlying cells and rows, winsorize them, and keep an account of what was changed.

The robust scale is the `central_range`, an interquantile range. Only `clip_cells` and
`has_high_leverage` do without it, since they are given the variances of a fit.
"""

from dataclasses import dataclass

import numpy as np

from lowfold.numerics.moments import moments
from lowfold.validation import check_choice

# A row, or a cell of a new row, is an outlier beyond this many units of its scale.
FAR_OUT = 10
# The share of values beyond each end of the central range, and so the most that may be outliers.
CELL_TAIL, _ROW_TAIL = 0.05, 0.1
_SAMPLE_ROWS = 20_000
# Centred on a mean this many deviations away, scores would lose half a float32's digits.
_FARTHEST_MEAN = 1000


def central_range(ordered: np.ndarray, tail: float) -> tuple[float, float]:
    """The quantiles `tail` and 1 − `tail` of sorted values, each as the nearest of them.

    Give only the distinct values, if the nonzeros of a mostly zero column must not be outliers.
    """
    low, high = (float(ordered[round(level * (len(ordered) - 1))]) for level in (tail, 1 - tail))
    return low, high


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
    """A column's central range, its SD winsorized four ranges out, and its count of values."""
    values = column.astype(np.float64)
    values.sort()
    distinct = values[np.append(True, values[1:] != values[:-1])]
    low, high = central_range(distinct, CELL_TAIL)
    np.clip(values, low - 4 * (high - low), high + 4 * (high - low), out=values)
    return low, high, float(values.std()), len(distinct)


def clip_cells(X: np.ndarray, mean: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """`X`, or a copy winsorized at `FAR_OUT` of a fit's standard `deviations`. NaN stays NaN.

    A row that is far out as a whole has a limit that grows with its median cell.
    """
    sizes = np.abs(X - mean) / np.where(deviations > 0, deviations, np.nan)
    if not (rows := (sizes > FAR_OUT).any(axis=1)).any():
        return X
    limits = FAR_OUT * np.maximum(np.nanmedian(sizes[rows], axis=1), 1)[:, None] * deviations
    clipped = X.copy()
    clipped[rows] = np.clip(X[rows], mean - limits, mean + limits)
    return clipped


@dataclass(frozen=True)
class RadialScale:
    """Outlyingness that no rotation changes, for columns that share a unit.

    It is a row's distance from the `centre`, over the `radius` of nine in ten distinct rows.
    """

    centre: np.ndarray
    radius: float

    @classmethod
    def of(cls, X: np.ndarray) -> "RadialScale":
        radii = np.zeros(len(X))
        for _ in range(4):  # concentration steps towards the least trimmed squares centre
            centre = X[radii <= np.median(radii)].mean(axis=0)
            radii = np.linalg.norm(X - centre, axis=1)
        return cls(centre, central_range(np.unique(radii), _ROW_TAIL)[1])

    def outlyingness(self, X: np.ndarray) -> np.ndarray:
        return np.linalg.norm(X - self.centre, axis=1) / self.radius


def columnwise_outlyingness(X: np.ndarray) -> np.ndarray:
    """Outlyingness that no units change: the most central ranges by which a row lies outside one.

    All are 0 if most rows would be outliers, since they then have no bulk to be far from.
    """
    furthest, rounding = np.zeros(len(X)), 100 * np.finfo(X.dtype).eps
    for column in X.T:
        low, high = np.array(central_range(np.sort(column), _ROW_TAIL))
        if high - low > rounding * max(abs(low), abs(high)):
            furthest = np.maximum(furthest, np.maximum(low - column, column - high) / (high - low))
    return furthest if np.mean(furthest > FAR_OUT) < 0.5 else np.zeros(len(X))


def clip_rows(
    X: np.ndarray, outlyingness: np.ndarray, centre: np.ndarray | None = None, to: float = FAR_OUT
) -> np.ndarray:
    """`X`, or a copy with the rows beyond `FAR_OUT` moved in `to` an outlyingness.

    They move straight towards `centre`, by default the others' mean, which keeps the rows' span.
    """
    if not (is_far := outlyingness > FAR_OUT).any():
        return X
    if centre is None:
        centre = X[~is_far].mean(axis=0, dtype=np.float64)
    clipped = X.copy()
    clipped[is_far] = centre + (X[is_far] - centre) * (to / outlyingness[is_far, None])
    return clipped


def has_high_leverage(z: np.ndarray) -> np.ndarray:
    """Which whitened rows alone give some direction a fifth of its variance, and not by chance."""
    # The second limit is far in the tail of a normal row's chi-squared length.
    return np.vecdot(z, z) > max(len(z) / 5, 3 * z.shape[1] + 15)
