"""Responses that are numbers or classes, and the weights and groups of their rows."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array

from lowfold.arrays import to_host
from lowfold.messages import in_all
from lowfold.validation.rows import column_names, require_finite, require_same_length

# Whole numbers with at most this many distinct values are read as class codes.
MAX_CLASS_CODES = 20

TargetType = Literal["classes", "continuous"]


def target_type(y: Any) -> TargetType:
    """Say whether `y` reads as classes or as numbers.

    Strings, booleans and categoricals are classes. So are whole numbers with at most 20 distinct
    values that occur, on average, at least three times each. Several columns are continuous.
    """
    values = np.asarray(to_host(y))
    if values.ndim > 1 and values.shape[1] > 1:
        return "continuous"
    declared = y.dtypes if hasattr(y, "columns") else [getattr(y, "dtype", None)]
    if any(isinstance(dtype, pd.CategoricalDtype) for dtype in declared):
        return "classes"
    if values.dtype.kind in "iuf" and pd.Series(values.flat[:1000]).nunique() > MAX_CLASS_CODES:
        return "continuous"  # without copying a long y
    column = pd.Series(values.ravel()).dropna().infer_objects()
    if column.dtype.kind not in "iuf":
        return "classes"
    distinct = column.unique()
    few = len(distinct) <= min(MAX_CLASS_CODES, max(2, len(column) // 3))
    return "classes" if few and np.all(distinct == np.round(distinct)) else "continuous"


def check_numbers(y: Any, n_rows: int) -> np.ndarray:
    """Return a continuous response as finite float64, of shape (n,) or (n, n_outputs)."""
    require_target(y)
    y = to_host(y)
    if np.asarray(y).dtype.kind in "mM":
        raise ValueError("y holds times. Convert them to numbers, such as days.")
    try:
        values = check_array(
            y, dtype=np.float64, ensure_2d=False, ensure_all_finite=False, input_name="y"
        )
    except ValueError as error:
        raise ValueError(
            f"y cannot be read as numbers: {error}. Correct it, or treat it as classes."
        ) from error
    require_same_length(n_rows, len(values))
    require_finite(values, "y", column_names(y))
    return values


def check_labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct labels of `y`, and each row's position among them."""
    require_target(y)
    values = np.asarray(to_host(y))
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"Class labels must form one column, but y has shape {values.shape}.")
    require_same_length(n_rows, len(values))
    if values.dtype.kind == "f":
        require_finite(values, "y")
    missing = pd.isna(values)
    if missing.any():
        raise ValueError(
            f"y has a missing label (NaN) at row {missing.argmax()}"
            + in_all(f"{missing.sum()}")
            + ". Drop those rows, or give them a label."
        )
    codes, labels = pd.factorize(values, sort=True)
    if len({isinstance(label, str) for label in labels}) > 1:
        raise ValueError("y mixes text with other labels. Make them all text, with y.astype(str).")
    if len(labels) > max(MAX_CLASS_CODES, n_rows // 2):
        raise ValueError(
            f"y has {len(labels)} distinct labels in {n_rows} rows, too many to be classes. If "
            "it is continuous, convert it to numbers and fit a regression."
        )
    return np.asarray(labels), codes


def require_whole_labels(y: Any) -> None:
    """Raise an error if a classifier is given fractions, which are surely measurements."""
    values = np.asarray(to_host(y))
    if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
        return
    if values.dtype.kind == "f" and (fractional := values > np.floor(values)).any():
        raise ValueError(
            f"Unknown label type: y is continuous (row {fractional.argmax()} holds "
            f"{values[fractional][0]}). Fit a regression, or give the labels as strings."
        )


def require_target(y: Any) -> None:
    """Raise an error if no response was given."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")


def check_sample_weight(weights: Any, n_rows: int, name: str = "sample_weight") -> np.ndarray:
    """Return a non-negative weight for each row, not all zero. None gives ones."""
    array = np.ones(n_rows) if weights is None else np.asarray(to_host(weights), np.float64)
    if array.shape != (n_rows,):
        raise ValueError(
            f"{name} has shape {array.shape}. Give one weight to each of {n_rows} rows."
        )
    require_finite(array, name)
    if array.min() < 0:
        raise ValueError(
            f"{name} is {array.min():g} at row {array.argmin()}. Make it non-negative."
        )
    if not array.any():
        raise ValueError(f"Every entry of {name} is zero. Give some row a positive weight.")
    return array


def check_groups(groups: Any, n_rows: int, kept: Any = slice(None)) -> np.ndarray:
    """Number the groups of the `kept` rows from 0. None puts each row in a group of its own."""
    if isinstance(groups, str):
        raise ValueError(
            f"groups is the name {groups!r}, which only an AnnData object's obs can look up. Give "
            f"the column itself, as in groups=X.pop({groups!r})."
        )
    labels = np.arange(n_rows) if groups is None else np.asarray(to_host(groups))
    if labels.shape != (n_rows,):
        raise ValueError(
            f"groups has shape {labels.shape}. Give one label to each of {n_rows} rows."
        )
    if (missing := pd.isna(labels)).any():
        raise ValueError(f"groups has no label at row {missing.argmax()}. Give it one, or drop it.")
    codes, distinct = pd.factorize(labels[kept])
    if len(distinct) < 2:
        raise ValueError("All the rows are in one group. Give at least two groups, or none.")
    return codes
