"""Tukey's studentised range, for many arguments at once. SciPy's takes milliseconds for each."""

import numpy as np
from scipy.special import chdtri, ndtr, stdtr, stdtrit

from lowfold.numerics.parallel import row_chunks

# The trapezoid rule in a normal score, both for the largest of the means and for the error's χ².
_NODES = np.arange(-8, 8.1, 0.25)
_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()
_SECANT_STEPS = 8


def largest_t_pvalue(t: np.ndarray, n_means: int, df: np.ndarray) -> np.ndarray:
    """The chance that some pair of `n_means` equal means has a t statistic beyond ±t."""
    chance, below = np.empty(len(t)), ndtr(_NODES)
    for rows in row_chunks(len(t), 4 * len(_NODES) ** 2):
        dfs = np.minimum(df[rows, None], 1e9)
        ranges = np.sqrt(2 * chdtri(dfs, ndtr(-_NODES)) / dfs) * np.abs(t[rows, None])
        # Given the largest mean, each other is more than the range below it with this chance.
        far = np.minimum(ndtr(_NODES - ranges[..., None]) / below, 1 - 1e-16)
        some_far = -np.expm1((n_means - 1) * np.log1p(-far))
        chance[rows] = some_far @ (n_means * below ** (n_means - 1) * _WEIGHTS) @ _WEIGHTS
    one = 2 * stdtr(df, -np.abs(t))
    return np.clip(chance, one, np.minimum(one * n_means * (n_means - 1) / 2, 1))


def largest_t_quantile(level: float, n_means: int, df: np.ndarray) -> np.ndarray:
    """The t whose `largest_t_pvalue` is 1 − level, by the secant method on logarithms."""
    dfs, places = np.unique(np.exp(np.log(df).round(4)), return_inverse=True)

    def gap(x: np.ndarray) -> np.ndarray:
        return np.log(largest_t_pvalue(np.exp(x), n_means, dfs) / (1 - level))

    last, x = (np.log(stdtrit(dfs, 1 - (1 - level) / m)) for m in (2, n_means * (n_means - 1)))
    last_gap = gap(last)
    for _ in range(_SECANT_STEPS):
        change = (new_gap := gap(x)) - last_gap
        step = np.divide(new_gap * (x - last), change, np.zeros_like(x), where=abs(change) > 1e-12)
        last, last_gap, x = x, new_gap, x - step
    return np.exp(x)[places]
