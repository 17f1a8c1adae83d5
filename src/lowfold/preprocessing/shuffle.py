"""A random order that depends on the rows' values, and not on the order they came in."""

from dataclasses import dataclass

import numpy as np

from lowfold.numerics.moments import moments
from lowfold.numerics.parallel import row_chunks
from lowfold.preprocessing.duplicates import Duplicates, row_hashes


@dataclass(frozen=True)
class Shuffle:
    """A random order of the rows that no change of row order, column order or units alters.

    The first `n_distinct` are different observations, and the rest are `Duplicates` of those.
    `originals` gives for each row the one that stands for it.
    """

    order: np.ndarray
    n_distinct: int
    originals: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> "Shuffle":
        order, originals = np.argsort(y), np.arange(len(y))
        is_original = np.ones(len(y), bool)
        if (is_tied := np.diff(y[order]) == 0).any():
            keys = _sort_keys(X, y)
            order = np.lexsort([keys, y])
            may_repeat = np.any(is_tied & (np.diff(keys[order]) == 0))
            if may_repeat and (duplicates := Duplicates.among(row_hashes(X), y)):
                originals, is_original = duplicates.originals, duplicates.is_original[order]
        distinct = rng.permutation(order[is_original])
        return cls(np.concatenate([distinct, order[~is_original]]), len(distinct), originals)

    @property
    def distinct(self) -> np.ndarray:
        return self.order[: self.n_distinct]


def _sort_keys(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A number for each row that breaks ties in y. Unlike a hash, it is free of the units."""
    total = moments(X, diagonal=True)
    scale = np.sqrt(total.covariance()) + (total.scatter == 0)
    chunks = row_chunks(*X.shape)
    contrast = (y - y.mean()) / (y.std() or 1) / len(y)
    correlations = sum(contrast[rows] @ (X[rows] - total.mean) for rows in chunks) / scale
    standardised = ((X[rows] - total.mean) / scale for rows in chunks)
    return np.concatenate([np.vecdot(Z, Z + np.pi * correlations + 1) for Z in standardised])
