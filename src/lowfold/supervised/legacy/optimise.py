"""Maximise an index model's evidence over its directions V, inverse length scales A and noise.

The entries of V have a Gaussian prior whose variance τ is estimated too. It has no effect on
uncorrelated columns of equal variance, and acts as ridge regression does where columns are
collinear or outnumber the rows.
"""

from dataclasses import replace

import numpy as np

from lowfold.numerics.iteration import iterate, minimise
from lowfold.numerics.linalg import inverse_cholesky, leading_eigenpairs
from lowfold.numerics.neighbours import spread_rows
from lowfold.numerics.smoother import SmootherFit
from lowfold.supervised.legacy.index_model import IndexModel, Problem, Start

MAX_INDUCING = 256
# The ridge stays between these multiples of n. Below them, rounding error in ΦᵀΦ would show.
RIDGE_RANGE = np.array([1e-11, 1e3])
# The link's inputs span at most this many length scales per standard deviation.
_MAX_SPREAD = 50
# A straight link is best explained by an endless length scale and an endless signal variance. A
# half-normal prior on the log of that variance, above this multiple of y's, stops the drift.
_USUAL_AMPLITUDE, _AMPLITUDE_SPREAD = 3, 2
_CURVATURE_ROWS = 2000
# The tolerance widens as the unexplained share of the variance falls below the first of these.
_NEARLY_EXACT, _MAX_SLACK = 1e-3, 50


def multi_start(problem: Problem, starts: list[Start]) -> IndexModel:
    """The best model after a few steps from each start."""
    candidates = [optimise_round(problem, start) for start in starts]
    # A flat link has the evidence of no model at all, and says nothing about directions.
    return max(candidates, key=lambda model: (model.dof > 0.5, model.evidence))


def optimise(problem: Problem, model: IndexModel) -> IndexModel:
    """Improve a model of `problem` until a round gains less than a nat or so of evidence.

    The steps ignore how the volume term grows with the link's steepness. Where rows are few for
    the columns they would go on to fit the noise with an ever more jagged link, so a round that
    lowers the full evidence is undone. So is one that flattens the link, and with it all sense of
    direction.
    """

    def step(model: IndexModel) -> tuple[IndexModel, float]:
        moved = optimise_round(problem, model, max_iter=12)
        gain = moved.evidence - model.evidence
        if gain < -1 or moved.dof < 0.5 < model.dof:
            return model, 0.0
        if (larger := with_more_inducing_points(problem, moved)) is not None:
            return larger, np.inf
        return moved, gain / _slack(problem, moved)

    run = iterate(step, model, tol=1 + len(problem.X) / 1000, max_iter=20)
    return replace(run.state, n_iter=run.n_iter, converged=run.converged)


def with_more_inducing_points(problem: Problem, model: IndexModel) -> IndexModel | None:
    """The model with more inducing points, if its degrees of freedom are most of their number."""
    most = min(MAX_INDUCING, len(problem.X) // 2)
    if model.dof > 0.6 * model.n_landmarks and model.n_landmarks < most:
        return replace(model, n_landmarks=min(most, model.n_landmarks * 3 // 2))
    return None


def _slack(problem: Problem, model: IndexModel) -> float:
    """How many times the usual tolerance a nearly exact fit is allowed.

    What it leaves is the link's own error. Each hundredth off that is worth many nats, and changes
    nothing that could be seen.
    """
    log_ratio = np.log(_NEARLY_EXACT) + 2 * model.evidence / (problem.size * problem.Y.shape[1])
    return float(np.exp(np.clip(log_ratio, 0, np.log(_MAX_SLACK))))


def optimise_round(
    problem: Problem, start: Start, *, max_iter: int = 6, growth: float = 1
) -> IndexModel:
    """Place inducing points, estimate the prior and the curvature, then take quasi-Newton steps.

    A `growth` above 1 says that `start` was fitted to that many times fewer rows. Then only the
    directions move, and the first step is as long as that sample's error.
    """
    X, n = problem.X, len(problem.X)
    n_landmarks = max(2, min(start.n_landmarks, n // 2))
    # The farthest rows of a large sample would all lie at its edge.
    inducing_rows = spread_rows(start.inputs(X[: 4 * n_landmarks]), n_landmarks)

    def fit_at(point: Start) -> SmootherFit:
        return problem.smooth(point.inputs(X), inducing_rows, point.ridge)

    lowest, best_point, best_fit = np.inf, start, fit_at(start)
    chart = _Chart(problem, start, best_fit, growth)

    def objective(step: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal lowest, best_point, best_fit
        point = chart.move(step)
        fit = best_fit if lowest == np.inf else fit_at(point)
        by_input, by_ridge = fit.loss_gradients(chart.residual_dof)
        prior, gradient = chart.prior_and_gradient(point, X.T @ by_input, by_ridge)
        value = fit.loss(chart.residual_dof) + prior
        if value < lowest:
            lowest, best_point, best_fit = value, point, fit
        return value, gradient

    minimise(objective, np.zeros(chart.size), tol=0.03 * (1 + n / 1000), max_iter=max_iter)
    return _Chart(problem, best_point, best_fit).model()


class _Chart:
    """A quadratic model of the loss around a point, and coordinates that precondition it.

    The information about V is taken to be the Kronecker product of the columns' covariance and
    the outer product of the link's gradients. Both are diagonal here, so it gives at little cost
    the scaling of the steps, the prior's variance, and the volume term of Laplace's method.
    """

    def __init__(self, problem: Problem, point: Start, fit: SmootherFit, growth: float = 1) -> None:
        c, (p, d) = problem.Y.shape[1], point.basis.shape
        self._problem, self._point, self._fit = problem, point, fit
        self._basis, self._stretch, steepness = _steepest_first(problem, point, fit)
        self._dual = problem.variances[:, None] * self._basis
        self._variance, self.residual_dof = _prior_variance(problem, self._basis, steepness)
        self._steepness = steepness * self.residual_dof
        self._precision = problem.variances[:, None] * self._steepness + 1 / self._variance
        self._turn_scale = np.sqrt((p * d * growth if growth > 1 else 1) / self._precision)

        # Each coefficient that the link uses tells about as much about its hyperparameters.
        self._stretch_information = c * fit.dof / d
        self._stretch_scale = 0 if growth > 1 else (self._stretch_information + 2) ** -0.5
        self._ridge_scale = 0 if growth > 1 else (c * fit.dof / 6 + 1) ** -0.5
        self._ridge_range = RIDGE_RANGE * len(problem.X)
        noise = np.exp(np.linalg.slogdet(fit.scatter / self.residual_dof)[1] / c)
        self._usual_ridge = noise / _USUAL_AMPLITUDE
        self.size = p * d + d * d + 1

    def move(self, step: np.ndarray) -> Start:
        """The point after a `step` in the directions, inverse length scales and log ridge."""
        p, d = self._basis.shape
        turn = step[: p * d].reshape(p, d) * self._turn_scale
        basis = self._basis + turn - self._basis @ (self._dual.T @ turn)
        stretch = (np.eye(d) + self._stretch_scale * step[p * d : -1].reshape(d, d)) @ self._stretch
        spread = np.sqrt(self._problem.variances @ np.sum((basis @ stretch) ** 2, axis=1))
        log_ridge = np.log(self._point.ridge) + self._ridge_scale * step[-1]
        ridge = float(np.exp(np.clip(log_ridge, *np.log(self._ridge_range))))
        return Start(basis, stretch / max(1, spread / _MAX_SPREAD), ridge, self._point.n_landmarks)

    def prior_and_gradient(
        self, point: Start, by_projection: np.ndarray, by_ridge: float
    ) -> tuple[float, np.ndarray]:
        """The priors' term at `point`, and the gradient in these coordinates of it plus the loss.

        For V it is tr[(VᵀΣV)⁻¹VᵀV] / 2τ, which depends on the span of V alone.
        """
        V = point.basis
        dual = self._problem.variances[:, None] * V
        normalised = V @ np.linalg.inv(V.T @ dual)
        by_basis = by_projection @ point.stretch.T
        by_basis += (normalised - dual @ (normalised.T @ normalised)) / self._variance
        by_turn = (by_basis - self._dual @ (self._basis.T @ by_basis)) * self._turn_scale
        by_stretch = self._stretch_scale * V.T @ by_projection @ self._stretch.T
        excess = max(0.0, np.log(self._usual_ridge / point.ridge))
        by_ridge -= excess / _AMPLITUDE_SPREAD**2
        if by_ridge > 0 and point.ridge <= 1.001 * self._ridge_range[0]:
            by_ridge = 0
        gradient = np.r_[by_turn.ravel(), by_stretch.ravel(), self._ridge_scale * by_ridge]
        prior = np.vdot(normalised, V) / self._variance + (excess / _AMPLITUDE_SPREAD) ** 2
        return float(prior) / 2, gradient

    def model(self) -> IndexModel:
        """The model at the chart's centre, with its evidence by Laplace's method."""
        problem, fit, (p, d) = self._problem, self._fit, self._basis.shape
        n, c = problem.size, problem.Y.shape[1]
        log_noise = np.linalg.slogdet(fit.scatter / self.residual_dof)[1]
        misfit = (n - 1) * log_noise + self.residual_dof * c + 2 * fit.complexity
        prior = np.vdot(self._basis, self._basis) / self._variance
        out_of_span = (p - d) / p * np.log(self._precision * self._variance).sum()
        # A rotation within the span only changes the length scales, which the link mostly absorbs.
        lengths = np.maximum(np.linalg.svd(self._stretch, compute_uv=False), 1e-12)
        as_stretch = self._stretch_information * (lengths[:, None] / lengths) ** 2
        in_span = np.log1p(np.triu(np.minimum(as_stretch, self._steepness[:, None])) / d).sum()
        return IndexModel(
            self._basis,
            self._stretch,
            self._point.ridge,
            self._point.n_landmarks,
            fit.smoother,
            fit.dof,
            evidence=problem.null_cost - (misfit + prior + out_of_span + in_span) / 2,
            uncertainty=float(problem.variances @ (1 / self._precision[:, -1])),
        )


def _steepest_first(
    problem: Problem, point: Start, fit: SmootherFit
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same inputs from unit scores along the eigenvectors of the link's outer product.

    Returns the basis, the stretch, and the squared slopes summed over the rows and divided by
    the residual scatter.
    """
    rows = slice(_CURVATURE_ROWS)
    to_unit = problem.orthonormalising(point.basis)
    stretch = np.linalg.solve(to_unit, point.stretch)
    slopes = fit.smoother.gradients(point.inputs(problem.X[rows])) @ stretch.T
    if problem.weights is not None:
        slopes *= np.sqrt(problem.weights[rows, None, None])
    slopes = (inverse_cholesky(fit.scatter) @ slopes).reshape(-1, point.dimension)
    steepness, rotation = leading_eigenpairs(slopes.T @ slopes * (problem.Y.size / len(slopes)))
    return point.basis @ to_unit @ rotation, rotation.T @ stretch, np.maximum(steepness, 1e-12)


def _prior_variance(
    problem: Problem, basis: np.ndarray, steepness: np.ndarray
) -> tuple[float, float]:
    """MacKay's fixed point for τ, and for the degrees of freedom that are left to the noise."""
    n, c, (p, d) = problem.size, problem.Y.shape[1], basis.shape
    information, length = problem.variances[:, None] * steepness, float(np.vdot(basis, basis))
    variance, residual_dof = length / (p * d), n - 1.0
    for _ in range(12):
        gain = information * (variance * residual_dof)
        determined = float(np.sum(gain / (1 + gain)))
        variance = length / max(determined, d)
        residual_dof *= (n - 1) / (residual_dof + (p - d) / p * determined / c)
    # The link is refitted to every turn, which this count of parameters overlooks, so it shrinks
    # too little. Where columns are as many as rows, shrinking more would feed on itself.
    return variance / (2 - min(p / n, 1)), residual_dof
