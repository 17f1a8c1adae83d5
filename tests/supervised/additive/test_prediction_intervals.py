"""Prediction intervals, against the true quantiles of known noise and against new rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from lowfold import AdditiveIndexRegressor, load, save
from lowfold.model_selection.conformal import effective_rows


def covers(limits, y):
    return (limits[:, 0] <= y) & (y <= limits[:, 1])


def widths(model, X):
    return np.diff(model.predict_interval(X))[:, 0]


@pytest.fixture(scope="module")
def uneven():
    """The mean follows the first column, and the noise the second."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, size=(2000, 4))
    return AdditiveIndexRegressor().fit(X, X[:, 0] + rng.normal(0, np.exp(X[:, 1] / 2))), X


@pytest.mark.parametrize(
    "noise", [stats.norm(), stats.expon(), stats.t(4)], ids=lambda d: d.dist.name
)
def test_each_side_misses_its_share_at_every_level(noise, rng):
    X = rng.normal(size=(3000, 3))
    model = AdditiveIndexRegressor(1).fit(X, 2 * X[:, 0] + noise.rvs(3000, rng))
    for level in 0.5, 0.73, 0.9, 0.99:
        shares = noise.cdf(model.predict_interval(X, level) - 2 * X[:, :1]).mean(axis=0)
        tail = (1 - level) / 2
        assert_allclose(shares, [tail, 1 - tail], atol=0.06 * tail**0.5 + 0.002)


def test_the_width_follows_a_column_that_the_mean_ignores(uneven):
    model, X = uneven
    ratios = widths(model, X) / (2 * 1.645 * np.exp(X[:, 1] / 2))
    assert np.mean((ratios > 0.8) & (ratios < 1.25)) > 0.95


def test_intervals_are_nested_around_the_prediction(uneven):
    model, X = uneven
    limits = np.array([model.predict_interval(X, level) for level in (0.01, 0.5, 0.9, 0.93, 0.999)])
    assert (np.diff(limits, axis=0) * [-1, 1] >= 0).all()
    assert covers(limits[0], model.predict(X)).all()


def test_rows_far_outside_are_wider_even_on_the_quiet_side(uneven):
    model, X = uneven
    far = np.array([[10, 0, 0, 0], [-1e100, 0, 0, 0], [0, -10, 0, 0]])
    assert np.isfinite(widths(model, far)).all()
    assert widths(model, far).min() > np.median(widths(model, X))


@pytest.mark.rate(0.9)
@pytest.mark.parametrize("kind", ["counts", "amounts", "capped"])
def test_heaped_targets_are_covered_in_every_fifth_and_within_their_range(kind, rng):
    x = np.r_[rng.normal(size=1000), np.sort(rng.normal(size=5000))]
    counts = rng.poisson(np.exp(x - 0.5))
    capped = np.minimum(x + rng.normal(size=6000), 1)
    y = {"counts": counts, "amounts": rng.gamma(counts), "capped": capped}[kind]
    limits = AdditiveIndexRegressor().fit(x[:1000, None], y[:1000]).predict_interval(x[1000:, None])
    fifths = covers(limits, y[1000:]).reshape(5, -1).mean(axis=1)
    assert 0.87 < fifths.mean() < 0.94
    assert fifths.min() > 0.8
    assert np.median(limits[:, 1]) == 1 if kind == "capped" else limits.min() == 0


@pytest.mark.parametrize("n_labels", [1, 2])
def test_predictions_that_tie_do_not_sort_the_rows_by_their_residuals(n_labels, rng):
    X = rng.integers(2, size=(2000, 1))
    model = AdditiveIndexRegressor().fit(X, 3 * (n_labels - 1) * X[:, 0] + rng.normal(size=2000))
    assert_allclose(widths(model, [[0], [1]]), 3.29, rtol=0.1)


@pytest.mark.parametrize(("n", "p"), [(30, 5), (60, 300)])
def test_small_and_wide_tables_cover(n, p):
    def trial(rng):
        X = rng.normal(size=(n + 300, p))
        y = X[:, :3] @ [1, 0.7, 0.5] + rng.normal(size=len(X))
        return covers(AdditiveIndexRegressor().fit(X[:n], y[:n]).predict_interval(X[n:]), y[n:])

    assert 0.86 < np.mean([trial(np.random.default_rng(seed)) for seed in range(6)]) < 0.96


def test_groups_cover_a_new_unit_though_traits_give_the_fitted_ones_away(rng):
    units = np.r_[np.arange(600) // 6, np.arange(100, 2100)]
    X = np.c_[rng.normal(size=2600), rng.normal(size=(2100, 12))[units]]
    y = X[:, 0] + rng.normal(size=2100)[units] + rng.normal(0, 0.3, 2600)

    def coverage(groups):
        model = AdditiveIndexRegressor().fit(X[:600], y[:600], groups=groups)
        return covers(model.predict_interval(X[600:]), y[600:]).mean()

    assert coverage(None) < 0.6
    assert 0.85 < coverage(units[:600]) < 0.96


@pytest.mark.parametrize("adjust", [None, "site"])
def test_an_unknown_cell_adds_the_spread_of_its_effect(rng, adjust):
    X = pd.DataFrame({"site": rng.choice(list("abcdefgh"), 1000), "dose": rng.normal(size=1000)})
    y = X.site.map(ord) / 2 + X.dose + rng.normal(0, 0.2, 1000)
    model = AdditiveIndexRegressor(1, adjust=adjust).fit(X, y)
    for hidden in X.assign(site="new"), X.assign(dose=np.nan):
        assert covers(model.predict_interval(hidden), y).mean() > 0.85
        assert widths(model, hidden).max() < 4.5


def test_a_new_number_of_a_batch_is_unknown(rng, tmp_path):
    X = pd.DataFrame({"batch": rng.integers(8, size=600), "dose": rng.normal(size=600)})
    y, is_new = 4 * (X.batch % 2) + X.dose + rng.normal(0, 0.2, 600), X.batch == 4
    save(AdditiveIndexRegressor(1, adjust="batch").fit(X[~is_new], y[~is_new]), tmp_path / "model")
    model = load(tmp_path / "model")
    assert widths(model, X[~is_new]).max() < 1
    assert widths(model, X[is_new]).min() > 6


@pytest.mark.parametrize("groups", [None, np.arange(900) // 3], ids=["rows", "groups"])
def test_the_width_follows_an_adjuster(groups, rng):
    X = pd.DataFrame({"batch": rng.choice(["a", "b"], 900), "gene": rng.normal(size=900)})
    deviations = np.where(X.batch == "a", 1, 3)
    y = X.gene + 5 * deviations + rng.normal(0, deviations)
    model = AdditiveIndexRegressor(adjust="batch").fit(X, y, groups=groups)
    assert_allclose(pd.Series(widths(model, X)).groupby(deviations).mean(), [3.29, 9.87], rtol=0.15)


def test_weights_say_whose_noise_counts(rng):
    X, is_noisy = rng.normal(size=(2000, 2)), np.arange(2000) < 1000
    y = X[:, 0] + rng.normal(0, np.where(is_noisy, 3, 1))
    for weights, deviation in (is_noisy + 1e-3, 3), (~is_noisy + 1e-3, 1):
        model = AdditiveIndexRegressor(1).fit(X, y, sample_weight=weights)
        assert widths(model, X).mean() == pytest.approx(3.29 * deviation, rel=0.1)


def test_a_level_beyond_the_rows_is_extrapolated_with_a_warning(rng):
    X = rng.normal(size=(30, 2))
    model = AdditiveIndexRegressor().fit(X, X[:, 0] + rng.normal(size=30))
    with pytest.warns(UserWarning, match="need 999 independent rows or groups, .* count as 30"):
        limits = model.predict_interval(X, 0.999)
    assert np.diff(limits).min() > 2 * stats.norm.ppf(0.9995)
    with pytest.raises(ValueError, match="level must be between 0 and 1"):
        model.predict_interval(X, 90)


@pytest.mark.filterwarnings("ignore:Intervals at level")
@pytest.mark.parametrize("groups", [None, np.arange(40) // 20])
@pytest.mark.parametrize(
    "y",
    [np.ones(40), np.arange(40.0), np.arange(40) > 37, np.r_[1e12, np.sin(np.arange(39))]],
    ids=["constant", "exact", "two events", "outlier"],
)
def test_degenerate_targets_and_groups_give_finite_limits(y, groups):
    X = np.arange(40.0)[:, None]
    model = AdditiveIndexRegressor().fit(X, y.astype(float), groups=groups)
    limits = model.predict_interval(X)
    assert np.isfinite(limits).all()
    assert covers(limits, model.predict(X)).all()


def test_limits_follow_the_units_of_y_and_not_the_order_of_rows(rng):
    X, groups = rng.normal(size=(200, 3)), np.arange(200) // 4
    y = X[:, 0] + rng.normal(size=200)
    limits = AdditiveIndexRegressor().fit(X, y, groups=groups).predict_interval(X)
    other = AdditiveIndexRegressor().fit(X[::-1], y[::-1] * 2.0**-40, groups=-groups[::-1])
    assert_allclose(other.predict_interval(X) * 2.0**40, limits, atol=0.2)


def test_a_saved_model_and_a_lazy_table_give_the_same_limits(uneven, tmp_path):
    model, X = uneven
    save(model, tmp_path / "model.lowfold")
    assert_array_equal(
        load(tmp_path / "model.lowfold").predict_interval(X), model.predict_interval(X)
    )
    lazy = model.predict_interval(pytest.importorskip("dask.array").from_array(X, (700, 4)), 0.8)
    assert_allclose(lazy.compute(), model.predict_interval(X, 0.8))


def test_effective_rows_run_from_the_rows_to_the_groups(rng):
    groups, ones = np.arange(200) // 10, np.ones(200)
    assert effective_rows(rng.normal(size=200), ones, None) == 200
    assert effective_rows(np.arange(200) % 10, ones, groups) == 200
    assert effective_rows(groups, ones, groups) == 20
    assert effective_rows(np.arange(3), np.array([1, 1, 2]), None) == pytest.approx(16 / 6)
