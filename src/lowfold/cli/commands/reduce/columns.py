"""Give each column that ``lowfold reduce`` was told of its part, and build the design."""

from dataclasses import dataclass, replace
from typing import Any

from lowfold.cli.arguments import Options
from lowfold.cli.commands.reduce.events import with_events
from lowfold.cli.dependence import with_units_marked
from lowfold.tables import Design, Table, build_design, select_columns
from lowfold.tables.names import find_column


@dataclass(frozen=True)
class Parts:
    """The columns named by ``--target``, ``--event``, ``--task-column`` and ``--adjust``."""

    target: str
    event: str | None
    task: str | None
    adjusters: list[str]

    @classmethod
    def of(cls, options: Options, table: Table) -> "Parts":
        def find(name: str) -> str:
            return find_column(name, list(table.frame))

        parts = cls(
            find(options.target),
            options.event and find(options.event),
            options.task_column and find(options.task_column),
            list(dict.fromkeys(map(find, options.adjust))),
        )
        if parts.event == parts.target:
            raise ValueError(
                f"{parts.target!r} cannot be both the time and the event. Name the column of times "
                "after --target, and the one that says whether the event happened after --event."
            )
        for name, role in (parts.target, "target"), (parts.event, "event"):
            if name in parts.adjusters:
                raise ValueError(
                    f"{name!r} is the {role}, so adjusting for it would leave nothing to explain. "
                    "Take it out of --adjust."
                )
        if parts.event in [
            find(name) for name in options.ignore + options.keep + options.categories
        ]:
            raise ValueError(
                f"{parts.event!r} is the event, and is never a predictor. Take it out of --ignore, "
                "--keep and --categories."
            )
        if both := set(parts.adjusters).intersection(map(find, options.ignore)):
            raise ValueError(f"{min(both)!r} cannot be both adjusted for and ignored.")
        return parts


def read_design(options: Options, table: Table, parts: Parts, raw: bool) -> tuple[Table, Design]:
    """The table with its units marked, and its design, in which the event is only carried."""
    events = [parts.event] if parts.event else []
    table = with_units_marked(table, options, [parts.target, *events, *parts.adjusters])
    roles = {name: role for name, role in table.roles.items() if name not in parts.adjusters}
    table = replace(table, roles=roles | dict.fromkeys(events, "event"))

    def build(keep: list[str], labels: list[str]) -> Design:
        return build_design(
            table,
            parts.target,
            ignore=options.ignore,
            keep=[*options.keep, *keep],
            categories=[*options.categories, *labels],
            raw=raw,
            classes=options.task == "classes",
        )

    design = build([], [parts.task] if parts.task else [])
    # An adjuster is kept only if need be, since that also stops -999 from being read as a gap.
    if lost := [name for name in parts.adjusters if name in design.columns_left_out]:
        design = build(lost, [k for k in lost if design.columns_left_out[k] == "identifier"])
    for name in parts.adjusters:
        if why := design.columns_left_out.get(name):
            raise ValueError(f"{name!r} is {why}, so it cannot be adjusted for.")
    return table, with_events(design, table, parts.event) if parts.event else design


def read_tasks(table: Table, design: Design, column: str) -> Any:
    """Each used row's task, as a series of text."""
    if column == design.recipe["target"]:
        raise ValueError(f"{column!r} cannot be both the target and the task column.")
    if column in design.columns_left_out:
        raise ValueError(f"{column!r} names only one task. Leave --task-column out.")
    tasks = select_columns(table, [column], categories=[column]).frame.loc[design.lines, column]
    if tasks.is_unique:
        raise ValueError(
            f"{column!r} differs in every row, but --task-column names groups of rows, such as "
            "sites or schools."
        )
    return tasks
