"""The summary of ``lowfold regress`` in plain words."""

import math

from lowfold.cli.dependence import describe
from lowfold.cli.inputs import Summary
from lowfold.cli.wording import p_value
from lowfold.inference import SIGNIFICANCE_LEVELS
from lowfold.messages import listing
from lowfold.tables.messages import counted

FEW_UNITS = 15
LEVEL, STRICT_LEVEL = SIGNIFICANCE_LEVELS
METHODS = {
    "global": "global Fréchet regression, which follows straight lines",
    "local": "local Fréchet regression, which follows smooth curves",
    "forest": "a Fréchet forest",
}


def subject(summary: Summary) -> str:
    """Name the response."""
    names = listing(summary["response"], 3)
    return f"the distribution of {names}" if summary["units"] else names


def method(summary: Summary) -> list[str]:
    """Say what was fitted."""
    each = f", one for each {' and '.join(summary['units'])}" if summary["units"] else ""
    return [
        f"Response: {subject(summary)}, in the {summary['space']} space "
        f"({counted(summary['n_responses'], 'response')}{each}).",
        f"Fitted {METHODS[summary['method']]}, on {listing(summary['predictors'], 12)}.",
    ]


def slips(summary: Summary) -> list[str]:
    """Name the responses that may be mistyped."""
    if not (found := summary["slips"]):
        return []
    return [
        f"Missed by more than all the other responses together, so check for a slip: line "
        f"{listing(found['lines'])}. Without that, R² is {found['score_without']:.3f}."
    ]


def unclear(summary: Summary) -> list[str]:
    """Name the predictors that were tested and add nothing clear."""
    names = [row["predictor"] for row in summary["effects"] if row["pvalue"] > LEVEL]
    return [f"No clear effect, given the others: {listing(names, 12)}."] * bool(names)


def findings(summary: Summary) -> list[str]:
    """Say what was fitted, how well it predicts, and which predictors matter."""
    r2 = summary["held_out"]["score"]
    meaning = f"so the predictors account for {r2:.0%} of the variation among new responses"
    if r2 < 0.005:
        meaning = "so new responses are predicted no better than by the overall mean"
    elif not (summary["relationship_found"] or math.isnan(summary["pvalue"])):
        meaning = "which chance could give"
    lines = [*method(summary), f"Held-out R²: {r2:.3f}, {meaning}.", *slips(summary)]
    tested = [row for row in summary["effects"] if not math.isnan(row["pvalue"])]
    if len(summary["effects"]) == 1 or not tested:
        return lines
    # Of several useless predictors, one often has a small p-value.
    if not (summary["relationship_found"] or math.isnan(summary["pvalue"])):
        return lines
    if clear := [row for row in tested if row["pvalue"] <= LEVEL]:
        lines.append("Predictors that add to the others, with the share of the rest they explain:")
        lines += [
            f"  {row['predictor']}: {row['adjusted_share']:.1%} ({p_value(row['pvalue'])})"
            for row in clear
        ]
    return lines + unclear(summary)


def certainty(summary: Summary) -> list[str]:
    """Say how far the score and the tests can be trusted."""
    held, p, n_independent = summary["held_out"], summary["pvalue"], summary["n_independent"]
    lines = [
        f"The R² comes from {held['folds']} refits, each scored on responses that it never saw. "
        f"Its standard error is about {held['standard_error']:.2g}.",
        *describe(summary["dependence"]),
    ]
    if summary["dependence"] is None and n_independent < summary["n_responses"]:
        lines.append(f"Copies of a row were held out together, and {n_independent:,} are distinct.")
    if not math.isnan(p):
        found = summary["relationship_found"]
        verdict = "Chance is an unlikely explanation" if found else "It could be chance"
        lines.append(f"{verdict}: {p_value(p)} for all predictors together (0.001 is the least).")
        if p <= LEVEL and not found:
            lines.append(
                f"Above {STRICT_LEVEL}, that needs a clear score from rows that do not drift."
            )
    if len(summary["effects"]) > 1:
        lines.append("Each predictor's own p-value is not adjusted for the number of them.")
    kind = summary["dependence"] and summary["dependence"]["kind"]
    if n_independent < FEW_UNITS and kind not in ("time", "order"):
        lines.append(f"With only {n_independent} independent units, all this is rough.")
        if (least := 2.0 ** (1 - n_independent)) > STRICT_LEVEL:
            lines[-1] += f" They cannot give a p-value much below {least:.2g}."
            if unit := summary["groups"]:
                lines[-1] += (
                    f" If each one's rows are independent, name {unit} after --categories, and "
                    "add --independent."
                )
    if count := summary["doubtful_predictions"]:
        lines.append(f"The search for {counted(count, 'prediction')} failed; see in_doubt.")
    lines += [f"A test was not made. {reason}" for reason in summary["untested"]]
    return lines + summary["band_notes"]
