"""Arrays and frames as a matrix of numbers, with indicators for categorical columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from lowfold.validation import MAX_CLASS_CODES, check_features, column_names, is_number_type

MAX_LEVELS = 1000


@dataclass(frozen=True)
class Encoding:
    """The `levels` of each categorical column, by name and in the order of the columns."""

    levels: dict[Any, pd.Index]
    is_categorical: np.ndarray

    @classmethod
    def learn(cls, estimator: BaseEstimator, X: Any) -> tuple["Encoding", np.ndarray]:
        """The encoding of `X`, and `X` encoded. The estimator records the columns."""
        names = column_names(X) or []
        if len(set(names)) < len(names):
            raise ValueError("X has two columns of one name. Rename or drop one of them.")
        levels = {name: _levels(name, X[name]) for name in names if _holds_labels(X[name])}
        codes = check_features(estimator, _with_codes(X, levels), reset=True)
        encoding = cls(
            levels, np.array([name in levels for name in names or range(codes.shape[1])])
        )
        return encoding, encoding._expanded(codes)

    def __call__(self, estimator: BaseEstimator, X: Any) -> np.ndarray:
        """The numeric columns, then an indicator of every level but the first of the others."""
        if self.levels and column_names(X) is None:
            raise ValueError(
                f"X must be a frame, since {next(iter(self.levels))!r} is categorical."
            )
        return self._expanded(check_features(estimator, _with_codes(X, self.levels), reset=False))

    @property
    def sources(self) -> np.ndarray:
        """The position in X of the column behind each encoded one."""
        widths = np.array([len(levels) - 1 for levels in self.levels.values()], int)
        indicators = np.flatnonzero(self.is_categorical).repeat(widths)
        return np.append(np.flatnonzero(~self.is_categorical), indicators)

    def _expanded(self, codes: np.ndarray) -> np.ndarray:
        columns = zip(codes.T[self.is_categorical], self.levels.values(), strict=True)
        indicators = [column[:, None] == np.arange(1, len(levels)) for column, levels in columns]
        if not indicators:
            return codes
        return np.hstack([codes[:, ~self.is_categorical], *indicators])


def _holds_labels(column: Any) -> bool:
    """Declared categories, booleans and text are labels, unless the text is mostly numbers.

    A few numerals and nothing else, such as "01" and "02", were kept as text for being codes.
    """
    if str(column.dtype).lower().startswith(("categor", "enum", "bool")):
        return True
    if is_number_type(column.dtype) or (values := np.asarray(column)).dtype.kind in "mM":
        return False
    distinct = pd.Series(values).dropna().drop_duplicates()
    words = pd.to_numeric(distinct, errors="coerce").isna().mean()
    are_codes = len(distinct) <= min(MAX_CLASS_CODES, len(values) / 3) and all(
        isinstance(value, str) for value in distinct
    )
    return words >= 0.5 or (words == 0 and are_codes)


def _levels(name: Any, column: Any) -> pd.Index:
    levels = pd.Index(pd.factorize(np.asarray(column, dtype=object), sort=True)[1])
    if len(levels) > min(MAX_LEVELS, max(20, len(column) // 2)):
        raise ValueError(
            f"Column {name!r} of X has {len(levels):,} different labels in {len(column):,} rows, "
            "too many for a categorical predictor. If it holds identifiers or dates, drop it."
        )
    return levels


def _with_codes(X: Any, levels: dict[Any, pd.Index]) -> Any:
    """The frame with each label replaced by its position, and missing labels by NaN."""
    if not levels:
        return X
    columns = {name: np.asarray(X[name], object if name in levels else None) for name in X.columns}
    for name in levels.keys() & columns.keys():
        labels = columns[name]
        codes, missing = levels[name].get_indexer(labels), pd.isna(labels)
        if (unseen := (codes < 0) & ~missing).any():
            raise ValueError(
                f"Column {name!r} of X holds {labels[unseen][0]!r} at row {unseen.argmax()}, a "
                f"label that the fit never saw. Use one of {levels[name].tolist()[:12]}, or refit."
            )
        columns[name] = np.where(missing, np.nan, codes)
    return pd.DataFrame(columns)
