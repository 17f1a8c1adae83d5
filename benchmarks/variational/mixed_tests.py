"""How often the tests of mixed models reject a true null hypothesis at 5%."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.harness import benchmark, row, simulate
from lowfold import MixedModel

N_DATA_SETS = 1000


def grid(**sizes):
    return pd.DataFrame(
        dict(zip(sizes, np.indices(sizes.values()).reshape(len(sizes), -1), strict=True))
    )


def effect(rng, frame, *columns):
    codes = frame.groupby(list(columns)).ngroup().to_numpy()
    return rng.normal(size=codes.max() + 1)[codes]


def split_plot(rng, blocks, treatments=2, plot_sd=1.0):
    d = grid(block=blocks, a=treatments, sub=4)
    d["y"] = (
        effect(rng, d, "block") + plot_sd * effect(rng, d, "block", "a") + rng.normal(size=len(d))
    )
    return d, "y ~ factor(a) + (1 | block/a)", "gaussian"


def crossed_slopes(rng):
    d = grid(subject=30, item=6, a=2)
    slopes = 0.3 * effect(rng, d, "subject") + effect(rng, d, "item")
    d["y"] = effect(rng, d, "subject") + effect(rng, d, "item") + (d.a - 0.5) * slopes
    d["y"] += rng.normal(size=len(d))
    return d, "y ~ a + (a | subject) + (a | item)", "gaussian"


def unbalanced(rng, groups, arms=2):
    d = pd.DataFrame({"g": np.repeat(range(groups), rng.integers(2, 30, groups))})
    d["a"], d["y"] = d.g % arms, 0.7 * effect(rng, d, "g") + rng.normal(size=len(d))
    return d, "y ~ factor(a) + (1 | g)", "gaussian"


def unbalanced_slopes(rng):
    d = grid(g=12, t=8).sample(frac=0.6, random_state=rng)
    d["y"] = effect(rng, d, "g") + 0.4 * effect(rng, d, "g") * d.t + rng.normal(size=len(d))
    return d, "y ~ t + (t | g)", "gaussian"


def counts(rng, family, mean=20, size=2, groups=20, rows=10, between=False, linear=False):
    """Negative binomial counts. If `linear`, the variance is a multiple of the mean."""
    d = grid(g=groups, row=rows)
    d["a"] = d.g % 2 if between else rng.normal(size=len(d))
    mu = mean * np.exp(0.5 * effect(rng, d, "g"))
    shape = size * (mu / mean if linear else 1)
    d["y"] = rng.poisson(mu * (rng.gamma(shape, 1 / shape, len(d)) if size < np.inf else 1))
    return d, "y ~ a + (1 | g)", family


def shares(rng, trials, spread, groups=15, between=False):
    d = grid(g=groups, row=8).assign(n=trials)
    d["a"] = d.g % 2 if between else rng.normal(size=len(d))
    d["y"] = rng.binomial(d.n, expit(effect(rng, d, "g") + spread * rng.normal(size=len(d))))
    return d, "cbind(y, n - y) ~ a + (1 | g)", "binomial"


def amounts(rng):
    d = grid(g=8, row=6)
    d["a"], d["y"] = d.g % 2, np.exp(0.5 * effect(rng, d, "g")) * rng.gamma(3, size=len(d))
    return d, "y ~ a + (1 | g)", "gamma"


GAUSSIAN = {
    **{f"split plot, {b} blocks": partial(split_plot, blocks=b) for b in (3, 4, 5, 6)},
    "3 blocks, 3 treatments": partial(split_plot, blocks=3, treatments=3),
    "3 blocks, weak plots": partial(split_plot, blocks=3, plot_sd=0.5),
    "slopes of 6 items": crossed_slopes,
    "8 unequal groups": partial(unbalanced, groups=8),
    "12 unequal, 3 arms": partial(unbalanced, groups=12, arms=3),
    "slopes, 40% missing": unbalanced_slopes,
}
COUNTS = {
    "within groups": {},
    "between groups": {"between": True},
    "between 8 groups": {"between": True, "groups": 8},
    "mean 2, size 1": {"mean": 2, "size": 1},
    "mean 0.6, size 0.5": {"mean": 0.6, "size": 0.5, "groups": 40, "rows": 5},
    "3 rows a group": {"groups": 50, "rows": 3},
    "variance 11 × mean": {"linear": True},
    "mild, size 50": {"size": 50},
    "not overdispersed": {"size": np.inf},
}
OTHERS = {
    "overdispersed shares": partial(shares, trials=20, spread=0.8),
    "plain shares": partial(shares, trials=20, spread=0),
    "binary, between": partial(shares, trials=1, spread=0, groups=24, between=True),
    "gamma, 8 groups": amounts,
}


def trial(seed, design):
    frame, formula, family = design(np.random.default_rng(seed))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = MixedModel(formula, family).fit(frame)
    return model.anova()["pvalue"].iloc[0] < 0.05, model.overdispersed_, model.converged_


def report(title, designs):
    print(f"\n{title}: % of {N_DATA_SETS} null data sets, each ± 0.7. Goal: 3.5 to 6.5 rejected")
    row("".ljust(24), "rejected", "overdispersed", "converged")
    for name, design in designs.items():
        results = simulate(trial, [(seed, design) for seed in range(N_DATA_SETS)])
        row(name.ljust(24), *100 * np.mean(results, axis=0))


@benchmark("variational-accuracy-mixed-tests-gaussian")
def gaussian():
    report("Gaussian", GAUSSIAN)


@benchmark("variational-accuracy-mixed-tests-counts")
def overdispersed():
    for family in "poisson", "negative_binomial":
        report(
            family, {name: partial(counts, family=family, **own) for name, own in COUNTS.items()}
        )
    report("Other families", OTHERS)


def residual_trial(seed, design):
    frame, formula, family = design(np.random.default_rng(seed))
    check = MixedModel(formula, family).fit(frame).check_residuals(frame, random_state=[1, seed])
    return bool(check.findings())


@benchmark("variational-accuracy-mixed-residuals")
def residuals():
    """How often the residual check fails a model that is right. Goal: at most 5%."""
    designs = {
        "Gaussian, crossed": crossed_slopes,
        "Gaussian slopes": unbalanced_slopes,
        "Poisson": partial(counts, family="poisson", size=np.inf),
        "Poisson pairs": partial(counts, family="poisson", size=np.inf, groups=100, rows=2),
        "negative binomial": partial(counts, family="negative_binomial", mean=2, size=1),
        "shares": OTHERS["plain shares"],
        "gamma": amounts,
    }
    for name, design in designs.items():
        failures = simulate(residual_trial, [(seed, design) for seed in range(N_DATA_SETS // 2)])
        row(name.ljust(24), 100 * np.mean(failures))
