"""Columns on which residuals depend through a curve, by periodograms in each column's rank order.

Straight columns cannot show such an effect. One that oscillates has no low moments and no stable
local gradient either, and a link that starts smooth takes it for noise.
"""

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
from numpy.polynomial.polynomial import polyvander
from scipy.special import chdtri

# The link's inducing points could not follow a faster cosine.
_MAX_HALF_PERIODS = 32
# How often noise may pass for a cosine. That costs only a start, which the evidence then rejects.
_LEVEL = 0.01
# Real tables leave faint ripples in most columns. Under this share of the residual variance, a
# further fit costs much and gains little.
_LEAST_SHARE = 0.05
_MAX_ROWS = 2000


@dataclass(frozen=True)
class Periodogram:
    """The order of the first rows by each column, of shape (n_columns, n_rows)."""

    orders: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray) -> "Periodogram":
        return cls(np.argsort(features[:, :_MAX_ROWS], axis=1, kind="stable").astype(np.int16))

    def peaks(self, residuals: np.ndarray, scores: np.ndarray | None) -> list[tuple[int, int]]:
        """The columns that stand out, strongest first, with the half periods of their cosines.

        A column that acts only through an interaction shows in the residuals' size. That is tried
        too if `scores` are given, less a quartic in each of them, since its partner shows there.
        """
        rows = slice(self.orders.shape[1])
        residuals = residuals[:, rows]
        if scores is None:
            return self._peaks(residuals)
        sizes = np.sqrt(np.linalg.norm(residuals, axis=0))
        quartics = polyvander(scores[:, rows].T, 4).reshape(len(sizes), -1)
        sizes -= quartics @ np.linalg.lstsq(quartics, sizes)[0]
        # A monotone trend in the sizes is heteroscedasticity, or a product that other starts find.
        by_size = {column: count for column, count in self._peaks(sizes[None]) if count > 1}
        by_value = dict(self._peaks(residuals))
        return list((by_value | by_size | by_value).items())

    def _peaks(self, series: np.ndarray) -> list[tuple[int, int]]:
        c, n = series.shape
        half_periods = np.arange(1, min(n // 4 + 2, _MAX_HALF_PERIODS + 1))
        cosines = np.sqrt(2 / n) * np.cos(np.outer(np.arange(n) + 0.5, half_periods * np.pi / n))
        series = series - series.mean(axis=1, keepdims=True)
        series /= np.sqrt(np.mean(series**2, axis=1, keepdims=True)) + 1e-100
        cosines, series = cosines.astype(np.float32), series.astype(np.float32)
        powers = reduce(add, ((each[self.orders] @ cosines) ** 2 for each in series))
        # By chance each power is chi-squared. This is Bonferroni's test of the largest.
        heights = powers.max(axis=1)
        columns = np.flatnonzero(
            heights > max(chdtri(c, _LEVEL / powers.size), _LEAST_SHARE * n * c)
        )
        return [(j, 1 + int(powers[j].argmax())) for j in columns[np.argsort(-heights[columns])]]
