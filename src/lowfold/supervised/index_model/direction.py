"""One direction u = wᵀf(x), and the Gaussian posterior of its coefficients w."""

from dataclasses import dataclass, replace

import numpy as np

from lowfold.supervised.index_model.basis import CURVES, LINES
from lowfold.supervised.index_model.covariance import Covariance, product
from lowfold.supervised.index_model.problem import Problem
from lowfold.supervised.index_model.shrinkage import Cavities, Shrinkage

# A feature is inactive in a sweep if its prior variance is under this share of its squared standard
# error, as long as all such features together could explain under this share of the noise.
_WEAK_FEATURE, _NEGLIGIBLE_SHARE = 0.3, 0.01
# The most active features: this many, or as many as the dual form takes for so much work.
_MAX_FEATURES, _MAX_DUAL_WORK = 1200, 2**31


@dataclass(frozen=True)
class Posterior:
    """The covariance of the `active` coefficients, whose features are taken about `centre`.

    `information` is what the rows would tell of each coefficient, were all the others known.
    """

    active: np.ndarray
    centre: np.ndarray
    covariance: Covariance
    log_determinant: float
    prior_variances: np.ndarray
    information: np.ndarray

    def centred(self, features: np.ndarray) -> np.ndarray:
        return features[self.active] - self.centre[:, None].astype(features.dtype)


@dataclass(frozen=True)
class Direction:
    """The coefficients' posterior mean, their prior, and the posterior variance of each row's u."""

    coefficients: np.ndarray
    prior: Shrinkage
    variances: np.ndarray
    posterior: Posterior | None = None

    @classmethod
    def at_zero(cls, problem: Problem, signal_variance: float) -> "Direction":
        """A start at which every column has an equal chance."""
        basis = problem.basis
        variances = np.where(basis.kind == LINES, 0.3, 0.1) * signal_variance**0.6
        prior = Shrinkage.starting_at(variances / basis.n_columns_used, basis)
        return cls(np.zeros(len(basis.form)), prior, np.zeros(problem.n_rows))

    @classmethod
    def along(
        cls, coefficients: np.ndarray, problem: Problem, variances: np.ndarray | float = 0
    ) -> "Direction":
        """A start with unit variance, whose groups have at least these prior `variances`."""
        basis = problem.basis
        deviation = product(coefficients, problem.features).std() + 1e-12
        squares = np.bincount(basis.group, coefficients**2 / basis.variance)
        own = (squares / np.bincount(basis.group) + variances) / deviation**2
        least = np.where(basis.kind == LINES, 0.1, 0.03) / basis.n_columns_used
        prior = Shrinkage.starting_at(own + least, basis)
        return cls(coefficients / deviation, prior, np.full(problem.n_rows, 0.02))

    def scaled(self, factor: float) -> "Direction":
        variances = self.variances * factor**2
        return Direction(self.coefficients * factor, self.prior.scaled(factor), variances)

    def without(self, groups: np.ndarray) -> "Direction":
        """The direction with the groups of this mask left out for good."""
        prior = replace(self.prior, variances=self.prior.variances * ~groups)
        return replace(self, prior=prior)

    def linearised(self, problem: Problem, weights: np.ndarray) -> tuple["Direction", np.ndarray]:
        """The posterior when row i tells `weights[i]` about its u, and its centred features."""
        prior = self.prior.of_features(problem.basis)
        information = product(problem.squares, weights)
        active = _strongest(prior * information, problem)
        features = problem.features[active]
        centre = product(features, weights / weights.sum())
        features -= centre[:, None].astype(features.dtype)
        variances = np.maximum(prior[active], 1e-30)
        covariance, log_determinant = Covariance.of(features, weights, variances)
        coefficients = np.zeros_like(self.coefficients)
        coefficients[active] = self.coefficients[active] * (prior[active] > 0)
        posterior = Posterior(active, centre, covariance, log_determinant, variances, information)
        direction = Direction(coefficients, self.prior, covariance.variances(features), posterior)
        return direction, features

    def with_prior_updated(
        self, problem: Problem, scores: np.ndarray, signal_variance: float, *, is_unit: bool
    ) -> tuple["Direction", float]:
        """Update the prior, given each row's gradient in u. Also give this direction's evidence.

        A direction that `is_unit` has variance 1, which bounds what its prior may leave loose.
        """
        basis, posterior = problem.basis, self.posterior
        assert posterior is not None
        active, variances = posterior.active, posterior.prior_variances
        mean, marginal = self.coefficients[active], posterior.covariance.diagonal()
        # The active features have used up this share of what the rows could tell of any other.
        spent = min(np.sum(1 - marginal / variances) / problem.weights.sum(), 0.9)
        q, h = product(problem.features, scores), posterior.information * (1 - spent)
        h[active] = np.maximum(1 / marginal - 1 / variances, 1e-12)
        # These two forms of q agree at the optimum. Short of it, each can be far too large.
        by_score, by_mean = q[active] + h[active] * mean, mean / marginal
        q[active] = np.where(np.abs(by_score) < np.abs(by_mean), by_score, by_mean)
        prior = self.prior.updated(
            Cavities(q / np.sqrt(problem.design_effects), h), basis, signal_variance
        )
        if is_unit:
            each = prior.of_features(basis)
            loose = problem.feature_variances @ (each / (1 + each * posterior.information))
            prior = replace(prior, variances=prior.variances / max(loose, 1))

        # The Occam factor for integrating over the variances instead of fixing them. Inactive
        # groups may all fit the same signal, so their total may not raise the evidence.
        took_part = np.bincount(basis.group[active], minlength=len(prior.variances)) > 0
        fixed = Cavities(q[active], h[active]).log_evidence(variances).sum()
        occam = min(prior.log_factors[took_part].sum() - fixed, 0)
        occam += min(prior.log_factors[~took_part].sum(), 0)
        evidence = occam - (np.sum(mean**2 / variances) + posterior.log_determinant) / 2
        return replace(self, prior=prior), evidence


def _strongest(signal_to_noise: np.ndarray, problem: Problem) -> np.ndarray:
    """The features whose signal-to-noise ratio is not negligible, and at least one."""
    basis = problem.basis
    is_curve = basis.kind[basis.group] == CURVES
    is_active = signal_to_noise >= min(_WEAK_FEATURE, signal_to_noise.max())
    # Weak features can add up, as in ridge regression. On a wide table, weak curves are left out.
    shared = np.flatnonzero(~(is_curve & (len(is_curve) > problem.n_rows)))
    ordered = np.sort(signal_to_noise[shared])
    n_negligible = np.searchsorted(np.cumsum(ordered), _NEGLIGIBLE_SHARE * problem.weights.sum())
    if n_negligible < len(shared):
        # Features that tie stay together, so that the order of the columns does not matter.
        is_active[shared] |= signal_to_noise[shared] >= ordered[n_negligible] * (1 - 1e-4)
    active = np.flatnonzero(is_active)
    most = max(_MAX_FEATURES, _MAX_DUAL_WORK // problem.n_rows**2)
    return active if len(active) <= most else np.sort(np.argsort(-signal_to_noise)[:most])
