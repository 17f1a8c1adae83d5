"""Search for the shared directions, how far the tasks differ, and each task's own directions."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from lowfold.numerics.iteration import progress
from lowfold.numerics.lattice import descend
from lowfold.numerics.neighbours import spread_rows
from lowfold.supervised.index_model import IndexModel, Problem, Start
from lowfold.supervised.multi_task.links import TaskFit, TaskProblem, TaskRows
from lowfold.supervised.multi_task.own_directions import (
    LANDMARKS,
    RACE_STEPS,
    find_own_models,
    own_problems,
    split_directions,
)
from lowfold.supervised.polish import polish, polish_round
from lowfold.supervised.proposals import moment_directions
from lowfold.supervised.search import extended, margin

_MAX_DIRECTIONS = 10
# Each task's noise variance is pulled towards the common one, as by this many rows.
_NOISE_PRIOR_ROWS = 10
# Moments are taken for this many of the largest tasks.
_PROPOSING_TASKS = 30


@dataclass(frozen=True)
class Candidate:
    """Shared directions, the problem that they were polished in, and the tasks' own directions.

    `gain` is the log evidence that `own_models` would add.
    """

    problem: TaskProblem
    model: IndexModel
    own_models: dict[int, IndexModel]
    gain: float = 0.0

    @property
    def evidence(self) -> float:
        return self.model.evidence + self.gain


def task_problem(pooled: Problem, tasks: np.ndarray, weights: np.ndarray | None) -> TaskProblem:
    """The rows of `pooled` in tasks, which are numbered from 0 and at first differ moderately."""
    count = tasks.max() + 1
    return TaskProblem(
        pooled.X,
        pooled.Y,
        pooled.variances,
        pooled.is_continuous,
        weights,
        parts=[TaskRows.of(pooled.X, np.flatnonzero(tasks == t), weights) for t in range(count)],
        precisions=np.ones(count),
        link_variance=0.25 * (count > 1),
        slope_variance=(count > 1) / pooled.variances.sum(),
    )


def find_shared(problem: TaskProblem, pooled: np.ndarray, dimension: int | None) -> Candidate:
    """The best model with `dimension` shared directions, or as many as the evidence supports.

    The search goes past `dimension`, since further directions may prove to be single tasks' own.
    The columns of `pooled` are directions that suit a single link for all tasks.
    """
    (n, p), c = problem.X.shape, problem.Y.shape[1]
    most = min(p, max(_MAX_DIRECTIONS, c + 2), max(c, n // 10))
    first = best = widest = latest = _best_of(
        problem, _starts(problem, dimension or 1, pooled, None)
    )
    while (d := latest.model.dimension + 1) <= most:
        latest = _best_of(problem, _starts(problem, d, pooled, latest.model))
        if latest.evidence > max(best.evidence, 0) + margin(best.model):
            best = widest = latest
        # One task's strong curve can pass for the shared one, until the link holds them both.
        elif latest.model.evidence > widest.model.evidence + 10 and _may_be_confused(latest):
            widest = latest
        # A pure interaction shows nothing until all of its directions are there.
        elif d >= pooled.shape[1] and (best.evidence > 10 or d >= 3):
            break
    narrowed = _without_private(widest)
    best = narrowed if narrowed.model.dimension <= best.model.dimension else _without_private(best)
    if dimension not in (None, best.model.dimension):
        best = first
    # With the tasks' own curves out of the noise, the shared directions come out sharper.
    for _ in range(3):
        if not best.own_models:
            break
        problem, model = _settled(replace(best.problem, own_models=best.own_models), best.model)
        best = _with_own_models(problem, model)
    return best


def refit(problem: TaskProblem, found: Candidate) -> tuple[TaskProblem, IndexModel, TaskFit]:
    """Carry `found` to a `problem` of the same tasks, which may have more rows or new weights."""
    problem = replace(
        problem,
        precisions=found.problem.precisions,
        link_variance=found.problem.link_variance,
        slope_variance=found.problem.slope_variance,
        own_models=found.own_models,
    )
    model = found.model
    if (growth := len(problem.X) / len(found.problem.X)) > 1:
        own_models = {
            t: polish_round(own_problem, found.own_models[t], max_iter=RACE_STEPS)
            for t, own_problem in enumerate(own_problems(problem, _links_at(problem, model)))
            if t in found.own_models
        }
        problem = replace(problem, own_models=own_models)
        turned = polish_round(problem, model, max_iter=3 + int(np.log(growth)), growth=growth)
        model = replace(turned, n_iter=model.n_iter + 1, converged=model.converged)
    return problem, model, _fit_at(problem, model)


def _fit_at(problem: TaskProblem, point: Start) -> TaskFit:
    U, count = point.inputs(problem.X), max(2, min(point.n_landmarks, len(problem.X) // 2))
    return problem.smooth(U, spread_rows(U[: 4 * count], count), point.ridge)


def _starts(
    problem: TaskProblem, dimension: int, pooled: np.ndarray, smaller: IndexModel | None
) -> list[Start]:
    """Starts from the pooled directions, and from moments that are taken task by task."""
    X, (n, c) = problem.X, problem.Y.shape
    residuals = problem.Y if smaller is None else problem.Y - smaller(X)
    largest = sorted(problem.parts, key=lambda part: -len(part.rows))[:_PROPOSING_TASKS]
    # One output for each task, so that opposite trends add up instead of cancelling.
    apart = np.zeros((n, len(largest), c))
    for t, part in enumerate(largest):
        apart[part.rows, t] = part.roots * (residuals[part.rows] - residuals[part.rows].mean(0))

    def completed(known: np.ndarray, Y: np.ndarray) -> Start:
        if missing := dimension - known.shape[1]:
            known = np.hstack([known, moment_directions(X, Y, problem.variances, known, missing)])
        return replace(Start.along(known, problem), n_landmarks=LANDMARKS)

    known = pooled[:, :0] if smaller is None else smaller.basis
    starts = [completed(known, Y) for Y in (apart.reshape(n, -1), apart.sum(axis=1))]
    if smaller is not None:
        starts = [extended(smaller, start.basis[:, -1:]) for start in starts]
    if smaller is None or dimension <= pooled.shape[1]:
        starts.append(completed(pooled[:, :dimension], apart.reshape(n, -1)))
    return starts


def _best_of(problem: TaskProblem, starts: list[Start]) -> Candidate:
    """Give each start a few steps, and see the leader through."""
    with progress(f"Fitting {starts[0].dimension} shared direction(s)"):
        raced = [polish_round(problem, start, max_iter=RACE_STEPS) for start in starts]
        leader = max(raced, key=lambda model: (model.dof > 0.5, model.evidence))
        return _with_own_models(*_settled(*_settled(problem, leader)))


def _settled(problem: TaskProblem, model: IndexModel) -> tuple[TaskProblem, IndexModel]:
    """Tune how far the tasks differ, and polish the directions under those settings."""
    tuned, start = _tuned(problem, model) if len(problem.parts) > 1 else (problem, model)
    # A single step prices the new settings, and `polish` undoes any round that overfits.
    return tuned, polish(tuned, polish_round(tuned, start, max_iter=1))


def _tuned(problem: TaskProblem, model: IndexModel) -> tuple[TaskProblem, Start]:
    """Raise the evidence over the two variances, and then re-estimate each task's noise."""
    n, unit = len(problem.X), 1 / problem.variances.sum()

    def at(point: tuple[int, ...]) -> tuple[TaskProblem, Start]:
        link, slope = 4.0 ** point[0], unit * 4.0 ** point[1]
        # The variance of g + gₜ stays as it is.
        ridge = model.ridge * (1 + link) / (1 + problem.link_variance)
        changed = replace(problem, link_variance=link, slope_variance=slope)
        return changed, Start(model.basis, model.stretch, ridge, model.n_landmarks)

    @cache
    def cost(point: tuple[int, ...]) -> float:
        return _fit_at(*at(point)).loss(n - 1)

    now = np.log([problem.link_variance, problem.slope_variance / unit]) / np.log(4)
    here = tuple(round(value) for value in now)
    # `descend` compares relative to the error's size, so that must be positive.
    best = descend(lambda point: n + cost(point) - cost(here), here, [(-7, 2), (-4, 8)], rtol=1e-9)
    problem, start = at(best)
    if not problem.is_continuous:
        return problem, start
    fit, counts = _fit_at(problem, start), np.array([len(part.rows) for part in problem.parts])
    squares = np.array([np.vdot(r, r) for r in fit.residuals]) / problem.precisions + 1e-100
    free = np.maximum(counts - 1 - fit.task_dofs, 1)
    common = np.exp(np.average(np.log(squares / free), weights=free))
    logs = np.log((squares + _NOISE_PRIOR_ROWS * common) / (free + _NOISE_PRIOR_ROWS))
    return replace(problem, precisions=np.exp(np.average(logs, weights=counts) - logs)), start


def _links_at(problem: TaskProblem, model: IndexModel) -> np.ndarray:
    return _fit_at(problem, model).smoother(model.inputs(problem.X))


def _with_own_models(problem: TaskProblem, model: IndexModel) -> Candidate:
    known = {t: own.basis[:, :1] for t, own in problem.own_models.items()}
    return Candidate(problem, model, *find_own_models(problem, _links_at(problem, model), known))


def _may_be_confused(candidate: Candidate) -> bool:
    """Whether the tasks are too few to outvote one, and one has a direction to itself."""
    problem = candidate.problem
    return len(problem.parts) <= 3 and bool(split_directions(problem, candidate.model)[1])


def _without_private(wider: Candidate) -> Candidate:
    """Hand back to the tasks the shared directions that only one of them uses."""
    problem, model = wider.problem, wider.model
    shared, private = split_directions(problem, model)
    if not 0 < shared.shape[1] < model.dimension:
        return wider
    scores = problem.X @ model.basis @ shared
    fitted = model.smoother(scores @ shared.T @ model.stretch)
    problem = replace(problem, own_models=find_own_models(problem, fitted, private)[0])
    stretch = np.linalg.qr(model.stretch.T @ shared).R.T
    start = Start(model.basis @ shared, stretch, model.ridge, model.n_landmarks)
    return _with_own_models(*_settled(problem, polish_round(problem, start, max_iter=RACE_STEPS)))
