"""A long table of (unit, value) rows, and its join to a table of predictors."""

from typing import Any

import numpy as np
import pandas as pd

from lowfold.messages import in_all, listing
from lowfold.validation import check_sample_weight, require_finite


def read_long_table(
    table: Any, keys: list[Any], value: Any, weight: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray, pd.Index]:
    """Return each row's value, weight and unit's number, and the sorted ids that are numbered."""
    groups = _ids(table, keys, "table").groupby(keys, observed=True)
    owners, ids = groups.ngroup().to_numpy(), groups.size().index
    values = _numbers(table, value)
    if weight is None:
        return values, np.ones(len(values)), owners, ids
    masses = check_sample_weight(_numbers(table, weight), len(values), f"Column {weight!r}")
    if (empty := np.bincount(owners, masses) == 0).any():
        raise ValueError(f"Every weight is zero for {_some(ids[empty])}. Drop those units.")
    return values, masses, owners, ids


def join_predictors(predictors: Any, keys: list[Any], ids: pd.Index) -> tuple[Any, np.ndarray]:
    """Return the predictors without their id columns, and where each row's id is among `ids`."""
    if isinstance(predictors, pd.Series):
        predictors = predictors.to_frame()
    if _has_unnamed_ids(predictors, keys):
        predictors = predictors.rename_axis(keys)
    wanted = _ids(predictors, keys, "predictors").set_index(keys).index
    if wanted.has_duplicates:
        raise ValueError(
            f"predictors has several rows for {_some(wanted[wanted.duplicated()].unique())}. Keep "
            "one for each unit, for example with drop_duplicates or a grouped mean."
        )
    positions = ids.get_indexer(wanted)
    if (positions < 0).any():
        _require_same_types(ids, wanted)
        raise ValueError(
            f"table has no rows for {_some(wanted[positions < 0])} of predictors. Drop those "
            "units from predictors, or correct their ids."
        )
    if len(wanted) < len(ids):
        raise ValueError(
            f"predictors has no row for {_some(ids.delete(positions))} of table. Add those units "
            "to predictors, or drop them from table."
        )
    X = predictors[[name for name in predictors.columns if name not in keys]]
    return (X.set_axis(wanted) if isinstance(X, pd.DataFrame) else X), positions


def _has_unnamed_ids(frame: Any, keys: list[Any]) -> bool:
    # Whole numbers in an unnamed index are most likely row numbers, and would join by position.
    return (
        isinstance(frame, pd.DataFrame)
        and len(keys) == 1
        and keys[0] not in frame.columns
        and frame.index.names == [None]
        and frame.index.dtype.kind not in "iu"
    )


def _column(frame: Any, name: Any, role: str) -> pd.Series:
    if not hasattr(frame, "columns"):
        raise ValueError(f"{role} must be a pandas or polars frame, not {type(frame).__name__}.")
    is_pandas = isinstance(frame, pd.DataFrame)
    if name in frame.columns:
        return pd.Series(frame[name].array if is_pandas else frame[name].to_numpy())
    if is_pandas and name in frame.index.names:
        return pd.Series(frame.index.get_level_values(name))
    raise ValueError(
        f"{role} has no column {name!r}; it has {list(frame.columns)}. Rows are matched by id, "
        f"never by position. If the index holds it, name it with rename_axis({name!r})."
    )


def _ids(frame: Any, keys: list[Any], role: str) -> pd.DataFrame:
    ids = pd.DataFrame({key: _column(frame, key, role) for key in keys})
    if ids.empty:
        raise ValueError(f"{role} has no ids. Give it some rows, and name their column as unit.")
    if (missing := ids.isna().any(axis=1)).any():
        raise ValueError(
            f"{role} has a missing id at row {missing.argmax()}"
            + in_all(f"{missing.sum()}")
            + ". Drop those rows, or give them an id."
        )
    return ids


def _numbers(table: Any, name: Any) -> np.ndarray:
    column = _column(table, name, "table")
    if column.dtype.kind in "mM":
        raise ValueError(f"Column {name!r} holds times. Convert them to a number of days or hours.")
    try:
        numbers = column.to_numpy(dtype=np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {name!r} is not numeric: {error}. Correct it.") from error
    require_finite(numbers, f"Column {name!r}")
    return numbers


def _require_same_types(ids: pd.Index, wanted: pd.Index) -> None:
    def kind(column: pd.Index) -> str:
        inferred = pd.Index(column.unique().tolist()).inferred_type
        return "number" if inferred in ("integer", "floating") else inferred

    for key in ids.names:
        ours, theirs = ids.get_level_values(key), wanted.get_level_values(key)
        if kind(ours) != kind(theirs):
            raise ValueError(
                f"The ids in {key!r} are of different types: {kind(ours)} in table, such as "
                f"{ours.tolist()[0]!r}, and {kind(theirs)} in predictors, such as "
                f"{theirs.tolist()[0]!r}. Convert one to the other's type."
            )


def _some(ids: pd.Index) -> str:
    listed = listing(map(repr, ids[:3].tolist()), 3, len(ids))
    return f"id {listed}" if len(ids) == 1 else f"{len(ids)} ids ({listed})"
