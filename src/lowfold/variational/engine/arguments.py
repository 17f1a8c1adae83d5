"""Checks on what users hand to a factor."""

from typing import Any

import numpy as np

from lowfold.numerics.moments import group_sums
from lowfold.validation import require_finite
from lowfold.variational.engine.family import Family
from lowfold.variational.engine.graph import Variable


def data(name: str, values: Any) -> np.ndarray:
    """Observations as finite float64, with at least one axis."""
    if isinstance(values, Variable):
        raise TypeError(f"{name} must be data, but is the variable {values.name!r}.")
    array = np.atleast_1d(np.asarray(values, dtype=np.float64))
    require_finite(array, name)
    return array


def counts(name: str, values: Any) -> np.ndarray:
    """Observations that must be whole and not negative."""
    array = data(name, values)
    if (bad := np.argwhere((array < 0) | (array != np.floor(array)))).size:
        raise ValueError(
            f"{name} holds {array[tuple(bad[0])]:g} at row {bad[0, 0]}. Give counts: whole "
            "numbers from 0 up."
        )
    return array


def shape_of(name: str, variable: Any, *families: type[Family]) -> tuple[int, ...]:
    """The shape of a variable's values, if it belongs to one of the `families`."""
    if not (isinstance(variable, Variable) and isinstance(variable.start, families)):
        allowed = " or ".join(family.__name__ for family in families)
        raise TypeError(f"{name} must be a Variable of the {allowed} family.")
    return np.shape(variable.start.mean)


def design(y: np.ndarray, X: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A matrix with a row for each entry of `y`, and a column for each coefficient."""
    matrix = data("X", X)
    if y.ndim != 1 or matrix.ndim != 2 or matrix.shape != y.shape + shape:
        raise ValueError(
            f"X has shape {matrix.shape}, y {y.shape} and the coefficients {shape}. Give them "
            "shapes (n, d), (n,) and (d,)."
        )
    return matrix


def members(groups: Any, n_rows: int, batch: tuple[int, ...]) -> np.ndarray:
    """For each row, the position of its own member in a variable's batch."""
    if len(batch) > 1:
        raise ValueError(f"The variable is a batch of shape {batch}. Give it at most one axis.")
    n_members = batch[0] if batch else 1
    if groups is None:
        if n_members not in (1, n_rows):
            raise ValueError(
                f"There are {n_rows} rows for a batch of {n_members}. Say which member each row "
                "belongs to, with groups."
            )
        return np.arange(n_rows) % n_members
    codes = np.asarray(groups)
    if codes.shape != (n_rows,) or codes.dtype.kind not in "iu":
        raise ValueError(
            f"groups must hold an integer for each of {n_rows} rows. Number labels with "
            "pandas.factorize."
        )
    if (outside := (codes < 0) | (codes >= n_members)).any():
        raise ValueError(
            f"groups holds {codes[outside][0]} at row {outside.argmax()}, but the variable is a "
            f"batch of {n_members}. Number the groups from 0; g Gaussian numbers have shape (g, 1)."
        )
    return codes


def totals(values: np.ndarray, codes: np.ndarray, batch: tuple[int, ...]) -> np.ndarray:
    """Sum rows into the members of a batch."""
    sums = group_sums(values, codes, batch[0] if batch else 1)
    return sums.reshape(batch + values.shape[1:])
