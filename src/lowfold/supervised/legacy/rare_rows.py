"""Rows that a random sample would miss: those of a rare class, or with a rare binary indicator."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lowfold.arrays import beside, take, to_host
from lowfold.numerics import Array
from lowfold.preprocessing.shuffle import Shuffle
from lowfold.preprocessing.target import Response
from lowfold.supervised.legacy.search import SEARCH_ROWS

# The rows of each class, and with each flag, that the first stage of the search should see.
_CLASS_ROWS, _FLAG_ROWS = 250, 8
# The most rows that are added to a table's sample for each flag that it lacks.
_ADDED_ROWS = 100


def with_classes_forward(shuffle: Shuffle, response: Response) -> Shuffle:
    """The shuffle, with the rows of rare classes brought forward to where the search starts.

    A dozen rows of a class can be fenced off by any few directions. A change in the classes'
    shares moves no true direction, and the later stages undo it.
    """
    if response.classes is None:
        return shuffle
    codes = response.values[shuffle.distinct]
    spacing = max(SEARCH_ROWS / _CLASS_ROWS, 2 * len(response.classes))
    ranks = pd.Series(codes).groupby(codes).cumcount().to_numpy()
    return _reordered(shuffle, (ranks + 0.5) * spacing)


def with_flags_forward(shuffle: Shuffle, X: np.ndarray) -> Shuffle:
    """The same for the odd rows of columns that barely vary where the search starts.

    To a model that has not met them they are outliers, which the later stages hold in check.
    """
    if shuffle.n_distinct <= SEARCH_ROWS:
        return shuffle
    first = X[shuffle.order[:SEARCH_ROWS]]
    usual = np.median(first[: 2 * _FLAG_ROWS + 1], axis=0)
    columns = np.flatnonzero(np.count_nonzero(first != usual, axis=0) < _FLAG_ROWS)
    # Rare rows must stay a small part of the search.
    count = min(_FLAG_ROWS, SEARCH_ROWS // (5 * len(columns) or 1))
    places = np.full(shuffle.n_distinct, np.inf)
    for column in columns:
        odd = np.flatnonzero((X[:, column] != usual[column])[shuffle.distinct])[:count]
        places[odd] = SEARCH_ROWS / 2
    return _reordered(shuffle, places) if len(columns) else shuffle


def _reordered(shuffle: Shuffle, places: np.ndarray) -> Shuffle:
    """Move each distinct row to about its place, if that is earlier."""
    moves = np.argsort(np.minimum(np.arange(len(places)), places), kind="stable")
    return replace(shuffle, order=np.append(shuffle.distinct[moves], shuffle.order[len(places) :]))


@dataclass(frozen=True)
class OddRows:
    """For some columns, the first positions among `n_rows` at which each is not as usual."""

    n_rows: int
    positions: list[np.ndarray]

    @classmethod
    def of(cls, columns: np.ndarray, usual: np.ndarray, X: Array) -> "OddRows":
        is_odd = to_host(take(X, columns, axis=1) != beside(usual, X))
        return cls(len(is_odd), [np.flatnonzero(odd)[:_ADDED_ROWS] for odd in is_odd.T])

    def __add__(self, later: "OddRows") -> "OddRows":
        pairs = zip(self.positions, later.positions, strict=True)
        positions = [np.append(own, self.n_rows + more)[:_ADDED_ROWS] for own, more in pairs]
        return OddRows(self.n_rows + later.n_rows, positions)
