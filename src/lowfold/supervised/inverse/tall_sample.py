"""A sample whose sums are passes over a tall table, in memory or in partitions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.parallel import row_chunks, thread_map
from lowfold.numerics.sampling import generator
from lowfold.preprocessing.shuffle import Shuffle
from lowfold.supervised.inverse.candidates import SliceMoments
from lowfold.supervised.inverse.sample import Adder, RowSizes, RowSums, Sample
from lowfold.supervised.inverse.slicing import Slicing
from lowfold.supervised.inverse.survey import Survey
from lowfold.supervised.inverse.targets import Centring, Targets


@dataclass(frozen=True, kw_only=True)
class TallSample(Sample):
    """Sums are passes over a surveyed table, which holds the random rows in `order`.

    The survey's own sums are those within the slices of `surveyed`, or else `joint_moments`.
    """

    survey: Survey
    surveyed: Slicing | None
    order: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return self.survey.n_distinct, len(self.coordinates.variances)

    def slicing(self, n_slices: int) -> Slicing:
        if self.surveyed is not None and self.surveyed.n_slices == n_slices:
            return self.surveyed
        return super().slicing(n_slices)

    def slice_moments(self, slicing: Slicing) -> list[SliceMoments]:
        mean, axes = self.coordinates.mean, self.coordinates.axes / self.coordinates.scale[:, None]
        found = map(SliceMoments.stack, self._within(slicing, Slicing.moments))
        return [SliceMoments(s.shares, s.means - mean, s.covariances).along(axes) for s in found]

    def cross(self, centring: Centring) -> np.ndarray:
        coordinates, p = self.coordinates, len(self.coordinates.mean)
        return (self.survey.sums.covariance()[p:, :p] / coordinates.scale @ coordinates.axes).T

    def sum(self, function: RowSums, *, distinct: bool = False) -> tuple[Any, ...]:
        mask = self.survey.is_distinct if distinct else None
        visit = partial(_in_coordinates, function, self.coordinates)
        return self.survey.table.sum(visit, *([] if mask is None else [mask]))

    def sum_and_adder(
        self, function: RowSums, sizes: RowSizes, *, distinct: bool = False
    ) -> tuple[tuple[Any, ...], Adder]:
        """The pass also keeps the largest rows, about as many as were drawn.

        Later sums are exact over those, which heavy tails would make the most of. The drawn rows
        stand for the rest, in proportion to their total size.
        """
        z, targets = self.drawn(len(self.order))
        drawn = sizes(z, targets.columns)
        # The margin keeps rounding from putting a row on both sides.
        limit = np.quantile(drawn, 1 - len(z) / self.shape[0]) * (1 + 1e-6)
        visit = partial(_with_largest, function, sizes, limit)
        largest, rest, *sums = self.sum(visit, distinct=distinct)
        is_small = drawn <= limit

        def add_up(later: RowSums) -> tuple[Any, ...]:
            exact = later(*map(np.concatenate, zip(*largest, strict=True)))
            sampled = later(z[is_small], targets.columns[is_small])
            ratio = rest / (drawn[is_small].sum() or 1)
            return tuple(a + ratio * b for a, b in zip(exact, sampled, strict=True))

        return tuple(sums), add_up

    def drawn(self, count: int) -> tuple[np.ndarray, Targets]:
        order = self.order
        if self.has_copies:
            key = self.targets.take(order).key()
            order = order[np.sort(Shuffle.of(self.survey.held(order), key, generator(0)).distinct)]
        return self.coordinates(self.survey.held(order[:count])), self.targets.take(order[:count])

    def _within(self, slicing: Slicing, sums: Callable[..., Any]) -> tuple[Any, ...]:
        if slicing is self.surveyed:
            return self.survey.sums
        return self.survey.table.sum(partial(sums, slicing))


def _with_largest(
    function: RowSums, sizes: RowSizes, limit: float, z: np.ndarray, Y: np.ndarray
) -> tuple[Any, ...]:
    """The rows whose size is above `limit`, the total size of the others, and the sums of all."""
    found = sizes(z, Y)
    is_large = found > limit
    return [(z[is_large], Y[is_large])], found[~is_large].sum(), *function(z, Y)


def _in_coordinates(
    function: RowSums,
    coordinates: PrincipalCoordinates,
    X: np.ndarray,
    Y: np.ndarray,
    mask: np.ndarray | None = None,
) -> tuple[Any, ...] | None:
    if mask is not None:
        X, Y = X[mask], Y[mask]
    if not len(X):
        return None
    chunks = row_chunks(len(X), X.shape[1], min_rows=2048)
    parts = thread_map(lambda rows: function(coordinates(X[rows]), Y[rows]), chunks)
    return reduce(lambda a, b: tuple(map(add, a, b)), parts)
