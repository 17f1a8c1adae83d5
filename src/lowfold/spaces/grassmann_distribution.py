"""The matrix angular central Gaussian: the law of the span of independent Gaussian vectors."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from lowfold.memory import require_room
from lowfold.numerics.parallel import map_rows
from lowfold.spaces.affine_invariant import AffineInvariant
from lowfold.spaces.base import as_stack
from lowfold.spaces.grassmann import Grassmann
from lowfold.validation import check_positive


@dataclass(frozen=True, eq=False)
class GrassmannDistribution:
    """The span of d independent draws from N(0, Σ) in p dimensions.

    Relative to the uniform distribution, the span of X has the density
    det(Σ)^(−d/2) [det(XᵀX) / det(XᵀΣ⁻¹X)]^(p/2) (Chikuse, 1990). The scale of Σ is immaterial.

    Parameters
    ----------
    covariance : array of shape (p, p)
        The positive definite Σ. Draws gather about its leading eigenvectors.
    n_components : int
        The dimension d.

    Examples
    --------
    >>> lines = GrassmannDistribution(np.diag([4, 1]), 1)
    >>> lines.density([[[1], [0]], [[0], [1]]]).round(9)
    array([2. , 0.5])
    >>> lines.sample(5, random_state=0).shape
    (5, 2, 1)
    """

    covariance: Any
    n_components: int

    def log_density(self, bases: Any) -> Any:
        """The log density at one p × d basis, or at each of a stack."""
        space, factor = Grassmann(), self._factor()
        stack, shape = as_stack(space, bases)
        p, d = len(factor), self.n_components
        if stack.shape[1:] != (p, d):
            raise ValueError(f"The bases must have shape {(p, d)}, but have {stack.shape[1:]}.")

        def log_volumes(chunk: np.ndarray) -> np.ndarray:
            columns = space.lift(chunk).mT.reshape(-1, p).T
            whitened = solve_triangular(factor, columns, lower=True).T.reshape(-1, d, p).mT
            return np.log(np.linalg.svd(whitened, compute_uv=False)).sum(axis=1)

        logs = -d * np.log(factor.diagonal()).sum() - p * map_rows(log_volumes, stack)
        return logs.reshape(shape)[()]

    def density(self, bases: Any) -> Any:
        """The density at one p × d basis, or at each of a stack."""
        return np.exp(self.log_density(bases))

    def sample(self, n_samples: int, random_state: Any = None) -> np.ndarray:
        """Orthonormal bases of independent draws, of shape (n_samples, p, d)."""
        factor = self._factor()
        shape = (check_positive("n_samples", n_samples, whole=True), len(factor), self.n_components)
        require_room(16 * prod(shape), f"{n_samples:,} bases", "Draw fewer at a time.")
        noise = np.random.default_rng(random_state).normal(size=shape)
        return map_rows(lambda chunk: Grassmann().lift(factor @ chunk), noise)

    def _factor(self) -> np.ndarray:
        space = AffineInvariant()
        try:
            factor = space.lift(space.validate([self.covariance]))[0]
        except ValueError as error:
            raise ValueError(f"covariance must be a positive definite matrix. {error}") from None
        if check_positive("n_components", self.n_components, whole=True) > len(factor):
            raise ValueError(
                f"n_components must be at most the {len(factor)} rows of covariance, but got "
                f"{self.n_components}."
            )
        return factor
