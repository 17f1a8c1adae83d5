"""Long tables, in which several rows make one unit: what a unit's rows share, and joins by unit."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from lowfold.preprocessing.labels import known_labels
from lowfold.tables.cells import ambiguous_labels, tidy_cells
from lowfold.tables.messages import TableError
from lowfold.tables.names import find_column
from lowfold.tables.table import Table


def varying_columns(table: Table, units: list[str], names: list[str]) -> list[str]:
    """Return those of `names` that take several values within some unit of a long table."""
    frame = table.frame
    cells = pd.DataFrame(
        {n: frame[n] if frame[n].dtype.kind in "iuf" else _folded(frame[n]) for n in names},
        frame.index,
    )
    most = cells.groupby([_unit_names(table, name) for name in units]).nunique().max()
    return [name for name in names if most[name] > 1]


def fill_units(table: Table, units: list[str], names: list[str]) -> tuple[Table, list[str]]:
    """Copy a value into its unit's empty cells, in those of `names` that vary within no unit.

    Returns the table, and the columns that gained a value.
    """
    frame, filled = table.frame, {}
    gaps = {
        n: (frame[n] if frame[n].dtype.kind in "iuf" else tidy_cells(frame[n])).isna()
        for n in names
    }
    if not (patchy := [name for name in names if gaps[name].any()]):
        return table, []
    owners = [_unit_names(table, name) for name in units]
    varying = varying_columns(table, units, patchy)
    for name in (name for name in patchy if name not in varying):
        firsts = frame[name].mask(gaps[name]).groupby(owners).transform("first")
        if (gains := gaps[name] & firsts.notna()).any():
            filled[name] = frame[name].mask(gains, firsts)
    if filled:
        frame = frame.copy()
        frame[list(filled)] = pd.DataFrame(filled)
    return replace(table, frame=frame), list(filled)


def join_units(table: Table, units: list[str], second: Table, path: Path) -> Table:
    """Give each row of a long table the columns that `second` has for its unit, or gaps."""
    try:
        keys = [find_column(name, list(second.frame)) for name in units]
    except TableError as error:
        raise TableError(f"{path} must name the units too. " + str(error)) from None
    frame = second.frame.dropna(subset=keys)
    theirs = pd.MultiIndex.from_arrays([_unit_names(second, name)[frame.index] for name in keys])
    if theirs.has_duplicates:
        line = frame.index[theirs.duplicated()][0]
        raise TableError(f"Line {line} of {path} repeats a unit. Keep one row for each.")
    frame = frame.drop(columns=keys)
    if len(both := frame.columns.intersection(table.frame.columns)):
        raise TableError(f"Both files have a column {both[0]!r}. Rename or remove one.")
    ours = [
        known_labels(cells := _unit_names(table, name), list(labels)).fillna(cells.astype(object))
        for name, labels in zip(units, theirs.levels, strict=True)
    ]
    positions = theirs.get_indexer(pd.MultiIndex.from_arrays(ours))
    if (positions < 0).all():
        raise TableError(f"{path} has none of the units. Spell {units[0]!r} alike in both files.")
    matched = frame.reset_index(drop=True).reindex(positions).set_axis(table.frame.index)
    joined = pd.concat([table.frame, matched], axis=1)
    return replace(table, frame=joined, decimal=table.decimal or second.decimal)


def _unit_names(table: Table, name: str) -> pd.Series:
    frame = table.as_written([name]).frame
    return tidy_cells(frame[name], ambiguous_labels(frame, name)).str.casefold()


def _folded(column: pd.Series) -> pd.Series:
    return tidy_cells(column).str.casefold()
