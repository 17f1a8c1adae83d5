"""Maximise the ELBO, and then the likelihood itself."""

from dataclasses import replace

import numpy as np

from lowfold.numerics.iteration import Run, iterate
from lowfold.variational.mixed.independent import stacks
from lowfold.variational.mixed.independent.batches import Batch, by_level, make_batches
from lowfold.variational.mixed.independent.elbo import ProfiledElbo
from lowfold.variational.mixed.independent.gaussian import GaussianLikelihood
from lowfold.variational.mixed.independent.messages import split, starting_point
from lowfold.variational.mixed.independent.quadrature import TOTAL_ERROR, Quadrature
from lowfold.variational.mixed.independent.rules import rule_sequence
from lowfold.variational.mixed.newton import Objective, Point, ascend, invert_curvature
from lowfold.variational.mixed.problem import MixedProblem, Solution, free_entries

_STEPS_BETWEEN_CHECKS = 5
# Quadrature errs more in the gradient than in the value. This is 0.01 standard errors, in nats.
_GRADIENT_ERROR = 5e-5


def solve(
    problem: MixedProblem, *, refine: bool = True, tol: float = 1e-6, max_iter: int = 200
) -> Solution:
    """Fit a model that has one term, in time and memory linear in the rows.

    For a Gaussian family the ELBO is the likelihood. For the others it is maximised first, and
    with `refine` its q then places quadrature nodes for maximum likelihood. Each group gets nodes
    until a finer rule agrees. If the finest rule leaves more than 0.005 nats of disagreement over
    all groups, as it may with several slopes and binary data, the result is not marked exact.
    Past five effects a group, Sobol' points replace the grid and the ELBO gives the curvature.

    Each stage stops when a step promises less than `tol` nats, or after `max_iter` steps. It is for
    the caller to warn if the result has not converged.
    """
    batches, blocks = make_batches(problem), problem.terms[0].blocks
    if problem.family == "gaussian":
        return _solve_gaussian(batches, blocks, tol, max_iter)
    elbo, (parameters, messages) = ProfiledElbo(batches, blocks), starting_point(batches, blocks)
    near = Point(parameters, -np.inf, np.empty(0), np.empty(0), messages)
    start = elbo(parameters, near, len(problem.y) / 1000)
    run = ascend(elbo, start, tol=tol, max_iter=max_iter, noise=_rounding(batches))
    if refine:
        return _refine(run, elbo, tol, max_iter)
    point = _snap_to_boundary(elbo, run.state, blocks, len(batches[0].X), tol)
    coef, root = split(point.parameters, blocks)
    effects = []
    for message in point.state:
        mean, spread = message.posterior(coef, root)
        spread = stacks.product(root, spread)
        effects.append((root @ mean, stacks.outer(spread, spread)))
    solution = _report(replace(point, state=effects), run, batches, blocks)
    return replace(solution, is_exact=False, method="Gaussian variational bound")


def _solve_gaussian(
    batches: list[Batch], blocks: tuple[int, ...], tol: float, max_iter: int
) -> Solution:
    likelihood, p = GaussianLikelihood.from_batches(batches, blocks), len(batches[0].X)
    noise = likelihood.rough_noise()
    start = np.append(starting_point(batches, blocks, noise)[0], np.log(noise))
    run = ascend(likelihood, likelihood(start), tol=tol, max_iter=max_iter)
    point = _snap_to_boundary(likelihood, run.state, blocks, p, tol)
    noise = float(np.exp(point.parameters[-1]))
    curvature = point.curvature.copy()
    curvature[-1] /= noise
    curvature[:, -1] /= noise
    # The curvature between mean and variances has expectation zero. Leaving it out gives the
    # coefficients their usual covariance, that of generalised least squares.
    curvature[:p, p:] = curvature[p:, :p] = 0
    point = replace(point, parameters=point.parameters[:-1], curvature=curvature)
    return replace(_report(point, run, batches, blocks), noise=noise)


def _refine(run: Run[Point], elbo: ProfiledElbo, tol: float, max_iter: int) -> Solution:
    """Maximise the likelihood from the ELBO's maximum, checking the rules after each ascent."""
    batches, blocks = elbo.batches, elbo.blocks
    n_rows = sum(len(batch.levels) if batch.is_pooled else batch.y.size for batch in batches)
    rules, is_grid = rule_sequence(sum(blocks), n_rows)
    lowest = [np.zeros(len(batch.levels), int) for batch in batches]
    quadrature = Quadrature(batches, blocks, run.state.state, rules, lowest)
    quadrature, error = quadrature.refined(run.state.parameters)
    n_steps, has_converged, steps_per_round = 0, False, min(_STEPS_BETWEEN_CHECKS, max_iter)

    def one_round(start: Point) -> tuple[Point, float]:
        nonlocal quadrature, error, n_steps, has_converged
        noise = 2 * error + _rounding(batches) + _GRADIENT_ERROR
        ascent = ascend(quadrature, start, tol=tol, max_iter=steps_per_round, noise=noise)
        n_steps += ascent.n_iter - 1
        point, before = ascent.state, quadrature
        quadrature, error = quadrature.refined(point.parameters)
        if quadrature is not before:
            return quadrature(point.parameters), np.inf
        is_stuck = ascent.n_iter <= steps_per_round
        has_converged = ascent.converged
        return point, 0.0 if has_converged or is_stuck else np.inf

    start = quadrature(run.state.parameters)
    rounds = iterate(one_round, start, tol=0.0, max_iter=max(max_iter // steps_per_round, 2))
    point = _snap_to_boundary(quadrature, rounds.state, blocks, len(batches[0].X), tol)
    if not is_grid:
        # The curvature is a small difference of large terms, for which such points are too rough.
        point = replace(point, curvature=elbo(point.parameters, run.state, tol).curvature)
    name = "adaptive Gauss–Hermite quadrature" if is_grid else "quasi-Monte Carlo integration"
    solution = _report(point, run, batches, blocks)
    return replace(
        solution,
        is_exact=error <= TOTAL_ERROR,
        method=name if error <= TOTAL_ERROR else f"{name}, to within about {error:.1g} nats",
        n_iter=solution.n_iter + n_steps,
        converged=run.converged and rounds.converged and has_converged,
    )


def _rounding(batches: list[Batch]) -> float:
    """With huge counts the objective is a small difference of terms as large as its constants."""
    return 1e-14 * float(sum(np.abs(batch.constant).sum() for batch in batches))


def _snap_to_boundary(
    objective: Objective, point: Point, blocks: tuple[int, ...], p: int, tol: float
) -> Point:
    """Zero the root's entries that were on their way to zero, if that costs at most `tol`."""
    rows, columns = free_entries(blocks)
    entries = p + np.arange(len(rows))
    costs = np.abs(np.diag(point.curvature)[entries]) * point.parameters[entries] ** 2 / 2
    is_small = (costs <= 10 * tol) & (np.abs(point.parameters[entries]) < 0.1)
    if not is_small[rows == columns].any():
        return point
    parameters = point.parameters.copy()
    parameters[entries[is_small]] = 0
    settled = objective(parameters, point, tol / 10)
    return settled if settled.value >= point.value - tol else point


def _report(
    point: Point, run: Run[Point], batches: list[Batch], blocks: tuple[int, ...]
) -> Solution:
    """The exact solution at a point whose state holds the effects, after `run` on the ELBO."""
    coef, root = split(point.parameters, blocks)
    # A column of the root and its negative give the same model.
    column_signs = np.where(np.diag(root) < 0, -1.0, 1.0)
    signs = np.ones(len(point.curvature))
    signs[len(coef) : len(point.parameters)] = column_signs[free_entries(blocks)[1]]
    return Solution(
        coef=coef,
        roots=(root * column_signs,),
        noise=1.0,
        parameter_covariance=invert_curvature(point.curvature) * np.outer(signs, signs),
        effects=(by_level(batches, [mean for mean, _ in point.state]),),
        effect_covariances=(by_level(batches, [covariance for _, covariance in point.state]),),
        log_likelihood=point.value,
        is_exact=True,
        elbo_history=np.array(run.history),
        method="exact maximum likelihood",
        n_iter=run.n_iter,
        converged=run.converged,
    )
