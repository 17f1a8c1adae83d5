"""The additive index models on simulations: interactions, pure noise, and size."""

from runpy import run_path

import numpy as np

from benchmarks.harness import benchmark, cost, row, shared_file, simulate
from lowfold import AdditiveIndexClassifier, AdditiveIndexRegressor, SubspaceRegressor


def scores(X, y, n):
    models = AdditiveIndexRegressor(), SubspaceRegressor()
    return [model.fit(X[:n], y[:n]).score(X[n:], y[n:]) for model in models]


def ishigami_scores(seed):
    X = np.random.default_rng([1, seed]).uniform(-np.pi, np.pi, (2500, 10))
    return scores(X, np.sin(X[:, 0]) * (1 + 0.1 * X[:, 2] ** 4) + 7 * np.sin(X[:, 1]) ** 2, 500)


@benchmark("additive-ishigami")
def ishigami():
    """Of twelve draws of 500 rows with seven inert inputs, those with R² above 0.97."""
    found = np.array(simulate(ishigami_scores, [(seed,) for seed in range(12)]))
    for name, own in zip(["additive", "gradient"], found.T, strict=True):
        row(name, np.sum(own > 0.97), "least", own.min())


def problems():
    return run_path(str(shared_file("reference/subspace_problems.py")))


def subspace_scores(name, n, seed):
    return scores(*problems()["draw"](name, n + 2000, seed)[:2], n)


@benchmark("additive-subspace")
def subspace():
    """R² where the directions are straight and dense: five draws each of 200, 400 and 1,000."""
    row("", "additive", "gradient")
    means = []
    for name in problems()["NAMES"]:
        cases = [(name, n, seed) for n in (200, 400, 1000) for seed in range(20, 25)]
        means.append(np.mean(simulate(subspace_scores, cases), axis=0))
        row(name, *means[-1])
    row("mean", *np.mean(means, axis=0))


UNRELATED = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: rng.lognormal(0, 1.5, n),
    "Cauchy": lambda rng, n: rng.standard_cauchy(n),
    "mostly zero": lambda rng, n: rng.lognormal(0, 1.2, n) * (np.arange(n) < n / 5),
    "counts": lambda rng, n: rng.negative_binomial(0.15, 0.05, n),
    "rare class": lambda rng, n: np.where(np.arange(n) < max(3, n // 25), "yes", "no"),
    "five classes": lambda rng, n: rng.choice(list("abcde"), n),
}


def claims_structure(name, seed):
    rng = np.random.default_rng([1, seed])
    X = rng.lognormal(size=(rng.choice([40, 150, 500]), rng.choice([3, 10, 40])))
    y = UNRELATED[name](rng, len(X))
    model = AdditiveIndexClassifier() if y.dtype.kind == "U" else AdditiveIndexRegressor()
    return model.fit(X, y).structure_found_


@benchmark("additive-noise")
def noise():
    """How often structure is claimed in 200 tables of pure noise, with log-normal columns."""
    for name in UNRELATED:
        row(name, np.mean(simulate(claims_structure, [(name, seed) for seed in range(200)])))


@benchmark("additive-size")
def size():
    """Seconds, and megabytes of arrays beyond the input."""
    row("", "seconds", "MB", "R² of the mean")
    for n, p in (10_000, 50), (100_000, 50), (1_000_000, 50), (100, 20_000):
        rng, model = np.random.default_rng(0), AdditiveIndexRegressor()
        X = rng.normal(size=(n + 500, p))
        mean = 2 * X[:, 0] + np.abs(X[:, 1]) + np.tanh(X[:, 2]) * X[:, 3] * (n > p)
        y = mean + 0.5 * rng.normal(size=len(X))
        spent = cost(lambda X=X[:n], y=y[:n], model=model: model.fit(X, y))
        row(f"{n:,} × {p:,}", *spent, model.score(X[n:], mean[n:]))
