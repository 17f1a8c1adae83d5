"""The forest's accuracy at its defaults, and its time beside scikit-learn's forests."""

from functools import partial

import numpy as np
from scipy.stats import norm
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor

from benchmarks.harness import benchmark, compare, row, simulate
from lowfold import FrechetForest, GlobalFrechetRegression
from lowfold.spaces import Wasserstein

STANDARD = norm.ppf((np.arange(50) + 0.5) / 50)


def friedman(X):
    x = X.T
    return 2 * np.sin(np.pi * x[0] * x[1]) + 4 * (x[2] - 0.5) ** 2 + 2 * x[3] + x[4]


PROBLEMS = {
    # columns, noise, and the mean of each distribution
    "Friedman": (10, 0.3, friedman),
    "noisy Friedman": (10, 2.0, friedman),
    "one column": (1, 0.5, lambda X: np.sin(8 * X[:, 0])),
    "steps": (10, 0.3, lambda X: 2.0 * (X[:, 0] > 0.5) * (X[:, 1] > 0.3)),
    "100 columns": (100, 0.3, friedman),
    "flat mean": (10, 1.0, lambda X: 0 * X[:, 0]),
}


def draw(problem, n, rng):
    """Predictors, noisy distributions, and their true conditional means."""
    p, noise, mean = PROBLEMS[problem]
    X = rng.random((n, p))
    means, spreads = mean(X)[:, None], 0.5 + X[:, [-1]]
    y = means + noise * rng.normal(size=(n, 1)) + spreads * rng.gamma(25, 0.04, (n, 1)) * STANDARD
    return X, y, means + spreads * STANDARD


def predictions(model, X, y, queries):
    return model.fit(X, y).predict(queries)


def errors(problem, seed):
    rng = np.random.default_rng(seed)
    (X, y, _), (queries, fresh, truth) = draw(problem, 400, rng), draw(problem, 2000, rng)
    forest = FrechetForest(Wasserstein())
    # The mean and spread determine these responses, and spare the peers the cost of 50 outputs.
    summaries = np.column_stack([y.mean(axis=1), y.std(axis=1)])
    peers = [RandomForestRegressor(random_state=0), ExtraTreesRegressor(random_state=0)]
    fits = [predictions(m, X, y, queries) for m in (forest, GlobalFrechetRegression(Wasserstein()))]
    basis = np.array([np.ones(50), STANDARD / STANDARD.std()])
    fits += [predictions(peer, X, summaries, queries) @ basis for peer in peers]
    honesty = forest.oob_error_ / np.mean((fits[0] - fresh) ** 2)
    return [*(np.mean((fit - truth) ** 2) for fit in fits), honesty]


@benchmark("frechet-accuracy-forest")
def accuracy():
    """Squared distance from the true regression of distributions, n = 400, in 5 studies."""
    row("", "FrechetForest", "global", "RandomForest", "ExtraTrees", "OOB / new error")
    for problem in PROBLEMS:
        row(problem, *np.mean(simulate(errors, [(problem, seed) for seed in range(5)]), axis=0))


@benchmark("frechet-speed-forest")
def speed():
    """200 trees on 1,000 × 10 with 50 quantiles, and 1,000 queries. Ours tunes itself too."""
    rng = np.random.default_rng(0)
    (X, y, _), (queries, _, truth) = (draw("Friedman", 1000, rng) for _ in range(2))
    ours, peer = FrechetForest(Wasserstein()), ExtraTreesRegressor(200, random_state=0)

    def error(answer):
        return np.mean((answer - truth) ** 2)

    fit_ours, fit_peer = (partial(predictions, model, X, y, queries) for model in (ours, peer))
    compare("Fit and predict", fit_ours, {"ExtraTrees, serial": fit_peer}, error, "faster")
    peers = {"ExtraTrees, serial": partial(peer.predict, queries)}
    compare("Predict", partial(ours.predict, queries), peers, error, "faster")
