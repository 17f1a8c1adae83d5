"""A workbook's sheet as delimited text, so that it is read by the rules of a CSV file."""

import csv
import io
from datetime import timedelta
from itertools import chain, islice
from pathlib import Path
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from lowfold.tables.messages import TableError, listing
from lowfold.tables.names import tidy
from lowfold.tables.numbers import SAMPLE_CELLS, find_decimal

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
DELIMITER = "\t"


def sheet_text(path: Path, sheet: str | None, decimal: str | None) -> tuple[str, str | None]:
    """Return a sheet with one line for each row, and the decimal mark that the text uses."""
    with path.open("rb") as file:
        try:
            rows = _rows(CalamineWorkbook.from_filelike(file), sheet, path)
        except CalamineError as error:
            raise TableError(
                f"{path} cannot be opened as a workbook ({error}). Save it again without a "
                "password or, if it is text, end its name in .csv."
            ) from None
    # Only numbers that were typed as text have a mark, so the others adopt theirs.
    typed = (cell for cell in chain.from_iterable(rows) if isinstance(cell, str) and cell)
    decimal = decimal or find_decimal(islice(typed, SAMPLE_CELLS), DELIMITER)
    text = io.StringIO()
    writer = csv.writer(text, delimiter=DELIMITER, lineterminator="\n")
    writer.writerows([_written(cell, decimal or ".") for cell in row] for row in rows)
    return text.getvalue(), decimal


def _rows(book: CalamineWorkbook, sheet: str | None, path: Path) -> list[list[Any]]:
    sheets = [item for item in book.sheets_metadata if item.typ == SheetTypeEnum.WorkSheet]
    if sheet is None:
        visible = [item.name for item in sheets if item.visible == SheetVisibleEnum.Visible]
        chosen = [name for name in visible if _open(book, name).height]
        if not chosen:
            raise TableError(f"{path} is empty.")
        if len(chosen) > 1:
            chosen = [name for name in chosen if not _is_remarks(_open(book, name))] or chosen
        if len(chosen) > 1:
            choices = listing(map(repr, chosen), 12)
            raise TableError(f"{path} has the sheets {choices}. Name one after --sheet.")
    else:
        names = [item.name for item in sheets]
        chosen = [name for name in names if tidy(name).casefold() == tidy(sheet).casefold()]
        if not chosen:
            choices = listing(map(repr, names), 12)
            raise TableError(f"There is no sheet {sheet!r}. {path} has {choices}.")
    name = sheet if sheet in chosen else chosen[0]
    return _open(book, name).to_python(skip_empty_area=False)


def _open(book: CalamineWorkbook, name: str) -> CalamineSheet:
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _is_remarks(sheet: CalamineSheet) -> bool:
    """Say whether a sheet is one column of words, as a "Read me" beside the data is."""
    return sheet.width == 1 and all(isinstance(cell, str) for (cell,) in sheet.to_python())


def _written(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return " ".join(str(cell).splitlines())
