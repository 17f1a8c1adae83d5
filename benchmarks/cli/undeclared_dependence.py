"""How often `find_dependence` sees dependence that no column declares, and how often it errs."""

from functools import partial

import numpy as np
from scipy.signal import lfilter

from benchmarks.harness import benchmark, row
from lowfold.model_selection import find_dependence

N_TABLES = 20


def units(rng, spread, n_traits=5, n_noise=2):
    """45 units of unequal size, shuffled, with skewed traits that vary within them by `spread`."""
    labels = rng.permutation(np.arange(45).repeat(rng.integers(2, 10, 45)))
    n = len(labels)
    traits = rng.normal(size=(45, n_traits))[labels] + spread * rng.normal(size=(n, n_traits))
    X = np.hstack([np.exp(traits / 2), rng.standard_t(4, (n, n_noise))])
    return X, rng.normal(size=45)[labels] + 0.4 * rng.normal(size=n), None


def trends(rng):
    """Each column grows as its own power of time."""
    values = np.linspace(1, 3, 150)[:, None] ** rng.uniform(0.5, 2, 6)
    values *= 1 + 0.05 * rng.normal(size=values.shape)
    return values[:, 1:], values[:, 0], None


def shuffled_series(rng, is_named):
    """Unrelated AR(2) series, beside their day, which has gaps."""
    values = lfilter([1], [1, -1.2, 0.25], rng.normal(size=(150, 5)), axis=0)
    day = rng.integers(1, 4, 150).cumsum()
    values = rng.permutation(np.column_stack([values, day]))
    return values[:, 1:], values[:, 0], {"day": values[:, -1]} if is_named else None


def sorted_rows(rng, key):
    """Independent rows with a true relationship, sorted by `key` of X and y."""
    X = np.exp(0.4 * (rng.normal(size=(150, 5)) + rng.normal(size=(150, 1))))
    y = X[:, 0] * X[:, 1] + np.log(X[:, 2]) + 0.3 * rng.normal(size=150)
    order = np.argsort(key(X, y))
    return X[order], y[order], None


def ages(rng):
    """Independent rows whose columns are all smooth curves in a year, with noise."""
    year = rng.integers(1940, 2020, 300)
    values = np.sin((year[:, None] - 1940) / rng.uniform(10, 40, 5))
    values += 0.3 * rng.normal(size=values.shape)
    return np.column_stack([values[:, 1:], year]), values[:, 0], {"year": year}


DEPENDENT = {
    "units, spread 0.2": partial(units, spread=0.2),
    "units, spread 0.35": partial(units, spread=0.35),
    "units, spread 0.5": partial(units, spread=0.5),
    "units, two traits": partial(units, spread=0.1, n_traits=2),
    "undated trends": trends,
    "shuffled, day named": partial(shuffled_series, is_named=True),
    "shuffled, unnamed": partial(shuffled_series, is_named=False),
}
INDEPENDENT = {
    "sorted by y": partial(sorted_rows, key=lambda X, y: y),
    "sorted by a predictor": partial(sorted_rows, key=lambda X, y: X[:, 0]),
    "sorted by a lost total": partial(sorted_rows, key=lambda X, y: y + X.sum(axis=1)),
    "curves in a year": ages,
}


def is_found(design, seed):
    X, y, clocks = design(np.random.default_rng(seed))
    return find_dependence(X, y, clocks=clocks) is not None


@benchmark("cli-undeclared-dependence")
def undeclared():
    """The share of tables in which dependence is found."""
    for goal, designs in ("all", DEPENDENT), ("none", INDEPENDENT):
        print(f"\nFound in {N_TABLES} tables of each. Goal: {goal}")
        for name, design in designs.items():
            row(name, float(np.mean([is_found(design, seed) for seed in range(N_TABLES)])))
