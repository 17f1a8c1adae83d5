"""Maximise the variational bound, then the likelihood that expectation propagation estimates."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from lowfold.numerics.iteration import minimise
from lowfold.variational.mixed.crossed.layout import arrange
from lowfold.variational.mixed.crossed.posterior import Posterior
from lowfold.variational.mixed.crossed.profile import SETTLED, Profile
from lowfold.variational.mixed.crossed.sites import Fit, bound_rule, propagation_rule
from lowfold.variational.mixed.newton import Point, ascend, invert_curvature
from lowfold.variational.mixed.problem import Problem, Solution

# The most effects in the dense block. The other families factor it five times as often.
GAUSSIAN_DENSE_LIMIT = 1500
DENSE_LIMIT = 800

_NEWTON_STEPS = 12  # these only finish what L-BFGS began, or leave a saddle, and each is dear
_NEAR_BOUNDARY = 0.3  # in the profile's coordinates, so a part of a standard error


def solve(
    problem: Problem, *, refine: bool = True, tol: float = 1e-6, max_iter: int = 200
) -> Solution:
    """Fit a mixed model with any number of terms, to within `tol` nats.

    q is a Gaussian over all effects, with the covariances that `layout` describes. For a Gaussian
    model whose terms are nested, or hold at most `GAUSSIAN_DENSE_LIMIT` effects besides the
    largest, its bound is the likelihood. For the other families `refine` goes on from the bound to
    expectation propagation, as Hall, Johnstone, Ormerod, Wand and Yu do for one term.

    As in lme4, a Gaussian model's β is taken to be uncorrelated with its variances, which is true
    of the expected curvature.
    """
    is_gaussian = problem.family == "gaussian"
    layout = arrange(problem.terms, GAUSSIAN_DENSE_LIMIT if is_gaussian else DENSE_LIMIT)
    profile = Profile(problem, layout, bound_rule)
    x, fit, bounds = _climb(profile, profile.start(), None, tol, max_iter)
    n_iter = len(bounds) - 1
    propagates = refine and not is_gaussian
    if propagates:
        profile = Profile(problem, layout, propagation_rule)
        x, fit, values = _climb(profile, x, fit.posterior, tol, max(max_iter - n_iter, 1))
        n_iter += len(values) - 1

    def objective(x: np.ndarray, near: Point, _: float) -> Point:
        fit = profile.fit(x, near.state[0].posterior, SETTLED)
        if fit.error > tol or fit.value < near.value:  # refused, so spare its curvature
            return replace(near, value=-np.inf)
        return profile.point(x, fit)

    start = profile.point(x, profile.fit(x, fit.posterior, SETTLED))
    run = ascend(objective, start, tol=tol, max_iter=min(max(max_iter - n_iter, 1), _NEWTON_STEPS))
    if not propagates:
        bounds += [value for value in run.history if value > bounds[-1]]

    fit, drift = run.state.state
    x, fit = _snap(profile, run.state.parameters, fit, tol)
    entries, noise, jacobian = profile.parameters(x)
    q, roots = fit.posterior, profile.roots(entries)

    # A root's columns have free signs. They are chosen to make its diagonal positive.
    signs = [np.broadcast_to(np.where(np.diag(root) < 0, -1, 1), root.shape) for root in roots]
    jacobian[: len(entries)] *= profile.pack(signs)[:, None]
    response = np.vstack([0 * drift if is_gaussian else drift, jacobian])
    covariance = block_diag(profile.coef_covariance(q), np.zeros_like(jacobian))
    covariance += response @ invert_curvature(run.state.curvature) @ response.T
    effects, effect_covariances = zip(*map(q.level_moments, range(len(roots))), strict=True)
    is_exact = is_gaussian and layout.is_exact
    method = "expectation propagation" if propagates else "the Gaussian variational bound"
    return Solution(
        coef=q.coef,
        roots=profile.roots(entries * profile.pack(signs)),
        noise=noise,
        parameter_covariance=covariance,
        effects=effects,
        effect_covariances=effect_covariances,
        log_likelihood=fit.value,
        is_exact=is_exact,
        elbo_history=np.array(bounds),
        method="maximum likelihood" if is_exact else method,
        n_iter=n_iter + len(run.history) - 1,
        converged=run.converged and fit.error <= tol,
    )


def _climb(
    profile: Profile, x: np.ndarray, near: Posterior | None, tol: float, max_iter: int
) -> tuple[np.ndarray, Fit, list[float]]:
    """The best coordinates that L-BFGS meets, their fit, and each value that was a new best."""
    best_x, best = x, profile.fit(x, near, tol)
    values = [best.value]

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal best_x, best
        fit = best if np.array_equal(x, best_x) else profile.fit(x, best.posterior, tol / 100)
        if fit.error > max(tol, best.error):  # too far out for its value to mean anything
            return 1 - best.value, np.zeros_like(x)
        if fit.value > best.value:
            best_x, best = x.copy(), fit
            values.append(fit.value)
        return -fit.value, -profile.gradient(x, fit.posterior)

    minimise(loss, x, tol=tol, max_iter=max_iter)
    return best_x, best, values


def _snap(profile: Profile, x: np.ndarray, fit: Fit, tol: float) -> tuple[np.ndarray, Fit]:
    """Set to zero the roots' entries that can be, at a loss of at most `tol` in all."""
    least = fit.value - tol
    for j in np.flatnonzero(np.abs(x[: len(profile.is_diagonal)]) < _NEAR_BOUNDARY):
        snapped = np.where(np.arange(len(x)) == j, 0, x)
        trial = profile.fit(snapped, fit.posterior, SETTLED)
        if trial.value >= least:
            x, fit = snapped, trial
    return x, fit
