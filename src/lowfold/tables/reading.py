"""Read a user's file into a frame whose index is the file's line numbers."""

import gzip
import io
import re
import zlib
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from lowfold.tables.arrays import ARRAY_SUFFIXES, array_frame
from lowfold.tables.delimited import read_rows
from lowfold.tables.layout import SAMPLE_ROWS, Layout, find_layout
from lowfold.tables.messages import TableError, counted
from lowfold.tables.names import column_names, role_by_name
from lowfold.tables.numbers import SAMPLE_CELLS, find_decimal, is_number_like
from lowfold.tables.parquet import PARQUET_SUFFIXES, parquet_frame
from lowfold.tables.workbooks import DELIMITER, WORKBOOK_SUFFIXES, sheet_text

SUMMARY_LABEL = re.compile(r"(grand )?totals?|sum|mean|average", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    """A file's cells, before any column is given a role.

    Attributes
    ----------
    frame : DataFrame
        One row per non-empty row of the file, indexed by line number. Columns of plain
        numbers are numeric. The others hold the text as it was written.
    decimal : {".", ","} or None
        The decimal mark, if it was given or the first rows show it.
    header_line : int
        The line that names the columns. It is 0 for Parquet and NumPy files, whose rows are
        counted from 1.
    footer_lines : list of int
        Lines of totals or notes below the table, which are not in `frame`.
    """

    frame: pd.DataFrame
    decimal: str | None
    header_line: int
    footer_lines: list[int]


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
        return _from_frame(array_frame(path, array), decimal)
    if suffix in PARQUET_SUFFIXES:
        return _from_frame(parquet_frame(path), decimal)
    if suffix in WORKBOOK_SUFFIXES:
        text, decimal = sheet_text(path, sheet, decimal)
        file = io.StringIO(text)
        return _from_text(file, find_layout(file, DELIMITER), decimal)
    return _read_text(path, encoding, decimal)


def _read_text(path: Path, encoding: str, decimal: str | None) -> Table:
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
            return _from_text(file, layout, decimal or find_decimal(sample, layout.delimiter))
    except UnicodeError:
        raise TableError(
            f"{path} is not {encoding.removesuffix('-sig')} text. If it is a workbook, end its "
            "name in .xlsx. If it is text, name its encoding, such as --encoding cp1252 "
            "(Windows) or --encoding utf-16."
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise TableError(f"{path} is not a whole gzip file: {error}.") from None


def _from_text(file: TextIO, layout: Layout, decimal: str | None) -> Table:
    header = layout.header
    if all(is_number_like(cell) for cell in header if cell):
        raise TableError(
            f"Line {layout.header_line} holds only numbers. Add a header that names the columns."
        )
    names = column_names(header)
    # Identifiers keep their leading zeros and all their digits.
    text = {position for position, name in enumerate(names) if role_by_name(name)}
    frame, short = read_rows(file, layout, decimal or ".", text)
    frame = _without_empty_rows(frame.set_axis(names, axis=1))
    footer = _footer_lines(frame)
    frame = frame.drop(index=footer) if footer else frame
    unnamed = [name for name, cell in zip(names, header, strict=True) if not cell.strip()]
    margins = [name for name in unnamed if frame[name].isna().all()]
    width = max(position for position, name in enumerate(names, 1) if name not in margins)
    for line, count in short.items():
        if count < width and line in frame.index:
            raise TableError(
                f"Line {line} has {counted(count, 'cell')}, but the header on line "
                f"{layout.header_line} has {width}, and nothing shows which are missing. Add a "
                f"{layout.delimiter!r} for each empty cell, or remove the line."
            )
    if frame.empty:
        raise TableError(f"There are no values below the header on line {layout.header_line}.")
    return Table(frame.drop(columns=margins), decimal, layout.header_line, footer)


def _from_frame(frame: pd.DataFrame, decimal: str | None) -> Table:
    """Give a frame that has its own types the names, lines and text cells of a file's."""
    frame = frame.set_axis(column_names(list(frame.columns)), axis=1)
    frame = _without_empty_rows(frame.set_axis(pd.RangeIndex(1, len(frame) + 1)))
    if frame.empty:
        raise TableError("The file holds no values.")
    worded = [name for name, dtype in frame.dtypes.items() if dtype.kind not in "iuf"]
    frame = frame.astype(dict.fromkeys(worded, "string"))
    sample = frame[worded].head(SAMPLE_ROWS).fillna("").to_numpy().ravel()[:SAMPLE_CELLS]
    return Table(frame, decimal or find_decimal(sample, DELIMITER), 0, [])


def _without_empty_rows(frame: pd.DataFrame) -> pd.DataFrame:
    # Most rows are cleared by their first cell, which saves a pass over the whole table.
    suspects = frame[frame.iloc[:, :1].isna().all(axis=1)]
    empty = suspects.index[suspects.isna().all(axis=1)]
    return frame.drop(index=empty) if len(empty) else frame


def _footer_lines(frame: pd.DataFrame) -> list[int]:
    """Find the last rows that hold a lone remark, or start with a word such as "Total"."""
    footer: list[int] = []
    for line in frame.index[::-1]:
        cells = frame.loc[line].dropna()
        first = cells.iloc[0]
        if not isinstance(first, str) or is_number_like(first):
            break
        remark = len(cells) == 1 and frame.shape[1] > 2
        if not (remark or SUMMARY_LABEL.fullmatch(first.strip(" :"))):
            break
        # A label that other rows share, such as "average", belongs to the data.
        if (frame[cells.index[0]] == first).sum() > 1:
            break
        footer.insert(0, int(line))
    return footer
