"""Refit a sample's model to all the rows, in a few passes that each sum one gradient.

The inducing points, the length scales and the noise levels stay as the sample left them. The
directions and the link's coefficients move together, by Gauss-Newton steps. The gradient is summed
over all the rows, so the solution is theirs. The curvature sets only the rate of convergence and
costs far more for each row, so it comes from the sample, with Anderson acceleration to correct it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lowfold.arrays import beside, namespace, to_host
from lowfold.numerics import Array
from lowfold.numerics.iteration import iterate, progress
from lowfold.numerics.linalg import conjugate_gradients, inverse_cholesky
from lowfold.numerics.optimise import anderson_weights
from lowfold.numerics.parallel import row_chunks, thread_map
from lowfold.numerics.smoother import cauchy_kernel, kernel_gradients
from lowfold.supervised.legacy.index_model import IndexModel, Problem
from lowfold.supervised.legacy.noise import NoiseLevels
from lowfold.supervised.legacy.optimise import RIDGE_RANGE

_MAX_PASSES = 8
# The passes stop once the distance left to go would add this share to the squared error.
_TOLERANCE = 0.1
# The link's tails settle slowly and barely move the directions, so they count for less.
_LINK_SHARE = 0.1
# Noiseless data have no sampling error to set the tolerance, so this much noise is assumed.
_LEAST_NOISE = 1e-4
# Bounds the features and slopes that are kept for the curvature: 128 MB.
_CURVATURE_ENTRIES = 2**24
# A row is an outlier, and left out, at this multiple of the distance of the sample's farthest.
_OUTLIER_DISTANCE = 2
# The sample knows too little of the link's tails to size a step there. So the curvature has this
# multiple of the sample's ridge for each sample's worth of rows, which leaves the solution alone.
_DAMPING = 3


@dataclass(frozen=True)
class GradientSum:
    """The weighted log-likelihood's gradient in a model's link and directions, summed over rows."""

    model: IndexModel
    noise: NoiseLevels
    precision: np.ndarray
    variances: np.ndarray
    squared_reach: float

    def __call__(self, X: Array, Y: Array) -> np.ndarray:
        """The sum over these rows, in the problem's coordinates, as one vector on the host."""
        xp, model, link = namespace(X), self.model, self.model.smoother
        small = (model.basis, model.stretch, link.landmarks, link.heights, link.intercept)
        basis, stretch, landmarks, heights, intercept = (beside(array, X) for array in small)
        precision, whitening = beside(self.precision, X), beside(1 / self.variances, X)

        def of_chunk(rows: slice) -> Array:
            part = X[rows, :]
            scores = part @ basis
            inputs = scores @ stretch
            kernel = cauchy_kernel(inputs, landmarks)
            fitted = kernel @ heights + intercept
            residuals = Y[rows, :] - fitted
            is_inlier = xp.astype((part * part) @ whitening <= self.squared_reach, xp.float64)
            weights = self.noise.weights(scores, fitted, residuals) * is_inlier
            forces = (residuals * weights[:, None]) @ precision
            on_link = xp.concat([kernel.T @ forces, xp.sum(forces, axis=0, keepdims=True)])
            slopes = kernel_gradients(kernel, inputs, landmarks, heights)
            on_inputs = part.T @ xp.sum(slopes * forces[:, :, None], axis=1)
            return xp.concat([xp.reshape(on_link, (-1,)), xp.reshape(on_inputs, (-1,))])

        width = max(len(link.landmarks), model.dimension * Y.shape[1])
        return to_host(sum(map(of_chunk, row_chunks(X.shape[0], width, min_rows=512, like=X))))


def fit_all_rows(
    sample: Problem, model: IndexModel, n_rows: int, total: Callable[[GradientSum], np.ndarray]
) -> IndexModel:
    """Refit a model of `sample` to `n_rows` rows, over which `total` takes a `GradientSum`.

    The evidence and the uncertainty are the sample's, scaled to that many rows.
    """
    equations = _Equations(sample, model, n_rows)
    iterates: list[_Iterate] = []

    def step(point: np.ndarray) -> tuple[np.ndarray, float]:
        descent = equations.descent(point, total)
        iterates.append(_Iterate(point, descent, equations.solve(descent)))
        mixed = _anderson_mix(iterates)
        if (excess := equations.excess_error(mixed)) <= _TOLERANCE:
            return mixed.point, excess
        # The step that is still to be taken should shrink the distance as the last one did.
        nearest = min(each.distance for each in iterates[:-1] or iterates)
        return mixed.point + mixed.step, excess * min(1, iterates[-1].distance / nearest)

    with progress("Fitting all the rows"):
        run = iterate(step, equations.start, tol=_TOLERANCE, max_iter=_MAX_PASSES)
    point = run.state if run.converged else min(iterates, key=lambda each: each.distance).point
    growth = n_rows / len(sample.X)
    return replace(
        equations.model_at(point),
        evidence=model.evidence * growth,
        uncertainty=model.uncertainty / growth,
        n_iter=model.n_iter + run.n_iter,
        # Without evidence of structure the directions are not identified, so need not converge.
        converged=model.converged and (run.converged or model.evidence < 10),
    )


class _Iterate(NamedTuple):
    point: np.ndarray
    descent: np.ndarray
    step: np.ndarray

    @property
    def distance(self) -> float:
        """The squared distance to the solution, in standard errors."""
        return float(self.descent @ self.step)


def _anderson_mix(iterates: list[_Iterate]) -> _Iterate:
    """Anderson's mix of the iterates: the nearest to the solution, were the equations linear."""
    points, descents, steps = (np.array(column) for column in zip(*iterates, strict=True))
    weights = anderson_weights(descents, steps)
    return _Iterate(weights @ points, weights @ descents, weights @ steps)


class _Equations:
    """Penalised least squares in a vector of the link's coefficients and the directions."""

    def __init__(self, sample: Problem, model: IndexModel, n_rows: int) -> None:
        link, (p, d), c = model.smoother, model.basis.shape, sample.Y.shape[1]
        scores, fitted = sample.X @ model.basis, model(sample.X)
        residuals = sample.Y - fitted
        noise = NoiseLevels.of(scores, sample.Y, fitted, is_continuous=sample.is_continuous)
        weights = noise.weights(scores, fitted, residuals)
        covariance = (residuals.T * weights) @ residuals / len(residuals)
        self._covariance = covariance + sample.noise_floor * np.eye(c)
        precision = np.linalg.inv(self._covariance)
        reach = (
            _OUTLIER_DISTANCE**2
            * np.einsum("ij,ij,j->i", sample.X, sample.X, 1 / sample.variances).max()
        )
        self._gradient_sum = GradientSum(model, noise, precision, sample.variances, float(reach))
        self.start = _joined(np.vstack([link.coefficients, link.intercept]), model.basis)
        self._noise_level = np.vdot(precision, covariance + _LEAST_NOISE * np.eye(c)) / c

        m = len(link.landmarks)
        self._ridges = np.append(np.full(m, max(model.ridge, RIDGE_RANGE[0] * n_rows)), 0)
        self._damping = np.append(np.full(m, _DAMPING * model.ridge * n_rows / len(sample.X)), 0)
        self._prior = p * d / np.vdot(model.basis, model.basis)
        kept = slice(None, None, 1 + len(sample.X) * (m + c * d) // _CURVATURE_ENTRIES)
        self._X = sample.X[kept]
        roots = np.sqrt(weights[kept, None] * n_rows / len(self._X))
        self._features = np.ones((len(self._X), m + 1))
        for rows in row_chunks(len(self._X), m):
            self._features[rows, :m] = link.features(model.inputs(self._X[rows]))
        self._features *= roots
        self._slopes = model.gradients(self._X) * roots[:, :, None]
        self._link_root = inverse_cholesky(
            self._features.T @ self._features + np.diag(self._damping)
        )
        outer = np.tensordot(self._slopes, precision @ self._slopes, axes=([0, 1], [0, 1]))
        steepness, self._rotation = np.linalg.eigh(outer)
        self._turn_precision = sample.variances[:, None] * np.abs(steepness) + self._prior

    def model_at(self, point: np.ndarray) -> IndexModel:
        coefficients, basis = self._split(point)
        model = self._gradient_sum.model
        link = replace(model.smoother, coefficients=coefficients[:-1], intercept=coefficients[-1])
        return replace(model, basis=basis, smoother=link)

    def descent(self, point: np.ndarray, total: Callable[[GradientSum], np.ndarray]) -> np.ndarray:
        """Minus the gradient of the loss over all the rows."""
        model = self.model_at(point)
        on_link, on_inputs = self._split(total(replace(self._gradient_sum, model=model)))
        on_link = np.vstack([model.smoother.whitening.T @ on_link[:-1], on_link[-1]])
        return _joined(on_link, on_inputs @ model.stretch.T) - self._penalty(point, self._ridges)

    def solve(self, descent: np.ndarray) -> np.ndarray:
        """The Gauss-Newton step, without forming a matrix whose side is the number of unknowns."""
        return conjugate_gradients(
            self._curvature, descent, self._preconditioned, tol=0.01, max_iter=40
        ).state

    def excess_error(self, at: _Iterate) -> float:
        """The squared distance to the solution, as a share of the solution's own squared error."""
        (on_link, turn), model = self._split(at.step), self._gradient_sum.model
        turned = np.mean(self._turn_precision * (turn @ self._rotation) ** 2)
        overall = at.distance / (on_link.shape[1] * (model.dof + 1) + turn.size)
        return float(max(turned, _LINK_SHARE * overall) / self._noise_level)

    def _curvature(self, step: np.ndarray) -> np.ndarray:
        coefficients, turn = self._split(step)

        def of_chunk(rows: slice) -> np.ndarray:
            X, features, slopes = self._X[rows], self._features[rows], self._slopes[rows]
            changes = features @ coefficients + np.einsum("icd,id->ic", slopes, X @ turn)
            forces = changes @ self._gradient_sum.precision
            return _joined(features.T @ forces, X.T @ np.einsum("icd,ic->id", slopes, forces))

        chunks = row_chunks(*self._features.shape)
        return sum(thread_map(of_chunk, chunks), self._penalty(step, self._damping))

    def _penalty(self, point: np.ndarray, ridges: np.ndarray) -> np.ndarray:
        coefficients, basis = self._split(point)
        on_link = ridges[:, None] * coefficients @ self._gradient_sum.precision
        return _joined(on_link, self._prior * basis)

    def _preconditioned(self, descent: np.ndarray) -> np.ndarray:
        """A block-diagonal preconditioner, with a Kronecker product for the directions' block.

        A rotation within the span would only change the length scales, so none is taken.
        """
        on_link, on_basis = self._split(descent)
        basis = self._gradient_sum.model.basis
        dual = self._gradient_sum.variances[:, None] * basis
        on_basis = on_basis - dual @ (basis.T @ on_basis)
        turn = (on_basis @ self._rotation / self._turn_precision) @ self._rotation.T
        coefficients = self._link_root.T @ (self._link_root @ on_link) @ self._covariance
        return _joined(coefficients, turn - basis @ (dual.T @ turn))

    def _split(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        basis = self._gradient_sum.model.basis
        link, rest = np.split(vector, [len(vector) - basis.size])
        return link.reshape(len(self._ridges), -1), rest.reshape(basis.shape)


def _joined(link: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return np.concatenate([link.ravel(), basis.ravel()])
