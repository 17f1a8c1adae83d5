"""Directions along which a single task's outputs curve."""

from dataclasses import replace

import numpy as np
from scipy.linalg import eigh, null_space

from lowfold.numerics.neighbours import spread_rows
from lowfold.supervised.gradient.proposals import moment_directions
from lowfold.supervised.legacy.index_model import IndexModel, Problem, Start
from lowfold.supervised.legacy.optimise import multi_start, optimise
from lowfold.supervised.legacy.search import extended, margin
from lowfold.supervised.multi_task.links import TaskProblem

N_INDUCING = 32
_MAX_DIRECTIONS = 3
# A task needs this many rows before a curve along a direction of its own can be told from noise.
_MIN_ROWS = 20
# A direction is private if one task's squared slope along it is this many times any other's.
_PRIVATE_RATIO = 10


def own_problems(problem: TaskProblem, fitted: np.ndarray) -> list[Problem]:
    """Each task's rows, with what `fitted` leaves of its outputs."""
    residuals = problem.Y - fitted
    whole = Problem(
        problem.X,
        residuals,
        problem.variances,
        problem.is_continuous,
        problem.weights,
        clustering=problem.clustering,
    )
    return [whole.take(part.rows) for part in problem.parts]


def find_own_models(
    problem: TaskProblem, fitted: np.ndarray, known: dict[int, np.ndarray], *, leeway: float = 0
) -> tuple[dict[int, IndexModel], float]:
    """Models of the residuals that beat a task's linear term, and the log evidence that they add.

    A task's search also starts from its `known` direction, if it has one. A first direction may
    fall short by `leeway`, and such a rough search takes no second.
    """
    models, gain = {}, 0.0
    most = 1 if leeway else min(_MAX_DIRECTIONS, problem.X.shape[1])
    for t, own in enumerate(own_problems(problem, fitted) if len(problem.parts) > 1 else []):
        part, n, c = problem.parts[t], own.size, own.Y.shape[1]
        if n < _MIN_ROWS:
            continue
        variance = problem.slope_variance * problem.precisions[t]
        left = part.whiten(part.roots * own.Y, variance)
        noise = (left.T @ left + own.noise_floor * len(left) * np.eye(c)) / (n - 1)
        cost = (n - 1) * (np.linalg.slogdet(noise)[1] + c) + c * part.log_volume(variance)
        linear = max(own.null_cost - cost / 2, 0)
        if (found := _grow(own, linear - leeway, known.get(t), most)) is not None:
            models[t], gain = found, gain + found.evidence - linear
    return models, gain


def _grow(
    problem: Problem, to_beat: float, first: np.ndarray | None, most: int
) -> IndexModel | None:
    """Add up to `most` directions to one task's link while its evidence rises."""
    X, best = problem.X - problem.X.mean(axis=0), None
    fresh = moment_directions(X, problem.Y, problem.variances, np.empty((X.shape[1], 0)), 1)
    firsts = [fresh] if first is None else [first, fresh]
    starts = [replace(Start.along(each, problem), n_landmarks=N_INDUCING) for each in firsts]
    while True:
        model = optimise(problem, multi_start(problem, starts))
        if model.evidence < to_beat + margin(model):
            return best
        if model.dimension == most:
            return model
        best, to_beat, residuals = model, model.evidence, problem.Y - model(problem.X)
        extra = moment_directions(X, residuals, problem.variances, best.basis, 1)
        extra = Start.along(np.hstack([best.basis, extra]), problem).basis[:, -1:]
        starts = [extended(best, extra)]


def search_price(problem: TaskProblem, fitted: np.ndarray, models: dict[int, IndexModel]) -> float:
    """The log evidence that the `models` of these residuals owe to their chosen directions."""
    price, problems = 0.0, own_problems(problem, fitted)
    for t, model in models.items():
        own, U = problems[t], model.inputs(problems[t].X)
        n, c = own.size, own.Y.shape[1]
        fit = own.smooth(U, spread_rows(U, len(model.smoother.landmarks)), model.ridge)
        misfit = (n - 1) / 2 * (np.linalg.slogdet(fit.scatter / (n - 1))[1] + c)
        price += own.null_cost - misfit - fit.complexity - model.evidence
    return price


def split_directions(
    problem: TaskProblem, model: IndexModel
) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """The combinations of the model's directions that tasks share, and a private one for some.

    A step along which only one task's link changes is orthogonal to all other tasks' gradients.
    The shared directions are those orthogonal to every such step.
    """
    d, gradients = model.dimension, model.gradients(problem.X)
    products = {
        t: np.einsum("ica,icb->ab", gradients[part.rows], gradients[part.rows]) / len(part.rows)
        for t, part in enumerate(problem.parts)
        if len(part.rows) >= _MIN_ROWS
    }
    total = sum(products.values(), np.zeros((d, d)))
    if len(products) < 2 or not total.any():
        return np.eye(d), {}
    steps, private = [np.zeros(d)], {}
    for t, product in products.items():
        for step in eigh(product, total + 1e-9 * np.trace(total) * np.eye(d))[1].T:
            others = max(step @ other @ step for s, other in products.items() if s != t)
            if step @ product @ step > _PRIVATE_RATIO * others:
                steps.append(step / np.linalg.norm(step))
                private[t] = model.basis @ product @ step[:, None]
    return null_space(np.array(steps)), private
