"""Cox's proportional hazards, as a Poisson likelihood whose baseline hazard is profiled out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np

from lowfold.numerics.survival import RiskSets, relative_hazards
from lowfold.state import saved
from lowfold.supervised.index_model.covariance import Covariance
from lowfold.supervised.index_model.fit import Fit
from lowfold.supervised.index_model.likelihoods import Derivatives, Likelihood
from lowfold.supervised.index_model.model import IndexModel

# A row of little weight could otherwise seem to be more than the whole of its risk sets.
_MAX_SHARE = 0.99


@saved("cox_likelihood")
@dataclass(frozen=True)
class Cox(Likelihood):
    """The hazard is a baseline times exp(η), and y holds the codes of a `TimeGrid`.

    Given the baseline, a row's event is a Poisson count with mean exp(η) times its exposure. At the
    best baseline, the log densities add up to Efron's partial likelihood less the number of events.
    So Newton's steps follow the partial likelihood exactly, while each row keeps a term of its own
    to be left out.

    Attributes
    ----------
    exposures, log_hazards, dispersions : ndarray of shape (2 * n_times + 2,)
        The baseline, as `RiskSets` gives it for each code.
    centre : float
        The η of an average row, whose risk is 0.
    is_held : bool
        Whether the baseline stays as it is when η moves.
    """

    name: ClassVar[str] = "cox"
    ignores_scale: ClassVar[bool] = True

    exposures: np.ndarray
    log_hazards: np.ndarray
    dispersions: np.ndarray
    centre: float = 0.0
    is_held: bool = False

    @classmethod
    def on(cls, n_times: int) -> "Cox":
        return cls(np.ones(2 * n_times + 2), *np.zeros((2, 2 * n_times + 2)))

    @property
    def n_times(self) -> int:
        return len(self.exposures) // 2 - 1

    def intercept(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.zeros(1)

    def nuisance(self, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """The relative hazards to which the baseline was fitted."""
        return relative_hazards(eta[0])

    def log_density(self, y: np.ndarray, eta: np.ndarray, nuisance: np.ndarray) -> np.ndarray:
        """Each row's term, with the baseline following that row's η as it leaves the fitted one.

        A row that makes up a share p of its risk sets changes their sums by the factor
        1 + p (exp(Δη) − 1). Under a fixed baseline, one late survivor could outweigh all the rest.
        """
        hazards, codes = relative_hazards(eta[0]), y.astype(int)
        shares = np.clip(nuisance * self.dispersions[codes], 1e-12, _MAX_SHARE)
        growth = np.log1p(shares * (hazards / nuisance - 1)) / shares
        return self._of_events(y, hazards) - nuisance * self.exposures[codes] * (1 + growth)

    def objective(self, y: np.ndarray, eta: np.ndarray, nuisance: np.ndarray) -> np.ndarray:
        hazards = relative_hazards(eta[0])
        return self._of_events(y, hazards) - hazards * self.exposures[y.astype(int)]

    def derivatives(self, y: np.ndarray, eta: np.ndarray, nuisance: np.ndarray) -> Derivatives:
        expected = relative_hazards(eta) * self.exposures[y.astype(int)]
        return Derivatives((y > self.n_times) - expected, expected + 1e-9)

    def refit(
        self, y: np.ndarray, weights: np.ndarray, eta: np.ndarray, leverage: np.ndarray
    ) -> Self:
        sets = RiskSets.of(y, weights, eta[0], self.n_times)
        centre = float(weights @ eta[0] / weights.sum())
        return type(self)(sets.exposures, sets.log_hazards, sets.dispersions, centre)

    def profiled(
        self, y: np.ndarray, weights: np.ndarray, eta: np.ndarray
    ) -> tuple[Self, Callable[[np.ndarray], np.ndarray] | None]:
        if self.is_held:
            return self, None
        sets, hazards = RiskSets.of(y, weights, eta[0], self.n_times), relative_hazards(eta[0])
        best = replace(self, exposures=sets.exposures, log_hazards=sets.log_hazards)
        return best, partial(_absorbed, sets, y, weights * hazards)

    def inexactness(self, y: np.ndarray, weights: np.ndarray) -> float:
        """Efron's rule flattens high hazards, to second order in the tied share of a risk set."""
        sizes = RiskSets.totals_of(y, weights, 0 * y, self.n_times)[1]
        tied = sizes[1] / (np.cumsum(sizes.sum(axis=0)) + 1e-300)
        return float(sizes[1] @ tied / (sizes[1].sum() + 1e-300)) ** 2

    def row_by_row(self) -> Self:
        """A chunk's own risk sets would mislead, if the table were sorted by time."""
        return replace(self, is_held=True)

    def mean(self, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        return eta - self.centre

    def mean_slopes(self, eta: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        return slopes

    def residuals(self, y: np.ndarray, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """The martingale residuals."""
        return self.derivatives(y, eta, variance).gradient

    def pearson_residuals(self, derivatives: Derivatives) -> np.ndarray:
        """On a common scale, since the earliest events would otherwise outweigh all the rest."""
        return derivatives.gradient / np.sqrt(derivatives.diagonal.mean())

    def _of_events(self, y: np.ndarray, hazards: np.ndarray) -> np.ndarray:
        return self.log_hazards[y.astype(int)] + (y > self.n_times) * np.log(hazards)


def _absorbed(sets: RiskSets, y: np.ndarray, hazards: np.ndarray, change: np.ndarray) -> np.ndarray:
    return sets.absorbed(y, hazards, change[0])[None]


def with_profile_covariances(model: IndexModel, fit: Fit) -> IndexModel:
    """The model of this fit, with the covariances of the partial likelihood.

    The sweeps take the baseline as known, which understates the error of a strong effect.
    """
    problem, likelihood = fit.problem, fit.likelihood
    assert isinstance(likelihood, Cox)
    sets = RiskSets.of(problem.y, problem.weights, fit.eta[0], likelihood.n_times)
    hazards = problem.weights * relative_hazards(fit.eta[0])

    def covariance(features: np.ndarray, prior: np.ndarray) -> Covariance:
        return Covariance.of(*sets.information_root(problem.y, hazards, features), prior)[0]

    slopes = fit.link.slopes(fit.link.features(fit.inputs)).values[:, 0]
    covariances = [
        covariance(problem.features[posterior.active] * slope, posterior.prior_variances)
        for direction, slope in zip(fit.directions, slopes, strict=True)
        if (posterior := direction.posterior)
    ]
    if (adjustment := model.adjustment) and (effects := fit.effects):
        own = covariance(effects.adjusters.features, effects.prior)
        adjustment = replace(adjustment, covariances=[own])
    priors = [each.posterior.prior_variances for each in fit.directions if each.posterior]
    return replace(model, covariances=covariances, adjustment=adjustment, priors=priors)
