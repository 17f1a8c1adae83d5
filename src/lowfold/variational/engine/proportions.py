"""The families of probabilities and of the choices made with them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import stats
from scipy.special import digamma, entr, gammaln, polygamma, rel_entr, softmax

from lowfold.state import saved
from lowfold.variational.engine.family import Family, Natural, above, each


@saved("dirichlet")
@dataclass(frozen=True, eq=False)
class Dirichlet(Family):
    """Probability vectors along the last axis, with T(x) = (log x,) and η = (concentration − 1,).

    Examples
    --------
    >>> Dirichlet([1, 3]).mean
    array([0.25, 0.75])
    """

    concentration: Any

    def __post_init__(self) -> None:
        self._store(concentration=above("concentration", self.concentration))
        if self.concentration.ndim == 0:
            raise ValueError("concentration is one number. Give one for each category.")

    @classmethod
    def from_natural(cls, *natural: Any) -> Self:
        return cls(natural[0] + 1)

    @cached_property
    def _total(self) -> np.ndarray:
        return self.concentration.sum(axis=-1, keepdims=True)

    @cached_property
    def mean(self) -> np.ndarray:  # type: ignore[override]
        return self.concentration / self._total

    @cached_property
    def mean_log(self) -> np.ndarray:
        """E[log x]."""
        return digamma(self.concentration) - digamma(self._total)

    @property
    def natural(self) -> Natural:
        return (self.concentration - 1,)

    @property
    def statistics(self) -> Natural:
        return (self.mean_log,)

    def log_normaliser(self) -> np.ndarray:
        return gammaln(self.concentration).sum(axis=-1) - gammaln(self._total[..., 0])

    def to_scipy(self) -> Any:
        return each(stats.dirichlet, self.concentration.ndim - 1, self.concentration)

    def _fisher(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """s, w and 1 − |w|², where log x has covariance diag(s) (I − wwᵀ) diag(s)."""
        s = np.sqrt(polygamma(1, self.concentration))
        w = np.sqrt(polygamma(1, self._total)) / s
        return s, w, np.maximum(1 - _dot(w, w), np.finfo(float).eps)

    def whiten(self, direction: Natural) -> Natural:
        s, w, rest = self._fisher()
        scaled = s * direction[0]
        return (scaled - w * _dot(w, scaled) / (1 + np.sqrt(rest)),)

    def tilt(self, weights: np.ndarray) -> Natural:
        s, w, rest = self._fisher()
        scaled = self._with_logs(weights) / s
        return ((scaled + w * _dot(w, scaled) / rest) / s,)

    def unexplained(self, weights: np.ndarray) -> np.ndarray:
        (tilt,) = self.tilt(weights)
        whole = self.concentration * self._with_logs(weights) / (self._total + 1)
        return whole - (tilt - self.mean * tilt.sum(axis=-1, keepdims=True)) / self._total

    def _with_logs(self, weights: np.ndarray) -> np.ndarray:
        """The covariance of ``weights · x`` with log x."""
        return (weights - _dot(weights, self.mean)) / self._total


@dataclass(frozen=True, eq=False)
class Beta(Family):
    """Probabilities, with T(x) = (log x, log(1 − x)) and η = (a − 1, b − 1).

    Examples
    --------
    >>> float(Beta(1, 3).mean)
    0.25
    """

    a: Any
    b: Any

    def __post_init__(self) -> None:
        a, b = np.broadcast_arrays(above("a", self.a), above("b", self.b))
        self._store(a=a, b=b)

    @classmethod
    def from_natural(cls, *natural: Any) -> Self:
        return cls(natural[0] + 1, natural[1] + 1)

    @cached_property
    def _pair(self) -> Dirichlet:
        """The distribution of (x, 1 − x)."""
        return Dirichlet(np.stack([self.a, self.b], axis=-1))

    @cached_property
    def mean(self) -> np.ndarray:  # type: ignore[override]
        return self.a / (self.a + self.b)

    @property
    def natural(self) -> Natural:
        return self.a - 1, self.b - 1

    @property
    def statistics(self) -> Natural:
        return tuple(np.moveaxis(self._pair.mean_log, -1, 0))

    def log_normaliser(self) -> np.ndarray:
        return self._pair.log_normaliser()

    def to_scipy(self) -> Any:
        return stats.beta(self.a, self.b)

    def whiten(self, direction: Natural) -> Natural:
        return self._pair.whiten((np.stack(direction, axis=-1),))

    def tilt(self, weights: np.ndarray) -> Natural:
        return tuple(np.moveaxis(self._pair.tilt(np.multiply.outer(weights, [1, 0]))[0], -1, 0))

    def unexplained(self, weights: np.ndarray) -> np.ndarray:
        return self._pair.unexplained(np.multiply.outer(weights, [1, 0]))[..., 0]


@dataclass(frozen=True, eq=False)
class Categorical(Family):
    """One-hot vectors along the last axis, with T(x) = (x,) and η = (log probabilities,).

    Examples
    --------
    >>> Categorical.from_natural(np.log([1, 3])).mean
    array([0.25, 0.75])
    """

    probabilities: Any

    def __post_init__(self) -> None:
        chances = np.atleast_1d(np.asarray(self.probabilities, dtype=np.float64))
        if not (chances.min() >= 0 and np.abs(chances.sum(axis=-1) - 1).max() < 1e-6):
            raise ValueError("probabilities must be non-negative and sum to 1 along the last axis.")
        self._store(probabilities=chances)

    @classmethod
    def from_natural(cls, *natural: Any) -> Self:
        return cls(softmax(natural[0], axis=-1))

    @cached_property
    def mean(self) -> np.ndarray:  # type: ignore[override]
        return self.probabilities

    @property
    def natural(self) -> Natural:
        # Finite even where a probability has underflowed, so that differences are never NaN.
        return (np.log(np.maximum(self.probabilities, np.finfo(float).tiny)),)

    @property
    def statistics(self) -> Natural:
        return (self.probabilities,)

    def log_normaliser(self) -> np.ndarray:
        return np.zeros(self.probabilities.shape[:-1])

    def entropy(self) -> np.ndarray:
        return entr(self.probabilities).sum(axis=-1)

    def kl(self, other: Self) -> np.ndarray:
        return rel_entr(self.probabilities, other.probabilities).sum(axis=-1)

    def to_scipy(self) -> Any:
        return stats.multinomial(1, self.probabilities)

    def whiten(self, direction: Natural) -> Natural:
        return (np.sqrt(self.mean) * (direction[0] - _dot(self.mean, direction[0])),)

    def tilt(self, weights: np.ndarray) -> Natural:
        return (weights,)


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.vecdot(a, b)[..., None]
