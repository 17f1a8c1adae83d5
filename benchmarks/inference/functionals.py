"""The coverage of 95% intervals for functionals of a predicted distribution, and their cost."""

import numpy as np
import pandas as pd
from scipy.stats import norm

from benchmarks.harness import benchmark, measure, row, shared_file, simulate
from lowfold import GlobalFrechetRegression, LocalFrechetRegression, confidence_band
from lowfold.spaces import Wasserstein

SPACE = Wasserstein()
SHAPE = norm.ppf((np.arange(30) + 0.5) / 30)
FUNCTIONALS = {
    "mean": "mean",
    "std": "std",
    "90th": lambda d: d.quantile(0.9),
    "in range": lambda d: d.probability(70, 140),
    "above 150": lambda d: d.probability(150),
}


def values(quantiles):
    laws = SPACE.distributions(quantiles)
    ranges = [laws.probability(70, 140), laws.probability(150)]
    return np.column_stack([laws.mean(), laws.std(), laws.quantile(0.9), *ranges])


def barycentre(x):
    """At x = −1 it sits in the middle of the range, where a shift changes nothing at first."""
    return 120 + 15 * x + (25 + 5 * x) * SHAPE


def simulated_hits(design, n, n_groups, seed):
    """The shifts are larger where x is, and a group's rows share half of x and of the noise."""
    rng = np.random.default_rng(seed)
    groups = rng.integers(n_groups, size=n) if n_groups else None
    noise = rng.normal(size=(n, 3))
    if n_groups:
        noise = (noise + rng.normal(size=(n_groups, 3))[groups]) / 2**0.5
    x, shift, scale = np.hsplit(noise, 3)
    x = 2 * norm.cdf(x) - 1
    y = barycentre(x) + (15 + 5 * x) * shift + 10 * np.tanh(scale) * SHAPE
    model = (LocalFrechetRegression if design == "local" else GlobalFrechetRegression)(SPACE)
    if design == "effect":
        ends = values(barycentre(x.mean() + x.std() * np.c_[[-1, 1]]))
        where, truth = {"effect": 0}, np.diff(ends, axis=0) / (2 * x.std())
    else:
        at = np.array([[-1.0 if design == "edge" else 0.3]])
        where, truth = {"at": at}, values(barycentre(at))
    options = {"functional": FUNCTIONALS, "groups": groups, "jointly": False, "random_state": seed}
    return confidence_band(model, x, y, **where, **options).contains(truth)[0]


def glucose_days():
    """Each subject's days with half of their readings or more, with a flag for diabetes."""
    rows = pd.read_csv(shared_file("data/glucose.csv.gz"))
    rows["day"] = rows["minutes"] // 1440
    rows = rows[rows.groupby(["subject", "day"])["glucose"].transform("size") >= 144]
    days = rows[["subject", "day", "diagnosis"]].drop_duplicates()
    X, y = SPACE.from_table(
        rows, unit=["subject", "day"], value="glucose", predictors=days, n_levels=50
    )
    return X, y, X.index.get_level_values("subject").to_numpy()


def glucose_hits(y, subjects, n_subjects, seed):
    """Subjects are drawn from the study's own, whose barycentre is then the truth."""
    rng = np.random.default_rng(seed)
    drawn = [np.flatnonzero(subjects == s) for s in rng.choice(np.unique(subjects), n_subjects)]
    groups = np.arange(n_subjects).repeat([len(rows) for rows in drawn])
    x, model = rng.normal(size=(len(groups), 1)), GlobalFrechetRegression(SPACE)
    options = {"functional": FUNCTIONALS, "groups": groups, "jointly": False, "random_state": seed}
    found = confidence_band(model, x, y[np.concatenate(drawn)], [[0.0]], **options)
    return found.contains(values(y.mean(axis=0, keepdims=True)))[0]


@benchmark("inference-accuracy-functionals")
def simulated(count=250):
    print(f"\n{count} simulations each. Goal: 0.92 to 0.98")
    row("query", "rows", "groups", *FUNCTIONALS)
    for design in "inner", "edge", "effect", "local":
        for n, n_groups in [(200, 0)] if design == "local" else [(20, 0), (200, 0), (120, 20)]:
            cases = [(design, n, n_groups, seed) for seed in range(count)]
            row(design, n, n_groups or "", *np.mean(simulate(simulated_hits, cases), axis=0))


@benchmark("inference-accuracy-glucose-functionals")
def glucose(count=300):
    _, y, subjects = glucose_days()
    print(f"\nDays of glucose, grouped by subject; {count} studies each. Goal: 0.92 to 0.98")
    row("subjects", *FUNCTIONALS)
    for n in 19, 60:
        cases = [(y, subjects, n, seed) for seed in range(count)]
        row(n, *np.mean(simulate(glucose_hits, cases), axis=0))


@benchmark("inference-speed-functionals")
def speed():
    print("\nTime in range at 3 queries and 200 quantiles, on one thread, in seconds")
    row("rows", "intervals", "bands")
    for n in 100, 5000:
        _time_intervals(n)


def _time_intervals(n):
    rng, model = np.random.default_rng(0), GlobalFrechetRegression(SPACE)
    X = rng.normal(size=(n, 3))
    y = 120 + 10 * X[:, :1] + 25 * np.sort(rng.normal(size=(n, 200)))
    in_range = FUNCTIONALS["in range"]
    _, ours = measure(lambda: confidence_band(model, X, y, X[:3], functional=in_range), 1)
    row(n, ours, measure(lambda: confidence_band(model, X, y, X[:3]), 1)[1])
