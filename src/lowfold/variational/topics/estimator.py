"""The topic model's estimator."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from lowfold.numerics.iteration import iterate
from lowfold.numerics.parallel import threads
from lowfold.numerics.sampling import generator
from lowfold.partitions import TransformerMixin, by_rows
from lowfold.state import is_array, saved
from lowfold.validation import all_or_nothing, check_choice, check_positive, fitted_columns
from lowfold.variational.engine import Dirichlet, FactorGraph, Variable, ascend
from lowfold.variational.topics.counts import (
    cap_document_lengths,
    check_counts,
    require_room_for_topics,
    require_tokens,
)
from lowfold.variational.topics.factor import Documents
from lowfold.variational.topics.start import mean_count, starting_counts

# Online step t has length (t + delay)^−decay, as in Hoffman, Blei and Bach.
_DELAY, _DECAY = 10, 0.7


@saved(
    "TopicModel",
    fitted="components_ converged_ doc_topic_prior_ elbo_ elbo_history_ n_features_in_ n_iter_ "
    "topic_word_prior_",
    stored_as={"_n_steps": "n_steps"},
)
class TopicModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Latent Dirichlet allocation (Blei, Ng and Jordan, 2003).

    Each topic βₖ is a distribution over words and each document has proportions θ over topics,
    both with symmetric Dirichlet priors. A token takes a topic from θ and then a word from that
    topic. The fit maximises the mean-field bound on the log probability of the token sequences,
    from a start that fits twice as many topics by collapsed updates and merges the closest.
    A giant document's counts are first scaled down, or its words would take over every topic.

    Parameters
    ----------
    n_components : int
        The number of topics.
    doc_topic_prior, topic_word_prior : float or "auto"
        The concentrations of θ and of βₖ. "auto" is 1 / n_components, and for βₖ at most what
        makes the topics' priors worth as much as the tokens, which matters in a large vocabulary.
    learning_method : {"batch", "online"}
        Whether the topics move after each pass, or after each `batch_size` documents.
    batch_size : int
    total_samples : int, optional
        The number of documents that `partial_fit` draws its batches from. Without it every batch
        is taken to be new, and its tokens are added to the topics.
    max_iter : int
        The most passes over the documents.
    tol : float
        Stop once a pass gains at most this many nats for each token.
    random_state : int, Generator or None
    n_jobs : int, optional
        Threads, which do not change the result.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_words)
        The concentrations of each topic's Dirichlet posterior: the prior plus expected counts.
    topics_ : ndarray of shape (n_components, n_words)
        Their means, which are the probabilities of the words.
    posterior_ : list of scipy.stats.dirichlet
    elbo_ : float
        The ELBO, with all its constants. After `partial_fit` it is that of the last batch.
    elbo_history_ : ndarray of shape (n_iter_,)
        It never falls in a batch fit.
    doc_topic_prior_, topic_word_prior_ : float
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> counts = [[9, 4, 0, 0], [7, 5, 0, 0], [0, 0, 2, 6], [0, 0, 3, 5]]
    >>> model = TopicModel(2).fit(counts)
    >>> model.top_words(2, vocabulary=["cat", "dog", "tax", "law"]).to_numpy().tolist()
    [['cat', 'dog'], ['law', 'tax']]
    """

    def __init__(
        self,
        n_components: int = 10,
        *,
        doc_topic_prior: float | str = "auto",
        topic_word_prior: float | str = "auto",
        learning_method: str = "batch",
        batch_size: int = 256,
        total_samples: int | None = None,
        max_iter: int = 500,
        tol: float = 1e-4,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.doc_topic_prior = doc_topic_prior
        self.topic_word_prior = topic_word_prior
        self.learning_method = learning_method
        self.batch_size = batch_size
        self.total_samples = total_samples
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn topics from counts, sparse or dense, with a row for each document."""
        check_choice("learning_method", self.learning_method, ["batch", "online"])
        check_positive("batch_size", self.batch_size, whole=True)
        check_positive("max_iter", self.max_iter, whole=True)
        if self.tol != 0:
            check_positive("tol", self.tol)
        counts, rng = self._training_counts(X, reset=True), generator(self.random_state)
        with threads(self.n_jobs):
            self._start(counts, rng)
            if self.learning_method == "batch":
                self._fit_batch(counts)
            else:
                self._fit_online(counts, rng)
        return self

    @all_or_nothing
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Update the topics with one batch. The first sets their start, so make it large."""
        is_first = not hasattr(self, "components_")
        counts, total = self._training_counts(X, reset=is_first), self.total_samples
        scale = 1 if total is None else check_positive("total_samples", total) / counts.shape[0]
        with threads(self.n_jobs):
            if is_first:
                self._start(counts, generator(self.random_state))
            documents = self._documents(counts)
            if is_first:
                self.components_ = self.topic_word_prior_ + scale * documents.counts
            elif total is None:
                self.components_ = self.components_ + documents.counts
            else:
                self._step_towards(scale * documents.counts)
            history = np.empty(0) if is_first else self.elbo_history_
            self._record([*history, self._elbo(counts)], converged=False)
        return self

    @by_rows
    def transform(self, X: Any) -> np.ndarray:
        """Each document's expected topic proportions, of shape (n_documents, n_components)."""
        counts = check_counts(self, X)
        with threads(self.n_jobs):
            return Dirichlet(self._documents(counts).concentrations).mean

    def score(self, X: Any, y: Any = None) -> float:
        """The bound on the log evidence of `X` alone, including the topics' divergence."""
        counts = check_counts(self, X)
        with threads(self.n_jobs):
            return self._elbo(counts)

    def perplexity(self, X: Any) -> float:
        """exp(−bound for each token), with the topics fixed at their posterior means.

        It is an upper bound on the perplexity of `topics_`. The expected logarithms that `score`
        uses would charge about 1 / `topic_word_prior_` nats for each word not seen in training.
        """
        counts = check_counts(self, X)
        require_tokens(counts)
        documents = Documents(counts, self._topics(), self.doc_topic_prior_)
        with threads(self.n_jobs):
            documents.e_step_on(np.log(self.topics_))
        return float(np.exp(-documents.elbo / counts.sum()))

    def top_words(self, n_words: int = 10, vocabulary: Any = None) -> pd.DataFrame:
        """The most probable words, with a row for each topic.

        They are named by `vocabulary`, or else by the fitted frame's columns, or else by position.
        """
        check_is_fitted(self)
        check_positive("n_words", n_words, whole=True)
        if vocabulary is None:
            vocabulary = fitted_columns(self) or range(self.n_features_in_)
        elif isinstance(vocabulary, dict):  # from word to column, as a CountVectorizer keeps it
            vocabulary = sorted(vocabulary, key=vocabulary.__getitem__)
        if len(vocabulary) != self.n_features_in_:
            raise ValueError(
                f"vocabulary has {len(vocabulary)} words, but X had {self.n_features_in_} columns. "
                "Give one word for each column."
            )
        ranked = np.argsort(-self.components_, axis=1, kind="stable")[:, :n_words]
        return pd.DataFrame(np.asarray(vocabulary)[ranked]).rename_axis(
            index="topic", columns="rank"
        )

    @property
    def topics_(self) -> np.ndarray:
        return Dirichlet(self.components_).mean

    @property
    def posterior_(self) -> list[Any]:
        return Dirichlet(self.components_).to_scipy()

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags

    def _training_counts(self, X: Any, reset: bool) -> csr_array:
        n_topics = check_positive("n_components", self.n_components, whole=True)
        counts = cap_document_lengths(check_counts(self, X, reset), n_topics)
        if reset:
            require_room_for_topics(counts, n_topics)
        return counts

    def _start(self, counts: csr_array, rng: np.random.Generator) -> None:
        require_tokens(counts)
        n_topics = self.n_components
        defaults = {
            "doc_topic_prior": 1 / n_topics,
            "topic_word_prior": min(1 / n_topics, mean_count(counts, n_topics)),
        }
        self.doc_topic_prior_, self.topic_word_prior_ = priors = [
            float(check_positive(name, getattr(self, name), auto=True) or default)
            for name, default in defaults.items()
        ]
        self.components_ = priors[1] + starting_counts(counts, n_topics, priors[0], priors[1], rng)
        self._n_steps = 0

    def _fit_batch(self, counts: csr_array) -> None:
        topics = self._topics()
        posterior = ascend(
            [Documents(counts, topics, self.doc_topic_prior_)],
            tol=self.tol * counts.sum(),
            max_iter=self.max_iter,
            accelerate=False,  # a rejected extrapolation would have changed the documents' state
            name="TopicModel",
        )
        self.components_ = posterior.q[topics].concentration
        self._record(posterior.elbo_history, posterior.converged)

    def _fit_online(self, counts: csr_array, rng: np.random.Generator) -> None:
        n = counts.shape[0]

        def one_pass(history: list[float]) -> tuple[list[float], float]:
            for rows in np.array_split(rng.permutation(n), -(-n // self.batch_size)):
                self._step_towards(self._documents(counts[rows]).counts * (n / len(rows)))
            elbo = self._elbo(counts)
            return [*history, elbo], elbo - history[-1] if history else np.inf

        tol, start = self.tol * counts.sum(), list[float]()
        run = iterate(one_pass, start, tol=tol, max_iter=self.max_iter, name="TopicModel")
        self._record(run.state, run.converged)

    def _step_towards(self, counts: np.ndarray) -> None:
        """Take a natural-gradient step towards the topics that these expected counts imply."""
        self._n_steps += 1
        gap = self.topic_word_prior_ + counts - self.components_
        self.components_ = self.components_ + gap * (self._n_steps + _DELAY) ** -_DECAY

    def _record(self, history: Any, converged: bool) -> None:
        self.elbo_history_ = np.array(history)
        self.elbo_, self.n_iter_, self.converged_ = float(history[-1]), len(history), converged

    def _check_loaded(self) -> None:
        """The compiled loops index the topics by word, and check no bounds."""
        if not hasattr(self, "components_"):
            return
        topics = self.components_
        if not (
            is_array(topics, "f", (len(topics), self.n_features_in_))
            and topics.size
            and np.all(np.isfinite(topics) & (topics > 0))
            and 0 < self.doc_topic_prior_ < np.inf
        ):
            raise ValueError("the topics do not match its words")

    def _topics(self) -> Variable:
        prior = Dirichlet(np.full(self.n_features_in_, self.topic_word_prior_))
        return Variable("topics", prior, Dirichlet(self.components_))

    def _documents(self, counts: csr_array) -> Documents:
        """The documents after an E-step from uniform proportions, under the present topics."""
        documents = Documents(counts, self._topics(), self.doc_topic_prior_)
        documents.e_step(Dirichlet(self.components_))
        return documents

    def _elbo(self, counts: csr_array) -> float:
        topics = self._topics()
        graph = FactorGraph([Documents(counts, topics, self.doc_topic_prior_)])
        return graph.elbo({topics: topics.start})
