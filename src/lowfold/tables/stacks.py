"""Responses and their predictors that lie in separate arrays, or in separate files."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lowfold.messages import argument, slot
from lowfold.preprocessing.labels import known_labels
from lowfold.tables.arrays import as_columns, load_arrays, shapes_of
from lowfold.tables.cells import ambiguous_labels, tidy_cells
from lowfold.tables.messages import TableError
from lowfold.tables.names import column_names, find_column
from lowfold.tables.table import Table

NAME_ARRAYS = ("predictors", "columns", "names", "feature_names", "variables")


class ArrayFile:
    """The arrays of a .npz or .npy file, some of which have an item for each observation."""

    def __init__(self, path: Path) -> None:
        self.path, self.arrays = path, load_arrays(path)

    def find(self, name: str) -> str:
        """Return the name of the array that `name` means. The one array of a .npy has any name."""
        if self.path.suffix.lower() == ".npy":
            return next(iter(self.arrays))
        try:
            return find_column(name, list(self.arrays))
        except TableError as error:
            hint = str(error).partition("Did you mean")
            advice = "".join(hint[1:]) or f"{self.path} holds {shapes_of(self.arrays)}."
            raise TableError(f"There is no array {name!r}. {advice}") from None

    def numbers(self, name: str) -> NDArray[np.float64]:
        """Return an array that must hold real numbers along at least one axis."""
        values = self.arrays[name]
        if values.dtype.kind not in "biuf" or not values.ndim or not values.size:
            raise TableError(f"{name!r} in {self.path} is not an array of real numbers.")
        return values.astype(float, copy=False)

    def labels(self, count: int) -> list[str] | None:
        """Return the only vector of `count` words that does not name the predictors."""
        found = [words for name, words in self._words(count).items() if name not in NAME_ARRAYS]
        return found[0] if len(found) == 1 else None

    def table(self, response: str, matrix: str | None) -> Table:
        """Make a table, indexed from 1, of the vectors and one matrix as long as the response."""
        lengths = {name: len(values) for name, values in self.arrays.items() if values.ndim}
        matrix = matrix and self.find(matrix)
        if not lengths:
            raise TableError(f"{self.path} holds no rows: {shapes_of(self.arrays)}.")
        commonest = Counter(n for name, n in lengths.items() if name not in NAME_ARRAYS)
        fallback = max(commonest, key=lambda n: (commonest[n], n), default=0)
        n_rows = lengths.get(response, lengths.get(matrix or "X", fallback))
        beside = {
            name: self.arrays[name]
            for name, length in lengths.items()
            if length == n_rows and name != response and name not in NAME_ARRAYS
        }
        matrices = [name for name, values in beside.items() if values.ndim == 2]
        if matrix is None and len(matrices) > 1 and "X" not in matrices:
            raise TableError(
                "Name the predictors after " + argument("array") + f": {shapes_of(beside)}."
            )
        matrix = matrix or ("X" if "X" in matrices else next(iter(matrices), None))
        if matrix is not None and (matrix not in beside or beside[matrix].ndim > 2):
            raise TableError(
                f"{matrix!r} is not a table of predictors with {n_rows:,} rows. "
                f"{self.path} holds {shapes_of(self.arrays)}."
            )
        parts = [
            self._named(as_columns(name, values)) if values.ndim == 2 else as_columns(name, values)
            for name, values in beside.items()
            if values.ndim == 1 or name == matrix
        ]
        if not parts:
            raise TableError(
                f"{self.path} holds no predictors with {n_rows:,} rows: {shapes_of(self.arrays)}. "
                "Give a table of them" + slot("predictor_table", " in a file of their own") + "."
            )
        frame = pd.concat(parts, axis=1).set_axis(range(1, n_rows + 1))
        return Table(frame.set_axis(column_names(list(frame)), axis=1), None, 0, [])

    def _named(self, frame: pd.DataFrame) -> pd.DataFrame:
        words = self._words(frame.shape[1])
        names = next((words[name] for name in NAME_ARRAYS if name in words), list(frame))
        return frame.set_axis(names, axis=1)

    def _words(self, count: int) -> dict[str, list[str]]:
        return {
            name: values.tolist()
            for name, values in self.arrays.items()
            if values.dtype.kind == "U" and values.shape == (count,)
        }


def varying_columns(table: Table, units: list[str], names: list[str]) -> list[str]:
    """Return those of `names` that take several values within some unit of a long table."""
    frame = table.frame
    cells = pd.DataFrame(
        {n: frame[n] if frame[n].dtype.kind in "iuf" else _folded(frame[n]) for n in names},
        frame.index,
    )
    most = cells.groupby([_unit_names(table, name) for name in units]).nunique().max()
    return [name for name in names if most[name] > 1]


def fill_units(table: Table, units: list[str], names: list[str]) -> tuple[Table, list[str]]:
    """Copy a value into its unit's empty cells, in those of `names` that vary within no unit.

    Returns the table, and the columns that gained a value.
    """
    frame, filled = table.frame, {}
    gaps = {
        n: (frame[n] if frame[n].dtype.kind in "iuf" else tidy_cells(frame[n])).isna()
        for n in names
    }
    if not (patchy := [name for name in names if gaps[name].any()]):
        return table, []
    owners = [_unit_names(table, name) for name in units]
    varying = varying_columns(table, units, patchy)
    for name in (name for name in patchy if name not in varying):
        firsts = frame[name].mask(gaps[name]).groupby(owners).transform("first")
        if (gains := gaps[name] & firsts.notna()).any():
            filled[name] = frame[name].mask(gains, firsts)
    if filled:
        frame = frame.copy()
        frame[list(filled)] = pd.DataFrame(filled)
    return replace(table, frame=frame), list(filled)


def join_units(table: Table, units: list[str], second: Table, path: Path) -> Table:
    """Give each row of a long table the columns that `second` has for its unit, or gaps."""
    try:
        keys = [find_column(name, list(second.frame)) for name in units]
    except TableError as error:
        raise TableError(f"{path} must name the units too. " + str(error)) from None
    frame = second.frame.dropna(subset=keys)
    theirs = pd.MultiIndex.from_arrays([_unit_names(second, name)[frame.index] for name in keys])
    if theirs.has_duplicates:
        line = frame.index[theirs.duplicated()][0]
        raise TableError(f"Line {line} of {path} repeats a unit. Keep one row for each.")
    frame = frame.drop(columns=keys)
    if len(both := frame.columns.intersection(table.frame.columns)):
        raise TableError(f"Both files have a column {both[0]!r}. Rename or remove one.")
    ours = [
        known_labels(cells := _unit_names(table, name), list(labels)).fillna(cells.astype(object))
        for name, labels in zip(units, theirs.levels, strict=True)
    ]
    positions = theirs.get_indexer(pd.MultiIndex.from_arrays(ours))
    if (positions < 0).all():
        raise TableError(f"{path} has none of the units. Spell {units[0]!r} alike in both files.")
    matched = frame.reset_index(drop=True).reindex(positions).set_axis(table.frame.index)
    joined = pd.concat([table.frame, matched], axis=1)
    return replace(table, frame=joined, decimal=table.decimal or second.decimal)


def _unit_names(table: Table, name: str) -> pd.Series:
    frame = table.as_written([name]).frame
    return tidy_cells(frame[name], ambiguous_labels(frame, name)).str.casefold()


def _folded(column: pd.Series) -> pd.Series:
    return tidy_cells(column).str.casefold()
