"""``lowfold reduce``: from a file to the directions that predict one of its columns."""

from argparse import Namespace
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from lowfold.cli.inputs import beside_input, numbered, read_input, summarise_input
from lowfold.cli.outcome import Chart, Outcome, prepare_folder
from lowfold.cli.summary import findings, headline, summarise_fit
from lowfold.plot import reduction_figure
from lowfold.tables import Design, build_design

OUTPUTS = ("scores.csv", "directions.csv", "directions.png")


def run(options: Namespace) -> Outcome:
    """Read the file and fit."""
    table = read_input(options)
    design = build_design(
        table,
        options.target,
        ignore=options.ignore,
        keep=options.keep,
        categories=options.categories,
    )
    prepare_folder(options, OUTPUTS)
    task, reducer, held_out = _fit(design, options.task, options.dimension)

    scores = reducer.transform(design.X)
    directions = _directions_table(design, reducer)
    importances = directions.groupby("variable", sort=False)["importance"].first().to_dict()
    summary = summarise_fit(design, task, reducer, held_out, importances)
    figure = reduction_figure(
        scores,
        design.y,
        classes=task == "classes",
        name=summary["target"],
        held_out=held_out,
        importances=importances,
        title=headline(summary),
    )
    rows = beside_input(
        pd.concat([design.carried, design.y], axis=1),
        {**numbered("direction", scores.T), "held_out_prediction": held_out},
    )
    return Outcome(
        title=f"What predicts {summary['target']}",
        headline=headline(summary),
        summary=summary,
        account=summarise_input(table, design),
        findings=findings(summary),
        tables={"scores.csv": rows, "directions.csv": directions},
        charts=[Chart(figure, "The target against the directions.", "directions.png")],
    )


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


def _directions_table(design: Design, reducer: Any) -> pd.DataFrame:
    shares = pd.Series(reducer.feature_importances_)
    numbers = {
        "importance": shares.groupby(design.features["variable"]).transform("sum"),
        **numbered("coefficient", reducer.components_),
        **numbered("loading", reducer.loadings_),
        "mean": reducer.mean_,
    }
    table = design.features.join(pd.DataFrame(numbers))
    return table.sort_values("importance", ascending=False, kind="stable")
