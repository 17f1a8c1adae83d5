"""Numbers such as -999 that stand for a missing value."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lowfold.messages import argument, listing

# For each column, the codes nearest its values: those and all that lie farther out mean missing.
Limits = dict[str, list[float]]

_NINES = [round(10**n - 10.0**-decimals, 2) for n in range(2, 11) for decimals in range(3)]
# Surveys tell "refused" and "not asked" from "unknown" by these.
_KIN = [code for n in range(3, 11) for code in (10**n - 2, 10**n - 3, int("8" * n), int("7" * n))]
# Rasters and NetCDF files fill their gaps with the ends of a type, written to any precision.
_FILLS = [
    float(f"{fill:.{digits}e}")
    for fill in (float(np.finfo(np.float32).max), 9.969209968386869e36)
    for digits in range(1, 17)
]
# -999.25 is the code of well logs.
_NEGATIVE = [999.25, 98, 97, 88, 77, 9, 2**15 - 1, 2**15, 2**31 - 1, 2**31]
CODES = np.union1d([*_NINES, *_KIN, *_FILLS], -np.array([*_NINES, *_KIN, *_FILLS, *_NEGATIVE]))
# How many times the other values' range a code must lie beyond them. Prices and scores end in
# nines too, but hardly a measurement is -999. A code that is commoner than its neighbours needs
# only a share of that distance.
ABOVE, BELOW, FAR_BELOW, SHARE_IF_COMMON = 2.0, 1.0, 0.25, 0.125
# The highest codes that count as far below, and as out of place among values that are not negative.
FAR_CODE, NEGATIVE_CODE = -777, -77
COMMON, NEIGHBOURS = 3, 5
# Among prices that end in nine, so does one that is this many times the others.
PRICE_RATIO = 10
# Beyond every code, and finite so that JSON can hold it.
NO_CODE = 1e200


def code_limits(numbers: pd.DataFrame, lowest: NDArray, highest: NDArray) -> Limits:
    """Find which codes would lie apart from each column's values, whether or not it holds any."""
    limits = np.column_stack(limits_beyond(lowest, highest))
    for place in np.flatnonzero(np.isin(lowest, CODES) | np.isin(highest, CODES)):
        limits[place] = _limits_among_codes(numbers.iloc[:, place].to_numpy())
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
        "the column after " + argument("keep") + " when fitting."
    ]


def _limits_among_codes(column: NDArray) -> tuple[NDArray, NDArray]:
    """Take the limits from a column's values, less the codes that lie apart from the others."""
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    plain = np.flatnonzero(~np.isin(values, CODES))
    if len(plain) < 2:
        return limits_beyond(values[0], values[-1])
    first, last = plain[0], plain[-1]
    if _are_prices(values[plain]):
        last = max(last, np.searchsorted(values, PRICE_RATIO * values[last]) - 1)
    while True:
        inner = counts[first : last + 1]
        shares = [
            SHARE_IF_COMMON if outer.max(initial=0) >= max(COMMON, near.max() + 1) else 1
            for outer, near in (
                (counts[:first], inner[:NEIGHBOURS]),
                (counts[last + 1 :], inner[-NEIGHBOURS:]),
            )
        ]
        below, above = limits_beyond(values[first], values[last], *shares)
        # A code that is near the others is one of them, and widens their range.
        if first > 0 and values[first - 1] > below:
            first -= 1
        elif last < len(values) - 1 and values[last + 1] < above:
            last += 1
        else:
            return below, above


def _are_prices(values: NDArray) -> bool:
    """Say whether most values end in a nine, as 199 and 14.99 do."""
    cents = np.round(100 * values)
    return bool(np.mean((cents % 10 == 9) | (cents % 1000 == 900)) > 1 / 2)


def limits_beyond(
    low: NDArray, high: NDArray, share_below: float = 1, share_above: float = 1
) -> tuple[NDArray, NDArray]:
    """The nearest codes that are far enough below and above a range of values."""
    span = high - low
    far_below = np.minimum(low - share_below * FAR_BELOW * span, FAR_CODE + 1)
    below = np.fmax(np.maximum(low - BELOW * span, far_below), -NO_CODE)
    below = np.where(
        low >= 0, np.maximum(below, NEGATIVE_CODE + 1 if share_below == 1 else 0), below
    )
    negative, positive = np.append(-NO_CODE, CODES[CODES < 0]), CODES[CODES > 0]
    above = np.searchsorted(positive, high + share_above * ABOVE * span, "right")
    return (
        negative[np.maximum(np.searchsorted(negative, below) - 1, 0)],
        np.append(positive, NO_CODE)[above],
    )
