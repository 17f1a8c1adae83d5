"""Fit models with more and more shared directions, for the engine's `Path` to choose among."""

from dataclasses import replace

import numpy as np

from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.iteration import progress
from lowfold.numerics.linalg import leading_eigenpairs
from lowfold.supervised.index_model.fit import Fit
from lowfold.supervised.index_model.link_posterior import LinkSettings
from lowfold.supervised.index_model.opg import moment_directions
from lowfold.supervised.index_model.path import Path
from lowfold.supervised.index_model.problem import Problem
from lowfold.supervised.index_model.search import MAX_DIMENSION
from lowfold.supervised.index_model.starts import Starts
from lowfold.supervised.index_model.sweeps import converge
from lowfold.supervised.multi_task.noise import TaskNoise, task_noise
from lowfold.supervised.multi_task.own_curves import MAX_OWN_DIRECTIONS, with_own_curves
from lowfold.supervised.multi_task.random_effects import TaskRows, TaskSettings, task_parts
from lowfold.supervised.multi_task.sweeps import TaskFit, converge_tasks, restarted, started

# The moment-based start uses at most this many of the largest tasks and leading principal axes.
_PROPOSING_TASKS, _PROPOSING_AXES = 30, 64
# With this many tasks or fewer, a mixture of their own directions can look like a shared one.
_FEW_TASKS = 3
# A pure interaction gains nothing until all its directions are in the model. So the search tries
# at least `_LEAST_SEARCHED` directions, unless a smaller model beats the constant by `_CLEAR_NATS`.
_CLEAR_NATS, _LEAST_SEARCHED = 10, 3
# A link counts as a step if a line in its scores explains this share of its variance. For an exact
# step at the mean of Gaussian scores the share is 2 / π = 0.64.
_STEP_SHARE = 0.6
# A step is trusted if each column that its plane uses has this many rows for each output.
_ROWS_PER_COLUMN = 10


def search(
    problem: Problem, noise: TaskNoise, parts: list[TaskRows], dimension: int | None
) -> Path:
    """The path under Student's tails, and one fit begun under normal ones if outliers abound."""
    path = _search(problem, noise, parts, dimension)
    fit = path.choice(dimension)
    if not path.may_hide_an_effect(fit, task_noise(fit).distances(problem.y, fit.eta)):
        return path
    other = _search(problem, replace(noise, has_normal_tails=True), parts, dimension).choice(
        dimension
    )
    tails = replace(task_noise(other), has_normal_tails=False)
    return path.plus(converge_tasks(replace(other, likelihood=tails)))


def _search(
    problem: Problem, noise: TaskNoise, parts: list[TaskRows], dimension: int | None
) -> Path:
    """Add shared directions while they help, and offer the smaller models the tasks' own curves."""
    path = _without_mere_steps(_shared_path(problem, noise, parts, dimension), dimension)
    last = None
    for d in [dimension] if dimension else range(1, path.choice(None).dimension + 1):
        fit = with_own_curves(path.choice(d))
        wider = [each for each in path.fits if each.dimension == d + 1]
        is_doubtful = task_parts(fit)[0].curves or path.choice(None).dimension > d
        if wider and is_doubtful and _may_blend(parts):
            fit = max(fit, _narrowed(wider[-1]), key=lambda each: each.merit)
        if last and path.criterion(fit) < path.criterion(last):
            break
        last = fit
    assert last is not None
    # Own curves are no simpler than a shared direction, so they must win outright.
    if path.criterion(last) <= path.criterion(path.choice(dimension)):
        return path
    return path.plus(with_own_curves(last, rounds=1, most=MAX_OWN_DIRECTIONS))


def _shared_path(
    problem: Problem, noise: TaskNoise, parts: list[TaskRows], dimension: int | None
) -> Path:
    """The models without own curves, up to one direction past the best, or past `dimension`."""
    pooled = Fit.constant(problem, noise)
    additive = converge(replace(pooled, likelihood=noise).on(problem), min_iter=3, max_iter=8)
    proposals, path = Starts(pooled, additive), Path(_levels(pooled, parts), ())
    principal = PrincipalCoordinates.of(problem.features.T.astype(float), standardise=False)
    most = min(MAX_DIMENSION, len(principal.variances))
    if dimension:
        most = max(dimension, min(most, dimension + _may_blend(parts)))
    best = last = path.constant
    for d in range(1, most + 1):
        with progress(f"Fitting {d} shared direction(s)"):
            if d <= len(pooled.eta):
                firsts = proposals.first(d)
                path = path.plus(converge_tasks(restarted(firsts[0], _straight(d, parts))))
            else:
                firsts = proposals.afresh(pooled, d)
            starts = [restarted(first, TaskSettings.of(first.settings, parts)) for first in firsts]
            starts += proposals.following(last) if d > 1 else []
            starts.append(_by_moments(last, d, principal))
            trials = (converge_tasks(start, max_iter=2) for start in starts)
            last = converge_tasks(max(trials, key=lambda fit: fit.evidence))
        path = path.plus(last)
        if d == 1 or dimension or path.is_worth_extending(best, last):
            best = last
        elif d >= _LEAST_SEARCHED or path.criterion(best) > _CLEAR_NATS:
            break
    return path


def _may_blend(parts: list[TaskRows]) -> bool:
    """Whether the tasks are few, and have rows enough to resolve a dense direction."""
    n_rows, n_columns = sum(len(part.rows) for part in parts), parts[0].axes.shape[1]
    return 1 < len(parts) <= _FEW_TASKS and n_columns < n_rows


def _straight(dimension: int, parts: list[TaskRows]) -> TaskSettings:
    return TaskSettings.of(replace(LinkSettings.smooth(dimension, 1), n_inducing=0), parts)


def _levels(pooled: Fit, parts: list[TaskRows]) -> Fit:
    """The model in which each task has a constant and nothing else."""
    fit, problem, nothing = pooled, pooled.problem, np.zeros((1, pooled.problem.n_rows))
    settings = _straight(1, parts).nearly_alike(0)
    for _ in range(3):
        assert fit.link_posterior is not None
        leverage = np.full(problem.n_rows, fit.link_posterior.freedom.sum() / problem.n_rows)
        fit = replace(
            fit, likelihood=fit.likelihood.refit(problem.y, problem.weights, fit.eta, leverage)
        )
        posterior = settings.fit(nothing, nothing, fit.eta, fit.rows)[0]
        fit = replace(
            fit, eta=posterior.link(nothing), link=posterior.link, link_posterior=posterior
        )
    evidence = problem.weights @ fit.log_densities(fit.eta) + posterior.evidence
    return TaskFit.of(replace(fit, settings=settings, history=(evidence,)))


def _by_moments(fit: Fit, dimension: int, principal: PrincipalCoordinates) -> Fit:
    """A further direction from each task's residuals apart, so that opposite effects add up."""
    derivatives, parts = fit.rows.derivatives(fit.eta), list(task_parts(fit)[0].parts)
    residuals = derivatives.gradient / np.sqrt(derivatives.information)
    largest = sorted(parts, key=lambda part: -len(part.rows))[:_PROPOSING_TASKS]
    apart = np.zeros((len(largest), *residuals.shape))
    for own, part in zip(apart, largest, strict=True):
        own[:, part.rows] = residuals[:, part.rows]
    axes, known = principal.axes[:, :_PROPOSING_AXES], fit.coefficients[: dimension - 1]
    X = (fit.problem.features.T - principal.mean) @ axes
    new = moment_directions(
        X, np.vstack(list(apart)).T, principal.variances[:_PROPOSING_AXES], (known @ axes).T, 1
    )
    settings = TaskSettings.of(LinkSettings.smooth(dimension, 1), parts)
    return started(fit, np.vstack([known, (axes @ new).T]), settings)


def _without_mere_steps(path: Path, dimension: int | None) -> Path:
    """Only the straight models, if the link is just a step along a plane through many columns.

    With few rows for each of those columns, such a plane nearly separates any classes, and a step
    on it leaves the tasks nothing to explain. The columns in use are counted as |w|₁² / |w|₂².
    """
    fit = path.choice(dimension)
    if not task_noise(fit).is_indicator or (dimension or 1) > len(fit.eta):
        return path
    sizes = np.linalg.norm(fit.coefficients, axis=0)
    n_columns = sizes.sum() ** 2 / (sizes @ sizes + 1e-300)
    if _ROWS_PER_COLUMN * n_columns * len(fit.eta) < fit.problem.n_rows:
        return path
    scores, values = (A.T - A.mean(axis=1) for A in (fit.scores, fit.eta))
    if np.sum((np.linalg.qr(scores)[0].T @ values) ** 2) < _STEP_SHARE * np.sum(values**2):
        return path
    return replace(path, fits=tuple(each for each in path.fits if each.link.is_straight))


def _narrowed(wider: Fit) -> Fit:
    """Multi-start for a model that leaves one of the shared directions to the tasks' own curves.

    That one lies near the plane of the two axes along which g is flattest.
    """
    settings, posterior, link = task_parts(wider)
    sizes, axes = leading_eigenpairs(np.cov(wider.scores) + 1e-9 * np.eye(wider.dimension))
    slopes = link.shared.slopes(posterior.features).values.reshape(len(sizes), -1)
    slopes = (axes * np.sqrt(sizes)).T @ slopes
    axes = (axes / np.sqrt(sizes) @ leading_eigenpairs(slopes @ slopes.T)[1]).T @ wider.coefficients
    # If the tasks' links could differ much at first, they would mask the curves.
    smooth = LinkSettings.smooth(len(axes) - 1, 1)
    settings, trials = TaskSettings.of(smooth, list(settings.parts)).nearly_alike(0.05), []
    for angle in np.arange(4) * np.pi / 4:
        cos, sin = np.cos(angle), np.sin(angle)
        kept, dropped = np.array([[cos, sin], [-sin, cos]]) @ axes[-2:]
        start = converge_tasks(started(wider, np.vstack([axes[:-2], kept]), settings), max_iter=1)
        trials.append((with_own_curves(start, dropped, rounds=1), dropped))
    return with_own_curves(*max(trials, key=lambda trial: trial[0].merit))
