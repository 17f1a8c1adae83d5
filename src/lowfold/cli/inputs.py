"""Account for every row and column of a command's file, and put results beside its rows."""

from collections import defaultdict
from typing import Any

import pandas as pd

from lowfold.cli.wording import as_option
from lowfold.messages import listing, reworded
from lowfold.tables import Design, Selection, Table
from lowfold.tables.cells import looks_like_dates
from lowfold.tables.messages import TOTALS_REMEDY
from lowfold.tables.schema import Account

Summary = dict[str, Any]


def summarise_input(table: Table, design: Design) -> Summary:
    """Account for every row and column of the file, under the keys that all commands share."""
    features = design.features
    used, text = features["variable"], features.loc[features["label"] != "", "variable"]
    return summarise_account(table, design, used.unique().tolist(), text.unique().tolist())


def summarise_account(table: Table, account: Account, used: list[str], text: list[str]) -> Summary:
    """As `summarise_input`, given the columns used and those of them read as categories."""
    return {
        "header_line": table.header_line,
        "rows_used": len(account.lines),
        "lines_left_out": account.lines_left_out,
        "missing_values": account.missing,
        "footer_lines": table.footer_lines,
        "columns_used": used,
        "columns_left_out": account.columns_left_out,
        "text_columns": text,
        "notes": [*table.notes, *account.notes],
    }


def describe_input(account: Summary, *, remedies: bool) -> list[str]:
    """Say how a file was read, and with `remedies` how ``--keep`` and ``--ignore`` change that."""
    n_used, dropped = account["rows_used"], account["lines_left_out"]
    lines, n_dropped = [], len(dropped)
    if streamed := account.get("streamed"):
        n_dropped = streamed["rows"] - n_used
        lines.append(
            f"Streamed the table in parts. A random sample of {streamed['rows_sampled']:,} rows "
            f"settled how to read the columns, and gave {streamed['from_sample']}. All else uses "
            "every row."
        )
    if account["header_line"] > 1:
        lines.append(f"Took line {account['header_line']} as the header.")
    if account["text_columns"]:
        lines.append(f"Read as categories: {listing(account['text_columns'], 12)}.")
    by_reason = defaultdict(list)
    for name, reason in account["columns_left_out"].items():
        by_reason[reason].append(name)
    lines += [f"Left out ({why}): {listing(names, 12)}." for why, names in by_reason.items()]
    if by_reason and remedies:
        lines.append("  To use such a column after all, name it after --keep.")
    if account["footer_lines"]:
        lines.append(f"Left out as totals or remarks: {_lines(account['footer_lines'])}.")
        lines.append("  " + reworded(TOTALS_REMEDY, argument=as_option))
    if dropped:
        gaps = listing(f"{name} ({count:,})" for name, count in account["missing_values"].items())
        remedy = " To keep the rows, --ignore such a column." if remedies else ""
        if remedies and not set(account["text_columns"]).isdisjoint(account["missing_values"]):
            remedy += " If NA is one of its labels, --keep it."
        lines += [
            f"Left out {n_dropped:,} of {n_used + n_dropped:,} rows for missing values: "
            f"{_lines(dropped, n_dropped)}.",
            f"  Missing from {gaps}.{remedy}",
        ]
    return lines + account["notes"]


def beside_input(theirs: pd.DataFrame, results: dict[str, Any]) -> pd.DataFrame:
    """Make a table of each row's line, the user's own columns, and results for those rows.

    `theirs` is indexed by line. If a name clashes, lowfold's columns take the prefix ``lowfold_``.
    """
    ours = pd.DataFrame({"line": theirs.index, **results}, index=theirs.index)
    while ours.columns.isin(theirs.columns).any():
        ours = ours.add_prefix("lowfold_")
    return pd.concat([ours.iloc[:, :1], theirs, ours.iloc[:, 1:]], axis=1)


def numbered(prefix: str, rows: Any) -> dict[str, Any]:
    """Name the rows of an array ``prefix_1``, ``prefix_2`` and so on."""
    return {f"{prefix}_{number}": row for number, row in enumerate(rows, start=1)}


def _lines(numbers: list[Any], total: int | None = None) -> str:
    return f"{'line' if len(numbers) == 1 else 'lines'} {listing(numbers, total=total)}"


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
