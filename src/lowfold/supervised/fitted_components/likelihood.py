"""The maximum-likelihood fit of each dimension, under each structure of the noise Δ.

Columns are standardised and none is constant. ``cross`` holds their covariances with orthonormal
basis functions, so that the covariance of the fitted values is ``cross @ cross.T``. Log-likelihoods
are means over the rows.
"""

from typing import NamedTuple

import numpy as np

from lowfold.numerics.iteration import Run, iterate

# A column that y determines has an unbounded likelihood. It keeps this share of its variance.
_LEAST_NOISE = 1e-12


class Fit(NamedTuple):
    """The fit of one dimension d.

    The conditional mean moves along ``cross @ mixing``, where `mixing` is r × d and orthonormal,
    and `noise` is the diagonal of Δ.
    """

    log_likelihood: float
    eigenvalues: np.ndarray
    mixing: np.ndarray
    noise: np.ndarray
    n_iter: int = 1
    converged: bool = True


def fit_isotropic(cross: np.ndarray, deviations: np.ndarray, largest: int) -> list[Fit]:
    """Δ = σ²I in the user's units: the principal components of the fitted values."""
    values, mixing = _spectrum(cross * deviations[:, None])
    total, p = deviations @ deviations, len(cross)
    fits = []
    for d in range(largest + 1):
        variance = max(total - values[:d].sum(), _LEAST_NOISE * total) / p
        noise = variance / deviations**2
        fits.append(Fit(_log_likelihood(np.log(noise)), values, mixing[:, :d], noise))
    return fits


def fit_diagonal(cross: np.ndarray, largest: int, tol: float, max_iter: int) -> list[Fit]:
    """Diagonal Δ, by maximising in turn over the mean and over the variances."""

    def climb(d: int, start: np.ndarray) -> Run[np.ndarray]:
        def step(noise: np.ndarray) -> tuple[np.ndarray, float]:
            mixing = _spectrum(cross / np.sqrt(noise)[:, None])[1]
            updated = _unexplained(cross @ mixing[:, :d])
            # Variances come from subtraction, so changes near rounding cannot shrink further.
            return updated, np.max((np.abs(updated - noise) - 1e-14) / noise)

        return iterate(step, start, tol=tol, max_iter=max_iter)

    fits, residual, noise = [], _unexplained(cross), np.ones(len(cross))
    for d in range(largest + 1):
        # There can be several maxima. The last fit is a start that d + 1 can only improve on.
        run = min(climb(d, noise), climb(d, residual), key=lambda run: np.log(run.state).sum())
        noise = run.state
        values, mixing = _spectrum(cross / np.sqrt(noise)[:, None])
        log_likelihood = _log_likelihood(np.log(noise))
        fits.append(Fit(log_likelihood, values, mixing[:, :d], noise, run.n_iter, run.converged))
    return fits


def fit_unstructured(
    cross: np.ndarray, whitened: np.ndarray, variances: np.ndarray, largest: int
) -> list[Fit]:
    """Free Δ: the canonical correlations of X with the basis.

    The covariance of X has the nonzero eigenvalues `variances`, and `whitened` is `cross` in
    coordinates that whiten it. A ridge γ in it penalises the likelihood by γ tr Δ⁻¹ / 2.
    """
    explained, mixing = _spectrum(whitened)
    residual = np.maximum(1 - explained, _LEAST_NOISE)
    unrelated = _log_likelihood(np.log(variances))
    return [
        Fit(
            unrelated - np.log(residual[:d]).sum() / 2,
            explained / residual,
            mixing[:, :d],
            _unexplained(cross @ mixing[:, :d]),
        )
        for d in range(largest + 1)
    ]


def _spectrum(factor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    _, singular, right = np.linalg.svd(factor, full_matrices=False)
    return singular**2, right.T


def _unexplained(fitted: np.ndarray) -> np.ndarray:
    return np.maximum(1 - np.vecdot(fitted, fitted), _LEAST_NOISE)


def _log_likelihood(log_variances: np.ndarray) -> float:
    """The mean log-density of Gaussian rows whose covariance is the one that they estimate."""
    return -float(np.sum(log_variances + 1 + np.log(2 * np.pi))) / 2
