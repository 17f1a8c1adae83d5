"""NumPy's .npz and .npy files, which are never unpickled."""

import zlib
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lowfold.messages import argument, listing, slot
from lowfold.tables.messages import TableError
from lowfold.tables.names import column_names, did_you_mean, find_column
from lowfold.tables.table import Table

ARRAY_SUFFIXES = (".npz", ".npy")

NAME_ARRAYS = ("predictors", "columns", "names", "feature_names", "variables")


def is_array_file(path: Path) -> bool:
    """Say whether a file is one of NumPy's."""
    return path.suffix.lower() in ARRAY_SUFFIXES


def read_array(path: str | Path, name: str | None = None) -> NDArray[np.float64]:
    """Read one array of numbers, of any shape, from a .npz or .npy file.

    Parameters
    ----------
    path : str or Path
    name : str, optional
        The array. It may be omitted if the file has only one, or only one with more than one axis.

    Returns
    -------
    ndarray of float

    Raises
    ------
    TableError
        If the file is damaged, the choice is ambiguous, or the array does not hold real numbers.
    """
    name, values = _choose(_load(Path(path)), name, Path(path))
    if values.dtype.kind not in "biuf":
        raise TableError(f"The array {name!r} in {path} holds {values.dtype}, not real numbers.")
    return values.astype(float, copy=False)


def array_frame(path: Path, name: str | None) -> pd.DataFrame:
    """Read a matrix as columns ``X_1``, ``X_2``, …, with the vectors of its length beside it.

    A file that has no matrix is a table of its named vectors.
    """
    arrays = _load(path)
    if name is None and all(values.ndim <= 1 for values in arrays.values()):
        parts = {key: values for key, values in arrays.items() if values.ndim}
        if len({len(values) for values in parts.values()}) != 1:
            raise TableError(
                f"The arrays of {path} are not columns of one length: {_shapes(arrays)}. "
                "Name one after " + argument("array") + "."
            )
    else:
        name, chosen = _choose(arrays, name, path, most_axes=2)
        if chosen.ndim not in (1, 2):
            raise TableError(
                f"The array {name!r} has shape {chosen.shape}, but a table has rows and "
                f"columns only. {path} holds {_shapes(arrays)}."
            )
        vectors = {key: v for key, v in arrays.items() if v.shape == chosen.shape[:1]}
        parts = {name: chosen} | vectors
    return pd.concat([_as_columns(key, values) for key, values in parts.items()], axis=1)


def _load(path: Path) -> dict[str, NDArray[Any]]:
    """Read every array of a NumPy file, without pickle. That of a .npy file is named X."""
    with path.open("rb") as file:
        try:
            loaded = np.load(file, allow_pickle=False)
            arrays = {"X": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        except (ValueError, EOFError, BadZipFile, zlib.error, MemoryError):
            raise TableError(
                f"{path} is not a whole NumPy file of plain arrays. Arrays of Python objects are "
                "refused, since loading them can run code: save numbers or text with numpy.savez."
            ) from None
    return {key: values for key, values in arrays.items() if isinstance(values, np.ndarray)}


def _choose(
    arrays: Mapping[str, NDArray[Any]], name: str | None, path: Path, most_axes: float = np.inf
) -> tuple[str, NDArray[Any]]:
    if name is None:
        likely = [key for key, values in arrays.items() if 1 < values.ndim <= most_axes]
        if len(likely := likely or list(arrays)) != 1:
            raise TableError(
                f"{path} holds {_shapes(arrays)}. Name one after " + argument("array") + "."
            )
        name = likely[0]
    if name not in arrays:
        raise TableError(f"There is no array {name!r}. {path} holds {_shapes(arrays)}.")
    return name, arrays[name]


def _shapes(arrays: Mapping[str, NDArray[Any]]) -> str:
    """List the arrays' names and shapes, for a message."""
    return listing((f"{key!r} {values.shape}" for key, values in arrays.items()), 12) or "no arrays"


def _as_columns(name: str, values: NDArray[Any]) -> pd.DataFrame:
    """Make a frame of a vector, a record array, or a matrix whose columns are numbered from 1."""
    if values.dtype.kind == "c":
        raise TableError(f"The array {name!r} holds complex numbers. Save their parts separately.")
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    if values.dtype.names and values.ndim == 1:
        return pd.concat([_as_columns(key, values[key]) for key in values.dtype.names], axis=1)
    if values.dtype.kind == "S":
        values = np.char.decode(values, errors="backslashreplace")
    if values.ndim == 1:
        return pd.DataFrame({name: values})
    return pd.DataFrame(values, columns=[f"{name}_{j + 1}" for j in range(values.shape[1])])


class ArrayFile:
    """The arrays of a .npz or .npy file, some of which have an item for each observation."""

    def __init__(self, path: Path) -> None:
        self.path, self.arrays = path, _load(path)

    def find(self, name: str) -> str:
        """Return the name of the array that `name` means. The one array of a .npy has any name."""
        if self.path.suffix.lower() == ".npy":
            return next(iter(self.arrays))
        try:
            return find_column(name, list(self.arrays))
        except TableError:
            held = f"{self.path} holds {_shapes(self.arrays)}."
            advice = did_you_mean(name, list(self.arrays)) or held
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
            raise TableError(f"{self.path} holds no rows: {_shapes(self.arrays)}.")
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
                "Name the predictors after " + argument("array") + f": {_shapes(beside)}."
            )
        matrix = matrix or ("X" if "X" in matrices else next(iter(matrices), None))
        if matrix is not None and (matrix not in beside or beside[matrix].ndim > 2):
            raise TableError(
                f"{matrix!r} is not a table of predictors with {n_rows:,} rows. "
                f"{self.path} holds {_shapes(self.arrays)}."
            )
        parts = [
            self._named(_as_columns(name, values))
            if values.ndim == 2
            else _as_columns(name, values)
            for name, values in beside.items()
            if values.ndim == 1 or name == matrix
        ]
        if not parts:
            raise TableError(
                f"{self.path} holds no predictors with {n_rows:,} rows: {_shapes(self.arrays)}. "
                "Give a table of them" + slot("predictor_table", " in a file of their own") + "."
            )
        frame = pd.concat(parts, axis=1).set_axis(range(1, n_rows + 1))
        return Table(frame.set_axis(column_names(list(frame)), axis=1), None, 0, [])

    def vectors(self, name: str) -> Table:
        """Make a table, indexed from 1, of the other vectors that are as long as an array."""
        n_rows = len(self.arrays[name])
        columns = {
            other: values
            for other, values in self.arrays.items()
            if values.shape == (n_rows,) and other != name and other not in NAME_ARRAYS
        }
        return Table(pd.DataFrame(columns, range(1, n_rows + 1)), None, 0, [])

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
