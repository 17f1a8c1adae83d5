"""Single columns and rows that decide a held-out score, and that the user should look at."""

import numpy as np
import pandas as pd

# A column gives y away if alone it takes this share off a guess's errors.
_NEARLY_PERFECT = 0.95
_ROWS_PER_BIN, _MAX_BINS = 4, 200
# Up to this many rows are taken for slips, if each is missed by so many of the others' errors.
_MAX_SLIPS, _SLIP_ERRORS = 5, 6


def gives_away(
    column: np.ndarray, y: np.ndarray, masks: list[np.ndarray], *, classes: bool, labels: bool
) -> bool:
    """Whether one encoded column alone predicts y almost perfectly in the folds of these `masks`.

    The measure is R², or for `classes` Goodman and Kruskal's lambda. An empty cell counts as a
    value, since a date of death gives a status away by being there.
    """
    outputs = pd.get_dummies(y).to_numpy(float) if classes else y[:, None].astype(float)
    predicted = np.tile(outputs.mean(axis=0), (len(y), 1))
    for held in masks:
        predicted[held] = _regressogram(column[~held], outputs[~held], column[held], labels)
    if classes:
        errors = np.sum(predicted.argmax(axis=1) != outputs.argmax(axis=1))
        return bool(errors <= (1 - _NEARLY_PERFECT) * (len(y) - outputs.sum(axis=0).max()))
    return bool(np.mean((outputs - predicted) ** 2) <= (1 - _NEARLY_PERFECT) * outputs.var())


def gross_errors(y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """The positions of the few rows that each add more squared error than all the others do."""
    squares = (y - predicted) ** 2.0
    worst = np.argsort(-squares, kind="stable")
    for count in range(min(_MAX_SLIPS, len(y) // 10), 0, -1):
        others = squares[worst[count:]]
        if squares[worst[count - 1]] > max(others.sum(), _SLIP_ERRORS**2 * others.mean()):
            return np.sort(worst[:count])
    return worst[:0]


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
