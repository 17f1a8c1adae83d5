"""Subtotals: rows that each sum up or average the rows since the one before."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from lowfold.tables.io.summaries.evidence import (
    CONVINCING,
    PLAUSIBLE,
    SUPPORTING,
    Floats,
    Moments,
    Ordinary,
    as_summaries,
    sum_or_mean,
)

# The next subtotal is sought within this many rows, the nearest first.
WINDOWS = (64, 1024, 2**14)
# A mean and an SD, say, may follow a group's sum.
MOST_FOLLOWING = 8
# Cells farther from a mean than this, in half interquartile ranges, are not worth weighing.
NEAR = 0.3

# The lines of consecutive rows, and their numbers.
Run = tuple[NDArray[np.int64], Floats]


def subtotal_lines(runs: Iterable[Run], ordinary: Ordinary, skipped: int) -> list[int]:
    """Follow subtotals from one end of a table, whose first `skipped` rows are in no group."""
    rows = _Remaining(runs)
    rows.take(skipped)
    found: list[int] = []
    evidence: list[float] = []
    longest, may_follow = 0, True
    while link := _next_link(rows, ordinary, is_first=not found):
        size, strength = link
        group = rows.take(size)[1]
        n_following = (
            _n_following(rows.ahead(1 + MOST_FOLLOWING)[1:], group, ordinary) if may_follow else 0
        )
        # Groups are summed up alike, so the first few show whether any has more rows.
        may_follow = may_follow and (len(evidence) < 3 or len(found) > len(evidence))
        found += rows.take(1 + n_following)[0].tolist()
        evidence.append(strength)
        longest = max(longest, size)
    # Chance agreements neither follow one another nor lead to the table's other end.
    is_complete = len(evidence) > 1 and len(rows.ahead(2 * MOST_FOLLOWING)) < MOST_FOLLOWING
    if is_complete and sum(evidence) >= CONVINCING:
        return found
    return found if evidence and np.mean(evidence) >= CONVINCING else []


def odd_subtotal_places(values: Floats, looks: Floats, ordinary: Ordinary) -> list[int]:
    """Find rows that look odd and are statistics of any kind, such as medians, of those above."""
    edges = np.flatnonzero(np.diff(looks > 0)) + 1
    runs = np.split(np.arange(len(values)), edges)[int(looks[0] > 0) :]
    found, evidence = [], []
    for members, places in zip(runs[::2], runs[1::2], strict=False):
        if len(members) < 3:
            continue
        group = values[members]
        moments, near = Moments.of(group, ordinary.centre), Ordinary.of(group, ordinary)
        computed, picked = as_summaries(values[places], moments, near)
        if computed.max() < PLAUSIBLE:
            return []
        found += places[np.maximum(computed, picked) >= PLAUSIBLE].tolist()
        evidence.append(computed.max() - PLAUSIBLE)
    return found if len(evidence) > 1 and sum(evidence) >= CONVINCING else []


class _Remaining:
    """The rows that have not been taken, of which only the nearest are held."""

    def __init__(self, runs: Iterable[Run]) -> None:
        self._runs = iter(runs)
        self._lines, self._values = next(self._runs)

    def ahead(self, n: int) -> Floats:
        while len(self._lines) < n and (run := next(self._runs, None)):
            self._lines = np.concatenate([self._lines, run[0]])
            self._values = np.concatenate([self._values, run[1]])
        return self._values[:n]

    def take(self, n: int) -> Run:
        values, lines = self.ahead(n), self._lines[:n]
        self._lines, self._values = self._lines[n:], self._values[n:]
        return lines, values


def _next_link(rows: _Remaining, ordinary: Ordinary, is_first: bool) -> tuple[int, float] | None:
    """Find the size of the next group, and the evidence that the row after it sums it up."""
    for window in WINDOWS:
        values = rows.ahead(window)
        if len(values) < 2:
            return None
        sizes, evidence = _weigh_rows(values, ordinary)
        # The subtotal of one row is its copy, which is no evidence.
        is_copy = np.all((values[1] == values[0]) | np.isnan(values[1]))
        if (
            not is_first
            and is_copy
            and not np.isnan(values[1]).all()
            and not (evidence >= CONVINCING).any()
        ):
            return 1, 0.0
        for least in (CONVINCING, PLAUSIBLE):
            if (is_link := evidence >= least).any():
                return int(sizes[is_link][0]), float(evidence[is_link][0])
        if len(values) < window:
            break
    return None


def _weigh_rows(values: Floats, ordinary: Ordinary) -> tuple[NDArray[np.int64], Floats]:
    """Weigh the rows that are near the sum or the mean of all those before them."""
    is_filled = ~np.isnan(values)
    centred = np.where(is_filled, values - ordinary.centre, 0)
    n, first, cells = is_filled[:-1].cumsum(axis=0), centred[:-1].cumsum(axis=0), centred[1:]
    total, near = first + n * ordinary.centre, np.maximum(NEAR * ordinary.scale, ordinary.step)
    is_near = np.abs(cells - first / n) <= near
    is_near |= np.abs(values[1:] - total) <= near + 0.05 * np.abs(total)
    places = np.flatnonzero(2 * (is_near & is_filled[1:]).sum(axis=1) > is_filled[1:].sum(axis=1))
    places = places[places > 0]
    if not len(places):
        return places, np.empty(0)
    second = (centred[: places[-1] + 1] ** 2).cumsum(axis=0)
    moments = Moments(n[places], first[places], second[places], ordinary.centre)
    evidence = sum_or_mean(values[places + 1], moments, ordinary, is_local=True)
    # Every earlier row had its chance too.
    return places + 1, evidence - np.log10(places + 1)


def _n_following(cells: Floats, group: Floats, ordinary: Ordinary) -> int:
    """Count the next rows that hold other statistics of a group."""
    if len(group) < 3 or not len(cells):
        return 0
    moments = Moments.of(group, ordinary.centre)
    computed, picked = as_summaries(cells, moments, Ordinary.of(group, ordinary))
    # A row of the next group that was taken for one would hide all the later subtotals.
    return int(np.argmin([*((computed >= SUPPORTING + 1) | (picked >= CONVINCING)), False]))
