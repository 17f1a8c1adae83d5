"""What every linear reducer shares: its attributes, its sign rule and its transform."""

from contextlib import nullcontext
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import get_tags

from lowfold.numerics.linalg import leading_signs
from lowfold.numerics.parallel import row_chunks, thread_map, threads
from lowfold.validation import check_features


class LinearReducer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A transformer with ``transform(X) = (X - mean_) @ components_.T``."""

    def transform(self, X: Any) -> np.ndarray:
        """Project the rows of `X` onto the directions.

        Returns
        -------
        ndarray of shape (n_samples, n_components_)
        """
        X = check_features(self, X, reset=False, sparse=get_tags(self).input_tags.sparse)
        if issparse(X):
            # Nothing is squared here, so late centring loses no more than X's own rounding.
            return X @ self.components_.T - self.components_ @ self.mean_
        scores = np.empty((len(X), self.n_components_))

        def project(rows: slice) -> None:
            np.matmul(X[rows] - self.mean_, self.components_.T, out=scores[rows])

        chunks = row_chunks(*X.shape)
        # BLAS would wake its threads for each small chunk, which on a busy machine costs tenfold.
        with threads(getattr(self, "n_jobs", None)) if len(chunks) > 1 else nullcontext():
            list(thread_map(project, chunks))
        return scores

    def _set_directions(
        self, components: np.ndarray, mean: np.ndarray, deviations: np.ndarray
    ) -> None:
        """Store directions that are given in the user's units, for columns with these moments."""
        loadings = components * deviations
        # A direction among constant columns has no standardised form, and stands for itself.
        is_flat = ~loadings.any(axis=1)
        loadings[is_flat] = components[is_flat]
        loadings /= np.linalg.norm(loadings, axis=1, keepdims=True)
        # Signs follow the loadings, so that a change of units cannot flip them.
        signs = leading_signs(loadings)[:, None]
        loadings *= signs
        self.components_, self.loadings_ = components * signs, loadings
        self.mean_, self.n_components_ = mean, len(components)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_
