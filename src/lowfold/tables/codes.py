"""Numbers such as -999 that stand for a missing value."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lowfold.tables.messages import listing

# For each column, the codes nearest its values: those and all that lie farther out mean missing.
Limits = dict[str, list[float]]

_NINES = [round(10**n - 10.0**-decimals, 2) for n in range(2, 11) for decimals in range(3)]
# Surveys tell "refused" and "not asked" from "unknown" by these.
_KIN = [code for n in range(3, 11) for code in (10**n - 2, 10**n - 3, int("8" * n), int("7" * n))]
# -999.25 is the code of well logs.
CODES = np.unique([*_NINES, *_KIN, *(-np.array([*_NINES, *_KIN, 999.25, 98, 97, 88, 77, 9]))])
# How many times the other values' range a code must lie beyond them. Prices and scores end in
# nines too, but hardly a measurement is -999.
ABOVE, BELOW, FAR_BELOW = 2.0, 1.0, 0.25
NO_CODE = 1e11


def code_limits(numbers: pd.DataFrame, lowest: NDArray, highest: NDArray) -> Limits:
    """Find which codes would lie apart from each column's values, whether or not it holds any."""
    low, high = lowest.copy(), highest.copy()
    for place in np.flatnonzero(np.isin(lowest, CODES) | np.isin(highest, CODES)):
        low[place], high[place] = _range_without_codes(numbers.iloc[:, place].to_numpy())
    limits = np.column_stack(_limits(low, high))
    return dict(zip(numbers.columns, limits.tolist(), strict=True))


def without_codes(
    numbers: pd.DataFrame, limits: Mapping[str, list[float]], lowest: NDArray, highest: NDArray
) -> tuple[pd.DataFrame, list[str]]:
    """Empty the cells that hold a code, and say which those were."""
    emptied, found = {}, []
    for name, least, most in zip(numbers.columns, lowest, highest, strict=True):
        below, above = limits.get(name, (-np.inf, np.inf))
        if least <= below or most >= above:
            column = numbers[name]
            if (is_code := ((column <= below) | (column >= above)) & column.isin(CODES)).any():
                emptied[name] = column.mask(is_code)
                codes = " and ".join(f"{code:.12g}" for code in np.unique(column[is_code]))
                found.append(f"{codes} in {name!r}")
    if not emptied:
        return numbers, []
    numbers = pd.concat([numbers.drop(columns=list(emptied)), pd.DataFrame(emptied)], axis=1)[
        numbers.columns
    ]
    return numbers, [
        f"Read as codes for a missing value: {listing(found, 12)}. If they are true values, name "
        "the column after --keep when fitting."
    ]


def _range_without_codes(column: NDArray) -> tuple[float, float]:
    """Peel off the extreme values that are codes and lie apart from all the others."""
    values = np.unique(column[~np.isnan(column)])
    plain = np.flatnonzero(~np.isin(values, CODES))
    if len(plain) < 2:
        return values[0], values[-1]
    first, last = plain[0], plain[-1]
    # A code that is near the others is one of them, and widens their range.
    while True:
        below, above = _limits(values[first], values[last])
        if first > 0 and values[first - 1] > below:
            first -= 1
        elif last < len(values) - 1 and values[last + 1] < above:
            last += 1
        else:
            return values[first], values[last]


def _limits(low: NDArray, high: NDArray) -> tuple[NDArray, NDArray]:
    span = high - low
    below = np.maximum(low - BELOW * span, np.minimum(low - FAR_BELOW * span, -776))
    # Among values that are never negative, a negative code needs no distance.
    below = np.where(low >= 0, np.maximum(below, -76), below)
    negative, positive = np.append(-NO_CODE, CODES[CODES < 0]), np.append(CODES[CODES > 0], NO_CODE)
    return (
        negative[np.maximum(np.searchsorted(negative, np.nan_to_num(below, nan=-NO_CODE)) - 1, 0)],
        positive[
            np.minimum(np.searchsorted(positive, high + ABOVE * span, "right"), len(positive) - 1)
        ],
    )
