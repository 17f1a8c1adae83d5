"""Whether a fit found anything, and how it stands beside a guess and the baselines."""

import numpy as np

from lowfold.cli.commands.reduce.scoring import criterion
from lowfold.cli.inputs import Summary
from lowfold.cli.phrases import in_prose
from lowfold.model_selection import beats_baseline

_SIDES = (
    "worse than",
    "perhaps worse than",
    "about as well as",
    "perhaps better than",
    "better than",
)
# An unsure gain is not worth a "perhaps" below this: in concordance, or as a share of the loss.
_SMALL_CONCORDANCE, _SMALL_SHARE = 0.02, 0.1
_FLAWLESS_R2 = 0.9999
# The ten events for each parameter that studies of Cox's model call for.
_FEWEST_EVENTS = 10
_LINEAR = {"continuous": "linear", "classes": "logistic", "survival": "Cox"}


def baseline_name(key: str, summary: Summary) -> str:
    """What a baseline is called in a sentence."""
    return f"{_LINEAR[summary['task']]} regression" if key == "linear" else "gradient boosting"


def beats_guessing(summary: Summary) -> bool:
    """Whether the held-out score, without any slips, is clearly above a guess or the adjusters."""
    if has_few_events(summary):
        return False
    if adjustment := summary["adjustment"]:
        return bool(adjustment["gain"]["interval"][0] > 0)
    score, slips = summary["held_out"], summary["slips"]
    if slips:
        score = score | {"interval": slips["interval_without"]}
    return beats_baseline(score, score.get("tasks_alone"))


def has_few_events(summary: Summary) -> bool:
    """Whether a concordance rests on too few events for its interval to hold."""
    return bool(summary["event"] and summary["events"] < _FEWEST_EVENTS)


def adjusters(summary: Summary) -> str:
    """Name the columns that were adjusted for."""
    return in_prose(summary["adjustment"]["columns"])


def title(summary: Summary) -> str:
    """Name the result of a fit that found no relationship."""
    beyond = f" beyond {adjusters(summary)}" if summary["adjustment"] else ""
    if (names := _successful_baselines(summary)) and beats_guessing(summary):
        return f"Relationship{beyond} unconfirmed by this method, but {names[0]} finds one"
    if names:
        return f"This method finds no relationship{beyond}, but {names[0]} does"
    is_series = "pvalue" in summary["held_out"]
    if (beats_guessing(summary) and not is_series) or _only_the_test_finds(summary):
        return f"Relationship{beyond} unconfirmed"
    return f"No relationship found{beyond}"


def absence(summary: Summary) -> list[str]:
    """Explain that result."""
    target, columns, rival = summary["target"], "these columns", "a guess"
    if summary["adjustment"]:
        rival = f"{adjusters(summary)} alone"
        columns = f"the columns other than {adjusters(summary)}"
    line = f"{target} appears unrelated to {columns}, though more rows might show a weak link."
    if names := _successful_baselines(summary):
        line = (
            f"{target} is related to {columns}, since {names[0]} predicts it better than {rival}."
        )
    elif _only_the_test_finds(summary):
        line = (
            "The method's own test finds one, yet held-out rows are not clearly predicted better "
            f"than by {rival}. More rows would settle it."
        )
    elif "pvalue" in summary["held_out"]:
        line = f"Whatever {target} shares with {columns} cannot be told apart from a drift in time."
    elif beats_guessing(summary):
        line = (
            "The method's own test finds none, yet held-out rows are predicted better than by "
            f"{rival}. More rows would settle it."
        )
    lines = [line, "The directions and importances in the files may be mere noise."]
    if summary["method"] not in ("additive", "gradient", "multi-task"):
        lines.append("This method can miss a relationship that the default one finds.")
    return lines


def against_baselines(summary: Summary) -> list[str]:
    """Say which baselines predict better or worse on the same folds, by a paired comparison."""
    if has_few_events(summary):
        return []
    names: dict[str, str] = {}
    sides: dict[str, list[str]] = {side: [] for side in _SIDES}
    for key, entry in summary["baselines"].items():
        limits = {"rows": entry["max_rows"], "columns": entry["max_columns"]}
        seen = " and ".join(f"{count:,} {noun}" for noun, count in limits.items() if count)
        value = " ".join(criterion(entry)) + (f", from only {seen}" if seen else "")
        names[key] = f"{baseline_name(key, summary)} ({value})"
        sides[_side(summary["held_out"], entry)].append(names[key])
    is_blank = not (summary["structure_found"] or summary["adjustment"] or beats_guessing(summary))
    if is_blank and not any(map(beats_baseline, summary["baselines"].values())):
        return [
            f"On the same folds, a guess is not clearly beaten by {' or '.join(names.values())}."
        ]
    clauses = (f"{side} {' and '.join(names)}" for side, names in sides.items() if names)
    return [f"On the same folds it predicts {', and '.join(clauses)}."]


def over_adjusters(summary: Summary) -> list[str]:
    """Give the held-out gain over any adjusters alone."""
    if not (adjustment := summary["adjustment"]):
        return []
    gain, (name, value) = adjustment["gain"], criterion(adjustment["alone"])
    low, high = gain["interval"]
    loss = "squared error" if summary["task"] == "continuous" else name
    effect = (
        f"change its {loss} by {-gain['score']:+.1%} (95% interval {-high:+.1%} to {-low:+.1%})"
    )
    if low > 0:
        effect = f"take {gain['score']:.1%} off its {loss} (95% interval {low:.1%} to {high:.1%})"
    if summary["task"] == "survival":
        effect = f"add {gain['score']:.3f} (95% interval {low:.3f} to {high:.3f})"
    alone = f"A model of {adjusters(summary)} alone has a held-out {name} of {value}"
    return [f"{alone}. The other columns {effect}."]


def cautions(summary: Summary) -> list[str]:
    """What must be known before any finding is believed."""
    lines = []
    if has_few_events(summary):
        lines.append(f"With only {summary['events']} events, no score or interval can be trusted.")
    elif summary["structure_found"] and not beats_guessing(summary):
        lines.append("It is not clear that the model predicts better than a guess.")
    if not summary["converged"]:
        lines.append("The fit stopped before it had converged, so treat it as provisional.")
    return lines


def _side(own: Summary, entry: Summary) -> str:
    gain, (low, high) = entry["gain"]["score"], entry["gain"]["interval"]
    small = _SMALL_CONCORDANCE if own["metric"] == "concordance" else _SMALL_SHARE
    steps = 2 if low > 0 or high < 0 else int(abs(gain) > small)
    if own["metric"] == "r2" and min(own["score"], entry["score"]) > _FLAWLESS_R2:
        steps = 0
    return _SIDES[2 + steps * int(np.sign(gain))]


def _only_the_test_finds(summary: Summary) -> bool:
    return bool(summary["adjustment"] and summary["adjustment"]["test_found"])


def _successful_baselines(summary: Summary) -> list[str]:
    """Those that beat the model, and a guess or the adjusters by three standard errors.

    That allows for trying two, and for the variation of their fits. In a series even a drift could
    do as much.
    """
    score = summary["held_out"]

    def succeeds(entry: Summary) -> bool:
        floor, value, low = (
            score.get("tasks_alone", entry["baseline"]),
            entry["score"],
            entry["interval"][0],
        )
        if gain := entry.get("over_adjusters"):
            floor, value, low = 0, gain["score"], gain["interval"][0]
        elif entry.get("auc") is not None:
            floor, value, low = 0, entry["log_loss_skill"], entry["log_loss_skill_interval"][0]
        return entry["gain"]["interval"][1] < 0 and value - 1.5 * (value - low) > floor

    if "pvalue" in score or has_few_events(summary):
        return []
    return [
        baseline_name(key, summary)
        for key, entry in summary["baselines"].items()
        if succeeds(entry)
    ]
