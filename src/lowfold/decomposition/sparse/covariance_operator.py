"""A covariance matrix S as the sparse methods use it, whether or not it is small enough to form."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import LinAlgError, lapack

from lowfold.decomposition.eigensolvers import direct_eigenpairs
from lowfold.decomposition.spectrum import Spectrum


@dataclass(frozen=True)
class FormedCovariance:
    """S held as a p × p matrix."""

    matrix: np.ndarray

    @property
    def variances(self) -> np.ndarray:
        return self.matrix.diagonal()

    @property
    def size(self) -> int:
        """The entries that a product reads."""
        return self.matrix.size

    def times(self, vectors: np.ndarray) -> np.ndarray:
        """``vectors @ S``, for a stack of rows."""
        return _sparse_product(vectors, self.matrix)

    def solve(self, columns: np.ndarray, ridge: float, right_side: np.ndarray) -> np.ndarray:
        """Solve with the block of S + ridge · I on these columns."""
        return _ridge_solve(self.matrix[columns[:, None], columns], ridge, right_side)

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        """``vectors @ S @ vectors.T``, the covariance of their scores."""
        return self.times(vectors) @ vectors.T

    def leading(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The largest eigenvalues, and their eigenvectors in rows."""
        values, vectors = direct_eigenpairs(self.matrix, count)
        return values, vectors.T


@dataclass(frozen=True)
class FactoredCovariance:
    """S = F Fᵀ held as its p × n factor F, the centred columns over √(n − 1), for p > n."""

    factor: np.ndarray

    @property
    def variances(self) -> np.ndarray:
        return np.vecdot(self.factor, self.factor)

    @property
    def size(self) -> int:
        return self.factor.size

    def times(self, vectors: np.ndarray) -> np.ndarray:
        return _sparse_product(vectors, self.factor) @ self.factor.T

    def solve(self, columns: np.ndarray, ridge: float, right_side: np.ndarray) -> np.ndarray:
        part = self.factor[columns]
        if len(part) <= part.shape[1]:
            return _ridge_solve(part @ part.T, ridge, right_side)
        if ridge == 0:
            raise LinAlgError("The matrix is singular.")
        # Woodbury's identity keeps the system n × n.
        return (right_side - part @ _ridge_solve(part.T @ part, ridge, right_side @ part)) / ridge

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        projected = _sparse_product(vectors, self.factor)
        return projected @ projected.T

    def leading(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        values, scores = FormedCovariance(self.factor.T @ self.factor).leading(count)
        return values, np.linalg.qr(self.factor @ scores.T)[0].T


@dataclass(frozen=True)
class SparseCovariance:
    """S held as the rows of a large sparse matrix, which are centred only in products."""

    spectrum: Spectrum

    @cached_property
    def variances(self) -> np.ndarray:
        return self.spectrum.columns.scaled_deviations**2

    @property
    def size(self) -> int:
        return self.spectrum.X.nnz

    @property
    def n_rows(self) -> int:
        return self.spectrum.X.shape[0]

    def times(self, vectors: np.ndarray) -> np.ndarray:
        return (self.spectrum.table.body.T @ self._scores(vectors)).T / (self.n_rows - 1)

    def solve(self, columns: np.ndarray, ridge: float, right_side: np.ndarray) -> np.ndarray:
        table = self.spectrum.table
        part, offset = table.body[:, columns], table.offset[columns]
        scatter = (part.T @ part).toarray() - self.n_rows * np.outer(offset, offset)
        return _ridge_solve(scatter / (self.n_rows - 1), ridge, right_side)

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        projected = self._scores(vectors)
        return projected.T @ projected / (self.n_rows - 1)

    def leading(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        return self.spectrum.solve(count)

    def _scores(self, vectors: np.ndarray) -> np.ndarray:
        table, used = self.spectrum.table, np.flatnonzero(vectors.any(axis=0))
        if 3 * len(used) < vectors.shape[1]:
            return table.body[:, used] @ vectors[:, used].T - vectors @ table.offset
        return table.body @ vectors.T - vectors @ table.offset


Covariance = FormedCovariance | FactoredCovariance | SparseCovariance


def _sparse_product(vectors: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """``vectors @ matrix``, reading only the rows that matter if those are few."""
    if matrix.size > 2**14:
        used = np.flatnonzero(vectors.any(axis=0))
        if 3 * len(used) < len(matrix):
            return vectors[:, used] @ matrix[used]
    return vectors @ matrix


def _ridge_solve(scratch: np.ndarray, ridge: float, right_side: np.ndarray) -> np.ndarray:
    scratch.flat[:: len(scratch) + 1] += ridge
    # LAPACK is called directly because SciPy's wrappers cost more than a small factorisation.
    _, solution, failed = lapack.dposv(scratch.T, right_side, lower=True, overwrite_a=True)
    if failed:
        raise LinAlgError("The matrix is singular.")
    return solution
