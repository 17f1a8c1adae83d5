"""Three ways to go from the profile's maximum to the estimates and their covariance."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from lowfold.variational.mixed.crossed.cumulants import cumulant_correction
from lowfold.variational.mixed.crossed.determinant import (
    dropped_likelihood,
    with_dropped_likelihood,
)
from lowfold.variational.mixed.crossed.nested import NestedRule
from lowfold.variational.mixed.crossed.posterior import EffectsPosterior
from lowfold.variational.mixed.crossed.profile import SETTLED, STEP, Profile
from lowfold.variational.mixed.newton import Point, ascend, invert_curvature

_EXACT = 0.01  # nats by which a coarser grid may differ


@dataclass(frozen=True)
class Estimate:
    """β and the profile's coordinates `x`, with their joint covariance and the posterior there."""

    coef: np.ndarray
    x: np.ndarray
    covariance: np.ndarray
    posterior: EffectsPosterior
    value: float
    is_exact: bool = False
    converged: bool = True


def at_point(profile: Profile, point: Point) -> Estimate:
    """The estimate as it stands."""
    fit, drift = point.state
    q, size = fit.posterior, len(point.parameters)
    response = np.vstack([0 * drift if profile.is_gaussian else drift, np.eye(size)])
    covariance = block_diag(profile.coef_covariance(point.parameters, q), np.zeros((size, size)))
    covariance += response @ invert_curvature(point.curvature) @ response.T
    is_exact = profile.is_gaussian and profile.layout.is_exact
    return Estimate(q.coef, point.parameters, covariance, q, point.value, is_exact)


def with_cumulant_correction(profile: Profile, start: Estimate) -> Estimate:
    """One Newton step with `cumulant_correction` added, whose own curvature is slight."""
    p, q = len(start.coef), start.posterior
    origin, gain = np.r_[start.coef, start.x], cumulant_correction(q)
    moves = STEP * _axes(profile, start)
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
            return Estimate(coef, x, at_point(profile, point).covariance, fit.posterior, value)
    return replace(start, value=start.value + gain)


def by_quadrature(
    profile: Profile, start: Estimate, count: int, *, tol: float, max_iter: int
) -> Estimate:
    """Newton's ascent of the nested likelihood, with `count` nodes that follow the parameters."""
    rule = NestedRule(profile.problem, profile.layout, count)
    coarse = NestedRule(profile.problem, profile.layout, count * 4 // 5)
    p, origin, axes = len(start.coef), np.r_[start.coef, start.x], _axes(profile, start)

    def evaluate(
        move: np.ndarray, near: EffectsPosterior
    ) -> tuple[EffectsPosterior, float, np.ndarray]:
        parameters = origin + move @ axes
        q = profile.hold(parameters, near).posterior
        value, in_coef, in_roots = rule.integrate(q)
        in_x = profile.pack(in_roots) @ profile.parameters(parameters[p:])[2]
        return q, value, axes @ np.r_[in_coef, in_x]

    def point(move: np.ndarray, near: EffectsPosterior, least: float) -> Point:
        q, value, gradient = evaluate(move, near)
        if value < least:  # refused, so spare its curvature
            return Point(move, -np.inf, gradient, np.eye(len(move)))
        changes = [gradient - evaluate(move + step, q)[2] for step in STEP * np.eye(len(move))]
        return Point(move, value, gradient, (changes + np.transpose(changes)) / (2 * STEP), q)

    first = point(np.zeros(len(origin)), start.posterior, -np.inf)
    noise = abs(coarse.integrate(first.state)[0] - first.value)
    run = ascend(
        lambda move, near, _: point(move, near.state, near.value - noise),
        first,
        tol=tol,
        max_iter=max_iter,
        noise=noise,
    )
    best = run.state
    coef, x = np.split(origin + best.parameters @ axes, [p])
    x[(start.x == 0) & (np.abs(x) < STEP)] = 0
    covariance = axes.T @ invert_curvature(best.curvature) @ axes
    is_exact = abs(coarse.integrate(best.state)[0] - best.value) < _EXACT
    return Estimate(coef, x, covariance, best.state, best.value, is_exact, run.converged)


def _axes(profile: Profile, estimate: Estimate) -> np.ndarray:
    """Rows that move β, or one coordinate, by about a standard error."""
    return block_diag(profile.coef_axes(estimate.posterior).T, np.eye(len(estimate.x)))
