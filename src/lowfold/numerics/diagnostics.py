"""Convergence diagnostics for Markov chains: R-hat and the effective sample size.

Both follow Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021): each chain is split in two, so
that a drift shows as disagreement, and draws are replaced by normal scores, so that heavy tails do
no harm.
"""

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.special import ndtri
from scipy.stats import rankdata


def r_hat(chains: np.ndarray) -> float:
    """Return the potential scale reduction of draws of shape (n_chains, n_draws).

    It is the larger of those for the draws and for their distances from the median, which shows
    chains that differ only in spread. It is 1 for a constant, and NaN under four draws.
    """
    if chains.shape[1] < 4:
        return np.nan
    halves = _split(chains)
    folded = np.abs(halves - np.median(halves))
    return max(_scale_reduction(_normal_scores(draws)) for draws in (halves, folded))


def effective_sample_size(chains: np.ndarray) -> float:
    """Return the bulk effective size of draws of shape (n_chains, n_draws).

    It is the number of draws for a constant, and NaN under four draws.
    """
    if chains.shape[1] < 4:
        return np.nan
    scores = _normal_scores(_split(chains))
    within, pooled = _variances(scores)
    if pooled == 0:
        return float(scores.size)
    correlations = 1 - (within - _autocovariances(scores).mean(axis=0)) / pooled
    correlations[0] = 1
    # Sums of neighbouring lags are positive and falling in a reversible chain (Geyer, 1992), so
    # from the first that is not positive there is only noise.
    pairs = correlations[: len(correlations) // 2 * 2].reshape(-1, 2).sum(axis=1)
    time = 2 * np.maximum(np.minimum.accumulate(pairs), 0).sum() - 1
    return float(scores.size / max(time, 1 / np.log10(scores.size)))


def _split(chains: np.ndarray) -> np.ndarray:
    half = chains.shape[1] // 2
    return np.concatenate([chains[:, :half], chains[:, -half:]])


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    return ndtri((rankdata(draws).reshape(draws.shape) - 3 / 8) / (draws.size + 1 / 4))


def _variances(chains: np.ndarray) -> tuple[float, float]:
    """Return the variance within chains, and the estimate that also counts that between them."""
    within = chains.var(axis=1, ddof=1).mean()
    return within, within * (1 - 1 / chains.shape[1]) + chains.mean(axis=1).var(ddof=1)


def _scale_reduction(chains: np.ndarray) -> float:
    if not np.ptp(chains, axis=1).any():
        return np.inf if np.ptp(chains) else 1.0
    within, pooled = _variances(chains)
    return float(np.sqrt(pooled / within))


def _autocovariances(chains: np.ndarray) -> np.ndarray:
    n_draws = chains.shape[1]
    length = next_fast_len(2 * n_draws)
    spectrum = rfft(chains - chains.mean(axis=1, keepdims=True), length)
    return irfft(np.abs(spectrum) ** 2, length)[:, :n_draws] / n_draws
