"""The marginal means of each factor and curve, and the contrasts between a factor's levels."""

from contextlib import suppress
from dataclasses import dataclass, field
from itertools import combinations, product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from lowfold.cli.commands.mixed.scales import Scale, ratio
from lowfold.cli.commands.mixed.terms import Term
from lowfold.cli.inputs import Summary
from lowfold.cli.phrases import in_prose
from lowfold.variational import MixedModel

MAX_PAIRED_LEVELS = 12
MAX_STRATA = 30
MAX_MEANS = 500
MAX_SINGLE_MEANS = 100  # each of them costs a pass over the reference grid
QUARTILES = [0.25, 0.5, 0.75]
ALONG_A_CURVE = [0.05, 0.25, 0.5, 0.75, 0.95]

LIMITS = ["estimate", "lower", "upper"]
ESTIMATES = ["estimate", "standard_error", "df", "lower", "upper"]
ORIGINALS = [f"original_{name}" for name in LIMITS]
RATIOS = ["ratio", "ratio_lower", "ratio_upper"]


@dataclass
class Means:
    """One column's means and contrasts, within each combination of the columns `by`."""

    column: str
    is_factor: bool
    by: list[str]
    rows: list[Summary] = field(default_factory=list)
    contrasts: list[Summary] = field(default_factory=list)
    note: str | None = None

    @property
    def estimated(self) -> list[Summary]:
        return [row for row in self.rows if not np.isnan(row["estimate"])]


def means_of(
    model: MixedModel, frame: pd.DataFrame, terms: list[Term], scale: Scale
) -> dict[str, Means]:
    """The means by column. They are not averaged over a column that clearly changes its effect."""
    levels = model.analysis_.levels
    curves = {name for t in terms for own in t.variables if own.is_curve for name in own.columns}

    def values(name: str, quantiles: list[float]) -> list[Any]:
        if name in levels:
            return levels[name].tolist()
        return _round_quantiles(frame[name], quantiles)

    def within(column: str, chosen: list[Term]) -> Means:
        crossed = [t.columns for t in chosen if len(t.variables) > 1 and column in t.columns]
        by = {name: values(name, QUARTILES) for own in crossed for name in own if name != column}
        found = Means(column, column in levels, list(by))
        _fill(found, model, values(column, ALONG_A_CURVE), by, scale)
        return found

    means = {}
    for column in dict.fromkeys(name for term in terms for name in term.columns):
        if column not in levels and column not in curves:
            continue
        found = within(column, [term for term in terms if term.is_clear or term.holds_intercept])
        # An empty cell spoils an average over the other factor, but not the cells beside it.
        if len(found.estimated) < len(found.rows) and not found.contrasts:
            found = max(found, within(column, terms), key=lambda own: len(own.contrasts))
        means[column] = found
    return means


def means_table(means: dict[str, Means], scale: Scale) -> pd.DataFrame:
    """All the means, on the scale of a prediction."""
    columns = ["predictor", "by", "level", "scale", *ESTIMATES, *ORIGINALS * scale.has_original]
    return pd.DataFrame([row for own in means.values() for row in own.rows], columns=columns)


def contrasts_table(means: dict[str, Means], scale: Scale) -> pd.DataFrame:
    """All the contrasts, on the scale of the link, and as ratios where they are."""
    columns = ["predictor", "by", "level", "against", *ESTIMATES, "pvalue", "adjustment"]
    rows = [row for own in means.values() for row in own.contrasts]
    return pd.DataFrame(rows, columns=columns + RATIOS * bool(scale.ratio_of))


def label(value: Any) -> str:
    """A level or a number as text."""
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _round_quantiles(column: pd.Series, quantiles: list[float]) -> list[Any]:
    """Distinct quantiles, in few digits. They stay within the range, where transforms work."""
    values = column.quantile(quantiles, interpolation="nearest")
    if (spread := values.max() - values.min()) and values.dtype.kind == "f":
        values = values.round(2 - int(np.floor(np.log10(spread)))).clip(column.min(), column.max())
    return values.unique().tolist()


def _fill(
    means: Means, model: MixedModel, values: list[Any], by: dict[str, list[Any]], scale: Scale
) -> None:
    column, n_strata = means.column, prod(map(len, by.values()))
    count = n_strata * len(values)
    if n_strata > MAX_STRATA or count > MAX_MEANS:
        where = f" within {in_prose(by)}, on which its effect depends" * bool(by)
        means.note = f"No means are given for {column}: there would be {count:,}{where}."
        return
    for stratum in product(*by.values()):
        at = dict(zip(by, stratum, strict=True))
        place = " and ".join(f"{name} = {label(value)}" for name, value in at.items())
        keys = {"predictor": column, "by": place}
        rows = _estimates(model, column, values, at, scale, singly=count <= MAX_SINGLE_MEANS)
        means.rows += [
            keys | {"level": label(value), "scale": scale.subject} | row
            for value, row in zip(values, rows, strict=True)
        ]
        if means.is_factor:
            known = [
                v for v, row in zip(values, rows, strict=True) if not np.isnan(row["estimate"])
            ]
            # A difference can be estimable although neither of its means is.
            found = _contrasts(model, column, values, at) or _contrasts(model, column, known, at)
            means.contrasts += [keys | row | _ratios(row, scale) for row in found]
    if missing := count - len(means.estimated):
        means.note = (
            f"Of the {count:,} means for {column}, {missing:,} could not be estimated and are left "
            "empty: some combination of levels has no rows, or terms are collinear."
        )


def _estimates(
    model: MixedModel,
    column: str,
    values: list[Any],
    at: dict[str, Any],
    scale: Scale,
    *,
    singly: bool,
) -> list[Summary]:
    """A row for each of `values`. If some cannot be estimated, the rest may be tried `singly`."""
    grid = at | {column: values}
    with suppress(ValueError):
        table = model.marginal_means(column, at=grid)
        if scale.has_original:
            table[ORIGINALS] = model.marginal_means(column, at=grid, scale="original")[LIMITS]
        return table.to_dict("records")
    if singly:
        return [_estimates(model, column, [v], at, scale, singly=False)[0] for v in values]
    return [dict.fromkeys(ESTIMATES + ORIGINALS, np.nan) for _ in values]


def _contrasts(
    model: MixedModel, column: str, values: list[Any], at: dict[str, Any]
) -> list[Summary]:
    """All pairs, or each level against the first; none if any cannot be estimated."""
    if len(values) < 2:
        return []
    if len(values) <= MAX_PAIRED_LEVELS:
        kind, adjust, pairs = "pairwise", "tukey", list(combinations(values, 2))
    else:
        kind, adjust, pairs = "control", "sidak", [(value, values[0]) for value in values[1:]]
    try:
        table = model.contrasts(column, kind, at=at | {column: values}, adjust=adjust)
    except ValueError:
        return []
    if kind == "pairwise":  # the later level against the earlier, as in the coefficients
        table[LIMITS] = -table[["estimate", "upper", "lower"]].to_numpy()
        pairs = [(later, earlier) for earlier, later in pairs]
    adjustment = adjust if len(pairs) > 1 else "none"
    return [
        {"level": label(level), "against": label(against), "adjustment": adjustment} | row
        for (level, against), row in zip(pairs, table.to_dict("records"), strict=True)
    ]


def _ratios(row: Summary, scale: Scale) -> Summary:
    pairs = zip(RATIOS, LIMITS, strict=True)
    return {name: ratio(row[key]) for name, key in pairs} if scale.ratio_of else {}
