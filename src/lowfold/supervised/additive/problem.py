"""The rows that a fit sees, as features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lowfold.supervised.additive.basis import Basis

# Past this many entries, products of features are taken in float32, which is twice as fast.
_DOUBLE_PRECISION_ENTRIES = 2**16


@dataclass(frozen=True)
class Problem:
    """Rows in random order. `features` has shape (n_features, n_rows).

    The `weights` sum to the effective sample size.
    """

    basis: Basis
    features: np.ndarray
    y: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, basis: Basis, values: np.ndarray, y: np.ndarray, weights: np.ndarray) -> "Problem":
        is_small = len(basis.form) * len(y) <= _DOUBLE_PRECISION_ENTRIES
        return cls(basis, basis(values, np.float64 if is_small else np.float32), y, weights)

    @cached_property
    def squares(self) -> np.ndarray:
        return self.features**2

    @cached_property
    def feature_variances(self) -> np.ndarray:
        return self.squares.mean(axis=1, dtype=float)

    @property
    def n_rows(self) -> int:
        return len(self.y)


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """``left @ right`` as float64, but computed in the precision of the larger of them."""
    dtype = left.dtype if left.size > right.size else right.dtype
    return (left.astype(dtype, copy=False) @ right.astype(dtype, copy=False)).astype(float)
