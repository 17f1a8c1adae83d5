"""The number formats that change what a workbook's cell means, and the cells that have them.

Calamine reads values fast, but reports no format. These functions read nothing else.
"""

import io
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from typing import IO
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile

# Those of the formats that ECMA-376 numbers, and a file need not spell out, which matter here.
BUILT_IN = {2: "0.00", 4: "#,##0.00", 9: "0%", 10: "0.00%", 45: "mm:ss", 47: "mm:ss.0"}
# Quoted and escaped characters, padding, and colours.
LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]| ')


@dataclass(frozen=True)
class Format:
    """A percentage, minutes and seconds, or the least digits before and after the decimal mark."""

    is_percent: bool = False
    is_duration: bool = False
    digits: int = 0
    decimals: int = 0

    def written(self, value: float) -> str:
        """Write a number with the zeros that the sheet shows, and with all its other digits too."""
        if self.is_percent:
            return f"{Decimal(repr(value)).scaleb(2):f}%"
        if self.digits == 1:  # the common case
            return text if float(text := f"{value:.{self.decimals}f}") == value else repr(value)
        if "e" in (text := repr(abs(value))):
            return repr(value)
        whole, _, fraction = text.removesuffix(".0").partition(".")
        padded = f"{whole.zfill(self.digits)}.{fraction.ljust(self.decimals, '0')}"
        return "-" * (value < 0) + padded.removesuffix(".")


PERCENT = Format(is_percent=True)
# Takes a cell's row and column, counted from 0, and its format.
Visit = Callable[[int, int, Format], None]


@cache
def parse_format(code: str) -> Format | None:
    """Read a format code such as ``0.0%`` or ``000``. Most change nothing, and give None."""
    code = LITERAL.sub("", code).split(";")[0]
    if "%" in code:
        return PERCENT
    if re.fullmatch(r"mm?:ss(\.0+)?", code.lower()):
        return Format(is_duration=True)
    if (zeros := re.fullmatch(r"[#,]*(0+)(?:\.(0+)#*)?", code)) and code.count("0") > 1:
        return Format(digits=len(zeros[1]), decimals=len(zeros[2] or ""))
    return None


def xlsx_sheet(archive: ZipFile, name: str) -> bytes:
    """Return the XML of a sheet."""
    sheets = _elements(archive, "xl/workbook.xml", "sheet")
    sheet = next(sheet for sheet in sheets if sheet.get("name") == name)
    key = next(value for key, value in sheet.items() if key.endswith("}id"))
    links = _elements(archive, "xl/_rels/workbook.xml.rels", "Relationship")
    target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
    return archive.read(posixpath.normpath(posixpath.join("/xl", target))[1:])


def visit_xlsx(archive: ZipFile, sheet: bytes, visit: Visit) -> None:
    """Visit the cells of an .xlsx sheet that have such a format."""
    styles = "xl/styles.xml"
    if styles not in archive.namelist():
        return
    codes = BUILT_IN | {
        int(entry.attrib["numFmtId"]): entry.get("formatCode", "")
        for entry in _elements(archive, styles, "numFmts/{*}numFmt")
    }
    formats = {
        str(index): found
        for index, style in enumerate(_elements(archive, styles, "cellXfs/{*}xf"))
        if (found := parse_format(codes.get(int(style.get("numFmtId", 0)), "")))
    }
    if not formats:
        return
    row = column = -1

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column
        # A row or a cell that gives no position follows the one before.
        if tag.endswith(" c"):
            place = attributes.get("r")
            column = column_number(place.rstrip("0123456789")) if place else column + 1
            if found := formats.get(attributes.get("s", "0")):
                visit(row, column, found)
        elif tag.endswith(" row"):
            row, column = int(attributes.get("r", row + 2)) - 1, -1

    parser = expat.ParserCreate(namespace_separator=" ")
    parser.StartElementHandler = start
    parser.Parse(sheet, True)


def visit_xls(content: bytes, name: str, visit: Visit) -> None:
    """As `visit_xlsx`, for a sheet of an .xls file."""
    import xlrd

    settings = {"formatting_info": True, "on_demand": True, "ragged_rows": True}
    try:
        book = xlrd.open_workbook(
            file_contents=content,
            logfile=io.StringIO(),
            ignore_workbook_corruption=True,
            **settings,
        )
        sheet = book.sheet_by_name(name)
    except (xlrd.XLRDError, xlrd.compdoc.CompDocError) as error:
        raise ValueError(error) from None
    formats = [parse_format(book.format_map[xf.format_key].format_str or "") for xf in book.xf_list]
    for row in range(sheet.nrows):
        for column, cell in enumerate(sheet.row(row)):
            if cell.xf_index is not None and (found := formats[cell.xf_index]):
                visit(row, column, found)


def visit_ods(content: IO[bytes], name: str, visit: Visit) -> None:
    """As `visit_xlsx`, for an .ods file's content, whose cells hold the text that they show."""
    is_chosen, row = False, 0
    for event, element in ElementTree.iterparse(content, ("start", "end")):
        if event == "start" and element.tag.endswith("}table"):
            is_chosen = _attribute(element, "name") == name
        elif event == "end" and element.tag.endswith("}table-row"):
            if is_chosen:
                rows = range(
                    row, row := row + int(_attribute(element, "number-rows-repeated") or 1)
                )
                for column, found in _ods_formats(element):
                    for repeat in rows:
                        visit(repeat, column, found)
            element.clear()


def _ods_formats(row: ElementTree.Element) -> Iterator[tuple[int, Format]]:
    start = 0
    for cell in row:
        stop = start + int(_attribute(cell, "number-columns-repeated") or 1)
        kind, found = _attribute(cell, "value-type"), None
        if kind == "percentage":
            found = PERCENT
        elif kind == "float":
            # Zeros matter only where the text is the value itself, and not rounded or grouped.
            shown = cell.findtext("{*}p", "").replace(",", ".")
            value = float(_attribute(cell, "value") or 0)
            if re.fullmatch(r"-?\d+(\.\d+)?", shown) and float(shown) == value:
                found = parse_format(re.sub(r"\d", "0", shown.removeprefix("-")))
        if found:
            yield from ((column, found) for column in range(start, stop))
        start = stop


def _attribute(element: ElementTree.Element, name: str) -> str | None:
    return next((value for key, value in element.items() if key.endswith(f"}}{name}")), None)


def _elements(archive: ZipFile, part: str, tag: str) -> list[ElementTree.Element]:
    return ElementTree.fromstring(archive.read(part)).findall(f".//{{*}}{tag}")


@cache
def column_number(letters: str) -> int:
    """Count a column from 0, so that AA is 26."""
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(letters[::-1])) - 1
