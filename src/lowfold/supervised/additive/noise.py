"""How the size of the errors follows the prediction and the columns."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from lowfold.state import saved
from lowfold.supervised.index_model.basis import Basis
from lowfold.supervised.index_model.covariance import product
from lowfold.supervised.index_model.fit import without_row
from lowfold.supervised.index_model.problem import Problem

# The prior deviations of the log scale: its rise over all the knots, its further step from one
# knot to the next, and a feature's coefficient.
_TREND, _STEP, _COEFFICIENT = 1.0, 0.2, 0.5
# An error counts as at least this share of the usual one, and as at most this many of its scale.
_FLOOR, _WINSORIZED = 0.02, 5
_MOST_FEATURES, _SCORING_STEPS = 12, 4


@saved("additive_noise")
@dataclass(frozen=True)
class Noise:
    """The log of the mean absolute error: a broken line in the prediction, plus a few features.

    Attributes
    ----------
    heights : ndarray of shape (n_knots,)
    basis : Basis or None
        The features that bear on the noise, if any do.
    coefficients : ndarray of shape (n_features,)
    bounds : ndarray of shape (2,)
        The least and greatest log scales of the fitted rows, which no other row passes.
    """

    heights: np.ndarray
    basis: Basis | None
    coefficients: np.ndarray
    bounds: np.ndarray

    def __call__(self, values: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """The scales of encoded rows, whose predictions have these `positions` among the knots."""
        logs = np.interp(positions, np.arange(len(self.heights)), self.heights)
        if self.basis is not None:
            logs += self.coefficients @ self.basis(values)
        return np.exp(np.clip(logs, *self.bounds))


def fit_noise(
    problem: Problem, errors: np.ndarray, weights: np.ndarray, positions: np.ndarray, n_knots: int
) -> tuple[Noise, np.ndarray]:
    """A gamma regression of the first rows' absolute `errors`, and their leave-one-out scales.

    Features enter one at a time, while a score test passes the universal threshold of Donoho and
    Johnstone (1994), so even noise stays even. The `weights` sum to the effective sample size.
    """
    usual = np.minimum(errors, np.quantile(errors, 0.95, method="lower")).mean()
    usual = usual or errors.mean() or 1e-300
    sizes, knots = errors / usual + _FLOOR, np.arange(n_knots)
    line = knots / n_knots - 0.5
    prior = 100 + _TREND**2 * np.outer(line, line) + _STEP**2 * np.minimum.outer(knots, knots)
    precision = np.linalg.inv(prior + 1e-4 * np.eye(n_knots))
    design = np.maximum(1 - np.abs(positions - knots[:, None]), 0)
    features = problem.features[:, : len(errors)]
    spreads = product(problem.squares[:, : len(errors)], weights) + _COEFFICIENT**-2
    chosen: list[int] = []
    coefficients = np.zeros(n_knots)
    for _ in range(_MOST_FEATURES + 1):
        covariance = np.linalg.inv((design * weights) @ design.T + precision)
        for _ in range(_SCORING_STEPS if chosen else 3 * _SCORING_STEPS):
            gradient = np.minimum(sizes * np.exp(-coefficients @ design), _WINSORIZED) - 1
            step = covariance @ (design @ (weights * gradient) - precision @ coefficients)
            coefficients += step / max(1, np.abs(step @ design).max())
        statistics = product(features, weights * gradient) ** 2 / spreads
        statistics[chosen] = 0
        threshold = 2 * np.log(20 * len(features)) * np.average(gradient**2, weights=weights)
        if statistics.max() <= threshold or len(chosen) == _MOST_FEATURES:
            break
        chosen.append(int(statistics.argmax()))
        design, coefficients = np.vstack([design, features[chosen[-1]]]), np.append(coefficients, 0)
        precision = block_diag(precision, _COEFFICIENT**-2)
    logs = coefficients @ design
    variances = weights * np.sum(design * (covariance @ design), axis=0)
    left_out = np.clip(logs - gradient * without_row(variances, np.ones(1)), logs.min(), logs.max())
    noise = Noise(
        coefficients[:n_knots] + np.log(usual),
        problem.basis.take(np.sort(chosen)) if chosen else None,
        coefficients[n_knots:][np.argsort(chosen)],
        np.array([logs.min(), logs.max()]) + np.log(usual),
    )
    return noise, usual * np.exp(left_out)
