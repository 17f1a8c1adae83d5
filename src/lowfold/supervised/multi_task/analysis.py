"""The default analysis, from rows in tasks to a shared function and each task's own."""

from dataclasses import dataclass, replace

import numpy as np

from lowfold.model_selection.clustering import Clustering, design_effect, of_rows
from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.preprocessing.shuffle import Shuffle
from lowfold.preprocessing.target import Response
from lowfold.supervised.gradient.outer_product import Field
from lowfold.supervised.legacy.analysis import Analysis, analyse
from lowfold.supervised.legacy.gaps import bridge_gaps
from lowfold.supervised.legacy.index_function import IndexFunction
from lowfold.supervised.legacy.index_model import IndexModel, Problem
from lowfold.supervised.legacy.noise import differ, outlier_weights
from lowfold.supervised.legacy.search import SEARCH_ROWS
from lowfold.supervised.legacy.structure import fits_beyond_chance
from lowfold.supervised.multi_task.functions import (
    SumFunction,
    fitted_values,
    linear_functions,
    link_functions,
)
from lowfold.supervised.multi_task.linear import LinearFit, fit_linear
from lowfold.supervised.multi_task.links import TaskProblem
from lowfold.supervised.multi_task.search import find_shared, refit, task_problem
from lowfold.supervised.screening import screen_columns

# In the search no task has more than twice the rows of the runner-up, or this many.
_LARGEST_TASK_ROWS = 200
# A line explains 2 / π of the variance of a step on Gaussian scores, and a little less is let by.
_STEP_SHARE = 0.6


@dataclass(frozen=True)
class TaskAnalysis:
    """The functions, the coordinates that they work in, and the gradients of the shared one."""

    coordinates: PrincipalCoordinates
    shared: IndexFunction | SumFunction
    own: list[SumFunction]
    shared_field: Field
    dimension: int
    n_iter: int
    converged: bool
    structure_found: bool

    def residuals(
        self, X: np.ndarray, Y: np.ndarray, order: np.ndarray, tasks: np.ndarray
    ) -> np.ndarray:
        """What f₀ + fₜ leaves of the outputs of the rows in `order`."""
        return Y[order] - fitted_values(self.coordinates(X, order), tasks, (self.shared, self.own))


def analyse_tasks(
    X: np.ndarray,
    coordinates: PrincipalCoordinates,
    response: Response,
    order: np.ndarray,
    tasks: np.ndarray,
    clustering: Clustering | None,
    dimension: int | None,
    rng: np.random.Generator,
) -> tuple[TaskAnalysis, Clustering | None]:
    """Fit the rows in `order`, whose `tasks` are numbered from 0, on a sample and then in full.

    Also gives what a link for all tasks leaves of the `clustering`.
    """
    sizes = np.sort(np.bincount(tasks))
    n_rows = np.minimum(sizes, max(2 * sizes[-2:][0], _LARGEST_TASK_ROWS)).sum()
    n_rows = min(n_rows, SEARCH_ROWS if len(sizes) > 1 else len(order))
    weights = (
        outlier_weights(response.outputs[order[:n_rows]]) if response.classes is None else None
    )
    coordinates, directions, pooled = _pooled_start(
        X,
        coordinates,
        response,
        order[:n_rows],
        tasks[:n_rows],
        weights,
        clustering,
        dimension,
        rng,
    )
    if clustering and pooled.problem.clustering:
        clustering = replace(pooled.problem.clustering, groups=clustering.groups)

    everything = Problem.of(X, coordinates, response, order, clustering)
    few, few_tasks = everything.take(slice(n_rows)), tasks[:n_rows]
    found = find_shared(task_problem(few, few_tasks, weights), directions, dimension)
    functions = link_functions(*refit(found.problem, found))
    if few.is_continuous:  # extreme rows that follow the trend get their weight back
        better = outlier_weights(few.Y, fitted_values(few.X, few_tasks, functions))
        if differ(better, weights):
            found = find_shared(task_problem(few, few_tasks, better), found.model.basis, dimension)
            functions = link_functions(*refit(found.problem, found))

    problem = found.problem
    if n_rows < len(order):
        fitted = fitted_values(everything.X, tasks, functions)
        weights = outlier_weights(everything.Y, fitted) if few.is_continuous else None
        problem = task_problem(everything, tasks, weights)
    problem, model, fit = refit(problem, found)
    with_all_links = replace(model, smoother=fit.smoother, dof=fit.dof + fit.task_dofs.sum())
    is_found = pooled.structure_found or bool(
        model.evidence > 0 and problem.Y.any() and fits_beyond_chance(problem, with_all_links)
    )
    shared: IndexFunction | SumFunction
    field: Field
    link, own = link_functions(problem, model, fit)
    most = min(problem.X.shape[1], problem.Y.shape[1])
    if (dimension or most) <= most and (linear := _better_linear_fit(problem, link)):
        shared, own = linear_functions(problem, linear)
        field, count = shared, dimension or most
    else:
        shared = link.function
        field, count = bridge_gaps(link, problem, coordinates, X, order, is_found and not dimension)
    progress = (model.n_iter, model.converged)
    return TaskAnalysis(coordinates, shared, own, field, count, *progress, is_found), clustering


def _pooled_start(
    X: np.ndarray,
    coordinates: PrincipalCoordinates,
    response: Response,
    order: np.ndarray,
    tasks: np.ndarray,
    weights: np.ndarray | None,
    clustering: Clustering | None,
    dimension: int | None,
    rng: np.random.Generator,
) -> tuple[PrincipalCoordinates, np.ndarray, Analysis]:
    """From one link for all tasks: coordinates, directions in them, and its analysis."""
    if weights is not None:  # a wild row would hide every column from the screen
        tamed = response.outputs - np.median(response.outputs[order], axis=0)
        tamed[order] *= np.sqrt(weights)[:, None]
        response = replace(response, outputs=tamed / (tamed[order].std() or 1))
    sample = Shuffle(order, len(order), np.arange(len(X)))
    pooled = analyse(X, coordinates, response, sample, dimension, rng, clustering)
    if pooled.coordinates is not coordinates:  # a few columns won, to which each task may add
        columns = np.flatnonzero(pooled.coordinates.axes.any(axis=1))
        residuals = pooled.problem.Y - pooled.model(pooled.problem.X)
        for t in np.flatnonzero(np.bincount(tasks) >= 8):
            own, effect = order[tasks == t], design_effect(of_rows(clustering, order[tasks == t]))
            if (more := screen_columns(X[own], residuals[tasks == t], 1, effect)) is not None:
                columns = np.union1d(columns, more)
        coordinates = coordinates.on_columns(X, columns)
    directions = coordinates.axes.T @ (pooled.coordinates.axes @ pooled.model.basis)
    return coordinates, directions, pooled


def _better_linear_fit(problem: TaskProblem, shared: IndexModel) -> LinearFit | None:
    """Linear functions, if columns are many and they fit better or show what the links hid."""
    n, c, p = problem.size, problem.Y.shape[1], problem.X.shape[1]
    if 10 * p * c < n or len(problem.parts) == 1:
        return None
    linear = fit_linear(problem)
    are_alike = problem.link_variance < 0.1 and not problem.own_models
    is_absorbed = are_alike and problem.slope_variance < linear.slope_variance / 8
    # Laplace's method is harsh on wide data, so a plane may not replace a link that turns back.
    scores, values = (A - A.mean(axis=0) for A in (problem.X @ shared.basis, shared(problem.X)))
    is_trend = np.sum((np.linalg.qr(scores)[0].T @ values) ** 2) >= _STEP_SHARE * np.sum(values**2)
    fits_better = is_trend and linear.evidence > max(shared.evidence, 0)
    return linear if fits_better or (is_absorbed and linear.own_evidence > 3) else None
