"""The compiled loops over documents, which are rows of a CSR matrix given as its three arrays."""

import math

import numpy as np

from lowfold.numerics.compiled import compiled


@compiled
def collapsed_sweep(
    starts: np.ndarray,
    words: np.ndarray,
    counts: np.ndarray,
    shares: np.ndarray,
    by_document: np.ndarray,
    by_word: np.ndarray,
    inverse_sizes: np.ndarray,
) -> None:
    """CVB0: share each entry among the topics in proportion to all *other* tokens' counts.

    This is the zero-order collapsed update of Asuncion, Welling, Smyth and Teh. `shares` has a row
    for each entry. The two tables hold its sums plus the priors, and are updated with it.
    """
    n_topics = shares.shape[1]
    odds = np.empty(n_topics, np.float32)
    least = np.float32(1e-12)  # the tables' rounding must not make a count negative
    for document in range(len(starts) - 1):
        for entry in range(starts[document], starts[document + 1]):
            word, count = words[entry], np.float32(counts[entry])
            own = min(count, np.float32(1))
            for k in range(n_topics):
                token = own * shares[entry, k]
                odds[k] = (
                    max(by_document[document, k] - token, least)
                    * max(by_word[word, k] - token, least)
                    * inverse_sizes[k]
                )
            even = odd = np.float32(0)  # two sums, since each addition waits for the last
            for k in range(1, n_topics, 2):
                even += odds[k - 1]
                odd += odds[k]
            scale = np.float32(1) / (even + odd + np.float32(n_topics % 2) * odds[n_topics - 1])
            for k in range(n_topics):
                share = odds[k] * scale
                odds[k] = count * (share - shares[entry, k])
                shares[entry, k] = share
            for k in range(n_topics):
                by_document[document, k] += odds[k]
                by_word[word, k] += odds[k]


@compiled
def _digamma(x: float) -> float:
    """By recurrence and the asymptotic series, as SciPy's cannot be called from a cached kernel."""
    shift = 0.0
    while x < 8:
        shift += (2 * x + 1) / (x * (x + 1))
        x += 2
    y = 1 / (x * x)
    series = y * (1 / 12 - y * (1 / 120 - y * (1 / 252 - y * (1 / 240 - y / 132))))
    return math.log(x) - 0.5 / x - series - shift


@compiled
def fit_documents(
    starts: np.ndarray,
    words: np.ndarray,
    counts: np.ndarray,
    word_weights: np.ndarray,
    concentrations: np.ndarray,
    prior: float,
    tol: float,
    max_iter: int,
) -> None:
    """Raise the ELBO in each document's Dirichlet `concentrations`, in place, topics held fixed.

    `word_weights` is exp E[log p(word | topic)], with a row of any scale for each word. A document
    is done when at most the fraction `tol` of its tokens change topic in a step.
    """
    n_topics = concentrations.shape[1]
    weights, ratio_sums = np.empty(n_topics), np.empty(n_topics)
    for document in range(len(starts) - 1):
        for _ in range(max_iter):
            for k in range(n_topics):
                weights[k] = _digamma(concentrations[document, k])
            largest = -math.inf
            for k in range(n_topics):
                largest = max(largest, weights[k])
            for k in range(n_topics):
                weights[k], ratio_sums[k] = math.exp(max(weights[k] - largest, -300.0)), 0.0
            length = moved = 0.0
            for entry in range(starts[document], starts[document + 1]):
                word, total = words[entry], 0.0
                for k in range(n_topics):
                    total += weights[k] * word_weights[word, k]
                ratio = counts[entry] / total
                for k in range(n_topics):
                    ratio_sums[k] += ratio * word_weights[word, k]
                length += counts[entry]
            for k in range(n_topics):
                updated = prior + weights[k] * ratio_sums[k]
                moved += abs(updated - concentrations[document, k])
                concentrations[document, k] = updated
            if moved <= 2 * tol * length:
                break


@compiled
def entry_products(
    starts: np.ndarray, words: np.ndarray, by_document: np.ndarray, by_word: np.ndarray
) -> np.ndarray:
    """``by_document @ by_word.T`` at the stored entries only."""
    products = np.empty(len(words))
    for document in range(len(starts) - 1):
        for entry in range(starts[document], starts[document + 1]):
            word, total = words[entry], 0.0
            for k in range(by_word.shape[1]):
                total += by_document[document, k] * by_word[word, k]
            products[entry] = total
    return products
