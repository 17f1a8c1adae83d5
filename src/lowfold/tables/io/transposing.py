"""Tables that have a variable in each row and a sample in each column, as gene counts do."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import TextIO

import pandas as pd

from lowfold.messages import listing
from lowfold.tables.cells import tidy_cells, without_missing_numbers
from lowfold.tables.io.summaries.search import COLUMNS_TRIED, summary_lines
from lowfold.tables.io.tabulating import from_text
from lowfold.tables.io.text.layout import SAMPLE_ROWS, Layout, filled
from lowfold.tables.io.text.records import records
from lowfold.tables.messages import TOTALS_REMEDY, TableError, counted
from lowfold.tables.names import tidy
from lowfold.tables.numbers import is_number_like
from lowfold.tables.table import Table, worded_columns

# The column that the samples' names go to.
SAMPLE = "sample_id"
CHUNK_CELLS = 2**18


def transposed_text(file: TextIO, layout: Layout, decimal: str | None, with_totals: bool) -> Table:
    """Turn delimited text on its side. A sample's line is the number of its column."""
    file.seek(0)
    lines = islice(file, layout.header_line - 1, None)
    numbered = records(lines, layout.delimiter, first_line=layout.header_line)
    rows = ((line, row) for line, row in numbered if filled(row))
    first = list(islice(rows, SAMPLE_ROWS))
    line, header = first[0]
    names = [cell.strip() for cell in header if cell.strip()][1:]
    # Samples may be numbered in any order, which elsewhere would make their row one of data.
    is_numbered = all(map(str.isdigit, names)) and len(set(names)) == len(names)
    if layout.names_line or is_numbered:
        del first[0]
        notes = [f"Took line {line} for the samples' names."] * (line > 1 or not layout.names_line)
    else:
        header, notes = layout.header, layout.notes
    # R leaves out the corner.
    if Counter(len(row) for _, row in first).most_common(1)[0][0] == len(header) + 1:
        header = ["", *header]
    remarks: list[int] = []
    whole = _whole_rows(chain(first, rows), len(header), remarks)
    table = _turned(header, whole, decimal, with_totals)
    if remarks:
        notes = [*notes, f"Passed over remarks, by line of the file: {listing(remarks)}."]
    return replace(table, notes=[*table.notes, *notes])


def transposed_table(table: Table, with_totals: bool) -> Table:
    """Turn a typed table on its side. Its index, or its first column of text, names the rows."""
    frame = table.frame
    if naming := next(iter([*table.roles, *worded_columns(frame)]), None):
        names, frame = frame[naming], frame.drop(columns=naming)
    else:
        names = "row_" + frame.index.astype("string")
    rows = (
        [name, *row]
        for name, row in zip(names.fillna(""), _as_text(frame, table.decimal or "."), strict=True)
    )
    turned = _turned(["", *frame.columns], rows, table.decimal, with_totals)
    totals = listing(table.footer_lines)
    passed = [f"Passed over totals, by row of the file: {totals}. " + TOTALS_REMEDY]
    return replace(turned, notes=[*table.notes, *turned.notes, *passed * bool(table.footer_lines)])


def _as_text(frame: pd.DataFrame, decimal: str) -> Iterator[list[str]]:
    size = max(1, CHUNK_CELLS // max(1, frame.shape[1]))
    for start in range(0, len(frame), size):
        for row in frame.iloc[start : start + size].to_numpy(object, na_value="").tolist():
            yield [c if isinstance(c, str) else repr(c).replace(".", decimal) for c in row]


def _whole_rows(
    rows: Iterable[tuple[int, list[str]]], width: int, remarks: list[int]
) -> Iterator[list[str]]:
    for line, row in rows:
        if len(row) == 1:
            remarks.append(line)
        elif len(row) < width or filled(row[width:]):
            raise TableError(
                f"Line {line} has {counted(len(row), 'cell')}, but the header has {width}. Give "
                "every row its name, and one cell for each sample."
            )
        else:
            yield row[:width]


def _turned(
    header: list[str], rows: Iterator[list[str]], decimal: str | None, with_totals: bool
) -> Table:
    """Write each column as a line, and read those by the rules of any other text."""
    first = list(islice(rows, SAMPLE_ROWS))
    start = [place for place, cells in enumerate(zip(*first, strict=True)) if filled(list(cells))]
    # A sheet's table may start in any column.
    corner = start[0] if start else 0
    lacks_names = bool(header[corner].strip()) and not _are_names([row[corner] for row in first])
    if lacks_names:
        header, first = ["", *header], [["", *row] for row in first]
        rows = (["", *row] for row in rows)
        corner = 0
    worded = _annotations(first, range(corner + 1, len(header)))
    places = [place for place in range(corner + 1, len(header)) if place not in worded]
    if not first or not places:
        raise TableError("There is nothing to transpose: no column of values follows the names.")
    names: list[str] = []
    pieces = {place: [_joined([header[place]])] for place in places}
    rows = chain(first, rows)
    while chunk := list(islice(rows, max(1, CHUNK_CELLS // len(header)))):
        columns = list(zip(*chunk, strict=True))
        names += columns[corner]
        for place in places:
            pieces[place].append(_joined(columns[place]))
    # As bytes, since a StringIO takes four for each character.
    content = io.BytesIO()
    for place in range(len(header)):
        content.write("\t".join(pieces.pop(place, [])).encode() + b"\n")
    names = [name if name.strip() else f"row_{number}" for number, name in enumerate(names, 1)]
    layout = Layout("\t", [SAMPLE, *names], 1, 2, [])
    text = io.TextIOWrapper(content, "utf-8")
    table = from_text(text, layout, decimal, with_totals, len(names) * len(places))
    repeated = [name for name, n in Counter(map(tidy, names)).items() if name and n > 1]
    notes = [
        f"Transposed the table into {counted(len(table.frame), 'sample')} of "
        f"{counted(len(names), 'variable')} ({listing(names, 3)}). A sample's line is the number "
        "of its column."
    ]
    if worded:
        notes.append(f"Passed over columns of text: {listing(header[place] for place in worded)}.")
    if repeated:
        notes.append(f"Several rows have one name, and got their positions: {listing(repeated)}.")
    if not with_totals and (totals := _total_columns(table)):
        table = replace(table, frame=table.frame.drop(columns=totals))
        notes.append(f"Passed over totals of other rows: {listing(totals)}. " + TOTALS_REMEDY)
    if lacks_names:
        lines = [line - 1 for line in table.footer_lines]
        table = replace(
            table, frame=table.frame.set_axis(table.frame.index - 1), footer_lines=lines
        )
    return replace(table, header_line=0, notes=[*notes, *table.notes])


def _total_columns(table: Table) -> list[str]:
    """Name the variables that were summary rows before the table was turned."""
    numbers = table.frame.head(COLUMNS_TRIED).drop(columns=worded_columns(table.frame))
    if numbers.empty:
        return []
    rows = pd.DataFrame(numbers.to_numpy(float).T).add_prefix("x")
    return numbers.columns[summary_lines([lambda: rows], None)].tolist()


def _are_names(cells: list[str]) -> bool:
    """Tell the variables' names from a first sample: they are text, or mostly distinct integers."""
    numbers = [cell for cell in map(str.strip, cells) if is_number_like(cell)]
    are_keys = all(map(str.isdigit, numbers)) and 2 * len(set(numbers)) >= len(numbers)
    return 2 * len(numbers) <= len(cells) or are_keys


def _annotations(rows: list[list[str]], places: range) -> list[int]:
    """Find the columns, such as a gene's description, that are text where the samples are not."""
    cells = pd.Series([row[place] for place in places for row in rows], dtype="string")
    written = without_missing_numbers(tidy_cells(cells)).dropna()
    is_text = ~written.map(is_number_like).astype(bool)
    shares = is_text.groupby(written.index // max(1, len(rows))).mean()
    worded = [places[position] for position in shares.index[shares > 1 / 2]]
    return worded if len(worded) < len(shares) else []


def _joined(cells: Iterable[str]) -> str:
    line = io.StringIO()
    csv.writer(line, delimiter="\t", lineterminator="\n").writerow(cells)
    return " ".join(line.getvalue()[:-1].splitlines())
