"""Score predictions of any kind of target, and put the scores in words."""

from typing import Any

import numpy as np

from lowfold.cli.inputs import Summary
from lowfold.model_selection import (
    concordance_score,
    prediction_score,
    probability_score,
    skill_over,
)
from lowfold.report import number


def score_of(
    task: str, y: Any, predicted: Any, groups: Any, probabilities: Any = None, classes: Any = None
) -> Summary:
    """The scores that suit the `task`. The `probabilities` are those of `classes`, or of y's."""
    if task == "survival":
        return concordance_score(y, predicted, groups)
    score = prediction_score(y, predicted, classes=task == "classes", groups=groups)
    if task == "continuous":
        errors = y - predicted
        score |= {"rmse": np.sqrt(np.mean(errors**2.0)), "mae": np.abs(errors).mean()}
        score["baseline_rmse"] = np.std(y)
    if probabilities is not None:
        labels = np.unique(y) if classes is None else classes
        score |= probability_score(y, probabilities, labels, groups)
    return score


def gain_over(task: str, y: Any, ours: Any, theirs: Any, groups: Any) -> Summary:
    """The share of a rival's loss that is spared or, for survival, the gain in concordance."""
    if task != "survival":
        return skill_over(y, ours, theirs, classes=task == "classes", groups=groups)
    gain = concordance_score(y, ours, groups, against=theirs)
    return {"score": gain["score"], "interval": gain["interval"]}


def score_text(score: Summary) -> str:
    """Name a score and give its value."""
    if score["metric"] == "r2":
        return f"R²: {score['score']:z.3f}"
    if score["metric"] == "concordance":
        return f"concordance: {score['score']:.3f}"
    accuracy = f"accuracy: {score['score']:.1%} (the commonest class is {score['baseline']:.1%})"
    if score.get("auc") is None:
        return f"{accuracy}, {score['balanced']:.1%} averaged over classes"
    return (
        f"AUC: {score['auc']:.3f}, log loss: {score['log_loss']:.3f} (a guess has "
        f"{score['baseline_log_loss']:.3f}), {accuracy}"
    )


def interval_text(score: Summary) -> str:
    """Give a score's interval, and what to compare it with."""
    low, high = (figure(score, end) for end in score["interval"])
    if score["metric"] == "r2":
        return (
            f"A rough 95% interval for R² is {low} to {high}. Perfect predictions score 1, and "
            "always guessing the mean scores 0."
        )
    if score["metric"] == "concordance":
        return (
            f"A rough 95% interval for the concordance is {low} to {high}. It is the share of "
            "pairs in which the higher risk has the event first, so a guess scores 0.5."
        )
    if score.get("auc") is not None:
        low, high = score["log_loss_skill_interval"]
        return (
            f"The probabilities take {score['log_loss_skill']:.1%} off the log loss of always "
            f"guessing the classes' shares, with a rough 95% interval of {low:.1%} to {high:.1%}."
        )
    return (
        f"A rough 95% interval for the accuracy is {low} to {high}. Always guessing the commonest "
        f"class scores {score['baseline']:.1%}."
    )


def figure(score: Summary, value: float) -> str:
    """Write a value of a score's metric."""
    return f"{abs(value):.1%}" if score["metric"] == "accuracy" else f"{value:z.3f}"


def criterion(score: Summary) -> tuple[str, str]:
    """The name and the value of the measure by which models are compared."""
    if score["metric"] == "r2":
        return "error", amount(score["rmse"])
    if score.get("auc") is not None:
        return "log loss", f"{score['log_loss']:.3f}"
    return score["metric"], figure(score, score["score"])


def amount(value: float, scale: float | None = None, digits: int = 3) -> str:
    """Write a number to the precision at which `scale`, by default itself, has so many digits."""
    scale = abs(value if scale is None else scale)
    places = digits - 1 - int(np.floor(np.log10(scale))) if 0 < scale < np.inf else 0
    if places > 6 or abs(value) >= 1e12:
        extra = int(np.clip(np.log10(max(abs(value) / scale, 1)), 0, 12))
        return number(value, digits + extra)
    return f"{round(value, places) + 0.0:,.{max(places, 0)}f}".replace("-", "−")
