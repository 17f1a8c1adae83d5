"""Probabilistic PCA on tables with gaps, and factor analysis."""

import time

import numpy as np
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.decomposition import FactorAnalysis
from sklearn.impute import KNNImputer, SimpleImputer

from benchmarks.harness import SelfTimed, benchmark, compare, optional, row
from lowfold import ProbabilisticPCA


def hide(X, rng):
    return np.where(rng.random(X.shape) < 0.2, np.nan, X)


def log_likelihood(X, mean, loadings, noise):
    covariance = loadings.T @ loadings + noise * np.eye(len(mean))
    total = 0
    for x, seen in zip(X - mean, ~np.isnan(X), strict=True):
        block = covariance[np.ix_(seen, seen)]
        total += np.linalg.slogdet(2 * np.pi * block)[1] + x[seen] @ np.linalg.solve(block, x[seen])
    return -total / 2


@benchmark("decomposition-speed-probabilistic-pca")
def speed():
    """Fit 5,000 × 100 with 20% missing. The error is the nats short of the maximum likelihood."""
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(5000, 10)) @ rng.normal(size=(10, 100))
    X = hide(signal + rng.normal(size=signal.shape), rng)
    best = ProbabilisticPCA(10, tol=1e-15).fit(X).log_likelihood_

    def ours():
        model = ProbabilisticPCA(10).fit(X)
        return model.mean_, model.factor_loadings_, model.noise_variance_

    def rustypca():
        """Timed once: it is slow, and compiled ahead of time, so it needs no warm-up."""
        model, start = optional("rustypca").PPCA(10), time.perf_counter()
        model.fit(X)
        seconds = time.perf_counter() - start
        return SelfTimed((model.mean_, model.components_, model.noise_variance_), seconds)

    compare(
        "10 components",
        ours,
        {"rustypca": rustypca},
        lambda answer: abs(best - log_likelihood(X, *answer)),
        "10× rustypca",
    )


@benchmark("decomposition-accuracy-probabilistic-pca")
def accuracy():
    """Imputation of standardised real tables at the defaults, and factor analysis of them."""
    loaded = {"wine": load_wine(), "cancer": load_breast_cancer(), "diabetes": load_diabetes()}
    tables = {name: (t.data - t.data.mean(0)) / t.data.std(0) for name, t in loaded.items()}
    row("20% hidden", "method", "RMS error", "95% coverage", "components")
    for name, X in tables.items():
        gappy = hide(X, np.random.default_rng(0))
        gaps = np.isnan(gappy)
        for noise in ("isotropic", "diagonal"):
            model = ProbabilisticPCA(noise=noise).fit(gappy)
            filled, std = model.impute(gappy, return_std=True)
            errors = (filled - X)[gaps]
            coverage = np.mean(np.abs(errors) < 1.96 * std[gaps])
            row(name, noise, np.sqrt(np.mean(errors**2)), coverage, model.n_components_)
        for peer in (KNNImputer(), SimpleImputer()):
            errors = (peer.fit_transform(gappy) - X)[gaps]
            row(name, type(peer).__name__, np.sqrt(np.mean(errors**2)))
    row("complete", "factors", "log-likelihood", "scikit-learn's")
    for name, X in tables.items():
        for d in (1, 2, 3, 4, 5):
            models = ProbabilisticPCA(d, noise="diagonal"), FactorAnalysis(d)
            row(name, d, *(f"{model.fit(X).score(X) * len(X):.2f}" for model in models))
