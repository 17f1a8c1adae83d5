"""Finite differences along discrete columns whose few values the index keeps far apart.

A link can fit y = x × flag with one direction, by laying the two groups side by side on it. No row
lies in the gap between them, so the link's slope there is arbitrary. The difference that the flag
makes is not, and with it in the slope's place the outer product has its true rank.
"""

from dataclasses import dataclass

import numpy as np
from sklearn.isotonic import isotonic_regression

from lowfold.numerics.coordinates import PrincipalCoordinates, Scaling
from lowfold.numerics.neighbours import nearest_rows
from lowfold.state import saved
from lowfold.supervised.index_model.analysis import Analysis
from lowfold.supervised.index_model.function import IndexFunction

_MAX_VALUES = 5
_MAX_COLUMNS = 32
SAMPLE_ROWS = 1000
# Groups that overlap more than this (about four deviations apart) share rows that fix the link.
# Class labels say less about it, so groups that were only laid side by side can end up closer.
_MAX_OVERLAP, _MAX_CLASS_OVERLAP = 0.1, 0.3


@saved("bridged_field")
@dataclass(frozen=True)
class DifferencedField:
    """A function's gradients, with finite differences in place of slopes along some columns.

    Differences are taken to the nearest `patterns` of those columns that were seen, so that the
    indicators of one category move together.

    Attributes
    ----------
    axes : ndarray of shape (n_columns, n_coordinates)
        The change in the coordinates for a unit change in each scaled column.
    """

    model: IndexFunction
    axes: np.ndarray
    patterns: np.ndarray

    @property
    def basis(self) -> np.ndarray:
        return np.hstack([self.model.basis, self.axes.T])

    @property
    def kernel_coefficients(self) -> np.ndarray:
        return np.pad(self.model.kernel_coefficients, ((0, 0), (0, 0), (0, len(self.axes))))

    def gradients(self, X: np.ndarray) -> np.ndarray:
        model, values = self.model, X @ self.axes.T
        slopes, per_unit = model.gradients(X), self.axes @ model.basis
        nearest = nearest_rows(values, self.patterns, min(len(self.patterns), len(self.axes) + 2))
        steps = self.patterns[nearest[0]] - values[:, None]
        moved = (X @ model.basis)[:, None] + steps @ per_unit
        changes = model.at_scores(moved.reshape(-1, model.dimension)).reshape(*steps.shape[:2], -1)
        changes -= model(X)[:, None]
        unexplained = changes - steps @ per_unit @ slopes.mT
        corrections = np.linalg.pinv(steps, rcond=1e-3) @ unexplained
        return np.concatenate([slopes, corrections.mT], axis=2)


def gradient_field(
    analysis: Analysis, directions: np.ndarray, columns: Scaling, X: np.ndarray, may_grow: bool
) -> tuple[IndexFunction | DifferencedField, PrincipalCoordinates, int]:
    """The fit's gradients, the coordinates that they are in, and their number of directions.

    `X` holds the fit's first rows. Differences are left out if they would add a direction and may
    not: the leading directions of the larger outer product would predict worse than the fit's own.
    """
    fit, dimension, X = analysis.fit, analysis.dimension, X[:SAMPLE_ROWS]
    scores, y = fit.scores[:, : len(X)].T, fit.problem.y[: len(X)]
    link = fit.link.shifted(
        (X.mean(axis=0, dtype=float) - columns.mean) @ directions - scores.mean(axis=0)
    )
    overlap = _MAX_CLASS_OVERLAP if len(np.unique(y)) <= 2 else _MAX_OVERLAP
    discrete = _separated_columns(X, scores, overlap)
    weights = directions * columns.scale[:, None]
    axes = np.linalg.qr(np.hstack([weights, np.arange(X.shape[1])[:, None] == discrete]))[0]
    coordinates = PrincipalCoordinates(
        columns.mean, columns.deviations, columns.scale, axes, np.ones(axes.shape[1])
    )
    function = IndexFunction(axes.T @ weights, link, fit.likelihood)
    if len(discrete) == 0:
        return function, coordinates, dimension

    rows, firsts = coordinates(X), np.unique(X[:, discrete], axis=0, return_index=True)[1]
    field = DifferencedField(function, axes[discrete], rows[firsts] @ axes[discrete].T)
    fitted = function(rows)
    # The variance of a fitted value, by how far leaving its row out would move it.
    residuals = fit.likelihood.observed(y) - fitted.T
    noise = np.mean(np.sum(np.abs(residuals * (fit.residuals[:, : len(X)] - residuals)), axis=0))
    spectrum = _spectrum(field, rows)
    # Errors in the differences alone could give eigenvalues up to about this.
    rank = int(np.sum(spectrum > max(10 * noise, 1e-3 * spectrum[0])))
    if rank <= dimension:
        return field, coordinates, dimension
    # One rising curve through every group is a single index, however far apart the groups lie.
    is_index = dimension == len(fit.eta) == 1 and (
        _squared_departure_from_monotone(scores[:, 0], fitted[:, -1]) < noise
    )
    if may_grow and not is_index:
        return field, coordinates, rank
    return function, coordinates, dimension


def _spectrum(field: DifferencedField, X: np.ndarray) -> np.ndarray:
    """The eigenvalues of the outer product over the rows `X`."""
    gradients = field.gradients(X).reshape(-1, field.basis.shape[1])
    gradients = gradients @ np.linalg.qr(field.basis).R.T
    return np.linalg.svd(gradients, compute_uv=False) ** 2 / len(X)


def _separated_columns(X: np.ndarray, scores: np.ndarray, overlap: float) -> np.ndarray:
    """The columns of few values in which rows with nearly equal scores nearly always agree."""
    n_values = 1 + np.count_nonzero(np.diff(np.sort(X, axis=0), axis=0), axis=0)
    columns = np.flatnonzero((n_values > 1) & (n_values <= min(_MAX_VALUES, len(X) // 5)))
    if len(columns) == 0:
        return columns
    values = X[:, columns].astype(float)
    partners = nearest_rows(scores, scores, 2)[0]
    disagreement = np.mean((values[partners[:, 0]] - values[partners[:, 1]]) ** 2, axis=0)
    share_of_chance = disagreement / (2 * values.var(axis=0))
    clearest = np.argsort(share_of_chance, kind="stable")[:_MAX_COLUMNS]
    return np.sort(columns[clearest[share_of_chance[clearest] < overlap]])


def _squared_departure_from_monotone(u: np.ndarray, fitted: np.ndarray) -> float:
    curve = fitted[np.argsort(u)]
    return min(np.mean((way - isotonic_regression(way)) ** 2) for way in (curve, -curve))
