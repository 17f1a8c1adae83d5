"""Fit a model with a given number of directions, by sweeps of approximate variational inference.

A sweep refits the link, takes one Gauss–Newton step in the directions and the link together, and
updates the priors and the noise. The posterior factorises over the directions and the outputs.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lowfold.numerics.iteration import iterate
from lowfold.supervised.index_model.direction import Direction
from lowfold.supervised.index_model.fit import Fit
from lowfold.supervised.index_model.joint import JointModel
from lowfold.supervised.index_model.link_posterior import (
    MAX_INDUCING,
    LinkPosterior,
    fit_link,
)
from lowfold.supervised.index_model.newton import ascend

# Inducing points are placed afresh in every so many sweeps, as the scores move.
_REPLACE_EVERY = 4


def sweep(fit: Fit) -> Fit:
    problem, likelihood = fit.problem, fit.likelihood
    # A start comes with its link fitted.
    is_start = fit.link_posterior is not None and not fit.history
    linked = fit if is_start else with_link_refitted(fit)
    model = JointModel.of(linked.with_effects_linearised(), fit.rows)
    change, eta, _ = ascend(model, model.parameters, fit.rows)
    moved = model.moved(change, eta)

    is_unit = fit.settings is not None
    signal_variance = 1 if is_unit else likelihood.signal_variance
    gradients = model.slopes.pull(fit.rows.derivatives(eta).gradient)
    updates = [
        direction.with_prior_updated(problem, scores, signal_variance, is_unit=is_unit)
        for direction, scores in zip(moved.directions, gradients, strict=True)
    ]
    odds = np.sum(fit.rows.own_derivatives(eta).information * moved.cavity_variance, axis=0)
    leverage = odds / (1 + odds) + moved.freedom / problem.weights.sum()
    moved = replace(
        moved,
        likelihood=likelihood.refit(problem.y, problem.weights, eta, leverage),
        directions=tuple(direction for direction, _ in updates),
    )
    evidence = moved.evidence_given_directions
    return replace(moved, history=(*fit.history, evidence + sum(own for _, own in updates)))


def converge(
    fit: Fit,
    *,
    tol: float = 1.0,
    min_iter: int = 2,
    max_iter: int = 12,
    sweep: Callable[[Fit], Fit] = sweep,
) -> Fit:
    """Sweep until two sweeps gain under `tol` nats, and as much again for each 500 rows."""
    earliest = max(len(fit.history) + min_iter, 3)

    def step(fit: Fit) -> tuple[Fit, float]:
        fit = sweep(fit)
        return fit, np.inf if len(fit.history) < earliest else fit.evidence - fit.history[-3]

    run = iterate(step, fit, tol=tol * (1 + fit.problem.weights.sum() / 500), max_iter=max_iter)
    return replace(run.state, converged=run.converged)


def with_link_refitted(fit: Fit) -> Fit:
    """Bring the directions to unit variance, uncertainty included, and fit the link to them."""
    if (settings := fit.settings) is None:
        information = fit.rows.derivatives(fit.eta).information
        posterior = LinkPosterior.of_intercept(fit.link, fit.inputs, information)
        return replace(fit, link_posterior=posterior)
    if fit.link_posterior is not None and fit.history:
        settings = settings.updated(fit.link_posterior, fit.likelihood.signal_variance)
        is_short = min(settings.n_inducing, MAX_INDUCING) > 1.3 * len(fit.link.inducing)
        if (is_short and len(fit.history) % 2) or len(fit.history) % _REPLACE_EVERY == 2:
            settings = replace(settings, rows=None)
    V = np.array([direction.variances for direction in fit.directions])
    factors = (fit.inputs.var(axis=1) + V.mean(axis=1) + 1e-12) ** -0.5
    U, V = fit.inputs * factors[:, None], V * factors[:, None] ** 2
    if fit.effects is None:
        posterior, settings = settings.fit(U, V, fit.eta, fit.rows)
    else:
        posterior, settings = fit_link(U, V, fit.eta, fit.rows, settings, fit.effects)
    return replace(
        fit,
        directions=tuple(map(Direction.scaled, fit.directions, factors)),
        link=posterior.link,
        eta=fit.eta_from(posterior.link.at(posterior.features)),
        settings=settings,
        link_posterior=posterior,
    )
