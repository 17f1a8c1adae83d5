"""Compare models by their rows' held-out losses."""

import numpy as np


def paired_difference(
    first: np.ndarray, second: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """The weighted sum of the rows' differences, and its standard error.

    The `weights` sum to the effective sample size, so the error counts that many observations.
    """
    differences = first - second
    total = float(weights @ differences)
    return total, float(np.sqrt(weights @ (differences - total / weights.sum()) ** 2))
