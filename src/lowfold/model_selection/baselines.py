"""Compare a held-out score with guessing, and find the classes for which it would mean nothing."""

from typing import Any

import numpy as np
import pandas as pd

from lowfold.model_selection.dependence import Dependence
from lowfold.model_selection.scores import prediction_score
from lowfold.model_selection.serial import N_PERIODS, time_blocks


def beats_baseline(score: dict[str, Any], baseline: float | None = None) -> bool:
    """Say whether a score's 95% interval lies wholly above that of a guess.

    Parameters
    ----------
    score : dict
        From `prediction_score`. If it also has the entries of `probability_score`, their log loss
        decides, since accuracy hardly responds to a rare class.
    baseline : float, optional
        The R² or accuracy to beat, such as `score_of_groups_alone`. By default the score's own.

    Examples
    --------
    >>> y = np.arange(20.0)
    >>> beats_baseline(prediction_score(y, y + np.cos(y), classes=False))
    True
    """
    if score.get("auc") is not None:
        return bool(score["log_loss_skill_interval"][0] > 0)
    return bool(score["interval"][0] > (score["baseline"] if baseline is None else baseline))


def widened_to_baseline(score: dict[str, Any]) -> dict[str, Any]:
    """Extend a score's intervals down to the score of a guess.

    This is for a series whose `Dependence.pvalue` shows no relationship. Whatever its blocks agree
    on may then be one shared drift, however narrow their interval.
    """
    floors = {"interval": score["baseline"], "log_loss_skill_interval": 0.0}
    return score | {
        key: [min(score[key][0], floor), score[key][1]]
        for key, floor in floors.items()
        if score.get(key)
    }


def score_of_groups_alone(y: np.ndarray, groups: Any, *, classes: bool) -> float:
    """The R² of giving each row its group's mean, or the accuracy of its commonest class."""
    by_group = pd.Series(y).groupby(np.asarray(groups))
    guess = by_group.transform((lambda s: s.mode()[0]) if classes else "mean")
    return prediction_score(y, guess.to_numpy(), classes=classes)["score"]


def confined_class(y: Any, dependence: Dependence) -> Any:
    """Of two classes, the one that lies wholly in one unit or one fifth of a series, or else None.

    The fit that holds it out would have nothing to tell apart, so there can be no held-out score.

    Examples
    --------
    >>> confined_class(["ill", "ill", "well", "well"], Dependence.of_units([1, 1, 2, 3]))
    'ill'
    """
    is_series = dependence.time is not None and dependence.kind != "units"
    parts = time_blocks(dependence.time, N_PERIODS) if is_series else dependence.groups
    counts = pd.Series(parts).groupby(np.asarray(y)).nunique()
    return counts.idxmin() if len(counts) == 2 and counts.min() == 1 else None
