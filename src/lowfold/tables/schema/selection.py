"""Named columns of a table as a typed frame, for formulas, long tables and saved models."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import pandas as pd

from lowfold.messages import Message
from lowfold.preprocessing.labels import known_labels
from lowfold.tables.cells import tidy_cells
from lowfold.tables.columns import as_numbers, extremes
from lowfold.tables.messages import TableError
from lowfold.tables.names import find_column
from lowfold.tables.schema.account import Account, complete_rows, tally, unseen_notes
from lowfold.tables.schema.codes import without_codes
from lowfold.tables.schema.kinds import row_name_role, sort_columns
from lowfold.tables.schema.recipes import Recipe, recipe_of, spelt_columns
from lowfold.tables.table import Table

NOT_ASKED_FOR = "not in the model"


@dataclass(frozen=True)
class Selection(Account):
    """Chosen columns of a table, with an `Account` of the rest.

    Attributes
    ----------
    frame : DataFrame
        The rows used, indexed by line. Numbers are floats and labels are Python strings.
    """

    frame: pd.DataFrame


def select_columns(
    table: Table,
    names: Iterable[str],
    *,
    categories: Iterable[str] = (),
    numeric: Iterable[str] = (),
    keep: Iterable[str] = (),
) -> Selection:
    """Read the named columns, whatever they look like, in the rows that have them all.

    Parameters
    ----------
    table : Table
    names : iterable of str
        The columns. Case and spacing do not matter, and the frame has the file's spelling.
    categories : iterable of str
        Those to read as labels, as written, even if they are numbers or differ only in case.
    numeric : iterable of str
        Those that must hold numbers.
    keep : iterable of str
        Those in which -999 and its kind are numbers, and NA among labels is one of them.

    Returns
    -------
    Selection
        Its recipe has ``"columns": {name: None for numbers, or the list of labels}``.
    """
    header = list(table.frame.columns)
    names, categories, numeric, keep = (
        [find_column(name, header) for name in group]
        for group in (names, categories, numeric, keep)
    )
    others = set(header).difference(names)
    columns = sort_columns(table, others, names, categories, literal=keep)
    for name in columns.labels.columns.intersection(numeric):
        columns.numbers[name] = as_numbers(table, [name])[name]
        del columns.labels[name]
    frame = pd.concat([columns.numbers, columns.labels.astype(object)], axis=1)
    frame = frame[list(dict.fromkeys(names))]
    gaps = frame.isna()
    used = complete_rows(gaps)
    frame = frame[used]
    kinds = {name: sorted(set(frame[name])) if name in columns.labels else None for name in frame}
    return Selection(
        frame=frame,
        notes=columns.notes,
        recipe=recipe_of(frame, kinds, columns.codes),
        **tally(table, used, gaps, _reasons(table, others)),
    )


def apply_selection(
    table: Table,
    recipe: Recipe,
    *,
    optional: Collection[str] = (),
    new_labels: Collection[str] = (),
    may_be_empty: Collection[str] = (),
    keep_missing: bool = False,
    averaged: bool = False,
) -> Selection:
    """Read a new table's columns as those of an earlier one were read.

    Parameters
    ----------
    table : Table
    recipe : dict
        The recipe of a `Selection` or a `Design`.
    optional : collection of str
        Columns, such as the response, that may be absent or have gaps.
    new_labels : collection of str
        Columns, such as groups, that may hold labels that the recipe lacks. In any other
        column such a label is noted, and counts as a missing value unless it is `averaged`.
    may_be_empty : collection of str
        Columns whose gaps cost no row.
    keep_missing : bool, default=False
        Keep the rows that lack some of their numbers.
    averaged : bool, default=False
        Keep the rows that hold an unseen label, which the caller takes for an average one.

    Returns
    -------
    Selection
        Its frame has the recipe's names and spellings of labels.
    """
    kinds = recipe["columns"]
    found = _match(kinds, list(table.frame.columns), optional)
    numeric = [name for name in found if kinds[name] is None]
    numbers = as_numbers(table, [found[name] for name in numeric]).set_axis(numeric, axis=1)
    numbers, notes = without_codes(numbers, recipe.get("codes", {}), *extremes(numbers))
    spelt = set(spelt_columns(recipe)).intersection(found)
    written = table.as_written(found[name] for name in spelt).frame
    labels, unseen = {}, {}
    for name in found:
        if (fitted := kinds[name]) is None:
            continue
        cells = tidy_cells(written[found[name]], fitted)
        known = known_labels(cells, fitted, by_value=name not in spelt)
        unknown = cells[known.isna()].dropna()
        if name in new_labels:
            known = known.fillna(cells.astype(object))
        elif len(unknown) and name not in optional:
            unseen[name] = unknown.value_counts(sort=False).to_dict()
            known = known.fillna(cells.astype(object)) if averaged else known
        labels[name] = known
    frame = pd.concat([numbers, pd.DataFrame(labels, index=numbers.index)], axis=1)[list(found)]
    gaps = frame.isna().drop(columns=[*optional, *may_be_empty], errors="ignore")
    tolerated = gaps.columns.intersection(numeric)
    try:
        used = usable_rows(gaps, tolerated if keep_missing else (), required=not table.is_part)
    except TableError:
        worst = gaps.sum().idxmax()
        notes += [] if averaged else unseen_notes(unseen, averaged)
        cause = Message(" ").join(notes) or f"Values are missing, most often from {worst!r}."
        raise TableError("No row has all that the model needs. " + cause) from None
    if averaged:
        # A row that also lacks a value is not predicted at all.
        new = {name: frame[name][used & ~frame[name].isin(kinds[name])].dropna() for name in unseen}
        unseen = {name: c.value_counts(sort=False).to_dict() for name, c in new.items() if len(c)}
    others = set(table.frame.columns).difference(found.values())
    return Selection(
        frame=frame[used],
        notes=notes if table.is_sample else notes + unseen_notes(unseen, averaged),
        recipe=recipe,
        unseen=unseen,
        **tally(table, used, gaps, _reasons(table, others)),
    )


def usable_rows(gaps: pd.DataFrame, tolerated: Collection[str], required: bool = True) -> pd.Series:
    """Mark the rows whose only gaps are in some, but not all, of the `tolerated` columns."""
    if len(tolerated):
        names = list(tolerated)
        if (lacks_all := gaps[names].all(axis=1)).any():
            gaps = gaps.copy()
            gaps.loc[~lacks_all, names] = False
        else:
            gaps = gaps.drop(columns=names)
    return complete_rows(gaps, required)


def _match(wanted: Iterable[str], header: list[str], optional: Collection[str]) -> dict[str, str]:
    """Map each name of a recipe to the new file's spelling of it."""
    found = {name: name for name in set(wanted).intersection(header)}
    # A column that answers to its own name cannot also stand in for another.
    spare = [name for name in header if name not in found]
    for name in (name for name in wanted if name not in found):
        try:
            found[name] = find_column(name, spare, header=header)
            spare.remove(found[name])
        except TableError as error:
            if name not in optional:
                raise TableError(
                    "The model needs a column that the file lacks. " + str(error)
                ) from None
    return {name: found[name] for name in wanted if name in found}


def _reasons(table: Table, others: Iterable[str]) -> dict[str, str]:
    if table.is_part:
        return {name: table.roles.get(name, NOT_ASKED_FOR) for name in others}
    return {
        name: table.roles.get(name) or row_name_role(table.frame[name]) or NOT_ASKED_FOR
        for name in others
    }
