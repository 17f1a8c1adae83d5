"""The levels at which quantiles stand, and the weight that each carries."""

from typing import Any

import numpy as np

# Probabilities this close are equal: a level on a step of a CDF must not be tipped by rounding.
LEVEL_ROUNDING = 1e-12


def check_levels(levels: Any, count: int | None) -> np.ndarray:
    """Return increasing levels in [0, 1]. None gives the midpoints of `count` equal cells."""
    if levels is None and count is not None:
        levels = (np.arange(count) + 0.5) / count
    array = np.asarray(levels, dtype=np.float64)
    if array.ndim != 1 or len(array) < 2:
        raise ValueError(
            f"A distribution needs a list of at least 2 levels, but they have shape {array.shape}. "
            "For that many evenly spaced levels, leave levels unset and pass n_levels to from_*."
        )
    if not (array[0] >= 0 and array[-1] <= 1 and (array[1:] > array[:-1]).all()):
        raise ValueError(
            f"levels must increase strictly within [0, 1], but they run from {array[0]:g} to "
            f"{array[-1]:g} with a smallest step of {np.diff(array).min():g}. Sort them, drop "
            "repeats, and divide percentages by 100."
        )
    if count not in (None, len(array)):
        raise ValueError(
            f"The space has {len(array)} levels, which does not match {count} quantiles for each "
            "distribution. Give one column for each level, and n_levels only if levels is unset."
        )
    return array


def check_level_weights(weights: Any, levels: np.ndarray) -> np.ndarray:
    """Return a positive weight for each level, summing to 1. None gives the local spacing."""
    array = np.gradient(levels) if weights is None else np.asarray(weights, dtype=np.float64)
    if array.shape != levels.shape:
        raise ValueError(
            f"level_weights has shape {array.shape}. Give one to each of {len(levels)} levels."
        )
    if (bad := ~(np.isfinite(array) & (array > 0))).any():
        raise ValueError(
            f"level_weights is {array[bad][0]:g} at position {bad.argmax()}. Make it positive, or "
            "drop that level."
        )
    return array / array.sum()
