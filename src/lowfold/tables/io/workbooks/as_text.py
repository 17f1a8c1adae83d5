"""A workbook's sheet as delimited text, so that it is read by the rules of a CSV file."""

import csv
import io
import re
from collections import defaultdict
from datetime import date, datetime, time, timedelta
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from lowfold.messages import listing
from lowfold.tables.io.workbooks.number_formats import PERCENT, Format
from lowfold.tables.io.workbooks.sheets import Rows, Workbook, is_filled
from lowfold.tables.messages import duration_notes
from lowfold.tables.numbers import SAMPLE_CELLS, find_decimal

DELIMITER = "\t"
# Lone cells below this many empty rows are not part of the table.
FAR_ROWS = 1_000
# A spreadsheet shows a duration of one day, in a format for times of day, as 1 January 1900.
DAY_ZERO = datetime(1899, 12, 31)
ISO_DURATION = re.compile(r"-?PT\d+H\d+M[\d.]+S")
NO_FORMATS = (
    "This workbook's number formats cannot be read, so 5% is 0.05 and 007 is 7. If it has such "
    "cells, save it as .xlsx."
)


class _Number(str):
    """A number as its format writes it, with a decimal point."""


def sheet_text(
    path: Path, sheet: str | None, decimal: str | None, *, transpose: bool = False
) -> tuple[str, str | None, list[str]]:
    """Return a sheet with one line for each row, the decimal mark that the text uses, and notes."""
    book = Workbook(path)
    name, rows = book.sheet(sheet)
    notes = _cut_strays(rows)
    # Only numbers that were typed as text have a mark, so the others adopt theirs.
    typed = (cell for cell in chain.from_iterable(rows) if isinstance(cell, str) and cell)
    decimal = decimal or find_decimal(islice(typed, SAMPLE_CELLS), DELIMITER)
    percent_columns = set()

    def visit(row: int, column: int, found: Format) -> None:
        if row >= len(rows) or column >= len(rows[row]):
            return
        if found.is_duration and isinstance(cell := rows[row][column], time | date):
            rows[row][column] = _duration(cell)
        elif not found.is_duration and type(cell := rows[row][column]) in (float, int):
            rows[row][column] = _Number(found.written(cell))
            if found.is_percent:
                percent_columns.add(column)

    if not book.visit_formats(name, visit):
        notes.append(NO_FORMATS)
    width = max(map(_width, rows), default=0)
    for row in filter(None, rows):
        row[width:] = [""] * (width - len(row))
    if not transpose:
        for column in percent_columns:
            _extend_percent(list(filter(None, rows)), column)
    notes += duration_notes(_gather_durations(list(filter(None, rows))))
    text, empty = io.StringIO(), [""] * width
    writer = csv.writer(text, delimiter=DELIMITER, lineterminator="\n")
    writer.writerows([_written(cell, decimal or ".") for cell in row or empty] for row in rows)
    return text.getvalue(), decimal, notes


def _width(row: list[Any]) -> int:
    return next((n for n in range(len(row), 0, -1) if is_filled(row[n - 1])), 0)


def _cut_strays(rows: Rows) -> list[str]:
    """Remove lone cells far below the table, and the empty rows that lead to them."""
    if len(rows) <= FAR_ROWS:
        return []
    lone: list[int] = []
    end = len(rows)
    for place in reversed(range(len(rows))):
        if not (count := sum(map(is_filled, rows[place]))):
            continue
        if lone and lone[-1] - place > FAR_ROWS:
            end = place + 1
        if count > 1:
            break
        lone.append(place)
    del rows[end:]
    strays = [place + 1 for place in reversed(lone) if place >= end]
    return [f"Passed over lone cells far below the table, by row: {listing(strays)}."] * bool(
        strays
    )


def _extend_percent(rows: Rows, column: int) -> None:
    """Give a column's format to the few fractions that lack it, as rows pasted in later do."""
    n_percent = sum(isinstance(row[column], str) and row[column].endswith("%") for row in rows)
    plain = [row for row in rows if type(row[column]) in (float, int)]
    if len(plain) < n_percent:
        # 91 among such cells may mean 91% or 9100%, and is left to be refused.
        for row in (row for row in plain if abs(row[column]) <= 1):
            row[column] = _Number(PERCENT.written(row[column]))


def _gather_durations(rows: Rows) -> list[str]:
    """Make durations of a column's times of day if any cell shows that it holds durations.

    Returns the headings of those columns.
    """
    timed: dict[int, list[int]] = defaultdict(list)
    for place, row in enumerate(rows):
        if not {time, timedelta}.isdisjoint(map(type, row)):
            for column in (n for n, cell in enumerate(row) if isinstance(cell, time | timedelta)):
                timed[column].append(place)
    names = []
    for column, places in sorted(timed.items()):
        cells = [row[column] for row in rows]
        if any(isinstance(cell, timedelta) or _is_long_duration(cell) for cell in cells):
            for row, cell in zip(rows, cells, strict=True):
                if isinstance(cell, time) or _is_long_duration(cell):
                    row[column] = _duration(cell)
            above = (cell for cell in cells[: places[0]] if isinstance(cell, str) and cell.strip())
            headings = [cell for cell in above if not _is_long_duration(cell)]
            names.append(headings[-1] if headings else f"column {column + 1}")
    return names


def _is_long_duration(cell: object) -> bool:
    """From an .ods file, 24 hours or more come as ISO 8601 text."""
    if isinstance(cell, str):
        return ISO_DURATION.fullmatch(cell) is not None
    return isinstance(cell, date) and (cell.year, cell.month) == (1900, 1)


def _duration(cell: time | date | str) -> timedelta:
    if isinstance(cell, time):
        return datetime.combine(DAY_ZERO, cell) - DAY_ZERO
    return pd.Timedelta(cell) if isinstance(cell, str) else pd.Timestamp(cell) - DAY_ZERO


def _written(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    if isinstance(cell, _Number):
        return cell.replace(".", decimal)
    if isinstance(cell, timedelta):
        return _written(round(cell.total_seconds(), 3), decimal)
    return " ".join(str(cell).splitlines())
