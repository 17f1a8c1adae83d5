"""``lowfold apply`` for a model that ``lowfold reduce`` saved."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lowfold.cli import dependence
from lowfold.cli.arguments import Options
from lowfold.cli.commands.reduce import applied, events, suspects
from lowfold.cli.commands.reduce.fit import reducer_of, without_variable
from lowfold.cli.commands.reduce.scoring import score_of, score_text
from lowfold.cli.commands.reduce.variables import numeric_columns
from lowfold.cli.inputs import Summary, beside_input, numbered, summarise_input
from lowfold.cli.lines import Lines, wholly_outside
from lowfold.cli.outcome import Outcome
from lowfold.cli.saved import ReduceRecord
from lowfold.cli.source import Source
from lowfold.cli.streaming import Stream, open_stream
from lowfold.cli.wording import in_command_terms
from lowfold.model_selection import prediction_score
from lowfold.report import Excerpt
from lowfold.tables import Design, Table, TableError, apply_recipe, apply_selection
from lowfold.tables.messages import counted
from lowfold.tables.names import find_column
from lowfold.tables.schema import Recipe

PREVIEW_ROWS = 10
MIN_ROWS_FOR_R2 = 3
LEVEL = 0.9


@dataclass(frozen=True)
class _Facts:
    """What is said about the predictions of a table, or of one part of it.

    `spread` counts the predicted classes, or holds the least and the greatest prediction.
    """

    spread: Counter[Any]
    new_classes: Counter[str]
    new_tasks: set[str]
    new_labels: Counter[tuple[str, str]]
    extrapolated: Lines

    @classmethod
    def merged(cls, parts: list["_Facts"]) -> "_Facts":
        return cls(
            sum((part.spread for part in parts), Counter()),
            sum((part.new_classes for part in parts), Counter()),
            set().union(*(part.new_tasks for part in parts)),
            sum((part.new_labels for part in parts), Counter()),
            Lines.joined(part.extrapolated for part in parts),
        )


@dataclass(frozen=True)
class _Request:
    """A saved model, and what is asked of it. `level` is None if it has no intervals."""

    model: Any
    record: ReduceRecord
    level: float | None
    horizons: list[float] | None

    @classmethod
    def of(cls, model: Any, record: ReduceRecord, options: Options) -> "_Request":
        has_intervals = record.has_intervals
        if options.level and not has_intervals:
            options.usage_error(
                "--level needs a model of numbers that reduce fitted by its default method"
            )
        if options.horizons and not record.event:
            options.usage_error("--horizons needs a model that was fitted with --event")
        horizons = sorted(set(options.horizons or [])) or record.horizons
        return cls(model, record, (options.level or LEVEL) if has_intervals else None, horizons)


def apply(model: Any, record: ReduceRecord, options: Options, source: Source) -> Outcome:
    """Predict a new file's rows, and score the predictions where it has the target."""
    request = _Request.of(model, record, options)
    source, stream = open_stream(source)
    table = dependence.with_units_marked(source.table(), options)
    try:
        return _outcome(request, table, stream, options, problem=None)
    except TableError as error:
        # A target of "TBD" is no reason to refuse predictions. Any other fault is raised again.
        columns = {
            name: kind for name, kind in record.recipe["columns"].items() if name != record.target
        }
        record = replace(record, recipe={**record.recipe, "target": None, "columns": columns})
        problem = in_command_terms(str(error), options)
        return _outcome(replace(request, record=record), table, stream, options, problem=problem)


def _outcome(
    request: _Request, table: Table, stream: Stream | None, options: Options, *, problem: str | None
) -> Outcome:
    record = request.record
    design = _read(record, table)
    account = summarise_input(table, design)
    rows, scores, results, facts = _predict(request, table, design)
    predicted = next(iter(results.values()))
    tables: dict[str, Any] = {"predictions.csv": rows}
    caption = "The first rows of predictions.csv."
    if stream is not None:
        read, make = partial(_read, record), partial(_predict_part, request)
        tables, parts = stream.tables(read, make, design.carried)
        facts, caption = _Facts.merged(parts), "Some rows of predictions.csv."
        account = stream.account(account, "the figure and any score")

    beyond = wholly_outside(numeric_columns(design), record.ranges)
    account = account | {"notes": [*account["notes"], *beyond]}

    assessment, scored = _assess(request, table, design, predicted, options)
    summary = {
        **{
            key: getattr(record, key)
            for key in ("target", "method", "task", "dimension", "held_out", "event")
        },
        **assessment,
        "adjusters": getattr(request.model, "adjust", None),
        "horizons": request.horizons,
        "intervals": _intervals(results, request.level, scored),
        "new_classes": dict(facts.new_classes.most_common()),
        "target_unreadable": problem is not None,
        "target_problem": problem,
        "lines_extrapolated": facts.extrapolated.first,
        "new_tasks": sorted(facts.new_tasks),
        "new_labels": {},
    }
    for (name, label), count in facts.new_labels.most_common():
        summary["new_labels"].setdefault(name, {})[label] = count
    headline = f"Predicted {counted(account['rows_used'], 'row')}"
    if summary["score"]:
        among = " among known classes," if facts.new_classes else ""
        headline += f";{among} {score_text(summary['score'])}"
    return Outcome(
        title=f"Predictions of {record.target}",
        headline=headline,
        summary=summary,
        account=account,
        findings=applied.findings(summary, facts.spread, "sampled row" if stream else "row"),
        certainty=applied.certainty(summary, record.structure_found, facts.extrapolated),
        tables=tables,
        excerpts=[Excerpt(rows.head(PREVIEW_ROWS), caption)],
        charts=applied.charts(scores, predicted, scored, summary),
    )


def _read(record: ReduceRecord, table: Table) -> Design:
    recipe, tasks = record.recipe, _tasks(record, table)
    if tasks is None:
        design = apply_recipe(table, recipe)
        if record.event is None or design.y is None:
            return design
        name = find_column(record.event, list(table.frame))
        return events.with_events(design, table, name, required=False)
    # A new task is no reason to drop a row, since the shared function still predicts it.
    columns = {**recipe["columns"], tasks.name: sorted(set(tasks))}
    return apply_recipe(table, {**recipe, "columns": columns})


def _tasks(record: ReduceRecord, table: Table) -> pd.Series | None:
    if (column := record.task_column) is None:
        return None
    known = record.recipe | {"columns": {column: record.recipe["columns"][column]}}
    return apply_selection(table, known, new_labels=[column]).frame[column]


def _predict(
    request: _Request, table: Table, design: Design
) -> tuple[pd.DataFrame, np.ndarray, dict[str, Any], _Facts]:
    """Return the rows of predictions.csv, their scores and predictions, and the facts of them."""
    model, record = request.model, request.record
    tasks, classes = _tasks(record, table), record.classes
    tasks = None if tasks is None else tasks[design.lines]
    X = design.X if tasks is None else without_variable(design, str(tasks.name)).X
    scores = reducer_of(model).transform(X)
    results = _predictions(request, X, tasks)
    predicted = next(iter(results.values()))
    y = None if design.y is None else design.y.convert_dtypes()
    rows = beside_input(
        pd.concat([design.carried, tasks, y], axis=1), results | numbered("direction", scores.T)
    )
    low, high = record.score_range
    spread = pd.Series(predicted if classes else [predicted.min(), predicted.max()]).value_counts()
    facts = _Facts(
        Counter(spread.to_dict()),
        Counter(_comparable(design.y, predicted, classes)[1]),
        set() if tasks is None else set(tasks) - set(model.tasks_),
        _new_labels(X, record.recipe),
        Lines.of(design.lines[((scores < low) | (scores > high)).any(axis=1)]),
    )
    return rows, scores, results, facts


def _new_labels(X: Any, recipe: Recipe) -> Counter[tuple[str, str]]:
    """Count the rows of each label that an additive index model never saw, by its column."""
    found: Counter[tuple[str, str]] = Counter()
    for name in X.select_dtypes("category") if recipe.get("raw") else []:
        counts = X[name].value_counts().drop(recipe["columns"][name], errors="ignore")
        found.update({(name, label): count for label, count in counts.items()})
    return found


def _predict_part(request: _Request, table: Table, design: Design) -> tuple[dict[str, Any], _Facts]:
    rows, _, _, facts = _predict(request, table, design)
    return {"predictions.csv": rows}, replace(facts, extrapolated=facts.extrapolated.cut())


def _predictions(request: _Request, X: Any, tasks: pd.Series | None) -> dict[str, Any]:
    """The columns of predictions.csv, of which the first is the prediction or the risk."""
    model, horizons = request.model, request.horizons
    if horizons:
        chances = model.predict_survival_function(X, horizons).T
        names = (f"survival_at_{time:.12g}" for time in horizons)
        return {"risk": model.predict(X), **dict(zip(names, chances, strict=True))}
    if tasks is not None:
        return {"prediction": model.predict(X, tasks.to_numpy())}
    results = {"prediction": model.predict(X)}
    if request.level is not None:
        limits = model.predict_interval(X, request.level).T
        results |= dict(zip(["prediction_low", "prediction_high"], limits, strict=True))
    if hasattr(model, "classes_"):
        names = (f"probability_{label}" for label in model.classes_)
        results |= dict(zip(names, model.predict_proba(X).T, strict=True))
    return results


def _comparable(
    y: pd.Series | None, predicted: np.ndarray, classes: list[str] | None
) -> tuple[pd.Series | None, dict[str, int]]:
    """Empty the labels that the model never saw, and count each.

    As errors they would score a right model 0% on a file that has 1 and 0 for yes and no.
    """
    if y is None or classes is None:
        return y, {}
    are_numbers = predicted.dtype.kind in "iuf"
    known = y.isin([float(label) for label in classes] if are_numbers else classes)
    counts = y[~known].value_counts()
    return y.where(known), {str(label).removesuffix(".0"): n for label, n in counts.items()}


def _observed(
    record: ReduceRecord, design: Design, predicted: np.ndarray
) -> tuple[Any, Any] | None:
    """Mark the rows that can be scored and give their targets, unless they are too few."""
    if (y := _comparable(design.y, predicted, record.classes)[0]) is None or not y.count():
        return None
    if record.event:
        event = design.carried.columns[-1]
        known = design.carried[event].notna().to_numpy()
        happened = (design.carried[event] == 1).fillna(False).to_numpy(bool)
        # Some row must be known to outlive an event.
        if not happened.any() or not (y[known] > y[happened].min()).any():
            return None
        return known, events.target_of(
            replace(design, y=y[known], carried=design.carried[known]), event
        )
    if not record.classes and (y.count() < MIN_ROWS_FOR_R2 or y.nunique() == 1):
        return None
    known = y.notna().to_numpy()
    values = y[known].to_numpy()
    is_whole = predicted.dtype.kind == "i" and np.array_equal(values, values.round())
    return known, values.astype(int) if is_whole else values


def _assess(
    request: _Request, table: Table, design: Design, predicted: np.ndarray, options: Options
) -> tuple[Summary, applied.Scored | None]:
    """Score the rows that have the target, with an interval that counts their units."""
    model, task = request.model, request.record.task
    if (observed := _observed(request.record, design, predicted)) is None:
        return dict.fromkeys(["score", "dependence", "slips"]), None
    known, y = observed
    X, rows = design.X[known], replace(design, carried=design.carried[known])
    if task == "survival":
        found = events.settle(options, table, rows, X, y)
    else:
        found = dependence.settle(options, table, rows, X, y, task == "classes")
    groups, labels = None if found is None else found.groups, getattr(model, "classes_", None)
    probabilities = None if labels is None else model.predict_proba(X)
    score = score_of(task, y, predicted[known], groups, probabilities, labels)
    slips = None
    if task == "continuous":
        slips = suspects.slips(pd.Series(y, rows.lines), predicted[known], groups)
    entries = {"dependence": dependence.summarise(found, options), "slips": slips}
    return {"score": score | {"rows": len(y)}, **entries}, applied.Scored(known, y, groups)


def _intervals(
    results: dict[str, Any], level: float | None, scored: applied.Scored | None
) -> Summary | None:
    if level is None:
        return None
    low, high, coverage = results["prediction_low"], results["prediction_high"], None
    if scored is not None:
        inside = (low[scored.known] <= scored.y) & (scored.y <= high[scored.known])
        share = prediction_score(np.ones_like(inside), inside, classes=True, groups=scored.groups)
        coverage = {"score": share["score"], "interval": share["interval"]}
    return {"level": level, "median_width": np.median(high - low), "coverage": coverage}
