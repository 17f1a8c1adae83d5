"""Match the spellings of labels to those that a model knows."""

import re
from collections import Counter
from collections.abc import Collection

import pandas as pd

_NUMBER = re.compile(r"(-?)([0-9]+)(?:[.,]([0-9]+))?")
# Plot 1.10 is not plot 1.1.
_PADDED_FRACTION = re.compile(r".*[.,][0-9]+0")


def known_labels(cells: pd.Series, labels: Collection[str], *, by_value: bool = False) -> pd.Series:
    """Respell cells as the known labels, or NaN.

    Case is ignored, and so are the zeros of 007 and 7.0, which saving a file drops and adds, and
    a zero that 0.50 has lost. Where only zeros tell two labels apart, all zeros count. With
    `by_value` the labels were made from numbers, so 1.10 is 1.1 as well.
    """
    counts, exact = Counter(map(_loosely, labels)), set(labels)
    zeros_count = any(n > 1 and _NUMBER.fullmatch(key) for key, n in counts.items())
    loose = {key: label for label in labels if counts[key := _loosely(label)] == 1}

    def known(cell: str) -> str | None:
        if cell in exact:
            return cell
        is_padded = not by_value and _PADDED_FRACTION.fullmatch(cell)
        if _NUMBER.fullmatch(cell) and (zeros_count or is_padded):
            return None
        return loose.get(_loosely(cell))

    return cells.map({cell: known(cell) for cell in cells.dropna().unique()}).astype(object)


def _loosely(label: str) -> str:
    if number := _NUMBER.fullmatch(label.strip()):
        sign, whole, fraction = number.groups("")
        return f"{sign}{whole.lstrip('0') or 0}.{fraction.rstrip('0') or 0}"
    return label.strip().casefold()
