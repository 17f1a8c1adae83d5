"""The topic model against closed forms, a slow transcription and planted topics."""

import os
import pickle
from itertools import product
from unittest.mock import patch

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_array, csr_array, hstack, load_npz
from scipy.special import digamma, gammaln, logsumexp
from scipy.stats import dirichlet
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

from lowfold import TopicModel
from lowfold.variational.topics import start

# scikit-learn 1.6.0 cannot import its checks without this, once array-api-compat is installed.
with patch.dict(os.environ, SCIPY_ARRAY_API="1"):
    from sklearn.utils.estimator_checks import estimator_checks_generator


def planted(seed, n_documents=2000, n_topics=20, n_words=2000, length=150):
    rng = np.random.default_rng(seed)
    topics = rng.dirichlet(np.full(n_words, 0.05), n_topics)
    proportions = rng.dirichlet(np.full(n_topics, 0.1), n_documents)
    return csr_array(rng.poisson(length * proportions @ topics)), topics


def missed(estimate, topics):
    return np.sum(cosine_similarity(estimate, topics).max(axis=0) < 0.9)


def completion_perplexity(topics, counts, prior):
    """Fit each document's proportions by EM on half of its tokens, and predict the other half."""
    topics, seen = normalize(topics, "l1"), np.random.default_rng(0).binomial(counts, 0.5)
    weights = np.ones((len(counts), len(topics)))
    for _ in range(30):
        weights = prior + weights * (seen / (weights @ topics) @ topics.T)
    return np.exp(-np.average(np.log(normalize(weights, "l1") @ topics), weights=counts - seen))


SMALL = {"n_documents": 300, "n_topics": 5, "n_words": 200, "length": 60}
X, TOPICS = planted(0, **SMALL)


@pytest.fixture(scope="module")
def fitted():
    return TopicModel(5).fit(X)


def log_urn(counts, prior):
    """The log probability of one sequence with these counts, under a symmetric Dirichlet."""
    total = prior * len(counts)
    return (
        gammaln(total)
        - gammaln(total + sum(counts))
        + sum(gammaln(prior + counts) - gammaln(prior))
    )


@pytest.mark.parametrize(
    ("estimator", "check"),
    [
        pytest.param(model, check, id=f"{method}-{check.func.__name__}")
        for method in ("batch", "online")
        for model, check in estimator_checks_generator(TopicModel(3, learning_method=method))
    ],
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_one_topic_gives_the_log_evidence():
    model = TopicModel(1, topic_word_prior=0.3).fit(X)
    assert model.elbo_ == pytest.approx(log_urn(X.sum(axis=0), 0.3), rel=1e-12)


def test_bound_is_below_the_enumerated_evidence():
    documents, words = np.array([0, 0, 0, 1, 1, 1]), np.array([0, 0, 1, 1, 2, 2])
    terms = []
    for topics in map(np.array, product(range(2), repeat=6)):
        urns = [np.bincount(topics[documents == k], minlength=2) for k in range(2)]
        urns += [np.bincount(words[topics == k], minlength=3) for k in range(2)]
        terms.append(sum(log_urn(urn, 0.5) for urn in urns))
    model = TopicModel(2).fit(coo_array((np.ones(6), (documents, words))))
    assert max(terms) < model.elbo_ < logsumexp(terms)


def test_score_matches_a_slow_transcription(fitted):
    def expected_log(a):
        return digamma(a) - digamma(a.sum())

    def negative_divergence(a):
        return (
            gammaln(0.2 * len(a)) - len(a) * gammaln(0.2) - 0.8 * expected_log(a).sum()
        ) + dirichlet(a).entropy()

    counts = X[:10].toarray()
    log_topics = np.array([expected_log(topic) for topic in fitted.components_])
    bound = sum(map(negative_divergence, fitted.components_))
    for document, proportions in zip(counts, fitted.transform(counts), strict=True):
        a = proportions * (document.sum() + 1)
        logs = expected_log(a)[:, None] + log_topics
        bound += negative_divergence(a) + document @ logsumexp(logs, axis=0)
        assert_allclose(0.2 + np.exp(logs - logsumexp(logs, axis=0)) @ document, a, atol=0.02)
    assert fitted.score(counts) == pytest.approx(bound, rel=1e-10)


@pytest.mark.parametrize("prior", [1e-4, 0.1, 10.0])
def test_bound_never_falls(prior):
    model = TopicModel(7, doc_topic_prior=prior, topic_word_prior=prior, tol=1e-7).fit(X)
    assert np.diff(model.elbo_history_).min() > 1e-12 * model.elbo_
    assert model.elbo_ == model.elbo_history_[-1]


@pytest.mark.parametrize(
    "shape", [{}, {"n_documents": 1500, "length": 15, "n_topics": 8, "n_words": 400}, SMALL]
)
def test_planted_topics_are_found(shape):
    counts, topics = planted(5, **shape)
    assert missed(TopicModel(len(topics)).fit(counts).components_, topics) == 0


def test_online_fits_come_close_to_batch(fitted):
    streamed = TopicModel(5, total_samples=300)
    for first in [0, 100, 200] * 3:
        streamed.partial_fit(X[first : first + 100])
    for model in (streamed, TopicModel(5, learning_method="online", batch_size=50).fit(X)):
        assert missed(model.components_, TOPICS) == 0
        assert model.perplexity(X) < 1.03 * fitted.perplexity(X)


def test_a_stream_of_unknown_length_counts_each_token_once():
    model = TopicModel(5).partial_fit(X[:200]).partial_fit(X[200:])
    assert_allclose(model.components_.sum(axis=0), 1 + X.sum(axis=0))
    assert missed(model.components_, TOPICS) == 0


def test_form_and_order_of_the_input_change_nothing(fitted, rng):
    for counts in (X.toarray(), X.tocsc().astype(np.float32), X[rng.permutation(300)]):
        assert_allclose(TopicModel(5).fit(counts).components_, fitted.components_, rtol=1e-6)
    order = rng.permutation(X.shape[1])
    shuffled = TopicModel(5).fit(X[:, order])
    assert_allclose(shuffled.components_, fitted.components_[:, order], rtol=1e-6)
    assert_array_equal(TopicModel(5, n_jobs=3).fit(X).components_, fitted.components_)
    assert_allclose(fitted.transform(X[[4]]), fitted.transform(X)[[4]])


def test_empty_documents_and_unused_words():
    counts = np.pad(X.toarray(), (0, 1))
    model = TopicModel(5).fit(counts)
    assert_allclose(model.transform(counts[-1:]), 0.2)
    assert_allclose(model.components_[:, -1], 0.2)
    assert np.isfinite(model.perplexity(np.ones((1, 201))))


def test_top_words_by_name():
    frame = pd.DataFrame([[9, 4, 0, 0], [0, 0, 1, 3]] * 10, columns=["cat", "dog", "tax", "law"])
    model = TopicModel(2).fit(frame)
    assert model.top_words(2).to_numpy().tolist() == [["cat", "dog"], ["law", "tax"]]
    assert model.top_words(1, vocabulary=list("abcd")).to_numpy().tolist() == [["a"], ["d"]]
    assert_allclose(model.transform(frame.iloc[:, ::-1]), model.transform(frame))
    with pytest.raises(ValueError, match="3 words, but X had 4"):
        model.top_words(vocabulary=list("abc"))


def test_bad_input_is_located():
    with pytest.raises(ValueError, match="-2 at row 1, column 0"):
        TopicModel(2).fit(csr_array([[1, 1], [-2, 1]]))
    with pytest.raises(ValueError, match="no tokens"):
        TopicModel(2).fit(np.zeros((3, 3)))
    with pytest.raises(ValueError, match="would take 64,002 GB"):
        TopicModel(10**6).fit(np.ones((1, 30)))
    with pytest.warns(ConvergenceWarning):
        assert not TopicModel(5, max_iter=2, tol=0).fit(X).converged_


def test_associated_press(shared):
    counts = csr_array(load_npz(shared("data/associated_press.npz")))
    held_out = counts[500:700].toarray().astype(int)
    models = TopicModel(10), LatentDirichletAllocation(10, random_state=0)
    ours, theirs = (
        completion_perplexity(model.fit(counts[:500]).components_, held_out, 0.1)
        for model in models
    )
    assert ours < theirs


def test_a_large_vocabulary_empties_no_topic():
    counts = hstack([X, csr_array((300, 50_000))])
    assert missed(TopicModel(5).fit(counts).components_[:, :200], TOPICS) == 0


@pytest.mark.parametrize("words", [TOPICS[0], TOPICS.mean(axis=0), np.full(200, 1 / 200)])
def test_a_giant_document_takes_no_topic(words, rng):
    counts = np.vstack([X.toarray(), rng.poisson(1e7 * words)])
    for fit in TopicModel(5).fit, TopicModel(5).partial_fit:
        with pytest.warns(UserWarning, match=rf"row\(s\) {len(counts) - 1} of X were scaled down"):
            model = fit(counts)
        assert missed(model.components_, TOPICS) == 0


def test_dask_input_is_collected_to_fit_and_transformed_lazily(fitted, uneven):
    lazy = uneven(X.toarray())
    assert_allclose(TopicModel(5).fit(lazy).components_, fitted.components_)
    assert_allclose(fitted.transform(lazy).compute(), fitted.transform(X))
    assert fitted.perplexity(lazy) == pytest.approx(fitted.perplexity(X))


def test_a_start_in_blocks_sees_every_token(monkeypatch, rng):
    counts, topics = planted(1, n_documents=600, n_topics=5, n_words=2000, length=60)
    whole = TopicModel(5).fit(counts)
    monkeypatch.setattr(start, "_MAX_SHARES", counts.nnz * 2)  # five blocks
    started = start.starting_counts(counts, 5, 0.2, 0.2, rng)
    assert_allclose(started.sum(axis=0), counts.sum(axis=0), rtol=1e-4)
    model = TopicModel(5).fit(counts)
    assert missed(model.components_, topics) == 0
    assert model.elbo_ == pytest.approx(whole.elbo_, rel=2e-3)


def test_text_pipeline_survives_pickling():
    texts = ["cat dog cat vet", "dog vet dog cat", "tax law court", "court tax tax law", ""]
    pipeline = make_pipeline(CountVectorizer(), TopicModel(2)).fit(texts)
    pets, law, unknown = pickle.loads(pickle.dumps(pipeline)).transform(["dog vet", "law", "emu"])
    assert pets.argmax() != law.argmax()
    assert_allclose(unknown, 0.5)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_bad_values_in_frames_are_located(frame):
    with pytest.raises(ValueError, match="NaN at row 1, column 'dog'"):
        TopicModel(2).fit(frame({"cat": [1.0, 2.0], "dog": [3.0, np.nan]}))


def test_perplexity_of_one_topic_is_exact_even_for_unseen_words():
    model = TopicModel(1, topic_word_prior=0.01).fit([[5, 3, 0]])
    probabilities = np.array([5.01, 3.01, 0.01]) / 8.03
    assert model.perplexity([[1, 1, 1]]) == pytest.approx(probabilities.prod() ** (-1 / 3))
