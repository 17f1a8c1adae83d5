"""Judge a reducer on rows that it never saw."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from lowfold.model_selection import prediction_score
from lowfold.numerics.iteration import progress
from lowfold.numerics.sampling import Shuffle, folds, generator
from lowfold.supervised.response import read_response
from lowfold.supervised.training_rows import N_FOLDS, can_overfit


def column_shares(reducer: Any) -> np.ndarray:
    """The reducer's importances or, if it has none, each column's mean squared loading."""
    if hasattr(reducer, "feature_importances_"):
        return reducer.feature_importances_
    return np.mean(reducer.loadings_**2, axis=0)


def scores_flatter(reducer: Any, X: np.ndarray, y: np.ndarray) -> bool:
    """Whether there are columns enough to make noise look orderly in the training scores."""
    values = read_response(y, len(X), reducer.target_type_).values
    return can_overfit(X, Shuffle.of(X, values, generator(0)))


def refits(
    reducer: Any, X: np.ndarray, y: np.ndarray, tasks: np.ndarray | None = None, seed: int = 0
) -> Iterator[tuple[Any, np.ndarray]]:
    """Yield copies of a fitted reducer that each miss a fifth of the rows, and a mask of those.

    Copies of a row stay in its fold. Each task, and each class within it, is dealt evenly.
    """
    response = read_response(y, len(X), reducer.target_type_)
    shuffle = Shuffle.of(X, response.values, generator(seed))
    strata = np.zeros(len(X), int) if response.classes is None else response.values
    if tasks is not None:
        strata = strata + (strata.max() + 1) * np.unique(tasks, return_inverse=True)[1]
    with progress("Refitting without each fold") as tick:
        for _, rows in folds(shuffle.distinct, N_FOLDS, strata):
            held = np.isin(shuffle.originals, rows)
            extra = {} if tasks is None else {"tasks": tasks[~held]}
            yield clone(reducer).fit(X[~held], y[~held], **extra), held
            tick()


def held_out_scores(reducer: Any, X: Any, fits: list[tuple[Any, np.ndarray]]) -> np.ndarray:
    """Project each row by the one of the `refits` that never saw it, onto `reducer`'s axes.

    Each refit has its own signs, scales and rotation. The affine map that undoes these is fitted
    on its training rows alone.
    """
    reference = reducer.transform(X)
    scores = np.empty_like(reference)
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
