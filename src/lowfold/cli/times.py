"""Read a column of times, which only have to sort in the right order."""

import warnings

import pandas as pd

from lowfold.tables import Table, TableError
from lowfold.tables.cells import tidy_cells
from lowfold.tables.columns import as_numbers
from lowfold.tables.numbers import looks_numeric

# 1970Q1, 2001M01, 2020-W02 or 2020年01月01日; and 01/2001 or Q1 1970.
_YEAR_FIRST = r"^(?P<year>\d{4})\D{1,3}(?P<part>\d\d?)(?:\D(?P<day>\d\d?))?\D?$"
_YEAR_LAST = r"^[A-Z]?(?P<part>\d\d?)\D(?P<year>\d{4})$"


def read_times(table: Table, name: str, *, strict: bool) -> pd.Series:
    """A column's times. A cell that is none is empty or, if `strict` or most are none, an error."""
    column = table.frame[name]
    if column.dtype.kind in "iuf" or looks_numeric(cells := tidy_cells(column)):
        return as_numbers(table, [name])[name]
    times = max(_dates(cells), _periods(cells), key=pd.Series.count)
    unread = times.isna() & cells.notna()
    if unread.sum() > (0 if strict else times.count()):
        line = unread.idxmax()
        raise TableError(
            f"Line {line}, column {name!r}: {cells[line]!r} is not a time that can be put in "
            "order. Write the times as numbers, or as dates such as 2024-12-31."
        )
    return times.rename(name)


def _dates(cells: pd.Series) -> pd.Series:
    def read(cells: pd.Series, dayfirst: bool, form: str | None = None) -> pd.Series:
        return pd.to_datetime(cells, dayfirst=dayfirst, format=form, utc=True, errors="coerce")

    with warnings.catch_warnings(action="ignore"):  # of a format that the first cell leaves open
        readings = {dayfirst: read(cells, dayfirst) for dayfirst in (False, True)}
        # If day and month can be swapped, the right way puts more of the rows in order.
        dayfirst, times = max(
            readings.items(),
            key=lambda pair: (pair[1].count(), (pair[1].diff().dt.days >= 0).sum()),
        )
        if (others := times.isna() & cells.notna()).any():  # such as a few with a time of day
            times = times.fillna(read(cells[others], dayfirst, "mixed"))
    return times.dt.tz_localize(None)


def _periods(cells: pd.Series) -> pd.Series:
    parts = cells.str.extract(_YEAR_FIRST).fillna(cells.str.extract(_YEAR_LAST)).astype(float)
    return parts["year"] * 10_000 + parts["part"] * 100 + parts["day"].fillna(0)
