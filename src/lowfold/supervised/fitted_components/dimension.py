"""How many directions the conditional mean of X moves in."""

import numpy as np
import pandas as pd
from scipy.stats import chi2

CRITERIA = ["score", "lrt", "aic", "bic"]

_LEVEL = 0.01


def dimension_table(
    log_likelihoods: np.ndarray,
    score_pvalues: np.ndarray,
    n_rows: float,
    shape: tuple[int, int],
    n_noise_parameters: int,
) -> pd.DataFrame:
    """The criteria for each rank, from 0 up, of a coefficient matrix of this `shape`."""
    p, r = shape
    d = np.arange(len(log_likelihoods))
    n_parameters = p + d * (p + r - d) + n_noise_parameters
    statistic = 2 * np.maximum(log_likelihoods[-1] - log_likelihoods, 0)
    freedom = n_parameters[-1] - n_parameters
    columns = {
        "log_likelihood": log_likelihoods,
        "n_parameters": n_parameters,
        "aic": 2 * n_parameters - 2 * log_likelihoods,
        "bic": np.log(n_rows) * n_parameters - 2 * log_likelihoods,
        "lrt_statistic": statistic,
        "lrt_df": freedom,
        "lrt_pvalue": np.append(chi2.sf(statistic[:-1], freedom[:-1]), 1.0),
        "score_pvalue": np.append(score_pvalues, 1.0),
    }
    return pd.DataFrame(columns, index=pd.Index(d, name="n_components"))


def choose_dimension(table: pd.DataFrame, criterion: str) -> int:
    """The dimension that minimises a criterion, or the first that a test does not reject."""
    if criterion in ("aic", "bic"):
        return int(table[criterion].argmin())
    return int((table[f"{criterion}_pvalue"] > _LEVEL).argmax())
