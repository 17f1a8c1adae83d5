"""Columns that number the rows, and would be fitted as measurements."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lowfold.tables.names import may_name_a_counter, names_a_clock, names_a_quantity
from lowfold.tables.schema.serials import CHANCE

FIRST_ROWS = 64
CHUNK_CELLS = 2**20
# Rows that were pasted twice bring their numbers with them.
DISTINCT_SHARE = 0.8
YEARS = (1500, 2100)
# With fewer rows, steps of 5 or 10 are more often the settings of an experiment.
FEWEST_STEPPED = 50


class Spacing(NamedTuple):
    """For columns of whole numbers: how many cells are tied, and how many a single step apart.

    Two measurements are one step apart only twice as often as they are tied, whatever their
    distribution. Numbers that were given out to rows are never tied, whatever their gaps.
    """

    tied: Any
    adjacent: Any
    step: Any

    @classmethod
    def of(cls, values: NDArray[np.float64]) -> "Spacing":
        """A column with a fraction in it counts as all ties."""
        with np.errstate(invalid="ignore"):
            gaps = np.diff(np.sort(values, axis=0), axis=0)
            is_whole = ~((values != np.floor(values)) & ~np.isnan(values)).any(axis=0)
            step = np.gcd.reduce(np.nan_to_num(gaps).clip(0, 2**53).astype(np.int64), axis=0)
        tied = np.where(is_whole, (gaps == 0).sum(axis=0), len(values))
        return cls(tied, is_whole * ((gaps == step) & (gaps > 0)).sum(axis=0), step)

    @property
    def lacks_ties(self) -> Any:
        """Whether ties are too rare for chance, by Chernoff's bound on a binomial count."""
        pairs = np.maximum(self.tied + self.adjacent, 1)
        surprise = self.tied * np.log(3 * np.maximum(self.tied, 1) / pairs)
        surprise += self.adjacent * np.log(1.5 * np.maximum(self.adjacent, 1) / pairs)
        return (3 * self.tied < pairs) & (surprise > -np.log(CHANCE))


def row_counters(numbers: pd.DataFrame) -> set[str]:
    """Name the columns that number the rows, from any start, in any step and any order."""
    first = numbers.head(FIRST_ROWS).to_numpy(float)
    places = np.flatnonzero(Spacing.of(first).tied <= len(first) / 2)
    found, width = set(), max(1, CHUNK_CELLS // max(1, len(numbers)))
    for start in range(0, len(places), width):
        chunk = numbers.iloc[:, places[start : start + width]]
        values = chunk.to_numpy(float)
        spacing, counts = Spacing.of(values), (~np.isnan(values)).sum(axis=0)
        lacks_ties = spacing.lacks_ties & ((spacing.step == 1) | (counts >= FEWEST_STEPPED))
        is_unbroken = (spacing.step == 1) & (spacing.adjacent == counts - 1)
        for j in np.flatnonzero((counts > 1) & (spacing.tied <= (1 - DISTINCT_SHARE) * counts)):
            name = chunk.columns[j]
            if lacks_ties[j] or is_unbroken[j] or may_name_a_counter(name):
                column = values[~np.isnan(values[:, j]), j]
                if _counts_rows(name, column, spacing.step[j], lacks_ties[j], is_unbroken[j]):
                    found.add(name)
    return found


def is_measured(name: str, lowest: float, highest: float) -> bool:
    """Say whether distinct whole numbers are still a quantity, by their name or as years."""
    if may_name_a_counter(name):
        return False
    are_years = YEARS[0] <= lowest <= highest <= YEARS[1]
    return names_a_clock(name) or names_a_quantity(name) or lowest < 0 or are_years


def _counts_rows(
    name: str, values: NDArray[np.float64], step: int, lacks_ties: bool, is_unbroken: bool
) -> bool:
    """Years and doses can be spaced just as a counter is, so the name decides where it can."""
    lowest, highest = values.min(), values.max()
    if is_measured(name, lowest, highest):
        return names_a_clock(name) and is_unbroken and lowest in (0, 1)
    if lacks_ties or (is_unbroken and (lowest == 0 or lowest % 100 == 1)):
        return True
    is_dense = highest - lowest < 2 * step * len(values)
    is_rising = len(values) > 8 and (np.diff(values) > 0).all()
    return may_name_a_counter(name) and bool(is_dense or is_rising)
