import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import RidgeCV

from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.supervised.screening import leave_one_out_ridge, marginal_minus_log_p


def test_the_ridge_is_scikit_learns(rng):
    X = rng.normal(size=(40, 15))
    y = X[:, :1] + rng.normal(size=(40, 1))
    scores = PrincipalCoordinates.of(X, standardise=True)(X)
    error, slopes = leave_one_out_ridge(scores, y - y.mean())
    peer = RidgeCV(np.sum(scores**2) / 15 * np.logspace(-2, 3, 11)).fit(scores, y[:, 0])
    assert error == pytest.approx(-peer.best_score_)
    assert_allclose(slopes[:, 0], peer.coef_)


@pytest.mark.rate(0.9)
def test_marginal_screening_ranks_a_wave_first_on_any_scale(rng):
    X = rng.normal(size=(200, 300))
    y = np.cos(2.5 * X[:, :1]) + 0.3 * rng.normal(size=(200, 1))
    minus_log_p = marginal_minus_log_p(X, y)
    assert minus_log_p.argmax() == 0
    # Each column takes the best of four degrees.
    assert 0.02 < np.mean(minus_log_p[1:] > -np.log(0.05)) < 4 * 0.05
    assert_allclose(marginal_minus_log_p(np.exp(5 * X), y), minus_log_p)
