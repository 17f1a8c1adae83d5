"""``lowfold pca``: from a file to its principal components, plain, sparse or with gaps."""

from argparse import Namespace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lowfold.cli.dependence import describe, summarise
from lowfold.cli.inputs import Summary, numbered
from lowfold.cli.lines import Ranges, ranges_of
from lowfold.cli.outcome import MODEL, REPORT, Outcome, prepare_folder
from lowfold.cli.pca import report
from lowfold.cli.pca.rows import row_results
from lowfold.cli.streaming import Stream, open_stream
from lowfold.cli.unsupervised import (
    Rows,
    read_dependence,
    read_new_rows,
    read_rows,
    reducer_of,
    to_save,
    with_strays_named,
)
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
from lowfold.model_selection import Dependence
from lowfold.report import Excerpt
from lowfold.tables import Design, Table, apply_recipe
from lowfold.tables.messages import counted
from lowfold.tables.streaming import collection

# A streamed model of gaps sums a square matrix of the columns for each part.
MAX_COLUMNS = 2_000
OUTPUTS = ("scores.csv", "loadings.csv", "components.csv", MODEL, REPORT)
SAMPLED = "the held-out share, the uncertainties and the figures of rows"
SAMPLED_FIT = (
    f"the figures and, since a model of gaps in over {MAX_COLUMNS:,} columns cannot be "
    "streamed, the fit and all its findings (--missing drop fits every complete row)"
)


def run(options: Namespace) -> Outcome:
    """Read the file, choose the method and the number of components, and fit."""
    is_sparse = bool(options.sparse or options.nonzero)
    if is_sparse and options.missing == "keep":
        raise ValueError(
            "Sparse components need complete rows. Leave out --missing keep, or run once without "
            "--sparse and then on the imputed.csv that this writes."
        )
    stream = open_stream(options)
    rows = read_rows(options, keep_missing=not is_sparse and options.missing != "drop")
    X = rows.design.X
    prepare_folder(options, OUTPUTS)
    models_gaps = options.missing == "keep" or bool(np.isnan(X).any())
    method = "sparse" if is_sparse else "probabilistic" if models_gaps else "plain"

    fits_sample = method == "probabilistic" and X.shape[1] > MAX_COLUMNS
    dependence = read_dependence(options, rows)
    whole, ranges = (
        (None, None) if stream is None or fits_sample else _all_rows(stream, rows, method)
    )
    test = _chance_test(
        X, whole, dependence, has_gaps=method == "probabilistic", scale=options.scale
    )
    model = _fit(method, test.n_components_, X, whole, options)
    reducer, scores = reducer_of(model), model.transform(X)
    check = check_components(model, X, dependence.groups if dependence else None)
    axes = _axes(reducer)
    sampled = SAMPLED_FIT if fits_sample else SAMPLED
    tables, n_imputed, account = row_results(model, rows, scores, stream, sampled)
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
    components = _components_table(reducer, axes, summary)
    return Outcome(
        title="Principal components",
        headline=report.headline(summary),
        summary=summary,
        account=account,
        findings=report.findings(summary),
        certainty=[
            *describe(summary["dependence"]),
            *report.certainty(summary, account["rows_used"]),
        ],
        tables={
            "scores.csv": tables.pop("scores.csv"),
            "loadings.csv": _loadings_table(model, axes, rows),
            "components.csv": components,
            **tables,
        },
        excerpts=[Excerpt(components, "The components, as in components.csv.")],
        charts=report.charts(rows, scores, axes, test, check, summary),
        model=model,
        metadata=to_save(model, rows, ranges),
    )


def apply(model: Any, metadata: Summary, options: Namespace) -> Outcome:
    """Score the rows of a new file, and fill their gaps if the model can."""
    stream = open_stream(options)
    reducer, rows = reducer_of(model), read_new_rows(options, metadata)
    scores = model.transform(rows.design.X)
    tables, n_imputed, account = row_results(model, rows, scores, stream, "the figure")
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
        account=with_strays_named(account, rows, metadata),
        findings=findings,
        certainty=["The scores use the means, scales and components of the original file."],
        tables=tables,
        charts=[report.scores_chart(rows, scores, _axes(reducer))],
    )


def _all_rows(stream: Stream, rows: Rows, method: str) -> tuple[Any, Ranges]:
    """A streamed table as a Dask array, and the ranges of its columns."""
    recipe = {**rows.design.recipe, "keep_missing": method == "probabilistic"}
    pieces, ends = stream.pieces(partial(apply_recipe, recipe=recipe), _part_numbers)
    return collection(pieces["X"]), ranges_of(pd.DataFrame(np.vstack(ends), columns=rows.names))


def _chance_test(
    X: np.ndarray, whole: Any, dependence: Dependence | None, *, has_gaps: bool, scale: bool
) -> PCA:
    """Compare with scrambled columns. Groups are known only for the sample `X` of a stream."""
    if dependence is not None or whole is None:
        return fit_parallel_analysis(X, dependence, scale=scale)
    filled = np.where(np.isnan(whole), np.nanmean(X, axis=0), whole) if has_gaps else whole
    return PCA("auto", scale=scale).fit(filled)


def _fit(method: str, above_chance: int, X: np.ndarray, whole: Any, options: Namespace) -> Any:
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


def _count(options: Namespace, above_chance: int, X: np.ndarray, method: str) -> int:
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


def _estimator(method: str, count: int, options: Namespace) -> Any:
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
