"""JSON, in any of the layouts that hold one table."""

import json
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from lowfold.tables.messages import EmptyFile


def read_json(file: IO[bytes]) -> pa.Table:
    """Read a record on each line, a list of records, or a record of columns."""
    text = file.read()
    if not text.strip():
        raise EmptyFile("The file is empty.")
    first, _, rest = text.strip().partition(b"\n")
    records: Any
    if rest and first.rstrip().endswith(b"}"):
        records = [_record(line, n) for n, line in enumerate(text.splitlines(), 1) if line.strip()]
    else:
        records = json.loads(text)
    if isinstance(records, dict):
        records = _unwrapped(records)
    if isinstance(records, dict):
        is_one_row = not all(isinstance(value, list | dict) for value in records.values())
        records = [records] if is_one_row else records
    elif not (isinstance(records, list) and all(isinstance(row, dict) for row in records)):
        raise ValueError("its rows are not records that name their values.")
    # As objects, long identifiers keep their digits in a column with gaps.
    frame = pd.DataFrame(records, dtype=object)
    return pa.table({str(name): _json_column(column) for name, column in frame.items()})


def _unwrapped(document: dict[str, Any]) -> Any:
    """Give the rows of pandas' other layouts as a list of records."""
    if document.keys() - {"index"} == {"columns", "data"}:
        return [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]
    if document.keys() == {"schema", "data"}:
        return document["data"]
    first = next(iter(document.values()), None)
    if isinstance(first, dict) and "".join(document).isdigit() and not "".join(first).isdigit():
        return list(document.values())
    return document


def _record(line: bytes, number: int) -> object:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(f"{error.msg} on line {number}.") from None


def _json_column(column: pd.Series) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # such as "NA" among numbers, to be read as text is
        return pa.array(column.astype("string")).cast(pa.string())
