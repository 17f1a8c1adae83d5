"""A design's predictors as the file's own columns, whichever method encoded them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lowfold.cli.commands.reduce.fit import reducer_of
from lowfold.tables import Design


def as_variables(design: Design, model: Any, tasks: pd.Series | None) -> tuple[pd.DataFrame, Any]:
    """A frame with a column for each variable, and a predictor that takes such frames."""
    if isinstance(design.X, pd.DataFrame):
        return design.X, model
    features = design.features
    frame = numeric_columns(design).copy(deep=False)
    for name, own in features[features["label"] != ""].groupby("variable", sort=False):
        labels, marks = design.recipe["columns"][name], design.X[:, own.index]
        # Two labels share the indicator of the second.
        codes = marks.argmax(axis=1) if len(own) > 1 else marks[:, 0].astype(int)
        frame[name] = pd.Categorical.from_codes(codes, labels)
    if tasks is not None:
        frame[tasks.name] = pd.Categorical(tasks.to_numpy())
    classes = (
        np.unique(np.asarray(design.y)) if reducer_of(model).target_type_ == "classes" else None
    )
    return frame, _OfVariables(model, features, None if tasks is None else tasks.name, classes)


def numeric_columns(design: Design) -> pd.DataFrame:
    """The predictors that are numbers, under their names."""
    if isinstance(design.X, pd.DataFrame):
        return design.X.select_dtypes("number")
    # A design has its numbers before its indicators.
    names = design.features["variable"][design.features["label"] == ""]
    return pd.DataFrame(design.X[:, : len(names)], columns=list(names), copy=False)


@dataclass(frozen=True)
class _OfVariables:
    model: Any
    features: pd.DataFrame
    task_column: Any
    classes_: Any

    def predict(self, frame: pd.DataFrame) -> Any:
        tasks = [] if self.task_column is None else [frame[self.task_column].to_numpy()]
        return self.model.predict(self._encoded(frame), *tasks)

    def predict_proba(self, frame: pd.DataFrame) -> Any:
        if hasattr(self.model, "predict_proba"):
            return self.model.predict_proba(self._encoded(frame))
        return np.equal.outer(self.predict(frame), self.classes_) * 1.0

    def _encoded(self, frame: pd.DataFrame) -> np.ndarray:
        is_number = self.features["label"] == ""
        numbers = frame[self.features["variable"][is_number]].to_numpy(float)
        pairs = self.features.loc[~is_number, ["variable", "label"]].to_numpy()
        return np.column_stack([numbers, *(frame[name] == label for name, label in pairs)])
