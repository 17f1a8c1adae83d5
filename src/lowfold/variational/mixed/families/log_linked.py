"""Counts and positive amounts, whose mean is exp(η)."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import stats
from scipy.special import gammaln

from lowfold.numerics import negative_binomial
from lowfold.variational.mixed.families.base import Family, Form

# An extreme trial step then gives a very poor value, which a line search rejects, and no overflow.
_LARGEST_LOG_RATE = 150.0


def _rate(eta: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(eta, _LARGEST_LOG_RATE))


@dataclass(frozen=True)
class _LogLinked(Family):
    link_name: ClassVar[str] = "log"

    def start(self, observed: np.ndarray, scale: np.ndarray) -> np.ndarray:
        return np.log(observed + 0.5 * self.is_discrete)

    def mean(self, eta: np.ndarray, variance: Any = 0.0) -> np.ndarray:
        return np.exp(eta + variance / 2)

    def link_of_mean(self, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        return eta + variance / 2

    def slope(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(eta)

    def latent_variance(self, mean: float) -> float:
        return float(np.log1p(1 / self.information(np.log(mean))))


@dataclass(frozen=True)
class Poisson(_LogLinked):
    """Counts whose variance is their mean."""

    def form(self, y: np.ndarray, trials: np.ndarray | None, weights: np.ndarray) -> Form:
        return Form(weights * y, weights, -weights * gammaln(y + 1), y)

    def cumulant(self, eta: np.ndarray, observed: Any, order: int = 2) -> list[np.ndarray]:
        return [_rate(eta)] * (order + 1)

    def expected_cumulant(
        self, mean: np.ndarray, variance: np.ndarray, observed: np.ndarray, order: int = 2
    ) -> list[np.ndarray]:
        return self.cumulant(mean + variance / 2, observed, order)

    def information(self, eta: np.ndarray) -> np.ndarray:
        return _rate(eta)

    def distribution(self, eta: np.ndarray, sizes: Any) -> Any:
        return stats.poisson(_rate(eta))


@dataclass(frozen=True)
class NegativeBinomial(_LogLinked):
    """Counts with the variance μ + dispersion · μ².

    The dispersion is `unit` · sinh²(coordinate). That is smooth through Poisson's zero, and
    logarithmic where the extra variance outweighs Poisson's.
    """

    has_dispersion: ClassVar[bool] = True

    unit: float = 1.0

    def form(self, y: np.ndarray, trials: np.ndarray | None, weights: np.ndarray) -> Form:
        constant = negative_binomial.log_constant(y, self.dispersion)
        return Form(weights * y, weights * (1 + self.dispersion * y), weights * constant, y)

    def cumulant(self, eta: np.ndarray, observed: Any, order: int = 2) -> list[np.ndarray]:
        mean = _rate(eta)
        derivatives = [negative_binomial.cumulant(mean, self.dispersion)]
        if order >= 1:
            share = 1 / (1 + self.dispersion * mean)
            derivatives.append(mean * share)
        if order >= 2:
            derivatives.append(bend := derivatives[1] * share)
        if order >= 3:
            derivatives += [bend * (2 * share - 1), bend * (1 - 6 * share * (1 - share))]
        return derivatives[: order + 1]

    def ready(self, y: np.ndarray, X: np.ndarray) -> Self:
        return replace(self, dispersion=0.3, unit=1 / max(float(y.mean()), 1))

    @property
    def coordinate(self) -> float:
        return float(np.arcsinh(np.sqrt(self.dispersion / self.unit)))

    def at(self, coordinate: float) -> Self:
        ratio = float(np.sinh(np.clip(coordinate, -20, 20)) ** 2)
        return replace(self, dispersion=self.unit * (ratio + 1e-14))

    def information(self, eta: np.ndarray) -> np.ndarray:
        return 1 / (_rate(-eta) + self.dispersion)

    def distribution(self, eta: np.ndarray, sizes: Any) -> Any:
        # Below this it is Poisson's, and SciPy's chance of success would round to 1.
        excess = np.maximum(self.dispersion * _rate(eta), 1e-8)
        return stats.nbinom(_rate(eta) / excess, 1 / (1 + excess))


@dataclass(frozen=True)
class Gamma(_LogLinked):
    """Positive amounts with the variance dispersion · μ². The cumulant is exp(−η)."""

    has_dispersion: ClassVar[bool] = True
    is_discrete: ClassVar[bool] = False

    def form(self, y: np.ndarray, trials: np.ndarray | None, weights: np.ndarray) -> Form:
        shape = 1 / self.dispersion
        constant = (shape - 1) * np.log(y) + shape * np.log(shape) - gammaln(shape)
        return Form(-shape * weights, shape * weights * y, weights * constant, y)

    def cumulant(self, eta: np.ndarray, observed: Any, order: int = 2) -> list[np.ndarray]:
        rate = _rate(-eta)
        return ([rate, -rate] * 3 if order else [rate])[: order + 1]

    def expected_cumulant(
        self, mean: np.ndarray, variance: np.ndarray, observed: np.ndarray, order: int = 2
    ) -> list[np.ndarray]:
        return self.cumulant(mean - variance / 2, observed, order)

    def ready(self, y: np.ndarray, X: np.ndarray) -> Self:
        logs = np.log(y)
        spread = np.mean((logs - X @ (logs @ X) / len(y)) ** 2)
        return replace(self, dispersion=float(np.clip(spread / 2, 1e-8, 1)))

    def information(self, eta: np.ndarray) -> np.ndarray:
        return np.full_like(eta, 1 / self.dispersion)

    def distribution(self, eta: np.ndarray, sizes: Any) -> Any:
        return stats.gamma(1 / self.dispersion, scale=self.dispersion * _rate(eta))
