"""The levels of a categorical variable: their order, and which of them a formula means."""

import unicodedata
from contextlib import suppress
from numbers import Real

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

# Unicode's collation puts these before the digits, in this order: "-" before "+", "<5" before "5".
_MARKS = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
_MARKS_FIRST = {ord(mark): rank for rank, mark in enumerate(_MARKS)}


def factorize(labels: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Codes and the levels that occur, in a categorical's own order or else sorted.

    Text is sorted as in a dictionary, which is how R sorts it in an English locale.
    """
    codes, levels = factorize_groups(labels)
    if isinstance(labels.dtype, pd.CategoricalDtype) or infer_dtype(levels) != "string":
        return codes, levels
    keys = [_dictionary_key(level) for level in levels.tolist()]
    order = np.array(sorted(range(len(keys)), key=keys.__getitem__), dtype=np.intp)
    return order.argsort()[codes], levels.take(order)


def factorize_groups(labels: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """As `factorize`, with text by code point: faster, for groups whose order has no meaning."""
    if labels.dtype == np.int64 and 0 <= labels.min() <= labels.max() < 2 * len(labels):
        occurs = np.bincount(labels) > 0  # several times as fast as hashing
        return (occurs.cumsum() - 1).take(labels.to_numpy()), pd.Index(np.flatnonzero(occurs))
    codes, levels = pd.factorize(labels, sort=True)
    return codes, pd.Index(np.asarray(levels))


def _dictionary_key(text: str) -> tuple[str, str, str]:
    """Letters decide, then accents, then case with the lower first."""
    accented = unicodedata.normalize("NFKD", text.casefold())
    letters = "".join(letter for letter in accented if not unicodedata.combining(letter))
    return letters.translate(_MARKS_FIRST), accented, text.swapcase()


def find_level(levels: pd.Index, wanted: str | float) -> int | None:
    """The position of the level that is written as `wanted`, or else that is the same number."""
    for position, level in enumerate(levels):
        if str(wanted) in (str(level), str(level).removesuffix(" 00:00:00")):
            return position
    with suppress(ValueError, OverflowError):
        number = {"TRUE": 1.0, "FALSE": 0.0}.get(str(wanted))
        number = float(wanted) if number is None else number
        for position, level in enumerate(levels):
            if isinstance(level, Real) and level == number:
                return position
    return None
