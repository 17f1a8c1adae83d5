"""The training rows in principal coordinates, as a source of sums and of random draws."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import add
from typing import Any

import numpy as np

from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.parallel import row_chunks, thread_map
from lowfold.partitions import Partitions
from lowfold.preprocessing.outliers import Clipping
from lowfold.supervised.inverse.slices import SliceMeans, SliceMoments, Slicing
from lowfold.supervised.inverse.targets import ClusteredTarget
from lowfold.supervised.inverse.training import Survey, Table

# From the coordinates of some rows, and the columns of their response, to a tuple of sums.
RowSums = Callable[[np.ndarray, np.ndarray], tuple[Any, ...]]


@dataclass(frozen=True)
class Sample:
    """A surveyed table with its principal coordinates."""

    survey: Survey
    coordinates: PrincipalCoordinates
    is_shrunk: bool = False

    @classmethod
    def of_fold(cls, X: np.ndarray, targets: ClusteredTarget, is_shrunk: bool = False) -> "Sample":
        """For rows that are already scaled, winsorized, distinct and in a random order."""
        (n, p), table = X.shape, Table(Partitions.held(X), targets)
        survey = Survey(table, Clipping.none(p), X, np.arange(n), n, None)
        return cls(survey, PrincipalCoordinates.of(X, standardise=False), is_shrunk)

    @property
    def table(self) -> Table:
        return self.survey.table

    @property
    def targets(self) -> ClusteredTarget:
        return self.table.targets

    @property
    def shape(self) -> tuple[int, int]:
        """The number of distinct observations, and of directions in which they vary."""
        return self.survey.n_distinct, len(self.coordinates.variances)

    @property
    def has_duplicates(self) -> bool:
        return self.survey.is_distinct is not None

    @cached_property
    def rows(self) -> np.ndarray:
        """The coordinates of every row of a table that is not tall."""
        return self.coordinates(self.table.X.whole())

    def sum(self, function: RowSums, *, distinct: bool = False) -> tuple[Any, ...]:
        """Add up `function` over all the rows, or over one of each set of duplicates."""
        mask = self.survey.is_distinct if distinct else None
        if self.table.is_tall:
            return self.table.sum(partial(_in_coordinates, function, self.coordinates), mask)
        rows = slice(None) if mask is None else mask
        return function(self.rows[rows], self.targets.columns[rows])

    def drawn(self, count: int | None = None) -> tuple[np.ndarray, ClusteredTarget]:
        """The coordinates and the response of the rows that `Survey.drawn` gives."""
        return self._at(self.survey.drawn(count))

    def shuffled(self) -> tuple[np.ndarray, ClusteredTarget]:
        """The same for all the rows in the survey's order, duplicates included."""
        return self._at(self.survey.order)

    def slice_means(self, slicing: Slicing) -> list[SliceMeans]:
        """The coordinates' means in the slices of each response column."""
        coordinates = self.coordinates
        # Mapping the means rather than the rows saves a product as large as the covariance's.
        found = (sums.means(coordinates.mean) for sums in self.table.total(slicing.sums))
        return [SliceMeans(s.shares, s.means / coordinates.scale @ coordinates.axes) for s in found]

    def slice_moments(self, slicing: Slicing) -> list[SliceMoments]:
        """The coordinates' moments in the slices of each response column."""
        if not self.table.is_tall:  # there may be far fewer coordinates than columns
            return [SliceMoments.stack(parts) for parts in self.sum(slicing.moments)]
        mean, axes = self.coordinates.mean, self.coordinates.axes / self.coordinates.scale[:, None]
        found = map(SliceMoments.stack, self.table.total(slicing.moments))
        return [SliceMoments(s.shares, s.means - mean, s.covariances).along(axes) for s in found]

    def covariances(self) -> np.ndarray:
        """Those of the coordinates with the centred response."""
        if not self.table.is_tall:
            return self.rows.T @ self.targets.numbers() / len(self.rows)
        coordinates, p = self.coordinates, len(self.coordinates.mean)
        covariances = self.table.total(self.table.with_target()).covariance()[p:, :p]
        return (covariances / coordinates.scale @ coordinates.axes).T

    def _at(self, rows: np.ndarray) -> tuple[np.ndarray, ClusteredTarget]:
        return self.coordinates(self.survey.held, rows), self.targets.take(rows)


def _in_coordinates(
    function: RowSums,
    coordinates: PrincipalCoordinates,
    X: np.ndarray,
    Y: np.ndarray,
    mask: np.ndarray | None,
) -> tuple[Any, ...] | None:
    if mask is not None:
        X, Y = X[mask], Y[mask]
    if not len(X):
        return None
    chunks = row_chunks(len(X), X.shape[1], min_rows=2048)
    parts = thread_map(lambda rows: function(coordinates(X[rows]), Y[rows]), chunks)
    return reduce(lambda a, b: tuple(map(add, a, b)), parts)
