"""Settle which of a file's rows are held out together, and say so.

A command calls `with_units_marked` before it chooses its columns, and `settle` after.
"""

import re
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pandas as pd

from lowfold.cli.inputs import Summary
from lowfold.cli.times import read_times
from lowfold.model_selection import MIN_CLUSTERS, Dependence, find_dependence
from lowfold.tables import Account, Design, Table, TableError
from lowfold.tables.cells import ambiguous_labels, looks_like_dates, tidy_cells
from lowfold.tables.names import find_column, role_by_name

_NUMBER = r"[ _.-]?(?:id|no|nr|num|number|code|name|#)?\.?"
# Columns of these names say whose row it is, if they hold a few numbered labels, as S1 to S6.
_SUBJECTS = "patient|subject|subj|participant|volunteer|donor|animal|mouse|rat"
SUBJECT_NAME = re.compile(f"(?i)({_SUBJECTS}){_NUMBER}")
# And so do these, if they hold many labels or whole numbers.
UNIT_NAME = re.compile(
    f"(?i)({_SUBJECTS}|person|individual|respondent|child|student|customer|user|specimen|chick|cow"
    f"|dog|pig|[efiprsu]id|(?:pat?|pt|study|case|record|usubj)(?:id|no)|idnum|mrn){_NUMBER}"
)
# A count of the rows, or a column of text, that has one of these names gives their time.
TIME_NAME = re.compile(r"(?i)t|time|step|second|minute|hour|day|week|month|quarter|year|period")
# A predictor of one of these names may be a time. An hour is mostly that of the day, so is not.
CLOCK_NAME = re.compile(r"(?i)t|time|step|day|week|month|quarter|year|yr|period")
_FEW_SUBJECTS = 4


def with_units_marked(table: Table, options: Namespace, wanted: Iterable[str] = ()) -> Table:
    """Mark the columns that name units or times, so that they are carried and not fitted.

    The `wanted` columns, such as the target, are never taken for either. Leave out of them those
    of ``--keep`` and ``--categories``, which overrule any mark.
    """
    header = list(table.frame)
    wanted = {find_column(name, header) for name in wanted}
    if options.independent and (options.groups or options.time):
        raise ValueError("--independent contradicts --groups and --time. Give one or the other.")
    given = {"--groups": (options.groups, "identifier"), "--time": (options.time, "date")}
    roles = {}
    for option, (name, role) in given.items():
        if name is not None:
            if (name := find_column(name, header)) in wanted:
                raise ValueError(f"{name!r} cannot be both fitted and named after {option}.")
            roles[name] = role
    if not (options.independent or options.groups):
        roles = dict.fromkeys(_unit_columns(table, wanted), "identifier") | roles
    return replace(table, roles=table.roles | roles)


def settle(
    options: Namespace, table: Table, account: Account, X: Any, y: Any = None, classes: bool = False
) -> Dependence | None:
    """Follow the options, or else look for dependence among the rows that `account` uses."""
    if options.independent:
        return None
    header, lines = list(table.frame), account.lines
    if options.groups or options.time:
        drift = None
        if options.time:
            name = find_column(options.time, header)
            drift = Dependence.of_time(
                _varying(_filled(read_times(table, name, strict=True))[lines]), name
            )
        if drift and not options.groups:
            return drift
        name = find_column(options.groups, header)
        return Dependence.of_units(_varying(read_units(table, name)[lines]), name).along(drift)

    identifiers, times = candidates(table, account)
    clocks = {
        name: _filled(table.frame[name])[lines]
        for name in filter(CLOCK_NAME.fullmatch, account.recipe["columns"])
        if name != account.recipe.get("target") and name not in times
        if table.frame[name].dtype.kind in "iuf" and table.frame[name].count()
    }
    if isinstance(account, Design) and not isinstance(X, pd.DataFrame):
        X = pd.DataFrame(X, columns=_feature_names(account), copy=False)
    return find_dependence(
        X, y, classes=classes, identifiers=identifiers, times=times, clocks=clocks
    )


def candidates(table: Table, account: Account) -> tuple[dict[str, Any], dict[str, Any]]:
    """The identifiers that repeat, and the times, in the rows that `account` uses."""
    identifiers, times, lines = {}, {}, account.lines
    for name, role in _roles(table, account).items():
        try:
            if role == "identifier" and not table.frame[name].is_unique:
                identifiers[name] = read_units(table, name)[lines]
            elif role == "date":
                times[name] = _filled(read_times(table, name, strict=False))[lines]
        except TableError:  # the order of the rows is still looked at
            continue
    return identifiers, times


def read_units(table: Table, name: str) -> pd.Series:
    """A column's labels. An empty cell goes with the row above, as when a label is typed once."""
    frame = table.as_written([name]).frame
    return _filled(tidy_cells(frame[name], ambiguous_labels(frame, name)).str.casefold())


def summarise(dependence: Dependence | None, options: Namespace) -> Summary | None:
    """The ``dependence`` entry of a summary."""
    if dependence is None:
        return None
    return {
        "kind": dependence.kind,
        "unit_column": dependence.unit_column,
        "time_column": dependence.time_column,
        "count": dependence.n_groups,
        "given": bool(options.groups or options.time),
    }


def describe(entry: Summary | None, verb: str = "Held out") -> list[str]:
    """Say in a sentence what was held out, unless that was single rows."""
    if entry is None:
        return []
    count, unit, time = entry["count"], entry["unit_column"], entry["time_column"]
    what, why = {
        "units": (f"whole {_plural(unit or 'unit')} ({count:,}, by {unit})", "rows repeat them"),
        "clusters": (f"whole clusters of alike rows ({count:,})", "they look like repeats"),
        "time": (f"whole blocks of time (by {time})", "the data drift along it"),
        "order": ("whole blocks of consecutive rows", "each follows on from the last"),
    }[entry["kind"]]
    if entry["kind"] == "units" and time:
        what += f", and allowed for their drift along {time}"
    reason = "" if entry["given"] else f", since {why}; --groups, --time or --independent overrides"
    return [f"{verb} {what}{reason}."]


def _unit_columns(table: Table, wanted: set[str]) -> Iterable[str]:
    for name in filter(UNIT_NAME.fullmatch, table.frame.columns.difference(list(wanted))):
        distinct = tidy_cells(pd.Series(table.frame[name].unique())).dropna()
        is_numbered = SUBJECT_NAME.fullmatch(name) and distinct.str.contains(r"\d").all()
        fewest = _FEW_SUBJECTS if is_numbered else MIN_CLUSTERS
        if len(distinct) >= fewest and not distinct.str.fullmatch(r"-?\d*[.,]\d+").any():
            yield name


def _roles(table: Table, account: Account) -> dict[str, str | None]:
    """A column names units or times even if it was ignored, and times even if it is fitted."""
    roles, fitted = {}, account.recipe["columns"]
    for name, dtype in table.frame.dtypes.drop(account.recipe.get("target") or []).items():
        role = table.roles.get(name) or role_by_name(name) or account.columns_left_out.get(name)
        is_spare = role == "row number" or (dtype.kind not in "iuf" and name not in fitted)
        if is_spare and TIME_NAME.fullmatch(name):
            role = "date"
        elif role not in ("identifier", "date") and dtype.kind not in "iuf":
            role = "date" if looks_like_dates(tidy_cells(table.frame[name].head(400))) else None
        # Dask's saved index starts afresh in each partition.
        is_void = role == "identifier" and (name in fitted or name.startswith("__"))
        roles[name] = None if is_void else role
    return roles


def _feature_names(design: Design) -> list[Any]:
    """A number has its column's name, and an indicator its position."""
    features = design.features[["variable", "label"]].to_numpy()
    return [name if label == "" else j for j, (name, label) in enumerate(features)]


def _filled(column: pd.Series) -> pd.Series:
    if not column.count():
        raise TableError(f"{column.name!r} is empty, so it cannot group or order the rows.")
    return column.ffill().bfill()


def _varying(column: pd.Series) -> pd.Series:
    if column.nunique() < 2:
        raise ValueError(
            f"{column.name!r} has one value in the rows used, so none can be held out."
        )
    return column


def _plural(name: str) -> str:
    """Turn patient_id into patients."""
    match = UNIT_NAME.fullmatch(name) or re.fullmatch(r"([A-Za-z][a-z]+?)[ _.-]?(?:id|I[Dd])", name)
    noun = match[1].lower() if match else ""
    return (
        f"{noun}s" if len(noun) > 3 and not re.search("([hsxyj]|id|ouse|ild)$", noun) else "units"
    )
