"""Read a command's file, and account for every row and column of it."""

from argparse import Namespace
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from lowfold.cli.capacity import input_files, require_room, surely_read_whole
from lowfold.cli.unformatted import Respelling, respelling
from lowfold.cli.wording import DECIMAL_MARKS, as_option
from lowfold.messages import reworded
from lowfold.tables import Design, Table, TableError, read_table
from lowfold.tables.io import WORKBOOK_SUFFIXES, format_of, read_folder, transposed_table
from lowfold.tables.messages import TOTALS_REMEDY, listing
from lowfold.tables.schema import Account, join_samples

Summary = dict[str, Any]


AHEAD_BYTES = 2**22


def read_ahead(options: Namespace) -> None:
    """Start parsing a long text, which needs little of the GIL, while the libraries load."""
    path = options.file
    # The other formats' readers import libraries of their own, and an array may not be a table.
    is_text = path.suffix.lower() in (".csv", ".tsv", ".txt", ".gz")
    if is_text and surely_read_whole(options) and path.stat().st_size > AHEAD_BYTES:
        pool = ThreadPoolExecutor(1)
        options.table = pool.submit(_read, options, None).result
        pool.shutdown(wait=False)
        import_module("matplotlib.figure")


def read_input(options: Namespace, path: Path | None = None) -> Table:
    """Read FILE, or a second table at `path`, as the reading options ask.

    Of a FILE that is streamed, this gives the sample.
    """
    if path is not None:
        return _read(options, path)
    table = options.table() if options.table else _read(options, None)
    if options.samples:
        try:
            sheet = _read(options, options.samples)
        except TableError as error:
            raise TableError(f"--samples {options.samples}: " + str(error)) from None
        table = join_samples(table, sheet, options.samples)
    return as_fitted(options, table)(table)


def as_fitted(options: Namespace, table: Table) -> Respelling:
    """Find what must change in FILE's table for the saved model, if there is one, to read it."""
    if "model" not in options:
        return Respelling()
    return respelling(table, options.model, format_of(options.file) in WORKBOOK_SUFFIXES)


def _read(options: Namespace, path: Path | None) -> Table:
    of_file = {"sheet": options.sheet, "array": options.array, "transpose": options.transpose}
    chosen = of_file if path is None else {}
    decimal = DECIMAL_MARKS.get(options.decimal)
    path = path or options.file
    files, others = input_files(options, path)
    require_room(path, files, "It must be read whole here, so use fewer rows.")
    if not path.is_dir():
        return read_table(
            path, options.encoding, decimal, with_totals=options.with_totals, **chosen
        )
    options.passed_over = [*options.passed_over, *others]
    table = read_folder(files, options.encoding, decimal, options.with_totals)
    return transposed_table(table, options.with_totals) if chosen.get("transpose") else table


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
