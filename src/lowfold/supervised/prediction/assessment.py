"""Whether a reducer overfits its own rows, and what held-out rows say of it."""

from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from lowfold.model_selection import Dependence
from lowfold.model_selection.clustering import Clustering, design_effect, of_rows
from lowfold.model_selection.groups import read_groups
from lowfold.numerics.sampling import generator
from lowfold.preprocessing.shuffle import Shuffle
from lowfold.preprocessing.target import Response, read_response

# With fewer rows for each column, a reducer's training scores overfit, even to noise.
_FAIR_ROWS_PER_COLUMN = 8
# About the rate at which the models' own verdicts err on independent rows.
_SERIES_LEVEL = 0.01


def projections_overfit(n_samples: float, n_features: int) -> bool:
    """Whether a reducer's projections of its own rows would show order even in noise.

    That is so with under eight rows for each column. Draw `held_out_projections` instead.

    Parameters
    ----------
    n_samples : float
        The number of rows, or their `effective_sample_size`.
    n_features : int
        The number of columns, counting an indicator for each label.
    """
    return bool(_FAIR_ROWS_PER_COLUMN * n_features > n_samples)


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
    X = np.asarray(X, float)
    response = read_response(y, len(X), target)
    shuffle = Shuffle.of(X, response.values, generator(0))
    return effective_size(X, response, shuffle, read_groups(groups, len(X)))


def effective_size(
    X: np.ndarray, response: Response, shuffle: Shuffle, groups: np.ndarray | None
) -> float:
    """The `effective_sample_size` of rows that are already read."""
    rows = shuffle.distinct
    clustering = Clustering.among(groups, X, response.outputs, rows)
    return len(rows) / design_effect(of_rows(clustering, rows))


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
