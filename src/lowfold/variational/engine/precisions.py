"""The families of precisions and rates."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import stats
from scipy.special import digamma, gammaln, polygamma

from lowfold.state import saved
from lowfold.variational.engine.family import (
    Family,
    Natural,
    above,
    cholesky,
    each,
    inverse,
    log_determinant,
)


@dataclass(frozen=True, eq=False)
class Gamma(Family):
    """Positive numbers, with T(x) = (log x, x) and η = (shape − 1, −rate).

    Examples
    --------
    >>> float(Gamma(shape=3, rate=2).mean)
    1.5
    """

    shape: Any
    rate: Any

    def __post_init__(self) -> None:
        shape, rate = np.broadcast_arrays(above("shape", self.shape), above("rate", self.rate))
        self._store(shape=shape, rate=rate)

    @classmethod
    def from_natural(cls, *natural: Any) -> Self:
        return cls(natural[0] + 1, -natural[1])

    @cached_property
    def mean(self) -> np.ndarray:  # type: ignore[override]
        return self.shape / self.rate

    @cached_property
    def mean_log(self) -> np.ndarray:
        """E[log x]."""
        return digamma(self.shape) - np.log(self.rate)

    @property
    def natural(self) -> Natural:
        return self.shape - 1, -self.rate

    @property
    def statistics(self) -> Natural:
        return self.mean_log, self.mean

    def log_normaliser(self) -> np.ndarray:
        return gammaln(self.shape) - self.shape * np.log(self.rate)

    def to_scipy(self) -> Any:
        return stats.gamma(self.shape, scale=1 / self.rate)

    def whiten(self, direction: Natural) -> Natural:
        on_log, on_value = direction
        own = np.maximum(polygamma(1, self.shape) - 1 / self.shape, 0)
        return (on_log + on_value * self.mean) / np.sqrt(self.shape), on_log * np.sqrt(own)

    def tilt(self, weights: np.ndarray) -> Natural:
        return np.zeros_like(weights), weights


@saved("wishart")
@dataclass(frozen=True, eq=False)
class Wishart(Family):
    """Positive definite matrices, with T(X) = (log |X|, X) and η = ((df − d − 1)/2, −scale⁻¹/2).

    Parameters
    ----------
    df : array of shape (...)
        Degrees of freedom, above d − 1.
    scale : array of shape (..., d, d)

    Examples
    --------
    >>> Wishart(3, np.eye(2)).mean.diagonal()
    array([3., 3.])
    """

    df: Any
    scale: Any

    def __post_init__(self) -> None:
        scale = np.atleast_2d(np.asarray(self.scale, dtype=np.float64))
        df = above("df", self.df, scale.shape[-1] - 1)
        batch = np.broadcast_shapes(df.shape, scale.shape[:-2])
        self._store(
            df=np.broadcast_to(df, batch), scale=np.broadcast_to(scale, batch + scale.shape[-2:])
        )
        _ = self.root  # refuses an invalid scale now, not at its first use

    @classmethod
    def from_natural(cls, *natural: Any) -> Self:
        scale = inverse("A Wishart's inverse scale", -2 * natural[1])
        return cls(2 * natural[0] + scale.shape[-1] + 1, scale)

    @cached_property
    def root(self) -> np.ndarray:
        """The lower Cholesky factor of the scale."""
        return cholesky("scale", self.scale)

    @cached_property
    def mean(self) -> np.ndarray:  # type: ignore[override]
        return self.df[..., None, None] * self.scale

    @cached_property
    def mean_log_determinant(self) -> np.ndarray:
        """E[log |X|]."""
        return (digamma(self._half_dfs) + np.log(2)).sum(axis=-1) + log_determinant(self.root)

    @property
    def _half_dfs(self) -> np.ndarray:
        return (self.df[..., None] - np.arange(self.scale.shape[-1])) / 2

    @property
    def natural(self) -> Natural:
        return (self.df - self.scale.shape[-1] - 1) / 2, -inverse("scale", self.scale) / 2

    @property
    def statistics(self) -> Natural:
        return self.mean_log_determinant, self.mean

    def log_normaliser(self) -> np.ndarray:
        d = self.scale.shape[-1]
        volume = d * np.log(2) + log_determinant(self.root)
        gammas = gammaln(self._half_dfs).sum(axis=-1) + d * (d - 1) / 4 * np.log(np.pi)
        return self.df / 2 * volume + gammas

    def to_scipy(self) -> Any:
        return each(lambda df, S: stats.wishart(float(df), S), self.df.ndim, self.df, self.scale)

    def whiten(self, direction: Natural) -> Natural:
        on_log, on_value = direction
        d = self.scale.shape[-1]
        own = np.maximum(polygamma(1, self._half_dfs).sum(axis=-1) - 2 * d / self.df, 0)
        shared = self.root.mT @ on_value @ self.root + np.multiply.outer(
            on_log / self.df, np.eye(d)
        )
        return np.sqrt(2 * self.df)[..., None, None] * shared, on_log * np.sqrt(own)

    def tilt(self, weights: np.ndarray) -> Natural:
        return np.zeros(self.df.shape), (weights + weights.mT) / 2
