"""The first screen of the report of ``lowfold reduce``: the finding, in sentences."""

from lowfold.cli import dependence
from lowfold.cli.commands.reduce import drivers, suspects, verdict
from lowfold.cli.commands.reduce.scoring import amount, figure
from lowfold.cli.inputs import Summary
from lowfold.cli.phrases import in_prose

_HEADLINE_VARIABLES = 3


def headline(summary: Summary) -> str:
    """State the result in one line."""
    target = summary["target"]
    if summary["event"]:
        target = f"the event ({summary['event']})"
    if names := summary["giveaways"]:
        return f"{names[0]} alone all but gives {target} away, so check it first"
    if not summary["structure_found"]:
        return verdict.title(summary)
    if not verdict.beats_guessing(summary):
        return f"These columns seem related to {target}, but too weakly to predict it"
    sure = drivers.sure_effects(summary)[:_HEADLINE_VARIABLES]
    if not sure or sure[0]["variable"] != next(iter(summary["importances"])):
        return f"These columns predict {target}, but which of them matter most is unsure"
    names = [each["variable"] + " (with its near-copies)" * bool(each["copies"]) for each in sure]
    beyond = f", beyond {verdict.adjusters(summary)}" if summary["adjustment"] else ""
    verb = "do" if names[1:] else "does"
    return f"{in_prose(names)} {verb} most to predict {target}{beyond}"


def lead(summary: Summary) -> list[str]:
    """Say what drives the target, how well it is predicted, and anything that casts doubt on it."""
    found = drivers.describe(summary) if summary["structure_found"] else verdict.absence(summary)
    scores = [_performance(summary), *verdict.against_baselines(summary)]
    return [
        *suspects.describe(summary),
        *found,
        *verdict.over_adjusters(summary),
        " ".join(scores),
        *verdict.cautions(summary),
        *dependence.describe(summary["dependence"]),
    ]


def _performance(summary: Summary) -> str:
    score, start = summary["held_out"], "On rows that it had not seen, the model"
    low, high = (figure(score, end) for end in score["interval"])
    value, interval = figure(score, score["score"]), f"95% interval {low} to {high}"
    if score["metric"] == "r2":
        return (
            f"{start} misses {summary['target']} by {amount(score['rmse'])} (root mean square), "
            f"where guessing the mean misses by {amount(score['baseline_rmse'])} "
            f"(R² {value}, {interval})."
        )
    if score["metric"] == "concordance":
        return f"{start} has a concordance of {value} ({interval}; a guess has 0.5)."
    commonest = f"where the commonest class is {score['baseline']:.1%}"
    if score.get("auc") is None:
        return f"{start} is right for {value} ({interval}), {commonest}."
    return (
        f"{start} has an AUC of {score['auc']:.3f} (a guess has 0.5) and a log loss of "
        f"{score['log_loss']:.3f} (a guess has {score['baseline_log_loss']:.3f}). "
        f"It is right for {value}, {commonest}."
    )
