"""Finish a sample's fit on all the rows: L-BFGS, preconditioned by the sample's Hessian.

A pass over the table gives only the likelihood and its gradient. The priors stay the sample's.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from lowfold.arrays import beside, namespace, to_host
from lowfold.numerics import Array
from lowfold.numerics.iteration import progress
from lowfold.numerics.optimise import lbfgs_direction
from lowfold.supervised.index_model.adjustment import adjuster_features
from lowfold.supervised.index_model.fit import Fit
from lowfold.supervised.index_model.joint import JointModel
from lowfold.supervised.index_model.model import IndexModel
from lowfold.supervised.index_model.newton import newton_step
from lowfold.supervised.index_model.rows import RowLikelihood
from lowfold.supervised.index_model.sweeps import with_link_refitted
from lowfold.supervised.index_model.training import AllRows

_MAX_PASSES = 5
# Passes stop once the log likelihood is within this of its maximum, for each parameter. The true
# parameters would be as far from it.
_TOLERANCE = 0.5


def fit_all_rows(fit: Fit, all_rows: AllRows) -> Fit:
    growth = all_rows.effective_size / fit.problem.weights.sum()
    problem = replace(fit.problem, weights=fit.problem.weights * growth)
    fit = with_link_refitted(replace(fit, problem=problem, likelihood=fit.likelihood.row_by_row()))
    fit = fit.with_effects_linearised()
    assert fit.link_posterior is not None
    joint, derivatives = JointModel.of(fit, fit.rows), fit.rows.derivatives(fit.eta)
    # The sample underrates the curvature in the link's tails, so the steps are damped as by
    # Levenberg and Marquardt, with the prior scaled like the rows. The solution is unchanged.
    damped = joint.with_link(fit.link_posterior.narrowed(growth))
    # An exact solve would also run along the scores' scales, which the link offsets to first order.
    solve = partial(newton_step, damped, derivatives)

    def after(change: np.ndarray) -> Fit:
        return joint.moved(change, joint.eta_after(change))

    best = step = gradient = np.zeros_like(joint.parameters)
    highest, start, secants = -np.inf, IndexModel.of(after(best)), []
    promised: list[float] = []
    with progress("Fitting all the rows") as tick:
        for _ in range(_MAX_PASSES):
            model, parameters = (
                IndexModel.of(after(best + step)),
                joint.parameters + best + step,
            )
            sums = all_rows.total(partial(_sums, start, model, fit.link_posterior.whitening))
            tick()
            penalty = joint.penalty(parameters)
            objective, found = sums[0] - parameters @ penalty / 2, joint.chained(sums[1:]) - penalty
            secants.append((step, gradient - found))
            if is_better := objective > highest:
                best, highest, gradient = best + step, objective, found
            step = lbfgs_direction(gradient, secants, solve)
            promised.append(step @ gradient / 2)
            rate = promised[-1] / (promised[-2:][0] + 1e-300)
            if is_better and rate * promised[-1] < _TOLERANCE * len(step):
                return after(best + step)
    return after(best)


def _sums(
    start: IndexModel,
    model: IndexModel,
    whitening: np.ndarray,
    values: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """The likelihood of some rows and then its gradient, with the nuisance values of `start`."""

    xp = namespace(values)

    def of(chunk: slice) -> np.ndarray:
        features = xp.asarray(model.basis(values[chunk, :], np.float32), dtype=xp.float64)
        initial, Z = _through(start, features)[1], np.empty((0, features.shape[1]))
        link_features, eta = _through(model, features)
        if start.adjustment is not None and model.adjustment is not None:
            Z = adjuster_features(model.adjustment.basis, values[chunk])
            initial += start.adjustment.effects @ Z
            eta += model.adjustment.effects @ Z
        nuisance = model.likelihood.nuisance(initial, np.zeros_like(initial))
        rows = RowLikelihood(model.likelihood, y[chunk], weights[chunk], nuisance)
        by_eta = rows.derivatives(eta).gradient
        gradient = beside(by_eta, features)
        by_score = xp.sum(model.link.slopes(link_features).values * gradient, axis=1)
        by_feature, totals = to_host(by_score @ features.T), to_host(xp.sum(by_score, axis=1))
        parts = zip(by_feature, totals, model.active, model.centres, strict=True)
        by_direction = [sums[active] - total * centre for sums, total, active, centre in parts]
        by_link = to_host(gradient @ link_features.T) @ whitening.T
        return np.concatenate(
            [[rows.objective(eta)], *by_direction, by_link.ravel(), (by_eta @ Z.T).ravel()]
        )

    return np.sum([of(chunk) for chunk in model.chunks(len(y), values)], axis=0)


def _through(model: IndexModel, features: Array) -> tuple[Array, np.ndarray]:
    """The link's features, which stay on any device, and η."""
    link_features = model.link.features(beside(model.coefficients, features) @ features)
    return link_features, to_host(beside(model.link.heights, features) @ link_features)
