"""Repeated units as two error strata: variation between the units, and within them.

Arrays have one column for each row of the table. Without groups every row is a unit, and the
stratum within units is empty.
"""

from dataclasses import dataclass

import numpy as np

from lowfold.numerics.moments import group_sums

# Whitening must leave something of a unit's mean, so that it can be undone.
_MAX_CORRELATION = 0.99


@dataclass(frozen=True)
class Strata:
    """The unit of each row, the units' sizes, and the share of each mean that whitening keeps."""

    codes: np.ndarray
    sizes: np.ndarray
    kept: np.ndarray

    @classmethod
    def of(cls, groups: np.ndarray | None, residuals: np.ndarray) -> "Strata":
        """Estimate the intraclass correlation of `residuals` by the analysis of variance."""
        n = residuals.shape[1]
        codes = np.arange(n) if groups is None else np.unique(groups, return_inverse=True)[1]
        sizes = np.bincount(codes)
        plain = cls(np.asarray(codes), sizes, np.ones(len(sizes)))
        centred = residuals - residuals.mean(axis=1, keepdims=True)
        if len(sizes) == n or not centred.any():
            return plain
        within = (np.sum(centred**2) - plain.between(centred).sum()) / (n - len(sizes))
        correlation = np.clip(1 - within * n / np.sum(centred**2), 0, _MAX_CORRELATION)
        return cls(plain.codes, sizes, (1 + sizes * correlation / (1 - correlation)) ** -0.5)

    @property
    def is_grouped(self) -> bool:
        return len(self.sizes) < len(self.codes)

    def totals(self, values: np.ndarray) -> np.ndarray:
        """The sums over each unit."""
        return group_sums(values.T, self.codes, len(self.sizes)).T if self.is_grouped else values

    def between(self, values: np.ndarray) -> np.ndarray:
        """The sums of squares that lie between the units."""
        if not self.is_grouped:
            return np.vecdot(values, values)
        return self.totals(values) ** 2 @ (1 / self.sizes)

    def whiten(self, values: np.ndarray) -> np.ndarray:
        """Quasi-demeaning, after which least squares is that of a random-intercept model."""
        return self._scale_means(values, self.kept)

    def unwhiten(self, values: np.ndarray) -> np.ndarray:
        return self._scale_means(values, 1 / self.kept)

    def room(self, basis: np.ndarray) -> np.ndarray:
        """The degrees of freedom that orthonormal rows leave between the units, and within."""
        return np.array([len(self.sizes), len(self.codes) - len(self.sizes)]) - self.used(basis)

    def used(self, basis: np.ndarray) -> np.ndarray:
        """The degrees of freedom that orthonormal rows take between the units, and within."""
        between = self.between(basis).sum() if self.is_grouped else float(len(basis))
        return np.array([between, len(basis) - between])

    def leverage(self, tested: np.ndarray, basis: np.ndarray) -> float:
        """The sum of squares of every unit's products of a `tested` row and a row of `basis`."""
        if not self.is_grouped:
            return np.einsum("ij,ij->j", tested, tested) @ np.einsum("ij,ij->j", basis, basis)
        return sum(np.sum(self.totals(row * basis) ** 2) for row in tested)

    def variances(self, residuals: np.ndarray, room: np.ndarray) -> np.ndarray:
        """The mean squares of the two strata, averaged over the rows of `residuals`."""
        between = self.between(residuals).mean()
        within = max(np.sum(residuals**2) / len(residuals) - between, 0) * self.is_grouped
        return np.array([between, within]) / np.maximum(room, 0.5)

    def _scale_means(self, values: np.ndarray, factors: np.ndarray) -> np.ndarray:
        if not self.is_grouped:
            return values
        return values + (self.totals(values) * ((factors - 1) / self.sizes))[:, self.codes]
