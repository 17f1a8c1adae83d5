"""Hazard ratios between the values of each column."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from lowfold.messages import listing
from lowfold.preprocessing.table_encoder import OTHER, TableEncoder
from lowfold.supervised.additive.reading import adjuster_curves, direction_curves
from lowfold.supervised.index_model.basis import LEVEL, MISSING, Basis
from lowfold.supervised.index_model.model import IndexModel


def quartiles(model: IndexModel, values: np.ndarray) -> np.ndarray:
    """The lower and upper quartile of each column that the model uses, and zeros for the rest."""
    found = np.zeros((len(model.basis.scale), 2))
    adjusters = model.adjustment.basis.column if model.adjustment else model.basis.column
    for column in np.union1d(model.basis.column, adjusters):
        found[column] = np.nanquantile(values[:, column], [0.25, 0.75], method="nearest")
    return found


def hazard_ratio_table(
    model: IndexModel,
    encoder: TableEncoder,
    design_effects: np.ndarray,
    quartiles: np.ndarray,
    wanted: dict[int, Any],
    level: float,
) -> pd.DataFrame:
    """For each `wanted` column, its values or else the usual ones, against the first of them."""
    rows, adjustment = [], model.adjustment
    for column, cells in wanted.items():
        basis = (
            adjustment.basis if adjustment and column in adjustment.basis.column else model.basis
        )
        codes = (
            _usual(basis, encoder, column, quartiles[column])
            if cells is None
            else _given(encoder, column, cells)
        )
        if len(codes) < 2:
            continue
        logs, variances = _contrasts(model, basis, column, codes)
        margins = ndtri((1 + level) / 2) * np.sqrt(design_effects[column] * variances)
        margins = np.where((margins == 0) & (codes[1:] != codes[0]), np.nan, margins)
        reference, *values = encoder.decode(column, codes)
        for value, log, margin in zip(values, logs, margins, strict=True):
            ratios = np.exp([log, log - margin, log + margin])
            rows.append([encoder.name(column), value, reference, *ratios])
    names = ["variable", "value", "reference", "hazard_ratio", "low", "high"]
    return pd.DataFrame(rows, columns=names, dtype=object).astype(dict.fromkeys(names[3:], float))


def _contrasts(model: IndexModel, basis: Basis, column: int, codes: np.ndarray) -> np.ndarray:
    """The change in η from the first code to each other one, and its variance."""
    if not len(own := np.flatnonzero(basis.column == column)):
        return np.zeros((2, len(codes) - 1))
    features = basis.take(own)(np.broadcast_to(codes[:, None], (len(codes), len(basis.scale))))
    changes = features[:, 1:] - features[:, :1]
    if basis is not model.basis:
        return np.vstack(adjuster_curves(model, 1 + own, changes))
    slopes = model.link.heights[:, 1:] if model.link.is_straight else model.trend
    return np.vstack(direction_curves(model, slopes, own, changes))


def _usual(basis: Basis, encoder: TableEncoder, column: int, pair: np.ndarray) -> np.ndarray:
    """A column's labels or quartiles, or its ends if those agree, and NaN if that has an effect."""
    missing = [np.nan] * (MISSING in basis.form[basis.column == column])
    if column in encoder.labels:
        return np.append(np.arange(len(encoder.labels[column]), dtype=float), missing)
    if (is_level := (basis.column == column) & (basis.form == LEVEL)).any():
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
