"""The first pass over a tall table, and further ones for outlying cells or duplicate rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lowfold.numerics.coordinates import column_scales
from lowfold.numerics.moments import Moments, moments
from lowfold.numerics.sampling import generator
from lowfold.preprocessing.duplicates import Duplicates, count_values, row_hashes
from lowfold.preprocessing.outliers import Clipping, clip_outliers
from lowfold.preprocessing.shuffle import Shuffle
from lowfold.supervised.inverse.table import MAX_INSPECTED_ROWS, SPREAD_RATIO, Table
from lowfold.supervised.inverse.targets import Targets

# From rows and their response to the moments of X, and any other sums.
Summary = Callable[[np.ndarray, np.ndarray], tuple[Moments, Any]]


def beside_moments(sums: Callable[..., Any], X: np.ndarray, Y: np.ndarray) -> tuple[Moments, Any]:
    """A `Summary`, once it is given its `sums`."""
    return moments(X), sums(X, Y)


@dataclass(frozen=True)
class Survey:
    """A winsorized `table`, its summary, and a function that gives the `held` rows.

    `is_distinct` marks one row of each set of copies, and is None if there are no copies.
    """

    table: Table
    moments: Moments
    sums: Any
    held: Callable[[np.ndarray], np.ndarray]
    clipping: Clipping
    is_distinct: np.ndarray | None = None

    @classmethod
    def of(cls, table: Table, summary: Summary, rows: np.ndarray) -> "Survey":
        """Add up the `summary` and hold these `rows`, in one pass if the spot check is passed."""
        n = len(table.X)
        spots = spot_rows(n)
        wanted = np.concatenate([spots, rows])
        held, (total, sums) = table.hold_and_sum(wanted, summary)
        sample, targets = held(spots), table.targets.take(spots)
        deviations = column_scales(total, table.X.dtype, standardise=True)[0]
        clipping, mean = Clipping.none(len(deviations)), total.mean
        if n > MAX_INSPECTED_ROWS and passes_spot_check(sample, targets, deviations):
            return cls(table, total, sums, held, clipping)
        if (winsorized := table.winsorized(sample, deviations)).n_clipped is not None:
            held, (total, sums) = winsorized.hold_and_sum(wanted, summary)
            clipping = Clipping(winsorized.n_clipped, mean - total.mean)
        return cls(winsorized, total, sums, held, clipping, _distinct_mask(winsorized))

    @property
    def n_distinct(self) -> int:
        return len(self.table.X) if self.is_distinct is None else int(self.is_distinct.sum())


def spot_rows(n_rows: int) -> np.ndarray:
    """10 √n random rows, in order. If every row has a duplicate, about 50 pairs are among them."""
    count = min(n_rows, int(10 * np.sqrt(n_rows)))
    return np.sort(generator(0).choice(n_rows, count, replace=False))


def passes_spot_check(sample: np.ndarray, targets: Targets, deviations: np.ndarray) -> bool:
    """Whether the `spot_rows` of a table show no sign of outlying cells or of duplicate rows.

    Outliers are either drawn too, or leave the sample's spread far short of the whole columns'
    `deviations`.
    """
    return bool(
        np.all(deviations <= SPREAD_RATIO * sample.std(axis=0, dtype=np.float64))
        and clip_outliers(sample) is sample
        and Shuffle.of(sample, targets.key(), generator(0)).n_distinct == len(sample)
    )


def _distinct_mask(table: Table) -> np.ndarray | None:
    """One row of each set of duplicates. It takes a pass only if y and a column of X have ties."""
    n, key = len(table.X), table.targets.key()
    if count_values(key) == n:
        return None
    if isinstance(table.X, np.ndarray) and count_values(table.X[:, 0]) == n:
        return None
    duplicates = Duplicates.among(np.concatenate(table.sum(_hashes)), key)
    return None if duplicates is None else duplicates.is_original


def _hashes(X: np.ndarray, Y: np.ndarray) -> list[np.ndarray]:
    return [row_hashes(X)]
