"""The off-log geometry of correlation matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import logm

from lowfold.spaces import OffLogCorrelation, check_space

SPACE = OffLogCorrelation()


@pytest.fixture
def matrices(rng):
    return np.array([np.corrcoef(sample) for sample in rng.normal(size=(8, 5, 12))])


def test_laws(matrices):
    check_space(SPACE, matrices)


def test_two_variables_average_fishers_z():
    r, weights = np.array([0.2, -0.5, 0.99]), np.array([1.5, -1, 0.5])
    mean = SPACE.mean([[[1, x], [x, 1]] for x in r], weights)
    assert_allclose(mean[0, 1], np.tanh(weights @ np.arctanh(r)))


def test_the_mean_has_the_average_logarithm_off_its_diagonal(matrices):
    weights, below = np.linspace(-1, 1.25, 8), np.tril_indices(5, -1)
    expected = weights @ [logm(matrix)[below] for matrix in matrices]
    assert_allclose(logm(SPACE.mean(matrices, weights))[below], expected, atol=1e-9)


def test_the_order_and_signs_of_the_variables_are_immaterial(matrices, rng):
    shuffle = rng.permutation(np.eye(5)) * [1, -1, 1, -1, -1]
    expected = shuffle @ SPACE.mean(matrices) @ shuffle.T
    assert_allclose(SPACE.mean(shuffle @ matrices @ shuffle.T), expected, atol=1e-12)


@pytest.mark.parametrize("reach", [3, 30, 1000])
def test_far_means_are_correlation_matrices(reach, matrices):
    means = SPACE.mean(matrices, (1 + reach) * np.eye(8) - reach * np.roll(np.eye(8), 1, axis=1))
    assert_array_equal(means.diagonal(axis1=1, axis2=2), 1)
    assert np.linalg.eigvalsh(means).min() > -1e-14


def test_real_matrices_come_back(shared):
    with np.load(shared("data/erp_covariances.npz")) as file:
        covariances = file["covariances"][:40]
    units = np.sqrt(covariances.diagonal(axis1=1, axis2=2))
    matrices = covariances / units[:, None] / units[:, :, None]
    assert_allclose(SPACE.restore(SPACE.embed(matrices)), matrices, atol=1e-11)
