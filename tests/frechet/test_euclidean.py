"""For numbers, the regressions are least squares and local linear regression."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression

from lowfold import GlobalFrechetRegression, LocalFrechetRegression

KERNELS = {
    "gaussian": lambda u: np.exp(-(u**2) / 2),
    "epanechnikov": lambda u: np.maximum(1 - u**2, 0),
}


def local_linear(X, y, query, bandwidths, kernel="gaussian", weights=1):
    """Weighted least squares about one query, with the kernel on the leading columns."""
    near = KERNELS[kernel]((X - query)[:, : len(bandwidths)] / bandwidths).prod(axis=1) * weights
    root, design = np.sqrt(near)[:, None], np.column_stack([np.ones(len(X)), X - query])
    return np.linalg.lstsq(root * design, root * y.reshape(len(y), -1))[0][0]


def test_the_global_fit_is_weighted_least_squares(rng):
    X, y, weights = rng.normal(size=(50, 4)), rng.normal(size=(50, 3)), rng.random(50)
    X[:, 3] = X[:, 0] + 1e-4 * X[:, 3]
    ours, theirs = (m.fit(X, y, weights) for m in (GlobalFrechetRegression(), LinearRegression()))
    assert_allclose(ours.predict(3 * X), theirs.predict(3 * X), rtol=0, atol=1e-10)
    assert_allclose(ours.residual_distances(X, y), np.linalg.norm(y - theirs.predict(X), axis=1))
    one = GlobalFrechetRegression().fit(X, y[:, 0]).score(X, y[:, 0], weights)
    assert one == pytest.approx(LinearRegression().fit(X, y[:, 0]).score(X, y[:, 0], weights))


@pytest.mark.parametrize("model", [GlobalFrechetRegression(), LocalFrechetRegression()])
@pytest.mark.parametrize("constant", [[], [5.0]])
def test_the_corners_of_the_square(model, constant):
    X = np.array([[a, b, *constant] for a in (0, 1) for b in (0, 1)])
    assert_allclose(model.fit(X, X[:, 0]).predict([[3, 0, *constant]]), 3)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("bandwidths", [[0.03], [0.3, 0.7], [0.5, 0.6, 0.9]])
def test_the_local_fit_is_local_linear_regression(rng, kernel, bandwidths):
    X, y, weights = rng.random((3000, 3)), rng.normal(size=(3000, 2)), rng.random(3000)
    queries = rng.random((70, 3))
    model = LocalFrechetRegression(None, bandwidths, kernel, smooth=range(len(bandwidths)))
    expected = [local_linear(X, y, query, bandwidths, kernel, weights) for query in queries]
    assert_allclose(model.fit(X, y, weights).predict(queries), expected, rtol=0, atol=1e-10)


def widening(X, y, query, bandwidth, variance):
    """The automatic fit in one column, whose noisy windows hand shares of it to wider ones."""
    near = KERNELS["gaussian"]((X[:, 0] - query) / bandwidth)
    design = np.column_stack([np.ones(len(X)), X - query])
    leverage = np.linalg.inv(design.T * near @ design)[0, 0]
    trust = np.clip(2 - leverage / variance / np.geomspace(1 / 16, 1 / 2, 7), 0, 1).mean()
    rest = (1 - trust) * widening(X, y, query, 2 * bandwidth, variance) if trust < 1 else 0
    return trust * local_linear(X, y, query, bandwidth) + rest


@pytest.mark.parametrize("by_group", [False, True])
def test_the_bandwidth_minimises_the_error_of_refits(rng, by_group):
    units = np.repeat(np.arange(30), 4)
    X = rng.random((30, 1))[units] + 0.01 * rng.normal(size=(120, 1))
    y = np.sin(6 * X[:, 0]) + 0.3 * rng.normal(size=30)[units] + 0.1 * rng.normal(size=120)
    # Without groups a unit's rows vouch for each other, and so noisy windows seem to predict well.
    groups, variance = (units, 1) if by_group else (np.arange(120), 100)

    def error(bandwidth):
        others = groups != groups[:, None]
        fits = [
            widening(X[k], y[k], x, bandwidth, variance) for x, k in zip(X, others, strict=True)
        ]
        return np.sum((np.ravel(fits) - y) ** 2)

    chosen = LocalFrechetRegression().fit(X, y, groups=units if by_group else None).bandwidth_
    assert error(chosen) <= 1.01 * min(
        error(chosen * 2**step) for step in (-0.5, -0.25, 0.25, 0.5, 1, 2)
    )
    assert (chosen[0] > 0.04) == by_group


def test_copied_rows_do_not_narrow_the_bandwidth(rng):
    X = rng.random((80, 1))
    y = np.sin(6 * X[:, 0]) + 0.3 * rng.normal(size=80)
    once, twice = (LocalFrechetRegression().fit(np.tile(X, (k, 1)), np.tile(y, k)) for k in (1, 2))
    assert_allclose(twice.bandwidth_, once.bandwidth_)


def test_each_column_gets_its_own_bandwidth(rng):
    X = rng.random((400, 2))
    y = np.sin(9 * X[:, 0]) + X[:, 1] + 0.2 * rng.normal(size=400)
    wavy, straight = LocalFrechetRegression().fit(X, y).bandwidth_
    assert straight > 4 * wavy


def test_an_empty_window_names_its_query():
    model = LocalFrechetRegression(None, 1, "epanechnikov").fit([[0], [0.5], [1]], [0, 1, 2])
    with pytest.raises(ValueError, match=r"query 1 .*Widen"):
        model.predict([[0.5], [7], [0.2]])


def test_a_gaussian_window_widens_across_a_gap():
    X = np.r_[0:1:20j, 100:101:20j][:, None]
    predicted = LocalFrechetRegression(bandwidth=0.1).fit(X, 2 * X[:, 0]).predict([[30], [-500]])
    assert_allclose(predicted, [60, -1000], rtol=1e-6)


def test_a_periodic_predictor_wraps(rng):
    months = np.tile(np.arange(1, 13), 10)[:, None]
    y = np.cos(np.pi * months[:, 0] / 6) + 0.1 * rng.normal(size=120)
    predicted = LocalFrechetRegression(period={0: 12}).fit(months, y).predict([[0.5], [12.5]])
    assert_allclose(predicted, np.cos(np.pi / 12), atol=0.1)
    assert predicted[0] == pytest.approx(predicted[1])


@pytest.fixture
def study(rng):
    columns = {
        "sex": rng.choice(["f", "m"], 200),
        "age": rng.random(200),
        "site": rng.choice(list("abc"), 200),
    }
    frame = pd.DataFrame(columns)
    numbers = pd.get_dummies(frame, drop_first=True).to_numpy(float)
    return (
        columns,
        numbers,
        np.sin(5 * numbers[:, 0]) + numbers[:, 1:] @ [1, 2, 3] + rng.normal(size=200) / 9,
    )


@pytest.mark.parametrize(
    "frame", [pd.DataFrame, pl.DataFrame, lambda c: pd.DataFrame(c).astype({"site": "category"})]
)
def test_categories_are_linear(study, frame):
    columns, numbers, y = study
    X = frame(columns)
    queries = frame({name: columns[name][:2] for name in ("site", "age", "sex")})
    expected = LinearRegression().fit(numbers, y).predict(numbers[:2])
    assert_allclose(GlobalFrechetRegression().fit(X, y).predict(queries), expected)
    expected = [local_linear(numbers, y, query, [0.1])[0] for query in numbers[:2]]
    assert_allclose(LocalFrechetRegression(bandwidth=0.1).fit(X, y).predict(queries), expected)


def test_a_level_absent_from_the_window_keeps_its_effect():
    X = pd.DataFrame(
        {"age": np.arange(100.0), "site": np.where(np.arange(100) % 50 > 40, "b", "a")}
    )
    model = LocalFrechetRegression(bandwidth=1).fit(X, X["age"] + 10 * (X["site"] == "b"))
    assert_allclose(model.predict(pd.DataFrame({"age": [5.0], "site": ["b"]})), 15, rtol=1e-6)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("site", "z", "'z' at row 4.*never saw"),
        ("site", None, "row 4, column 'site'"),
        ("age", "old", "row 4 holds 'old'"),
    ],
)
def test_a_bad_cell_is_located(study, column, value, message):
    X = pd.DataFrame(study[0])
    model, X = GlobalFrechetRegression().fit(X, study[2]), X.astype(object)
    X.loc[4, column] = value
    with pytest.raises(ValueError, match=message):
        model.predict(X)
    if column == "age":
        with pytest.raises(ValueError, match=message):
            model.fit(X, study[2])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"smooth": ["sex"]}, "numeric columns"),
        ({"smooth": ["agee"]}, "Did you mean 'age'"),
        ({"bandwidth": [1, 2]}, "each of the 1 smooth"),
        ({"bandwidth": 0}, "bandwidth must be"),
        ({"period": 12}, "period must be"),
    ],
)
def test_a_bad_setting_is_named(study, settings, message):
    with pytest.raises(ValueError, match=message):
        LocalFrechetRegression(**settings).fit(pd.DataFrame(study[0]), study[2])


def test_many_rows_and_queries_take_bounded_memory_on_any_threads(rng):
    X, queries = rng.random((100_000, 1)), rng.random((500, 1))
    y = np.sin(6 * X[:, 0]) + rng.normal(size=len(X))
    model = LocalFrechetRegression(n_jobs=2).fit(X, y)
    tracemalloc.start()
    predicted = model.predict(queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # all the weights would take 400 MB
    assert np.sqrt(np.mean((predicted - np.sin(6 * queries[:, 0])) ** 2)) < 0.03
    assert_array_equal(model.set_params(n_jobs=1).predict(queries), predicted)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("outlier", [20, 1e5])
def test_a_far_predictor_does_not_set_the_bandwidth(rng, kernel, outlier):
    X = np.append(rng.uniform(0, 6, 300), outlier)[:, None]
    model = LocalFrechetRegression(kernel=kernel).fit(
        X, np.sin(2 * X[:, 0]) + 0.2 * rng.normal(size=301)
    )
    assert model.score(X[:-1], np.sin(2 * X[:-1, 0])) > 0.98


def test_far_queries_follow_a_trend_but_not_an_effect_that_levels_off(rng):
    X = rng.normal(size=(300, 2))
    y = 2 * np.tanh(2 * X[:, 0]) + X[:, 1] + 0.1 * rng.normal(size=300)
    model = LocalFrechetRegression().fit(X, y)
    assert_allclose(model.predict([[30, 0], [-30, 0]]), [2, -2], atol=1)  # a line gives ±40
    assert_allclose(model.predict([[0, 30], [0, -30]]), [30, -30], rtol=0.1)
    given = LocalFrechetRegression(bandwidth=model.bandwidth_).fit(X, y)
    assert np.ptp(given.predict([[30, 0], [60, 0]])) > 0


def test_predictions_in_a_gap_are_tame_and_continuous(rng):
    X = np.r_[rng.uniform(0, 2, 100), rng.uniform(4, 6, 100)][:, None]
    model = LocalFrechetRegression().fit(X, np.sin(4 * X[:, 0]) + 0.2 * rng.normal(size=200))
    predicted = model.predict(np.linspace(1, 8, 7000)[:, None])
    assert np.abs(predicted).max() < 3  # the tangents at the gap's edges reach 5 in its middle
    assert np.abs(np.diff(predicted)).max() < 0.1


def steepness(model, queries):
    """The share of its range that the curve would cross in a bandwidth, at its steepest."""
    curve, steps = model.predict(queries), np.diff(np.asarray(queries)[:, 0])
    return np.abs(np.diff(curve) / steps).max() * model.bandwidth_[0] / np.ptp(curve)


@pytest.mark.parametrize("copies", [1, 3])
def test_a_curve_has_no_step_or_spike_where_the_rows_thin_out(rng, copies):
    X = np.r_[rng.normal(size=200), -4, 3.5, 8][:, None].repeat(copies, axis=0)
    y = np.sin(2 * X[:, 0]) + rng.normal(size=203).repeat(copies)
    assert steepness(LocalFrechetRegression().fit(X, y), np.linspace(-4, 8, 2401)[:, None]) < 0.6


@pytest.mark.parametrize("others", [[], ["temperature"]])
def test_bicycle_days_on_humidity_are_a_smooth_curve(shared, others):
    days = pd.read_csv(shared("data/bike_hourly.csv.gz")).groupby("date")
    X, y = days[["humidity", *others]].mean(), days["count"].quantile(0.75)
    queries = pd.DataFrame({**X.median(), "humidity": np.linspace(0, 1, 1001)})
    assert steepness(LocalFrechetRegression().fit(X, y), queries) < 0.6


def test_the_one_curved_column_is_found_among_ten(rng):
    X = rng.normal(size=(300, 10))
    y = X[:, 0] ** 2 + 0.1 * rng.normal(size=300)
    assert LocalFrechetRegression().fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.9


def test_codes_and_flags_are_categories(rng):
    X = pd.DataFrame(
        {
            "site": np.tile(["01", "02", "10"], 20),
            "age": rng.random(60),
            "ill": rng.random(60) > 0.5,
        }
    )
    y = (X["site"] == "02") + 2.0 * X["ill"]
    assert LocalFrechetRegression(bandwidth=[0.3]).fit(X, y).score(X, y) == pytest.approx(1)
    with pytest.raises(ValueError, match="never saw"):
        GlobalFrechetRegression().fit(X, y, sample_weight=X["site"] != "10").predict(X)


def test_scores_where_y_has_no_variance(rng):
    X = rng.random((80, 1))
    model = LocalFrechetRegression().fit(X, np.full(80, 0.1))
    assert (model.score(X, np.full(80, 0.1)), model.score(X, np.full(80, 0.2))) == (1, 0)
    with pytest.warns(UserWarning, match="single row"):
        assert np.isnan(model.score(X[:1], [0.1]))


def test_a_lone_column_with_one_label_predicts_the_mean():
    X = pd.DataFrame({"site": pd.Categorical(["a"] * 4)})
    assert_allclose(GlobalFrechetRegression().fit(X, [1.0, 2, 3, 6]).predict(X), 3)
