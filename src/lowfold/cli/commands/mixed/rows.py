"""The columns that a formula and its weights take from a file, and the lines of their rows."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import pandas as pd

from lowfold.cli.arguments import Options
from lowfold.cli.inputs import numbered_labels
from lowfold.messages import reworded
from lowfold.tables import Selection, Table, select_columns
from lowfold.tables.messages import counted
from lowfold.tables.names import find_column
from lowfold.variational import formula_columns, rename_formula_columns

TRUTHS = {"true", "false"}


def respelt(formula: str, header: list[str]) -> str:
    """Spell the formula's columns as the header does, and point out missing backquotes."""
    try:
        return rename_formula_columns(formula, lambda name: find_column(name, header))
    except ValueError as error:
        bare = re.sub("`.*?`", "", formula).casefold()
        odd = [
            name for name in header if re.search(r"\w.*[^\w.]", name) and name.casefold() in bare
        ]
        if not odd:
            raise
        name = max(odd, key=len)
        raise ValueError(f"Put the column {name!r} in backquotes: `{name}`.\n{error}") from None


def select(table: Table, formula: str, weights: str | None, options: Options) -> Selection:
    """Read the rows that have all the formula's columns, and a weight other than 0."""
    roles = formula_columns(formula)
    if not roles.response:
        raise ValueError("Name a column before the ~, as in 'y ~ x + (1 | group)'.")
    if twice := set(roles.response).intersection(roles.labels):
        raise ValueError(f"{min(twice)!r} is the response, so it cannot also name the groups.")
    names = [*roles.response, *roles.predictors, *roles.labels, *filter(None, [weights])]
    categories = [*options.categories, *numbered_labels(table.frame, roles.labels)]
    selection = select_columns(table, names, categories=categories, keep=options.keep)
    if weights is None:
        return selection
    if selection.recipe["columns"][weights] is not None:
        raise ValueError(f"--weights needs numbers, but {weights!r} is read as labels.")
    zeros = selection.frame.index[selection.frame[weights] == 0]
    if len(zeros) in (0, len(selection.frame)):
        return selection
    # Chosen again, so that the recipe holds no label that occurs only in rows that the fit drops.
    frame = table.frame.copy()
    frame[weights] = frame[weights].mask(frame.index.isin(zeros))
    table = replace(table, frame=frame)
    selection = select_columns(table, names, categories=categories, keep=options.keep)
    selection.notes.append(
        f"A weight of 0 counts as missing, and {weights!r} is 0 in {counted(len(zeros), 'row')}."
    )
    return selection


def typed(selection: Selection, formula: str) -> pd.DataFrame:
    """Restore integers and booleans, for ``factor(x)[T.2]`` and for ``I(ill == TRUE)``."""
    numbers = selection.frame.select_dtypes(float)
    whole = ((numbers % 1 == 0) & (numbers.abs() < 2**31)).all()
    frame = selection.frame.astype(dict.fromkeys(numbers.columns[whole], int))
    for name in formula_columns(formula).predictors:
        if {label.lower() for label in selection.recipe["columns"][name] or ()} == TRUTHS:
            is_known = frame[name].str.lower().isin(TRUTHS).all()
            frame[name] = frame[name].str.lower() == "true" if is_known else frame[name]
    return frame


@contextmanager
def rows_as_lines(lines: pd.Index) -> Iterator[None]:
    """Restate an error's positions among the rows as `lines`."""
    try:
        yield
    except ValueError as error:
        message = reworded(
            str(error),
            at_row=lambda position: f"on line {lines[position]}",
            row=lambda position: f"line {lines[position]}",
        )
        raise ValueError(message) from error
