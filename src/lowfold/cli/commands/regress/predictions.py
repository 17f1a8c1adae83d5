"""The predictions of ``lowfold regress``, for the rows of its fit and for ``lowfold apply``."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lowfold.cli.arguments import Options
from lowfold.cli.commands.regress.columns import matrix_summaries, result_columns
from lowfold.cli.commands.regress.data import Observations, observe_part, read_new, select_part
from lowfold.cli.commands.regress.words import subject
from lowfold.cli.inputs import beside_input
from lowfold.cli.lines import Lines, extrapolation, outside, wholly_outside
from lowfold.cli.outcome import Outcome
from lowfold.cli.saved import RegressRecord
from lowfold.cli.source import Source
from lowfold.cli.streaming import Stream, open_stream
from lowfold.frechet import means_for_any_labels, score_distances
from lowfold.report import Excerpt
from lowfold.tables import Selection, Table
from lowfold.tables.messages import counted
from lowfold.tables.schema import label_shares


class Predicted(NamedTuple):
    """The frame or pieces of predictions.csv, and the rows whose predictions are less sure."""

    table: Any
    n_doubtful: int
    extrapolated: Lines
    distances: np.ndarray | None = None


def apply(model: Any, record: RegressRecord, options: Options, source: Source) -> Outcome:
    """Predict a response for each row or unit of a new file."""
    source, stream = open_stream(source, "a model of units" if record.units else None)
    data = read_new(options, source, model.space_, record)
    predicted = predict(model, data)
    shown, account, n_responses, r2 = predicted.table, data.account, len(data.X), None
    if predicted.distances is not None and len(shown) > 1:
        r2 = score_distances(model.space_, data.y, predicted.distances)
    if stream is not None:
        predicted = predict_all_rows(stream, model, data, None)
        account, n_responses = stream.account(account, "any score"), stream.n_used
    names = data.record.layout["names"]
    what = subject({"response": names, "units": record.units})
    result = f"Predicted {counted(n_responses, 'response')}"
    if r2 is None:
        sure = ["Without two or more complete responses in the file, there is no score."]
    else:
        sure = [f"R² on this file: {r2:.3f}. It flatters if these rows were also in the fit."]
    if n_doubtful := predicted.n_doubtful:
        sure.append(f"The search for {counted(n_doubtful, 'prediction')} failed; see in_doubt.")
    notes = account["notes"] + wholly_outside(data.X, data.record.ranges)
    return Outcome(
        title=f"Predictions of {what}",
        headline=result,
        summary={
            "n_responses": n_responses,
            "r2": r2,
            "doubtful_predictions": n_doubtful,
            "lines_extrapolated": predicted.extrapolated.first,
        },
        account=account | {"notes": notes},
        findings=[f"{result}."],
        certainty=sure + extrapolation(predicted.extrapolated),
        tables={"predictions.csv": predicted.table},
        excerpts=[Excerpt(shown, "Some of the predictions." if stream else "The predictions.")],
    )


def predict(model: Any, data: Observations, *, brief: bool = False, **extra: Any) -> Predicted:
    """Predict each observation. The `extra` columns go before the predictions.

    A `brief` table leaves out the entries of the matrices, both observed and predicted.
    """
    recipe, space = data.record.recipe, model.space_
    shares = {name: label_shares(recipe, name) for name in data.X if recipe["columns"][name]}
    means = means_for_any_labels(model, data.X, shares)
    if brief:
        columns = matrix_summaries(space, means.points)
        shown = data.shown.drop(columns=data.record.values, errors="ignore")
    else:
        columns, shown = result_columns(space, means.points, data.record.layout), data.shown
    if data.y is not None:
        extra["distance"] = space.distance(data.y, means.points)
    if (doubtful := ~(means.converged & means.unique)).any():
        extra["in_doubt"] = doubtful
    results = extra | {name: column.to_numpy() for name, column in columns.items()}
    beyond = outside(data.X, data.record.ranges)
    return Predicted(
        beside_input(shown, results), int(doubtful.sum()), beyond, extra.get("distance")
    )


def predict_all_rows(
    stream: Stream,
    model: Any,
    sample: Observations,
    held_out: pd.Series | None,
    *,
    brief: bool = False,
) -> Predicted:
    """As `predict`. A fit gives `held_out`, the distances of the sample's rows."""
    read = partial(select_part, sample.record, needs_response=held_out is not None)
    make = partial(_predict_part, model, sample.record, held_out, brief)
    tables, facts = stream.tables(read, make, sample.shown)
    counts, lines = zip(*facts, strict=True)
    return Predicted(tables["predictions"], sum(counts), Lines.joined(lines))


def _predict_part(
    model: Any,
    record: RegressRecord,
    held_out: pd.Series | None,
    brief: bool,
    table: Table,
    selection: Selection,
) -> tuple[dict[str, Any], tuple[int, Lines]]:
    data = observe_part(model.space_, record, table, selection)
    extra = {} if held_out is None else {"held_out_distance": held_out.reindex(data.X.index)}
    rows, n_doubtful, beyond, _ = predict(model, data, brief=brief, **extra)
    return {"predictions": rows}, (n_doubtful, beyond.cut())
