"""Open a stream, and pass over its parts."""

from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lowfold.cli.capacity import input_files, must_stream
from lowfold.cli.inputs import Summary, as_fitted
from lowfold.cli.lines import Lines
from lowfold.cli.outcome import prepare_folder
from lowfold.cli.streaming.cluster import connected, require_shared
from lowfold.cli.streaming.scratch import scratch_folder
from lowfold.cli.unformatted import Respelling, saved_recipe
from lowfold.cli.wording import DECIMAL_MARKS
from lowfold.storage import read_archive
from lowfold.tables import Account, Table
from lowfold.tables.io import Part, read_parts
from lowfold.tables.schema import label_counts, spelt_columns, unseen_notes
from lowfold.tables.streaming import Spill, Spilled, collection, draw_sample, each

# A command reads a part's rows, and makes of them some named arrays or frames and some small facts.
Read = Callable[[Table], Account]
Make = Callable[[Table, Any], tuple[dict[str, Any], Any]]


def open_stream(
    options: Namespace,
    obstacle: str | None = None,
    *,
    labels: Iterable[str] = (),
    target: str | None = None,
) -> "Stream | None":
    """Stream FILE if that is asked for or needed, and the sample would not hold all its rows.

    `must_stream` explains `obstacle`, and `draw_sample` the other two.
    """
    files, others = input_files(options, options.file)
    is_streamed, client = must_stream(options, files, obstacle), None
    if options.scheduler:
        client = options.cleanup.enter_context(connected(options.scheduler))
    if not is_streamed:
        return None
    prepare_folder(options)
    spill = Spill(options.cleanup.enter_context(scratch_folder(options.out)))
    if client is not None:
        require_shared(client, spill.folder)
    decimal = DECIMAL_MARKS.get(options.decimal)
    labels = list(labels)
    spelt = [*labels, *_spelt_columns(options)]
    parts, table = read_parts(
        files, options.encoding, decimal, spill.put, spelt, options.with_totals
    )
    # Labels have their text already, and a whole column of any other might not fit in memory.
    table = replace(table, spellings=None)
    ignore = getattr(options, "ignore", ())
    sample = draw_sample(parts, table, each, labels, target, ignore)
    sample = replace(sample, roles=sample.roles | table.roles)
    options.table, options.passed_over = lambda: sample, others
    stream = Stream(parts, table, spill, len(sample.frame), as_fitted(options, sample))
    return stream if stream.n_sampled < stream.n_rows else None


def _spelt_columns(options: Namespace) -> list[str]:
    """Name the columns that a saved model, or ``--groups``, tells apart by their text."""
    if "model" in options:
        return spelt_columns(saved_recipe(read_archive(options.model)[1]))
    groups = vars(options).get("groups")
    return [groups] if groups else []


class Stream:
    """The parts of a table, which Dask's tasks read from temporary files.

    In each pass, `carried` names the columns that are copied to the results.
    """

    def __init__(
        self, parts: list[Part], table: Table, spill: Spill, n_sampled: int, respell: Respelling
    ) -> None:
        self._parts, self._table, self._spill, self._respell = parts, table, spill, respell
        self.n_rows, self.n_sampled = sum(part.n_rows for part in parts), n_sampled
        self.n_used = 0
        self._tallies: list[Summary] = []

    def arrays(self, read: Read, make: Make) -> tuple[dict[str, Any], list[Any]]:
        """Give what `make` makes as Dask arrays and frames, and each part's facts."""
        pieces, facts = self.pieces(read, make)
        return {name: collection(found) for name, found in pieces.items()}, facts

    def tables(
        self, read: Read, make: Make, carried: Iterable[str]
    ) -> tuple[dict[str, list[Path]], list[Any]]:
        """Give the frames that `make` makes as the pieces of CSV files, and each part's facts."""
        pieces, facts = self.pieces(read, make, carried)
        tables = {}
        for name, found in pieces.items():
            # Some columns appear only where there is something to say.
            header = _all_columns([list(piece.empty) for piece in found])
            is_first = [piece is found[0] for piece in found]
            tables[name] = each(partial(Spilled.as_csv, header=header), found, is_first)
        return tables, facts

    def account(self, of_sample: Summary, sampled: str) -> Summary:
        """Extend the sample's account to the last pass. `sampled` says what the sample gave."""
        missing: Counter[str] = Counter()
        unseen: dict[str, Any] = defaultdict(Counter)
        for tally in self._tallies:
            missing.update(tally["missing"])
            for name, counts in tally["unseen"].items():
                unseen[name].update(counts)
        return of_sample | {
            "rows_used": self.n_used,
            "lines_left_out": Lines.joined(tally["lines"] for tally in self._tallies).first,
            "missing_values": dict(missing.most_common()),
            "notes": [*of_sample["notes"], *unseen_notes(unseen)],
            "streamed": {
                "rows": self.n_rows,
                "rows_sampled": self.n_sampled,
                "from_sample": sampled,
            },
        }

    def label_shares(self) -> dict[str, list[float]]:
        """Give the ``shares`` of the last pass's recipe, as all its rows show them."""
        counts = [tally["labels"] for tally in self._tallies]
        totals = {name: np.sum([part[name] for part in counts], axis=0) for name in counts[0]}
        return {name: (total / total.sum()).tolist() for name, total in totals.items()}

    def pieces(
        self, read: Read, make: Make, carried: Iterable[str] = ()
    ) -> tuple[dict[str, list[Spilled]], list[Any]]:
        """Make one pass. Give what `make` makes in temporary files, and each part's facts."""
        table = replace(self._table, roles=dict.fromkeys(carried, "text"), is_part=True)
        results = each(partial(_visit, table, self._respell, read, make, self._spill), self._parts)
        self._tallies = [tally for tally, _, _ in results]
        self.n_used = sum(tally["used"] for tally in self._tallies)
        pieces = defaultdict(list)
        for _, made, _ in results:
            for name, piece in made.items():
                pieces[name].append(piece)
        return pieces, [facts for tally, _, facts in results if tally["used"]]


def _visit(
    table: Table, respell: Respelling, read: Read, make: Make, spill: Spill, part: Part
) -> tuple[Summary, dict[str, Spilled], Any]:
    table = respell(replace(table, frame=part.frame()))
    account = read(table)
    tally = {
        "used": len(account.lines),
        "lines": Lines.of(account.lines_left_out).cut(),
        "missing": account.missing,
        "unseen": account.unseen,
        "labels": label_counts(table, account),
    }
    made, facts = make(table, account) if len(account.lines) else ({}, None)
    return tally, {name: spill.put(value) for name, value in made.items()}, facts


def _all_columns(headers: list[list[str]]) -> list[str]:
    """Merge headers, putting each new name after the one that it followed."""
    merged: list[str] = []
    for header in headers:
        for place, name in enumerate(header):
            if name not in merged:
                merged.insert(merged.index(header[place - 1]) + 1 if place else 0, name)
    return merged
