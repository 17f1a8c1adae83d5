"""The state of a fit, and its approximate leave-one-out predictions."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lowfold.numerics.iteration import iterate
from lowfold.numerics.linalg import inverse_cholesky, leading_eigenpairs
from lowfold.supervised.index_model.adjustment import Effects
from lowfold.supervised.index_model.covariance import product
from lowfold.supervised.index_model.direction import Direction
from lowfold.supervised.index_model.likelihoods import Likelihood
from lowfold.supervised.index_model.link import Link
from lowfold.supervised.index_model.link_posterior import LinkPosterior, LinkSettings
from lowfold.supervised.index_model.newton import ascend
from lowfold.supervised.index_model.problem import Problem
from lowfold.supervised.index_model.rows import RowLikelihood

_MAX_LEVERAGE = 0.9
_CONSTANT_STEPS = 6
# The adjusters alone are fitted closely, or any model would gain on them by its further sweeps.
_ADJUSTER_NATS, _ADJUSTER_STEPS = 0.02, 40
_NEGLIGIBLE_NATS = 1


@dataclass(frozen=True)
class Fit:
    """A model of a problem's rows. An additive one has a straight link, and no `settings`.

    Attributes
    ----------
    eta : ndarray of shape (n_outputs, n_rows)
        The link's values.
    variance, cavity_variance : ndarray of shape (n_outputs, n_rows)
        The posterior variance that they have from the directions, with and without their own row.
    history : tuple of float
        The log evidence after each sweep.
    effects : Effects or None
        Those of the problem's adjusters, which are part of `eta`.
    """

    problem: Problem
    likelihood: Likelihood
    directions: tuple[Direction, ...]
    link: Link
    eta: np.ndarray
    variance: np.ndarray
    cavity_variance: np.ndarray
    settings: LinkSettings | None = None
    link_posterior: LinkPosterior | None = None
    history: tuple[float, ...] = ()
    converged: bool = False
    effects: Effects | None = None

    @classmethod
    def constant(cls, problem: Problem, likelihood: Likelihood) -> "Fit":
        """The additive model at zero, with the likelihood's parameters and any adjusters fitted."""
        y, weights = problem.y, problem.weights
        link = Link.identity(likelihood.intercept(y, weights))
        eta = np.repeat(link.heights[:, :1], len(y), axis=1)
        directions = (Direction.at_zero(problem, likelihood.signal_variance),) * len(eta)
        fit = cls(problem, likelihood, directions, link, eta, 0 * eta, 0 * eta)
        for _ in range(_CONSTANT_STEPS):
            likelihood = fit.likelihood.refit(y, weights, fit.eta, np.full(len(y), 1 / len(y)))
            derivatives = replace(fit, likelihood=likelihood).rows.derivatives(fit.eta)
            step = derivatives.gradient.sum(axis=1) / derivatives.diagonal.sum(axis=1)
            link = Link.identity(fit.eta[:, 0] + np.clip(step, -1, 1))
            fit = replace(fit, likelihood=likelihood, link=link, eta=link(0 * eta))
        if problem.adjusters is None:
            return fit._as_constant()

        def adjust(before: Fit) -> tuple[Fit, float]:
            fit = before._with_effects_refitted()._as_constant()
            leverage = np.full(len(y), fit.freedom / weights.sum())
            likelihood = fit.likelihood.refit(y, weights, fit.eta, leverage)
            change = abs(fit.evidence - before.evidence) if before.history else np.inf
            return replace(fit, likelihood=likelihood), change

        effects = Effects.at_zero(problem.adjusters, len(eta), likelihood.signal_variance)
        start = replace(fit, effects=effects)
        run = iterate(adjust, start, tol=_ADJUSTER_NATS, max_iter=_ADJUSTER_STEPS)
        return run.state._as_constant()

    def _as_constant(self) -> "Fit":
        information = self.rows.derivatives(self.eta).information
        posterior = LinkPosterior.of_intercept(self.link, 0 * self.eta, information)
        fit = replace(self, link_posterior=posterior)
        return replace(fit, history=(fit.evidence_given_directions,))

    def with_effects_linearised(self) -> "Fit":
        if self.effects is None:
            return self
        return replace(self, effects=self.effects.linearised(self.eta, self.rows))

    def with_effects_shrunk(self) -> "Fit":
        """With the directions settled, the prior may shrink a itself, which predicts better."""
        if (effects := self.effects) is None:
            return self
        predicted = effects.adjusters.regress(self.link(self.inputs))
        fit = replace(self, effects=effects.moved(-predicted))
        for _ in range(_CONSTANT_STEPS):
            fit = fit._with_effects_refitted()
        assert fit.effects is not None
        return replace(fit, effects=fit.effects.moved(predicted))

    def _with_effects_refitted(self) -> "Fit":
        assert self.effects is not None
        effects = self.effects.linearised(self.eta, self.rows)
        change, eta, _ = ascend(effects, effects.coefficients, self.rows)
        return replace(self, effects=effects.moved(change), eta=eta)

    def eta_from(self, link_values: np.ndarray) -> np.ndarray:
        return link_values if self.effects is None else self.effects.added_to(link_values)

    def on(self, problem: Problem) -> "Fit":
        """The same model, as a start for a problem that has these rows and more."""
        share = self.problem.weights.sum() / problem.weights.sum()
        V = np.full(problem.n_rows, share)
        directions = tuple(replace(d, variances=V * d.variances.mean()) for d in self.directions)
        eta, effects = self.link(problem.inputs(self.coefficients)), self.effects
        if effects is not None and problem.adjusters is not None:
            effects = replace(effects, adjusters=problem.adjusters)
            eta = effects.added_to(eta)
        variance = V * self.variance.mean(axis=1, keepdims=True)
        settings = self.settings and replace(self.settings, rows=None)
        parts = (problem, self.likelihood, directions, self.link, eta, variance, variance, settings)
        return Fit(*parts, effects=effects)

    @cached_property
    def dimension(self) -> int:
        """For the additive model of several outputs, the contrasts that left-out rows need."""
        d = len(self.directions)
        if self.settings is not None or d == 1:
            return d
        intercept, problem = self.link.heights[:, :1], self.problem
        if self.effects is not None:
            intercept = intercept + self.left_out[0] - self.left_out_link
        totals = [
            problem.weights
            @ self.likelihood.log_density(
                problem.y,
                intercept + self.projection(rank) @ (self.left_out[0] - intercept),
                self.rows.nuisance,
            )
            for rank in range(1, d + (not self.likelihood.has_classes))
        ]
        # Leaving a row out does not undo the choice of axes. Numbers pay for it as in Akaike's
        # criterion. For classes, a spare contrast costs less than a missing one.
        price = 0 if self.likelihood.has_classes else d + _NEGLIGIBLE_NATS
        gains = np.array(totals) - price * np.arange(len(totals))
        return 1 + int(np.argmax(gains > gains.max() - _NEGLIGIBLE_NATS))

    def projection(self, rank: int) -> np.ndarray:
        """The slopes that keep only the leading principal contrasts of the outputs' scores."""
        axes, contrasts, roots = self._contrasts
        return axes[:, :rank] / roots[:, None] @ axes[:, :rank].T @ contrasts

    @cached_property
    def _contrasts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        centring, shares = self.likelihood.contrasts(self.problem.y, self.problem.weights)
        contrasts = np.sqrt(shares)[:, None] * centring
        scores = contrasts @ self.scores
        return leading_eigenpairs(scores @ scores.T)[1], contrasts, np.sqrt(shares)

    def gradient_axes(self) -> tuple[np.ndarray, np.ndarray]:
        """The eigenvalues of the link's gradient outer product, weighted by the rows' information.

        Also its axes, as rows that combine the scores into uncorrelated ones of unit variance.
        """
        assert self.link_posterior is not None
        slopes = self.link.slopes(self.link_posterior.features).values
        slopes = slopes * np.sqrt(self.rows.derivatives(self.eta).information)
        whitening = inverse_cholesky(np.cov(self.scores) + 1e-9 * np.eye(len(slopes)))
        slopes = np.linalg.solve(whitening.T, slopes.reshape(len(slopes), -1))
        strengths, axes = leading_eigenpairs(slopes @ slopes.T)
        return strengths, axes.T @ whitening

    @property
    def evidence(self) -> float:
        return self.history[-1]

    @property
    def evidence_given_directions(self) -> float:
        assert self.link_posterior is not None
        evidence = (
            self.problem.weights @ self.log_densities(self.eta) + self.link_posterior.evidence
        )
        return evidence if self.effects is None else evidence + self.effects.evidence

    @property
    def freedom(self) -> float:
        """The degrees of freedom of the link and the adjusters."""
        assert self.link_posterior is not None
        freedom = self.link_posterior.freedom.sum()
        return freedom if self.effects is None else freedom + self.effects.freedom.sum()

    @property
    def offset(self) -> np.ndarray | float:
        return 0.0 if self.effects is None else self.effects.values

    @property
    def coefficients(self) -> np.ndarray:
        return np.array([direction.coefficients for direction in self.directions])

    @cached_property
    def scores(self) -> np.ndarray:
        """With adjusters, what those do not predict of the `inputs`."""
        return product(self.coefficients, self.problem.features)

    @cached_property
    def inputs(self) -> np.ndarray:
        """The scores that the link takes."""
        return self.scores if self.effects is None else self.problem.inputs(self.coefficients)

    @cached_property
    def rows(self) -> RowLikelihood:
        nuisance = self.likelihood.nuisance(self.eta, self.variance)
        return RowLikelihood(self.likelihood, self.problem.y, self.problem.weights, nuisance)

    def log_densities(self, eta: np.ndarray) -> np.ndarray:
        nuisance = self.likelihood.nuisance(self.eta, np.zeros_like(eta))
        return self.likelihood.log_density(self.problem.y, eta, nuisance)

    @cached_property
    def left_out(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's η and its variance had the row been left out, by one Newton step."""
        assert self.link_posterior is not None
        derivatives, own = self.rows.own_derivatives(self.eta), self.link_posterior.variances()
        if self.effects is not None:
            own += self.effects.variances
        variance = self.cavity_variance + without_row(own, derivatives.information)
        return self.eta - derivatives.gradient * variance, variance

    @property
    def left_out_link(self) -> np.ndarray:
        """The directions' part of η, had the row been left out of them."""
        gradient = self.rows.own_derivatives(self.eta).gradient
        return self.eta - self.offset - gradient * self.cavity_variance

    @cached_property
    def left_out_densities(self) -> np.ndarray:
        likelihood, y, (eta, variance) = self.likelihood, self.problem.y, self.left_out
        if self.effects is None or likelihood.is_quadratic or likelihood.has_classes:
            return likelihood.log_density(y, eta, self.rows.nuisance)
        # In a small batch a left-out η is very unsure, and exp(η) would let a few rows decide the
        # total. So the density is averaged over η, by Laplace's method.
        own = self.rows.own_derivatives(self.eta)
        costs = np.sum(own.gradient**2 * variance + np.log1p(own.information * variance), axis=0)
        fitted = likelihood.log_density(y, self.eta, self.rows.nuisance)
        return fitted - costs / 2 / np.maximum(self.problem.weights, 1)

    @property
    def merit(self) -> float:
        """The mean of the log evidence and the leave-one-out log density.

        Both are approximate, and err in opposite ways: the evidence is hard on weak effects, and
        leaving a row out does not undo what it did to the priors.
        """
        return (self.evidence + self.problem.weights @ self.left_out_densities) / 2

    @cached_property
    def squared_errors(self) -> np.ndarray:
        """The squared leave-one-out errors. For classes they add up to the Brier score."""
        return np.sum(self.residuals**2, axis=0)

    @property
    def residuals(self) -> np.ndarray:
        """The leave-one-out residuals, of shape (n_outputs, n_rows)."""
        return self.likelihood.residuals(self.problem.y, *self.left_out)


def without_row(variance: np.ndarray, information: np.ndarray) -> np.ndarray:
    """A posterior variance without the `information` that the row itself gave."""
    return variance / (1 - np.minimum(information * variance, _MAX_LEVERAGE))
