"""Name the column that gives the target away, and the lines that spoil its score."""

from typing import Any

import numpy as np
import pandas as pd

from lowfold.cli.inputs import Summary
from lowfold.model_selection import prediction_score
from lowfold.model_selection.suspects import VISIBLE_GAIN, gives_away, gross_errors
from lowfold.preprocessing.table_encoder import TableEncoder
from lowfold.tables import Design
from lowfold.tables.messages import listing

# Near-copies share their importance, so more than the first are tried.
_LEADING, _MAX_ROWS, _MAX_STATES = 5, 20_000, 5


def giveaways(design: Design, summary: Summary, masks: list[np.ndarray]) -> list[str]:
    """The leading variables that alone predict the target almost perfectly."""
    assert design.y is not None
    if not summary["structure_found"] or len(summary["importances"]) == 1:
        return []
    rows, found = slice(None, None, len(design.y) // _MAX_ROWS + 1), []
    y, masks = design.y.to_numpy()[rows], [held[rows] for held in masks]
    for name in list(summary["importances"])[:_LEADING]:
        column, labels = _codes(design, name, rows)
        classes, states = summary["task"] == "classes", np.nan_to_num(column, nan=np.inf)
        # A status can be read off the time at which the study closed.
        follows = not classes and 1 < len(np.unique(states)) <= _MAX_STATES
        follows = follows and gives_away(y * 1.0, states, masks, classes=True, labels=False)
        if follows or gives_away(column, y, masks, classes=classes, labels=labels):
            found.append(name)
    return found


def slips(y: pd.Series, predicted: np.ndarray, groups: Any = None) -> Summary | None:
    """The lines whose errors outweigh all the others, and the score without them."""
    values = y.to_numpy(float)
    worst = gross_errors(values - predicted, values - np.median(values))
    kept = np.delete(np.arange(len(y)), worst)
    if not len(worst) or not np.ptp(values[kept]):
        return None
    groups = None if groups is None or not np.ptp(groups[kept]) else groups[kept]
    without = prediction_score(values[kept], predicted[kept], classes=False, groups=groups)
    if (
        without["score"]
        < prediction_score(values, predicted, classes=False)["score"] + VISIBLE_GAIN
    ):
        return None
    return {
        "lines": y.index[worst].tolist(),
        "observed": values[worst],
        "predicted": predicted[worst],
        "score_without": without["score"],
        "interval_without": without["interval"],
    }


def describe(summary: Summary) -> list[str]:
    """Put both findings in words."""
    lines, target = [], summary["target"]
    if names := summary.get("giveaways"):
        lines.append(
            f"Alone predicts {target} almost perfectly, or can be read off it: {listing(names)}. "
            "If that is recorded with the outcome or derived from it, name it after --ignore."
        )
    if found := summary.get("slips"):
        rows = zip(found["lines"], found["observed"], found["predicted"], strict=True)
        cases = listing(
            f"line {line} ({target} is {value:.6g} but predicted {guess:.3g})"
            for line, value, guess in rows
        )
        them = "them" if len(found["lines"]) > 1 else "it"
        lines.append(
            f"Missed by more than all the other rows together: {cases}. Check {them} for a slip. "
            f"Without {them}, R² is {found['score_without']:.3f}."
        )
    return lines


def _codes(design: Design, name: str, rows: slice) -> tuple[np.ndarray, bool]:
    """A variable as one column of numbers, and whether they stand for labels."""
    if isinstance(design.X, pd.DataFrame):
        cells = design.X[[name]].iloc[rows]
        encoder = TableEncoder.of(cells)
        return encoder(cells)[:, 0], bool(encoder.labels)
    own = design.X[rows, (design.features["variable"] == name).to_numpy()]
    return (own[:, 0], False) if own.shape[1] == 1 else (own.argmax(axis=1).astype(float), True)
