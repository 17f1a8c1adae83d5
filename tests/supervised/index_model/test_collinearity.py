"""The lines' prior on spectra, against ridge regression."""

import numpy as np
import pytest
from sklearn.linear_model import RidgeCV

from lowfold import AdditiveIndexRegressor
from lowfold.supervised.index_model.basis import Basis
from lowfold.supervised.index_model.collinearity import with_lines_widened
from lowfold.supervised.index_model.training import Training


def spectra(rng, n_rows, n_channels):
    """Six overlapping bands on a baseline, and the amount of the weakest."""
    places = np.linspace(0, 1, n_channels) - np.linspace(0, 1, 6)[:, None]
    amounts = rng.normal(size=(n_rows, 6)) * [1, 1, 1, 0.01, 1, 1]
    X = amounts @ np.exp(-((places / 0.3) ** 2)) + rng.normal(size=(n_rows, 1))
    return X + 1e-4 * rng.normal(size=X.shape), 100 * amounts[:, 3]


@pytest.mark.parametrize("n_channels", [40, 150])
def test_a_weak_band_is_found_as_by_ridge_regression(rng, n_channels):
    X, y = spectra(rng, 400, n_channels)
    y += rng.normal(0, 0.2, 400)
    models = AdditiveIndexRegressor(1), RidgeCV(np.logspace(-8, 2, 21))
    ours, ridge = (model.fit(X[:100], y[:100]).score(X[100:], y[100:]) for model in models)
    assert ours > ridge - 0.03 > 0.85


@pytest.mark.rate(0.95)
@pytest.mark.parametrize("repeats", [1, 5])
def test_noise_does_not_widen_the_prior(rng, repeats):
    groups, weights = np.arange(100) // repeats, np.ones(100)
    X, y = spectra(rng, 100, 40)[0][groups], rng.normal(size=100)[groups]
    basis, training = Basis.straight(X, weights), Training(X, y, None, weights, groups, None)
    assert with_lines_widened(basis, training, None) is basis
