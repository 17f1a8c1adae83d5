"""Fréchet change-point detection."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lowfold.frechet.base import new_space
from lowfold.inference.anova_distances import MIN_ROWS, Samples, compact
from lowfold.inference.changes.result import ChangePoints
from lowfold.inference.changes.search import Search, own_gains, refitted
from lowfold.inference.changes.steps import Steps
from lowfold.inference.resampling import monte_carlo_pvalue, require_resamples, resample
from lowfold.model_selection.serial import prewhitened
from lowfold.numerics.linalg import leading_eigenpairs
from lowfold.numerics.parallel import threads
from lowfold.spaces import Space
from lowfold.validation import check_positive, paired_in_memory

_KINDS = ("mean", "spread")
# Further axes would add to the time, and hardly to the distances.
_MAX_AXES, _NEGLIGIBLE_VARIANCE = 32, 1e-3
_WORKSPACE = 2**16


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
    max_lag = _check_settings(n, alpha, min_size, max_lag, n_resamples)

    with threads(n_jobs):
        table = compact(space.coordinates(points))
        table /= np.sqrt(table.var(axis=0).sum()) or 1
        scores = _principal_scores(table, max_lag)
    searches = _search_both(scores, max_lag, min_size)

    def draw(rng: np.random.Generator, size: int) -> np.ndarray:
        return np.column_stack([search.resampled(rng, size) for search in searches])

    batch_size = int(np.clip(_WORKSPACE // scores.size, 1, 128))
    null = _Null.of(resample(draw, n_resamples, random_state, n_jobs, batch_size, width=2))
    statistics = null.standardised(np.array([search.statistic for search in searches]))

    costs = null.critical_gains(alpha)
    fits = [search.select(cost) for search, cost in zip(searches, costs, strict=True)]
    changes = _changes(_aligned(fits, costs), null, statistics.max())
    positions = changes["position"].to_numpy(int)
    with threads(n_jobs):
        samples = Samples.of(space, points, _segments(positions, n))
    return ChangePoints(
        positions=positions,
        pvalues=changes["pvalue"].to_numpy(float),
        kinds=changes["kind"].to_numpy(str),
        statistic=float(statistics.max()),
        pvalue=float(monte_carlo_pvalue(statistics.max(), null.statistics)),
        resampled=null.statistics,
        means=samples.means,
        distances=np.sqrt(samples.squares),
        scores=scores[:, 0],
        time=times,
        n_lags=searches[0].noise.order,
    )


@dataclass(frozen=True)
class _Null:
    """The gains of the two terms in series without a change, and the larger standardised one."""

    centres: np.ndarray
    scales: np.ndarray
    statistics: np.ndarray

    @classmethod
    def of(cls, gains: np.ndarray) -> "_Null":
        # A term without noise gains only by rounding.
        centres, scales = gains.mean(axis=0), np.maximum(gains.std(axis=0), 1e-3)
        return cls(centres, scales, np.max((gains - centres) / scales, axis=1))

    def standardised(self, gains: np.ndarray, term: int | slice = slice(None)) -> np.ndarray:
        return (gains - self.centres[term]) / self.scales[term]

    def critical_gains(self, alpha: float) -> np.ndarray:
        """The gain in each term above which the p-value is at most `alpha`."""
        rank = int(alpha * (len(self.statistics) + 1) + 1e-9)
        return self.centres + self.scales * (np.sort(self.statistics)[-rank] + 1e-9)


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
) -> int:
    """Refuse settings that leave nothing to find, and return the highest order to try."""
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
        return int(np.clip(10 * np.log10(n_rows), 1, max(n_rows // 8, 1)))
    if not isinstance(max_lag, int | np.integer) or not 0 <= max_lag <= n_rows // 4:
        raise ValueError(
            f"max_lag is {max_lag!r}. Give a whole number from 0 to {n_rows // 4}, a quarter of "
            "the rows, or None."
        )
    return int(max_lag)


def _principal_scores(table: np.ndarray, max_lag: int) -> np.ndarray:
    """The coordinates on the leading principal axes of the innovations.

    The axes of the rows themselves would single out the slowest swings of the noise.
    """
    if not table.any():
        return np.zeros((len(table), 1))
    innovations = prewhitened(table, table, np.arange(len(table))) if max_lag else table
    axes = leading_eigenpairs(innovations.T @ innovations, rtol=_NEGLIGIBLE_VARIANCE)[1]
    return table @ axes[:, :_MAX_AXES]


def _search_both(scores: np.ndarray, max_lag: int, min_size: int) -> tuple[Search, Search]:
    """Search for changes in mean, and then in the spread about the clear ones."""
    means = Search.of(scores, 1, max_lag, min_size)
    # The innovations' lengths are far nearer to independent than distances from a mean are, and
    # their roots nearly symmetric, as random signs need.
    sizes = np.sqrt(np.linalg.norm(means.innovations, axis=0))[:, None]
    # Volatility is correlated over many lags, each too weakly to be chosen on its own evidence.
    return means, Search.of(sizes, round(len(sizes) ** (1 / 3)), max_lag, min_size)


def _segments(positions: np.ndarray, n_rows: int) -> np.ndarray:
    return np.searchsorted(positions, np.arange(n_rows), "right")


def _aligned(fits: list[Steps], costs: np.ndarray) -> list[Steps]:
    """Give a change in spread and one in mean the same row, unless they are significantly apart."""
    for spread in fits[1].positions[0] if fits[0].positions.size else []:
        mean = fits[0].positions[0, np.abs(fits[0].positions[0] - spread).argmin()]
        moved = [_moved(fits[0], mean, spread), _moved(fits[1], spread, mean)]
        losses = [
            np.inf if new is None else (new.deviance[0] - old.deviance[0]) / cost
            for new, old, cost in zip(moved, fits, costs, strict=True)
        ]
        term = int(np.argmin(losses))
        is_shared = mean in fits[1].positions
        is_close = losses[term] < 1 or abs(mean - spread) < fits[0].min_size
        if is_close and not is_shared:
            fits[term] = moved[term] or fits[term]
    return fits


def _moved(fit: Steps, old: int, new: int) -> Steps | None:
    positions = np.where(fit.positions[0] == old, new, fit.positions[0])
    has_room = np.diff([0, *positions, fit.series.shape[-1]]).min() >= fit.min_size
    return refitted(fit, positions) if has_room else None


def _changes(fits: list[Steps], null: _Null, overall: float) -> pd.DataFrame:
    """A row for each position, none of which is surer than that there is any change at all."""
    found: dict[int, tuple[str, float]] = {}
    for term, (kind, fit) in enumerate(zip(_KINDS, fits, strict=True)):
        statistics = np.minimum(null.standardised(own_gains(fit), term), overall)
        pvalues = monte_carlo_pvalue(statistics, null.statistics)
        for row, pvalue in zip(fit.positions[0], pvalues, strict=True):
            found[row] = ("both", min(pvalue, found[row][1])) if row in found else (kind, pvalue)
    rows = [(row, *found[row]) for row in sorted(found)]
    return pd.DataFrame(rows, columns=["position", "kind", "pvalue"])
