"""A fitted mixed model in words and tables."""

from typing import Any

import pandas as pd

from lowfold.messages import OR_RAISE_LIMITS

REMEDY = "Simplify the random effects" + OR_RAISE_LIMITS + "."
_VARIANCES = {"negative_binomial": "μ + {:.4g} μ²", "gamma": "{:.4g} μ²"}


class Summary(str):
    """Text that a prompt or a notebook shows as it would be printed."""

    def __repr__(self) -> str:
        return str(self)


def summarise(model: Any, level: float) -> Summary:
    """Describe a fitted `MixedModel`, with intervals at `level`."""
    fixed, random = model.intervals(level), model.intervals(level, kind="random")
    groups = [f"{len(table):,} levels of {name}" for name, table in model.group_effects_.items()]
    accuracy = "" if model.likelihood_is_exact_ else " (approximate)"
    family = model.family_.replace("_", " ").capitalize()
    link = " (probit)" * (model.link_ == "probit")
    lines = [
        f"{family}{link} {'mixed ' * bool(groups)}model: {model.coding_.formula}",
        "; ".join([f"{model.n_rows_:,} rows", *groups]),
        f"Method: {model.method_}",
        f"Log-likelihood {model.log_likelihood_:.3f}{accuracy}; "
        f"variational bound {model.elbo_:.3f}; AIC {model.aic_:.1f}; BIC {model.bic_:.1f}",
    ]
    if model.r2_marginal_ is not None:
        shares = [f"{model.r2_marginal_:.3f} marginal, {model.r2_conditional_:.3f} conditional"]
        shares += [
            f"intraclass correlation of {name} {icc:.3f}" for name, icc in model.icc_.items()
        ]
        lines.append(f"R² {'; '.join(shares)}")
    if model.family_ in _VARIANCES:
        lines.append(f"Variance: {_VARIANCES[model.family_].format(round(model.dispersion_, 10))}")
    if (outcomes := model.coding_.outcomes) is not None:
        lines.append(f"The model gives the chance of {outcomes[1]}, against {outcomes[0]}.")
    left_out, fixed = fixed.index[fixed["estimate"].isna()], fixed.dropna(subset="estimate")
    fixed["df"] = fixed["df"].map(lambda df: f"{df:.{int(df < 100)}f}")
    fixed["pvalue"] = fixed["pvalue"].map(lambda p: "<1e-16" if p < 1e-16 else f"{p:.2g}")
    fixed = fixed.rename(columns={"standard_error": "std. error", "pvalue": "p-value"})
    lines += ["", f"Coefficients, with {100 * level:g}% intervals", _text(fixed)]
    if len(random):
        lines += ["", f"Random effects, with {100 * level:g}% intervals", _text(random)]
    notes = [_boundary_note(name, model.random_covariances_[name]) for name in model.boundary_]
    if model.overdispersed_:
        notes.append(
            f"The counts are overdispersed: Pearson's χ² is {model.dispersion_:.2f} times its "
            "degrees of freedom. Errors, intervals and tests allow for that, but AIC does not."
        )
    if len(left_out):
        notes.append(f"Left out, as collinear with earlier columns: {', '.join(left_out)}.")
    if not model.converged_:
        notes.append(f"The fit had not converged after {model.n_iter_} steps. {REMEDY}")
    return Summary("\n".join([*lines, "", *notes]).rstrip())


def _text(table: pd.DataFrame) -> str:
    unnamed = table.rename_axis([None] * table.index.nlevels)
    return unnamed.to_string(float_format="{:.5g}".format, na_rep="undefined", col_space=9)


def _boundary_note(grouping: str, covariance: pd.DataFrame) -> str:
    if absent := [name for name in covariance if covariance.loc[name, name] == 0]:
        finding = f"the variance of {' and '.join(absent)} by {grouping} is zero"
    else:
        finding = f"the effects by {grouping} are perfectly correlated"
    return f"The estimate is on the boundary: {finding}. A simpler model fits as well."
