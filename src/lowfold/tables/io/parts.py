"""Read a long file, or a folder of files, as parts that have the same columns and types."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, groupby, islice

import pandas as pd

from lowfold.messages import argument, listing
from lowfold.tables.io.folders import Member
from lowfold.tables.io.formats import TYPED_FORMATS
from lowfold.tables.io.reading import opened_text, reopened_text
from lowfold.tables.io.sources import format_of
from lowfold.tables.io.summaries import summary_lines
from lowfold.tables.io.tabulating import decimal_of_frame, typed_frame
from lowfold.tables.io.text.body import Body
from lowfold.tables.io.text.delimited import read_pieces
from lowfold.tables.io.text.spellings import Spellings
from lowfold.tables.io.typed import typed_pieces
from lowfold.tables.messages import EmptyFile, TableError
from lowfold.tables.names import find_column, known_columns
from lowfold.tables.numbers import SAMPLE_CELLS, contradicts
from lowfold.tables.table import Table, without_empty_rows, worded_columns

# Cells in a part: 16 MB of float64.
PART_CELLS = 2**21

# Puts a frame away, and returns a function that brings it back.
Store = Callable[[pd.DataFrame], Callable[[], pd.DataFrame]]


@dataclass(frozen=True)
class Part:
    """Consecutive rows of one file. `names` gives the table's name for each of the file's."""

    fetch: Callable[[], pd.DataFrame]
    n_rows: int
    member: Member
    names: dict[str, str]
    text: frozenset[str]

    def frame(self) -> pd.DataFrame:
        """The rows, indexed by line, which in a folder is written as ``file:line``."""
        frame = self.fetch()
        keys = {key: value for key, value in self.member.keys.items() if key not in frame}
        frame = pd.concat([frame, pd.DataFrame(keys, frame.index, dtype="string")], axis=1)
        frame = frame[list(self.names)].set_axis(list(self.names.values()), axis=1)
        for name in self.text.difference(worded_columns(frame)):
            # One empty cell makes floats of whole numbers.
            frame[name] = frame[name].astype("string").str.removesuffix(".0")
        return frame.set_axis(_lines(self.member, frame.index))


def read_parts(
    files: list[Member],
    encoding: str,
    decimal: str | None,
    store: Store,
    labels: Iterable[str] = (),
    with_totals: bool = False,
) -> tuple[list[Part], Table]:
    """Read the files by the rules of `read_table`, holding only a few parts at a time.

    The columns that `labels` name keep their text, even if they hold only numbers.

    Returns
    -------
    parts : list of Part
    table : Table
        What the parts share. Its frame has the columns, and no rows.
    """
    found: list[_File] = []
    is_given, labels = decimal is not None, list(labels)
    for member in files:
        try:
            file = _File(member, encoding, decimal, labels, with_totals, is_inherited=not is_given)
            found.append(file.read(store))
        except EmptyFile:
            if not member.name:
                raise
            continue
        decimal = found[-1].decimal
        found[-1].match(found[0])
    if not found:
        raise EmptyFile("No file of the folder holds any values.")
    text = frozenset(
        ours for file in found for own, ours in file.names.items() if own in file.worded
    )
    parts, footer = [], []
    for file in found:
        own = {name for name, ours in file.names.items() if ours in text}
        if own & file.numeric:
            # Some rows took for numbers what others show to be text, and lost its spelling.
            again = _File(file.member, encoding, decimal, labels, with_totals)
            file = replace(again.read(store, own), names=file.names)
        parts += [Part(*piece, file.member, file.names, text) for piece in file.pieces]
        name = file.member.name
        footer += [f"{name}:{line}" if name else line for line in file.footer_lines]
    columns = pd.DataFrame(columns=list(found[0].names))
    roles = {file.names[own]: role for file in found for own, role in file.roles.items()}
    notes = list(dict.fromkeys(note for file in found for note in file.notes))
    table = Table(columns, decimal, found[0].header_line, footer, roles, notes=notes)
    spelt = [(file.member, file.names, file.spellings) for file in found if file.spellings]
    return parts, replace(table, spellings=partial(_spellings, spelt))


def read_folder(
    files: list[Member], encoding: str, decimal: str | None, with_totals: bool = False
) -> Table:
    """Read the files of a folder as one table in memory."""
    parts, table = read_parts(
        files, encoding, decimal, lambda frame: lambda: frame, (), with_totals
    )
    return replace(table, frame=pd.concat([part.frame() for part in parts]))


def _without(fetch: Callable[[], pd.DataFrame], lines: list[int]) -> pd.DataFrame:
    return fetch().drop(index=lines)


def _lines(member: Member, lines: pd.Index) -> pd.Index:
    return f"{member.name}:" + lines.astype("string") if member.name else lines


def _spellings(
    files: list[tuple[Member, dict[str, str], Spellings]], names: list[str]
) -> dict[str, pd.Series]:
    """Join the text that some columns have in each file."""
    pieces = defaultdict(list)
    for member, ours, spellings in files:
        for own, cells in spellings([own for own in ours if ours[own] in names]).items():
            pieces[ours[own]].append(cells.set_axis(_lines(member, cells.index)))
    return {name: pd.concat(cells) for name, cells in pieces.items()}


@dataclass
class _File:
    """One reading of one file. `numeric` has the columns where some text was read as numbers.

    `is_inherited` says that a `decimal` comes from earlier files, and not from the user.
    """

    member: Member
    encoding: str
    decimal: str | None
    labels: list[str]
    with_totals: bool
    is_inherited: bool = False
    spellings: Spellings | None = None
    header_line: int = 0
    footer_lines: list[int] = field(default_factory=list)
    names: dict[str, str] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    worded: set[str] = field(default_factory=set)
    numeric: set[str] = field(default_factory=set)
    pieces: list[tuple[Callable[[], pd.DataFrame], int]] = field(default_factory=list)

    def read(self, store: Store, text: set[str] | None = None) -> "_File":
        is_typed = format_of(self.member.path) in TYPED_FORMATS
        last_lines = []
        try:
            for frame in self._typed() if is_typed else self._text(text or set()):
                self.worded.update(worded_columns(frame))
                self.pieces.append((store(frame), len(frame)))
                last_lines.append(frame.index[-1])
        except TableError as error:
            if not self.member.name or str(self.member.path) in str(error):
                raise
            raise type(error)(f"{self.member.path}: " + str(error)) from None
        if not self.with_totals:
            self._pass_over_summaries(last_lines)
        self.worded.update(key for key in self.member.keys if key not in self.names)
        self.names |= {key: key for key in self.member.keys}
        return self

    def match(self, first: "_File") -> None:
        """Give the columns the names and the order that they have in the first file."""
        spare, names, lacking = [name for name in self.names if name not in first.names], {}, []
        for name in first.names:
            try:
                names[name if name in self.names else find_column(name, spare)] = name
            except TableError:
                lacking.append(name)
            spare = [name for name in spare if name not in names]
        if lacking or spare:
            faults = [f"lacks {listing(map(repr, lacking))}"] * bool(lacking)
            faults += [f"adds {listing(map(repr, spare))}"] * bool(spare)
            raise TableError(
                f"{self.member.path} has other columns than {first.member.path}: it "
                f"{' and '.join(faults)}. Move it out of the folder, or give it the same columns."
            )
        self.names = names

    def _pass_over_summaries(self, last_lines: list[int]) -> None:
        lines = summary_lines([fetch for fetch, _ in self.pieces], self.decimal)
        self.footer_lines = sorted([*lines, *self.footer_lines])
        for place, found in groupby(lines, partial(bisect_left, last_lines)):
            (fetch, n_rows), own = self.pieces[place], list(found)
            self.pieces[place] = partial(_without, fetch, own), n_rows - len(own)
        self.pieces = [piece for piece in self.pieces if piece[1]]

    def _text(self, text: set[str]) -> Iterator[pd.DataFrame]:
        with opened_text(self.member.path, self.encoding, self.decimal) as (file, layout, decimal):
            cells = list(islice(chain.from_iterable(layout.sample), SAMPLE_CELLS))
            if self.is_inherited and decimal and contradicts(decimal, cells, layout.delimiter):
                raise TableError(
                    f"Earlier files have the decimal mark {decimal!r}, but this one seems to have "
                    "the other. Save them all alike or, if they are, pass "
                    + argument("decimal")
                    + "."
                )
            body = Body(layout, self.with_totals)
            text = text | known_columns(self.labels, body.names)
            places = body.identifiers | {i for i, name in enumerate(body.names) if name in text}
            pieces = read_pieces(file, layout, decimal or ".", places, PART_CELLS)
            for frame in body.trimmed(pieces):
                is_filled = frame.drop(columns=worded_columns(frame)).notna().any()
                self.numeric.update(is_filled.index[is_filled])
                yield frame
        self.decimal, self.header_line, self.notes = decimal, layout.names_line, layout.notes
        self.footer_lines = body.footer_lines
        reopen = partial(reopened_text, self.member.path, self.encoding)
        self.spellings = Spellings(reopen, layout, decimal or ".", body.names)
        self.names = {name: name for name in body.names if name not in body.margins}

    def _typed(self) -> Iterator[pd.DataFrame]:
        line = 1
        for piece in typed_pieces(self.member.path, self.encoding, PART_CELLS):
            stored = piece.frame
            frame, line = without_empty_rows(typed_frame(stored, line)), line + len(stored)
            if frame.empty:
                continue
            if not self.names:
                self.decimal = self.decimal or decimal_of_frame(frame)
                self.names = {name: name for name in frame}
                self.roles, self.notes = piece.roles_by(frame.columns), piece.notes
            yield frame
        if not self.names:
            raise EmptyFile("The file holds no values.")
