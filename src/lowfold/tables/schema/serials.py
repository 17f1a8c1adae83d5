"""Dates that were saved as plain numbers, and would be fitted as measurements."""

import pandas as pd

from lowfold.tables.names import may_name_a_moment

# Spreadsheets count days from 1900. These are the years 1970 to 2049, and 2000 to 2039.
SERIAL_DAYS = (25_569, 54_789)
RECENT_SERIAL_DAYS = (36_526, 51_136)
# Seconds and milliseconds from 1970, for the years 2000 to 2049.
UNIX_TIMES = ((946_684_800, 2_524_608_000), (946_684_800_000, 2_524_608_000_000))
COMPACT_DATES = (19_000_101, 20_991_231)
LEAST_DATE = SERIAL_DAYS[0]
# Measurements follow a pattern of the calendar less often than this.
CHANCE = 1e-5


def holds_dates(column: pd.Series, lowest: float, highest: float) -> bool:
    """Say whether numbers are evidently dates, by their form, their pattern or their name.

    Size alone is no evidence: salaries and counts are whole numbers of the same size.
    """
    if _within(COMPACT_DATES, lowest, highest):
        values = column.dropna()
        month, day = divmod(values % 10_000, 100)
        return bool((month.between(1, 12) & day.isin(range(1, 32))).all())
    if might_hold_dates(column, lowest, highest) and _follow_a_calendar(column):
        return True
    in_range = any(_within(span, lowest, highest) for span in (SERIAL_DAYS, *UNIX_TIMES))
    return in_range and may_name_a_moment(column.name)


def might_hold_dates(column: pd.Series, lowest: float, highest: float) -> bool:
    """Say whether all values are whole numbers that a spreadsheet would show as recent dates."""
    return _within(RECENT_SERIAL_DAYS, lowest, highest) and not (column % 1).any()


def _follow_a_calendar(column: pd.Series) -> bool:
    """Say whether serial days are all working days, a week apart, or a month's first or last."""
    days = column.dropna().unique().astype(int)
    dates = pd.to_datetime(days, unit="D", origin="1899-12-30")
    patterns = [
        (dates.day_of_week < 5, 5 / 7),
        (days[1:] % 7 == days[0] % 7, 1 / 7),
        (dates.is_month_start | dates.is_month_end, 1 / 15),
    ]
    return any(fits.all() and share ** len(fits) < CHANCE for fits, share in patterns)


def _within(span: tuple[int, int], lowest: float, highest: float) -> bool:
    return bool(span[0] <= lowest and highest <= span[1])
