"""Probabilistic PCA of every row of an incomplete Dask array, starting from its sample's fit."""

from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from lowfold.decomposition.factors.model import FactorModel
from lowfold.decomposition.factors.probabilistic_pca import ProbabilisticPCA
from lowfold.decomposition.standardised import Standardised, standardise, unwrapped
from lowfold.numerics.iteration import iterate
from lowfold.partitions import Partitions

# A pass that gains less than this many nats has moved the fit by far less than its standard error.
LEAST_GAIN = 0.01
MAX_PASSES = 100


def refit_to_all_rows(model: Any, X: Any) -> Any:
    """Maximise the likelihood of the observed cells by the EM algorithm.

    Each pass sums the expected moments of the rows, given their observed cells. The model of
    complete rows with those moments has a closed form, so nearly complete data need few passes.

    Parameters
    ----------
    model : ProbabilisticPCA, which may be `Standardised`
        Fitted to a sample of the rows. It is left as it is.
    X : Dask array of shape (n_samples, n_features)
        All the rows. Each part needs memory for a square matrix of the columns.

    Returns
    -------
    estimator
        A copy of `model`, fitted to them all.
    """
    from dask import compute

    model, is_scaled = deepcopy(model), isinstance(model, Standardised)
    if is_scaled:
        model.mean_, model.scale_ = compute(*standardise(X))
    units = (model.mean_, model.scale_) if is_scaled else (0.0, 1.0)
    table, log_likelihoods = Partitions(X), [-np.inf]
    n_rows = len(table)

    def step(state: tuple[Any, Any]) -> tuple[tuple[Any, Any], float]:
        _, fit = state
        noise = np.full_like(fit.mean_, fit.noise_variance_)
        factors = FactorModel(fit.mean_, fit.factor_loadings_.T, noise)
        first, second, log_likelihood = table.sum(
            partial(_expected_sums, factors, *units), raw=True
        )
        log_likelihoods.append(log_likelihood)
        shift = first / n_rows
        better = _fit_moments(fit, fit.mean_ + shift, second / n_rows - np.outer(shift, shift))
        return (fit, better), log_likelihood - log_likelihoods[-2]

    run = iterate(
        step,
        (unwrapped(model), unwrapped(model)),
        tol=LEAST_GAIN,
        max_iter=MAX_PASSES,
        name="Probabilistic PCA",
        remedy="Ask for fewer components, or leave out the emptiest columns.",
    )
    fit = run.state[0]  # the last one whose likelihood is known
    fit.log_likelihood_, fit.log_likelihood_history_ = (
        float(log_likelihoods[-1]),
        np.array(log_likelihoods[1:]),
    )
    fit.n_iter_, fit.converged_ = run.n_iter, run.converged
    if is_scaled:
        model.estimator_ = fit
    return model if is_scaled else fit


def _expected_sums(
    factors: FactorModel, mean: Any, scale: Any, part: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The sums of E[x − μ] and of E[(x − μ)(x − μ)ᵀ], and the log-likelihood."""
    X = (part - mean) / scale
    first, second, log_likelihood = np.zeros(X.shape[1]), np.zeros((X.shape[1],) * 2), 0.0
    for rows, posterior in factors.posteriors(X):
        missing = np.isnan(X[rows])
        filled = np.where(missing, factors.expected(posterior), X[rows]) - factors.mean
        first += filled.sum(axis=0)
        second += filled.T @ filled + np.diag(missing.sum(axis=0) * factors.noise)
        log_likelihood += posterior.log_densities.sum()
        if (lacking := missing.any(axis=1)).any():
            # A row's missing cells covary through the posterior covariance of its factors.
            variances, axes = np.linalg.eigh(posterior.covariances[lacking])
            roots = axes * np.sqrt(np.maximum(variances, 0))[:, None, :]
            for root in np.moveaxis(roots, 2, 0):
                spread = root @ factors.loadings.T * missing[lacking]
                second += spread.T @ spread
    return first, second, log_likelihood


def _fit_moments(like: ProbabilisticPCA, mean: np.ndarray, covariance: np.ndarray) -> Any:
    """Fit to 2p rows that have these moments, which is all that the model sees of them."""
    variances, axes = np.linalg.eigh(covariance)
    half = (axes * np.sqrt(len(mean) * np.maximum(variances, 0))).T
    return clone(like).fit(mean + np.vstack([half, -half]))
