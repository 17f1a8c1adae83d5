"""Where the table lies in a file's text: its delimiter, its header and its rows' lines."""

import csv
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from statistics import median_high

from lowfold.tables.messages import TableError
from lowfold.tables.numbers import is_number_like

# Commas come last and so lose ties: decimal commas can split every row evenly too.
DELIMITERS = "\t;|,"
SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Layout:
    """How a file's lines divide into cells.

    Attributes
    ----------
    delimiter : str
    header : list of str
        The cells that name the columns.
    header_line : int
        The line, counted from 1, on which the header starts.
    row_lines : list of int
        The line on which each row starts. A quoted cell can span several.
    sample : list of list of str
        The cells of the first rows.
    """

    delimiter: str
    header: list[str]
    header_line: int
    row_lines: list[int]
    sample: list[list[str]]


def find_layout(lines: list[str]) -> Layout:
    """Find the delimiter and the header, and check that no row is wider than the header."""
    samples = {delimiter: _sample(lines, delimiter) for delimiter in DELIMITERS}
    delimiter = max(DELIMITERS, key=lambda delimiter: _agreement(samples[delimiter]))
    sample = samples[delimiter]
    if not _agreement(sample):
        raise TableError(
            "Found no columns separated by commas, semicolons or tabs. Save the table as CSV."
        )
    header = _header(sample)
    records = _records(lines, delimiter)
    header_line = next(line for line, row in records if row == header)
    body = sample[sample.index(header) + 1 :]
    if not body:
        raise TableError(f"There are no rows below the header on line {header_line}.")

    row_lines = []
    for line, row in records:
        if _filled(row[len(header) :]):
            raise TableError(
                f"Line {line} has {len(row)} cells, but the header on line {header_line} has "
                f"{len(header)}. Name every column, and quote cells that hold {delimiter!r}."
            )
        row_lines.append(line)
    return Layout(delimiter, header, header_line, row_lines, body)


def _records(
    lines: list[str], delimiter: str, strict: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's first line and its cells."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise TableError(
            f"Line {line} has a quotation mark that does not close at the end of its cell "
            f"({error}). Close or remove it."
        ) from None


def _sample(lines: list[str], delimiter: str) -> list[list[str]]:
    rows: list[list[str]] = []
    filled = (row for _, row in _records(lines, delimiter, strict=False) if _filled(row))
    # Under the wrong delimiter a wide row is one cell, longer than the csv module allows.
    with suppress(TableError):
        for row in islice(filled, SAMPLE_ROWS):
            rows.append(row)
    return rows


def _agreement(rows: list[list[str]]) -> int:
    """Count the most rows that split into the same number of cells, two or more."""
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


def _header(rows: list[list[str]]) -> list[str]:
    """Pick the header from the first rows, passing over titles."""
    # A spreadsheet pads a title to the table's width, so only its empty cells give it away.
    usual = median_high(_filled(row) for row in rows if len(row) > 1)
    candidates = [row for row in rows if _filled(row) > usual / 2]
    # In a narrow table a title with a comma in it is half full too. A full row of words wins.
    full = next(row for row in candidates if _filled(row) >= usual - (not row[0]))
    return candidates[0] if any(map(is_number_like, full)) else full


def _filled(row: list[str]) -> int:
    return sum(map(bool, map(str.strip, row)))
