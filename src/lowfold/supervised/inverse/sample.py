"""What a method sees of its training rows."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.sampling import Shuffle
from lowfold.supervised.inverse.targets import Targets


@dataclass(frozen=True)
class Sample:
    """Rows with their principal coordinates and their response.

    Without a `shuffle` the rows are taken to be distinct, and their order to be random or of no
    consequence.
    """

    X: np.ndarray
    coordinates: PrincipalCoordinates
    targets: Targets
    is_shrunk: bool = False
    shuffle: Shuffle | None = None
    _slices: dict[int, list[np.ndarray]] = field(default_factory=dict, init=False)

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
    def distinct(self) -> np.ndarray | slice:
        """The distinct observations, in a random order."""
        return slice(None) if self.shuffle is None else self.shuffle.distinct

    def slices(self, n_slices: int) -> list[np.ndarray]:
        """`Targets.slices`, which sorts the response only the first time."""
        if n_slices not in self._slices:
            self._slices[n_slices] = self.targets.slices(n_slices)
        return self._slices[n_slices]

    def shuffled(self) -> tuple[np.ndarray, Targets]:
        """The coordinates and the response, in an order that the given one does not affect."""
        if self.shuffle is None:
            return self.rows, self.targets
        return self.coordinates(self.X, self.shuffle.order), self.targets.take(self.shuffle.order)
