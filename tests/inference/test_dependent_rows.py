"""Tests, bands and held-out scores count copies once, and stay valid for rows in time order."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.model_selection import KFold

from lowfold import (
    GlobalFrechetRegression,
    compare_groups,
    confidence_band,
    effect_test,
    prediction_ball,
)
from lowfold.inference.held_out import held_out_errors
from lowfold.spaces import Wasserstein

LINE, DAYS = GlobalFrechetRegression(), np.arange(150)


def series(rng, memory, width=1):
    return lfilter([1], [1, -memory], rng.normal(size=(200, width)), axis=0)[50:]


def test_copied_rows_count_as_the_distinct_ones():
    rows = pd.read_csv(Path(__file__).parents[1] / "cases" / "copied_rows.csv")

    def figures(table):
        X, y = table[["age", "h", "w"]], table[["a", "b"]].to_numpy()
        at, labels = rows[["age", "h", "w"]][:1], (table[["age"]] > 0)
        held = held_out_errors(LINE, X, y)
        return [
            effect_test(LINE, X, y).pvalue,
            effect_test(LINE, labels, y).pvalue,
            compare_groups(y, labels).pvalue,
            confidence_band(LINE, X, y, at).radius[0],
            prediction_ball(LINE, X, y, at, level=0.8).radius[0],
            held.r2,
            held.standard_error,
        ]

    assert_allclose(figures(rows), figures(rows.drop_duplicates()), rtol=1e-6)


def test_discrete_rows_that_agree_by_chance_each_count(rng):
    X, y = rng.integers(3, size=(300, 1)), rng.poisson(30, 300)
    assert effect_test(LINE, X, y).n_units == 300


@pytest.mark.parametrize("memory", [0.7, 1])
def test_level_and_power_among_series(rng, memory):
    null, true = [], []
    for _ in range(50):
        X, noise = series(rng, memory, 2) + 0.03 * DAYS[:, None], series(rng, memory)[:, 0]
        for found, y in [(null, noise + 0.03 * DAYS), (true, noise + 0.6 * X[:, 0])]:
            found.append(effect_test(LINE, X, y, time=DAYS, n_resamples=99).pvalue <= 0.05)
    assert np.mean(null) < 0.14  # three binomial standard errors
    assert np.mean(true) > 0.9


def test_times_may_be_dates_in_any_order(rng):
    X, y, order = series(rng, 1, 2), series(rng, 1), rng.permutation(150)
    dates = pd.Series(pd.date_range("2020", periods=150, tz="UTC"))
    shuffled = effect_test(LINE, X[order], y[order], 0, time=dates[order])
    assert_allclose(shuffled.resampled, effect_test(LINE, X, y, 0, time=DAYS).resampled)
    with pytest.raises(ValueError, match="groups or time, not both"):
        compare_groups(y, DAYS % 2, groups=DAYS // 5, time=DAYS)


def test_time_itself_can_be_tested(rng):
    y = 0.03 * DAYS + rng.normal(size=150)
    assert effect_test(LINE, DAYS[:, None], y, time=DAYS).pvalue == 0.001


def test_units_that_drift_together_are_not_independent(rng):
    units, days = np.divmod(np.arange(20 * 60), 60)
    pvalues = []
    for _ in range(15):
        values = series(rng, 1, 2)[days] + rng.normal(size=(20, 60, 2)).cumsum(1).reshape(-1, 2)
        test = effect_test(LINE, values[:, :1], values[:, 1], None, units, time=days)
        pvalues.append(test.pvalue)
    assert np.mean(np.array(pvalues) <= 0.05) <= 0.2


def test_labels_that_follow_a_series(rng):
    def differs(y, labels):
        return compare_groups(y, labels, time=DAYS, n_resamples=59).pvalue <= 0.05

    assert np.mean([differs(series(rng, 0.8), series(rng, 0.8) > 0) for _ in range(50)]) < 0.14
    assert differs(series(rng, 0.8)[:, 0] + 3 * (DAYS % 7 < 2), DAYS % 7 < 2)


def test_before_and_after_in_a_random_walk(rng):
    def differs(y):
        return compare_groups(y, DAYS < 75, time=DAYS, n_resamples=39).pvalue <= 0.05

    assert np.mean([differs(series(rng, 1, 3)) for _ in range(50)]) < 0.14
    assert np.mean([differs(series(rng, 0)[:, 0] + 5 * (DAYS < 75)) for _ in range(10)]) > 0.7


def test_a_comparison_in_time_ignores_the_order_of_the_rows(rng):
    y, order, weeks = series(rng, 1, 2), rng.permutation(150), DAYS // 7
    listed = compare_groups(y, weeks < 9, time=weeks, n_resamples=39)
    shuffled = compare_groups(y[order], weeks[order] < 9, time=weeks[order], n_resamples=39)
    assert_allclose(shuffled.resampled, listed.resampled)


def test_bands_cover_among_series(rng):
    model, covered = GlobalFrechetRegression(Wasserstein()), []
    for _ in range(30):
        X, settings = series(rng, 1), {"time": DAYS, "n_resamples": 59}
        effect = confidence_band(model, X, X + series(rng, 1) + np.arange(3), effect=0, **settings)
        mean = confidence_band(LINE, series(rng, 0.8), series(rng, 0.8)[:, 0], [[0]], **settings)
        covered.append([effect.contains(1)[0], not effect.contains(0)[0], mean.contains(0)[0]])
    assert np.mean(covered, axis=0).min() > 0.83


def test_a_ball_takes_the_users_folds(rng):
    X, y = rng.normal(size=(39, 1)), rng.normal(size=39)
    errors = held_out_errors(LINE, X, y, cv=KFold(3)).distances
    ball = prediction_ball(LINE, X, y, X[:1], level=0.8, cv=KFold(3))
    assert ball.radius[0] == pytest.approx(np.sort(errors)[31])  # 0.8 × (39 + 1) = 32
    assert "10 groups" in prediction_ball(LINE, X, y, X[:1], level=0.8, time=DAYS[:39]).method
