"""The rows that a fit sees, as features."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.stats import rankdata

from lowfold.model_selection.effective_size import design_effects
from lowfold.supervised.index_model.adjustment import Adjusters, adjuster_features
from lowfold.supervised.index_model.basis import Basis
from lowfold.supervised.index_model.covariance import product

# Past this many entries, products of features are taken in float32, which is twice as fast.
_DOUBLE_PRECISION_ENTRIES = 2**16


@dataclass(frozen=True)
class Problem:
    """Rows in random order. `features` has shape (n_features, n_rows).

    The `weights` sum to the effective sample size, which for any one feature is smaller still by
    its entry of `design_effects`, if the rows come in groups. With `adjusters`, the features are
    their residuals on those.
    """

    basis: Basis
    features: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    design_effects: np.ndarray
    adjusters: Adjusters | None = None

    @classmethod
    def of(
        cls,
        basis: Basis,
        values: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray,
        groups: np.ndarray | None = None,
        adjusting: Basis | None = None,
    ) -> "Problem":
        is_small = len(basis.form) * len(y) <= _DOUBLE_PRECISION_ENTRIES
        dtype = np.float64 if is_small else np.float32
        features, adjusters = basis(values, dtype), None
        if adjusting is not None:
            own = adjuster_features(adjusting, values, dtype)
            adjusters = Adjusters.partialled_out_of(features, adjusting, own, weights)
        if groups is None:
            return cls(basis, features, y, weights, np.ones(len(features)), adjusters)
        outputs = robust_outputs(y)
        if adjusters is not None:
            outputs = adjusters.residuals(outputs.T).T
        effects = design_effects(features.T, outputs, groups)
        return cls(basis, features, y, weights, effects, adjusters)

    def take(self, rows: np.ndarray) -> "Problem":
        features, weights, adjusters = self.features[:, rows], self.weights[rows], self.adjusters
        if adjusters is not None:
            own = adjusters.features[:, rows]
            features = features + adjusters.loadings.astype(own.dtype) @ own
            adjusters = Adjusters.partialled_out_of(features, adjusters.basis, own, weights)
        return replace(
            self, features=features, y=self.y[rows], weights=weights, adjusters=adjusters
        )

    def inputs(self, coefficients: np.ndarray) -> np.ndarray:
        """The scores of the whole features, with what the adjusters predict of them."""
        scores = product(coefficients, self.features)
        if self.adjusters is None:
            return scores
        return scores + product(coefficients @ self.adjusters.loadings, self.adjusters.features)

    @cached_property
    def squares(self) -> np.ndarray:
        return self.features**2

    @cached_property
    def feature_variances(self) -> np.ndarray:
        return self.squares.mean(axis=1, dtype=float)

    @property
    def n_rows(self) -> int:
        return len(self.y)


def robust_outputs(y: np.ndarray) -> np.ndarray:
    """Indicators of classes, or else ranks, of shape (n_rows, n_outputs)."""
    if y.dtype.kind == "i":
        return np.eye(y.max() + 1)[y]
    return rankdata(y.reshape(len(y), -1), axis=0)
