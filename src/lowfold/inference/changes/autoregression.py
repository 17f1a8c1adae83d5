"""An autoregression for each series in a stack. Time runs along the last axis.

Each series is reflected at its ends. Padding with zeros would add a jump there, which in a series
of long memory outweighs all of its innovations.
"""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

# The series are in units of their total deviation, and anything this small is rounding.
_ROUNDING = 1e-20


@dataclass(frozen=True)
class Autoregression:
    """The filters that turn series into their innovations.

    Attributes
    ----------
    filters : ndarray of shape (..., order + 1)
        The weights 1, −φ₁, −φ₂, … of each lag.
    variances : ndarray of shape (..., order + 1)
        Those of the innovations, for each order up to this one.
    """

    filters: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, series: np.ndarray, order: int) -> "Autoregression":
        """Solve the Yule–Walker equations of centred series, by the Levinson–Durbin recursion."""
        covariances = np.stack([_autocovariance(series, lag) for lag in range(order + 1)], axis=-1)
        filters, variances = np.zeros((2, *covariances.shape))
        # The margin keeps the filter of an exact cycle stable.
        filters[..., 0], variances[..., 0] = 1, covariances[..., 0] * (1 + 1e-10) + _ROUNDING
        for lag in range(1, order + 1):
            partial = np.vecdot(filters[..., :lag], covariances[..., lag:0:-1])
            partial /= variances[..., lag - 1]
            filters[..., : lag + 1] -= partial[..., None] * filters[..., lag::-1]
            variances[..., lag] = variances[..., lag - 1] * (1 - partial**2)
        return cls(filters, variances)

    @property
    def order(self) -> int:
        return self.filters.shape[-1] - 1

    @property
    def level_precision(self) -> np.ndarray:
        """What each row of a segment adds to the information about its level."""
        return self.filters.sum(axis=-1, keepdims=True) ** 2

    @property
    def jump_precision(self) -> np.ndarray:
        """What the rows next to a change add to the information about its size."""
        return -np.vecdot(self._bands(), np.arange(self.order + 1.0))[..., None]

    def weigh(self, series: np.ndarray) -> np.ndarray:
        """Multiply by the inverse covariance matrix, for innovations of unit variance."""
        bands = self._bands()
        weighed = bands[..., :1] * series
        for lag in range(1, self.order + 1):
            band = bands[..., lag, None]
            scaled = band * series
            weighed[..., lag:] += scaled[..., :-lag]
            weighed[..., :-lag] += scaled[..., lag:]
            weighed[..., :lag] += scaled[..., :lag][..., ::-1]
            weighed[..., -lag:] += scaled[..., -lag:][..., ::-1]
        return weighed

    def innovations(self, series: np.ndarray) -> np.ndarray:
        """Filter series of shape (width, n). The first rows have no past, and run backward."""
        pairs = list(zip(self.filters, series, strict=True))
        forward = np.array([np.convolve(own, weights, "valid") for weights, own in pairs])
        backward = np.array([np.correlate(own, weights, "valid") for weights, own in pairs])
        return np.hstack([backward[:, : self.order], forward])

    def generate(self, innovations: np.ndarray) -> np.ndarray:
        """The series, of shape (size, width, n), that these innovations drive from rest."""
        columns = [lfilter([1], own, innovations[:, j]) for j, own in enumerate(self.filters)]
        return np.stack(columns, axis=1)

    def _bands(self) -> np.ndarray:
        """The diagonals of the inverse covariance matrix, from the main one outward."""
        filters, size = self.filters, self.order + 1
        bands = [np.vecdot(filters[..., lag:], filters[..., : size - lag]) for lag in range(size)]
        return np.stack(bands, axis=-1)


def separated(series: np.ndarray) -> np.ndarray:
    """Rotate centred series, of shape (..., width, n), to the axes of their best symmetric VAR(1).

    Each column has an autoregression of its own, which would miss a slow direction shared by many.
    """
    if series.shape[-2] == 1:
        return series
    # On the principal axes, the Lyapunov equation for the transition matrix is a division.
    variances, axes = np.linalg.eigh(series @ series.mT)
    lagged = axes.mT @ (series[..., 1:] @ series[..., :-1].mT) @ axes
    totals = np.abs(variances[..., None] + variances[..., None, :]) + _ROUNDING
    return (axes @ np.linalg.eigh((lagged + lagged.mT) / totals)[1]).mT @ series


def _autocovariance(series: np.ndarray, lag: int) -> np.ndarray:
    n = series.shape[-1]
    ends = sum(
        np.vecdot(end, end[..., ::-1]) for end in (series[..., :lag], series[..., n - lag :])
    )
    return (np.vecdot(series[..., lag:], series[..., : n - lag]) + ends / 2) / n
