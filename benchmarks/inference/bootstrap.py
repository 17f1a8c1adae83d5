"""How often a resampled subspace's radius and intervals hold the truth, and what they cost."""

import time

import numpy as np

from benchmarks.harness import benchmark, row, simulate
from lowfold import PCA, SIR, GradientLearning, bootstrap_subspace

N_RESAMPLES = 19  # the fewest that give a 95% radius, which leaves time for more data sets


def directions(p, d):
    basis = np.zeros((p, d))
    for k in range(d):
        basis[3 * k : 3 * k + 3, k] = np.array([2, 2, 1]) / 3
    return basis


def noise(rng, n, visits, p):
    """Unit variances, of which half is shared by a subject's visits."""
    subjects = np.repeat(rng.normal(size=(n // visits, p)), visits, axis=0)
    return (subjects + rng.normal(size=(n, p))) / np.sqrt(2)


def spiked(rng, n, visits, truth):
    p, d = truth.shape
    return noise(rng, n, visits, p) + noise(rng, n, visits, d) * [2, 1.5][:d] @ truth.T, None


def indexed(rng, n, visits, truth):
    """One or two indices of columns whose neighbours have correlation 0.5."""
    p, d = truth.shape
    root = np.linalg.cholesky(0.5 ** np.abs(np.subtract.outer(range(p), range(p))))
    X = noise(rng, n, visits, p) @ root.T
    u = X @ truth
    signal = np.sin(u[:, 0]) + u[:, 0] / 2 if d == 1 else u[:, 0] / (0.5 + (u[:, 1] + 1.5) ** 2)
    return X, signal + 0.4 * noise(rng, n, visits, 1)[:, 0]


def classified(rng, n, visits, truth):
    X, y = indexed(rng, n, visits, truth)
    return X, y > 1


def trial(seed, reducer, make, n, p, visits):
    """Whether the radius covers, and the share of the non-zero and zero coefficients covered."""
    truth = directions(p, reducer.n_components)
    X, y = make(np.random.default_rng(seed), n, visits, truth)
    groups = np.arange(n) // visits if visits > 1 else None
    result = bootstrap_subspace(reducer, X, y, groups, n_resamples=N_RESAMPLES, random_state=seed)
    metric, table = result.metric, result.variable_intervals()
    nearest = metric.nearest(truth, metric.normalised(result.reducer.components_.T))
    coefficients = (nearest.T * metric.scale).ravel()
    holds = ((table["lower"] <= coefficients) & (coefficients <= table["upper"])).to_numpy()
    radius, matters = result.confidence_radius(), coefficients != 0
    return (
        result.distance_to(truth) <= radius,
        holds[matters].mean(),
        holds[~matters].mean(),
        radius,
    )


def coverage(count, cases):
    print(f"\nCoverage at 95% in {count:,} data sets, of {N_RESAMPLES} splits. Goal: 92–98%")
    row("case", "rows × columns", "radius", "non-zeros", "zeros", "mean radius")
    for name, (reducer, make, n, p, visits) in cases.items():
        trials = simulate(trial, [(seed, reducer, make, n, p, visits) for seed in range(count)])
        row(name, f"{n} × {p}", *np.mean(trials, axis=0))


@benchmark("inference-accuracy-subspace-pca")
def principal_components():
    coverage(1000, {"PCA": (PCA(2), spiked, 200, 10, 1), "5 visits": (PCA(2), spiked, 300, 10, 5)})


@benchmark("inference-accuracy-subspace-sir")
def sliced():
    coverage(1000, {"SIR": (SIR(1), indexed, 300, 10, 1)})


@benchmark("inference-accuracy-subspace-sir-visits")
def sliced_with_visits():
    coverage(1000, {"5 visits": (SIR(1), indexed, 300, 10, 5)})


@benchmark("inference-accuracy-subspace-gradients")
def gradients():
    coverage(150, {"gradients": (GradientLearning(1), indexed, 200, 6, 1)})


@benchmark("inference-accuracy-subspace-harder")
def harder():
    cases = {
        "PCA, tall": (PCA(2), spiked, 5000, 10, 1),
        "PCA, 12 groups": (PCA(1), spiked, 240, 10, 20),
        "PCA, wide": (PCA(1), spiked, 60, 100, 1),
        "SIR, classes": (SIR(1), classified, 300, 10, 1),
        "SIR, plane": (SIR(2), indexed, 400, 10, 1),
    }
    coverage(200, cases)


@benchmark("inference-speed-subspace")
def speed():
    truth = directions(50, 2)
    X, _ = spiked(np.random.default_rng(0), 500_000, 1, truth)
    print("\n999 resamples of 500,000 × 50. Goal: far less than 999 fits")
    row("reducer", "seconds", "fits", "error", "95% radius")
    reducer = PCA(2).fit(X)
    start = time.perf_counter()
    reducer.fit(X)
    middle = time.perf_counter()
    result = bootstrap_subspace(reducer, X, n_resamples=999)
    radius, seconds = result.confidence_radius(), time.perf_counter() - middle
    row("PCA", seconds, seconds / (middle - start), result.distance_to(truth), radius)
