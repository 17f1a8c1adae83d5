"""Adjustment for a confounder that shifts most columns of X by three deviations."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from benchmarks.harness import benchmark, row, simulate
from lowfold import AdditiveIndexClassifier, AdditiveIndexRegressor, AdditiveIndexSurvival

DESIGNS = [(400, 20, 6), (400, 20, "age"), (200, 500, 6), (200, 500, "age"), (900, 20, 300)]
TARGETS = ["number", "two classes", "three classes", "survival"]


def draw(rng, n, p, confounder):
    """X with its confounder z, which is an age or one of so many batches, and z's effect on y."""
    if confounder == "age":
        z = rng.normal(size=n)
        shifts = np.column_stack([0.8 * (z**2 - 1) + np.sin(2 * z), np.tanh(2 * z), z])
    else:
        z = pd.Categorical(rng.integers(confounder, size=n))
        shifts = rng.normal(size=(confounder, 3))[np.asarray(z)]
    shifts = (shifts - shifts.mean(axis=0)) / shifts.std(axis=0)
    loadings = 3**0.5 * rng.normal(size=(3, p)) * (rng.random(p) < 0.6)
    loadings[:, :3] = 0.5 * rng.normal(size=(3, 3))
    X = pd.DataFrame(rng.normal(size=(n, p)) + shifts @ loadings).add_prefix("x")
    return X.assign(z=z), 1.5 * shifts[:, 0]


def outcome(design, target, strength, adjust, seed):
    """Whether structure is found, and the share of the importance that the true columns have."""
    rng = np.random.default_rng([7, seed])
    X, effect = draw(rng, *design)
    eta = effect + strength * (X.x0 - X.x1 + 1.5 * np.tanh(2 * X.x2)).to_numpy()
    if target == "number":
        model, y = AdditiveIndexRegressor, eta + rng.normal(size=len(X))
    elif target == "survival":
        times, ends = rng.exponential(np.exp(-eta)), rng.exponential(3, len(X))
        model, y = AdditiveIndexSurvival, (np.minimum(times, ends), times < ends)
    else:
        odds = softmax(np.outer(eta, [0, 1, -1][: 2 + (target != "two classes")]), axis=1)
        model, y = AdditiveIndexClassifier, np.sum(odds.cumsum(1) < rng.random((len(X), 1)), 1)
    fit = model(adjust=adjust).fit(X, y)
    importances = fit.feature_importances_[:-1]
    return fit.structure_found_, importances[:3].sum() / max(importances.sum(), 1e-300)


@benchmark("additive-adjustment")
def adjustment():
    """Structure found in 40 tables without any, and in 10 with three true columns."""
    row("", "false", "found", "true share", "unadjusted share")
    for design in DESIGNS:
        for target in TARGETS:
            null, adjusted, plain = (
                np.mean(simulate(outcome, [(design, target, *case, s) for s in range(count)]), 0)
                for case, count in [((0, "z"), 40), ((1, "z"), 10), ((1, None), 10)]
            )
            row("{} × {}, {}; ".format(*design) + target, null[0], *adjusted, plain[1])
