"""Match the spellings of labels to those that a model knows."""

import re
from collections import Counter
from collections.abc import Collection

import pandas as pd


def known_labels(cells: pd.Series, labels: Collection[str]) -> pd.Series:
    """Respell cells as the known labels, or NaN.

    Case is ignored, and so are the zeros of 007 and 7.0, which saving a file drops and adds,
    unless that is all that tells two of the labels apart.
    """
    counts, exact = Counter(map(_loosely, labels)), set(labels)
    loose = {key: label for label in labels if counts[key := _loosely(label)] == 1}
    spellings = {
        cell: cell if cell in exact else loose.get(_loosely(cell))
        for cell in cells.dropna().unique()
    }
    return cells.map(spellings).astype(object)


def _loosely(label: str) -> str:
    whole = re.fullmatch(r"(-?)([0-9]+)(?:[.,]0)?", label.strip())
    return whole[1] + whole[2].lstrip("0") if whole else label.strip().casefold()
