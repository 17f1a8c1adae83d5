"""Choose some dozens of directions when X has too many for its rows.

Leading principal components alone depend on the units and can miss the signal altogether. These
directions are chosen with the response, from standardised columns.
"""

import numpy as np
from scipy.stats import chi2, normaltest, rankdata

from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.moments import moments
from lowfold.supervised.inverse.rare_columns import without_rare_columns
from lowfold.supervised.mixture.interactions import MAX_COLUMNS, interacting_columns
from lowfold.supervised.mixture.target import Target
from lowfold.supervised.screening import MIN_COLUMNS, screen_columns

_MAX_DIRECTIONS = 200
_BUDGET = 50
_SCREENING_ROWS = 2000
_DEGREES = 4
# Among thousands of columns a few separate easy classes perfectly, yet do worse on new rows.
_LOW_CLASS_ERROR = 0.5
# Twice the nats by which the ridge regression must beat a constant on left-out rows.
_MIN_RIDGE_GAIN = 6


def promising_directions(
    X: np.ndarray, target: Target, coordinates: PrincipalCoordinates, at_least: int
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
    minus_log_p = _minus_log_p(table, contrasts, target.is_continuous)
    ranking = np.argsort(-(minus_log_p + _non_normality(table)), kind="stable")
    ridge_error, slopes = _ridge(coordinates(X), target.contrasts())
    sparse = _sparse_fit(table, contrasts, ranking[:MAX_COLUMNS], ridge_error)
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
    to_beat = min(
        1 - _MIN_RIDGE_GAIN / n, 0.8 * _ridge(table @ factors, contrasts)[0] if count else 1
    )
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
    # Allow for having picked the best of all pairs.
    handicap = np.exp(4 * np.log(table.shape[1]) / n)
    if np.mean(residuals**2) * handicap >= to_beat:
        return candidates[:0]
    # A weak additive term shows better in the residuals than in one more factor of the kernel.
    minus_log_p = _minus_log_p(table[:n], residuals / (residuals.std(axis=0) + 1e-100), False)
    return np.union1d(candidates[chosen], np.argsort(-minus_log_p, kind="stable")[:2])


def _ridge(scores: np.ndarray, outputs: np.ndarray) -> tuple[float, np.ndarray]:
    """The leave-one-out error and the slopes of the best ridge regression on principal scores."""
    sizes, products = np.vecdot(scores.T, scores.T), scores.T @ outputs
    fits = []
    for ridge in sizes.mean() * np.logspace(-2, 3, 11):
        slack = np.maximum(1 - 1 / len(scores) - scores**2 @ (1 / (sizes + ridge)), 1e-12)
        slopes = products / (sizes + ridge)[:, None]
        errors = ((outputs - scores @ slopes) / slack[:, None]) ** 2
        fits.append((errors.sum() / max(errors.size, 1), slopes))
    return min(fits, key=lambda fit: fit[0])


def _minus_log_p(table: np.ndarray, contrasts: np.ndarray, is_continuous: bool) -> np.ndarray:
    """About minus the log p-value of each column's relation to y, by polynomials of its ranks."""
    n = len(table)
    if is_continuous and contrasts.size:
        contrasts = np.linalg.qr(np.hstack([contrasts**0, contrasts, abs(contrasts)])).Q[:, 1:]
        contrasts = contrasts * np.sqrt(n)
    ranks = (2 * rankdata(table, axis=0) - n - 1) / n
    curves: list[np.ndarray] = []
    statistics, best = np.zeros(table.shape[1]), np.zeros(table.shape[1])
    for degree in range(1, _DEGREES + 1):
        curve = ranks**degree - np.mean(ranks**degree, axis=0)
        for lower in curves:
            curve -= lower * np.sum(lower * curve, axis=0)
        lengths = np.linalg.norm(curve, axis=0)
        curves.append(curve / np.where(lengths > 1e-6, lengths, np.inf))
        statistics += np.sum((contrasts.T @ curves[-1]) ** 2, axis=0)
        dof = degree * max(contrasts.shape[1], 1)
        # Chernoff's bound takes over where the tail underflows.
        ratios = np.maximum(statistics / dof, 1)
        bound = dof / 2 * (ratios - 1 - np.log(ratios))
        best = np.maximum(best, np.maximum(bound, -np.log(chi2.sf(statistics, dof) + 1e-300)))
    return best


def _non_normality(table: np.ndarray) -> np.ndarray:
    """A bounded score for non-normality, which marks the columns that make up a mixture."""
    if len(table) < 20:
        return np.zeros(table.shape[1])
    varies = moments(table, diagonal=True).scatter > 1e-12
    credit = np.zeros(table.shape[1])
    credit[varies] = normaltest(table[:, varies]).statistic / 2
    return np.minimum(credit, np.log(table.shape[1]))


def _weighted_factors(table: np.ndarray, minus_log_p: np.ndarray) -> np.ndarray:
    """The principal directions of the columns, with variances that grow with their −log p."""
    weights = np.sqrt(minus_log_p)
    return PrincipalCoordinates.of(table * weights, standardise=False).axes * weights[:, None]
