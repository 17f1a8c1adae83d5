"""Columns, rows and groupings that decide a held-out score, and that deserve a look."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lowfold.inference.held_out import HeldOutErrors, held_out_errors
from lowfold.model_selection import Dependence, prediction_score
from lowfold.model_selection.drift import differ
from lowfold.model_selection.sketch import normal_scores
from lowfold.model_selection.suspects import VISIBLE_GAIN, gives_away, gross_errors
from lowfold.preprocessing.table_encoder import TableEncoder
from lowfold.validation import require_same_length, take_rows

_MAX_ROWS, _MAX_STATES = 20_000, 5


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
        None unless leaving the rows out raises R² by 0.02.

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


def find_gross_responses(
    model: Any, X: Any, y: Any, held_out: HeldOutErrors, dependence: Dependence | None = None
) -> GrossErrors | None:
    """As `find_gross_errors`, for a Fréchet regression, which is cross-validated without them.

    Parameters
    ----------
    model, X, y
        As for `held_out_errors`.
    held_out : HeldOutErrors
        What that gave for all the rows.
    dependence : Dependence, optional
        What it held out together.

    Returns
    -------
    GrossErrors or None
    """
    worst = gross_errors(held_out.distances, held_out.spreads - np.median(held_out.spreads))
    if not len(worst):
        return None
    kept, held = np.delete(np.arange(len(X)), worst), {}
    try:
        if dependence is not None:
            time = None if dependence.time is None else dependence.time[kept]
            rest = replace(dependence, groups=pd.factorize(dependence.groups[kept])[0], time=time)
            held = {"groups": rest.groups, "cv": rest.cv()}
        score = held_out_errors(model, take_rows(X, kept), take_rows(y, kept), **held).r2
    except ValueError:  # too few are left to score
        return None
    return GrossErrors(worst, score) if score > held_out.r2 + VISIBLE_GAIN else None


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


def residuals_differ(residuals: Any, labels: Any) -> bool:
    """Whether residuals differ between groups, by the F test of their normal scores at 0.5%.

    Parameters
    ----------
    residuals, labels : array-like of shape (n_samples,)
        Each row's residual, and its label in a grouping that the model may have missed.

    Examples
    --------
    >>> residuals_differ(np.arange(40.0), np.arange(40) // 10)
    True
    """
    scores = normal_scores(np.asarray(residuals, float)[:, None])
    require_same_length(len(scores), len(labels), "labels")
    return bool(differ(scores, pd.factorize(pd.Series(labels), use_na_sentinel=False)[0]).any())


def _codes(column: Any, rows: slice) -> tuple[np.ndarray, bool]:
    """A variable as one column of numbers, and whether they stand for labels."""
    if isinstance(column, pd.Series):
        cells = column.iloc[rows].to_frame()
        encoder = TableEncoder.of(cells)
        return encoder(cells)[:, 0], bool(encoder.labels)
    own = np.asarray(column, float).reshape(len(column), -1)[rows]
    return (own[:, 0], False) if own.shape[1] == 1 else (own.argmax(axis=1).astype(float), True)
