"""One-hot encoding of a frame's labels, for the estimators that work on a matrix of numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_string_dtype

from lowfold.arrays import is_lazy
from lowfold.memory import require_room
from lowfold.preprocessing.table_encoder import OTHER, TableEncoder, as_table
from lowfold.state import saved
from lowfold.validation import (
    check_features,
    column_names,
    non_numeric_columns,
    require_finite,
    variable_names,
)

# For the position of each column of labels, in order, the codes that have an indicator.
Marked = dict[int, range]


def one_hot(codes: np.ndarray, marked: Marked) -> np.ndarray:
    """The columns of `codes` that are numbers, then an indicator of each `marked` code."""
    sources = one_hot_sources(codes.shape[1], marked)
    require_room(
        8 * len(codes) * len(sources),
        f"X, as {len(codes):,} × {len(sources):,} numbers and indicators,",
        "Use fewer rows, or merge or drop some labels.",
    )
    encoded, end = np.empty((len(codes), len(sources))), codes.shape[1] - len(marked)
    encoded[:, :end] = codes[:, sources[:end]]
    for position, own in marked.items():
        start, end = end, end + len(own)
        encoded[:, start:end] = codes[:, [position]] == own
    return encoded


def one_hot_sources(n_columns: int, marked: Marked) -> np.ndarray:
    """The position in the table of the column behind each of those of `one_hot`."""
    numbers = [j for j in range(n_columns) if j not in marked]
    return np.array(numbers + [j for j, own in marked.items() for _ in own], int)


def require_frame(X: Any) -> None:
    """Refuse an array where the fit had columns that are not numbers."""
    if column_names(X) is None:
        raise ValueError(
            "X must be a frame, as in the fit, whose columns were not all numbers. Pass a "
            "pandas or polars frame with those columns."
        )


@saved("indicators")
@dataclass(frozen=True)
class Indicators:
    """A frame as its numbers and dates, followed by an indicator for each label.

    Two labels share one indicator, that of the second. With more, each keeps its own, so that none
    is an arbitrary baseline. A label that `table` does not know is an average one: each indicator
    is then its label's entry in `shares`, which go by the position of the column.
    """

    table: TableEncoder
    shares: dict[int, np.ndarray]

    @classmethod
    def of(cls, X: Any) -> "Indicators | None":
        """None for an array, and for a frame whose cells are all numbers as they stand."""
        if not (others := non_numeric_columns(X)) or not len(X):
            return None
        frame = as_table(X)
        table = TableEncoder.of(frame)
        if not (table.labels or table.dates or any(cells.dtype.kind == "m" for cells in others)):
            return None
        codes, shares = _complete_codes(table, frame), {}
        for position, labels in table.labels.items():
            known = codes[codes[:, position] != OTHER, position].astype(int)
            if 2 * len(known) < len(codes):
                raise ValueError(
                    f"Column {table.name(position)!r} of X has "
                    f"{frame.iloc[:, position].nunique():,} different labels in {len(codes):,} "
                    "rows, too many to learn. If it holds identifiers, drop it."
                )
            shares[position] = np.bincount(known, minlength=len(labels)) / len(known)
        return cls(table, shares)

    @property
    def names(self) -> list[str]:
        """The encoded columns: a number's own name, or "column: label"."""
        table = self.table
        names = [str(table.name(j)) for j in range(table.n_columns) if j not in table.labels]
        for j, marked in self._marked.items():
            names += [f"{table.name(j)}: {table.labels[j][k]}" for k in marked]
        return names

    @property
    def sources(self) -> np.ndarray:
        """The position in the frame of the column behind each encoded one."""
        return one_hot_sources(self.table.n_columns, self._marked)

    def __call__(self, X: Any) -> np.ndarray:
        """The finite, encoded columns of a frame that has the fitted ones, in any order."""
        require_frame(X)
        codes, marked = _complete_codes(self.table, X), self._marked
        encoded, sources = one_hot(codes, marked), self.sources
        for position, shares in self.shares.items():
            is_other = codes[:, position] == OTHER
            encoded[np.ix_(is_other, sources == position)] = shares[marked[position]]
        return encoded

    @property
    def _marked(self) -> Marked:
        counts = {j: len(labels) for j, labels in self.table.labels.items()}
        return {j: range(1 if count == 2 else 0, count) for j, count in counts.items()}


@saved(stored_as={"_indicators": "indicators"}, added={"_indicators": None})
class IndicatorsMixin:
    """Makes `check_features` encode an estimator's frames, and keep the encoder in `_indicators`.

    `n_features_in_` and `feature_names_in_` describe the frame as it was given. Attributes such as
    `components_` have an entry for each of the `encoded_names_`.
    """

    _indicators: Indicators | None
    _learn_indicators = staticmethod(Indicators.of)

    @property
    def encoded_names_(self) -> np.ndarray:
        """The names of a frame's numbers and then of its indicators, or "x0", "x1" and so on."""
        names = variable_names(self)
        return np.array([f"x{name}" if isinstance(name, int) else name for name in names], object)

    def encode(self, X: Any) -> pd.DataFrame:
        """`X` as the numbers that the model works on, under the `encoded_names_`."""
        values = check_features(self, X, reset=False)
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(values, index, self.encoded_names_)


def is_lazy_with_labels(X: Any) -> bool:
    """Whether this is a Dask frame with text, categories or times, which a fit must collect."""
    if not is_lazy(X) or column_names(X) is None:
        return False
    return any(
        is_string_dtype(dtype) or isinstance(dtype, pd.CategoricalDtype) or dtype.kind in "mM"
        for dtype in X.dtypes
    )


def _complete_codes(table: TableEncoder, X: Any) -> np.ndarray:
    codes = table(X)
    require_finite(codes, "X", table.names)
    return codes
