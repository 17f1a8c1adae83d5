"""Maximise the evidence of the model y = g(Vᵀx) + noise over the directions V and the link g.

The link is the Gaussian-process smoother. Its inputs are u = AᵀVᵀx, where the scores Vᵀx are
uncorrelated with unit variance and the d × d stretch A holds the length scales. The entries of V
have a Gaussian prior whose variance is estimated too. It has no effect on uncorrelated columns of
equal variance, and acts as ridge regression does where they are collinear or outnumber the rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.iteration import iterate, minimise
from lowfold.numerics.linalg import inverse_cholesky, leading_eigenpairs
from lowfold.numerics.moments import moments
from lowfold.numerics.neighbours import spread_rows
from lowfold.numerics.smoother import Smoother, SmootherFit
from lowfold.supervised.response import Response

_MIN_LANDMARKS = 64
_MAX_LANDMARKS = 256
# The ridge is kept between these multiples of n: below, rounding error in ΦᵀΦ would show.
_RIDGE_RANGE = (1e-11, 1e3)
_CURVATURE_ROWS = 2000


@dataclass(frozen=True)
class Problem:
    """Rows in random order: uncorrelated columns `X` with the given `variances`, and outputs."""

    X: np.ndarray
    Y: np.ndarray
    variances: np.ndarray
    is_continuous: bool
    weights: np.ndarray | None = None

    @classmethod
    def of(
        cls, X: np.ndarray, coordinates: PrincipalCoordinates, response: Response, order: np.ndarray
    ) -> "Problem":
        is_continuous = response.kind == "continuous"
        return cls(
            coordinates(X, order), response.outputs[order], coordinates.variances, is_continuous
        )

    @property
    def noise_floor(self) -> float:
        # Classes that separate would otherwise pay without limit for a sharper step, and the few
        # rows at the margin would set the answer.
        return 1e-8 if self.is_continuous else 0.2

    def take(self, rows: slice | np.ndarray) -> "Problem":
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, X=self.X[rows], Y=self.Y[rows], weights=weights)

    def orthonormalising(self, directions: np.ndarray) -> np.ndarray:
        """The triangular T for which ``directions @ T`` gives uncorrelated unit scores."""
        triangle = np.linalg.qr(directions * np.sqrt(self.variances)[:, None], mode="r")
        return np.linalg.inv(triangle)

    @cached_property
    def null_cost(self) -> float:
        """Minus the log evidence of the model with no directions."""
        n, c = self.Y.shape
        total = moments(self.Y, self.weights)
        covariance = (total.scatter + self.noise_floor * total.weight * np.eye(c)) / (n - 1)
        return (n - 1) / 2 * (np.linalg.slogdet(covariance)[1] + c)


@dataclass(frozen=True)
class Start:
    """A point of the search: the directions V, the stretch A, and the smoother's settings."""

    basis: np.ndarray
    stretch: np.ndarray
    ridge: float
    n_landmarks: int

    @classmethod
    def along(cls, directions: np.ndarray, problem: Problem) -> "Start":
        """A smooth link along any independent directions."""
        d = directions.shape[1]
        basis = directions @ problem.orthonormalising(directions)
        return cls(basis, np.eye(d) * 0.5 / np.sqrt(d), 0.03, _MIN_LANDMARKS)

    @property
    def dimension(self) -> int:
        return self.basis.shape[1]

    def inputs(self, X: np.ndarray) -> np.ndarray:
        return X @ (self.basis @ self.stretch)


@dataclass(frozen=True)
class IndexModel(Start):
    """A fitted link on directions that are ordered from the steepest down.

    Its `evidence` is the log Bayes factor against a constant, with the directions integrated out by
    Laplace's method.
    """

    smoother: Smoother
    dof: float
    evidence: float
    n_iter: int = 0
    converged: bool = False

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.smoother(self.inputs(X))

    def gradients(self, X: np.ndarray) -> np.ndarray:
        """Gradients as combinations of the columns of `basis`: (n_rows, n_outputs, dimension)."""
        return self.smoother.gradients(self.inputs(X)) @ self.stretch.T

    @property
    def kernel_coefficients(self) -> np.ndarray:
        """The gradients' coefficients in the kernel's basis, by interpolation at the landmarks."""
        at_landmarks = self.smoother.gradients(self.smoother.landmarks) @ self.stretch.T
        return np.tensordot(self.smoother.whitening, at_landmarks, axes=(0, 0))


def polish(problem: Problem, model: IndexModel) -> IndexModel:
    """Improve a model of `problem` until a round gains less than a nat or so of evidence.

    The steps ignore how the volume term grows with the link's steepness. Where rows are few for
    the columns they would go on to fit the noise with an ever more jagged link, so a round that
    lowers the full evidence is undone.
    """
    tol = 1 + len(problem.X) / 1000

    def step(model: IndexModel) -> tuple[IndexModel, float]:
        moved = polish_round(problem, model, max_iter=12)
        gain = moved.evidence - model.evidence
        if gain < -1:
            return model, 0.0
        return moved, np.inf if moved.n_landmarks > model.n_landmarks else gain

    run = iterate(step, model, tol=tol, max_iter=20)
    return replace(run.state, n_iter=run.n_iter, converged=run.converged)


def polish_round(problem: Problem, start: Start, *, max_iter: int) -> IndexModel:
    """Place landmarks, estimate the prior and the curvature, then take quasi-Newton steps."""
    X, n = problem.X, len(problem.X)
    n_landmarks = max(2, min(start.n_landmarks, n // 2))
    # The farthest rows of a large sample would all be at its edge.
    landmark_rows = spread_rows(start.inputs(X[: 4 * n_landmarks]), n_landmarks)

    def fit(U: np.ndarray, ridge: float) -> SmootherFit:
        return SmootherFit(U, problem.Y, landmark_rows, ridge, problem.noise_floor, problem.weights)

    last_fit = fit(start.inputs(X), start.ridge)
    chart = _Chart(problem, start, last_fit)
    best: list = []
    values: list[float] = []

    def objective(step: np.ndarray) -> tuple[float, np.ndarray]:
        point = chart.move(step)
        current = fit(point.inputs(X), point.ridge) if values else last_fit
        by_input, by_ridge = current.loss_gradients(chart.residual_dof)
        prior, gradient = chart.prior_and_gradient(point, X.T @ by_input, by_ridge)
        values.append(current.loss(chart.residual_dof) + prior)
        if values[-1] <= min(values):
            best[:] = point, current
        return values[-1], gradient

    minimise(objective, np.zeros(chart.size), tol=0.03 * (1 + n / 1000), max_iter=max_iter)
    point, final = best
    end = _Chart(problem, point, final)
    # A link that uses a good part of its landmarks may want more than they can give.
    crowded = final.dof > 0.6 * start.n_landmarks and start.n_landmarks < min(
        _MAX_LANDMARKS, n // 2
    )
    n_landmarks = min(_MAX_LANDMARKS, start.n_landmarks * 3 // 2) if crowded else start.n_landmarks
    return IndexModel(
        end.basis,
        end.stretch,
        point.ridge,
        n_landmarks,
        final.smoother,
        final.dof,
        problem.null_cost - end.cost,
    )


class _Chart:
    """Coordinates around a point in which the loss has roughly unit curvature.

    The information about V is taken to be the Kronecker product of the columns' covariance and
    the outer product of the link's gradients. Both are diagonal here, so it gives at little cost
    the scaling of the steps, the prior's variance, and the volume term of Laplace's method.
    """

    def __init__(self, problem: Problem, point: Start, fit: SmootherFit) -> None:
        (n, c), (p, d) = problem.Y.shape, point.basis.shape
        self._problem, self._point = problem, point
        to_unit = problem.orthonormalising(point.basis)
        stretch = np.linalg.solve(to_unit, point.stretch)
        slopes = fit.smoother.gradients(point.inputs(problem.X[:_CURVATURE_ROWS])) @ stretch.T
        if problem.weights is not None:
            slopes *= np.sqrt(problem.weights[:_CURVATURE_ROWS, None, None])
        slopes = (inverse_cholesky(fit.scatter) @ slopes).reshape(-1, d)
        steepness, rotation = leading_eigenpairs(slopes.T @ slopes * (n * c / len(slopes)))
        self.basis, self.stretch = point.basis @ to_unit @ rotation, rotation.T @ stretch
        self._dual = problem.variances[:, None] * self.basis

        # MacKay's fixed point for the prior's variance and the degrees of freedom left for noise.
        information = problem.variances[:, None] * np.maximum(steepness, 1e-12)
        free, length = (p - d) / p, float(np.vdot(self.basis, self.basis))
        self._variance, self.residual_dof = length / (p * d), n - 1.0
        for _ in range(12):
            gain = information * (self._variance * self.residual_dof)
            determined = float(np.sum(gain / (1 + gain)))
            self._variance = length / max(determined, d)
            self.residual_dof *= (n - 1) / (self.residual_dof + free * determined / c)
        information = information * self.residual_dof

        # A turn within the span only changes the stretch, and the link absorbs most of that.
        lengths = np.maximum(np.linalg.svd(stretch, compute_uv=False), 1e-12)
        by_stretch = (c * fit.dof / d) * (lengths[:, None] / lengths) ** 2
        within = np.minimum(by_stretch, np.abs(steepness[:, None]) * self.residual_dof)
        volume = (
            free * np.log1p(information * self._variance).sum()
            + np.log1p(np.triu(within) / d).sum()
        )

        noise = fit.scatter / self.residual_dof
        self.cost = (
            (n - 1) / 2 * np.linalg.slogdet(noise)[1]
            + self.residual_dof * c / 2
            + fit.complexity
            + (length / self._variance + volume) / 2
        )
        self._turn_scale = (information + 1 / self._variance) ** -0.5
        self._stretch_scale = (c * fit.dof / d + 2) ** -0.5
        self._ridge_scale = (c * fit.dof / 6 + 1) ** -0.5
        self.size = p * d + d * d + 1

    def move(self, step: np.ndarray) -> Start:
        p, d = self.basis.shape
        turn = step[: p * d].reshape(p, d) * self._turn_scale
        basis = self.basis + turn - self.basis @ (self._dual.T @ turn)
        stretch = self.stretch + self._stretch_scale * step[p * d : -1].reshape(d, d) @ self.stretch
        log_ridge = np.log(self._point.ridge) + self._ridge_scale * step[-1]
        ridge = np.exp(np.clip(log_ridge, *np.log(np.multiply(_RIDGE_RANGE, len(self._problem.X)))))
        return Start(basis, stretch, float(ridge), self._point.n_landmarks)

    def prior_and_gradient(
        self, point: Start, by_projection: np.ndarray, by_ridge: float
    ) -> tuple[float, np.ndarray]:
        """The prior's term at `point`, and the gradient in these coordinates of it plus the loss.

        The term is tr[(VᵀΣV)⁻¹VᵀV] / 2τ, which depends on the span of V alone.
        """
        V = point.basis
        dual = self._problem.variances[:, None] * V
        normalised = V @ np.linalg.inv(V.T @ dual) / self._variance
        by_basis = by_projection @ point.stretch.T + normalised
        by_basis -= dual @ (normalised.T @ normalised) * self._variance
        by_turn = (by_basis - self._dual @ (self.basis.T @ by_basis)) * self._turn_scale
        by_stretch = self._stretch_scale * V.T @ by_projection @ self.stretch.T
        if by_ridge > 0 and point.ridge <= 1.001 * _RIDGE_RANGE[0] * len(self._problem.X):
            by_ridge = 0
        gradient = [by_turn.ravel(), by_stretch.ravel(), [self._ridge_scale * by_ridge]]
        return float(np.vdot(normalised, V)) / 2, np.concatenate(gradient)
