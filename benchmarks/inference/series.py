"""False findings among series with a long memory, and what guarding against them costs."""

import numpy as np
from scipy.signal import lfilter

from benchmarks.harness import benchmark, row, simulate
from lowfold import AdditiveIndexClassifier, AdditiveIndexRegressor, compare_groups
from lowfold.model_selection import time_blocks

DAYS, N_STUDIES, N_FITS = np.arange(150), 200, 40


def series(rng, memory, width=1):
    return lfilter([1], [1, -memory], rng.normal(size=(350, width)), axis=0)[200:]


LABELS = {"halves": DAYS >= 75, "last fifth": DAYS >= 120, "ten runs": DAYS // 15 % 2}
RESPONSES = {
    "AR 0.95": lambda rng, labels: series(rng, 0.95),
    "random walk": lambda rng, labels: series(rng, 1),
    "three walks": lambda rng, labels: series(rng, 1, 3),
    "noisy walk": lambda rng, labels: series(rng, 1) + 3 * series(rng, 0),
    "volatile": lambda rng, labels: series(rng, 0) * np.exp(series(rng, 0.95) / 4),
    "shift of 1": lambda rng, labels: series(rng, 0) + labels[:, None],
    "shift of 3": lambda rng, labels: series(rng, 0) + 3 * labels[:, None],
}


def differs(response, design, seed):
    y = RESPONSES[response](np.random.default_rng(seed), LABELS[design])
    test = compare_groups(y, LABELS[design], time=DAYS, n_resamples=99, random_state=seed)
    return test.pvalue <= 0.05


@benchmark("inference-series-anova")
def anova():
    """How often `compare_groups` rejects at 5% in a series. Only the shifts are true."""
    row("", *LABELS)
    for response in RESPONSES:
        cases = ([(response, design, seed) for seed in range(N_STUDIES)] for design in LABELS)
        row(response, *(float(np.mean(simulate(differs, each))) for each in cases))


def has_structure(classes, is_related, seed):
    walks = np.random.default_rng(seed).normal(size=(200, 7)).cumsum(axis=0)
    X, y = walks[:, 1:], walks[:, 0] + 2 * is_related * walks[:, 1]
    model = AdditiveIndexClassifier() if classes else AdditiveIndexRegressor()
    y = y > np.median(y) if classes else y
    return model.fit(X, y, groups=time_blocks(np.arange(200))).structure_found_


@benchmark("additive-random-walks")
def walks():
    """How often an additive model finds structure in six random walks, in ten blocks of time."""
    row("", "unrelated", "related")
    for name, classes in ("regressor", False), ("classifier", True):
        cases = ([(classes, related, seed) for seed in range(N_FITS)] for related in (False, True))
        row(name, *(float(np.mean(simulate(has_structure, each))) for each in cases))
