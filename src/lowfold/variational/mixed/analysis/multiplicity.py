"""Adjust a family of t tests and their intervals, so that all hold together."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from lowfold.numerics.studentised_range import largest_t_pvalue, largest_t_quantile

ADJUSTMENTS = ["tukey", "sidak", "holm", "bonferroni", "none"]


def adjusted(tests: pd.DataFrame, method: str, level: float, n_means: int) -> pd.DataFrame:
    """A `t_table` with joint limits and adjusted p-values. Holm's limits are Bonferroni's."""
    estimate, error, df, _, _, pvalue = tests.to_numpy().T
    if (m := len(tests)) == 1 or method == "none":
        return tests
    if method == "tukey":
        pvalue = np.maximum(largest_t_pvalue(estimate / error, n_means, df), pvalue)
        reach = largest_t_quantile(level, n_means, df)
    elif method == "sidak":
        pvalue = -np.expm1(m * np.log1p(-pvalue.clip(max=1 - 1e-16)))
        reach = stdtrit(df, (1 + level ** (1 / m)) / 2)
    else:
        order = np.argsort(pvalue)
        factors = np.arange(m, 0, -1) if method == "holm" else m
        pvalue = np.maximum.accumulate(pvalue[order] * factors)[np.argsort(order)].clip(max=1)
        reach = stdtrit(df, 1 - (1 - level) / (2 * m))
    return tests.assign(
        lower=estimate - reach * error, upper=estimate + reach * error, pvalue=pvalue
    )
