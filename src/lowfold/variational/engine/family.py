"""What the engine asks of an exponential family."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np

# One array for each sufficient statistic: its coefficient in a log density.
Natural = tuple[np.ndarray, ...]


class Family(ABC):
    """Independent distributions q(x) = exp(η · T(x) − A(η)), batched over leading axes.

    There is no base measure, so η is just the coefficient of T in log q, and multiplying
    densities adds their η. The normaliser, entropy and divergence have the batch's shape.
    """

    mean: np.ndarray

    @classmethod
    @abstractmethod
    def from_natural(cls, *natural: Any) -> Self:
        """The member with these natural parameters. Raises ValueError if there is none."""

    @property
    @abstractmethod
    def natural(self) -> Natural:
        """The natural parameters η."""

    @property
    @abstractmethod
    def statistics(self) -> Natural:
        """The expected sufficient statistics E[T(x)]."""

    @abstractmethod
    def log_normaliser(self) -> np.ndarray:
        """A(η), whose gradient is `statistics`."""

    @abstractmethod
    def to_scipy(self) -> Any:
        """A frozen SciPy distribution, or nested lists of them where SciPy takes no batch."""

    @abstractmethod
    def whiten(self, direction: Natural) -> Natural:
        """A linear map of a change u in η, whose squares sum to the variance of u · T(x)."""

    @abstractmethod
    def tilt(self, weights: np.ndarray) -> Natural:
        """The u for which u · T(x) is ``weights · x``, or else its best linear prediction."""

    def unexplained(self, weights: np.ndarray) -> np.ndarray:
        """The covariance of x with the part of ``weights · x`` that `tilt` leaves out."""
        return np.zeros_like(weights)

    def entropy(self) -> np.ndarray:
        """−E[log q(x)]."""
        return self.log_normaliser() - self._expect(self.natural)

    def kl(self, other: Self) -> np.ndarray:
        """The Kullback–Leibler divergence E[log q(x) − log other(x)]."""
        gap = tuple(ours - theirs for ours, theirs in zip(self.natural, other.natural, strict=True))
        return self._expect(gap) - self.log_normaliser() + other.log_normaliser()

    def moved(self, direction: Natural, length: float) -> Self:
        """The member whose natural parameters are η + length · direction."""
        parts = zip(self.natural, direction, strict=True)
        return self.from_natural(*(part + length * change for part, change in parts))

    def _expect(self, coefficients: Natural) -> np.ndarray:
        batch = np.shape(self.log_normaliser())
        terms = zip(coefficients, self.statistics, strict=True)
        return np.sum([np.reshape(a * b, (*batch, -1)).sum(axis=-1) for a, b in terms], axis=0)

    def _store(self, **fields: np.ndarray) -> None:
        """Replace the arguments of a frozen dataclass by their checked forms."""
        for name, value in fields.items():
            object.__setattr__(self, name, value)


def above(name: str, values: Any, floor: float = 0) -> np.ndarray:
    """Return a parameter as float64, if all of it is finite and exceeds `floor`."""
    array = np.asarray(values, dtype=np.float64)
    if not (valid := np.isfinite(array) & (array > floor)).all():
        limit = f" and above {floor:g}" if np.isfinite(floor) else ""
        raise ValueError(f"{name} must be finite{limit}, but holds {array[~valid][0]:g}.")
    return array


def cholesky(name: str, matrices: np.ndarray) -> np.ndarray:
    """The lower Cholesky factors of a parameter that must be positive definite."""
    try:
        return np.linalg.cholesky(above(name, matrices, -np.inf))
    except np.linalg.LinAlgError:
        raise ValueError(f"{name} must be square and positive definite.") from None


def inverse(name: str, matrices: np.ndarray) -> np.ndarray:
    """The exactly symmetric inverses of positive definite matrices."""
    root = np.linalg.inv(cholesky(name, matrices))
    return root.mT @ root


def log_determinant(root: np.ndarray) -> np.ndarray:
    """log |LLᵀ| for triangular L."""
    return 2 * np.log(np.linalg.diagonal(root)).sum(axis=-1)


def each(make: Callable[..., Any], depth: int, *parameters: np.ndarray) -> Any:
    """Call `make` on each member of a batch with `depth` axes, giving nested lists."""
    if depth == 0:
        return make(*parameters)
    return [each(make, depth - 1, *member) for member in zip(*parameters, strict=True)]
