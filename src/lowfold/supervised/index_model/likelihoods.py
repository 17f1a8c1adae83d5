"""How y depends on the link's outputs η, of shape (n_outputs, n_rows).

A likelihood gives each row a `nuisance` value, such as its noise variance, which the optimiser
holds fixed during a step. Adding one means writing a subclass of `Likelihood`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import expit, gammaln, i1e

from lowfold.numerics import negative_binomial
from lowfold.state import saved


class Derivatives(NamedTuple):
    """Each row's gradient in η, and its information matrix diag(diagonal) − cross · crossᵀ.

    `absorbed` multiplies by the part of the information that profiled parameters take up.
    """

    gradient: np.ndarray
    diagonal: np.ndarray
    cross: np.ndarray | None = None
    absorbed: Callable[[np.ndarray], np.ndarray] | None = None

    @property
    def information(self) -> np.ndarray:
        """The diagonal of each row's information matrix."""
        return self.diagonal if self.cross is None else self.diagonal - self.cross**2

    def times(self, change: np.ndarray) -> np.ndarray:
        """The information matrices times a change in η."""
        product = self.diagonal * change
        if self.cross is not None:
            product -= self.cross * np.sum(self.cross * change, axis=0)
        return product if self.absorbed is None else product - self.absorbed(change)

    def weighted(self, weights: np.ndarray) -> "Derivatives":
        cross = None if self.cross is None else self.cross * np.sqrt(weights)
        return Derivatives(self.gradient * weights, self.diagonal * weights, cross)


class Likelihood:
    """The part of the model that knows about y."""

    name: ClassVar[str]
    has_classes: ClassVar[bool] = False
    # Whether y is only labels or an order, so that it has no extreme values.
    ignores_scale: ClassVar[bool] = False
    # The usual variance of η over the rows, which centres the priors.
    signal_variance: ClassVar[float] = 1.0
    # Whether one step of weighted least squares is safe, with no line search.
    is_quadratic: ClassVar[bool] = False

    def intercept(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """A constant η to start from."""
        raise NotImplementedError

    def nuisance(self, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """What each row needs besides η, given the posterior `variance` of that."""
        return np.ones(eta.shape[1])

    def log_density(self, y: np.ndarray, eta: np.ndarray, nuisance: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def objective(self, y: np.ndarray, eta: np.ndarray, nuisance: np.ndarray) -> np.ndarray:
        """Each row's term in what the optimiser maximises."""
        return self.log_density(y, eta, nuisance)

    def derivatives(self, y: np.ndarray, eta: np.ndarray, nuisance: np.ndarray) -> Derivatives:
        """Those of the `objective`."""
        raise NotImplementedError

    def refit(
        self, y: np.ndarray, weights: np.ndarray, eta: np.ndarray, leverage: np.ndarray
    ) -> Self:
        """A step towards the best values of the likelihood's own parameters."""
        return self

    def profiled(
        self, y: np.ndarray, weights: np.ndarray, eta: np.ndarray
    ) -> tuple[Self, Callable[[np.ndarray], np.ndarray] | None]:
        """The likelihood at the best of any parameters that follow η, and what they absorb."""
        return self, None

    def inexactness(self, y: np.ndarray, weights: np.ndarray) -> float:
        """The share of a model's gain that a curved link may owe to an approximation made here."""
        return 0.0

    def row_by_row(self) -> Self:
        """The likelihood with those parameters held, so that it can be summed over chunks."""
        return self

    def mean(self, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """The prediction: one row for the mean of y, or a row for each class's probability."""
        raise NotImplementedError

    def mean_slopes(self, eta: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """The derivatives of the `mean`, from those of η, which have one more axis in front."""
        raise NotImplementedError

    def observed(self, y: np.ndarray) -> np.ndarray:
        """What `mean` predicts, in the same shape."""
        return np.atleast_2d(y.T)

    def residuals(self, y: np.ndarray, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        return self.observed(y) - self.mean(eta, variance)

    def pearson_residuals(self, derivatives: Derivatives) -> np.ndarray:
        return derivatives.gradient / np.sqrt(derivatives.information.sum(axis=0))

    def contrasts(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For several outputs: what of η matters, as a projection, and each output's weight."""
        raise NotImplementedError

    def are_outliers(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Mark the rows whose y is so far out that the fit does not take it at its word."""
        return np.zeros(len(y), bool)


_DEGREES_OF_FREEDOM = (10.0, 30.0)
# With so many, only gross errors lose their say. A likelihood that starts with them keeps them.
NEARLY_NORMAL = 1000.0
# Where most of the noise is exactly zero, its variance stays above this share of the average.
_VARIANCE_FLOOR = 0.03
_LEAST_VARIANCE = 1e-6
# The trend in the variance is shrunk by 1 − this / χ², as by James and Stein. It is large
# because an effect that the model lacks looks like such a trend, which would then hide it.
_TREND_SHRINKAGE = 30
# Residuals beyond this many deviations count as so many in the mean.
_GROSS = 20
# In a variance, they count as no more than this many.
_WINSORIZED = 5
_LEVELS = np.linspace(-1, 1, 33)


@saved("gaussian_likelihood")
@dataclass(frozen=True)
class Gaussian(Likelihood):
    """y = centre + scale · (η + noise), with a log variance that is quadratic in the rank of η.

    The noise has Student's tails, so a gross error has little say. That estimates the centre of
    skewed noise and not its mean, so the prediction adds `skew` deviations (Duan, 1983).
    """

    name: ClassVar[str] = "gaussian"
    is_quadratic: ClassVar[bool] = True

    centre: float
    scale: float
    lowest: float
    quantiles: np.ndarray
    log_variances: np.ndarray
    degrees_of_freedom: float = _DEGREES_OF_FREEDOM[0]
    skew: float = 0.0

    @classmethod
    def of(cls, y: np.ndarray) -> "Gaussian":
        low, centre, high = np.quantile(y, [0.02, 0.5, 0.98])
        reach = high - low
        scale = np.clip(y, low - reach, high + reach).std() if reach else y.std()
        lowest = 0.0 if y.min() >= 0 else -np.inf
        return cls(float(centre), float(scale or 1), lowest, np.zeros(1), np.zeros(1))

    def intercept(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.zeros(1)

    def nuisance(self, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        return np.exp(np.interp(eta[0], self.quantiles, self.log_variances))

    def log_density(self, y: np.ndarray, eta: np.ndarray, nuisance: np.ndarray) -> np.ndarray:
        squares = self._residuals(y, eta) ** 2 / nuisance
        return _student(squares, self.degrees_of_freedom) - np.log(nuisance) / 2

    def derivatives(self, y: np.ndarray, eta: np.ndarray, nuisance: np.ndarray) -> Derivatives:
        residuals, nu = self._residuals(y, eta), self.degrees_of_freedom
        weights = (nu + 1) / (nu * nuisance + residuals**2)
        return Derivatives((weights * residuals)[None], weights[None])

    def refit(
        self, y: np.ndarray, weights: np.ndarray, eta: np.ndarray, leverage: np.ndarray
    ) -> Self:
        residuals, variances = self._residuals(y, eta), self.nuisance(eta, eta)
        squares = residuals**2 / (1 - np.minimum(leverage, 0.95))
        typical = weights @ np.minimum(squares, _WINSORIZED**2 * variances) / weights.sum()
        squares += _VARIANCE_FLOOR * typical + _LEAST_VARIANCE
        # A slight tilt keeps the quantiles distinct where many rows share one η.
        quantiles = np.sort(eta[0])[np.linspace(0, len(y) - 1, len(_LEVELS)).astype(int)]
        quantiles = quantiles + 1e-6 * _LEVELS
        design = _legendre(np.interp(eta[0], quantiles, _LEVELS))
        trend = _variance_trend(design, squares, weights, variances, self.degrees_of_freedom)
        variances = np.exp(trend @ design)
        choices = (
            [NEARLY_NORMAL] if self.degrees_of_freedom == NEARLY_NORMAL else _DEGREES_OF_FREEDOM
        )
        nu = max(choices, key=lambda nu: weights @ _student(squares / variances, nu))
        skew = weights @ np.clip(residuals / np.sqrt(variances), -_GROSS, _GROSS) / weights.sum()
        return replace(
            self,
            quantiles=quantiles,
            log_variances=trend @ _legendre(_LEVELS),
            degrees_of_freedom=nu,
            skew=float(skew),
        )

    def mean(self, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        standard = eta + self.skew * np.sqrt(self.nuisance(eta, variance))
        return np.maximum(self.centre + self.scale * standard, self.lowest)

    def mean_slopes(self, eta: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        return self.scale * slopes

    def are_outliers(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return self._residuals(y, eta) ** 2 > _GROSS**2 * self.nuisance(eta, eta)

    def _residuals(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return (y - self.centre) / self.scale - eta[0]


@saved("multivariate_gaussian_likelihood")
@dataclass(frozen=True)
class MultivariateGaussian(Likelihood):
    """Several uncorrelated columns: y = centre + scale · (η + noise), each with its own variance.

    The tails are nearly normal, since heavier ones would bias a skewed or binary column. They still
    leave a gross error little say.
    """

    name: ClassVar[str] = "multivariate_gaussian"
    is_quadratic: ClassVar[bool] = True

    centre: np.ndarray
    scale: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, y: np.ndarray) -> "MultivariateGaussian":
        columns = [Gaussian.of(column) for column in y.T]
        centre, scale = np.array([(each.centre, each.scale) for each in columns]).T
        return cls(centre[:, None], scale[:, None], np.ones((len(columns), 1)))

    def intercept(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.zeros(len(self.centre))

    def log_density(self, y: np.ndarray, eta: np.ndarray, nuisance: np.ndarray) -> np.ndarray:
        """Winsorized as the variances are, or one outlier would count against every closer fit."""
        squares = np.minimum(self._residuals(y, eta) ** 2 / self.variances, _WINSORIZED**2)
        return -(squares + np.log(2 * np.pi * self.variances)).sum(axis=0) / 2

    def objective(self, y: np.ndarray, eta: np.ndarray, nuisance: np.ndarray) -> np.ndarray:
        return _student(self.distances(y, eta), NEARLY_NORMAL, len(eta))

    def derivatives(self, y: np.ndarray, eta: np.ndarray, nuisance: np.ndarray) -> Derivatives:
        weights = self._robust_weights(y, eta) / self.variances
        return Derivatives(weights * self._residuals(y, eta), weights)

    def refit(
        self, y: np.ndarray, weights: np.ndarray, eta: np.ndarray, leverage: np.ndarray
    ) -> Self:
        """The variances of the winsorized residuals."""
        squares = self._residuals(y, eta) ** 2 / (1 - np.minimum(leverage / len(eta), 0.95))
        squares = np.minimum(squares, _WINSORIZED**2 * self.variances)
        return replace(self, variances=squares @ weights[:, None] / weights.sum() + _LEAST_VARIANCE)

    def mean(self, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        return self.centre + self.scale * eta

    def mean_slopes(self, eta: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        return self.scale * slopes

    def contrasts(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.eye(len(self.centre)), 1 / self.variances[:, 0]

    def _residuals(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return (y.T - self.centre) / self.scale - eta

    def distances(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Each row's squared Mahalanobis distance from its fitted value."""
        return np.sum(self._residuals(y, eta) ** 2 / self.variances, axis=0)

    def _robust_weights(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return (NEARLY_NORMAL + len(eta)) / (NEARLY_NORMAL + self.distances(y, eta))


def _student(squares: np.ndarray, nu: float, size: int = 1) -> np.ndarray:
    constant = gammaln((nu + size) / 2) - gammaln(nu / 2) - size * np.log(np.pi * nu) / 2
    return constant - (nu + size) / 2 * np.log1p(squares / nu)


def _legendre(levels: np.ndarray) -> np.ndarray:
    return np.array([np.ones_like(levels), levels, 1.5 * levels**2 - 0.5])


def _variance_trend(
    design: np.ndarray, squares: np.ndarray, weights: np.ndarray, variances: np.ndarray, nu: float
) -> np.ndarray:
    """The coefficients of the log variance, by Fisher scoring from the current `variances`."""

    def scores(trend: np.ndarray) -> np.ndarray:
        return weights * ((nu + 1) * squares / (nu * np.exp(trend @ design) + squares) - 1) / 2

    prior = np.diag([0.0, 4, 4])
    covariance = np.linalg.inv((design * weights) @ design.T / 2 + prior)
    trend = covariance @ (design @ (weights * np.log(variances))) / 2
    trend[0] += np.log(weights @ np.minimum(squares / variances, 9) / weights.sum())
    for _ in range(3):
        step = covariance @ (design @ scores(trend) - prior @ trend)
        trend += step / max(1, np.abs(step).sum() / 1.5)
    chi_squared = trend[1:] @ np.linalg.solve(covariance[1:, 1:], trend[1:])
    trend[1:] *= 1 - _TREND_SHRINKAGE / max(chi_squared, _TREND_SHRINKAGE)
    for _ in range(2):
        trend[0] += np.clip(2 * scores(trend).sum() / weights.sum(), -1, 1)
    return trend


# Among the top tenth of the positive values, those above a gap of this ratio are winsorized.
_GROSS_RATIO = 15


@dataclass(frozen=True)
class _LogLinked(Likelihood):
    """A response that starts at an `origin`, with mean origin + exp(η) and a `dispersion`.

    Values count as no more than the `ceiling`, and so does the mean. Where y has a longer tail than
    the distribution allows, the log density is divided by Pearson's `excess` dispersion, as in a
    quasi-likelihood. That is fixed beforehand, so that models can be compared.
    """

    ceiling: float
    dispersion: float
    excess: float = 1.0
    usual_variance: float = 0.0
    origin: float = 0.0

    @classmethod
    def of(cls, y: np.ndarray, origin: float = 0) -> Self:
        y = np.maximum(y - origin, 0)
        highest = np.sort(y[y >= np.quantile(y[y > 0], 0.9, method="lower")])
        is_last = np.append(highest[1:] > _GROSS_RATIO * highest[:-1], True)
        likelihood, ones = cls(float(highest[is_last.argmax()]), 1.0), np.ones(len(y))
        eta = likelihood.intercept(y, ones)[:, None] * ones
        for _ in range(5):
            likelihood = likelihood.refit(y, ones, eta, 0 * ones)
        gradient, information, *_ = likelihood.derivatives(y, eta, ones)
        excess = max(float(np.mean(gradient**2 / information)), 1)
        return replace(likelihood, excess=excess, origin=origin)

    def intercept(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        total = weights @ np.clip(y - self.origin, 0, self.ceiling) + 1e-6 * self.ceiling
        return np.log([total / weights.sum()])

    def refit(
        self, y: np.ndarray, weights: np.ndarray, eta: np.ndarray, leverage: np.ndarray
    ) -> Self:
        """Take a Newton step in the log dispersion, on Cox and Reid's adjusted likelihood."""

        def adjusted(step: float) -> float:
            trial, ones = replace(self, dispersion=self.dispersion * np.exp(step)), np.ones(len(y))
            information = trial.derivatives(y, eta, ones).diagonal[0]
            terms = self.excess * trial.log_density(y, eta, ones)
            return weights @ (terms - leverage * np.log(information + 1e-300) / 2)

        below, here, above = adjusted(-0.1), adjusted(0), adjusted(0.1)
        step = (above - below) / 0.2 / max((2 * here - below - above) / 0.01, 1e-9)
        dispersion = self.dispersion * np.exp(np.clip(step, -1.5, 1.5))
        information = self.derivatives(y, eta, np.ones(len(y))).diagonal[0]
        return replace(
            self,
            dispersion=float(np.clip(dispersion, 1e-4, 1e4)),
            usual_variance=float(weights @ leverage / (weights @ information)),
        )

    def mean(self, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Where η is unusually unsure, lean to the mode of exp(η), whose mean would explode."""
        shrunk = eta - np.maximum(variance - self.usual_variance, 0)
        return self.origin + np.exp(np.minimum(shrunk, np.log(self.ceiling)))

    def mean_slopes(self, eta: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        return (self.mean(eta, 0 * eta) - self.origin) * slopes

    def are_outliers(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return y - self.origin > self.ceiling

    def _bounded(self, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The winsorized y, and a mean that neither overflows nor vanishes."""
        middle = np.log(self.ceiling)
        y = np.clip(y - self.origin, 0, self.ceiling)
        return y, np.exp(np.clip(eta[0], middle - 40, middle + 20))


@saved("negative_binomial_likelihood")
@dataclass(frozen=True)
class NegativeBinomial(_LogLinked):
    """Counts, with variance μ + dispersion · μ²."""

    name: ClassVar[str] = "negative_binomial"

    def log_density(self, y: np.ndarray, eta: np.ndarray, nuisance: np.ndarray) -> np.ndarray:
        (y, mu), alpha = self._bounded(y, eta), self.dispersion
        varying = y * np.log(mu) - (1 + alpha * y) * negative_binomial.cumulant(mu, alpha)
        return (varying + negative_binomial.log_constant(y, alpha)) / self.excess

    def derivatives(self, y: np.ndarray, eta: np.ndarray, nuisance: np.ndarray) -> Derivatives:
        y, mu = self._bounded(y, eta)
        share = 1 / (1 + self.dispersion * mu) / self.excess
        return Derivatives(((y - mu) * share)[None], (mu * share)[None])


@saved("tweedie_likelihood")
@dataclass(frozen=True)
class Tweedie(_LogLinked):
    """Amounts with exact zeros: a Poisson number of exponential terms, with variance ∝ μ^1.5."""

    name: ClassVar[str] = "tweedie"

    def log_density(self, y: np.ndarray, eta: np.ndarray, nuisance: np.ndarray) -> np.ndarray:
        y, mu = (side / self.ceiling for side in self._bounded(y, eta))
        phi, is_positive = self.dispersion, y > 0
        density = -2 * (np.sqrt(y) - np.sqrt(mu)) ** 2 / (phi * np.sqrt(mu))
        roots = np.sqrt(y[is_positive])
        density[is_positive] += np.log(2 * i1e(4 * roots / phi) / (phi * roots))
        return density / self.excess

    def derivatives(self, y: np.ndarray, eta: np.ndarray, nuisance: np.ndarray) -> Derivatives:
        y, mu = (side / self.ceiling for side in self._bounded(y, eta))
        spread = self.excess * self.dispersion * np.sqrt(mu)
        return Derivatives(((y - mu) / spread)[None], (mu / spread)[None])


class _Classes(Likelihood):
    """Probabilities averaged over η's posterior, by MacKay's (1992) tempering of η.

    Fitting the tempered likelihood approximates variational inference. Laplace's method would
    shrink classes that nearly separate far too much.
    """

    has_classes: ClassVar[bool] = True
    ignores_scale: ClassVar[bool] = True
    signal_variance: ClassVar[float] = 10.0

    def objective(self, y: np.ndarray, eta: np.ndarray, nuisance: np.ndarray) -> np.ndarray:
        return self.log_density(y, eta, nuisance) / nuisance


def _tempering(variance: np.ndarray) -> np.ndarray:
    return 1 / np.sqrt(1 + np.pi / 8 * variance)


@saved("bernoulli_likelihood")
@dataclass(frozen=True)
class Bernoulli(_Classes):
    """Two classes, coded 0 and 1, with η the log odds of the second."""

    name: ClassVar[str] = "bernoulli"

    def intercept(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.diff(np.log(np.bincount(y, weights, 2) + 0.1))

    def nuisance(self, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        return _tempering(variance[0])

    def log_density(self, y: np.ndarray, eta: np.ndarray, nuisance: np.ndarray) -> np.ndarray:
        margins = (2 * y - 1) * nuisance * eta[0]
        return np.minimum(margins, 0) - np.log1p(np.exp(-np.abs(margins)))

    def derivatives(self, y: np.ndarray, eta: np.ndarray, nuisance: np.ndarray) -> Derivatives:
        p = expit(nuisance * eta)
        return Derivatives(y - p, nuisance * p * (1 - p) + 1e-9)

    def mean(self, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        return expit(np.vstack([-eta, eta]) * self.nuisance(eta, variance))

    def mean_slopes(self, eta: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        return np.array([[-1], [1]]) * expit(eta) * expit(-eta) * slopes

    def observed(self, y: np.ndarray) -> np.ndarray:
        return np.array([1 - y, y])


@saved("multinomial_likelihood")
@dataclass(frozen=True)
class Multinomial(_Classes):
    """Several classes, coded from 0, with probabilities softmax(η)."""

    name: ClassVar[str] = "multinomial"

    n_classes: int

    def intercept(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        logs = np.log(np.bincount(y, weights, self.n_classes) + 0.1)
        return logs - logs.mean()

    def nuisance(self, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Temper by the variance of the difference between two of the classes in contention."""
        p = _softmax(eta)
        contention = p * (1 - p) + 1e-9
        return _tempering(2 * np.sum(contention * variance, axis=0) / contention.sum(axis=0))

    def log_density(self, y: np.ndarray, eta: np.ndarray, nuisance: np.ndarray) -> np.ndarray:
        logits = (eta - eta.max(axis=0)) * nuisance
        return logits[y, np.arange(len(y))] - np.log(np.exp(logits).sum(axis=0))

    def derivatives(self, y: np.ndarray, eta: np.ndarray, nuisance: np.ndarray) -> Derivatives:
        p = _softmax(eta * nuisance)
        gradient = -p
        gradient[y, np.arange(len(y))] += 1
        return Derivatives(gradient, nuisance * p + 1e-9, np.sqrt(nuisance) * p)

    def mean(self, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        return _softmax(eta * self.nuisance(eta, variance))

    def mean_slopes(self, eta: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        p = _softmax(eta)
        return p * (slopes - np.sum(p * slopes, axis=1, keepdims=True))

    def observed(self, y: np.ndarray) -> np.ndarray:
        return y == np.arange(self.n_classes)[:, None]

    def contrasts(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Probabilities ignore whatever all the outputs share, and a rare class counts little."""
        sizes = np.bincount(y, weights, self.n_classes) + 0.1
        shares = sizes / sizes.sum()
        return np.eye(self.n_classes) - shares, shares


def _softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=0))
    return odds / odds.sum(axis=0)
