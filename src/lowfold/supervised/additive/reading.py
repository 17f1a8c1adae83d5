"""Make a fitted model readable: turned directions, each column's curves, and importances."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import ndtri

from lowfold.model_selection.effective_size import design_effects
from lowfold.numerics.linalg import leading_eigenpairs
from lowfold.numerics.parallel import row_chunks
from lowfold.preprocessing.table_encoder import TableEncoder
from lowfold.supervised.index_model.analysis import Analysis
from lowfold.supervised.index_model.basis import (
    CURVES,
    HARMONIC,
    LABEL,
    LEVEL,
    MISSING,
    STEP,
    Basis,
)
from lowfold.supervised.index_model.fit import Fit
from lowfold.supervised.index_model.likelihoods import Gaussian
from lowfold.supervised.index_model.link import quadratic_forms
from lowfold.supervised.index_model.model import IndexModel
from lowfold.supervised.index_model.training import Training

# A direction is sheared only if that takes this share off the sum of its columns' deviations.
_WORTHWHILE = 0.1
# Importances use about this many pairs of rows, shared among the columns.
_PAIRS, _FEWEST_PAIRS = 2**15, 100
_MAX_DATES = 2000
_MAX_ROWS, _MAX_ENTRIES = 2000, 2**22


@dataclass(frozen=True)
class Reading:
    """The directions that users see, and what the columns have to do with them.

    Attributes
    ----------
    turn : ndarray of shape (n_components, n_directions)
        Takes the model's own scores to those shown, which have unit variance.
    shares : ndarray of shape (n_components,)
        Of the link's mean squared gradient, greatest first.
    loadings : ndarray of shape (n_components, n_columns)
    importances : ndarray of shape (n_columns,)
    """

    turn: np.ndarray
    shares: np.ndarray
    loadings: np.ndarray
    importances: np.ndarray

    @classmethod
    def of(cls, analysis: Analysis, training: Training) -> "Reading":
        model, dimension = analysis.model, analysis.dimension
        # Each used column's curves are held at every one of these rows.
        count = _MAX_ENTRIES // (model.basis.n_columns_used * len(model.coefficients))
        values, _, weights, _ = training.first(int(np.clip(count, 100, _MAX_ROWS)))
        covariance = np.cov(analysis.fit.inputs, aweights=training.weights, bias=True)
        basis, weights = model.basis, weights / weights.sum()
        features = basis(values)
        columns, place = np.unique(basis.column, return_inverse=True)
        # What each column adds to each score: (n_columns, n_directions, n_rows).
        spread = (place, np.arange(len(place)))
        parts = np.stack([csr_array((w, spread)) @ features for w in model.coefficients], axis=1)
        U = parts.sum(axis=0)
        link_features = model.link.features(U)
        eta, offset = model.link.heights @ link_features, model.offset(values)
        predicted = model.likelihood.mean(eta + offset, np.zeros_like(eta))
        output_weights = predicted @ weights if len(eta) > 1 else np.ones(1)

        def of_contrasts(outputs: np.ndarray) -> np.ndarray:
            """Classes' probabilities ignore whatever all their outputs share."""
            centred = outputs - (output_weights @ outputs)[..., None, :] * (len(eta) > 1)
            return centred * np.sqrt(output_weights)[:, None]

        turn, covariance = np.eye(len(U)), np.atleast_2d(covariance)
        if model.link.is_straight and len(U) > 1:
            contrasts = of_contrasts(model.link.heights[:, 1:])
            turn = (
                leading_eigenpairs(contrasts @ covariance @ contrasts.T)[1][:, :dimension].T
                @ contrasts
            )
        covariances = (parts * weights) @ parts.mT
        turn = _sheared(turn, covariances)
        deviations = np.sqrt(np.abs(np.sum(turn @ covariance * turn, axis=1, keepdims=True)))
        turn /= np.where(deviations > 0, deviations, 1)
        # A direction rises with the prediction, or with the later classes.
        unadjusted = model.likelihood.mean(eta + offset @ weights[:, None], np.zeros_like(eta))
        trend = np.arange(1, len(predicted) + 1) @ unadjusted
        turn *= np.where(turn @ U @ (weights * (trend - weights @ trend)) < 0, -1, 1)[:, None]

        slopes = of_contrasts(model.link.slopes(link_features).values)
        slopes = np.tensordot(np.linalg.pinv(turn).T, slopes, 1)
        squares = np.sum(slopes**2 * weights, axis=(1, 2))
        order = np.argsort(-squares, kind="stable")
        turn = turn[order]

        loadings, importances = np.zeros((len(turn), values.shape[1])), np.zeros(values.shape[1])
        cells = values[:, columns]
        rises = np.nansum((turn @ parts) * (cells - cells[_typical(cells)]).T[:, None] * weights, 2)
        sizes = np.sqrt(np.maximum(np.einsum("kl,jlm,km->kj", turn, covariances, turn), 0))
        loadings[:, columns] = np.where((rises.T < 0) & _is_ordered(model, columns), -sizes, sizes)
        loadings /= np.maximum(np.linalg.norm(loadings, axis=1, keepdims=True), 1e-300)
        importances[columns] = _total_effects(model, parts, offset, predicted, weights)
        return cls(turn, _shares(squares[order]), loadings, _shares(importances))


def column_design_effects(fit: Fit, training: Training) -> np.ndarray:
    """By how much the groups' shared residuals inflate the variance of each column's curve."""
    problem, effects = fit.problem, np.ones(training.values.shape[1])
    if training.groups is not None:
        used = fit.coefficients.any(axis=0)
        own = design_effects(problem.features[used].T, fit.residuals.T, training.groups)
        np.maximum.at(effects, problem.basis.column[used], own)
        if (adjusters := problem.adjusters) is not None:
            own = design_effects(adjusters.features[1:].T, fit.residuals.T, training.groups)
            np.maximum.at(effects, adjusters.basis.column, own)
    return effects


def curved_columns(model: IndexModel) -> np.ndarray:
    """Mark the columns that enter some direction through more than a straight line."""
    basis = model.basis
    is_curve = (basis.kind[basis.group] == CURVES) & model.coefficients.any(axis=0)
    return np.bincount(basis.column[is_curve], minlength=len(basis.scale)) > 0


def curves_table(
    model: IndexModel,
    turn: np.ndarray,
    encoder: TableEncoder,
    design_effects: np.ndarray,
    columns: np.ndarray,
    level: float,
    classes: np.ndarray | None = None,
) -> pd.DataFrame:
    """Each column's part of each direction along its range, with a pointwise credible band.

    An adjuster's part of η is given as direction 0, for each of several `classes`.
    """
    tables, adjustment = [], model.adjustment
    for column in columns.tolist():
        is_adjuster = adjustment is not None and column in adjustment.basis.column
        basis = adjustment.basis if adjustment and is_adjuster else model.basis
        own = np.flatnonzero(basis.column == column)
        grid = _grid(basis, encoder, column)
        features = np.zeros((len(own), len(grid)))
        if len(own) and len(grid):
            features = basis.take(own)(
                np.broadcast_to(grid[:, None], (len(grid), len(basis.scale)))
            )
        if is_adjuster:
            parts, variances = adjuster_curves(model, 1 + own, features)
        else:
            parts, variances = direction_curves(model, turn, own, features)
        effects, count = parts.ravel(), len(parts)
        margins = ndtri((1 + level) / 2) * np.sqrt(design_effects[column] * variances).ravel()
        table = {
            "variable": [encoder.name(column)] * len(effects),
            "value": pd.Series(encoder.decode(column, grid) * count, dtype=object),
            "direction": np.repeat(np.arange(1, count + 1) * (not is_adjuster), len(grid)),
            "effect": effects,
            "low": effects - margins,
            "high": effects + margins,
        }
        if is_adjuster and count > 1 and classes is not None:
            table["class"] = pd.Series(np.repeat(classes, len(grid)), dtype=object)
        tables.append(pd.DataFrame(table))
    return pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)


def direction_curves(
    model: IndexModel, turn: np.ndarray, own: np.ndarray, features: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What these `features`, whose positions are `own`, add to each direction, and its variance."""
    variances = []
    for active, covariance in zip(model.active, model.covariances, strict=True):
        used = features[np.isin(own, active)]
        block = covariance.block(np.flatnonzero(np.isin(active, own)))
        variances.append(np.maximum(np.sum(block @ used * used, axis=0), 0))
    return turn @ model.coefficients[:, own] @ features, turn**2 @ np.array(variances)


def adjuster_curves(
    model: IndexModel, own: np.ndarray, features: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The same for each output, whose variance includes that of what the adjuster moves in x."""
    adjustment = model.adjustment
    assert adjustment is not None
    effects = adjustment.effects[:, own] @ features
    variances = quadratic_forms(np.array([C.block(own) for C in adjustment.covariances]), features)
    variances += quadratic_forms(model.link_covariance, adjustment.link_loadings[:, own] @ features)
    variances += model.trend**2 @ [
        C.variances(adjustment.loadings[np.ix_(active, own)] @ features)
        for active, C in zip(model.active, model.covariances, strict=True)
    ]
    if len(effects) > 1:  # classes' probabilities ignore what their outputs share
        effects -= effects.mean(axis=0)
    unit = model.likelihood.scale if isinstance(model.likelihood, Gaussian) else 1
    return unit * effects, unit**2 * variances


def _grid(basis: Basis, encoder: TableEncoder, column: int) -> np.ndarray:
    """A column's labels or quantiles, every day if it has seasons, and NaN if any was missing."""
    forms, grid = basis.form[basis.column == column], basis.knots_of(column)
    if column in encoder.labels:
        grid = np.arange(len(encoder.labels[column]), dtype=float)
    elif LEVEL in forms:
        grid = basis.parameter[(basis.column == column) & (basis.form == LEVEL)]
    elif STEP in forms:
        cuts = basis.parameter[(basis.column == column) & (basis.form == STEP)]
        grid = np.sort(np.concatenate([grid, cuts, np.nextafter(cuts, np.inf)]))
    elif HARMONIC in forms:
        step = 1 if np.all(grid % 1 == 0) else 1 / 24
        grid = np.arange(
            grid[0], grid[-1] + step / 2, step * np.ceil(np.ptp(grid) / step / _MAX_DATES)
        )
    return np.append(grid, [np.nan] * (MISSING in forms))


def _typical(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The place of a cell in each column that is not missing, if any is not."""
    return np.isnan(cells).argmin(axis=0), np.arange(cells.shape[1])


def _is_ordered(model: IndexModel, columns: np.ndarray) -> np.ndarray:
    return ~np.isin(columns, model.basis.column[model.basis.form == LABEL])


def _shares(sizes: np.ndarray) -> np.ndarray:
    return sizes / sizes.sum() if sizes.any() else np.full(len(sizes), 1 / len(sizes))


def _sheared(turn: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """Take from each direction whatever of the others leaves it the fewest columns.

    That minimises the sum of the columns' deviations, a group lasso, by reweighted least squares.
    A shear keeps the span, so the link absorbs it and no prediction changes.
    """
    turn = turn.copy()

    def deviations(direction: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(covariances @ direction @ direction, 0))

    for k in [*range(len(turn))][::-1] * (2 if len(turn) > 1 else 0):
        others, sheared = np.delete(turn, k, axis=0), turn[k]
        if not (before := deviations(sheared).sum()):
            continue
        for _ in range(20):
            metric = np.tensordot(1 / (deviations(sheared) + 1e-4 * before), covariances, 1)
            amounts = np.linalg.lstsq(others @ metric @ others.T, others @ metric @ turn[k], 1e-8)[
                0
            ]
            sheared = turn[k] - amounts @ others
        if deviations(sheared).sum() < (1 - _WORTHWHILE) * before:
            turn[k] = sheared
    return turn


def _total_effects(
    model: IndexModel,
    parts: np.ndarray,
    offset: np.ndarray,
    predicted: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """The mean squared change in the prediction when a column's cell is another row's.

    For independent columns this is Sobol's total effect, and the error that losing one would add.
    """
    (n_columns, d, n), U = parts.shape, parts.sum(axis=0)
    pairs = np.arange(min(max(_PAIRS // n_columns, _FEWEST_PAIRS, n * (n_columns < 100)), 4 * n))
    rows = pairs % n
    partners = (rows + 1 + pairs // n) % n

    def of(columns: slice) -> np.ndarray:
        swapped = U[:, rows] + parts[columns][:, :, partners] - parts[columns][:, :, rows]
        eta = model.eta(swapped.transpose(1, 0, 2).reshape(d, -1))
        eta += np.tile(offset[:, rows], len(swapped))
        moved = model.likelihood.mean(eta, np.zeros_like(eta)).reshape(
            len(predicted), -1, len(rows)
        )
        changes = np.sum((moved - predicted[:, None, rows]) ** 2, axis=0)
        return changes @ (weights[rows] * weights[partners])

    return np.concatenate([of(chunk) for chunk in row_chunks(n_columns, d * len(rows))])
