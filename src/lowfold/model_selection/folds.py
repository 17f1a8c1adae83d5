"""Deal rows into folds, keeping together those that would give each other away."""

import numpy as np

from lowfold.numerics.sampling import Shuffle, folds
from lowfold.preprocessing.table_encoder import filled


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

    Without groups the folds do not depend on the order of the rows, and with `stratify` each holds
    its share of every class in `y`.
    """
    if groups is not None:
        from sklearn.model_selection import GroupKFold  # slow to import, and seldom needed

        n_folds = min(n_folds, groups.max() + 1)
        dealer = GroupKFold(n_folds, shuffle=True, random_state=rng.integers(2**31))
        return [np.isin(groups, groups[held]) for _, held in dealer.split(y, y, groups)]
    shuffle = Shuffle.of(filled(values), y, rng)
    pairs = folds(shuffle.distinct, min(n_folds, shuffle.n_distinct), y if stratify else None)
    return [np.isin(shuffle.originals, held) for _, held in pairs]
