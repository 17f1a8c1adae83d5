"""Shares of a whole."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

from lowfold import FrechetForest, GlobalFrechetRegression, LocalFrechetRegression
from lowfold.spaces import Composition, check_space


@pytest.mark.parametrize("power", [0, 0.25, 0.5, 1, 2])
def test_laws(power, rng):
    shares = rng.dirichlet([2, 3, 4, 1], size=8)
    if power:
        shares[:2] = [[0, 0.5, 0.5, 0], [0, 0, 0, 1]]
    check_space(Composition(power), shares)


def test_the_ends_of_the_family(rng):
    shares = rng.dirichlet([2, 3, 4], size=5)
    geometric = np.exp(np.log(shares).mean(axis=0))
    assert_allclose(Composition(1).mean(shares), shares.mean(axis=0))
    assert_allclose(Composition(0).mean(shares), geometric / geometric.sum())
    assert_allclose(Composition(1e-6).pairwise(shares), Composition(0).pairwise(shares), rtol=1e-5)


def test_an_extrapolated_mean_against_a_general_optimiser(rng):
    shares, weights = rng.dirichlet(np.ones(4), size=3), np.array([4, -2, -1])
    roots = np.sqrt(shares) / np.sqrt(shares).sum(axis=1, keepdims=True)
    best = minimize(
        lambda u: weights @ np.sum((roots - u) ** 2, axis=1),
        roots[0],
        bounds=[(0, 1)] * 4,
        constraints={"type": "eq", "fun": lambda u: u.sum() - 1},
        tol=1e-14,
    ).x
    mean = Composition().mean(shares, weights)
    assert mean.min() == 0
    assert_allclose(mean, best**2 / np.sum(best**2), atol=1e-6)


def test_a_part_that_is_always_absent_stays_so(rng):
    shares = np.pad(rng.dirichlet(np.ones(6), size=9), [(0, 0), (0, 1)])
    assert_array_equal(Composition().mean(shares, rng.dirichlet(np.ones(9), size=50))[:, -1], 0)


@pytest.mark.filterwarnings("ignore::UserWarning")  # that the depths are far beyond the data
@pytest.mark.parametrize("power", [0, 0.5, 1])
@pytest.mark.parametrize("model", [GlobalFrechetRegression, LocalFrechetRegression, FrechetForest])
def test_arctic_lake_stays_on_the_simplex(model, power, shared):
    lake = pd.read_csv(shared("data/arctic_lake.csv"))
    fitted = model(Composition(power)).fit(lake[["depth"]], lake[["sand", "silt", "clay"]])
    shares = fitted.predict(pd.DataFrame({"depth": [10, 100, 0, -1e3, 300, 1e4, 1e20]}))
    assert shares.min() >= 0
    assert_allclose(shares.sum(axis=1), 1, rtol=1e-14)
    assert (shares[0].argmax(), shares[1].argmin()) == (0, 0)  # sand gives way with depth


def test_rounded_shares_are_closed(rng):
    for shares in [[0.33] * 3, [0.5, 0.505, 0]], rng.dirichlet(np.ones(10), 100).round(2):
        assert_allclose(Composition().validate(shares).sum(axis=1), 1)
