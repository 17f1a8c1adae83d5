"""Problems with a known subspace or a known gradient."""

import runpy
from functools import cache

import numpy as np

from benchmarks.harness import shared_file


def subspace_error(estimate, truth):
    """The mean squared sine of the principal angles between two p × d bases."""
    overlap = np.linalg.qr(truth)[0].T @ np.linalg.qr(estimate)[0]
    return 1 - np.sum(overlap**2) / truth.shape[1]


@cache
def _reference():
    return runpy.run_path(shared_file("reference/subspace_problems.py"))


def reference_names():
    return _reference()["NAMES"]


def reference_problem(name, n, seed):
    """One of the eight problems on which the method was developed."""
    return _reference()["draw"](name, n, seed)


# Eight more that were used in the design.
# Each is (columns, their distribution, dimension, mean as a function of the scores, noise SD).
FURTHER = {
    "bump": (8, "normal", 2, lambda a, b: np.exp(-(a**2) - (b - 0.5) ** 2), 0.1),
    "hinges": (12, "laplace", 2, lambda a, b: np.maximum(a, 0) - np.maximum(b - a, 0), 0.3),
    "norm": (10, "uniform", 3, lambda a, b, c: np.sqrt(a**2 + b**2 + c**2), 0.15),
    "chirp": (6, "uniform", 1, lambda a: np.sin(a * (a + 2)), 0.3),
    "saturation": (15, "correlated", 2, lambda a, b: np.exp(a) / (1 + np.exp(a) + b**2), 0.08),
    "gate": (10, "mixture", 3, lambda a, b, c: np.where(a > 0, b, np.cos(2 * c)), 0.2),
    "cubic": (20, "normal", 1, lambda a: a**3 - 2 * a, 1.0),
    "counts": (10, "poisson", 2, lambda a, b: np.log1p(a**2) * np.arctan(b + 1), 0.2),
}
# Written after the design, and never used to choose a setting.
UNSEEN = {
    "softplus": (12, "normal", 2, lambda a, b: np.log1p(np.exp(2 * a)) * np.tanh(b), 0.2),
    "ridge": (9, "laplace", 1, lambda a: np.exp(-np.abs(a)) + a / 4, 0.1),
    "saddle": (14, "uniform", 2, lambda a, b: a**2 - b**2 + a * b / 2, 0.5),
    "maximum": (10, "correlated", 3, lambda a, b, c: np.maximum(a, np.maximum(b, c)), 0.15),
    "wave": (8, "mixture", 2, lambda a, b: np.sin(1.5 * a + b**2 / 2), 0.25),
    "angle": (10, "normal", 2, lambda a, b: np.arctan2(a, 2 + b), 0.2),
    "decay": (16, "poisson", 2, lambda a, b: a * np.exp(-(b**2) / 2), 0.2),
    "three": (11, "uniform", 3, lambda a, b, c: np.abs(a) + np.sin(2 * b) * c, 0.3),
}


def unseen_problem(name, n, seed):
    p, law, d, mean, noise = (FURTHER | UNSEEN)[name]
    rng = np.random.default_rng([seed, n, p, d])
    X = {
        "normal": lambda: rng.normal(size=(n, p)),
        "laplace": lambda: rng.laplace(size=(n, p)),
        "uniform": lambda: rng.uniform(size=(n, p)),
        "poisson": lambda: rng.poisson(2, size=(n, p)).astype(float),
        "correlated": lambda: rng.normal(size=(n, p)) + rng.normal(size=(n, 1)),
        "mixture": lambda: rng.normal(size=(n, p)) + rng.normal(size=(3, p))[np.arange(n) % 3],
    }[law]()
    basis = np.linalg.qr(rng.normal(size=(p, d)))[0]
    scores = (X - X.mean(axis=0)) @ basis
    return X, mean(*(scores / scores.std(axis=0)).T) + noise * rng.normal(size=n), basis


def manifold_problem(n, p, seed):
    """The unit square, bent into p dimensions without stretching, and a smooth function on it.

    Returns X, the function, the tangent frames (n × 2 × p) and the gradients in those frames. In
    three dimensions the square is rolled into a cylinder. In more it winds round p / 2 circles of
    random frequencies, so that it spans them all. Its curvature is about 3 throughout.
    """
    rng = np.random.default_rng([seed, p])
    if p == 3:
        frequencies, radius = np.array([[3.0, 0.0]]), 1 / 3
    else:
        frequencies = np.linalg.qr(rng.normal(size=(p // 2, 2)))[0] * np.sqrt(3 * (p // 2))
        radius = 1 / np.sqrt(3 * (p // 2))
    phases, rotation = rng.uniform(0, 7, p // 2), np.linalg.qr(rng.normal(size=(p, p)))[0]
    s, t = position = rng.uniform(size=(2, n))
    angles = position.T @ frequencies.T + phases
    X = radius * np.hstack([np.cos(angles), np.sin(angles)])
    turned = radius * np.hstack([-np.sin(angles), np.cos(angles)])
    frames = turned[:, None, :] * np.tile(frequencies.T, 2)
    if p == 3:
        X = np.column_stack([X, t])
        frames = np.dstack([frames, np.tile([0.0, 1.0], (n, 1))])
    values = np.sin(3 * s) * np.cos(2 * t) + t**2
    by_s, by_t = 3 * np.cos(3 * s) * np.cos(2 * t), 2 * t - 2 * np.sin(3 * s) * np.sin(2 * t)
    return X @ rotation, values, frames @ rotation, np.column_stack([by_s, by_t])
