"""What every linear reducer shares: its attributes, its sign rule and its transform."""

from contextlib import nullcontext
from typing import Any

import numpy as np
from array_api_compat import array_namespace
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin
from sklearn.utils import get_tags

from lowfold.arrays import beside, is_on_device
from lowfold.numerics.linalg import leading_signs
from lowfold.numerics.parallel import row_chunks, thread_map, threads
from lowfold.numerics.sparse import times
from lowfold.partitions import TransformerMixin, by_rows
from lowfold.state import saved
from lowfold.validation import check_device_features, check_features


@saved(fitted="components_ loadings_ mean_ n_components_ n_features_in_")
class LinearReducer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A transformer with ``transform(X) = (X - mean_) @ components_.T``."""

    @by_rows
    def transform(self, X: Any) -> np.ndarray:
        """Project the rows of `X` onto the directions.

        Returns
        -------
        ndarray of shape (n_samples, n_components_)
            Lazy for a Dask collection, and on the device for a device's array.
        """
        if is_on_device(X):
            X = check_device_features(self, X)
            mean, axes = beside(self.mean_, X), beside(self.components_.T, X)
            chunks = row_chunks(X.shape[0], X.shape[1], like=X)
            parts = [(X[rows, :] - mean) @ axes for rows in chunks]
            return array_namespace(X).concat(parts)
        X = check_features(self, X, reset=False, sparse=get_tags(self).input_tags.sparse)
        if issparse(X):
            # Nothing is squared here, so late centring loses no more than X's own rounding.
            return times(X, self.components_.T) - self.components_ @ self.mean_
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
