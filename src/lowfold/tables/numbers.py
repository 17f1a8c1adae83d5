"""Numbers as people write them: decimal commas, grouped digits, currency and percent signs."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from lowfold.messages import argument, slot
from lowfold.tables.messages import TableError

SAMPLE_CELLS = 20_000
UNIT = "[%$€£¥]"
SPACES = " \u00a0\u202f'’"
# Loose on purpose: "<0.1" and "(12)" cannot be read, but they mark a column of numbers.
NUMBER_LIKE = rf"[-+−<>≤≥~(' ]*{UNIT}?[-+− ]*[.,]?\d[\d.,{SPACES}]*(?:[eE][-+−]?\d+)?-? ?{UNIT}?\)?"
# Hours, minutes and seconds as a spreadsheet writes them, after days as pandas and Python do.
DURATION = r"(?:(-?\d+) days?,? \+?)?(-?)(\d+):([0-5]\d):([0-5]\d(?:[.,]\d+)?)"
EITHER_MARK = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def find_decimal(cells: Iterable[str], delimiter: str) -> str | None:
    """Return the decimal mark that most cells show, or None if no cell shows one.

    Raises
    ------
    TableError
        If the only evidence is like 1,234, which may be one or a thousand.
    """
    shown = {mark: re.compile(rf"(?:{_whole(mark)})?[{mark}]\d+(?:[eE].+)?") for mark in ".,"}
    votes = dict.fromkeys(shown, 0)
    doubtful = None
    for cell in cells:
        digits = cell.strip().strip("+-−%$€£¥ \u00a0")
        if not EITHER_MARK.fullmatch(digits):
            for mark, pattern in shown.items():
                votes[mark] += bool(pattern.fullmatch(digits))
        # Where a point groups thousands, commas mark decimals and so do not separate cells.
        elif "," in digits or delimiter != ",":
            doubtful = doubtful or cell
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    if doubtful:
        raise TableError(
            f"The mark in {doubtful!r} may separate decimals or thousands, and no other number "
            "in the first rows settles it. Pass "
            + argument("decimal", ".")
            + " or "
            + argument("decimal", ",")
            + "."
        )
    return None


def contradicts(mark: str, cells: list[str], delimiter: str) -> bool:
    """Say whether cells, on their own, would be read with the other decimal mark."""
    try:
        shown = find_decimal(cells, delimiter)
    except TableError:
        return False
    # Between commas, 1.234 is taken for a fraction without further evidence.
    if (
        shown is None
        and delimiter == ","
        and any(EITHER_MARK.fullmatch(c.strip(" +-")) for c in cells)
    ):
        shown = "."
    return shown not in (None, mark)


def is_number_like(cell: str) -> bool:
    """Say whether a cell is written like a number, readable or not."""
    return re.fullmatch(NUMBER_LIKE, cell) is not None


def looks_numeric(cells: pd.Series) -> bool:
    """Say whether most cells, or most distinct cells, are written like numbers."""
    counts = cells.value_counts()
    numeric = np.asarray(counts.index.str.fullmatch(f"(?:{NUMBER_LIKE}|{DURATION})"), dtype=bool)
    return bool(2 * numeric.sum() > len(counts) or 2 * counts[numeric].sum() > counts.sum())


def parse_numbers(cells: pd.Series, decimal: str | None) -> pd.Series:
    """Convert a column of text to floats, or raise an error that names the first stray cell."""
    written = cells.dropna()
    digits = written.str.replace("−", "-")
    if len(digits) and re.fullmatch(DURATION, digits.iloc[0]):
        return _seconds(digits).reindex(cells.index)
    # A sign is dropped only if all cells share it, since 5% and 5 are not on one scale.
    if unit := re.search(UNIT, digits.iloc[0]) if len(digits) else None:
        if not (shared := digits.str.contains(unit[0], regex=False)).all() and shared.mean() > 0.5:
            raise TableError(
                f"Line {shared.idxmin()}, column {cells.name!r}: {written[~shared].iloc[0]!r} "
                f"lacks the {unit[0]} of the other cells. Correct or empty the cell."
            )
        if shared.all():
            digits = digits.str.replace(f" ?[{unit[0]}] ?", "", regex=True)

    mark = decimal or "."
    whole = _whole(decimal) if decimal else r"\d+"
    unsigned = rf"(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+"
    valid = digits.str.fullmatch(rf"[-+]?(?:{unsigned})(?:[eE][-+]?\d+)?")
    if not valid.all():
        raise _stray(written[~valid], mark, first=cells.index[0] == valid.idxmin())
    plain = digits.str.replace(f"[^-+0-9eE{mark}]", "", regex=True).str.replace(mark, ".")
    return plain.astype(float).reindex(cells.index)


def _seconds(cells: pd.Series) -> pd.Series:
    """Read durations in the unit that they have in workbooks and Parquet."""
    parts = cells.str.extract(f"^{DURATION}$")
    if (is_stray := parts[4].isna()).any():
        raise _stray(cells[is_stray], ".", first=False)
    days, hours, minutes, seconds = (
        pd.to_numeric(parts[place].str.replace(",", ".")).fillna(0).astype(float)
        for place in (0, 2, 3, 4)
    )
    clock = (3600 * hours + 60 * minutes + seconds) * np.where(parts[1] == "-", -1, 1)
    return (86_400 * days + clock).rename(cells.name)


def _whole(decimal: str) -> str:
    """Pattern for the digits before a decimal mark, which may be grouped in threes."""
    other = "," if decimal == "." else "."
    return rf"[1-9]\d{{0,2}}(?:[{other}{SPACES}]\d{{3}})+|\d+"


def _stray(cells: pd.Series, mark: str, first: bool) -> TableError:
    cell = cells.iloc[0]
    count = slot("first_of", "the first of")
    more = " (" + count + f" {len(cells):,} such cells)" if len(cells) > 1 else ""
    remedy: str
    if re.fullmatch(r"[-+]?\d*[.,][\d.,]+", cell):
        remedy = (
            f"The decimal mark was taken to be {mark!r}: correct the cell or pass "
            + argument("decimal")
            + "."
        )
    elif first and len(cells) == 1 and not re.search(r"\d", cell):
        remedy = "Correct or empty the cell or, if the line gives units, remove it."
    else:
        other = slot("or_name_column", ", or name the column after ignore= or categories=")
        remedy = "Correct or empty the cell" + other + "."
    return TableError(
        f"Line {cells.index[0]}, column {cells.name!r}: {cell!r} is not a number"
        + more
        + ". "
        + remedy
    )
