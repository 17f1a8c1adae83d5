"""Ways to go from the profile's maximum to the estimates and their covariance."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from lowfold.variational.mixed.crossed.cumulants import cumulant_correction
from lowfold.variational.mixed.crossed.determinant import (
    dropped_likelihood,
    with_dropped_likelihood,
)
from lowfold.variational.mixed.crossed.nested import NestedRule, enough_nodes
from lowfold.variational.mixed.crossed.posterior import EffectsPosterior
from lowfold.variational.mixed.crossed.profile import SETTLED, STEP, Profile, SiteProfile
from lowfold.variational.mixed.newton import (
    Point,
    ascend,
    invert_curvature,
    snap_to_boundary,
    with_dispersion,
)
from lowfold.variational.mixed.problem import Solution

NEWTON_STEPS = 12  # these only finish what a cheaper method began, or leave a saddle
_EXACT = 0.01  # nats by which finer grids may differ
_SMALL_STEP = 1e-5  # of differences between exact gradients, in standard errors


@dataclass(frozen=True)
class Estimate:
    """β and the profile's coordinates `x`, with their joint covariance and the posterior there."""

    coef: np.ndarray
    x: np.ndarray
    covariance: np.ndarray
    posterior: EffectsPosterior
    value: float
    method: str
    is_exact: bool = False
    converged: bool = True


def solution(
    profile: Profile, estimate: Estimate, elbos: list[float], n_iter: int, restores: bool
) -> Solution:
    """The estimate in the problem's own parameters."""
    q, X, method = estimate.posterior, profile.problem.X, estimate.method
    if not profile.layout.is_exact:
        method += ", with the levels of large groupings taken as independent"
        method += " and their covariances then estimated" * restores
    entries, _, jacobian = profile.coordinates.parameters(estimate.x)
    signs = profile.coordinates.signs(entries)
    jacobian[: len(signs)] *= signs[:, None]
    jacobian = block_diag(np.eye(len(estimate.coef)), jacobian)
    fits = q.factor.fixed.fits if len(q.coef) else q.factor.smooth(X)[0]
    return Solution(
        coef=estimate.coef,
        roots=profile.coordinates.roots(entries * signs),
        family=q.factor.design.problem.family,
        parameter_covariance=jacobian @ estimate.covariance @ jacobian.T,
        effects=q.term_effects(fits),
        information=q.sites.precision,
        log_likelihood=estimate.value,
        is_exact=estimate.is_exact,
        elbo_history=np.array(elbos),
        method=method,
        n_iter=n_iter,
        converged=estimate.converged,
    )


def at_point(profile: SiteProfile, point: Point, method: str) -> Estimate:
    """The estimate as it stands."""
    fit, drift = point.state
    q, size = fit.posterior, len(point.parameters)
    response = np.vstack([drift, np.eye(size)])
    covariance = block_diag(profile.coef_covariance(point.parameters, q), np.zeros((size, size)))
    covariance += response @ invert_curvature(point.curvature) @ response.T
    return Estimate(q.coef, point.parameters, covariance, q, point.value, method)


def with_cumulant_correction(profile: SiteProfile, start: Estimate) -> Estimate:
    """One Newton step with `cumulant_correction` added, whose own curvature is slight."""
    p, q, method = len(start.coef), start.posterior, f"{start.method}, corrected for skewness"
    origin, gain = np.r_[start.coef, start.x], cumulant_correction(q)
    moves = STEP * block_diag(q.factor.fixed.spread.T, np.eye(len(start.x)))
    gains = [cumulant_correction(profile.hold(origin + move, q).posterior) - gain for move in moves]
    step = start.covariance @ np.linalg.solve(moves, gains)
    step[p:][start.x == 0] = 0
    for length in 1, 1 / 2, 1 / 4:
        coef, x = np.split(origin + length * step, [p])
        fit = profile.hold(np.r_[coef, x], q)
        value = (
            fit.value
            + cumulant_correction(fit.posterior)
            + dropped_likelihood(fit.posterior.factor)
        )
        if fit.error <= 1e-6 and value > start.value + gain:
            # Errors grow with the variances, so the curvature is taken again.
            point = with_dropped_likelihood(profile, profile.point(x, profile.fit(x, q, SETTLED)))
            covariance = at_point(profile, point, method).covariance
            return Estimate(coef, x, covariance, fit.posterior, value, method)
    return replace(start, value=start.value + gain, method=method)


def by_quadrature(
    profile: SiteProfile, x: np.ndarray, near: EffectsPosterior, *, tol: float, max_iter: int
) -> Estimate:
    """Newton's ascent of the nested likelihood, with nodes that follow the parameters.

    Those are a move from the β of `near` in standard errors, the roots' coordinates, and then any
    dispersion's.
    """
    coordinates, problem = profile.coordinates, profile.problem
    p, n_free = len(near.coef), len(coordinates.is_diagonal)
    axes = block_diag(near.factor.fixed.spread, np.eye(len(x)))
    axes[p + n_free :] *= coordinates.dispersion_unit
    origin = np.append(near.coef, 0 * x)

    def placed(parameters: np.ndarray, q: EffectsPosterior) -> EffectsPosterior:
        return profile.hold(origin + axes @ parameters, q, tol).posterior

    def evaluate(rule: NestedRule, parameters: np.ndarray) -> Point:
        coef, x = np.split(origin + axes @ parameters, [p])
        entries, _, jacobian = coordinates.parameters(x)
        own = problem.at(parameters[-1])
        value, in_coef, in_roots = rule.integrate(own, coef, coordinates.roots(entries))
        in_x = coordinates.pack(in_roots) @ jacobian[:n_free, :n_free]
        return Point(parameters, value, np.append(in_coef @ axes[:p, :p], in_x), np.empty(0))

    def point(parameters: np.ndarray, q: EffectsPosterior, least: float) -> Point:
        rule = NestedRule(q, counts)
        here = evaluate(rule, parameters)
        if here.value < least:  # refused, so spare its curvature
            return replace(here, value=-np.inf)
        steps = _SMALL_STEP * np.eye(p + n_free, len(parameters))
        changes = np.array([here.gradient - evaluate(rule, parameters + s).gradient for s in steps])
        here = replace(here, curvature=(changes + changes.T) / (2 * _SMALL_STEP), state=q)
        if not problem.family.has_dispersion:
            return here
        return with_dispersion(here, lambda moved: evaluate(rule, moved))

    def objective(parameters: np.ndarray, near: Point, _: float) -> Point:
        if coordinates.has_diverged((axes @ parameters)[p:]):
            return replace(near, value=-np.inf)
        return point(parameters, placed(parameters, near.state), near.value - tol)

    parameters = np.append(np.zeros(p), x / axes.diagonal()[p:])
    q = placed(parameters, near)
    counts, error = enough_nodes(q, None)
    for _ in range(2):  # the variances grow from the ELBO's, and may then need more nodes
        first = point(parameters, q, -np.inf)
        run = ascend(objective, first, tol=tol, max_iter=max_iter, noise=max(error, _EXACT / 100))
        best = snap_to_boundary(objective, run.state, p, coordinates.is_diagonal, tol)
        parameters, q = best.parameters, best.state
        finer, error = enough_nodes(q, counts, allowed=_EXACT / 2)
        if finer == counts:
            break
        counts = finer
    coef, x = np.split(origin + axes @ parameters, [p])
    covariance = axes @ invert_curvature(best.curvature) @ axes.T
    outcome = "nested quadrature", error < _EXACT, run.converged
    return Estimate(coef, x, covariance, q, best.value, *outcome)
