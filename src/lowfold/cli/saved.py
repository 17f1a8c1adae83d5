"""What each command saves beside its model, which is all that ``lowfold apply`` knows of the fit.

The fields are the keys of a file's metadata, so docs/saving.md says how they may change.
"""

from dataclasses import dataclass, field, fields
from typing import Any

from lowfold.cli.lines import Ranges
from lowfold.tables.schema import Recipe

# What a response of ``lowfold regress`` is called, and how its columns or array were laid out.
Layout = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Record:
    """How to read a file's columns, and the range of each numeric predictor in the fit."""

    recipe: Recipe
    ranges: Ranges = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class PCARecord(Record):
    """`label` names the column that colours the plot.

    With ``--space``, `objects` holds the columns of their "values", "weights" and "units", and
    their "layout".
    """

    label: str | None
    objects: dict[str, Any] | None = None


@dataclass(frozen=True, kw_only=True)
class CurveRecord(PCARecord):
    """A row is `far` from the curve beyond this distance."""

    far: float


@dataclass(frozen=True, kw_only=True)
class ReduceRecord(Record):
    """The target and the model of it, as the summary named them, and how well that did.

    `classes` are text, and None for a continuous target. `score_range` holds the least and the
    greatest fitted score along each direction. A survival time has its `event` column, and the
    `horizons` at which survival is predicted by default.
    """

    target: str
    task: str
    classes: list[str] | None
    task_column: str | None = None
    event: str | None = None
    horizons: list[float] | None = None
    has_intervals: bool = False
    method: str
    dimension: int
    structure_found: bool
    held_out: dict[str, Any]
    score_range: list[Any]


@dataclass(frozen=True, kw_only=True)
class RegressRecord(Record):
    """The columns that play each part. `matrix` names the predictors' array in an npz file."""

    predictors: list[str]
    values: list[str]
    weights: list[str]
    units: list[str]
    matrix: str | None
    layout: Layout


# A file only chooses among these commands, so it cannot have any other module imported.
RECORDS: dict[str, type[Record]] = {
    "reduce": ReduceRecord,
    "pca": PCARecord,
    "curve": CurveRecord,
    "regress": RegressRecord,
    "mixed": Record,
}


def metadata_of(command: str, record: Record) -> dict[str, Any]:
    """What a file holds of a command's record."""
    return {"command": command, **vars(record)}


def record_in(metadata: Any) -> tuple[str, Record] | None:
    """The command that wrote some metadata and its record, or None if no command did."""
    try:
        kind = RECORDS[command := metadata["command"]]
        # A later release may add a key that this one can do without.
        known = {each.name for each in fields(kind)}.intersection(metadata)
        return command, kind(**{name: metadata[name] for name in known})
    except (KeyError, TypeError):
        return None
