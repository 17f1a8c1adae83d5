"""One class against the rest, with a Gaussian posterior and its linear response."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import logit

from lowfold.numerics.iteration import iterate
from lowfold.numerics.parallel import row_chunks
from lowfold.variational.engine import Gaussian, Posterior, Variable, ascend
from lowfold.variational.engine.logistic import Logistic, averaged_log_odds, softplus_means
from lowfold.variational.regression.base import Coefficients
from lowfold.variational.regression.heavy_tails import Likelihood

# Of the log odds at the columns' means. It is felt only where the classes separate.
INTERCEPT_VARIANCE = 100.0

# The most multiplications, and the largest matrix side, that the correction may use.
_WORK, _SIDE = 2e9, 1500


@dataclass(frozen=True)
class LogisticFit:
    """The ascent at the final prior `variance`, whose logarithm has the SD `log_variance_sd`."""

    belief: Gaussian
    variance: float
    log_variance_sd: float
    elbo_history: np.ndarray
    converged: bool

    def coefficients(self, design: np.ndarray) -> Coefficients:
        """The weights, widened by linear response and by the uncertainty of the prior variance."""
        belief = self.belief
        drift = self.log_variance_sd * belief.covariance[:, 1:] @ belief.mean[1:] / self.variance
        covariance = corrected_covariance(design, belief) + np.outer(drift, drift)
        return Coefficients(belief.mean.copy(), covariance, self.variance)

    def leave_one_out_log_odds(self, design: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Each training row's averaged log odds, with its own term taken out of the posterior."""
        result = np.empty(len(y))
        for rows in row_chunks(len(y), design.shape[1] + 20):
            spread = design[rows] @ self.belief.root
            mean, variance = design[rows] @ self.belief.mean, np.vecdot(spread, spread)
            _, probability, curvature = softplus_means(mean, variance)
            variance = variance / np.maximum(1 - variance * curvature, 1e-3)
            result[rows] = averaged_log_odds(mean + variance * (probability - y[rows]), variance)
        return result

    def likelihood(self, axes: np.ndarray) -> Likelihood:
        """The Gaussian that stands for the rows, in the weights of the columns of these `axes`."""
        precisions, shifts, directions = _implied_likelihood(self.belief, self.variance)
        lengths = np.sqrt(precisions + 1e-9 * precisions.max() + 1e-12)
        return Likelihood((axes @ directions * lengths).T, shifts / lengths)


def fit_logistic(
    design: np.ndarray,
    y: np.ndarray,
    scale: float,
    typical: float | None,
    tol: float,
    max_iter: int,
) -> LogisticFit:
    """Fit a design (1, coordinates) whose weights have the prior SD `scale`.

    Given `typical`, the SD is instead learnt, up to `scale`, under a half-Cauchy prior of
    that median.
    """
    (n, d), rate = design.shape, y.mean()

    def fit(variance: float, start: Gaussian, **stop: Any) -> tuple[Posterior, Gaussian]:
        variances = np.r_[INTERCEPT_VARIANCE, np.full(d - 1, variance)]
        weights = Variable("weights", Gaussian(np.zeros(d), np.diag(variances)), start)
        factor.variables = (weights,)  # one factor for all priors, so that no pass is repeated
        posterior = ascend([factor], **stop)
        return posterior, posterior.q[weights]

    information = rate * (1 - rate) * np.einsum("ij,ij->j", design, design)
    # Narrow enough for each row's predictor to be nearly known, so that the first step is Newton's.
    belief = Gaussian(np.eye(d)[0] * logit(rate), np.diag(1 / (d * information + n)))
    factor = Logistic(y, design, Variable("weights", belief))
    variance, log_variance_sd, settled = scale**2, 0.0, True
    if typical is not None:

        def step(state: tuple[float, Gaussian, float]) -> tuple[tuple, float]:
            variance, belief, _ = state
            belief = fit(variance, belief, tol=1, accelerate=False, name=None)[1]
            best, log_variance_sd = _best_variance(belief, variance, scale**2, typical)
            return (best, belief, log_variance_sd), abs(np.log(best / variance))

        run = iterate(step, (variance, belief, 0.0), tol=0.02, max_iter=100, name="Prior scale")
        (variance, belief, log_variance_sd), settled = run.state, run.converged
    posterior, belief = fit(
        variance, belief, tol=tol, max_iter=max_iter, name="Logistic regression"
    )
    converged = posterior.converged and settled
    return LogisticFit(belief, variance, log_variance_sd, posterior.elbo_history, converged)


def _implied_likelihood(belief: Gaussian, variance: float) -> tuple[np.ndarray, ...]:
    """The likelihood that turned the prior into `belief`: precisions and shifts along its axes."""
    spreads, axes = np.linalg.eigh(belief.covariance[1:, 1:])
    return np.maximum(1 / spreads - 1 / variance, 0), belief.mean[1:] @ axes / spreads, axes


def _best_variance(
    belief: Gaussian, variance: float, largest: float, typical: float
) -> tuple[float, float]:
    """The prior variance at the mode of its logarithm, and that logarithm's SD.

    The likelihood is taken as the Gaussian that turned the prior of `variance` into `belief`, so a
    fixed point is stationary for the ELBO. At `largest` the variance counts as known.
    """
    precisions, shifts, _ = _implied_likelihood(belief, variance)

    def slope(log: float) -> float:
        v = np.exp(log)
        gains = v / (1 + v * precisions)
        return float(gains @ (shifts**2 * gains / v - precisions) + 1) / 2 - v / (v + typical**2)

    # The Gaussian holds only nearby. Far off it can have a false mode, so take the nearest.
    near, top = np.log(variance), np.log(largest)
    way = 1 if slope(near) >= 0 else -1
    while way * slope(far := min(near + way / 2, top)) >= 0:
        if far == top:
            return largest, 0.0
        near = far
    mode = brentq(slope, near, far)
    # A secant, since the curvature at the mode itself may vanish.
    curvature = max(slope(mode - 0.5) - slope(mode + 0.5), 0.25)
    return float(np.exp(mode)), curvature**-0.5


def corrected_covariance(design: np.ndarray, belief: Gaussian) -> np.ndarray:
    """The linear response of the mean when q's covariance responds too, in closed form.

    Let zᵢ be a row in coordinates that whiten q, φᵢ its products zᵢzᵢᵀ as a vector, and e₃, e₄ the
    expected third and fourth derivatives of its loss. With B = Σ e₃ φ zᵀ and K = Σ e₄ φφᵀ, the
    response has precision I − ½ Bᵀ (I + ½ K)⁻¹ B. If that costs too much, φ keeps only the products
    with a few leading coordinates, and the rest's sum of squares, which gives part of the widening.
    """
    n, d = design.shape
    variances, axes = np.linalg.eigh(belief.covariance)
    root = (axes * np.sqrt(variances))[:, ::-1]
    third, fourth, skew = np.empty(n), np.empty(n), np.zeros(d)
    for rows in row_chunks(n, d + 10):
        z = design[rows] @ root
        spread = np.vecdot(z, z)
        third[rows], fourth[rows] = softplus_means(design[rows] @ belief.mean, spread, higher=True)
        skew += (third[rows] * spread) @ z
    # The posterior leans away from the origin, and towards the sides where the rare rows are few.
    leading = np.column_stack([np.linalg.solve(root, belief.mean), skew, np.eye(d)])
    root = root @ np.linalg.qr(leading)[0]
    kept = int(np.clip(min(np.sqrt(_WORK / n), _SIDE) // d, 1, d))
    first, second = np.triu_indices(kept, m=d)
    norms = np.where(first == second, 1, np.sqrt(2))

    B, K = np.zeros((len(first) + 1, d)), np.zeros((len(first) + 1,) * 2)
    for rows in row_chunks(n, len(B), min_rows=512):
        z = design[rows] @ root
        rest = np.vecdot(z[:, kept:], z[:, kept:]) / np.sqrt(max(d - kept, 1))
        products = np.column_stack([z[:, first] * z[:, second] * norms, rest])
        B += products.T @ (third[rows, None] * z)
        K += products.T @ (fourth[rows, None] * products)
    precision = np.eye(d) - B.T @ np.linalg.solve(2 * np.eye(len(K)) + K, B)
    values, vectors = np.linalg.eigh(precision)
    # Only a fit that was cut short has a negative value.
    root = root @ vectors / np.sqrt(np.abs(values))
    return root @ root.T
