"""Read a censored outcome: a time for each row, and whether it ended in the event."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lowfold.arrays import is_lazy
from lowfold.messages import at_row, in_all
from lowfold.validation import as_pandas, in_memory, require_same_length, require_target

_EVENT_NAME = re.compile("event|stat|dead|death|died|delta|fail|observed|cens|relapse|recur", re.I)
_TIME_NAME = re.compile("time|duration|day|week|month|year|follow|tenure|^t$", re.I)
_OPPOSITE_WORD = re.compile("(is)?(censored|cnsr|alive|living|survived)")
# Beside one of these, as in "not_censored" or "0=alive, 1=dead", such a word decides nothing.
_CONTRARY_WORD = re.compile("not?|non|un|or|vs|dead|death|died|deceased|event|0")
_FORMS = (
    "Give a structured array, a frame or array of two columns, or a tuple (time, event), where "
    "event is 1 if it happened and 0 if the row was censored."
)


def is_survival(y: Any) -> bool:
    """Whether `y` has the form of a censored outcome: a structured array, or two columns."""
    if getattr(getattr(y, "dtype", None), "names", None):
        return True
    if isinstance(y, tuple) and len(y) == 2 and np.ndim(y[0]) == 1:
        return True
    shape = y.shape if hasattr(y, "shape") else np.shape(y)
    return len(shape) == 2 and shape[1] == 2


@dataclass(frozen=True)
class Survival:
    """Checked times, with durations in days, and events, with their `names` and order as given."""

    time: np.ndarray
    event: np.ndarray
    names: tuple[Any, Any]
    time_first: bool

    @classmethod
    def of(cls, y: Any, n_rows: int | None = None, time_first: bool | None = None) -> "Survival":
        first, second = _columns(y)
        if time_first is None:
            time_first = _is_time_first(first, second, hasattr(y, "dtype") and y.ndim == 1)
        time, event = (first, second) if time_first else (second, first)
        if n_rows is not None:
            require_same_length(n_rows, len(time))
        return cls(read_times(time), _read_events(event), (time.name, event.name), time_first)

    def require_events(self, kept: Any = slice(None)) -> None:
        if not self.event[kept].any():
            raise ValueError(
                "There are no events: every row is censored or has no weight, so nothing tells a "
                "high risk from a low one. Check that the event is coded 1, and censoring 0."
            )

    @property
    def records(self) -> np.ndarray:
        """scikit-survival's structured array."""
        records = np.empty(len(self.time), [("event", bool), ("time", float)])
        records["event"], records["time"] = self.event, self.time
        return records


def survival_target(time: Any, event: Any) -> np.ndarray:
    """Check times and events, and join them as one y that scikit-learn's splitters can index.

    Parameters
    ----------
    time : array-like of shape (n_samples,)
        Non-negative numbers, or durations, which become days.
    event : array-like of shape (n_samples,)
        1 or True if the event happened at that time, and 0 or False if the row was censored.

    Returns
    -------
    ndarray of shape (n_samples,)
        With the fields ``event`` and ``time``, as scikit-survival takes it.

    Examples
    --------
    >>> survival_target([5, 8], [1, 0]).tolist()
    [(True, 5.0), (False, 8.0)]
    """
    outcome = Survival.of((time, event), time_first=True)
    outcome.require_events()
    return outcome.records


def joined(y: Any) -> Any:
    """A tuple of two Dask columns as one collection, whose rows can be kept paired with X's."""
    if not (isinstance(y, tuple) and len(y) == 2 and all(map(is_lazy, y))):
        return y
    if hasattr(y[0], "chunks"):
        return np.stack(y, axis=1)
    return y[0].to_frame().assign(**{f"{y[1].name}" + " " * (y[0].name == y[1].name): y[1]})


def read_times(times: Any) -> np.ndarray:
    """Finite, non-negative numbers, with durations in days."""
    cells = pd.Series(times).infer_objects()
    if cells.dtype.kind == "M":
        raise ValueError(
            _named("time", cells) + " holds dates. Subtract each row's starting date from them."
        )
    values = _numbers(cells / pd.Timedelta(days=1) if cells.dtype.kind == "m" else cells)
    _refuse("time", cells, cells.isna(), "Drop those rows, or fill in their times.")
    remedy = "Give the time to the event, or to the end of follow-up, as a finite number."
    _refuse("time", cells, ~np.isfinite(values), remedy)
    _refuse("time", cells, values < 0, "A time cannot be negative. Correct or drop those rows.")
    return values


def _names_the_opposite(name: Any) -> bool:
    words = [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+|[0-9]+", str(name))]
    return any(map(_OPPOSITE_WORD.fullmatch, words)) and not any(
        map(_CONTRARY_WORD.fullmatch, words)
    )


def _read_events(cells: pd.Series) -> np.ndarray:
    if _names_the_opposite(cells.name):
        raise ValueError(
            _named("event", cells) + " seems to mark the rows that had no event. Give a column "
            "named 'event' that is 1 if the event happened, and 0 if the row was censored."
        )
    _refuse("event", cells, cells.isna(), "Drop those rows, or give 0 if they were censored.")
    values = _numbers(cells)
    remedy = "It must be 0 or 1: 1 if the event happened, and 0 if the row was censored."
    if np.isin(values, [1, 2]).all():
        remedy += " If 1 means censored and 2 the event, as it may in R, subtract 1."
    elif np.isin(values, range(10)).all():
        remedy += " If there are several kinds of event, give 1 for one kind and 0 for the others."
    _refuse("event", cells, ~np.isin(values, [0, 1]), remedy)
    return values == 1


def _columns(y: Any) -> tuple[pd.Series, pd.Series]:
    require_target(y)
    y = as_pandas(in_memory(y))
    if isinstance(y, tuple | list) and len(y) == 2 and np.ndim(y[0]) == 1:
        columns = [_series(in_memory(column)) for column in y]
        if len(columns[0]) != len(columns[1]):
            lengths = f"{len(columns[0])} and {len(columns[1])}"
            raise ValueError(f"The times and events have {lengths} rows. Give one of each a row.")
        return columns[0], columns[1]
    if not isinstance(y, pd.DataFrame):
        y = np.asarray(y)
        if y.ndim != (1 if y.dtype.names else 2):
            raise ValueError(f"y has shape {y.shape}, but needs a time and an event. {_FORMS}")
        y = pd.DataFrame(y)
    if y.shape[1] != 2:
        raise ValueError(f"y has {y.shape[1]} column(s), but needs a time and an event. {_FORMS}")
    return y.iloc[:, 0], y.iloc[:, 1]


def _series(column: Any) -> pd.Series:
    if isinstance(column, pd.Series):
        return column
    return pd.Series(np.asarray(column), name=getattr(column, "name", None))


def _is_time_first(first: pd.Series, second: pd.Series, is_structured: bool) -> bool:
    """The first clue that tells the columns apart decides: types, then values, then names."""

    def like_event(cells: pd.Series) -> tuple[bool, ...]:
        name = str(cells.name)
        is_number = cells.dtype.kind not in "mM"
        distinct = _numbers(pd.Series(cells.dropna().unique())) if is_number else np.array([-1])
        return (
            is_number,
            cells.dtype.kind == "b",
            bool(np.isin(distinct, [0, 1]).all()),
            not _TIME_NAME.search(name),
            bool(_EVENT_NAME.search(name)),
            len(distinct) <= 3,
        )

    clues = like_event(first), like_event(second)
    return not is_structured if clues[0] == clues[1] else clues[0] < clues[1]


def _numbers(cells: pd.Series) -> np.ndarray:
    """NaN for whatever is not a number."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.astype(object)
    return pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)


def _named(role: str, cells: pd.Series) -> str:
    is_named = isinstance(cells.name, str) and cells.name != role
    return f"The {role}" + (f" {cells.name!r}" if is_named else "")


def _refuse(role: str, cells: pd.Series, is_bad: Any, remedy: str) -> None:
    if len(rows := np.flatnonzero(is_bad)):
        cell = cells.iloc[rows[:1]].tolist()[0]
        shown = f"{cell:g}" if isinstance(cell, float) else repr(cell)
        raise ValueError(
            _named(role, cells)
            + f" is {'missing' if pd.isna(cell) else shown} "
            + at_row(int(rows[0]))
            + in_all(f"{len(rows):,}")
            + f". {remedy}"
        )
