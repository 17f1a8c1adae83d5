"""Read a delimited text file into a frame whose index is the file's line numbers."""

import gzip
import io
import re
import zlib
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import pandas as pd

from lowfold.tables.cells import MISSING
from lowfold.tables.layout import find_layout
from lowfold.tables.messages import TableError
from lowfold.tables.names import column_names, role_by_name
from lowfold.tables.numbers import find_decimal, is_number_like

SAMPLE_CELLS = 20_000
SUMMARY_LABEL = re.compile(r"(grand )?totals?|sum|mean|average", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    """A file's cells, before any column is given a role.

    Attributes
    ----------
    frame : DataFrame
        One row per non-empty row of the file, indexed by line number. Columns of plain
        numbers are numeric. The others hold the text as it was written.
    decimal : {".", ","} or None
        The decimal mark, if it was given or the first rows show it.
    header_line : int
        The line that names the columns.
    footer_lines : list of int
        Lines of totals or notes below the table, which are not in `frame`.
    """

    frame: pd.DataFrame
    decimal: str | None
    header_line: int
    footer_lines: list[int]


def read_table(
    path: str | Path,
    encoding: str = "utf-8-sig",
    decimal: str | None = None,
    *,
    sheet: str | None = None,
    array: str | None = None,
) -> Table:
    """Read a CSV or TSV file as a person or a spreadsheet saved it.

    The delimiter and the header's line are found from the first rows.

    Parameters
    ----------
    path : str or Path
        The file. A name that ends in ``.gz`` is decompressed.
    encoding : str, default="utf-8-sig"
        The text encoding, which is never guessed. The default is UTF-8, with or without a
        byte-order mark.
    decimal : {".", ","}, optional
        The decimal mark. By default the first rows decide.

    Returns
    -------
    Table

    Raises
    ------
    TableError
        If the file is malformed or could be read in two ways.
    """
    lines = _read_lines(Path(path), encoding)
    layout = find_layout(lines)
    names = column_names(layout.header)
    if all(is_number_like(cell) for cell in layout.header if cell):
        raise TableError(
            f"Line {layout.header_line} holds only numbers. Add a header that names the columns."
        )
    sample = islice(chain.from_iterable(layout.sample), SAMPLE_CELLS)
    decimal = decimal or find_decimal(sample, layout.delimiter)

    # A header of the right width lets the parser accept short rows and trailing delimiters.
    header = layout.delimiter.join(map(str, range(len(names)))) + "\n"
    body = "".join([header, *lines[layout.row_lines[0] - 1 :]])
    frame = pd.read_csv(
        io.BytesIO(body.encode()),
        sep=layout.delimiter,
        decimal=decimal or ".",
        usecols=range(len(names)),
        index_col=False,
        # Identifiers keep their leading zeros and all their digits.
        dtype={str(i): str for i, name in enumerate(names) if role_by_name(name)} or None,
        na_values=[*MISSING, *map(str.upper, MISSING), "NaN"],
        keep_default_na=False,
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
    )
    frame = frame.set_axis(names, axis=1).set_axis(layout.row_lines).dropna(how="all")
    footer = _footer_lines(frame)
    unnamed = [name for name, cell in zip(names, layout.header, strict=True) if not cell]
    margins = [name for name in unnamed if frame[name].isna().all()]
    return Table(frame.drop(index=footer, columns=margins), decimal, layout.header_line, footer)


def _read_lines(path: Path, encoding: str) -> list[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    advice = (
        "If it is a spreadsheet, save it as CSV. If it is text, name its encoding, "
        "such as --encoding cp1252 (Windows) or --encoding utf-16."
    )
    try:
        with opener(path, "rt", encoding=encoding) as file:
            lines = file.readlines()
    except UnicodeError:
        raise TableError(f"{path} is not {encoding.removesuffix('-sig')} text. {advice}") from None
    except LookupError:
        raise TableError(f"--encoding {encoding} is unknown. Try cp1252 or utf-16.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise TableError(f"{path} is not a whole gzip file: {error}.") from None
    if not any(map(str.strip, lines)):
        raise TableError(f"{path} is empty.")
    # The parser would end a cell at a NUL without a word.
    if any("\0" in line for line in lines):
        raise TableError(f"{path} holds NUL characters. {advice}")
    lines[0] = lines[0].removeprefix("\ufeff")
    return lines


def _footer_lines(frame: pd.DataFrame) -> list[int]:
    """Find the last rows that hold a lone remark, or start with a word such as "Total"."""
    footer: list[int] = []
    for line in frame.index[::-1]:
        cells = frame.loc[line].dropna()
        first = cells.iloc[0]
        if not isinstance(first, str) or is_number_like(first):
            break
        remark = len(cells) == 1 and frame.shape[1] > 2
        if not (remark or SUMMARY_LABEL.fullmatch(first.strip(" :"))):
            break
        # A label that other rows share, such as "average", belongs to the data.
        if (frame[cells.index[0]] == first).sum() > 1:
            break
        footer.insert(0, int(line))
    return footer
