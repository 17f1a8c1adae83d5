"""Find the rows that are duplicates of others, as in a bootstrap sample or a file pasted twice.

A duplicate among the training rows would leak a held-out row's noise into the fit.
Where the data are discrete, rows repeat by chance, and each remains an observation.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.util import hash_array

from lowfold.numerics.parallel import row_chunks

# Fewer distinct rows than this are too few to tell duplicates from chance.
MIN_DISTINCT = 20


@dataclass(frozen=True)
class Duplicates:
    """An `order` of the rows in which each original, marked by `is_first`, leads its duplicates."""

    order: np.ndarray
    is_first: np.ndarray

    @classmethod
    def among(
        cls,
        hashes: np.ndarray,
        y: np.ndarray,
        *,
        min_distinct: float = MIN_DISTINCT,
        either_side: bool = False,
    ) -> "Duplicates | None":
        """None unless rows repeat in a way that chance cannot explain.

        Parameters
        ----------
        hashes : ndarray of shape (n,)
            The `row_hashes` of X, which are overwritten to spare a tall table's memory.
        y : ndarray of shape (n,)
            A number for each row that differs where the responses do.
        min_distinct : float
        either_side : bool
            Whether y alone may show that rows do not repeat by chance, as X alone always may.
        """
        n_points, n_responses = count_values(hashes), count_values(y)
        if len(y) in (n_points, n_responses):
            return None
        for rows in row_chunks(len(y), 1):
            hashes[rows] = hash_array(hashes[rows] + _cell_hashes(y[rows]))
        n_distinct = count_values(hashes)
        # Where both sides are discrete, the same x meets different y, and so both shares are small.
        x_share, y_share = n_points / n_distinct, n_responses / n_distinct
        is_beyond_chance = (
            x_share > 0.99 or (either_side and y_share > 0.99) or min(x_share, y_share) > 0.5
        )
        if not (is_beyond_chance and min_distinct <= n_distinct < len(y)):
            return None
        order = np.argsort(hashes, kind="stable")
        hashes.sort()
        return cls(order, np.append(True, hashes[1:] != hashes[:-1]))

    @property
    def is_original(self) -> np.ndarray:
        """A mask of the rows that repeat no earlier one."""
        mask = np.empty_like(self.is_first)
        mask[self.order] = self.is_first
        return mask

    @property
    def originals(self) -> np.ndarray:
        """For each row, the position of the first that is equal to it."""
        originals = np.empty_like(self.order)
        originals[self.order] = self.order[self.is_first][np.cumsum(self.is_first) - 1]
        return originals

    @property
    def groups(self) -> np.ndarray:
        """The observations numbered from 0 in order of appearance, which duplicates share."""
        return pd.factorize(self.originals)[0]


def copy_groups(values: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The `Duplicates.groups` of a table of any size. Without duplicates each row is a group."""
    duplicates = Duplicates.among(row_hashes(values), y, min_distinct=0)
    return np.arange(len(y)) if duplicates is None else duplicates.groups


def groups_of_copies(X: np.ndarray, points: np.ndarray) -> np.ndarray | None:
    """The `Duplicates.groups` where the responses are a space's points, or None if it has none."""
    ranks = point_ranks(points)
    if ranks.max() == len(points) - 1:
        return None
    # In a small table, too, whole weights must be the same as repeated rows.
    least = np.clip(len(points) / 5, 2, MIN_DISTINCT)
    duplicates = Duplicates.among(row_hashes(X), ranks, min_distinct=least, either_side=True)
    return None if duplicates is None else duplicates.groups


def point_ranks(points: np.ndarray) -> np.ndarray:
    """Each point's place among the distinct ones, in an order that their values set."""
    flat = points.reshape(len(points), -1)
    if flat.dtype.kind in "fiub":
        signatures = np.vecdot(flat, np.random.default_rng(0).uniform(1, 2, flat.shape[1]))
    else:  # a space of the user's own may hold any objects
        signatures = np.array([repr(row.tolist()) for row in flat])
    return np.unique(signatures, return_inverse=True)[1]


def row_hashes(X: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row, which does not depend on the other rows or on the type of X."""
    multipliers = hash_array(np.arange(1, X.shape[1] + 1)) | np.uint64(1)
    return np.concatenate([_cell_hashes(X[rows]) @ multipliers for rows in row_chunks(*X.shape)])


def count_values(values: np.ndarray) -> int:
    """The number of distinct `values`, found in the memory of one copy of them."""
    ordered = np.sort(values)
    return 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))


def _cell_hashes(values: np.ndarray) -> np.ndarray:
    # Zero has two bit patterns, and NaN many.
    cells = np.add(values, 0.0, dtype=np.float64, order="C")
    cells[np.isnan(cells)] = np.inf
    return hash_array(cells.ravel()).reshape(cells.shape)
