"""The default analysis, from rows in tasks to a shared function and each task's own."""

from dataclasses import dataclass, replace

import numpy as np

from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.sampling import Shuffle
from lowfold.supervised.analysis import analyse
from lowfold.supervised.index_model import IndexModel, Problem
from lowfold.supervised.multi_task.links import TaskFit, TaskProblem
from lowfold.supervised.multi_task.search import find_shared, refit, task_problem
from lowfold.supervised.noise import differ, outlier_weights
from lowfold.supervised.response import Response
from lowfold.supervised.screening import screen_columns
from lowfold.supervised.search import SEARCH_ROWS
from lowfold.supervised.structure import fits_beyond_chance

# In the search no task has more than twice the rows of the runner-up, or this many.
_LARGEST_TASK_ROWS = 200


@dataclass(frozen=True)
class OwnFunction:
    """A task's departure from the shared function: a constant, a linear term, and some links."""

    intercept: np.ndarray
    slopes: np.ndarray
    links: list[IndexModel]

    @classmethod
    def zero(cls, n_columns: int, n_outputs: int) -> "OwnFunction":
        return cls(np.zeros(n_outputs), np.zeros((n_columns, n_outputs)), [])

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.intercept + X @ self.slopes + sum(link(X) for link in self.links)

    @property
    def basis(self) -> np.ndarray:
        return np.hstack([self.slopes, *(link.basis for link in self.links)])

    def gradients(self, X: np.ndarray) -> np.ndarray:
        c = len(self.intercept)
        linear = np.broadcast_to(np.eye(c), (len(X), c, c))
        return np.concatenate([linear, *(link.gradients(X) for link in self.links)], axis=2)

    @property
    def kernel_coefficients(self) -> np.ndarray:
        raise ValueError(
            "A task's own function lies in no single kernel's space. Use kind='empirical', or "
            "fit with refine=False."
        )


@dataclass(frozen=True)
class TaskAnalysis:
    """The functions, and the coordinates that they work in."""

    coordinates: PrincipalCoordinates
    shared: IndexModel
    own: list[OwnFunction]
    structure_found: bool


def analyse_tasks(
    X: np.ndarray,
    coordinates: PrincipalCoordinates,
    response: Response,
    order: np.ndarray,
    tasks: np.ndarray,
    dimension: int | None,
    rng: np.random.Generator,
) -> TaskAnalysis:
    """Fit the rows in `order`, whose `tasks` are numbered from 0, on a sample and then in full."""
    sizes = np.sort(np.bincount(tasks))
    n_rows = np.minimum(sizes, max(2 * sizes[-2:][0], _LARGEST_TASK_ROWS)).sum()
    n_rows = min(n_rows, SEARCH_ROWS if len(sizes) > 1 else len(order))
    sample = Shuffle(order[:n_rows], n_rows, np.arange(len(X)))
    pooled = analyse(X, coordinates, response, sample, dimension, rng)
    if pooled.coordinates is not coordinates:  # a few columns won, to which each task may add
        columns = pooled.coordinates.axes.any(axis=1)
        residuals = pooled.problem.Y - pooled.model(pooled.problem.X)
        for t in np.flatnonzero(np.bincount(tasks[:n_rows]) >= 8):
            rows = np.flatnonzero(tasks[:n_rows] == t)
            if (more := screen_columns(X[order[rows]], residuals[rows], 1)) is not None:
                columns[more] = True
        coordinates = coordinates.on_columns(X, np.flatnonzero(columns))
    directions = coordinates.axes.T @ (pooled.coordinates.axes @ pooled.model.basis)

    everything = Problem.of(X, coordinates, response, order)
    few, few_tasks = everything.take(slice(n_rows)), tasks[:n_rows]
    weights = outlier_weights(few.Y) if few.is_continuous else None
    found = find_shared(task_problem(few, few_tasks, weights), directions, dimension)
    shared, own = _functions(*refit(found.problem, found))
    if few.is_continuous:  # extreme rows that follow the trend get their weight back
        better = outlier_weights(few.Y, _fitted(few.X, few_tasks, shared, own))
        if differ(better, weights):
            found = find_shared(task_problem(few, few_tasks, better), found.model.basis, dimension)
            shared, own = _functions(*refit(found.problem, found))

    problem = found.problem
    if n_rows < len(order):
        fitted = _fitted(everything.X, tasks, shared, own)
        weights = outlier_weights(everything.Y, fitted) if few.is_continuous else None
        problem = task_problem(everything, tasks, weights)
    problem, model, fit = refit(problem, found)
    with_all_links = replace(model, smoother=fit.smoother, dof=fit.dof + fit.task_dofs.sum())
    is_found = pooled.structure_found or (
        model.evidence > 0 and problem.Y.any() and fits_beyond_chance(problem, with_all_links)
    )
    return TaskAnalysis(coordinates, *_functions(problem, model, fit), bool(is_found))


def _fitted(
    X: np.ndarray, tasks: np.ndarray, shared: IndexModel, own: list[OwnFunction]
) -> np.ndarray:
    fitted = shared(X)
    for t, function in enumerate(own):
        fitted[tasks == t] += function(X[tasks == t])
    return fitted


def _functions(
    problem: TaskProblem, model: IndexModel, fit: TaskFit
) -> tuple[IndexModel, list[OwnFunction]]:
    """The shared function, with a mean of zero over the rows, and each task's own."""
    shared = replace(model, smoother=fit.smoother.of_task(None))
    level = shared(problem.X).mean(axis=0)
    shared = replace(shared, smoother=replace(shared.smoother, intercept=-level))
    functions = []
    for t, part in enumerate(problem.parts):
        X, links = problem.X[part.rows], [replace(model, smoother=fit.smoother.of_task(t))]
        if (own := problem.own_models.get(t)) is not None:
            coefficients = fit.own_coefficients[t] / np.sqrt(own.ridge * problem.precisions[t])
            links.append(replace(own, smoother=replace(own.smoother, coefficients=coefficients)))
        variance, precision = problem.slope_variance, problem.precisions[t]
        pulls = part.roots * part.whiten(fit.residuals[t], variance * precision)
        slopes = variance * np.sqrt(precision) * X.T @ pulls
        function = OwnFunction(np.zeros_like(level), slopes, links)
        left = problem.Y[part.rows] - shared(X) - function(X)
        intercept = np.average(left, axis=0, weights=part.roots[:, 0] ** 2)
        functions.append(replace(function, intercept=intercept))
    return shared, functions
