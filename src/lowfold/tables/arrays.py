"""NumPy's .npz and .npy files, which are never unpickled."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lowfold.messages import argument
from lowfold.tables.messages import TableError, listing

ARRAY_SUFFIXES = (".npz", ".npy")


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
    name, values = _choose(load_arrays(Path(path)), name, Path(path))
    if values.dtype.kind not in "biuf":
        raise TableError(f"The array {name!r} in {path} holds {values.dtype}, not real numbers.")
    return values.astype(float, copy=False)


def array_frame(path: Path, name: str | None) -> pd.DataFrame:
    """Read a matrix as columns ``X_1``, ``X_2``, …, with the vectors of its length beside it.

    A file that has no matrix is a table of its named vectors.
    """
    arrays = load_arrays(path)
    if name is None and all(values.ndim <= 1 for values in arrays.values()):
        parts = {key: values for key, values in arrays.items() if values.ndim}
        if len({len(values) for values in parts.values()}) != 1:
            raise TableError(
                f"The arrays of {path} are not columns of one length: {shapes_of(arrays)}. "
                "Name one after " + argument("array") + "."
            )
    else:
        name, chosen = _choose(arrays, name, path, most_axes=2)
        if chosen.ndim not in (1, 2):
            raise TableError(
                f"The array {name!r} has shape {chosen.shape}, but a table has rows and "
                f"columns only. {path} holds {shapes_of(arrays)}."
            )
        vectors = {key: v for key, v in arrays.items() if v.shape == chosen.shape[:1]}
        parts = {name: chosen} | vectors
    return pd.concat([as_columns(key, values) for key, values in parts.items()], axis=1)


def load_arrays(path: Path) -> dict[str, NDArray[Any]]:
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
                f"{path} holds {shapes_of(arrays)}. Name one after " + argument("array") + "."
            )
        name = likely[0]
    if name not in arrays:
        raise TableError(f"There is no array {name!r}. {path} holds {shapes_of(arrays)}.")
    return name, arrays[name]


def shapes_of(arrays: Mapping[str, NDArray[Any]]) -> str:
    """List the arrays' names and shapes, for a message."""
    return listing((f"{key!r} {values.shape}" for key, values in arrays.items()), 12) or "no arrays"


def as_columns(name: str, values: NDArray[Any]) -> pd.DataFrame:
    """Make a frame of a vector, a record array, or a matrix whose columns are numbered from 1."""
    if values.dtype.kind == "c":
        raise TableError(f"The array {name!r} holds complex numbers. Save their parts separately.")
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    if values.dtype.names and values.ndim == 1:
        return pd.concat([as_columns(key, values[key]) for key in values.dtype.names], axis=1)
    if values.dtype.kind == "S":
        values = np.char.decode(values, errors="backslashreplace")
    if values.ndim == 1:
        return pd.DataFrame({name: values})
    return pd.DataFrame(values, columns=[f"{name}_{j + 1}" for j in range(values.shape[1])])
