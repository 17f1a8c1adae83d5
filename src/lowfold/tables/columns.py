"""Read whole columns as numbers, and find their extremes."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lowfold.tables.cells import (
    tidy_cells,
    without_missing_numbers,
)
from lowfold.tables.messages import TableError
from lowfold.tables.numbers import parse_numbers
from lowfold.tables.table import Table

LARGEST = 1e150


def as_numbers(table: Table, names: list[str]) -> pd.DataFrame:
    """Read columns that must hold numbers, or raise an error that names the first stray cell."""
    frame = table.frame[names]
    parsed = {
        name: parse_numbers(without_missing_numbers(tidy_cells(frame[name])), table.decimal)
        for name, dtype in frame.dtypes.items()
        if dtype.kind not in "iuf"
    }
    numbers = joined_floats(frame.drop(columns=list(parsed)), parsed, frame.columns)
    refuse_huge(numbers, *extremes(numbers))
    return numbers


def extremes(numbers: pd.DataFrame) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return each column's least and greatest value, passing over NaN."""
    # Taking a column costs more than copying a short one.
    if len(numbers) < 10_000:
        values = numbers.to_numpy(float)
        return np.fmin.reduce(values, initial=np.nan), np.fmax.reduce(values, initial=np.nan)
    columns = [column.to_numpy() for _, column in numbers.items()]
    return (
        np.array([np.fmin.reduce(column, initial=np.nan) for column in columns]),
        np.array([np.fmax.reduce(column, initial=np.nan) for column in columns]),
    )


def joined_floats(
    plain: pd.DataFrame, parsed: dict[str, pd.Series], order: pd.Index
) -> pd.DataFrame:
    """Put columns of numbers together as floats."""
    numbers = plain.astype(float)
    if parsed:
        numbers = pd.concat([numbers, pd.DataFrame(parsed)], axis=1)
        numbers = numbers[order[order.isin(numbers.columns)]]
    return numbers


def refuse_huge(numbers: pd.DataFrame, lowest: np.ndarray, highest: np.ndarray) -> None:
    """Name the first cell that is infinite, or that would be once it was squared and summed."""
    suspects = numbers.loc[:, np.fmax(-lowest, highest) > LARGEST]
    if suspects.shape[1]:
        row, column = np.argwhere(suspects.abs() > LARGEST)[0]
        fault = "infinite. Correct or empty the cell"
        if np.isfinite(value := suspects.iat[row, column]):
            fault = f"{value:.3g}, too large to square. Correct it, or use a larger unit"
        line, name = suspects.index[row], suspects.columns[column]
        raise TableError(f"Line {line}, column {name!r}: the value is {fault}.")
