"""The library calls behind ``lowfold reduce``."""

import re
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lowfold import supervised
from lowfold.cli.commands.reduce.arguments import METHODS
from lowfold.model_selection import (
    CrossFit,
    Dependence,
    confined_class,
    cross_fit,
    forked,
)
from lowfold.supervised import (
    effective_sample_size,
    held_out_projections,
    judge_series,
    projections_overfit,
)
from lowfold.tables import Design
from lowfold.validation import target_type

N_FOLDS = 5
# The folds of a larger table run well enough on threads, and show their progress there.
_FORKED_CELLS = 250_000
# A refusal for want of rows counts them: "needs at least 5 rows", "8 distinct rows are too few".
_TOO_FEW_ROWS = re.compile(r"\d (distinct )?rows")

# The `groups` and `cv` that say which rows are held out together.
Held = dict[str, Any]


@dataclass(frozen=True)
class Fit:
    """A model of all the rows, and what fits that never saw a row make of it.

    `masks` marks the rows of each fold. `held_out_scores` is None where the reducer's own scores
    are a fair picture. An additive index model is its own reducer, and also has its `folds`. A
    series has a `pvalue`, which is its verdict.
    """

    model: Any
    reducer: Any
    held_out: NDArray[Any]
    held_out_scores: NDArray[np.float64] | None
    task: str
    masks: list[NDArray[np.bool_]]
    folds: CrossFit | None = None
    dependence: Dependence | None = None
    pvalue: float | None = None

    @property
    def groups(self) -> NDArray[Any] | None:
        return None if self.dependence is None else self.dependence.groups


def read_task(design: Design, task: str) -> str:
    """Settle ``--task`` as "classes" or "continuous"."""
    assert design.y is not None
    y = design.y.to_numpy()
    if task == "auto":
        task = target_type(y)
    if task == "continuous" and y.dtype == object:
        raise ValueError(
            f"--task continuous needs numbers, but {design.recipe['target']!r} holds labels such "
            f"as {y[0]!r}."
        )
    return task


def fit_design(
    design: Design,
    tasks: Any,
    dependence: Dependence | None,
    method: str,
    task: str,
    dimension: int | str,
    seed: int,
) -> Fit:
    """Fit the named method, and add to any refusal what in the file may have caused it."""
    assert design.y is not None
    X, y = design.X, design.y.to_numpy()
    held: Held = {"groups": None, "cv": N_FOLDS}
    if dependence is not None:
        # As plain groups: a series gets its verdict from its times, which is more powerful.
        held = {"groups": np.asarray(dependence.groups), "cv": dependence.cv(seed)}
        if task == "classes":
            _refuse_confined_class(design.y, dependence)
    if isinstance(dimension, int) and dimension > X.shape[1]:
        raise ValueError(f"--dimension is {dimension}, but at most {X.shape[1]} is possible.")
    try:
        if method == "additive":
            return _judged(_fit_additive(X, y, task, dimension, seed, held), y, dependence)
        reducer = getattr(supervised, METHODS[method].estimator)(
            n_components=dimension, target=task
        )
        if "random_state" in reducer.get_params():
            reducer.set_params(random_state=seed)
        if tasks is None:
            return _judged(_fit_pooled(reducer, X, y, seed, held), y, dependence)
        return _judged(_fit_tasks(reducer, X, y, tasks, held), y, dependence)
    except ValueError as error:
        message = str(error)
        labels, counts = np.unique(y, return_counts=True)
        if task == "classes" and counts.min() == 1:
            message += (
                f" The class {str(labels[counts.argmin()])!r} has one row, so the fit that holds "
                "it out sees one class fewer."
            )
        if dependence is not None and _TOO_FEW_ROWS.search(str(error)):
            message += (
                f" Rows were held out in {dependence.n_groups:,} groups, which leaves a fit fewer "
                "of them; --independent takes them singly."
            )
        if design.missing:
            # The user counts the file's rows, and the estimator only the complete ones.
            message += (
                f" Missing values, most often in {next(iter(design.missing))!r}, left only "
                f"{len(y):,} of {len(y) + len(design.lines_left_out):,} rows."
            )
        raise ValueError(message) from error


def without_variable(design: Design, name: str) -> Design:
    """Take the indicators of the column that names the tasks out of the predictors."""
    others = (design.features["variable"] != name).to_numpy()
    if not others.any():
        raise ValueError(f"No column besides {name!r} is left to predict from.")
    features = design.features[others].reset_index(drop=True)
    return replace(design, X=design.X[:, others], features=features)


def numeric_columns(design: Design) -> pd.DataFrame:
    """The predictors that are numbers, under their names."""
    if isinstance(design.X, pd.DataFrame):
        return design.X.select_dtypes("number")
    # A design has its numbers before its indicators.
    names = design.features["variable"][design.features["label"] == ""]
    return pd.DataFrame(design.X[:, : len(names)], columns=list(names), copy=False)


def held_out_columns(fit: Fit) -> dict[str, NDArray[Any]]:
    """The predictions of the fits that never saw each row, as columns of scores.csv."""
    columns, folds = {"held_out_prediction": fit.held_out}, fit.folds
    if folds is not None and folds.classes is not None and folds.probabilities is not None:
        names = (f"held_out_probability_{label}" for label in folds.classes)
        columns |= dict(zip(names, folds.probabilities.T, strict=True))
    return columns


def reducer_of(model: Any) -> Any:
    """The part of a saved or fitted model that has the directions."""
    return getattr(model, "reducer_", model)


def _fit_additive(
    X: pd.DataFrame, y: NDArray[Any], task: str, dimension: int | str, seed: int, held: Held
) -> Fit:
    classes = task == "classes"
    kind = supervised.AdditiveIndexClassifier if classes else supervised.AdditiveIndexRegressor
    model = kind(dimension, random_state=seed)
    with forked(N_FOLDS + 1) if X.size <= _FORKED_CELLS else nullcontext():
        folds = cross_fit(model, X, y, **held, random_state=seed, refit=True)
    model, scores = folds.model, None
    n_features = X.shape[1] + sum(X[name].nunique() for name in X.select_dtypes("category"))
    if projections_overfit(len(X), n_features):
        scores = held_out_projections(model, X, folds.refits)
    return Fit(model, model, folds.predictions, scores, task, _masks(folds.refits), folds)


def _fit_pooled(
    reducer: Any, X: NDArray[np.float64], y: NDArray[Any], seed: int, held: Held
) -> Fit:
    classes = reducer.target == "classes"
    model = (supervised.SubspaceClassifier if classes else supervised.SubspaceRegressor)(
        reducer, random_state=seed
    )
    held_out, fits = model.fit_and_hold_out(X, y, **held)
    return _reducer_fit(model, X, y, held_out, fits, held["groups"])


def _fit_tasks(reducer: Any, X: NDArray[Any], y: NDArray[Any], tasks: Any, held: Held) -> Fit:
    held_out, fits = reducer.fit_and_hold_out(X, y, tasks, **held)
    return _reducer_fit(reducer, X, y, held_out, fits, held["groups"])


def _reducer_fit(
    model: Any, X: NDArray[Any], y: NDArray[Any], held_out: NDArray[Any], fits: Any, groups: Any
) -> Fit:
    reducer, scores = reducer_of(model), None
    size = effective_sample_size(X, y, groups, target=reducer.target_type_)
    if projections_overfit(size, X.shape[1]):
        scores = held_out_projections(reducer, X, fits)
    return Fit(model, reducer, held_out, scores, reducer.target_type_, _masks(fits))


def _refuse_confined_class(y: pd.Series, dependence: Dependence) -> None:
    if (label := confined_class(y, dependence)) is None:
        return
    where = f"one {dependence.unit_column or 'unit'}"
    if dependence.kind in ("time", "order"):
        where = "one fifth of the series"
    raise ValueError(
        f"All the rows in which {y.name!r} is {str(label)!r} belong to {where}, so nothing shows "
        "whether the columns would tell that class in another. Add such rows or, if each row is a "
        "separate case, pass --independent."
    )


def _masks(fits: list[tuple[Any, NDArray[np.bool_]]]) -> list[NDArray[np.bool_]]:
    return [held for _, held in fits]


def _judged(fit: Fit, y: NDArray[Any], dependence: Dependence | None) -> Fit:
    """Give a series the verdict of its own test, since blocks of a drift are not independent."""
    if dependence is None or dependence.time is None:
        return replace(fit, dependence=dependence)
    probabilities = fit.folds.probabilities if fit.folds else None
    pvalue = judge_series(fit.reducer, dependence, y, fit.held_out, probabilities)
    return replace(fit, dependence=dependence, pvalue=pvalue)
