"""The second tier: a space that is a convex set in some Euclidean coordinates."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from lowfold.numerics.parallel import map_rows, row_chunks
from lowfold.spaces.base import Averager, Means, Space


class EmbeddedSpace(Space):
    """A flat space. Subclass it with `point_ndim`, `embed`, `restore` and, as needed, `validate`.

    Its weighted mean is a weighted average of coordinates, projected back onto the space.
    """

    @abstractmethod
    def embed(self, points: np.ndarray) -> np.ndarray:
        """A stack of arrays whose Euclidean distances are those of the validated points."""

    @abstractmethod
    def restore(self, coordinates: np.ndarray) -> np.ndarray:
        """The points whose embeddings are nearest to a stack of `coordinates`."""

    def metric(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        a, b = (a, b) if len(a) >= len(b) else (b, a)
        single = self.embed(b) if len(b) == 1 else None

        def of(rows: slice) -> np.ndarray:
            gaps = self.embed(a[rows]) - (self.embed(b[rows]) if single is None else single)
            return np.linalg.norm(gaps.reshape(len(gaps), -1), axis=1)

        return np.concatenate([of(rows) for rows in row_chunks(len(a), a[0].size)])

    @property
    def projects_exactly(self) -> bool:
        """False if `restore` may give a valid point that is not the nearest."""
        return True

    def restored(self, averages: np.ndarray, noun: str) -> Means:
        """The means with these average coordinates, unless one is too large to represent."""

        def restore(chunk: np.ndarray) -> np.ndarray:
            with np.errstate(over="ignore", invalid="ignore"):
                return self.restore(chunk)

        points = map_rows(restore, averages)
        if not (finite := np.isfinite(points).reshape(len(points), -1).all(axis=1)).all():
            raise ValueError(
                f"The mean for {noun} {finite.argmin()} overflows, being far beyond the data. "
                "Check its values and their units."
            )
        return Means.exact(points)

    def averager(self, points: np.ndarray) -> Averager:
        return _ProjectedAverage(self, map_rows(self.embed, points))

    def coordinates(self, points: np.ndarray) -> np.ndarray:
        return map_rows(self.embed, points).reshape(len(points), -1)


@dataclass(frozen=True)
class _ProjectedAverage:
    space: EmbeddedSpace
    embedded: np.ndarray

    def __call__(self, weights: np.ndarray) -> Means:
        return self.space.restored(np.tensordot(weights, self.embedded, axes=1), "row of weights")
