"""Marginalise linear regression's unknown scales, starting from their mean-field posterior.

Linear response alone misses what matters here. It gives the variance of the weights' conditional
mean, but not the mean of their conditional variance, and it leaves a biased scale as it is.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.special import softmax

from lowfold.numerics.iteration import iterate
from lowfold.numerics.linalg import inverse_cholesky
from lowfold.variational.engine import Posterior
from lowfold.variational.regression.base import Coefficients
from lowfold.variational.regression.heavy_tails import log_half_cauchy
from lowfold.variational.regression.linear_fit import LinearProblem

# The fewest degrees of freedom granted to the noise, so that its variance has a mean.
FEWEST_DEGREES = 5.0

_PROPAGATION_STEPS = 200


@dataclass(frozen=True)
class LinearFit:
    """Posterior means in standardised units, and the degrees of freedom left to the noise."""

    coefficients: Coefficients
    noise_variance: float
    prior_variances: np.ndarray
    degrees_of_freedom: float

    @classmethod
    def of(
        cls,
        problem: LinearProblem,
        mean: np.ndarray,
        covariance: np.ndarray,
        noise: float,
        prior_variances: np.ndarray,
        df: float,
    ) -> "LinearFit":
        """Add the intercept. Only a shared prior leaves directions that have no weight."""
        unseen = 0.0 if np.ndim(prior_variances) else float(prior_variances)
        covariance = block_diag(noise / problem.n_rows, covariance)
        return cls(Coefficients(np.r_[0, mean], covariance, unseen), noise, prior_variances, df)


def by_quadrature(problem: LinearProblem, scale: float, start: Posterior) -> LinearFit:
    """Exact moments for a shared s, by the trapezoid rule in log(s²/σ²) and log σ²."""
    _, noise, shrinkage, _, _ = start.q.values()
    lengths, target, count = problem.root.ravel(), problem.target.ravel(), problem.n_rows - 1
    # Nodes crowd about the mean-field answer, and thin out along the heavy tails.
    steps = np.linspace(-8, 8, 641)
    ratios = noise.mean / shrinkage.mean * np.exp(np.sinh(steps) / 40)
    shrunk = 1 / (1 + ratios[:, None] * lengths**2)
    squares = problem.residual + shrunk @ target**2
    offsets = np.linspace(-7, 14, 43) * np.sqrt(2 / count)
    variances = squares[:, None] / count * np.exp(offsets)
    logs = (np.log(shrunk).sum(axis=1) / 2 + np.log(np.cosh(steps)))[:, None]
    logs = logs - (count * np.log(variances) + squares[:, None] / variances) / 2
    logs += log_half_cauchy(variances, 1) + log_half_cauchy(ratios[:, None] * variances, scale)
    masses = softmax(logs)
    at_ratio, noise_at_ratio = masses.sum(axis=1), np.vecdot(masses, variances)

    gains = ratios[:, None] * shrunk  # a weight's conditional variance, over σ²
    means = gains * lengths * target
    mean = at_ratio @ means
    spread = np.sqrt(at_ratio)[:, None] * (means - mean)
    covariance = np.diag(noise_at_ratio @ gains) + spread.T @ spread
    noise_variance, prior_variance = noise_at_ratio.sum(), noise_at_ratio @ ratios
    df = max(count - np.sum(1 - at_ratio @ shrunk), FEWEST_DEGREES)
    return LinearFit.of(problem, mean, covariance, noise_variance, prior_variance, df)


def by_propagation(problem: LinearProblem, scale: float, start: Posterior) -> LinearFit | None:
    """Moments for one sⱼ to each column, by damped expectation propagation (Minka, 2001).

    Each weight's horseshoe prior stands in the joint Gaussian as a site exp(bw − aw²/2). What the
    other terms say of that weight, times its true prior, gives its moments and so a new site.
    Gives None where columns are collinear: no Gaussian fits the many modes then.
    So too where under 30 rows are left to fix σ, for which it uses one value.
    """
    rank, p = problem.root.shape
    if rank < p or problem.n_rows < p + 30:
        return None
    _, noise, shrinkage, _, _ = start.q.values()
    gram, products = problem.root.T @ problem.root, problem.root.T @ problem.target
    grid = np.exp(np.arange(2 * np.log(scale) - 20, 12, 0.5))
    count = problem.n_rows - 1

    def step(state: tuple) -> tuple[tuple, float]:
        a, b, precision, damping, last_error, _ = state
        root = inverse_cholesky(precision * gram + np.diag(a))
        variance, mean = np.vecdot(root.T, root.T), (root @ (precision * products + b)) @ root
        cavity = np.maximum(1 / variance - a, 1e-12 * a)
        true_mean, true_variance, scales = _tilted(cavity, mean / variance - b, grid, scale)
        # A weight with a bimodal posterior gives its site a negative precision, which is unstable.
        new_a = np.maximum(1 / true_variance - cavity, 0.01 / (true_mean**2 + true_variance))
        new_b = true_mean * (cavity + new_a) - (mean / variance - b)
        determined = np.sum(1 - a * variance)
        squares = problem.residual + np.sum((problem.target - problem.root @ mean) ** 2)
        # The mean-field update, with the half-Cauchy prior's own rate integrated out.
        new_precision = count / (squares + determined / precision + 2 / (1 + precision))
        changes = (true_mean - mean) / np.sqrt(true_variance), (new_a - a) * variance
        error = max(np.abs(changes).max(), abs(new_precision / precision - 1))
        damping = max(damping * 0.9, 0.1) if error > last_error else min(damping * 1.02, 0.7)
        moments = mean, root * np.sqrt(true_variance / variance), scales, determined
        a, b = a + damping * (new_a - a), b + damping * (new_b - b)
        return (a, b, new_precision, damping, error, moments), error

    state: tuple = shrinkage.mean, np.zeros(len(gram)), noise.mean, 0.5, np.inf, None
    run = iterate(step, state, tol=1e-5, max_iter=_PROPAGATION_STEPS)
    if not run.converged:
        return None
    precision, (mean, root, prior_variances, determined) = run.state[2], run.state[-1]
    # Doubt about σ widens what the data determine, as Student's t widens a Gaussian.
    df = max(count - determined, FEWEST_DEGREES)
    covariance, extra = root.T @ root, 2 / (df - 2)
    seen = problem.root @ covariance
    share = np.minimum(precision * np.vecdot(seen.T, seen.T) / covariance.diagonal(), 1)
    widening = np.sqrt(1 + extra * share)
    covariance *= np.outer(widening, widening)
    return LinearFit.of(problem, mean, covariance, (1 + extra) / precision, prior_variances, df)


def _tilted(a: np.ndarray, b: np.ndarray, grid: np.ndarray, scale: float) -> tuple[np.ndarray, ...]:
    """Mean, variance and typical s² under exp(bw − aw²/2) times the horseshoe, for s² on `grid`."""
    shrunk = 1 / (1 + a[:, None] * grid)
    logs = (np.log(shrunk) - (b**2 / a)[:, None] * shrunk) / 2 + log_half_cauchy(grid, scale)
    masses, variances = softmax(logs, axis=1), grid * shrunk
    means = b[:, None] * variances
    mean = np.vecdot(masses, means)
    variance = np.vecdot(masses, variances + (means - mean[:, None]) ** 2)
    return mean, variance, np.exp(masses @ np.log(grid))
