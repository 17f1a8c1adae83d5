"""Cut the text below a header into blocks of whole rows, as UTF-8 with plain line ends."""

import codecs
import io
import re
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TextIO

import numpy as np

from lowfold.tables.io.text.layout import Layout, refuse_nul
from lowfold.tables.io.text.records import quote_dittos, records

BLOCK_CHARACTERS = 2**22
# Each column of each block has a fixed cost, so a wide table needs longer blocks.
CHARACTERS_PER_COLUMN = 2**13

# Gives about this many characters more, up to the end of a line.
Read = Callable[[int], bytes]


class TextBlock(NamedTuple):
    """Rows from `line` on. They are regular if quotes enclose only whole cells, within a line."""

    data: bytes
    line: int
    is_regular: bool


def text_blocks(file: TextIO, layout: Layout) -> Iterator[TextBlock]:
    """Read a seekable file's rows from the first, wherever it stands."""
    inside = f"[^{layout.delimiter}\\n]"
    quoted_cell = re.compile(rf'"(?<!{inside}")[^"\n]*(?:""[^"\n]*)*"(?!{inside})'.encode())
    size = max(BLOCK_CHARACTERS, CHARACTERS_PER_COLUMN * len(layout.header))
    line = layout.body_line
    read = _reader(file, skipped=line - 1)
    if layout.has_dittos:
        read = partial(_with_dittos_quoted, read, layout.delimiter)
    while data := read(size):
        # Without a header, the first row follows the byte-order mark.
        data = data.removeprefix(codecs.BOM_UTF8) if line == 1 else data
        if b"\0" in data:
            refuse_nul(data.decode(), line)
        is_regular = b'"' not in data or b'"' not in quoted_cell.sub(b"", data)
        if not is_regular:
            data = _to_end_of_row(data, read, layout.delimiter, line)
        yield TextBlock(data, line, is_regular)
        line += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def _reader(file: TextIO, skipped: int) -> Read:
    """UTF-8 is taken as it lies in the file, which saves decoding and encoding it again."""
    _skip(file, skipped)
    is_utf8 = file.encoding is not None and codecs.lookup(file.encoding).name.startswith("utf-8")
    # A binary file does not end its lines at a lone carriage return.
    if not is_utf8 or file.newlines not in ("\n", "\r\n"):
        return lambda size: (file.read(size) + file.readline()).encode()
    raw = file.buffer
    _skip(raw, skipped)
    return lambda size: _plain(raw.read(size) + raw.readline())


def _with_dittos_quoted(read: Read, delimiter: str, size: int) -> bytes:
    return quote_dittos(read(size).decode(), delimiter).encode()


def _skip(file: Any, n_lines: int) -> None:
    file.seek(0)
    for _ in range(n_lines):
        file.readline()


def _plain(data: bytes) -> bytes:
    if not data.isascii():
        data.decode()  # only to refuse what is not UTF-8
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _to_end_of_row(data: bytes, read: Read, delimiter: str, line: int) -> bytes:
    """Extend a block to the end of its last row, since a quoted cell can span lines."""
    pieces, waiting = [data], deque(io.StringIO(data.decode()))

    def lines() -> Iterator[str]:
        while waiting:
            yield waiting.popleft()
            if not waiting:
                pieces.append(read(0))
                waiting.extend(io.StringIO(pieces[-1].decode()))

    for _ in records(lines(), delimiter, first_line=line):
        if not waiting:
            break
    return b"".join(pieces)
