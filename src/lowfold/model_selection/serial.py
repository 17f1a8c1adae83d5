"""Rows that depend on their neighbours in time: their blocks, filter, surrogates and test."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.fft import dct, idct
from scipy.sparse import csr_array
from scipy.special import ndtri, stdtr
from scipy.stats import rankdata

from lowfold.validation import check_positive

# Schmeiser (1982) advises 10 to 30 batches: the fewer, the more nearly independent.
N_BLOCKS, _N_BATCHES = 10, 30
# A series is held out in this many periods, each made of whole blocks.
N_PERIODS = 5
_MAX_LAGS = 12
# The 1% point of Dickey and Fuller's n (1 − ρ), for a walk of 25 steps about its fitted line.
_UNIT_ROOT = 22.5
_FEWEST_BLOCKS = 4


class TimeBlocks(np.ndarray):
    """Groups that follow each other in time, as their rows still do after indexing.

    The data could not tell them from units that were numbered by their outcome.
    """

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)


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
        Each row's block, numbered from 0 in order of time. Pass it on as it is, or indexed, so that
        a fit knows that successive blocks can be alike.

    Examples
    --------
    >>> time_blocks([2001, 2004, 2002, 2003, 2001, 2004], 3).tolist()
    [0, 2, 1, 1, 0, 2]
    """
    check_positive("n_blocks", n_blocks, whole=True)
    steps = time_steps(time)
    blocks = np.unique((rankdata(steps) - 0.5) * n_blocks // len(steps), return_inverse=True)[1]
    return blocks.view(TimeBlocks)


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


@dataclass(frozen=True)
class Timeline:
    """Each row's place among the distinct times, and its time as a column of mean 0 and norm 1."""

    steps: np.ndarray
    line: np.ndarray

    @classmethod
    def of(cls, time: Any, n_rows: int) -> "Timeline":
        steps, cells = time_steps(time, n_rows), pd.Series(np.asarray(time)).infer_objects()
        if cells.dtype.kind in "mM":
            cells = (cells - cells.min()).dt.total_seconds()
        line = np.array(cells if cells.dtype.kind in "fiu" else steps, float)[:, None]
        line -= line.mean()
        return cls(steps, line / np.linalg.norm(line))

    @property
    def short_blocks(self) -> np.ndarray:
        """Groups that are nearly independent once the rows have been through a `whitener`."""
        return time_blocks(self.steps, _N_BATCHES)

    def n_long_blocks(self, residuals: np.ndarray) -> int:
        """Into how many nearly independent blocks unfiltered rows with these errors can be cut.

        Each is worth two independent rows, by the effective size of an AR(1) series.
        """
        correlation = max(_autocorrelation(residuals, self.steps), 0)
        size = (self.steps.max() + 1) * (1 - correlation) / (1 + correlation)
        return int(np.clip(size / 2, _FEWEST_BLOCKS, N_BLOCKS))

    def trend(self, design: np.ndarray) -> np.ndarray:
        """The `line`, lest two trends pass for an effect, or no column if time is a predictor."""
        centred = design - design.mean(axis=0)
        is_time = np.abs(self.line.T @ centred) > 0.9999 * np.linalg.norm(centred, axis=0)
        return self.line[:, :0] if is_time.any() else self.line

    def detrended(self, table: np.ndarray) -> np.ndarray:
        """The columns less their slopes along the `line`."""
        return table - self.line @ (self.line.T @ table)

    def is_stationary(self, residuals: np.ndarray) -> bool:
        """Whether the blocks' means are clearly no random walk (Dickey and Fuller, 1979)."""
        blocks = self.short_blocks
        return bool((blocks.max() + 1) * (1 - _autocorrelation(residuals, blocks)) > _UNIT_ROOT)

    def whitener(self, residuals: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """A filter of tables that whitens these `residuals` of the fit without the tested terms.

        A fit with those terms would absorb part of a drift, and leave too weak a filter. But the
        filter for residuals that hold a trend removes it, so their trend is taken out first if
        what is left `is_stationary`.
        """
        detrended = self.detrended(residuals)
        kept = detrended if self.is_stationary(detrended) else residuals
        return partial(prewhitened, residuals=kept, steps=self.steps)


def autocorrelations(values: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """For each column, the correlation of the means of successive `time_steps`."""
    means = _step_means(values - values.mean(axis=0), steps)
    means -= means.mean(axis=0)
    return np.sum(means[1:] * means[:-1], axis=0) / (np.sum(means**2, axis=0) + 1e-300)


def serial_correlations(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The `autocorrelations` of `TimeBlocks` that are significant at 5%, and otherwise 0."""
    if not isinstance(groups, TimeBlocks):
        return np.zeros(values.shape[1])
    distinct, steps = np.unique(groups, return_inverse=True)
    found, count = autocorrelations(values, steps), len(distinct)
    # Those of independent means are about normal, with this mean and deviation (Moran, 1948).
    mean, deviation = -1 / count, (count - 2) / (count * np.sqrt(max(count - 1, 1)))
    return np.where(found > mean + ndtri(0.95) * deviation, found.clip(0), 0)


def cosine_surrogates(series: np.ndarray, rng: np.random.Generator, size: int) -> np.ndarray:
    """`size` series with the spectrum of this one, whose cosines have been given random signs.

    This is Theiler and others' (1992) method of surrogate data. Unlike Fourier's, the cosine
    transform does not join the two ends, and its coefficients are independent for a random walk.
    The columns share their signs, and so keep their covariance.
    """
    signs = rng.choice([-1.0, 1.0], (size, len(series), 1))
    return idct(signs * dct(series, axis=0, norm="ortho"), axis=1, norm="ortho")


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
        timeline = Timeline.of(steps, len(y))
        periods, batches = time_blocks(steps, N_PERIODS), timeline.short_blocks
        y, predicted = timeline.detrended(y), timeline.detrended(predicted)
        y, predicted = map(timeline.whitener(y), (y, predicted))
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


def _autocorrelation(table: np.ndarray, steps: np.ndarray) -> float:
    return float(np.average(autocorrelations(table, steps), weights=table.var(axis=0) + 1e-300))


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
