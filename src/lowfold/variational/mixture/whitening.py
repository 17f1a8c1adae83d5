"""The coordinates in which a mixture is fitted, free of units and of dependent columns."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.parallel import map_rows
from lowfold.state import saved
from lowfold.variational.engine.gaussian import LOG_TWO_PI

# Each component has a full covariance, so the work on each row grows as the square of this.
MAX_DIMENSIONS = 100
_DEFAULT_DIMENSIONS = 50

# The width, in deviations, of a value that many rows share, such as the zeros of a measurement.
_LEAST_STEP = 2e-4


@saved("mixture_whitening")
@dataclass(frozen=True)
class Whitening:
    """The leading principal coordinates of standardised columns, each with variance 1.

    The `n_rest` other directions hold noise of variance `rest_variance`, alike for all clusters.
    """

    coordinates: PrincipalCoordinates
    n_rest: int
    rest_variance: float

    @classmethod
    def of(cls, X: np.ndarray, n_dimensions: int | None) -> Self:
        """By default keep one direction for every ten rows, or five if there are few."""
        full, n = PrincipalCoordinates.of(X, standardise=True), len(X)
        full.require_rank(1)
        rank = len(full.variances)
        d = n_dimensions or min(max(n // 10, min(n // 3, 5), 1), _DEFAULT_DIMENSIONS)
        if d >= rank:
            return cls(full, 0, 0.0)
        # Too few rows to span the columns are no proof that the columns are dependent.
        n_rest = (rank if rank < n - 1 else int(np.count_nonzero(full.deviations))) - d
        leading = replace(full, axes=full.axes[:, :d].copy(), variances=full.variances[:d])
        return cls(leading, n_rest, float(full.variances[d:].sum() / n_rest))

    @property
    def deviations(self) -> np.ndarray:
        """Those of the principal coordinates before they are whitened."""
        return np.sqrt(self.coordinates.variances)

    @property
    def loadings(self) -> np.ndarray:
        """The d × p matrix that takes whitened coordinates back to centred columns."""
        return (self.coordinates.axes * self.deviations).T * self.coordinates.scale

    def __call__(self, X: np.ndarray) -> np.ndarray:
        Z = self.coordinates(X)
        Z /= self.deviations
        return Z

    def log_density_offsets(self, X: np.ndarray) -> np.ndarray:
        """What turns each row's log density in these coordinates into one in X's own units."""
        jacobian = -np.log(self.coordinates.scale).sum() - np.log(self.deviations).sum()
        if self.n_rest == 0:
            return np.full(len(X), jacobian)
        squares = map_rows(self.coordinates.squared_offsets, X) / self.rest_variance
        return jacobian - (squares + self.n_rest * (LOG_TWO_PI + np.log(self.rest_variance))) / 2

    def rest(self, noise: np.ndarray) -> np.ndarray:
        """Turn rows of standard noise into the part of X that the coordinates leave out."""
        axes = self.coordinates.axes
        spread = np.sqrt(self.rest_variance) * self.coordinates.deviations
        return (noise - noise @ axes @ axes.T) * spread

    def rest_variances(self) -> np.ndarray:
        """The variance of that part in each column."""
        outside = np.maximum(1 - np.vecdot(self.coordinates.axes, self.coordinates.axes), 0)
        return self.rest_variance * outside * self.coordinates.deviations**2

    def jitter(self, X: np.ndarray) -> np.ndarray:
        """The whitened covariance of noise that blurs each discrete column by half its step.

        Otherwise every value of such a column would be a cluster of unbounded density. Half a step
        is enough that parting a binary column never pays, however unbalanced it is.
        """
        steps = np.zeros(X.shape[1])
        for j in np.flatnonzero(self.coordinates.deviations):
            values, counts = np.unique(X[:, j], return_counts=True)
            if len(values) <= len(X) / 2:
                steps[j] = np.median(np.diff(values.astype(np.float64)))
            if counts.max() > max(2, len(X) / 100):
                steps[j] = max(steps[j], _LEAST_STEP * self.coordinates.deviations[j])
        root = self.coordinates.axes * (steps / 2 / self.coordinates.scale)[:, None]
        root /= self.deviations
        return root.T @ root
