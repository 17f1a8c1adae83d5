"""Smooth functions from any reducer's scores to the response, fitted as index models."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lowfold.model_selection.effective_size import design_effects
from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.kernels import cauchy_kernel
from lowfold.numerics.linalg import inverse_cholesky
from lowfold.preprocessing.target import Response
from lowfold.state import saved
from lowfold.supervised.index_model.analysis import search_likelihoods
from lowfold.supervised.index_model.basis import Basis
from lowfold.supervised.index_model.fit import Fit
from lowfold.supervised.index_model.function import IndexFunction
from lowfold.supervised.index_model.likelihoods import Likelihood
from lowfold.supervised.index_model.link import Link
from lowfold.supervised.index_model.link_posterior import MAX_INDUCING, LinkPosterior, LinkSettings
from lowfold.supervised.index_model.problem import Problem
from lowfold.supervised.index_model.rows import RowLikelihood
from lowfold.supervised.index_model.search import MAX_DIMENSION
from lowfold.supervised.index_model.sweeps import converge, with_link_refitted
from lowfold.supervised.index_model.targets import for_classes, for_response, y_of
from lowfold.supervised.index_model.training import MAX_SAMPLE_ROWS, SEARCH_ROWS

# Inducing points cover up to this many scores. On this many rows a second learner costs little.
_FEW_SCORES, _FEW_ROWS = 3, 300
# The kernel ridge regression's rows and penalty, and the log odds that a fitted 1 stands for.
_RIDGE_ROWS, _RIDGE_PENALTY, _RIDGE_SLOPE = 1500, 0.03, 10


def _standardising(coordinates: PrincipalCoordinates) -> Basis:
    """The basis that scales the scores as these coordinates did, with no bounds."""
    mean, beyond = coordinates.mean, np.array([-np.inf, 0, np.inf])
    basis = Basis.straight(np.outer([-1, 1], np.ones(len(mean))), np.ones(2))
    return replace(basis, knots=(mean[:, None] + beyond).ravel(), scale=coordinates.scale)


def _mean_on_basis(arguments: dict[str, Any], fitted: dict[str, Any]) -> None:
    """Version 1 held a function of the scores' principal coordinates."""
    coordinates, function = arguments.pop("coordinates"), arguments.pop("model")
    arguments["basis"] = _standardising(coordinates)
    arguments["function"] = replace(function, basis=coordinates.axes @ function.basis)
    arguments["centre"] = np.zeros(len(arguments["to_user"]))


@saved("mean_link", upgrades=[_mean_on_basis])
@dataclass(frozen=True)
class MeanLink:
    """The targets' conditional mean: mean + (function(basis(scores)) − centre) · to_user."""

    basis: Basis
    function: IndexFunction
    centre: np.ndarray
    to_user: np.ndarray
    mean: np.ndarray

    @classmethod
    def fit(
        cls, scores: np.ndarray, response: Response, order: np.ndarray, groups: np.ndarray | None
    ) -> tuple["MeanLink", None]:
        """Fit the rows in a random `order`. A mean needs no leave-one-out values to correct it."""
        order, is_single = order[:MAX_SAMPLE_ROWS], len(response.mean) == 1
        y = y_of(response)
        fit = _fit_index_model(scores, y, order, groups, for_response(y[order], None))
        if fit.settings is not None:
            exact = _ExactScores.like(fit.settings, rows=None)
            fit = converge(with_link_refitted(replace(fit, settings=exact, history=())))
        function = IndexFunction(fit.coefficients.T, fit.link, fit.likelihood)
        to_user = np.ones((1, 1)) if is_single else response.to_user
        centre = response.mean if is_single else np.zeros(len(to_user))
        return cls(fit.problem.basis, function, centre, to_user, response.mean), None

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return (self.function(self.basis(scores).T) - self.centre) @ self.to_user + self.mean


def _odds_as_functions(arguments: dict[str, Any], fitted: dict[str, Any]) -> None:
    """Version 1 held three logistic regressions on shared features, and a kernel expansion.

    The features were 30, five times some directions' scores, and whitened kernels of the same
    scores in units of their length scales.
    """
    coordinates, whitening = arguments.pop("coordinates"), arguments.pop("whitening")
    straight = coordinates.axes @ arguments.pop("basis")
    directions, d = np.hstack([straight, straight @ arguments.pop("stretch")]), straight.shape[1]
    inverse_scales, inducing = (
        np.repeat([0.0, 1], d),
        np.pad(arguments.pop("landmarks"), ((0, 0), (d, 0))),
    )
    learners = []
    for coefficients in np.moveaxis(arguments.pop("coefficients"), -1, 0):
        intercept, slopes, bends = np.split(coefficients, [1, 1 + d])
        heights = np.vstack([30 * intercept, 5 * slopes, 0 * slopes, whitening @ bends])
        learners.append(IndexFunction(directions, Link(inverse_scales, inducing, heights.T)))
    to_unit = coordinates.axes / np.sqrt(coordinates.variances.sum())
    learners.append(_kernel_expansion(to_unit, arguments.pop("centres"), arguments.pop("heights")))
    arguments.update(basis=_standardising(coordinates), learners=learners)


@saved("odds_link", upgrades=[_odds_as_functions])
@dataclass(frozen=True)
class OddsLink:
    """The log odds of each class by each of the base `learners`: n × n_classes × n_learners.

    The first is the index model. The second is a kernel ridge regression of the class indicators,
    which draws boundaries among more scores than inducing points can cover, and between classes
    that a reducer has piled up. For many rows of few scores it is zero.
    """

    basis: Basis
    learners: list[IndexFunction]

    @classmethod
    def fit(
        cls, scores: np.ndarray, response: Response, order: np.ndarray, groups: np.ndarray | None
    ) -> tuple["OddsLink", np.ndarray]:
        """Fit the rows in a random `order`. Also give the first rows' leave-one-out log odds."""
        order, n_classes = order[:MAX_SAMPLE_ROWS], response.values.max() + 1
        likelihoods = for_classes(n_classes)
        fit = _fit_index_model(scores, response.values, order, groups, likelihoods)
        # Two classes share one output.
        to_classes = np.eye(n_classes) if n_classes > 2 else np.array([[-0.5], [0.5]])[:n_classes]
        link = replace(fit.link, heights=to_classes @ fit.link.heights)
        ridge, left_out = _fit_kernel_ridge(fit.problem, n_classes)
        own = (to_classes @ fit.left_out[0]).T[: len(left_out)]
        learners = [IndexFunction(fit.coefficients.T, link), ridge]
        return cls(fit.problem.basis, learners), np.dstack([own, left_out])

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        features = self.basis(scores).T
        return np.dstack([learner(features) for learner in self.learners])


def _fit_index_model(
    scores: np.ndarray,
    y: np.ndarray,
    order: np.ndarray,
    groups: np.ndarray | None,
    likelihoods: list[Likelihood],
) -> Fit:
    """The better of a straight link and a curved one, under the likelihood that suits `y`.

    The reducer has chosen the dimension, so the curved link has a direction for each score.
    With `groups`, the likelihood is tempered by the design effect.
    """
    varies = np.ptp(scores[order], axis=0).any()
    spanning = scores[order] if varies else np.outer([-1, 1], np.ones(scores.shape[1]))
    basis = Basis.straight(spanning, np.ones(len(spanning)))

    def problem(rows: np.ndarray, effect: float) -> Problem:
        return Problem.of(basis, scores[rows], y[rows], np.full(len(rows), 1 / effect))

    if not varies:
        return Fit.constant(problem(order, 1), likelihoods[-1])
    rows = order[:SEARCH_ROWS]
    dimension = min(int(np.linalg.matrix_rank(basis(scores[rows]))) or 1, MAX_DIMENSION)

    def search(effect: float) -> Fit:
        path = search_likelihoods(problem(rows, effect), likelihoods, dimension)
        return max(path.fits, key=lambda fit: fit.merit)

    effect = 1.0
    if groups is not None:
        # The first fit takes all of y for noise, or it could memorise the groups.
        plain = Problem.of(basis, scores[rows], y[rows], np.ones(len(rows)), groups[rows])
        effect = plain.design_effects.max()
    fit = search(effect)
    if groups is not None:
        residuals = fit.likelihood.observed(y[rows]) - fit.likelihood.mean(fit.eta, 0 * fit.eta)
        left = design_effects(fit.eta.T, residuals.T, groups[rows]).max()
        if left < effect:  # only the clustering of the noise lowers the rows' worth
            effect, fit = left, search(left)
    if len(order) > len(rows):
        # Longer groups inflate the variance in proportion.
        whole = problem(order, 1 + (effect - 1) * len(order) / len(rows))
        fit = converge(fit.on(whole), min_iter=3, max_iter=4)
    return fit


class _ExactScores(LinkSettings):
    """A link that is not smoothed for uncertain inputs, and has all the inducing points it can.

    The reducer has fixed the subspace, so the directions only turn the kernel's axes.
    """

    @classmethod
    def like(cls, other: LinkSettings, rows: np.ndarray | None) -> LinkSettings:
        return cls(other.inverse_scales, other.amplitude, other.slope_variance, MAX_INDUCING, rows)

    def fit(
        self, U: np.ndarray, V: np.ndarray, eta: np.ndarray, rows: RowLikelihood
    ) -> tuple[LinkPosterior, LinkSettings]:
        return super().fit(U, 1e-6 * V, eta, rows)

    def updated(self, posterior: LinkPosterior, signal_variance: float) -> LinkSettings:
        found = super().updated(posterior, signal_variance)
        return self.like(found, found.rows)


def _fit_kernel_ridge(problem: Problem, n_classes: int) -> tuple[IndexFunction, np.ndarray]:
    """Regularised least-squares classification, and its leave-one-out values at the first rows."""
    d = len(problem.features)
    to_unit = np.eye(d) / np.sqrt(d)
    if d <= _FEW_SCORES and problem.n_rows > _FEW_ROWS:
        zero = _kernel_expansion(to_unit, np.empty((0, d)), np.empty((0, n_classes)))
        return zero, np.zeros((problem.n_rows, n_classes))
    rows = problem.features.T @ to_unit
    centres, indicators = rows[:_RIDGE_ROWS], np.eye(n_classes)[problem.y[:_RIDGE_ROWS]]
    targets = _RIDGE_SLOPE * (indicators - indicators.mean(axis=0))
    penalty = _RIDGE_PENALTY / problem.weights.mean()
    root = inverse_cholesky(cauchy_kernel(centres, centres) + penalty * np.eye(len(centres)))
    heights = root.T @ (root @ targets)
    left_out = targets - heights / np.sum(root**2, axis=0)[:, None]
    return _kernel_expansion(to_unit, centres, heights), left_out


def _kernel_expansion(
    directions: np.ndarray, centres: np.ndarray, heights: np.ndarray
) -> IndexFunction:
    """The function x ↦ k(x · directions, centres) · heights."""
    d = directions.shape[1]
    return IndexFunction(
        directions, Link(np.ones(d), centres, np.pad(heights, ((1 + d, 0), (0, 0))).T)
    )
