"""Name the column that gives the target away, and the lines that spoil its score."""

from typing import Any

import numpy as np
import pandas as pd

from lowfold.cli.inputs import Summary
from lowfold.messages import listing
from lowfold.model_selection import find_gross_errors, leaks_target
from lowfold.tables import Design

# Near-copies share their importance, so more than the first are tried.
_LEADING = 5


def giveaways(design: Design, summary: Summary, masks: list[np.ndarray]) -> list[str]:
    """The leading variables that alone predict the target almost perfectly."""
    assert design.y is not None
    if not summary["structure_found"] or len(summary["importances"]) == 1:
        return []
    leading, classes = list(summary["importances"])[:_LEADING], summary["task"] == "classes"
    return [
        name
        for name in leading
        if leaks_target(_variable(design, name), design.y, masks, classes=classes)
    ]


def slips(y: pd.Series, predicted: np.ndarray, groups: Any = None) -> Summary | None:
    """The lines whose errors outweigh all the others, and the score without them."""
    if (found := find_gross_errors(y, predicted, groups)) is None:
        return None
    return {
        "lines": y.index[found.rows].tolist(),
        "observed": y.to_numpy(float)[found.rows],
        "predicted": predicted[found.rows],
        "score_without": found.score,
        "interval_without": found.interval,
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


def _variable(design: Design, name: str) -> Any:
    """A variable's cells, or its columns of an encoded design."""
    if isinstance(design.X, pd.DataFrame):
        return design.X[name]
    return design.X[:, (design.features["variable"] == name).to_numpy()]
