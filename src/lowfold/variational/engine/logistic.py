"""The logistic likelihood, averaged over a Gaussian by quadrature, with no further bound."""

from functools import cache
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import log_ndtr, logsumexp, ndtr

from lowfold.numerics.parallel import row_chunks, thread_map
from lowfold.variational.engine import arguments
from lowfold.variational.engine.family import Natural
from lowfold.variational.engine.gaussian import Gaussian, hermite_rule
from lowfold.variational.engine.graph import Beliefs, Factor, Variable

# Up to this variance four Gauss–Hermite nodes are good to 1e-11, and several times cheaper.
_NARROW = 0.01


class Logistic(Factor):
    """yᵢ ~ Bernoulli(σ(Xᵢ · coefficients)), for a `Gaussian` variable and y of zeros and ones.

    Its message is that of Knowles and Minka (2011). It and the ELBO share one pass over the rows.

    Examples
    --------
    >>> from lowfold.variational import ascend
    >>> log_odds = Variable("log_odds", Gaussian(0, 4))
    >>> posterior = ascend([Logistic([1, 1, 1, 0], np.ones((4, 1)), log_odds)])
    >>> float(posterior["log_odds"].mean().round(1))
    1.0
    """

    conjugate = False

    def __init__(self, y: Any, X: Any, coefficients: Variable) -> None:
        y = arguments.counts("y", y)
        if y.max() > 1:
            raise ValueError(f"y holds {y.max():g} at row {y.argmax()}. Give zeros and ones.")
        self.X = arguments.design(y, X, arguments.shape_of("coefficients", coefficients, Gaussian))
        self.signs = 1 - 2 * y  # a row's loss is softplus(sign · predictor)
        self.variables = (coefficients,)
        self._recent: list[tuple[Gaussian, float, Natural]] = []

    def expected_log_density(self, q: Beliefs) -> float:
        return self._evaluate(q[self.variables[0]])[0]

    def message(self, variable: Variable, q: Beliefs) -> Natural:
        return self._evaluate(q[variable])[1]

    def _evaluate(self, belief: Gaussian) -> tuple[float, Natural]:
        for seen, value, message in self._recent:
            if seen is belief:
                return value, message

        def of_chunk(rows: slice) -> tuple[float, np.ndarray, np.ndarray]:
            X, signs = self.X[rows], self.signs[rows]
            spread = X @ belief.root
            loss, slope, second = softplus_means(
                signs * (X @ belief.mean), np.vecdot(spread, spread)
            )
            np.multiply(X, np.sqrt(second)[:, None], out=spread)
            return loss.sum(), (signs * slope) @ X, spread.T @ spread

        d = len(belief.mean)
        loss, gradient, curvature = 0.0, np.zeros(d), np.zeros((d, d))
        for part in thread_map(of_chunk, row_chunks(len(self.X), d + 10, min_rows=1024)):
            loss, gradient, curvature = loss + part[0], gradient + part[1], curvature + part[2]
        message = curvature @ belief.mean - gradient, -curvature / 2
        self._recent = [(belief, -loss, message), *self._recent[:3]]
        return -loss, message


def softplus_means(mean: np.ndarray, variance: np.ndarray, *, higher: bool = False) -> np.ndarray:
    """The means of log(1 + eˣ) and its first two derivatives, for x ~ N(mean, variance).

    With `higher`, those of its third and fourth derivatives instead.
    """
    result = np.empty((2 if higher else 3, len(mean)))
    narrow = variance <= _NARROW
    for rows, rule in ((narrow, _by_hermite_nodes), (~narrow, _by_probits)):
        if rows.any():
            result[:, rows] = rule(mean[rows], variance[rows], higher)
    return result


def averaged_log_odds(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The log odds of E[σ(x)] for x ~ N(mean, variance), finite however far out the mean is."""
    variances, weights = _probit_mixture()
    z = -np.abs(mean)[..., None] / np.sqrt(variance[..., None] + variances)
    smaller = logsumexp(log_ndtr(z) + np.log(weights), axis=-1)
    return np.sign(mean) * (np.log1p(-np.exp(smaller)) - smaller)


def _by_hermite_nodes(mean: np.ndarray, variance: np.ndarray, higher: bool) -> list[np.ndarray]:
    nodes, weights = hermite_rule(4)
    x = mean + np.sqrt(variance) * nodes[:, None]
    odds = np.exp(-np.abs(x))
    larger = 1 / (1 + odds)
    smaller = odds * larger
    second = larger * smaller
    if higher:
        return [weights @ (second * -np.tanh(x / 2)), weights @ (second * (1 - 6 * second))]
    parts = np.maximum(x, 0) + np.log1p(odds), np.where(x > 0, larger, smaller), second
    return [weights @ part for part in parts]


def _by_probits(mean: np.ndarray, variance: np.ndarray, higher: bool) -> list[np.ndarray]:
    """log(1 + eˣ) is E[max(x + L, 0)] for logistic L, which has a closed form for Gaussian L."""
    variances, weights = _probit_mixture()
    total = variance + variances[:, None]
    deviation = np.sqrt(total)
    z = mean / deviation
    density = np.exp(-(z**2) / 2) / (np.sqrt(2 * np.pi) * deviation)
    if higher:
        return [weights @ (-z / deviation * density), weights @ ((z**2 - 1) / total * density)]
    probability = weights @ ndtr(z)
    return [weights @ (total * density) + mean * probability, probability, weights @ density]


@cache
def _probit_mixture() -> tuple[np.ndarray, np.ndarray]:
    """Variances and weights of Gaussians that mix to the logistic distribution.

    Half the mixture's scale has Kolmogorov's distribution (Andrews and Mallows, 1974), and the
    trapezoid rule in its logarithm converges geometrically.
    """
    scales = np.geomspace(0.48, 9, 18)
    weights = scales * stats.kstwobign.pdf(scales / 2)
    return scales**2, weights / weights.sum()
