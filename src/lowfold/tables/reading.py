"""Open a user's file with the reader that its format needs."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from lowfold.tables.arrays import ARRAY_SUFFIXES, array_frame
from lowfold.tables.layout import Layout, find_layout
from lowfold.tables.messages import TableError
from lowfold.tables.numbers import SAMPLE_CELLS, find_decimal
from lowfold.tables.parquet import PARQUET_SUFFIXES, parquet_frame
from lowfold.tables.sizes import cells_in
from lowfold.tables.table import Table, from_frame, from_text
from lowfold.tables.workbooks import DELIMITER, WORKBOOK_SUFFIXES, sheet_text


def read_table(
    path: str | Path,
    encoding: str = "utf-8-sig",
    decimal: str | None = None,
    *,
    sheet: str | None = None,
    array: str | None = None,
) -> Table:
    """Read a CSV, TSV, workbook, Parquet or NumPy file as a person or a program saved it.

    The delimiter and the header's line are found from the first rows.

    Parameters
    ----------
    path : str or Path
        The file, whose suffix gives its format. Any other suffix means delimited text, which is
        decompressed if the suffix is ``.gz``.
    encoding : str, default="utf-8-sig"
        The text encoding, which is never guessed. The default is UTF-8, with or without a
        byte-order mark.
    decimal : {".", ","}, optional
        The decimal mark. By default the first rows decide.
    sheet : str, optional
        The sheet of a workbook, needed if several hold tables.
    array : str, optional
        The matrix of a ``.npz`` file, needed if it holds several.

    Returns
    -------
    Table

    Raises
    ------
    TableError
        If the file is malformed or could be read in two ways.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if sheet is not None and suffix not in WORKBOOK_SUFFIXES:
        raise TableError(f"--sheet is for workbooks such as .xlsx, and {path} is not one.")
    if array is not None and suffix not in ARRAY_SUFFIXES:
        raise TableError(f"--array is for .npz files, and {path} is not one.")
    if suffix in ARRAY_SUFFIXES:
        return from_frame(array_frame(path, array), decimal)
    if suffix in PARQUET_SUFFIXES:
        return from_frame(parquet_frame(path), decimal)
    if suffix in WORKBOOK_SUFFIXES:
        text, decimal = sheet_text(path, sheet, decimal)
        file = io.StringIO(text)
        return from_text(file, find_layout(file, DELIMITER), decimal)
    with opened_text(path, encoding, decimal) as opened:
        return from_text(*opened, n_cells=cells_in(path))


@contextmanager
def opened_text(
    path: Path, encoding: str, decimal: str | None
) -> Iterator[tuple[TextIO, Layout, str | None]]:
    """Open delimited text, and give its layout and decimal mark as well."""
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except LookupError:
        raise TableError(f"--encoding {encoding} is unknown. Try cp1252 or utf-16.") from None
    # The text is read more than once, and a pipe cannot be rewound.
    source = path.open("rb") if path.is_file() else io.BytesIO(path.read_bytes())
    content: Any = gzip.open(source) if path.suffix.lower() == ".gz" else source  # noqa: SIM115
    try:
        with source, io.TextIOWrapper(content, encoding) as file:
            layout = find_layout(file)
            sample = islice(chain.from_iterable(layout.sample), SAMPLE_CELLS)
            yield file, layout, decimal or find_decimal(sample, layout.delimiter)
    except UnicodeError:
        raise TableError(
            f"{path} is not {encoding.removesuffix('-sig')} text. If it is a workbook, end its "
            "name in .xlsx. If it is text, name its encoding, such as --encoding cp1252 "
            "(Windows) or --encoding utf-16."
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise TableError(f"{path} is not a whole gzip file: {error}.") from None
