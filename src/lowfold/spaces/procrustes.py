"""Matrices that count only up to a rotation of their columns: shapes, factors and bases."""

from dataclasses import dataclass

import numpy as np

from lowfold.spaces.newton import quotient


@dataclass(frozen=True)
class Alignment:
    """Matrices B, each turned by the orthogonal R that brings B R nearest to its target A.

    Attributes
    ----------
    aligned : ndarray
        The matrices B R.
    overlaps, axes : ndarray
        The eigenvalues of the symmetric Aᵀ B R, and its eigenvectors in rows.
    """

    aligned: np.ndarray
    overlaps: np.ndarray
    axes: np.ndarray

    def turning(self, motion: np.ndarray) -> np.ndarray:
        """The derivative of `aligned` as the targets move by `motion`."""
        moment = self.axes @ (self.aligned.mT @ motion) @ self.axes.mT
        stiffness = self.overlaps[..., :, None] + self.overlaps[..., None, :]
        stiffness *= stiffness > 1e-14 * self.overlaps[..., :1, None]
        return self.aligned @ (self.axes.mT @ quotient(moment - moment.mT, stiffness) @ self.axes)

    def without_spin(self, motion: np.ndarray) -> np.ndarray:
        """For matrices aligned with themselves, `motion` less the part that only rotates them."""
        return motion - self.turning(motion)


def align(matrices: np.ndarray, targets: np.ndarray, *, reflect: bool) -> Alignment:
    """Solve the orthogonal Procrustes problem for stacks that broadcast."""
    left, overlaps, axes = np.linalg.svd(matrices.mT @ targets)
    if not reflect:
        signs = np.sign(np.linalg.det(left @ axes))
        left[..., -1] *= signs[..., None]
        overlaps[..., -1] *= signs
    return Alignment(matrices @ (left @ axes), overlaps, axes)
