"""The library calls behind ``lowfold reduce``."""

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lowfold import supervised
from lowfold.cli.commands.reduce import events
from lowfold.cli.commands.reduce.arguments import METHODS
from lowfold.model_selection import (
    CrossFit,
    Dependence,
    confined_class,
    cross_fit,
    forked,
    meanwhile,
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

_ADDITIVE = {
    "continuous": supervised.AdditiveIndexRegressor,
    "classes": supervised.AdditiveIndexClassifier,
    "survival": supervised.AdditiveIndexSurvival,
}

# The `groups` and `cv` that say which rows are held out together.
Held = dict[str, Any]


@dataclass(frozen=True)
class Fit:
    """A model of all the rows, and what fits that never saw a row make of it.

    `refits` pairs each fold's reducer with a mask of the rows that it missed. `held_out_scores` is
    None where the reducer's own scores are a fair picture. An additive index model is its own
    reducer, and also has its `folds`, and those of any adjusters `alone`. A series has a `pvalue`,
    which is its verdict.
    """

    y: NDArray[Any]
    model: Any
    reducer: Any
    held_out: NDArray[Any]
    held_out_scores: NDArray[np.float64] | None
    task: str
    refits: list[tuple[Any, NDArray[np.bool_]]]
    folds: CrossFit | None = None
    dependence: Dependence | None = None
    pvalue: float | None = None
    alone: CrossFit | None = None
    event: str | None = None
    seed: int = 0

    @property
    def masks(self) -> list[NDArray[np.bool_]]:
        return [held for _, held in self.refits]

    @property
    def splits(self) -> list[Any]:
        """The training rows and the held-out rows of each fold."""
        cv = None if self.dependence is None else self.dependence.cv(self.seed)
        return cv if isinstance(cv, list) else [(~held, held) for held in self.masks]

    @property
    def adjusters(self) -> list[str]:
        return getattr(self.model, "adjust", None) or []

    @property
    def probabilities(self) -> NDArray[np.float64] | None:
        return None if self.folds is None else self.folds.probabilities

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
    event: str | None = None,
    adjusters: Sequence[str] = (),
) -> Fit:
    """Fit the named method, and add to any refusal what in the file may have caused it."""
    assert design.y is not None
    X, y = design.X, events.target_of(design, event)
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
            model = _ADDITIVE[task](dimension, adjust=list(adjusters) or None, random_state=seed)
            fit = _fit_additive(model, X, y, task, seed, held)
        else:
            reducer = getattr(supervised, METHODS[method].estimator)(
                n_components=dimension, target=task
            )
            if "random_state" in reducer.get_params():
                reducer.set_params(random_state=seed)
            if tasks is None:
                fit = _fit_pooled(reducer, X, y, seed, held)
            else:
                fit = _fit_tasks(reducer, X, y, tasks, held)
        fit = replace(fit, dependence=dependence, event=event, seed=seed)
        return _judged(_with_adjusters_alone(fit, X) if adjusters else fit)
    except ValueError as error:
        message = str(error)
        labels, counts = np.unique(y, return_counts=True)
        if task == "survival" and y["event"].sum() == 1:
            message = (
                f"Only one row has the event in {event!r}, so no fit can be checked on another."
            )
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


def held_out_columns(fit: Fit) -> dict[str, NDArray[Any]]:
    """The predictions of the fits that never saw each row, as columns of scores.csv."""
    name = "held_out_risk" if fit.task == "survival" else "held_out_prediction"
    columns, folds = {name: fit.held_out}, fit.folds
    if folds is not None and folds.classes is not None and folds.probabilities is not None:
        names = (f"held_out_probability_{label}" for label in folds.classes)
        columns |= dict(zip(names, folds.probabilities.T, strict=True))
    return columns


def reducer_of(model: Any) -> Any:
    """The part of a saved or fitted model that has the directions."""
    return getattr(model, "reducer_", model)


def side_by_side(X: Any, n_fits: int) -> AbstractContextManager[Any]:
    """The context in which to run several fits to `X`."""
    return forked(n_fits) if X.size <= _FORKED_CELLS else nullcontext()


def beside(X: Any, task: Callable[[], Any]) -> AbstractContextManager[Callable[[], Any]]:
    """The context in which to run a task on `X` while other work goes on. It gives the result."""
    return meanwhile(task) if X.size <= _FORKED_CELLS else nullcontext(task)


def _fit_additive(
    model: Any, X: pd.DataFrame, y: NDArray[Any], task: str, seed: int, held: Held
) -> Fit:
    with side_by_side(X, N_FOLDS + 1):
        folds = cross_fit(model, X, y, **held, random_state=seed, refit=True)
    model, scores = folds.model, None
    n_features = X.shape[1] + sum(X[name].nunique() for name in X.select_dtypes("category"))
    if projections_overfit(len(X), n_features):
        scores = held_out_projections(model, X, folds.refits)
    return Fit(y, model, model, folds.predictions, scores, task, folds.refits, folds)


def _with_adjusters_alone(fit: Fit, X: pd.DataFrame) -> Fit:
    model, X = _ADDITIVE[fit.task](random_state=fit.seed), X[fit.adjusters]
    groups = None if fit.groups is None else np.asarray(fit.groups)
    with side_by_side(X, N_FOLDS):
        return replace(fit, alone=cross_fit(model, X, fit.y, groups=groups, cv=fit.splits))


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
    return Fit(y, model, reducer, held_out, scores, reducer.target_type_, fits)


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


def _judged(fit: Fit) -> Fit:
    """Give a series the verdict of its own test, since blocks of a drift are not independent."""
    if fit.dependence is None or fit.dependence.time is None:
        return fit
    y, predicted, probabilities = fit.y, fit.held_out, fit.probabilities
    known = None if fit.alone is None or fit.task == "classes" else fit.alone.predictions
    if fit.task == "survival":
        y = events.residuals(y, known)
    if known is not None:
        y, predicted = y if fit.task == "survival" else y - known, predicted - known
    elif fit.alone is not None and probabilities is not None:
        probabilities = probabilities - np.asarray(fit.alone.probabilities)
    return replace(
        fit, pvalue=judge_series(fit.reducer, fit.dependence, y, predicted, probabilities)
    )
