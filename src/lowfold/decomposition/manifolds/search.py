"""Multi-start search on a sample of the rows, whose best fit is then refined on all of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, Literal, TypeVar

import numpy as np

from lowfold.decomposition.grouped import Grouped
from lowfold.decomposition.manifolds.mesh import Mesh
from lowfold.decomposition.manifolds.model import SplineModel, WeightedPoints
from lowfold.decomposition.manifolds.skeleton import Skeleton
from lowfold.decomposition.manifolds.starts import distinct, on_unit_grid, starting_layouts
from lowfold.messages import RAISE_LIMITS
from lowfold.model_selection.effective_size import intraclass_correlations, variance_inflation
from lowfold.model_selection.folds import deal_folds
from lowfold.numerics.iteration import Run, iterate, warn_unconverged
from lowfold.numerics.neighbours import nearest_rows
from lowfold.numerics.splines import SplineGrid

_TRIAL_STEPS = 8
# Each stage has this many times the rows of the last, so few steps are taken on all of them.
_GROWTH = 20
# By the number of axes: rows searched, cells of the grid, their halvings, mesh edges to a cell.
_SEARCH_ROWS = {1: 600, 2: 1500}
_CELLS = {1: 24, 2: 64}
_HALVINGS = {1: 3, 2: 1}
_EDGES_PER_CELL = {1: 12, 2: 5}
# The log evidence, for each axis, that a bent fit needs over a Gaussian cloud. Chance gives some.
MARGIN = 5
# This share of the pairs of nearest neighbours may lie far apart along a curve, as at a crossing.
_TORN_SHARE = 0.04
_TORN_NEIGHBOURS = 8
_MIN_ROWS = 10

Shape = TypeVar("Shape", Mesh, Skeleton)
Model = TypeVar("Model", bound=SplineModel)
Fallback = Literal["cloud", "tour"] | None


@dataclass(frozen=True)
class Manifold(Generic[Shape]):
    """A fitted curve, surface or tree in principal coordinates, and how its fit ended.

    A line or a plane has no `model`. It is a `fallback` if the rows do not lie exactly in it.
    """

    mesh: Shape
    model: SplineModel | None
    n_iter: int
    converged: bool
    fallback: Fallback = None


def fit_manifold(
    rows: WeightedPoints,
    spread: np.ndarray,
    n_axes: int,
    *,
    closed: bool,
    bandwidth: float | None,
    tol: float,
    max_iter: int,
    name: str,
) -> Manifold[Mesh]:
    """Fit a curve or surface to `rows`, whose principal coordinates have variances `spread`."""
    if len(spread) == n_axes:  # the rows lie exactly on a line or in a plane
        return _flat(rows, n_axes, n_iter=1, fallback=None)
    sample = rows.sample(_SEARCH_ROWS[n_axes])
    candidates = trial_fits(sample, spread, n_axes, closed, bandwidth, tol)
    fallback: Fallback = "cloud"
    may_be_flat, n_iter = bandwidth is None and not closed, 0
    # If the best fit is a space-filling tour, the start from the principal axes is tried next.
    for index in dict.fromkeys([most_evident(candidates), 0]):
        run = refined(
            candidates[index], rows, _SEARCH_ROWS[n_axes], _HALVINGS[n_axes], tol, max_iter
        )
        model, n_iter = run.state, n_iter + run.n_iter
        if may_be_flat and model.evidence * rows.weights.sum() < MARGIN * n_axes:
            break
        mesh = mesh_of(model)
        if mesh.extent.max() < 1e-9 * np.sqrt(spread[0]):
            if closed:
                raise ValueError(f"{name} shrank to a point. Give smoothness a smaller value.")
            break
        if may_be_flat and n_axes == 1 and _is_tour(mesh, sample.points):
            fallback = "tour"
            continue
        if not run.converged:
            warn_unconverged(name, n_iter, RAISE_LIMITS)
        mesh = mesh if closed else mesh.covering(rows.points)
        return Manifold(mesh, model, n_iter, run.converged)
    return _flat(rows, n_axes, n_iter, fallback)


def trial_fits(
    rows: WeightedPoints,
    spread: np.ndarray,
    n_axes: int,
    closed: bool,
    bandwidth: float | None,
    tol: float,
) -> list[SplineModel]:
    """A few steps from each start, the first of which is that from the principal axes."""
    sample = rows.sample(_SEARCH_ROWS[n_axes])
    inliers = sample.inliers()  # EM cannot recover from a start that passes through an outlier
    starts = distinct(starting_layouts(inliers.points, n_axes, closed), inliers.weights)
    models = (_start(inliers, layout, spread, closed, bandwidth) for layout in starts)
    step = partial(SplineModel.step, rows=sample)
    return [iterate(step, model, tol=tol, max_iter=_TRIAL_STEPS).state for model in models]


def most_evident(models: list[SplineModel]) -> int:
    """The index of the first model that has the most evidence."""
    # Starts often reach one fit from opposite ends, and rounding must not choose between them.
    best = max(model.evidence for model in models)
    return next(i for i, model in enumerate(models) if model.evidence > best - 1e-6)


def mesh_of(model: SplineModel) -> Mesh:
    """A model's curve or surface as straight edges."""
    grid = model.grid
    positions = [np.linspace(0, 1, _EDGES_PER_CELL[len(grid.cells)] * n + 1) for n in grid.cells]
    return Mesh.through(grid.evaluate(model.spline.coefficients, positions), grid.closed)


def refined(
    model: Model, rows: WeightedPoints, size: int, halvings: int, tol: float, max_iter: int
) -> Run[Model]:
    """Converge on ever more rows from `size`, halving the grid's cells if they prove too coarse."""
    history: list[float] = []
    while True:
        sample = rows.sample(size)
        run = iterate(partial(type(model).step, rows=sample), model, tol=tol, max_iter=max_iter)
        model, history = run.state, history + run.history
        if model.is_coarse and halvings:
            finer = replace(model.grid, cells=tuple(2 * count for count in model.grid.cells))
            model, halvings = model.step(sample, finer)[0], halvings - 1
        elif sample is rows:
            return Run(model, history, run.converged)
        else:
            size *= _GROWTH
        model = replace(model, evidence=-np.inf)


def _is_tour(curve: Mesh, points: np.ndarray) -> bool:
    arcs, nearest = curve.nearest(points)
    noise = np.mean(np.sum((points - nearest) ** 2, axis=1))
    return parts_neighbours(points, noise, lambda neighbours: arcs[neighbours, 0] - arcs)


def parts_neighbours(
    points: np.ndarray, noise: float, separations: Callable[[np.ndarray], np.ndarray]
) -> bool:
    """Whether many neighbouring rows have large `separations` along a curve or a tree.

    Where rows branch or fill a region, the likelihood rewards a curve for winding through all of
    them. Many such tours are equally good, so the order that one of them gives means nothing.
    """
    count = min(_TORN_NEIGHBOURS, len(points) - 1)
    neighbours, distances = nearest_rows(points, points, count + 1)
    torn = separations(neighbours) ** 2 > 4 * np.maximum(distances, noise)
    # The second term allows for the pairs that straddle the cut in a ring.
    return bool(torn.sum() > _TORN_SHARE * count * len(points) + count * (count + 1) / 2)


def _flat(rows: WeightedPoints, n_axes: int, n_iter: int, fallback: Fallback) -> Manifold[Mesh]:
    """The line or plane of the leading principal axes."""
    leading, n_columns = rows.points[:, :n_axes], rows.points.shape[1]
    ends = np.column_stack([leading.min(axis=0), leading.max(axis=0)])
    corners = np.stack(np.meshgrid(*ends, indexing="ij"), axis=-1) @ np.eye(n_axes, n_columns)
    return Manifold(Mesh.through(corners), None, n_iter, converged=True, fallback=fallback)


def _start(
    rows: WeightedPoints,
    layout: np.ndarray,
    spread: np.ndarray,
    closed: bool,
    bandwidth: float | None,
) -> SplineModel:
    """The model that smooths the rows against a layout, on a grid of the layout's proportions."""
    positions = on_unit_grid(layout, rows.weights)
    sides = np.maximum(layout.std(axis=0) / (layout.std(axis=0).max() or 1), 1 / 6)
    sides *= (_CELLS[len(sides)] / sides.prod()) ** (1 / len(sides))
    grid = SplineGrid(tuple(round(side) for side in sides), closed)
    return SplineModel.started_at(rows, grid.nodes_at(positions), grid, spread, bandwidth)


def effective_size(
    points: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray,
    fit: Callable[[WeightedPoints], Manifold[Shape]],
) -> float:
    """The effective sample size of rows in groups: their number over Moulton's design effect.

    That effect (Moulton, 1986) multiplies the intraclass correlations of positions and residuals.
    Both are taken on held-out groups, since a `fit` that saw a group can pass through it.
    """
    table = Grouped.of(points, groups)
    is_held = np.isin(np.arange(len(points)), deal_folds(2, points, groups=groups)[0].held)
    # A series traces one path, which is what the fit is to describe.
    if table.is_one_series or len(np.unique(points[~is_held], axis=0)) < _MIN_ROWS:
        return np.inf
    mesh = fit(WeightedPoints.of(points[~is_held], weights[~is_held])).mesh
    places, nearest = mesh.nearest(points[is_held])
    of_places, of_errors = (
        np.average(
            intraclass_correlations(part, groups[is_held]), weights=part.var(axis=0) + 1e-300
        )
        for part in (places, points[is_held] - nearest)
    )
    return float(len(points) / variance_inflation(table.groups, of_places * of_errors))
