"""Choose bandwidths by leave-one-out error, which in flat coordinates needs no refitting."""

from dataclasses import replace
from functools import cache

import numpy as np

from lowfold.frechet.local_weights import EmptyWindowError, LocalLinear
from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.iteration import progress
from lowfold.numerics.lattice import Point, descend
from lowfold.numerics.moments import moments
from lowfold.numerics.sampling import Shuffle
from lowfold.spaces import Space

# The error costs the square of the rows, so it is measured on a sample of this many.
_SAMPLE_ROWS = 3000
_SCOUTING_ROWS = 400
_MAX_COORDINATES = 256
# More smooth columns than this share one bandwidth, in standard deviations.
_MAX_SEPARATE = 8
# Bandwidths are tried on a lattice with this many steps to each doubling, up to 8 SDs.
_OCTAVE, _WIDEST = 4, 12


def choose_bandwidths(
    fit: LocalLinear,
    space: Space,
    points: np.ndarray,
    groups: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """The bandwidths with the least error when each group is predicted from all the others.

    The error is measured before any projection, in the space's `coordinates`. A bandwidth found on
    a sample of the groups is narrowed for the rest at the usual rate, n^(−1 / (4 + d)).
    """
    d, floors = len(fit.bandwidths), _floors(fit)
    if 1 + np.diff(fit.X, axis=0).any(axis=1).sum() <= fit.X.shape[1] + 1:
        return np.full(d, np.inf)  # one plane already passes through every distinct row
    rows, scouts = _sample(fit.X, groups, rng)
    narrowing = (len(np.unique(groups[rows])) / (groups.max() + 1)) ** (1 / (4 + d))
    table, groups = _few_coordinates(space.coordinates(points[rows]), rng), groups[rows]
    fit = replace(fit, X=fit.X[rows], sample_weight=fit.sample_weight[rows])
    if len(np.unique(groups)) == len(groups):  # a copy of a row must be left out with it
        groups = Shuffle.of(fit.X, np.vecdot(table, rng.normal(size=table.shape[1])), rng).originals
    spreads = np.sqrt(moments(fit.X[:, :d], fit.sample_weight, diagonal=True).covariance())

    def bandwidths(point: Point) -> np.ndarray:
        return np.maximum(spreads * 2.0 ** (np.array(point) / _OCTAVE), floors)

    @cache
    def error_at(widths: tuple[float, ...], n_held: int) -> float:
        tick()
        held = scouts if n_held < len(rows) else slice(None)
        trial = replace(fit, bandwidths=np.array(widths))
        try:
            fitted = trial.average(fit.X[held], table, (groups[held], groups))
        except EmptyWindowError:
            return np.inf
        squares = np.sum((fitted - table[held]) ** 2, axis=1)
        # Rounding alone must not choose a narrow window where the response is exactly linear.
        return fit.sample_weight[held] @ squares + 1e-15 * np.vdot(table, table)

    def error(point: Point, n_held: int = len(scouts)) -> float:
        return error_at(tuple(bandwidths(point)), n_held)

    narrowest = int(_OCTAVE * (np.log2(2 / len(rows)) / d - 1))
    with progress("Choosing the bandwidth") as tick:
        point: Point = (_WIDEST,)
        for step in range(_WIDEST, narrowest - 1, -_OCTAVE):
            if error((step,)) < (1 - 1e-6) * error(point):
                point = (step,)
            elif error((step,)) > 1.3 * error(point):
                break
        point *= d if d <= _MAX_SEPARATE else 1
        limits = [(narrowest, _WIDEST + _OCTAVE)] * len(point)
        for stride in (_OCTAVE, _OCTAVE // 2):
            point = descend(error, point, limits, stride, rtol=1e-4)
        point = descend(lambda point: error(point, len(rows)), point, limits, rtol=1e-5 * d**3)
    return np.maximum(bandwidths(point) * narrowing, floors)


def _floors(fit: LocalLinear) -> np.ndarray:
    """The narrowest sensible bandwidths: leaving out one of many tied rows cannot reveal gaps."""
    gaps = [np.diff(np.unique(column)) for column in fit.X.T[: len(fit.bandwidths)]]
    if fit.kernel == "gaussian":
        return np.array([0.3 * np.median(gap) for gap in gaps])
    return np.array([1.01 * gap.max() for gap in gaps])


def _sample(
    X: np.ndarray, groups: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A sorted sample of the rows, and the positions in it of an evenly spaced few.

    Where groups are many the sample takes whole ones, to be a smaller study of the same kind.
    """
    rows = np.arange(len(X))
    if len(X) > _SAMPLE_ROWS:
        rows = rng.permutation(rows)
        if len(X) / (groups.max() + 1) < _SAMPLE_ROWS / 50:
            first_seen = np.unique(groups[rows], return_index=True)[1]
            rows = rows[np.argsort(first_seen[groups[rows]], kind="stable")]
        rows = np.sort(rows[:_SAMPLE_ROWS])
    return rows, np.unique(np.linspace(0, len(rows) - 1, _SCOUTING_ROWS).round().astype(int))


def _few_coordinates(table: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Fewer columns with almost the same squared distances between rows."""
    table = table - table.mean(axis=0)
    if min(table.shape) > _MAX_COORDINATES:
        table = table @ rng.standard_normal((table.shape[1], _MAX_COORDINATES))
    if table.shape[1] <= 8:
        return table
    coordinates = PrincipalCoordinates.of(table, standardise=False)
    remaining = np.cumsum(coordinates.variances[::-1])[::-1]
    return coordinates(table)[:, remaining > 1e-6 * coordinates.variances.sum()]
