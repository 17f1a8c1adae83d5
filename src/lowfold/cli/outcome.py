"""What a command found, and the one place that writes and prints it."""

import json
import math
import os
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lowfold.cli.arguments import MODEL, REPORT, Options
from lowfold.cli.figures import PATTERN, Chart, remove_stale, render, render_png
from lowfold.cli.inputs import Summary, describe_input
from lowfold.cli.saved import Record, metadata_of
from lowfold.cli.wording import in_command_terms
from lowfold.messages import listing
from lowfold.report import Excerpt, Section, page
from lowfold.storage import archive_bytes
from lowfold.tables import csv_bytes, write_files
from lowfold.tables.messages import counted

__all__ = ["Chart", "Outcome", "deliver", "prepare_folder"]


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """All that a command has to say. Every string is plain text, and is escaped where need be.

    Attributes
    ----------
    title : str
        The report's heading, such as "What predicts strength".
    headline : str
        The result in one line, shown under the title.
    summary : dict
        The findings as data, for ``--json``.
    account : dict
        How the file was read, with the keys of `lowfold.cli.inputs.summarise_input`.
    findings, certainty : list of str
        What was found and how sure it is, in plain words, for the terminal. Lines that start with
        two spaces are the items of a list. Without a `lead`, the report shows them too.
    lead : list of str
        The finding in sentences, which open the report.
    sections : list of Section
        The report's body. Their blocks are strings, `Excerpt` tables and `Chart` figures.
    method : list of str
        How it was done, which follows the account of the file at the report's end.
    tables : dict
        The CSV files by name, such as ``scores.csv``. Their indexes are not written. A streamed
        table is a list of the files that hold its pieces.
    excerpts, charts : list of Excerpt, list of Chart
        Tables and figures that need no section of their own.
    images : dict
        Figures that the report does not show, by the name of their PNG file.
    model : estimator, optional
        Saved as ``model.lowfold``.
    record : Record, optional
        Saved with the model, for the command's ``apply``.
    """

    title: str
    headline: str
    summary: Summary
    account: Summary
    findings: list[str]
    certainty: list[str] = field(default_factory=list)
    lead: list[str] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    method: list[str] = field(default_factory=list)
    tables: Mapping[str, pd.DataFrame | list[Path]]
    excerpts: list[Excerpt] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    images: Mapping[str, Any] = field(default_factory=dict)
    model: Any = None
    record: Record | None = None


def prepare_folder(options: Options, names: Iterable[str] = (MODEL, REPORT)) -> None:
    """Make ``--out``, or say why files of these names cannot be written there.

    `deliver` checks this too. A command calls it so as to fail before a long fit, not after it.
    Every option that is a `Path` to a file counts as an input. The figures' names are not known
    so early, so all that could be one are checked.
    """
    folder = options.out
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"--out names a folder, but {folder} is a file.")
    inputs = [path for path in vars(options).values() if isinstance(path, Path) and path.is_file()]
    for path in [*(folder / name for name in names), *folder.glob(PATTERN)]:
        if path.is_dir():
            raise ValueError(f"{path} is a folder, so it cannot be written. Choose another --out.")
        if path.exists() and any(map(path.samefile, inputs)):
            raise ValueError(f"Writing {path} would overwrite the input. Choose another --out.")
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise ValueError(f"{folder} is not writable. Choose another --out.")


def deliver(outcome: Outcome, options: Options, passed_over: list[str]) -> None:
    """Write all the files or none of them, and print the summary."""
    notes = [in_command_terms(note, options) for note in outcome.account["notes"]]
    if passed_over:
        notes.append(f"Passed over files that are not CSV or Parquet: {listing(passed_over)}.")
    left_out = outcome.account["columns_left_out"]
    reasons = {name: in_command_terms(why, options) for name, why in left_out.items()}
    worded = {"notes": notes, "columns_left_out": reasons}
    outcome = replace(outcome, account=outcome.account | worded)
    # Arrow formats the tables without the GIL, which drawing holds.
    with ThreadPoolExecutor(1) as pool:
        formatted = pool.map(_formatted, outcome.tables.values())
        figures: dict[str, bytes] = {}
        sections = [_drawn(section, figures) for section in _sections(outcome)]
        figures |= {name: render_png(figure) for name, figure in outcome.images.items()}
        files = dict(zip(outcome.tables, formatted, strict=True)) | figures
    if outcome.record is not None:
        metadata = _plain(metadata_of(options.command, outcome.record))
        files[MODEL] = archive_bytes(outcome.model, metadata)
    reading = _reading(outcome.account, options)
    files[REPORT] = _report(outcome, sections, reading, list(files), options)
    prepare_folder(options, files)
    write_files(options.out, files)
    remove_stale(options.out, files)

    outputs = [str(options.out / name) for name in files]
    if options.json:
        summary = {"file": str(options.file), **outcome.summary, **outcome.account}
        print(json.dumps(_plain({**summary, "outputs": outputs}), indent=2))
    else:
        names = dict.fromkeys(PATTERN if Path(name).match(PATTERN) else name for name in files)
        wrote = f"Wrote {listing((str(options.out / name) for name in names), 12)}"
        parts = [reading, outcome.findings, outcome.certainty, [wrote]]
        print("\n\n".join("\n".join(lines) for lines in parts if lines))


def _formatted(table: pd.DataFrame | list[Path]) -> bytes | list[Path]:
    return table if isinstance(table, list) else csv_bytes(table)


def _reading(account: Summary, options: Options) -> list[str]:
    rows = counted(account["rows_used"], "row")
    columns = counted(len(account["columns_used"]), "column")
    details = describe_input(account, remedies="ignore" in options)
    return [f"Used {rows} and {columns} of {options.file}.", *details]


def _sections(outcome: Outcome) -> list[Section]:
    return [
        *outcome.sections,
        Section("Results", [*outcome.charts, *outcome.excerpts]),
        Section("How sure it is", [] if outcome.lead else outcome.certainty),
    ]


def _drawn(section: Section, files: dict[str, bytes]) -> Section:
    blocks = [render(item, files) if isinstance(item, Chart) else item for item in section.blocks]
    return replace(section, blocks=blocks)


def _report(
    outcome: Outcome,
    sections: list[Section],
    reading: list[str],
    names: list[str],
    options: Options,
) -> bytes:
    appendix = [
        Section("How the file was read", reading),
        Section("Method", outcome.method),
        Section("Files beside this report", [f"  {name}" for name in names]),
    ]
    source = f"lowfold {options.command} · {options.file.name}"
    lead = outcome.lead or [line for line in outcome.findings if line != f"{outcome.headline}."]
    return page(outcome.title, outcome.headline, source, sections, lead=lead, appendix=appendix)


def _plain(value: Any) -> Any:
    """Convert to strict JSON data, in which a number that is not finite can only be null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
