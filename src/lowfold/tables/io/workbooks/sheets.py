"""Choose a workbook's sheet, and read its cells."""

import io
import re
import warnings
from datetime import datetime, time
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from lowfold.messages import argument, listing
from lowfold.tables.io.sources import opened
from lowfold.tables.io.workbooks.number_formats import (
    Visit,
    column_number,
    visit_ods,
    visit_xls,
    visit_xlsx,
    xlsx_sheet,
)
from lowfold.tables.messages import TableError
from lowfold.tables.names import tidy

Rows = list[list[Any]]

# Calamine holds these in 8 MB.
SMALL_SHEET_CELLS = 2**18


class Workbook:
    """An .xlsx, .xlsb, .xls or .ods file, known by its content whatever its suffix."""

    def __init__(self, path: Path) -> None:
        with opened(path) as file:
            self.path, self._content = path, file.read()
        try:
            self._book = CalamineWorkbook.from_filelike(io.BytesIO(self._content))
            is_zip = self._content.startswith(b"PK")
            self._archive = ZipFile(io.BytesIO(self._content)) if is_zip else None
        except (CalamineError, BadZipFile) as error:
            raise self._damaged(error) from None
        self._parts = self._archive.namelist() if self._archive else []

    def sheet(self, wanted: str | None) -> tuple[str, Rows]:
        """Return the name and rows of the sheet that is wanted, or of the only one with a table."""
        sheets = [s for s in self._book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        if wanted is not None:
            names = [sheet.name for sheet in sheets]
            alike = [name for name in names if tidy(name).casefold() == tidy(wanted).casefold()]
            if not alike:
                choices = listing(map(repr, names), 12)
                raise TableError(f"There is no sheet {wanted!r}. {self.path} has {choices}.")
            name = wanted if wanted in alike else alike[0]
            return name, self._rows(name)
        tables: dict[str, Rows] = {}
        remarks: dict[str, Rows] = {}
        for name in (sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible):
            if rows := self._rows(name):
                # Of several tables only the names are needed.
                (remarks if _is_remarks(rows) else tables)[name] = [] if tables else rows
        if not (chosen := tables or remarks):
            raise TableError(f"{self.path} is empty.")
        if len(chosen) > 1:
            choices = listing(map(repr, chosen), 12)
            raise TableError(
                f"{self.path} has the sheets {choices}. Name one after " + argument("sheet") + "."
            )
        return chosen.popitem()

    def visit_formats(self, name: str, visit: Visit) -> bool:
        """Visit a sheet's formatted cells, and say whether its formats can be read at all."""
        try:
            if self._archive is None:
                visit_xls(self._content, name, visit)
            elif "xl/workbook.xml" in self._parts:
                visit_xlsx(self._archive, xlsx_sheet(self._archive, name), visit)
            elif "content.xml" in self._parts:
                with self._archive.open("content.xml") as content:
                    visit_ods(content, name, visit)
            else:
                return False
        except (BadZipFile, ExpatError, KeyError, ParseError, ValueError) as error:
            raise self._damaged(error) from None
        return True

    def _rows(self, name: str) -> Rows:
        """Read the rows, which may differ in length, down to the last that is not blank."""
        try:
            if self._is_sparse(name):
                rows = self._sparse_rows(name)
            else:
                sheet = self._book.get_sheet_by_name(name, load_merged_cells=False)
                rows = sheet.to_python(skip_empty_area=False)
        except (CalamineError, BadZipFile, ParseError, KeyError) as error:
            raise self._damaged(error) from None
        while rows and not (rows[-1] and any(map(is_filled, rows[-1]))):
            rows.pop()
        return rows

    def _is_sparse(self, name: str) -> bool:
        """Calamine fills the rectangle round all cells, so one stray cell can cost gigabytes."""
        if self._archive is None or "xl/workbook.xml" not in self._parts:
            return False
        xml = xlsx_sheet(self._archive, name)
        corner = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', xml[:4096])
        last_row = re.match(rb'row r="(\d+)"', xml[max(0, xml.rfind(b'row r="')) :][:20])
        height = max(int(corner[2]) if corner else 0, int(last_row[1]) if last_row else 0)
        width = column_number(corner[1].decode()) + 1 if corner else 1
        # A cell that is written takes more than ten bytes.
        return height * width > max(len(xml), SMALL_SHEET_CELLS)

    def _sparse_rows(self, name: str) -> Rows:
        """openpyxl is eight times slower, but reads only the cells that are there."""
        import openpyxl

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # of what would be lost in saving again
            book = openpyxl.load_workbook(io.BytesIO(self._content), read_only=True, data_only=True)
            book[name].reset_dimensions()
            nothing: list[Any] = []
            return [list(map(_as_calamine, row)) if row else nothing for row in book[name].values]

    def _damaged(self, error: Exception) -> TableError:
        return TableError(
            f"{self.path} cannot be opened as a workbook ({error}). Save it again without a "
            "password or, if it is text, end its name in .csv."
        )


def is_filled(cell: object) -> bool:
    """Say whether a cell holds more than spaces."""
    return not isinstance(cell, str) or bool(cell.strip())


def _as_calamine(cell: Any) -> Any:
    if isinstance(cell, datetime) and cell.time() == time():
        return cell.date()
    return "" if cell is None else float(cell) if type(cell) is int else cell


def _is_remarks(rows: Rows) -> bool:
    """Say whether a sheet is one column of words, as a "Read me" beside the data is."""
    places = set()
    for row in rows:
        places |= {place for place, cell in enumerate(row) if is_filled(cell)}
        if len(places) > 1 or not all(isinstance(cell, str) for cell in row):
            return False
    return True
