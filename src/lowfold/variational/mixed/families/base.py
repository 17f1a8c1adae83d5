"""The form that all families share: log p(y | η) = linear · η − scale · b(η) + constant."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from lowfold.numerics.parallel import row_chunks
from lowfold.variational.engine.gaussian import hermite_rule

# The least count of Gauss–Hermite nodes for each range of η's variance.
VARIANCES = (0.003, 0.05, 0.3, 1.0, 3.0)
NODE_COUNTS = (5, 7, 10, 16, 32, 64)


class Form(NamedTuple):
    """Each row's numbers in the log density, weights included. `observed` is y for each trial."""

    linear: np.ndarray
    scale: np.ndarray
    constant: np.ndarray
    observed: np.ndarray


@dataclass(frozen=True)
class Family:
    """A distribution of y with its link. The `dispersion` is estimated if it `has_dispersion`."""

    link_name: ClassVar[str]
    has_dispersion: ClassVar[bool] = False
    is_discrete: ClassVar[bool] = True

    dispersion: float = 1.0

    def form(self, y: np.ndarray, trials: np.ndarray | None, weights: np.ndarray) -> Form:
        raise NotImplementedError

    def cumulant(self, eta: np.ndarray, observed: Any, order: int = 2) -> list[np.ndarray]:
        """b(η) and its first `order` derivatives, up to four. Entries may be the same array."""
        raise NotImplementedError

    def expected_cumulant(
        self, mean: np.ndarray, variance: np.ndarray, observed: np.ndarray, order: int = 2
    ) -> list[np.ndarray]:
        """Bᵣ = E b⁽ʳ⁾(η) for η ~ N(mean, variance) and r = 0, …, `order`.

        These are all the derivatives that an ELBO needs, since ∂Bᵣ/∂mean = Bᵣ₊₁ and
        ∂Bᵣ/∂variance = Bᵣ₊₂ / 2. The arrays have one shape.
        """
        result, means, spreads = np.empty((order + 1, mean.size)), mean.ravel(), variance.ravel()
        # One rule for all rows, with nodes to spare, keeps the result smooth in the parameters.
        tier = min(int(np.searchsorted(VARIANCES, spreads.max())) + 1, len(VARIANCES))
        nodes, weights = hermite_rule(NODE_COUNTS[tier])
        for rows in row_chunks(mean.size, 8 * len(nodes)):
            eta = means[rows] + nodes[:, None] * np.sqrt(spreads[rows])
            result[:, rows] = [
                weights @ b for b in self.cumulant(eta, observed.ravel()[rows], order)
            ]
        return list(result.reshape(order + 1, *mean.shape))

    def start(self, observed: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """A finite η near each row's own best."""
        raise NotImplementedError

    def expansion(self, linear: np.ndarray, scale: np.ndarray, observed: np.ndarray) -> np.ndarray:
        """The precision and shift of exp(shift · η − precision · η² / 2), matched at `start`."""
        eta = self.start(observed, scale)
        _, rate, bend = self.cumulant(eta, observed)
        return np.array([scale * bend, linear + scale * (bend * eta - rate)])

    def ready(self, y: np.ndarray, X: np.ndarray) -> Self:
        """The family with a dispersion to start from. The columns of X are orthogonal."""
        return self

    @property
    def coordinate(self) -> float:
        """The dispersion, on the unbounded scale on which it is optimised."""
        return float(np.log(self.dispersion) / 2)

    def at(self, coordinate: float) -> Self:
        return replace(self, dispersion=float(np.exp(2 * np.clip(coordinate, -20, 20))))

    def mean(self, eta: np.ndarray, variance: Any = 0.0) -> np.ndarray:
        """The mean of the inverse link at ``eta + u``, over u ~ N(0, variance)."""
        raise NotImplementedError

    def link_of_mean(self, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """The η whose inverse link is that `mean`."""
        raise NotImplementedError

    def slope(self, eta: np.ndarray) -> np.ndarray:
        """The derivative of the inverse link."""
        raise NotImplementedError

    def information(self, eta: np.ndarray) -> np.ndarray:
        """One trial's Fisher information about η: the squared `slope` over y's variance."""
        raise NotImplementedError

    def distribution(self, eta: np.ndarray, sizes: Any) -> Any:
        """SciPy's distribution of y. `sizes` are a binomial's trials, or a Gaussian's weights."""
        raise NotImplementedError

    def latent_variance(self, mean: float) -> float:
        """The noise of one row on the scale of the link (Nakagawa, Johnson and Schielzeth)."""
        raise NotImplementedError
