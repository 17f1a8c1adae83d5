"""Columns of text: missing values, labels and dates."""

import re
from collections.abc import Collection

import pandas as pd

from lowfold.tables.names import names_a_duration, tidy
from lowfold.tables.numbers import DURATION, looks_numeric

MISSING = (
    *("", "na", "n/a", "n.a.", "nan", "null", "<na>", "missing", "?", ".", "--", "–", "—"),
    *("\\n", "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?"),
)
_PATTERNS = [re.sub(r"[.?\\]", r"\\\g<0>", word) for word in MISSING]
# A spreadsheet's other errors, in any language, and a number that was too wide for its cell.
SHEET_ERROR = r"#[¡¿]?[A-ZÀ-ÞА-Я][A-ZÀ-ÞА-Я/0_.]+[!?]|#N(?:V|/[BD])|#GETTING_DATA|Err:\d{3}|#{4,}"
ANY_MISSING = f"(?:(?i:{'|'.join(_PATTERNS)})|{SHEET_ERROR})"
# These spellings of a missing value can also be labels.
AMBIGUOUS = ("NA", "Na", "null", "Null", "missing", "Missing")
REGION = (
    "(?i)EU|AS|AF|SA|OC|JP|EMEA|APAC|LATAM|APJ|MEA|MENA|ROW"
    "|Europe|Asia.*|Africa|Oceania|Australia|(?:South|Latin) America"
)
NORTH_AMERICA = r"(?i)N(?:orth|\.)?[ _]?Am.*|Americas?|AMER|USA?|United States"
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
# How no time of day starts. Some loggers end their day with 24:00:00.
PAST_A_DAY = r"-\d|\d+ day|(?:\d{3,}|2[5-9]|[3-9]\d):|24:[0:]*[1-9]"


def tidy_cells(column: pd.Series, labels: Collection[str] = ()) -> pd.Series:
    """Return a column as tidy text, with every spelling of a missing value but `labels` as NaN."""
    if column.dtype.kind in "iuf":
        # One empty cell makes the parser read whole numbers as floats.
        return column.astype("string").str.removesuffix(".0")
    cells = column.astype("string")
    untidy = ~cells.str.fullmatch(PLAIN_TEXT, na=True)
    if untidy.any():
        spellings = {cell: tidy(cell) for cell in cells[untidy].unique()}
        cells = cells.mask(untidy, cells[untidy].map(spellings))
    if not (is_missing := cells.str.fullmatch(ANY_MISSING, na=False)).any():
        return cells
    return cells.mask(is_missing & ~cells.isin(list(labels)) if labels else is_missing)


def ambiguous_labels(frame: pd.DataFrame, name: str, is_literal: bool = False) -> list[str]:
    """Return the words such as NA that, to judge by a column's other cells, are labels in it.

    If the column `is_literal` they all are, except among numbers or dates.
    """
    column = frame[name]
    if column.dtype.kind in "iuf":
        return []
    distinct = pd.Series(column.unique(), dtype="string").str.strip()
    if not (words := sorted(set(distinct[distinct.isin(AMBIGUOUS)]))):
        return []
    others = tidy_cells(distinct).dropna().drop_duplicates()
    if others.empty:
        return []
    if is_literal and not (looks_numeric(others) or looks_like_dates(others)):
        return words
    return [word for word in words if _is_label(word, others, frame, name)]


def _is_label(word: str, others: pd.Series, frame: pd.DataFrame, name: str) -> bool:
    if word == "Na":  # sodium
        return bool(others.str.fullmatch("[A-Z][a-z]?").all() and (others.str.len() > 1).any())
    if word != "NA":  # the second of two answers, as in "present" and "null"
        return len(others) == 1 and others.iloc[0].isalpha()
    if others.str.fullmatch(REGION).sum() >= min(2, len(others)):
        return not others.str.fullmatch(NORTH_AMERICA).any()
    are_codes = others.str.fullmatch("[A-Z]{2}").all() and len(others) > 2
    if not are_codes or others.str.fullmatch("[ACGT]+|[AB]+").all():  # genotypes
        return False
    # Among other codes, such as countries', unless this may be how the file writes its gaps.
    if frame[name].isna().any():
        return True
    return not any(
        (cells.isna() if cells.dtype.kind in "iuf" else cells == "NA").any()
        for _, cells in frame.drop(columns=name).items()
    )


def without_missing_numbers(cells: pd.Series) -> pd.Series:
    """Blank the cells that mean "missing" only in a column of numbers."""
    return cells.mask(cells.str.lower().isin(MISSING_NUMBER))


def looks_like_dates(cells: pd.Series) -> bool:
    """Say whether most cells are dates or times of day. They are never parsed."""
    first = cells.dropna().head(200)
    are_dates = 2 * first.str.lower().str.fullmatch(DATE).sum() > len(first)
    return bool(are_dates) and not looks_like_durations(cells)


def looks_like_durations(cells: pd.Series) -> bool:
    """Say whether all cells are like 0:45:10, and one of them or the name rules out a clock."""
    if not cells.dropna().head(200).str.fullmatch(DURATION).any():
        return False
    # Beside 22:07, 32:10:00 is what a spreadsheet made of 32 minutes and 10 seconds.
    written = without_missing_numbers(cells).dropna()
    is_timed = names_a_duration(str(cells.name)) or written.str.match(PAST_A_DAY).any()
    return bool(is_timed and written.str.fullmatch(DURATION).all())


def respellings(cells: pd.Series) -> dict[str, str]:
    """Map each label to a commoner one, if there is one that differs from it only in case."""
    labels = cells.value_counts().sort_index().sort_values(ascending=False, kind="stable").index
    usual = {label.casefold(): label for label in labels[::-1]}
    return {label: usual[label.casefold()] for label in labels if usual[label.casefold()] != label}
