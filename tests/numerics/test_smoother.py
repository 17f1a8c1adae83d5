import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from lowfold.numerics.smoother import SmootherFit


def central_differences(function, point, step=1e-5):
    nudges = step * np.eye(point.size).reshape(-1, *point.shape)
    slopes = [(function(point + nudge) - function(point - nudge)) / (2 * step) for nudge in nudges]
    return np.array(slopes)


@pytest.fixture
def data(rng):
    U = rng.normal(size=(25, 2))
    return U, np.sin(U) + 0.1 * rng.normal(size=U.shape), rng.uniform(0.5, 2, 25)


def test_with_every_landmark_it_is_the_exact_gaussian_process(data):
    U, Y, _ = data
    n, ridge = len(U), 0.05
    contrasts = np.linalg.svd(np.ones((n, 1)))[0][:, 1:]
    kernel = 1 / (1 + cdist(U, U, "sqeuclidean"))
    covariance, Z = contrasts.T @ kernel @ contrasts + ridge * np.eye(n - 1), contrasts.T @ Y
    solved = np.linalg.solve(covariance, Z)
    loss = (n - 1) / 2 * np.linalg.slogdet(Z.T @ solved)[1] + np.linalg.slogdet(covariance)[1]
    fit = SmootherFit(U, Y, np.arange(n), ridge, noise_floor=0)
    assert fit.loss(n - 1) == pytest.approx(loss, abs=1e-4)
    assert_allclose(fit.smoother(U), Y - ridge * contrasts @ solved, atol=1e-6)


def test_loss_gradients_match_differences(data):
    U, Y, weights = data

    def fit(U, log_ridge):
        return SmootherFit(U, Y, np.array([1, 4, 9, 16, 20]), np.exp(log_ridge), 0.01, weights)

    by_input, by_ridge = fit(U, -3.0).loss_gradients(20)
    assert_allclose(
        by_input.ravel(), central_differences(lambda U: fit(U, -3).loss(20), U), atol=1e-6
    )
    assert by_ridge == pytest.approx(
        central_differences(lambda r: fit(U, r).loss(20), np.array(-3.0))[0]
    )


def test_gradients_match_differences(data):
    U, Y, _ = data
    smoother, query = SmootherFit(U, Y, np.arange(9), 0.1, 0).smoother, np.array([[0.3, -0.2]])
    assert_allclose(
        smoother.gradients(query)[0], central_differences(smoother, query)[:, 0].T, atol=1e-8
    )
