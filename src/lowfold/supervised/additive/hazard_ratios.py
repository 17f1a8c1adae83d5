"""Hazard ratios between the values of each column."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from lowfold.messages import listing
from lowfold.preprocessing.table_encoder import OTHER, TableEncoder
from lowfold.supervised.additive.reading import adjuster_curves, direction_curves
from lowfold.supervised.index_model.basis import CURVES, KIND_OF_FORM, LEVEL, MISSING, Basis
from lowfold.supervised.index_model.model import IndexModel
from lowfold.validation import warn_caller

# The prior variance of a coefficient that is all but free.
_FREE = 4.0
# An adjuster's whole numbers are listed like labels if there are at most this many.
_MOST_CODES = 10


def quartiles(model: IndexModel, values: np.ndarray) -> np.ndarray:
    """The lower and upper quartile of each column that the model uses, and zeros for the rest."""
    found = np.zeros((len(model.basis.scale), 2))
    adjusters = model.adjustment.basis.column if model.adjustment else model.basis.column
    for column in np.union1d(model.basis.column, adjusters):
        found[column] = np.nanquantile(values[:, column], [0.25, 0.75], method="nearest")
    return found


def first_categories(X: Any, encoder: TableEncoder) -> dict[int, int]:
    """For each categorical column of a pandas frame, the code of its first fitted category."""
    found = {}
    for column, labels in encoder.labels.items() if isinstance(X, pd.DataFrame) else ():
        if isinstance(dtype := X.dtypes.iloc[column], pd.CategoricalDtype):
            alone = TableEncoder([0], 1, {0: labels}, [])
            codes = alone(pd.DataFrame({0: pd.Categorical(dtype.categories)}))[:, 0]
            if len(known := codes[codes >= 0]):
                found[column] = int(known[0])
    return found


def hazard_ratio_table(
    model: IndexModel,
    encoder: TableEncoder,
    design_effects: np.ndarray,
    quartiles: np.ndarray,
    references: dict[int, int],
    wanted: dict[int, Any],
    level: float,
) -> pd.DataFrame:
    """For each `wanted` column, its values or else the usual ones, against the first of them."""
    rows, adjustment = [], model.adjustment
    for column, cells in wanted.items():
        basis = (
            adjustment.basis if adjustment and column in adjustment.basis.column else model.basis
        )
        if cells is None:
            codes = _usual(basis, encoder, column, quartiles[column], references.get(column, 0))
        else:
            codes = _given(encoder, column, cells)
            _check_fitted_at(basis, encoder, column, codes)
        if len(codes) < 2:
            continue
        logs, variances = _contrasts(model, basis, column, codes)
        margins = ndtri((1 + level) / 2) * np.sqrt(design_effects[column] * variances)
        margins = np.where((margins == 0) & (codes[1:] != codes[0]), np.nan, margins)
        ratios = np.exp([logs[0], np.min(logs - margins, axis=0), np.max(logs + margins, axis=0)])
        reference, *values = encoder.decode(column, codes)
        for value, own in zip(values, ratios.T, strict=True):
            rows.append([encoder.name(column), value, reference, *own])
    names = ["variable", "value", "reference", "hazard_ratio", "low", "high"]
    return pd.DataFrame(rows, columns=names, dtype=object).astype(dict.fromkeys(names[3:], float))


def _contrasts(model: IndexModel, basis: Basis, column: int, codes: np.ndarray) -> np.ndarray:
    """The change in η from the first code to each other one, and its variance.

    A column of the directions has two rows of each. The posterior's interval is safe from the
    winner's curse, but misses a real effect too often. The one without shrinkage does the opposite.
    """
    if not len(own := np.flatnonzero(basis.column == column)):
        return np.zeros((2, 1, len(codes) - 1))
    features = basis.take(own)(np.broadcast_to(codes[:, None], (len(codes), len(basis.scale))))
    changes = features[:, 1:] - features[:, :1]
    if basis is not model.basis:
        return np.array(adjuster_curves(model, 1 + own, changes))
    slopes = model.link.heights[:, 1:] if model.link.is_straight else model.trend
    shrunk = direction_curves(model, slopes, own, changes)
    if len(model.active) > 1:  # a small additive effect would need a direction of its own
        return np.array([shrunk[0], np.nan * shrunk[1]])
    if model.priors is None:
        return np.array(shrunk)
    mean, variance = _unshrunk(model, model.priors[0], own, changes)
    return np.concatenate([shrunk, [slopes * mean, slopes**2 * variance]], axis=1)


def _unshrunk(
    model: IndexModel, prior: np.ndarray, own: np.ndarray, changes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The one direction's changes and their variances, were the prior wide for these features.

    Curves stay smooth, and the other columns stay shrunk.
    """
    before, is_curve = prior[own], KIND_OF_FORM[model.basis.form[own]] == CURVES
    after = np.where(is_curve, before, np.maximum(before, _FREE))
    # In units of the prior's deviations, since those differ by many orders of magnitude.
    roots = np.sqrt(before)
    precision = np.linalg.inv(model.covariances[0].block(own) / np.outer(roots, roots))
    values, vectors = np.linalg.eigh(precision)
    information = vectors * np.maximum(values - 1, 0) @ vectors.T
    changes = changes * roots[:, None]
    solved = np.linalg.solve(information + np.diag(before / after), changes)
    mean = (model.coefficients[0, own] / roots) @ precision @ solved
    return mean, np.sum(changes * solved, axis=0)


def _usual(
    basis: Basis, encoder: TableEncoder, column: int, pair: np.ndarray, reference: int
) -> np.ndarray:
    """A column's labels or quartiles, or its ends if those agree, and NaN if that has an effect."""
    missing = [np.nan] * (MISSING in basis.form[basis.column == column])
    if column in encoder.labels:
        codes = sorted(range(len(encoder.labels[column])), key=lambda code: code != reference)
        return np.array([*codes, *missing], float)
    if 0 < np.sum(is_level := (basis.column == column) & (basis.form == LEVEL)) <= _MOST_CODES:
        pair = basis.parameter[is_level]
    elif pair[0] == pair[1]:
        knots = basis.knots_of(column)
        pair = np.unique([*knots[:1], *knots[-1:]])
    return np.append(pair, missing)


def _given(encoder: TableEncoder, column: int, cells: Any) -> np.ndarray:
    name, labels = encoder.name(column), encoder.labels.get(column)
    if np.ndim(cells) != 1 or len(cells) < 2:
        raise ValueError(f"Give a list of values for {name!r}: the reference, then the others.")
    dates = [0] * (column in encoder.dates)
    alone = TableEncoder([name], 1, {} if labels is None else {0: labels}, dates)
    codes = alone(pd.DataFrame({name: list(cells)}))[:, 0]
    if labels is not None and OTHER in codes:
        unknown = list(cells)[np.argmax(codes == OTHER)]
        raise ValueError(f"{name!r} has no label {unknown!r}. Choose among {listing(labels)}.")
    return codes


def _check_fitted_at(basis: Basis, encoder: TableEncoder, column: int, codes: np.ndarray) -> None:
    """The intervals know nothing of a cell that is unlike all the fitted ones."""
    name, forms = encoder.name(column), basis.form[basis.column == column]
    if not len(forms):
        return
    if np.isnan(codes).any() and MISSING not in forms:
        raise ValueError(f"The model has no effect for a missing {name!r}. Give only its values.")
    if column in encoder.labels or not len(knots := basis.knots_of(column)):
        return
    if len(beyond := codes[(codes < knots[0]) | (codes > knots[-1])]):
        cell, low, high = encoder.decode(column, np.array([beyond[0], knots[0], knots[-1]]))
        warn_caller(
            f"The effect of {name!r} was fitted from {low} to {high}, so its hazard ratio at "
            f"{cell} is extrapolated, and the interval does not allow for that."
        )
