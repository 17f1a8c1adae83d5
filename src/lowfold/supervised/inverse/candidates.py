"""Candidate matrices, whose leading eigenvectors span the directions.

Rows z are centred and whitened, so that they have q uncorrelated columns of unit variance.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lowfold.numerics.moments import Moments, moments
from lowfold.numerics.neighbours import nearest_rows
from lowfold.supervised.inverse.slices import slice_members


@dataclass(frozen=True)
class SliceMoments:
    """Each slice's share of the rows, its mean, and its covariance with divisor n_h."""

    shares: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    @classmethod
    def of(cls, z: np.ndarray, codes: np.ndarray) -> "SliceMoments":
        return cls.stack([moments(z[rows]) for rows in slice_members(codes)])

    @classmethod
    def stack(cls, parts: Sequence[Moments]) -> "SliceMoments":
        counts = np.array([part.weight for part in parts])
        means = np.stack([part.mean for part in parts])
        return cls(counts / counts.sum(), means, np.stack([part.covariance() for part in parts]))


def sir_candidate(slices: SliceMoments) -> np.ndarray:
    """Σ_h f_h m_h m_hᵀ, the covariance of the slice means (Li 1991)."""
    return slices.means.T * slices.shares @ slices.means


def save_candidate(slices: SliceMoments) -> np.ndarray:
    """Σ_h f_h (I − C_h)², from the slice covariances (Cook and Weisberg 1991)."""
    gaps = np.eye(slices.means.shape[1]) - slices.covariances
    return np.tensordot(slices.shares, gaps @ gaps, axes=1)


def localized_candidate(
    z: np.ndarray, codes: np.ndarray, n_neighbors: int, positions: np.ndarray | None = None
) -> np.ndarray:
    """The second moment of the mean of each row's nearest rows in its slice (Wu et al. 2010).

    Distances are taken between `positions`, by default the rows z themselves.
    """
    total = np.zeros((z.shape[1], z.shape[1]))
    for rows in slice_members(codes):
        places = (z if positions is None else positions)[rows]
        nearest = nearest_rows(places, places, min(n_neighbors, len(rows)))[0]
        means = sum(z[rows[column]] for column in nearest.T) / nearest.shape[1]
        total += means.T @ means
    return total / len(z)
