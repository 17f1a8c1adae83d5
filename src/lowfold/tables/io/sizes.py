"""How large a file's table is, judged from its start."""

from pathlib import Path

from lowfold.tables.io.annotated import annotated_cells
from lowfold.tables.io.arrays import ARRAY_SUFFIXES
from lowfold.tables.io.formats import ANNDATA, PARQUET, TYPED_FORMATS, WORKBOOK_SUFFIXES
from lowfold.tables.io.sources import decompressed, format_of
from lowfold.tables.io.text.layout import DELIMITERS
from lowfold.tables.io.typed import parquet_cells
from lowfold.tables.messages import TableError

PROBE_BYTES = 2**20


def size_in_memory(path: Path) -> int:
    """Estimate the bytes of a file's table: 8 for each cell, or its text's length if greater."""
    if not path.is_file():  # a pipe has no size, and the reader reports a missing file
        return 0
    size = path.stat().st_size
    if format_of(path) in PARQUET.suffixes:
        return max(size, 8 * parquet_cells(path))
    if format_of(path) in ANNDATA.suffixes:
        return max(size, 8 * annotated_cells(path))
    start, share = _probe(path)
    return int(max(len(start), 8 * _cells(start)) / share) or size


def has_parts(path: Path) -> bool:
    """Say whether a file can be read a part at a time, as only delimited text and Parquet can."""
    suffix = format_of(path)
    whole = (*TYPED_FORMATS, *WORKBOOK_SUFFIXES, *ARRAY_SUFFIXES)
    return suffix in PARQUET.suffixes or suffix not in whole


def cells_in(path: Path) -> int:
    """Estimate the number of a text's cells, or give 0 for a pipe."""
    start, share = _probe(path) if path.is_file() else (b"", 1)
    return int(_cells(start) / share)


def _cells(text: bytes) -> int:
    return text.count(b"\n") + max(map(text.count, DELIMITERS.encode()))


def _probe(path: Path) -> tuple[bytes, float]:
    """The start of a text, and the share of the file that it takes."""
    with path.open("rb", buffering=0) as file:
        try:
            with decompressed(file, path) as content:
                start = content.read(PROBE_BYTES)
        except TableError:  # the reader will say what is wrong
            return b"", 1
        share = file.tell() / path.stat().st_size if start else 1
        file.seek(0)  # on some systems every opening of /dev/stdin shares one position
    return start, share
