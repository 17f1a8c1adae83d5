"""Say which way each leading variable acts, and by how much in the user's units."""

from typing import Any

import numpy as np

from lowfold.cli.commands.reduce.scoring import amount
from lowfold.cli.inputs import Summary
from lowfold.cli.phrases import in_prose
from lowfold.messages import listing

# The first screen describes this many variables, of those with this share of the greatest change.
_DESCRIBED, _LEAST_CHANGE = 4, 0.1
_TURNS = {"peaks": ("rises", "falls"), "dips": ("falls", "rises")}


def sure_effects(summary: Summary) -> list[Summary]:
    """The effects of the columns that pass their test, if there was one, and whose sign is sure.

    Without an interval, a column must stay among the leading ones in each fold.
    """
    effects = [effect for effect in summary["effects"] if effect["shape"] != "flat"]
    largest = max((abs(effect["change"]) for effect in effects), default=0)

    def is_sure(effect: Summary) -> bool:
        if _gap_matters(effect):
            return _stays_ranked(effect, summary)
        # A hazard ratio is printed with its interval, which must bear the sentence out.
        if effect["agreement"] == 1 and passes(effect, summary) and not summary["event"]:
            return True
        if effect["interval"] is not None:
            return bool(np.prod(np.sign(effect["interval"])) > 0)
        return abs(effect["change"]) >= _LEAST_CHANGE * largest and _stays_ranked(effect, summary)

    return [
        effect for effect in effects if passes(effect, summary) is not False and is_sure(effect)
    ]


def passes(effect: Summary, summary: Summary) -> bool | None:
    """Whether a variable is among the discoveries. None if there were no tests."""
    found = summary["discoveries"]
    return None if found is None else any(effect["variable"] in names for names in found)


def describe(summary: Summary) -> list[str]:
    """A list of the surest leading variables' effects, and what to make of it."""
    sure, lines, notes = sure_effects(summary), [], []
    described = [effect["variable"] for effect in sure[:_DESCRIBED]]
    if sure:
        lines = [f"{_quantity(summary, sure)}, with the other columns held as they are:"]
        lines += [f"  {_sentence(effect, summary)}" for effect in sure[:_DESCRIBED]]
    told = {name for each in sure[:_DESCRIBED] for name in [each["variable"], *each["copies"]]}
    others = [names[0] for names in summary["discoveries"] or [] if told.isdisjoint(names)]
    if others:
        notes.append(
            f"{'Also shown' if sure else 'Shown'} to matter, at a false discovery rate of 10%: "
            f"{listing(others)}."
        )
    rest = [
        e for e in summary["effects"] if e["variable"] not in described and not passes(e, summary)
    ]
    if rest:
        notes.append(f"Used, but less surely: {listing(each['variable'] for each in rest)}.")
    if sure and summary["discoveries"] is None:
        notes.append("No column was tested, so a weak one may be there by chance.")
    if any(effect["shape"] != "labels" for effect in sure[:_DESCRIBED]):
        notes.insert(0, "Each range runs from a typically low value to a typically high one.")
    if sure or others:
        notes.append("These are associations, which need not be causes.")
    return [*lines, " ".join(notes)] if notes else lines


def in_brief(effect: Summary, summary: Summary) -> str:
    """Which way a variable acts, in a few words for the console."""
    if effect not in sure_effects(summary):
        return "unconfirmed" if passes(effect, summary) is False else "direction unsure"
    shape, values = effect["shape"], _values(effect["values"])
    subjects = {"continuous": "the prediction", "survival": "the hazard"}
    subject = subjects.get(summary["task"], f"the chance of {effect['outcome']}")
    if _gap_matters(effect):
        way = "higher" if effect["missing"] > effect["predictions"][0] else "lower"
        return f"{subject} is {way} where it is missing"
    if shape in ("rises", "falls"):
        return f"{subject} {shape} with it"
    if shape in ("peaks", "dips"):
        return f"{subject} {shape} near {values[1]}"
    if shape == "labels":
        return f"{subject} is highest for {values[1]}, lowest for {values[0]}"
    return "its effect depends on the others" if shape == "mixed" else f"{subject} goes up and down"


def _stays_ranked(effect: Summary, summary: Summary) -> bool:
    ranks = summary["fold_ranks"]
    return bool(np.all(np.array(ranks[effect["variable"]], float) <= len(ranks)))


def _gap_matters(effect: Summary) -> bool:
    """Whether being missing moves the prediction far further than the column's own values do."""
    gap = effect["missing"]
    return gap is not None and abs(gap - np.mean(effect["predictions"])) > 2 * abs(effect["change"])


def _quantity(summary: Summary, effects: list[Summary]) -> str:
    target = summary["target"]
    if summary["task"] == "continuous":
        return f"The predicted {target}"
    if summary["task"] == "survival":
        return "The hazard"
    if len(summary["classes"]) == 2:
        return f"The chance that {target} is {effects[0]['outcome']}"
    return f"The chance of each {target}"


def _sentence(effect: Summary, summary: Summary) -> str:
    name, shape, values = effect["variable"], effect["shape"], _values(effect["values"])
    if copies := effect["copies"]:
        name += f" (together with {in_prose(copies, 2)}, from which it can hardly be told)"
    start = f"As {name} goes from {values[0]} to {values[-1]}"
    if shape == "labels":
        start = f"By {name}"
    is_many = summary["task"] == "classes" and len(summary["classes"]) > 2
    subject = f"that of {effect['outcome']}" if is_many else "it"
    if _gap_matters(effect):
        gap, rest = effect["missing"], float(np.mean(effect["predictions"]))
        if summary["event"]:
            return f"Where {name} is missing, it is about {_ratio(gap - rest)} times as high."
        levels = [_level(height, {"change": gap - rest}, summary) for height in (gap, rest)]
        return f"Where {name} is missing, {subject} is {levels[0]}, against about {levels[1]}."
    text = _ratios(effect, values) if summary["event"] else _levels(effect, summary, values)
    if effect["missing"] is not None and summary["event"]:
        ratio = _ratio(effect["missing"] - effect["predictions"][0])
        text += f". Where that is missing, the ratio is {ratio}"
    elif effect["missing"] is not None:
        text += f". Where that is missing, it is {_level(effect['missing'], effect, summary)}"
    return f"{start}, {subject} {text}."


def _levels(effect: Summary, summary: Summary, values: list[str]) -> str:
    shape, heights = effect["shape"], effect["predictions"]
    levels = [_level(height, effect, summary) for height in heights]
    if shape == "mixed":
        size = _level(effect["change"], effect, summary).replace("%", " points")
        return f"moves either way, typically by {size}, depending on the other columns"
    if shape == "labels":
        return f"is highest for {values[1]} ({levels[1]}) and lowest for {values[0]} ({levels[0]})"
    if shape == "waves":
        low, high = (f"{levels[k]} (at {values[k]})" for k in np.argsort(heights)[[0, -1]])
        return f"goes up and down, between {low} and {high}"
    if shape in _TURNS:
        first, then = _TURNS[shape]
        return (
            f"{first} from {levels[0]} to {levels[1]} near {values[1]}, then {then} to {levels[2]}"
        )
    return f"{shape} from {levels[0]} to {levels[1]}"


def _ratios(effect: Summary, values: list[str]) -> str:
    """Hazard ratios, since the predictions are log hazards."""
    shape, logs = effect["shape"], effect["predictions"]
    if shape == "mixed":
        size = _ratio(effect["change"])
        return f"moves either way, typically {size}-fold, depending on the other columns"
    if shape == "waves":
        low, high = values[np.argmin(logs)], values[np.argmax(logs)]
        return f"goes up and down (hazard ratio {_ratio(np.ptp(logs))} at {high}, against {low})"
    if shape in _TURNS:
        (first, then), (turn, end) = _TURNS[shape], (_ratio(log - logs[0]) for log in logs[1:])
        return f"{first} to {turn} times its level near {values[1]}, then {then} to {end} times"
    low, high = map(_ratio, effect["interval"])
    ratio = f"(hazard ratio {_ratio(effect['change'])}, 95% interval {low} to {high})"
    if shape == "labels":
        return f"is highest for {values[1]} and lowest for {values[0]} {ratio}"
    return f"{shape} {ratio}"


def _ratio(log: float) -> str:
    return amount(np.exp(log), digits=2 + int(0 <= log < np.log(2)))


def _level(height: float, effect: Summary, summary: Summary) -> str:
    change = abs(effect["change"])
    return _percent(height, change) if summary["task"] == "classes" else amount(height, change, 2)


def _percent(share: float, change: float) -> str:
    places = 0 if change >= 0.1 and 0.01 <= share <= 0.99 else 1 if change >= 0.01 else 2
    text = f"{share:.{places}%}"
    if not 0 < float(text[:-1]) < 100:
        return f"under {10.0**-places:g}%" if share < 0.5 else f"over {100 - 10.0**-places:g}%"
    return text


def _values(values: list[Any]) -> list[str]:
    """A column's cells, with digits enough to tell them apart."""
    numbers = [value for value in values if isinstance(value, int | float)]
    gap = min(np.abs(np.diff(numbers))) if len(numbers) > 1 else None

    def written(value: Any) -> str:
        if not isinstance(value, int | float):
            return "missing" if value is None else str(value)
        if value % 1 == 0 and abs(value) < 1e4:  # perhaps a year, which takes no comma
            return f"{value + 0.0:.0f}".replace("-", "−")
        text = amount(value, min(gap or np.inf, abs(value)), 2 + (gap is None or gap < 1e4))
        return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text

    return list(map(written, values))
