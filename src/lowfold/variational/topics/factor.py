"""The documents of a corpus, as one factor over the topics."""

import numpy as np
from scipy.sparse import csr_array

from lowfold.numerics.parallel import row_chunks, thread_map
from lowfold.variational.engine import Beliefs, Dirichlet, Factor, Natural, Variable

# A document has converged once a step moves this fraction of its tokens to other topics.
_DOCUMENT_TOL = 1e-4
_MAX_DOCUMENT_STEPS = 200


class Documents(Factor):
    """p(words | topics), bounded over each document's proportions and each token's topic.

    The tokens' topics are never stored. The proportions are, in `concentrations`, and each new
    belief about the topics raises the ELBO in them from where they were, so it cannot fall.

    Parameters
    ----------
    X : csr_array of shape (n_documents, n_words)
    topics : Variable
        A Dirichlet of shape (n_topics, n_words).
    prior : float
        The concentration of each topic in a document's prior.
    """

    def __init__(self, X: csr_array, topics: Variable, prior: float) -> None:
        self.variables, self.X = (topics,), X
        n_topics = len(topics.start.mean)
        self.prior = Dirichlet(np.full(n_topics, prior))
        self.concentrations = np.add.outer(X.sum(axis=1) / n_topics, self.prior.concentration)
        self._seen: Dirichlet | None = None

    def expected_log_density(self, q: Beliefs) -> float:
        self.e_step(q[self.variables[0]])
        return self.elbo

    def message(self, variable: Variable, q: Beliefs) -> Natural:
        self.e_step(q[variable])
        return (self.counts,)

    def e_step(self, topics: Dirichlet) -> None:
        """Fit the proportions to `topics`, and record their `elbo` and expected `counts`."""
        if topics is not self._seen:
            self.e_step_on(topics.mean_log)
            self._seen = topics

    def e_step_on(self, log_topics: np.ndarray) -> None:
        """The same, given the words' log probabilities or their expectations."""
        weights, offsets = _scaled_exp(np.ascontiguousarray(log_topics.T))
        # Each chunk returns a table over all words, so it must hold several entries for each word.
        n_documents, n_words = self.X.shape
        length = max(self.X.nnz // n_documents, 1)
        chunks = row_chunks(n_documents, length + weights.shape[1], min_rows=4 * n_words // length)
        elbo, ratio_sums = 0.0, np.zeros_like(weights)
        for part, ratio_sum in thread_map(lambda rows: self._fit(rows, weights, offsets), chunks):
            elbo += part
            ratio_sums += ratio_sum
        self._seen, self.elbo, self.counts = None, elbo, (ratio_sums * weights).T

    def _fit(
        self, rows: slice, word_weights: np.ndarray, word_offsets: np.ndarray
    ) -> tuple[float, np.ndarray]:
        from lowfold.variational.topics.kernels import entry_products, fit_documents

        X, concentrations = self.X[rows], self.concentrations[rows]
        settings = self.prior.concentration[0], _DOCUMENT_TOL, _MAX_DOCUMENT_STEPS
        fit_documents(X.indptr, X.indices, X.data, word_weights, concentrations, *settings)
        proportions = Dirichlet(concentrations)
        weights, offsets = _scaled_exp(proportions.mean_log)
        totals = entry_products(X.indptr, X.indices, weights, word_weights)
        elbo = X.data @ (np.log(totals) + word_offsets[X.indices]) + X.sum(axis=1) @ offsets
        ratios = csr_array((X.data / totals, X.indices, X.indptr), X.shape)
        return elbo - proportions.kl(self.prior).sum(), ratios.T @ weights


def _scaled_exp(logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """exp(logs − offset) and each row's offset, floored so that no product underflows."""
    offsets = logs.max(axis=1)
    return np.exp(np.maximum(logs - offsets[:, None], -300)), offsets
