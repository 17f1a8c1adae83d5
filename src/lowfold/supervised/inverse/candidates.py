"""Candidate matrices, whose leading eigenvectors span the directions.

Rows z are centred and whitened, so that they have q uncorrelated columns of unit variance, or of
less where the whitening was shrunk.
"""

from collections.abc import Iterable
from functools import reduce
from operator import add

import numpy as np

from lowfold.memory import require_room
from lowfold.numerics.neighbours import nearest_rows, squared_distances
from lowfold.numerics.parallel import row_chunks, thread_map
from lowfold.supervised.inverse.slices import SliceMeans, SliceMoments, slice_members

# Neighbours are sought among at most this many rows, which makes the cost linear in n.
_BLOCK_ROWS = 2000


def average(candidates: Iterable[np.ndarray]) -> np.ndarray:
    """The mean of the candidate matrices of several responses, taken one at a time."""
    matrices = iter(candidates)
    total, count = next(matrices), 1
    for matrix in matrices:
        total, count = total + matrix, count + 1
    return total / count


def sir_candidate(slices: SliceMeans) -> np.ndarray:
    """Σ_h f_h m_h m_hᵀ, the covariance of the slice means (Li 1991)."""
    return slices.between()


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
