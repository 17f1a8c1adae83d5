"""Random orders and folds that depend on the rows' values, not on the order they came in."""

from dataclasses import dataclass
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


@dataclass(frozen=True)
class Shuffle:
    """A random order of the rows that no change of row order, column order or units alters.

    The first `n_distinct` are different observations, and the rest are duplicates of those, as in a
    bootstrap sample or a file pasted twice. A duplicate in another fold would make its noise seem
    predictable. `originals` gives for each row the one that stands for it.
    """

    order: np.ndarray
    n_distinct: int
    originals: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> "Shuffle":
        order, originals = np.argsort(y), np.arange(len(y))
        is_copy = np.zeros(len(y), bool)
        if np.any(np.diff(y[order]) == 0):
            fingerprints = _fingerprints(X, y)
            order = np.lexsort([fingerprints, y])
            is_copy = _copies(X, y, fingerprints, order)
            originals[order] = order[~is_copy][np.cumsum(~is_copy) - 1]
        distinct = rng.permutation(order[~is_copy])
        return cls(np.concatenate([distinct, order[is_copy]]), len(distinct), originals)

    @property
    def distinct(self) -> np.ndarray:
        return self.order[: self.n_distinct]


def _copies(
    X: np.ndarray, y: np.ndarray, fingerprints: np.ndarray, order: np.ndarray
) -> np.ndarray:
    """Which rows, taken in `order`, repeat the one before in a way that chance cannot explain."""
    repeats = np.append(False, (np.diff(y[order]) == 0) & (np.diff(fingerprints[order]) == 0))
    suspects = np.flatnonzero(repeats)
    repeats[suspects] = np.all(X[order[suspects]] == X[order[suspects - 1]], axis=1)
    n_points, n_responses = (len(np.unique(side)) for side in (fingerprints, y))
    return repeats & are_copies(int(len(y) - repeats.sum()), n_points, n_responses)


def are_copies(n_distinct: int, n_points: int, n_responses: int, least: float = 20) -> bool:
    """Whether repeats are duplicates and not chance, from the numbers of distinct (x, y), x and y.

    Fewer than `least` distinct rows are too few to tell.
    """
    # Where both sides are discrete, rows repeat by chance, and the same x meets different y.
    x_share, y_share = n_points / n_distinct, n_responses / n_distinct
    return n_distinct >= least and (x_share > 0.99 or min(x_share, y_share) > 0.5)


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
    fold = np.empty(order.max() + 1, dtype=int)
    fold[dealt] = np.arange(len(order)) % n_folds
    return [(order[fold[order] != k], order[fold[order] == k]) for k in range(n_folds)]
