"""``lowfold curve``: from a file to the order of its rows along a principal curve."""

from typing import Any

import numpy as np
import pandas as pd

from lowfold.cli.arguments import MODEL, REPORT, Options
from lowfold.cli.commands.curve import report
from lowfold.cli.commands.unsupervised import (
    Rows,
    read_column,
    read_dependence,
    read_new_rows,
    read_rows,
    reducer_of,
    with_strays_named,
)
from lowfold.cli.dependence import summarise
from lowfold.cli.lines import ranges_of
from lowfold.cli.outcome import Outcome, prepare_folder
from lowfold.cli.saved import CurveRecord
from lowfold.cli.source import Source
from lowfold.cli.streaming import open_stream
from lowfold.decomposition import (
    CurveTrace,
    PrincipalCurve,
    Standardised,
    check_curve,
    residuals_drift,
    root_where_lowest,
    trace_curve,
)
from lowfold.model_selection import Dependence
from lowfold.tables.messages import counted

OUTPUTS = ("positions.csv", "curve.csv", MODEL, REPORT)
# A new row is far from the curve beyond this quantile of the original rows' distances.
FAR = 0.99


def run(options: Options, source: Source) -> Outcome:
    """Read the file and fit."""
    rows = read_rows(options, source)
    X = rows.design.X
    root, start = _start(rows, options)
    prepare_folder(options, OUTPUTS)
    if root is not None and options.scale:
        mean, scale = Standardised.mean_and_scale(X)
        root = (root - mean) / scale
    curve = PrincipalCurve(options.smoothness, closed=options.closed, root=root)
    model = Standardised(curve) if options.scale else curve
    dependence = _fit(model, X, read_dependence(options, rows), is_asked=bool(options.time))
    curve, path = reducer_of(model), trace_curve(model, X)
    groups, kind = (dependence.groups, dependence.kind) if dependence else (None, None)
    check = check_curve(model, X, groups, is_series=kind == "time")
    leading = np.argsort(-path.movements, kind="stable")[: report.LEADING_COLUMNS]
    summary = {
        "closed": options.closed,
        "scaled": options.scale,
        "label": rows.label_name,
        "dependence": summarise(dependence, options),
        "start": start,
        "straight": bool(np.isinf(curve.smoothness_).all()),
        "length": curve.length_,
        "explained": path.explained,
        "held_out_explained": check and check.explained,
        "held_out_explained_by_line": check and check.explained_by_line,
        "order_agreement": check and check.agreement,
        "rows_checked": len(check.rows) if check else 0,
        "leading_columns": {rows.names[j]: report.course(path.points[:, j]) for j in leading},
    }
    points = pd.DataFrame(path.points, columns=rows.names)
    name = "lowfold_position" if "position" in points else "position"
    points.insert(0, name, path.grid, allow_duplicates=True)
    return Outcome(
        title="A curve through the rows",
        headline=report.headline(summary),
        summary=summary,
        account=rows.account(),
        findings=report.findings(summary),
        certainty=report.certainty(summary),
        lead=report.lead(summary),
        sections=report.sections(rows, model, path, leading, check, summary),
        method=report.method(summary),
        tables={
            "positions.csv": _positions_table(rows, path),
            "curve.csv": points,
        },
        model=model,
        record=CurveRecord(
            recipe=rows.design.recipe,
            ranges=ranges_of(rows.frame),
            label=rows.label_name,
            far=path.distance_limit(FAR),
        ),
    )


def apply(model: Any, record: CurveRecord, options: Options, source: Source) -> Outcome:
    """Place the rows of a new file along the curve."""
    source, _ = open_stream(source, "a model of lowfold curve")
    rows = read_new_rows(source, record)
    path = trace_curve(model, rows.design.X)
    n_far = int(np.count_nonzero(path.distances > record.far))
    headline = f"Placed {counted(len(path.positions), 'row')} along the curve"
    return Outcome(
        title="New rows along a curve",
        headline=headline,
        summary={"length": path.grid[-1], "rows_far_from_curve": n_far},
        account=with_strays_named(rows.account(), rows, record),
        findings=[f"{headline}, whose positions run from 0 to {path.grid[-1]:.4g}."],
        certainty=[
            f"Rows further from the curve than {FAR:.0%} of the original rows: {n_far:,} of "
            f"{len(path.positions):,}. A far row's position means little; see its distance."
        ],
        tables={"positions.csv": _positions_table(rows, path)},
        charts=[report.curve_chart(rows, model, path)],
    )


def _fit(model: Any, X: np.ndarray, found: Dependence | None, is_asked: bool) -> Dependence | None:
    """Fit the model, and return the dependence that its check must respect.

    A drift in time may be the very path that is sought, so it has no say in the fit. Unless blocks
    were asked for, they are held out only if the rows also drift about the curve.
    """
    model.fit(X, groups=found.groups if found and found.kind != "time" else None)
    if found is None or found.kind != "time" or is_asked:
        return found
    return found if residuals_drift(model, X, found.time) else None


def _start(rows: Rows, options: Options) -> tuple[np.ndarray | None, str | None]:
    """The point that the curve should start near, and the same in words."""
    X, lines = rows.design.X, rows.design.lines
    if options.start_line is not None:
        if options.start_line not in lines:
            raise ValueError(
                f"--start-line is {options.start_line}, but no row on that line was used. Choose "
                f"a complete row between lines {lines[0]} and {lines[-1]}."
            )
        return X[lines.get_loc(options.start_line)], f"near the row on line {options.start_line}"
    is_low = options.start_low is not None
    if (name := options.start_low if is_low else options.start_high) is None:
        return None, None
    column = read_column(rows.table, rows.design, name)
    if column.dtype.kind != "f" or column.nunique() < 2:
        raise ValueError(
            f"{column.name!r} does not hold numbers that vary, so it cannot set the start. "
            "Use --start-line."
        )
    centre = root_where_lowest(X, column.to_numpy() * (1 if is_low else -1))
    return centre, f"where {column.name} is {'low' if is_low else 'high'}"


def _positions_table(rows: Rows, path: CurveTrace) -> pd.DataFrame:
    fractions = path.positions / path.grid[-1]
    return rows.beside(
        {"position": path.positions, "fraction": fractions, "distance": path.distances}
    )
