"""Open a user's file with the reader that its format needs."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from lowfold.messages import argument
from lowfold.tables.io.arrays import array_frame, is_array_file
from lowfold.tables.io.formats import (
    TYPED_FORMATS,
    WORKBOOK_SUFFIXES,
    require_text,
)
from lowfold.tables.io.sizes import cells_in
from lowfold.tables.io.sources import format_of, opened
from lowfold.tables.io.tabulating import from_frame, from_text
from lowfold.tables.io.text.layout import Layout, find_layout
from lowfold.tables.io.transposing import transposed_table, transposed_text
from lowfold.tables.io.typed import read_typed
from lowfold.tables.io.workbooks.as_text import DELIMITER, sheet_text
from lowfold.tables.messages import TableError
from lowfold.tables.numbers import SAMPLE_CELLS, find_decimal
from lowfold.tables.table import Table

# A longer text is opened again if its cells' spellings are needed, instead of being held.
HELD_BYTES = 2**22
# The first of UTF-32's marks starts with one of UTF-16's.
BYTE_ORDER_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}


def read_table(
    path: str | Path,
    encoding: str = "utf-8-sig",
    decimal: str | None = None,
    *,
    sheet: str | None = None,
    array: str | None = None,
    transpose: bool = False,
    with_totals: bool = False,
) -> Table:
    """Read a table from text, a workbook or a data file, as a person or a program saved it.

    The delimiter and the header's line are found from the first rows.

    Parameters
    ----------
    path : str or Path
        The file, whose suffix gives its format, such as ``.xlsx``, ``.parquet``, ``.feather``,
        ``.jsonl``, ``.dta``, ``.sav``, ``.sas7bdat`` or ``.npz``. Any other suffix means delimited
        text, and so does ``"-"``, which is standard input. A further ``.gz``, ``.bz2``, ``.xz`` or
        ``.zip`` means that it is compressed.
    encoding : str, default="utf-8-sig"
        The text encoding, which is never guessed. The default is UTF-8. Text that starts with the
        byte-order mark of UTF-16 or UTF-32 is read as that.
    decimal : {".", ","}, optional
        The decimal mark. By default the first rows decide.
    sheet : str, optional
        The sheet of a workbook, needed if several hold tables.
    array : str, optional
        The matrix of a ``.npz`` file, needed if it holds several.
    transpose : bool, default=False
        The file has a variable in each row and a sample in each column. The samples' names become
        the column ``sample_id``.
    with_totals : bool, default=False
        Read as data the rows that seem to hold the sums, means or spreads of others.

    Returns
    -------
    Table

    Raises
    ------
    TableError
        If the file is malformed or could be read in two ways.
    """
    path = Path(path)
    suffix, is_array = format_of(path), is_array_file(path)
    if sheet is not None and suffix not in WORKBOOK_SUFFIXES:
        raise TableError(
            argument("sheet") + f" is for workbooks such as .xlsx, and {path} is not one."
        )
    if array is not None and not is_array:
        raise TableError(argument("array") + f" is for .npz files, and {path} is not one.")
    if is_array or suffix in TYPED_FORMATS:
        if is_array:
            table = from_frame(array_frame(path, array), decimal, with_totals)
        else:
            typed = read_typed(path, encoding)
            table = from_frame(typed.frame, decimal, with_totals)
            table = _noting(replace(table, roles=typed.roles_by(table.frame.columns)), typed.notes)
        return transposed_table(table, with_totals) if transpose else table
    if suffix in WORKBOOK_SUFFIXES:
        text, decimal, notes = sheet_text(path, sheet, decimal, transpose=transpose)
        file, read = io.StringIO(text), transposed_text if transpose else from_text
        return _noting(read(file, find_layout(file, DELIMITER), decimal, with_totals), notes)
    with opened_text(path, encoding, decimal) as found:
        if transpose:
            return transposed_text(*found, with_totals)
        is_long = path.is_file() and path.stat().st_size > HELD_BYTES
        reopen = partial(reopened_text, path.absolute(), encoding) if is_long else None
        return from_text(*found, with_totals, cells_in(path), reopen)


@contextmanager
def opened_text(
    path: Path, encoding: str, decimal: str | None
) -> Iterator[tuple[TextIO, Layout, str | None]]:
    """Open delimited text, and give its layout and decimal mark as well."""
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except LookupError:
        raise TableError(
            argument("encoding", encoding) + " is unknown. Try cp1252 or utf-16."
        ) from None
    with opened(path) as content:
        require_text(content, format_of(path), path)
        start = content.read(4)
        content.seek(0)
        marked = (name for name, marks in BYTE_ORDER_MARKS.items() if start.startswith(marks))
        encoding = next(marked, encoding)
        try:
            with io.TextIOWrapper(content, encoding) as file:
                layout = find_layout(file)
                sample = islice(chain.from_iterable(layout.sample), SAMPLE_CELLS)
                yield file, layout, decimal or find_decimal(sample, layout.delimiter)
        except UnicodeError:
            raise TableError(
                f"{path} is not {encoding.removesuffix('-sig')} text. If it is text, name its "
                "encoding, such as "
                + argument("encoding", "cp1252")
                + " (Windows) or "
                + argument("encoding", "mac-roman")
                + "."
            ) from None


@contextmanager
def reopened_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """Open once more a text whose layout and decimal mark are known."""
    with opened_text(path, encoding, ".") as (file, _, _):
        yield file


def _noting(table: Table, notes: list[str]) -> Table:
    return replace(table, notes=[*notes, *table.notes])
