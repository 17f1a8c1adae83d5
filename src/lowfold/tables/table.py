"""A file's cells as a frame indexed by line: what reading gives, and a schema takes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from lowfold.tables.cells import tidy_cells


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
    is_sample : bool
        Whether these rows were drawn from more, so that counts among them are not worth a note.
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
    is_sample: bool = False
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


def without_empty_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Leave out the rows that have no value."""
    # Most rows are cleared by their first cell, which saves a pass over the whole table.
    suspects = frame[frame.iloc[:, :1].isna().all(axis=1)]
    empty = suspects.index[suspects.isna().all(axis=1)]
    return frame.drop(index=empty) if len(empty) else frame


def worded_columns(frame: pd.DataFrame) -> list[str]:
    """Name the columns that are not stored as numbers."""
    return [name for name, dtype in frame.dtypes.items() if dtype.kind not in "iuf"]
