"""Search for the shared directions, one more at a time."""

from dataclasses import replace

import numpy as np

from lowfold.numerics.iteration import progress
from lowfold.supervised.gradient.proposals import moment_directions
from lowfold.supervised.legacy.index_model import IndexModel, Problem, Start
from lowfold.supervised.legacy.optimise import multi_start, optimise_round
from lowfold.supervised.legacy.search import extended, margin, most_directions
from lowfold.supervised.multi_task.candidates import (
    Candidate,
    fit_at,
    links_at,
    settled,
    with_own_models,
)
from lowfold.supervised.multi_task.links import TaskFit, TaskProblem, TaskRows
from lowfold.supervised.multi_task.narrowing import may_be_confused, untangled, without_private
from lowfold.supervised.multi_task.own_directions import N_INDUCING, own_problems

# Moments are taken for this many of the largest tasks.
_PROPOSING_TASKS = 30


def task_problem(pooled: Problem, tasks: np.ndarray, weights: np.ndarray | None) -> TaskProblem:
    """The rows of `pooled` in tasks, which are numbered from 0 and at first differ moderately."""
    count = tasks.max() + 1
    return TaskProblem(
        pooled.X,
        pooled.Y,
        pooled.variances,
        pooled.is_continuous,
        weights,
        clustering=pooled.clustering,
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
    first = best = widest = latest = _best_of(
        problem, _starts(problem, dimension or 1, pooled, None)
    )
    tried = {first.model.dimension: first}
    while (d := latest.model.dimension + 1) <= most_directions(problem):
        latest = tried[d] = _best_of(problem, _starts(problem, d, pooled, latest.model))
        # Separate curves cost less than a wider link, even along a direction that all tasks use.
        to_beat = best.model.evidence if best.hides_shared else best.evidence
        if latest.evidence > max(to_beat, 0) + margin(best.model):
            best = widest = latest
        # One task's strong curve can pass for the shared one, until the link holds them both.
        elif latest.model.evidence > widest.model.evidence + 10 and may_be_confused(latest):
            widest = latest
        # A pure interaction shows nothing until all of its directions are there.
        elif d >= pooled.shape[1] and (best.evidence > 10 or d >= 3):
            break
    narrowed = without_private(widest)
    best = narrowed if narrowed.model.dimension <= best.model.dimension else without_private(best)
    best = untangled(best, tried.get(best.model.dimension + 1), dimension)
    if dimension not in (None, best.model.dimension):
        best = first
    # With the tasks' own curves out of the noise, the shared directions come out sharper.
    for _ in range(3):
        if not best.own_models:
            break
        problem, model = settled(replace(best.problem, own_models=best.own_models), best.model)
        best = with_own_models(problem, model)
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
            t: optimise_round(own_problem, found.own_models[t])
            for t, own_problem in enumerate(own_problems(problem, links_at(problem, model)))
            if t in found.own_models
        }
        problem = replace(problem, own_models=own_models)
        turned = optimise_round(problem, model, max_iter=3 + int(np.log(growth)), growth=growth)
        model = replace(turned, n_iter=model.n_iter + 1, converged=model.converged)
    return problem, model, fit_at(problem, model)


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
        return replace(Start.along(known, problem), n_landmarks=N_INDUCING)

    known = pooled[:, :0] if smaller is None else smaller.basis
    starts = [completed(known, Y) for Y in (apart.reshape(n, -1), apart.sum(axis=1))]
    if smaller is not None:
        starts = [extended(smaller, start.basis[:, -1:]) for start in starts]
    if smaller is None or dimension <= pooled.shape[1]:
        starts.append(completed(pooled[:, :dimension], apart.reshape(n, -1)))
    return starts


def _best_of(problem: TaskProblem, starts: list[Start]) -> Candidate:
    """Multi-start: take a few steps from each start, and optimise the best."""
    with progress(f"Fitting {starts[0].dimension} shared direction(s)"):
        return with_own_models(*settled(*settled(problem, multi_start(problem, starts))))
