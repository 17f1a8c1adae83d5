"""Random orders and folds that depend on the rows' values, not on the order they came in."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from lowfold.numerics.moments import moments
from lowfold.numerics.parallel import row_chunks


def generator(random_state: Any) -> np.random.Generator:
    """A generator from a seed, None, or either kind of NumPy generator."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))


def shuffled_order(X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random order of the rows that no change of row order, column order or units alters."""
    order = np.argsort(y)
    if np.any(np.diff(y[order]) == 0):
        order = np.lexsort([_fingerprints(X, y), y])
    return rng.permutation(order)


def _fingerprints(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A number for each row, which differs between almost any two different rows."""
    total = moments(X, diagonal=True)
    scale = np.sqrt(total.covariance()) + (total.scatter == 0)
    chunks = row_chunks(*X.shape)
    contrast = (y - y.mean()) / (y.std() or 1) / len(y)
    correlations = sum(contrast[rows] @ (X[rows] - total.mean) for rows in chunks) / scale
    standardised = ((X[rows] - total.mean) / scale for rows in chunks)
    return np.concatenate([np.vecdot(Z, Z + np.pi * correlations + 1) for Z in standardised])


def folds(
    order: np.ndarray, n_folds: int, strata: np.ndarray | None = None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Deal the rows in `order` into (training, held-out) pairs, each stratum evenly."""
    dealt = order if strata is None else order[np.argsort(strata[order], kind="stable")]
    fold = np.empty(len(order), dtype=int)
    fold[dealt] = np.arange(len(order)) % n_folds
    return [(order[fold[order] != k], order[fold[order] == k]) for k in range(n_folds)]
