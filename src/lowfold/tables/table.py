"""A file's cells as a frame indexed by line, made from its text or from a typed frame."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TextIO

import numpy as np
import pandas as pd

from lowfold.tables.body import Body, without_empty_rows, worded_columns
from lowfold.tables.cells import tidy_cells
from lowfold.tables.delimited import read_rows
from lowfold.tables.layout import SAMPLE_ROWS, Layout
from lowfold.tables.messages import EmptyFile
from lowfold.tables.names import column_names
from lowfold.tables.numbers import SAMPLE_CELLS, find_decimal
from lowfold.tables.spellings import Spellings, reopener
from lowfold.tables.summaries import summary_lines
from lowfold.tables.workbooks import DELIMITER

# A long table is searched in pieces, lest its columns be copied whole.
PIECE_ROWS = 2**17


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
        The line that names the columns. It is 0 for text without a header, and for Parquet and
        NumPy files, whose rows are counted from 1.
    footer_lines : list of int
        Lines of summary rows, and of remarks below the table, which are not in `frame`.
    roles : dict
        If `frame` has only some of the rows: why, as all the rows show, columns are left out.
    patchy : dict
        Likewise, for each column that has many gaps: their number, and that of the rows, among all
        the rows that have the target.
    is_part : bool
        Whether this is one of several parts, which need not have any usable row.
    notes : list of str
        What was done in reading the file that the user should know.
    spellings : callable or None
        Gives the text of those of some numeric columns that were read from text.
    """

    frame: pd.DataFrame
    decimal: str | None
    header_line: int
    footer_lines: list[Any]
    roles: dict[str, str] = field(default_factory=dict)
    patchy: dict[str, tuple[int, int]] = field(default_factory=dict)
    is_part: bool = False
    notes: list[str] = field(default_factory=list)
    spellings: Callable[[list[str]], Mapping[str, pd.Series]] | None = field(
        default=None, repr=False, compare=False
    )

    def as_written(self, names: Iterable[str]) -> "Table":
        """Return the table with these columns as their text, so that 1.10 is not 1.1."""
        numeric = [name for name in dict.fromkeys(names) if self.frame[name].dtype.kind in "iuf"]
        if not numeric or self.spellings is None:
            return self
        frame = self.frame.copy(deep=False)
        for name, written in self.spellings(numeric).items():
            cells = written.reindex(frame.index).astype("string").str.strip()
            codes, distinct = pd.factorize(cells)
            values = pd.to_numeric(distinct.str.replace(",", "."), errors="coerce")
            values = np.append(values.to_numpy(float, na_value=np.nan), np.nan)[codes]
            # A cell may have been filled or changed since it was read.
            is_same = np.isclose(values, frame[name].to_numpy(float), rtol=1e-12, atol=0)
            frame[name] = cells.where(is_same, tidy_cells(frame[name][~is_same]))
        return replace(self, frame=frame)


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
    file: TextIO, layout: Layout, decimal: str | None, with_totals: bool = False, n_cells: int = 0
) -> Table:
    body, capacity = Body(layout, with_totals), int(1.1 * n_cells / len(layout.header))
    (frame,) = body.trimmed([read_rows(file, layout, decimal or ".", body.identifiers, capacity)])
    spellings = Spellings(reopener(file), layout, decimal or ".", body.names)
    frame = frame.drop(columns=body.margins)
    table = Table(frame, decimal, layout.names_line, body.footer_lines, notes=list(layout.notes))
    table = replace(table, spellings=spellings)
    return table if with_totals else _without_summaries(table)


def from_frame(frame: pd.DataFrame, decimal: str | None, with_totals: bool) -> Table:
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
