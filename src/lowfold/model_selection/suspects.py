"""Single columns and rows that decide a held-out score, and that the user should look at."""

import numpy as np
import pandas as pd
from scipy.stats import rankdata

# A column gives y away if alone it takes this share off a guess's errors.
_NEARLY_PERFECT = 0.95
_ROWS_PER_BIN, _MAX_BINS = 4, 200
# This many rows, or one in thirty, can be slips, if each is missed by so many typical errors.
_FEW_SLIPS, _SLIP_ERRORS = 5, 6
# The true values of a long tail often move R² by less than this.
VISIBLE_GAIN = 0.1


def gives_away(
    column: np.ndarray, y: np.ndarray, masks: list[np.ndarray], *, classes: bool, labels: bool
) -> bool:
    """Whether one encoded column alone predicts y almost perfectly in the folds of these `masks`.

    The measure is R², of y or of its ranks, or for `classes` Goodman and Kruskal's lambda. An empty
    cell counts as a value, since a date of death gives a status away by being there.
    """
    outputs = pd.get_dummies(y).to_numpy(float) if classes else np.column_stack([y, rankdata(y)])
    predicted = np.tile(outputs.mean(axis=0), (len(y), 1))
    for held in masks:
        predicted[held] = _regressogram(column[~held], outputs[~held], column[held], labels)
    if classes:
        errors = np.sum(predicted.argmax(axis=1) != outputs.argmax(axis=1))
        return bool(errors <= (1 - _NEARLY_PERFECT) * (len(y) - outputs.sum(axis=0).max()))
    unexplained = np.mean((outputs - predicted) ** 2, axis=0) / outputs.var(axis=0)
    return bool(unexplained.min() <= 1 - _NEARLY_PERFECT)


def gross_errors(errors: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """The positions of the few rows that each add more squared error than all the others do.

    Each must also be missed by more than a typical one of the `deviations` of y from its centre.
    """
    worst = np.argsort(-np.abs(errors), kind="stable")
    squares = errors[worst] ** 2.0
    counts = np.arange(1, max(min(_FEW_SLIPS, len(errors) // 10), len(errors) // 30) + 1)
    others = np.cumsum(squares[::-1])[::-1][counts]
    typical = max(np.var(deviations[worst[len(counts) :]]), np.median(deviations**2.0))
    limits = np.maximum(others * np.maximum(1, _SLIP_ERRORS**2 / (len(errors) - counts)), typical)
    return np.sort(worst[: counts[squares[counts - 1] > limits].max(initial=0)])


def _regressogram(x: np.ndarray, outputs: np.ndarray, new: np.ndarray, labels: bool) -> np.ndarray:
    """The mean outputs of each label or quantile bin, with straight lines between the bins."""
    known = x[~np.isnan(x)]
    count = min(max(len(known) // _ROWS_PER_BIN, 1), _MAX_BINS)
    edges = np.unique(known)
    if not labels and len(edges) > count:
        # The extremes keep bins of their own, so that the lines reach into a long tail.
        edges = np.unique([*np.quantile(known, np.arange(count + 1) / count), edges[1]])
    bins = np.where(np.isnan(x), -1, np.searchsorted(edges, x, side="right"))
    means = pd.DataFrame(np.column_stack([x, outputs])).groupby(bins).mean().set_index(0)
    found = means.reindex(new).fillna(pd.Series(outputs.mean(axis=0), means.columns)).to_numpy()
    curve, is_known = means[means.index.notna()], ~np.isnan(new)
    if labels or curve.empty:
        return found
    lines = np.column_stack([np.interp(new, curve.index, curve[name]) for name in curve])
    return np.where(is_known[:, None], lines, found)
