"""The words of ``lowfold curve`` when it fits a tree."""

from typing import Any

import numpy as np

from lowfold.cli.commands.curve.report import is_unreliable, straightness, verdict
from lowfold.cli.commands.unsupervised import reducer_of, scaling_note
from lowfold.cli.dependence import describe
from lowfold.cli.inputs import Summary
from lowfold.cli.phrases import change
from lowfold.decomposition import TreeTrace
from lowfold.tables.messages import counted

COLUMNS_PER_BRANCH = 2


def summarise(model: Any, path: TreeTrace, check: Any, names: list[str]) -> Summary:
    """The ends, and each branch's place, rows and the columns that change most along it."""
    tree = reducer_of(model)
    branches = tree.branches_.reset_index().to_dict("records")
    for branch, points in zip(branches, path.points, strict=True):
        shifts = np.abs(points[-1] - points[0]) / getattr(model, "scale_", 1.0)
        leading = np.argsort(-shifts, kind="stable")[:COLUMNS_PER_BRANCH]
        branch["rows"] = int(np.count_nonzero(path.branches == branch["branch"]))
        branch["leading_columns"] = {
            names[j]: {"start": points[0, j], "end": points[-1, j]} for j in leading
        }
    return {"ends": tree.n_ends_, "ends_in_halves": check and check.n_ends, "branches": branches}


def headline(summary: Summary) -> str:
    """State the result in one line."""
    if is_unreliable(summary):
        return "No reliable order of the rows was found"
    order = f"; the order of the rows is {verdict(summary)}" if summary["rows_checked"] else ""
    return _share(summary) + order


def lead(summary: Summary) -> list[str]:
    """Describe the branches, unless their order is not to be trusted."""
    if is_unreliable(summary):
        doubt = "The positions and branches are written, but other rows would give others."
        return [*_check(summary), doubt, *straightness(summary)]
    return [*straightness(summary), *_branches(summary), *_guess(summary), *_check(summary)]


def findings(summary: Summary) -> list[str]:
    """Say what the tree is, and how the columns change along its branches."""
    return [f"{_share(summary)}.", *straightness(summary), *_branches(summary), *method(summary)]


def method(summary: Summary) -> list[str]:
    """Say how positions are measured."""
    start = [f"The start was put {summary['start']}."] if summary["start"] else _guess(summary)
    return [
        "A position is the distance from the start along the tree. --no-tree fits one curve.",
        *start,
        scaling_note(summary["scaled"]),
    ]


def certainty(summary: Summary) -> list[str]:
    """Say how the tree holds for rows that it has not seen."""
    return [*describe(summary["dependence"]), *_check(summary)]


def _share(summary: Summary) -> str:
    shape = (
        "straight line" if summary["straight"] else f"tree with {counted(summary['ends'], 'end')}"
    )
    return f"A {shape} explains {summary['explained']:.1%} of the variance"


def _guess(summary: Summary) -> list[str]:
    return [
        "The start is a guess, and every position depends on it. --start-low, --start-high or "
        "--start-line sets it."
    ] * (not summary["start"])


def _branches(summary: Summary) -> list[str]:
    lines = ["The branches, and the columns that change most along each:"]
    for branch in summary["branches"]:
        origin = "the start" if branch["parent"] < 0 else f"branch {branch['parent']}"
        changes = (
            f"{name} {change(ends['start'], ends['end'], verb=True)}"
            for name, ends in branch["leading_columns"].items()
        )
        lines.append(
            f"  {branch['branch']}, from {origin} to {'an end' if branch['is_end'] else 'a fork'} "
            f"({counted(branch['rows'], 'row')}): {'; '.join(changes)}"
        )
    return lines


def _check(summary: Summary) -> list[str]:
    if not summary["rows_checked"]:
        return ["There are too few rows to check the tree on rows that it has not seen."]
    first, second = summary["ends_in_halves"]
    ends = f"Both have {counted(first, 'end')} too."
    if not first == second == summary["ends"]:
        ends = f"They have {first} and {second} ends, so the number of ends is uncertain."
    return [
        "Trees through half of the rows order the other half with a rank correlation of "
        f"{summary['order_agreement']:.2f} to this one. {ends} They explain "
        f"{summary['held_out_explained']:.0%} of those rows' variance, and straight lines "
        f"{summary['held_out_explained_by_line']:.0%}."
    ]
