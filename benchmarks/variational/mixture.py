"""Variational mixtures: speed, the number of clusters found, and the coverage of intervals."""

import time
import warnings

import numpy as np
from sklearn.datasets import load_iris, load_wine, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import BayesianGaussianMixture

from benchmarks.harness import SelfTimed, benchmark, compare, row, simulate
from lowfold import VariationalMixture
from lowfold.numerics.parallel import threads
from lowfold.variational.engine import FactorGraph, Variable
from lowfold.variational.engine.ascent import sweep
from lowfold.variational.mixture import MixtureLikelihood
from lowfold.variational.mixture.weights import WeightPrior


def problems(seed):
    """Named tables, each with its true labels."""
    rng = np.random.default_rng(seed)

    def blobs(sizes, d, spread=1.0, reach=8):
        centres = np.linalg.qr(rng.normal(size=(d, d)))[0][np.arange(len(sizes)) % d] * reach
        centres[d:] *= -1
        return make_blobs(sizes, centers=centres, cluster_std=spread, random_state=seed)

    def lone(X):
        return X, np.zeros(len(X))

    X, y = blobs([200, 150, 100], 3)
    grid = 8.0 * np.indices((3, 3)).reshape(2, -1).T
    return {
        "iris": load_iris(return_X_y=True),
        "wine": load_wine(return_X_y=True),
        "one": lone(rng.normal(size=(500, 4)) @ rng.normal(size=(4, 4))),
        "one, 1 column": lone(rng.normal(size=(2000, 1))),
        "one, 20 rows": lone(rng.normal(size=(20, 3))),
        "one, wide": lone(
            rng.normal(size=(80, 3)) @ rng.normal(size=(3, 500)) + rng.normal(size=(80, 500))
        ),
        "unequal sizes": blobs([2000, 200, 20], 2),
        "unequal spreads": blobs([300, 300, 300], 4, spread=[0.05, 0.5, 2], reach=12),
        "few rows": blobs([10, 10, 10], 2),
        "30 columns": blobs([150, 100, 100, 50], 30),
        "wide": blobs([40, 30, 20], 500, reach=20),
        "grid": make_blobs(900, centers=grid, random_state=seed),
        "discrete": (
            np.c_[X, np.ones(450), rng.random((450, 2)) < [0.5, 0.1], rng.poisson(2, 450)],
            y,
        ),
        "rounded": (X.round(), y),
        "duplicated": (np.tile(X, (2, 2)), np.tile(y, 2)),
    }


@benchmark("variational-speed-mixture")
def speed():
    """100,000 × 10 in 10 clusters. The error is the held-out loss in nats beyond the truth's."""
    rng = np.random.default_rng(0)
    centres = 1.5 * rng.normal(size=(10, 10))
    X, held_out = (
        centres[rng.integers(10, size=n)] + rng.normal(size=(n, 10)) for n in (100_000, 20_000)
    )
    squares = np.square(held_out[:, None] - centres).sum(axis=2)
    truth = np.log(np.exp(-squares / 2).mean(axis=1)).mean() - 5 * np.log(2 * np.pi)

    def ours():
        """The default fit needs few sweeps, so more are added to make at least 50."""
        model = VariationalMixture().fit(X)
        variables = [Variable(name, model.prior_[name], q) for name, q in model.posterior_.items()]
        paths = WeightPrior(10, 1.0, is_process=True).on(model.n_components_)[1]
        graph = FactorGraph([MixtureLikelihood(model.whitening_(X), *variables, paths)])
        q = {variable: variable.start for variable in variables}
        with threads():
            for _ in range(50 - 2 * model.n_iter_):
                q = sweep(graph, q)
        return model

    def peer():
        model, start = (
            BayesianGaussianMixture(n_components=10, max_iter=50, tol=0, random_state=0),
            time.perf_counter(),
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(X)
        return SelfTimed(model, time.perf_counter() - start)

    compare(
        "10 components, 50 sweeps; lowfold's time includes its search and its intervals",
        ours,
        {"scikit-learn": peer},
        lambda model: truth - model.score(held_out),
        "3× scikit-learn's 50 sweeps",
    )


@benchmark("variational-accuracy-mixture")
def accuracy():
    """The clusters found at the defaults in three draws, and their least adjusted Rand index."""
    row("table", "true", "found", "Rand index")
    draws = [problems(seed) for seed in range(3)]
    for name in draws[0]:
        fits = [
            (VariationalMixture(random_state=i).fit(draw[name][0]), *draw[name])
            for i, draw in enumerate(draws)
        ]
        rand = min(adjusted_rand_score(y, model.predict(X)) for model, X, y in fits)
        row(name, len(set(fits[0][2])), [model.n_components_ for model, _, _ in fits], rand)


def covered(seed):
    """Whether the corrected and the mean-field intervals hold the truth, in one draw."""
    rng, means = np.random.default_rng(seed), np.array([[0, 0], [2.5, 0]])
    X = means[(rng.random(2000) < 0.35).astype(int)] + rng.normal(size=(2000, 2))
    model = VariationalMixture(2, prune=False).fit(X)
    order = np.argsort(model.means_[:, 0])
    tables = model.mean_intervals().xs(0, level="column"), model.weight_intervals()
    truths, w = (means[:, 0], [0.65, 0.35]), model.weights_
    narrow = np.sqrt(model.covariances_[:, 0, 0] / w / 2000), np.sqrt(w * (1 - w) / 2000)
    return [
        [
            np.mean((table["lower"][order] < truth) & (truth < table["upper"][order])),
            np.mean(np.abs(table["mean"][order] - truth) < 1.96 * errors[order]),
        ]
        for table, truth, errors in zip(tables, truths, narrow, strict=True)
    ]


@benchmark("variational-accuracy-mixture-coverage")
def coverage():
    """Coverage of 95% intervals in 300 draws of two clusters that lie 2.5 deviations apart."""
    rates = np.mean(simulate(covered, [(seed,) for seed in range(300)]), axis=0)
    row("interval", "corrected", "mean-field")
    for name, rate in zip(["means", "weights"], rates, strict=True):
        row(name, *rate)
