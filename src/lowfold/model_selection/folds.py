"""Deal rows into folds, keeping together those that would give each other away."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lowfold.numerics.sampling import generator
from lowfold.preprocessing.shuffle import Shuffle

N_FOLDS = 5


class Fold(NamedTuple):
    """The positions of the rows to fit, and of those to hold out."""

    training: np.ndarray
    held: np.ndarray


def deal_folds(
    cv: Any,
    X: Any,
    y: np.ndarray | None = None,
    *,
    strata: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    shuffle: Shuffle | None = None,
    random_state: Any = 0,
) -> list[Fold]:
    """The folds of a cross-validation of the rows of `X`.

    Parameters
    ----------
    cv : int, splitter or list of (train, test)
        A number of folds, of which there are fewer if the units run out. The other two are only
        checked, and may leave rows out of both sides, as `TimeSeriesSplit` does.
    X, y
        What a splitter is shown. It sees the `strata` in place of `y`, if there are any.
    strata : ndarray of shape (n_samples,), optional
        Each fold holds its share of every stratum, as far as the groups allow.
    groups : ndarray of shape (n_samples,), optional
        A group stays whole. Without groups, a row stays with its copies in `shuffle`.
    shuffle : Shuffle, optional
        The order in which rows are dealt and training rows are listed. With it, the folds depend
        on neither the order of the rows nor the names of the groups. Without it, rows that have no
        groups must be in a random order already.
    random_state : int, generator or None, default=0
        Orders the groups that are of one size.
    """
    rows = np.arange(len(X))
    if not isinstance(cv, Integral):
        masks = _read_splits(cv, X, y if strata is None else strata, groups)
    elif int(cv) < 2:
        raise ValueError("cv must be at least 2, so that some rows are left to fit.")
    else:
        if groups is not None:
            numbers = _deal_groups(groups, int(cv), strata, shuffle, generator(random_state))
        elif shuffle is not None:
            numbers = _deal(shuffle.distinct, int(cv), strata)[shuffle.originals]
        else:
            numbers = _deal(rows, int(cv), strata)
        masks = [(numbers != k, numbers == k) for k in range(numbers.max() + 1)]
    order = rows if shuffle is None else shuffle.order
    return [Fold(order[training[order]], rows[held]) for training, held in masks]


def _deal(order: np.ndarray, n_folds: int, strata: np.ndarray | None) -> np.ndarray:
    """The fold of each unit, when they are dealt in this `order`, one stratum after another."""
    dealt = order if strata is None else order[np.argsort(strata[order], kind="stable")]
    numbers = np.empty(order.max() + 1, dtype=int)
    numbers[dealt] = np.arange(len(order)) % n_folds
    return numbers


def _deal_groups(
    groups: np.ndarray,
    n_folds: int,
    strata: np.ndarray | None,
    shuffle: Shuffle | None,
    rng: np.random.Generator,
) -> np.ndarray:
    """The fold of each row. The largest groups go first, so that the folds are of like size."""
    labels = np.unique(groups) if shuffle is None else pd.unique(groups[shuffle.order])
    codes = pd.Index(labels).get_indexer(pd.Index(groups))
    sizes = np.bincount(codes)
    order = rng.permutation(len(sizes))
    order = order[np.argsort(-sizes[order], kind="stable")]
    return _deal(order, n_folds, None if strata is None else _rarest_classes(strata, codes))[codes]


def _rarest_classes(y: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each group, the rank in frequency of the rarest class that it holds."""
    _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    rarest = np.full(groups.max() + 1, len(counts))
    np.minimum.at(rarest, groups, np.argsort(np.argsort(counts))[codes])
    return rarest


def _read_splits(
    cv: Any, X: Any, y: np.ndarray | None, groups: np.ndarray | None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Masks of the training rows and held-out rows of a user's splits."""
    if isinstance(cv, str) or not (hasattr(cv, "split") or np.iterable(cv)):
        raise ValueError(f"cv is {cv!r}. Give a number of folds, a splitter or a list of splits.")
    rows = np.arange(len(X))
    given = cv.split(X, y, groups) if hasattr(cv, "split") else cv
    pairs = [(np.isin(rows, rows[train]), np.isin(rows, rows[held])) for train, held in given]
    _require_sound(pairs, rows if groups is None else groups)
    return pairs


def _require_sound(pairs: list[tuple[np.ndarray, np.ndarray]], units: np.ndarray) -> None:
    if not pairs or not all(train.any() and held.any() for train, held in pairs):
        raise ValueError("cv must give splits that each have rows to fit and rows to hold out.")
    if (is_twice := np.sum([held for _, held in pairs], axis=0) > 1).any():
        raise ValueError(
            f"cv holds row {is_twice.argmax()} out more than once, but a row has one held-out "
            "prediction. Use a splitter such as KFold, GroupKFold or TimeSeriesSplit."
        )
    for train, held in pairs:
        if (is_seen := held & np.isin(units, units[train])).any():
            raise ValueError(
                f"cv holds out row {is_seen.argmax()} while fitting to it or to others of its "
                "group. Give a number of folds, or a splitter such as GroupKFold."
            )
