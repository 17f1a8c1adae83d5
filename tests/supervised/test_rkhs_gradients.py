"""With refine=False, the estimator is the minimiser of the stated objective."""

import array_api_strict
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from lowfold import GradientLearning
from lowfold.numerics.gradient_field import FieldSolver
from lowfold.numerics.kernels import Kernel, KernelFeatures
from lowfold.numerics.local_sums import AllPairs, Neighbourhoods

KERNELS = {
    "gaussian": lambda A, B, width: np.exp(-cdist(A, B, "sqeuclidean") / (2 * width**2)),
    "linear": lambda A, B, width: 1 + A @ B.T / width**2,
    "polynomial": lambda A, B, width: (1 + A @ B.T / width**2) ** 3,
}


def dense_coefficients(X, y, K, bandwidth, penalty):
    """Set to zero the objective's derivative in f = Σₖ cₖ K(xₖ, ·), one pair of rows at a time."""
    n, p = X.shape
    weights = np.exp(-cdist(X, X, "sqeuclidean") / (2 * bandwidth**2)) * (1 - np.eye(n))
    weights /= weights.sum()
    system, right_side = penalty * np.eye(n * p), np.zeros(n * p)
    for j in range(n):
        block = slice(j * p, (j + 1) * p)
        for i in range(n):
            step = X[i] - X[j]
            system[block] += weights[i, j] * np.outer(step, np.kron(K[j], step))
            right_side[block] += weights[i, j] * (y[i] - y[j]) * step
    return np.linalg.solve(system, right_side).reshape(n, p)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("shape", [(40, 4), (12, 30)])
def test_it_matches_a_dense_transcription(rng, kernel, shape):
    X, queries = rng.normal(size=shape), rng.normal(size=(5, shape[1]))
    X -= X.mean(axis=0)
    y, width = np.sin(X[:, 0]) + X[:, 1] ** 2, np.sqrt(shape[1])
    K = KERNELS[kernel](X, X, width)
    c = dense_coefficients(X, y, K, bandwidth=1.3, penalty=1e-3)
    settings = {"bandwidth": 1.3, "kernel_bandwidth": width, "penalty": 1e-3, "degree": 3}
    fit = GradientLearning(2, refine=False, scale=False, kernel=kernel, **settings).fit(X, y)

    assert_allclose(fit.gradients(queries), KERNELS[kernel](queries, X, width) @ c, atol=1e-6)
    product = c.T @ K @ K @ c / len(X)
    assert_allclose(fit.gradient_outer_product(), product, atol=1e-6)
    assert_allclose(fit.gradient_outer_product(kind="rkhs"), c.T @ K @ c, atol=1e-6)
    values, vectors = np.linalg.eigh(product)
    assert_allclose(fit.eigenvalues_[:4], values[:-5:-1], atol=1e-6)
    assert_allclose(np.abs(fit.components_ @ vectors[:, :-3:-1]), np.eye(2), atol=1e-6)


def test_the_chosen_settings_reproduce_the_fit(rng):
    X = rng.normal(size=(80, 3))
    y = np.sin(X[:, 0]) + 0.1 * rng.normal(size=80)
    tuned = GradientLearning(refine=False).fit(X, y)
    names = ("bandwidth", "kernel_bandwidth", "penalty")
    fixed = GradientLearning(refine=False, **{name: getattr(tuned, f"{name}_") for name in names})
    assert_allclose(fixed.fit(X, y).gradients(X), tuned.gradients(X), atol=1e-10)


def test_noise_is_answered_with_more_smoothing(rng):
    X, noise = rng.uniform(-2, 2, size=(300, 2)), rng.normal(size=300)
    fits = [
        GradientLearning(1, refine=False).fit(X, np.sin(2 * X[:, 0]) + sd * noise)
        for sd in (0.01, 2)
    ]
    assert fits[0].bandwidth_ < fits[1].bandwidth_


def test_rows_beyond_the_exact_size_still_help(rng):
    X = rng.uniform(-1, 1, size=(8000, 3))
    y, truth = (
        np.sin(2 * X[:, 0]) + 0.1 * rng.normal(size=8000),
        2 * np.cos(2 * X[:, :1]) * [1, 0, 0],
    )
    exact, sampled = (
        np.linalg.norm(GradientLearning(1, refine=False).fit(X[:n], y[:n]).gradients(X) - truth)
        for n in (1000, 8000)
    )
    assert sampled < exact < 0.3 * np.linalg.norm(truth)


def test_both_kinds_of_sums_agree_and_use_only_the_array_api(rng):
    X, Y, weights = rng.normal(size=(15, 3)), rng.normal(size=(15, 2)), rng.random((15, 15))
    members = (np.arange(15)[:, None] + np.arange(15)) % 15
    rolled = np.take_along_axis(weights, members, axis=1)
    X, Y, weights, members, rolled = map(array_api_strict.asarray, (X, Y, weights, members, rolled))
    features = KernelFeatures.at(X, Kernel("gaussian", 1.0))(X)
    first, second = (
        np.asarray(FieldSolver(sums, features).solve(0.1, tol=1e-12, max_iter=200).state)
        for sums in (AllPairs(X, Y, weights), Neighbourhoods(X, Y, members, rolled, centred=False))
    )
    assert_allclose(first, second, atol=1e-9)
