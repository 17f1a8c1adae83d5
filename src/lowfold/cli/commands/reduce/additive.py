"""What ``lowfold reduce`` shows of an additive index model, beyond what it shows of any other."""

from typing import Any

import numpy as np
import pandas as pd

from lowfold.cli.commands.reduce.evidence import split_values
from lowfold.cli.commands.reduce.fit import Fit
from lowfold.cli.inputs import Summary, numbered
from lowfold.messages import listing
from lowfold.tables.messages import counted

# curves.csv holds this many of the leading variables.
MAX_CURVES = 200
# A direction is described by the variables that make up this share of it, up to so many.
_DESCRIBED_SHARE, _DESCRIBED_VARIABLES = 0.9, 5


def curves_table(curves: pd.DataFrame) -> pd.DataFrame:
    """The leading variables' curves, with numbers apart from labels and dates."""
    leading = curves[curves["variable"].isin(curves["variable"].unique()[:MAX_CURVES])]
    return split_values(leading)


def directions_table(model: Any, X: pd.DataFrame, curves: pd.DataFrame) -> pd.DataFrame:
    """A row for each numeric column and each label. A column that curves has no coefficient."""
    numbers = X.select_dtypes("number")
    variables = pd.DataFrame(
        {
            "importance": model.feature_importances_,
            "shape": model.shapes_,
            **numbered("loading", model.loadings_),
        },
        X.columns,
    )
    known = curves[curves["value"].notna()]
    shape = variables["shape"][known["variable"]].to_numpy()
    is_line = (shape == "straight") & known["variable"].isin(numbers.columns)
    ends = known[is_line].astype({"value": float}).groupby(["variable", "direction"])
    rise = ends[["value", "effect"]].last() - ends[["value", "effect"]].first()
    slopes = (rise["effect"] / rise["value"]).reset_index(name="effect").assign(value="")
    effects = pd.concat([slopes, known[shape == "labels"]]).astype({"value": str})
    coefficients = effects.pivot(index=["variable", "value"], columns="direction", values="effect")
    coefficients = coefficients.reindex(columns=range(1, model.n_components_ + 1))

    means = numbers.mean().reindex(X.columns)
    has_labels = variables["shape"] == "labels"
    rows = [(name, "", mean) for name, mean in means[~has_labels].items()]
    for name in X.columns[has_labels]:
        shares = X[name].value_counts(normalize=True).sort_index()
        rows += [(name, label, share) for label, share in shares.items()]
    table = pd.DataFrame(rows, columns=["variable", "label", "mean"])
    table = table.join(coefficients.add_prefix("coefficient_"), ["variable", "label"])
    table = table.join(variables, "variable")
    weights = list(table.filter(like="coefficient_"))
    # A label that was seen only once counts as an average one.
    is_plain = table["shape"].isin(["unused", "labels"])
    table.loc[is_plain, weights] = table.loc[is_plain, weights].fillna(0.0)
    order = ["variable", "label", "importance", *weights, *table.filter(like="loading_")]
    table = table[[*order, "mean", "shape"]]
    return table.sort_values("importance", ascending=False, kind="stable")


def summarise(fit: Fit, X: pd.DataFrame) -> Summary:
    model = fit.model
    assert fit.folds is not None
    directions = []
    for share, loadings in zip(model.direction_shares_, model.loadings_, strict=True):
        order = np.argsort(-np.abs(loadings), kind="stable")
        count = np.searchsorted(np.cumsum(loadings[order] ** 2), _DESCRIBED_SHARE) + 1
        leading = order[: min(count, _DESCRIBED_VARIABLES)]
        directions.append(
            {
                "share": share,
                "variables": list(X.columns[leading]),
                "others": int(count - len(leading)),
            }
        )
    return {
        "likelihood": model.likelihood_,
        "link": model.link_,
        "outliers": model.n_outliers_,
        "shapes": dict(zip(X.columns, model.shapes_, strict=True)),
        "directions": directions,
        "fold_dimensions": [refit.n_components_ for refit, _ in fit.folds.refits],
    }


def gaps_note(X: pd.DataFrame) -> list[str]:
    """Say that rows with missing predictors were kept, if there were any."""
    gaps = X.isna()
    if not (n_rows := int(gaps.any(axis=1).sum())):
        return []
    counts = gaps.sum().sort_values(ascending=False, kind="stable")
    names = listing(f"{name} ({count:,})" for name, count in counts[counts > 0].items())
    return [f"Kept {counted(n_rows, 'row')} with missing values, in {names}."]
