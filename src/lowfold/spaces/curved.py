"""The third tier: a space with exponential and logarithm maps, whose means are searched for."""

import math
from abc import abstractmethod
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from lowfold.arrays import alike, beside, is_on_device, namespace, take, to_host
from lowfold.numerics import Array
from lowfold.numerics.parallel import (
    CHUNK_ENTRIES,
    map_rows,
    row_chunks,
    stack_chunks,
    thread_map,
    threads,
)
from lowfold.spaces.base import Averager, Means, Space, weiszfeld
from lowfold.spaces.multistart import Multistart
from lowfold.spaces.newton import Expansion, NewtonState, descend
from lowfold.spaces.stacks import (
    flattened,
    lengths,
    norms,
    quotient,
    scaled,
    together,
    weighted_only,
    weighted_sum,
)
from lowfold.state import saved

# Weights that together stay below this share of a row cannot move its mean measurably.
_NEGLIGIBLE = 1e-13
_ROUGH_MEAN_POINTS = 64
_MEDIAN_STARTS = 128


class CurvedSpace(Space):
    """A Riemannian manifold. Subclass it with `point_ndim`, `exp`, `log` and `validate`.

    Tangent vectors are arrays whose Euclidean inner product is the manifold's. Means are found by
    descent with a line search, until the gradient is 1e-10 of the sizes of its terms. The other
    methods are optional: `lift` and `lower` change the form in which points are worked on,
    `expand` can supply a Hessian for Newton steps, and `starts` a better first guess.

    In a space that `runs_on_devices`, the methods that take `Array` must take a device's arrays
    as well as NumPy's. `feasible`, `restarts`, `cut_distances` and `resolution` are given only
    NumPy's, and `shortlist` returns NumPy's.

    Attributes
    ----------
    cut_distance : float
        Where the curvature is positive, the distance at which geodesics stop being shortest.
        The search restarts when the points, or their weights, come near to spanning it.
    longest_step : float
        No step of the search is longer.
    roughness : float
        A bound on the third derivative of ½ d², if one is known. It lets the search stop sooner.

    Examples
    --------
    >>> class Ratios(CurvedSpace):
    ...     def exp(self, bases, tangents):
    ...         return bases * np.exp(tangents)
    ...     def log(self, bases, points):
    ...         return np.log(points / bases)
    >>> Ratios().mean([[1, 2], [4, 8]]).round(9)
    array([2., 4.])
    """

    cut_distance: ClassVar[float] = np.inf
    longest_step: ClassVar[float] = np.inf
    roughness: ClassVar[float] = np.inf

    @abstractmethod
    def exp(self, bases: Array, tangents: Array) -> Array:
        """Where the geodesics from lifted `bases` along `tangents` end, as lifted points."""

    @abstractmethod
    def log(self, bases: Array, points: Array) -> Array:
        """The tangents from lifted `bases` to lifted `points`. Their leading axes broadcast."""

    def lift(self, points: Array) -> Array:
        """Validated points in the form that `exp` and `log` take, such as matrices' factors."""
        return points

    def lower(self, lifted: Array, reference: Array) -> Array:
        """Undo `lift`. Where a point has many forms, give the nearest to the lifted `reference`."""
        return lifted

    def expand(self, bases: Array, points: Array, weights: Array) -> Expansion:
        """The cost near m `bases`, for one chunk of n `points` and their m × n `weights`."""
        tangents = self.log(bases[:, None, ...], points[None, ...])
        distances = norms(namespace(points).reshape(tangents, (*weights.shape, -1)))
        return Expansion(distances, weighted_sum(weights, tangents))

    def feasible(self, bases: np.ndarray, pull: np.ndarray) -> np.ndarray:
        """The part of each negative gradient that does not lead out through a boundary."""
        return pull

    def starts(self, points: Array, weights: Array) -> Array:
        """A lifted first guess for each row of `weights`. An average need not be a valid one."""
        return take(points, to_host(namespace(weights).argmax(weights, axis=1)))

    def restarts(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Lifted points from which to search again, given as many of the data's own."""
        # Geodesics through pairs of points are followed as far as they stay shortest.
        tangents = self.log(points, rng.permutation(points))
        spans = rng.uniform(-1, 1, len(points)) * self.cut_distance
        return self.exp(points, scaled(quotient(spans, lengths(tangents)), tangents))

    def cut_distances(self, bases: np.ndarray) -> np.ndarray:
        """The `cut_distance` at each lifted base, in a space where some places have less."""
        return np.full(len(bases), self.cut_distance)

    def shortlist(self, points: Array, weights: Array) -> np.ndarray | None:
        """Where all the local means can be listed, a k × m stack of the best for m rows."""
        return None

    def resolution(self, bases: np.ndarray) -> np.ndarray:
        """The rounding error of a distance from each lifted base."""
        rounding = 8 * np.finfo(float).eps
        nudged = lengths(self.log(bases, bases * (1 + rounding)))
        return np.maximum(nudged, rounding * np.minimum(lengths(bases), 1))

    def metric(self, a: Array, b: Array) -> Array:
        a, b = together(*((a, b) if a.shape[0] <= b.shape[0] else (b, a)))
        single = self.lift(a) if a.shape[0] == 1 else None

        def of(rows: slice) -> Array:
            bases = self.lift(a[rows, ...]) if single is None else single
            return lengths(self.log(bases, self.lift(b[rows, ...])))

        return namespace(b).concat(list(thread_map(of, stack_chunks(b), like=b)))

    def averager(self, points: Array) -> Averager:
        return _SearchedMean(self, map_rows(self.lift, points))

    def _search_median(self, points: Array, shares: np.ndarray, averager: Averager) -> Array:
        """Spread-out points have several local medians, so search from the best point too."""
        median = super()._search_median(points, shares, averager)
        distances = to_host(self.metric(median, points))
        if distances[shares > 0].max() <= self.cut_distance / 2:
            return median
        count = min(len(shares), _MEDIAN_STARTS)
        picks = np.argsort(distances)[np.linspace(0, len(shares) - 1, count).astype(int)]

        def cost(point: Array) -> float:
            return float(shares @ to_host(self.metric(point, points)))

        start = min((take(points, [i]) for i in picks), key=cost)
        return min(median, weiszfeld(self, points, shares, averager, start), key=cost)

    def coordinates(self, points: Array) -> Array:
        """The tangents to the validated points from the mean of a few of them."""
        few = to_host(self.lift(points[:: -(-points.shape[0] // _ROUGH_MEAN_POINTS), ...]))
        equal = np.full((1, len(few)), 1 / len(few))
        centre = beside(descend(self, self.starts(few, equal), few, equal).bases, points)
        return flattened(map_rows(lambda chunk: self.log(centre, self.lift(chunk)), points))


class CompactSpace(CurvedSpace):
    """A positively curved space whose `lift` normalises any array into one of its points."""

    longest_step = 1.0

    def restarts(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        # Noise breaks the data's symmetries, and much of it reaches the far side of the space.
        noise = rng.normal(size=points.shape) / np.sqrt(points[0].size)
        return self.lift(points + scaled(np.geomspace(0.1, 10, len(points)), noise))

    def median(self, points: Any, weights: Any = None) -> Any:
        # A median that is one of the points is given in the same form as any other.
        median = self.lift(super().median(points, weights)[None, ...])
        return self.lower(median, self.lift(self.validate(points)[:1, ...])[0, ...])[0, ...]


@saved("searched_mean")
@dataclass(frozen=True)
class _SearchedMean:
    space: CurvedSpace
    points: Array

    def __call__(self, weights: Array) -> Means:
        points, weights = self.points, alike(weights, self.points)
        xp, (m, n), size = namespace(points), weights.shape, math.prod(points.shape)
        weights = xp.where(xp.abs(weights) > _NEGLIGIBLE / n, weights, 0.0)
        use_threads = m * size > 4 * CHUNK_ENTRIES and not is_on_device(points)
        with threads() if use_threads else nullcontext():
            starts = to_host(self.space.starts(points, weights))
            batches = row_chunks(m, size, like=points)
            parts = thread_map(
                lambda rows: self._descend(starts[rows], weights[rows, :]), batches, like=points
            )
            search, unique = NewtonState.joined(list(parts)), np.ones(m, bool)
            if (restarted := self._needing_restarts(search)).size:
                search[restarted], unique[restarted] = self._multistart(take(weights, restarted))
        means = self.space.lower(beside(search.bases, points), points[0, ...])
        return Means(means, search.converged, unique)

    def _descend(self, starts: np.ndarray, weights: Array) -> NewtonState:
        weights, points = weighted_only(weights, self.points)
        return descend(self.space, starts, points, weights)

    def _needing_restarts(self, search: NewtonState) -> np.ndarray:
        """The rows whose points are spread widely enough to have a lower mean elsewhere."""
        limit = self.space.cut_distances(search.bases)
        spread = np.maximum(search.reach / 0.4, search.farthest / 0.7)
        return np.flatnonzero(((spread > limit) | ~search.converged) & np.isfinite(limit))

    @cached_property
    def _multistart(self) -> Multistart:
        return Multistart.of(self.space, self.points)
