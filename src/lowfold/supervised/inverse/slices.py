"""Slices of a response, and the moments of X within them, which add across sets of rows.

Slices depend on the values of y alone, and never split ties.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import add

import numpy as np
from scipy.sparse import csc_array

from lowfold.numerics.moments import Moments, moments
from lowfold.numerics.parallel import row_chunks, thread_map
from lowfold.preprocessing.target import Target
from lowfold.validation import TargetType


def slices_of(target: Target, n_slices: int) -> list[np.ndarray]:
    """The `slice_codes` of each column."""
    return [slice_codes(column, target.kind, n_slices) for column in target.columns.T]


def slice_codes(values: np.ndarray, kind: TargetType, n_slices: int) -> np.ndarray:
    """Each row's slice, numbered from 0 in the order of `values`, with none empty.

    Every class is a slice. Numbers are cut at their `slice_edges`.
    """
    return np.searchsorted(_edges(values, kind, n_slices), values)


def _edges(values: np.ndarray, kind: TargetType, n_slices: int) -> np.ndarray:
    """The edges from which `slice_codes` counts."""
    return np.unique(values)[:-1] if kind == "classes" else slice_edges(values, n_slices)


def slice_edges(values: np.ndarray, n_slices: int) -> np.ndarray:
    """The largest value in each slice but the last, for about `n_slices` slices of even size.

    With at most `n_slices` distinct values, each is a slice. Otherwise a slice takes the next
    ⌊n / n_slices⌋ rows and whatever ties with the last of them (Weisberg 2002). A value that fills
    a slice by itself gets its own, so that it cannot swallow the rows just below it.
    """
    ordered = np.sort(values)
    n = len(ordered)
    is_last = ordered[1:] != ordered[:-1]
    if np.count_nonzero(is_last) < n_slices:
        return ordered[:-1][is_last]
    size = n // n_slices
    reach = max(size, 2) - 1
    heavy = np.unique(ordered[reach:][ordered[reach:] == ordered[:-reach]])
    bounds = [np.searchsorted(ordered, heavy, side) for side in ("left", "right")]
    ends = []
    for end, stop in pairwise(np.unique(np.concatenate([[0, n], *bounds]))):
        while end < stop:
            end = np.searchsorted(ordered, ordered[min(end + size, stop) - 1], "right")
            if 2 * (stop - end) < size:  # a remnant would be mostly noise
                end = stop
            ends.append(end)
    return ordered[np.array(ends[:-1], int) - 1]


def slice_members(codes: np.ndarray, n_slices: int = 0) -> list[np.ndarray]:
    """The rows in each slice, in their given order, for at least `n_slices` slices."""
    counts = np.bincount(codes, minlength=n_slices)
    # Short integers are sorted by radix, in linear time.
    order = np.argsort(codes.astype(np.min_scalar_type(len(counts))), kind="stable")
    return np.split(order, np.cumsum(counts)[:-1])


@dataclass(frozen=True)
class SliceMeans:
    """Each slice's share of the rows, and its mean."""

    shares: np.ndarray
    means: np.ndarray

    @staticmethod
    def about(X: np.ndarray, codes: np.ndarray, centre: np.ndarray) -> "SliceMeans":
        """The means measured from `centre`, in one pass that never copies `X` whole."""
        return SliceSums.of(X, codes, codes.max() + 1, centre).means(centre)

    def between(self) -> np.ndarray:
        """The between-slice covariance, for means that are measured from their own mean."""
        return self.means.T * self.shares @ self.means


@dataclass(frozen=True)
class SliceSums:
    """Each slice's count of rows, and their sum measured from `centre`. These add across rows."""

    centre: np.ndarray
    counts: np.ndarray
    sums: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, codes: np.ndarray, n_slices: int, centre: np.ndarray) -> "SliceSums":
        def sums(rows: slice) -> np.ndarray:
            n = rows.stop - rows.start
            members = csc_array((np.ones(n), codes[rows], np.arange(n + 1)), (n_slices, n))
            return members @ (X[rows] - centre)

        total = reduce(add, thread_map(sums, row_chunks(len(X), X.shape[1], n_slices)))
        return cls(centre, np.bincount(codes, minlength=n_slices), total)

    def __add__(self, other: "SliceSums") -> "SliceSums":
        moved = other.sums + np.outer(other.counts, other.centre - self.centre)
        return SliceSums(self.centre, self.counts + other.counts, self.sums + moved)

    def means(self, centre: np.ndarray) -> SliceMeans:
        means = self.sums / self.counts[:, None] + (self.centre - centre)
        return SliceMeans(self.counts / self.counts.sum(), means)


@dataclass(frozen=True)
class SliceMoments(SliceMeans):
    """Each slice's share of the rows, its mean, and its covariance with divisor n_h."""

    covariances: np.ndarray

    @classmethod
    def of(cls, z: np.ndarray, codes: np.ndarray) -> "SliceMoments":
        return cls.stack([moments(z[rows]) for rows in slice_members(codes)])

    @classmethod
    def stack(cls, parts: Sequence[Moments]) -> "SliceMoments":
        counts = np.array([part.weight for part in parts])
        means = np.stack([part.mean for part in parts])
        return cls(counts / counts.sum(), means, np.stack([part.covariance() for part in parts]))

    def scaled(self, factors: np.ndarray) -> "SliceMoments":
        """The moments after each column is multiplied by its factor."""
        products = np.outer(factors, factors)
        return SliceMoments(self.shares, self.means * factors, self.covariances * products)

    def along(self, axes: np.ndarray) -> "SliceMoments":
        """The moments after the rows are multiplied by `axes`."""
        return SliceMoments(self.shares, self.means @ axes, axes.T @ self.covariances @ axes)

    def differences(self) -> np.ndarray:
        """The covariance of all the rows less that of each slice: I − C_h, without shrinkage."""
        overall = np.tensordot(self.shares, self.covariances, axes=1) + self.between()
        return overall - self.covariances


@dataclass(frozen=True, eq=False)
class Slicing:
    """The `edges` of about `n_slices` slices of each response column, and the sums within them."""

    n_slices: int
    edges: list[np.ndarray]

    @classmethod
    def of(cls, target: Target, n_slices: int) -> "Slicing":
        return cls(n_slices, [_edges(column, target.kind, n_slices) for column in target.columns.T])

    @property
    def n_contrasts(self) -> int:
        return sum(map(len, self.edges))

    def codes(self, Y: np.ndarray) -> list[np.ndarray]:
        return list(map(np.searchsorted, self.edges, Y.T))

    def sums(self, X: np.ndarray, Y: np.ndarray) -> tuple[SliceSums, ...]:
        centre = X[::64].mean(axis=0, dtype=np.float64)
        columns = zip(self.codes(Y), self.edges, strict=True)
        return tuple(SliceSums.of(X, codes, len(edges) + 1, centre) for codes, edges in columns)

    def moments(self, X: np.ndarray, Y: np.ndarray) -> tuple[tuple[Moments | None, ...], ...]:
        """None for a slice that has none of these rows."""
        columns = zip(self.codes(Y), self.edges, strict=True)
        members = (slice_members(codes, len(edges) + 1) for codes, edges in columns)
        return tuple(
            tuple(moments(X[rows]) if len(rows) else None for rows in slices) for slices in members
        )
