"""Maximise the ELBO, then go on towards the likelihood itself."""

from dataclasses import replace

import numpy as np

from lowfold.numerics.iteration import Run, minimise
from lowfold.variational.mixed.crossed import finish, nested
from lowfold.variational.mixed.crossed.determinant import maximise_corrected
from lowfold.variational.mixed.crossed.layout import arrange
from lowfold.variational.mixed.crossed.posterior import EffectsPosterior
from lowfold.variational.mixed.crossed.profile import SETTLED, SiteProfile
from lowfold.variational.mixed.crossed.sites import SiteFit, elbo_rule, propagation_rule
from lowfold.variational.mixed.problem import MixedProblem, Solution

# The most effects in the dense block, which is factored five times as often as a Gaussian model's.
DENSE_LIMIT = 800
_MOST_FAILURES = 6


def solve(problem: MixedProblem, *, refine: bool, tol: float, max_iter: int) -> Solution:
    """Fit a model that is not Gaussian, with any number of terms, to within `tol` nats.

    q is a Gaussian over all effects, with the covariances that `layout` describes. `refine` goes
    on from the ELBO by quadrature, if the terms are nested and the grid is affordable. Otherwise it
    goes on to expectation propagation, as Hall, Johnstone, Ormerod, Wand and Yu do for one term,
    and then corrects that for skewness. Where the layout drops covariances, `refine` also restores
    their part of the likelihood.
    """
    layout = arrange(problem.terms, DENSE_LIMIT)
    profile = SiteProfile(problem, layout, elbo_rule)
    run = _maximise(profile, profile.coordinates.start(), None, tol, max_iter)
    elbos, n_iter, (x, fit) = run.history, run.n_iter - 1, run.state
    if refine:
        profile, left = SiteProfile(problem, layout, propagation_rule), max(max_iter - n_iter, 1)
        if run.converged and nested.is_affordable(layout):
            steps = min(left, finish.NEWTON_STEPS)
            estimate = finish.by_quadrature(profile, x, fit.posterior, tol=tol, max_iter=steps)
            return finish.solution(profile, estimate, elbos, n_iter, restores=False)
        run = _maximise(profile, x, fit.posterior, tol, left)
        n_iter += run.n_iter - 1

    steps = min(max(max_iter - n_iter, 1), finish.NEWTON_STEPS)
    top = profile.finish(*run.state, tol, steps if run.converged else 0)
    del run, fit  # they hold posteriors as large as the data
    if not refine:
        elbos += [value for value in top.history if value > elbos[-1]]
    restores = refine and top.converged and not layout.is_exact
    point = maximise_corrected(profile, top.state, steps) if restores else top.state
    method = "expectation propagation" if refine else "the Gaussian variational bound"
    estimate = replace(finish.at_point(profile, point, method), converged=top.converged)
    if refine and top.converged:
        estimate = finish.with_cumulant_correction(profile, estimate)
    return finish.solution(profile, estimate, elbos, n_iter + top.n_iter - 1, restores)


def _maximise(
    profile: SiteProfile, x: np.ndarray, near: EffectsPosterior | None, tol: float, max_iter: int
) -> Run[tuple[np.ndarray, SiteFit]]:
    """The best coordinates that L-BFGS meets, with their fit, and each value that was a new best.

    It gives up where the sites keep failing to settle, as when a variance runs off to infinity.
    """
    best_x, best = x, profile.fit(x, near, tol / 100)
    values, failures = [best.value], 0

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal best_x, best, failures
        refusal = 1 - best.value, np.zeros_like(x)
        if failures >= _MOST_FAILURES or profile.coordinates.has_diverged(x):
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
