"""Random generators, and the dealing of rows into folds."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state


def generator(random_state: Any) -> np.random.Generator:
    """A generator from a seed, None, or either kind of NumPy generator."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))


def folds(
    order: np.ndarray, n_folds: int, strata: np.ndarray | None = None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Deal the rows in `order` into (training, held-out) pairs, each stratum evenly."""
    dealt = order if strata is None else order[np.argsort(strata[order], kind="stable")]
    fold = np.empty(order.max() + 1, dtype=int)
    fold[dealt] = np.arange(len(order)) % n_folds
    return [(order[fold[order] != k], order[fold[order] == k]) for k in range(n_folds)]
