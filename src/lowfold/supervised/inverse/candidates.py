"""Candidate matrices, whose leading eigenvectors span the directions.

Rows z are centred and whitened, so that they have q uncorrelated columns of unit variance, or of
less where the whitening was shrunk.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
from scipy.sparse import csc_array

from lowfold.memory import require_room
from lowfold.numerics.moments import Moments, moments
from lowfold.numerics.neighbours import nearest_rows, squared_distances
from lowfold.numerics.parallel import row_chunks, thread_map
from lowfold.supervised.inverse.slices import slice_members

# Neighbours are sought among at most this many rows, which makes the cost linear in n.
_BLOCK_ROWS = 2000


@dataclass(frozen=True)
class SliceMeans:
    """Each slice's share of the rows, and its mean."""

    shares: np.ndarray
    means: np.ndarray

    @staticmethod
    def about(X: np.ndarray, codes: np.ndarray, centre: np.ndarray) -> "SliceMeans":
        """The means measured from `centre`, in one pass that never copies `X` whole."""
        return SliceSums.of(X, codes, codes.max() + 1, centre).means(centre)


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
        overall = np.tensordot(self.shares, self.covariances, axes=1) + sir_candidate(self)
        return overall - self.covariances


def average(candidates: Iterable[np.ndarray]) -> np.ndarray:
    """The mean of the candidate matrices of several responses, taken one at a time."""
    matrices = iter(candidates)
    total, count = next(matrices), 1
    for matrix in matrices:
        total, count = total + matrix, count + 1
    return total / count


def sir_candidate(slices: SliceMeans) -> np.ndarray:
    """Σ_h f_h m_h m_hᵀ, the covariance of the slice means (Li 1991)."""
    return slices.means.T * slices.shares @ slices.means


def save_candidate(slices: SliceMoments) -> np.ndarray:
    """Σ_h f_h (I − C_h)², from the slice covariances (Cook and Weisberg 1991)."""
    differences = slices.differences()
    differences *= np.sqrt(slices.shares)[:, None, None]
    stacked = differences.reshape(-1, differences.shape[-1])
    return stacked.T @ stacked


def hessian_candidate(z: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """The mean of r z zᵀ for centred r, which for Gaussian z is its mean Hessian (Li 1992)."""
    chunks = row_chunks(len(z), z.shape[1], min_rows=2048)
    parts = thread_map(lambda rows: z[rows].T * residuals[rows] @ z[rows], chunks)
    return reduce(add, parts) / len(z)


def localized_candidate(
    z: np.ndarray,
    codes: np.ndarray,
    n_neighbors: int,
    positions: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> np.ndarray:
    """The second moment of the mean of each row's nearest rows in its slice (Wu et al. 2010).

    Distances are taken between `positions`, by default the rows z themselves. A slice of more than
    2,000 rows is dealt into blocks, and each is searched by itself. A row's neighbours are not of
    its own group, unless the slice has too few others.
    """
    total = np.zeros((z.shape[1], z.shape[1]))
    for members in slice_members(codes):
        n_blocks = -(-len(members) // max(_BLOCK_ROWS, n_neighbors))
        for rows in (members[block::n_blocks] for block in range(n_blocks)):
            places = (z if positions is None else positions)[rows]
            count = min(n_neighbors, len(rows))
            require_room(32 * count * len(rows), "The lists of neighbours", "Lower n_neighbors.")
            if groups is None:
                nearest = nearest_rows(places, places, count)[0]
            else:
                nearest = _nearest_in_other_groups(places, groups[rows], count)
            means = sum(z[rows[column]] for column in nearest.T) / nearest.shape[1]
            total += means.T @ means
    return total / len(z)


def _nearest_in_other_groups(places: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Each row itself, and its nearest neighbours from other groups."""
    distances = squared_distances(places, places)
    distances += (groups[:, None] == groups) * (distances.max() + 1)
    np.fill_diagonal(distances, -np.inf)
    return np.argpartition(distances, count - 1, axis=1)[:, :count]
