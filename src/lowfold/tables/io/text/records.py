"""Split lines into cells with the csv module, and catch quotation marks that are not quotes."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from importlib.util import find_spec, module_from_spec
from typing import Any

from lowfold.tables.messages import TableError
from lowfold.tables.numbers import is_number_like

LONGEST_CELL = 2**27


def _own_csv_module() -> Any:
    """The limit on a cell's length is the module's, and the user's programs rely on theirs."""
    spec: Any = find_spec("_csv")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(LONGEST_CELL)
    return module


_csv = _own_csv_module()


def records(
    lines: Iterable[str], delimiter: str, strict: bool = True, first_line: int = 1
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's first line and its cells."""
    reader = _csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = first_line
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + first_line
    except _csv.Error as error:
        raise TableError(
            f"Line {line} has a quotation mark that does not close at the end of its cell "
            f"({error}). Close or remove it."
        ) from None


def quote_dittos(text: str, delimiter: str) -> str:
    """Quote each cell that is a lone quotation mark, which would otherwise open a long cell."""
    inside = f"[^{delimiter}\\n]"
    return re.sub(rf'"(?<!{inside}")(?!{inside})', '""""', text)


def has_dittos(lines: list[str], delimiter: str) -> bool:
    """Say whether lone quotation marks are cells, since more rows are then of one width."""
    mended = [quote_dittos(line, delimiter) if '"' in line else line for line in lines]
    if mended == lines:
        return False
    before, after = (
        Counter(len(row) for _, row in records(text, delimiter, strict=False) if len(row) > 1)
        for text in (lines, mended)
    )
    if not after:
        return False
    ((width, n_rows),) = after.most_common(1)
    changed = (new for new, old in zip(mended, lines, strict=True) if new != old)
    widths = {len(row) for line in changed for _, row in records([line], delimiter, strict=False)}
    is_better = n_rows > before[width] or not _all_closed(lines, delimiter)
    return widths == {width} and is_better and _all_closed(mended, delimiter)


def refuse_swallowed_rows(row: list[str], line: int, delimiter: str, width: int) -> None:
    """Raise an error if the lines of a quoted cell are rows between stray quotation marks."""
    rows = [text.split(delimiter) for text in delimiter.join(row).split("\n")]
    if len(rows) < 2 or width < 2 or min(map(len, rows)) < width:
        return
    columns = zip(*rows, strict=False)
    has_numbers = any(all(is_number_like(cell.strip()) for cell in column) for column in columns)
    if has_numbers or (len(rows) > 3 and {len(cells) for cells in rows} == {width}):
        raise TableError(
            f"Line {line} has a quotation mark that makes one cell of the rows down to line "
            f'{line + len(rows) - 1}. Remove it, or write a cell that is one mark as """".'
        )


def _all_closed(lines: list[str], delimiter: str) -> bool:
    try:
        return all(True for _ in records(lines, delimiter))
    except TableError:
        return False
