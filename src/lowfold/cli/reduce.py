"""``lowfold reduce``: from a file to the directions that predict one of its columns."""

import json
import os
import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lowfold.cli.summary import describe, headline, summarise_fit, summarise_input
from lowfold.plot import png_bytes, reduction_figure
from lowfold.tables import Design, build_design, csv_bytes, read_table, write_files

OUTPUTS = ("scores.csv", "directions.csv", "directions.png")
DECIMAL_MARKS = {"point": ".", "comma": ","}


def run(options: Namespace) -> None:
    """Read the file, fit, write the results and print a summary."""
    table = read_table(options.file, options.encoding, DECIMAL_MARKS.get(options.decimal))
    design = build_design(
        table,
        options.target,
        ignore=options.ignore,
        keep=options.keep,
        categories=options.categories,
    )
    _prepare_folder(options.out, options.file)
    task, reducer, held_out = _fit(design, options.task, options.dimension)

    scores = reducer.transform(design.X)
    directions = _directions_table(design, reducer)
    importances = directions.groupby("variable", sort=False)["importance"].first().to_dict()
    summary = {
        "file": str(options.file),
        **summarise_fit(design, task, reducer, held_out, importances),
        **summarise_input(table, design),
        "outputs": [str(options.out / name) for name in OUTPUTS],
    }
    figure = reduction_figure(
        scores,
        design.y,
        classes=task == "classes",
        name=summary["target"],
        held_out=held_out,
        importances=importances,
        title=headline(summary),
    )
    with warnings.catch_warnings():
        # A letter that the font lacks is drawn as a box, which is warning enough.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        picture = png_bytes(figure)
    contents = [csv_bytes(_scores_table(design, scores, held_out)), csv_bytes(directions), picture]
    write_files(options.out, dict(zip(OUTPUTS, contents, strict=True)))
    print(json.dumps(summary, indent=2) if options.json else describe(summary))


def _prepare_folder(folder: Path, source: Path) -> None:
    """Fail before the fit, not after it, if the results could not be written."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"--out names a folder, but {folder} is a file.")
    for path in (folder / name for name in OUTPUTS):
        if path.exists() and path.samefile(source):
            raise ValueError(f"Writing {path} would overwrite the input. Choose another --out.")
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise ValueError(f"{folder} is not writable. Choose another --out.")


def _fit(design: Design, task: str, dimension: int | str) -> tuple[str, Any, NDArray[Any]]:
    """Return the target's type, the reducer fitted to all rows, and held-out predictions."""
    # Imported here, so that a misspelt column is reported before scikit-learn has loaded.
    from lowfold.supervised import GradientLearning, SubspaceClassifier, SubspaceRegressor
    from lowfold.validation import target_type

    X, y = design.X, design.y.to_numpy()
    if task == "auto":
        task = target_type(y)
    if task == "continuous" and y.dtype == object:
        raise ValueError(
            f"--task continuous needs numbers, but {design.y.name!r} holds labels such as {y[0]!r}."
        )
    if isinstance(dimension, int) and dimension > X.shape[1]:
        raise ValueError(f"--dimension is {dimension}, but at most {X.shape[1]} is possible.")

    model = SubspaceClassifier if task == "classes" else SubspaceRegressor
    reducer = GradientLearning(n_components=dimension, target=task)
    try:
        held_out = model(reducer).held_out_predictions(X, y)
        return task, reducer.fit(X, y), held_out
    except ValueError as error:
        if not design.missing:
            raise
        # The user counts the file's rows, and the estimator only the complete ones.
        raise ValueError(
            f"{error} Missing values, most often in {next(iter(design.missing))!r}, left only "
            f"{len(y):,} of {len(y) + len(design.lines_left_out):,} rows."
        ) from error


def _scores_table(design: Design, scores: NDArray[Any], held_out: NDArray[Any]) -> pd.DataFrame:
    theirs = pd.concat([design.carried, design.y], axis=1)
    ours = pd.DataFrame(
        {"line": theirs.index, **_numbered("direction", scores.T), "held_out_prediction": held_out},
        index=theirs.index,
    )
    while ours.columns.isin(theirs.columns).any():
        ours = ours.add_prefix("lowfold_")
    return pd.concat([ours.iloc[:, :1], theirs, ours.iloc[:, 1:]], axis=1)


def _directions_table(design: Design, reducer: Any) -> pd.DataFrame:
    shares = pd.Series(reducer.feature_importances_)
    numbers = {
        "importance": shares.groupby(design.features["variable"]).transform("sum"),
        **_numbered("coefficient", reducer.components_),
        **_numbered("loading", reducer.loadings_),
        "mean": reducer.mean_,
    }
    table = design.features.join(pd.DataFrame(numbers))
    return table.sort_values("importance", ascending=False, kind="stable")


def _numbered(prefix: str, rows: NDArray[np.float64]) -> dict[str, NDArray[np.float64]]:
    return {f"{prefix}_{number}": row for number, row in enumerate(rows, start=1)}
