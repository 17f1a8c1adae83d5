"""What ``lowfold reduce`` prints: the finding, and how it was checked."""

import math

from lowfold.cli import dependence
from lowfold.cli.commands.reduce import drivers, suspects, verdict
from lowfold.cli.commands.reduce.arguments import METHODS
from lowfold.cli.commands.reduce.scoring import figure, interval_text, score_text
from lowfold.cli.inputs import Summary
from lowfold.cli.wording import p_value
from lowfold.messages import listing
from lowfold.tables.messages import counted

LEADING_VARIABLES, _DESCRIBED_DIRECTIONS = 10, 3
_SHAPES = {"straight": " (straight)", "curved": " (curved)"}

LOADINGS_CAPTION = (
    "The leading variables' weights in the leading directions, for standardised columns. "
    "directions.csv has every variable, also in the file's own units."
)
TASKS_CAPTION = (
    "Each task's own share of its relationship: 0 if it follows the shared one, and near 1 if it "
    "goes its own way."
)
CHAINS_CAPTION = (
    "How far each posterior draw lies from the reported directions. Chains that overlap agree."
)


def findings(summary: Summary) -> list[str]:
    """Say how the target was read, and what it depends on."""
    score = [
        f"Held-out {score_text(summary['held_out'])}",
        *verdict.over_adjusters(summary),
        *verdict.against_baselines(summary),
        *dependence.describe(summary["dependence"]),
        *suspects.describe(summary),
    ]
    if not summary["structure_found"]:
        return [*reading(summary), f"{verdict.title(summary)}.", *verdict.absence(summary), *score]
    leading = list(summary["importances"].items())[:LEADING_VARIABLES]
    shapes = summary.get("shapes", {})
    ways = {each["variable"]: f": {drivers.in_brief(each, summary)}" for each in summary["effects"]}
    digits = 1 if leading[0][1] >= 0.01 else 3
    return [
        *reading(summary),
        f"Dimension: {summary['dimension']}",
        f"That is, {_meaning(summary)}.",
        *_makeup(summary),
        *score,
        "Leading variables, by importance:",
        *(
            f"  {share:6.{digits}%}  {name}{_SHAPES.get(shapes.get(name), '')}{ways.get(name, '')}"
            for name, share in leading
            if shapes.get(name) not in ("unused", "adjusted")
        ),
        *discoveries(summary),
    ]


def discoveries(summary: Summary) -> list[str]:
    """Name the columns that pass the tests, if there were tests."""
    if (found := summary["discoveries"]) is None:
        return []
    names = (
        name + (f" (or its {counted(len(rest), 'near-duplicate')})" if rest else "")
        for name, *rest in found
    )
    return [
        "Shown to matter given all the others, at a false discovery rate of 10%: "
        f"{listing(names, LEADING_VARIABLES) or 'no single column'}."
    ]


def reading(summary: Summary) -> list[str]:
    """Say how the target was read, and by which method it was fitted."""
    lines = [
        f"Target: {summary['target']}, read as {_kind(summary)}.",
        f"Method: {METHODS[summary['method']].title}.",
    ]
    if summary["adjustment"]:
        lines.append(f"Adjusted for {listing(summary['adjustment']['columns'], 12)}.")
    if shares := summary.get("task_shares"):
        lines.append(
            f"The directions are those shared by the {len(shares)} tasks in "
            f"{summary['task_column']}. tasks.csv says what each has of its own."
        )
    return lines


def directions(summary: Summary) -> list[str]:
    """Say what the directions are."""
    meaning = _meaning(summary)
    return [f"{meaning[0].upper()}{meaning[1:]}.", *_makeup(summary, _DESCRIBED_DIRECTIONS)]


def _meaning(summary: Summary) -> str:
    combinations = counted(summary["dimension"], "weighted sum")
    if "curved" in summary.get("shapes", {}).values():
        combinations = f"{counted(summary['dimension'], 'sum')} of one curve for each"
    if summary["dimension_given"]:
        return f"the model uses {combinations} of the columns, as --dimension asked"
    own = ", besides what is each task's own" if summary.get("task_shares") else ""
    return f"the columns bear on {summary['target']} through {combinations} of them{own}"


def _makeup(summary: Summary, limit: int | None = None) -> list[str]:
    """Say what each direction of an additive index model is made of."""
    lines = []
    for number, direction in enumerate(summary.get("directions", [])[:limit], start=1):
        names = ", ".join(direction["variables"])
        others = f" and {direction['others']:,} more" if direction["others"] else ""
        share = f" ({direction['share']:.0%})" if summary["dimension"] > 1 else ""
        lines.append(f"  Direction {number}{share}: mainly {names}{others}")
    if lines and "curved" not in summary["shapes"].values():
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
        lines.append(f"Knowing only each row's task scores {figure(score, score['tasks_alone'])}.")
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
    if summary["plotted_scores"] == "held_out":
        lines.append(
            "With under eight rows for each column, even noise looks orderly along directions "
            "fitted to the same rows. The figure therefore shows held-out scores, and other rows "
            "might well rank the variables differently."
        )
    return lines


def _kind(summary: Summary) -> str:
    if summary["event"]:
        return f"a survival time, with {counted(summary['events'], 'event')} in {summary['event']}"
    if not (classes := summary["classes"]):
        return "continuous"
    sizes = listing(f"{label} ({count:,})" for label, count in classes.items())
    reading = f"{len(classes)} classes: {sizes}"
    if len(classes) > 2 and all(str(label).lstrip("-").isdigit() for label in classes):
        reading += ". If these are counts or ratings, pass --task continuous"
    return reading
