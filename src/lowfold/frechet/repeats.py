"""Rows that repeat, and whether they are copies of one observation or agree by chance."""

from typing import NamedTuple

import numpy as np

from lowfold.numerics.sampling import are_copies


class Repeats(NamedTuple):
    """The first of each kind of row, in an order set by their values, and each row's kind.

    A copy among the training rows would pass for proof that its original's noise can be predicted.
    Where the data are discrete, rows repeat by chance, and each remains an observation.
    """

    firsts: np.ndarray
    kinds: np.ndarray
    are_copies: bool

    @classmethod
    def of(cls, ranks: np.ndarray, points: np.ndarray) -> "Repeats":
        """From the `column_ranks` of the predictors, and the responses."""
        responses = _response_kinds(points)
        firsts, kinds = distinct(np.column_stack([responses, ranks.sum(axis=1) % 2**31, ranks]))
        n, count = len(kinds), len(firsts)
        if count == n:
            return cls(firsts, kinds, False)
        # In a small table, too, whole weights must be the same as repeated rows.
        least = np.clip(n / 5, 2, 20)
        # Either side can show that rows do not repeat by chance, as the responses do beside labels.
        coarser, finer = sorted([len(distinct(ranks)[0]), int(responses.max()) + 1])
        return cls(firsts, kinds, are_copies(count, finer, coarser, least))


def groups_of_copies(X: np.ndarray, points: np.ndarray) -> np.ndarray | None:
    """A group for each row that its copies share, or None if no row is a copy of another."""
    if _response_kinds(points).max() == len(points) - 1:
        return None
    repeats = Repeats.of(column_ranks(X)[0], points)
    return repeats.kinds if repeats.are_copies else None


def _response_kinds(points: np.ndarray) -> np.ndarray:
    flat = points.reshape(len(points), -1)
    if flat.dtype.kind in "fiub":
        signatures = np.vecdot(flat, np.random.default_rng(0).uniform(1, 2, flat.shape[1]))
    else:  # a space of the user's own may hold any objects
        signatures = np.array([repr(row.tolist()) for row in flat])
    return np.unique(signatures, return_inverse=True)[1]


def column_ranks(X: np.ndarray) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    """Each entry's place among its column's distinct values, and those values."""
    values, by_column = zip(*(np.unique(x, return_inverse=True) for x in X.T), strict=True)
    return np.array(by_column, np.int32).T, values


def distinct(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first of each kind of row, in dictionary order, and each row's kind."""
    words = np.ascontiguousarray(counts, ">u4").view(f"V{4 * counts.shape[1]}").ravel()
    return np.unique(words, return_index=True, return_inverse=True)[1:]
