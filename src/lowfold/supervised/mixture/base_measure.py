"""The Gaussian from which the mixture's atoms are drawn, whose place and scale are unknown."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

# The prior's factor exp(−ridge · tr Ψ⁻¹ / 2) keeps Ψ from vanishing along a constant response.
_RIDGE = 0.01


@dataclass(frozen=True)
class BaseMeasure:
    """N(centre, Ψ) for Ψ = root · rootᵀ, which has one block for u and one for a continuous y.

    Whitening fixes the rows' total covariance, which says little of Ψ when a few clusters hold most
    rows. Taking Ψ = I then makes chance clusters too cheap, and the posterior too narrow. So the
    centre and each block have the prior that no affine change alters.
    """

    centre: np.ndarray
    root: np.ndarray
    inverse_root: np.ndarray

    @classmethod
    def standard(cls, size: int) -> "BaseMeasure":
        return cls(np.zeros(size), np.eye(size), np.eye(size))

    def rotated(self, rotation: np.ndarray) -> "BaseMeasure":
        """The same law for the coordinates w · rotation."""
        root, inverse = (rotation.T @ part @ rotation for part in (self.root, self.inverse_root))
        return BaseMeasure(self.centre @ rotation, root, inverse)

    def redrawn(
        self, atoms: np.ndarray, precision: np.ndarray, d: int, rng: np.random.Generator
    ) -> "BaseMeasure":
        """A Gibbs step on the centre and a Metropolis step on Ψ, given the occupied `atoms`."""
        count, size = atoms.shape
        centre = (atoms.sum(axis=0) + self.root @ rng.normal(0, math.sqrt(count), size)) / count
        gaps = atoms - centre
        scatter = gaps.T @ gaps + _RIDGE * np.eye(size)

        def energy(root: np.ndarray, inverse: np.ndarray) -> float:
            return np.vdot(inverse @ scatter, inverse) / 2 + np.vdot(precision @ root, root) / 4

        # Multiplying the root by exp(step) is a symmetric proposal under the invariant prior.
        step = rng.normal(0, 0.7 / (size * math.sqrt(count + size + 2)), (size, size))
        step[:d, d:] = step[d:, :d] = 0
        logs, axes, _ = lapack.dsyev(step + step.T)
        stretches = np.exp(logs)
        root = self.root @ (axes * stretches) @ axes.T
        inverse = (axes / stretches) @ axes.T @ self.inverse_root
        loss = energy(root, inverse) - energy(self.root, self.inverse_root)
        if loss + (count - size - 2) * logs.sum() < rng.exponential():
            return BaseMeasure(centre, root, inverse)
        return BaseMeasure(centre, self.root, self.inverse_root)
