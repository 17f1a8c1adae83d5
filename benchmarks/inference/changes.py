"""The level, power and cost of `change_points`, and the cost of `compare_groups`."""

from functools import partial

import numpy as np
from scipy.signal import lfilter

from benchmarks.harness import benchmark, cost, row, shared_file, simulate
from lowfold import change_points, compare_groups, spaces

N_NULL, N_POWER = 200, 50


def noise(rng, n, width, memory):
    """An AR(1) series of unit variance."""
    shocks = np.sqrt(1 - memory**2) * rng.normal(size=(n + 100, width))
    return lfilter([1], [1, -memory], shocks, axis=0)[100:]


def directions(series):
    """The points of the sphere that 0.4 times these tangents lead to from its pole."""
    angles = 0.4 * np.linalg.norm(series, axis=1, keepdims=True)
    return np.hstack([0.4 * series * np.sinc(angles / np.pi), np.cos(angles)])


SPACES = {
    "line": (spaces.Euclidean(), 1, np.asarray),
    "3 columns": (spaces.Euclidean(), 3, np.asarray),
    "sphere": (spaces.Sphere(), 2, directions),
}
ROWS = np.arange(200)[:, None]
CHANGES = {
    "shift of 0.5": ([100], lambda y: y + 0.5 * (ROWS >= 100)),
    "shift of 1": ([100], lambda y: y + (ROWS >= 100)),
    "shift of 2": ([100], lambda y: y + 2 * (ROWS >= 100)),
    "four of 2": ([40, 80, 120, 160], lambda y: y + 2 * (ROWS // 40 % 2)),
    "spread × 1.5": ([100], lambda y: y * (1 + 0.5 * (ROWS >= 100))),
}


def is_rejected(name, n, memory, seed):
    space, width, place = SPACES[name]
    y = place(noise(np.random.default_rng([n, seed]), n, width, memory))
    return change_points(y, space, n_resamples=99, random_state=seed).pvalue <= 0.05


def is_found(name, memory, seed):
    """Whether any change is reported, and whether just the true ones are, within 10 rows."""
    truth, change = CHANGES[name]
    y = change(noise(np.random.default_rng(seed), len(ROWS), 3, memory))
    found = change_points(y, n_resamples=99, random_state=seed).positions
    return len(found) > 0, len(found) == len(truth) and np.abs(found - truth).max() <= 10


@benchmark("change-points-level")
def level():
    """How often a series without a change is rejected at 5%."""
    row("", "rows", "independent", "AR 0.7")
    for name in SPACES:
        for n in 100, 300:
            cases = ([(name, n, memory, seed) for seed in range(N_NULL)] for memory in (0, 0.7))
            row(name, n, *(float(np.mean(simulate(is_rejected, each))) for each in cases))


@benchmark("change-points-power")
def power():
    """How often changes in 200 rows of 3 columns are detected, and how often all are placed."""
    row("", "independent", "placed", "AR 0.7", "placed")
    for name in CHANGES:
        cases = ([(name, memory, seed) for seed in range(N_POWER)] for memory in (0, 0.7))
        row(name, *np.ravel([np.mean(simulate(is_found, each), axis=0) for each in cases]))


@benchmark("change-points-speed")
def speed():
    """Seconds and megabytes for 3 columns with three changes, and 999 resamples."""
    for n in 1_000, 10_000, 30_000:
        y = noise(np.random.default_rng(0), n, 3, 0.5) + (4 * np.arange(n) // n % 2)[:, None]
        row(n, *cost(partial(change_points, y)))


@benchmark("inference-speed-anova")
def anova():
    """Seconds and megabytes to compare 216 covariance matrices of 32 sensors in four samples."""
    data, space = np.load(shared_file("data/erp_covariances.npz")), spaces.AffineInvariant()
    row(space, *cost(partial(compare_groups, data["covariances"], data["label"], space)))
