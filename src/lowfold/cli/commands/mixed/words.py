"""The summary of ``lowfold mixed`` in plain words."""

import math

from lowfold.cli.inputs import Summary
from lowfold.cli.wording import p_value
from lowfold.messages import listing
from lowfold.tables.messages import counted

FEW_GROUPS = 10
MAX_LISTED = 12
SCALES = {"poisson": "rate", "bernoulli": "odds", "binomial": "odds"}


def findings(summary: Summary) -> list[str]:
    """Say what the coefficients mean, and how much the groups differ."""
    lines = [fitted(summary)]
    if outcomes := summary["outcomes"]:
        lines.append(f"The model gives the chance of {outcomes[1]}, against {outcomes[0]}.")
    scale, terms = SCALES.get(summary["family"]), slopes(summary)
    if terms:
        change = f"multiplies the {scale} by" if scale else "changes the response by"
        lines.append(f"All else equal, one more unit of a term {change} (95% interval):")
    for row in terms[:MAX_LISTED]:
        doubt = "" if is_clear(row) else ", which could be no effect"
        size = _interval(row, as_ratio=scale is not None)
        lines.append(f"  {row['term']}: {size}, {p_value(row['pvalue'])}{doubt}")
    if len(terms) > MAX_LISTED:
        lines.append(f"  and {len(terms) - MAX_LISTED:,} more, in coefficients.csv")
    lines += reading_terms(summary)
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


def fitted(summary: Summary) -> str:
    """Name the model."""
    return f"Fitted {summary['formula']} ({summary['family']}) to {groups(summary)}."


def reading_terms(summary: Summary) -> list[str]:
    """Say which terms are missing, and how to read labels and interactions."""
    lines, terms = [], [row["term"] for row in slopes(summary)]
    if left_out := [row["term"] for row in summary["coefficients"] if math.isnan(row["estimate"])]:
        lines.append(f"Left out, as constant or fixed by earlier terms: {listing(left_out)}.")
    if any("[T." in term for term in terms):
        firsts = listing(f"{label} for {name}" for name, label in summary["baselines"].items())
        lines.append(f"A term that names a label compares it with the first: {firsts}.")
    if any(":" in term for term in terms):
        lines.append(
            "A term that joins a and b is how the effect of a changes with b. The term a by itself "
            "then holds where b is zero, or has its first label."
        )
    return lines


def certainty(summary: Summary) -> list[str]:
    """Say what would make the fit doubtful, and how it was reached."""
    return [*doubts(summary), *cautions(summary), method(summary)]


def method(summary: Summary) -> str:
    """Say how the fit was reached."""
    accuracy = "" if summary["likelihood_is_exact"] else " (approximate)"
    return (
        f"Method: {summary['method']}. Log-likelihood {summary['log_likelihood']:.2f}{accuracy}; "
        f"AIC {summary['aic']:.1f}."
    )


def cautions(summary: Summary) -> list[str]:
    """Say what the intervals assume, and which spreads are poorly known."""
    lines = [
        "The intervals allow for rows sharing a group, and for the number of groups. They assume "
        "that the formula is right, and the p-values are not adjusted for their number.",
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
    return lines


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


def slopes(summary: Summary) -> list[Summary]:
    """The coefficients that were estimated, without the intercept."""
    known = [row for row in summary["coefficients"] if not math.isnan(row["estimate"])]
    return [row for row in known if row["term"] != "Intercept"]


def is_clear(row: Summary) -> bool:
    """Say whether a coefficient's interval leaves out zero."""
    return row["lower"] > 0 or row["upper"] < 0


def groups(summary: Summary) -> str:
    """Count the groups of each grouping."""
    return listing(f"{counted(n, 'group')} of {name}" for name, n in summary["groups"].items())


def ratio(logarithm: float) -> float:
    """A coefficient as a ratio of rates or odds."""
    return math.exp(logarithm) if logarithm < 700 else math.inf


def _interval(row: Summary, *, as_ratio: bool = False) -> str:
    numbers = [row[key] for key in ("estimate", "lower", "upper")]
    if as_ratio:
        numbers = list(map(ratio, numbers))
    if math.isnan(numbers[0]):
        return "undefined"
    return "{:.4g} ({:.4g} to {:.4g})".format(*numbers)
