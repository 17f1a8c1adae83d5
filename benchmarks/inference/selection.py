"""The speed of variable selection, and its false and missed selections."""

from functools import partial

import numpy as np
from scipy.stats import norm

from benchmarks.harness import benchmark, compare, cost, row, simulate
from benchmarks.r_peers import run_r
from lowfold import GlobalFrechetRegression
from lowfold.inference import select_variables, stability_selection
from lowfold.spaces import Sphere, Wasserstein

TRUE = [0, 3, 7]
MODEL = GlobalFrechetRegression(Wasserstein())


def predictors(n, p, correlation, rng):
    """Neighbouring columns are correlated, as in an autoregression."""
    X = rng.normal(size=(n, p))
    for j in range(1, p):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    return X


def distributions(X, effect, rng, n_levels=50):
    """Two columns move the mean, and one the spread."""
    first, second, third = effect * X[:, TRUE].T
    means = first - second + rng.normal(size=len(X))
    spreads = rng.gamma(16, (2.5 + 2 * np.tanh(third / 2)) / 16)
    return means[:, None] + spreads[:, None] * norm.ppf((np.arange(n_levels) + 0.5) / n_levels)


def directions(X, effect, rng):
    first, second, third = effect * X[:, TRUE].T
    y = np.column_stack([first - second, third, np.full(len(X), 6)]) + rng.normal(size=(len(X), 3))
    return y / np.linalg.norm(y, axis=1, keepdims=True)


def objective(X, y, allowances):
    """The authors' objective, projection included."""
    Z, space = (X - X.mean(axis=0)) / X.std(axis=0) * np.sqrt(allowances.clip(0)), Wasserstein()
    slopes = np.linalg.solve(Z.T @ Z + len(Z) * np.eye(Z.shape[1]), Z.T @ y)
    return np.sum((space.restore(space.embed(y.mean(axis=0) + Z @ slopes)) - y) ** 2)


@benchmark("inference-speed-selection")
def speed():
    """500 × 50, 100 quantiles, 20 budgets. The error is the objective's excess at the worst one."""
    rng, budgets = np.random.default_rng(0), np.linspace(0.5, 10, 20)
    X = predictors(500, 50, 0.5, rng)
    y = distributions(X, 0.5, rng, 100)

    def ours():
        return select_variables(MODEL, X, y, budgets=budgets, cv=None).path.to_numpy()

    def objectives(path):
        return np.array([objective(X, y, allowances) for allowances in path])

    call, least = "FRiSO_univar2wass(X, Y, tauseq = tau)", objectives(ours())
    compare(
        "The path",
        ours,
        {"fastfrechet": partial(run_r, "fastfrechet", call, "t(fit)", X=X, Y=y, tau=budgets)},
        lambda path: max(objectives(path) / least - 1, key=abs),
        "2× fastfrechet, whose error is relative to lowfold's objective",
    )
    row("rows", "columns", "function", "seconds", "peak MB")
    for n, p in [(500, 50), (100, 2000), (50_000, 50)]:
        X = predictors(n, p, 0.5, rng)
        y = distributions(X, 0.5, rng)
        for select in (select_variables, stability_selection)[: 1 + (n < 1000)]:
            row(n, p, select.__name__[:9], *cost(partial(select, MODEL, X, y)))


SETTINGS = {
    # rows, columns, correlation, effect, visits, on the sphere
    "independent": (200, 30, 0.0, 0.5, 1, False),
    "correlated": (200, 30, 0.7, 0.5, 1, False),
    "p > n": (80, 300, 0.5, 1.0, 1, False),
    "sphere": (200, 30, 0.5, 0.5, 1, True),
    "no signal": (200, 30, 0.5, 0.0, 1, False),
    "none, p > n": (80, 300, 0.5, 0.0, 1, False),
    "none, 4 visits": (200, 30, 0.5, 0.0, 4, False),
}


def mistakes(setting, seed):
    """False and missed selections, by cross-validation and then by stability."""
    n, p, correlation, effect, visits, is_curved = SETTINGS[setting]
    rng, groups = np.random.default_rng(seed), np.arange(n) // visits
    X = predictors(n // visits, p, correlation, rng)
    y = (directions if is_curved else distributions)(X, effect, rng)[groups]
    X = X[groups] + (visits > 1) * 0.3 * rng.normal(size=(n, p))
    model = GlobalFrechetRegression(Sphere()) if is_curved else MODEL
    truth, counts = np.isin(np.arange(p), TRUE if effect else []), []
    for select in (select_variables, partial(stability_selection, n_pairs=25)):
        support = select(model, X, y, groups=groups, random_state=seed).support
        counts += [np.sum(support & ~truth), np.sum(truth & ~support)]
    return counts


@benchmark("inference-accuracy-selection")
def accuracy():
    """Mean numbers of false and missed selections in 15 studies, with 3 true variables or none."""
    row("", "CV false", "CV missed", "stable false", "stable missed")
    for setting in SETTINGS:
        row(setting, *np.mean(simulate(mistakes, [(setting, seed) for seed in range(15)]), axis=0))
