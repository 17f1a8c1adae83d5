"""The summary of ``lowfold mixed`` in plain words."""

import math

from lowfold.cli.inputs import Summary
from lowfold.cli.wording import p_value
from lowfold.messages import listing
from lowfold.tables.messages import counted

FEW_GROUPS = 10
MAX_LISTED = 12
SCALES = {"poisson": "rate", "bernoulli": "odds", "binomial": "odds"}


def headline(summary: Summary) -> str:
    """State the result in one line."""
    if not (slopes := _slopes(summary)):
        return f"Variation among {_groups(summary)}"
    clear = [row["term"] for row in slopes if _is_clear(row)]
    return f"Effects at the 5% level: {listing(clear, 4) or 'none'}"


def findings(summary: Summary) -> list[str]:
    """Say what the coefficients mean, and how much the groups differ."""
    lines = [f"Fitted {summary['formula']} ({summary['family']}) to {_groups(summary)}."]
    if outcomes := summary["outcomes"]:
        lines.append(f"The model gives the chance of {outcomes[1]}, against {outcomes[0]}.")
    if left_out := [row["term"] for row in summary["coefficients"] if math.isnan(row["estimate"])]:
        lines.append(f"Left out, as constant or fixed by earlier terms: {listing(left_out)}.")
    scale, slopes = SCALES.get(summary["family"]), _slopes(summary)
    if slopes:
        change = f"multiplies the {scale} by" if scale else "changes the response by"
        lines.append(f"All else equal, one more unit of a term {change} (95% interval):")
    for row in slopes[:MAX_LISTED]:
        doubt = "" if _is_clear(row) else ", which could be no effect"
        size = _interval(row, as_ratio=scale is not None)
        lines.append(f"  {row['term']}: {size}, {p_value(row['pvalue'])}{doubt}")
    if len(slopes) > MAX_LISTED:
        lines.append(f"  and {len(slopes) - MAX_LISTED:,} more, in coefficients.csv")
    if any("[T." in row["term"] for row in slopes):
        firsts = listing(f"{label} for {name}" for name, label in summary["baselines"].items())
        lines.append(f"A term marked [T.label] compares that label with the first: {firsts}.")
    if any(":" in row["term"] for row in slopes):
        lines.append(
            "A term a:b is how the effect of a changes with b. The term a by itself then holds "
            "where b is zero, or has its first label."
        )
    units = f" of the log {scale}" if scale else ""
    lines.append(f"How much the groups differ, as standard deviations (sd){units}:")
    rows = summary["random_effects"]
    between = [row for row in rows if row["parameter"] != "sd"]
    lines += [
        f"  {row['grouping']}, {row['parameter']}: {_interval(row)}" for row in between[:MAX_LISTED]
    ]
    return lines + [
        f"What is left within groups has a standard deviation of {_interval(row)}."
        for row in rows
        if row["parameter"] == "sd"
    ]


def certainty(summary: Summary) -> list[str]:
    """Say how the fit was reached, and what would make it doubtful."""
    accuracy = "" if summary["likelihood_is_exact"] else " (approximate)"
    lines = [
        "The intervals allow for rows sharing a group, and for the number of groups. They assume "
        "that the formula is right, and the p-values are not adjusted for their number.",
        f"Method: {summary['method']}. Log-likelihood {summary['log_likelihood']:.2f}{accuracy}; "
        f"AIC {summary['aic']:.1f}.",
    ]
    lines += [
        f"With only {count} groups of {name}, their spread is poorly known."
        for name, count in summary["groups"].items()
        if count < FEW_GROUPS
    ]
    lines += [
        f"For {name}, a spread is estimated as zero or effects are perfectly correlated. "
        "A simpler model fits as well."
        for name in summary["boundary"]
    ]
    lines[:0] = [
        f"Rows that share a {name} are more alike than the formula allows, so its intervals may be "
        f"too narrow. Add + (1 | `{name}`) to it."
        for name in summary["unmodelled"]
    ]
    if not summary["converged"]:
        lines.insert(0, "The fit did not converge, so do not rely on it. Simplify the formula.")
    return lines


def _slopes(summary: Summary) -> list[Summary]:
    fitted = [row for row in summary["coefficients"] if not math.isnan(row["estimate"])]
    return [row for row in fitted if row["term"] != "Intercept"]


def _is_clear(row: Summary) -> bool:
    return row["lower"] > 0 or row["upper"] < 0


def _groups(summary: Summary) -> str:
    return listing(f"{counted(n, 'group')} of {name}" for name, n in summary["groups"].items())


def _interval(row: Summary, *, as_ratio: bool = False) -> str:
    numbers = [row[key] for key in ("estimate", "lower", "upper")]
    if as_ratio:
        numbers = [math.exp(number) if number < 700 else math.inf for number in numbers]
    if math.isnan(numbers[0]):
        return "undefined"
    return "{:.4g} ({:.4g} to {:.4g})".format(*numbers)
