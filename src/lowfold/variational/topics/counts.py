"""A corpus as a checked sparse table of counts, with a row for each document."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator

from lowfold.memory import require_room
from lowfold.messages import listing
from lowfold.preprocessing.outliers import FAR_OUT
from lowfold.validation import check_features, column_names, fitted_columns, warn_caller


def check_counts(estimator: BaseEstimator, X: Any, reset: bool = False) -> csr_array:
    """A copy of `X` that stores each positive count once."""
    array = check_features(estimator, X, reset=reset, sparse=True)
    counts = csr_array(array, dtype=np.float64, copy=True)
    counts.sum_duplicates()
    counts.eliminate_zeros()
    if (negative := counts.data < 0).any():
        entry, names = negative.argmax(), column_names(X) and fitted_columns(estimator)
        row, column = counts.tocoo().row[entry], int(counts.indices[entry])
        raise ValueError(
            f"Negative values in data: X holds {counts.data[entry]:g} at row {row}, column "
            f"{names[column] if names else column!r}. Pass counts, not centred values."
        )
    return counts


def cap_document_lengths(counts: csr_array, n_topics: int) -> csr_array:
    """Scale down, in place, each document so much longer than most that it could take a topic."""
    lengths = counts.sum(axis=1)
    if (used := lengths[lengths > 0]).size:
        most = np.quantile(used, 0.9, method="lower") * max(FAR_OUT, len(used) / (8 * n_topics))
        if (long := np.flatnonzero(lengths > most)).size:
            warn_caller(
                f"The documents in row(s) {listing(long)} of X were scaled down to {most:,.6g} "
                "tokens, since longer ones would take a topic. Split them to use every token."
            )
            counts.data *= np.repeat(most / np.maximum(lengths, most), np.diff(counts.indptr))
    return counts


def require_tokens(counts: csr_array) -> None:
    """Refuse a corpus of empty documents."""
    if counts.nnz == 0:
        raise ValueError("X holds no tokens: every count is zero. Supply documents with words.")


def require_room_for_topics(counts: csr_array, n_topics: int) -> None:
    """Refuse a fit whose tables of topics against documents, words and topics are too large."""
    n_documents, n_words = counts.shape
    require_room(
        8 * n_topics * (n_documents + 8 * n_words + 8 * n_topics),
        f"{n_topics:,} topics of {n_words:,} words in {n_documents:,} documents",
        "Ask for fewer topics, drop rare words, or use partial_fit.",
    )
