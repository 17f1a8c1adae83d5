"""What surrounds the finding of ``lowfold mixed``: the groups, the doubts and the method."""

import math
import re

from lowfold.cli.commands.mixed.scales import Scale
from lowfold.cli.inputs import Summary
from lowfold.cli.phrases import in_prose
from lowfold.cli.wording import p_value
from lowfold.messages import listing
from lowfold.report import number
from lowfold.tables.messages import counted

FEW_GROUPS = 10
MAX_LISTED = 6
VARIANCES = {"negative_binomial": "μ + {} μ²", "gamma": "{} μ²"}


def fitted(summary: Summary) -> str:
    """Name the model."""
    details = [summary["family"].replace("_", " ")]
    details += ["probit link"] * (summary["link"] == "probit")
    details += [f"weights {summary['weights']}"] * bool(summary["weights"])
    groups = listing(f"{counted(n, 'group')} of {name}" for name, n in summary["groups"].items())
    to = f" to {groups}" if groups else ", with no groups"
    return f"Fitted {summary['formula']} ({', '.join(details)}){to}."


def spreads(summary: Summary, scale: Scale) -> list[str]:
    """Say how much the groups differ."""
    lines = []
    for row in summary["random_effects"]:
        if row["parameter"].startswith("sd("):
            name = row["parameter"][3:-1]
            what = scale.linear if name == "Intercept" else f"the effect of {name}"
            lines.append(
                f"From one {row['grouping']} to another, {what} varies with a standard deviation "
                f"of {number(row['estimate'])} (95% interval {interval(row)})."
            )
    if (rest := len(lines) - MAX_LISTED) > 0:
        lines[MAX_LISTED:] = [f"There are {rest:,} more spreads in random_effects.csv."]
    return lines


def explained(summary: Summary, scale: Scale) -> str:
    """Give R² and the intraclass correlations."""
    marginal, conditional = (f"{summary[f'r2_{kind}']:.2f}" for kind in ("marginal", "conditional"))
    start = f"R²{' on the scale of the link' * (scale.link != 'identity')} is {marginal}"
    if not summary["groups"]:
        return f"{start}."
    shares = in_prose(f"{share:.2f} for {name}" for name, share in summary["icc"].items())
    return (
        f"{start} for the terms, and {conditional} with the groups. The intraclass correlation is "
        f"{shares}."
    )


def exposure(summary: Summary) -> list[str]:
    """Say that the means of a rate model are not for one unit of exposure."""
    has_offset = re.search(r"\boffset\s*\(", summary["formula"])
    line = "The marginal means are at the average of each column in offset(), not for one unit."
    return [line] * bool(has_offset and summary["marginal_means"])


def left_out(summary: Summary) -> list[str]:
    """Name the coefficients, tests and means that could not be estimated."""
    names = [row["term"] for row in summary["coefficients"] if math.isnan(row["estimate"])]
    lines = [f"Left out, as constant or fixed by earlier terms: {listing(names)}."] * bool(names)
    if names := untested(summary):
        lines.append(
            f"No test is possible of {in_prose(names)}: each is constant or fixed by other terms, "
            "so any effect cannot be told from theirs. Drop the terms that repeat others."
        )
    return lines + summary["means_notes"][:MAX_LISTED]


def untested(summary: Summary) -> list[str]:
    """The terms that add nothing to the others."""
    return [row["term"] for row in summary["term_tests"] if math.isnan(row["pvalue"])]


def doubts(summary: Summary) -> list[str]:
    """Say why the findings may be wrong, if there is a reason."""
    lines = [
        f"Rows that share a {name} are more alike than the formula allows, so its intervals may be "
        f"too narrow. Add + (1 | `{name}`) to it."
        for name in summary["unmodelled"]
    ]
    if not summary["converged"]:
        lines.insert(0, "The fit did not converge, so do not rely on it. Simplify the formula.")
    return lines


def misfit(summary: Summary) -> list[str]:
    """Say whether the counts are overdispersed, and what the residual check found."""
    check, lines = summary["residual_check"], []
    if summary["overdispersed"]:
        # The test can also find an excess that is confined to the large counts.
        ratio = summary["dispersion"]
        much = f"{number(ratio, 2)} times what" if ratio >= 1.1 else "more than"
        lines.append(
            f"The counts are overdispersed: their variance is {much} the {summary['family']} "
            "family allows. The intervals and p-values allow for that."
        )
    if not check["findings"]:
        return [*lines, f"The residuals show no departure from the model ({_check_p(check)})."]
    findings = "; ".join(finding[0].lower() + finding[1:] for finding in check["findings"])
    return [*lines, f"The residual check fails ({_check_p(check)}): {findings}. {check['remedy']}"]


def cautions(summary: Summary) -> list[str]:
    """Say which spreads are poorly known, and whether the errors allow for that."""
    lines = [
        f"With only {count} groups of {name}, their spread is poorly known."
        for name, count in summary["groups"].items()
        if count < FEW_GROUPS
    ]
    lines += [
        f"For {name}, a spread is estimated as zero or effects are perfectly correlated. "
        "A simpler model fits as well."
        for name in summary["boundary"]
    ]
    if not summary["reml"]:
        lines.append("Under --no-reml, errors are too small where rows or groups are few.")
    return lines


def assumptions(summary: Summary) -> str:
    """Say what the intervals rest on."""
    rows = "allow for rows sharing a group" if summary["groups"] else "take rows to be independent"
    return (
        f"The intervals {rows}, and assume that the formula is right. Only the contrasts are "
        "adjusted for their number."
    )


def method(summary: Summary) -> str:
    """Say how the fit was reached."""
    accuracy = "" if summary["likelihood_is_exact"] else " (approximate)"
    variance = VARIANCES.get(summary["family"], "").format(number(summary["dispersion"]))
    return (
        f"Method: {summary['method']}. {f'The variance is {variance}. ' * bool(variance)}"
        f"Maximum log-likelihood {summary['log_likelihood']:.2f}{accuracy}; "
        f"AIC {summary['aic']:.1f}; BIC {summary['bic']:.1f}"
        f"{', which ignore the overdispersion' * summary['overdispersed']}."
    )


def reading_predictions(summary: Summary, has_groups: bool) -> list[str]:
    """Say what a prediction and its limits are."""
    lines = ["A prediction is an expected value, or for two outcomes a chance."]
    if has_groups:
        lines[0] += (
            " It uses a known group's estimated effect, and averages over the unknown effect of a "
            "new group."
        )
    if level := summary["prediction_level"]:
        lines.append(
            f"If the model is right, {100 * level:g}% of new values lie from prediction_low to "
            "prediction_high, or more if they are counts."
        )
    return lines


def interval(row: Summary) -> str:
    """A row's limits."""
    return (
        "" if math.isnan(row["estimate"]) else f"{number(row['lower'])} to {number(row['upper'])}"
    )


def _check_p(check: Summary) -> str:
    # A simulated p-value has a floor, which a badly failed check reaches.
    return "p ≤ 0.01" if check["pvalue"] <= 0.01 else p_value(check["pvalue"])
