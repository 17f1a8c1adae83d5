"""``lowfold regress``: Fréchet regression, from a file to predictions and tests."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from lowfold.cli.arguments import MODEL, REPORT, Options
from lowfold.cli.commands.regress import report
from lowfold.cli.commands.regress.bands import bands
from lowfold.cli.commands.regress.columns import MAX_ENTRIES, holds_matrices
from lowfold.cli.commands.regress.data import (
    Observations,
    observe_part,
    read_training,
    select_part,
)
from lowfold.cli.commands.regress.entries import changed_entries
from lowfold.cli.commands.regress.evidence import effect_table, held_out_score, slips
from lowfold.cli.commands.regress.predictions import apply, predict, predict_all_rows
from lowfold.cli.commands.regress.sizes import unit_effects
from lowfold.cli.commands.regress.words import certainty, findings, method, subject
from lowfold.cli.dependence import summarise
from lowfold.cli.lines import Ranges, ranges_of
from lowfold.cli.objects.points import make_space, space_name
from lowfold.cli.outcome import Outcome, prepare_folder
from lowfold.cli.saved import RegressRecord
from lowfold.cli.source import Source
from lowfold.cli.streaming import Stream, open_stream
from lowfold.frechet import FrechetForest, GlobalFrechetRegression, LocalFrechetRegression
from lowfold.inference import relationship_found
from lowfold.model_selection import fit_with_groups
from lowfold.spaces import EmbeddedSpace, Space
from lowfold.tables import Selection, Table
from lowfold.tables.cells import tidy_cells
from lowfold.tables.names import find_column
from lowfold.tables.schema import Recipe

__all__ = ["apply", "run"]

SAMPLED = "the held-out score and distances, the tests, the bands and the figures"
BRIEF = "predictions.csv gives two means of each large matrix. For its entries, add --all-entries."


def run(options: Options, source: Source) -> Outcome:
    """Fit to all the responses, score on held-out ones, and test each predictor."""
    name = space_name(options)
    if options.in_range:
        _check_range(options.in_range, options.space)
    space = make_space(name, options)
    source, stream = open_stream(source, _obstacle(options, space), labels=options.categories)
    data = read_training(options, source, space)
    X, y, dependence, layout = data.X, data.y, data.dependence, data.record.layout
    groups = None if dependence is None else dependence.groups
    assert y is not None
    prepare_folder(options, ["predictions.csv", "effects.csv", MODEL, REPORT])
    model = _model(options, space, list(X))
    held_out = held_out_score(model, data)
    mistyped = slips(model, data, held_out)
    model = fit_with_groups(model, X, y, groups)
    overall, effects, untested, tests = effect_table(model, data, options)
    n_independent = held_out.n_units
    brief = holds_matrices(space) and y[0].size > MAX_ENTRIES and not options.all_entries
    if stream is None:
        record = replace(data.record, ranges=_ranges(model, X))
        predicted = predict(model, data, brief=brief, held_out_distance=held_out.distances)
        account, n_responses = data.account, len(X)
    else:
        model, record, n_units = _fit_all_rows(stream, model, data)
        distances = pd.Series(held_out.distances, X.index)
        predicted = predict_all_rows(
            stream, model, replace(data, record=record), distances, brief=brief
        )
        account, n_responses = stream.account(data.account, SAMPLED), stream.n_used
        n_independent = n_units or (n_responses if n_independent == len(X) else n_independent)

    summary = {
        "response": layout["names"],
        "space": name,
        "method": options.method,
        "predictors": list(X),
        "units": data.record.units,
        "groups": dependence and dependence.unit_column,
        "dependence": summarise(dependence, options),
        "n_responses": n_responses,
        "n_independent": n_independent,
        "held_out": {
            "metric": "r2",
            "score": held_out.r2,
            "standard_error": held_out.standard_error,
            "folds": held_out.n_folds,
        },
        "slips": mistyped,
        "pvalue": overall,
        "relationship_found": relationship_found(overall, held_out, dependence),
        "effects": effects.to_dict("records"),
        "untested": untested,
        "doubtful_predictions": predicted.n_doubtful,
    }
    order = effects["predictor"].tolist()
    clear = [row["predictor"] for row in report.clear_effects(summary)]
    sizes = (
        changed_entries(model, data, tests, order, clear)
        + bands(model, data, order, clear, options)
        + unit_effects(model, data, order)
    )
    summary["band_notes"] = sizes.doubts
    return Outcome(
        title=f"What predicts {subject(summary)}",
        headline=report.headline(summary),
        summary=summary,
        account=account,
        findings=findings(summary) + sizes.findings + [BRIEF] * brief,
        certainty=certainty(summary),
        tables={"predictions.csv": predicted.table, "effects.csv": effects} | sizes.tables,
        lead=report.lead(model, data, held_out, summary),
        sections=report.sections(model, data, held_out, summary, sizes.blocks),
        method=method(summary) + [BRIEF] * brief,
        model=model,
        record=record,
    )


def _check_range(ends: list[float | None], space: str | None) -> None:
    low, high = ends
    if space not in (None, "wasserstein"):
        raise ValueError(f"--in-range is for distributions, not --space {space}. Leave it out.")
    if low is high is None or (low is not None and high is not None and low > high):
        raise ValueError("--in-range takes the lower end and then the upper. One may be 'none'.")


def _obstacle(options: Options, space: Space) -> str | None:
    """Name what keeps a fit from being streamed."""
    if options.unit or options.predictor_file:
        return "--unit" if options.unit else "--predictor-file"
    if options.method != "global":
        return f"--method {options.method}"
    return None if isinstance(space, EmbeddedSpace) else f"the curved --space {options.space}"


def _model(options: Options, space: Any, predictors: list[str]) -> Any:
    if options.method == "local":
        periods = {find_column(name, predictors): length for name, length in options.period or ()}
        return LocalFrechetRegression(space, options.bandwidth or "auto", period=periods or None)
    if options.bandwidth or options.period:
        raise ValueError("--bandwidth and --period need --method local.")
    return FrechetForest(space) if options.method == "forest" else GlobalFrechetRegression(space)


def _ranges(model: Any, X: pd.DataFrame) -> Ranges:
    """A predictor that has a period has no end to go beyond."""
    return ranges_of(X.drop(columns=list(getattr(model, "period", None) or ())))


def _fit_all_rows(
    stream: Stream, model: Any, sample: Observations
) -> tuple[Any, RegressRecord, int]:
    """Return the model, its record, and the number of labels in the column of units."""
    read = partial(select_part, sample.record, needs_response=True)
    unit = None if sample.dependence is None else sample.dependence.unit_column
    if unit not in sample.account["columns_left_out"]:  # a pair of identifiers has no one column
        unit = None
    make = partial(_part_arrays, model.space_, sample.record, sample.X.dtypes.to_dict(), unit)
    arrays, facts = stream.arrays(read, make)
    recipe: Recipe = {**sample.record.recipe, "shares": stream.label_shares()}
    ranges, units = zip(*facts, strict=True)
    ends, count = pd.concat(map(pd.DataFrame, ranges)), len(np.unique(np.concatenate(units)))
    record = replace(sample.record, recipe=recipe, ranges=ranges_of(ends))
    return clone(model).fit(arrays["X"], arrays["y"]), record, count


def _part_arrays(
    space: Space,
    record: RegressRecord,
    types: dict[str, Any],
    unit: str | None,
    table: Table,
    selection: Selection,
) -> tuple[dict[str, Any], tuple[Ranges, np.ndarray]]:
    data = observe_part(space, record, table, selection)
    X = data.X.astype(types).reset_index(drop=True)
    labels = tidy_cells(table.frame[unit][selection.lines]).dropna().unique() if unit else []
    # There may be millions of units, so only their digests are kept.
    return {"X": X, "y": data.y}, (ranges_of(X), pd.util.hash_array(np.array(labels, object)))
