"""Measurements with normal noise."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import stats

from lowfold.variational.mixed.families.base import Family


@dataclass(frozen=True)
class Gaussian(Family):
    """The dispersion is the noise's variance. Its solvers are exact, and need no cumulant."""

    link_name: ClassVar[str] = "identity"
    has_dispersion: ClassVar[bool] = True
    is_discrete: ClassVar[bool] = False

    def mean(self, eta: np.ndarray, variance: Any = 0.0) -> np.ndarray:
        return eta

    def slope(self, eta: np.ndarray) -> np.ndarray:
        return np.ones_like(eta)

    def information(self, eta: np.ndarray) -> np.ndarray:
        return np.full_like(eta, 1 / self.dispersion)

    def distribution(self, eta: np.ndarray, sizes: Any) -> Any:
        return stats.norm(eta, np.sqrt(self.dispersion / sizes))

    def latent_variance(self, mean: float) -> float:
        return self.dispersion


@dataclass(frozen=True)
class UnitGaussian(Gaussian):
    """Noise that is known to have a variance of 1, as in the working model of counts."""

    has_dispersion: ClassVar[bool] = False
