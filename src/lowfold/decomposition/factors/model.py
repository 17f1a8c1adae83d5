"""The Gaussian model x = mean + A z + noise, and what a row's observed cells say about z."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lowfold.numerics.parallel import row_chunks
from lowfold.preprocessing.outliers import clip_cells

# Beyond this, forming a row's precision matrix loses half the digits, and the slower QR is used.
_MAX_SIGNAL_TO_NOISE = 1e8


@dataclass(frozen=True)
class Posterior:
    """The law of the factors z given the cells that were seen, for a chunk of n rows.

    If all rows are complete they share one covariance, so `seen` and `covariances` have length 1.
    """

    seen: np.ndarray  # (n or 1, p), of zeros and ones
    means: np.ndarray  # (n, d)
    covariances: np.ndarray  # (n or 1, d, d)
    residuals: np.ndarray  # (n, p): x − mean − A E[z], and zero where x is missing
    log_densities: np.ndarray  # (n,)


@dataclass(frozen=True)
class FactorModel:
    """N(mean, A Aᵀ + diag(noise)), with the p × d matrix A in `loadings`.

    A column without noise is a constant. It has no density, and is treated as never seen.
    """

    mean: np.ndarray
    loadings: np.ndarray
    noise: np.ndarray

    def chunks(self, n_rows: int) -> list[slice]:
        """Cut rows into chunks whose posteriors take bounded memory."""
        p, d = self.loadings.shape
        return row_chunks(n_rows, max(p, d * d), min_rows=32)

    def posteriors(self, X: np.ndarray) -> Iterator[tuple[slice, Posterior]]:
        """Each chunk of rows, with its posterior."""
        return ((rows, self.posterior(X[rows])) for rows in self.chunks(len(X)))

    def posterior(self, X: np.ndarray) -> Posterior:
        """Condition on one chunk of rows, where NaN marks a missing cell. A row costs p d² + d³."""
        p = len(self.mean)
        log_normalisers = np.log(2 * np.pi * self.noise, out=np.zeros(p), where=self.noise > 0)
        residuals = X - self.mean
        missing = np.isnan(residuals)
        seen = 1.0 - missing if missing.any() else np.ones((1, p))
        np.putmask(residuals, missing, 0)
        means, covariances, log_determinants = self._condition(residuals, seen)
        residuals -= means @ self.loadings.T
        residuals *= seen
        # A sum of squares, where Woodbury's difference would cancel when the noise is small.
        distances = residuals**2 @ self.whitening**2 + np.vecdot(means, means)
        log_densities = -(distances + log_determinants + seen @ log_normalisers) / 2
        return Posterior(seen, means, covariances, residuals, log_densities)

    def _condition(self, centred: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, ...]:
        """The factors' means, their covariances, and the log determinants of their precisions."""
        d, whitened = self.loadings.shape[1], self._whitened
        if len(seen) == 1 or np.vdot(whitened, whitened) > _MAX_SIGNAL_TO_NOISE:
            prior = np.broadcast_to(np.eye(d), (len(seen), d, d))
            q, r = np.linalg.qr(np.concatenate([seen[:, :, None] * whitened, prior], axis=1))
            roots = q[:, -d:]  # the prior's rows of Q R = (whitened; I) make these R⁻¹
            rotated = (centred * self.whitening).reshape(len(seen), -1, seen.shape[1]) @ q[:, :-d]
            log_determinants = 2 * np.log(np.abs(np.linalg.diagonal(r))).sum(axis=1)
            return (rotated @ roots.mT).reshape(-1, d), roots @ roots.mT, log_determinants
        precisions = self._information.T @ seen.T
        precisions[:: d + 1] += 1
        covariances, log_determinants = _invert_many(precisions.reshape(d, d, -1))
        evidence = centred @ (whitened * self.whitening[:, None])
        return np.einsum("nij,nj->ni", covariances, evidence), covariances, log_determinants

    def winsorized(self, X: np.ndarray) -> np.ndarray:
        """The rows with each outlying cell clipped, so that it cannot dominate the rest of its row.

        A nearly constant column has so small a unit that a new value there can be far out.
        """
        deviations = np.sqrt(np.vecdot(self.loadings, self.loadings) + self.noise)
        return clip_cells(X, self.mean, deviations)

    def expected(self, posterior: Posterior) -> np.ndarray:
        """The conditional mean of each cell, were it missing."""
        return self.mean + posterior.means @ self.loadings.T

    def deviations(self, posterior: Posterior) -> np.ndarray:
        """The conditional standard deviation of each cell, were it missing."""
        spread = np.vecdot(self.loadings @ posterior.covariances, self.loadings)
        return np.sqrt(self.noise + np.maximum(spread, 0))

    def prediction_errors(self, posterior: Posterior) -> np.ndarray:
        """Each observed cell less its mean given the rest of its row, and zero where missing."""
        leverages = np.vecdot(self._whitened @ posterior.covariances, self._whitened)
        return posterior.residuals / np.maximum(1 - leverages, np.finfo(float).eps)

    def whitened_axes(self) -> tuple[np.ndarray, np.ndarray]:
        """The left singular vectors and the singular values of A in units of the noise."""
        axes, strengths, _ = np.linalg.svd(self._whitened, full_matrices=False)
        return axes, strengths

    @cached_property
    def whitening(self) -> np.ndarray:
        """The factor that gives each column unit noise, and zero for a constant."""
        return np.where(self.noise > 0, self.noise, np.inf) ** -0.5

    @cached_property
    def _whitened(self) -> np.ndarray:
        return self.loadings * self.whitening[:, None]

    @cached_property
    def _information(self) -> np.ndarray:
        """What seeing each column adds to the precision of the factors."""
        return outer_rows(self._whitened, self._whitened)


def outer_rows(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The flattened outer product of each pair of rows."""
    return np.einsum("ni,nj->nij", left, right).reshape(len(left), -1)


def _invert_many(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Inverses (n, d, d) and log determinants of positive definite (d, d, n), overwritten.

    Working on one row of all the matrices at once is several times faster than calling LAPACK on
    each. The first loop leaves the inverse Cholesky factors R, and the second RᵀR.
    """
    for k, row in enumerate(matrices):
        known = matrices[:k, :k]
        shared = np.einsum("ijn,jn->in", known, row[:k])
        row[k] = 1 / np.sqrt(row[k] - np.einsum("in,in->n", shared, shared))
        row[k + 1 :] = 0
        np.einsum("ijn,in->jn", known, shared * -row[k], out=row[:k])
    log_determinants = -2 * np.log(matrices.diagonal()).sum(axis=1)
    for k in range(len(matrices)):
        products = np.einsum("in,ijn->jn", matrices[k:, k], matrices[k:, : k + 1])
        matrices[k, : k + 1] = matrices[: k + 1, k] = products
    return matrices.transpose(2, 0, 1), log_determinants
