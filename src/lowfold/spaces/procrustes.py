"""Orthogonal Procrustes alignment, for shapes, factors and bases that count only up to rotation."""

from collections.abc import Callable
from dataclasses import dataclass

from lowfold.arrays import namespace
from lowfold.numerics import Array
from lowfold.spaces.stacks import piled, quotient, transposed


@dataclass(frozen=True)
class Alignment:
    """Matrices B, each turned by the orthogonal R that brings B R nearest to its target A.

    Attributes
    ----------
    aligned : array
        The matrices B R.
    overlaps, axes : array
        The eigenvalues of the symmetric Aᵀ B R, and its eigenvectors in rows.
    """

    aligned: Array
    overlaps: Array
    axes: Array

    def turning(self, weights: Array) -> Callable[[Array], Array]:
        """The derivative of Σᵢ weights[j, i] aligned[j, i], as a function of target j's motion."""
        xp, axes = namespace(weights), self.axes
        stiffness = self.overlaps[..., :, None] + self.overlaps[..., None, :]
        firm = stiffness > 1e-14 * self.overlaps[..., :1, None]
        gains = quotient(weights[..., None, None], xp.where(firm, stiffness, 0.0))
        frames = piled(axes @ transposed(self.aligned))

        def derivative(motion: Array) -> Array:
            moment = axes @ transposed(xp.reshape(frames @ motion, axes.shape))
            return frames.mT @ piled((gains * (moment.mT - moment)) @ axes)

        return derivative


def horizontal_projector(bases: Array) -> Callable[[Array], Array]:
    """The projection onto the horizontal space: a motion of `bases` less its pure rotation."""
    each = bases[:, None, ...]
    vertical = align(each, each, reflect=True).turning(namespace(bases).ones_like(each[..., 0, 0]))
    return lambda motion: motion - vertical(motion)


def align(matrices: Array, targets: Array, *, reflect: bool) -> Alignment:
    """Solve the orthogonal Procrustes problem for stacks that broadcast."""
    xp = namespace(matrices)
    left, overlaps, axes = xp.linalg.svd(matrices.mT @ targets)
    if not reflect:
        signs = xp.sign(xp.linalg.det(left @ axes))
        left[..., -1] *= signs[..., None]
        overlaps[..., -1] *= signs
    return Alignment(matrices @ (left @ axes), overlaps, axes)
