"""Fréchet change-point detection."""

from typing import Any

import numpy as np
import pandas as pd

from lowfold.frechet.base import new_space
from lowfold.inference.anova_distances import MIN_ROWS, Samples
from lowfold.inference.changes.detection import Detector
from lowfold.inference.changes.result import ChangePoints
from lowfold.inference.resampling import require_resamples
from lowfold.numerics.parallel import threads
from lowfold.numerics.sampling import generator
from lowfold.spaces import Space
from lowfold.validation import check_positive, paired_in_memory


def change_points(
    y: Any,
    space: Space | None = None,
    *,
    time: Any = None,
    alpha: float = 0.05,
    min_size: int = 10,
    max_lag: int | None = None,
    n_resamples: int = 999,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> ChangePoints:
    """Find where a series changes in Fréchet mean or variance, allowing for serial dependence.

    As in Dubey and Müller (2020), every split is scanned for a distance between the means on its
    two sides, and for a difference in their spreads. Their test adds the two terms and takes the
    rows to be independent. Here each term has its own scale, so that small shifts are found, and
    the noise is an autoregression that is fitted together with the changes.

    With Dₘ the Gaussian deviance about m changes, averaged over the axes by their shares of the
    Fréchet variance, a term's statistic is the largest (D₀ − Dₘ) / m. One term is for the points'
    coordinates, and one for the sizes of their innovations. Both are standardised by a wild sieve
    bootstrap, and the larger is tested. Time and memory are linear in n, unless the space has only
    distances.

    Parameters
    ----------
    y : array of shape (n_samples, ...)
        The points, in order of time and about evenly spaced.
    space : Space, optional
        Where they live; by default `Euclidean`. Distances are enough.
    time : array of shape (n_samples,), optional
        A number, date or label for each row, by which the result names it.
    alpha : float, default=0.05
        The chance of reporting any change in a series that has none.
    min_size : int, default=10
        The fewest rows in a segment. It is raised to the order of the autoregression.
    max_lag : int, optional
        The highest order to try, which should exceed the period of any cycle. By default it is
        10 log₁₀ n, and at most n / 8. With 0, the rows are taken to be independent.
    n_resamples : int, default=999
    random_state : int, generator or None, default=0
    n_jobs : int, optional
        The number of threads for resampling, which never changes the result.

    Returns
    -------
    ChangePoints

    Examples
    --------
    >>> y = np.random.default_rng(0).normal(size=(150, 3))
    >>> y[50:] += 2
    >>> y[100:] = 2 + 4 * (y[100:] - 2)
    >>> change_points(y).positions.tolist()
    [50, 100]
    """
    space = new_space(space)
    y, time = paired_in_memory(y, time)
    points = space.validate(y)
    n = len(points)
    times = _read_times(time, n)
    _check_settings(n, alpha, min_size, max_lag, n_resamples)
    detector = Detector(alpha, min_size, max_lag, n_resamples, generator(random_state), n_jobs)

    with threads(n_jobs):
        table = space.coordinates(points)
        found = detector.detect(table)
        changes = detector.completed(found, table)
        positions = changes["position"].to_numpy(int)
        samples = Samples.of(space, points, positions.searchsorted(np.arange(n), "right"))
    return ChangePoints(
        positions=positions,
        pvalues=changes["pvalue"].to_numpy(float),
        kinds=changes["kind"].to_numpy(str),
        statistic=found.statistic,
        pvalue=found.pvalue,
        resampled=found.resampled,
        means=samples.means,
        distances=np.sqrt(samples.squares),
        scores=found.scores,
        time=times,
        n_lags=found.n_lags,
    )


def _read_times(time: Any, n_rows: int) -> pd.Index:
    if time is None:
        return pd.RangeIndex(n_rows)
    if np.ndim(time) != 1 or len(time) != n_rows:
        raise ValueError(f"time has shape {np.shape(time)}. Give one to each of {n_rows} rows.")
    times = pd.Index(time)
    if times.hasnans:
        raise ValueError(f"time is missing at row {times.isna().argmax()}. Fill it in, or drop it.")
    is_iso_text = times.inferred_type == "string" and times.str.match(r"\d{4}-\d\d").all()
    is_ordered = times.dtype.kind in "fiumM" or times.inferred_type in ("date", "period")
    if (is_ordered or is_iso_text) and not times.is_monotonic_increasing:
        row = 1 + np.argmax(times[1:] < times[:-1])
        raise ValueError(
            f"time goes back at row {row}, from {times[row - 1]} to {times[row]}. "
            "Sort the rows by time."
        )
    return times


def _check_settings(
    n_rows: int, alpha: float, min_size: int, max_lag: int | None, n_resamples: int
) -> None:
    """Refuse settings that leave nothing to find."""
    require_resamples(n_resamples, 2)
    check_positive("alpha", alpha)
    if alpha >= 1:
        raise ValueError(f"alpha is {alpha}. Give a probability below 1, such as 0.05.")
    if alpha * (n_resamples + 1) < 1 - 1e-9:
        raise ValueError(
            f"{n_resamples} resamples cannot give a p-value as small as alpha={alpha}. "
            f"Raise n_resamples to at least {int(np.ceil(1 / alpha)) - 1}."
        )
    check_positive("min_size", min_size, whole=True)
    if min_size < MIN_ROWS:
        raise ValueError(f"min_size is {min_size}. A spread needs at least {MIN_ROWS} rows.")
    if n_rows < 2 * min_size:
        raise ValueError(
            f"There are {n_rows} rows, too few for two segments of min_size={min_size}. "
            "Give a longer series, or lower min_size."
        )
    if max_lag is None:
        return
    if not isinstance(max_lag, int | np.integer) or not 0 <= max_lag <= n_rows // 4:
        raise ValueError(
            f"max_lag is {max_lag!r}. Give a whole number from 0 to {n_rows // 4}, a quarter of "
            "the rows, or None."
        )
