"""What any table of rows must satisfy: finite, long enough, and as long as its partners."""

from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from array_api_compat import array_namespace
from scipy.sparse import issparse

from lowfold.arrays import is_on_device, to_host
from lowfold.messages import at_row, in_all, slot
from lowfold.validation.matrices import is_anndata


def column_names(table: Any) -> list[Any] | None:
    """The column names of a frame or an AnnData object, and None for anything else."""
    names = table.var_names if is_anndata(table) else getattr(table, "columns", None)
    return None if names is None else list(names)


def take_rows(X: Any, rows: np.ndarray) -> Any:
    """Some rows of an array, or of a pandas or polars frame."""
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def is_number_type(dtype: Any) -> bool:
    """Whether an array or a pandas column of this type holds numbers."""
    return dtype.kind in "biuf"


def as_pandas(table: Any) -> Any:
    """Another library's frame, such as a polars one, in pandas. Anything else as it is."""
    if isinstance(table, np.ndarray | pd.DataFrame):
        return table
    frame = nw.from_native(table, eager_only=True, pass_through=True)
    return frame.to_pandas() if isinstance(frame, nw.DataFrame) else table


def non_numeric_columns(table: Any, *, booleans: bool = False) -> list[pd.Series]:
    """The columns of a frame in memory that are not stored as numbers. An array has none.

    Columns of truth values count as numbers, unless `booleans` asks for them too.
    """
    if isinstance(table, np.ndarray):
        return []
    if isinstance(table, pd.DataFrame):  # which, unlike Narwhals, allows a name to repeat
        kinds = "iuf" if booleans else "biuf"
        return [table.iloc[:, j] for j, dtype in enumerate(table.dtypes) if dtype.kind not in kinds]
    frame = nw.from_native(table, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return []
    return [
        frame[name].to_pandas()
        for name, dtype in frame.schema.items()
        if not dtype.is_numeric() and (booleans or dtype != nw.Boolean)
    ]


def require_finite(
    array: Any, name: str, columns: Sequence[Any] | None = None, first_row: int = 0
) -> None:
    """Raise an error that locates the first NaN or infinity in a dense or sparse `array`."""
    if is_on_device(array):
        xp = array_namespace(array)
        if xp.isfinite(xp.sum(array)):
            return
        array = to_host(array)
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite(_entries(array).sum()):  # one pass and no mask in the usual case
            return
    stored = array.tocoo() if issparse(array) else None
    bad = ~np.isfinite(array if stored is None else stored.data)
    if not bad.any():
        return
    if stored is None:
        first = np.unravel_index(bad.argmax(), array.shape)
    else:
        first = (stored.row[bad.argmax()], stored.col[bad.argmax()])
    place = at_row(first_row + first[0])
    if array.ndim == 2:
        place += f", column {columns[first[1]]!r}" if columns else f", column {first[1]}"
    raise ValueError(
        f"{name} contains {'NaN' if np.isnan(array[first]) else 'infinity'} "
        + place
        + in_all(f"{bad.sum()} such values")
        + ". Drop those rows or fill in the values first."
    )


def _entries(array: Any) -> np.ndarray:
    return array.data if issparse(array) else array


def require_rows(n_rows: int, minimum: int, who: str) -> None:
    """Raise an error if there are fewer than `minimum` rows."""
    if n_rows < minimum:
        got = "n_samples="
        if who.isidentifier():
            who, got = slot("estimator", who), slot("n_samples_is", got)
        raise ValueError(
            who + f" needs at least {minimum} rows, but got " + got + f"{n_rows}. Supply more rows."
        )


def require_same_length(n_rows: int, other: int, name: str = "y") -> None:
    """Raise an error if `name` does not have one entry for each row of X."""
    if n_rows != other:
        raise ValueError(
            f"X has {n_rows} rows but {name} has {other}: inconsistent numbers of samples. "
            f"Give one entry of {name} for each row of X."
        )
