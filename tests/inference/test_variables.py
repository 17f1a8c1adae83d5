"""Tests of which variables matter, against closed forms and tables whose truth is known."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from lowfold import AdditiveIndexRegressor, GlobalFrechetRegression, variable_tests
from lowfold.inference.variables.controls import added_by
from lowfold.inference.variables.statistics import covariance_test
from lowfold.inference.variables.strata import Strata
from lowfold.model_selection import RidgeCox, cross_fit
from lowfold.plot.canvas import png_bytes
from lowfold.spaces import Sphere

SURE = {"fdr": 1e-3}


def chain(rng, n, p):
    X = rng.normal(size=(n, p))
    for j in range(1, p):
        X[:, j] = 0.6 * X[:, j - 1] + 0.8 * X[:, j]
    return X


def test_the_statistic_is_the_partial_f_test_and_never_bolder(rng):
    X, y = np.c_[np.ones(300), chain(rng, 300, 4)], rng.normal(size=300) + np.arange(300) / 300
    X[:, 4] += np.arange(300) / 150
    errors = [np.linalg.lstsq(X[:, :k], y)[1][0] for k in (3, 5)]
    exact = stats.f.sf((errors[0] - errors[1]) / 2 / (errors[1] / 295), 2, 295)
    basis = added_by(X[:, :3].T, np.empty((0, 300)))
    found = covariance_test(added_by(X[:, 3:].T, basis), y[None], basis, Strata.of(None, y[None]))
    assert found.squares == pytest.approx(errors[0] - errors[1])
    assert exact * (1 - 1e-9) <= found.pvalue < exact**0.6


def test_whitening_is_generalised_least_squares(rng):
    groups = rng.integers(8, size=40)
    y = rng.normal(size=8)[groups] * 2 + rng.normal(size=40)
    strata = Strata.of(groups, y[None])
    ratio = (strata.kept[0] ** -2 - 1) / strata.sizes[0]
    root = strata.whiten(np.eye(40))
    covariance = np.eye(40) + ratio * (groups[:, None] == groups)
    assert ratio > 0
    np.testing.assert_allclose(root @ covariance @ root.T, np.eye(40), atol=1e-12)
    np.testing.assert_allclose(strata.unwhiten(root), np.eye(40), atol=1e-12)


@pytest.mark.rate(0.85)
def test_the_interval_covers_the_share_that_only_the_column_explains(rng):
    X = chain(rng, 600, 2)
    found = variable_tests(LinearRegression(), X, X.sum(axis=1) + rng.normal(size=600)).to_frame()
    assert found["low"][0] < 0.64 / 4.2 < found["high"][0] < found["low"][0] + 0.1


@pytest.mark.rate(0.85)
@pytest.mark.parametrize("kind", ["skewed", "rare class", "units", "wide"])
def test_nothing_is_found_in_noise(kind, rng):
    X, y, groups = np.exp(chain(rng, 120, 200 if kind == "wide" else 4)), rng.normal(size=120), None
    if kind == "units":
        groups = np.arange(120) // 6
        X, y = X[groups] + [0, 0, 1, 1] * X / 4, y + 3 * rng.normal(size=20)[groups]
    elif kind == "rare class":
        X[:, :2], y = X[:, :2] > 4, np.arange(120) < 10
    elif kind == "skewed":
        y = y * X[:, 0]
    model = LogisticRegression() if kind == "rare class" else Ridge()
    assert not variable_tests(model, X, y, groups).selected


def test_functions_of_true_columns_are_not_found_though_the_model_uses_them(rng):
    X = rng.normal(size=(1000, 5))
    a, b, c = X[:, :3].T
    X[:, 3:] = np.c_[a**2, b * c] + X[:, 3:] / 2
    found = variable_tests(LinearRegression(), X, a**2 + b * c + rng.normal(size=1000), **SURE)
    assert 0 in found.selected
    assert not {3, 4} & set(found.selected)


def test_a_pure_interaction_is_found_among_many_columns(rng):
    X = np.c_[rng.choice([-1.0, 1.0], size=(600, 2)), rng.normal(size=(600, 22))]
    y = X[:, 0] * X[:, 1] + rng.normal(size=600) / 2
    model = make_pipeline(PolynomialFeatures(interaction_only=True), Ridge(100))
    assert variable_tests(model, X, y, **SURE).selected == [0, 1]


def test_an_interaction_counts_in_the_importance(rng):
    X = rng.normal(size=(2000, 3))
    model = make_pipeline(PolynomialFeatures(), LinearRegression())
    found = variable_tests(model, X, X[:, 0] * X[:, 1] + rng.normal(size=2000)).to_frame()
    np.testing.assert_allclose(found["importance"], [0.5, 0.5, 0], atol=0.1)


def test_near_copies_are_one_discovery_and_a_chain_is_not(rng):
    X = pd.DataFrame(chain(rng, 300, 5), columns=[*"abcde"])
    X["copy"], X["constant"] = np.exp(X["b"]), 1.0
    y = X["b"] + rng.normal(size=300)
    found = variable_tests(Ridge(), X, y, **SURE)
    assert found.discoveries == [["b", "copy"]]
    assert found.to_frame()["cluster"].tolist() == [*"abcdeb", "constant"]
    assert found.to_frame().loc["constant", ["importance", "qvalue"]].tolist() == [0, 1]
    alone = variable_tests(Ridge(), X, y, max_correlation=1, **SURE)
    assert not alone.selected
    assert "nearly determine b, copy" in alone.summary()


def test_one_hot_columns_do_not_hide_each_other(rng):
    labels = rng.integers(3, size=200)
    X = np.c_[rng.normal(size=200), np.eye(3)[labels], rng.integers(2, size=200)]
    found = variable_tests(Ridge(), X, 2.0 * (labels == 2) + rng.normal(size=200), **SURE)
    assert found.discoveries == [[1, 2, 3]]


def test_a_raw_frame_with_an_adjuster(rng):
    batch, dose, day = rng.integers(3, size=300), rng.normal(size=300), rng.integers(99, size=300)
    X = pd.DataFrame(
        {
            "batch": np.array([*"uvw"])[batch],
            "marker": batch + rng.normal(size=300) / 10,
            "$dose_{$": np.where(rng.random(300) < 0.1, np.nan, dose),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D"),
            "note": rng.choice(["x", "y", None], size=300),
        },
        index=np.zeros(300),
    )
    y, model = (
        batch + dose + day / 40 + rng.normal(size=300),
        AdditiveIndexRegressor(adjust="batch"),
    )
    found = pickle.loads(pickle.dumps(variable_tests(model, X, y, **SURE)))
    frame = found.to_frame()
    assert found.selected == ["$dose_{$", "day"]
    assert frame.index.equals(X.columns)
    assert frame["adjuster"].tolist() == [True, False, False, False, False]
    assert (frame["low"] <= frame["importance"]).all()
    assert (frame["importance"] <= frame["high"]).all()
    assert str(found).startswith("2 of 4 columns matter")
    assert png_bytes(found.plot())
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize("kind", ["classes", "survival", "sphere", "boosting"])
def test_other_responses_and_models(kind, rng):
    X = chain(rng, 300, 3)
    signal = X[:, 0] + rng.normal(size=300)
    if kind == "classes":
        model, y = LogisticRegression(), np.array([*"pqr"])[np.digitize(signal, [-0.5, 0.5])]
    elif kind == "survival":
        time, end = np.exp(signal), rng.exponential(np.exp(X[:, 2] + 1))
        model, y = RidgeCox(), (np.minimum(time, end), time < end)
    elif kind == "sphere":
        y = np.c_[np.full(300, 4), signal, rng.normal(size=300)]
        model = make_pipeline(StandardScaler(), GlobalFrechetRegression(Sphere()))
        y /= np.linalg.norm(y, axis=1, keepdims=True)
    else:
        model, y = HistGradientBoostingRegressor(max_iter=10), signal
    assert variable_tests(model, X, y, **SURE).selected == [0]


def test_a_given_cross_fit_is_not_fitted_again(rng, monkeypatch):
    X, y = chain(rng, 100, 3), rng.normal(size=100)
    expected = variable_tests(Ridge(), X, y, cv=TimeSeriesSplit(3), n_jobs=1)
    held_out = cross_fit(Ridge(), X, y, cv=TimeSeriesSplit(3))
    monkeypatch.setattr(Ridge, "fit", None)
    found = variable_tests(Ridge(), X, y, held_out=held_out, n_jobs=2)
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame())
    assert found.n_rows == 75
    with pytest.raises(ValueError, match="predictions of 100 rows, but X has 50"):
        variable_tests(Ridge(), X[:50], y[:50], held_out=held_out)


def test_a_sparse_matrix_is_made_dense_if_there_is_room(rng):
    X = rng.poisson(0.5, size=(200, 4)).astype(float)
    y = X[:, 2] + rng.normal(size=200)
    assert variable_tests(Ridge(), sparse.csr_array(X), y, **SURE).selected == [2]
    with pytest.raises(ValueError, match="most variable columns"):
        variable_tests(Ridge(), sparse.csr_array((10**6, 10**6)), np.zeros(10**6))


def test_copies_of_rows_are_no_further_evidence(rng):
    X, y = chain(rng, 100, 3), rng.normal(size=100)
    assert variable_tests(Ridge(), np.tile(X, (4, 1)), np.tile(y, 4)).n_rows == 100


def test_a_wide_table_is_not_predicted_once_for_each_column(rng):
    class Counting(Ridge):
        rows = 0

        def predict(self, X):
            Counting.rows += len(X)
            return super().predict(X)

    X = rng.normal(size=(60, 2000))
    found = variable_tests(Counting(), X, 3 * X[:, 1234] + rng.normal(size=60), **SURE)
    assert found.selected == [1234]
    assert Counting.rows < 60 * 2000 / 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fdr": 10}, "fdr must be between 0 and 1"),
        ({"level": 95}, "level must be between"),
        ({"max_correlation": 2}, "max_correlation must be at most 1"),
        ({"groups": np.arange(40) % 4}, "at least 10 groups, but there are 4"),
        ({"y": np.ones(40)}, "nothing to explain"),
        ({"X": np.ones((40, 2))}, "No column of X varies"),
    ],
)
def test_bad_input(change, message, rng):
    with pytest.raises(ValueError, match=message):
        variable_tests(Ridge(), **{"X": chain(rng, 40, 2), "y": rng.normal(size=40), **change})


def test_groups_by_name_ask_for_the_column(rng):
    X = pd.DataFrame(rng.normal(size=(30, 2)), columns=["a", "site"])
    with pytest.raises(ValueError, match=r"groups=X.pop\('site'\)"):
        variable_tests(Ridge(), X, X.a, groups="site")
