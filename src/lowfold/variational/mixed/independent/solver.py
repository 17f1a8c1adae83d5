"""Maximise the ELBO, and then the likelihood itself."""

from dataclasses import replace

import numpy as np

from lowfold.numerics.iteration import Run, iterate
from lowfold.variational.mixed.independent import stacks
from lowfold.variational.mixed.independent.batches import Batch, by_level, make_batches
from lowfold.variational.mixed.independent.elbo import ProfiledElbo
from lowfold.variational.mixed.independent.messages import GroupMessage, split, starting_point
from lowfold.variational.mixed.independent.quadrature import TOTAL_ERROR, Quadrature
from lowfold.variational.mixed.independent.rules import rule_sequence
from lowfold.variational.mixed.newton import (
    Objective,
    Point,
    ascend,
    invert_curvature,
    snap_to_boundary,
    with_dispersion,
)
from lowfold.variational.mixed.problem import MixedProblem, Solution, column_signs, free_entries

_STEPS_BETWEEN_CHECKS = 5
# Quadrature errs more in the gradient than in the value. This is 0.01 standard errors, in nats.
_GRADIENT_ERROR = 5e-5
_SLACK_FOR_DIFFERENCES = 1e-9


def solve(problem: MixedProblem, *, refine: bool, tol: float, max_iter: int) -> Solution:
    """Fit a model that has one term and is not Gaussian, in time and memory linear in the rows.

    The ELBO is maximised first, and with `refine` its q then places quadrature nodes for maximum
    likelihood. Each group gets nodes until a finer rule agrees. If the finest rule leaves more than
    0.005 nats of disagreement over all groups, as it may with several slopes and binary data, the
    result is not marked exact. Past five effects a group, Sobol' points replace the grid and the
    ELBO gives the curvature.

    Each stage stops when a step promises less than `tol` nats, or after `max_iter` steps. It is for
    the caller to warn if the result has not converged.
    """
    batches, blocks = make_batches(problem), problem.terms[0].blocks
    elbo = _whole(ProfiledElbo(batches, blocks))
    parameters, messages = starting_point(batches, blocks)
    near = Point(parameters, -np.inf, np.empty(0), np.empty(0), messages)
    start = elbo(parameters, near, len(problem.y) / 1000)
    run = ascend(elbo, start, tol=tol, max_iter=max_iter, noise=_noise(batches, parameters))
    if refine:
        return _refine(problem, batches, run, tol, max_iter)
    point = _snapped(problem, elbo, run.state, tol)
    coef, root = split(point.parameters, problem.X.shape[1], blocks)
    effects = []
    for message in point.state:
        mean, spread = message.posterior(coef, root)
        spread = stacks.product(root, spread)
        effects.append((root @ mean, stacks.outer(spread, spread)))
    solution = _report(problem, replace(point, state=effects), run, batches)
    return replace(solution, is_exact=False, method="Gaussian variational bound")


def _whole(objective: ProfiledElbo | Quadrature) -> Objective:
    """The objective with its derivatives in the dispersion too, if the family has one."""

    def dispersed(parameters: np.ndarray, near: Point, slack: float) -> Point:
        slack = min(slack, _SLACK_FOR_DIFFERENCES)
        here = objective(parameters, near, slack)
        return with_dispersion(here, lambda moved: objective(moved, here, slack))

    return dispersed if objective.batches[0].family.has_dispersion else objective


def _refine(
    problem: MixedProblem, batches: list[Batch], run: Run[Point], tol: float, max_iter: int
) -> Solution:
    """Maximise the likelihood from the ELBO's maximum, checking the rules after each ascent."""
    blocks = problem.terms[0].blocks
    n_rows = sum(len(batch.levels) if batch.is_pooled else batch.scale.size for batch in batches)
    rules, is_grid = rule_sequence(sum(blocks), n_rows)
    lowest = [np.zeros(len(batch.levels), int) for batch in batches]
    quadrature = Quadrature(batches, blocks, run.state.state, rules, lowest)
    quadrature, error = quadrature.refined(run.state.parameters)
    n_steps, has_converged, steps_per_round = 0, False, min(_STEPS_BETWEEN_CHECKS, max_iter)

    def one_round(start: Point) -> tuple[Point, float]:
        nonlocal quadrature, error, n_steps, has_converged
        noise = 2 * error + _noise(batches, start.parameters) + _GRADIENT_ERROR
        ascent = ascend(_whole(quadrature), start, tol=tol, max_iter=steps_per_round, noise=noise)
        n_steps += ascent.n_iter - 1
        point, before = ascent.state, quadrature
        quadrature, error = quadrature.refined(point.parameters)
        if quadrature is not before:
            return _whole(quadrature)(point.parameters, point, tol), np.inf
        is_stuck = ascent.n_iter <= steps_per_round
        has_converged = ascent.converged
        return point, 0.0 if has_converged or is_stuck else np.inf

    start = _whole(quadrature)(run.state.parameters, run.state, tol)
    rounds = iterate(one_round, start, tol=0.0, max_iter=-(-max_iter // steps_per_round))
    point = _snapped(problem, _whole(quadrature), rounds.state, tol)
    if not is_grid:
        # The curvature is a small difference of large terms, for which such points are too rough.
        bound = _whole(ProfiledElbo(batches, blocks))(point.parameters, run.state, tol)
        point = replace(point, curvature=bound.curvature)
    name = "adaptive Gauss–Hermite quadrature" if is_grid else "quasi-Monte Carlo integration"
    solution = _report(problem, point, run, batches)
    return replace(
        solution,
        is_exact=error <= TOTAL_ERROR,
        method=name if error <= TOTAL_ERROR else f"{name}, to within about {error:.1g} nats",
        n_iter=solution.n_iter + n_steps,
        converged=rounds.converged and has_converged,
    )


def _noise(batches: list[Batch], parameters: np.ndarray) -> float:
    """With huge counts the objective is a small difference of terms as large as its constants."""
    return 1e-14 * float(sum(np.abs(batch.at(parameters).constant).sum() for batch in batches))


def _snapped(problem: MixedProblem, objective: Objective, point: Point, tol: float) -> Point:
    rows, columns = free_entries(problem.terms[0].blocks)
    return snap_to_boundary(objective, point, problem.X.shape[1], rows == columns, tol)


def _report(problem: MixedProblem, point: Point, run: Run[Point], batches: list[Batch]) -> Solution:
    """The exact solution at a point whose state holds the effects, after `run` on the ELBO."""
    (term,), family = problem.terms, batches[0].at(point.parameters).family
    coef, root = split(point.parameters, problem.X.shape[1], term.blocks)
    flips = column_signs(root)
    signs = np.r_[np.ones(len(coef)), flips[free_entries(term.blocks)], [1] * family.has_dispersion]
    means, covariances = (by_level(batches, list(own)) for own in zip(*point.state, strict=True))

    eta = problem.offset + problem.X @ coef + term.at_rows(means)
    information = problem.counts * family.information(eta)
    precision, cross = (
        np.moveaxis(term.level_sums(columns * information[:, None]), 0, -1)
        for columns in (term.Z, problem.X)
    )
    effects = GroupMessage(precision, np.zeros(means.T.shape), cross).effects(coef, root)
    return Solution(
        coef=coef,
        roots=(root * flips,),
        family=family,
        parameter_covariance=invert_curvature(point.curvature) * np.outer(signs, signs),
        effects=(replace(effects, means=means, covariances=covariances),),
        information=information,
        log_likelihood=point.value,
        is_exact=True,
        elbo_history=np.array(run.history),
        method="exact maximum likelihood",
        n_iter=run.n_iter,
        converged=run.converged,
    )
