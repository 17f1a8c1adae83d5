"""Cross-validation of a reducer."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from lowfold.model_selection import prediction_score
from lowfold.numerics.iteration import progress
from lowfold.numerics.sampling import generator
from lowfold.preprocessing.shuffle import Shuffle
from lowfold.supervised.groups import groups_option, read_groups
from lowfold.supervised.response import read_response
from lowfold.supervised.training_rows import N_FOLDS, TrainingRows


def column_shares(reducer: Any) -> np.ndarray:
    """The reducer's importances or, if it has none, each column's mean squared loading."""
    if hasattr(reducer, "feature_importances_"):
        return reducer.feature_importances_
    return np.mean(reducer.loadings_**2, axis=0)


def scores_flatter(reducer: Any, X: np.ndarray, y: np.ndarray, groups: Any = None) -> bool:
    """Whether there are columns enough for the training scores to overfit."""
    return _rows(reducer, X, y, groups, 0).can_overfit


def refits(
    reducer: Any,
    X: np.ndarray,
    y: np.ndarray,
    tasks: np.ndarray | None = None,
    seed: int = 0,
    *,
    groups: Any = None,
    cv: Any = N_FOLDS,
) -> Iterator[tuple[Any, np.ndarray]]:
    """Yield copies of a fitted reducer that each miss one fold, and a mask of that fold.

    `cv` is a number of folds, a splitter or a list of splits. For a number, groups stay whole, and
    so do the copies of a row. Each task, and each class within it, is dealt evenly.
    """
    rows = _rows(reducer, X, y, groups, seed)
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
            yield clone(reducer).fit(X[kept], y[kept], **extra), held
            tick()


def _rows(reducer: Any, X: np.ndarray, y: np.ndarray, groups: Any, seed: int) -> TrainingRows:
    response = read_response(y, len(X), reducer.target_type_)
    shuffle = Shuffle.of(X, response.values, generator(seed))
    return TrainingRows(X, y, X, response, shuffle, read_groups(groups, len(X)))


def held_out_scores(reducer: Any, X: Any, fits: list[tuple[Any, np.ndarray]]) -> np.ndarray:
    """Project each row by the one of the `refits` that never saw it, onto `reducer`'s axes.

    Each refit has its own signs, scales and rotation. The affine map that undoes these is fitted
    on its training rows alone.
    """
    reference = reducer.transform(X)
    scores = np.full_like(reference, np.nan)
    for fit, held in fits:
        own = fit.transform(X)
        own -= own[~held].mean(axis=0)
        centre = reference[~held].mean(axis=0)
        scores[held] = (
            centre + own[held] @ np.linalg.lstsq(own[~held], reference[~held] - centre)[0]
        )
    return scores


def score_of_tasks_alone(y: np.ndarray, tasks: np.ndarray, *, classes: bool) -> float:
    """The score of giving each row its task's mean, or its task's commonest class."""
    guess = pd.Series(y).groupby(tasks).transform((lambda s: s.mode()[0]) if classes else "mean")
    return prediction_score(y, guess.to_numpy(), classes=classes)["score"]
