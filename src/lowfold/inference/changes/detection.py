"""The searches for changes in mean and in spread, joined into one test."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from lowfold.inference.anova_distances import compact, less_averages
from lowfold.inference.changes.search import Search, own_gains, refitted
from lowfold.inference.changes.spikes import winsorised
from lowfold.inference.changes.steps import Steps
from lowfold.inference.resampling import monte_carlo_pvalue, resample
from lowfold.model_selection.serial import prewhitened
from lowfold.numerics.linalg import leading_eigenpairs

_KINDS = ("mean", "spread")
# Further axes would add to the time, and hardly to the distances.
_MAX_AXES, _NEGLIGIBLE_VARIANCE = 32, 1e-3
_WORKSPACE = 2**16
# Innovations this short, in units of the total deviation, are what exact steps leave.
_ROUNDING = 1e-10
# Shifts with this share of the variance leave the other axes too little to count.
_DOMINANT_SHARE = 0.8


@dataclass(frozen=True)
class Detection:
    """One test of a series. `changes` has the position, kind and p-value of each that it found."""

    changes: pd.DataFrame
    statistic: float
    resampled: np.ndarray
    scores: np.ndarray
    n_lags: int

    @property
    def pvalue(self) -> float:
        return float(monte_carlo_pvalue(self.statistic, self.resampled))


@dataclass(frozen=True)
class Detector:
    """The checked settings of `change_points`."""

    alpha: float
    min_size: int
    max_lag: int | None
    n_resamples: int
    rng: np.random.Generator
    n_jobs: int | None

    def detect(self, table: np.ndarray) -> Detection:
        """Test a series of coordinates, of shape (n, width)."""
        max_lag = self._highest_order(len(table))
        scores = _principal_scores(winsorised(table, self.min_size), max_lag)
        searches = _search_both(scores, max_lag, self.min_size)

        def draw(rng: np.random.Generator, size: int) -> np.ndarray:
            return np.column_stack([search.resampled(rng, size) for search in searches])

        batch_size = int(np.clip(_WORKSPACE // scores.size, 1, 128))
        null = _Null.of(resample(draw, self.n_resamples, self.rng, self.n_jobs, batch_size, 2))
        statistic = null.standardised(np.array([search.statistic for search in searches])).max()
        costs = null.critical_gains(self.alpha)
        fits = [search.select(cost) for search, cost in zip(searches, costs, strict=True)]
        changes = _changes(_aligned(fits, costs), null, statistic)
        order = searches[0].noise.order
        return Detection(changes, float(statistic), null.statistics, scores[:, 0], order)

    def completed(self, found: Detection, table: np.ndarray) -> pd.DataFrame:
        """The changes found, and any shifts that a wide segment or a great shift had hidden."""
        bounds = list(pairwise([0, *found.changes["position"], len(table)]))
        share = replace(self, alpha=self.alpha / len(bounds))
        if not _may_hide_shifts(found, table) or share.alpha * (self.n_resamples + 1) < 1:
            return found.changes
        frames = [found.changes]
        for start, stop in bounds:
            if stop - start >= 2 * self.min_size:
                inner = share.detect(table[start:stop]).changes.query("kind == 'mean'")
                pvalues = np.maximum(inner["pvalue"] * len(bounds), found.pvalue)
                frames.append(inner.assign(position=inner["position"] + start, pvalue=pvalues))
        return pd.concat([frame for frame in frames if len(frame)]).sort_values("position")

    def _highest_order(self, n_rows: int) -> int:
        if self.max_lag is None:
            return int(np.clip(10 * np.log10(n_rows), 1, max(n_rows // 8, 1)))
        return min(self.max_lag, n_rows // 4)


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


def _may_hide_shifts(found: Detection, table: np.ndarray) -> bool:
    """Whether the spread changes, or the shifts decide which of several axes count."""
    if (found.changes["kind"] != "mean").any():
        return True
    if found.changes.empty or table.shape[1] == 1:
        return False
    codes = found.changes["position"].searchsorted(np.arange(len(table)), "right")
    within = less_averages(table, codes).var(axis=0).sum()
    return bool(within < (1 - _DOMINANT_SHARE) * table.var(axis=0).sum())


def _principal_scores(table: np.ndarray, max_lag: int) -> np.ndarray:
    """The coordinates on the leading principal axes of the innovations.

    The axes of the rows themselves would single out the slowest swings of the noise.
    """
    table = compact(table)
    if not table.any():
        return np.zeros((len(table), 1))
    table /= np.sqrt(table.var(axis=0).sum())
    innovations = prewhitened(table, table, np.arange(len(table))) if max_lag else table
    axes = leading_eigenpairs(innovations.T @ innovations, rtol=_NEGLIGIBLE_VARIANCE)[1]
    return table @ axes[:, :_MAX_AXES]


def _search_both(scores: np.ndarray, max_lag: int, min_size: int) -> tuple[Search, Search]:
    """Search for changes in mean, and then in the spread about the clear ones."""
    means = Search.of(scores, 1, max_lag, min_size)
    # The innovations' lengths are far nearer to independent than distances from a mean are, and
    # their roots nearly symmetric, as random signs need.
    sizes = np.sqrt(np.maximum(np.linalg.norm(means.innovations, axis=0), _ROUNDING))[:, None]
    # Volatility is correlated over many lags, each too weakly to be chosen on its own evidence.
    return means, Search.of(sizes, round(len(sizes) ** (1 / 3)), max_lag, min_size)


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
