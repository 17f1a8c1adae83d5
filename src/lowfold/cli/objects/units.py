"""Long tables: from a unit's rows to its predictors and distribution."""

import numpy as np
import pandas as pd

from lowfold.spaces import Space, Wasserstein
from lowfold.tables import Table
from lowfold.tables.messages import TableError
from lowfold.tables.names import find_column
from lowfold.tables.schema import fill_units


def filled(table: Table, units: list[str], responses: list[str]) -> tuple[Table, list[str]]:
    """Fill in what was written once for a unit, lest its other rows be lost to its distribution."""
    header = list(table.frame)
    try:
        units, responses = ([find_column(n, header) for n in names] for names in (units, responses))
    except TableError:  # a new file without these holds no distributions
        return table, []
    others = [name for name in header if name not in units + responses]
    return fill_units(table, units, others) if units else (table, [])


def all_observed(frame: pd.DataFrame, units: list[str], responses: list[str]) -> bool:
    """Say whether every unit has a row with no gap in `responses`."""
    return frame.dropna(subset=responses).groupby(units).ngroups == frame.groupby(units).ngroups


def by_unit(frame: pd.DataFrame, owners: np.ndarray) -> tuple[pd.DataFrame, list[str]]:
    """Return each unit's first row, with the means of the numbers that vary, and their names."""
    units = frame.groupby(owners)
    firsts = units.head(1).copy()
    varying = [name for name, most in units.nunique().max().items() if most > 1]
    for name in varying:
        if frame[name].dtype.kind == "f":
            firsts[name] = units[name].mean().to_numpy()
        elif (odd := frame[name] != units[name].transform("first")).any():
            raise ValueError(
                f"{name!r} changes within a unit, on line {odd.idxmax()}, and labels have no mean. "
                "Leave it out, or add it to --unit."
            )
    return firsts, [name for name in varying if frame[name].dtype.kind == "f"]


def samples(
    frame: pd.DataFrame, owners: np.ndarray, space: Space, value: str, weights: list[str]
) -> np.ndarray:
    """Return the quantiles of each unit's values."""
    assert isinstance(space, Wasserstein)
    long = pd.DataFrame({"unit": owners, "value": frame[value], "weight": 1.0})
    low, high = space.bounds or (None, None)
    if (outside := long["value"] != long["value"].clip(low, high)).any():
        raise ValueError(
            f"Line {outside.idxmax()}: {value!r} is outside --bounds. Correct it, or "
            "fit with wider bounds."
        )
    for name in weights:
        long["weight"] = counts = frame[name]
        if (faulty := (counts < 0) | (counts.groupby(owners).transform("sum") == 0)).any():
            raise ValueError(
                f"Line {faulty.idxmax()}: {name!r} is negative, or zero in all the unit's rows. "
                "Correct or remove those rows."
            )
    return space.from_table(long, unit="unit", value="value", weight="weight")[1]
