"""Lines of a file that deserve a remark, above all those that a model must extrapolate to."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import pandas as pd

from lowfold.messages import listing
from lowfold.tables.columns import extremes
from lowfold.tables.messages import counted

# A streamed table's list of lines stops at this length.
LISTED_LINES = 1_000
_NAMED_COLUMNS = 5

# The least and the greatest fitted value of each numeric predictor.
Ranges = dict[str, list[float]]


class Lines(NamedTuple):
    """The first of some lines, and the number of them all."""

    first: list[Any]
    total: int

    @classmethod
    def of(cls, lines: Iterable[Any]) -> Self:
        """List all of `lines`."""
        listed = list(lines)
        return cls(listed, len(listed))

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        """Join the lines of a streamed table's parts."""
        parts = list(parts)
        first = [line for part in parts for line in part.first]
        return cls(first, sum(part.total for part in parts)).cut()

    def cut(self) -> Self:
        """List no more than `LISTED_LINES`."""
        return self._replace(first=self.first[:LISTED_LINES])


def ranges_of(predictors: pd.DataFrame) -> Ranges:
    """Record where a model was fitted."""
    numbers = predictors.select_dtypes("number")
    ends = zip(*(side.tolist() for side in extremes(numbers)), strict=True)
    return dict(zip(numbers.columns, map(list, ends), strict=True))


def outside(predictors: pd.DataFrame, ranges: Ranges) -> Lines:
    """Find the rows, which are indexed by line, that have a value outside its fitted range."""
    is_outside = pd.Series(False, predictors.index)
    for name, (low, high) in ranges.items():
        is_outside |= ~predictors[name].between(low, high)
    return Lines.of(predictors.index[is_outside])


def wholly_outside(predictors: pd.DataFrame, ranges: Ranges) -> list[str]:
    """Name the columns that miss their fitted range altogether, as a change of unit makes them."""
    spans = ranges_of(predictors)
    lines = [
        f"Every value of {name!r} ({spans[name][0]:.6g} to {spans[name][1]:.6g}) lies outside its "
        f"fitted range ({low:.6g} to {high:.6g}). Check its unit before you trust these results."
        for name, (low, high) in ranges.items()
        if name in spans and (spans[name][1] < low or spans[name][0] > high)
    ]
    if (others := len(lines) - _NAMED_COLUMNS) > 0:
        lines[_NAMED_COLUMNS:] = [f"So does every value of {counted(others, 'other column')}."]
    return lines


def extrapolation(lines: Lines, where: str = "in some predictor") -> list[str]:
    """Warn of predictions beyond the fitted rows, if there are any."""
    if not lines.total:
        return []
    return [
        f"Beyond the fitted rows {where}, and so less sure: {counted(lines.total, 'row')} "
        f"(by line: {listing(lines.first, total=lines.total)})."
    ]
