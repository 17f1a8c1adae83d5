"""The log density of y given its linear predictor η, and its mean when η is Gaussian.

Each family has log p(y | η) = y η − trials · b(η) + constant, where the cumulant b is exp(η) for
Poisson counts, log(1 + exp η) for binomial ones, and η² / 2 for a Gaussian of unit variance.
"""

import numpy as np
from scipy.special import expit, gammaln, ndtr

from lowfold.numerics.parallel import row_chunks
from lowfold.variational.engine.gaussian import hermite_rule
from lowfold.variational.mixed.problem import FamilyName

# An extreme trial step then gives a very poor value, which a line search rejects, and no overflow.
_LARGEST_LOG_RATE = 150.0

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


def log_constant(family: FamilyName, y: np.ndarray, trials: np.ndarray | None = None) -> np.ndarray:
    """The part of each row's log density that is free of η."""
    if family == "gaussian":
        return -(y**2 + np.log(2 * np.pi)) / 2
    if family == "poisson":
        return -gammaln(y + 1)
    if trials is None:
        return np.zeros_like(y)
    return gammaln(trials + 1) - gammaln(y + 1) - gammaln(trials - y + 1)


def cumulant(family: FamilyName, eta: np.ndarray, order: int = 2) -> list[np.ndarray]:
    """b(η) and its first `order` derivatives, up to four. Entries may be one and the same array."""
    if family == "gaussian":
        flat = np.zeros_like(eta)
        return [eta**2 / 2, eta, flat + 1, flat, flat][: order + 1]
    if family == "poisson":
        return [np.exp(np.minimum(eta, _LARGEST_LOG_RATE))] * (order + 1)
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
    family: FamilyName, mean: np.ndarray, variance: np.ndarray, order: int = 2
) -> list[np.ndarray]:
    """Bᵣ = E b⁽ʳ⁾(η) for η ~ N(mean, variance) and r = 0, …, `order`, up to four.

    These are all the derivatives that an ELBO needs, since ∂Bᵣ/∂mean = Bᵣ₊₁ and
    ∂Bᵣ/∂variance = Bᵣ₊₂ / 2. Both arguments have one shape. Entries may be one and the same array.
    """
    if family == "gaussian":
        b, *derivatives = cumulant(family, mean, order)
        return [b + variance / 2, *derivatives]
    if family == "poisson":
        return cumulant(family, mean + variance / 2, order)
    result = np.empty((order + 1, mean.size))
    means, variances = mean.ravel(), variance.ravel()
    is_narrow = variances <= _NARROW
    for chosen, rule in (is_narrow, _by_quadrature), (~is_narrow, _by_probits):
        indices = np.flatnonzero(chosen)
        for chunk in row_chunks(len(indices), 12 * len(_NODES)):
            rows = indices[chunk]
            for out, values in zip(result, rule(means[rows], variances[rows], order), strict=True):
                out[rows] = values
    return list(result.reshape(order + 1, *mean.shape))


def _by_quadrature(mean: np.ndarray, variance: np.ndarray, order: int) -> list[np.ndarray]:
    eta = mean + _NODES[:, None] * np.sqrt(variance)
    return [_WEIGHTS @ values for values in cumulant("binomial", eta, order)]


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


def mean_response(family: str, link: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The mean of the inverse link at ``link + u``, over u ~ N(0, variance)."""
    if family == "gaussian":
        return link
    if family == "poisson":
        return np.exp(link + variance / 2)
    mean = expit(link)
    if (uncertain := np.flatnonzero(variance)).size:
        for chunk in row_chunks(len(uncertain), len(_TRAPEZOID_NODES)):
            rows = uncertain[chunk]
            eta = link[rows, None] + np.sqrt(variance[rows, None]) * _TRAPEZOID_NODES
            mean[rows] = expit(eta) @ _TRAPEZOID_WEIGHTS
    return mean
