"""Read a new file for a model that was saved before workbooks' number formats were read.

Such a model took 91% as 91 from text, but as 0.91 from a workbook, and does not say which kind of
file it was fitted to. The size of the values that it was fitted to does.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from lowfold.cli.saved import Record
from lowfold.messages import listing
from lowfold.tables import Table, TableError
from lowfold.tables.columns import as_numbers
from lowfold.tables.names import find_column
from lowfold.tables.table import worded_columns

# A statistic of the fitted column, and the function that computes it for a new one.
Size = tuple[float, Callable[[np.ndarray], float]]

# Fewer values than this may all be far smaller than the fitted ones by chance.
ENOUGH_VALUES = 20


@dataclass(frozen=True)
class Respelling:
    """The columns of percentages that a model took as 0.91 and as 91, and its labels' spellings."""

    fractions: list[str] = field(default_factory=list)
    percents: list[str] = field(default_factory=list)
    labels: dict[str, dict[str, str]] = field(default_factory=dict)

    def __call__(self, table: Table) -> Table:
        if not (self.fractions or self.percents or self.labels):
            return table
        frame, notes = table.frame.copy(deep=False), list(table.notes)
        for name in self.fractions:
            frame[name] = as_numbers(table, [name])[name] / 100
        for name, spellings in self.labels.items():
            frame[name] = frame[name].replace(spellings)
        notes += [
            f"This model does not record how it read percentages. By the size of its values, 91% "
            f"was taken as {value} in {listing(names)}. Fit it again to be sure."
            for value, names in (("0.91", self.fractions), ("91", self.percents))
            if names
        ]
        return replace(table, frame=frame, notes=notes)


def respelling(table: Table, model: Any, record: Record, is_workbook: bool) -> Respelling:
    """Find what must change in `table` for the model to see what it was fitted to."""
    found, frame = Respelling(), table.frame
    # Recipes have recorded their labels' shares for as long as number formats have been read.
    if "shares" in record.recipe:
        return found
    worded = set(worded_columns(frame))
    percents = {name for name in worded if frame[name].astype("string").str.contains("%").any()}
    for name, known in record.recipe["columns"].items():
        # The command reports a column that is absent or unreadable, if it needs it.
        with suppress(TableError):
            theirs = find_column(name, list(frame))
            if known is None and theirs in percents:
                values = as_numbers(table, [theirs])[theirs].dropna().to_numpy()
                is_small = _took_fractions(values, _fitted_size(name, model, record), is_workbook)
                (found.fractions if is_small else found.percents).append(theirs)
            elif known and theirs in worded and is_workbook:
                found.labels[theirs] = _stored_labels(frame[theirs], known)
    return found


def _took_fractions(percents: np.ndarray, size: Size | None, is_workbook: bool) -> bool:
    """Choose the nearer of the two scales. In doubt, read this kind of file as it was read then."""
    if size is None:
        return is_workbook
    fitted, new = abs(size[0]), abs(size[1](percents))
    is_clear = len(percents) >= ENOUGH_VALUES
    if size[1] is np.mean:  # a mean near zero says nothing of the scale
        is_clear = is_clear and new > 4 * percents.std() / len(percents) ** 0.5
    # Even one value is enough beside fitted ones past 200%, or if it is past 10% itself.
    is_clear = is_clear or (fitted > 2 if is_workbook else new > 10)
    return bool(new > 10 * fitted) if is_clear else is_workbook


def _fitted_size(name: str, model: Any, record: Record) -> Size | None:
    """Find what a model keeps of a column: its range, its mean and spread, or only its mean."""
    if name in record.ranges:
        return max(map(abs, record.ranges[name])), lambda values: np.abs(values).max()
    recipe, reducer = record.recipe, getattr(model, "reducer_", model)
    is_curve = hasattr(reducer, "length_")
    if "target" not in recipe or not (is_curve or hasattr(reducer, "mean_")):
        return None
    if name == recipe["target"]:
        if reducer is model or hasattr(model, "classes_"):
            return None
        return model.predict(reducer.mean_[None]).item(), np.mean
    # The numeric predictors come first, in the recipe's order.
    place = [key for key, labels in recipe["columns"].items() if labels is None].index(name)
    if is_curve:  # it keeps no means, but runs through the rows
        points = reducer.inverse_transform(np.linspace(0, reducer.length_)[:, None])
        return points[:, place].mean(), np.mean
    mean, scales = reducer.mean_[place], getattr(reducer, "scale_", None)
    if scales is None or np.all(scales == 1):
        return mean, np.mean
    return np.hypot(mean, scales[place]), lambda values: np.sqrt(np.mean(values**2))


def _stored_labels(column: pd.Series, known: list[str]) -> dict[str, str]:
    """Map labels such as 5% and 1.10 to the 0.05 and 1.1 that the model knows."""
    labels = {label.replace(",", "."): label for label in known}
    stored = {
        cell: repr(float(cell.replace(",", ".").replace("%", "e-2"))).removesuffix(".0")
        for cell in set(column.dropna()).difference(known)
        if re.fullmatch(r"-?\d+([.,]\d+)?%?", cell)
    }
    return {cell: labels[value] for cell, value in stored.items() if value in labels}
