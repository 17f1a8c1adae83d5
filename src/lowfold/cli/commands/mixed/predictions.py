"""Each row's prediction and its limits, on the model's scale and in the response's own units."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lowfold.cli.commands.mixed.rows import rows_as_lines, typed
from lowfold.cli.commands.mixed.scales import Scale
from lowfold.cli.inputs import Summary, beside_input
from lowfold.cli.phrases import in_prose
from lowfold.tables import Selection
from lowfold.tables.messages import counted
from lowfold.tables.schema import with_known_labels
from lowfold.variational import MixedModel, formula_columns

LEVEL = 0.9
# Outside the Gaussian family, limits are found by bisection, at up to 0.3 ms a row.
MAX_SLOW_LIMITS = 10_000


@dataclass(frozen=True)
class Predictions:
    """The table, what it holds as data, and the same in `notes`."""

    table: pd.DataFrame
    summary: Summary
    notes: list[str]


def predict(
    model: MixedModel, selection: Selection, *, has_groups: bool, level: float | None = None
) -> Predictions:
    """Predict the selected rows. With a `level`, limits are given however long they take."""
    formula = model.coding_.formula
    frame = typed(selection, formula)
    rows, shares = with_known_labels(selection.frame, selection.recipe, selection.unseen)
    known = typed(replace(selection, frame=rows), formula)

    def averaged(scale: str, groups: bool) -> pd.Series:
        weighted = shares * model.predict(known, scale=scale, groups=groups)
        return weighted.groupby(level=0).sum(min_count=1).reindex(frame.index)

    def limits(scale: str) -> pd.DataFrame:
        with rows_as_lines(sized.index):
            found = model.predict_interval(sized, level or LEVEL, scale=scale, groups=has_groups)
        # A row with an unseen label gets limits that hold whichever known one it is like.
        ends = pd.DataFrame(found, sized.index, ["low", "high"]).groupby(level=0)
        return ends.agg({"low": "min", "high": "max"}).reindex(frame.index)

    own, results = Scale.of(model, known), {}
    sized, lack = _rows_for_limits(model, known, is_asked=level is not None)
    scales = {"prediction": "response"} | (
        {"prediction_original": "original"} if own.has_original else {}
    )
    for name, scale in scales.items():
        with rows_as_lines(known.index):
            results[name] = averaged(scale, has_groups)
            if model.group_effects_:
                results[f"{name}_for_new_group"] = averaged(scale, False)
        if len(sized):
            results |= limits(scale).add_prefix(f"{name}_").items()
    if own.is_transformed:
        results["prediction_scale"] = own.response
    theirs = pd.concat([selection.carried, frame.convert_dtypes()], axis=1)
    summary = {
        "prediction_scale": own.subject,
        "has_original_scale": own.has_original,
        "prediction_level": (level or LEVEL) if len(sized) else None,
    }
    return Predictions(beside_input(theirs, results), summary, [*_on_scale(own), *lack])


def _on_scale(scale: Scale) -> list[str]:
    if not scale.is_transformed:
        return []
    original = f"; prediction_original is the median of {scale.column} itself"
    return [
        f"In predictions.csv, prediction is of {scale.response}"
        f"{original if scale.has_original else f', not of {scale.column} itself'}."
    ]


def _rows_for_limits(
    model: MixedModel, rows: pd.DataFrame, *, is_asked: bool
) -> tuple[pd.DataFrame, list[str]]:
    """The rows that get limits, and why the others do not."""
    none = rows[:0]
    analysis: Any = model.analysis_
    if analysis is None:
        return none, ["The model's file is too old to give prediction limits. Fit it again."]
    if model.link_ in ("logit", "probit") and not analysis.has_sizes:
        return none, ["One of two outcomes has no prediction limits."] * is_asked
    if model.family_ != "gaussian" and len(rows) > MAX_SLOW_LIMITS and not is_asked:
        return none, [
            f"Prediction limits are slow in this family, so beyond {MAX_SLOW_LIMITS:,} rows they "
            f"are given only by lowfold apply with --level {LEVEL}."
        ]
    if not analysis.has_sizes:
        return rows, []
    formula = model.coding_.formula
    is_paired = re.match(r"\s*cbind\s*\(", formula)
    names = formula_columns(formula).response if is_paired else [str(model.weights)]
    sizes = rows.reindex(columns=names).to_numpy(float)
    # In cbind(k, 10 - k), a k of 0 still has trials.
    is_sized = (sizes >= 0).all(axis=1) & (sizes.any(axis=1) | bool(is_paired and len(names) == 1))
    if model.family_ != "gaussian":
        is_sized &= (sizes == np.floor(sizes)).all(axis=1)
    lacking = counted(rows.index[~is_sized].nunique(), "row")
    lack = f"Limits need valid values of {in_prose(names)}, and are empty in {lacking}."
    return rows[is_sized], [lack] * (not is_sized.all())
