"""Scores of held-out predictions, each beside a guess that ignores X and with an interval."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit
from scipy.stats import rankdata

from lowfold.validation import check_groups

# No one row's log loss exceeds minus the log of this.
_LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Skill:
    """The share of a guess's loss that predictions spare. For squared errors it is R².

    `ratio` is that of the two losses, and its `standard_error` is the delta method's.
    """

    ratio: float
    standard_error: float
    n_units: int

    @classmethod
    def of(cls, losses: np.ndarray, guesses: np.ndarray, units: np.ndarray | None) -> "Skill":
        """From each row's two losses. Independent `units`, numbered from 0, add theirs up."""
        if units is not None:
            losses, guesses = np.bincount(units, losses), np.bincount(units, guesses)
        n, ratio = len(losses), float(losses.sum() / guesses.sum())
        error = np.std(losses - ratio * guesses, ddof=1) * np.sqrt(n) / guesses.sum()
        return cls(ratio, float(error), n)

    @property
    def score(self) -> float:
        return 1 - self.ratio

    @property
    def interval(self) -> list[float]:
        """The 95% interval of the score, which is symmetric in the logarithm of the ratio."""
        quantile = stdtrit(max(self.n_units - 2, 1), 0.975)
        factor = float(np.exp(quantile * self.standard_error / (self.ratio or 1)))
        return [1 - self.ratio * factor, 1 - self.ratio / factor]


def prediction_score(
    y: np.ndarray, predicted: np.ndarray, *, classes: bool, groups: Any = None
) -> dict[str, Any]:
    """Score predictions by R² or accuracy, beside a guess that ignores X.

    The 95% ``interval`` is Wilson's for accuracy. For R² it is the delta method's for log(1 − R²),
    with Student's quantile. It allows for the choice of rows to predict, and not for the variation
    of the fit. With `groups`, the labels of independent units, it counts those and not the rows.

    Examples
    --------
    >>> prediction_score(np.array([1, 2, 3]), np.array([1, 2, 4]), classes=False)["score"]
    0.5
    """
    if (is_missing := pd.isna(predicted)).any():
        raise ValueError(
            f"Row {np.argmax(is_missing)} has no prediction. Score only the held-out rows."
        )
    units = None if groups is None else check_groups(groups, len(y))
    if classes:
        hits = pd.Series(y == predicted)
        by_class = hits.groupby(np.asarray(y))
        return {
            "metric": "accuracy",
            "score": float(hits.mean()),
            "baseline": float(by_class.size().max() / len(y)),
            "balanced": float(by_class.mean().mean()),
            "interval": _wilson(hits.to_numpy(), units),
        }
    r2 = Skill.of((y - predicted) ** 2, (y - y.mean()) ** 2, units)
    return {"metric": "r2", "score": r2.score, "baseline": 0.0, "interval": r2.interval}


def probability_score(
    y: np.ndarray, probabilities: np.ndarray, classes: np.ndarray, groups: Any = None
) -> dict[str, Any]:
    """Score the probabilities of the `classes` by log loss and by the area under the ROC curve.

    ``log_loss_skill`` is the share of ``baseline_log_loss``, that of the classes' frequencies, that
    the model spares. Its interval is formed as that of R² is. For several classes, ``auc`` is the
    mean of each one's against the rest. Both are None if `y` holds one class only.

    Examples
    --------
    >>> probabilities = np.array([[0.9, 0.1], [0.6, 0.4], [0.7, 0.3], [0.2, 0.8]])
    >>> probability_score(np.array([0, 0, 1, 1]), probabilities, np.array([0, 1]))["auc"]
    0.75
    """
    is_class = np.asarray(y)[:, None] == classes
    losses = -np.log(np.maximum(probabilities[is_class], _LEAST_PROBABILITY))
    guesses = -np.log(is_class @ is_class.mean(axis=0))
    counts, n = is_class.sum(axis=0), len(y)
    skill = auc = None
    if (is_mixed := (counts > 0) & (counts < n)).any():
        units = None if groups is None else check_groups(groups, n)
        skill = Skill.of(losses, guesses, units)
        wins = (
            np.sum(rankdata(probabilities, axis=0) * is_class, axis=0) - counts * (counts + 1) / 2
        )
        auc = float(np.mean(wins[is_mixed] / (counts * (n - counts))[is_mixed]))
    return {
        "log_loss": float(losses.mean()),
        "baseline_log_loss": float(guesses.mean()),
        "log_loss_skill": skill and skill.score,
        "log_loss_skill_interval": skill and skill.interval,
        "auc": auc,
    }


def _wilson(hits: np.ndarray, units: np.ndarray | None) -> list[float]:
    """The interval for a share, at the effective size of Korn and Graubard (1998)."""
    n, share, z = float(len(hits)), hits.mean(), ndtri(0.975)
    if units is not None:
        sums = np.bincount(units, hits - share)
        variance = sums.var(ddof=1) * len(sums) / n**2
        n = min(n, share * (1 - share) / variance) if 0 < share < 1 and variance else len(sums)
        z = stdtrit(len(sums) - 1, 0.975)
    centre, half = share * n + z**2 / 2, z * np.sqrt(n * share * (1 - share) + z**2 / 4)
    return [float((centre - half) / (n + z**2)), float((centre + half) / (n + z**2))]
