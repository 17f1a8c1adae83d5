"""Turn a table into predictors and a target, with an account of all that was left out."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lowfold.tables.columns import DISTINCT_TEXT, ROW_NAMES, sort_columns
from lowfold.tables.messages import TableError, counted, listing
from lowfold.tables.names import find_column
from lowfold.tables.reading import Table


@dataclass(frozen=True)
class Design:
    """The arrays that an estimator takes, and where they came from.

    Attributes
    ----------
    X : ndarray of shape (n, p)
        The numeric columns, then the indicators of the text columns' labels.
    y : Series of shape (n,)
        The target, as numbers or text, under its name in the file and indexed by line.
    features : DataFrame of shape (p, 2)
        For each column of `X`, the file's ``variable`` and the ``label`` it indicates, if any.
    carried : DataFrame of n rows
        The columns that name rows: identifiers, row numbers and dates.
    columns_left_out : dict
        The reason for each column that is not in `X`.
    lines_left_out : list of int
        The rows that lack a value.
    missing : dict
        How many of those rows lack each column's value, most first.
    notes : list of str
        Readings that the user should check.
    """

    X: NDArray[np.float64]
    y: pd.Series
    features: pd.DataFrame
    carried: pd.DataFrame
    columns_left_out: dict[str, str]
    lines_left_out: list[int]
    missing: dict[str, int]
    notes: list[str]


def build_design(
    table: Table,
    target: str,
    *,
    ignore: Iterable[str] = (),
    keep: Iterable[str] = (),
    categories: Iterable[str] = (),
) -> Design:
    """Choose the usable columns and the complete rows of a table.

    Parameters
    ----------
    table : Table
    target : str
        The response column. Case and spacing do not matter in this or any other name.
    ignore : iterable of str
        Columns to leave out.
    keep : iterable of str
        Columns to use even if they look like identifiers or dates, or are mostly empty.
    categories : iterable of str
        Columns to read as labels, even if they are numbers or differ only in case.

    Returns
    -------
    Design

    Raises
    ------
    TableError
        If a name is unknown, a numeric column holds a stray word, or nothing is left to fit.
    """
    names = list(table.frame.columns)
    target = find_column(target, names)
    ignore, keep, categories = (
        [find_column(name, names) for name in group] for group in (ignore, keep, categories)
    )
    keep = {target, *keep, *categories}
    if both := keep.intersection(ignore):
        raise TableError(f"{min(both)!r} cannot be both used and ignored.")
    columns = sort_columns(table, ignore, keep, categories)

    gaps = pd.concat([columns.numbers.isna(), columns.labels.isna()], axis=1)
    sparse = _mostly_empty(gaps, target, keep)
    gaps = gaps.drop(columns=list(sparse))
    complete = ~gaps.any(axis=1)
    counts = gaps.sum().sort_values(ascending=False, kind="stable")
    missing = {name: int(count) for name, count in counts[counts > 0].items()}
    if not complete.any():
        worst = listing(f"{name!r} in {counted(n, 'row')}" for name, n in missing.items())
        raise TableError(f"No row is complete. Values are missing from {worst}. Try --ignore.")

    numbers, labels = (
        part.loc[complete, part.columns.difference(list(sparse), sort=False)]
        for part in (columns.numbers, columns.labels)
    )
    y = _checked_target(numbers.pop(target) if target in numbers else labels.pop(target))
    X, features = _encode(numbers, labels)
    constant = gaps.columns.difference([target, *features["variable"]], sort=False)
    reasons = columns.left_out | sparse | dict.fromkeys(constant, "constant")
    left_out = {name: reasons[name] for name in names if name in reasons}
    if not X.size:
        why = listing(f"{name!r} ({reason})" for name, reason in left_out.items())
        raise TableError(f"No column is left to predict {target!r} from. Left out: {why}.")

    carried = [name for name, reason in left_out.items() if reason in ROW_NAMES]
    return Design(
        X=X,
        y=y,
        features=features,
        carried=table.frame.loc[complete, carried].dropna(axis=1, how="all").convert_dtypes(),
        columns_left_out=left_out,
        lines_left_out=complete.index[~complete].tolist(),
        missing=missing,
        notes=columns.notes,
    )


def _mostly_empty(gaps: pd.DataFrame, target: str, keep: set[str]) -> dict[str, str]:
    """Give a reason to drop each column that would alone cost most of the rows."""
    known = gaps[~gaps[target]]
    if known.empty:
        raise TableError(f"The target {target!r} has no values.")
    counts = known.sum()
    return {
        name: "empty" if count == len(known) else f"empty in {count:,} of {len(known):,} rows"
        for name, count in counts[counts > len(known) / 2].items()
        if name not in keep
    }


def _checked_target(y: pd.Series) -> pd.Series:
    distinct = y.nunique()
    if distinct < 2:
        raise TableError(
            f"The target {y.name!r} has one value in the {counted(len(y), 'complete row')}, "
            "so there is nothing to predict."
        )
    if y.dtype.kind == "f":
        whole = (y == y.round()).all() and y.abs().max() < 2**53
        return y.astype(int) if whole else y
    if distinct > max(2, len(y) / 2):
        raise TableError(
            f"The target {y.name!r} is {DISTINCT_TEXT}, such as {y.iloc[0]!r} on "
            f"line {y.index[0]}. A target holds plain numbers or the labels of classes."
        )
    return y.astype(object)


def _encode(
    numbers: pd.DataFrame, labels: pd.DataFrame
) -> tuple[NDArray[np.float64], pd.DataFrame]:
    """Join the numbers and the labels' indicators, without the columns that do not vary."""
    varying = numbers.loc[:, numbers.max() > numbers.min()]
    blocks = [varying.to_numpy()]
    features = [(name, "") for name in varying]
    for name in labels:
        indicators = pd.get_dummies(labels[name], dtype=float)
        # With more than two labels each keeps its indicator, so that none is an arbitrary
        # baseline whose distance to the others differs from theirs to each other.
        if indicators.shape[1] <= 2:
            indicators = indicators.iloc[:, 1:]
        blocks.append(indicators.to_numpy(dtype=float))
        features += [(name, label) for label in indicators]
    return np.hstack(blocks), pd.DataFrame(features, columns=["variable", "label"])
