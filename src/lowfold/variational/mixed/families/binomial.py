"""Successes out of trials, with a logit or a probit link."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import stats
from scipy.special import expit, gammaln, log_ndtr, logit, ndtr, ndtri

from lowfold.numerics.parallel import row_chunks
from lowfold.variational.engine.gaussian import hermite_rule
from lowfold.variational.mixed.families.base import Family, Form

# Monahan and Stefanski: the logistic function is Σ weight · Φ(slope · η) to within 3e-9.
_PROBIT_WEIGHTS, _PROBIT_SLOPES = np.array(
    [
        (0.003246343272134, 1.365340806296348),
        (0.051517477033972, 1.059523971016916),
        (0.195077912673858, 0.830791313765644),
        (0.315569823632818, 0.650732166639391),
        (0.274149576158423, 0.508135425366489),
        (0.131076880695470, 0.396313345166341),
        (0.027912418727972, 0.308904252267995),
        (0.001449567805354, 0.238212616409306),
    ]
).T

# Up to this variance eight Gauss–Hermite nodes are as accurate, cheaper, and better in the tails.
_NARROW = 0.4
_NODES, _WEIGHTS = hermite_rule(8)
# The trapezoid rule stays accurate for a wide effect, where Gauss–Hermite nodes miss the step.
_TRAPEZOID_NODES = np.linspace(-9, 9, 181)
_TRAPEZOID_WEIGHTS = np.exp(-(_TRAPEZOID_NODES**2) / 2) / np.exp(-(_TRAPEZOID_NODES**2) / 2).sum()


@dataclass(frozen=True)
class Binomial(Family):
    """What the two links share."""

    def form(self, y: np.ndarray, trials: np.ndarray | None, weights: np.ndarray) -> Form:
        if trials is None:
            return Form(weights * y, weights, np.zeros_like(y), y)
        constant = gammaln(trials + 1) - gammaln(y + 1) - gammaln(trials - y + 1)
        return Form(weights * y, weights * trials, weights * constant, y / trials)

    def distribution(self, eta: np.ndarray, sizes: Any) -> Any:
        return stats.binom(np.asarray(sizes, int), self.mean(eta))


@dataclass(frozen=True)
class Logit(Binomial):
    """The cumulant is log(1 + exp η)."""

    link_name: ClassVar[str] = "logit"

    def cumulant(self, eta: np.ndarray, observed: Any, order: int = 2) -> list[np.ndarray]:
        odds = np.exp(np.clip(eta, -300, 300))
        derivatives = [np.maximum(np.log1p(odds), eta)]
        if order >= 1:
            failure = 1 / (1 + odds)
            success = odds * failure
            spread = success * failure
            derivatives += [success, spread]
        if order >= 3:
            derivatives += [spread * (failure - success), spread * (1 - 6 * spread)]
        return derivatives[: order + 1]

    def expected_cumulant(
        self, mean: np.ndarray, variance: np.ndarray, observed: np.ndarray, order: int = 2
    ) -> list[np.ndarray]:
        result = np.empty((order + 1, mean.size))
        means, variances = mean.ravel(), variance.ravel()
        is_narrow = variances <= _NARROW
        for chosen, rule in (is_narrow, self._by_quadrature), (~is_narrow, _by_probits):
            indices = np.flatnonzero(chosen)
            for chunk in row_chunks(len(indices), 12 * len(_NODES)):
                rows = indices[chunk]
                moments = rule(means[rows], variances[rows], order)
                for out, values in zip(result, moments, strict=True):
                    out[rows] = values
        return list(result.reshape(order + 1, *mean.shape))

    def _by_quadrature(
        self, mean: np.ndarray, variance: np.ndarray, order: int
    ) -> list[np.ndarray]:
        eta = mean + _NODES[:, None] * np.sqrt(variance)
        return [_WEIGHTS @ values for values in self.cumulant(eta, None, order)]

    def start(self, observed: np.ndarray, scale: np.ndarray) -> np.ndarray:
        return logit((observed * scale + 0.5) / (scale + 1))

    def mean(self, eta: np.ndarray, variance: Any = 0.0) -> np.ndarray:
        mean, uncertain = expit(eta), np.flatnonzero(variance)
        for chunk in row_chunks(len(uncertain), len(_TRAPEZOID_NODES)):
            rows = uncertain[chunk]
            spread = eta[rows, None] + np.sqrt(variance[rows, None]) * _TRAPEZOID_NODES
            mean[rows] = expit(spread) @ _TRAPEZOID_WEIGHTS
        return mean

    def link_of_mean(self, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        rarer = self.expected_cumulant(-np.abs(eta), variance, eta)[1]  # it keeps its digits
        return np.copysign(logit(rarer.clip(1e-300)), eta)

    def slope(self, eta: np.ndarray) -> np.ndarray:
        rarer = expit(-np.abs(eta))
        return rarer * (1 - rarer)

    def information(self, eta: np.ndarray) -> np.ndarray:
        return self.slope(eta)

    def latent_variance(self, mean: float) -> float:
        return np.pi**2 / 3


@dataclass(frozen=True)
class Probit(Binomial):
    """The link is not canonical, so the cumulant depends on the `observed` share p of successes.

    It is p η − p log Φ(η) − (1 − p) log Φ(−η).
    """

    link_name: ClassVar[str] = "probit"

    def cumulant(self, eta: np.ndarray, observed: Any, order: int = 2) -> list[np.ndarray]:
        eta = np.clip(eta, -1000, 1000)
        pairs = zip(_log_ndtr_slopes(eta, order), _log_ndtr_slopes(-eta, order), strict=True)
        derivatives = [
            -observed * success - (-1) ** r * (1 - observed) * failure
            for r, (success, failure) in enumerate(pairs)
        ]
        derivatives[0] += observed * eta
        if order >= 1:
            derivatives[1] += observed
        return derivatives

    def start(self, observed: np.ndarray, scale: np.ndarray) -> np.ndarray:
        return ndtri((observed * scale + 0.5) / (scale + 1))

    def mean(self, eta: np.ndarray, variance: Any = 0.0) -> np.ndarray:
        return ndtr(self.link_of_mean(eta, variance))

    def link_of_mean(self, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        return eta / np.sqrt(1 + variance)

    def slope(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi)

    def information(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(-(eta**2) - log_ndtr(eta) - log_ndtr(-eta)) / (2 * np.pi)

    def latent_variance(self, mean: float) -> float:
        return 1.0


def _log_ndtr_slopes(x: np.ndarray, order: int) -> list[np.ndarray]:
    """log Φ and its derivatives, from the inverse Mills ratio λ, for which λ′ = −λ (x + λ)."""
    derivatives = [log_ndtr(x)]
    if order >= 1:
        mills = np.exp(-(x**2) / 2 - derivatives[0]) / np.sqrt(2 * np.pi)
        derivatives += [mills, second := -mills * (x + mills)]
    if order >= 3:
        third = -second * (x + 2 * mills) - mills
        derivatives += [third, -third * (x + 2 * mills) - 2 * second * (1 + second)]
    return derivatives[: order + 1]


def _by_probits(mean: np.ndarray, variance: np.ndarray, order: int) -> list[np.ndarray]:
    """Each probit has a closed form under a Gaussian, however wide."""
    scale = np.sqrt(variance + _PROBIT_SLOPES[:, None] ** -2)
    t = mean / scale
    square = t * t
    density = np.exp(-np.minimum(square, 600) / 2) / np.sqrt(2 * np.pi)
    success = _PROBIT_WEIGHTS @ ndtr(t)
    spread = density / scale
    expected = [mean * success + _PROBIT_WEIGHTS @ (scale * density), success]
    expected.append(_PROBIT_WEIGHTS @ spread)
    if order >= 3:
        bend = spread / scale**2
        expected += [-mean * (_PROBIT_WEIGHTS @ bend), _PROBIT_WEIGHTS @ (bend * (square - 1))]
    return expected[: order + 1]
