"""The Gaussian family."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
from scipy import stats

from lowfold.variational.engine.family import (
    Family,
    Natural,
    above,
    cholesky,
    each,
    inverse,
    log_determinant,
)

LOG_TWO_PI = np.log(2 * np.pi)


@dataclass(frozen=True, eq=False)
class Gaussian(Family):
    """Gaussian vectors, with T(x) = (x, xxᵀ) and η = (Λm, −Λ/2) for the precision Λ.

    Parameters
    ----------
    mean : array of shape (..., d)
        A number stands for a vector of length 1, so a batch of g scalars has shape (g, 1).
    covariance : array of shape (..., d, d)
        A number stands for that multiple of the identity.

    Examples
    --------
    >>> float(Gaussian(1, 4).to_scipy().std())
    2.0
    """

    mean: Any
    covariance: Any

    def __post_init__(self) -> None:
        mean = np.atleast_1d(above("mean", self.mean, -np.inf))
        d = mean.shape[-1]
        covariance = np.asarray(self.covariance, dtype=np.float64)
        if covariance.ndim == 0:
            covariance = covariance * np.eye(d)
        if covariance.shape[-2:] != (d, d):
            raise ValueError(
                f"covariance has shape {covariance.shape}. For a mean of length {d} give a "
                f"number, or matrices of shape ({d}, {d})."
            )
        batch = np.broadcast_shapes(mean.shape[:-1], covariance.shape[:-2])
        self._store(
            mean=np.broadcast_to(mean, (*batch, d)),
            covariance=np.broadcast_to(covariance, (*batch, d, d)),
        )
        _ = self.root  # refuses an invalid covariance now, not at its first use

    @classmethod
    def from_natural(cls, *natural: Any) -> Self:
        covariance = inverse("A Gaussian's precision", -2 * natural[1])
        return cls(times(covariance, natural[0]), covariance)

    @cached_property
    def root(self) -> np.ndarray:
        """The lower Cholesky factor of the covariance."""
        return cholesky("covariance", self.covariance)

    @cached_property
    def precision(self) -> np.ndarray:
        return inverse("covariance", self.covariance)

    @property
    def variance(self) -> np.ndarray:
        """The variance of each entry, in the shape of `mean`."""
        return np.linalg.diagonal(self.covariance)

    @property
    def natural(self) -> Natural:
        return times(self.precision, self.mean), -self.precision / 2

    @property
    def statistics(self) -> Natural:
        return self.mean, self.covariance + self.mean[..., None] * self.mean[..., None, :]

    def log_normaliser(self) -> np.ndarray:
        d = self.mean.shape[-1]
        return self.entropy() + (np.vecdot(self.mean, self.natural[0]) - d) / 2

    def entropy(self) -> np.ndarray:
        return (self.mean.shape[-1] * (1 + LOG_TWO_PI) + log_determinant(self.root)) / 2

    def kl(self, other: Self) -> np.ndarray:
        # Centred, since natural parameters lose the digits of a mean that is far from zero.
        gap = self.mean - other.mean
        trace = np.sum(other.precision * self.covariance, axis=(-2, -1))
        squares = trace + np.vecdot(gap, times(other.precision, gap)) - gap.shape[-1]
        return squares / 2 + other.entropy() - self.entropy()

    def to_scipy(self) -> Any:
        if self.mean.shape[-1] == 1:
            return stats.norm(self.mean[..., 0], self.root[..., 0, 0])

        def make(mean: np.ndarray, root: np.ndarray) -> Any:
            return stats.multivariate_normal(mean, stats.Covariance.from_cholesky(root))

        return each(make, self.mean.ndim - 1, self.mean, self.root)

    def whiten(self, direction: Natural) -> Natural:
        linear, quadratic = direction
        slope = linear + 2 * times(quadratic, self.mean)
        return times(self.root.mT, slope), np.sqrt(2) * self.root.mT @ quadratic @ self.root

    def tilt(self, weights: np.ndarray) -> Natural:
        return weights, np.zeros(self.covariance.shape)


def times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Each matrix of a batch times its vector."""
    return (matrices @ vectors[..., None])[..., 0]


@cache
def hermite_rule(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The Gauss–Hermite nodes and weights for the standard normal distribution."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, weights / weights.sum()
