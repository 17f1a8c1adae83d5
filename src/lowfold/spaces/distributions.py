"""What quantiles say about their distributions: CDF, density, moments and probabilities."""

from functools import cached_property
from typing import Any

import numpy as np

from lowfold.spaces.levels import LEVEL_ROUNDING
from lowfold.spaces.stacks import quotient

# Values closer than this fraction of a row's largest are equal. Averaging leaves such noise on a
# flat stretch, which would otherwise read as an enormous density beside the true place.
VALUE_ROUNDING = 1e-13
# Lighter point masses are mostly the single values of small samples.
LIGHT_MASS = 0.05


class Distributions:
    """Distributions on the line, rebuilt from quantiles. `Wasserstein.distributions` makes them.

    The quantile function is linear between levels. Each level has a cell that reaches halfway to
    its neighbours, and a run of equal quantiles is a point mass that takes all its cells. Beyond
    the outer levels the last slope goes on to levels 0 and 1, flattened if it would cross a bound.
    The tails are therefore short, and say nothing of events rarer than the outer levels.

    Results have one row for each distribution. An argument may be a number, k numbers for all
    the rows, or an n × k array with a row for each; the last two give n × k results.

    Examples
    --------
    >>> from lowfold.spaces import Wasserstein
    >>> found = Wasserstein().distributions([[1, 3, 5, 7], [0, 0, 4, 4]])
    >>> found.cdf([0, 2])
    array([[0.  , 0.25],
           [0.5 , 0.5 ]])
    >>> found.probability(4, 8)
    array([0.5, 0.5])
    """

    def __init__(
        self, quantiles: np.ndarray, levels: np.ndarray, bounds: tuple[float, float]
    ) -> None:
        self._bounds = bounds
        self._rows = 0 if quantiles.ndim == 1 else slice(None)
        quantiles = np.atleast_2d(quantiles)
        self._slack = VALUE_ROUNDING * np.abs(quantiles).max(axis=1, keepdims=True)
        self._levels, self._values = _corners(_exact_ties(quantiles, self._slack), levels, bounds)

    def __repr__(self) -> str:
        return f"<{len(self._values)} distributions from {len(self._levels) // 3} levels>"

    def quantile(self, level: Any) -> Any:
        """The least x with P(X ≤ x) ≥ `level`. Levels 0 and 1 give the ends of the support."""
        p = self._per_row(level, "level")
        if (outside := (p < 0) | (p > 1)).any():
            raise ValueError(f"level must lie in [0, 1], but got {p[outside][0]:g}.")
        start, stop, low, high = self._segments(np.searchsorted(self._levels, p - LEVEL_ROUNDING))
        fractions = quotient(p - start, stop - start).clip(0, 1)
        return self._shaped(np.minimum(low + fractions * (high - low), high), level)

    def cdf(self, x: Any) -> Any:
        """P(X ≤ x), which jumps at a point mass."""
        return self._shaped(self._mass_below(self._per_row(x, "x"), closed=True), x)

    def probability(self, lower: Any = -np.inf, upper: Any = np.inf) -> Any:
        """P(lower ≤ X ≤ upper), counting point masses at both ends."""
        lower, upper = np.broadcast_arrays(lower, upper)
        a, b = self._per_row(lower, "lower"), self._per_row(upper, "upper")
        if (wrong := a > b).any():
            raise ValueError(f"lower is {a[wrong][0]:g}, above upper, {b[wrong][0]:g}. Swap them.")
        mass = self._mass_below(b, closed=True) - self._mass_below(a, closed=False)
        return self._shaped(mass, lower)

    def density(self, x: Any) -> Any:
        """The density of the continuous part: a step function whose area is 1 less the `atoms`.

        The exception is a staircase, as comes from samples with fewer values than there are levels.
        If point masses under 5% hold over a quarter of the mass, the density spreads them out.
        """
        return self._without_stairs._slopes(x)

    @cached_property
    def _without_stairs(self) -> "Distributions":
        quantiles, levels = self._values[:, 1::3].copy(), self._levels[1::3]
        cells = self._levels[2::3] - self._levels[::3]
        for row in quantiles:
            places, runs, lengths = np.unique(row, return_inverse=True, return_counts=True)
            is_light = np.bincount(runs, cells) < LIGHT_MASS
            if cells[(is_light & (lengths > 1))[runs]].sum() > 0.25:
                knots = np.where(
                    is_light[runs], (np.bincount(runs, levels) / lengths)[runs], levels
                )
                # The first and last steps are spread inwards, to stay within the support.
                knots[knots == knots[0]], knots[knots == knots[-1]] = levels[0], levels[-1]
                row[:] = np.interp(levels, knots, places[runs])
        return Distributions(quantiles[self._rows], levels, self._bounds)

    def _slopes(self, x: Any) -> Any:
        passed = self._count_below(self._per_row(x, "x"), closed=True)
        start, stop, low, high = self._segments(passed)
        inside = (passed > 0) & (passed < len(self._levels))
        return self._shaped(inside * quotient(stop - start, high - low), x)

    def atoms(self) -> Any:
        """For each distribution, a pair of arrays: the places of its point masses, and sizes."""
        widths, found = np.diff(self._levels), []
        for values in self._values:
            flat = (values[1:] == values[:-1]) & (widths > 0)
            places, which = np.unique(values[1:][flat], return_inverse=True)
            found.append((places, np.bincount(which, widths[flat]).astype(float)))
        return found[self._rows]

    def mean(self) -> Any:
        """The mean of each distribution."""
        return self._means()[self._rows]

    def std(self) -> Any:
        """The standard deviation of each distribution."""
        centred = self._values - self._means()[:, None]
        a, b = centred[:, :-1], centred[:, 1:]
        return np.sqrt((a * a + a * b + b * b) @ np.diff(self._levels) / 3)[self._rows]

    def iqr(self) -> Any:
        """The interquartile range of each distribution."""
        return self.quantile(0.75) - self.quantile(0.25)

    def _means(self) -> np.ndarray:
        return np.trapezoid(self._values, self._levels, axis=1)

    def _mass_below(self, x: np.ndarray, *, closed: bool) -> np.ndarray:
        passed = self._count_below(x + self._slack if closed else x - self._slack, closed=closed)
        start, stop, low, high = self._segments(passed)
        mass = start + (stop - start) * quotient(x.clip(low, high) - low, high - low)
        return np.where(passed == len(self._levels), 1.0, mass)

    def _count_below(self, x: np.ndarray, *, closed: bool) -> np.ndarray:
        """`searchsorted` in every row at once, settling one binary digit of the answer a step."""
        size, counts = len(self._levels), np.zeros(x.shape, np.intp)
        for digit in reversed(range(size.bit_length())):
            trial = np.minimum(counts + 2**digit, size)
            corner = np.take_along_axis(self._values, trial - 1, axis=1)
            counts = np.where(corner <= x if closed else corner < x, trial, counts)
        return counts

    def _segments(self, ends: np.ndarray) -> tuple[np.ndarray, ...]:
        """The two levels and two values of the segments that end at these corners."""
        ends = ends.clip(1, len(self._levels) - 1)
        low, high = (np.take_along_axis(self._values, i, axis=1) for i in (ends - 1, ends))
        return self._levels[ends - 1], self._levels[ends], low, high

    def _per_row(self, argument: Any, name: str) -> np.ndarray:
        array, n = np.atleast_2d(np.asarray(argument, dtype=np.float64)), len(self._values)
        if array.ndim > 2 or len(array) not in (1, n):
            raise ValueError(
                f"{name} has shape {array.shape}. Give a number, a list, or a row for each of the "
                f"{n} distributions."
            )
        if np.isnan(array).any():
            raise ValueError(f"{name} contains NaN. Drop it, or fill it in.")
        return np.broadcast_to(array, (n, array.shape[1]))

    def _shaped(self, result: np.ndarray, argument: Any) -> Any:
        return (result if np.ndim(argument) else result[:, 0])[self._rows]


def _exact_ties(quantiles: np.ndarray, slack: np.ndarray) -> np.ndarray:
    """Make the stretches that are flat to within rounding exactly flat."""
    rises = np.diff(quantiles, axis=1, prepend=-np.inf) > slack
    return np.maximum.accumulate(np.where(rises, quantiles, -np.inf), axis=1)


def _corners(
    quantiles: np.ndarray, levels: np.ndarray, bounds: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray]:
    """The quantile functions as broken lines through each cell's start, level and end."""
    below, above = quantiles[:, :-1], quantiles[:, 1:]
    ties = np.pad(below == above, ((0, 0), (1, 1)))
    in_atom = ties[:, :-1] | ties[:, 1:]
    atom_below, atom_above = in_atom[:, :-1], in_atom[:, 1:]
    # A point mass keeps its value up to the border of its cells, so two of them meet in a jump.
    halfway = (below + above) / 2
    ends = np.where(atom_below, below, np.where(atom_above, above, halfway))
    starts = np.where(atom_above, above, ends)
    slopes = (above - below)[:, [0, -1]] / np.diff(levels)[[0, -1]]
    first, last = (quantiles[:, [0, -1]] + slopes * ([0, 1] - levels[[0, -1]])).T
    values = np.dstack([np.column_stack([first, starts]), quantiles, np.column_stack([ends, last])])
    borders = np.r_[0, (levels[:-1] + levels[1:]) / 2, 1]
    return (
        np.column_stack([borders[:-1], levels, borders[1:]]).ravel(),
        values.reshape(len(values), -1).clip(*bounds),
    )
