"""A row's expected response, when the effect of its group may be unknown."""

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from scipy.special import expit

from lowfold.numerics.parallel import row_chunks

# The trapezoid rule stays accurate for a wide effect, where Gauss–Hermite nodes miss the step.
_NODES = np.linspace(-9, 9, 181)
_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()


def mean_response(family: str, link: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The mean of the inverse link at ``link + u``, over u ~ N(0, variance)."""
    if family == "gaussian":
        return link
    if family == "poisson":
        return np.exp(link + variance / 2)
    mean = expit(link)
    if (uncertain := np.flatnonzero(variance)).size:
        for chunk in row_chunks(len(uncertain), len(_NODES)):
            rows = uncertain[chunk]
            mean[rows] = expit(link[rows, None] + np.sqrt(variance[rows, None]) * _NODES) @ _WEIGHTS
    return mean


def match_levels(fitted: pd.Index, levels: pd.Index) -> np.ndarray:
    """The position of each of `levels` among the `fitted` ones, or −1 if it is new."""
    for depth, name in enumerate(fitted.names):
        old, new = (index.get_level_values(depth) for index in (fitted, levels))
        # Otherwise 7 against "7" would silently make every group a new one.
        if not new.isin(old).any() and _match_but_for_type(old, new):
            raise ValueError(
                f"The levels of {name!r} were {old.dtype} at fit time, but are now {new.dtype}. "
                "Convert the column, so that known groups are recognised."
            )
    return fitted.get_indexer(levels)


def _match_but_for_type(old: pd.Index, new: pd.Index) -> bool:
    """Whether some label is in both, once numbers, text and time zones are read alike."""
    if is_numeric_dtype(old) != is_numeric_dtype(new):
        numbers = [pd.to_numeric(index.astype(str), errors="coerce") for index in (old, new)]
        if numbers[0].dropna().isin(numbers[1]).any():
            return True
    if isinstance(old, pd.DatetimeIndex) and isinstance(new, pd.DatetimeIndex):
        return (old.tz is None) != (new.tz is None)
    return bool(new.astype(str).isin(old.astype(str)).any())
