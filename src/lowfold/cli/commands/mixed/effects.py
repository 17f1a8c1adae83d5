"""The finding: which terms are clear by their tests, and the size of each one's effect."""

from dataclasses import dataclass

from lowfold.cli.commands.mixed.means import Means
from lowfold.cli.commands.mixed.scales import Scale
from lowfold.cli.commands.mixed.terms import LEVEL, Term, Variable, partners
from lowfold.cli.commands.mixed.words import interval, untested
from lowfold.cli.inputs import Summary
from lowfold.cli.phrases import in_prose
from lowfold.cli.wording import p_value
from lowfold.messages import listing
from lowfold.report import number

LEADING_TERMS = 6
MAX_LISTED_MEANS = 5


@dataclass(frozen=True)
class Effects:
    """The tested terms of a fit, with what is needed to put them in words."""

    terms: list[Term]
    means: dict[str, Means]
    scale: Scale


def headline(effects: Effects, summary: Summary) -> str:
    """State the result in one line."""
    subject, clear = effects.scale.subject, _clear(effects)
    if not summary["converged"]:
        return "The fit did not converge, so nothing was established"
    if not clear and (names := untested(summary)):
        return f"The effect of {in_prose(names)} on {subject} cannot be tested in this formula"
    if not effects.terms:
        among = in_prose(f"{n:,} groups of {name}" for name, n in summary["groups"].items())
        return f"How {subject} varies among {among}" if among else "There is no term to test"
    if not clear:
        others = ", given the others" * (len(effects.terms) > 1)
        return f"No term has a clear effect on {subject}{others}"
    alone = [term for term in clear if _has_one_direction(term, effects.terms)]
    clauses = []
    for side, sign in ("higher", 1), ("lower", -1):
        own = [term.variables[0] for term in alone if sign * term.coefficients[0]["estimate"] > 0]
        clauses += [f"{side} with {in_prose(map(_cause, own))}"] * bool(own)
    related = dict.fromkeys(
        " × ".join(own.label for own in term.variables) for term in clear if term not in alone
    )
    clauses += [f"related to {in_prose(related)}"] * bool(related)
    opening = subject.replace("the", "The", 1) if effects.scale.is_chance else subject
    return f"{opening} is {', and '.join(clauses)}"


def sentences(effects: Effects, summary: Summary) -> list[str]:
    """The leading terms, each with its test and its size."""
    clear, lines = _clear(effects), []
    unclear = [term for term in effects.terms if term not in clear]
    shown = clear[:LEADING_TERMS]
    held = ["the other terms"] * (len(effects.terms) > 1) + ["the group"] * bool(summary["groups"])
    first = summary["coefficients"][0]
    if not summary["term_tests"] and first["term"] == "Intercept":
        lines.append(
            f"The intercept, on the scale of {effects.scale.linear}, is "
            f"{number(first['estimate'])} (95% interval {interval(first)})."
        )
    if clear:
        lines.append(f"Clear effects{f', with {in_prose(held)} held equal' * bool(held)}:")
    described: set[str] = set()
    lines += [_item(term, effects, described) for term in shown]
    if rest := clear[len(shown) :]:
        lines.append(f"  and {listing(map(_title, rest), 5)}, in term_tests.csv")
    shown = unclear[: max(1, LEADING_TERMS - len(clear))]
    if unclear:
        lines.append("Not clear by their own tests, which does not show that they have no effect:")
    lines += [_item(term, effects, described) for term in shown]
    if rest := unclear[len(shown) :]:
        lines.append(f"  and likewise {listing(map(_title, rest), 5)}")
    curves = [t.columns[0] for t in effects.terms if t.is_curve and len(t.variables) == 1]
    if len(set(curves)) < len(curves):
        lines.append(
            "Terms made from one column act together, and each is tested given the others. For one "
            "test of a whole curve, write poly(x, 2) or ns(x, 3)."
        )
    return lines


def _clear(effects: Effects) -> list[Term]:
    def levels_differ(term: Term) -> bool:
        rows = [row for name in term.columns if name in means for row in means[name].contrasts]
        n_families = len({(row["predictor"], row["by"]) for row in rows})
        return any(row["pvalue"] * n_families < LEVEL for row in rows)

    means = effects.means
    clear = [t for t in effects.terms if t.is_clear or (t.holds_intercept and levels_differ(t))]
    return sorted(clear, key=lambda term: term.pvalue)


def _has_one_direction(term: Term, terms: list[Term]) -> bool:
    return term.is_one_step and len(term.variables) == 1 and not partners(term, terms)


def _title(term: Term) -> str:
    return " × ".join(own.name for own in term.variables)


def _cause(variable: Variable) -> str:
    if variable.levels:
        return f"{variable.label} = {variable.levels[1]}"
    return f"higher {variable.name}"


def _item(term: Term, effects: Effects, described: set[str]) -> str:
    test = "by its contrasts" if term.holds_intercept else p_value(term.pvalue)
    return f"  {_title(term)} ({test}): {_size(term, effects, described)}"


def _size(term: Term, effects: Effects, described: set[str]) -> str:
    """A term's effect. A curve's means are told once, and its column is added to `described`."""
    scale, first = effects.scale, term.variables[0]
    means = effects.means.get(first.columns[0]) if len(term.columns) == 1 else None
    if len(term.variables) > 1:
        return _step(term, effects) if term.is_one_step else _interaction(term, effects)
    if _has_one_direction(term, effects.terms):
        listed = _listed(means, scale) if means and first.levels else ""
        return f"{_step(term, effects)} {listed}".rstrip()
    if means and means.contrasts:
        parts = [_listed(means, scale), _compared(means, scale), _averaging(term, means, effects)]
        return " ".join(filter(None, parts))
    if term.is_one_step:
        return _step(term, effects)
    if means and means.estimated:
        if means.column in described:
            return f"Part of the same curve in {means.column}."
        described.add(means.column)
        return _listed(means, scale) or "Its means are in marginal_means.csv."
    return "Its sizes are in coefficients.csv."


def _step(term: Term, effects: Effects) -> str:
    """One coefficient in a sentence."""

    def step(own: Variable) -> str:
        if own.levels:
            return f"{_cause(own)} rather than {own.levels[0]}"
        return f"one more unit of {own.name}"

    scale, (first, *others) = effects.scale, term.variables
    target = scale.target
    if others:
        target = f"the effect of {' with '.join(map(step, others))} on {target}"
    held = [
        f"{own.label} is {own.levels[0]}" if own.levels else f"{own.name} is zero"
        for own in partners(term, effects.terms)
    ]
    where = f"Where {' and '.join(held)}, " if held else "Having " * bool(first.levels)
    return _capitalised(
        f"{where}{step(first)} {scale.verb} {target} by {scale.size(term.coefficients[0])}."
    )


def _interaction(term: Term, effects: Effects) -> str:
    present = [other.names for other in effects.terms]
    # Without its margins, a product's test is not only of whether one effect changes with another.
    if not all(term.names - {name} in present for name in term.names):
        return "Its sizes are in coefficients.csv."
    first, *others = (own.label for own in term.variables)
    depends = "depends" if term.is_clear else "may or may not depend"
    return f"The effect of {first} {depends} on {in_prose(others)}."


def _listed(means: Means, scale: Scale) -> str:
    """The means, or the least and the greatest of many."""
    rows = means.estimated
    if means.by or len(rows) < 2:
        return ""
    key = "original_estimate" if scale.has_original else "estimate"
    values = [row[key] for row in rows]
    spread, digits = max(values) - min(values), 3
    while digits < 8 and 0 < spread < max(map(abs, values)) * 10 ** (1.5 - digits):
        digits += 1

    def mean(row: Summary) -> str:
        return f"{number(row[key], digits)} {'for' if means.is_factor else 'at'} {row['level']}"

    # Through a link, the mean of a typical group is not the mean over all groups.
    typical = scale.typical + " in a typical group" * (
        scale.has_groups and scale.link != "identity"
    )
    if len(rows) > MAX_LISTED_MEANS:
        ordered = sorted(rows, key=lambda row: row[key])
        return _capitalised(f"{typical} runs from {mean(ordered[0])} to {mean(ordered[-1])}.")
    along = "" if means.is_factor else f"along {means.column}, "
    return _capitalised(f"{along}{typical} is {in_prose(map(mean, rows), MAX_LISTED_MEANS)}.")


def _compared(means: Means, scale: Scale) -> str:
    """The clearest contrast. Where it depends on other columns, both of its extremes."""
    best = min(means.contrasts, key=lambda row: row["pvalue"])
    pair = best["level"], best["against"]
    level = "95% interval " if best["adjustment"] == "none" else "adjusted 95% interval "
    effect = f"{pair[0]} rather than {pair[1]} {scale.verb} {scale.target} by"
    if means.by:
        same = [row for row in means.contrasts if (row["level"], row["against"]) == pair]
        same.sort(key=lambda row: row["estimate"])
        ends = {row["by"]: scale.size(row, level=level) for row in (same[0], same[-1])}
        sizes = ", and by ".join(f"{size} where {place}" for place, size in ends.items())
        return f"Having {effect} {sizes}."
    if len(means.contrasts) == 1:
        return f"Having {effect} {scale.size(best)}."
    count = sum(row["pvalue"] < LEVEL for row in means.contrasts)
    what = "pairs" if best["adjustment"] == "tukey" else f"comparisons with {pair[1]}"
    tally = f"Of {len(means.contrasts):,} {what}, {count or 'none'} {'are' if count > 1 else 'is'}"
    return f"{tally} clear" + f"; {effect} {scale.size(best, level=level)}" * bool(count) + "."


def _averaging(term: Term, means: Means, effects: Effects) -> str:
    """Say what contrasts are averaged over, and if they look clearer than the term's test."""
    if means.by:
        return ""
    others = in_prose(own.label for own in partners(term, effects.terms))
    parts = [f"That is on average over {others}."] * bool(others)
    if term.pvalue >= LEVEL and any(row["pvalue"] < LEVEL for row in means.contrasts):
        parts.append("The term's test does not bear this out, so take it as borderline.")
    return " ".join(parts)


def _capitalised(sentence: str) -> str:
    return sentence[0].upper() + sentence[1:]
