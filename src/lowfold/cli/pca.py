"""``lowfold pca``: from a file to its principal components, plain, sparse or with gaps."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from lowfold.cli import pca_report as report
from lowfold.cli.inputs import Summary, numbered
from lowfold.cli.outcome import MODEL, REPORT, Outcome, prepare_folder
from lowfold.cli.unsupervised import Rows, read_new_rows, read_rows, to_save
from lowfold.decomposition import PCA, ProbabilisticPCA, SparsePCA
from lowfold.decomposition.stability import check_components, scrambling_test
from lowfold.decomposition.standardised import Standardised, unwrapped
from lowfold.report import Excerpt
from lowfold.tables.messages import counted

OUTPUTS = ("scores.csv", "loadings.csv", "components.csv", MODEL, REPORT)


def run(options: Namespace) -> Outcome:
    """Read the file, choose the method and the number of components, and fit."""
    is_sparse = bool(options.sparse or options.nonzero)
    if is_sparse and options.missing == "keep":
        raise ValueError(
            "Sparse components need complete rows. Leave out --missing keep, or run once without "
            "--sparse and then on the imputed.csv that this writes."
        )
    rows = read_rows(options, keep_missing=not is_sparse and options.missing != "drop")
    X = rows.design.X
    prepare_folder(options, OUTPUTS)
    models_gaps = options.missing == "keep" or bool(np.isnan(X).any())
    method = "sparse" if is_sparse else "probabilistic" if models_gaps else "plain"

    test = scrambling_test(X, scale=options.scale)
    model = _estimator(method, _count(options, test.n_components_, X, method), options).fit(X)
    reducer, scores = unwrapped(model), model.transform(X)
    check = check_components(model, X, scale=options.scale)
    axes = _axes(reducer)
    gaps = _gap_tables(model, rows)
    summary = {
        "method": method,
        "scaled": options.scale,
        "label": rows.label_name,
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
        "cells_imputed": len(gaps.get("gaps.csv", ())),
    }
    components = _components_table(reducer, axes, summary)
    return Outcome(
        title="Principal components",
        headline=report.headline(summary),
        summary=summary,
        account=rows.account(),
        findings=report.findings(summary),
        certainty=report.certainty(summary, len(X)),
        tables={
            "scores.csv": rows.beside(numbered("component", scores.T)),
            "loadings.csv": _loadings_table(model, axes, rows),
            "components.csv": components,
            **gaps,
        },
        excerpts=[Excerpt(components, "The components, as in components.csv.")],
        charts=report.charts(rows, scores, axes, test, check, summary),
        model=model,
        metadata=to_save(model, rows),
    )


def apply(model: Any, metadata: Summary, options: Namespace) -> Outcome:
    """Score the rows of a new file, and fill their gaps if the model can."""
    reducer, rows = unwrapped(model), read_new_rows(options, metadata)
    scores = model.transform(rows.design.X)
    gaps = _gap_tables(model, rows)
    summary = {"components": reducer.n_components_, "cells_imputed": len(gaps.get("gaps.csv", ()))}
    headline = f"Scored {counted(len(scores), 'row')} on {counted(scores.shape[1], 'component')}"
    findings = [f"{headline}.", *report.imputation(summary)]
    if rows.design.lines_left_out and not hasattr(model, "impute"):
        findings.append("To score rows with gaps too, fit the model with --missing keep.")
    return Outcome(
        title="Principal components of new rows",
        headline=headline,
        summary=summary,
        account=rows.account(),
        findings=findings,
        certainty=["The scores use the means, scales and components of the original file."],
        tables={"scores.csv": rows.beside(numbered("component", scores.T)), **gaps},
        charts=[report.scores_chart(rows, scores, _axes(reducer))],
    )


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
    # The probabilistic model needs a direction left over for its noise.
    most = min(n_rows - 1, n_columns) - (method == "probabilistic")
    if wanted == "auto":
        return min(above_chance, most)
    if wanted > most:
        gaps = " with missing values" if method == "probabilistic" else ""
        remedy = "Give --nonzero fewer numbers" if len(counts) > 1 else "Lower --components"
        raise ValueError(
            f"{wanted} components were asked for, but {n_rows:,} rows and {n_columns:,} columns"
            f"{gaps} allow at most {most}. {remedy}."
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


def _gap_tables(model: Any, rows: Rows) -> dict[str, pd.DataFrame]:
    """The table with its gaps filled, and a list of those cells. Without gaps, nothing."""
    X = rows.design.X
    if not hasattr(model, "impute") or not np.isnan(X).any():
        return {}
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
