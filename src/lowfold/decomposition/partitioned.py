"""What principal components need of a table that is visited part by part."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from lowfold.arrays import beside
from lowfold.decomposition.centred import checked_moments, require_finite_squares
from lowfold.numerics.coordinates import MAX_SHORTER_SIDE
from lowfold.numerics.moments import Moments, moments
from lowfold.numerics.parallel import row_chunks, threads
from lowfold.partitions import Partitions, is_small, limits


@dataclass(frozen=True)
class Summed:
    """A table in parts, with the moments of all its rows."""

    parts: Partitions
    total: Moments

    @classmethod
    def of(cls, parts: Partitions) -> "Summed":
        if parts.is_held:  # it may be sparse, and has not been searched for NaN
            return cls(parts, checked_moments(parts.whole(), parts.names, diagonal=False))
        return cls(parts, _sum(parts, _part_moments))

    @property
    def shape(self) -> tuple[int, int]:
        return self.parts.shape

    @property
    def dtype(self) -> np.dtype:
        return self.parts.dtype

    def sum(self, function: Callable[[Any], Any]) -> Any:
        return _sum(self.parts, function)


def sums_or_rows(parts: Partitions, *, wants_rows: bool = False) -> Any:
    """The table as a `Summed`, or as one float matrix, which on a device stays there.

    It comes whole if it is in memory already, if it is too wide for p × p sums, or if it is small
    and the caller `wants_rows`.
    """
    if parts.is_held:
        return parts.whole()
    # A frame's length takes a pass, which may as well bring the moments if they are small.
    is_frame = parts.names is not None
    summed = Summed.of(parts) if is_frame and parts.n_columns <= limits.MAX_SMALL_COLUMNS else None
    n, p = parts.shape
    if p > min(n, MAX_SHORTER_SIDE) or (wants_rows and is_small(n, p)):
        return parts.whole()
    return summed or Summed.of(parts)


@dataclass
class CentredParts:
    """The matrix Z = (X − mean) · factor, for a table in parts."""

    table: Summed
    factor: np.ndarray
    _projected: tuple[np.ndarray, np.ndarray] | None = field(default=None, init=False)

    def gram_within(self, V: np.ndarray) -> np.ndarray:
        """VᵀZᵀZ V for orthonormal V, squared only after the product.

        Only the first call makes a pass, so later directions must lie in the span of the first.
        """
        if self._projected is None:
            project = partial(_projected_moments, self.table.total.mean, V * self.factor[:, None])
            self._projected = V.copy(), self.table.sum(project).scatter
        basis, gram = self._projected
        turn = basis.T @ V
        return turn.T @ gram @ turn


def _sum(parts: Partitions, function: Callable[[Any], Any]) -> Any:
    with threads() if parts.is_on_host else nullcontext():
        return parts.sum(function)


def _part_moments(part: Any) -> Moments:
    with np.errstate(invalid="ignore", over="ignore"):
        total = moments(part).on_host()
    require_finite_squares(total)
    return total


def _projected_moments(mean: np.ndarray, directions: np.ndarray, part: Any) -> Moments:
    mean, directions = beside(mean, part), beside(directions, part)
    chunks = row_chunks(part.shape[0], part.shape[1], min_rows=2048, like=part)
    each = (Moments.of((part[rows, :] - mean) @ directions) for rows in chunks)
    return sum(each, next(each)).on_host()
