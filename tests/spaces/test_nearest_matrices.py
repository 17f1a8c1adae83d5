import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls
from sklearn.exceptions import ConvergenceWarning

from lowfold.numerics import dual_newton
from lowfold.spaces.correlation import nearest_correlation
from lowfold.spaces.graph_laplacian import laplacians_of, nearest_laplacian


def symmetric(rng, n, k):
    noise = rng.normal(size=(n, k, k))
    return (noise + noise.mT) / 2


def test_correlation_agrees_with_alternating_projections(rng):
    targets = symmetric(rng, 20, 6)
    current, correction = targets, 0
    for _ in range(1500):
        values, vectors = np.linalg.eigh(current - correction)
        positive = vectors * np.maximum(values, 0)[:, None] @ vectors.mT
        correction = positive - (current - correction)
        current = np.where(np.eye(6), 1, positive)
    assert_allclose(nearest_correlation(targets), current, rtol=0, atol=1e-11)


@pytest.mark.parametrize(("n", "k", "size"), [(300, 2, 3), (300, 3, 3), (5, 20, 10), (1, 200, 1)])
def test_correlation_meets_the_conditions_for_a_minimum(n, k, size, rng):
    targets = size * symmetric(rng, n, k)
    found = nearest_correlation(targets)
    assert_array_equal(found, found.mT)
    assert np.all(found.diagonal(axis1=1, axis2=2) == 1)
    assert np.linalg.eigvalsh(found).min() > -1e-13
    slack = found - targets
    slack -= np.sum(slack * found, axis=2, keepdims=True) * np.eye(k)
    assert np.linalg.eigvalsh(slack).min() > -1e-10
    assert np.abs(slack @ found).max() < 1e-10


def test_valid_correlations_pass_unchanged_beside_invalid_ones():
    found = nearest_correlation(np.array([[[1, 0.3], [0.3, 1]], [[1, -4], [-4, 1]]]))
    assert_array_equal(found[0], [[1, 0.3], [0.3, 1]])
    assert_allclose(found[1], [[1, -1], [-1, 1]])


def test_running_out_of_steps_warns_and_still_gives_a_valid_matrix(rng, monkeypatch):
    monkeypatch.setattr(dual_newton, "_MAX_STEPS", 2)
    with pytest.warns(ConvergenceWarning, match="nearest correlation"):
        found = nearest_correlation(3 * symmetric(rng, 2, 8))
    assert np.linalg.eigvalsh(found).min() > -1e-13


@pytest.mark.parametrize("unit", [1e-25, 1, 1e12])
@pytest.mark.parametrize("k", [2, 7])
def test_laplacian_agrees_with_non_negative_least_squares(k, unit, rng):
    targets = laplacians_of(symmetric(rng, 30, k) + 0.3) + symmetric(rng, 30, k)
    targets[0] = 0
    edges = [np.eye(k)[i] - np.eye(k)[j] for i in range(k) for j in range(i)]
    basis = np.column_stack([np.outer(edge, edge).ravel() for edge in edges])
    expected = [basis @ nnls(basis, target.ravel())[0] for target in targets]
    found = nearest_laplacian(unit * targets) / unit
    assert_allclose(found.reshape(30, -1), expected, rtol=0, atol=1e-12)


def test_large_laplacian_meets_the_conditions_for_a_minimum(rng):
    target = laplacians_of(symmetric(rng, 1, 200) + 0.2)
    found = nearest_laplacian(target)[0]
    gap = found - target[0]
    slopes = gap.diagonal()[:, None] + gap.diagonal() - 2 * gap
    assert 0.1 < np.mean(found < 0) < 0.9
    assert slopes.min() > -1e-10
    assert np.abs(slopes[found < 0]).max() < 1e-10
