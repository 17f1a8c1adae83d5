"""Treatment coding of a frame's categorical columns, for the Fréchet regressions.

Labels are matched and one-hot encoded as for any other estimator. What differs is what a fit
without shrinkage needs: every label is a level however rare, the first is the baseline, and truth
values and numeric codes are factors, so that a local fit does not smooth over them.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from lowfold.messages import column_of_x
from lowfold.numerics import Array
from lowfold.preprocessing.indicators import Marked, one_hot, one_hot_sources, require_frame
from lowfold.preprocessing.table_encoder import MAX_LABELS, OTHER, label_codes, require_unique
from lowfold.state import saved
from lowfold.validation import (
    MAX_CLASS_CODES,
    check_features,
    check_part,
    check_sample_weight,
    column_names,
    in_memory,
    is_number_type,
    non_numeric_columns,
    take_rows,
)

# A column that is read in parts is judged by this many of its distinct values.
MAX_SURVEYED = 10 * MAX_LABELS


@saved("predictor_encoding")
@dataclass(frozen=True)
class Encoding:
    """The `levels` of each categorical column, by name and in the order of the columns."""

    levels: dict[Any, pd.Index]
    is_categorical: np.ndarray

    @classmethod
    def of(
        cls, names: list[Any], labels: dict[Any, tuple[Any, np.ndarray]], n_rows: int
    ) -> "Encoding":
        """From the type and values, or just the distinct ones, of columns that may be labels."""
        levels = {
            name: _levels(name, values, n_rows)
            for name, (dtype, values) in labels.items()
            if _holds_labels(dtype, values, n_rows)
        }
        return cls(levels, np.array([name in levels for name in names], bool))

    @classmethod
    def learn(cls, estimator: BaseEstimator, X: Any) -> tuple["Encoding", np.ndarray]:
        """The encoding of `X`, and `X` encoded. The estimator records the columns."""
        require_unique(names := column_names(X) or [])
        labels = {
            cells.name: (cells.dtype, np.asarray(cells, object))
            for cells in non_numeric_columns(X, booleans=True)
            if may_hold_labels(cells.dtype)
        }
        encoding = cls.of(names, labels, len(X) if names else 0)
        codes = check_features(estimator, _with_codes(X, encoding.levels), reset=True)
        if not names:
            encoding = cls({}, np.zeros(codes.shape[1], bool))
        return encoding, encoding._expanded(codes)

    @classmethod
    def learn_weighted(
        cls, estimator: BaseEstimator, X: Any, sample_weight: Any
    ) -> tuple["Encoding", np.ndarray, np.ndarray]:
        """As `learn`, with checked weights too. A label that has no weight was never seen."""
        X = in_memory(X)
        encoding, encoded = cls.learn(estimator, X)
        weights = check_sample_weight(in_memory(sample_weight), len(encoded))
        if encoding.levels and not weights.all():
            encoding, _ = cls.learn(estimator, take_rows(X, np.flatnonzero(weights)))
            encoded = encoding.of_part(X, weights > 0, column_names(X))
        return encoding, encoded, weights

    def __call__(self, estimator: BaseEstimator, X: Any) -> np.ndarray:
        """The numeric columns, then an indicator of every level but the first of the others."""
        if self.levels:
            require_frame(X)
        codes = _with_codes(in_memory(X), self.levels)
        return self._expanded(check_features(estimator, codes, reset=False))

    def of_part(self, part: Any, counts: np.ndarray, names: list[Any] | None) -> Array:
        """Some of the fitted rows, encoded. Where `counts` is false, any label will do."""
        return self._expanded(check_part(_with_codes(part, self.levels, counts), names))

    @property
    def sources(self) -> np.ndarray:
        """The position in X of the column behind each encoded one."""
        return one_hot_sources(len(self.is_categorical), self._marked)

    @property
    def _marked(self) -> Marked:
        columns = zip(np.flatnonzero(self.is_categorical), self.levels.values(), strict=True)
        return {int(j): range(1, len(levels)) for j, levels in columns}

    def _expanded(self, codes: Array) -> Array:
        return one_hot(codes, self._marked) if self.levels else codes


def may_hold_labels(dtype: Any) -> bool:
    """Whether a pandas column of this type must be read to learn its encoding."""
    return _declares_labels(dtype) or not (is_number_type(dtype) or dtype.kind in "mM")


def _declares_labels(dtype: Any) -> bool:
    return isinstance(dtype, pd.CategoricalDtype) or dtype.kind == "b"


def _holds_labels(dtype: Any, values: np.ndarray, n_rows: int) -> bool:
    """Declared categories, booleans and text are labels, unless the text is mostly numbers.

    A few numerals and nothing else, such as "01" and "02", were kept as text for being codes.
    """
    if _declares_labels(dtype):
        return True
    distinct = pd.Series(values).dropna().drop_duplicates()
    words = pd.to_numeric(distinct, errors="coerce").isna().mean()
    are_codes = len(distinct) <= min(MAX_CLASS_CODES, n_rows / 3) and all(
        isinstance(value, str) for value in distinct
    )
    return words >= 0.5 or (words == 0 and are_codes)


def _levels(name: Any, values: np.ndarray, n_rows: int) -> pd.Index:
    levels = pd.Index(pd.factorize(values, sort=True)[1])
    if len(levels) > min(MAX_LABELS, max(20, n_rows // 2)):
        count = f"{len(levels):,}{' or more' if len(levels) == MAX_SURVEYED else ''}"
        raise ValueError(
            column_of_x(name) + f" has {count} different labels in {n_rows:,} rows, too many for "
            "a categorical predictor. If it holds identifiers or dates, drop it."
        )
    return levels


def _with_codes(X: Any, levels: dict[Any, pd.Index], counts: np.ndarray | bool = True) -> Any:
    """The frame with each label replaced by its position, and missing labels by NaN."""
    if not levels:
        return X
    columns = {name: np.asarray(X[name], object if name in levels else None) for name in X.columns}
    for name in levels.keys() & columns.keys():
        labels = columns[name]
        columns[name] = label_codes(labels, levels[name])
        if (unseen := (columns[name] == OTHER) & counts).any():
            raise ValueError(
                f"Column {name!r} of X holds {labels[unseen][0]!r} at row {unseen.argmax()}, a "
                f"label that the fit never saw. Use one of {levels[name].tolist()[:12]}, or refit."
            )
    return pd.DataFrame(columns)
