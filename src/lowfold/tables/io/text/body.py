"""What lies below a text's header but is not data: empty rows, margins, totals and remarks."""

import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator

import pandas as pd

from lowfold.tables.io.text.layout import SAMPLE_ROWS, Layout
from lowfold.tables.messages import EmptyFile, TableError, counted
from lowfold.tables.names import column_names, role_by_name
from lowfold.tables.numbers import is_number_like
from lowfold.tables.table import without_empty_rows, worded_columns

SUMMARY_LABEL = "(?i)[ :]*(?:(?:grand )?totals?|sum|mean|average)[ :]*"
# The rows in which to look for numbers such as 007.
PADDED_ROWS = 20


class Body:
    """The rows below a header, which may come in several pieces.

    `with_totals` says that a last row called "Total" is one of them.

    Attributes
    ----------
    names : list of str
    identifiers : set of int
        The positions of the columns that must keep their leading zeros and all their digits.
    footer_lines : list of int
    margins : list of str
        Columns without a name or a value. These two are known once `trimmed` has ended.
    """

    def __init__(self, layout: Layout, with_totals: bool) -> None:
        self._layout, self._with_totals = layout, with_totals
        self.names = column_names(layout.header)
        self.identifiers = {place for place, name in enumerate(self.names) if role_by_name(name)}
        for row in layout.sample[:PADDED_ROWS]:
            self.identifiers |= {
                place
                for place, cell in enumerate(row[: len(self.names)])
                if cell[:1] == "0" and len(cell) > 1 and cell.isdigit()
            }
        self.footer_lines: list[int] = []
        cells = zip(self.names, layout.header, strict=True)
        self.margins = [name for name, cell in cells if not cell.strip()]
        self._first_short: dict[int, int] = {}

    def trimmed(
        self, pieces: Iterable[tuple[pd.DataFrame, dict[int, int]]]
    ) -> Iterator[pd.DataFrame]:
        """Name the columns of what `read_rows` gives, and leave out empty rows and the footer."""
        # The footer may straddle the last two pieces.
        held: deque[tuple[pd.DataFrame, dict[int, int]]] = deque()
        earlier: set[tuple[str, str]] = set()
        for frame, short in pieces:
            frame = without_empty_rows(frame.set_axis(self.names, axis=1))
            if not frame.empty:
                held.append((frame, short))
            if len(held) > 2:
                earlier |= _summary_labels(held[0][0])
                yield self._noted(*held.popleft())
        last: list[pd.DataFrame] = []
        while held:
            frame, short = held.pop()
            if not last:
                labels = earlier.union(*(_summary_labels(other) for other, _ in held))
                footer = _footer_lines(frame, labels, self._with_totals)
                self.footer_lines[:0] = footer
                frame = frame.drop(index=footer) if footer else frame
            if not frame.empty:
                last.insert(0, self._noted(frame, short))
        if not last:
            line = self._layout.header_line
            raise EmptyFile(f"There are no values below the header on line {line}.")
        self._refuse_short_rows()
        yield from last

    def _noted(self, frame: pd.DataFrame, short: dict[int, int]) -> pd.DataFrame:
        self.margins = [name for name in self.margins if frame[name].isna().all()]
        for line, count in short.items():
            if line < self._first_short.get(count, line + 1) and line in frame.index:
                self._first_short[count] = line
        return frame

    def _refuse_short_rows(self) -> None:
        width = max(place for place, name in enumerate(self.names, 1) if name not in self.margins)
        if short := [(line, count) for count, line in self._first_short.items() if count < width]:
            line, count = min(short)
            raise TableError(
                f"Line {line} has {counted(count, 'cell')}, but the header on line "
                f"{self._layout.header_line} has {width}, and nothing shows which are missing. Add "
                f"a {self._layout.delimiter!r} for each empty cell, or remove the line."
            )


def _summary_labels(frame: pd.DataFrame) -> set[tuple[str, str]]:
    return {
        (name, label)
        for name in worded_columns(frame)
        for label in frame[name][frame[name].str.fullmatch(SUMMARY_LABEL, na=False)].unique()
    }


def _is_unlike_data(frame: pd.DataFrame, line: int) -> bool:
    """Say whether a row has gaps or only outsize numbers, as a total that is out of date may."""
    row, others = frame.loc[line], frame.loc[: line - 1].tail(SAMPLE_ROWS)
    numbers = others.drop(columns=worded_columns(frame))
    has_gaps = (row.isna() & others.notna().all()).any()
    return bool(has_gaps or (row[numbers.columns] > 2 * numbers.abs().max()).all())


def _footer_lines(
    frame: pd.DataFrame, earlier: Collection[tuple[str, str]], with_totals: bool
) -> list[int]:
    """Find the last rows that hold a lone remark, or start with "Total" and are unlike data."""
    footer: list[int] = []
    for line in frame.index[::-1]:
        cells = frame.loc[line].dropna()
        name, first = cells.index[0], cells.iloc[0]
        if not isinstance(first, str) or is_number_like(first):
            break
        remark = len(cells) == 1 and frame.shape[1] > 2
        is_total = re.fullmatch(SUMMARY_LABEL, first) and _is_unlike_data(frame, line)
        if not (remark or (is_total and not with_totals)):
            break
        # A label that other rows share, such as "average", belongs to the data.
        if (name, first) in earlier or (frame[name] == first).sum() > 1:
            break
        footer.insert(0, int(line))
    return footer
