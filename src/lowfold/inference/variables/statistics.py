"""Tests of the covariance between what the controls leave of a column and of the response."""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc, ndtri, stdtr

from lowfold.inference.variables.controls import residuals_on
from lowfold.inference.variables.strata import Strata

# The prior weights of a trend, of a trend and a bend, of any curve, and of the model's own effect.
WEIGHTS = np.array([0.5, 0.2, 0.2, 0.1])
# Cauchy's rule would let a p-value near 1 outweigh any small one.
_MAX_COMBINED = 0.9


class Evidence(NamedTuple):
    """A p-value, a sum of squares, its expectation by chance, and its degrees of freedom."""

    pvalue: float
    squares: float
    chance: float
    rank: float


def covariance_test(
    tested: np.ndarray,
    response: np.ndarray,
    basis: np.ndarray,
    strata: Strata,
    dispersion: float = 1.0,
) -> Evidence:
    """Test orthonormal rows, which are orthogonal to the controls' `basis`, against `response`.

    The p-value is the larger of two. The F test trusts that the noise is alike everywhere. The
    cluster-robust one does not, but a rare label whose rows agree by chance would fool it. It is
    the ANOVA-type statistic, with Satterthwaite's degrees of freedom, and the share of the noise
    that leverage hides from the residuals is made up from the pooled variance.

    Residuals with a `dispersion` below 1, as of nearly separated classes, understate the noise. The
    F test then takes the likelihood's variance.
    """
    if not len(tested):
        return Evidence(1.0, 0.0, 0.0, 1.0)
    full, count = np.vstack([basis, tested]), len(tested) * len(response)
    residuals, room = residuals_on(full, response), strata.room(full)
    share = min(strata.between(tested).mean(), 1)
    parts = np.array([share, 1 - share]) * strata.variances(residuals, room) + 1e-15
    pooled, squares = parts.sum() * count, np.sum((tested @ response.T) ** 2)
    freedom = parts.sum() ** 2 / np.sum(parts**2 / np.maximum(room, 0.5))
    plain = fdtrc(count, freedom, squares / pooled * min(dispersion, 1))

    scores = np.vstack([strata.totals(row * residuals) for row in tested])
    hidden = strata.leverage(tested, full) / len(tested)
    lengths, masses = np.sum(scores**2, axis=0), strata.totals(np.sum(tested**2, 0)[None])[0]
    robust = lengths.sum() + hidden * pooled
    pairs = np.sum((scores @ scores.T) ** 2) - lengths @ lengths
    rank = np.clip((lengths.sum() ** 2 - lengths @ lengths) / max(pairs, 1e-300), 1, count)
    freedom = min(masses.sum() ** 2 / (masses @ masses), freedom * rank)
    pvalue = max(plain, fdtrc(rank, freedom, squares / robust))
    return Evidence(pvalue, squares, robust, rank)


def effect_test(scores: np.ndarray) -> float:
    """A one-sided p-value from each unit's product of a cross-fitted effect and its residual.

    Under the null each pair of folds enters the sum twice, once as fit and once as held-out rows,
    which doubles its variance.
    """
    spread = np.sqrt(2 * np.sum(scores**2))
    return stdtr(len(scores) - 1, -scores.sum() / spread) if spread > 0 else 0.5


def combined(pvalues: np.ndarray) -> np.ndarray:
    """Liu and Xie's Cauchy combination, by `WEIGHTS`, along the last axis."""
    total = 1 / np.tan(np.pi * np.clip(pvalues, 1e-300, _MAX_COMBINED)) @ WEIGHTS
    return np.arctan2(1, total) / np.pi


def explained_limits(
    squares: np.ndarray, chance: np.ndarray, count: np.ndarray, further: np.ndarray, level: float
) -> np.ndarray:
    """The excess of `squares` over `chance`, and its confidence limits, as three rows.

    The square root of a noncentral chi-square on `count` degrees of freedom is about normal with a
    constant variance. `further` is a variance of `squares` from other sources.
    """
    unit = chance / count
    reach = ndtri((1 + level) / 2) * np.sqrt(unit + further / (4 * (squares + unit) + 1e-300))
    low = np.maximum(np.sqrt(squares) - reach, 0) ** 2 - (chance - unit)
    # Less than chance explains is luck, and no reason for a narrower interval.
    high = (np.sqrt(np.maximum(squares, chance - unit)) + reach) ** 2 - (chance - unit)
    excess = np.maximum(squares - chance, 0)
    return np.array([excess, np.clip(low, 0, excess), high])
