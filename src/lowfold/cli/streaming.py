"""A table that is larger than memory: a sample of it, and passes over its parts.

A command runs as usual on the sample, which is then its source's table. It asks its `Stream` for
every row, to fit the final model and to write the tables of rows.
"""

import os
import shutil
import signal
import threading
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np
from joblib import parallel_config

from lowfold.cli.annotated import narrow_file
from lowfold.cli.capacity import INSTALL, has_dask, input_files, is_narrowed, must_stream
from lowfold.cli.inputs import Summary
from lowfold.cli.lines import Lines
from lowfold.cli.outcome import prepare_folder
from lowfold.cli.source import Source
from lowfold.cli.unformatted import Respelling
from lowfold.messages import reworded
from lowfold.tables import Account, Table, TableError
from lowfold.tables.io import Part, read_parts
from lowfold.tables.schema import label_counts, spelt_columns, unseen_notes
from lowfold.tables.streaming import Spill, Spilled, collection, draw_sample, each

# A command reads a part's rows, and makes of them some named arrays or frames and some small facts.
Read = Callable[[Table], Account]
Make = Callable[[Table, Any], tuple[dict[str, Any], Any]]

CONNECT_SECONDS = 5


def open_stream(
    source: Source,
    obstacle: str | None = None,
    *,
    labels: Iterable[str] = (),
    target: str | None = None,
) -> "tuple[Source, Stream | None]":
    """Stream FILE if that is asked for or needed, and give the source to use from then on.

    There is no stream if the sample holds every row. `must_stream` explains `obstacle`, and
    `draw_sample` the other two.
    """
    options, enter = source.options, source.cleanup.enter_context
    files, _ = input_files(options, options.file)
    # A saved model's labels, like those of --groups, are told apart by their text.
    labels, narrow = list(labels), None
    spelt = spelt_columns(source.record.recipe) if source.record else filter(None, [options.groups])
    if is_narrowed(options, obstacle):
        table, parts, sample = narrow = narrow_file(source, labels, target)
        is_streamed, source = sample.is_sample, replace(source, rows=lambda: sample)
        if (is_streamed or options.scheduler) and not has_dask():
            raise ValueError(f"{options.file} is large enough to be streamed, by Dask: {INSTALL}")
    else:
        is_streamed = must_stream(options, files, obstacle)
    client = enter(connected(options.scheduler)) if options.scheduler else None
    if not is_streamed:
        return source, None
    prepare_folder(options)
    spill = Spill(enter(scratch_folder(options.out)))
    if client is not None:
        require_shared(client, spill.folder)
    if narrow is None:
        settings = source.settings
        parts, table = read_parts(files, store=spill.put, labels=[*labels, *spelt], **settings)
        # Labels have their text already, and a whole column of any other might not fit in memory.
        table = replace(table, spellings=None)
        sample = draw_sample(parts, table, each, labels, target, getattr(options, "ignore", ()))
        sample = replace(sample, roles=sample.roles | table.roles)
    stream = Stream(parts, table, spill, len(sample.frame), source.respelling(sample))
    return replace(source, rows=lambda: sample), stream if sample.is_sample else None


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
        pieces, facts = self._pass(read, make)
        return {name: collection(found) for name, found in pieces.items()}, facts

    def tables(
        self, read: Read, make: Make, carried: Iterable[str]
    ) -> tuple[dict[str, list[Path]], list[Any]]:
        """Give the frames that `make` makes as the pieces of CSV files, and each part's facts."""
        pieces, facts = self._pass(read, make, carried)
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

    def _pass(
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


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Send Dask's tasks, and joblib's, to the scheduler at `address` until the block ends."""
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError, TypeError) as error:
        raise ValueError(
            f"No Dask scheduler answers at {address} ({error}). Give the address that `dask "
            "scheduler` prints, such as tcp://HOST:8786, or use --stream to work on this machine."
        ) from None
    with client, parallel_config(backend="dask"):
        # A cluster that grows on demand starts its workers only once there are tasks.
        if not client.nthreads():
            warnings.warn(f"{address} has no workers yet. Waiting for one.", stacklevel=1)
        yield client


def require_shared(client: Any, folder: Path) -> None:
    """Refuse, before a long read, a cluster whose workers could not use what is written."""
    if blind := [worker for worker, sees in client.run(Path.is_dir, folder).items() if not sees]:
        raise ValueError(
            f"The worker at {blind[0]} cannot see {folder.parent}. Choose an --out that every "
            "worker has under the same path, and run them as the same user."
        )


@contextmanager
def scratch_folder(out: Path) -> Iterator[Path]:
    """A hidden folder in ``--out``, since /tmp is often in memory and hidden from workers."""
    with _interruptible():
        folder = Path(mkdtemp(prefix=".lowfold-", dir=out)).absolute()
        try:
            yield folder
        except TableError as error:
            # A count of stray cells covers only the sample, or one part.
            raise TableError(reworded(str(error), first_of="one of at least")) from None
        finally:
            # Tasks outlive an interruption, and would go on writing under the old name.
            with suppress(OSError):
                folder = folder.rename(f"{folder}-done")
            shutil.rmtree(folder, ignore_errors=True)


@cache
def _spare_forked_workers() -> None:
    """Let SIGTERM kill a forked worker outright, as its pool relies on.

    A handler in Python misses a signal that comes just before a wait, and the pool then hangs. The
    signal is held back during the fork, so that none reaches the inherited handler.
    """
    if not hasattr(os, "register_at_fork"):
        return
    hold, release = (
        partial(signal.pthread_sigmask, how, [signal.SIGTERM])
        for how in (signal.SIG_BLOCK, signal.SIG_UNBLOCK)
    )

    def in_child() -> None:
        if signal.getsignal(signal.SIGTERM) is signal.default_int_handler:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        release()

    os.register_at_fork(before=hold, after_in_parent=release, after_in_child=in_child)


@contextmanager
def _interruptible() -> Iterator[None]:
    """Treat the end of a batch job or of a terminal as Ctrl-C, unless it is ignored or handled."""
    is_main = threading.current_thread() is threading.main_thread()
    ends = [end for end in signal.Signals if is_main and end.name in ("SIGTERM", "SIGHUP")]
    fatal = [end for end in ends if signal.getsignal(end) == signal.SIG_DFL]
    _spare_forked_workers()
    for end in fatal:
        signal.signal(end, signal.default_int_handler)
    try:
        yield
    finally:
        for end in fatal:
            signal.signal(end, signal.SIG_DFL)
