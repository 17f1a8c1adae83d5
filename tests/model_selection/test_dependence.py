"""Finding dependence among rows, and holding it out, judged by rates over seeds."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn.datasets import load_iris
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit

from lowfold.datasets import load_concrete
from lowfold.model_selection import (
    Dependence,
    cross_fit,
    find_dependence,
    prediction_score,
    time_blocks,
)
from lowfold.model_selection.order import is_series
from lowfold.model_selection.serial import prewhitened
from lowfold.model_selection.sketch import Sketch
from lowfold.model_selection.suspects import gives_away, gross_errors

SEEDS = [np.random.SeedSequence(seed) for seed in range(8)]


def visits(rng, n_units=30, size=8, p=3, jitter=0.0, free=1):
    units = rng.permutation(np.arange(n_units).repeat(size))
    traits = rng.normal(size=(n_units, p))[units] + jitter * rng.normal(size=(len(units), p))
    X = np.hstack([traits, rng.normal(size=(len(units), free))]).round(2)
    return X, rng.normal(size=n_units)[units] + 0.3 * rng.normal(size=len(units)), units


def series(rng, memory, n=200, p=4):
    values = lfilter([1], [1, -memory], rng.normal(size=(n, p + 1)), axis=0)
    return values[:, 1:], values[:, 0]


def panel(rng, shared):
    units, times = np.divmod(np.arange(400), 20)
    values = (
        rng.normal(size=(20, 4))[units] + rng.normal(size=(20, 20, 4)).cumsum(1).reshape(-1, 4) / 4
    )
    values += shared * rng.normal(size=(20, 4)).cumsum(axis=0)[times]
    return values[:, 1:], values[:, 0], units, times


def least_squares(X, y, pairs):
    X, predicted = np.column_stack([np.ones(len(y)), X]), np.empty(len(y))
    for train, held in pairs:
        predicted[held] = X[held] @ np.linalg.lstsq(X[train], y[train])[0]
    return predicted


@pytest.mark.parametrize(
    "design",
    [
        {},
        {"n_units": 100, "size": 2},
        {"size": 3, "p": 6, "jitter": 0.1, "free": 0},
        {"size": 4, "p": 60, "jitter": 0.8, "free": 0},
        {"n_units": 600, "size": 3, "p": 6, "jitter": 0.02, "free": 0},
    ],
)
def test_units_are_recovered_without_their_identifier(design):
    for seed in SEEDS[:3]:
        X, y, units = visits(np.random.default_rng(seed), **design)
        found = find_dependence(X, y)
        assert found.kind == "clusters"
        assert adjusted_rand_score(units, found.groups) > 0.9


def test_the_identifier_that_matters_most_is_taken(rng):
    X, y, units = visits(rng)
    identifiers = {"lot": rng.integers(20, size=240), "row": np.arange(240), "patient": units}
    assert find_dependence(X, y, identifiers=identifiers).unit_column == "patient"
    sites = units // 5
    found = find_dependence(X, y + 3 * sites, identifiers=identifiers | {"site": sites})
    assert found.unit_column == "site"


@pytest.mark.parametrize("memory", [0.6, 1])
def test_a_series_is_found_by_its_date_or_its_order(memory):
    for rng in map(np.random.default_rng, SEEDS):
        (X, y), order = series(rng, memory), rng.permutation(200)
        dates = pd.date_range("2020-01-01", periods=200)
        found = find_dependence(X[order], y[order], times={"date": dates[order]})
        assert (found.kind, found.time_column) == ("time", "date")
        assert_array_equal(found.groups, order // 20)
        assert find_dependence(X, y).kind == "order"


def test_independent_rows_raise_no_alarm_however_they_are_sorted():
    alarms = 0
    for rng in map(np.random.default_rng, SEEDS):
        X = rng.normal(size=(200, 4)) + rng.normal(size=(200, 1))
        y = np.sin(3 * X[:, 0]) + X[:, 1] + 0.3 * rng.normal(size=200)
        for order in np.arange(200), np.argsort(y), np.argsort(X[:, 0]):
            alarms += find_dependence(X[order], y[order], times={"t": np.arange(200)}) is not None
        labels = np.sort(rng.integers(4, size=200))
        alarms += find_dependence(X + labels[:, None], labels, classes=True) is not None
    assert alarms <= 1


def test_a_designed_grid_and_the_concrete_table_raise_no_alarm():
    grid = np.indices((12, 12, 4)).reshape(3, -1).T / 3
    assert find_dependence(grid, np.sin(grid[:, 0] * grid[:, 1]) + grid[:, 2]) is None
    X = load_concrete()
    y = X.pop("compressive_strength")
    assert find_dependence(X, y) is None


def test_only_a_drift_that_units_share_is_held_out_with_them(rng):
    for shared in 0, 1:
        X, y, units, times = panel(rng, shared)
        found = find_dependence(X, y, identifiers={"id": units}, times={"year": times})
        assert (found.kind, found.time_column) == ("units", "year" if shared else None)
    pairs = found.cv()
    assert_array_equal(np.sort(np.concatenate([held for _, held in pairs])), np.arange(400))
    for train, held in pairs:
        assert not np.isin(units[held], units[train]).any()
        assert not np.isin(times[held], times[train]).any()


@pytest.mark.parametrize("memory", [0.5, 0.9, 1])
def test_the_test_of_a_series_holds_its_level_and_has_power(rng, memory):
    found, null, true = Dependence.of_time(np.arange(200)), [], []
    for _ in range(100):
        X, y = series(rng, memory)
        for pvalues, target in (null, y), (true, y + X[:, 0]):
            pvalues.append(found.pvalue(target, least_squares(X, target, found.cv())))
    assert np.mean(np.array(null) < 0.01) <= 0.05
    assert np.mean(np.array(true) < 0.01) >= 0.8


def test_prewhitening_recovers_the_innovations(rng):
    innovations = rng.normal(size=(3000, 1))
    values, order = lfilter([1], [1, -0.5, -0.3], innovations, axis=0), rng.permutation(3000)
    found = prewhitened(values[order], values[order], order)
    assert np.corrcoef(found.ravel(), innovations[order].ravel())[0, 1] > 0.995


@pytest.mark.parametrize("classes", [False, True])
def test_intervals_count_units(rng, classes):
    units, covered = np.arange(30).repeat(8), np.zeros(2)
    truth = 0.75 if classes else 0.5
    for _ in range(150):
        predicted, noise = rng.normal(size=(2, 30))[:, units]
        pair = (predicted + noise > 0, predicted > 0) if classes else (predicted + noise, predicted)
        for kind, groups in enumerate([None, units]):
            low, high = prediction_score(*pair, classes=classes, groups=groups)["interval"]
            covered[kind] += low < truth < high
    assert covered[0] / 150 < 0.7 < 0.88 < covered[1] / 150


def test_cross_fit_follows_a_splitter_and_never_trains_on_the_future(rng):
    X, y = series(rng, 0.9)
    for splitter in KFold(4), TimeSeriesSplit(3, gap=5):
        pairs = list(splitter.split(X))
        scored = np.concatenate([held for _, held in pairs])
        found = cross_fit(LinearRegression(), X, y, cv=splitter).predictions
        assert_allclose(found[scored], least_squares(X, y, pairs)[scored])
        assert np.isnan(np.delete(found, scored)).all()


def test_splits_that_would_mislead_are_refused(rng):
    X, y, units = visits(rng)
    assert len(cross_fit(LinearRegression(), X, y, groups=units, cv=GroupKFold(3)).refits) == 3
    with pytest.raises(ValueError, match="more than once"):
        cross_fit(LinearRegression(), X, y, cv=ShuffleSplit(random_state=0))
    with pytest.raises(ValueError, match="others of its group"):
        cross_fit(
            LinearRegression(), X, y, groups=units, cv=[(np.arange(100), np.arange(100, 200))]
        )


def test_the_units_of_a_rare_class_are_dealt_evenly(rng):
    X, _, units = visits(rng)
    y = units < 5
    folds = cross_fit(LogisticRegression(), X, y, groups=units).refits
    assert [y[held].sum() for _, held in folds] == [8] * 5


def test_times_without_an_order_are_refused():
    for time, message in (
        (["3/1/20", "1/2/20"], "text"),
        ([1, np.nan], "row 1"),
        ([2, 2], "one time"),
    ):
        with pytest.raises(ValueError, match=message):
            time_blocks(time)


def test_a_column_gives_y_away_only_if_it_is_nearly_perfect(rng):
    masks = [np.arange(300) % 5 == fold for fold in range(5)]
    x, noise = rng.normal(size=(2, 300))
    options = {"classes": False, "labels": False}
    assert gives_away(x, np.abs(x) + 0.02 * noise, masks, **options)
    assert gives_away(x, np.exp(x), masks, **options)
    assert not gives_away(x, x + 0.4 * noise, masks, **options)
    dead = noise > 1
    assert gives_away(np.where(dead, x, np.nan), dead, masks, classes=True, labels=False)
    assert not gives_away(x, noise > 2, masks, classes=True, labels=False)


def test_gross_errors_are_the_planted_ones(rng):
    errors = rng.normal(size=(200, 30))
    assert sum(len(gross_errors(each, each)) for each in errors) <= 1
    errors[0, [3, 17]] = 100, -2000
    assert_array_equal(gross_errors(errors[0], errors[0]), [3, 17])


@pytest.mark.parametrize("kind", ["trend", "season", "running totals"])
def test_series_that_share_a_strong_drift_are_found(rng, kind):
    t, noise = np.arange(200), rng.normal(size=(200, 4))
    values = {
        "trend": t[:, None] / 20 + noise,
        "season": 3 * np.sin(t[:, None] / 10) + noise,
        "running totals": np.abs(noise).cumsum(axis=0),
    }[kind]
    assert find_dependence(values[:, 1:], values[:, 0], times={"day": t}).kind == "time"


def test_an_identifier_that_is_a_factor_or_the_class_is_not_held_out(rng):
    X, sites = rng.normal(size=(300, 3)), rng.integers(3, size=300)
    assert find_dependence(X, X[:, 0] + sites, identifiers={"site": sites}) is None
    assert (
        find_dependence(X + sites[:, None], sites, classes=True, identifiers={"a": sites}) is None
    )


def test_patients_numbered_within_sites_are_told_apart(rng):
    X, y, units = visits(rng, n_units=40)
    found = find_dependence(X, y, identifiers={"site": units // 10, "patient": units % 10})
    assert adjusted_rand_score(units, found.groups) == 1


def test_a_code_names_units_only_if_the_measurements_go_with_it(rng):
    X, y, units = visits(rng, p=5, jitter=0.8)
    assert adjusted_rand_score(units, find_dependence(np.column_stack([X, units]), y).groups) == 1
    assert find_dependence(np.column_stack([rng.permutation(X), units]), y) is None


def test_a_table_sorted_by_a_total_that_was_dropped_is_no_series(rng):
    values = rng.normal(size=(400, 8)) + 2 * rng.normal(size=(400, 1))
    values = np.roll(values[np.argsort(values[:, 0] + values[:, 1])], 5, axis=0)
    assert find_dependence(values[:, 1:], values[:, 0]) is None


@pytest.mark.rate(0.9)
def test_overlapping_units_are_found_beside_columns_of_noise(rng):
    X, y, units = visits(rng, p=5, jitter=0.2, free=3)
    assert adjusted_rand_score(units, find_dependence(X, y).groups) > 0.7


@pytest.mark.rate(0.9)
def test_a_rough_function_of_independent_rows_is_no_cluster(rng):
    X = rng.uniform(-1, 1, size=(300, 4))
    assert find_dependence(X, np.sign(X[:, :3].prod(axis=1))) is None


@pytest.mark.rate(0.9)
@pytest.mark.parametrize("kind", ["noisy", "y only rises", "all only rise"])
def test_steady_trends_with_no_date_are_a_series(rng, kind):
    values = (1 + 0.3 * rng.uniform(-1, 1, size=(100, 4))).cumsum(axis=0)
    noisy = {"noisy": slice(4), "y only rises": slice(1, 4), "all only rise": slice(0)}[kind]
    values[:, noisy] += 10 * rng.normal(size=values[:, noisy].shape)
    assert find_dependence(values[:, 1:], values[:, 0]).kind == "order"


@pytest.mark.rate(0.9)
def test_a_series_of_doses_is_no_trend(rng):
    dose = np.geomspace(1, 100, 60)
    X = np.column_stack([dose, rng.normal(size=60)])
    for y in np.log(dose) + 0.3 * rng.normal(size=60), np.sqrt(dose):
        assert find_dependence(X, y) is None


@pytest.mark.rate(0.9)
def test_a_shuffled_series_is_found_by_a_predictor_of_any_name(rng):
    (X, y), order = series(rng, 1), rng.permutation(200)
    found = find_dependence(pd.DataFrame(X).assign(Jahr=np.arange(200)).iloc[order], y[order])
    assert (found.kind, found.time_column) == ("time", "Jahr")
    assert_array_equal(found.time, order)


@pytest.mark.rate(0.9)
def test_a_clock_is_a_time_only_if_y_wanders_along_it(rng):
    year = rng.permutation(150)
    X = np.column_stack([year, rng.normal(size=150)])
    find = partial(find_dependence, X, clocks={"year": year})
    assert find(rng.normal(size=150).cumsum()[year]).time_column == "year"
    assert find(np.tanh(year / 20 - 4) + 0.05 * rng.normal(size=150)) is None


def test_iris_has_no_clock():
    assert find_dependence(*load_iris(return_X_y=True), classes=True) is None


@pytest.mark.rate(0.9)
def test_a_column_that_is_nearly_always_zero_wanders_along_nothing(rng):
    income = rng.uniform(size=1000)
    is_trained = rng.uniform(size=1000) < 0.3 * (np.abs(income - 0.2) < 0.05)
    X = np.column_stack([income, is_trained, is_trained * rng.normal(size=1000)])
    assert find_dependence(X, is_trained * income) is None


@pytest.mark.rate(0.9, draws=10)
@pytest.mark.parametrize("key", ["sample", "with gaps", "whole", "grid", "replicated grid"])
def test_curves_in_the_column_that_sorts_the_rows_are_no_series(rng, key):
    age = {
        "whole": np.sort(rng.integers(60, size=200)) / 60,
        "grid": np.arange(200) / 200,
        "replicated grid": np.arange(40).repeat(5) / 40,
    }.get(key, np.sort(rng.uniform(size=200)))
    X = np.column_stack([age, np.sin(9 * age) + 0.2 * rng.normal(size=200)])
    y = np.cos(9 * age) + 0.2 * rng.normal(size=200)
    if key == "with gaps":
        X[-5:, 0] = np.nan
    assert find_dependence(X, y) is None


@pytest.mark.rate(0.9, draws=10)
@pytest.mark.parametrize("per_year", [1, 4, 12])
def test_walks_are_a_series_beside_a_column_that_counts_their_time(rng, per_year):
    X, y = series(rng, 1)
    assert is_series(Sketch(np.column_stack([np.arange(200) // per_year, X]), y, False))


@pytest.mark.rate(0.9, draws=10)
@pytest.mark.parametrize("decimals", [2, 9])
def test_transforms_of_one_column_make_no_clusters(rng, decimals):
    x = rng.uniform(0.1, 1, 300).round(decimals)
    y = np.sin(25 * x) + 0.05 * rng.normal(size=300)
    assert find_dependence(np.column_stack([x, np.log(x), x**2, 1 / x]), y) is None


@pytest.mark.parametrize("n_blocks", [0, -1, 2.5])
def test_a_count_of_blocks_must_be_whole_and_positive(n_blocks):
    with pytest.raises(ValueError, match="n_blocks must be a positive whole number"):
        time_blocks(np.arange(20), n_blocks)


@pytest.mark.rate(0.9)
def test_a_table_sorted_by_its_predictor_but_for_a_slip_is_no_series(rng):
    x = np.sort(rng.lognormal(size=60))
    x[[20, 21]] = x[[21, 20]]
    assert find_dependence(x[:, None], np.log(x) + 0.4 * rng.normal(size=60)) is None
