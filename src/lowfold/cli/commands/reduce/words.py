"""What ``lowfold reduce`` found, in plain words."""

import math

from lowfold.cli import dependence
from lowfold.cli.commands.reduce import suspects
from lowfold.cli.commands.reduce.arguments import METHODS
from lowfold.cli.inputs import Summary
from lowfold.cli.wording import p_value
from lowfold.messages import listing
from lowfold.model_selection import beats_baseline
from lowfold.tables.messages import counted

LEADING_VARIABLES = 10
_SHAPES = {"straight": " (straight)", "curved": " (curved)"}

LOADINGS_CAPTION = (
    "The weights of the leading variables in each direction, for standardised columns. "
    "directions.csv has every variable, also in the file's own units."
)
TASKS_CAPTION = (
    "Each task's own share of its relationship: 0 if it follows the shared one, and near 1 if it "
    "goes its own way."
)
CURVES_CAPTION = (
    "What each leading variable adds to the directions, in their standard deviations, with 95% "
    "bands. A row's score on a direction is the sum over its variables."
)
CHAINS_CAPTION = (
    "How far each posterior draw lies from the reported directions. Chains that overlap agree."
)


def headline(summary: Summary) -> str:
    """State the result in one line."""
    found = summary["structure_found"]
    doubt = "Relationship unconfirmed" if _beats_guessing(summary) else "No relationship found"
    finding = counted(summary["dimension"], "direction") if found else doubt
    line = f"{finding}; held-out {score_text(summary['held_out'])}"
    if slips := summary["slips"]:
        line += f", or {slips['score_without']:.3f} without {counted(len(slips['lines']), 'row')}"
    return line


def findings(summary: Summary) -> list[str]:
    """Say how the target was read, and what it depends on."""
    target, method = summary["target"], METHODS[summary["method"]]
    lines = [
        f"Target: {target}, read as {_reading(summary['classes'])}.",
        f"Method: {method.title}.",
    ]
    if shares := summary.get("task_shares"):
        lines.append(
            f"The directions are those shared by the {len(shares)} tasks in "
            f"{summary['task_column']}. tasks.csv says what each has of its own."
        )
    score = [
        f"Held-out {score_text(summary['held_out'])}",
        *dependence.describe(summary["dependence"]),
        *suspects.describe(summary),
    ]
    if not summary["structure_found"]:
        verdict = f"No relationship found: {target} appears unrelated to these columns."
        if "pvalue" in summary["held_out"]:
            verdict = (
                f"No relationship found: whatever {target} shares with these columns cannot be "
                "told apart from a drift in time."
            )
        elif _beats_guessing(summary):
            verdict = (
                "Relationship unconfirmed: the method's own test finds none, yet held-out rows "
                "are predicted better than by a guess. More rows would settle it."
            )
        lines += [verdict, "The directions and importances in the files may be mere noise."]
        if summary["method"] not in ("additive", "gradient", "multi-task"):
            lines.append("This method can miss a relationship that the default one finds.")
        return [*lines, *score]
    leading = list(summary["importances"].items())[:LEADING_VARIABLES]
    shapes = summary.get("shapes", {})
    combinations = counted(summary["dimension"], "weighted sum")
    if "curved" in shapes.values():
        combinations = f"{counted(summary['dimension'], 'sum')} of one curve for each"
    own = ", besides what is each task's own" if shares else ""
    meaning = f"That is, the columns bear on {target} through {combinations} of them{own}."
    if summary["dimension_given"]:
        meaning = f"That is, the model uses {combinations} of the columns, as --dimension asked."
    digits = 1 if leading[0][1] >= 0.01 else 3
    return [
        *lines,
        f"Dimension: {summary['dimension']}",
        meaning,
        *(_directions(summary) if shapes else []),
        *score,
        "Leading variables, by importance:",
        *(
            f"  {share:6.{digits}%}  {name}{_SHAPES.get(shapes.get(name), '')}"
            for name, share in leading
            if shapes.get(name) != "unused"
        ),
    ]


def _directions(summary: Summary) -> list[str]:
    """Say what each direction of an additive index model is made of."""
    lines = []
    for number, direction in enumerate(summary["directions"], start=1):
        names = ", ".join(direction["variables"])
        others = f" and {direction['others']:,} more" if direction["others"] else ""
        share = f" ({direction['share']:.0%})" if summary["dimension"] > 1 else ""
        lines.append(f"  Direction {number}{share}: mainly {names}{others}")
    if "curved" not in summary["shapes"].values():
        lines.append("No column needs a curve: straight lines are enough.")
    return lines


def certainty(summary: Summary, *, is_sampled: bool = False) -> list[str]:
    """Say how far the findings can be trusted."""
    score = summary["held_out"]
    row, rows = ("row of the sample", "the sample") if is_sampled else ("row", "the rows")
    lines = [f"Each {row} was predicted by a fit to four fifths of {rows}, which never saw it."]
    if held := summary["dependence"]:
        unseen = "unit and period" if held["kind"] == "units" and "pvalue" in score else "group"
        lines = [
            f"Each {row} was predicted by a fit that never saw its {unseen}, and the interval "
            f"counts those {held['count']:,} groups, not the rows."
        ]
    lines.append(interval_text(score))
    if "pvalue" in score:
        follow = "follow" if summary["structure_found"] else "do not clearly follow"
        lines.append(
            "Unrelated series often drift alike, which can give a high score. Beyond any such "
            f"drift, the predictions {follow} {summary['target']} ({p_value(score['pvalue'])})."
        )
    found = summary.get("fold_dimensions", [summary["dimension"]])
    if summary["structure_found"] and set(found) != {summary["dimension"]}:
        lines.append(
            f"The number of directions is not sure: those fits chose {listing(sorted(found))}."
        )
    if "tasks_alone" in score:
        lines.append(f"Knowing only each row's task scores {_figure(score, score['tasks_alone'])}.")
    if summary["structure_found"] and not _beats_guessing(summary):
        lines.append("So it is not clear that the model predicts better than such a guess.")
    if "credible_radius" in summary:
        radius = summary["credible_radius"]
        lines.append(
            f"Credible radius: {radius:.3f} radians. Under the model, with 95% probability the "
            f"true directions lie within {math.degrees(radius):.1f}° of those reported."
        )
    if (outliers := summary.get("outliers")) and not summary["slips"]:
        lines.append(
            f"The fit all but ignored {counted(outliers, 'far-out value')} of {summary['target']}, "
            "but the score did not. Look in scores.csv for mistakes."
        )
    if clipped := summary["clipped"]:
        counts = listing(f"{name} ({count:,})" for name, count in clipped.items())
        lines.append(f"Far-out cells were pulled in (winsorized) for the fit, in {counts}.")
    if not summary["converged"]:
        lines.append("The fit stopped before it had converged, so treat it as provisional.")
    if summary["plotted_scores"] == "held_out":
        lines.append(
            "With under eight rows for each column, even noise looks orderly along directions "
            "fitted to the same rows. The figure therefore shows held-out scores, and other rows "
            "might well rank the variables differently."
        )
    return lines


def directions_caption(summary: Summary) -> str:
    """Explain the main figure."""
    fitted = summary["plotted_scores"] == "fitted"
    source = "" if fitted else " Each row is placed by directions that were found without it."
    return (
        f"{summary['target']} along the leading directions, the held-out predictions against what "
        f"was observed, and the variables' importances.{source}"
    )


def score_text(score: Summary) -> str:
    """Name a score and give its value."""
    if score["metric"] == "r2":
        return f"R²: {score['score']:.3f}"
    accuracy = f"accuracy: {score['score']:.1%} (the commonest class is {score['baseline']:.1%})"
    if score.get("auc") is None:
        return f"{accuracy}, {score['balanced']:.1%} averaged over classes"
    return (
        f"AUC: {score['auc']:.3f}, log loss: {score['log_loss']:.3f} (a guess has "
        f"{score['baseline_log_loss']:.3f}), {accuracy}"
    )


def interval_text(score: Summary) -> str:
    """Give a score's interval, and what to compare it with."""
    low, high = (_figure(score, end) for end in score["interval"])
    if score["metric"] == "r2":
        return (
            f"A rough 95% interval for R² is {low} to {high}. Perfect predictions score 1, and "
            "always guessing the mean scores 0."
        )
    if score.get("auc") is not None:
        low, high = score["log_loss_skill_interval"]
        return (
            f"The probabilities take {score['log_loss_skill']:.1%} off the log loss of always "
            f"guessing the classes' shares, with a rough 95% interval of {low:.1%} to {high:.1%}."
        )
    return (
        f"A rough 95% interval for the accuracy is {low} to {high}. Always guessing the commonest "
        f"class scores {score['baseline']:.1%}."
    )


def _beats_guessing(summary: Summary) -> bool:
    score, slips = summary["held_out"], summary["slips"]
    if slips:
        score = score | {"interval": slips["interval_without"]}
    return beats_baseline(score, score.get("tasks_alone"))


def _figure(score: Summary, value: float) -> str:
    return f"{value:.3f}" if score["metric"] == "r2" else f"{abs(value):.1%}"


def _reading(classes: dict[object, int] | None) -> str:
    if not classes:
        return "continuous"
    sizes = listing(f"{label} ({count:,})" for label, count in classes.items())
    reading = f"{len(classes)} classes: {sizes}"
    if len(classes) > 2 and all(str(label).lstrip("-").isdigit() for label in classes):
        reading += ". If these are counts or ratings, pass --task continuous"
    return reading
