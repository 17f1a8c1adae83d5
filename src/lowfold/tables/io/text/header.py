"""Whether a table's first row names its columns, and whether it lacks a name for the first."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from lowfold.tables.cells import MISSING
from lowfold.tables.numbers import is_number_like

# This many columns settle it, however wide the table.
COLUMNS_TRIED = 200
# One row of noise in 360 has this many numbers in order.
LONG_RUN = 6
# A label that recurs has at least this many rows, on average.
ROWS_PER_LABEL = 4


def is_data(first: list[str], body: list[list[str]]) -> bool:
    """Say whether the first row is like the others, and so is not a header."""
    cells = [cell.strip() for cell in first[:COLUMNS_TRIED]]
    body = [row for row in body if len(row) >= len(cells)]
    places, recurs, has_odd_word = [], [], False
    for place, cell in enumerate(cells):
        below = [text for row in body if (text := row[place].strip()).lower() not in MISSING]
        if not below:
            continue
        if cell.lower() in MISSING:
            has_odd_word |= len(below) == len(body)
        elif 2 * sum(map(is_number_like, below)) <= len(below):
            recurs.append(cell in below)
            has_odd_word |= _is_unlike(cell, below)
        elif is_number_like(cell):
            places.append(place)
        else:
            return False
    if not places:
        return bool(recurs) and all(recurs)
    if any(recurs):
        return True
    corners = [row[0].strip() for row in body]
    has_odd_corner = (
        0 not in places and all(corners) and (not cells[0] or _is_unlike(cells[0], corners))
    )
    numbers = np.array([[_value(row[place]) for place in places] for row in [cells, *body]])
    is_read = np.isfinite(numbers[0])
    # Samples' numbers come in any order, but after a corner that is unlike the names below it.
    if has_odd_corner and len(set(numbers[0])) == len(places) > 2 and not (numbers[0] % 1).any():
        return False
    return not _are_names(numbers[0, is_read], numbers[1:, is_read], has_odd_word)


def _are_names(first: NDArray[np.float64], rows: NDArray[np.float64], has_odd_word: bool) -> bool:
    """Years and wavelengths are names too, but are in order, or unlike the numbers below them."""
    if not len(first) or len(set(first)) < len(first):
        return False
    low, high = np.fmin.reduce(rows), np.fmax.reduce(rows)
    excess = np.maximum(low - first, first - high)
    is_outlying = (excess > high - low) & (len(rows) > 2)
    if is_outlying.mean() > 1 / 2:
        return True
    if not _is_ordered(first):
        return False
    # pandas names the columns of an array 0, 1, 2.
    if len(first) > 1 and np.array_equal(first, np.arange(len(first))):
        return len(first) > 3 or bool((excess > 0).any() or np.nansum(rows % 1))
    # Doses rise by a factor.
    scales = [first, np.log(first)] if (first > 0).all() else [first]
    is_even = len(first) > 2 and any(np.allclose(np.diff(x), x[1] - x[0]) for x in scales)
    if (is_even or len(first) >= LONG_RUN) and _is_ordered(rows).mean() <= 1 / 2:
        return True
    if (first % 1).any():
        return has_odd_word and len(first) > 2
    # Hours such as 0, 2, 8 and 24 head curves that rise as they do, but not in whole numbers.
    is_only_whole = len(first) > 3 and len(rows) > 2 and (rows % 1 > 0).any(axis=1).all()
    return has_odd_word or bool(is_outlying.any() or is_only_whole)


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
    # As "sample" is unlike S1 and S2, and "gene" unlike TP53 and ACTB.
    traits = (_has_digit, str.isupper)
    return any(not has(cell) and all(map(has, below)) for has in traits)


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def _is_ordered(rows: NDArray[np.float64]) -> NDArray[np.bool_]:
    steps = np.diff(rows)
    return np.asarray(~(steps > 0).any(axis=-1) | ~(steps < 0).any(axis=-1))


def _value(cell: str) -> float:
    try:
        value = float(cell.strip(" %$€£¥").replace("−", "-").replace(",", "."))
    except ValueError:
        return np.nan
    return value if abs(value) < np.inf else np.nan
