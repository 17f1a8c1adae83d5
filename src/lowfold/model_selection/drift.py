"""Test whether a table's columns differ between groups, or drift along an order of its rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtrc, ndtr

from lowfold.model_selection.effective_size import intraclass_correlations
from lowfold.model_selection.serial import N_BLOCKS, autocorrelations, runs, time_blocks
from lowfold.model_selection.sketch import Sketch, normal_scores

# Each test's level, which its columns share by Bonferroni's rule.
_LEVEL = 0.005
_MAX_ROWS, _RUN_ROWS = 5000, 100
# A column with one value in more of the rows than this is too far from Gaussian for these tests.
_MOST_TIED = 0.9
# With no date to go by, a table is a series only if this share of its columns follow on.
_SERIES_SHARE = 0.25


def differ(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Mark the columns whose group means differ, by the F test."""
    n, count = len(groups), groups.max() + 1
    if not 1 < count < n:
        return np.zeros(values.shape[1], bool)
    share, sizes = intraclass_correlations(values, groups), np.bincount(groups)
    ratio = 1 + (n - sizes @ sizes / n) / (count - 1) * share / (1 - share + 1e-12)
    return fdtrc(count - 1, n - count, ratio) * values.shape[1] < _LEVEL


def drifts_in_time(sketch: Sketch, steps: Any, units: np.ndarray | None = None) -> bool:
    """Whether y drifts along these times, and so does a predictor that could pass for its cause.

    Of `units` only the drift that they share counts, since each one's own is held out with it.
    """
    if not _drift(sketch.outputs, steps, units).any():
        return False
    if sketch.y is None:
        return True
    rows = np.argsort(steps, kind="stable")[runs(len(steps), _MAX_ROWS, _RUN_ROWS)]
    test = partial(_drift, steps=steps[rows], units=None if units is None else units[rows])
    return _moving_share(test, sketch.features(rows), sketch.outputs[rows]) > 0


def drifts_in_order(sketch: Sketch, least: float) -> bool:
    """Whether y and enough predictors have autocorrelations above `least`, row after row."""
    rows = runs(len(sketch.outputs), _MAX_ROWS, _RUN_ROWS)
    test = partial(_follow_on, steps=np.arange(len(rows)), least=least)
    if len(rows) < 2 * N_BLOCKS or not test(sketch.outputs[rows]).any():
        return False
    numbers, outputs = sketch.numbers[rows], sketch.outputs[rows]
    if _sorts_rows(outputs) and not _accumulate(numbers):
        return False
    # Whatever sorted the rows may since have been dropped, so their positions stand in for it.
    numbers = np.column_stack([numbers, np.arange(len(rows))])
    # The columns of a designed grid step evenly, and are no series.
    is_free = _tied_shares(np.diff(numbers, axis=0).round(9)) < 0.5
    return _moving_share(test, numbers, outputs, is_free) >= _SERIES_SHARE


def _moving_share(
    test: Callable[[np.ndarray], np.ndarray],
    features: np.ndarray,
    outputs: np.ndarray,
    is_free: Any = True,
) -> float:
    """The share of the `is_free` features that pass the test, beside whatever sorts the rows.

    Sorting a table by one column makes all that correlate with it drift, yet harms nothing.
    """
    if _accumulate(features):
        return 1
    is_sorted = _is_sorted(features)
    free = features[:, is_free & ~is_sorted & (_tied_shares(features) <= _MOST_TIED)]
    if not free.size:
        return 0
    free, keys = normal_scores(free), features[:, is_sorted]
    if _sorts_rows(outputs):
        keys = np.hstack([keys, outputs])
    basis = np.column_stack([np.ones(len(free)), *(normal_scores(keys) ** k for k in (1, 2, 3))])
    left = free - basis @ np.linalg.lstsq(basis, free)[0]
    return float((test(left) & (left.var(axis=0) > 1e-6)).mean())


def _sorts_rows(outputs: np.ndarray) -> bool:
    """Whether the rows are listed by class, or by y in one or a few runs."""
    changes = np.diff(outputs, axis=0)
    rises, falls = (changes > 0).sum(axis=0), (changes < 0).sum(axis=0)
    return bool((np.minimum(rises, falls) <= np.maximum(1, (rises + falls) / 20)).all())


def _accumulate(features: np.ndarray) -> bool:
    """Whether two columns only rise or fall, by unrelated steps, as running totals do."""
    steps = np.diff(features[:, _is_sorted(features)], axis=0).round(9)
    steps = steps[:, _tied_shares(steps) < 0.5]
    return steps.shape[1] > 1 and bool(np.abs(np.corrcoef(normal_scores(steps).T)).min() < 0.5)


def _is_sorted(values: np.ndarray) -> np.ndarray:
    changes = np.diff(values, axis=0)
    return np.logical_or((changes >= 0).all(axis=0), (changes <= 0).all(axis=0))


def _tied_shares(values: np.ndarray) -> np.ndarray:
    """The share of the rows that have each column's commonest value."""
    return np.array([np.bincount(pd.factorize(each)[0]).max() / len(each) for each in values.T])


def _follow_on(values: np.ndarray, steps: np.ndarray, least: float) -> np.ndarray:
    correlations, count = autocorrelations(values, steps), steps.max() + 1
    pvalues = ndtr(-(correlations + 1 / count) * np.sqrt(count))
    return (correlations > least) & (pvalues * values.shape[1] < _LEVEL)


def _drift(values: np.ndarray, steps: np.ndarray, units: np.ndarray | None) -> np.ndarray:
    """Mark the columns that follow on from the last time, or differ between times or periods."""
    steps = np.unique(steps, return_inverse=True)[1]
    if not steps.any():
        return np.zeros(values.shape[1], bool)
    periods = time_blocks(steps)
    if units is None:
        return _follow_on(values, steps, 0) | differ(values, steps) | differ(values, periods)
    frame = pd.DataFrame(values)
    within = frame - frame.groupby(units).transform("mean")
    cells = (within.groupby([times, units]).mean() for times in (steps, periods))
    return np.any([differ(each.to_numpy(), each.index.codes[0].astype(int)) for each in cells], 0)
