"""``lowfold curve``: from a file to the order of its rows along a principal curve or tree."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from lowfold.cli.arguments import MODEL, REPORT, Options
from lowfold.cli.commands.curve import report, tree_report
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
from lowfold.cli.inputs import Summary
from lowfold.cli.lines import ranges_of
from lowfold.cli.outcome import Outcome, prepare_folder
from lowfold.cli.saved import CurveRecord
from lowfold.cli.source import Source
from lowfold.cli.streaming import open_stream
from lowfold.decomposition import (
    CurveTrace,
    PrincipalCurve,
    PrincipalTree,
    Standardised,
    StraightLineWarning,
    TreeTrace,
    check_curve,
    check_tree,
    residuals_drift,
    root_where_lowest,
    trace_curve,
    trace_tree,
)
from lowfold.model_selection import Dependence
from lowfold.report import Section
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
    found = read_dependence(options, rows)
    # The report says in its own words when the fit is only a line.
    with warnings.catch_warnings(action="ignore", category=StraightLineWarning):
        model = _fit(X, root, found, options)
        dependence = _held_out_by(model, X, found, is_asked=bool(options.time))
        groups, kind = (dependence.groups, dependence.kind) if dependence else (None, None)
        check_shape = check_tree if _is_tree(model) else check_curve
        check = check_shape(model, X, groups, is_series=kind == "time")
    curve, path = reducer_of(model), _trace(model, X)
    leading = np.argsort(-path.movements, kind="stable")[: report.LEADING_COLUMNS]
    summary: Summary = {
        "tree": _is_tree(model),
        "closed": options.closed,
        "scaled": options.scale,
        "label": rows.label_name,
        "dependence": summarise(dependence, options),
        "start": start,
        "straight": bool(np.isinf(curve.smoothness_).all()),
        "fallback": curve.fallback_,
        "length": curve.length_,
        "explained": path.explained,
        "held_out_explained": check and check.explained,
        "held_out_explained_by_line": check and check.explained_by_line,
        "order_agreement": check and check.agreement,
        "rows_checked": len(check.rows) if check else 0,
    }
    if isinstance(path, TreeTrace):
        summary |= tree_report.summarise(model, path, check, rows.names)
    else:
        courses = {rows.names[j]: report.course(path.points[:, j]) for j in leading}
        summary["leading_columns"] = courses
    words = tree_report if summary["tree"] else report
    return Outcome(
        title=f"A {'tree' if summary['tree'] else 'curve'} through the rows",
        headline=words.headline(summary),
        summary=summary,
        account=rows.account(),
        findings=words.findings(summary),
        certainty=words.certainty(summary),
        lead=words.lead(summary),
        sections=[
            *report.figures(rows, model, path, leading, check),
            Section("How sure it is", words.certainty(summary)),
        ],
        method=words.method(summary),
        tables={
            "positions.csv": _positions_table(rows, path),
            "curve.csv": _curve_table(rows, path),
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
    """Place the rows of a new file along the curve or tree."""
    source, _ = open_stream(source, "a model of lowfold curve")
    rows = read_new_rows(source, record)
    path, shape = _trace(model, rows.design.X), "tree" if _is_tree(model) else "curve"
    n_far = int(np.count_nonzero(path.distances > record.far))
    headline = f"Placed {counted(len(path.positions), 'row')} along the {shape}"
    return Outcome(
        title=f"New rows along a {shape}",
        headline=headline,
        summary={"length": reducer_of(model).length_, "rows_far_from_curve": n_far},
        account=with_strays_named(rows.account(), rows, record),
        findings=[f"{headline}, whose positions run from 0 to {path.grid.max():.4g}."],
        certainty=[
            f"Rows further from the {shape} than {FAR:.0%} of the original rows: {n_far:,} of "
            f"{len(path.positions):,}. A far row's position means little; see its distance."
        ],
        tables={"positions.csv": _positions_table(rows, path)},
        charts=[report.curve_chart(rows, model, path)],
    )


def _fit(X: np.ndarray, root: np.ndarray | None, found: Dependence | None, options: Options) -> Any:
    """A tree if the rows branch or one is asked for, and otherwise a curve."""
    # A drift in time may be the very path that is sought, so it has no say in the fit.
    groups = found.groups if found and found.kind != "time" else None

    def fitted(shape: Any) -> Any:
        return (Standardised(shape) if options.scale else shape).fit(X, groups=groups)

    if options.tree is not False and not options.closed:
        model = fitted(PrincipalTree(options.smoothness, root=root))
        # A root within an unbranched curve gives it two ends, but only two branches.
        if options.tree or reducer_of(model).n_branches_ > 2:
            return model
    return fitted(PrincipalCurve(options.smoothness, closed=options.closed, root=root))


def _is_tree(model: Any) -> bool:
    return isinstance(reducer_of(model), PrincipalTree)


def _trace(model: Any, X: np.ndarray) -> CurveTrace | TreeTrace:
    return trace_tree(model, X) if _is_tree(model) else trace_curve(model, X)


def _held_out_by(
    model: Any, X: np.ndarray, found: Dependence | None, is_asked: bool
) -> Dependence | None:
    """The dependence that the model's check must respect.

    Unless blocks of time were asked for, they are held out only if the rows also drift about a
    curve. A tree's are always held out, which errs toward doubt.
    """
    if found is None or found.kind != "time" or is_asked or _is_tree(model):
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


def _positions_table(rows: Rows, path: CurveTrace | TreeTrace) -> pd.DataFrame:
    fractions = path.positions / path.grid.max()
    columns = {"position": path.positions, "fraction": fractions, "distance": path.distances}
    return rows.beside(columns | ({"branch": path.branches} if isinstance(path, TreeTrace) else {}))


def _curve_table(rows: Rows, path: CurveTrace | TreeTrace) -> pd.DataFrame:
    points = pd.DataFrame(path.points.reshape(-1, len(rows.names)), columns=rows.names)
    places = {"position": path.grid.ravel()}
    if isinstance(path, TreeTrace):
        places["branch"] = np.indices(path.grid.shape)[0].ravel()
    for name, values in places.items():
        name = f"lowfold_{name}" if name in points else name
        points.insert(0, name, values, allow_duplicates=True)
    return points
