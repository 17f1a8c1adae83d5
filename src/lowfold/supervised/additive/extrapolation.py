"""The error that no held-out residual shows: that of a row unlike the fitted ones."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from lowfold.preprocessing.table_encoder import OTHER
from lowfold.state import saved

# A cell is outside the data once it passes its column's range by this share of it.
_MARGIN = 0.25
# The residuals speak for a column's unknown cells if this share of their rows had one.
_COMMON = 0.05


@saved("additive_extrapolation")
@dataclass(frozen=True)
class Extrapolation:
    """A column's effect may go on past its range, either way, and an unknown cell hides it.

    Attributes
    ----------
    columns, is_label, is_seldom_unknown : ndarray of shape (n_columns,)
        Those that the prediction or the noise depends on.
    ranges : ndarray of shape (2, n_columns)
    effects : ndarray of shape (n_columns,)
        The standard deviation of what each adds to the prediction.
    usual_error : float
        Any row that is well outside gains this too, even beside the quietest rows.
    codes : dict
        By place among the `columns`, the values of whole numbers that stand for labels.
    """

    columns: np.ndarray
    is_label: np.ndarray
    is_seldom_unknown: np.ndarray
    ranges: np.ndarray
    effects: np.ndarray
    usual_error: float
    codes: dict[int, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        values: np.ndarray,
        groups: np.ndarray | None,
        columns: np.ndarray,
        labels: list[int],
        effects: np.ndarray,
        usual_error: float,
        coded: np.ndarray,
    ) -> "Extrapolation":
        """For some `columns` of encoded rows. The other arguments go by all their columns.

        Whole numbers that may be `coded` labels are taken for them if every value came twice.
        """
        cells, is_label = values[:, columns], np.isin(columns, labels)
        is_unknown = _are_unknown(cells, is_label)
        codes = {}
        for j in np.flatnonzero(np.isin(columns, coded)).tolist():
            distinct, counts = np.unique(cells[~is_unknown[:, j], j], return_counts=True)
            if np.all(counts > 1):
                codes[j] = distinct
        # A label of only one group was unknown while that group was held out.
        for j in [*np.flatnonzero(is_label), *codes] if groups is not None else []:
            is_unknown[:, j] |= pd.Series(groups).groupby(cells[:, j]).transform("nunique") == 1
        ranges = np.array([np.fmin.reduce(cells), np.fmax.reduce(cells)])
        is_seldom = is_unknown.mean(axis=0) < _COMMON
        return cls(columns, is_label, is_seldom, ranges, effects[columns], usual_error, codes)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Its standard deviation at encoded rows."""
        cells, (low, high) = values[:, self.columns], self.ranges
        spans = np.where(self.is_label | (low == high), np.inf, high - low)
        beyond = np.maximum(low - cells, cells - high) / spans - _MARGIN
        # A range is about four deviations. The bound keeps the squares finite.
        beyond = np.minimum(4 * np.fmax(beyond, 0), 1000)
        outside = self.usual_error * np.minimum(beyond.max(axis=1), 1)
        is_unknown = _are_unknown(cells, self.is_label)
        for j, known in self.codes.items():
            is_unknown[:, j] = ~np.isin(cells[:, j], known)
        beyond += is_unknown & self.is_seldom_unknown
        return np.hypot(np.linalg.norm(beyond * self.effects, axis=1), outside)


def _are_unknown(cells: np.ndarray, is_label: np.ndarray) -> np.ndarray:
    return np.isnan(cells) | (is_label & (cells == OTHER))
