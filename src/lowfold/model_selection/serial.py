"""Rows that depend on their neighbours in time: blocks to hold out, and a test that stays valid."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import stdtr
from scipy.stats import rankdata

# Schmeiser (1982) advises 10 to 30 batches: the fewer, the more nearly independent.
N_BLOCKS, _N_BATCHES = 10, 30
# A series is held out in this many periods, each made of whole blocks.
N_PERIODS = 5
_MAX_LAGS = 12


def time_blocks(time: Any, n_blocks: int = N_BLOCKS) -> np.ndarray:
    """Cut rows into consecutive blocks of time, to be passed as ``groups``.

    Parameters
    ----------
    time : array-like of shape (n_samples,)
        Numbers or dates, in any order. Rows of one time share a block.
    n_blocks : int, default=10
        The blocks have about equally many rows. Each should outlast the series' memory.

    Returns
    -------
    ndarray of shape (n_samples,)
        Each row's block, numbered from 0 in order of time.

    Examples
    --------
    >>> time_blocks([2001, 2004, 2002, 2003, 2001, 2004], 3)
    array([0, 2, 1, 1, 0, 2])
    """
    steps = time_steps(time)
    return np.unique((rankdata(steps) - 0.5) * n_blocks // len(steps), return_inverse=True)[1]


def time_steps(time: Any, n_rows: int | None = None) -> np.ndarray:
    """Check a user's times, and number the distinct ones from 0 in their order."""
    if np.ndim(time) != 1 or n_rows not in (None, len(time)):
        raise ValueError(f"time has shape {np.shape(time)}. Give one number or date to each row.")
    cells = pd.Series(np.asarray(time)).infer_objects()
    if cells.isna().any():
        raise ValueError(f"time is missing at row {cells.isna().argmax()}. Fill it in, or drop it.")
    if pd.api.types.is_string_dtype(cells) and not cells.str.match(r"\d{4}-\d\d").all():
        raise ValueError("time holds text, whose order is unclear. Use pandas.to_datetime on it.")
    steps = pd.factorize(cells, sort=True)[0]
    if not steps.any():
        raise ValueError("All the rows have one time. Give at least two times, or none.")
    return steps


def autocorrelations(values: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """For each column, the correlation of the means of successive `time_steps`."""
    means = _step_means(values - values.mean(axis=0), steps)
    means -= means.mean(axis=0)
    return np.sum(means[1:] * means[:-1], axis=0) / (np.sum(means**2, axis=0) + 1e-300)


def runs(n_rows: int, most: int, length: int) -> np.ndarray:
    """At most `most` positions of a series, in runs of `length` that are spread evenly over it."""
    if n_rows <= most:
        return np.arange(n_rows)
    starts = np.linspace(0, n_rows - length, most // length).astype(int)
    return (starts[:, None] + np.arange(length)).ravel()


def prewhitened(values: np.ndarray, residuals: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Filter the columns of `values` by the autoregression that whitens those of `residuals`.

    This is Cochrane and Orcutt's (1949) transformation: a linear relation among the columns
    survives it, while the likeness of two unrelated drifts does not. The order is chosen by AIC.
    Rows that share one of the `time_steps` have the same past, the means of the earlier steps.
    """
    weights = _autoregression(_step_means(residuals - residuals.mean(axis=0), steps))
    centred = values - values.mean(axis=0)
    means, forecasts = _step_means(centred, steps), np.zeros_like(centred)
    for lag, weight in enumerate(weights, start=1):
        forecasts += weight * means[np.maximum(steps - lag, 0)]
    return centred - forecasts


def serial_pvalue(
    y: np.ndarray, predicted: np.ndarray, steps: np.ndarray, units: np.ndarray | None = None
) -> float:
    """Test whether the surprises in y go with those in its held-out predictions.

    Both have a column for each output. They are prewhitened and rid of a linear trend, and the sum
    of their products is judged by batch means, so the test holds its level for random walks too.
    With `units` the error is clustered by those as well.
    """
    if steps.max() < N_BLOCKS:  # too few times to model, so only rows of one time are compared
        periods, batches = steps, np.arange(len(y))
    else:
        periods, batches = time_blocks(steps, N_PERIODS), time_blocks(steps, _N_BATCHES)
        trend = np.linalg.qr(np.column_stack([np.ones(len(y)), steps]))[0]
        y, predicted = (side - trend @ (trend.T @ side) for side in (y, predicted))
        y, predicted = (prewhitened(side, y, steps) for side in (y, predicted))
    # The rows on both sides of a held-out period give away its net change.
    y, predicted = (side - _step_means(side, periods)[periods] for side in (y, predicted))
    products = np.vecdot(y, predicted)
    sums = [
        np.bincount(each, products - products.mean())
        for each in (batches, units)
        if each is not None
    ]
    error = np.sqrt(sum(len(each) * each.var(ddof=1) for each in sums))
    return float(stdtr(min(map(len, sums)) - 1, -products.sum() / (error + 1e-300)))


def _step_means(values: np.ndarray, steps: np.ndarray) -> np.ndarray:
    return csr_array((1 / np.bincount(steps)[steps], (steps, np.arange(len(steps))))) @ values


def _autoregression(series: np.ndarray) -> np.ndarray:
    """The weights of the lags, by least squares, shared by the columns."""
    n = len(series)
    most = min(_MAX_LAGS, n // 10 + (n > 4))
    lags = [series[most - lag : n - lag] for lag in range(most + 1)]
    gram = np.array([[np.vdot(first, second) for second in lags] for first in lags])
    fits = [np.linalg.lstsq(gram[1:k, 1:k], gram[1:k, 0])[0] for k in range(2, most + 2)]

    def criterion(weights: np.ndarray) -> float:
        error = gram[0, 0] - weights @ gram[1 : len(weights) + 1, 0]
        return (n - most) * np.log(max(error, 1e-12 * gram[0, 0], 1e-300)) + 2 * len(weights)

    return min([np.zeros(0), *fits], key=criterion)
