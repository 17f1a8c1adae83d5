"""Whether a table's first row names its columns, and whether it lacks a name for the first."""

from collections import Counter
from itertools import pairwise

from lowfold.tables.cells import MISSING
from lowfold.tables.numbers import is_number_like

# This many columns settle it, however wide the table.
COLUMNS_TRIED = 200
# One row of noise in 360 has this many numbers in order.
LONG_RUN = 6
# A label that recurs has at least this many rows, on average.
ROWS_PER_LABEL = 4


def is_data(first: list[str], body: list[list[str]]) -> bool:
    """Say whether the first row is like the others, and so is not a header.

    Years and wavelengths are names too, but are in order, or unlike the numbers below them.
    """
    body = [row[:COLUMNS_TRIED] for row in body if len(row) >= min(len(first), COLUMNS_TRIED)]
    numbers, is_outlying, is_unlike, recurs, places = [], [], False, [], []
    for place, cell in enumerate(map(str.strip, first[:COLUMNS_TRIED])):
        below = [text for row in body if (text := row[place].strip()).lower() not in MISSING]
        if not below:
            continue
        if cell.lower() in MISSING:
            is_unlike |= len(below) == len(body)
        elif 2 * sum(map(is_number_like, below)) <= len(below):
            recurs.append(cell in below)
            is_unlike |= _is_unlike(cell, below)
        elif not is_number_like(cell):
            return False
        elif (value := _value(cell)) is not None:
            values = [number for text in below if (number := _value(text)) is not None] or [value]
            low, high = min(values), max(values)
            is_outlying.append(not low - (high - low) <= value <= high + (high - low))
            numbers.append(value)
            places.append(place)
    if not numbers:
        return bool(recurs) and all(recurs)
    if any(recurs) or len(set(numbers)) < len(numbers):
        return True
    mostly_outlying = 2 * sum(is_outlying) > len(numbers) and len(body) > 2
    if not _is_ordered(numbers):
        return not mostly_outlying
    rows = [[_value(row[place]) or 0 for place in places] for row in body]
    is_even = len({round(b - a, 9) for a, b in pairwise(numbers)}) == 1 and len(numbers) > 2
    is_series = (is_even or len(numbers) >= LONG_RUN) and 2 * sum(map(_is_ordered, rows)) <= len(
        rows
    )
    # pandas names the columns of an array 0, 1, 2.
    is_counted = [first[place].strip() for place in places] == list(map(str, range(len(places))))
    is_counted &= len(places) > 1 and (len(places) > 3 or any(v % 1 for row in rows for v in row))
    is_whole = not any(number % 1 for number in numbers)
    return not (
        mostly_outlying or is_series or is_counted or (is_unlike and (is_whole or len(numbers) > 2))
    )


def lacks_corner(header: list[str], body: list[list[str]], is_comma: bool) -> bool:
    """Say whether every row starts with a name that has no cell in the header, as R writes them."""
    if not body or {len(row) for row in body} != {len(header) + 1}:
        return False
    names = [row[0].strip() for row in body]
    if (
        not any(row[-1].strip() for row in body)
        or max(Counter(names).values()) > 1
        or not all(names)
    ):
        return False
    if not all(map(is_number_like, names)):
        return True
    # A decimal comma splits off a whole number too.
    counted = [str(number) for number in range(1, len(names) + 1)]
    return names == counted if is_comma else all(map(str.isdigit, names))


def _is_unlike(cell: str, below: list[str]) -> bool:
    if ROWS_PER_LABEL * len(set(below)) <= len(below):
        return cell not in below
    return not _has_digit(cell) and all(map(_has_digit, below))


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def _is_ordered(numbers: list[float]) -> bool:
    return len({(a < b) - (a > b) for a, b in pairwise(numbers)} - {0}) < 2


def _value(cell: str) -> float | None:
    try:
        return float(cell.strip(" %$€£¥").replace("−", "-").replace(",", "."))
    except ValueError:
        return None
