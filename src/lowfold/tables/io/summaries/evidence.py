"""How unlikely it is that an ordinary row would agree so well with a statistic of other rows.

Evidence is minus the logarithm, to base ten, of that chance. Columns add theirs.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Enough to pass over a row on its own, beside such a row, and as one of many.
CONVINCING, SUPPORTING, PLAUSIBLE = 6.0, 3.0, 1.0
# A row of totals may hold a ratio or a year as well, but each such cell counts against it.
DISAGREEMENT = 1.0
# Sums are often taken in single precision.
PRECISION = 1e-6
# Few ordinary cells lie this many half interquartile ranges from the median, and most sums do.
FAR = 6
STEPS = 10.0 ** np.arange(9, -10, -1)


@dataclass(frozen=True)
class Ordinary:
    """What the cells of ordinary rows are like, by column.

    Attributes
    ----------
    ordered, count : ndarray
        The sorted cells, with the gaps last, and the number of the others.
    centre, scale : ndarray
        The median, and half the interquartile range.
    step : ndarray
        That to which the cells were rounded.
    residual : ndarray
        As `scale`, of what the earlier columns leave unexplained.
    """

    ordered: Floats
    count: NDArray[np.int64]
    centre: Floats
    scale: Floats
    step: Floats
    residual: Floats

    @classmethod
    def of(cls, values: Floats, whole: "Ordinary | None" = None) -> "Ordinary":
        """If the rows are part of a `whole`, that gives their `step` and `residual`."""
        ordered, count = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0)
        low, centre, high = (
            _ranked(ordered, count, np.round(q * (count - 1))) for q in (0.25, 0.5, 0.75)
        )
        step = whole.step if whole else _usual_step(values)
        spread = np.nansum(np.abs(values - centre), axis=0) / np.maximum(count, 1)
        scale = np.fmax(np.where(high > low, (high - low) / 2, spread), step / 2)
        residual = whole.residual if whole else scale * _unexplained((values - centre) / scale)
        return cls(ordered, count, centre, scale, step, residual)

    def quantile(self, share: float, slack: float = 0) -> tuple[Floats, Floats]:
        """The two cells between which programs interpolate, moved `slack` further apart."""
        ranks = (share - slack) * (self.count + 1) - 1, (share + slack) * (self.count + 1) - 1
        exact = share * (self.count - 1)
        below, above = np.floor(np.minimum(ranks[0], exact)), np.ceil(np.maximum(ranks[1], exact))
        return _ranked(self.ordered, self.count, below), _ranked(self.ordered, self.count, above)

    def share_between(self, low: Floats, high: Floats) -> Floats:
        """The share of each column's cells in intervals, whose last axis is the columns."""
        counts = [
            np.searchsorted(column, high[..., j], "right") - np.searchsorted(column, low[..., j])
            for j, column in enumerate(self.ordered.T)
        ]
        return np.stack(counts, axis=-1) / np.maximum(self.count, 1)


class Moments(NamedTuple):
    """Sums over some rows of 1, and of the first two powers of the cells less a `centre`."""

    n: NDArray[np.int64]
    first: Floats
    second: Floats
    centre: Floats

    @classmethod
    def of(cls, values: Floats, centre: Floats) -> "Moments":
        centred, n = values - centre, np.full(len(centre), len(values))
        if (gaps := np.isnan(centred)).any():
            centred[gaps], n = 0, n - gaps.sum(axis=0)
        return cls(n, centred.sum(axis=0), np.einsum("ij,ij->j", centred, centred), centre)

    def plus(self, other: "Moments", sign: int = 1) -> "Moments":
        n, first, second = (a + sign * b for a, b in zip(self[:3], other[:3], strict=True))
        return Moments(n, first, second, self.centre)

    @property
    def total(self) -> Floats:
        return self.first + self.n * self.centre

    @property
    def mean(self) -> Floats:
        return self.first / self.n + self.centre

    @property
    def squares(self) -> Floats:
        """The sum of the squared deviations from the mean."""
        return np.maximum(self.second - self.first**2 / self.n, 0)


def last_digit(values: Floats) -> Floats:
    """The step to which each value may have been rounded: 0.1 for 3.4, and 100 for 12,300."""
    size = np.abs(values)[..., None]
    quotients = size / STEPS
    fits = np.abs(quotients - np.round(quotients)) <= 1e-13 * quotients
    fits &= (STEPS <= 1) | (quotients >= 10)
    step = np.where(fits.any(axis=-1), STEPS[fits.argmax(axis=-1)], 0)
    return np.maximum(step, PRECISION * np.abs(values))


def agreement(
    cells: Floats, statistic: Floats, noise: Floats, ordinary: Ordinary, near: Moments | None = None
) -> Floats:
    """The evidence of each cell, or NaN if it is not the statistic, rounded.

    `noise` is how far the statistic would be moved by the rounding of the rows that it is taken
    of. `near` describes them, if they are neighbours and so may be alike.
    """
    step, error = last_digit(cells), np.abs(cells - statistic)
    agrees = error <= step / 2 * (1 + 1e-6) + noise
    reach = np.maximum(error, np.minimum(step, ordinary.step) / 2)
    # A Cauchy density, since a table may well have one row far larger than the rest.
    density = _cauchy(statistic - ordinary.centre, ordinary.scale)
    if near is not None:
        scale = np.maximum(np.sqrt(near.squares / near.n) * 2 / 3, reach)
        density = np.maximum(density, _cauchy(statistic - near.mean, scale))
    # Where columns go together, a row that is central in one is nearly so in the next.
    leverage = np.maximum(1, np.abs(statistic - ordinary.centre) / (FAR * ordinary.scale))
    given_earlier = _cauchy(0 * reach, np.maximum(ordinary.residual * leverage, reach))
    density = np.maximum(density, given_earlier * (ordinary.residual < ordinary.scale / 2))
    is_among = near is not None
    share = ordinary.share_between(statistic - reach * (1 + 1e-6), statistic + reach * (1 + 1e-6))
    # Twice the chance, because the reach was chosen after seeing the cell.
    chance = np.maximum(4 * reach * density, share - is_among / np.maximum(ordinary.count, 1))
    return np.where(agrees, -np.log10(np.clip(chance, 1e-12, 1)), np.nan)


def row_evidence(cells: Floats, by_cell: Floats, ordinary: Ordinary) -> Floats:
    """Add up each row's evidence. It is -inf unless enough of the row's cells agree.

    Most must, and all unless one that does lies beyond the quartiles. A design's centre point, or
    a row whose gaps were filled with means, is average in everything but what was measured.
    """
    agrees = ~np.isnan(by_cell)
    n_filled, n_agreeing = (~np.isnan(cells)).sum(axis=-1), agrees.sum(axis=-1)
    total = np.nansum(by_cell, axis=-1) - DISAGREEMENT * (n_filled - n_agreeing)
    (low, _), (_, high) = ordinary.quantile(0.25), ordinary.quantile(0.75)
    is_outer = (agrees & ((cells < low) | (cells > high))).any(axis=-1)
    is_enough = (2 * n_agreeing > n_filled) & (is_outer | (n_agreeing == n_filled))
    return np.where(is_enough, total, -np.inf)


def sum_or_mean(cells: Floats, moments: Moments, ordinary: Ordinary, is_local: bool) -> Floats:
    """The evidence that rows hold sums, or means, or in each column one of the two."""
    # Three standard deviations of a sum of uniform errors.
    noise = ordinary.step * np.sqrt(0.75 * moments.n)
    near = moments if is_local else None
    sums = agreement(cells, moments.total, noise, ordinary, near)
    means = agreement(cells, moments.mean, noise / moments.n, ordinary, near)
    either = np.maximum(np.fmax(sums, means) - np.log10(2), 0)
    return np.max([row_evidence(cells, found, ordinary) for found in (sums, means, either)], axis=0)


def as_summaries(cells: Floats, moments: Moments, ordinary: Ordinary) -> tuple[Floats, Floats]:
    """Weigh rows against all the usual statistics of others, which `ordinary` has or samples.

    Returns
    -------
    computed, picked : ndarray
        The evidence for a sum, mean, median or spread, and for what an ordinary row can easily be:
        an extreme, a quartile or a count.
    """
    n, step = moments.n, ordinary.step
    sd, noise = np.sqrt(moments.squares / (n - 1)), step * np.sqrt(0.75 / n)
    slack = 0 if (ordinary.count >= n).all() else 2 / np.sqrt(len(ordinary.ordered))

    def weighed(statistics: list[tuple[Floats, Floats]], least: Floats | float = 0) -> Floats:
        values, noises = (np.array(part)[:, None] for part in zip(*statistics, strict=True))
        by_cell = agreement(cells, values, noises, ordinary) * (np.abs(values) >= least)
        return row_evidence(cells, by_cell, ordinary).max(axis=0)

    def between(low: Floats, high: Floats, is_exact: bool = False) -> tuple[Floats, Floats]:
        return (low + high) / 2, step / 2 + (0 if is_exact else (high - low) / 2)

    median = between(*ordinary.quantile(0.5, slack), is_exact=not slack)
    spreads = [(sd, noise), (sd * np.sqrt(1 - 1 / n), noise), (sd / np.sqrt(n), noise / np.sqrt(n))]
    spreads += [(sd**2, 2 * sd * noise), (moments.squares / n, 2 * sd * noise)]
    (low, _), (_, high) = ordinary.quantile(0), ordinary.quantile(1)
    picked = [(low, 0 * step), (high, 0 * step), (high - low, step), (n.astype(float), 0 * step)]
    picked += [between(*ordinary.quantile(share, slack)) for share in (0.25, 0.75)]
    relative = [(factor * sd / moments.mean, 0 * step) for factor in (1, 100)]
    # Nobody reports a spread with so few digits that it is 0, 1 or 2.
    least = 3 * np.minimum(last_digit(cells), step)
    computed = [
        sum_or_mean(cells, moments, ordinary, False),
        weighed([median]),
        weighed(spreads, least),
    ]
    return np.max(computed, axis=0), np.maximum(weighed(picked), weighed(relative, least))


def _usual_step(values: Floats) -> Floats:
    steps = np.sort(np.minimum(last_digit(values[:: len(values) // 64 + 1]), 1), axis=0)
    count = (~np.isnan(steps)).sum(axis=0)
    return np.nan_to_num(_ranked(steps, count, count // 3), nan=1)


def _unexplained(scores: Floats) -> Floats:
    """The share of each column's spread that is left by a regression on the earlier columns."""
    # A total would make all the columns seem to agree, and a gap would make them seem not to.
    is_typical = (np.abs(scores) <= FAR).all(axis=1)
    rows = scores[is_typical if 3 * is_typical.sum() > len(scores) else slice(None)]
    rows = np.nan_to_num(rows).clip(-FAR, FAR)
    rows -= rows.mean(axis=0) if len(rows) else 0
    shares = np.ones(rows.shape[1])
    for place, column in enumerate(rows.T):
        if (n_used := min(place, len(rows) // 3)) and column.any():
            left = column - rows[:, :n_used] @ np.linalg.lstsq(rows[:, :n_used], column)[0]
            freedom = (len(rows) - 1) / (len(rows) - 1 - n_used)
            shares[place] = min(1, np.abs(left).sum() / np.abs(column).sum() * freedom**0.5)
    return shares


def _cauchy(distance: Floats, scale: Floats) -> Floats:
    return scale / (np.pi * (scale**2 + distance**2))


def _ranked(ordered: Floats, count: NDArray[np.int64], ranks: Floats) -> Floats:
    places = np.clip(ranks, 0, np.maximum(count - 1, 0)).astype(int)
    return ordered[places, np.arange(ordered.shape[1])]
