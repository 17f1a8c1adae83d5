"""Arrow's tables as frames of numbers, dates and text, with what their types reveal."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lowfold.tables.messages import duration_notes
from lowfold.tables.names import role_by_name

# The names under which pandas and Dask store an index that has none.
UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
NESTED = "lists, not single values"
UNITS_IN_A_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


@dataclass(frozen=True)
class Typed:
    """Rows of a format that has types.

    Attributes
    ----------
    frame : DataFrame
    roles : dict
        By position, the columns whose type shows that they are not measurements, and what they are.
    notes : list of str
    """

    frame: pd.DataFrame
    roles: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def roles_by(self, names: Sequence[str]) -> dict[str, str]:
        """Give `roles` under the names that the columns have in a table."""
        return {names[place]: role for place, role in self.roles.items()}


def from_arrow(table: pa.Table, first_row: int = 0, n_rows: int | None = None) -> Typed:
    """Convert a file's table or, given the file's `n_rows`, its rows from `first_row` on."""
    indexes = (table.schema.pandas_metadata or {}).get("index_columns", [])
    table, index = _with_index(table, indexes, first_row, n_rows or len(table))
    pairs = list(zip(table.schema, table.columns, strict=True))
    names: list[str] = []
    columns, roles, durations = [], {}, []
    while pairs:
        stored, column = pairs.pop(0)
        if pa.types.is_struct(stored.type) and not _extension(stored)[0]:
            pairs[:0] = zip(stored.flatten(), column.flatten(), strict=True)
            continue
        name = stored.name.replace("__index_level_0__", "row name")
        if pa.types.is_duration(stored.type):
            durations.append(name)
        column, role = _plain(column, stored, stored.name == index)
        if role:
            roles[len(names)] = role
        names.append(name)
        columns.append(column)
    frame = pa.table(columns, names=list(map(str, range(len(names))))).to_pandas()
    return Typed(frame.set_axis(names, axis=1), roles, duration_notes(durations))


def _with_index(
    table: pa.Table, indexes: list[Any], first_row: int, n_rows: int
) -> tuple[pa.Table, str | None]:
    """Name pandas' one index, and write it out if pandas stored only its start, stop and step."""
    if len(indexes) != 1:
        return table, None
    (index,) = indexes
    if isinstance(index, str):
        return table, index
    numbers = range(index["start"], index["stop"], index["step"])
    # Arrow keeps pandas' record even when a table has lost or gained rows since.
    if index["name"] is None or str(index["name"]) in table.column_names or len(numbers) != n_rows:
        return table, None
    part = numbers[first_row : first_row + len(table)]
    column = pa.array(np.arange(part.start, part.stop, part.step))
    return table.add_column(0, str(index["name"]), column), str(index["name"])


def _plain(column: Any, stored: pa.Field, is_index: bool) -> tuple[Any, str | None]:
    """Give a column a type that a `Table` holds, and return any role that its own type shows."""
    extension, settings = _extension(stored)
    if pa.types.is_dictionary(column.type):
        decoded = [chunk.dictionary_decode() for chunk in column.chunks]
        column = pa.chunked_array(decoded, column.type.value_type)
        return _plain(column, stored.with_type(column.type), is_index)
    if isinstance(column.type, pa.BaseExtensionType):
        column = pa.chunked_array([c.storage for c in column.chunks], column.type.storage_type)
    kind, is_unnamed = column.type, UNNAMED_INDEX.fullmatch(stored.name)
    if extension == "pandas.period":
        ordinals = column.fill_null(pd.NaT.value).to_numpy()
        periods = pd.PeriodIndex.from_ordinals(ordinals, freq=json.loads(settings)["freq"])
        return pa.array(periods.astype(str).to_numpy(object), pa.string(), periods.isna()), "date"
    if extension == "pandas.interval":
        closed = json.loads(settings)["closed"]
        return _spelt(column, lambda ends: pd.Interval(**ends, closed=closed)), None
    if kind == pa.binary(16):
        return _spelt(column, lambda value: UUID(bytes=value)), "identifier"
    if pa.types.is_nested(kind):
        return pa.nulls(len(column), pa.float64()), NESTED
    role = "identifier" if is_unnamed or (is_index and pa.types.is_integer(kind)) else None
    if pa.types.is_duration(kind):
        counts = column.cast(pa.int64()).cast(pa.float64(), safe=False)
        return pc.divide(counts, UNITS_IN_A_SECOND[kind.unit]), role
    if pa.types.is_temporal(kind):
        return column, role and "date"
    # As text, an identifier keeps all its digits even in a column with gaps.
    whole = pa.types.is_integer(kind) and not (role or role_by_name(stored.name))
    if whole or pa.types.is_boolean(kind):
        return column, role
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind):
        return column.cast(pa.float64()), role
    try:
        return column.cast(pa.string()), role
    except pa.ArrowInvalid:  # bytes that are not text, such as a hash
        return _spelt(column, bytes.hex), role


def _extension(stored: pa.Field) -> tuple[str, bytes]:
    """The name and settings of an extension type, whether or not its library has registered it."""
    if isinstance(stored.type, pa.ExtensionType):
        return stored.type.extension_name, stored.type.__arrow_ext_serialize__()
    metadata = stored.metadata or {}
    name = metadata.get(b"ARROW:extension:name", b"").decode()
    return name, metadata.get(b"ARROW:extension:metadata", b"")


def _spelt(column: Any, convert: Callable[[Any], object]) -> pa.Array:
    cells = [None if value is None else str(convert(value)) for value in column.to_pylist()]
    return pa.array(cells, pa.string())
