"""Cross-fitting: predict every row by a fit that never saw it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor

from lowfold.model_selection.folds import N_FOLDS, Fold, deal_folds
from lowfold.model_selection.groups import groups_option, read_groups
from lowfold.numerics.iteration import progress
from lowfold.numerics.jobs import job_map
from lowfold.numerics.parallel import thread_map, threads
from lowfold.numerics.sampling import generator
from lowfold.numerics.survival import TimeGrid
from lowfold.preprocessing.shuffle import Shuffle
from lowfold.preprocessing.survival import Survival, is_survival, joined
from lowfold.preprocessing.table_encoder import filled, rows_and_codes
from lowfold.validation import (
    check_labels,
    check_numbers,
    check_sample_weight,
    from_obs,
    paired_in_memory,
    take_rows,
)


class HeldOut(NamedTuple):
    """What fits that each miss one fold make of the rows that they never saw.

    `refits` pairs each fit with the mask of those rows.
    """

    predictions: np.ndarray
    refits: list[tuple[Any, np.ndarray]]

    @property
    def is_held(self) -> np.ndarray:
        """Which rows some fold holds out."""
        return np.any([held for _, held in self.refits], axis=0)

    def against_others(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Masks of each fold and of the other folds, if there are others."""
        every = self.is_held
        return [(held, every & ~held) for _, held in self.refits if len(self.refits) > 1]


def hold_out(
    fit_fold: Callable[[Fold], tuple[Any, np.ndarray]],
    folds: Sequence[Fold],
    n_rows: int,
    n_jobs: int | None = None,
    *,
    missing: float | None = np.nan,
) -> HeldOut:
    """Gather, from `fit_fold` on each fold, a fit and its values at the held-out rows.

    A row that no fold holds out gets `missing`, which for labels should be None. The folds run on
    joblib's backend if one is configured, and otherwise on the threads of an enclosing `threads`
    block, or one after another.
    """
    values, refits = np.full(n_rows, missing), list[tuple[Any, np.ndarray]]()
    with progress("Predicting held-out rows") as tick:
        results = job_map(fit_fold, folds, n_jobs, thread_map)
        for fold, (fit, found) in zip(folds, results, strict=True):
            if not refits:
                values = np.full((n_rows, *found.shape[1:]), missing)
            is_held = np.zeros(n_rows, bool)
            is_held[fold.held], values[fold.held] = True, found
            refits.append((fit, is_held))
            tick()
    return HeldOut(values, refits)


@dataclass(frozen=True)
class CrossFit:
    """What `cross_fit` found.

    Attributes
    ----------
    predictions : ndarray of shape (n_samples,)
        NaN, or for classes None, in any row that ``cv`` never held out. A survival model's are its
        risks, which lowfold's give relative to the fitted rows' mean, and so alike in every fold.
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
    cv: Any = N_FOLDS,
    refit: bool = False,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> CrossFit:
    """Fit copies of a predictor that each miss one fold, and predict that fold with each.

    Classes and events are dealt evenly, and copies of a row stay in its fold.

    Parameters
    ----------
    estimator : regressor, survival model, or classifier with ``predict_proba``
    X : DataFrame, array-like, sparse matrix or AnnData of shape (n_samples, n_features)
    y : array-like of shape (n_samples,), or a time and an event column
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
    method = "predict_proba" if is_classifier(estimator) else "predict"
    if not hasattr(estimator, method):
        raise TypeError(
            f"{type(estimator).__name__} has no {method} method. Give a regressor, a survival "
            "model or a classifier with probabilities. A reducer can go inside a SubspaceRegressor "
            "or a SubspaceClassifier."
        )
    X, y, sample_weight, groups = paired_in_memory(X, joined(from_obs(X, y)), sample_weight, groups)
    (X, values), classes, strata = rows_and_codes(X, estimator), None, None
    if is_classifier(estimator):
        classes, codes = check_labels(y, len(values))
        y, strata = classes[codes], codes
    elif is_survival(y) and not is_regressor(estimator):
        outcome = Survival.of(y, len(values))
        outcome.require_events()
        y, strata = outcome.records, outcome.event.astype(int)
        codes = TimeGrid.of(outcome.time, outcome.event)(outcome.time, outcome.event)
    else:
        y = check_numbers(y, len(values))
        if y.size > len(y):
            raise ValueError(f"y has {y.size // len(y)} columns. Give one target at a time.")
        y = codes = y.ravel()
    if sample_weight is not None:
        sample_weight = check_sample_weight(sample_weight, len(values))
    groups = read_groups(groups, len(values))
    rng = generator(random_state)
    folds = deal_folds(
        cv,
        values,
        codes,
        strata=strata,
        groups=groups,
        shuffle=Shuffle.of(filled(values), codes, rng) if groups is None else None,
        random_state=rng,
    )

    def fit_fold(fold: Fold) -> tuple[Any, np.ndarray]:
        training = np.sort(fold.training)  # the order of the rows may be that of a series
        options = groups_option(estimator, groups, training)
        if sample_weight is not None:
            options["sample_weight"] = sample_weight[training]
        fit = clone(estimator).fit(take_rows(X, training), y[training], **options)
        return fit, predict_rows(fit, X, fold.held, classes)

    rows = np.arange(len(y))
    whole = [Fold(rows, rows[:0])] if refit else []
    with threads(n_jobs):
        found, refits = hold_out(fit_fold, whole + folds, len(y), n_jobs)
    model = refits.pop(0)[0] if refit else None
    if classes is None:
        return CrossFit(found, None, None, refits, model)
    labels = classes[found.argmax(axis=1)]
    if (is_unscored := np.isnan(found[:, 0])).any():
        labels = np.where(is_unscored, np.array(None), labels)
    return CrossFit(labels, found, classes, refits, model)


def predict_rows(fit: Any, X: Any, rows: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    """The predictions of some rows of `X`, or their probabilities of all the `classes`."""
    if classes is None:
        return np.asarray(fit.predict(take_rows(X, rows))) if len(rows) else np.empty(0)
    # A class that the fit never saw is as likely as half a row.
    odds = np.full((len(rows), len(classes)), 0.5 / X.shape[0])
    if len(rows):
        odds[:, np.isin(classes, fit.classes_)] = fit.predict_proba(take_rows(X, rows))
    return odds / odds.sum(axis=1, keepdims=True)
