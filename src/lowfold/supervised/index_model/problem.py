"""The rows that a fit sees, as features."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.stats import rankdata

from lowfold.model_selection.effective_size import design_effects
from lowfold.supervised.index_model.basis import Basis

# Past this many entries, products of features are taken in float32, which is twice as fast.
_DOUBLE_PRECISION_ENTRIES = 2**16


@dataclass(frozen=True)
class Problem:
    """Rows in random order. `features` has shape (n_features, n_rows).

    The `weights` sum to the effective sample size, which for any one feature is smaller still by
    its entry of `design_effects`, if the rows come in groups.
    """

    basis: Basis
    features: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    design_effects: np.ndarray

    @classmethod
    def of(
        cls,
        basis: Basis,
        values: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray,
        groups: np.ndarray | None = None,
    ) -> "Problem":
        is_small = len(basis.form) * len(y) <= _DOUBLE_PRECISION_ENTRIES
        features = basis(values, np.float64 if is_small else np.float32)
        if groups is None:
            return cls(basis, features, y, weights, np.ones(len(features)))
        is_classes = y.dtype.kind == "i"
        outputs = np.eye(y.max() + 1)[y] if is_classes else rankdata(y.reshape(len(y), -1), axis=0)
        return cls(basis, features, y, weights, design_effects(features.T, outputs, groups))

    def take(self, rows: np.ndarray) -> "Problem":
        return replace(
            self, features=self.features[:, rows], y=self.y[rows], weights=self.weights[rows]
        )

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
