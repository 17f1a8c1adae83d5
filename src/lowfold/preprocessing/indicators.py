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
        names = [str(self.table.name(position)) for position in self._plain]
        for position, labels in self.table.labels.items():
            names += [f"{self.table.name(position)}: {labels[k]}" for k in _marked(labels)]
        return names

    @property
    def sources(self) -> np.ndarray:
        """The position in the frame of the column behind each encoded one."""
        labels = self.table.labels
        return np.array(self._plain + [j for j in labels for _ in _marked(labels[j])])

    def __call__(self, X: Any) -> np.ndarray:
        """The finite, encoded columns of a frame that has the fitted ones, in any order."""
        if column_names(X) is None:
            raise ValueError(
                "X must be a frame, as in the fit, whose columns were not all numbers. Pass a "
                "pandas or polars frame with those columns."
            )
        codes, sources = _complete_codes(self.table, X), self.sources
        require_room(
            8 * len(codes) * len(sources),
            f"X, as {len(codes):,} × {len(sources):,} numbers and indicators,",
            "Use fewer rows, or merge or drop some labels.",
        )
        encoded = np.empty((len(codes), len(sources)))
        encoded[:, : len(self._plain)] = codes[:, self._plain]
        for position, shares in self.shares.items():
            # The last row serves the code OTHER, which is −1.
            rows = np.vstack([np.eye(len(shares)), shares])[:, _marked(shares)]
            encoded[:, sources == position] = rows[codes[:, position].astype(int)]
        return encoded

    @property
    def _plain(self) -> list[int]:
        return [j for j in range(self.table.n_columns) if j not in self.table.labels]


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


def _marked(labels: Any) -> range:
    """The positions of the labels that have an indicator."""
    return range(1 if len(labels) == 2 else 0, len(labels))


def _complete_codes(table: TableEncoder, X: Any) -> np.ndarray:
    codes = table(X)
    require_finite(codes, "X", table.names)
    return codes
