"""Decide what each column is: numbers, labels, or something to leave out of a fit."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lowfold.messages import argument, listing, slot
from lowfold.tables.cells import (
    ambiguous_labels,
    looks_like_dates,
    looks_like_durations,
    respellings,
    tidy_cells,
    without_missing_numbers,
)
from lowfold.tables.columns import extremes, joined_floats, refuse_huge
from lowfold.tables.messages import duration_notes
from lowfold.tables.names import ANNOTATION, role_by_name
from lowfold.tables.numbers import looks_numeric, parse_numbers
from lowfold.tables.schema.codes import Limits, code_limits, without_codes
from lowfold.tables.schema.counters import row_counters
from lowfold.tables.schema.serials import LEAST_DATE, holds_dates, might_hold_dates
from lowfold.tables.table import Table

MAX_LABELS = 50
DISTINCT_TEXT = "text that differs in most rows"
ROW_NAMES = ("identifier", "row number", "date", "text", DISTINCT_TEXT, ANNOTATION)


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
    codes : dict
        For each numeric column, the limits from which codes such as -999 mean a missing value.
    """

    numbers: pd.DataFrame
    labels: pd.DataFrame
    left_out: dict[str, str]
    notes: list[str]
    codes: Limits


def sort_columns(
    table: Table,
    ignore: Collection[str],
    keep: Collection[str],
    categories: Collection[str],
    max_labels: float = MAX_LABELS,
    literal: Collection[str] = (),
) -> Columns:
    """Convert each column to numbers or labels, or give a reason to leave it out.

    In the `literal` columns, -999 and its kind are numbers like any other, and NA is a label.
    """
    frame = table.as_written(name for name in categories if name not in ignore).frame
    left_out: dict[str, str] = dict.fromkeys(ignore, "named after " + argument("ignore"))
    notes: list[str] = []
    plain, timed = [], []
    parsed, labels, words = {}, {}, {}
    for name, dtype in frame.dtypes.items():
        if name in left_out:
            continue
        if name not in keep and (role := table.roles.get(name, role_by_name(name))):
            left_out[name] = role
        elif name in categories:
            words[name] = ambiguous_labels(frame, name, name in literal)
            labels[name] = tidy_cells(frame[name], words[name])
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
                timed += [name] * looks_like_durations(written)
            elif name not in keep and (reason := _too_many_labels(cells, max_labels)):
                left_out[name] = reason
            else:
                words[name] = ambiguous_labels(frame, name, name in literal)
                cells = tidy_cells(frame[name], words[name]) if words[name] else cells
                merged = respellings(cells)
                labels[name] = cells.map(merged).astype("string").fillna(cells)
                if merged:
                    pairs = listing(f"{old!r} as {new!r}" for old, new in merged.items())
                    remedy = slot("keep_apart", " categories= keeps them apart.")
                    notes.append(f"In {name!r}, read {pairs}." + remedy)
    notes += duration_notes(timed)
    notes += [
        f"In {name!r}, read {listing(map(repr, found))} as a label. If it means missing, empty it."
        for name, found in words.items()
        if found
    ]

    numbers = joined_floats(frame[plain], parsed, frame.columns)
    lowest, highest = extremes(numbers)
    refuse_huge(numbers, lowest, highest)
    roles = dict.fromkeys(row_counters(numbers).difference(keep), "row number")
    # Taking a column is slow, and of thousands few have the extremes of dates.
    for place in np.flatnonzero(lowest >= LEAST_DATE):
        name, column = numbers.columns[place], numbers.iloc[:, place]
        low, high = lowest[place], highest[place]
        if name not in keep and holds_dates(column, low, high):
            roles[name] = "date"
        elif name not in keep and name not in roles and might_hold_dates(column, low, high):
            notes.append(
                f"{name!r} was read as numbers, but a spreadsheet stores recent dates as such "
                "numbers. If they are dates, " + slot("ignore_it", "name it after ignore=") + "."
            )
    codes = code_limits(numbers, lowest, highest)
    codes = {name: codes[name] for name in codes if name not in literal and name not in roles}
    numbers, remarks = without_codes(numbers, codes, lowest, highest)
    return Columns(
        numbers.drop(columns=list(roles)),
        pd.DataFrame(labels, index=frame.index),
        left_out | roles,
        notes + remarks,
        codes,
    )


def row_name_role(column: pd.Series) -> str | None:
    """Say how a column that no model uses names its rows, if it does."""
    if role := role_by_name(column.name):
        return role
    if column.dtype.kind in "iuf":
        numbers = column.astype(float)
        if holds_dates(numbers, numbers.min(), numbers.max()):
            return "date"
        return "row number" if row_counters(numbers.to_frame()) else None
    cells = tidy_cells(column)
    if looks_like_dates(cells):
        return "date"
    if not looks_numeric(without_missing_numbers(cells)):
        return "text"
    is_padded = cells.str.fullmatch(r"\d+").all()
    return row_name_role(cells.astype(float)) if is_padded else None


def _too_many_labels(cells: pd.Series, most: float) -> str | None:
    distinct = cells.str.lower().nunique()
    if distinct > max(2, cells.count() / 2, len(cells) / 4):
        return DISTINCT_TEXT
    return f"more than {most} labels" if distinct > most else None
