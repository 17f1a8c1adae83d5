"""The default analysis, from rows in tasks to a shared function and each task's own."""

from dataclasses import dataclass, replace

import numpy as np

from lowfold.numerics.coordinates import PrincipalCoordinates, Scaling
from lowfold.preprocessing.outliers import clip_outliers
from lowfold.preprocessing.target import Response
from lowfold.supervised.gradient.differences import gradient_field
from lowfold.supervised.gradient.outer_product import Field
from lowfold.supervised.index_model.analysis import Analysis
from lowfold.supervised.index_model.basis import VERY_WIDE, Basis
from lowfold.supervised.index_model.fit import Fit
from lowfold.supervised.index_model.function import IndexFunction
from lowfold.supervised.index_model.likelihoods import MultivariateGaussian
from lowfold.supervised.index_model.problem import Problem
from lowfold.supervised.index_model.structure import beats_constant, has_structure
from lowfold.supervised.index_model.sweeps import converge
from lowfold.supervised.index_model.training import SEARCH_ROWS
from lowfold.supervised.multi_task.functions import SumFunction, fitted_values, task_functions
from lowfold.supervised.multi_task.noise import TaskNoise, task_noise
from lowfold.supervised.multi_task.own_curves import partial_residuals
from lowfold.supervised.multi_task.random_effects import TaskRows, task_parts
from lowfold.supervised.multi_task.search import search
from lowfold.supervised.multi_task.sweeps import converge_tasks
from lowfold.supervised.screening import pays_for_screening, screen_columns

# In the search no task has more than twice the rows of the runner-up, or this many.
_LARGEST_TASK_ROWS = 200


@dataclass(frozen=True)
class TaskAnalysis:
    """The functions, and the gradients of the shared one, each with the coordinates they are in.

    `gain` is the log Bayes factor against a constant for each task, on the rows that were searched.
    """

    coordinates: PrincipalCoordinates
    shared: IndexFunction
    own: list[SumFunction]
    shared_field: Field
    field_coordinates: PrincipalCoordinates
    dimension: int
    n_iter: int
    converged: bool
    structure_found: bool
    gain: float
    design_effect: float

    def in_columns(self, columns: Scaling, axes: np.ndarray) -> "TaskAnalysis":
        """Carry an analysis of the scores on orthonormal `axes` back to the scaled `columns`."""
        coordinates, field_coordinates = (
            PrincipalCoordinates(
                columns.mean, columns.deviations, columns.scale, axes @ each.axes, each.variances
            )
            for each in (self.coordinates, self.field_coordinates)
        )
        return replace(self, coordinates=coordinates, field_coordinates=field_coordinates)

    def residuals(
        self, X: np.ndarray, Y: np.ndarray, order: np.ndarray, tasks: np.ndarray
    ) -> np.ndarray:
        """What f₀ + fₜ leaves of the outputs of the rows in `order`."""
        return Y[order] - fitted_values(self.coordinates(X, order), tasks, self.shared, self.own)


def analyse_tasks(
    X: np.ndarray,
    coordinates: PrincipalCoordinates,
    response: Response,
    order: np.ndarray,
    tasks: np.ndarray,
    groups: np.ndarray | None,
    dimension: int | None,
) -> TaskAnalysis:
    """Fit the rows in `order`, whose `tasks` are numbered from 0.

    As in `GradientLearning`, a very wide table is fitted twice: on its principal components, and on
    the columns that survive screening. The evidence chooses, after charging for the screen.
    """
    X, Y, columns = X[order].astype(float), response.outputs[order], coordinates.scaling
    groups, p = None if groups is None else groups[order], X.shape[1]
    rest = (Y, tasks, groups, dimension, response.classes is not None)
    if p <= max(len(X), VERY_WIDE):
        return _analyse(X, columns, *rest)
    components, spread = coordinates(X), np.sqrt(coordinates.variances.mean())
    dense = _analyse(components, _as_they_are(components), *rest, scale=spread)
    kept = _screened_columns(X, Y, tasks, dimension or 1, dense.design_effect)
    if len(kept):
        scaled = columns.rows(X)[:, kept]
        sparse = _analyse(scaled, _as_they_are(scaled), *rest)
        gain, rival = (each.gain / dense.design_effect for each in (sparse, dense))
        if sparse.structure_found and pays_for_screening(gain, rival, len(kept), p):
            return sparse.in_columns(columns, np.arange(p)[:, None] == kept)
    return dense.in_columns(columns, coordinates.axes)


def _as_they_are(scores: np.ndarray) -> Scaling:
    return Scaling(np.zeros(scores.shape[1]), scores.std(axis=0), np.ones(scores.shape[1]))


def _screened_columns(
    X: np.ndarray, Y: np.ndarray, tasks: np.ndarray, at_least: int, design_effect: float
) -> np.ndarray:
    """The columns that stand out in all the rows, or in those of any one task."""
    Y = clip_outliers(Y)
    found = [screen_columns(X, Y, at_least, design_effect)]
    for t in range(tasks.max() + 1) if tasks.any() else []:
        found.append(screen_columns(X[tasks == t], Y[tasks == t], at_least, design_effect))
    return np.unique([column for each in found if each is not None for column in each])


def _analyse(
    X: np.ndarray,
    columns: Scaling,
    Y: np.ndarray,
    tasks: np.ndarray,
    groups: np.ndarray | None,
    dimension: int | None,
    is_indicator: bool,
    scale: float | None = None,
) -> TaskAnalysis:
    """Search on the first rows, and then fit them all.

    The prior takes the columns as standardised, unless they have a common `scale`.
    """
    ones = np.ones(len(X))
    basis, scaled = Basis.straight(X, ones), columns.rows(X)
    if scale is not None:
        basis = replace(basis, scale=np.full(X.shape[1], scale))
    sizes = np.sort(np.bincount(tasks))
    n = min(np.minimum(sizes, max(2 * sizes[-2:][0], _LARGEST_TASK_ROWS)).sum(), SEARCH_ROWS)

    def problem(rows: slice) -> Problem:
        own_groups = None if groups is None else groups[rows]
        return Problem.of(basis, X[rows], Y[rows], ones[rows], own_groups)

    noise = TaskNoise.of_tasks(Y[:n], tasks[:n], is_indicator=is_indicator)
    path = search(problem(slice(n)), noise, TaskRows.of_all(scaled[:n], tasks[:n]), dimension)
    fit = path.choice(dimension)
    # The engine's test on ranks pools the tasks, and so misses their own effects. Groups need it.
    effect = fit.problem.design_effects.max()
    if not (is_found := (has_structure if effect > 1 else beats_constant)(path, fit)):
        fit = path.choice(dimension or 1)
    converged, gain = fit.converged, fit.evidence - path.constant.evidence
    if n < len(X):
        fit = _on_all_rows(fit, problem(slice(None)), TaskRows.of_all(scaled, tasks), tasks)

    coordinates, shared, own = task_functions(fit, columns, scaled)
    analysis = Analysis(_shared_part(fit), fit.dimension, path.table(fit), is_found)
    field = gradient_field(analysis, analysis.slopes, columns, X, is_found and dimension is None)
    run = (len(fit.history), converged or fit.converged)
    return TaskAnalysis(coordinates, shared, own, *field, *run, is_found, gain, effect)


def _on_all_rows(fit: Fit, problem: Problem, parts: list[TaskRows], tasks: np.ndarray) -> Fit:
    """Carry the model to more rows, and backfit it there."""
    settings, _, link = task_parts(fit)
    wider = replace(settings, parts=tuple(parts), curves={})
    start = replace(fit, link=link.shared, likelihood=task_noise(fit).on(tasks), settings=wider)
    fit, curves = converge_tasks(start.on(problem), max_iter=1), {}
    for t, curve in settings.curves.items():
        constant = partial_residuals(fit, t)
        curve = replace(curve, likelihood=constant.likelihood)
        curves[t] = converge(curve.on(constant.problem), max_iter=3)
    return converge_tasks(
        replace(fit, settings=replace(task_parts(fit)[0], curves=curves)), max_iter=4
    )


def _shared_part(fit: Fit) -> Fit:
    """The fit as that of g alone, to outputs from which the tasks' own terms were taken."""
    link, noise = task_parts(fit)[2].shared, task_noise(fit)
    eta = link(fit.scores)
    problem = replace(fit.problem, y=fit.problem.y - (noise.scale * (fit.eta - eta)).T)
    variances = noise.variances.mean(axis=1, keepdims=True)
    likelihood = MultivariateGaussian(noise.centre, noise.scale, variances)
    return replace(fit, problem=problem, likelihood=likelihood, link=link, eta=eta)
