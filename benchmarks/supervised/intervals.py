"""The coverage and width of the additive index regressor's prediction intervals."""

import warnings

import numpy as np
import pandas as pd

from benchmarks.harness import benchmark, row
from benchmarks.supervised.additive_tables import FURTHER, one_hot, reference, tuned_lightgbm
from lowfold import AdditiveIndexRegressor

LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)
HEADINGS = (*(f"{level:.0%}" for level in LEVELS), "worst fifth")


def tested(X, y, X_test, y_test, **options):
    """Each test row's prediction, its width at 90%, and whether each level covers it."""
    model = AdditiveIndexRegressor().fit(X, y, **options)
    with warnings.catch_warnings(action="ignore"):  # the small tables cannot support every level
        limits = np.array([model.predict_interval(X_test, level) for level in LEVELS]).T
    covered = (limits[0] <= y_test[:, None]) & (y_test[:, None] <= limits[1])
    return np.c_[model.predict(X_test), (limits[1] - limits[0])[:, LEVELS.index(0.9)], covered]


def summary(results):
    """The `HEADINGS`, and the mean width."""
    means, widths, *covered = np.vstack(results).T
    fifths = np.array_split(covered[LEVELS.index(0.9)][np.argsort(means, kind="stable")], 5)
    return *np.mean(covered, axis=1), min(map(np.mean, fifths)), widths.mean()


def lightgbm_width(X, y, splits):
    """The narrowest constant width that covers 90% of the test rows, which flatters the peer."""
    errors = [y[b] - tuned_lightgbm(X[a], y[a], False, 1)(X[b]) for a, b in splits]
    return 2 * np.quantile(np.abs(np.concatenate(errors)), 0.9)


def compare_on(tables):
    row("", *HEADINGS, "width / LightGBM's")
    results = []
    for name, table in tables.items():
        if not table.classes:
            X, y = reference().load(name, table)
            splits = reference().folds(y, False)
            *shares, width = summary([tested(X.take(a), y[a], X.take(b), y[b]) for a, b in splits])
            results.append([*shares, width / lightgbm_width(one_hot(X), y, splits)])
            row(name, *results[-1])
    *shares, ratios = np.transpose(results)
    row("mean", *np.mean(shares, axis=1), np.exp(np.log(ratios).mean()))


@benchmark("intervals-tables")
def design_tables():
    """The 16 reference tables with a numeric target."""
    compare_on(reference().TABLES)


@benchmark("intervals-further")
def further_tables():
    """Seven tables that played no part in the design."""
    compare_on({name: reference().Table(*fields) for name, fields in FURTHER.items()})


RESPONSES = {
    "straight": lambda X, rng: X[:, :3] @ [1, 0.7, 0.5] + rng.normal(size=len(X)),
    "curved": lambda X, rng: np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(0, 0.5, len(X)),
    "noise": lambda X, rng: rng.normal(size=len(X)),
    "skewed": lambda X, rng: X[:, 0] + rng.lognormal(size=len(X)),
    "uneven": lambda X, rng: X[:, 0] + rng.normal(0, np.exp(0.7 * X[:, 1])),
    "counts": lambda X, rng: rng.poisson(np.exp(X[:, 0])),
    "amounts": lambda X, rng: rng.gamma(rng.poisson(np.exp(X[:, 0] - 0.5))),
}


def independent_rows(name, n, p, rng):
    X = rng.normal(size=(n + 500, p))
    y = RESPONSES[name](X, rng)
    return tested(X[:n], y[:n], X[n:], y[n:])


def new_units(name, n, size, rng):
    """Units of `size` rows, which their traits or their names give away. Each test row is new."""
    units = np.r_[np.arange(n) // size, n + np.arange(500)]
    X = pd.DataFrame(rng.normal(size=(n + 500, 6))[units]).add_prefix("trait")
    X["dose"] = rng.normal(size=n + 500)
    y = (
        (X.dose + X.trait0).to_numpy()
        + rng.normal(size=n + 500)[units]
        + rng.normal(0, 0.5, len(X))
    )
    if name == "named":
        X["unit"] = [f"unit {unit}" for unit in units]
    return tested(X[:n], y[:n], X[n:], y[n:], groups=units[:n])


@benchmark("intervals-simulated")
def simulated():
    """Small, wide, skewed and grouped tables, each drawn 20 times and tested on 500 new rows."""
    sizes = [("straight", 30, 5), ("curved", 30, 5), ("noise", 30, 5), ("curved", 100, 10)]
    sizes += [("straight", 40, 200), ("noise", 40, 200), ("straight", 100, 1000)]
    sizes += [(name, 500, 5) for name in ("noise", "skewed", "uneven", "counts", "amounts")]
    units = [("traits", 300, 10), ("named", 300, 10), ("named", 300, 3), ("traits", 300, 30)]
    for draw, second, cases in (independent_rows, "columns", sizes), (new_units, "size", units):
        row(f"rows, {second}", *HEADINGS, "width")
        for case in cases:
            results = [draw(*case, np.random.default_rng(100 + seed)) for seed in range(20)]
            row(" ".join(map(str, case)), *summary(results))
