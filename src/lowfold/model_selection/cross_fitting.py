"""Predict every row by a fit that never saw it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from lowfold.model_selection.folds import splits
from lowfold.numerics.iteration import progress
from lowfold.numerics.jobs import job_map
from lowfold.numerics.parallel import thread_map, threads
from lowfold.numerics.sampling import generator
from lowfold.preprocessing.table_encoder import TableEncoder, as_table
from lowfold.validation import (
    check_groups,
    check_labels,
    check_numbers,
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
        NaN, or for classes None, in any row that ``cv`` never held out.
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
    cv: Any = 5,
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
        Labels of independent units, such as patients or `time_blocks`. Whole groups are held out,
        and they are passed on to a `fit` that takes them.
    cv : int, splitter or list of (train, test), default=5
        The number of folds, or scikit-learn's splits, which may hold a row out at most once.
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
    pairs = splits(values, codes, cv, rng, stratify=classes is not None, groups=groups)

    def fit_without(pair: tuple[np.ndarray, np.ndarray]) -> tuple[Any, Any]:
        train, held = pair
        own = {name: option[train] for name, option in options.items()}
        if "groups" in own and np.ptp(own["groups"]) == 0:
            del own["groups"]
        fit = clone(estimator).fit(take_rows(X, train), y[train], **own)
        if not held.any():
            return fit, None
        if classes is None:
            return fit, fit.predict(take_rows(X, held))
        # A class that the fit never saw is as likely as half a row.
        odds = np.full((held.sum(), len(classes)), 0.5 / len(y))
        odds[:, np.isin(classes, fit.classes_)] = fit.predict_proba(take_rows(X, held))
        return fit, odds / odds.sum(axis=1, keepdims=True)

    every, masks = np.ones(len(y), bool), [held for _, held in pairs]
    tasks, results = [(every, ~every)] * refit + pairs, []
    with threads(n_jobs), progress("Predicting held-out rows") as tick:
        for result in job_map(fit_without, tasks, n_jobs, thread_map):
            results.append(result)
            tick()
    model = results.pop(0)[0] if refit else None
    found = np.full(len(y) if classes is None else (len(y), len(classes)), np.nan)
    for held, (_, own) in zip(masks, results, strict=True):
        found[held] = own
    refits = [(fit, held) for held, (fit, _) in zip(masks, results, strict=True)]
    if classes is None:
        return CrossFit(found, None, None, refits, model)
    labels = classes[found.argmax(axis=1)]
    if (is_unscored := np.isnan(found[:, 0])).any():
        labels = np.where(is_unscored, np.array(None), labels)
    return CrossFit(labels, found, classes, refits, model)
