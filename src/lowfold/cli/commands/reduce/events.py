"""The event column of a survival time: read it, and keep it beside the rows that it belongs to."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lowfold.cli import dependence
from lowfold.cli.arguments import Options
from lowfold.messages import reworded
from lowfold.model_selection import Dependence, martingale_residuals, survival_target
from lowfold.tables import Design, Table, TableError
from lowfold.tables.cells import tidy_cells

_WORDS = dict.fromkeys(["true", "t", "yes", "y"], 1) | dict.fromkeys(["false", "f", "no", "n"], 0)


def with_events(design: Design, table: Table, name: str, *, required: bool = True) -> Design:
    """Carry the events last, as 0 or 1. If they are `required`, leave out rows that lack one."""
    assert design.y is not None
    cells = tidy_cells(table.as_written([name]).frame[name].astype("string"))[design.lines]
    cells = cells.astype(object).rename(name)
    numbers = pd.to_numeric(cells.str.replace(",", "."), errors="coerce")
    events = numbers.fillna(cells.str.casefold().map(_WORDS))
    is_known = cells.notna() & design.y.notna()
    _check(design.y[is_known], events.astype(object).where(events.notna(), cells)[is_known])
    design = replace(
        design,
        carried=design.carried.drop(columns=name, errors="ignore").assign(
            **{name: events.where(is_known).astype("Int64")}
        ),
        columns_left_out={key: why for key, why in design.columns_left_out.items() if key != name},
    )
    if not required or is_known.all():
        return design
    assert design.y is not None
    return replace(
        design,
        X=design.X[is_known.to_numpy()],
        y=design.y[is_known],
        carried=design.carried[is_known],
        lines_left_out=sorted([*design.lines_left_out, *design.lines[~is_known]]),
        missing=design.missing | {name: int((~is_known).sum())},
    )


def target_of(design: Design, event: str | None) -> np.ndarray:
    """The y of the library: the target's values, or a structured array of events and times."""
    assert design.y is not None
    if event is None:
        return design.y.to_numpy()
    return survival_target(design.y, design.carried[event].astype(int))


def residuals(y: np.ndarray, risk: Any = None) -> np.ndarray:
    """The number that stands for a censored time wherever a method needs a plain one."""
    return martingale_residuals(y, np.zeros(len(y)) if risk is None else risk)


def settle(options: Options, table: Table, design: Design, X: Any, y: np.ndarray) -> Any:
    """As `dependence.settle`. A file that is sorted by its times or its events is not a series."""
    found: Dependence | None = None
    for values, classes in (residuals(y), False), (y["time"], False), (y["event"], True):
        found = dependence.settle(options, table, design, X, values, classes)
        if found is None or found.kind != "order":
            break
    return found


def horizons(y: np.ndarray) -> list[float]:
    """The quartiles of the times of the events, rounded down to two digits."""
    times = np.quantile(y["time"][y["event"]], [0.25, 0.5, 0.75])
    steps = 10 ** (np.floor(np.log10(np.where(times > 0, times, 1))) - 1)
    return sorted({float(f"{time:.2g}") for time in np.floor(times / steps + 1e-9) * steps})


def _check(times: pd.Series, events: pd.Series) -> None:
    # A part of a file may have no event, so one is put after its rows.
    padded = (pd.Series([*cells, 1], dtype=object, name=cells.name) for cells in (times, events))
    try:
        survival_target(*padded)
    except ValueError as error:
        message = reworded(str(error), at_row=lambda position: f"on line {times.index[position]}")
        raise TableError(message) from None
