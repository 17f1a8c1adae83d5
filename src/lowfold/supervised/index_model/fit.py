"""The state of a fit, and its approximate leave-one-out predictions."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lowfold.numerics.linalg import inverse_cholesky, leading_eigenpairs
from lowfold.supervised.index_model.direction import Direction
from lowfold.supervised.index_model.likelihoods import Likelihood
from lowfold.supervised.index_model.link import Link
from lowfold.supervised.index_model.link_posterior import LinkPosterior, LinkSettings
from lowfold.supervised.index_model.problem import Problem, product
from lowfold.supervised.index_model.rows import RowLikelihood

_MAX_LEVERAGE = 0.9
_CONSTANT_STEPS = 6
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

    @classmethod
    def constant(cls, problem: Problem, likelihood: Likelihood) -> "Fit":
        """The additive model at zero, with the likelihood's parameters fitted to that."""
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
        information = fit.rows.derivatives(fit.eta).information
        posterior = LinkPosterior.of_intercept(link, 0 * eta, information)
        evidence = weights @ fit.log_densities(fit.eta) + posterior.evidence
        return replace(fit, link_posterior=posterior, history=(evidence,))

    def on(self, problem: Problem) -> "Fit":
        """The same model, as a start for a problem that has these rows and more."""
        share = self.problem.weights.sum() / problem.weights.sum()
        V = np.full(problem.n_rows, share)
        directions = tuple(replace(d, variances=V * d.variances.mean()) for d in self.directions)
        eta = self.link(product(self.coefficients, problem.features))
        variance = V * self.variance.mean(axis=1, keepdims=True)
        settings = self.settings and replace(self.settings, rows=None)
        return Fit(
            problem, self.likelihood, directions, self.link, eta, variance, variance, settings
        )

    @cached_property
    def dimension(self) -> int:
        """For the additive model of several outputs, the contrasts that left-out rows need."""
        d = len(self.directions)
        if self.settings is not None or d == 1:
            return d
        intercept, problem = self.link.heights[:, :1], self.problem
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
    def coefficients(self) -> np.ndarray:
        return np.array([direction.coefficients for direction in self.directions])

    @cached_property
    def scores(self) -> np.ndarray:
        return product(self.coefficients, self.problem.features)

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
        derivatives, link = self.rows.own_derivatives(self.eta), self.link_posterior
        variance = self.cavity_variance + without_row(link.variances(), derivatives.information)
        return self.eta - derivatives.gradient * variance, variance

    @cached_property
    def left_out_densities(self) -> np.ndarray:
        return self.likelihood.log_density(self.problem.y, self.left_out[0], self.rows.nuisance)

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
