"""How often the 95% intervals of mixed models with independent groups hold the truth."""

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.harness import benchmark, row, simulate
from lowfold import MixedModel

N_DATA_SETS = 1000
COEF = np.array([-0.3, 0.5, 0.4])  # the intercept, x within groups, and a treatment between them
CORRELATION = 0.3

# The family, the number of groups, the rows in each, and the random effects' SDs.
INTERCEPTS = {
    "Gaussian": ("gaussian", 50, 5, [1.0]),
    "Gaussian, few": ("gaussian", 10, 10, [1.0]),
    "Poisson": ("poisson", 100, 5, [0.7]),
    "binary": ("bernoulli", 100, 8, [1.5]),
    "binary pairs": ("bernoulli", 500, 2, [2.0]),
}
SLOPES = {
    "Gaussian": ("gaussian", 50, 8, [1.0, 0.5]),
    "Poisson": ("poisson", 80, 8, [0.7, 0.4]),
    "binary": ("bernoulli", 150, 12, [1.2, 0.8]),
}


def trial(seed, family, n_groups, size, sds):
    """Whether each interval covers, the estimate of the first SD, and whether the fit converged."""
    rng = np.random.default_rng(seed)
    g, k = np.repeat(np.arange(n_groups), size), len(sds)
    X = np.column_stack([np.ones(len(g)), rng.normal(size=len(g)), g % 2])
    covariance = np.outer(sds, sds) * np.where(np.eye(k), 1, CORRELATION)
    effects = rng.multivariate_normal(np.zeros(k), covariance, n_groups)
    eta = X @ COEF + np.sum(X[:, :k] * effects[g], axis=1)
    if family == "gaussian":
        y = rng.normal(eta)
    else:
        y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, expit(eta))
    frame = pd.DataFrame({"y": y, "x": X[:, 1], "treated": X[:, 2], "g": g})
    model = MixedModel(f"y ~ x + treated + ({'1 + x' if k > 1 else '1'} | g)", family).fit(frame)
    truth = np.concatenate([COEF, sds, [CORRELATION] * (k - 1)])
    table = pd.concat([model.intervals(), model.intervals(kind="random")])[: len(truth)]
    covers = (table["lower"] <= truth) & (truth <= table["upper"])
    return [*covers, table["estimate"].iloc[3], model.converged_]


def report(designs, *random_parameters):
    print(f"\nCoverage in % over {N_DATA_SETS} data sets, each ± 0.7. Goal: 93 to 97")
    row("", "intercept", "within", "between", *random_parameters, "SD bias", "converged")
    for name, design in designs.items():
        results = simulate(trial, [(seed, *design) for seed in range(N_DATA_SETS)])
        *coverage, sd, converged = np.mean(results, axis=0)
        row(name, *100 * np.array(coverage), f"{sd / design[3][0] - 1:+.1%}", f"{converged:.1%}")


@benchmark("variational-accuracy-mixed-intercepts")
def intercepts():
    report(INTERCEPTS, "SD")


@benchmark("variational-accuracy-mixed-slopes")
def slopes():
    report(SLOPES, "SD", "slope SD", "correlation")
