import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lowfold as lf
from lowfold.spaces import Euclidean

METHODS = [lf.SIR, lf.PHD, lf.PrincipalFittedComponents, lf.GradientLearning]


@pytest.fixture
def coded(rng):
    X = pd.DataFrame(rng.normal(size=(150, 3)), columns=["a", "b", "c"])
    y = X["a"] + X["b"] + 0.1 * rng.normal(size=150)
    X.loc[7, "b"] = -999
    return X, y


@pytest.mark.parametrize("method", [*METHODS, lf.MultiTaskGradientLearning])
def test_a_clipped_cell_is_reported_and_can_be_kept(method, coded):
    fit, plain = method(1).fit(*coded), method(1, winsorize=False).fit(*coded)
    assert fit.n_clipped_.tolist() == [0, 1, 0]
    assert "1 in b" in fit.summary()
    assert not plain.n_clipped_.any()
    assert "winsorized" not in plain.summary()
    assert not np.allclose(fit.components_, plain.components_, rtol=0.01)
    for each in fit, plain:
        assert_allclose(each.mean_, coded[0].mean())


def test_unclipped_fitted_components_are_least_squares(rng):
    X = rng.normal(size=(500, 3))
    X[:, 0] = np.exp(3 * X[:, 0])
    y = X[:, 0] / 100 + X[:, 1] + rng.normal(size=500)
    fit = lf.PrincipalFittedComponents(degree=1).fit(X, y)
    assert fit.n_clipped_[0] > 0
    assert_allclose(fit.mean_, X.mean(axis=0))
    direction = fit.set_params(winsorize=False).fit(X, y).components_[0]
    slopes = np.linalg.lstsq(X - X.mean(axis=0), y)[0]
    assert_allclose(direction / direction[1], slopes / slopes[1])


def test_a_fill_value_does_not_cost_the_scores_their_digits(coded):
    X, y = coded
    X.loc[7, "b"] = 1e36
    scores = lf.SIR(1).fit(X, y).transform(X.drop(7))
    assert abs(np.corrcoef(scores[:, 0], y.drop(7))[0, 1]) > 0.95


@pytest.mark.parametrize("method", [lf.SIR, lf.PrincipalFittedComponents])
def test_a_tall_table_is_counted_in_full(method, rng):
    X = rng.normal(size=(101_000, 2))
    y = X[:, 0].copy()
    X[[5, 90_000], 1] = -1e6
    for table in X, da.from_array(X, chunks=(40_000, 2)):
        fit = method().fit(table, y)
        assert fit.n_clipped_.tolist() == [0, 2]
        assert_allclose(fit.mean_, X.mean(axis=0))
        assert not method(winsorize=False).fit(table, y).n_clipped_.any()


def test_a_column_that_is_set_aside_is_reported(rng):
    X = rng.normal(size=(60, 25))
    X[:, 3] = np.eye(60)[0]
    y = X[:, 0] - X[0, 0]
    assert np.flatnonzero(lf.PrincipalFittedComponents().fit(X, y).n_clipped_).tolist() == [3]
    assert lf.PrincipalFittedComponents(winsorize=False).fit(X, y).components_[0, 3] != 0


@pytest.mark.parametrize("method", [lf.SIR, lf.PrincipalFittedComponents, lf.GradientLearning])
def test_a_point_that_is_pulled_in_is_reported(method, rng):
    X = rng.normal(size=(60, 2))
    y = X[:, [0]] + 0.1 * rng.normal(size=(60, 2))
    y[4] += 1000
    fit = method(1, space=Euclidean()).fit(X, y)
    assert fit.n_outliers_ == 1
    assert "1 far-out point" in fit.summary()
    assert fit.set_params(winsorize=False).fit(X, y).n_outliers_ == 0


def test_a_predictor_reports_its_reducer_and_its_link(coded):
    model = lf.SubspaceRegressor(lf.SIR(1)).fit(*coded)
    assert (model.reducer_.n_clipped_.sum(), model.n_clipped_scores_.sum()) == (1, 1)
    assert "1 in b" in model.summary()
    assert "1 far-out score" in model.summary()
    model.set_params(winsorize=False).fit(*coded)
    assert (model.reducer_.n_clipped_.sum(), model.n_clipped_scores_.sum()) == (0, 0)
