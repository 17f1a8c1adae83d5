"""Read a file whose columns have types, whole or in pieces."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa

from lowfold.tables.io.columnar import Typed, from_arrow
from lowfold.tables.io.formats import PARQUET, PARQUET_SETTINGS, TYPED_FORMATS
from lowfold.tables.io.sources import COMPRESSED_SUFFIXES, format_of, opened
from lowfold.tables.messages import TableError


def read_typed(path: Path, encoding: str) -> Typed:
    """Read all of a file. Only statistical packages need an `encoding` that is not UTF-8."""
    read = TYPED_FORMATS[format_of(path)].read
    with _opened(path) as file:
        return read(file, None if encoding == "utf-8-sig" else encoding)


def typed_pieces(path: Path, encoding: str, n_cells: int) -> Iterator[Typed]:
    """As `read_typed`, about `n_cells` at a time. Only Parquet is never held whole."""
    if TYPED_FORMATS[format_of(path)] is not PARQUET:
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
            name = TYPED_FORMATS[format_of(path)].name
            raise TableError(f"{path} is not a whole {name} file of one table: {error}") from None
