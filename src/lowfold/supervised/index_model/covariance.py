"""The posterior covariance of a weighted ridge regression, whose features are in rows."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import get_blas_funcs

from lowfold.numerics.linalg import inverse_cholesky
from lowfold.numerics.parallel import row_chunks, thread_map
from lowfold.state import saved

# Products of features run at full speed only on at least this many rows.
_CHUNK_ROWS = 2048


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """``left @ right`` as float64, but computed in the precision of the larger of them."""
    dtype = left.dtype if left.size > right.size else right.dtype
    return (left.astype(dtype, copy=False) @ right.astype(dtype, copy=False)).astype(float)


def weighted_gram(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Σᵢ wᵢ fᵢfᵢᵀ, accumulated in float64."""
    roots = np.sqrt(weights).astype(features.dtype)

    def of(rows: slice) -> np.ndarray:
        scaled = features[:, rows] * roots[rows]
        return (scaled @ scaled.T).astype(float, copy=False)

    first, *others = row_chunks(len(weights), len(features), _CHUNK_ROWS)
    return sum(thread_map(of, others), of(first)) if others else of(first)


@saved("ridge_covariance")
@dataclass(frozen=True)
class Covariance:
    """C = RᵀR for a triangular `root` R or, with more features than rows, diag(prior) − RᵀR."""

    root: np.ndarray
    prior: np.ndarray | None = None

    @classmethod
    def of(
        cls, features: np.ndarray, weights: np.ndarray, prior: np.ndarray
    ) -> tuple["Covariance", float]:
        """(Σᵢ wᵢ fᵢfᵢᵀ + diag(1 / prior))⁻¹, and the log of det(prior) / det(C)."""
        if len(features) <= len(weights):
            precision = weighted_gram(features, weights)
            diagonal = np.einsum("ii->i", precision)
            # This outweighs the sums' rounding errors, which could leave them indefinite.
            diagonal *= 1 + 20 * np.finfo(features.dtype).eps.item()
            diagonal += 1 / prior
            try:
                root = inverse_cholesky(precision)
            except np.linalg.LinAlgError:  # an almost exact fit by collinear columns
                if features.dtype == float:
                    raise
                return cls.of(features.astype(float), weights.astype(float), prior)
            return cls(root), np.log(prior).sum() - 2 * np.log(root.diagonal()).sum()
        scaled = features * np.sqrt(weights)
        scaled *= np.sqrt(prior)[:, None]
        inner = inverse_cholesky(scaled.T @ scaled + np.eye(len(weights)))
        root = inner @ scaled.T
        root *= np.sqrt(prior)
        return cls(root, prior), -2 * np.log(inner.diagonal()).sum()

    def times(self, vector: np.ndarray) -> np.ndarray:
        product = self.root.T @ (self.root @ vector)
        return product if self.prior is None else self.prior * vector - product

    def diagonal(self) -> np.ndarray:
        squares = np.einsum("ij,ij->j", self.root, self.root)
        if self.prior is None:
            return squares
        return np.maximum(self.prior - squares, 1e-12 * self.prior)

    def block(self, features: np.ndarray) -> np.ndarray:
        """The covariance matrix of some of the coefficients."""
        product = self.root[:, features].T @ self.root[:, features]
        return product if self.prior is None else np.diag(self.prior[features]) - product

    def variances(self, features: np.ndarray) -> np.ndarray:
        """fᵢᵀCfᵢ for each column of `features`."""
        if self.prior is not None:
            features = features.astype(float, copy=False)
            whole = np.einsum("i,ij,ij->j", self.prior, features, features)
            return np.maximum(whole - np.sum((self.root @ features) ** 2, axis=0), 0)
        root = self.root.astype(features.dtype, copy=False)
        triangular_product = get_blas_funcs("trmm", [features])

        def of(rows: slice) -> np.ndarray:
            whitened = triangular_product(1, root, features[:, rows].T, side=1, lower=1, trans_a=1)
            return np.einsum("ij,ij->i", whitened, whitened)

        chunks = row_chunks(features.shape[1], len(features), _CHUNK_ROWS)
        return np.concatenate(list(thread_map(of, chunks)), dtype=float)
