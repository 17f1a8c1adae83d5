"""Test whether a table's columns differ between groups, or drift along an order of its rows."""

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


def differ(values: np.ndarray, groups: np.ndarray) -> bool:
    """Whether some column's group means differ, by the F test."""
    n, count = len(groups), groups.max() + 1
    if not 1 < count < n:
        return False
    share, sizes = intraclass_correlations(values, groups), np.bincount(groups)
    ratio = 1 + (n - sizes @ sizes / n) / (count - 1) * share / (1 - share + 1e-12)
    return bool((fdtrc(count - 1, n - count, ratio) * values.shape[1] < _LEVEL).any())


def drifts_in_time(sketch: Sketch, steps: Any, units: np.ndarray | None = None) -> bool:
    """Whether y drifts along these times, and so does a predictor that could pass for its cause.

    Of `units` only the drift that they share counts, since each one's own is held out with it.
    """
    if not _drift(sketch.outputs, steps, units):
        return False
    if sketch.y is None:
        return True
    rows = np.argsort(steps, kind="stable")[runs(len(steps), _MAX_ROWS, _RUN_ROWS)]
    movements = _own_movements(sketch.features(rows), sketch.outputs[rows])
    return _drift(movements, steps[rows], None if units is None else units[rows])


def drifts_in_order(sketch: Sketch, least: float) -> bool:
    """Whether y and some predictor have autocorrelations above `least`, row after row."""
    rows = runs(len(sketch.outputs), _MAX_ROWS, _RUN_ROWS)
    steps = np.arange(len(rows))
    if len(rows) < 2 * N_BLOCKS or not _follow_on(sketch.outputs[rows], steps, least):
        return False
    numbers = sketch.numbers[rows]
    # The columns of a designed grid step evenly, and are no series.
    changes = np.diff(numbers, axis=0).round(9).T
    is_free = [np.bincount(pd.factorize(each)[0]).max() < len(rows) / 2 for each in changes]
    known = np.hstack([sketch.outputs[rows], numbers[:, _is_sorted(numbers)]])
    return _follow_on(_own_movements(numbers[:, np.array(is_free, bool)], known), steps, least)


def _own_movements(features: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """What is left of the features beside y and any column that sorts the rows.

    Sorting a table by one column makes all that correlate with it drift, yet harms nothing.
    """
    if not features.size:
        return features
    features, is_sorted = normal_scores(features), _is_sorted(features)
    known = np.hstack([normal_scores(outputs), features[:, is_sorted]])
    known, free = np.hstack([known**power for power in range(4)]), features[:, ~is_sorted]
    left = free - known @ np.linalg.lstsq(known, free)[0]
    return left[:, left.var(axis=0) > 1e-6]


def _is_sorted(values: np.ndarray) -> np.ndarray:
    changes = np.diff(values, axis=0)
    return (changes >= 0).all(axis=0) | (changes <= 0).all(axis=0)


def _follow_on(values: np.ndarray, steps: np.ndarray, least: float) -> bool:
    correlations, count = autocorrelations(values, steps), steps.max() + 1
    pvalues = ndtr(-(correlations + 1 / count) * np.sqrt(count))
    return bool(((correlations > least) & (pvalues * values.shape[1] < _LEVEL)).any())


def _drift(values: np.ndarray, steps: np.ndarray, units: np.ndarray | None) -> bool:
    """Whether some column follows on from the last time, or differs between times or periods."""
    steps = np.unique(steps, return_inverse=True)[1]
    if not (values.size and steps.any()):
        return False
    periods = time_blocks(steps)
    if units is None:
        return _follow_on(values, steps, 0) or differ(values, steps) or differ(values, periods)
    frame = pd.DataFrame(values)
    within = frame - frame.groupby(units).transform("mean")
    cells = (within.groupby([times, units]).mean() for times in (steps, periods))
    return any(differ(each.to_numpy(), each.index.codes[0].astype(int)) for each in cells)
