"""Single columns and rows that decide a held-out score, and that the user should look at."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from lowfold.model_selection.scores import prediction_score
from lowfold.preprocessing.table_encoder import TableEncoder
from lowfold.validation import require_same_length

# A column gives y away if alone it takes this share off a guess's errors.
_NEARLY_PERFECT = 0.95
_ROWS_PER_BIN, _MAX_BINS = 4, 200
_MAX_ROWS, _MAX_STATES = 20_000, 5
# This many rows, or one in thirty, can be slips, if each is missed by so many typical errors.
_FEW_SLIPS, _SLIP_ERRORS = 5, 6
# The true values of a long tail often move R² by less than this.
VISIBLE_GAIN = 0.1


@dataclass(frozen=True)
class GrossErrors:
    """A few rows that each add more squared error than all the others do.

    Attributes
    ----------
    rows : ndarray of int
        Their positions.
    score : float
        R² without them.
    interval : list of float, or None
        Its 95% interval, for a numeric target.
    """

    rows: np.ndarray
    score: float
    interval: list[float] | None = None


def find_gross_errors(y: Any, predicted: Any, groups: Any = None) -> GrossErrors | None:
    """Find the few rows, perhaps mistyped, whose errors outweigh all the others.

    Parameters
    ----------
    y, predicted : array-like of shape (n_samples,)
        Numbers, and their held-out predictions.
    groups : array-like of shape (n_samples,), optional
        Labels of independent units, for the interval.

    Returns
    -------
    GrossErrors or None
        None unless leaving the rows out raises R² by 0.1.

    Examples
    --------
    >>> predicted = np.arange(60.0)
    >>> y = predicted + np.sin(predicted)
    >>> y[7] = 700
    >>> find_gross_errors(y, predicted).rows
    array([7])
    """
    y, predicted = np.asarray(y, float), np.asarray(predicted, float)
    require_same_length(len(y), len(predicted), "predicted")
    worst = gross_errors(y - predicted, y - np.median(y))
    kept = np.delete(np.arange(len(y)), worst)
    if not len(worst) or not np.ptp(y[kept]):
        return None
    if groups is not None:
        groups = np.asarray(groups)[kept]
        groups = groups if len(pd.unique(groups)) > 1 else None
    without = prediction_score(y[kept], predicted[kept], classes=False, groups=groups)
    if without["score"] < prediction_score(y, predicted, classes=False)["score"] + VISIBLE_GAIN:
        return None
    return GrossErrors(worst, without["score"], without["interval"])


def leaks_target(column: Any, y: Any, folds: list[np.ndarray], *, classes: bool = False) -> bool:
    """Whether one variable alone predicts y almost perfectly, or can be read off it.

    Such a variable was often recorded with the outcome, or derived from it. It must take 95% off
    the held-out errors of a guess, in up to 20,000 rows. An empty cell counts as a value.

    Parameters
    ----------
    column : Series, or ndarray of shape (n_samples,) or (n_samples, n_labels)
        A frame's column of any type, numbers, or the indicators of its labels.
    y : array-like of shape (n_samples,)
    folds : list of ndarray
        A mask of the rows that each fold holds out.
    classes : bool, default=False
        Whether y holds class labels.

    Examples
    --------
    >>> y = np.random.default_rng(0).normal(size=200)
    >>> folds = [np.arange(200) % 5 == k for k in range(5)]
    >>> leaks_target(np.exp(y), y, folds), leaks_target(y[::-1], y, folds)
    (True, False)
    """
    require_same_length(len(column), len(y))
    rows = slice(None, None, len(y) // _MAX_ROWS + 1)
    y, folds = np.asarray(y)[rows], [held[rows] for held in folds]
    codes, labels = _codes(column, rows)
    states = np.nan_to_num(codes, nan=np.inf)
    # A status can be read off the time at which the study closed.
    may_follow = not classes and 1 < len(np.unique(states)) <= _MAX_STATES
    if may_follow and gives_away(y * 1.0, states, folds, classes=True, labels=False):
        return True
    return gives_away(codes, y, folds, classes=classes, labels=labels)


def _codes(column: Any, rows: slice) -> tuple[np.ndarray, bool]:
    """A variable as one column of numbers, and whether they stand for labels."""
    if isinstance(column, pd.Series):
        cells = column.iloc[rows].to_frame()
        encoder = TableEncoder.of(cells)
        return encoder(cells)[:, 0], bool(encoder.labels)
    own = np.asarray(column, float).reshape(len(column), -1)[rows]
    return (own[:, 0], False) if own.shape[1] == 1 else (own.argmax(axis=1).astype(float), True)


def gives_away(
    column: np.ndarray, y: np.ndarray, masks: list[np.ndarray], *, classes: bool, labels: bool
) -> bool:
    """Whether one encoded column alone predicts y almost perfectly in the folds of these `masks`.

    The measure is R², of y or of its ranks, or for `classes` Goodman and Kruskal's lambda. An empty
    cell counts as a value, since a date of death gives a status away by being there.
    """
    outputs = pd.get_dummies(y).to_numpy(float) if classes else np.column_stack([y, rankdata(y)])
    guess = len(y) - outputs.sum(axis=0).max() if classes else len(y) * outputs.var(axis=0)
    allowed = (1 - _NEARLY_PERFECT) * guess
    for held in masks:
        predicted = _regressogram(column[~held], outputs[~held], column[held], labels)
        if classes:
            allowed -= np.sum(predicted.argmax(axis=1) != outputs[held].argmax(axis=1))
        else:
            allowed -= np.sum((outputs[held] - predicted) ** 2, axis=0)
        if np.all(allowed < 0):
            return False
    return True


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
