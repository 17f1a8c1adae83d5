"""Choose the terms that a test holds fixed, by forward selection."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from lowfold.inference.variables.features import TREND, Features
from lowfold.inference.variables.strata import Strata
from lowfold.numerics.linalg import orthonormal_basis

# The prior odds of a curve, against those of a trend.
CURVE_ODDS = 0.1
# What is left of a feature is rounding below this share of its sum of squares, in single precision.
_LEAST_LEFT = 1e-4


def residuals_on(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values - (values @ basis.T) @ basis


def added_by(values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Orthonormal rows for what `values` add to the orthonormal rows of `basis`."""
    return orthonormal_basis(values.T.astype(float), basis.T).T


def extended(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.vstack([basis, added_by(values, basis)])


@dataclass(frozen=True)
class Dictionary:
    """Whitened features, and the share of each that lies between the units."""

    features: Features
    strata: Strata
    between: np.ndarray

    @classmethod
    def of(cls, features: Features, strata: Strata) -> "Dictionary":
        return cls(features, strata, np.minimum(strata.between(features.values), 1))

    def select(
        self,
        targets: np.ndarray,
        basis: np.ndarray,
        level: float,
        barred: np.ndarray | None = None,
        *,
        is_adaptive: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The `basis` with the terms that predict `targets`, and a list of those terms' features.

        A trend enters if its p-value is below `level` over the number of columns, which is the risk
        inflation criterion. If `is_adaptive`, the k-th needs only k times that, as in Benjamini and
        Gavrilov's forward selection. Half of each stratum's degrees of freedom stay free.
        """
        features, strata, chosen = self.features, self.strata, list[int]()
        if not len(targets) or not len(features.values):
            return basis, np.array(chosen, int)
        values, starts = features.values, features.starts
        sizes, is_trend = np.diff(starts, append=len(values)), features.kinds[starts] == TREND
        is_open = ~np.isin(features.columns[starts], [] if barred is None else barred)
        odds = np.where(is_trend, 1, CURVE_ODDS) * level / max(is_trend.sum(), 1)
        classes, firsts, of_term = np.unique(2 * sizes + is_trend, True, True)
        costs = np.add.reduceat(np.c_[self.between, 1 - self.between], starts)
        room = strata.room(basis[:0])
        spare = (room / 2 - 0.5).clip(-0.5)
        left, new, total = np.ones(len(values)), basis, np.sum(targets**2)
        for step in range(1, len(starts) + 1):
            targets, room = residuals_on(new, targets), room - strata.used(new)
            if np.sum(targets**2) <= 1e-10 * total:
                break
            products = _squared_products(values, targets, new)
            left -= products[:, len(targets) :].sum(axis=1)
            outer, inner = strata.variances(targets, room) + 1e-12 * total
            noise = np.where(left > _LEAST_LEFT, left, np.inf)
            noise = noise * (inner + self.between * (outer - inner))
            gains = np.add.reduceat(products[:, : len(targets)].sum(axis=1) / noise, starts)
            chances = np.minimum(odds[firsts] * (step if is_adaptive else 1), 0.5)
            gains -= chdtri(classes // 2 * len(targets), chances)[of_term]
            fits = np.all((costs < 0.5) | (room - costs > spare), axis=1)
            gains[~(is_open & fits)] = -np.inf
            if gains[best := gains.argmax()] <= 0:
                break
            is_open[best], rows = False, range(starts[best], starts[best] + sizes[best])
            new = added_by(values[rows], basis)
            basis, chosen = np.vstack([basis, new]), [*chosen, *rows]
        return basis, np.array(chosen, int)

    def explained(self, targets: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sum of squares that each feature alone adds to `basis`, and that due to chance.

        Both are zero for a feature that the basis already holds.
        """
        values, targets = self.features.values, residuals_on(basis, targets)
        products = _squared_products(values, targets, basis)
        left = 1 - products[:, len(targets) :].sum(axis=1)
        outer, inner = self.strata.variances(targets, self.strata.room(basis)) * len(targets)
        is_new = left > _LEAST_LEFT
        squares = products[:, : len(targets)].sum(axis=1) / np.where(is_new, left, np.inf)
        return squares, is_new * (inner + self.between * (outer - inner))


def _squared_products(values: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """Those of each row of `values` with each row of the `others`, in the precision of `values`."""
    return np.square(values @ np.vstack(others, dtype=values.dtype).T)
