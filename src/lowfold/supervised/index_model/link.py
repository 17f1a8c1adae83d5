"""The link η(u): a constant, a linear part and a sparse Gaussian process.

Scores U have shape (n_directions, n_rows), and η has shape (n_outputs, n_rows).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from lowfold.arrays import beside, is_on_device, namespace
from lowfold.numerics import Array
from lowfold.numerics.kernels import cauchy_kernel
from lowfold.numerics.linalg import inverse_cholesky
from lowfold.numerics.parallel import row_chunks, thread_map
from lowfold.state import saved

# Added to the diagonal of the inducing points' kernel matrix, so that close ones do no harm.
JITTER = 1e-7


@saved("additive_link")
@dataclass(frozen=True)
class Link:
    """η = heights · [1, u, k(z₁, u), …], with the Cauchy kernel k on scores in length scales.

    Attributes
    ----------
    inverse_scales : ndarray of shape (n_directions,)
        The inverse length scales.
    inducing : ndarray of shape (n_inducing, n_directions)
        The inducing points z, in those units. A straight link has none.
    heights : ndarray of shape (n_outputs, 1 + n_directions + n_inducing)
    """

    inverse_scales: np.ndarray
    inducing: np.ndarray
    heights: np.ndarray

    @classmethod
    def identity(cls, intercept: np.ndarray) -> "Link":
        """The link of an additive model, with one direction for each output."""
        d = len(intercept)
        return cls(np.ones(d), np.empty((0, d)), np.column_stack([intercept, np.eye(d)]))

    @property
    def is_straight(self) -> bool:
        return not len(self.inducing)

    def __call__(self, U: np.ndarray) -> np.ndarray:
        first = 1 + len(U)
        eta = self.heights[:, :1] + self.heights[:, 1:first] @ U
        if self.is_straight:
            return eta

        def bend(rows: slice) -> np.ndarray:
            return self.heights[:, first:] @ self._kernel(U[:, rows])

        return eta + np.hstack(list(thread_map(bend, self._chunks(U))))

    def at(self, features: np.ndarray) -> np.ndarray:
        """η at the rows that have these `features`."""
        return self.heights @ features

    def left_to_scores(self, information: np.ndarray) -> np.ndarray:
        """How much of the rows' information is not spent on terms that compete with the scores."""
        return information

    def features(self, U: Array) -> Array:
        """What the `heights` multiply."""
        if is_on_device(U):
            xp = namespace(U)
            return xp.concat([xp.ones_like(U[:1, :]), U, self._kernel(U)])
        features = np.empty((self.heights.shape[1], U.shape[1]))
        features[0], features[1 : 1 + len(U)] = 1, U

        def fill(rows: slice) -> None:
            features[1 + len(U) :, rows] = self._kernel(U[:, rows])

        if not self.is_straight:
            list(thread_map(fill, self._chunks(U)))
        return features

    def feature_slopes(self, features: np.ndarray) -> np.ndarray:
        """The derivatives of `features`, of shape (n_features, n_directions, n_rows)."""
        d = len(self.inverse_scales)
        slopes = np.zeros((len(features), d, features.shape[1]))
        slopes[1 : 1 + d] = np.eye(d)[:, :, None]
        bends = slopes[1 + d :]
        np.subtract(
            self.inducing[:, :, None], features[1 : 1 + d] * self.inverse_scales[:, None], bends
        )
        bends *= 2 * self.inverse_scales[:, None]
        bends *= features[1 + d :, None] ** 2
        return slopes

    def slopes(self, features: Array) -> "Slopes":
        """The gradient of each output at the rows that have these `features`."""
        xp, d, n = namespace(features), len(self.inverse_scales), features.shape[1]
        linear = beside(self.heights[:, 1 : 1 + d].T[:, :, None], features)
        if self.is_straight:
            return Slopes(linear)
        heights = self.heights[:, 1 + d :]
        moments = np.concatenate([heights[None], self.inducing.T[:, None] * heights])
        moments = beside(moments.reshape(-1, heights.shape[1]), features)
        parts = thread_map(
            lambda rows: moments @ features[1 + d :, rows] ** 2, self._chunks(features), features
        )
        sums = xp.reshape(xp.concat(list(parts), axis=1), (d + 1, -1, n))
        inverse_scales = beside(self.inverse_scales[:, None, None], features)
        inputs = inverse_scales * features[1 : 1 + d, None, :]
        return Slopes(linear + 2 * inverse_scales * (sums[1:, ...] - sums[0, ...] * inputs))

    def whitening(self) -> np.ndarray:
        """The map from the kernels to features that are orthonormal in the kernel's norm."""
        # Exact differences keep the matrix definite beside a point that is very far out.
        kernel = 1 / (1 + cdist(self.inducing, self.inducing, "sqeuclidean"))
        return inverse_cholesky(kernel + JITTER * np.eye(len(kernel))) if len(kernel) else kernel

    def shifted(self, offset: np.ndarray) -> "Link":
        """The same function of scores that are greater by `offset`."""
        heights = self.heights.copy()
        heights[:, 0] -= heights[:, 1 : 1 + len(offset)] @ offset
        return replace(self, inducing=self.inducing + offset * self.inverse_scales, heights=heights)

    def _kernel(self, U: Array) -> Array:
        return cauchy_kernel(beside(self.inducing, U), U.T * beside(self.inverse_scales, U))

    def _chunks(self, U: Array) -> list[slice]:
        return row_chunks(U.shape[1], len(self.inducing), min_rows=1024, like=U)


@dataclass(frozen=True)
class Slopes:
    """∂η/∂u, of shape (n_directions, n_outputs, n_rows), or with one row that stands for all."""

    values: np.ndarray

    def push(self, change: np.ndarray) -> np.ndarray:
        """The change in η that a change in the scores makes."""
        if self.values.shape[2] == 1:
            return self.values[:, :, 0].T @ change
        return np.einsum("kcn,kn->cn", self.values, change)

    def pull(self, gradient: np.ndarray) -> np.ndarray:
        """The gradient in the scores, from that in η."""
        if self.values.shape[2] == 1:
            return self.values[:, :, 0] @ gradient
        return np.einsum("kcn,cn->kn", self.values, gradient)

    def squared(self) -> "Slopes":
        return Slopes(self.values**2)


def quadratic_forms(covariances: np.ndarray, features: np.ndarray) -> np.ndarray:
    """The variance of each output at each row, from the covariances of its heights."""
    return np.maximum([np.einsum("ij,ij->j", C @ features, features) for C in covariances], 0)
