"""``lowfold pca``: from a file to its principal components, plain, sparse or with gaps."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lowfold.cli.arguments import MODEL, REPORT, Options
from lowfold.cli.commands.pca import report
from lowfold.cli.commands.unsupervised import (
    Rows,
    part_rows,
    read_dependence,
    read_new_rows,
    read_rows,
    reducer_of,
    with_strays_named,
)
from lowfold.cli.dependence import summarise
from lowfold.cli.inputs import Summary, numbered
from lowfold.cli.lines import Ranges, ranges_of
from lowfold.cli.outcome import Outcome, prepare_folder
from lowfold.cli.saved import PCARecord
from lowfold.cli.source import Source
from lowfold.cli.streaming import Stream, open_stream
from lowfold.decomposition import (
    PCA,
    ProbabilisticPCA,
    SparsePCA,
    Standardised,
    TooManyFactorsError,
    check_components,
    fit_parallel_analysis,
    refit_to_all_rows,
)
from lowfold.tables import Design, Table, apply_recipe
from lowfold.tables.messages import counted
from lowfold.tables.schema import Recipe

# A streamed model of gaps sums a square matrix of the columns for each part.
MAX_COLUMNS = 2_000
OUTPUTS = ("scores.csv", "loadings.csv", "components.csv", MODEL, REPORT)
OBJECT_OPTIONS = ("response", "weight", "bounds", "power", "width")
SAMPLED = "the held-out share, the uncertainties and the figures of rows"
SAMPLED_FIT = (
    f"the figures and, since a model of gaps in over {MAX_COLUMNS:,} columns cannot be "
    "streamed, the fit and all its findings (--missing drop fits every complete row)"
)


def run(options: Options, source: Source) -> Outcome:
    """Read the file, choose the method and the number of components, and fit."""
    if options.space or options.unit or options.edges:
        from lowfold.cli.commands.pca import objects  # which imports all the spaces' machinery

        return objects.run(options, source)
    if given := [name for name in OBJECT_OPTIONS if getattr(options, name)]:
        raise ValueError(f"--{given[0]} describes objects. Say what they are with --space.")
    is_sparse = bool(options.sparse or options.nonzero)
    if is_sparse and options.missing == "keep":
        raise ValueError(
            "Sparse components need complete rows. Leave out --missing keep, or run once without "
            "--sparse and then on the imputed.csv that this writes."
        )
    source, stream = open_stream(source)
    rows = read_rows(options, source, keep_missing=not is_sparse and options.missing != "drop")
    X = rows.design.X
    prepare_folder(options, OUTPUTS)
    models_gaps = options.missing == "keep" or bool(np.isnan(X).any())
    method = "sparse" if is_sparse else "probabilistic" if models_gaps else "plain"

    fits_sample = method == "probabilistic" and X.shape[1] > MAX_COLUMNS
    dependence = read_dependence(options, rows)
    recipe: Recipe = {**rows.design.recipe, "keep_missing": method == "probabilistic"}
    if stream is None or fits_sample:
        whole, ranges = None, ranges_of(rows.frame)
    else:
        whole, ranges = _all_rows(stream, recipe, rows.names)
    test = fit_parallel_analysis(X, dependence, scale=options.scale, all_rows=whole)
    model = _fit(method, test.n_components_, X, whole, options)
    reducer, scores = reducer_of(model), model.transform(X)
    check = check_components(model, X, dependence.groups if dependence else None)
    axes = _axes(reducer)
    sampled = SAMPLED_FIT if fits_sample else SAMPLED
    tables, n_imputed, account = _row_results(model, recipe, rows, scores, stream, sampled)
    summary = {
        "method": method,
        "scaled": options.scale,
        "label": rows.label_name,
        "dependence": summarise(dependence, options),
        "components": reducer.n_components_,
        "components_given": options.components != "auto" or len(options.nonzero or ()) > 1,
        "components_above_chance": test.n_components_ if test.structure_found_ else 0,
        "rows_compared_with_chance": test.n_samples_seen_,
        "structure_found": test.structure_found_,
        "explained": reducer.explained_variance_ratio_,
        "held_out_explained": check and check.explained,
        "rows_checked": len(check.rows) if check else 0,
        "uncertainty_degrees": check and check.degrees,
        "leading_columns": [report.leading_columns(axis, rows.names) for axis in axes],
        "cells_imputed": n_imputed,
    }
    certainty = report.certainty(summary, account["rows_used"])
    return Outcome(
        title="Principal components",
        headline=report.headline(summary),
        summary=summary,
        account=account,
        findings=report.findings(summary),
        certainty=certainty,
        lead=report.lead(summary, rows, scores),
        sections=report.sections(rows, scores, axes, test, check, summary, certainty),
        method=report.method(summary),
        tables={
            "scores.csv": tables.pop("scores.csv"),
            "loadings.csv": _loadings_table(model, axes, rows),
            "components.csv": _components_table(reducer, axes, summary),
            **tables,
        },
        model=model,
        record=PCARecord(recipe=recipe, ranges=ranges, label=rows.label_name),
    )


def apply(model: Any, record: PCARecord, options: Options, source: Source) -> Outcome:
    """Score the rows of a new file, and fill their gaps if the model can."""
    if record.objects:
        from lowfold.cli.commands.pca import objects

        return objects.apply(model, record, options, source)
    source, stream = open_stream(source)
    reducer, rows = reducer_of(model), read_new_rows(source, record)
    scores = model.transform(rows.design.X)
    tables, n_imputed, account = _row_results(
        model, record.recipe, rows, scores, stream, "the figure"
    )
    summary = {"components": reducer.n_components_, "cells_imputed": n_imputed}
    scored = counted(account["rows_used"], "row")
    headline = f"Scored {scored} on {counted(scores.shape[1], 'component')}"
    findings = [f"{headline}.", *report.imputation(summary)]
    if account["lines_left_out"] and not hasattr(model, "impute"):
        findings.append("To score rows with gaps too, fit the model with --missing keep.")
    return Outcome(
        title="Principal components of new rows",
        headline=headline,
        summary=summary,
        account=with_strays_named(account, rows, record),
        findings=findings,
        certainty=["The scores use the means, scales and components of the original file."],
        tables=tables,
        charts=[report.scores_chart(rows, scores, _axes(reducer))],
    )


def _all_rows(stream: Stream, recipe: Recipe, names: list[str]) -> tuple[Any, Ranges]:
    """A streamed table as a Dask array, and the ranges of its columns."""
    arrays, ends = stream.arrays(partial(apply_recipe, recipe=recipe), _part_numbers)
    return arrays["X"], ranges_of(pd.DataFrame(np.vstack(ends), columns=names))


def _fit(method: str, above_chance: int, X: np.ndarray, whole: Any, options: Options) -> Any:
    """Fit the rows `X`, or the `whole` of the stream that they were drawn from."""
    count = _count(options, above_chance, X, method)
    if method != "probabilistic":
        return _estimator(method, count, options).fit(X if whole is None else whole)
    try:
        model = _estimator(method, count, options).fit(X)
    except TooManyFactorsError as error:
        if options.components != "auto" or not error.most:
            remedy = f"Lower --components to {error.most}, or use" if error.most else "Use"
            raise ValueError(
                f"With missing values these rows allow at most {counted(error.most, 'component')}: "
                f"{count} would fit every cell exactly. {remedy} --missing drop."
            ) from None
        model = _estimator(method, error.most, options).fit(X)
    return model if whole is None else refit_to_all_rows(model, whole)


def _count(options: Options, above_chance: int, X: np.ndarray, method: str) -> int:
    """The number of components, with errors in the terms of the command line."""
    n_rows, n_columns = X.shape
    counts, wanted = options.nonzero or [], options.components
    if max(counts, default=0) > n_columns:
        raise ValueError(f"--nonzero is {max(counts)}, but only {n_columns} columns are used.")
    if len(counts) > 1:
        if wanted not in ("auto", len(counts)):
            raise ValueError(
                f"--nonzero has {len(counts)} numbers, but --components is {wanted}. Give one "
                "number, or one for each component."
            )
        wanted = len(counts)
    if wanted == "auto":
        return above_chance
    # The probabilistic model has a lower limit, which it finds itself.
    if wanted > (most := min(n_rows - 1, n_columns)) and method != "probabilistic":
        remedy = "Give --nonzero fewer numbers" if len(counts) > 1 else "Lower --components"
        raise ValueError(
            f"{wanted} components were asked for, but {n_rows:,} rows and {n_columns:,} columns "
            f"allow at most {most}. {remedy}."
        )
    return int(wanted)


def _estimator(method: str, count: int, options: Options) -> Any:
    if method == "plain":
        return PCA(count, scale=options.scale)
    if method == "sparse":
        counts = options.nonzero
        n_nonzero = counts[0] if counts and len(counts) == 1 else counts
        return SparsePCA(count, n_nonzero=n_nonzero, scale=options.scale)
    return Standardised(ProbabilisticPCA(count)) if options.scale else ProbabilisticPCA(count)


def _axes(reducer: Any) -> np.ndarray:
    """The unit directions among the columns as they were analysed, scaled or not."""
    return np.asarray(reducer.components_ * getattr(reducer, "scale_", 1.0))


def _components_table(reducer: Any, axes: np.ndarray, summary: Summary) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "component": np.arange(1, len(axes) + 1),
            "variance": reducer.explained_variance_,
            "share": summary["explained"],
            "cumulative_share": np.cumsum(summary["explained"]),
            "columns": np.count_nonzero(axes, axis=1),
        }
    )
    degrees = summary["uncertainty_degrees"]
    return table.assign(uncertainty_degrees=np.nan if degrees is None else degrees)


def _loadings_table(model: Any, axes: np.ndarray, rows: Rows) -> pd.DataFrame:
    """A complete row's score is the sum of loading × (value − mean) / scale."""
    mean = model.inverse_transform(np.zeros((1, len(axes))))[0]
    scale = getattr(model, "scale_", 1.0)
    loadings = numbered("loading", axes + 0.0)  # adding zero turns −0 into 0
    return pd.DataFrame({"variable": rows.names, **loadings, "mean": mean, "scale": scale})


def _part_numbers(_: Table, design: Design) -> tuple[dict[str, Any], np.ndarray]:
    return {"X": design.X}, np.array([np.fmin.reduce(design.X), np.fmax.reduce(design.X)])


def _row_results(
    model: Any, recipe: Recipe, rows: Rows, scores: np.ndarray, stream: Stream | None, sampled: str
) -> tuple[dict[str, Any], int, Summary]:
    """The tables of rows, the number of cells filled, and the account of the file."""
    has_gaps = hasattr(model, "impute") and bool(np.isnan(rows.design.X).any())
    if stream is None:
        return *_row_tables(model, rows, scores, has_gaps), rows.account()
    read = partial(apply_recipe, recipe=recipe)
    make = partial(_part_tables, model, rows.label_kind, has_gaps)
    tables, counts = stream.tables(read, make, rows.design.carried)
    return tables, sum(counts), stream.account(rows.account(), sampled)


def _part_tables(
    model: Any, label: Summary, has_gaps: bool, table: Table, design: Design
) -> tuple[dict[str, Any], int]:
    return _row_tables(model, part_rows(table, design, label), model.transform(design.X), has_gaps)


def _row_tables(
    model: Any, rows: Rows, scores: np.ndarray, has_gaps: bool
) -> tuple[dict[str, Any], int]:
    tables = {"scores.csv": rows.beside(numbered("component", scores.T))}
    tables |= _gap_tables(model, rows) if has_gaps else {}
    return tables, len(tables.get("gaps.csv", ()))


def _gap_tables(model: Any, rows: Rows) -> dict[str, pd.DataFrame]:
    """The table with its gaps filled, and a list of those cells."""
    X = rows.design.X
    filled, std = model.impute(X, return_std=True)
    row, column = np.nonzero(np.isnan(X))
    cells = {
        "line": rows.design.lines[row],
        "variable": np.array(rows.names, dtype=object)[column],
        "estimate": filled[row, column],
        "standard_deviation": std[row, column],
    }
    # Without a column of lines, so that the file can stand in for the input.
    carried = rows.beside({}).iloc[:, 1:]
    imputed = pd.concat([carried, pd.DataFrame(filled, carried.index, rows.names)], axis=1)
    in_file_order = [name for name in rows.table.frame if name in imputed]
    order = in_file_order + [name for name in imputed if name not in rows.table.frame]
    return {"imputed.csv": imputed[order], "gaps.csv": pd.DataFrame(cells)}
