"""The search of one series for changes, and of its resamples for what chance would give."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
from scipy.special import chdtri

from lowfold.inference.changes.autoregression import Autoregression
from lowfold.inference.changes.steps import Steps
from lowfold.inference.resampling import random_signs

# Among many similar steps, the first few explain little, since the rest still pass for memory.
_LOOK_AHEAD = 60
# By chance alone, a large gain per change comes from one step or from the two sides of a bump.
_CHANCE_CHANGES = 2
# How often chance may pay for a lag, or for a change anywhere in the pilot fit.
_LAG_RISK, _PILOT_RISK = 0.025, 1e-3
# Fits that are compared one change at a time must have converged.
_ROUNDS = 3


@dataclass(frozen=True)
class Search:
    """One series' fits with 0, 1, 2, … changes, by binary segmentation.

    Attributes
    ----------
    level : Steps
        The fit with no change.
    path : list of ndarray
        The positions of each fit.
    gains : ndarray
        How far each lowers the deviance.
    pilot : Steps
        The fit with only the changes that are beyond doubt. Its noise is what is resampled.
    """

    level: Steps
    path: list[np.ndarray]
    gains: np.ndarray
    pilot: Steps

    @classmethod
    def of(cls, table: np.ndarray, min_lag: int, max_lag: int, min_size: int) -> "Search":
        """Search a table of shape (n, width), with the order of noise that suits it best."""
        level = Steps.level(np.ascontiguousarray(table.T)[None], 0, min_size)
        n, series, shares = len(table), level.series, level.shares[0]
        # A useless term gains about χ² over its degrees of freedom, as Satterthwaite gives them.
        freedom = 1 / np.sum(shares**2)
        lag_cost, change_cost = chdtri(freedom, [_LAG_RISK, _PILOT_RISK / n]) / freedom
        lowest = min(min_lag, max_lag)

        def best_order(residuals: np.ndarray) -> int:
            variances = Autoregression.of(residuals, max_lag).variances[0]
            costs = n * shares @ np.log(variances) + lag_cost * np.arange(max_lag + 1)
            return lowest + int(costs[lowest:].argmin())

        def search(order: int) -> Search:
            return cls._grown(Steps.level(series, order, min_size, level.shares), change_cost)

        def cost(found: Search) -> float:
            pilot = found.pilot
            penalty = lag_cost * pilot.noise.order + change_cost * pilot.positions.size
            return float(pilot.deviance[0]) + penalty

        # Steps that are not yet fitted call for many lags, which would then hide them.
        searches = {order: search(order) for order in {lowest, best_order(series)}}
        order = best_order(min(searches.values(), key=cost).pilot.residuals)
        return searches.get(order) or search(order)

    @classmethod
    def _grown(cls, level: Steps, cost: float) -> "Search":
        path, gains, pilot = [level.positions[0]], [0.0], level
        for count, fit in enumerate(level.grown(), start=1):
            path.append(fit.positions[0])
            gains.append(float(level.deviance[0] - fit.deviance[0]))
            if np.argmax(gains - cost * np.arange(count + 1)) == count:
                pilot = fit
            if count >= 2 * pilot.positions.size + _LOOK_AHEAD:
                break
        return cls(level, path, np.array(gains), pilot)

    @property
    def statistic(self) -> float:
        """The largest gain per change."""
        return float(np.max(self.gains[1:] / np.arange(1, len(self.gains))))

    @cached_property
    def noise(self) -> Autoregression:
        return Autoregression.of(self.pilot.residuals[0], self.pilot.noise.order)

    @cached_property
    def innovations(self) -> np.ndarray:
        """The pilot's, centred, with shape (width, n)."""
        innovations = self.noise.innovations(self.pilot.residuals[0])
        return innovations - innovations.mean(axis=1, keepdims=True)

    def resampled(self, rng: np.random.Generator, size: int) -> np.ndarray:
        """The statistics of series with no change, driven by the pilot's innovations.

        Each gets a random sign and keeps its row, lest a spell of wide noise pass for a shift.
        """
        noise, n = self.noise, self.innovations.shape[1]
        # The first rows are also run backward, to bring each series to its steady state.
        rows = np.abs(np.arange(-(n // 4), n))
        signs = random_signs(rng, size, len(rows))[:, None]
        series = noise.generate(signs * self.innovations[:, rows])[..., -n:]
        # A clear shift gives its axis a large share, which further changes are also judged under.
        shares = self.level.shares if self.pilot.positions.size else None
        level = Steps.level(series, noise.order, self.level.min_size, shares)
        fits = enumerate(islice(level.grown(), _CHANCE_CHANGES), start=1)
        return np.max([(level.deviance - fit.deviance) / count for count, fit in fits], axis=0)

    def select(self, cost: float) -> Steps:
        """The fit whose changes each lower the deviance by more than `cost`."""
        positions = self.path[np.argmax(self.gains - cost * np.arange(len(self.gains)))]
        fit = refitted(self.pilot, positions)
        while fit.positions.size:
            fit = _relocated(fit)
            gains = own_gains(fit)
            if gains.min() > cost or len(gains) == 1:
                break
            fit = refitted(fit, np.delete(fit.positions[0], gains.argmin()))
        return fit


def refitted(fit: Steps, positions: np.ndarray) -> Steps:
    """The fit of one series, with its changes elsewhere."""
    return fit.at(positions[None], _ROUNDS)


def own_gains(fit: Steps) -> np.ndarray:
    """How far each change in one series lowers the deviance, given the others."""
    positions = fit.positions[0]
    fewer = (refitted(fit, np.delete(positions, j)) for j in range(len(positions)))
    return np.array([other.deviance[0] for other in fewer]) - fit.deviance[0]


def _relocated(fit: Steps) -> Steps:
    """Move each change to the best row between its neighbours, which may have been found later."""
    for j in range(fit.positions.size):
        others = np.delete(fit.positions[0], j)
        start, stop = np.r_[0, others, fit.series.shape[-1]][j : j + 2]
        best = start + fit.at(others[None]).scan()[0, start:stop].argmax()
        if best != fit.positions[0, j]:
            moved = refitted(fit, np.insert(others, j, best))
            fit = min(fit, moved, key=lambda each: each.deviance[0])
    return fit
