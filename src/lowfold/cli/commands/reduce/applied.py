"""What ``lowfold apply`` says and draws of the predictions of a model of ``lowfold reduce``."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from lowfold.cli import dependence
from lowfold.cli.commands.reduce import report, suspects
from lowfold.cli.commands.reduce.arguments import METHODS
from lowfold.cli.commands.reduce.scoring import amount, interval_text, score_text
from lowfold.cli.inputs import Summary
from lowfold.cli.lines import Lines, extrapolation
from lowfold.cli.outcome import Chart
from lowfold.messages import listing
from lowfold.plot import reduction_figure
from lowfold.tables.messages import counted


@dataclass(frozen=True)
class Scored:
    """A mask of the rows that have the target, their targets, and their units if they have any."""

    known: np.ndarray
    y: np.ndarray
    groups: Any


def findings(summary: Summary, predicted: Counter[Any], row: str) -> list[str]:
    if summary["task"] == "classes":
        spread = listing(f"{label} ({count:,})" for label, count in predicted.most_common())
    else:
        low, high = f"{min(predicted):.6g}", f"{max(predicted):.6g}"
        spread = low if low == high else f"from {low} to {high}"
    lines = [
        f"Method: {METHODS[summary['method']].title}, with "
        f"{counted(summary['dimension'], 'direction')}.",
        f"Predictions of {summary['target']}: {spread}.",
        *_intervals(summary),
    ]
    if summary["event"]:
        ratios = " to ".join(amount(np.exp(risk)) for risk in (min(predicted), max(predicted)))
        times = ", ".join(f"{time:g}" for time in summary["horizons"])
        lines[1:] = [
            f"The hazards run from {ratios} times that of the average fitted row. The risk is the "
            "logarithm of that ratio.",
            f"Survival is predicted at {summary['target']} = {times}; --horizons takes others.",
        ]
    if score := summary["score"]:
        kind = "known class" if summary["new_classes"] else "target"
        lines.append(f"On the {counted(score['rows'], row)} with a {kind}, {score_text(score)}")
        if "rmse" in score:
            lines.append(f"The root mean square error is {amount(score['rmse'])}.")
        lines += suspects.describe(summary)
    if new := summary["new_classes"]:
        labels = listing(f"{label} ({count:,})" for label, count in new.items())
        lines.append(
            f"Not scored, because the model never saw such a {summary['target']} and cannot "
            f"predict it: {labels}."
        )
    if summary["target_unreadable"] and summary["event"]:
        lines.append(f"Not scored. {summary['target_problem']}")
    elif summary["target_unreadable"]:
        lines.append(
            f"Not scored, because {summary['target']} holds cells that are not numbers. Empty "
            "them to score the other rows."
        )
    return lines


def certainty(summary: Summary, structure_found: bool, beyond: Lines) -> list[str]:
    lines = [f"When the model was fitted, it had held-out {score_text(summary['held_out'])}."]
    if not structure_found:
        lines.append(
            "That fit found no relationship beyond its adjusters, which may be all that these "
            "predictions reflect."
            if summary["adjusters"]
            else "That fit found no relationship, so these predictions may be mere noise."
        )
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


def charts(
    scores: np.ndarray, predicted: np.ndarray, scored: Scored | None, summary: Summary
) -> list[Chart]:
    """The rows along the directions and, if they were scored, against their predictions."""
    classes, target = summary["task"] == "classes", summary["target"]
    if scored is None or summary["event"]:
        name = "risk" if summary["event"] else f"predicted {target}"
        figure = reduction_figure(scores, predicted, classes=classes, name=name)
        caption = f"The {name} along the model's directions."
    else:
        figure = reduction_figure(scores[scored.known], scored.y, classes=classes, name=target)
        caption = f"{target} along the model's directions."
    found = [Chart(figure, caption, name="directions")]
    if scored is None:
        return found
    if summary["event"]:
        return [report.risk_chart(scored.y, predicted[scored.known], summary), *found]
    chart = report.calibration_chart(
        scored.y, predicted[scored.known], None, scored.groups, summary
    )
    return [chart, *found]


def _intervals(summary: Summary) -> list[str]:
    if (entry := summary["intervals"]) is None:
        return []
    level = f"{100 * entry['level']:g}%"
    line = (
        f"Each has a {level} prediction interval, typically {amount(entry['median_width'])} wide."
    )
    if (coverage := entry["coverage"]) is not None:
        _, high = coverage["interval"]
        line += f" They hold {coverage['score']:.1%} of this file's values of {summary['target']}."
        if high < entry["level"]:
            line += (
                f" That is clearly under {level}, so these rows may differ from the fitted ones."
            )
    return [line]
