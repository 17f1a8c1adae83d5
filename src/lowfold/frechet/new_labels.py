"""Predict a label that a fit never saw as an average of those that it did."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lowfold.frechet.base import FrechetRegressor, encoding_of
from lowfold.numerics.parallel import row_chunks
from lowfold.preprocessing.table_encoder import label_codes
from lowfold.spaces import EmbeddedSpace, Means
from lowfold.validation import take_rows

# For each categorical column, the number or the share of the fitted rows that have each label.
Counts = Mapping[Any, Mapping[Any, float]]


def label_counts(model: FrechetRegressor, X: Any) -> Counts:
    """The `Counts` of the rows that `model` was fitted to."""
    return {
        name: pd.Series(np.asarray(X[name], object)).value_counts().to_dict()
        for name in encoding_of(model).levels
    }


def means_for_any_labels(model: FrechetRegressor, X: Any, counts: Counts) -> Means:
    """As ``model.find_means``, but a new label gives the Fréchet mean of the known ones' answers.

    Parameters
    ----------
    model : fitted Fréchet regressor
    X : frame of shape (n_queries, n_features)
    counts : dict
        For each categorical column, a dict of each known label's count or share, which weights it.

    Returns
    -------
    Means
    """
    levels = encoding_of(model).levels
    is_known = {
        name: label_codes(np.asarray(X[name], object), levels[name]) >= 0 for name in levels
    }
    is_new = {name: ~known for name, known in is_known.items() if not known.all()}
    if not is_new:
        return model.find_means(X)
    substitutes, weights = _substitutes({name: levels[name] for name in is_new}, counts)
    frame = pd.DataFrame({name: np.asarray(X[name]) for name in X.columns})
    has_new = np.any(list(is_new.values()), axis=0)
    plain, others = np.flatnonzero(~has_new), np.flatnonzero(has_new)
    parts = [model.find_means(take_rows(frame, plain))] if len(plain) else []
    for chunk in row_chunks(len(others), len(weights) * frame.shape[1]):
        rows = others[chunk].repeat(len(weights))
        queries = frame.iloc[rows].copy()
        for name, labels in substitutes.items():
            queries[name] = np.where(
                is_new[name][rows], np.resize(labels, len(rows)), queries[name]
            )
        parts.append(_averaged(model, model.find_means(queries).points, weights))
    return Means.joined(parts).take(np.argsort(np.append(plain, others)))


def _substitutes(levels: dict[Any, pd.Index], counts: Counts) -> tuple[dict[Any, Any], np.ndarray]:
    """Combinations of labels, with weights that give each column's labels their own shares.

    The columns step through their labels together, so the combinations add up and do not multiply.
    """
    totals = {
        name: np.cumsum([counts[name][label] for label in own]) for name, own in levels.items()
    }
    ends = {name: total / total[-1] for name, total in totals.items()}
    cuts = np.unique(np.concatenate(list(ends.values())))
    labels = {
        name: np.asarray(levels[name], object)[ends[name].searchsorted(cuts)] for name in ends
    }
    return labels, np.diff(cuts, prepend=0)


def _averaged(model: FrechetRegressor, points: np.ndarray, weights: np.ndarray) -> Means:
    """The weighted mean of each run of ``len(weights)`` points."""
    space = model.space_
    if isinstance(space, EmbeddedSpace):
        embedded = space.embed(points)
        runs = embedded.reshape(-1, len(weights), *embedded.shape[1:])
        return space.restored(np.tensordot(weights, runs, (0, 1)), "query")
    runs = np.split(points, len(points) // len(weights))
    return Means.joined([space.averager(run)(weights[None]) for run in runs])
