"""``lowfold apply`` for a model that ``lowfold reduce`` saved."""

from typing import Any

import numpy as np
import pandas as pd

from lowfold.cli.arguments.reduce import METHODS
from lowfold.cli.inputs import Summary, beside_input, numbered, summarise_input
from lowfold.cli.outcome import Chart, Outcome
from lowfold.cli.reduce_fit import without_variable
from lowfold.cli.reduce_words import interval_text, score_text
from lowfold.plot import reduction_figure
from lowfold.report import Excerpt
from lowfold.supervised.assessment import prediction_score
from lowfold.supervised.multi_task.prediction import predict_by_task
from lowfold.tables import Design, Table, TableError, apply_recipe, apply_selection
from lowfold.tables.messages import counted, listing

PREVIEW_ROWS = 10
MIN_ROWS_FOR_R2 = 3


def predictions_outcome(model: Any, metadata: Summary, table: Table) -> Outcome:
    """Predict a table's rows, and score the predictions where the table has the target."""
    fitted = metadata["summary"]
    target, classes = fitted["target"], fitted["task"] == "classes"
    recipe, column, unreadable = metadata["recipe"], fitted.get("task_column"), False
    try:
        design, tasks = _read(table, recipe, column)
    except TableError:
        # A target of "TBD" is no reason to refuse predictions. Any other fault is raised again.
        columns = {name: labels for name, labels in recipe["columns"].items() if name != target}
        design, tasks = _read(table, {**recipe, "target": None, "columns": columns}, column)
        unreadable = True
    account = summarise_input(table, design)
    X = design.X if tasks is None else without_variable(design, str(tasks.name)).X
    scores = (model.reducer_ if tasks is None else model).transform(X)
    results = _predictions(model, X, tasks)
    predicted = results["prediction"]
    y = None if design.y is None else design.y.convert_dtypes()
    rows = beside_input(
        pd.concat([design.carried, tasks, y], axis=1), results | numbered("direction", scores.T)
    )

    observed, new_classes = _comparable(design.y, predicted, fitted["classes"])
    low, high = metadata["score_range"]
    summary = {
        **{key: fitted[key] for key in ("target", "method", "task", "dimension", "held_out")},
        "score": _score(observed, predicted, classes),
        "new_classes": new_classes,
        "target_unreadable": unreadable,
        "lines_extrapolated": design.lines[((scores < low) | (scores > high)).any(axis=1)].tolist(),
        "new_tasks": [] if tasks is None else sorted(set(tasks) - set(model.tasks_)),
    }
    headline = f"Predicted {counted(len(X), 'row')}"
    if summary["score"]:
        among = " among known classes," if new_classes else ""
        headline += f";{among} {score_text(summary['score'])}"
    return Outcome(
        title=f"Predictions of {target}",
        headline=headline,
        summary=summary,
        account=account,
        findings=_findings(summary, predicted),
        certainty=_certainty(summary, fitted["structure_found"]),
        tables={"predictions.csv": rows},
        excerpts=[Excerpt(rows.head(PREVIEW_ROWS), "The first rows of predictions.csv.")],
        charts=[_chart(scores, observed, predicted, summary)],
    )


def _read(table: Table, recipe: Summary, column: str | None) -> tuple[Design, pd.Series | None]:
    if column is None:
        return apply_recipe(table, recipe), None
    known = {"columns": {column: recipe["columns"][column]}}
    tasks = apply_selection(table, known, new_labels=[column]).frame[column]
    # A new task is no reason to drop a row, since the shared function still predicts it.
    columns = {**recipe["columns"], column: sorted(set(tasks))}
    design = apply_recipe(table, {**recipe, "columns": columns})
    return design, tasks[design.lines]


def _predictions(model: Any, X: np.ndarray, tasks: pd.Series | None) -> dict[str, Any]:
    if tasks is not None:
        return {"prediction": predict_by_task(model, X, tasks.to_numpy())}
    results = {"prediction": model.predict(X)}
    if hasattr(model, "classes_"):
        names = (f"probability_{label}" for label in model.classes_)
        results |= dict(zip(names, model.predict_proba(X).T, strict=True))
    return results


def _comparable(
    y: pd.Series | None, predicted: np.ndarray, classes: dict[str, int] | None
) -> tuple[pd.Series | None, dict[str, int]]:
    """Empty the labels that the model never saw, and count each.

    As errors they would score a right model 0% on a file that has 1 and 0 for yes and no.
    """
    if y is None or classes is None:
        return y, {}
    are_numbers = predicted.dtype.kind in "iuf"
    known = y.isin([float(label) for label in classes] if are_numbers else list(classes))
    counts = y[~known].value_counts()
    return y.where(known), {str(label).removesuffix(".0"): n for label, n in counts.items()}


def _observed(y: pd.Series, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mark the rows that have the target, and give its values, as whole numbers if classes are."""
    known = y.notna().to_numpy()
    values = y[known].to_numpy()
    if predicted.dtype.kind == "i" and np.array_equal(values, values.round()):
        values = values.astype(int)
    return known, values


def _score(y: pd.Series | None, predicted: np.ndarray, classes: bool) -> Summary | None:
    if y is None or not y.count():
        return None
    if not classes and (y.count() < MIN_ROWS_FOR_R2 or y.nunique() == 1):
        return None
    known, values = _observed(y, predicted)
    return {**prediction_score(values, predicted[known], classes=classes), "rows": len(values)}


def _findings(summary: Summary, predicted: np.ndarray) -> list[str]:
    if summary["task"] == "classes":
        counts = pd.Series(predicted).value_counts()
        spread = listing(f"{label} ({count:,})" for label, count in counts.items())
    else:
        low, high = f"{predicted.min():.6g}", f"{predicted.max():.6g}"
        spread = low if low == high else f"from {low} to {high}"
    lines = [
        f"Method: {METHODS[summary['method']].title}, with "
        f"{counted(summary['dimension'], 'direction')}.",
        f"Predictions of {summary['target']}: {spread}.",
    ]
    if score := summary["score"]:
        kind = "known class" if summary["new_classes"] else "target"
        lines.append(f"On the {counted(score['rows'], 'row')} with a {kind}, {score_text(score)}")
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


def _certainty(summary: Summary, structure_found: bool) -> list[str]:
    lines = [f"When the model was fitted, it had held-out {score_text(summary['held_out'])}."]
    if not structure_found:
        lines.append("That fit found no relationship, so these predictions may be mere noise.")
    if summary["score"]:
        lines += [
            f"On this file: {interval_text(summary['score'])}",
            "This file's score flatters the model if the model was fitted to any of its rows.",
        ]
    if beyond := summary["lines_extrapolated"]:
        lines.append(
            f"Beyond the fitted rows along some direction, and so less sure: "
            f"{counted(len(beyond), 'row')} (by line: {listing(beyond)})."
        )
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
