"""Name the column that gives the target away, and the lines that spoil its score."""

from typing import Any

import numpy as np
import pandas as pd

from lowfold.cli.commands.reduce.fit import Fit
from lowfold.cli.inputs import Summary
from lowfold.messages import listing
from lowfold.model_selection import find_gross_errors, leaks_target
from lowfold.tables import Design

# Near-copies share their importance, so more than the first are tried.
_LEADING = 5
# The time to another outcome equals the target's in the rows where follow-up ended first.
_SHARED_TIMES, _DISTINCT_TIMES = 0.25, 20


def giveaways(design: Design, summary: Summary, fit: Fit) -> list[str]:
    """The adjusters and leading variables that alone predict the target almost perfectly."""
    if len(summary["importances"]) == 1:
        return []
    leading = list(summary["importances"])[: _LEADING * summary["structure_found"]]
    y, masks = fit.y, fit.masks

    def leaks(column: Any) -> bool:
        if fit.task != "survival":
            return leaks_target(column, y, masks, classes=fit.task == "classes")
        shared = y["time"][column.to_numpy() == y["time"]] if column.dtype.kind == "f" else []
        if len(shared) > _SHARED_TIMES * len(y) and len(set(shared)) > _DISTINCT_TIMES:
            return True
        has_both = not y["event"].all()
        return leaks_target(column, y["time"], masks) or (
            has_both and leaks_target(column, y["event"], masks, classes=True)
        )

    names = dict.fromkeys([*leading, *fit.adjusters])
    return [name for name in names if leaks(_variable(design, name))]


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
        claim = f"Alone predicts {target} almost perfectly, or can be read off it"
        if event := summary.get("event"):
            claim = f"Alone all but gives {target} or {event} away"
        lines.append(
            f"{claim}: {listing(names)}. "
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
