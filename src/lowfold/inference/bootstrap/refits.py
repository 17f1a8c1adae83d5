"""A half-sampling bootstrap for the subspace of a linear reducer."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from lowfold.inference.bootstrap.halves import Blocks, Halves
from lowfold.inference.bootstrap.metric import METRICS, Metric
from lowfold.inference.bootstrap.result import SubspaceBootstrap
from lowfold.inference.resampling import Units, resample
from lowfold.model_selection.groups import groups_option, read_groups
from lowfold.numerics.sampling import generator
from lowfold.preprocessing.duplicates import point_ranks
from lowfold.preprocessing.shuffle import Shuffle
from lowfold.reducer import LinearReducer
from lowfold.supervised.multi_task.tasks import check_tasks, split_tasks
from lowfold.validation import (
    check_choice,
    check_features,
    check_labels,
    check_level,
    check_positive,
    paired_in_memory,
    take_rows,
)

MIN_UNITS = 8
# The most coefficients that are kept of the halves' fits: 800 MB.
MAX_ENTRIES = 10**8
# A tall table is split by blocks, whose scatter matrices then take at most 250 MB.
_N_BLOCKS, _MIN_BLOCKED_UNITS, _MAX_BLOCKED_COLUMNS = 256, 2048, 350

# From a generator to the fits to two halves.
Refit = Callable[[np.random.Generator], list[LinearReducer]]


def bootstrap_subspace(
    reducer: LinearReducer,
    X: Any,
    y: Any = None,
    groups: Any = None,
    *,
    tasks: Any = None,
    n_resamples: int = 199,
    level: float = 0.95,
    metric: str = "auto",
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> SubspaceBootstrap:
    """A confidence radius for a reducer's subspace, and intervals for its coefficients.

    Each resample splits the rows into two halves and fits the reducer to both, as in the half
    samples of McCarthy (1969). A half has twice the variance of the whole, so half the difference
    between the two varies as the error of the whole does. No row is repeated, which would mislead
    a smoother or a search for neighbours. This measures variance, and not a method's bias.

    Parameters
    ----------
    reducer : LinearReducer
        Fitted or not; a copy is fitted to all the rows. The halves keep that fit's dimension,
        shrinkage and reading of y.
    X : array or frame of shape (n_samples, n_features)
    y : optional
        Whatever the reducer takes. Every class is in every half.
    groups : array of shape (n_samples,), optional
        Rows with one label, such as a subject's visits, stay together, and a supervised reducer is
        told of them. Without groups, such a reducer's duplicate rows stay together.
    tasks : array of shape (n_samples,), or the name of a column of X, optional
        For `MultiTaskGradientLearning`. Every task is in every half.
    n_resamples : int, default=199
        The number of splits.
    level : float, default=0.95
    metric : {"auto", "scores", "standardised", "raw"}, default="auto"
        Whether angles are between the scores of X, between directions for standardised columns,
        or between directions in the units of X. "auto" is "scores" for a supervised reducer, and
        for any other, the one in which its directions have unit length.
    random_state : int, generator or None, default=0
    n_jobs : int, optional
        The number of splits to fit at once, which never changes the result.
        Under ``joblib.parallel_config`` the splits go to that backend's workers.

    Returns
    -------
    SubspaceBootstrap

    Examples
    --------
    >>> from lowfold import SIR
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 4))
    >>> result = bootstrap_subspace(SIR(1), X, X[:, 0] - X[:, 1] + rng.normal(size=500))
    >>> result.distance_to([1, -1, 0, 0]) < result.confidence_radius() < 0.2
    True
    >>> result.selection_frequencies().tolist()
    [1.0, 1.0, 0.0, 0.0]
    """
    _check_request(reducer, tasks, n_resamples, check_level(level))
    check_choice("metric", metric, ["auto", *METRICS])
    X, y, groups, tasks = paired_in_memory(X, y, groups, tasks)
    X, tasks, _ = split_tasks(X, tasks)
    y = _indexable(y) if get_tags(reducer).target_tags.required else None
    extras = {} if tasks is None else {"tasks": np.asarray(tasks)}
    groups = None if groups is None else read_groups(groups, np.shape(X)[0])
    fitted = clone(reducer).fit(X, y, **extras, **groups_option(reducer, groups))
    _check_size(fitted, n_resamples)
    X = check_features(fitted, X, reset=False, sparse=True, finite=False)
    geometry = Metric.of(_natural_metric(fitted) if metric == "auto" else metric, X)
    rng = generator(random_state)
    units = _units(X, y, groups)
    refit, dof = _refitter(fitted, X, y, extras, groups, units, rng)
    estimate = geometry.normalised(fitted.components_.T)

    def draw(rng: np.random.Generator, size: int) -> np.ndarray:
        records = np.empty((size, 2), [("basis", float, estimate.shape), ("converged", bool)])
        for record in records:
            record[:] = [_record(half, fitted) for half in refit(rng)]
        records["basis"] = geometry.nearest(records["basis"], estimate)
        return records

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the result counts them
        try:
            records = resample(draw, n_resamples, rng, n_jobs, batch_size=8)
        except ValueError as error:
            raise ValueError(
                f"{type(fitted).__name__} fits all {X.shape[0]:,} rows, but not a half of them. "
                f"Supply more rows, or ask for fewer components. The half gave: {error}"
            ) from error
    halves, n_unconverged = records["basis"].copy(), int(np.sum(~records["converged"]))
    return SubspaceBootstrap(fitted, halves, geometry, level, units.count, dof, n_unconverged)


def _check_request(reducer: Any, tasks: Any, n_resamples: int, level: float) -> None:
    if not isinstance(reducer, LinearReducer):
        raise TypeError(
            f"reducer must be one of lowfold's linear reducers, such as PCA(2), but got "
            f"{reducer!r}. For a pipeline or a predictor, give the reducer that it holds."
        )
    if tasks is not None and not has_fit_parameter(reducer, "tasks"):
        raise ValueError(
            f"{type(reducer).__name__} takes no tasks. Use MultiTaskGradientLearning, or drop them."
        )
    least = int(np.ceil(level / (1 - level) - 1e-9))
    if check_positive("n_resamples", n_resamples, whole=True) < least:
        raise ValueError(f"n_resamples={n_resamples} is too few for level={level}. Use {least}.")


def _check_size(fitted: LinearReducer, n_resamples: int) -> None:
    d, p = fitted.components_.shape
    if d == p:
        raise ValueError(
            f"The {d} components span all {p} columns, so their subspace is certain. Set "
            "n_components to a smaller number."
        )
    if 2 * n_resamples * d * p > MAX_ENTRIES:
        raise ValueError(
            f"{n_resamples:,} resamples of {d} directions in {p:,} columns are too many to keep. "
            f"Use at most {MAX_ENTRIES // (2 * d * p):,}, or fewer components."
        )


def _natural_metric(fitted: LinearReducer) -> str:
    if get_tags(fitted).target_tags.required:
        return "scores"
    settings = fitted.get_params()
    is_unit_free = settings.get("scale") or settings.get("noise") == "diagonal"
    return "standardised" if is_unit_free else "raw"


def _indexable(y: Any) -> Any:
    """`y` as something that `take_rows` can cut, even if it is a ragged list."""
    if y is None or hasattr(y, "shape"):
        return y
    try:
        return np.asarray(y)
    except ValueError:
        return np.fromiter(y, object)


def _units(X: Any, y: Any, groups: Any) -> Units:
    if y is not None and groups is None:
        # A duplicate in the other half would make the two agree, and the reducers count it once.
        ranks = point_ranks(np.nan_to_num(np.asarray(y)))
        groups = Shuffle.of(X, ranks, generator(0)).originals
    units = Units.of(groups, X @ np.cos(np.arange(X.shape[1])) if issparse(X) else X)
    if units.count < MIN_UNITS:
        raise ValueError(
            f"There are only {units.count} independent groups or rows, and resampling needs "
            f"{MIN_UNITS}. Supply more."
        )
    return units


def _refitter(
    fitted: Any,
    X: Any,
    y: Any,
    extras: dict[str, Any],
    groups: np.ndarray | None,
    units: Units,
    rng: np.random.Generator,
) -> tuple[Refit, int]:
    """How to fit the halves of a random split, and the degrees of freedom that splits have."""
    settings = _held_settings(fitted)
    is_tall = units.count >= _MIN_BLOCKED_UNITS and X.shape[1] <= _MAX_BLOCKED_COLUMNS

    def fresh() -> Any:
        return clone(fitted).set_params(**settings)

    if is_tall and hasattr(fitted, "fit_covariance") and not issparse(X):
        blocks = Blocks.of(X, units, _N_BLOCKS, rng)

        def from_moments(rng: np.random.Generator) -> list[LinearReducer]:
            return [fresh().fit_covariance(m.covariance(1), m.mean) for m in blocks.draw(rng)]

        return from_moments, blocks.degrees_of_freedom

    labellings = [check_tasks(tasks, len(X))[1] for tasks in extras.values()]
    if settings.get("target") == "classes":
        labellings.append(check_labels(y, len(X))[1])
    halves = Halves.of(units, labellings)

    def fit(rows: np.ndarray) -> LinearReducer:
        theirs = {name: values[rows] for name, values in extras.items()}
        theirs |= groups_option(fitted, groups, rows)
        return fresh().fit(X[rows], None if y is None else take_rows(y, rows), **theirs)

    def from_rows(rng: np.random.Generator) -> list[LinearReducer]:
        return [fit(np.flatnonzero(mask)) for mask in halves.draw(rng)]

    return from_rows, halves.degrees_of_freedom


def _held_settings(fitted: Any) -> dict[str, Any]:
    """The automatic settings to hold fixed, since half as many rows would choose them otherwise."""
    given, held = fitted.get_params(), {"n_components": fitted.n_components_}
    if "shrinkage" in given:
        held["shrinkage"] = fitted.shrinkage_
    if "target" in given and given.get("space") is None:
        held["target"] = fitted.target_type_
    return held


def _record(half: LinearReducer, fitted: LinearReducer) -> tuple[np.ndarray, bool]:
    if half.n_components_ != fitted.n_components_:
        raise ValueError(f"{half.n_components_} directions, and not {fitted.n_components_}.")
    return half.components_.T, bool(getattr(half, "converged_", True))
