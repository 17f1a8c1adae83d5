"""Split–merge initialisation: spare topics are fitted by collapsed updates, and then merged.

Mean-field ascent from a random start commits early, and leaves some topics fused and others
halved. With spare topics, hardly any stay fused, and the halves are easy to recognise.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from pandas.util import hash_array
from scipy.sparse import csr_array
from scipy.special import entr

from lowfold.numerics.iteration import progress

# The stages, as (topics for each one wanted, sweeps). The second doubling halves every topic,
# which parts any pair that the first left fused.
_STAGES = ((2.0, 25), (1.0, 5), (2.0, 15), (1.4, 8), (1.0, 15))

# The sweeps for each later block of a large corpus, which joins the topics of those before it.
_JOINING_SWEEPS = 15

# A block has as many documents as keep its table of shares within 128 MB.
_MAX_SHARES = 2**25


def mean_count(X: csr_array, n_topics: int) -> float:
    """The tokens for each topic and word: a word prior of this weighs as much as the data."""
    return float(X.sum() / (n_topics * X.shape[1]))


def starting_counts(
    X: csr_array, n_topics: int, document_prior: float, word_prior: float, rng: np.random.Generator
) -> np.ndarray:
    """How many tokens of each word each topic starts with: n_topics × n_words, largest first."""
    n_first = int(_STAGES[0][0] * n_topics)
    documents, words = _own_orders(X)
    parts = _blocks(X, rng.permutation(documents), _MAX_SHARES // n_first)
    blocks = (_Block(X[rows][:, words].sorted_indices(), document_prior) for rows in parts)
    block = next(blocks)
    # Under a prior as heavy as the tokens, as in a large vocabulary, the sweeps empty most topics.
    prior = np.float32(min(word_prior, mean_count(block.X, n_topics) / 10))
    shares = rng.random((block.X.nnz, n_first), np.float32)
    shares /= shares.sum(axis=1, keepdims=True)
    with progress("Starting topics") as tick:
        for excess, n_sweeps in _STAGES:
            wanted = int(np.ceil(excess * n_topics))
            if wanted > shares.shape[1]:
                shares = _halved(shares, rng)
            elif wanted < shares.shape[1]:
                shares = shares @ _merges(block.documents @ shares, block.words @ shares, wanted)
            block.sweep(shares, prior, n_sweeps, tick)
        topics = (block.words @ shares).astype(np.float64)
        # Ascent hardly ever gives a word to a topic that starts without it, so all must be seen.
        for block in blocks:
            earlier = (topics + prior).astype(np.float32)
            shares = (earlier / earlier.sum(axis=0))[block.X.indices]
            shares /= shares.sum(axis=1, keepdims=True)
            block.sweep(shares, earlier, _JOINING_SWEEPS, tick)
            topics += block.words @ shares
    return topics[np.argsort(words)].T[np.argsort(-topics.sum(axis=0))]


class _Block:
    """Some documents, and the matrices that sum their entries' shares by document and by word."""

    def __init__(self, X: csr_array, prior: float) -> None:
        self.X, self.prior = X, np.float32(prior)
        entries, counts = np.arange(X.nnz), X.data.astype(np.float32)
        self.documents = csr_array((counts, entries, X.indptr), (X.shape[0], X.nnz))
        self.words = csr_array((counts, (X.indices, entries)), (X.shape[1], X.nnz))

    def sweep(
        self, shares: np.ndarray, word_prior: Any, n_sweeps: int, tick: Callable[[], Any]
    ) -> None:
        """Update `shares` in place. `word_prior` is a number or a table of words × topics."""
        from lowfold.variational.topics.kernels import collapsed_sweep

        by_document = self.documents @ shares + self.prior
        by_word = self.words @ shares + word_prior
        for _ in range(n_sweeps):
            tables = by_document, by_word, 1 / by_word.sum(axis=0)
            collapsed_sweep(self.X.indptr, self.X.indices, self.X.data, shares, *tables)
            tick()


def _own_orders(X: csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Orders of the documents and of the words that follow from the counts, however arranged.

    Each is hashed from its counts and the hashes of the other kind, by exact sums of integers.
    """
    leading_digits = X.data.astype(np.float32).view(np.uint32) >> 16
    table = csr_array((hash_array(leading_digits), X.indices, X.indptr), X.shape)
    words = np.ones(X.shape[1], np.uint64)
    for _ in range(3):
        documents = hash_array(table @ words)
        words = hash_array(table.T @ documents)
    return np.argsort(documents, kind="stable"), np.argsort(words, kind="stable")


def _blocks(X: csr_array, order: np.ndarray, n_entries: int) -> list[np.ndarray]:
    """The rows that are not empty, in this `order`, in sets of about `n_entries` each."""
    sizes = np.diff(X.indptr)[order]
    order, sizes = order[sizes > 0], sizes[sizes > 0]
    return np.split(order, np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // n_entries)) + 1)


def _halved(shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Cut each share in two at random."""
    part = rng.random(shares.shape, np.float32)
    part *= shares
    return np.hstack([part, shares - part])


def _merges(by_document: np.ndarray, by_word: np.ndarray, n_topics: int) -> np.ndarray:
    """The matrix of zeros and ones that merges the cheapest pairs until `n_topics` remain.

    Merging loses the information that a pair's documents carry about its words. That is about
    the product of what each carries about the choice between the two topics, over its entropy.
    """
    tables = [np.array(table.T, np.float64, order="C") for table in (by_document, by_word)]
    members = np.eye(by_word.shape[1], dtype=np.float32)
    tables.append(tables[1].sum(axis=1, keepdims=True))
    entropies = [entr(table).sum(axis=1) for table in tables]

    def costs(topic: int, others: np.ndarray) -> np.ndarray:
        given_document, given_word, choice = (
            own[topic] + own[others] - [entr(table[topic] + table[k]).sum() for k in others]
            for table, own in zip(tables, entropies, strict=True)
        )
        return (choice - given_document) * (choice - given_word) / np.maximum(choice, 1e-300)

    alive = np.arange(len(members))
    cost = np.full(members.shape, np.inf)
    for topic in alive[1:]:
        cost[topic, :topic] = costs(topic, alive[:topic])
    while len(alive) > n_topics:
        kept, gone = divmod(int(cost.argmin()), len(cost))
        members[:, kept] += members[:, gone]
        for table, own in zip(tables, entropies, strict=True):
            table[kept] += table[gone]
            own[kept] = entr(table[kept]).sum()
        alive = alive[alive != gone]
        cost[[kept, gone]] = cost[:, [kept, gone]] = np.inf
        cost[kept, alive[alive != kept]] = costs(kept, alive[alive != kept])
    return members[:, alive]
