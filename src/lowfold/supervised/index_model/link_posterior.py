"""The posterior of the link given uncertain scores, and the settings of its Gaussian process.

Beside the usual loss it pays Σᵢ wᵢ ∇η(uᵢ)ᵀVᵢ∇η(uᵢ) / 2, where wᵢ is the row's information and Vᵢ
the posterior covariance of its scores. That is what a mean-field bound charges for their
uncertainty, and without it the link and the directions would fit the noise together.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from lowfold.numerics.kernels import cauchy_kernel
from lowfold.numerics.linalg import inverse_cholesky
from lowfold.supervised.index_model.adjustment import Effects
from lowfold.supervised.index_model.covariance import weighted_gram
from lowfold.supervised.index_model.link import JITTER, Link, quadratic_forms
from lowfold.supervised.index_model.newton import ascend
from lowfold.supervised.index_model.rows import RowLikelihood

_INTERCEPT_VARIANCE = 100.0
# Whitening the features keeps more digits than whitening their sums. Past this, it costs too much.
_FEW_ROWS = 512
# The medians of the log-normal hyperpriors, for scores of unit variance.
_USUAL_AMPLITUDE, USUAL_INVERSE_SCALE = 0.3, 0.5
# A length scale is at least this many posterior deviations of its score. On a finer one the link
# could hide a step between the rows, where the charge on its gradient would not see it.
_RESOLUTION = 6
# Rows drawn by importance: candidates for inducing points, and nodes for the gradient's charge.
_N_CANDIDATES, _N_NODES = 400, 256
_SPARE_INDUCING, _INDUCING_PER_FREEDOM, MAX_INDUCING = 12, 1.4, 200


@dataclass(frozen=True)
class LinkSettings:
    """The prior's inverse length scales and variances, and the rows that are inducing points."""

    inverse_scales: np.ndarray
    amplitude: float
    slope_variance: float
    n_inducing: float
    rows: np.ndarray | None = None

    @classmethod
    def smooth(cls, dimension: int, signal_variance: float) -> "LinkSettings":
        inverse_scales = np.full(dimension, USUAL_INVERSE_SCALE)
        amplitude = _USUAL_AMPLITUDE * signal_variance
        return cls(inverse_scales, amplitude, signal_variance / 2, 8 + 10 * dimension)

    def fit(
        self, U: np.ndarray, V: np.ndarray, eta: np.ndarray, rows: RowLikelihood
    ) -> tuple["LinkPosterior", "LinkSettings"]:
        return fit_link(U, V, eta, rows, self)

    def updated(self, posterior: "LinkPosterior", signal_variance: float) -> "LinkSettings":
        return updated_settings(posterior, self, signal_variance)


@dataclass(frozen=True)
class LinkPosterior:
    """A Gaussian for each output's whitened coefficients β, where heights = β · whitening.

    Attributes
    ----------
    features : ndarray of shape (n_features, n_rows)
    prior : ndarray of shape (n_coefficients,)
        The prior variances.
    charge, covariance : ndarray of shape (n_outputs, n_coefficients, n_coefficients)
        The quadratic form of the charge on the gradient, and the posterior covariance.
    partialled, offset
        With adjusters, the features' residuals on them, and their part of η.
    """

    link: Link
    features: np.ndarray
    whitening: np.ndarray
    coefficients: np.ndarray
    prior: np.ndarray
    charge: np.ndarray
    covariance: np.ndarray
    log_determinant: float
    partialled: np.ndarray | None = field(default=None, kw_only=True)
    offset: np.ndarray | float = field(default=0.0, kw_only=True)

    @classmethod
    def of_intercept(cls, link: Link, U: np.ndarray, information: np.ndarray) -> "LinkPosterior":
        """For an additive model, in which only the intercept is free."""
        precision = information.sum(axis=1)[:, None, None] + 1 / _INTERCEPT_VARIANCE
        return cls(
            link,
            link.features(U),
            np.eye(1, 1 + len(U)),
            link.heights[:, :1],
            np.array([_INTERCEPT_VARIANCE]),
            np.zeros_like(precision),
            1 / precision,
            np.log(_INTERCEPT_VARIANCE * precision).sum(),
        )

    @property
    def design(self) -> np.ndarray:
        """The derivatives of η in the heights."""
        return self.features if self.partialled is None else self.partialled

    @property
    def freedom(self) -> np.ndarray:
        """Each coefficient's degrees of freedom, summed over the outputs."""
        return np.sum(1 - np.einsum("cii->ci", self.covariance) / self.prior, axis=0)

    @property
    def evidence(self) -> float:
        """The link's terms of the log evidence. The directions' determinants hold the charge."""
        return -(np.sum(self.coefficients**2 / self.prior) + self.log_determinant) / 2

    def heights_covariance(self) -> np.ndarray:
        return self.whitening.T @ self.covariance @ self.whitening

    def variances(self) -> np.ndarray:
        """The variance of each output at each row."""
        return quadratic_forms(self.heights_covariance(), self.design)

    def push(self, change: np.ndarray) -> np.ndarray:
        """The change in η that a change in the coefficients makes."""
        return change @ self.whitening @ self.design

    def eta_after(self, change: np.ndarray) -> np.ndarray:
        return self.offset + self.push(self.coefficients + change)

    def pull(self, gradient: np.ndarray) -> np.ndarray:
        return gradient @ self.design.T @ self.whitening.T

    def penalty(self, coefficients: np.ndarray) -> np.ndarray:
        """The gradient of the prior's and the charge's terms."""
        return coefficients / self.prior + (self.charge @ coefficients[:, :, None])[:, :, 0]

    def precondition(self, gradient: np.ndarray) -> np.ndarray:
        return (self.covariance @ gradient[:, :, None])[:, :, 0]

    def narrowed(self, factor: float) -> "LinkPosterior":
        """The covariance under a prior with `factor` times the precision."""
        extra = np.eye(len(self.prior)) + self.covariance * ((factor - 1) / self.prior)
        covariance = np.linalg.solve(extra, self.covariance)
        return replace(self, prior=self.prior / factor, covariance=covariance)

    def moved(self, change: np.ndarray) -> "LinkPosterior":
        link = replace(self.link, heights=self.link.heights + change @ self.whitening)
        return replace(self, link=link, coefficients=self.coefficients + change)


def fit_link(
    U: np.ndarray,
    V: np.ndarray,
    eta: np.ndarray,
    rows: RowLikelihood,
    settings: LinkSettings,
    effects: Effects | None = None,
) -> tuple[LinkPosterior, LinkSettings]:
    """Fit the link to scores `U` with variances `V`, starting from the values `eta`."""
    (d, n), derivatives = U.shape, rows.derivatives(eta)
    information = derivatives.information
    total = information.sum(axis=0)
    inverse_scales = np.minimum(
        settings.inverse_scales, np.sqrt(total.sum() / (V @ total + 1e-30)) / _RESOLUTION
    )
    chosen = settings.rows
    if chosen is None:
        count = int(min(settings.n_inducing, MAX_INDUCING, max(n // 2, 2)))
        chosen = _inducing_rows(U.T * inverse_scales, np.sqrt(total / total.mean() + 0.01), count)
    inducing, size = U.T[chosen] * inverse_scales, 1 + d + len(chosen)
    link = Link(inverse_scales, inducing, np.zeros((len(eta), size)))
    features, whitening = link.features(U), np.eye(size)
    whitening[1 + d :, 1 + d :] = link.whitening()

    nodes, multiples = _systematic_sample(total * (inverse_scales**2 @ V) + 1e-300, _N_NODES)
    slopes, loose = (
        link.feature_slopes(features[:, nodes]).reshape(size, -1),
        V[:, nodes] * multiples,
    )
    charge = _grams(whitening, slopes, (loose * information[:, None, nodes]).reshape(len(eta), -1))
    prior = np.repeat(
        [_INTERCEPT_VARIANCE, settings.slope_variance, settings.amplitude], [1, d, len(chosen)]
    )
    design, offset = (
        (features, 0.0)
        if effects is None
        else (effects.adjusters.residuals(features), effects.values)
    )
    precision = _grams(whitening, design, information) + charge
    diagonal = np.einsum("cii->ci", precision)
    # Whitening magnifies the rounding errors of the sums.
    diagonal += 1 / prior + 1e-15 / JITTER * len(chosen) * diagonal[:, :1]
    roots = np.array([inverse_cholesky(matrix) for matrix in precision])
    log_determinant = np.sum(np.log(prior) - 2 * np.log(np.einsum("cii->ci", roots)))
    covariance = np.array([root.T @ root for root in roots])
    posterior = LinkPosterior(
        link, features, whitening, link.heights, prior, charge, covariance, log_determinant
    )
    posterior, eta = replace(posterior, partialled=design, offset=offset), eta - offset
    right_side = posterior.pull(information * eta + derivatives.gradient)
    if rows.likelihood.is_quadratic:
        posterior = posterior.moved(posterior.precondition(right_side))
    else:
        start = _anchored(posterior, precision, right_side, eta, information.mean())
        posterior = _at_mode(posterior.moved(start), rows)
    return posterior, replace(settings, inverse_scales=inverse_scales, rows=chosen)


def updated_settings(
    posterior: LinkPosterior, settings: LinkSettings, signal_variance: float
) -> LinkSettings:
    """One step of Fisher scoring on the evidence, in the logs of the amplitude and the scales.

    The data enter only through the posterior at the inducing points, so no row is visited.
    """
    link, amplitude = posterior.link, settings.amplitude
    (m, d), n_outputs = link.inducing.shape, len(link.heights)
    bent = slice(1 + d, None)
    whitening, heights = posterior.whitening[bent, bent], link.heights[:, bent]
    learnt = np.eye(m) - posterior.covariance[:, bent, bent].mean(axis=0) / amplitude
    kernel, points = cauchy_kernel(link.inducing, link.inducing), link.inducing.T
    by_inverse_scales = -2 * kernel**2 * (points[:, :, None] - points[:, None]) ** 2
    changes = np.concatenate([[kernel + JITTER * np.eye(m)], by_inverse_scales])
    products = whitening.T @ learnt @ whitening @ changes
    gradient = np.sum((heights @ changes) * heights, axis=(1, 2)) / amplitude
    gradient = (gradient - n_outputs * np.einsum("kii->k", products)) / 2
    fisher = n_outputs / 2 * products.reshape(d + 1, -1) @ products.mT.reshape(d + 1, -1).T

    usual = np.append(_USUAL_AMPLITUDE * signal_variance, np.full(d, USUAL_INVERSE_SCALE))
    current, precision = np.append(amplitude, link.inverse_scales), np.append(0.25, np.ones(d))
    gradient -= precision * np.log(current / usual)
    step = np.linalg.solve(1.2 * fisher + np.diag(precision + 0.3), gradient)
    current *= np.exp(step / max(1, 2 * np.abs(step[1:]).max(), abs(step[0]) / 1.5))

    freedom, slopes = posterior.freedom, posterior.coefficients[:, 1 : 1 + d]
    slope_variance = (np.sum(slopes**2) + 0.01 * signal_variance) / (freedom[1 : 1 + d].sum() + 0.5)
    wanted = _SPARE_INDUCING + _INDUCING_PER_FREEDOM * freedom.sum() / n_outputs
    return LinkSettings(current[1:], current[0], slope_variance, wanted, settings.rows)


def _grams(whitening: np.ndarray, features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The whitened features' Gram matrix under each row of `weights`."""
    if features.shape[1] <= _FEW_ROWS:
        features = whitening @ features
        return np.array([weighted_gram(features, own) for own in weights])
    return whitening @ np.array([weighted_gram(features, own) for own in weights]) @ whitening.T


def _anchored(
    posterior: LinkPosterior,
    precision: np.ndarray,
    right_side: np.ndarray,
    eta: np.ndarray,
    mean_information: float,
) -> np.ndarray:
    """A step of weighted least squares in which even confident rows stay near their `eta`."""
    some = posterior.whitening @ posterior.design[:, :_N_CANDIDATES]
    weight = 0.05 * mean_information * eta.shape[1] / some.shape[1]
    right_side = right_side + weight * eta[:, :_N_CANDIDATES] @ some.T
    return np.linalg.solve(precision + weight * (some @ some.T), right_side[:, :, None])[:, :, 0]


def _at_mode(posterior: LinkPosterior, rows: RowLikelihood) -> LinkPosterior:
    """A few Newton steps in the link alone."""
    for _ in range(3):
        change, _, gain = ascend(posterior, posterior.coefficients, rows)
        posterior = posterior.moved(change)
        if gain < 2:
            break
    return posterior


def _systematic_sample(sizes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` rows drawn in proportion to their `sizes`, and how many each stands for."""
    if len(sizes) <= count:
        return np.arange(len(sizes)), np.ones(len(sizes))
    totals = np.cumsum(sizes)
    spacing = totals[-1] / count
    drawn = np.searchsorted(totals, (np.arange(count) + 0.5) * spacing)
    rows, repeats = np.unique(drawn, return_counts=True)
    return rows, repeats * spacing / sizes[rows]


def _inducing_rows(points: np.ndarray, importance: np.ndarray, count: int) -> np.ndarray:
    """Rows chosen by a weighted, pivoted Cholesky factorisation of the kernel."""
    # The outer rows are few, but the link errs most there.
    remoteness = np.mean(points**2 / (points.var(axis=0) + 1e-300), axis=1)
    sizes = importance * (1 + np.minimum(remoteness, 10)) ** 2
    candidates, multiples = _systematic_sample(sizes, _N_CANDIDATES)
    weights = sizes[candidates] * multiples
    kernel = cauchy_kernel(points[candidates], points[candidates])
    factor, unexplained = np.zeros((count, len(weights))), np.ones(len(weights))
    chosen, row = [], int(np.argmax(kernel @ weights))
    for k in range(count):
        chosen.append(row)
        factor[k] = (kernel[row] - factor[:k, row] @ factor[:k]) / unexplained[row] ** 0.5
        unexplained -= factor[k] ** 2
        row = (unexplained * weights).argmax()
        if unexplained[row] < 1e-5:
            break
    return candidates[chosen]
