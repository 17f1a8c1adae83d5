"""The account of which rows and columns of a table were used, and why the others were not."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from lowfold.messages import listing, slot
from lowfold.preprocessing.labels import known_labels
from lowfold.tables.cells import AMBIGUOUS, tidy_cells
from lowfold.tables.messages import TableError, counted
from lowfold.tables.schema.kinds import ROW_NAMES
from lowfold.tables.schema.recipes import Recipe, spelt_columns
from lowfold.tables.table import Table, worded_columns


@dataclass(frozen=True)
class Account:
    """What was made of a table's rows and columns.

    Attributes
    ----------
    carried : DataFrame
        The columns that name rows (identifiers, row numbers and dates), for the rows used.
    columns_left_out : dict
        The reason for each column that was not used.
    lines_left_out : list of int
        The rows that lack a value.
    missing : dict
        How many of those rows lack each column's value, most first.
    notes : list of str
        Readings that the user should check.
    recipe : dict
        Plain JSON data with which another file can be read in the same way.
    unseen : dict
        For each column, how many rows hold each label that the recipe lacks.
    """

    carried: pd.DataFrame
    columns_left_out: dict[str, str]
    lines_left_out: list[int]
    missing: dict[str, int]
    notes: list[str]
    recipe: Recipe
    unseen: dict[str, dict[str, int]] = field(default_factory=dict, kw_only=True)

    @property
    def lines(self) -> pd.Index:
        """The line of each row used."""
        return self.carried.index


def complete_rows(gaps: pd.DataFrame, required: bool = True) -> pd.Series:
    """Mark the rows that have no gap, or raise an error if one is `required` and there is none."""
    complete = ~gaps.any(axis=1)
    if required and not complete.any():
        worst = listing(f"{name!r} in {counted(n, 'row')}" for name, n in _count(gaps).items())
        raise TableError(
            f"No row is complete. Values are missing from {worst}."
            + slot("try_ignore", " Try ignore=.")
        )
    return complete


def tally(
    table: Table, used: pd.Series, gaps: pd.DataFrame, reasons: dict[str, str]
) -> dict[str, Any]:
    """Return the fields of an `Account` that follow from the rows used and the columns not."""
    left_out = {name: reasons[name] for name in table.frame if name in reasons}
    carried = table.frame[[name for name, reason in left_out.items() if reason in ROW_NAMES]]
    if dates := [name for name in worded_columns(carried) if left_out[name] == "date"]:
        carried = carried.assign(**{n: carried[n].mask(carried[n].isin(AMBIGUOUS)) for n in dates})
    carried = carried[used] if table.is_part else carried[used].dropna(axis=1, how="all")
    return {
        "carried": carried.convert_dtypes(),
        "columns_left_out": left_out,
        "lines_left_out": used.index[~used].tolist(),
        "missing": _count(gaps[~used]),
    }


def unseen_notes(unseen: dict[str, dict[str, int]], averaged: bool = True) -> list[str]:
    """Put an account's `unseen` labels in words."""
    fate = "Predicted as an average label:" if averaged else "Left out"
    return [
        f"{fate} {counted(sum(counts.values()), 'row')} in which {name!r} is a label that the "
        f"model never saw: {listing(map(repr, counts))}."
        for name, counts in unseen.items()
    ]


def _count(gaps: pd.DataFrame) -> dict[str, int]:
    counts = gaps.sum().sort_values(ascending=False, kind="stable")
    return {name: int(count) for name, count in counts[counts > 0].items()}


def label_counts(table: Table, account: Account) -> dict[str, np.ndarray]:
    """Count the used rows that have each of the recipe's labels."""
    counts = {}
    for name in set(spelt_columns(account.recipe)).intersection(table.frame):
        labels = account.recipe["columns"][name] or []
        cells = table.frame[name].loc[account.lines].value_counts()
        known = known_labels(tidy_cells(cells.index.to_series(), labels), labels)
        counts[name] = (
            cells.groupby(known.to_numpy()).sum().reindex(labels, fill_value=0).to_numpy(int)
        )
    return counts
