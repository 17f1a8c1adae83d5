"""Choose bandwidths by leave-one-out error, which in flat coordinates needs no refitting."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from lowfold.frechet.local_weights import LocalLinear
from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.iteration import progress
from lowfold.numerics.lattice import Point, descend
from lowfold.numerics.moments import moments
from lowfold.preprocessing.duplicates import groups_of_copies
from lowfold.spaces import Space

# The error costs the square of the rows, so it is measured on a sample of this many.
_SAMPLE_ROWS = 3000
_SCOUTING_ROWS = 400
_MAX_COORDINATES = 256
# More smooth columns than this share one bandwidth, in standard deviations.
_MAX_SEPARATE = 20
_LENIENT_VARIANCE = 100.0
# A window hands its fit to a wider one in steps, from a sixteenth of the variance allowed to all of
# it. A quicker handover shows as a step in the curve, and a later one as a spike at a lone row.
_HANDOVER = np.geomspace(1 / 16, 1 / 2, 7)
# Bandwidths are tried on a lattice with this many steps to each doubling, up to 8 SDs.
_OCTAVE, _WIDEST = 4, 12
# Extrapolation is rehearsed on this share of the rows at each end of a column.
_TAIL = 0.05


def with_best_bandwidths(
    fit: LocalLinear,
    space: Space,
    points: np.ndarray,
    groups: np.ndarray,
    rng: np.random.Generator,
) -> LocalLinear:
    """The fit with the least error when each group is predicted from all the others.

    The error is measured before any projection, in the space's `coordinates`. A bandwidth found on
    a sample of the groups is narrowed for the rest at the usual rate, n^(−1 / (4 + d)).
    """
    d, floors = len(fit.bandwidths), _floors(fit)
    if np.diff(fit.X, axis=0).any(axis=1).sum() <= fit.X.shape[1]:
        return replace(fit, bandwidths=np.full(d, np.inf))  # a plane passes through every row
    if groups.max() == len(groups) - 1 and (copies := groups_of_copies(fit.X, points)) is not None:
        groups = copies
    rows = _sample(groups, rng)
    narrowing = (len(np.unique(groups[rows])) / (groups.max() + 1)) ** (1 / (4 + d))
    points = points if len(rows) == len(points) else points[rows]
    table, groups = _few_coordinates(space.coordinates(points), rng), groups[rows]
    weights = fit.sample_weight[rows]
    sample = replace(fit, X=fit.X[rows], sample_weight=weights / weights.mean())
    with progress("Choosing the bandwidth") as tick:
        best = _Lattice(sample, table, groups, floors, tick).best()
    bandwidths = np.maximum(best.bandwidths * narrowing, floors)
    fit = replace(fit, bandwidths=bandwidths, max_variance=best.max_variance)
    if fit.kernel != "gaussian":  # a compact window refuses the queries that limits would hold
        return fit
    margins = np.full(fit.X.shape[1], np.inf)
    for column in np.flatnonzero(np.isinf(fit.periods)).tolist():
        if _levels_off(best, table, column):
            margins[column] = bandwidths[column]
    return replace(fit, limits=np.array([fit.X.min(axis=0) - margins, fit.X.max(axis=0) + margins]))


def _levels_off(fit: LocalLinear, table: np.ndarray, column: int) -> bool:
    """Whether a column's tails are clearly nearer the fit at the edge of the rest than its line.

    Far from the data a window widens until it is one line through them all. That is right for a
    trend, and wrong without bound for an effect that saturates. Leaving out single rows seldom
    tells the two apart, since few rows lie far from all the others.
    """
    values = fit.X[:, column]
    low, high = np.quantile(values, [_TAIL, 1 - _TAIL], method="nearest")
    is_tail = (values < low) | (values > high)
    if is_tail.sum() < 4:
        return False
    weights = fit.sample_weight[~is_tail]
    inner = replace(fit, X=fit.X[~is_tail], sample_weight=weights / weights.mean())
    bandwidths, edges = fit.bandwidths.copy(), fit.X[is_tail]
    bandwidths[column], edges[:, column] = np.inf, values[is_tail].clip(low, high)
    held = inner.average(edges, table[~is_tail])
    line = replace(inner, bandwidths=bandwidths).average(fit.X[is_tail], table[~is_tail])
    errors = np.sum(([held, line] - table[is_tail]) ** 2, axis=2) @ fit.sample_weight[is_tail]
    return bool(errors[0] < 0.9 * errors[1])


class _Lattice:
    """Bandwidths as steps above or below each column's standard deviation, and their errors."""

    def __init__(
        self,
        fit: LocalLinear,
        table: np.ndarray,
        groups: np.ndarray,
        floors: np.ndarray,
        tick: Callable[[], object],
    ) -> None:
        self._fit, self._table, self._groups = fit, table, groups
        self._floors, self._tick = floors, tick
        self._errors: dict[tuple, float] = {}
        # Rows of one unit that share their predictors steady the fit no more than one of them.
        n_distinct = len(np.unique(np.column_stack([groups, fit.X]), axis=0))
        self._handover = _HANDOVER * n_distinct / len(groups)
        X = fit.X[:, : len(floors)]
        self._spreads = np.sqrt(moments(X, fit.sample_weight, diagonal=True).covariance())
        # The descent takes the weakest trend first, so that the columns' order changes nothing.
        trends = np.linalg.norm((X - X.mean(axis=0)).T @ table, axis=1) / (self._spreads + 1e-300)
        self._axes = np.argsort(trends, kind="stable").tolist()
        # A far outlier inflates a standard deviation, and the narrowest step must not follow it.
        quartile_gaps = np.ptp(np.quantile(X, [0.25, 0.75], axis=0), axis=0)
        inflation = np.max(self._spreads / np.maximum(quartile_gaps, floors), initial=1)
        self._narrowest = int(_OCTAVE * (np.log2(2 / len(X)) / X.shape[1] - 1 - np.log2(inflation)))

    def best(self) -> LocalLinear:
        # Noisy fits at the fringe of the data are allowed only where they clearly predict better.
        max_variance, point = 1.0, self._coarse_search(1.0)
        rival = self._coarse_search(_LENIENT_VARIANCE)
        if self._error(rival, _LENIENT_VARIANCE) < 0.9 * self._error(point, max_variance):
            max_variance, point = _LENIENT_VARIANCE, rival
        if len(point) < 6:
            for stride, n_held in [(_OCTAVE // 2, _SCOUTING_ROWS), (1, _SAMPLE_ROWS)]:
                point = self._descend(point, max_variance, stride, n_held)
        return self._at(point, max_variance)

    def _coarse_search(self, max_variance: float) -> Point:
        """Narrow all the bandwidths together, and then move each alone."""
        point, least = (_WIDEST,), np.inf
        for step in range(_WIDEST, self._narrowest - 1, -_OCTAVE):
            error = self._error((step,), max_variance)
            if error < (1 - 1e-6) * least:
                point, least = (step,), error
            elif error > 1.3 * least:
                break
        d = len(self._floors) if len(self._floors) <= _MAX_SEPARATE else 1
        return self._descend(point * d, max_variance, _OCTAVE * (1 + d // 6), _SCOUTING_ROWS)

    def _descend(self, point: Point, max_variance: float, stride: int, n_held: int) -> Point:
        error = partial(self._error, max_variance=max_variance, n_held=n_held)
        limits = [(self._narrowest, _WIDEST + _OCTAVE)] * len(point)
        axes = self._axes if len(point) > 1 else None
        return descend(error, point, limits, stride, 1e-5 * min(len(point), 6) ** 3, axes)

    def _at(self, point: Point, max_variance: float) -> LocalLinear:
        bandwidths = np.maximum(self._spreads * 2.0 ** (np.array(point) / _OCTAVE), self._floors)
        return replace(self._fit, bandwidths=bandwidths, max_variance=max_variance * self._handover)

    def _error(self, point: Point, max_variance: float, n_held: int = _SCOUTING_ROWS) -> float:
        """The weighted squared error at `n_held` evenly spaced rows."""
        fit, table, n = self._at(point, max_variance), self._table, len(self._table)
        held = np.linspace(0, n - 1, min(n, n_held)).round().astype(int)
        key = (*fit.bandwidths, max_variance, len(held))
        if key not in self._errors:
            self._tick()
            fitted = fit.average(fit.X[held], table, (self._groups[held], self._groups))
            squares = np.sum((fitted - table[held]) ** 2, axis=1)
            # Rounding alone must not choose a narrow window where the response is exactly linear.
            self._errors[key] = fit.sample_weight[held] @ squares + 1e-15 * np.vdot(table, table)
        return self._errors[key]


def _floors(fit: LocalLinear) -> np.ndarray:
    """The narrowest sensible bandwidths: leaving out one of many tied rows cannot reveal gaps."""
    gaps = [np.median(np.diff(np.unique(column))) for column in fit.X.T[: len(fit.bandwidths)]]
    return np.array(gaps) * (0.3 if fit.kernel == "gaussian" else 1.01)


def _sample(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A sorted sample of the rows: of whole groups if they are many, to be a study of like kind."""
    if len(groups) <= _SAMPLE_ROWS:
        return np.arange(len(groups))
    rows = rng.permutation(len(groups))
    if len(groups) / (groups.max() + 1) < _SAMPLE_ROWS / 50:
        first_seen = np.unique(groups[rows], return_index=True)[1]
        rows = rows[np.argsort(first_seen[groups[rows]], kind="stable")]
    return np.sort(rows[:_SAMPLE_ROWS])


def _few_coordinates(table: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Fewer columns with almost the same squared distances between rows."""
    if min(table.shape) > _MAX_COORDINATES:
        table = table @ rng.standard_normal((table.shape[1], _MAX_COORDINATES))
    table = table - table.mean(axis=0)
    if table.shape[1] <= 8:
        return table
    coordinates = PrincipalCoordinates.of(table, standardise=False)
    remaining = np.cumsum(coordinates.variances[::-1])[::-1]
    return coordinates(table)[:, remaining > 1e-6 * coordinates.variances.sum()]
