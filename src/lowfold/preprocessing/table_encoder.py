"""Encode a table of numbers, text, categories and dates as one matrix of floats."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array

from lowfold.messages import column_of_x
from lowfold.numerics.sampling import generator
from lowfold.numerics.sparse import times
from lowfold.preprocessing.labels import known_labels
from lowfold.state import saved
from lowfold.validation import (
    MatrixTable,
    as_pandas,
    in_memory,
    is_matrix_table,
    is_number_type,
    require_finite,
    require_room_for_floats,
)

MAX_LABELS = 1000
# The code of a label that was too rare to learn, or never seen.
OTHER = -1.0
LARGEST = 1e150
_SKETCHES = 2
_EPOCH = pd.Timestamp("1970-01-01", tz="UTC")
_DAY = pd.Timedelta(days=1)
# Text with over this many distinct values, of which this share are numbers or dates, is taken for a
# column of numbers or dates with some mistyped cells.
_MAX_CODES, _NUMERIC_SHARE = 20, 0.9


@saved("table_encoder")
@dataclass(frozen=True)
class TableEncoder:
    """How to read each column of a table, learnt from one table and applied to others.

    A number stays itself, a date becomes days since 1970 and a duration days. A label becomes its
    position among the column's `labels`, or `OTHER`. Whatever is missing becomes NaN.

    Attributes
    ----------
    names : list or None
        The columns of a frame. None for an array, whose columns go by position.
    labels : dict
        For the position of each column of labels, those that occur at least twice, as text. Only
        the `MAX_LABELS` commonest are kept.
    dates : list of int
        The positions of the columns of dates.
    """

    names: list[Any] | None
    n_columns: int
    labels: dict[int, list[str]]
    dates: list[int]

    @classmethod
    def of(cls, X: Any) -> "TableEncoder":
        table = as_table(X)
        is_frame = isinstance(table, pd.DataFrame)
        require_unique(list(table.columns) if is_frame else [])
        labels, dates = {}, []
        for position, cells in _not_numbers(table).items():
            kind = _kind(cells)
            if kind == "date":
                dates.append(position)
            elif kind == "label":
                counts = _as_text(cells).value_counts().sort_index()
                common = counts[counts > 1].sort_values(ascending=False, kind="stable")
                labels[position] = sorted(common.index[:MAX_LABELS])
        return cls(list(table.columns) if is_frame else None, table.shape[1], labels, dates)

    def __call__(self, X: Any, first_row: int = 0) -> np.ndarray:
        """The codes of a table that has these columns, and perhaps others beside them."""
        if is_matrix_table(X):
            X = MatrixTable.of(X).select(self.names).dense()
        table = self._select(as_table(X))
        special = _not_numbers(table, also=[*self.labels, *self.dates])
        if special:
            frame = pd.DataFrame(table)
            values = np.empty(table.shape, order="F")
            plain = np.setdiff1d(np.arange(self.n_columns), list(special))
            values[:, plain] = frame.iloc[:, plain].to_numpy(float, na_value=np.nan)
            for position, cells in special.items():
                values[:, position] = self._codes(position, cells, first_row)
        elif isinstance(table, pd.DataFrame):
            values = table.to_numpy(float, na_value=np.nan)
        else:
            values = np.asarray(table, dtype=float)
        self._require_moderate(values, first_row)
        return values

    def name(self, position: int) -> Any:
        return f"x{position}" if self.names is None else self.names[position]

    def decode(self, position: int, codes: np.ndarray) -> list[Any]:
        """The cells that these codes of one column stand for, with None for a missing one."""

        def cell(code: float) -> Any:
            if position in self.labels:
                return self.labels[position][int(code)]
            if position in self.dates:
                return (_EPOCH + code * _DAY).round("s").tz_localize(None)
            return code

        return [None if np.isnan(code) else cell(code) for code in codes.tolist()]

    def _select(self, table: Any) -> Any:
        if self.names is not None and isinstance(table, pd.DataFrame):
            if list(table.columns) == self.names:
                return table
            if absent := [name for name in self.names if name not in table.columns]:
                listed = "".join(f"\n- {name}" for name in absent[:5])
                raise ValueError(f"Columns seen at fit time, yet now missing:{listed}")
            table = table[self.names]
        self._require_width(table)
        return table

    def _require_width(self, table: Any) -> None:
        if table.shape[1] != self.n_columns:
            raise ValueError(
                f"X has {table.shape[1]} features, but TableEncoder is expecting {self.n_columns} "
                "features as input. Give the columns that it was fitted to."
            )

    def _codes(self, position: int, cells: pd.Series, first_row: int) -> np.ndarray:
        if (labels := self.labels.get(position)) is not None:
            return label_codes(_as_text(cells), labels)
        is_date = position in self.dates
        codes = _as_days(cells) if is_date else _as_numbers(cells)
        _require_read(cells, codes, "dates" if is_date else "numbers", first_row)
        return codes

    def _require_moderate(self, values: np.ndarray, first_row: int) -> None:
        extremes = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
        if not np.abs(extremes).max() > LARGEST:
            return
        require_finite(np.where(np.isinf(values), values, 0), "X", self.names, first_row)
        row, column = np.argwhere(np.abs(values) > LARGEST)[0]
        raise ValueError(
            column_of_x(self.name(column)) + f" holds {values[row, column]:.3g} at row "
            f"{first_row + row}, which is too large to square. Correct it, or use a larger unit."
        )


def as_table(X: Any) -> Any:
    """A pandas frame or a two-dimensional array, in memory."""
    X = in_memory(X)
    if is_matrix_table(X) and (X := MatrixTable.of(X)).is_large:
        raise TypeError(
            f"Sparse data was passed for X, but this needs its {len(X):,} × {X.shape[1]:,} cells "
            "dense. Keep fewer columns, or convert it with X.toarray()."
        )
    require_room_for_floats(X)
    X = X.dense() if isinstance(X, MatrixTable) else as_pandas(X)
    if isinstance(X, pd.DataFrame) and X.size:
        return X
    # NumPy would turn the numbers of a mixed list into text, and None into "None".
    array = np.array(X, dtype=object) if isinstance(X, list) else X
    return check_array(array, dtype=None, ensure_all_finite=False, input_name="X")


def rows_and_codes(X: Any, estimator: Any = None) -> tuple[Any, np.ndarray]:
    """X as a table from which to take folds, and numbers by which to sort and match its rows.

    An `estimator` of another library is given an AnnData object's matrix alone.
    """
    if is_matrix_table(X):
        table = MatrixTable.of(X).in_rows()
        codes = sketch(table.matrix) if table.is_large else rows_and_codes(table.dense())[1]
        is_named = table.names is not None and type(estimator).__module__.startswith("lowfold.")
        return table if is_named else table.matrix, codes
    X = as_table(X)
    encoder = TableEncoder.of(X)
    codes = encoder(X)
    if encoder.names is not None:
        # A fold that lacks the one word among digits must still read them as labels.
        X = X.astype({encoder.names[position]: "category" for position in encoder.labels})
    return X, codes


def sketch(matrix: Any) -> np.ndarray:
    """A few random projections, which stand for a sparse matrix's rows in sorting and matching."""
    return times(matrix, generator(0).standard_normal((matrix.shape[1], _SKETCHES)))


def require_unique(names: list[Any]) -> None:
    """Refuse a frame in which two columns share a name."""
    if (columns := pd.Index(names, tupleize_cols=False)).has_duplicates:
        name = names[columns.duplicated().argmax()]
        raise ValueError(f"X has several columns named {name!r}. Rename or drop all but one.")


def label_codes(cells: Any, labels: Any) -> np.ndarray:
    """Ordinal encoding: each cell's position among `labels`, or `OTHER`, or NaN if it is missing.

    A cell that equals no label may still be another spelling of one, as `known_labels` judges.
    """
    found, distinct = pd.factorize(cells)
    codes = pd.Index(labels).get_indexer(distinct)
    if (is_new := codes < 0).any():
        positions = {str(label): k for k, label in enumerate(labels)}
        respelt = known_labels(pd.Series(map(str, distinct[is_new])), positions)
        codes[is_new] = [positions.get(label, OTHER) for label in respelt]
    return np.append(codes, np.nan)[found]


def filled(values: np.ndarray) -> np.ndarray:
    """Mean imputation of codes, for arithmetic that only sorts or groups rows."""
    if not (is_missing := np.isnan(values)).any():
        return values
    means = values.sum(axis=0, where=~is_missing) / np.maximum(
        len(values) - is_missing.sum(axis=0), 1
    )
    return np.where(is_missing, means, values)


def _not_numbers(table: Any, also: Any = ()) -> dict[int, pd.Series]:
    """The columns that are not stored as numbers, and `also` those at these positions."""
    if isinstance(table, np.ndarray):
        positions = also if is_number_type(table.dtype) else range(table.shape[1])
        return {j: pd.Series(table[:, j], name=f"x{j}").infer_objects() for j in positions}
    odd = {dtype for dtype in set(table.dtypes) if not is_number_type(dtype)}
    positions = [j for j, dtype in enumerate(table.dtypes) if dtype in odd] if odd else []
    return {j: table.iloc[:, j].infer_objects() for j in sorted({*positions, *also})}


def _kind(cells: pd.Series) -> str:
    """Say whether a column holds a "number", a "date" or a "label"."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return "label"
    if cells.dtype.kind == "M" or isinstance(cells.dtype, pd.PeriodDtype):
        return "date"
    if cells.dtype.kind == "m" or is_number_type(cells.dtype):
        return "number"
    _require_scalars(cells)
    distinct = pd.Series(cells.dropna().unique(), dtype=object)
    is_number = ~np.isnan(numbers := _as_numbers(distinct))
    if is_number.all():
        # Leading zeros mark codes, such as postal ones.
        return "label" if distinct.astype(str).str.match(r"0\d").any() else "number"
    if len(numbers) > _MAX_CODES and is_number.mean() > _NUMERIC_SHARE:
        _require_read(cells, _as_numbers(cells), "numbers")
    is_date = np.isfinite(_as_days(distinct))
    if len(distinct) > _MAX_CODES and is_date.mean() > _NUMERIC_SHARE:
        _require_read(cells, _as_days(cells), "dates")
    return "date" if is_date.all() else "label"


def _require_scalars(cells: pd.Series) -> None:
    if cells.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, as in column {cells.name!r} of X.")
    if cells.dtype == object and (nested := cells.map(pd.api.types.is_list_like)).any():
        row = int(nested.argmax())
        raise TypeError(
            f"Column {cells.name!r} of X holds a {type(cells.iloc[row]).__name__} at row {row}. "
            "Each cell of the argument must be a string, a date or a number."
        )


def _as_text(cells: pd.Series) -> pd.Series:
    return cells.astype("string")


def _as_numbers(cells: pd.Series) -> np.ndarray:
    """NaN stands for a cell that is missing, or that cannot be read."""
    if cells.dtype.kind == "m":
        return (cells / _DAY).to_numpy(float, na_value=np.nan)
    if cells.dtype.kind == "M":
        return np.full(len(cells), np.nan)
    return pd.to_numeric(cells.astype(object), errors="coerce").to_numpy(float, na_value=np.nan)


def _as_days(cells: pd.Series) -> np.ndarray:
    """As `_as_numbers`. Text must be in ISO 8601, since 01/02/2024 has two readings."""
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    if cells.dtype.kind != "M":
        cells = _as_text(cells)
        cells = cells.where(cells.str.match(r"\d{4}-\d\d", na=False))
        if not cells.count():
            return np.full(len(cells), np.nan)
    elif isinstance(cells.dtype, pd.DatetimeTZDtype):
        cells = cells.dt.tz_localize(None)  # days and weeks follow the local clock
    with suppress(OverflowError):
        times = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
        return ((times - _EPOCH) / _DAY).to_numpy(float, na_value=np.nan)
    return np.full(len(cells), np.nan)


def _require_read(cells: pd.Series, codes: np.ndarray, what: str, first_row: int = 0) -> None:
    if (unread := np.isnan(codes) & cells.notna().to_numpy()).any():
        row = int(unread.argmax())
        raise ValueError(
            f"Column {cells.name!r} of X holds {what}, but row {first_row + row} holds "
            f"{cells.iloc[row]!r} (counting from 0). Correct or empty the cell. To have a column "
            "read as labels, fit it as a category."
        )
