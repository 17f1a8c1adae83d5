"""Files whose columns have types: Parquet, Feather, ORC, JSON and those of statistical packages."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from lowfold.tables.columnar import Typed, from_arrow
from lowfold.tables.formats import STATISTICAL_SUFFIXES, TYPED_FORMATS
from lowfold.tables.messages import EmptyFile, TableError
from lowfold.tables.sources import COMPRESSED_SUFFIXES, format_of, opened
from lowfold.tables.statistical import read_statistical

# Spark's timestamps have 96 bits. As nanoseconds, 9999-12-31 would wrap round to 1816.
PARQUET_SETTINGS = {"coerce_int96_timestamp_unit": "us"}


def read_typed(path: Path, encoding: str) -> Typed:
    """Read all of a file. Only statistical packages need an `encoding` that is not UTF-8."""
    suffix = format_of(path)
    with _opened(path) as file:
        if suffix in STATISTICAL_SUFFIXES:
            return read_statistical(file, suffix, None if encoding == "utf-8-sig" else encoding)
        table = _READERS[TYPED_FORMATS[suffix]](file)
    return from_arrow(table)


def typed_pieces(path: Path, encoding: str, n_cells: int) -> Iterator[Typed]:
    """As `read_typed`, about `n_cells` at a time. Only Parquet is never held whole."""
    if TYPED_FORMATS[format_of(path)] != "Parquet":
        whole = read_typed(path, encoding)
        size = max(1, n_cells // max(1, whole.frame.shape[1]))
        for start in range(0, len(whole.frame), size):
            yield Typed(whole.frame.iloc[start : start + size], whole.roles, whole.notes)
        return
    from pyarrow.parquet import ParquetFile

    with _opened(path) as file:
        parquet = ParquetFile(file, buffer_size=2**16, pre_buffer=False, **PARQUET_SETTINGS)
        start, size = 0, max(1, n_cells // max(1, parquet.metadata.num_columns))
        for batch in parquet.iter_batches(size):
            yield from_arrow(pa.Table.from_batches([batch]), start, parquet.metadata.num_rows)
            start += len(batch)


def parquet_cells(path: Path) -> int:
    """Count a Parquet file's cells without reading them."""
    from pyarrow.parquet import read_metadata

    with _opened(path) as file:
        metadata = read_metadata(file)
    return metadata.num_rows * metadata.num_columns


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    with opened(path) as file:
        # These readers seek, which in a compressed file means starting again.
        content = io.BytesIO(file.read()) if path.suffix.lower() in COMPRESSED_SUFFIXES else file
        try:
            yield content
        except TableError:
            raise
        except (pa.ArrowException, OSError, ValueError) as error:
            name = TYPED_FORMATS[format_of(path)]
            raise TableError(f"{path} is not a whole {name} file of one table: {error}") from None


def _parquet(file: IO[bytes]) -> pa.Table:
    from pyarrow.parquet import ParquetFile

    return ParquetFile(file, **PARQUET_SETTINGS).read()


def _feather(file: IO[bytes]) -> pa.Table:
    from pyarrow.feather import read_table

    # Arrow's stream format goes by the same suffixes.
    is_stream = file.read(4) == b"\xff\xff\xff\xff"
    file.seek(0)
    return pa.ipc.open_stream(file).read_all() if is_stream else read_table(file)


def _orc(file: IO[bytes]) -> pa.Table:
    from pyarrow.orc import read_table

    return read_table(file)


def _json(file: IO[bytes]) -> pa.Table:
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


_READERS = {"Parquet": _parquet, "Feather": _feather, "ORC": _orc, "JSON": _json}
