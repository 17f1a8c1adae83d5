"""Series with no date: rows that follow on in the table's own order, or along a numeric column."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.polynomial.legendre import legvander
from scipy.special import fdtrc
from scipy.stats import rankdata

from lowfold.model_selection.clusters import repeats_ranks
from lowfold.model_selection.drift import MAX_ROWS, RUN_ROWS, follow_on
from lowfold.model_selection.leakage import PLAIN_CORRELATION, flatters
from lowfold.model_selection.serial import N_BLOCKS, N_PERIODS, runs, time_blocks
from lowfold.model_selection.sketch import LEVEL, Sketch, n_distinct, normal_scores
from lowfold.model_selection.sorting import (
    Listing,
    beyond,
    is_gridded,
    is_mostly_tied,
    tied_runs,
    within,
)

# With no name to go by, a table is a series only if this share of its columns follow on.
_SERIES_SHARE = 0.25
_FEWEST_STEPS, _MAX_CLOCKS = 2 * N_BLOCKS, 30
# A smooth curve along a clock is a polynomial with one degree for so many times.
_STEPS_PER_DEGREE, _MAX_DEGREE = 12, 8
# What follows on about that curve must be this share of the variance. A walk leaves about 7%.
_LEAST_WANDER = 0.01


def is_series(sketch: Sketch) -> bool:
    """Whether the rows follow on as they are listed, beyond what sorting them would explain."""
    rows = runs(len(sketch.table), MAX_ROWS, RUN_ROWS)
    outputs, numbers = sketch.outputs[rows], sketch.numbers[rows]
    if len(rows) < _FEWEST_STEPS or not _are_serial(outputs).any() or _is_by_class(sketch):
        return False
    listing = Listing.of(sketch, rows)
    if listing.has_running_totals or listing.is_by_y:
        return listing.has_running_totals
    # Where a measurement sorts the rows, only the order among its ties can say anything more.
    ties = tied_runs(sketch.values[rows][:, sketch.number_columns])
    if ties.any() and not _are_serial(within(outputs, ties)).any():
        return False
    free = numbers[:, listing.is_free[: numbers.shape[1]] & ~is_gridded(numbers)]
    if not free.size:
        return False
    free, keys = within(normal_scores(free), ties), listing.keys
    # Beside a key of more values than a cubic can fit, a trend is a curve in that key.
    if (n_distinct(keys) > 4).any():
        free = _about_a_curve(free, keys[:, n_distinct(keys).argmax()])
    # A trend that is all that X and y share may be a spurious regression (Yule, 1926).
    elif _share_a_trend(listing, free, outputs) and not _agree_locally(numbers, outputs):
        return True
    # Whatever sorted the rows may since have been dropped, so their positions stand in for it.
    if _are_serial(beyond(free, np.column_stack([keys, rows]))).mean() < _SERIES_SHARE:
        return False
    return flatters(sketch, time_blocks(np.arange(len(sketch.table))), is_series=True)


def wanders_along(sketch: Sketch, clock: Any) -> bool:
    """Whether y strays from a smooth curve in this column, and stays astray from time to time."""
    rows = slice(None, None, len(clock) // MAX_ROWS + 1)
    return bool(_wander(rankdata(sketch.outputs[rows], axis=0), clock[rows]).any())


def find_clock(sketch: Sketch) -> int | None:
    """Which of the `numbers` y and enough others wander along, whatever it is called."""
    rows = slice(None, None, len(sketch.table) // MAX_ROWS + 1)
    numbers, outputs = sketch.numbers[rows], rankdata(sketch.outputs[rows], axis=0)
    shares = {
        j: _wandering_share(numbers, clock)
        for j, clock in enumerate(numbers.T[:_MAX_CLOCKS])
        if _wander(outputs, clock, is_local=True).any()
    }
    clocks = [j for j in shares if shares[j] >= _SERIES_SHARE]
    return max(clocks, key=shares.__getitem__, default=None)


def _wandering_share(numbers: np.ndarray, clock: np.ndarray) -> float:
    """The share of the columns that wander along the clock, of those that do not repeat it."""
    others = numbers[:, ~repeats_ranks(np.column_stack([clock, numbers]))[1:]]
    return _wander(rankdata(others, axis=0), clock, is_local=True).mean() if others.size else 0


def _wander(ranks: np.ndarray, clock: np.ndarray, *, is_local: bool = False) -> np.ndarray:
    """Mark the columns whose residuals about a smooth curve in the clock are autocorrelated.

    A jump or a kink leaves such residuals too, but in one place. With `is_local` they must follow
    on within short stretches as well, and about the most flexible curve, which only a series does.
    """
    order = np.argsort(clock)
    _, starts, sizes = np.unique(clock[order], return_index=True, return_counts=True)
    if len(sizes) < _FEWEST_STEPS * (1 + is_local):
        return np.zeros(ranks.shape[1], bool)
    means = np.add.reduceat(ranks[order], starts) / sizes[:, None]
    weights = np.sqrt(sizes)[:, None]
    degree = _MAX_DEGREE if is_local else min(len(sizes) // _STEPS_PER_DEGREE, _MAX_DEGREE)
    curves = legvander(np.linspace(-1, 1, len(sizes)), degree)
    left = means - curves @ np.linalg.lstsq(weights * curves, weights * means)[0]
    shared = np.sum((weights * left)[1:] * (weights * left)[:-1], axis=0) / len(ranks)
    if not (is_large := shared > _LEAST_WANDER * ranks.var(axis=0) + 1e-6).any():
        return is_large
    left = _detrended(left, _FEWEST_STEPS) if is_local else left
    # Where a column stands still its residuals are the curve itself, which follows on.
    return _are_serial(normal_scores(left)) & is_large & ~is_mostly_tied(means)


def _about_a_curve(values: np.ndarray, key: np.ndarray) -> np.ndarray:
    """The residuals about a smooth curve in the order of the key's values."""
    steps = np.unique(key, return_inverse=True)[1]
    curves = legvander(2 * steps / steps.max() - 1, min(len(key) // _STEPS_PER_DEGREE, _MAX_DEGREE))
    return values - curves @ np.linalg.lstsq(curves, values)[0]


def _are_serial(values: np.ndarray) -> np.ndarray:
    return follow_on(values, np.arange(len(values)), PLAIN_CORRELATION)


def _share_a_trend(listing: Listing, free: np.ndarray, outputs: np.ndarray) -> bool:
    sections = np.hstack([listing.keys, listing.sections])
    return all(_are_serial(beyond(each, sections)).any() for each in (outputs, free))


def _agree_locally(numbers: np.ndarray, outputs: np.ndarray) -> bool:
    """Whether X predicts y once both are detrended (Frisch and Waugh, 1933), by the F test."""
    x, y = (_detrended(rankdata(each, axis=0), N_BLOCKS) for each in (numbers, outputs))
    slopes, _, rank, _ = np.linalg.lstsq(x, y)
    fitted, spare = x @ slopes, len(y) * (1 - 2 / N_BLOCKS) - rank
    ratio = np.sum(fitted**2, axis=0) / (np.sum((y - fitted) ** 2, axis=0) + 1e-12)
    return bool((fdtrc(rank, spare, ratio * spare / max(rank, 1)) * y.shape[1] < LEVEL).any())


def _detrended(values: np.ndarray, length: int) -> np.ndarray:
    """The residuals about a straight line in each whole stretch of `length` rows."""
    line = np.linalg.qr(np.vander(np.arange(length), 2))[0]
    stretches = values[: len(values) // length * length].reshape(-1, length, values.shape[1])
    return np.vstack(stretches - line @ (line.T @ stretches)).round(6)


def _is_by_class(sketch: Sketch) -> bool:
    """Whether holding out a fifth of the rows at once would hold out most classes whole."""
    if not sketch.classes:
        return False
    periods = time_blocks(np.arange(len(sketch.table)), N_PERIODS)
    shares = pd.crosstab(np.asarray(sketch.y), periods, normalize="index")
    return len(shares) > 2 and (shares.max(axis=1) > 1 / 2).mean() > 1 / 2
