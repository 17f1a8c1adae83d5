"""Reduction for responses in a metric space: directions, predictions and verdicts."""

import numpy as np
from scipy.linalg import expm
from scipy.stats import gamma, norm
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer

from benchmarks.harness import benchmark, row, shared_file
from benchmarks.supervised.problems import subspace_error
from lowfold import (
    PHD,
    SAVE,
    SIR,
    FrechetForest,
    GlobalFrechetRegression,
    GradientLearning,
    LocalFrechetRegression,
    LocalizedSIR,
    PrincipalFittedComponents,
    SectionedSIR,
)
from lowfold.spaces import AffineInvariant, LogEuclidean, Sphere, Wasserstein

INVERSE = [SIR, SAVE, PHD, LocalizedSIR, SectionedSIR, PrincipalFittedComponents]
LEVELS = (np.arange(50) + 0.5) / 50
Z = norm.ppf(LEVELS)
TRUTH = np.zeros((20, 2))
TRUTH[:4, 0], TRUTH[[2, 3, 18, 19], 1] = 0.5, [0.5, -0.5, 0.5, 0.5]


# Each takes two indices and a source of unit noise. Without noise it gives the regression function.
def location(u, v, noise):
    return (np.sin(1.5 * u) + u * v / 2 + 0.3 * noise())[:, None] + Z


def location_and_scale(u, v, noise):
    scale = (0.5 + np.abs(v)) * (1 + 0.15 * noise().clip(-4, 4))
    return (u**2 / 2 + u + 0.5 * noise())[:, None] + scale[:, None] * Z


def faint_shape(u, v, noise):
    skew = 0.02 * (np.tanh(2 * v) + 0.2 * noise())
    shape = np.outer(skew, Z**2 - 1) + np.outer(1 + 0.1 * noise().clip(-4, 4), Z)
    return (3 * np.sin(1.5 * u) + noise())[:, None] + shape


def gamma_samples(u, v, noise):
    """The quantiles of 100 draws. Their expectation is close to the law's, except in the tails."""
    draws = np.sort([noise() for _ in range(100)], axis=0).T[:, ::2]
    levels = norm.cdf(draws) if draws.any() else (2 * np.arange(50) + 1) / 101
    shape = 1 + 4 * norm.cdf(2 * v)[:, None]
    return 2 * np.cos(1.5 * u)[:, None] + (gamma.ppf(levels, shape) - shape) / np.sqrt(shape)


def matrices(u, v, noise):
    logs = 0.15 * np.array([[noise() for _ in range(5)] for _ in range(5)]).T
    logs[:, 0, 0] += np.sin(1.5 * u)
    logs[:, 1, 2] += v**2 / 2
    return expm((logs + logs.mT) / 2)


def directions(u, v, noise):
    a, b = np.sin(1.5 * u), 0.8 * np.tanh(u * v)
    means = np.column_stack([np.cos(a) * np.cos(b), np.sin(a) * np.cos(b), np.sin(b)])
    points = means + 0.15 * np.column_stack([noise() for _ in range(3)])
    return points / np.linalg.norm(points, axis=1, keepdims=True)


PROBLEMS = {
    "location": (Wasserstein(), location),
    "location, scale": (Wasserstein(), location_and_scale),
    "faint shape": (Wasserstein(), faint_shape),
    "gamma samples": (Wasserstein(), gamma_samples),
    "log-Euclidean": (LogEuclidean(), matrices),
    "affine": (AffineInvariant(), matrices),
    "sphere": (Sphere(), directions),
}


def draw(respond, n, rng, noise=1.0):
    X = rng.normal(size=(n, len(TRUTH)))
    return X, respond(*(X @ TRUTH).T, lambda: noise * rng.normal(size=n))


def pipeline(space, reducer=GradientLearning):
    return make_pipeline(reducer(space=space), LocalFrechetRegression(space))


@benchmark("objects-accuracy-pipeline")
def pipeline_accuracy(n_seeds=5):
    """400 rows, 20 predictors and two directions. Errors are against the regression function."""
    row("problem", "dimensions", "mean accuracy", "least accuracy", "error / global", "at worst")
    for name, (space, respond) in PROBLEMS.items():
        counts, accuracies, ratios = [], [], []
        for rng in map(np.random.default_rng, range(n_seeds)):
            (X, y), (new, means) = draw(respond, 400, rng), draw(respond, 200, rng, noise=0)
            fits = pipeline(space).fit(X, y), GlobalFrechetRegression(space).fit(X, y)
            ours, theirs = (np.mean(space.distance(f.predict(new), means) ** 2) for f in fits)
            counts.append(str(fits[0][0].n_components_))
            accuracies.append(1 - subspace_error(fits[0][0].components_.T, TRUTH))
            ratios.append(ours / theirs)
        summary = np.mean(accuracies), min(accuracies), np.mean(ratios), max(ratios)
        row(name, " ".join(counts), *summary)


@benchmark("objects-accuracy-inverse")
def inverse_accuracy(n_seeds=3):
    """Each method's accuracy when told the dimension, and the dimensions that it chooses."""
    row("problem", *(method.__name__[:15] for method in INVERSE))
    for name, (space, respond) in PROBLEMS.items():
        samples = [draw(respond, 400, np.random.default_rng(seed)) for seed in range(n_seeds)]
        cells = []
        for method in INVERSE:
            told = [method(2, space=space).fit(*sample).components_.T for sample in samples]
            fits = [method(space=space).fit(*sample) for sample in samples]
            counts = " ".join(str(fit.n_components_ * fit.structure_found_) for fit in fits)
            cells.append(f"{1 - np.mean([subspace_error(B, TRUTH) for B in told]):.2f}: {counts}")
        row(name, *cells)


@benchmark("objects-accuracy-null")
def false_structure(n_seeds=100):
    """How often structure is found in matrices that are unrelated to 10 predictors."""
    samples = [
        (rng.normal(size=(200, 10)), draw(matrices, 200, rng)[1])
        for rng in map(np.random.default_rng, range(n_seeds))
    ]
    for method in [GradientLearning, *INVERSE]:
        found = sum(method(space=LogEuclidean()).fit(*each).structure_found_ for each in samples)
        row(method.__name__[:15], f"{found} of {n_seeds}")


@benchmark("objects-accuracy-mortality")
def mortality():
    """Ten-fold cross-validated R² for the distributions of age at death in 162 countries.

    Three predictors have values nine SDs out, so each model is also given their ranks. Those few
    countries make the figures depend on the folds, and two deals are shown.
    """
    data, space = np.load(shared_file("data/mortality_un_2015.npz")), Wasserstein()
    X, y = data["X"], space.from_histograms(data["deaths"], data["age_edges"])
    models = {"global": GlobalFrechetRegression(space), "forest": FrechetForest(space)}
    for reducer in GradientLearning, SIR, PrincipalFittedComponents:
        models[reducer.__name__[:15]] = pipeline(space, reducer)

    def r_squared(model, seed):
        predicted = cross_val_predict(model, X, y, cv=KFold(10, shuffle=True, random_state=seed))
        return 1 - np.mean(space.distance(predicted, y) ** 2) / space.variance(y)

    row("model", "raw, deal 0", "raw, deal 1", "ranks, deal 0", "ranks, deal 1")
    for name, model in models.items():
        on_ranks = make_pipeline(QuantileTransformer(n_quantiles=100), model)
        row(name, *(r_squared(each, seed) for each in (model, on_ranks) for seed in (0, 1)))
