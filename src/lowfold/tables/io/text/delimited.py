"""Parse delimited text in blocks, on every core, and keep each row's line number."""

import csv
import io
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby
from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from lowfold.tables.cells import AMBIGUOUS, MISSING
from lowfold.tables.io.text.blocks import text_blocks
from lowfold.tables.io.text.layout import Layout, filled
from lowfold.tables.io.text.records import records, refuse_swallowed_rows
from lowfold.tables.messages import TableError

NULLS = [*MISSING, *map(str.upper, MISSING), "NaN"]
TEXT_NULLS = [word for word in NULLS if word not in AMBIGUOUS]


@dataclass(frozen=True)
class Block:
    """Parsed rows, their lines, and the number of cells on each line that has too few.

    The columns are named by their positions.
    """

    cells: pa.Table
    lines: NDArray[np.int64]
    short: dict[int, int]


def read_rows(
    file: TextIO, layout: Layout, decimal: str, text: set[int], capacity: int
) -> tuple[pd.DataFrame, dict[int, int]]:
    """Read the rows below the header.

    Parameters
    ----------
    file : seekable text file
    layout : Layout
    decimal : {".", ","}
    text : set of int
        The positions of the columns to keep as text even if they hold only numbers.
    capacity : int
        A generous guess at the number of rows, which only saves time and memory.

    Returns
    -------
    frame : DataFrame
        Indexed by line. Columns of plain numbers are numeric, and the others are text.
    short : dict
        The number of cells on each line that has fewer than the header.
    """
    parser = _Parser(layout, decimal, text)
    rows, worded = Gathered(parser.width, capacity), []
    for block in parser.blocks(file):
        rows.add(block)
        worded.append(columns_of_type(block.cells, pa.string()))
    if set.union(*worded) != set.intersection(*worded):
        # Some blocks took for numbers what others show to be text, and lost its spelling.
        rows = Gathered(parser.width, rows.n_rows)
        for block in _Parser(layout, decimal, set.union(*worded)).blocks(file):
            rows.add(block)
    return rows.finish()


def read_pieces(
    file: TextIO, layout: Layout, decimal: str, text: set[int], n_cells: int
) -> Iterator[tuple[pd.DataFrame, dict[int, int]]]:
    """As `read_rows`, about `n_cells` at a time. A column may be text in only some pieces."""
    parser = _Parser(layout, decimal, text, is_final=True)
    for _, blocks in groupby(parser.blocks(file), lambda b: columns_of_type(b.cells, pa.string())):
        for first in blocks:
            rows = Gathered(parser.width, n_cells // parser.width + 2 * len(first.lines))
            rows.add(first)
            while rows.n_rows * parser.width < n_cells and (block := next(blocks, None)):
                rows.add(block)
            yield rows.finish()


def read_as_text(file: TextIO, layout: Layout, decimal: str, places: list[int]) -> pd.DataFrame:
    """Read only the columns at `places`, as they were written and indexed by line."""
    blocks = _Parser(layout, decimal, set(places)).blocks(file)
    cells, lines = zip(*((b.cells.select(places), b.lines) for b in blocks), strict=True)
    return pa.concat_tables(cells).to_pandas().set_axis(pd.Index(np.concatenate(lines)))


class _Parser:
    """Arrow parses every block. The csv module first mends those with irregular rows.

    `is_final` says that a block will not be parsed again if others show a column to be text.
    """

    def __init__(
        self, layout: Layout, decimal: str, text: set[int], is_final: bool = False
    ) -> None:
        self.layout, self.decimal, self.text, self.is_final = layout, decimal, text, is_final
        # Naming the type that earlier blocks showed saves Arrow a fifth of its time.
        self.floats: set[int] = set()
        self.width = len(layout.header)

    def blocks(self, file: TextIO) -> Iterator[Block]:
        pending: deque[Future[Block]] = deque()
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            for data, line, is_regular in text_blocks(file, self.layout):
                pending.append(pool.submit(self._parse if is_regular else self._mend, data, line))
                # Reading far ahead of the parsers would hold the whole text in memory.
                if len(pending) > 2 * pa.cpu_count():
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)

    def _parse(self, data: bytes, line: int) -> Block:
        """Parse a block that has one row on each line."""
        try:
            cells = self._cells(data, self.floats)
        except pa.ArrowInvalid:
            return self._mend(data, line)
        return Block(cells, np.arange(line, line + len(cells)), {})

    def _mend(self, data: bytes, first_line: int) -> Block:
        """Parse a block after giving every row the header's width and regular quotes."""
        mended = io.StringIO()
        writer = csv.writer(mended, delimiter=self.layout.delimiter)
        lines, short = [], {}
        text, may_span = io.StringIO(data.decode()), b'"' in data
        for line, row in records(text, self.layout.delimiter, first_line=first_line):
            if may_span and any("\n" in cell for cell in row):
                refuse_swallowed_rows(row, line, self.layout.delimiter, self.width)
            if filled(row[self.width :]):
                raise TableError(
                    f"Line {line} has {len(row)} cells, but the header on line "
                    f"{self.layout.header_line} has {self.width}. Name every column, and quote "
                    f"cells that hold {self.layout.delimiter!r}."
                )
            if len(row) < self.width:
                short[line] = len(row)
            writer.writerow(row[: self.width] + [""] * (self.width - len(row)))
            lines.append(line)
        return Block(self._cells(mended.getvalue().encode(), set()), np.array(lines), short)

    def _cells(self, data: bytes, floats: set[int]) -> pa.Table:
        """Convert columns of plain numbers, and keep the others as they were written."""
        cells = self._arrow(data, floats, self.text)
        # Arrow would take 0x1F for 31, and would respell dates and truth values.
        hexadecimal = (b"x" in data and b"0x" in data) or (b"X" in data and b"0X" in data)
        wanted = {pa.float64(), pa.string(), pa.null()} | (set() if hexadecimal else {pa.int64()})
        if others := {i for i, kind in enumerate(cells.schema.types) if kind not in wanted}:
            # Later blocks are then parsed only once.
            self.text = text = self.text | others
            cells = self._arrow(data, floats, text)
        self.floats = columns_of_type(cells, pa.float64())
        if self.is_final and (empty := columns_of_type(cells, pa.null())):
            # In a table sorted by region, a whole block's may be NA.
            written = self._arrow(data, set(), empty)
            for position in empty:
                if pc.any(pc.is_in(written[position], pa.array(AMBIGUOUS))).as_py():
                    cells = cells.set_column(position, str(position), written[position])
        for position in columns_of_type(cells, pa.string()):
            trimmed = pc.utf8_ltrim(cells[position], " ")
            present = pc.if_else(pc.is_in(trimmed, pa.array(TEXT_NULLS)), None, trimmed)
            cells = cells.set_column(position, str(position), present)
        return cells

    def _arrow(self, data: bytes, floats: set[int], text: set[int]) -> pa.Table:
        types = dict.fromkeys(floats, pa.float64()) | dict.fromkeys(text, pa.string())
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, range(self.width))),
                use_threads=False,
                block_size=len(data) + 1,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.layout.delimiter, newlines_in_values=True, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                column_types={str(position): kind for position, kind in types.items()},
                null_values=NULLS,
                decimal_point=self.decimal,
                check_utf8=False,
            ),
        )


class Gathered:
    """Blocks of `width` columns. Room is set aside for `capacity` rows, and grows if need be.

    Floats go at once to where they will stay, and Arrow reuses their memory for the next block.
    Room that is never written costs nothing.
    """

    def __init__(self, width: int, capacity: int) -> None:
        self.n_rows = 0
        self._values = np.empty((width, capacity))
        self._floats: set[int] = set()
        self._rests: list[Block] = []

    def add(self, block: Block) -> None:
        """Append rows, whose columns of text must be those of the earlier ones."""
        start, stop = self.n_rows, self.n_rows + len(block.lines)
        if stop > self._values.shape[1]:
            earlier, self._values = self._values, np.empty((len(self._values), 2 * stop))
            for place in self._floats:
                self._values[place, :start] = earlier[place, :start]
        floats = columns_of_type(block.cells, pa.float64())
        if places := sorted(floats):
            # In one copy, since each gives up the GIL and may wait long to get it back.
            (batch,) = block.cells.select(places).combine_chunks().to_batches()
            tensor = batch.to_tensor(null_to_nan=True, row_major=False)
            self._values[places, start:stop] = tensor.to_numpy().T
        rest = block.cells.select([i for i in range(len(self._values)) if i not in floats])
        self._rests.append(Block(rest, block.lines, block.short))
        self._floats |= floats
        self.n_rows = stop

    def finish(self) -> tuple[pd.DataFrame, dict[int, int]]:
        """The frame, indexed by line, and the short lines. Call this once.

        A column holds floats if any block has fractions in it, or if it is empty.
        """
        rests = self._rests
        schema = pa.unify_schemas([b.cells.schema for b in rests], promote_options="permissive")
        exact = pa.schema(
            field
            for field in schema
            if field.type != pa.null() and int(field.name) not in self._floats
        )
        start, late = 0, set(schema.names).difference(exact.names)
        for block in rests:
            for name in late.intersection(block.cells.column_names):
                column = block.cells[name].to_numpy()
                self._values[int(name), start : start + len(column)] = column
            start += len(block.lines)
        floats = sorted(self._floats.union(map(int, late)))
        frame = pd.DataFrame(self._packed(floats).T, columns=list(map(str, floats)), copy=False)
        if exact:
            others = pa.concat_tables(b.cells.select(exact.names).cast(exact) for b in rests)
            frame = pd.concat([frame, others.to_pandas()], axis=1)
            frame = frame[sorted(frame.columns, key=int)]
        short = {line: count for block in rests for line, count in block.short.items()}
        return frame.set_axis(pd.Index(np.concatenate([b.lines for b in rests]))), short

    def _packed(self, floats: list[int]) -> NDArray[np.float64]:
        """Close the gaps between these columns, and give back the room beyond them."""
        values, n = self._values, self.n_rows
        for count, place in enumerate(floats):
            values.ravel()[count * n : (count + 1) * n] = values[place, :n]
        values.resize((len(floats), n), refcheck=False)
        return values


def columns_of_type(cells: pa.Table, wanted: pa.DataType) -> set[int]:
    """The positions of the columns that have a type."""
    return {position for position, kind in enumerate(cells.schema.types) if kind == wanted}
