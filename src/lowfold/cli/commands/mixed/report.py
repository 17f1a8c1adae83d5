"""The report of ``lowfold mixed``: its opening sentences, and its sections."""

import math
import re
from typing import Any

import pandas as pd

from lowfold.cli.commands.mixed import words
from lowfold.cli.inputs import Summary
from lowfold.cli.outcome import Chart
from lowfold.cli.phrases import in_prose
from lowfold.cli.wording import p_value
from lowfold.messages import listing
from lowfold.plot import estimate_intervals
from lowfold.report import Excerpt, Section, number
from lowfold.variational import MixedModel, formula_columns

LEADING_TERMS = 5
MAX_DRAWN_TERMS = 20
MAX_GROUP_FIGURES = 3


def headline(summary: Summary) -> str:
    """State the result in one line."""
    subject, clear = _subject(summary), _clear(summary)
    if not summary["converged"]:
        return "The fit did not converge, so nothing was established"
    if not words.slopes(summary):
        return f"How {subject} varies among {words.groups(summary)}"
    if not clear:
        return f"No term has a clear effect on {subject}"
    alone = [row for row in clear if _has_one_direction(row, summary)]
    clauses = [
        f"{side} with {in_prose(names)}"
        for side, sign in (("higher", 1), ("lower", -1))
        if (names := [_cause(row["term"]) for row in alone if sign * row["estimate"] > 0])
    ]
    others = dict.fromkeys(
        " × ".join(map(_column, _factors(row))) for row in clear if row not in alone
    )
    clauses += [f"related to {in_prose(others)}"] * bool(others)
    opening = subject if subject == _response(summary) else subject.replace("the", "The", 1)
    return f"{opening} is {', and '.join(clauses)}"


def lead(summary: Summary) -> list[str]:
    """Say which way the clear terms act and by how much, after anything that puts it in doubt."""
    lines, clear = words.doubts(summary), _clear(summary)
    unclear = [row for row in words.slopes(summary) if not words.is_clear(row)]
    if clear:
        lines.append("With the other terms and the group held equal:")
    lines += [f"  {_effect(row, summary)}" for row in clear[:LEADING_TERMS]]
    if len(clear) > LEADING_TERMS:
        lines.append(f"  and {len(clear) - LEADING_TERMS:,} more, in coefficients.csv")
    if unclear:
        lines.append("These could have no effect, or one as large as their intervals allow:")
    lines += [f"  {_effect(row, summary)}" for row in unclear[: max(1, LEADING_TERMS - len(clear))]]
    if rest := [row["term"] for row in unclear[max(1, LEADING_TERMS - len(clear)) :]]:
        lines.append(f"  and likewise {listing(rest, 5)}")
    if any(_is_part_of_curve(row, summary) for row in clear[:LEADING_TERMS]):
        lines.append("Terms made from one column act together, so none alone gives its effect.")
    scale = words.SCALES.get(summary["family"])
    for row in summary["random_effects"]:
        if row["parameter"] == "sd(Intercept)":
            lines.append(
                f"From one {row['grouping']} to another, "
                f"{f'the log {scale}' if scale else _subject(summary)} varies with a standard "
                f"deviation of {number(row['estimate'])} (95% interval {_range(row)})."
            )
    return lines or [words.fitted(summary)]


def sections(model: MixedModel, summary: Summary) -> list[Section]:
    """The coefficients, then the groups, then how far they can be trusted."""
    scale = words.SCALES.get(summary["family"])
    units = f"on the scale of the log {scale}" if scale else "in their own units"
    rows = [row | {"term": _in_words(row)} for row in summary["coefficients"]]
    pvalues = ["" if math.isnan(row["pvalue"]) else p_value(row["pvalue"]) for row in rows]
    fixed = _table(rows, ["term"]).assign(p=[re.sub("^p (= )?| ", "", p) for p in pvalues])
    # The intercept is in other units, and would squeeze the rest against zero.
    slopes = words.slopes(summary)
    caption = f"Coefficients with 95% intervals, {units}. Grey ones could be zero."
    charts = [Chart(_intervals_figure(slopes), caption, name="coefficients")] if slopes else []
    effects = [
        Chart(
            model.plot_group_effects(name),
            f"How each {name} differs from the average, with 95% intervals.",
            name=f"groups-{place}",
        )
        for place, name in enumerate(list(model.group_effects_)[:MAX_GROUP_FIGURES], start=1)
    ]
    random = _table(summary["random_effects"], ["grouping", "parameter"])
    return [
        Section(
            "The terms",
            [*charts, Excerpt(fixed, f"Coefficients, {units}."), *words.reading_terms(summary)],
        ),
        Section(
            "How the groups differ",
            [*effects, Excerpt(random, "Standard deviations (sd) and correlations.")],
        ),
        Section("How sure it is", words.cautions(summary)),
    ]


def _intervals_figure(slopes: list[Summary]) -> Any:
    from matplotlib.figure import Figure

    table = pd.DataFrame(slopes, [_in_words(row).replace(" ×", "\n×") for row in slopes])
    height = 0.8 + 0.38 * min(len(table), MAX_DRAWN_TERMS)
    ax = Figure(figsize=(5.3, height), layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return estimate_intervals(table, ax)


def _in_words(row: Summary) -> str:
    return " × ".join(_cause(part) if "[T." in part else part for part in _factors(row))


def _table(rows: list[Summary], keys: list[str]) -> pd.DataFrame:
    intervals = ["" if math.isnan(row["estimate"]) else _range(row) for row in rows]
    return pd.DataFrame(rows, columns=[*keys, "estimate"]).assign(**{"95% interval": intervals})


def _range(row: Summary) -> str:
    return f"{number(row['lower'])} to {number(row['upper'])}"


def _clear(summary: Summary) -> list[Summary]:
    return sorted(filter(words.is_clear, words.slopes(summary)), key=lambda row: row["pvalue"])


def _response(summary: Summary) -> str:
    """What the terms act on. Their effects on log(y) are not those on y."""
    if summary["family"] in ("gaussian", "poisson"):
        return summary["formula"].split("~")[0].strip().replace("`", "")
    return summary["response"][0] + (f" = {summary['outcomes'][1]}" if summary["outcomes"] else "")


def _subject(summary: Summary) -> str:
    return "the chance of " * (words.SCALES.get(summary["family"]) == "odds") + _response(summary)


def _factors(row: Summary) -> list[str]:
    """The parts of an interaction. A colon within a label's brackets divides nothing."""
    return re.split(r":(?![^\[]*\])", row["term"])


def _column(factor: str) -> str:
    return re.sub(r"\[.*\]$", "", factor)


def _partners(row: Summary, summary: Summary) -> list[str]:
    """The columns with which a term interacts."""
    own, found = set(map(_column, _factors(row))), []
    for other in summary["coefficients"]:
        is_interaction = ":" in other["term"] and not math.isnan(other["estimate"])
        if is_interaction and own < set(columns := list(map(_column, _factors(other)))):
            found += [name for name in columns if name not in own]
    return list(dict.fromkeys(found))


def _has_one_direction(row: Summary, summary: Summary) -> bool:
    return not (
        len(_factors(row)) > 1 or _partners(row, summary) or _is_part_of_curve(row, summary)
    )


def _is_part_of_curve(row: Summary, summary: Summary) -> bool:
    """Say whether a term shares its column with others, as in a polynomial or a spline."""
    term = row["term"]
    if len(_factors(row)) > 1 or term.endswith("]"):
        return len(_factors(row)) == 1 and "[T." not in term
    others = [other["term"] for other in words.slopes(summary) if len(_factors(other)) == 1]
    names = [n for n in formula_columns(summary["formula"]).predictors if _mentions(term, n)]
    return any(_mentions(other, name) for other in others if other != term for name in names)


def _mentions(term: str, name: str) -> bool:
    # A bare name such as "dose per kg" holds no other column, whatever words it has.
    inside = "(" in term and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", _column(term))
    return term == name or bool(inside)


def _cause(factor: str) -> str:
    if label := re.fullmatch(r"(.*?)\[T\.(.*)\]", factor):
        return f"{label[1]} = {label[2]}"
    return factor if factor.endswith("]") else f"higher {factor}"


def _effect(row: Summary, summary: Summary) -> str:
    """One term in a sentence, as a difference or as a ratio."""
    scale, firsts = words.SCALES.get(summary["family"]), summary["baselines"]

    def step(factor: str) -> str:
        if "[T." in factor:
            return f"{_cause(factor)} rather than {firsts.get(_column(factor), 'the first label')}"
        return f"the term {factor}" if factor.endswith("]") else f"one more unit of {factor}"

    first, *others = _factors(row)
    target = f"the {scale} of {_response(summary)}" if scale else _response(summary)
    if others:
        target = f"the effect of {' with '.join(map(step, others))} on {target}"
    if scale:
        row = row | {key: words.ratio(row[key]) for key in ("estimate", "lower", "upper")}
        change = f"multiplies {target} by {_ratio(row['estimate'])}"
        interval = f"{_ratio(row['lower'])} to {_ratio(row['upper'])}"
    else:
        change, interval = f"changes {target} by {number(row['estimate'], sign=True)}", _range(row)
    held = [
        f"{name} is {firsts.get(name, 'zero or its first label' if '(' in name else 'zero')}"
        for name in _partners(row, summary)
    ]
    where = f"Where {' and '.join(held)}, " if held else "Having " * ("[T." in first)
    sentence = f"{where}{step(first)} {change} (95% interval {interval}; {p_value(row['pvalue'])})."
    return sentence[0].upper() + sentence[1:]


def _ratio(value: float) -> str:
    """Keep two digits of a ratio's distance from one, which is all that a small unit moves it."""
    gap = abs(value - 1)
    return f"{value:.{1 - math.floor(math.log10(gap))}f}" if 0 < gap < 0.1 else number(value)
