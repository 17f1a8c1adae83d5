"""Topic models: planted topics recovered, and held-out perplexity on news stories."""

import os
import time

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array, load_npz
from sklearn.decomposition import LatentDirichletAllocation

from benchmarks.harness import SelfTimed, benchmark, compare, optional, row, shared_file
from lowfold import TopicModel

SHAPES = {
    "standard": {},
    "short": {"n_documents": 5000, "length": 15},
    "long": {"n_documents": 300, "length": 1000},
    "mixed": {"mixing": 0.5},
    "overlapping": {"n_words": 500, "spread": 0.5},
    "unequal": {"imbalance": 10},
    "Zipf": {"zipf": 1},
    "50 topics": {"n_topics": 50, "mixing": 0.04},
    "5 topics": {"n_topics": 5, "n_documents": 200},
}


def planted(
    seed,
    n_documents=2000,
    n_topics=20,
    n_words=2000,
    length=150,
    mixing=0.1,
    spread=0.05,
    imbalance=1,
    zipf=0,
):
    """Counts drawn from the model, and the topics behind them."""
    rng = np.random.default_rng(seed)
    frequencies, sizes = np.arange(1.0, n_words + 1) ** -zipf, np.geomspace(1, imbalance, n_topics)
    topics = rng.dirichlet(spread * frequencies / frequencies.mean(), n_topics)
    proportions = rng.dirichlet(mixing * sizes / sizes.mean(), n_documents)
    return csr_array(rng.poisson(length * proportions @ topics)), topics


def missed(estimate, topics):
    """How many planted topics have no partner of their own with a cosine above 0.9."""
    A, B = (M / np.linalg.norm(M, axis=1, keepdims=True) for M in (estimate, topics))
    cosines = A @ B.T
    return int(np.sum(cosines[linear_sum_assignment(-cosines)] < 0.9))


def completion_perplexity(topics, X, prior):
    """Fit each document's proportions by EM on half of its tokens, and predict the other half."""
    topics = topics / topics.sum(axis=1, keepdims=True)
    rng, log_likelihood, n_tokens = np.random.default_rng(0), 0, 0
    for start, stop in zip(X.indptr[:-1], X.indptr[1:], strict=True):
        counts, columns = X.data[start:stop].astype(int), topics[:, X.indices[start:stop]]
        seen, weights = rng.binomial(counts, 0.5), np.ones(len(topics))
        for _ in range(100):
            weights = prior + weights * (columns @ (seen / (weights @ columns)))
        log_likelihood += (counts - seen) @ np.log(weights @ columns / weights.sum())
        n_tokens += np.sum(counts - seen)
    return np.exp(-log_likelihood / n_tokens)


def gibbs(X, n_topics, n_sweeps):
    """tomotopy's topics, timed once and without the loading of the documents."""
    model = optional("tomotopy").LDAModel(k=n_topics, seed=0)
    for start, stop in zip(X.indptr[:-1], X.indptr[1:], strict=True):
        model.add_doc(np.repeat(X.indices[start:stop], X.data[start:stop]).astype(str).tolist())
    began = time.perf_counter()
    model.train(n_sweeps, workers=int(os.environ.get("OMP_NUM_THREADS", 1)))
    seconds, topics = time.perf_counter() - began, np.zeros((n_topics, X.shape[1]))
    topics[:, list(map(int, model.used_vocabs))] = [
        model.get_topic_word_dist(k) for k in range(n_topics)
    ]
    return SelfTimed(topics, seconds)


@benchmark("variational-speed-topics")
def speed():
    """2,000 documents of 150 tokens. The error is the number of the 20 planted topics missed."""
    X, topics = planted(0)
    compare(
        "20 topics",
        lambda: TopicModel(20).fit(X).components_,
        {f"tomotopy, {n}": lambda n=n: gibbs(X, 20, n) for n in (200, 500)},
        lambda estimate: missed(estimate, topics),
        "2× tomotopy (named with its sweeps), none missed",
    )


@benchmark("variational-accuracy-topics")
def accuracy():
    """Planted topics missed at the defaults, in three corpora of each shape."""
    row("corpus", "topics", "missed")
    for name, shape in SHAPES.items():
        corpora = [planted(seed, **shape) for seed in range(3)]
        counts = [missed(TopicModel(len(T)).fit(X).components_, T) for X, T in corpora]
        row(name, len(corpora[0][1]), counts)


@benchmark("variational-accuracy-associated-press")
def associated_press():
    """Perplexity of held-out halves of every fifth story, with 20 topics and equal priors."""
    X = csr_array(load_npz(shared_file("data/associated_press.npz")))
    is_held_out = np.arange(X.shape[0]) % 5 == 0
    models = {
        "lowfold": TopicModel(20),
        "lowfold online": TopicModel(20, learning_method="online"),
        "scikit-learn": LatentDirichletAllocation(20, random_state=0),
        "the same, 50": LatentDirichletAllocation(20, max_iter=50, random_state=0),
    }
    row("method", "perplexity", "seconds")
    for name, model in models.items():
        began = time.perf_counter()
        topics = model.fit(X[~is_held_out]).components_
        seconds = time.perf_counter() - began
        row(name, completion_perplexity(topics, X[is_held_out], 1 / 20), seconds)
