"""What the residuals say against a fit, and the likely remedy."""

from typing import Any

import pandas as pd

from lowfold.cli.commands.mixed.scales import Scale
from lowfold.cli.dependence import candidates
from lowfold.cli.inputs import Summary
from lowfold.inference import residuals_differ
from lowfold.tables import Selection, Table
from lowfold.variational import MixedModel, formula_columns, rename_formula_columns

FOR_BINOMIAL_EXCESS = "Add (1 | id) to the formula, with a column id that differs in every row."
FOR_CURVATURE = "A curve such as ns(x, 3), or an interaction, may be missing from the formula."


def unmodelled(
    model: MixedModel, table: Table, selection: Selection, frame: pd.DataFrame
) -> list[str]:
    """The identifiers and dates, other than the formula's groupings, that its residuals follow."""
    identifiers, times = candidates(table, selection)
    if not (identifiers or times):
        return []
    labels, residuals = formula_columns(model.formula).labels, model.residuals(frame, "pearson")
    return [
        name
        for name, column in (identifiers | times).items()
        if name not in labels and residuals_differ(residuals, column)
    ]


def summarise_check(check: Any, model: MixedModel, frame: pd.DataFrame, scale: Scale) -> Summary:
    """A `ResidualCheck` as data, with a remedy if it fails."""
    tests = check.tests
    failed = check.failed
    is_high = (failed["statistic"] > failed["expected"]).to_dict()
    return {
        "rows_checked": len(check.residuals),
        "pvalue": check.pvalue,
        "tests": tests.reset_index().to_dict("records"),
        "findings": check.findings(),
        "remedy": _remedy(is_high, model, frame[scale.column], scale) if is_high else None,
    }


def _remedy(is_high: dict[str, bool], model: MixedModel, y: pd.Series, scale: Scale) -> str:
    """One remedy, since a wrong variance also bends and skews the residuals."""
    if model.overdispersed_ or is_high.get("dispersion"):
        if scale.family == "poisson":
            return "Try --family negative_binomial."
        if scale.is_chance:
            return FOR_BINOMIAL_EXCESS
    if is_high.get("zeros"):
        return (
            "Try two models: whether the count is above 0, with --family bernoulli, and its size "
            "in the other rows."
        )
    if scale.family == "gaussian" and not scale.is_transformed:
        if y.nunique() == 2:
            return "Try --family bernoulli."
        if is_high.get("spread") and y.min() > 0:
            logged = rename_formula_columns("log(y) ~ 1", lambda _: scale.column)
            return f"Try {logged.removesuffix(' ~ 1')} as the response, or --family gamma."
        if is_high.get("spread") and y.min() == 0 and y.dtype.kind == "i":
            return "If these are counts, try --family negative_binomial."
    if "curvature" in is_high:
        return FOR_CURVATURE
    if is_high.get("dispersion") is False:
        return "The intervals are then likely to be wider than they need be."
    if "spread" in is_high and scale.family == "gaussian":
        return "Try another transform of the response, or --weights if rows differ in precision."
    if "spread" in is_high or "zeros" in is_high:
        return "Try another --family, or look for a missing term."
    return "Look in predictions.csv for rows far from their prediction, and for a missing term."
