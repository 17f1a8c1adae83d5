"""Supervised screening of some dozens of directions, when X has too many for its rows.

Leading principal components alone depend on the units and can miss the signal altogether. These
directions are chosen with the response, from standardised columns.
"""

import numpy as np
from scipy.stats import normaltest

from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.moments import moments
from lowfold.supervised.inverse.rare_columns import without_rare_columns
from lowfold.supervised.mixture.target import MixtureTarget
from lowfold.supervised.screening import (
    MAX_PAIRED_COLUMNS,
    MIN_COLUMNS,
    interacting_columns,
    leave_one_out_ridge,
    marginal_minus_log_p,
    screen_columns,
)

_MAX_DIRECTIONS = 200
_BUDGET = 50
_SCREENING_ROWS = 2000
# Among thousands of columns a few separate easy classes perfectly, yet do worse on new rows.
_LOW_CLASS_ERROR = 0.5
# Twice the nats by which the ridge regression must beat a constant on left-out rows.
_MIN_RIDGE_GAIN = 6


def promising_directions(
    X: np.ndarray, target: MixtureTarget, coordinates: PrincipalCoordinates, at_least: int
) -> np.ndarray | None:
    """Directions in the units of X, in columns, or None if it is best to keep them all.

    They are the columns of a sparse fit, if one beats a ridge regression; the common factors of the
    columns, each weighted by its relation to y; the columns most related to y singly; and the
    ridge regression's own directions, if it predicts left-out rows.
    """
    n, rank = len(X), len(coordinates.variances)
    can_keep_all = rank <= max(min(n // 2, _MAX_DIRECTIONS), at_least + 1)
    if can_keep_all and (rank < max(MIN_COLUMNS, n / 10) or rank <= at_least + 1):
        return None
    if (muted := without_rare_columns(X, target.contrasts)[0]) is not X:
        X, coordinates = muted, PrincipalCoordinates.of(muted, standardise=True)
    sample, varies = slice(_SCREENING_ROWS), np.flatnonzero(coordinates.deviations)
    table = (X[sample][:, varies] - coordinates.mean[varies]) / coordinates.scale[varies]
    contrasts = target.take(sample).contrasts()
    outputs = _levels_and_sizes(contrasts) if target.is_continuous else contrasts
    minus_log_p = marginal_minus_log_p(table, outputs)
    ranking = np.argsort(-(minus_log_p + _non_normality(table)), kind="stable")
    ridge_error, slopes = leave_one_out_ridge(coordinates(X), target.contrasts())
    sparse = _sparse_fit(table, contrasts, ranking[:MAX_PAIRED_COLUMNS], ridge_error)
    if not target.is_continuous and ridge_error < _LOW_CLASS_ERROR:
        sparse = sparse[:0]
    if can_keep_all and not len(sparse):
        return None

    budget = max(min(n // 4, _BUDGET), at_least + 1)
    # Past this edge of the Marchenko–Pastur law, a principal component is more than noise.
    edge = 1.1 * (1 + np.sqrt(len(varies) / n)) ** 2
    count = min(np.sum(coordinates.variances > edge), budget)
    factors = _weighted_factors(table, minus_log_p)[:, :count]
    if len(sparse):  # further columns would mostly bring their noise
        budget = max(min(n // 20, _BUDGET), at_least + 1)
    chosen = np.union1d(sparse, ranking[: max(budget - count, 0)])
    if contrasts.size and (additive := screen_columns(table, contrasts, 1)) is not None:
        chosen = np.union1d(chosen, additive)

    directions = np.zeros((X.shape[1], factors.shape[1] + len(chosen)))
    directions[varies, : factors.shape[1]] = factors
    directions[varies[chosen], factors.shape[1] + np.arange(len(chosen))] = 1
    directions /= coordinates.scale[:, None]
    # The ridge's directions fit their own rows too well, so they serve only where factors do not.
    factor_error = leave_one_out_ridge(table @ factors, contrasts)[0] if count else np.inf
    to_beat = min(1 - _MIN_RIDGE_GAIN / n, 0.8 * factor_error)
    if len(sparse) or ridge_error > to_beat:
        return directions
    return np.hstack([directions, coordinates.in_columns(slopes.T).T])


def _sparse_fit(
    table: np.ndarray, contrasts: np.ndarray, candidates: np.ndarray, to_beat: float
) -> np.ndarray:
    """A few of the `candidates`, if their leave-one-out error is clearly below `to_beat`."""
    if len(table) < 20 or contrasts.shape[1] not in (1, 2, 3):
        return candidates[:0]
    chosen, residuals = interacting_columns(table[:, candidates], contrasts)
    n = len(residuals)
    # The risk inflation criterion charges 2 log p for each of the two columns.
    penalty = np.exp(4 * np.log(table.shape[1]) / n)
    if np.mean(residuals**2) * penalty >= to_beat:
        return candidates[:0]
    # A weak additive term shows better in the residuals than in one more factor of the kernel.
    minus_log_p = marginal_minus_log_p(table[:n], residuals)
    return np.union1d(candidates[chosen], np.argsort(-minus_log_p, kind="stable")[:2])


def _levels_and_sizes(contrasts: np.ndarray) -> np.ndarray:
    """A number and its absolute value, made uncorrelated, so that an effect on the spread shows."""
    return np.linalg.qr(np.hstack([contrasts**0, contrasts, abs(contrasts)])).Q[:, 1:]


def _non_normality(table: np.ndarray) -> np.ndarray:
    """D'Agostino's test of normality as a capped −log p. It marks the columns of a mixture."""
    if len(table) < 20:
        return np.zeros(table.shape[1])
    varies = moments(table, diagonal=True).scatter > 1e-12
    credit = np.zeros(table.shape[1])
    credit[varies] = normaltest(table[:, varies]).statistic / 2
    return np.minimum(credit, np.log(table.shape[1]))


def _weighted_factors(table: np.ndarray, minus_log_p: np.ndarray) -> np.ndarray:
    """Supervised principal components: each column's variance grows with its −log p."""
    weights = np.sqrt(minus_log_p)
    return PrincipalCoordinates.of(table * weights, standardise=False).axes * weights[:, None]
