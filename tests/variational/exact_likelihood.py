"""A mixed model's likelihood from SciPy's densities, by importance sampling around each mode."""

import numpy as np
from scipy import sparse, stats
from scipy.special import expit, logsumexp, ndtr

from lowfold.variational.mixed.design import Design
from lowfold.variational.mixed.response import read_response, read_weights


def log_density(model, y, trials, eta, dispersion):
    if model.family == "poisson":
        return stats.poisson.logpmf(y, np.exp(eta))
    if model.family == "negative_binomial":
        return stats.nbinom.logpmf(y, 1 / dispersion, 1 / (1 + dispersion * np.exp(eta)))
    if model.family == "gamma":
        return stats.gamma.logpdf(y, 1 / dispersion, scale=dispersion * np.exp(eta))
    chance = (ndtr if model.link == "probit" else expit)(eta).clip(1e-15, 1 - 1e-15)
    return stats.binom.logpmf(y, trials, chance)


def exact_log_likelihood(model, frame, coef, covariances, dispersion, n_draws=2000):
    """The same draws are used at any parameters, so differences are far more exact than values."""
    design, rng = Design(model.coding_, frame, learn=False), np.random.default_rng(0)
    response = read_response(design, model.family, read_weights(model.weights, frame))
    fixed, blocks = design.offset() + design.fixed().values @ np.asarray(coef), []
    for name, covariance in covariances.items():
        codes, levels = design.groups(name)
        root = np.linalg.cholesky(covariance + 1e-12 * np.eye(len(covariance)))
        indicators = sparse.eye_array(len(levels), format="csr")[codes]
        loadings = np.hstack([block.values for block in design.random(name)]) @ root
        blocks += [indicators * column[:, None] for column in loadings.T]
    A, n = sparse.hstack(blocks, format="csr"), len(frame)
    links = sparse.block_array([[None, A], [A.T, None]])
    count, labels = sparse.csgraph.connected_components(links, directed=False)
    total = 0.0
    for label in range(count):
        rows = labels[:n] == label

        def density(shifts, rows=rows):
            y, trials = response.y[rows], response.sizes[rows]
            return log_density(model, y, trials, fixed[rows] + shifts, dispersion)

        total += _integral(density, A[rows][:, labels[n:] == label].toarray(), n_draws, rng)
    return total


def _integral(density, A, n_draws, rng):
    mode, h = np.zeros(A.shape[1]), 1e-3
    for _ in range(50):
        down, here, up = density(A @ mode + h * np.array([[-1], [0], [1]]))
        precision = np.eye(len(mode)) + (A.T * (2 * here - up - down) / h**2) @ A
        step = np.linalg.solve(precision, (up - down) / (2 * h) @ A - mode)
        mode += step / max(1, np.abs(A @ step).max(initial=0))
        if np.abs(step).max(initial=0) < 1e-6:
            break
    root = np.linalg.cholesky(np.linalg.inv(precision))
    z = stats.qmc.MultivariateNormalQMC(0 * mode, seed=rng).random(2 ** round(np.log2(n_draws)))
    v = mode + z @ root.T
    logs = density(v @ A.T).sum(axis=1) + (np.sum(z**2, axis=1) - np.sum(v**2, axis=1)) / 2
    return logsumexp(logs) - np.log(len(z)) + np.log(np.diag(root)).sum()
