"""Where the table lies in a file's text: its delimiter and its header."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from statistics import median_high
from typing import TextIO

from lowfold.messages import argument, listing
from lowfold.tables.io.text.header import is_data, lacks_corner
from lowfold.tables.io.text.records import has_dittos, quote_dittos, records
from lowfold.tables.messages import EmptyFile, TableError
from lowfold.tables.numbers import is_number_like

# Commas come last and so lose ties: decimal commas can split every row evenly too.
DELIMITERS = "\t;|,"
SPACE = " "
SAMPLE_ROWS = 200
ROW_NAME = "row name"
DITTOS = (
    'Cells that hold only " were read as that text. If it means "as above", write the values out.'
)


@dataclass(frozen=True)
class Layout:
    """How a file's lines divide into cells.

    Attributes
    ----------
    delimiter : str
    header : list of str
        The cells that name the columns.
    header_line : int
        The line, counted from 1, on which the header starts.
    body_line : int
        The first line below the header, whose quoted cells can span several. In a file that
        has no header, both are the line of the first row.
    sample : list of list of str
        The cells of the first rows.
    has_dittos : bool
        Whether a lone quotation mark is a cell.
    notes : list of str
        What the user should know of this reading.
    """

    delimiter: str
    header: list[str]
    header_line: int
    body_line: int
    sample: list[list[str]]
    has_dittos: bool = False
    notes: list[str] = field(default_factory=list)

    @property
    def names_line(self) -> int:
        """The line that names the columns, or 0 if none does."""
        return self.header_line if self.body_line > self.header_line else 0


def find_layout(file: TextIO, delimiters: str = DELIMITERS + SPACE) -> Layout:
    """Find the delimiter and the header from the first rows."""
    lines = _without_hash(_first_lines(file))
    delimiter, sample = _delimiter(lines, delimiters)
    if dittos := has_dittos(lines, delimiter):
        lines = [quote_dittos(line, delimiter) for line in lines]
        sample = _sample(lines, delimiter)
    place, notes = _header_place(sample, delimiter), [DITTOS] * dittos
    header = sample[place]
    header_line = next(
        line for line, row in records(lines, delimiter, strict=False) if row == header
    )
    body = sample[place + 1 :]
    if not body:
        raise EmptyFile(f"There are no rows below the header on line {header_line}.")
    body_line = header_line + 1 + sum(cell.count("\n") for cell in header)
    is_quoted = body_line <= len(lines) and lines[body_line - 1].startswith('"')
    if lacks_corner(header, body, delimiter == "," and not is_quoted):
        notes.append(
            "The header is one cell short, so each row's first cell was taken as its name."
        )
        header = [ROW_NAME, *header]
    elif is_data(header, body):
        names = [f"column_{place}" for place in range(1, len(header) + 1)]
        notes.append(
            f"Line {header_line} holds data, so the columns were named {listing(names, 2)}. If it "
            "is a header, start one of its names with a letter."
        )
        # A column without a value is a margin.
        is_used = [any(map(str.strip, cells)) for cells in zip_longest(header, *body, fillvalue="")]
        names = [name * used for name, used in zip(names, is_used, strict=False)]
        return Layout(delimiter, names, header_line, header_line, [header, *body], dittos, notes)
    return Layout(delimiter, header, header_line, body_line, body, dittos, notes)


def refuse_nul(text: str, first_line: int) -> None:
    """Raise an error at a NUL character, the mark of a binary file or of another encoding."""
    if (position := text.find("\0")) >= 0:
        line = first_line + text.count("\n", 0, position)
        raise TableError(
            f"Line {line} holds a NUL character. Remove it or, if the file is Unicode text from "
            "Windows, pass " + argument("encoding", "utf-16") + "."
        )


def _first_lines(file: TextIO) -> list[str]:
    """Read enough lines for a sample of the rows, however many are empty or continue a cell."""
    lines, written = [], 0
    for line in iter(file.readline, ""):
        lines.append(line)
        refuse_nul(line, len(lines))
        written += bool(line.strip(DELIMITERS + " \n"))
        if written > 5 * SAMPLE_ROWS:
            break
    if not written:
        raise EmptyFile("The file is empty.")
    lines[0] = lines[0].removeprefix("\ufeff")
    return lines


def _without_hash(lines: list[str]) -> list[str]:
    """NumPy starts a header with "# ", which between spaces would be one more name."""
    first = lines[0].removeprefix("# ")
    is_spaced = not any(mark in "".join(lines[:2]) for mark in DELIMITERS)
    if is_spaced and len(lines) > 1 and len(first.split()) == len(lines[1].split()) > 1:
        return [first, *lines[1:]]
    return lines


def _sample(lines: list[str], delimiter: str) -> list[list[str]]:
    written = (row for _, row in records(lines, delimiter, strict=False) if filled(row))
    return list(islice(written, SAMPLE_ROWS))


def _delimiter(lines: list[str], delimiters: str) -> tuple[str, list[list[str]]]:
    """Choose the delimiter, and give the first rows as it splits them."""
    samples = {mark: _sample(lines, mark) for mark in delimiters if mark != SPACE}
    best = max(samples, key=lambda mark: _agreement(samples[mark]))
    if SPACE in delimiters and _agreement(samples[best]) < len(samples[best]):
        rows = _sample(lines, SPACE)
        if _is_spaced(rows, is_quoted=lines[0].startswith('"')):
            return SPACE, rows
    return best, samples[best]


def _is_spaced(rows: list[list[str]], is_quoted: bool) -> bool:
    """Say whether spaces separate cells, and not just words: all rows split alike, into numbers."""
    # R writes an empty text as "", whereas other programs pad with spaces.
    widths = set(map(len if is_quoted else filled, rows[1:]))
    if len(widths) != 1 or (width := widths.pop()) < 2:
        return False
    if filled(rows[0]) not in (width, width - 1):
        return False
    if is_quoted:
        return True
    words = (cell for row in rows[:3] for cell in row if not is_number_like(cell))
    columns = islice(zip(*rows[1:], strict=False), SAMPLE_ROWS)
    return (
        filled(rows[0]) > 1
        and not any(mark in word for word in words for mark in DELIMITERS)
        and any(2 * sum(map(is_number_like, cells)) > len(cells) for cells in columns)
    )


def _agreement(rows: list[list[str]]) -> int:
    """Count the most rows that split into the same number of cells, two or more."""
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


def _header_place(rows: list[list[str]], delimiter: str) -> int:
    place = rows.index(_header(rows) if _agreement(rows) else _lone_header(rows))
    # R's header is a cell short, so the first full row may be one of the data.
    if place and lacks_corner(rows[place - 1], rows[place:], delimiter == ","):
        first, *body = (row[1:] for row in rows[place:])
        return place - is_data(first, body)
    return place


def _header(rows: list[list[str]]) -> list[str]:
    """Pick the header from the first rows, passing over titles."""
    # A spreadsheet pads a title to the table's width, so only its empty cells give it away.
    usual = median_high(filled(row) for row in rows if len(row) > 1)
    candidates = [row for row in rows if filled(row) > usual / 2]
    # In a narrow table a title with a comma in it is half full too. A full row of words wins.
    full = next(row for row in candidates if filled(row) >= usual - (not row[0]))
    return candidates[0] if any(map(is_number_like, full)) else full


def _lone_header(rows: list[list[str]]) -> list[str]:
    """Return the header of a single column, unless spaces seem to separate several."""
    words = [len(row[0].split()) for row in rows]
    if not rows or min(words) > 1:
        raise TableError(
            "Found no columns separated by commas, semicolons or tabs, and spaces do not split "
            "the rows alike. Save the table as CSV."
        )
    return rows[0]


def filled(row: list[str]) -> int:
    """Count the cells that are not blank."""
    return sum(map(bool, map(str.strip, row)))
