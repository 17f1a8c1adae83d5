"""Join a sample sheet, which describes the rows of another table, by the samples' names."""

from dataclasses import replace
from itertools import chain
from pathlib import Path

import pandas as pd

from lowfold.messages import listing, slot
from lowfold.preprocessing.labels import known_labels
from lowfold.tables.cells import tidy_cells
from lowfold.tables.messages import TableError, counted
from lowfold.tables.names import role_by_name
from lowfold.tables.schema.kinds import row_name_role
from lowfold.tables.table import Table, worded_columns

FROM_SHEET = "from the table of samples"


def join_samples(table: Table, sheet: Table, path: Path) -> Table:
    """Give each row the sheet's columns, and leave out, by name, the rows that the sheet lacks.

    Those columns are used only where they are asked for: a batch or an outcome that became a
    predictor unasked would flatter every score.
    """
    ours = _naming_column(table, sheet)
    names = tidy_cells(table.as_written([ours]).frame[ours])
    _refuse_repeats(names, "FILE")
    key, matches = _matching_column(names, sheet, path)
    _refuse_repeats(matches, str(path))
    added = sheet.frame.drop(columns=key)
    if len(both := added.columns.intersection(table.frame.columns)):
        raise TableError(f"Both files have a column {both[0]!r}. Rename or remove one.")
    if None not in (table.decimal, sheet.decimal) and table.decimal != sheet.decimal:
        added = _with_mark(added, str(sheet.decimal), str(table.decimal))
    is_matched = names.isin(matches.dropna())
    lines = pd.Series(matches.index, matches).loc[names[is_matched]]
    kept = table.frame[is_matched]
    frame = pd.concat([kept, added.loc[lines].set_axis(kept.index)], axis=1)

    notes = [f"Matched {counted(len(kept), 'sample')} by name to {key!r} in {path}."]
    if len(lost := names[~is_matched].fillna("(no name)")):
        notes.append(f"Left out {counted(len(lost), 'sample')} that {path} lacks: {listing(lost)}.")
    if len(spare := tidy_cells(sheet.frame[key])[matches.isna()].dropna()):
        notes.append(f"{path} has {counted(len(spare), 'sample')} with no data: {listing(spare)}.")
    roles = {
        name: sheet.roles.get(name) or role_by_name(name) or FROM_SHEET for name in added.columns
    }

    def spellings(wanted: list[str]) -> dict[str, pd.Series]:
        theirs = [name for name in wanted if name in added]
        own = [name for name in wanted if name not in added]
        written = sheet.as_written(theirs).frame.loc[lines, theirs].set_axis(kept.index)
        return dict(table.as_written(own).frame[own].items()) | dict(written.items())

    return replace(
        table,
        spellings=spellings,
        frame=frame,
        decimal=table.decimal or sheet.decimal,
        roles=table.roles | roles | {ours: "identifier"},
        notes=[*table.notes, *notes, *(f"{path}: " + note for note in sheet.notes)],
    )


def _naming_column(table: Table, sheet: Table) -> str:
    """Choose an identifier, or else a column that both tables have, or else the first of text."""
    frame = table.frame
    shared = [name for name in frame if name in sheet.frame]
    named = [
        name for name in frame if (table.roles.get(name) or role_by_name(name)) == "identifier"
    ]
    worded = (name for name in frame if row_name_role(frame[name]) == "text")
    for name in chain(sorted(named, key=lambda name: name not in shared)[:1], shared, worded):
        return name
    raise TableError(
        slot("sample_sheet", "The sample sheet")
        + " is matched by name, but no column of "
        + slot("main_table", "the table")
        + " names its rows."
    )


def _matching_column(names: pd.Series, sheet: Table, path: Path) -> tuple[str, pd.Series]:
    """Find the sheet's column that holds the most names, and respell its cells as those."""
    known = list(names.dropna())
    columns = sheet.as_written(sheet.frame).frame.items()
    found = {key: known_labels(tidy_cells(column), known) for key, column in columns}
    counts = {key: matches.nunique() for key, matches in found.items()}
    if not (most := max(counts.values())):
        raise TableError(
            f"No column of {path} holds the samples' names, such as "
            f"{listing(map(repr, known[:3]))}. Spell them alike in both files."
        )
    best = [key for key in found if counts[key] == most]
    # A count of the sheet's rows matches samples that are named 1, 2, 3 just as well.
    best = [key for key in best if key == names.name or "sample" in key.casefold()] or best
    if rivals := [key for key in best if not found[key].equals(found[best[0]])]:
        raise TableError(
            f"In {path}, both {best[0]!r} and {rivals[0]!r} could hold the samples' names. Call "
            f"only the right one {names.name!r}."
        )
    return best[0], found[best[0]]


def _refuse_repeats(names: pd.Series, source: str) -> None:
    if len(repeats := names[names.duplicated(keep=False) & names.notna()]):
        places = repeats.index[repeats == repeats.iloc[0]]
        raise TableError(
            f"The sample {repeats.iloc[0]!r} occurs more than once in {source}, at "
            f"{listing(places)}, so it cannot be matched. Give each sample its own name."
        )


def _with_mark(frame: pd.DataFrame, theirs: str, ours: str) -> pd.DataFrame:
    """Exchange the two marks in numbers that are held as text, since a table has only one."""
    exchange = str.maketrans(theirs + ours, ours + theirs)
    spelt = (name for name in worded_columns(frame) if row_name_role(frame[name]) is None)
    return frame.assign(**{name: frame[name].str.translate(exchange) for name in spelt})
