"""Cross-validation of a reducer, and what its held-out predictions say of the fit."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from lowfold.model_selection import Dependence
from lowfold.model_selection.groups import groups_option, read_groups
from lowfold.numerics.iteration import progress
from lowfold.numerics.sampling import generator
from lowfold.preprocessing.shuffle import Shuffle
from lowfold.preprocessing.target import read_response
from lowfold.supervised.prediction.training_rows import N_FOLDS, TrainingRows
from lowfold.validation import take_rows

# About the rate at which the models' own verdicts err on independent rows.
_SERIES_LEVEL = 0.01


def effective_sample_size(X: Any, y: Any, groups: Any = None, *, target: str = "auto") -> float:
    """The number of distinct rows, divided by the design effect of their groups.

    Parameters
    ----------
    X : array-like of numbers, of shape (n_samples, n_features)
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
    groups : array-like of shape (n_samples,), optional
        Labels of independent units.
    target : {"auto", "continuous", "classes"}, default="auto"

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(50, 3))
    >>> effective_sample_size(np.tile(X, (2, 1)), np.tile(X[:, 0], 2))
    50.0
    """
    return float(_rows(X, y, target, groups, 0).effective_size)


def refits(
    reducer: Any,
    X: Any,
    y: np.ndarray,
    tasks: np.ndarray | None = None,
    seed: Any = 0,
    *,
    groups: Any = None,
    cv: Any = N_FOLDS,
) -> Iterator[tuple[Any, np.ndarray]]:
    """Yield copies of a fitted reducer that each miss one fold, and a mask of that fold.

    `cv` is a number of folds, a splitter or a list of splits. For a number, groups stay whole, and
    so do the copies of a row. Each task, and each class within it, is dealt evenly.
    """
    rows = _rows(X, y, reducer.target_type_, groups, seed)
    strata = None if rows.response.classes is None else rows.response.values
    if tasks is not None:
        strata = np.zeros(len(X), int) if strata is None else strata
        strata = strata + (strata.max() + 1) * np.unique(tasks, return_inverse=True)[1]
    everyone = np.arange(len(X))
    with progress("Refitting without each fold") as tick:
        for training, held in rows.splits(cv, strata):
            kept = np.flatnonzero(
                ~held if isinstance(cv, Integral) else np.isin(everyone, training)
            )
            extra = groups_option(reducer, rows.groups, kept)
            extra |= {} if tasks is None else {"tasks": tasks[kept]}
            yield clone(reducer).fit(take_rows(X, kept), y[kept], **extra), held
            tick()


def _rows(X: Any, y: Any, target: str, groups: Any, seed: Any) -> TrainingRows:
    X = np.asarray(X, float)
    response = read_response(y, len(X), target)
    shuffle = Shuffle.of(X, response.values, generator(seed))
    return TrainingRows(X, y, X, response, shuffle, read_groups(groups, len(X)))


def held_out_projections(reducer: Any, X: Any, refits: list[tuple[Any, np.ndarray]]) -> np.ndarray:
    """Project each row by the one of the `refits` that never saw it, onto `reducer`'s axes.

    Each refit has its own signs, scales and rotation. The affine map that undoes these is fitted
    on its training rows alone.

    Parameters
    ----------
    reducer : transformer
        Fitted to all the rows.
    X : array or frame of shape (n_samples, n_features)
    refits : list of (transformer, ndarray)
        Each fold's fit and the mask of the rows that it held out, as ``fit_and_hold_out`` and
        `cross_fit` give them.

    Returns
    -------
    ndarray of shape (n_samples, n_components)
        NaN in any row that was never held out.

    Examples
    --------
    >>> from lowfold import SIR, SubspaceRegressor
    >>> X = np.random.default_rng(0).normal(size=(100, 4))
    >>> model = SubspaceRegressor(SIR(1))
    >>> _, fits = model.fit_and_hold_out(X, X[:, 0] ** 3)
    >>> held_out_projections(model.reducer_, X, fits).shape
    (100, 1)
    """
    reference = np.asarray(reducer.transform(X))
    scores = np.full_like(reference, np.nan)
    for fit, held in refits:
        own = np.array(fit.transform(X))
        own -= own[~held].mean(axis=0)
        centre = reference[~held].mean(axis=0)
        scores[held] = (
            centre + own[held] @ np.linalg.lstsq(own[~held], reference[~held] - centre)[0]
        )
    return scores


def judge_series(
    reducer: Any, dependence: Dependence, y: Any, held_out: Any, probabilities: Any = None
) -> float:
    """Test a fit to a series, and set its ``structure_found_`` to the verdict at the 1% level.

    A fit's own verdict takes its groups to be independent, which the blocks of a drift are not.

    Parameters
    ----------
    reducer : fitted supervised reducer or additive index model
    dependence : Dependence
        It must have a ``time``.
    y, held_out : array-like of shape (n_samples,)
        The target, and its predictions by the folds of ``dependence.cv()``.
    probabilities : ndarray of shape (n_samples, n_classes), optional
        Those of the sorted classes from the same folds, which are then tested instead.

    Returns
    -------
    float
        The p-value of `Dependence.pvalue`.
    """
    y, held_out = np.asarray(y), np.asarray(held_out)
    if is_classifier(reducer) or getattr(reducer, "target_type_", None) == "classes":
        labels = np.unique(y)
        y = y[:, None] == labels
        held_out = held_out[:, None] == labels if probabilities is None else probabilities
    pvalue = dependence.pvalue(y, held_out)
    reducer.structure_found_ = pvalue < _SERIES_LEVEL
    return pvalue


def refit_keeping_structure(model: Any, X: Any, y: Any, *, groups: Any = None) -> Any:
    """Fit a copy of a model to more rows, keeping the dimension and the verdict that it has.

    Use it where the rows' dependence is known only in a sample, so that a fit to them all would
    count them for more than they are worth.

    Parameters
    ----------
    model : fitted supervised reducer or predictor
    X, y, groups
        As for its `fit`.

    Returns
    -------
    estimator
    """
    judged, copy = getattr(model, "reducer_", model), clone(model)
    if judged is model:
        copy.set_params(n_components=judged.n_components_)
    else:
        template = clone(judged if model.reducer is None else model.reducer)
        copy.set_params(reducer=template.set_params(n_components=judged.n_components_))
    copy.fit(X, y, groups=groups)
    reducer = getattr(copy, "reducer_", copy)
    reducer.set_params(n_components=judged.n_components).structure_found_ = judged.structure_found_
    return copy
