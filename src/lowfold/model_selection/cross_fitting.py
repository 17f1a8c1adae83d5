"""Predict every row by a fit that never saw it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from lowfold.model_selection.folds import held_out_masks
from lowfold.numerics.iteration import progress
from lowfold.numerics.jobs import job_map
from lowfold.numerics.parallel import thread_map, threads
from lowfold.numerics.sampling import generator
from lowfold.preprocessing.table_encoder import TableEncoder, as_table
from lowfold.validation import (
    check_groups,
    check_labels,
    check_numbers,
    check_positive,
    check_sample_weight,
    paired_in_memory,
    take_rows,
)


@dataclass(frozen=True)
class CrossFit:
    """What `cross_fit` found.

    Attributes
    ----------
    predictions : ndarray of shape (n_samples,)
    probabilities : ndarray of shape (n_samples, n_classes) or None
        For a classifier, with a column for each of the sorted `classes`.
    classes : ndarray or None
    refits : list of (estimator, ndarray)
        Each fold's fit, and a mask of the rows that it never saw.
    model : estimator or None
        With ``refit``, the fit to all the rows.
    """

    predictions: np.ndarray
    probabilities: np.ndarray | None
    classes: np.ndarray | None
    refits: list[tuple[Any, np.ndarray]]
    model: Any


def cross_fit(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    cv: int = 5,
    refit: bool = False,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> CrossFit:
    """Fit copies of a predictor that each miss one fold, and predict that fold with each.

    Classes are dealt evenly, and copies of a row stay in its fold.

    Parameters
    ----------
    estimator : regressor, or classifier with ``predict_proba``
    X : DataFrame or array-like of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
    sample_weight : array-like of shape (n_samples,), optional
        Passed on to each fit.
    groups : array-like of shape (n_samples,), optional
        Whole groups are held out. They are passed on to a `fit` that takes them.
    cv : int, default=5
        The number of folds.
    refit : bool, default=False
        Also fit to all the rows, alongside the folds.
    random_state : int, generator or None, default=0
        Deals the folds.
    n_jobs : int, optional
        The number of folds fitted at once, which never changes the result.

    Returns
    -------
    CrossFit

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> x = np.arange(20.0)
    >>> np.allclose(cross_fit(LinearRegression(), x[:, None], 2 * x).predictions, 2 * x)
    True
    """
    if check_positive("cv", cv, whole=True) < 2:
        raise ValueError("cv must be at least 2, so that some rows are left to fit.")
    X, y, sample_weight, groups = paired_in_memory(X, y, sample_weight, groups)
    X, classes, options = as_table(X), None, {}
    if is_classifier(estimator):
        classes, codes = check_labels(y, len(X))
        y = classes[codes]
    else:
        y = codes = check_numbers(y, len(X)).reshape(len(X))
    if sample_weight is not None:
        options["sample_weight"] = check_sample_weight(sample_weight, len(X))
    if groups is not None:
        groups = check_groups(groups, len(X))
        if has_fit_parameter(estimator, "groups"):
            options["groups"] = groups
    encoder = TableEncoder.of(X)
    values, rng = encoder(X), generator(random_state)
    if encoder.names is not None:
        # A fold that lacks the one word among digits must still read them as labels.
        X = X.astype({encoder.names[position]: "category" for position in encoder.labels})
    masks = held_out_masks(values, codes, cv, rng, stratify=classes is not None, groups=groups)

    def fit_without(held: np.ndarray) -> tuple[Any, Any]:
        own = {name: option[~held] for name, option in options.items()}
        fit = clone(estimator).fit(take_rows(X, ~held), y[~held], **own)
        if not held.any():
            return fit, None
        if classes is None:
            return fit, fit.predict(take_rows(X, held))
        # A class that the fit never saw is as likely as half a row.
        odds = np.full((held.sum(), len(classes)), 0.5 / len(y))
        odds[:, np.isin(classes, fit.classes_)] = fit.predict_proba(take_rows(X, held))
        return fit, odds / odds.sum(axis=1, keepdims=True)

    tasks, results = [np.zeros(len(y), bool)] * refit + masks, []
    with threads(n_jobs), progress("Predicting held-out rows") as tick:
        for result in job_map(fit_without, tasks, n_jobs, thread_map):
            results.append(result)
            tick()
    model = results.pop(0)[0] if refit else None
    found = np.empty(len(y) if classes is None else (len(y), len(classes)))
    for held, (_, own) in zip(masks, results, strict=True):
        found[held] = own
    refits = [(fit, held) for held, (fit, _) in zip(masks, results, strict=True)]
    if classes is None:
        return CrossFit(found, None, None, refits, model)
    return CrossFit(classes[found.argmax(axis=1)], found, classes, refits, model)
