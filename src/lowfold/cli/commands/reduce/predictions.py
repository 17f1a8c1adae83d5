"""``lowfold apply`` for a model that ``lowfold reduce`` saved."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lowfold.cli import dependence
from lowfold.cli.arguments import Options
from lowfold.cli.commands.reduce import suspects
from lowfold.cli.commands.reduce.arguments import METHODS
from lowfold.cli.commands.reduce.fit import numeric_columns, reducer_of, without_variable
from lowfold.cli.commands.reduce.words import interval_text, score_text
from lowfold.cli.inputs import Summary, beside_input, numbered, summarise_input
from lowfold.cli.lines import Lines, extrapolation, wholly_outside
from lowfold.cli.outcome import Chart, Outcome
from lowfold.cli.saved import ReduceRecord
from lowfold.cli.source import Source
from lowfold.cli.streaming import Stream, open_stream
from lowfold.messages import listing
from lowfold.model_selection import prediction_score, probability_score
from lowfold.plot import reduction_figure
from lowfold.report import Excerpt
from lowfold.tables import Design, Table, TableError, apply_recipe, apply_selection
from lowfold.tables.messages import counted
from lowfold.tables.schema import Recipe

PREVIEW_ROWS = 10
MIN_ROWS_FOR_R2 = 3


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


def apply(model: Any, record: ReduceRecord, options: Options, source: Source) -> Outcome:
    """Predict a new file's rows, and score the predictions where it has the target."""
    source, stream = open_stream(source)
    table = dependence.with_units_marked(source.table(), options)
    try:
        return _outcome(model, record, table, stream, options, unreadable=False)
    except TableError:
        # A target of "TBD" is no reason to refuse predictions. Any other fault is raised again.
        columns = {
            name: kind for name, kind in record.recipe["columns"].items() if name != record.target
        }
        record = replace(record, recipe={**record.recipe, "target": None, "columns": columns})
        return _outcome(model, record, table, stream, options, unreadable=True)


def _outcome(
    model: Any,
    record: ReduceRecord,
    table: Table,
    stream: Stream | None,
    options: Options,
    *,
    unreadable: bool,
) -> Outcome:
    design = _read(record, table)
    account = summarise_input(table, design)
    rows, scores, predicted, facts = _predict(model, record, table, design)
    tables: dict[str, Any] = {"predictions.csv": rows}
    caption = "The first rows of predictions.csv."
    if stream is not None:
        read, make = partial(_read, record), partial(_predict_part, model, record)
        tables, parts = stream.tables(read, make, design.carried)
        facts, caption = _Facts.merged(parts), "Some rows of predictions.csv."
        account = stream.account(account, "the figure and any score")

    beyond = wholly_outside(numeric_columns(design), record.ranges)
    account = account | {"notes": [*account["notes"], *beyond]}

    observed = _comparable(design.y, predicted, record.classes)[0]
    summary = {
        **{
            key: getattr(record, key)
            for key in ("target", "method", "task", "dimension", "held_out")
        },
        **_assess(model, table, design, observed, predicted, bool(record.classes), options),
        "new_classes": dict(facts.new_classes.most_common()),
        "target_unreadable": unreadable,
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
        findings=_findings(summary, facts.spread, "sampled row" if stream else "row"),
        certainty=_certainty(summary, record.structure_found, facts.extrapolated),
        tables=tables,
        excerpts=[Excerpt(rows.head(PREVIEW_ROWS), caption)],
        charts=[_chart(scores, observed, predicted, summary)],
    )


def _read(record: ReduceRecord, table: Table) -> Design:
    recipe, tasks = record.recipe, _tasks(record, table)
    if tasks is None:
        return apply_recipe(table, recipe)
    # A new task is no reason to drop a row, since the shared function still predicts it.
    columns = {**recipe["columns"], tasks.name: sorted(set(tasks))}
    return apply_recipe(table, {**recipe, "columns": columns})


def _tasks(record: ReduceRecord, table: Table) -> pd.Series | None:
    if (column := record.task_column) is None:
        return None
    known = record.recipe | {"columns": {column: record.recipe["columns"][column]}}
    return apply_selection(table, known, new_labels=[column]).frame[column]


def _predict(
    model: Any, record: ReduceRecord, table: Table, design: Design
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray, _Facts]:
    """Return the rows of predictions.csv, their scores and predictions, and the facts of them."""
    tasks, classes = _tasks(record, table), record.classes
    tasks = None if tasks is None else tasks[design.lines]
    X = design.X if tasks is None else without_variable(design, str(tasks.name)).X
    scores = reducer_of(model).transform(X)
    results = _predictions(model, X, tasks)
    predicted = results["prediction"]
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
    return rows, scores, predicted, facts


def _new_labels(X: Any, recipe: Recipe) -> Counter[tuple[str, str]]:
    """Count the rows of each label that an additive index model never saw, by its column."""
    found: Counter[tuple[str, str]] = Counter()
    for name in X.select_dtypes("category") if recipe.get("raw") else []:
        counts = X[name].value_counts().drop(recipe["columns"][name], errors="ignore")
        found.update({(name, label): count for label, count in counts.items()})
    return found


def _predict_part(
    model: Any, record: ReduceRecord, table: Table, design: Design
) -> tuple[dict[str, Any], _Facts]:
    rows, _, _, facts = _predict(model, record, table, design)
    return {"predictions.csv": rows}, replace(facts, extrapolated=facts.extrapolated.cut())


def _predictions(model: Any, X: np.ndarray, tasks: pd.Series | None) -> dict[str, Any]:
    if tasks is not None:
        return {"prediction": model.predict(X, tasks.to_numpy())}
    results = {"prediction": model.predict(X)}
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


def _observed(y: pd.Series, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mark the rows that have the target, and give its values, as whole numbers if classes are."""
    known = y.notna().to_numpy()
    values = y[known].to_numpy()
    if predicted.dtype.kind == "i" and np.array_equal(values, values.round()):
        values = values.astype(int)
    return known, values


def _assess(
    model: Any,
    table: Table,
    design: Design,
    y: pd.Series | None,
    predicted: np.ndarray,
    classes: bool,
    options: Options,
) -> Summary:
    """Score the rows that have the target, with an interval that counts their units."""
    if (
        y is None
        or not y.count()
        or (not classes and (y.count() < MIN_ROWS_FOR_R2 or y.nunique() == 1))
    ):
        return dict.fromkeys(["score", "dependence", "slips"])
    known, values = _observed(y, predicted)
    X, scored = design.X[known], replace(design, carried=design.carried[known])
    found = dependence.settle(options, table, scored, X, values, classes)
    groups = None if found is None else found.groups
    score = prediction_score(values, predicted[known], classes=classes, groups=groups)
    if hasattr(model, "classes_"):
        score |= probability_score(values, model.predict_proba(X), model.classes_, groups)
    return {
        "score": score | {"rows": len(values)},
        "dependence": dependence.summarise(found, options),
        "slips": None if classes else suspects.slips(y[known], predicted[known], groups),
    }


def _findings(summary: Summary, predicted: Counter[Any], row: str) -> list[str]:
    if summary["task"] == "classes":
        spread = listing(f"{label} ({count:,})" for label, count in predicted.most_common())
    else:
        low, high = f"{min(predicted):.6g}", f"{max(predicted):.6g}"
        spread = low if low == high else f"from {low} to {high}"
    lines = [
        f"Method: {METHODS[summary['method']].title}, with "
        f"{counted(summary['dimension'], 'direction')}.",
        f"Predictions of {summary['target']}: {spread}.",
    ]
    if score := summary["score"]:
        kind = "known class" if summary["new_classes"] else "target"
        lines.append(f"On the {counted(score['rows'], row)} with a {kind}, {score_text(score)}")
        lines += suspects.describe(summary)
    if new := summary["new_classes"]:
        labels = listing(f"{label} ({count:,})" for label, count in new.items())
        lines.append(
            f"Not scored, because the model never saw such a {summary['target']} and cannot "
            f"predict it: {labels}."
        )
    if summary["target_unreadable"]:
        lines.append(
            f"Not scored, because {summary['target']} holds cells that are not numbers. Empty "
            "them to score the other rows."
        )
    return lines


def _certainty(summary: Summary, structure_found: bool, beyond: Lines) -> list[str]:
    lines = [f"When the model was fitted, it had held-out {score_text(summary['held_out'])}."]
    if not structure_found:
        lines.append("That fit found no relationship, so these predictions may be mere noise.")
    if summary["score"]:
        lines += [
            f"On this file: {interval_text(summary['score'])}",
            *dependence.describe(summary["dependence"], "The interval counts"),
            "This file's score flatters the model if the model was fitted to any of its rows.",
        ]
    lines += extrapolation(beyond, "along some direction")
    for name, labels in summary["new_labels"].items():
        counts = listing(f"{label} ({count:,})" for label, count in labels.items())
        lines.append(f"Predicted as an average {name}, since the model never saw these: {counts}.")
    if summary["new_tasks"]:
        lines.append(
            f"New tasks, predicted only by what all tasks share: {listing(summary['new_tasks'])}."
        )
    return lines


def _chart(scores: np.ndarray, y: Any, predicted: np.ndarray, summary: Summary) -> Chart:
    classes, target = summary["task"] == "classes", summary["target"]
    if summary["score"]:
        known, values = _observed(y, predicted)
        figure = reduction_figure(
            scores[known], values, classes=classes, name=target, held_out=predicted[known]
        )
        caption = f"{target} along the model's directions, and against its predictions."
    else:
        figure = reduction_figure(scores, predicted, classes=classes, name=f"predicted {target}")
        caption = f"The predictions of {target} along the model's directions."
    for panel in figure.axes:
        # Whether the model has seen these rows is not known.
        panel.set_title("", loc="left")
    return Chart(figure, caption)
