"""``lowfold reduce``: from a file to the directions that predict one of its columns."""

from typing import Any

from lowfold.cli.arguments import MODEL, REPORT, Options
from lowfold.cli.commands.reduce.fit import fit_design, read_task, without_variable
from lowfold.cli.commands.reduce.predictions import apply
from lowfold.cli.commands.reduce.results import fit_outcome
from lowfold.cli.commands.reduce.stream import SAMPLED, fit_all_rows
from lowfold.cli.dependence import settle, summarise, with_units_marked
from lowfold.cli.inputs import summarise_input
from lowfold.cli.outcome import Outcome, prepare_folder
from lowfold.cli.source import Source
from lowfold.cli.streaming import open_stream
from lowfold.tables import Design, Table, build_design, select_columns
from lowfold.tables.names import find_column

__all__ = ["apply", "run"]

OUTPUTS = ("scores.csv", "directions.csv", "curves.csv", "directions.png", MODEL, REPORT)
STREAMED_METHODS = ("additive", "gradient", "sir", "save", "phd", "pfc")


def run(options: Options, source: Source) -> Outcome:
    """Read the file and fit."""
    method = _method(options)
    obstacle = None if method in STREAMED_METHODS else f"--method {method}"
    labels = options.categories + [options.target] * (options.task == "classes")
    source, stream = open_stream(source, obstacle, labels=labels, target=options.target)
    table = with_units_marked(source.table(), options, [options.target])
    column = options.task_column and find_column(options.task_column, list(table.frame.columns))
    design = build_design(
        table,
        options.target,
        ignore=options.ignore,
        keep=options.keep,
        categories=[*options.categories, column] if column else options.categories,
        raw=method == "additive",
        classes=options.task == "classes",
    )
    y = design.y
    assert y is not None
    tasks = _tasks(table, design, column) if column else None
    account = summarise_input(table, design)
    prepare_folder(options, [*OUTPUTS, "tasks.csv"] if column else OUTPUTS)

    design = without_variable(design, column) if column else design
    names = None if tasks is None else tasks.to_numpy()
    task = read_task(design, options.task)
    dependence = settle(options, table, design, design.X, y.to_numpy(), task == "classes")
    fit = fit_design(design, names, dependence, method, task, options.dimension, options.seed)
    held = summarise(dependence, options)
    if stream is None:
        return fit_outcome(fit, method, design, y, tasks, account, held)
    fit, all_rows = fit_all_rows(stream, fit, design, y)
    account = stream.account(account, SAMPLED)
    return fit_outcome(fit, method, design, y, tasks, account, held, all_rows)


def _method(options: Options) -> str:
    method = options.method or ("multi-task" if options.task_column else "additive")
    if method == "multi-task" and not options.task_column:
        options.usage_error("--method multi-task needs --task-column, which names each row's task")
    if method != "multi-task" and options.task_column:
        options.usage_error(f"--task-column is for --method multi-task, not {method}")
    return method


def _tasks(table: Table, design: Design, column: str) -> Any:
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
