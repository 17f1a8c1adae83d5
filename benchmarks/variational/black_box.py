"""`approximate_posterior` against long runs of Hamiltonian Monte Carlo, and its cost in calls."""

import time
import warnings

import numpy as np
from scipy.special import expit

from benchmarks.harness import benchmark, row
from lowfold import approximate_posterior


def regression(family, n, d):
    """Correlated predictors and N(0, 2²) priors. Like the others, it takes a batch of points."""
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(n, d)) + rng.normal(size=(n, 1))) / np.sqrt(d)
    eta = X @ rng.normal(size=d)
    y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.random(n) < expit(eta)

    def log_density(b):
        eta = b @ X.T
        mean = np.exp(eta) if family == "poisson" else expit(eta)
        cumulant = mean if family == "poisson" else np.logaddexp(0, eta)
        return (y * eta - cumulant).sum(-1) - (b * b).sum(-1) / 8, (y - mean) @ X - b / 4

    return log_density, d


def eight_schools(x):
    """Rubin's data, non-centred, with a half-Cauchy(5) prior on the scale and N(0, 5²) mean."""
    y, sd = np.array([[28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]])
    mu, tau, z = x[..., :1], np.exp(x[..., 1:2]), x[..., 2:]
    pull = (y - mu - tau * z) / sd**2
    prior = -(mu**2) / 50 + x[..., 1:2] - np.log1p(tau**2 / 25)
    for_mu = pull.sum(-1, keepdims=True) - mu / 25
    for_tau = tau * (pull * z).sum(-1, keepdims=True) + 1 - 2 * tau**2 / (25 + tau**2)
    value = prior[..., 0] - ((pull * sd) ** 2 + z**2).sum(-1) / 2
    return value, np.concatenate([for_mu, for_tau, tau * pull - z], axis=-1)


def hamiltonian_sd(log_density, fit, n_chains=200, n_steps=400):
    """The fit only sets the mass matrix and the start, so any error of its own dies away."""
    rng, root = np.random.default_rng(0), np.linalg.cholesky(fit.covariance)
    x, draws = fit.sample(n_chains, 0), []
    value, gradient = log_density(x)
    for _ in range(n_steps):
        momentum, step = rng.normal(size=x.shape), rng.uniform(0.02, 0.4, (n_chains, 1))
        threshold = value - (momentum**2).sum(1) / 2 - rng.exponential(size=n_chains)
        y, slope = x, gradient
        for _ in range(8):
            momentum = momentum + step / 2 * slope @ root
            y = y + step * momentum @ root.T
            height, slope = log_density(y)
            momentum = momentum + step / 2 * slope @ root
        keep = height - (momentum**2).sum(1) / 2 > threshold
        x[keep], value[keep], gradient[keep] = y[keep], height[keep], slope[keep]
        draws.append(x.copy())
    return np.concatenate(draws[n_steps // 5 :]).std(axis=0)


@benchmark("variational-accuracy-black-box")
def accuracy():
    cases = {
        "logistic": regression("logistic", 60, 5),
        "Poisson": regression("poisson", 40, 5),
        "eight schools": (eight_schools, 10),
        "skewed": (lambda x: ((2 * x - np.exp(x)).sum(-1), 2 - np.exp(x)), 1),
    }
    print("\nThe worst ratio of an SD to that of MCMC. Goal: within 10% after correction")
    row("target", "family", "q's own", "corrected", "calls", "trustworthy")
    for name, (log_density, d) in cases.items():
        truth = None
        for family in ("full", "diagonal"):
            with warnings.catch_warnings(action="ignore"):
                fit = approximate_posterior(log_density, np.zeros(d), family=family)
                truth = hamiltonian_sd(log_density, fit) if truth is None else truth
            ratios = np.sqrt([fit.variational_covariance.diagonal(), fit.sd**2]) / truth
            worst = (ratio[np.abs(ratio - 1).argmax()] for ratio in ratios)
            row(name, family, *worst, fit.n_calls, fit.trustworthy)


def counts_in_time(x):
    """Poisson counts whose log rates follow an autoregression."""
    y, steps = 3 + np.arange(len(x)) % 5, 4 * (x[1:] - 0.9 * x[:-1])
    gradient = y - np.exp(x) - np.append(0, steps) + 0.9 * np.append(steps, 0)
    return y @ x - np.exp(x).sum() - steps @ steps / 8, gradient


@benchmark("variational-speed-black-box")
def speed():
    print("\nA Poisson autoregression. The error is the largest gap between SDs and Laplace's")
    row("parameters", "family", "steps", "calls", "seconds", "error", "trustworthy")
    for d in (2, 10, 50, 1000):
        start = time.perf_counter()
        fit = approximate_posterior(counts_in_time, np.zeros(d))
        seconds = time.perf_counter() - start
        differences = np.eye(d)[1:] - 0.9 * np.eye(d)[:-1]
        hessian = np.diag(np.exp(fit.mean)) + 4 * differences.T @ differences
        error = np.abs(fit.sd / np.sqrt(np.linalg.inv(hessian).diagonal()) - 1).max()
        row(d, fit.family, fit.n_iter, fit.n_calls, seconds, error, fit.trustworthy)
