"""What the commands that choose their columns by name have in common."""

import pandas as pd

from lowfold.cli.inputs import Summary, summarise_account
from lowfold.tables import Selection, Table
from lowfold.tables.cells import looks_like_dates


def summarise_selection(table: Table, selection: Selection, predictors: list[str]) -> Summary:
    """As `summarise_input`. It warns of dates among the `predictors`, which are only labels."""
    text = [name for name in predictors if selection.recipe["columns"][name] is not None]
    summary = summarise_account(table, selection, list(selection.frame), text)
    notes = summary["notes"] + [
        f"{name!r} holds dates or times, and each was read as a category of its own. For a trend, "
        "use a column of numbers, such as days since the start."
        for name in text
        if looks_like_dates(selection.frame[name].astype("string"))
    ]
    return summary | {"notes": notes}


def numbered_labels(frame: pd.DataFrame, names: list[str]) -> list[str]:
    """Pick the identifiers that must be declared labels. Words are labels anyway, in any case."""
    return [name for name in names if pd.to_numeric(frame[name], errors="coerce").notna().any()]


def p_value(p: float) -> str:
    """Write a p-value for a sentence."""
    return "p < 0.0001" if p < 1e-4 else f"p = {p:.2g}"
