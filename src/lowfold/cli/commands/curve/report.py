"""The words and figures of ``lowfold curve``."""

from typing import Any

import numpy as np
import pandas as pd

from lowfold import plot
from lowfold.cli.commands.unsupervised import Rows, scaling_note
from lowfold.cli.inputs import Summary
from lowfold.cli.outcome import Chart
from lowfold.decomposition import CurveCheck, CurveTrace

LEADING_COLUMNS = 6
# The least rank correlations at which an order is called steady, and rough.
STEADY, ROUGH = 0.9, 0.7


def course(values: np.ndarray) -> dict[str, float]:
    """Sum up one column's values along the curve."""
    return {"start": values[0], "end": values[-1], "least": values.min(), "most": values.max()}


def headline(summary: Summary) -> str:
    """State the result in one line."""
    order = f"; the order of the rows is {_verdict(summary)}" if summary["rows_checked"] else ""
    return _share(summary) + order


def findings(summary: Summary) -> list[str]:
    """Say what the curve is, and how the columns change along it."""
    lines = [f"{_share(summary)}."]
    if summary["straight"]:
        lines.append(
            "No one curve follows the rows, or they need no bend, so this is the first principal "
            "component. They may branch or fill a cloud. --smoothness 0.1 bends it regardless."
        )
    start = summary["start"] or "by convention; --start-low, --start-high or --start-line moves it"
    lines += [
        f"Positions run from 0 to {summary['length']:.4g}. The start was put {start}.",
        "The columns that change most along it:",
        *(f"  {name}: {_change(**ends)}" for name, ends in summary["leading_columns"].items()),
    ]
    return [*lines, scaling_note(summary["scaled"])]


def certainty(summary: Summary) -> list[str]:
    """Say how the curve holds for rows that it has not seen."""
    if not summary["rows_checked"]:
        return ["There are too few rows to check the curve on rows that it has not seen."]
    agreement = summary["order_agreement"]
    verdict = _verdict(summary)
    return [
        f"The order of the rows is {verdict}: a curve through half of {summary['rows_checked']:,} "
        f"rows orders the other half with a rank correlation of {agreement:.3f} to this one.",
        "The halves' curves, which are fitted afresh, explain "
        f"{summary['held_out_explained']:.1%} of the variance of rows that they did not see, and "
        f"straight lines {summary['held_out_explained_by_line']:.1%}. A longer curve is nearer to "
        "any rows, so check in the figures that it follows them.",
    ]


def charts(
    rows: Rows, model: Any, path: CurveTrace, leading: np.ndarray, check: CurveCheck | None
) -> list[Chart]:
    """Draw the curve, the columns along it and, with more columns than rows, held-out places."""
    X, names = rows.design.X, [rows.names[j] for j in leading]
    profiles = plot.curve_profiles(
        path.positions, X[:, leading], path.grid, path.points[:, leading], names
    )
    drawn = [
        curve_chart(rows, model, path),
        Chart(profiles, "The columns that change most, along the curve."),
    ]
    if check and X.shape[1] >= len(X):
        chosen, values = rows.to_draw(check.rows)
        figure = plot.score_strip(
            check.positions[chosen], "share of the way along", values, label=rows.label_name
        )
        caption = (
            "With so many columns a curve flatters its own rows, so here each row is placed by a "
            "curve that did not see it. The figures below use the fitted rows."
        )
        drawn.insert(0, Chart(figure, caption))
    return drawn


def curve_chart(rows: Rows, model: Any, path: CurveTrace) -> Chart:
    """Draw the rows and the curve on two columns, or on the rows' two leading principal axes."""
    from matplotlib.figure import Figure

    chosen, values = rows.to_draw()
    is_flat = len(rows.names) == 2
    scale = 1.0 if is_flat else getattr(model, "scale_", 1.0)
    frame = pd.DataFrame(rows.design.X[chosen] / scale, columns=rows.names)
    figure = plot.curve_through(
        frame,
        path.points / scale,
        path.positions[chosen] if values is None else values,
        label="position" if values is None else rows.label_name,
        ax=Figure(figsize=(7, 5), layout="constrained").add_subplot(),
    )
    view = "" if is_flat else ", seen along the two directions in which the rows vary most"
    return Chart(figure, f"The curve{view}. A ring marks its start.{rows.drawn_note()}")


def _share(summary: Summary) -> str:
    shape = "closed curve" if summary["closed"] else "curve"
    shape = "straight line" if summary["straight"] else shape
    return f"A {shape} explains {summary['explained']:.1%} of the variance"


def _verdict(summary: Summary) -> str:
    agreement = summary["order_agreement"]
    return "steady" if agreement >= STEADY else "rough" if agreement >= ROUGH else "unreliable"


def _change(start: float, end: float, least: float, most: float) -> str:
    if abs(end - start) >= 0.9 * (most - least):
        return f"{'rises' if end > start else 'falls'} from {start:.4g} to {end:.4g}"
    return f"starts at {start:.4g}, moves between {least:.4g} and {most:.4g}, and ends at {end:.4g}"
