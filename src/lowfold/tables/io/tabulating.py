"""Make a `Table` of delimited text, or of a frame that has its own types."""

from dataclasses import replace
from functools import partial
from typing import TextIO

import pandas as pd

from lowfold.tables.io.summaries import summary_lines
from lowfold.tables.io.text.body import Body
from lowfold.tables.io.text.delimited import read_rows
from lowfold.tables.io.text.layout import SAMPLE_ROWS, Layout
from lowfold.tables.io.text.spellings import Reopen, Spellings, held_text
from lowfold.tables.io.workbooks.as_text import DELIMITER
from lowfold.tables.messages import EmptyFile
from lowfold.tables.names import column_names
from lowfold.tables.numbers import SAMPLE_CELLS, find_decimal
from lowfold.tables.table import Table, without_empty_rows, worded_columns

# A long table is searched in pieces, lest its columns be copied whole.
PIECE_ROWS = 2**17


def typed_frame(frame: pd.DataFrame, first_line: int = 1) -> pd.DataFrame:
    """Give a frame that has its own types the names, lines and text cells of a file's."""
    frame = frame.set_axis(column_names(list(frame.columns)), axis=1)
    frame = frame.set_axis(pd.RangeIndex(first_line, first_line + len(frame)))
    return frame.astype(dict.fromkeys(worded_columns(frame), "string"))


def decimal_of_frame(frame: pd.DataFrame) -> str | None:
    """Find the decimal mark that the first rows of a `typed_frame` show in their text."""
    cells = frame[worded_columns(frame)].head(SAMPLE_ROWS).fillna("").to_numpy()
    return find_decimal(cells.ravel()[:SAMPLE_CELLS], DELIMITER)


def from_text(
    file: TextIO,
    layout: Layout,
    decimal: str | None,
    with_totals: bool = False,
    n_cells: int = 0,
    reopen: Reopen | None = None,
) -> Table:
    """Parse about `n_cells` cells. Without a way to `reopen` the text, it is held in memory."""
    body, capacity = Body(layout, with_totals), int(1.1 * n_cells / len(layout.header))
    (frame,) = body.trimmed([read_rows(file, layout, decimal or ".", body.identifiers, capacity)])
    spellings = Spellings(reopen or held_text(file), layout, decimal or ".", body.names)
    frame = frame.drop(columns=body.margins)
    table = Table(frame, decimal, layout.names_line, body.footer_lines, notes=list(layout.notes))
    table = replace(table, spellings=spellings)
    return table if with_totals else _without_summaries(table)


def from_frame(frame: pd.DataFrame, decimal: str | None, with_totals: bool) -> Table:
    """Take the rows of a frame, which are counted from 1."""
    frame = without_empty_rows(typed_frame(frame))
    if frame.empty:
        raise EmptyFile("The file holds no values.")
    table = Table(frame, decimal or decimal_of_frame(frame), 0, [])
    return table if with_totals else _without_summaries(table)


def _without_summaries(table: Table) -> Table:
    starts = range(0, len(table.frame), PIECE_ROWS)
    pieces = [partial(table.frame.iloc.__getitem__, slice(i, i + PIECE_ROWS)) for i in starts]
    if not (lines := summary_lines(pieces, table.decimal)):
        return table
    footer_lines = sorted([*lines, *table.footer_lines])
    return replace(table, frame=table.frame.drop(index=lines), footer_lines=footer_lines)
