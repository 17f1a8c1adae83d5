"""How a ranking of the columns varies among the fits that each miss one fold."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd


def column_importances(reducer: Any) -> np.ndarray:
    """A reducer's ``feature_importances_`` or, without them, each column's mean squared loading."""
    if hasattr(reducer, "feature_importances_"):
        return reducer.feature_importances_
    return np.mean(reducer.loadings_**2, axis=0)


def fold_ranks(reducers: Iterable[Any], variables: Any) -> pd.DataFrame:
    """Each variable's rank by importance in each of some fits, where 1 is the most important.

    Fits to overlapping rows agree more than fits to fresh rows would. So a ranking that varies
    here is unsure, but one that does not may still be.

    Parameters
    ----------
    reducers : iterable of fitted reducers or additive index models
    variables : array-like of shape (n_features,)
        The name of each column. Columns of one name, such as indicators, add up.

    Returns
    -------
    DataFrame
        A row for each variable and a column for each fit. NaN where a fit does not use it.

    Examples
    --------
    >>> from lowfold import SIR
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> fits = [SIR(1).fit(X[half::2], X[half::2] @ [1, 3]) for half in (0, 1)]
    >>> fold_ranks(fits, ["a", "b"]).loc["b"].tolist()
    [1.0, 1.0]
    """
    shares = pd.DataFrame(np.column_stack([column_importances(fit) for fit in reducers]))
    shares = shares.groupby(np.asarray(variables), sort=False).sum()
    return shares.where(shares > 0).rank(ascending=False, method="min")
