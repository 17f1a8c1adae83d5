"""The words and figures of ``lowfold curve``."""

from typing import Any

import numpy as np
import pandas as pd

from lowfold import plot
from lowfold.cli.commands.unsupervised import Rows, scaling_note
from lowfold.cli.dependence import describe
from lowfold.cli.inputs import Summary
from lowfold.cli.outcome import Chart
from lowfold.cli.phrases import change
from lowfold.decomposition import CurveCheck, CurveTrace, TreeTrace
from lowfold.report import Section

LEADING_COLUMNS = 6
# The least rank correlations at which an order is called steady, and rough.
STEADY, ROUGH = 0.9, 0.7
_STRAIGHT_BECAUSE = {
    None: "The rows need no bend",
    "cloud": "No curve explains the rows better than a Gaussian cloud does",
    "tour": "No one curve follows the rows, which branch or fill a region",
}


def course(values: np.ndarray) -> dict[str, float]:
    """Sum up one column's values along the curve."""
    ends = {"start": values[0], "end": values[-1], "least": values.min(), "most": values.max()}
    return ends | {"total_variation": np.abs(np.diff(values)).sum()}


def headline(summary: Summary) -> str:
    """State the result in one line."""
    if is_unreliable(summary):
        return "No reliable order of the rows was found"
    order = f"; the order of the rows is {verdict(summary)}" if summary["rows_checked"] else ""
    return _share(summary) + order


def lead(summary: Summary) -> list[str]:
    """Say how the columns change along the curve, unless its order is not to be trusted."""
    lines = straightness(summary)
    if not summary["rows_checked"]:
        return [*lines, *_changes(summary), "There are too few rows to check this on others."]
    check = (
        "Curves through half of the rows order the other half with a rank correlation of "
        f"{summary['order_agreement']:.2f} to this one. They explain "
        f"{summary['held_out_explained']:.0%} of those rows' variance, and straight lines "
        f"{summary['held_out_explained_by_line']:.0%}."
    )
    if is_unreliable(summary):
        return [
            check,
            "The positions are written, but other rows would give another order.",
            *lines,
        ]
    return [*lines, *_changes(summary), check]


def findings(summary: Summary) -> list[str]:
    """Say what the curve is, and how the columns change along it."""
    positions, scaling = method(summary)
    return [f"{_share(summary)}.", *straightness(summary), positions, *_changes(summary), scaling]


def method(summary: Summary) -> list[str]:
    """Say how positions are measured."""
    start = summary["start"] or "by convention; --start-low, --start-high or --start-line moves it"
    return [
        f"Positions run from 0 to {summary['length']:.4g}. The start was put {start}.",
        scaling_note(summary["scaled"]),
    ]


def certainty(summary: Summary) -> list[str]:
    """Say how the curve holds for rows that it has not seen."""
    held = describe(summary["dependence"])
    if not summary["rows_checked"]:
        return [*held, "There are too few rows to check the curve on rows that it has not seen."]
    agreement = summary["order_agreement"]
    return [
        *held,
        f"The order of the rows is {verdict(summary)}: a curve through half of "
        f"{summary['rows_checked']:,} rows orders the other half with a rank correlation of "
        f"{agreement:.3f} to this one.",
        "The halves' curves, which are fitted afresh, explain "
        f"{summary['held_out_explained']:.1%} of the variance of rows that they did not see, and "
        f"straight lines {summary['held_out_explained_by_line']:.1%}. A longer curve is nearer to "
        "any rows, so check in the figures that it follows them.",
    ]


def figures(
    rows: Rows,
    model: Any,
    path: CurveTrace | TreeTrace,
    leading: np.ndarray,
    check: CurveCheck | None,
) -> list[Section]:
    """Draw the curve, the columns along it and, with more columns than rows, held-out places."""
    X, names = rows.design.X, [rows.names[j] for j in leading]
    # A gap after each branch keeps it from being joined to the next.
    grid, points = np.atleast_2d(path.grid), path.points[..., leading]
    grid = np.pad(grid, ((0, 0), (0, 1)), constant_values=np.nan)
    points = np.pad(points.reshape(len(grid), -1, len(leading)), ((0, 0), (0, 1), (0, 0)), "edge")
    profiles = plot.curve_profiles(
        path.positions, X[:, leading], grid.ravel(), np.concatenate(points), names
    )
    drawn = [curve_chart(rows, model, path)]
    if check and X.shape[1] >= len(X):
        chosen, values = rows.to_draw(check.rows)
        figure = plot.score_strip(
            check.positions[chosen], "share of the way along", values, label=rows.label_name
        )
        caption = (
            "With so many columns a curve flatters its own rows, so here each row is placed by a "
            "curve that did not see it. The figures below use the fitted rows."
        )
        drawn.insert(0, Chart(figure, caption, name="held-out"))
    columns = Chart(profiles, "The columns that change most, along the curve.", name="columns")
    return [
        Section("The rows", drawn),
        Section("The columns", [columns]),
    ]


def curve_chart(rows: Rows, model: Any, path: CurveTrace | TreeTrace) -> Chart:
    """Draw the rows and the curve on two columns, or on the rows' two leading principal axes."""
    from matplotlib.figure import Figure

    chosen, values = rows.to_draw()
    is_flat = len(rows.names) == 2
    scale = 1.0 if is_flat else getattr(model, "scale_", 1.0)
    frame = pd.DataFrame(rows.design.X[chosen] / scale, columns=rows.names)
    is_tree = isinstance(path, TreeTrace)
    figure = (plot.tree_through if is_tree else plot.curve_through)(
        frame,
        path.points / scale,
        path.positions[chosen] if values is None else values,
        label="position" if values is None else rows.label_name,
        ax=Figure(figsize=(5.3, 4), layout="constrained").add_subplot(),
    )
    view = "" if is_flat else ", seen along the two directions in which the rows vary most"
    shape = "tree and its numbered branches" if is_tree else "curve"
    caption = f"The {shape}{view}. A ring marks its start.{rows.drawn_note()}"
    return Chart(figure, caption, name="curve")


def _share(summary: Summary) -> str:
    shape = "closed curve" if summary["closed"] else "curve"
    shape = "straight line" if summary["straight"] else shape
    return f"A {shape} explains {summary['explained']:.1%} of the variance"


def verdict(summary: Summary) -> str:
    agreement = summary["order_agreement"]
    return "steady" if agreement >= STEADY else "rough" if agreement >= ROUGH else "unreliable"


def is_unreliable(summary: Summary) -> bool:
    return bool(summary["rows_checked"]) and verdict(summary) == "unreliable"


def straightness(summary: Summary) -> list[str]:
    return [
        f"{_STRAIGHT_BECAUSE[summary['fallback']]}, so this is the first principal component. "
        "--smoothness 0.1 bends it regardless."
    ] * summary["straight"]


def _changes(summary: Summary) -> list[str]:
    return [
        "The columns that change most along it:",
        *(f"  {name} {_change(**ends)}" for name, ends in summary["leading_columns"].items()),
    ]


def _change(start: float, end: float, least: float, most: float, total_variation: float) -> str:
    # A column is said to rise if nine tenths of its movement is upward.
    if abs(end - start) >= 0.8 * total_variation:
        return change(start, end, verb=True)
    if abs(end - start) < 0.01 * (most - least):
        return f"ranges {change(least, most)}, and ends where it started"
    return f"rises and falls, ranging {change(least, most)}; in all it goes {change(start, end)}"
