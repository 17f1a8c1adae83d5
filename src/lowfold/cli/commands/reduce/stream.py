"""``lowfold reduce`` on every row of a streamed table, after it has run on the sample."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from lowfold.cli.commands.reduce.events import with_events
from lowfold.cli.commands.reduce.fit import Fit, held_out_columns, reducer_of
from lowfold.cli.commands.reduce.variables import numeric_columns
from lowfold.cli.dependence import read_units
from lowfold.cli.inputs import beside_input, numbered
from lowfold.cli.lines import Ranges, ranges_of
from lowfold.cli.streaming import Stream
from lowfold.supervised import projections_overfit, refit_keeping_structure
from lowfold.tables import Design, Table, apply_recipe
from lowfold.tables.schema import Recipe

SAMPLED = "the held-out score and predictions, the effects and tests, and the figures"


@dataclass(frozen=True)
class AllRows:
    """The pieces of scores.csv, the least and greatest scores and predictors, and class sizes.

    The `recipe` has the shares that the labels have among all the rows.
    """

    scores: list[Path]
    score_range: list[np.ndarray]
    ranges: Ranges
    classes: dict[Any, int] | None
    recipe: Recipe


def fit_all_rows(stream: Stream, fit: Fit, design: Design) -> tuple[Fit, AllRows]:
    """Refit the sample's model to every row, and score them all."""
    assert design.y is not None
    y, has_classes = design.y, fit.task == "classes"
    # Numbers that are whole in the sample need not be so in every row, unless they are classes.
    kind = y.dtype if has_classes else np.dtype(float)
    read = partial(_read, recipe=design.recipe, event=fit.event)
    unit = fit.dependence.unit_column if fit.dependence else None
    if unit not in design.columns_left_out:  # a pair of identifiers is known only in the sample
        unit = None
    arrays, counts = stream.arrays(read, partial(_arrays, kind, has_classes, fit.event, unit))
    recipe: Recipe = {**design.recipe, "shares": stream.label_shares()}
    X, target, groups = arrays["X"], arrays["y"], arrays.get("groups")
    if fit.dependence is not None and (not unit or fit.pvalue is not None):
        # Clusters and drift are known only in the sample, so its dimension and verdict stand.
        model = refit_keeping_structure(fit.model, X, target, groups=groups)
    else:
        model = clone(fit.model).fit(X, target, groups=groups)

    held_out = pd.DataFrame(held_out_columns(fit), design.lines)
    # Whole labels stay whole beside the gaps of the rows outside the sample.
    if has_classes:
        held_out["held_out_prediction"] = held_out["held_out_prediction"].convert_dtypes()
    make = partial(_scores, reducer_of(model), held_out, y.dtype.kind == "i")
    read = partial(read, recipe=recipe)
    tables, facts = stream.tables(read, make, design.carried)
    lowest, highest, ends = zip(*facts, strict=True)
    ranges = ranges_of(pd.concat(map(pd.DataFrame, ends)))
    classes = dict(sorted(sum(counts, Counter()).items())) if has_classes else None
    score_range = [np.min(lowest, axis=0), np.max(highest, axis=0)]
    rows = AllRows(tables["scores"], score_range, ranges, classes, recipe)
    # With rows enough for the columns, the final fit's own scores are a fair picture.
    flatters = projections_overfit(stream.n_used, design.X.shape[1])
    scores = fit.held_out_scores if flatters else None
    return replace(fit, model=model, reducer=reducer_of(model), held_out_scores=scores), rows


def _read(table: Table, recipe: Recipe, event: str | None) -> Design:
    design = apply_recipe(table, recipe, needs_target=True)
    return with_events(design, table, event) if event else design


def _arrays(
    kind: Any, has_classes: bool, event: str | None, unit: str | None, table: Table, design: Design
) -> tuple[dict[str, Any], Any]:
    assert design.y is not None
    y = design.y.astype(kind)
    counts = Counter(y.value_counts().to_dict()) if has_classes else None
    arrays = {"X": design.X, "y": y.to_numpy()}
    if event:
        arrays["y"] = pd.DataFrame({"time": y, "event": design.carried[event].astype(bool)})
    if unit:
        arrays["groups"] = pd.util.hash_array(read_units(table, unit)[design.lines].to_numpy())
    return arrays, counts


def _scores(
    reducer: Any, held_out: pd.DataFrame, is_whole: bool, _: Table, design: Design
) -> tuple[dict[str, Any], Any]:
    assert design.y is not None
    scores, y = reducer.transform(design.X), design.y.convert_dtypes() if is_whole else design.y
    results = numbered("direction", scores.T)
    results |= dict(held_out.reindex(design.lines).items())
    rows = beside_input(pd.concat([design.carried, y], axis=1), results)
    return {"scores": rows}, (
        scores.min(axis=0),
        scores.max(axis=0),
        ranges_of(numeric_columns(design)),
    )
