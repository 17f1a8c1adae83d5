"""Test whether a table's columns differ between groups, or drift along its dates."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtrc, ndtr

from lowfold.model_selection.effective_size import intraclass_correlations
from lowfold.model_selection.serial import autocorrelations, runs, time_blocks
from lowfold.model_selection.sketch import LEVEL, Sketch, normal_scores
from lowfold.model_selection.sorting import Listing, beyond

MAX_ROWS, RUN_ROWS = 5000, 100


def differ(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Mark the columns whose group means differ, by the F test."""
    n, count = len(groups), groups.max() + 1
    if not 1 < count < n:
        return np.zeros(values.shape[1], bool)
    share, sizes = intraclass_correlations(values, groups), np.bincount(groups)
    ratio = 1 + (n - sizes @ sizes / n) / (count - 1) * share / (1 - share + 1e-12)
    return fdtrc(count - 1, n - count, ratio) * values.shape[1] < LEVEL


def drifts_in_time(sketch: Sketch, steps: Any, units: np.ndarray | None = None) -> bool:
    """Whether y drifts along these times, and so does a predictor that could pass for its cause.

    Of `units` only the drift that they share counts, since each one's own is held out with it.
    """
    if not _drift(sketch.outputs, steps, units).any():
        return False
    if sketch.y is None:
        return True
    rows = np.argsort(steps, kind="stable")[runs(len(steps), MAX_ROWS, RUN_ROWS)]
    listing = Listing.of(sketch, rows)
    if listing.has_running_totals or not listing.is_free.any():
        return listing.has_running_totals
    left = beyond(normal_scores(listing.features[:, listing.is_free]), listing.keys)
    return bool(_drift(left, steps[rows], None if units is None else units[rows]).any())


def follow_on(values: np.ndarray, steps: np.ndarray, least: float = 0) -> np.ndarray:
    """Mark the columns whose lag-1 autocorrelation is significant, and above `least`."""
    correlations, count = autocorrelations(values, steps), steps.max() + 1
    pvalues = ndtr(-(correlations + 1 / count) * np.sqrt(count))
    return (correlations > least) & (pvalues * values.shape[1] < LEVEL)


def _drift(values: np.ndarray, steps: np.ndarray, units: np.ndarray | None) -> np.ndarray:
    """Mark the columns that follow on from the last time, or differ between times or periods."""
    steps = np.unique(steps, return_inverse=True)[1]
    if not steps.any():
        return np.zeros(values.shape[1], bool)
    periods = time_blocks(steps)
    if units is None:
        return follow_on(values, steps) | differ(values, steps) | differ(values, periods)
    frame = pd.DataFrame(values)
    within = frame - frame.groupby(units).transform("mean")
    cells = (within.groupby([times, units]).mean() for times in (steps, periods))
    return np.any([differ(each.to_numpy(), each.index.codes[0].astype(int)) for each in cells], 0)
