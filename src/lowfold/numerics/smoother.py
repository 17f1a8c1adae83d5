"""A low-rank Gaussian-process smoother, and the derivatives of its evidence.

The outputs are a constant, plus a Gaussian process with the Cauchy kernel 1 / (1 + |u − v|²), plus
noise. The process is restricted to the span of the kernel at m landmark rows, so a fit costs
O(nm²). The kernel has no length scale: callers stretch the inputs instead, and the evidence's
gradient with respect to the inputs tells them how.
"""

from dataclasses import dataclass
from functools import lru_cache, reduce
from operator import add

import numpy as np

from lowfold.arrays import beside, namespace
from lowfold.numerics import Array
from lowfold.numerics.linalg import inverse_cholesky
from lowfold.numerics.moments import Moments
from lowfold.numerics.neighbours import squared_distances
from lowfold.numerics.parallel import row_chunks, thread_map
from lowfold.state import saved

# Added to the landmarks' kernel matrix, whose diagonal is 1, so that close landmarks do no harm.
_JITTER = 1e-8
_CHUNKS_KEPT = 16


def cauchy_kernel(A: Array, B: Array) -> Array:
    """1 / (1 + |a − b|²): as accurate here as a Matérn kernel, and it needs no exponential."""
    shifted = squared_distances(A, B, plus=1.0)
    return np.reciprocal(shifted, out=shifted) if isinstance(shifted, np.ndarray) else 1 / shifted


def kernel_gradients(kernel: Array, U: Array, landmarks: Array, heights: Array) -> Array:
    """The gradients of ``kernel @ heights`` at `U`, given the `kernel`, which is overwritten."""
    xp = namespace(U)
    pulls = xp.reshape(heights[:, :, None] * landmarks[:, None, :], (heights.shape[0], -1))
    kernel *= kernel
    towards = xp.reshape(kernel @ pulls, (U.shape[0], -1, U.shape[1]))
    return 2 * (towards - (kernel @ heights)[:, :, None] * U[:, None, :])


def landmark_whitening(landmark_kernel: np.ndarray) -> np.ndarray:
    """The map from the kernel at the landmarks to features that are orthonormal in its norm."""
    return inverse_cholesky(landmark_kernel + _JITTER * np.eye(len(landmark_kernel))).T


@saved("smoother")
@dataclass(frozen=True)
class Smoother:
    """The function u ↦ intercept + features(u) · coefficients, with one column for each output."""

    landmarks: np.ndarray
    whitening: np.ndarray
    coefficients: np.ndarray
    intercept: np.ndarray

    def features(self, U: np.ndarray) -> np.ndarray:
        """Basis functions that are orthonormal in the kernel's norm, at the rows of `U`."""
        return cauchy_kernel(U, self.landmarks) @ self.whitening

    @property
    def heights(self) -> np.ndarray:
        """The coefficients of the kernel at each landmark."""
        return self.whitening @ self.coefficients

    def __call__(self, U: np.ndarray) -> np.ndarray:
        heights = self.heights
        parts = [cauchy_kernel(U[rows], self.landmarks) @ heights for rows in self._chunks(U)]
        return np.concatenate(parts) + self.intercept

    def gradients(self, U: Array) -> Array:
        """Gradients at the rows of `U`, of shape (n_rows, n_outputs, n_inputs)."""
        landmarks, heights = beside(self.landmarks, U), beside(self.heights, U)

        def at(U: Array) -> Array:
            return kernel_gradients(cauchy_kernel(U, landmarks), U, landmarks, heights)

        return namespace(U).concat([at(U[rows, :]) for rows in self._chunks(U)])

    def _chunks(self, U: Array) -> list[slice]:
        return row_chunks(U.shape[0], len(self.landmarks), like=U)


class SmootherFit:
    """The posterior mean given inputs `U` (n × d) and outputs `Y` (n × c), and its evidence.

    With Φ the centred features, A = ΦᵀΦ + ridge · I and S = YᵀY − YᵀΦA⁻¹ΦᵀY, minus the log
    evidence is, up to a constant,

        loss(ν) = (ν / 2) log det S + (c / 2) log det(A / ridge),

    once the outputs' noise covariance is set to its best value S / ν. Here ν is n − 1, less any
    degrees of freedom that the caller has spent on choosing `U`.

    Parameters
    ----------
    landmark_rows : ndarray of int
        The rows of `U` that serve as landmarks.
    ridge : float
        Noise variance over signal variance.
    noise_floor : float
        A variance added to every output's noise, which bounds the reward for a perfect fit.
    weights : ndarray of shape (n,), optional
        Each row's noise precision, relative to the others.

    Attributes
    ----------
    smoother : Smoother
    scatter : ndarray of shape (c, c)
        The matrix S.
    complexity : float
        The second term of the loss.
    dof : float
        The effective number of coefficients for each output.
    """

    def __init__(
        self,
        U: np.ndarray,
        Y: np.ndarray,
        landmark_rows: np.ndarray,
        ridge: float,
        noise_floor: float,
        weights: np.ndarray | None = None,
    ) -> None:
        landmarks, m, c = U[landmark_rows], len(landmark_rows), Y.shape[1]
        self._landmark_kernel = cauchy_kernel(landmarks, landmarks)
        whitening = landmark_whitening(self._landmark_kernel)

        # The gradient needs these again. Small problems keep them and large ones recompute.
        @lru_cache(_CHUNKS_KEPT)
        def expand(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
            kernel = cauchy_kernel(U[start:stop], landmarks)
            table = np.empty((len(kernel), m + c))
            np.matmul(kernel, whitening, out=table[:, :m])
            table[:, m:] = Y[start:stop]
            return kernel, table

        def moments_of(rows: slice) -> Moments:
            table = expand(rows.start, rows.stop)[1]
            return Moments.of(table, None if weights is None else weights[rows])

        self._chunks = row_chunks(len(U), m, min_rows=512)
        total = reduce(add, thread_map(moments_of, self._chunks))
        root = inverse_cholesky(total.scatter[:m, :m] + ridge * np.eye(m))
        explained = root @ total.scatter[:m, m:]
        coefficients = root.T @ explained
        intercept = total.mean[m:] - total.mean[:m] @ coefficients

        self.smoother = Smoother(landmarks, whitening, coefficients, intercept)
        self.scatter = total.scatter[m:, m:] - explained.T @ explained
        self.scatter += noise_floor * total.weight * np.eye(c)
        self.complexity = -c * float(np.log(root.diagonal() * np.sqrt(ridge)).sum())
        self.dof = m - ridge * float(np.vdot(root, root))
        self._U, self._landmark_rows, self._ridge, self._weights = U, landmark_rows, ridge, weights
        self._expand, self._mean, self._root = expand, total.mean, root

    def loss(self, residual_dof: float) -> float:
        """Minus the log evidence."""
        return residual_dof / 2 * np.linalg.slogdet(self.scatter)[1] + self.complexity

    def loss_gradients(self, residual_dof: float) -> tuple[np.ndarray, float]:
        """The derivatives of `loss` with respect to the inputs and to the log of the ridge."""
        landmarks, whitening = self.smoother.landmarks, self.smoother.whitening
        coefficients = self.smoother.coefficients
        m, c = coefficients.shape
        scaled = residual_dof * np.linalg.solve(self.scatter, coefficients.T)
        curvature = c * (self._root.T @ self._root) + coefficients @ scaled
        # The loss's derivative in the kernel matrix is the centred [Φ, Y] times this. Folding
        # the whitening in as well would save a product, but lose the digits that make fits repeat.
        to_kernel = np.vstack([curvature, -scaled]) @ whitening.T
        centring = self._mean @ to_kernel

        def through_rows(rows: slice) -> tuple[np.ndarray, np.ndarray]:
            kernel, table = self._expand(rows.start, rows.stop)
            derivative = table @ to_kernel
            derivative -= centring
            if self._weights is not None:
                derivative *= self._weights[rows, None]
            return through_kernel(derivative, kernel, self._U[rows], landmarks)

        by_rows, by_landmarks = zip(*thread_map(through_rows, self._chunks), strict=True)
        inner = (self._ridge * curvature - c * np.eye(m)) / 2
        among_landmarks = through_kernel(
            whitening @ inner @ whitening.T, self._landmark_kernel, landmarks, landmarks
        )
        gradient = np.concatenate(by_rows)
        gradient[self._landmark_rows] += sum(by_landmarks) + sum(among_landmarks)
        return gradient, float(np.trace(inner))


def through_kernel(
    derivative: np.ndarray, kernel: np.ndarray, A: np.ndarray, B: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Carry a derivative in ``cauchy_kernel(A, B)``, which is overwritten, back to A and B."""
    derivative *= kernel
    derivative *= kernel
    in_A = derivative @ B - (derivative @ np.ones(len(B)))[:, None] * A
    in_B = derivative.T @ A - (np.ones(len(A)) @ derivative)[:, None] * B
    return 2 * in_A, 2 * in_B
