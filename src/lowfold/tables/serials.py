"""Dates that were saved as plain numbers, and would be fitted as measurements."""

import pandas as pd

from lowfold.tables.names import may_name_a_moment

# Spreadsheets count days from 1900. These are the years 1970 to 2049, and 2000 to 2039.
SERIAL_DAYS = (25_569, 54_789)
RECENT_SERIAL_DAYS = (36_526, 51_136)
# Seconds and milliseconds from 1970, for the years 2000 to 2049.
UNIX_TIMES = ((946_684_800, 2_524_608_000), (946_684_800_000, 2_524_608_000_000))
COMPACT_DATES = (19_000_101, 20_991_231)


def holds_dates(column: pd.Series, lowest: float, highest: float) -> bool:
    """Say whether numbers are evidently dates: like 20240131, or in range under a telling name."""
    if _within(COMPACT_DATES, lowest, highest):
        values = column.dropna()
        month, day = divmod(values % 10_000, 100)
        return bool((month.between(1, 12) & day.isin(range(1, 32))).all())
    in_range = any(_within(span, lowest, highest) for span in (SERIAL_DAYS, *UNIX_TIMES))
    return in_range and may_name_a_moment(column.name)


def might_hold_dates(column: pd.Series, lowest: float, highest: float) -> bool:
    """Say whether all values are whole numbers that a spreadsheet would show as recent dates."""
    return _within(RECENT_SERIAL_DAYS, lowest, highest) and not (column % 1).any()


def _within(span: tuple[int, int], lowest: float, highest: float) -> bool:
    return bool(span[0] <= lowest and highest <= span[1])
