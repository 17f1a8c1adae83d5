"""Effects, baselines and calibration, against closed forms and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lowfold.model_selection import calibration_table, cross_fit, skill_over, survival_target
from lowfold.supervised import baseline_predictions, column_effects


class Formula:
    def __init__(self, function):
        self.predict = function


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda X: np.exp(X.a), "rises"),
        (lambda X: X.b - X.a, "falls"),
        (lambda X: -np.abs(X.a), "peaks"),
        (lambda X: X.a**2, "dips"),
        (lambda X: np.sin(4 * X.a), "waves"),
        (lambda X: X.a * X.b, "mixed"),
        (lambda X: X.a > 1.5, "rises"),
        (lambda X: X.b, "flat"),
    ],
)
def test_shapes(rng, function, shape):
    X = pd.DataFrame(rng.normal(size=(2000, 2)), columns=["a", "b"])
    assert column_effects(Formula(function), X, ["a"])[0].shape == shape


def test_a_rare_class_agrees_with_the_exact_partial_dependence(rng):
    X = rng.normal(size=(3000, 3))
    model = LogisticRegression().fit(X, X.sum(axis=1) + rng.logistic(size=3000) > 4)
    [effect] = column_effects(model, X, [1])
    exact = partial_dependence(
        model, X, [1], grid_resolution=2, percentiles=(0.1, 0.9), response_method="predict_proba"
    )
    assert_allclose(effect.predictions, exact["average"][0], rtol=0.15)


def test_near_copies_move_together_and_gaps_and_dates_are_traced(rng):
    a, days = rng.normal(size=1000), pd.date_range("2020-01-01", periods=1000)
    X = pd.DataFrame({"a": a, "copy": a + 0.01 * rng.normal(size=1000), "day": days})
    X["test"] = np.where(rng.random(1000) < 0.2, np.nan, 1.0 + rng.random(1000))
    model = Formula(lambda X: 50 * X.a - 49 * X["copy"] + X.test.isna() + X.day.dt.year)
    pair, test, day = column_effects(model, X, ["a", "copy", "test", "day"])
    assert pair.copies == ["copy"]
    assert pair.change == pytest.approx(np.ptp(pair.values), abs=0.4)
    assert test.missing - test.predictions[0] == pytest.approx(1)
    assert [value.year for value in day.values] == [2020, 2022]


def test_the_outermost_of_many_labels_are_found(rng):
    X = pd.DataFrame({"shop": [f"s{k}" for k in rng.integers(60, size=1000)]})
    model = Formula(lambda X: X.shop.str[1:].astype(int))
    assert column_effects(model, X, ["shop"])[0].values == ["s0", "s59"]


@pytest.mark.rate(0.92)
def test_the_interval_covers_a_slope(rng):
    X = rng.normal(size=(100, 2))
    folds = cross_fit(LinearRegression(), X, X[:, 0] + rng.normal(size=100), refit=True)
    [effect] = column_effects(folds.model, X, [0], refits=[fit for fit, _ in folds.refits])
    assert effect.interval[0] < np.ptp(effect.values) < effect.interval[1]


def test_baselines_are_scikit_learns_on_the_same_folds(rng):
    X, cv = rng.normal(size=(150, 3)), KFold(3)
    y = X[:, 0] + X[:, 1] ** 2
    boosted = cross_val_predict(HistGradientBoostingRegressor(), X, y, cv=cv)
    assert_allclose(baseline_predictions(X, y, cv)["boosting"].predictions, boosted, atol=1e-4)

    labels = np.digitize(X[:, 0] + rng.normal(size=150), [-1, 1])
    ours = baseline_predictions(X, labels, cv, task="classes")["linear"].predictions
    models = [make_pipeline(StandardScaler(), LogisticRegression(C=C)) for C in (0.1, 1, 10, 100)]
    theirs = [
        cross_val_predict(model, X, labels, cv=cv, method="predict_proba") for model in models
    ]
    assert min(np.abs(ours - each).max() for each in theirs) < 0.005


def test_screening_a_wide_table_does_not_see_the_held_out_rows(rng):
    X, y = rng.normal(size=(60, 2500)), rng.normal(size=60)
    first = baseline_predictions(X, y, KFold(4))
    second = baseline_predictions(X, np.r_[y[:15][::-1], y[15:]], KFold(4))
    assert (first["linear"].max_columns, first["boosting"].max_columns) == (2000, 200)
    assert_allclose(first["boosting"].predictions[:15], second["boosting"].predictions[:15])


def test_true_probabilities_are_calibrated_under_censoring(rng):
    rates, ends = np.exp(rng.normal(size=(2, 20_000)))
    times, chances = rng.exponential(1 / rates), -np.expm1(-rates)
    y = survival_target(np.minimum(times, ends), times < ends)
    for table in calibration_table(y, chances, time=1), calibration_table(times < 1, chances):
        assert_allclose(table["observed"], table["predicted"], atol=0.035)
        assert table["observed"].between(table["low"], table["high"]).all()


def test_a_paired_interval_counts_the_units(rng):
    y, first, second = rng.normal(size=(3, 50))
    copies = (np.tile(values, 4) for values in (y, first, second))
    repeated = skill_over(*copies, groups=np.tile(np.arange(50), 4))
    assert_allclose(repeated["interval"], skill_over(y, first, second)["interval"])
