"""Deal rows into folds, keeping together those that would give each other away."""

from numbers import Integral
from typing import Any

import numpy as np

from lowfold.numerics.sampling import folds
from lowfold.preprocessing.shuffle import Shuffle
from lowfold.preprocessing.table_encoder import filled


def splits(
    values: np.ndarray,
    y: np.ndarray,
    cv: Any,
    rng: np.random.Generator,
    *,
    stratify: bool,
    groups: np.ndarray | None = None,
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Masks of each fold's training rows and held-out rows.

    `cv` is a number of folds, which `held_out_masks` deals, a scikit-learn splitter, or a list of
    pairs of positions. Those two may leave rows out of both sides, as `TimeSeriesSplit` does.
    """
    if isinstance(cv, Integral):
        masks = held_out_masks(values, y, int(cv), rng, stratify=stratify, groups=groups)
        return [(~held, held) for held in masks]
    if isinstance(cv, str) or not (hasattr(cv, "split") or np.iterable(cv)):
        raise ValueError(f"cv is {cv!r}. Give a number of folds, a splitter or a list of splits.")
    rows = np.arange(len(y))
    given = cv.split(values, y, groups) if hasattr(cv, "split") else cv
    pairs = [(np.isin(rows, rows[train]), np.isin(rows, rows[held])) for train, held in given]
    _require_sound(pairs, rows if groups is None else groups)
    return pairs


def held_out_masks(
    values: np.ndarray,
    y: np.ndarray,
    n_folds: int,
    rng: np.random.Generator,
    *,
    stratify: bool,
    groups: np.ndarray | None = None,
) -> list[np.ndarray]:
    """A mask of each fold's rows. A group stays whole, or else a row stays with its copies.

    Without groups the folds do not depend on the order of the rows. With `stratify` each holds its
    share of every class in `y`, as far as the groups allow. For a user's ``cv``, call `splits`.
    """
    if n_folds < 2:
        raise ValueError("cv must be at least 2, so that some rows are left to fit.")
    if groups is not None:
        groups = np.unique(groups, return_inverse=True)[1]
        sizes = np.bincount(groups)
        order = rng.permutation(len(sizes))
        order = order[np.argsort(-sizes[order], kind="stable")]
        strata = _rarest_classes(y, groups) if stratify else None
        pairs = folds(order, min(n_folds, len(sizes)), strata)
        return [np.isin(groups, held) for _, held in pairs]
    shuffle = Shuffle.of(filled(values), y, rng)
    pairs = folds(shuffle.distinct, min(n_folds, shuffle.n_distinct), y if stratify else None)
    return [np.isin(shuffle.originals, held) for _, held in pairs]


def _rarest_classes(y: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each group, the rank in frequency of the rarest class that it holds."""
    _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    rarest = np.full(groups.max() + 1, len(counts))
    np.minimum.at(rarest, groups, np.argsort(np.argsort(counts))[codes])
    return rarest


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
