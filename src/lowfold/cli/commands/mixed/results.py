"""A fitted model's estimates as data, for the JSON summary and the CSV files."""

from typing import Any

import pandas as pd

from lowfold.cli.inputs import Summary
from lowfold.variational import MixedModel, formula_columns

STATISTICS = ["log_likelihood", "aic", "bic", "r2_marginal", "r2_conditional", "dispersion"]


def estimate_tables(model: MixedModel) -> dict[str, pd.DataFrame]:
    """The tables that are both keys of the summary and files."""
    return {
        "term_tests": model.anova().reset_index(),
        "coefficients": model.intervals().rename_axis("term").reset_index(),
        "random_effects": model.intervals(kind="random").reset_index(),
    }


def summarise_fit(model: MixedModel) -> Summary:
    """What was fitted, and how well."""
    outcomes = model.coding_.outcomes
    return {
        "formula": model.formula,
        "family": model.family_,
        "link": model.link_,
        "weights": model.weights,
        "reml": model.reml,
        "response": formula_columns(model.formula).response,
        "outcomes": None if outcomes is None else list(map(str, outcomes)),
        "baselines": {name: str(levels[0]) for name, levels in model.coding_.levels.items()},
        "groups": {name: len(effects) for name, effects in model.group_effects_.items()},
        **{name: getattr(model, f"{name}_") for name in STATISTICS},
        "icc": model.icc_.to_dict(),
        "overdispersed": model.overdispersed_,
        "likelihood_is_exact": model.likelihood_is_exact_,
        "method": model.method_,
        "converged": model.converged_,
        "boundary": model.boundary_,
    }


def fit_statistics(summary: Summary) -> pd.DataFrame:
    """The measures of the fit, one to a row."""
    rows = [(name, "", summary[name]) for name in STATISTICS]
    rows += [("icc", grouping, share) for grouping, share in summary["icc"].items()]
    return pd.DataFrame(rows, columns=["statistic", "grouping", "value"])


def group_effects(model: MixedModel) -> pd.DataFrame:
    """Every effect of every group."""

    def label(level: Any) -> str:
        return ":".join(map(str, level)) if isinstance(level, tuple) else str(level)

    tables = [
        pd.DataFrame(
            {
                "grouping": name,
                "group": [label(level) for level in effects.index],
                "term": term,
                "estimate": effects[term].to_numpy(),
                "sd": model.group_effect_sds_[name][term].to_numpy(),
            }
        )
        for name, effects in model.group_effects_.items()
        for term in effects
    ]
    empty = pd.DataFrame(columns=["grouping", "group", "term", "estimate", "sd"])
    return pd.concat(tables or [empty])
