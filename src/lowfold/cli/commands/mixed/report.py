"""The sections of the report of ``lowfold mixed``."""

import math
import re
from typing import Any

import pandas as pd

from lowfold.cli.commands.mixed import words
from lowfold.cli.commands.mixed.effects import Effects
from lowfold.cli.commands.mixed.means import LIMITS, ORIGINALS, RATIOS, Means
from lowfold.cli.commands.mixed.scales import Scale
from lowfold.cli.inputs import Summary
from lowfold.cli.outcome import Chart
from lowfold.cli.wording import p_value
from lowfold.messages import listing
from lowfold.plot import estimate_intervals
from lowfold.report import Excerpt, Section
from lowfold.variational import MixedModel

MAX_DRAWN_TERMS = 20
MAX_GROUP_FIGURES = 3
MAX_SHOWN_PREDICTORS = 6
ADJUSTED = {
    "none": "",
    "tukey": " Intervals and p-values are adjusted for all pairs, by Tukey's method.",
    "sidak": " With so many levels, each is compared with the first, under Šidák's adjustment.",
}


def sections(model: MixedModel, summary: Summary, effects: Effects, check: Any) -> list[Section]:
    """The tests and the means, then the coefficients and the groups, then the checks."""
    scale = effects.scale
    return [
        Section("A test of each term", _tests(summary, effects)),
        Section("Marginal means", _all_means(summary, effects)),
        Section("The coefficients", _coefficients(summary, scale)),
        Section("How the groups differ", _groups(model, summary, scale)),
        Section("The residuals", _residuals(summary, check)),
        Section("How sure it is", [words.assumptions(summary), *words.cautions(summary)]),
    ]


def _tests(summary: Summary, effects: Effects) -> list[Any]:
    if not (rows := summary["term_tests"]):
        return []
    names = {"statistic": "F", "numerator_df": "df", "df": "denominator df"}
    table = pd.DataFrame(rows, columns=["term", *names]).rename(columns=names)
    caption = (
        "Each term is tested given all those that do not contain it (type II), with "
        "Satterthwaite's degrees of freedom."
    )
    if any(term.holds_intercept for term in effects.terms):
        caption += " With no intercept, the first factor's test is of whether its means are zero."
    return [Excerpt(table.assign(p=_pvalues(rows)), caption)]


def _all_means(summary: Summary, effects: Effects) -> list[Any]:
    if not (means := list(effects.means.values())):
        return []
    group = ", in a group whose effects are zero" * bool(summary["groups"])
    blocks: list[Any] = [
        "Each mean is averaged equally over the levels of the other factors, with the other "
        f"numbers at their means{group}."
    ]
    for own in means[:MAX_SHOWN_PREDICTORS]:
        blocks += [*filter(None, [own.note]), *_means(own, effects.scale)]
    if rest := [own.column for own in means[MAX_SHOWN_PREDICTORS:]]:
        blocks.append(f"Those of {listing(rest)} are in marginal_means.csv and contrasts.csv.")
    return blocks


def _means(means: Means, scale: Scale) -> list[Excerpt]:
    def table(rows: list[Summary], keys: list[str], values: list[str], name: str) -> pd.DataFrame:
        rows = [row | dict(zip(LIMITS, (row[key] for key in values), strict=True)) for row in rows]
        names = {"by": "where", "estimate": name}
        return _table(rows, ["by"] * bool(means.by) + keys).rename(columns=names)

    tables, within = [], f", within {listing(means.by)}" * bool(means.by)
    if means.estimated:
        values = ORIGINALS if scale.has_original else LIMITS
        caption = f"T{scale.typical[1:]} by {means.column}{within}."
        tables.append(Excerpt(table(means.rows, ["level"], values, "estimate"), caption))
    if rows := means.contrasts:
        values, name = (RATIOS, "ratio") if scale.ratio_of else (LIMITS, "difference")
        shown = table(rows, ["level", "against"], values, name).assign(p=_pvalues(rows))
        adjusted = max((ADJUSTED[row["adjustment"]] for row in rows), key=len)
        caption = f"The {name} of {scale.target} between levels of {means.column}{within}."
        tables.append(Excerpt(shown, caption + adjusted))
    return tables


def _coefficients(summary: Summary, scale: Scale) -> list[Any]:
    units, terms = f"on the scale of {scale.linear}", summary["coefficients"]
    rows = [row | {"term": _in_words(row["term"])} for row in terms]
    # The intercept is in other units, and would squeeze the rest against zero.
    slopes = [row for row in rows if row["term"] != "Intercept" and not math.isnan(row["estimate"])]
    caption = f"Coefficients with 95% intervals, {units}. Grey ones could be zero."
    blocks: list[Any] = []
    if slopes:
        blocks.append(Chart(_intervals_figure(slopes), caption, name="coefficients"))
    table = _table(rows, ["term"]).assign(p=_pvalues(rows))
    blocks.append(Excerpt(table, f"Coefficients, {units}."))
    if any("[T." in row["term"] for row in terms):
        firsts = listing(f"{label} for {name}" for name, label in summary["baselines"].items())
        blocks.append(f"A coefficient that names a label compares it with the first: {firsts}.")
    if any(" × " in row["term"] for row in slopes):
        blocks.append(
            "A coefficient a × b is how the effect of a changes with b. That of a by itself then "
            "holds where b is zero, or has its first label."
        )
    if any(re.search(r"\)\[\d+\]", row["term"]) for row in slopes):
        blocks.append("The numbered coefficients of a curve have no meaning one by one.")
    return blocks


def _groups(model: MixedModel, summary: Summary, scale: Scale) -> list[Any]:
    if not summary["groups"]:
        return []
    charts = [
        Chart(
            model.plot_group_effects(name),
            f"How each {name} differs from the average, with 95% intervals.",
            name=f"groups-{place}",
        )
        for place, name in enumerate(list(model.group_effects_)[:MAX_GROUP_FIGURES], start=1)
    ]
    table = _table(summary["random_effects"], ["grouping", "parameter"])
    caption = f"Standard deviations (sd) of {scale.linear}, and correlations."
    return [*charts, Excerpt(table, caption)]


def _residuals(summary: Summary, check: Any) -> list[Any]:
    rows = summary["residual_check"]["tests"]
    table = pd.DataFrame(rows, columns=["check", "statistic", "expected"]).assign(p=_pvalues(rows))
    caption = (
        "Quantile residuals. If the model is right they keep near the grey band on the left, and "
        "their quartiles follow the dashed lines on the right."
    )
    against = f"Checks of {len(check.residuals):,} rows against simulations from the model."
    chart = Chart(check.plot(), caption, name="residuals")
    return [*words.misfit(summary), chart, Excerpt(table, against)]


def _intervals_figure(slopes: list[Summary]) -> Any:
    from matplotlib.figure import Figure

    table = pd.DataFrame(slopes, [row["term"].replace(" ×", "\n×") for row in slopes])
    height = 0.8 + 0.38 * min(len(table), MAX_DRAWN_TERMS)
    ax = Figure(figsize=(5.3, height), layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return estimate_intervals(table, ax)


def _in_words(coefficient: str) -> str:
    # A colon within a label's brackets divides nothing.
    parts = re.split(r":(?![^\[]*\])", coefficient)
    return " × ".join(re.sub(r"^(.*?)\[T\.(.*)\]$", r"\1 = \2", part) for part in parts)


def _table(rows: list[Summary], keys: list[str]) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=[*keys, "estimate"])
    return table.assign(**{"95% interval": list(map(words.interval, rows))})


def _pvalues(rows: list[Summary]) -> list[str]:
    texts = ["" if math.isnan(row["pvalue"]) else p_value(row["pvalue"]) for row in rows]
    return [re.sub("^p (= )?| ", "", text) for text in texts]
