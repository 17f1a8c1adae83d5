"""Columns of text: missing values, labels and dates."""

import pandas as pd

from lowfold.tables.names import tidy

MISSING = (
    *("", "na", "n/a", "n.a.", "nan", "null", "<na>", "missing", "?", ".", "--", "–", "—"),
    *("\\n", "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#null!"),
)
# Among labels these are answers in their own right.
MISSING_NUMBER = ("-", "none", "nil")
# ASCII words between single spaces, which need no tidying.
PLAIN_TEXT = "[!-~]+(?: [!-~]+)*"

MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATES = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)",
    r"\d{4}[-/][01]\d",
    r"\d\d?:\d\d(?::\d\d)?",
    rf"(?:\d\d?\.?[- ]?)?{MONTH}[-.,/ ]*\d+,?",
)
DATE = rf"(?:[a-z]{{3,9}}, )?(?:{'|'.join(DATES)})(?:[-t ].*)?"


def tidy_cells(column: pd.Series) -> pd.Series:
    """Return a column as tidy text, with every spelling of a missing value as NaN."""
    if column.dtype.kind in "iuf":
        # One empty cell makes the parser read whole numbers as floats.
        return column.astype("string").str.removesuffix(".0")
    cells = column.astype("string")
    untidy = ~cells.str.fullmatch(PLAIN_TEXT, na=True)
    if untidy.any():
        spellings = {cell: tidy(cell) for cell in cells[untidy].unique()}
        cells = cells.mask(untidy, cells[untidy].map(spellings))
    return cells.mask(cells.str.lower().isin(MISSING))


def without_missing_numbers(cells: pd.Series) -> pd.Series:
    """Blank the cells that mean "missing" only in a column of numbers."""
    return cells.mask(cells.str.lower().isin(MISSING_NUMBER))


def looks_like_dates(cells: pd.Series) -> bool:
    """Say whether most cells are dates or times of day. They are never parsed."""
    first = cells.dropna().head(200)
    return bool(2 * first.str.lower().str.fullmatch(DATE).sum() > len(first))


def respellings(cells: pd.Series) -> dict[str, str]:
    """Map each label to a commoner one, if there is one that differs from it only in case."""
    labels = cells.value_counts().sort_index().sort_values(ascending=False, kind="stable").index
    usual = {label.casefold(): label for label in labels[::-1]}
    return {label: usual[label.casefold()] for label in labels if usual[label.casefold()] != label}
