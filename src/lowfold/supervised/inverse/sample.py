"""What a method sees of its training rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.preprocessing.shuffle import Shuffle
from lowfold.supervised.inverse.candidates import SliceMeans, SliceMoments
from lowfold.supervised.inverse.slicing import Slicing
from lowfold.supervised.inverse.targets import Centring, Targets

# Held-out errors, and the tests for clustered rows, use at most this many rows.
VALIDATION_ROWS = 20_000

# From the coordinates of some rows, and the columns of their response, to a tuple of sums.
RowSums = Callable[[np.ndarray, np.ndarray], tuple[Any, ...]]
# From the same to a number for each row.
RowSizes = Callable[[np.ndarray, np.ndarray], np.ndarray]
# Adds up a function over a sample's rows.
Adder = Callable[[RowSums], tuple[Any, ...]]


@dataclass(frozen=True)
class Sample:
    """Rows with their principal coordinates and their response.

    Without a `shuffle` the rows are taken to be distinct, and their order to be random or of no
    consequence.
    """

    X: Any  # an array, except in a `TallSample`
    coordinates: PrincipalCoordinates
    targets: Targets
    is_shrunk: bool = False
    shuffle: Shuffle | None = None
    _kept: dict[Any, Any] = field(default_factory=dict, init=False)

    @cached_property
    def rows(self) -> np.ndarray:
        """The coordinates of every row."""
        return self.coordinates(self.X)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of distinct observations, and of directions in which they vary."""
        n = len(self.X) if self.shuffle is None else self.shuffle.n_distinct
        return n, len(self.coordinates.variances)

    @property
    def effective_size(self) -> float:
        """The effective sample size."""
        return self.targets.effective_size(self.shape[0])

    @property
    def has_copies(self) -> bool:
        return self.shape[0] < len(self.targets.columns)

    def kept(self, key: Any, make: Callable[[], Any]) -> Any:
        """The result of `make`, which is called only the first time that `key` is seen."""
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]

    def slicing(self, n_slices: int) -> Slicing:
        return self.kept(n_slices, lambda: Slicing.of(self.targets, n_slices))

    def slice_means(self, slicing: Slicing) -> list[SliceMeans]:
        """The coordinates' means in the slices of each response column."""
        coordinates = self.coordinates
        # Mapping the means rather than the rows saves a product as large as the covariance's.
        found = (sums.means(coordinates.mean) for sums in self._within(slicing, Slicing.sums))
        return [SliceMeans(s.shares, s.means / coordinates.scale @ coordinates.axes) for s in found]

    def slice_moments(self, slicing: Slicing) -> list[SliceMoments]:
        """The coordinates' moments in the slices of each response column."""
        return [SliceMoments.stack(parts) for parts in self.sum(slicing.moments)]

    def cross(self, centring: Centring) -> np.ndarray:
        """The covariances of the coordinates with the centred response."""
        return self.rows.T @ centring(self.targets.columns) / len(self.X)

    def sum(self, function: RowSums, *, distinct: bool = False) -> tuple[Any, ...]:
        """Add up `function` over all the rows, or over one of each set of duplicates."""
        if distinct and self.shuffle is not None and self.has_copies:
            rows = self.shuffle.distinct
            return function(self.rows[rows], self.targets.columns[rows])
        return function(self.rows, self.targets.columns)

    def sum_and_adder(
        self, function: RowSums, sizes: RowSizes, *, distinct: bool = False
    ) -> tuple[tuple[Any, ...], Adder]:
        """The `sum`, and a way to take later ones whose terms grow as `sizes`, with no new pass."""
        add_up = partial(self.sum, distinct=distinct)
        return add_up(function), add_up

    def drawn(self, count: int) -> tuple[np.ndarray, Targets]:
        """The coordinates and the response of up to `count` distinct rows, in a random order."""
        order = (np.arange(len(self.X)) if self.shuffle is None else self.shuffle.distinct)[:count]
        return self.coordinates(self.X, order), self.targets.take(order)

    def shuffled(self) -> tuple[np.ndarray, Targets]:
        """The coordinates and the response, in an order that the given one does not affect."""
        if self.shuffle is None:
            return self.rows, self.targets
        return self.coordinates(self.X, self.shuffle.order), self.targets.take(self.shuffle.order)

    def _within(self, slicing: Slicing, sums: Callable[..., Any]) -> tuple[Any, ...]:
        """A method of `slicing`, added up for the columns of X in place of the coordinates."""
        return sums(slicing, self.X, self.targets.columns)
