"""The conjugate family of a Gaussian's mean and precision together."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import stats
from scipy.special import gammaln

from lowfold.state import saved
from lowfold.variational.engine import Family, Natural, Wishart
from lowfold.variational.engine.family import above, each, inverse, log_determinant
from lowfold.variational.engine.gaussian import LOG_TWO_PI, times


@saved("normal_wishart")
@dataclass(frozen=True, eq=False)
class NormalWishart(Family):
    """A Wishart precision Λ, and given it a mean μ ~ N(mean, (strength · Λ)⁻¹).

    The statistics are T = (log |Λ|, Λ, Λμ, μᵀΛμ). The entries of the variable, for SciPy and for
    linear response, are those of μ.

    Parameters
    ----------
    mean : array of shape (..., d)
    strength : array of shape (...)
        How many observations the mean is worth.
    precision : Wishart

    Examples
    --------
    >>> NormalWishart([0.0], 2, Wishart(4, [[0.25]])).mean_covariance
    array([[1.]])
    """

    mean: Any
    strength: Any
    precision: Wishart

    def __post_init__(self) -> None:
        mean, strength = above("mean", self.mean, -np.inf), above("strength", self.strength)
        df, scale = self.precision.df, self.precision.scale
        batch = np.broadcast_shapes(mean.shape[:-1], strength.shape, df.shape)
        if df.shape != batch:
            object.__setattr__(self, "precision", Wishart(np.broadcast_to(df, batch), scale))
        self._store(
            mean=np.broadcast_to(mean, (*batch, scale.shape[-1])),
            strength=np.broadcast_to(strength, batch),
        )

    @classmethod
    def from_natural(cls, *natural: Any) -> Self:
        on_log, on_precision, linear, on_square = natural
        strength = above("strength", -2 * on_square)
        mean = linear / strength[..., None]
        precision = Wishart.from_natural(on_log - 0.5, on_precision + _outer(linear, mean) / 2)
        return cls(mean, strength, precision)

    @cached_property
    def natural(self) -> Natural:  # type: ignore[override]
        on_log, on_precision = self.precision.natural
        linear = self.strength[..., None] * self.mean
        return (
            on_log + 0.5,
            on_precision - _outer(linear, self.mean) / 2,
            linear,
            -self.strength / 2,
        )

    @cached_property
    def statistics(self) -> Natural:  # type: ignore[override]
        pull = times(self.precision.mean, self.mean)
        square = np.vecdot(self.mean, pull) + self.mean.shape[-1] / self.strength
        return (*self.precision.statistics, pull, square)

    @cached_property
    def covariance(self) -> np.ndarray:
        """E[Λ]⁻¹, which estimates the covariance of the observations."""
        return inverse("precision", self.precision.mean)

    @property
    def t_df(self) -> np.ndarray:
        """The degrees of freedom of the Student t that μ follows, and a new observation too."""
        return self.precision.df - self.mean.shape[-1] + 1

    @property
    def mean_covariance(self) -> np.ndarray:
        """The covariance of μ."""
        spread = self.precision.df / above("t_df - 2", self.t_df - 2) / self.strength
        return spread[..., None, None] * self.covariance

    def log_normaliser(self) -> np.ndarray:
        volume = self.mean.shape[-1] * (LOG_TWO_PI - np.log(self.strength)) / 2
        return self.precision.log_normaliser() + volume

    def to_scipy(self) -> Any:
        spread = self.precision.df / self.t_df / self.strength
        shape = spread[..., None, None] * self.covariance
        return each(stats.multivariate_t, spread.ndim, self.mean, shape, self.t_df)

    def log_predictive(self, X: np.ndarray) -> np.ndarray:
        """The log density of each new row under each member of a flat batch: n × batch."""
        d, df, roots = X.shape[1], self.t_df, self._predictive_roots
        members = zip(self.mean, roots, strict=True)
        squares = np.transpose([np.square((X - mean) @ root).sum(axis=1) for mean, root in members])
        constant = gammaln((df + d) / 2) - gammaln(df / 2) - d * np.log(np.pi) / 2
        return constant + (log_determinant(roots) - (df + d) * np.log1p(squares)) / 2

    def draw_predictive(self, members: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A new row from each of the listed `members` of a flat batch."""
        draws = rng.normal(size=(len(members), self.mean.shape[-1]))
        draws /= np.sqrt(rng.chisquare(self.t_df[members]))[:, None]
        for k, root in enumerate(np.linalg.inv(self._predictive_roots)):
            draws[members == k] = self.mean[k] + draws[members == k] @ root
        return draws

    @property
    def _predictive_roots(self) -> np.ndarray:
        return self.precision.root / np.sqrt(1 + 1 / self.strength)[..., None, None]

    def whiten(self, direction: Natural) -> Natural:
        on_log, on_precision, linear, on_square = direction
        half_slope = linear + on_square[..., None] * self.mean
        slope = 2 * half_slope - linear
        return (
            *self.precision.whiten((on_log, on_precision + _outer(half_slope, self.mean))),
            times(self.precision.root.mT, slope)
            * np.sqrt(self.precision.df / self.strength)[..., None],
            on_square * np.sqrt(2 * self.mean.shape[-1]) / self.strength,
        )

    def tilt(self, weights: np.ndarray) -> Natural:
        linear, nothing = times(self.covariance, weights), np.zeros(self.strength.shape)
        return nothing, -_outer(linear, self.mean), linear, nothing

    def unexplained(self, weights: np.ndarray) -> np.ndarray:
        explained = self.covariance / self.strength[..., None, None]
        return times(self.mean_covariance - explained, weights)


def _outer(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The symmetric part of abᵀ."""
    product = a[..., None] * b[..., None, :]
    return (product + product.mT) / 2
