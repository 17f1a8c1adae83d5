"""Censored times: Cox's partial likelihood with Efron's ties, Kaplan–Meier curves and concordance.

The partial likelihood depends on a row's time and event only through its `TimeGrid` code, so all
its sums are counts by code, and take linear time.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lowfold.numerics.moments import group_sums

# Beyond this many distinct times, neighbouring events are tied. Each tie then holds a thousandth of
# them, which moves a coefficient by far less than its standard error.
MAX_TIMES = 1000
# The squares of sums of relative hazards stay finite.
_MAX_LOG_HAZARD = 100


@dataclass(frozen=True)
class TimeGrid:
    """The increasing `times` of events, which code each row's outcome as one number.

    Censored rows come first and events second, each from the latest to the earliest. So a higher
    code means a worse outcome.
    """

    times: np.ndarray

    @classmethod
    def of(cls, time: np.ndarray, event: np.ndarray) -> "TimeGrid":
        times = np.unique(time[event])
        if len(times) > MAX_TIMES:
            levels = np.linspace(0, 1, MAX_TIMES)
            times = np.unique(np.quantile(time[event], levels, method="nearest"))
        return cls(times)

    def __call__(self, time: np.ndarray, event: np.ndarray) -> np.ndarray:
        """The codes, as floats. A row censored at an event's time was still at risk of it."""
        size = len(self.times)
        reached = np.where(
            event,
            np.minimum(np.searchsorted(self.times, time) + 1, size),
            np.searchsorted(self.times, time, "right"),
        )
        return event * (size + 1.0) + size - reached

    def decode(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How many of the times each row reached, and whether it had the event."""
        event, later = np.divmod(codes, len(self.times) + 1)
        return len(self.times) - later, event > 0


def relative_hazards(eta: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(eta, -_MAX_LOG_HAZARD, _MAX_LOG_HAZARD))


@dataclass(frozen=True)
class RiskSets:
    """The baseline hazard that best suits given relative hazards, by Efron's (1977) rule for ties.

    The l-th of d tied events sees the risk set without a share l / d of each of them.

    Attributes
    ----------
    totals : ndarray of shape (3, 2, n_times + 1)
        The rows' `totals_of`, which may be added up over the parts of a table.
    """

    totals: np.ndarray

    @staticmethod
    def totals_of(
        codes: np.ndarray, weights: np.ndarray, eta: np.ndarray, n_times: int
    ) -> np.ndarray:
        """By code, the number of rows, their weight and their weighted relative hazard."""
        terms = weights > 0, weights, weights * relative_hazards(eta)
        return np.array([_by_code(codes, each, n_times) for each in terms])

    @classmethod
    def of(
        cls, codes: np.ndarray, weights: np.ndarray, eta: np.ndarray, n_times: int
    ) -> "RiskSets":
        return cls(cls.totals_of(codes, weights, eta, n_times))

    @cached_property
    def exposures(self) -> np.ndarray:
        """By code, the baseline hazard that a row has lived through."""
        _, shares, weights, sums = self._events
        return _accumulated(self._by_time(weights / sums), self._by_time(weights * shares / sums))

    @property
    def dispersions(self) -> np.ndarray:
        """By code, the variance of the exposure over its mean."""
        plain, once, twice = self._moments
        return _accumulated(plain, 2 * once - twice) / (self.exposures + 1e-300)

    @property
    def cumulative_hazard(self) -> np.ndarray:
        """At each of the grid's times."""
        return self.exposures[: self.totals.shape[2] - 1][::-1]

    @property
    def log_hazards(self) -> np.ndarray:
        """By code, what the baseline adds to a row's log density: nothing, if it is censored."""
        means = self._by_time(np.log(self._events[3])) / np.maximum(self.totals[0, 1], 1)
        return np.concatenate([0 * means, -means])

    def absorbed(self, codes: np.ndarray, hazards: np.ndarray, change: np.ndarray) -> np.ndarray:
        """A `change` in η times the information that the baseline takes up.

        The weighted relative `hazards` times the exposures, less this, make the exact Hessian.
        """
        moved = _by_code(codes, hazards * change, self.totals.shape[2] - 1)
        at_risk, tied = np.cumsum(moved.sum(axis=0)), moved[1]
        plain, once, twice = self._moments
        spread = _accumulated(plain * at_risk - once * tied, once * at_risk - twice * tied)
        return hazards * spread[codes.astype(int)]

    def information_root(
        self, codes: np.ndarray, hazards: np.ndarray, features: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Columns and weights whose Gram matrix is the information about the `features`' slopes.

        That is a sum of covariances over nested risk sets. So it splits into each row's distance
        from the mean of its code, and that mean's distance from the rows that outlive it.
        """
        size, codes = self.totals.shape[2], codes.astype(int)
        places = 2 * (codes % size) + codes // size
        masses = self.totals[2].T.ravel()
        sums = group_sums((features * hazards).T, places, 2 * size).T
        means, later = sums / (masses + 1e-300), np.cumsum(masses)[:-1]
        between = means[:, 1:] - np.cumsum(sums, axis=1)[:, :-1] / (later + 1e-300)
        whole, (plain, once, _) = self.exposures[:size], self._moments
        lived = np.column_stack([whole, np.append(whole[1:], 0)]).ravel()[1:]
        tied = np.column_stack([0 * plain, plain - once]).ravel()[1:]
        weights = later * masses[1:] * (lived / (later + masses[1:] + 1e-300) + tied)
        is_tied, is_used = self.totals[0].ravel()[codes] > 1, weights > 0
        within = features[:, is_tied] - means[:, places[is_tied]]
        return (
            np.hstack([within, between[:, is_used]]),
            np.append((hazards * self.exposures[codes])[is_tied], weights[is_used]),
        )

    @cached_property
    def _events(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each event's time, its share l / d, its tie's mean weight, and its risk set's hazard."""
        counts, weights, hazards = self.totals[:, 1]
        time = np.repeat(np.arange(len(counts)), counts.astype(int))
        shares = (np.arange(len(time)) - (np.cumsum(counts) - counts)[time]) / counts[time]
        sums = np.cumsum(self.totals[2].sum(axis=0))[time] - shares * hazards[time]
        return time, shares, weights[time] / counts[time], sums

    @cached_property
    def _moments(self) -> list[np.ndarray]:
        _, shares, weights, sums = self._events
        terms = weights / sums**2
        return [self._by_time(each) for each in (terms, terms * shares, terms * shares**2)]

    def _by_time(self, terms: np.ndarray) -> np.ndarray:
        return np.bincount(self._events[0], terms, self.totals.shape[2])


def _by_code(codes: np.ndarray, terms: np.ndarray, n_times: int) -> np.ndarray:
    return np.bincount(codes.astype(int), terms, 2 * n_times + 2).reshape(2, -1)


def _accumulated(steps: np.ndarray, spared: np.ndarray) -> np.ndarray:
    """By code, the sum of the `steps` up to its time, of which its own event is `spared` a part."""
    sums = np.cumsum(steps[::-1])[::-1]
    return np.concatenate([sums, sums - spared])


def product_limit(time: np.ndarray, event: np.ndarray) -> tuple[np.ndarray, ...]:
    """The distinct times; the numbers at risk and of events; survival, and its log's variance."""
    times, place, counts = np.unique(time, return_inverse=True, return_counts=True)
    at_risk, events = np.cumsum(counts[::-1])[::-1], np.bincount(place, event).astype(int)
    greenwood = np.cumsum(events / at_risk / np.maximum(at_risk - events, 1))
    return times, at_risk, events, np.cumprod(1 - events / at_risk), greenwood


def concordant_pairs(
    time: np.ndarray, event: np.ndarray, risk: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the weight of its comparable pairs, and of the concordant less the discordant.

    A pair is comparable if one is known to have failed first. It takes time of order n log n.
    """
    moments = 2 * np.unique(time, return_inverse=True)[1] + ~event
    ranks = np.unique(risk, return_inverse=True)[1]
    failed, last, top = weights * event, moments.max(), ranks.max()

    def earlier(moments: np.ndarray, ranks: np.ndarray, weights: np.ndarray) -> np.ndarray:
        totals = np.bincount(moments, weights)
        lower, higher = (_dominated(moments, each, weights) for each in (ranks, top - ranks))
        return np.array([(np.cumsum(totals) - totals)[moments], higher - lower])

    as_second = earlier(moments, ranks, failed)
    pairs, excess = weights * as_second + failed * earlier(last - moments, top - ranks, weights)
    return pairs, excess


def _dominated(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row, the weight of those that are lower in both of two whole numbers.

    A radix sort on the second: at each bit, a 1 is above the earlier 0s that share its higher bits.
    """
    order = np.argsort(first * (second.max() + 1) - second)
    second, weights, found = second[order], weights[order], np.zeros(len(order))
    for bit in reversed(range(int(second.max()).bit_length())):
        is_one = (second >> bit & 1).astype(bool)
        below = np.cumsum(weights * ~is_one)
        is_start = np.diff(second >> bit + 1) != 0
        below[1:] -= np.maximum.accumulate(below[:-1] * is_start)
        found += below * is_one
        parted = np.concatenate([np.flatnonzero(~is_one), np.flatnonzero(is_one)])
        order, second, weights, found = (a[parted] for a in (order, second, weights, found))
    result = np.empty_like(found)
    result[order] = found
    return result
