"""Gradient learning on the very draws on which R's MAVE was run, so `draw` must not change."""

import numpy as np
from scipy.stats import gmean, ortho_group

from lowfold import GradientLearning

N = 400

# The dimension, the noise's SD, and the mean as a function of the leading columns.
PROBLEMS = {
    "ratio": (2, 0.5, lambda a, b: a / (0.5 + (b + 1.5) ** 2)),
    "product": (2, 0.5, lambda a, b: a * (a + b + 1)),
    "four": (4, 0.5, lambda a, b, c, d: a * b**2 + c * d),
    "cosines": (2, 0.2, lambda a, b: np.cos(2 * a) - np.cos(b)),
    "skewed": (2, 0.2, lambda a, b: np.sin(1.5 * a) + np.abs(b)),
    "ring": (2, 0.2, lambda a, b: np.sin(3 * np.arctan2(b, a))),
    "wide": (2, 0.3, lambda a, b: np.tanh(2 * a) + b**2 / 2),
}


def draw(name, seed):
    """X, y and the true directions as rows. All but the Swiss roll are rotated at random."""
    rng = np.random.default_rng([seed, N, sum(map(ord, name))])
    p = 30 if name == "wide" else 10
    X, noise = rng.standard_normal((N, p)), rng.standard_normal(N)
    if name == "roll":
        along, height = rng.random((2, N))
        turn = 1.5 * np.pi * (1 + 2 * along)
        X[:, :3] = np.c_[turn * np.cos(turn), height, turn * np.sin(turn)]
        return X, np.sin(5 * np.pi * along) + height**2 + 0.1 * noise, np.eye(3, p)
    if name == "skewed":
        X = rng.gamma(2.0, size=(N, p)) - 2
        X = (X + 0.5 * np.roll(X, 1, axis=1)) / 1.58
    if name == "ring":
        angle, radius = rng.uniform(0, 2 * np.pi, N), rng.uniform(1, 2, N)
        X[:, :2] = np.c_[radius * np.cos(angle), radius * np.sin(angle)]
    d, sd, mean = PROBLEMS[name]
    rotation = ortho_group.rvs(p, random_state=rng)
    return X @ rotation, mean(*X.T[:d]) + sd * noise, rotation[:d]


def test_it_beats_mave_on_the_reference_problems(reference, subspace_error):
    def error(X, y, truth):
        return subspace_error(GradientLearning(len(truth)).fit(X, y).components_, truth)

    ratios = [
        np.mean([error(*draw(name, seed)) for seed in range(10)]) / mave
        for name, mave in reference("mave_errors")["mean_errors"].items()
    ]
    assert max(ratios) < 1
    assert gmean(ratios) < 0.5
