"""``lowfold reduce``: from a file to the directions that predict one of its columns."""

from lowfold.cli.arguments import MODEL, REPORT, Options
from lowfold.cli.commands.reduce import events
from lowfold.cli.commands.reduce.columns import Parts, read_design, read_tasks
from lowfold.cli.commands.reduce.fit import fit_design, read_task, without_variable
from lowfold.cli.commands.reduce.predictions import apply
from lowfold.cli.commands.reduce.results import fit_outcome
from lowfold.cli.commands.reduce.stream import SAMPLED, fit_all_rows
from lowfold.cli.dependence import settle, summarise
from lowfold.cli.inputs import summarise_input
from lowfold.cli.outcome import Outcome, prepare_folder
from lowfold.cli.source import Source
from lowfold.cli.streaming import open_stream

__all__ = ["apply", "run"]

OUTPUTS = (
    "scores.csv",
    "directions.csv",
    "curves.csv",
    "effects.csv",
    "variables.csv",
    "directions.png",
    MODEL,
    REPORT,
)
STREAMED_METHODS = ("additive", "gradient", "sir", "save", "phd", "pfc")


def run(options: Options, source: Source) -> Outcome:
    """Read the file and fit."""
    method = _method(options)
    obstacle = None if method in STREAMED_METHODS else f"--method {method}"
    labels = options.categories + [options.target] * (options.task == "classes")
    source, stream = open_stream(source, obstacle, labels=labels, target=options.target)
    table = source.table()
    parts = Parts.of(options, table)
    table, design = read_design(options, table, parts, raw=method == "additive")
    tasks = read_tasks(table, design, parts.task) if parts.task else None
    account = summarise_input(table, design)
    prepare_folder(options, [*OUTPUTS, "tasks.csv"] if parts.task else OUTPUTS)

    design = without_variable(design, parts.task) if parts.task else design
    names = None if tasks is None else tasks.to_numpy()
    y = events.target_of(design, parts.event)
    if parts.event:
        task, dependence = "survival", events.settle(options, table, design, design.X, y)
    else:
        task = read_task(design, options.task)
        dependence = settle(options, table, design, design.X, y, task == "classes")
    settings = method, task, options.dimension, options.seed
    fit = fit_design(design, names, dependence, *settings, parts.event, parts.adjusters)
    held = summarise(dependence, options)
    if stream is None:
        return fit_outcome(fit, method, design, tasks, account, held)
    fit, all_rows = fit_all_rows(stream, fit, design)
    account = stream.account(account, SAMPLED)
    return fit_outcome(fit, method, design, tasks, account, held, all_rows)


def _method(options: Options) -> str:
    method = options.method or ("multi-task" if options.task_column else "additive")
    if method == "multi-task" and not options.task_column:
        options.usage_error("--method multi-task needs --task-column, which names each row's task")
    if method != "multi-task" and options.task_column:
        options.usage_error(f"--task-column is for --method multi-task, not {method}")
    for name in ("event", "adjust"):
        if method != "additive" and vars(options)[name]:
            options.usage_error(f"--{name} is for --method additive, not {method}")
    if options.event and options.task != "auto":
        options.usage_error("--event makes the target a survival time, so leave out --task")
    return method
