"""Compare models by their rows' held-out losses."""

import numpy as np

# A log Bayes factor that is very strong evidence, on Kass and Raftery's (1995) scale.
DECISIVE_NATS = 5


def paired_difference(
    first: np.ndarray, second: np.ndarray, weights: np.ndarray, groups: np.ndarray | None = None
) -> tuple[float, float]:
    """The weighted sum of the rows' differences, and its standard error.

    The `weights` sum to the effective sample size, so the error counts that many observations.
    With `groups`, numbered from 0, the error is cluster-robust.
    """
    differences = first - second
    total = float(weights @ differences)
    deviations = differences - total / weights.sum()
    if groups is None:
        return total, float(np.sqrt(weights @ deviations**2))
    sums, count = np.bincount(groups, weights * deviations), len(np.unique(groups))
    return total, float(np.sqrt(sums @ sums * count / max(count - 1, 1)))
