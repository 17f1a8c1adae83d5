"""Maximise the ELBO, then go on towards the likelihood itself."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from lowfold.numerics.iteration import Run, minimise
from lowfold.variational.mixed.crossed import finish
from lowfold.variational.mixed.crossed.determinant import maximise_corrected
from lowfold.variational.mixed.crossed.layout import arrange
from lowfold.variational.mixed.crossed.nested import affordable_nodes
from lowfold.variational.mixed.crossed.posterior import EffectsPosterior
from lowfold.variational.mixed.crossed.profile import SETTLED, Profile
from lowfold.variational.mixed.crossed.sites import SiteFit, elbo_rule, propagation_rule
from lowfold.variational.mixed.newton import Point, ascend
from lowfold.variational.mixed.problem import MixedProblem, Solution

# The most effects in the dense block. The other families factor it five times as often.
GAUSSIAN_DENSE_LIMIT = 1500
DENSE_LIMIT = 800

_NEWTON_STEPS = 12  # these only finish what L-BFGS began, or leave a saddle, and are costly
_MOST_FAILURES = 6
_NEAR_BOUNDARY = 0.3  # in the profile's coordinates, so a part of a standard error


def solve(
    problem: MixedProblem, *, refine: bool = True, tol: float = 1e-6, max_iter: int = 200
) -> Solution:
    """Fit a mixed model with any number of terms, to within `tol` nats.

    q is a Gaussian over all effects, with the covariances that `layout` describes. For a Gaussian
    model whose terms are nested, or hold at most `GAUSSIAN_DENSE_LIMIT` effects besides the
    largest, its ELBO is the likelihood. For the other families `refine` goes on from the ELBO to
    expectation propagation, as Hall, Johnstone, Ormerod, Wand and Yu do for one term. That is
    finished by quadrature if the terms are nested and the grid is affordable, and otherwise by a
    correction for skewness. Where the layout drops covariances, `refine` also restores their part
    of the likelihood.

    As in lme4, a Gaussian model's β is taken to be uncorrelated with its variances, which is true
    of the expected curvature.
    """
    is_gaussian = problem.family == "gaussian"
    layout = arrange(problem.terms, GAUSSIAN_DENSE_LIMIT if is_gaussian else DENSE_LIMIT)
    profile = Profile(problem, layout, elbo_rule)
    run = _maximise(profile, profile.start(), None, tol, max_iter)
    elbos, n_iter = run.history, run.n_iter - 1
    propagates = refine and not is_gaussian
    if propagates:
        profile = Profile(problem, layout, propagation_rule)
        run = _maximise(
            profile, run.state[0], run.state[1].posterior, tol, max(max_iter - n_iter, 1)
        )
        n_iter += run.n_iter - 1

    newton_steps = min(max(max_iter - n_iter, 1), _NEWTON_STEPS)
    top = _newton_finish(profile, *run.state, tol, newton_steps if run.converged else 0)
    del run  # it holds a posterior as large as the data
    n_iter += top.n_iter - 1
    if not propagates:
        elbos += [value for value in top.history if value > elbos[-1]]
    restores = refine and top.converged and not layout.is_exact
    point = maximise_corrected(profile, top.state, newton_steps) if restores else top.state
    estimate, method = finish.at_point(profile, point), "the Gaussian variational bound"
    if estimate.is_exact:
        method = "maximum likelihood"
    elif propagates and not top.converged:
        method = "expectation propagation"
    elif propagates and (count := affordable_nodes(layout)):
        estimate = finish.by_quadrature(profile, estimate, count, tol=tol, max_iter=newton_steps)
        method = "nested quadrature"
    elif propagates:
        estimate = finish.with_cumulant_correction(profile, estimate)
        method = "expectation propagation, corrected for skewness"
    if not layout.is_exact:
        method += ", with the levels of large groupings taken as independent"
        method += " and their covariances then estimated" * restores

    entries, noise, jacobian = profile.parameters(estimate.x)
    signs = profile.signs(entries)
    jacobian[: len(signs)] *= signs[:, None]
    jacobian = block_diag(np.eye(len(estimate.coef)), jacobian)
    moments = map(estimate.posterior.level_moments, range(len(problem.terms)))
    effects, effect_covariances = zip(*moments, strict=True)
    return Solution(
        coef=estimate.coef,
        roots=profile.roots(entries * signs),
        noise=noise,
        parameter_covariance=jacobian @ estimate.covariance @ jacobian.T,
        effects=effects,
        effect_covariances=effect_covariances,
        log_likelihood=estimate.value,
        is_exact=estimate.is_exact,
        elbo_history=np.array(elbos),
        method=method,
        n_iter=n_iter,
        converged=top.converged and estimate.converged,
    )


def _maximise(
    profile: Profile, x: np.ndarray, near: EffectsPosterior | None, tol: float, max_iter: int
) -> Run[tuple[np.ndarray, SiteFit]]:
    """The best coordinates that L-BFGS meets, with their fit, and each value that was a new best.

    It gives up where the sites keep failing to settle, as when a variance runs off to infinity.
    """
    best_x, best = x, profile.fit(x, near, tol / 100)
    values, failures = [best.value], 0

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal best_x, best, failures
        refusal = 1 - best.value, np.zeros_like(x)
        if failures >= _MOST_FAILURES or profile.has_diverged(x):
            failures += 1
            return refusal
        fit = best if np.array_equal(x, best_x) else profile.fit(x, best.posterior, tol / 100)
        if fit.error > max(tol, SETTLED, best.error):
            failures += 1
            return refusal
        if fit.value > best.value:
            best_x, best = x.copy(), fit
            values.append(fit.value)
        return -fit.value, -profile.gradient(x, fit.posterior)

    run = minimise(loss, x, tol=tol, max_iter=max_iter)
    return Run((best_x, best), values, converged=run.converged and failures < _MOST_FAILURES)


def _newton_finish(
    profile: Profile, x: np.ndarray, fit: SiteFit, tol: float, max_iter: int
) -> Run[Point]:
    """Newton's ascent, which also leaves saddles, ending on the boundary if that is as good."""
    settled = max(tol, SETTLED)

    def objective(x: np.ndarray, near: Point, _: float) -> Point:
        if profile.has_diverged(x):
            return replace(near, value=-np.inf)
        fit = profile.fit(x, near.state[0].posterior, SETTLED)
        if fit.error > settled or fit.value < near.value:  # refused, so spare its curvature
            return replace(near, value=-np.inf)
        return profile.point(x, fit)

    start = profile.point(x, profile.fit(x, fit.posterior, SETTLED))
    run = ascend(objective, start, tol=tol, max_iter=max_iter)
    fit, drift = run.state.state
    x, fit = _snap_to_boundary(profile, run.state.parameters, fit, tol)
    top = replace(run.state, parameters=x, value=fit.value, state=(fit, drift))
    return Run(top, run.history, converged=run.converged and fit.error <= settled)


def _snap_to_boundary(
    profile: Profile, x: np.ndarray, fit: SiteFit, tol: float
) -> tuple[np.ndarray, SiteFit]:
    """Set to zero the roots' entries that can be, at a loss of at most `tol` in all."""
    least = fit.value - tol
    for j in np.flatnonzero(np.abs(x[: len(profile.is_diagonal)]) < _NEAR_BOUNDARY):
        snapped = np.where(np.arange(len(x)) == j, 0, x)
        trial = profile.fit(snapped, fit.posterior, SETTLED)
        if trial.value >= least:
            x, fit = snapped, trial
    return x, fit
