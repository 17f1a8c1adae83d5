"""Decide what each column is: numbers, labels, or something to leave out of a fit."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lowfold.tables.cells import looks_like_dates, respellings, tidy_cells, without_missing_numbers
from lowfold.tables.messages import TableError, listing
from lowfold.tables.names import role_by_name
from lowfold.tables.numbers import looks_numeric, parse_numbers
from lowfold.tables.reading import Table

MAX_LABELS = 50
MISSING_CODES = (-99, -999, -9999)
DISTINCT_TEXT = "text that differs in most rows"
ROW_NAMES = ("identifier", "row number", "date", DISTINCT_TEXT)


@dataclass(frozen=True)
class Columns:
    """A table's columns, sorted by kind.

    Attributes
    ----------
    numbers, labels : DataFrame
        Floats and text, indexed by line, with missing cells as NaN.
    left_out : dict
        The reason for leaving out each other column.
    notes : list of str
        Readings that the user should check.
    """

    numbers: pd.DataFrame
    labels: pd.DataFrame
    left_out: dict[str, str]
    notes: list[str]


def sort_columns(
    table: Table,
    ignore: Collection[str],
    keep: Collection[str],
    categories: Collection[str],
) -> Columns:
    """Convert each column to numbers or labels, or give a reason to leave it out."""
    frame = table.frame
    left_out = dict.fromkeys(ignore, "named after --ignore")
    plain, notes = [], []
    parsed, labels = {}, {}
    for name, dtype in frame.dtypes.items():
        if name in left_out:
            continue
        if name not in keep and (role := role_by_name(name)):
            left_out[name] = role
        elif name in categories:
            labels[name] = tidy_cells(frame[name])
        elif dtype.kind in "iuf":
            plain.append(name)
        else:
            cells = tidy_cells(frame[name])
            written = without_missing_numbers(cells)
            dates = looks_like_dates(cells)
            if dates and name not in keep:
                left_out[name] = "date"
            elif not dates and looks_numeric(written):
                parsed[name] = parse_numbers(written, table.decimal)
            elif name not in keep and (reason := _too_many_labels(cells)):
                left_out[name] = reason
            else:
                merged = respellings(cells)
                labels[name] = cells.map(merged).astype("string").fillna(cells)
                if merged:
                    pairs = listing(f"{old!r} as {new!r}" for old, new in merged.items())
                    notes.append(f"In {name!r}, read {pairs}. --categories keeps them apart.")

    # One block of floats, so that thousands of columns cost no more than a few.
    values = np.column_stack([frame[plain].to_numpy(dtype=float), *parsed.values()])
    numbers = pd.DataFrame(values, index=frame.index, columns=[*plain, *parsed])
    _refuse_infinity(numbers)
    counters = [name for name in _row_numbers(numbers) if name not in keep]
    left_out |= dict.fromkeys(counters, "row number")
    notes += _missing_codes(numbers)
    return Columns(
        numbers.drop(columns=counters), pd.DataFrame(labels, index=frame.index), left_out, notes
    )


def _too_many_labels(cells: pd.Series) -> str | None:
    distinct = cells.str.lower().nunique()
    if distinct > max(2, cells.count() / 2, len(cells) / 4):
        return DISTINCT_TEXT
    return f"more than {MAX_LABELS} labels" if distinct > MAX_LABELS else None


def _refuse_infinity(numbers: pd.DataFrame) -> None:
    for row, column in np.argwhere(np.isinf(numbers.to_numpy()))[:1]:
        raise TableError(
            f"Line {numbers.index[row]}, column {numbers.columns[column]!r}: the value is "
            "infinite. Correct or empty the cell."
        )


def _row_numbers(numbers: pd.DataFrame) -> pd.Index:
    """Find the columns that count the rows, even if the rows were sorted afterwards."""
    span = numbers.max() - numbers.min()
    candidates = numbers.loc[:, (span == len(numbers) - 1) & numbers.min().isin([0, 1])]
    return candidates.columns[(np.diff(np.sort(candidates, axis=0), axis=0) == 1).all(axis=0)]


def _missing_codes(numbers: pd.DataFrame) -> list[str]:
    """Point out -999 and its kind where they are a column's only negative value."""
    lowest = numbers.min()
    return [
        f"{name!r} holds {code:g}, which was read as a number. If it means missing, empty it."
        for name, code in lowest[lowest.isin(MISSING_CODES)].items()
        if not numbers[name].between(code, 0, inclusive="neither").any()
    ]
