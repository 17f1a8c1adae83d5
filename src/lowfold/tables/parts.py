"""Read a long file, or a folder of files, as parts that have the same columns and types."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice

import pandas as pd

from lowfold.tables.body import Body, without_empty_rows, worded_columns
from lowfold.tables.delimited import read_pieces
from lowfold.tables.folders import Member
from lowfold.tables.messages import EmptyFile, TableError, listing
from lowfold.tables.names import find_column
from lowfold.tables.numbers import SAMPLE_CELLS, contradicts
from lowfold.tables.parquet import PARQUET_SUFFIXES, parquet_frames
from lowfold.tables.reading import opened_text
from lowfold.tables.table import Table, decimal_of_frame, typed_frame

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
        if self.member.name:
            frame.index = f"{self.member.name}:" + frame.index.astype("string")
        return frame


def read_parts(
    files: list[Member], encoding: str, decimal: str | None, store: Store
) -> tuple[list[Part], Table]:
    """Read the files by the rules of `read_table`, holding only a few parts at a time.

    Returns
    -------
    parts : list of Part
    table : Table
        What the parts share. Its frame has the columns, and no rows.
    """
    found: list[_File] = []
    is_given = decimal is not None
    for member in files:
        try:
            file = _File(member, encoding, decimal, is_inherited=not is_given)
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
            file = replace(_File(file.member, encoding, decimal).read(store, own), names=file.names)
        parts += [Part(*piece, file.member, file.names, text) for piece in file.pieces]
        name = file.member.name
        footer += [f"{name}:{line}" if name else line for line in file.footer_lines]
    columns = pd.DataFrame(columns=list(found[0].names))
    return parts, Table(columns, decimal, found[0].header_line, footer)


def read_folder(files: list[Member], encoding: str, decimal: str | None) -> Table:
    """Read the files of a folder as one table in memory."""
    parts, table = read_parts(files, encoding, decimal, lambda frame: lambda: frame)
    return replace(table, frame=pd.concat([part.frame() for part in parts]))


@dataclass
class _File:
    """One reading of one file. `numeric` has the columns where some text was read as numbers.

    `is_inherited` says that a `decimal` comes from earlier files, and not from the user.
    """

    member: Member
    encoding: str
    decimal: str | None
    is_inherited: bool = False
    header_line: int = 0
    footer_lines: list[int] = field(default_factory=list)
    names: dict[str, str] = field(default_factory=dict)
    worded: set[str] = field(default_factory=set)
    numeric: set[str] = field(default_factory=set)
    pieces: list[tuple[Callable[[], pd.DataFrame], int]] = field(default_factory=list)

    def read(self, store: Store, text: set[str] | None = None) -> "_File":
        is_parquet = self.member.path.suffix.lower() in PARQUET_SUFFIXES
        try:
            for frame in self._parquet() if is_parquet else self._text(text or set()):
                self.worded.update(worded_columns(frame))
                self.pieces.append((store(frame), len(frame)))
        except TableError as error:
            if not self.member.name or str(self.member.path) in str(error):
                raise
            raise type(error)(f"{self.member.path}: {error}") from None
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

    def _text(self, text: set[str]) -> Iterator[pd.DataFrame]:
        with opened_text(self.member.path, self.encoding, self.decimal) as (file, layout, decimal):
            cells = list(islice(chain.from_iterable(layout.sample), SAMPLE_CELLS))
            if self.is_inherited and decimal and contradicts(decimal, cells, layout.delimiter):
                raise TableError(
                    f"Earlier files have the decimal mark {decimal!r}, but this one seems to have "
                    "the other. Save them all alike or, if they are, pass --decimal."
                )
            body = Body(layout)
            places = body.identifiers | {i for i, name in enumerate(body.names) if name in text}
            pieces = read_pieces(file, layout, decimal or ".", places, PART_CELLS)
            for frame in body.trimmed(pieces):
                is_filled = frame.drop(columns=worded_columns(frame)).notna().any()
                self.numeric.update(is_filled.index[is_filled])
                yield frame
        self.decimal, self.header_line = decimal, layout.header_line
        self.footer_lines = body.footer_lines
        self.names = {name: name for name in body.names if name not in body.margins}

    def _parquet(self) -> Iterator[pd.DataFrame]:
        line = 1
        for stored in parquet_frames(self.member.path, PART_CELLS):
            frame, line = without_empty_rows(typed_frame(stored, line)), line + len(stored)
            if frame.empty:
                continue
            if not self.names:
                self.decimal = self.decimal or decimal_of_frame(frame)
                self.names = {name: name for name in frame}
            yield frame
        if not self.names:
            raise EmptyFile("The file holds no values.")
