"""What users may expect of the additive index models, on data whose truth is known."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.metrics import r2_score

from lowfold import AdditiveIndexClassifier, AdditiveIndexRegressor
from lowfold.datasets import load_concrete
from lowfold.supervised.index_model.covariance import Covariance


def rate(trial, count):
    return np.mean([trial(np.random.default_rng(seed)) for seed in range(count)], axis=0)


def test_straight_columns_give_least_squares_and_say_so():
    def trial(rng):
        X = rng.normal(size=(300, 5))
        y = X @ [2, -1, 0.5, 0, 0] + rng.normal(size=300)
        model, design = AdditiveIndexRegressor().fit(X, y), np.c_[np.ones(300), X]
        agreement = r2_score(design @ np.linalg.lstsq(design, y)[0], model.predict(X))
        is_plain = model.n_components_ == 1 and model.link_ == "straight"
        return is_plain, "No column curves" in model.summary(), agreement > 0.995

    assert rate(trial, 10).min() >= 0.8


def test_bands_cover_the_true_curve():
    def trial(rng):
        X = rng.uniform(-2, 2, size=(400, 3))
        model = AdditiveIndexRegressor().fit(
            X, np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.5, 400)
        )
        curve, unit = model.curves(0), model.predict(X).std()
        truth = (np.sin(2 * curve["value"].astype(float)) - np.sin(2 * X[:, 0]).mean()) / unit
        return truth.between(curve["low"], curve["high"]).mean(), np.mean(curve["high"] - truth)

    coverage, margin = rate(trial, 12)
    assert coverage > 0.9
    assert margin < 0.2


def test_ishigami_with_inert_inputs():
    def trial(rng):
        X = rng.uniform(-np.pi, np.pi, (1500, 10))
        y = np.sin(X[:, 0]) * (1 + 0.1 * X[:, 2] ** 4) + 7 * np.sin(X[:, 1]) ** 2
        model = AdditiveIndexRegressor().fit(X[:500], y[:500])
        return [model.score(X[500:], y[500:]) > 0.97, *model.feature_importances_]

    passed, *importances = rate(trial, 4)
    assert passed == 1
    # Sobol's total effects have closed forms.
    total = np.array([0.5576, 0.4424, 0.2437] + [0] * 7)
    assert_allclose(importances, total / total.sum(), atol=0.03)


def test_directions_are_sparse_ordered_and_standardised(rng):
    X = rng.normal(size=(800, 6))
    y = 3 * (X[:, 0] + X[:, 1]) * expit(1 + X[:, 2] - X[:, 3]) + 0.2 * rng.normal(size=800)
    model = AdditiveIndexRegressor().fit(X, y)
    assert_allclose(np.abs(model.loadings_), np.eye(2, 3).repeat(2, axis=1) / 2**0.5, atol=0.08)
    assert model.direction_shares_[0] > model.direction_shares_[1]
    assert_allclose(model.transform(X).std(axis=0), 1, atol=1e-4)
    assert model.dimension_table_.query("chosen")["n_components"].tolist() == [2]


@pytest.mark.parametrize("dimension", [1, 2, 4])
def test_a_given_dimension(dimension, rng):
    X = rng.normal(size=(150, 4))
    for model, y in (
        (AdditiveIndexRegressor, X[:, 0]),
        (AdditiveIndexClassifier, X[:, :3].argmax(1)),
    ):
        assert model(dimension).fit(X, y).transform(X).shape == (150, dimension)


def test_the_dimension_of_concrete_ignores_the_seed():
    X = load_concrete()
    y = X.pop("compressive_strength")
    first, second = (AdditiveIndexRegressor(random_state=seed).fit(X, y) for seed in (0, 1))
    assert_array_equal(first.transform(X), second.transform(X))
    assert len(set(np.abs(first.loadings_[:2]).argmax(axis=1))) == 2


NOISES = {
    "cauchy": lambda rng, n: 0.3 * rng.standard_cauchy(n),
    "gross": lambda rng, n: rng.normal(0, 0.3, n) + 1e4 * (np.arange(n) < 3),
    "skewed": lambda rng, n: rng.lognormal(0, 1, n) / 2 - np.exp(0.5) / 2,
}


@pytest.mark.parametrize("noise", NOISES)
def test_heavy_tails_leave_the_mean_intact(noise, rng):
    X = rng.normal(size=(600, 4))
    mean = 2 * np.tanh(X[:, 0]) + X[:, 1]
    model = AdditiveIndexRegressor().fit(X, mean + NOISES[noise](rng, 600))
    assert model.score(X, mean) > 0.97


def test_noise_that_grows_with_the_mean_is_weighed(rng):
    X = rng.normal(size=(1000, 4))
    mean = np.exp(X[:, 0] / 2 + X[:, 1] / 2)
    model = AdditiveIndexRegressor().fit(X, mean * rng.gamma(10, 0.1, 1000))
    assert np.median(np.abs(np.log(model.predict(X) / mean))) < 0.04


@pytest.mark.parametrize("name", ["negative_binomial", "tweedie"])
def test_counts_and_amounts_with_many_zeros(name, rng):
    X = rng.normal(size=(1500, 4))
    mean = np.exp(X[:, 0] - np.abs(X[:, 1]))
    y = rng.poisson(mean * rng.gamma(1, 1, 1500))
    if name == "tweedie":
        y = rng.gamma(rng.poisson(np.sqrt(mean)), np.sqrt(mean))
    model = AdditiveIndexRegressor().fit(X, y)
    assert model.likelihood_ == name
    assert r2_score(np.log(mean), np.log(model.predict(X))) > 0.93
    assert model.predict(100 * X).min() >= 0


def test_whole_numbers_that_are_no_counts(rng):
    X = rng.normal(size=(500, 3))
    model = AdditiveIndexRegressor().fit(X, np.clip(np.round(4 + 3 * X[:, 0]), 0, 8))
    assert model.score(X, np.clip(4 + 3 * X[:, 0], 0, 8)) > 0.99


def test_a_gross_count_is_winsorized_aloud(rng):
    X = rng.normal(size=(300, 2))
    y = rng.poisson(np.exp(X[:, 0]))
    y[0] = 10**6
    model = AdditiveIndexRegressor().fit(X, y)
    assert "1 far-out value(s) of y were winsorized" in model.summary()
    assert np.median(np.abs(np.log(model.predict(X)) - X[:, 0])) < 0.4


@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_approach_the_truth(n_classes, rng):
    X = rng.normal(size=(2000, 5))
    truth = softmax(np.outer(X[:, 0] + np.sin(2 * X[:, 1]), np.arange(n_classes)), axis=1)
    y = (rng.random((2000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    model = AdditiveIndexClassifier().fit(X, y)
    assert model.n_components_ == 1
    assert np.abs(model.predict_proba(X) - truth).mean() < 0.03


NULLS = {
    "skewed": lambda rng: rng.lognormal(0, 1.5, 150),
    "zeros": lambda rng: rng.lognormal(0, 1, 150) * (rng.random(150) < 0.2),
    "counts": lambda rng: rng.negative_binomial(0.3, 0.1, 150),
}


def test_unrelated_responses_show_no_structure():
    def trial(rng):
        X = rng.lognormal(size=(150, 6))
        return [AdditiveIndexRegressor().fit(X, y(rng)).structure_found_ for y in NULLS.values()]

    assert rate(trial, 14).mean() <= 0.05


def repeated_units(rng):
    units = np.arange(240) % 30
    X = rng.normal(size=(30, 5))[units] + 0.1 * rng.normal(size=(240, 5))
    return X, rng.normal(size=30)[units] + 0.1 * rng.normal(size=240), units


def test_repeated_units_are_no_evidence():
    def trial(rng):
        X, y, units = repeated_units(rng)
        return AdditiveIndexRegressor().fit(X, y, groups=units).structure_found_

    assert rate(trial, 6) < 0.2


@pytest.mark.rate(0.9, draws=4)
def test_repeated_units_mislead_without_groups_and_hide_nothing_with_them(rng):
    X, y, units = repeated_units(rng)
    assert AdditiveIndexRegressor().fit(X, y).structure_found_
    assert AdditiveIndexRegressor().fit(X, y + 2 * X[:, 0], groups=units).structure_found_


def test_a_clustered_column_hides_no_effect_within_the_groups(rng):
    sites, x = np.arange(1000) % 5, rng.normal(size=1000)
    y = 2 * rng.normal(size=5)[sites] + x + 0.3 * rng.normal(size=1000)
    X = np.c_[x, rng.normal(size=5)[sites]]
    model = AdditiveIndexRegressor().fit(X, y, groups=sites)
    assert model.structure_found_
    assert np.mean(model.predict(X + np.array([1, 0])) - model.predict(X)) == pytest.approx(
        1, abs=0.15
    )


def test_a_much_repeated_row_leaves_the_others_their_say(rng):
    X = rng.poisson(3, (2000, 5)).astype(float)
    y = X[:, 0] + 3 * np.sin(X[:, 1]) + 0.5 * rng.normal(size=2000)
    X[:600], y[:600] = 0, 0
    assert AdditiveIndexRegressor().fit(X, y).score(X[600:], y[600:]) > 0.95


def test_one_heavy_weight_leaves_the_others_their_say(rng):
    X = rng.normal(size=(300, 3))
    y, weights = X[:, 0] + 0.3 * rng.normal(size=300), np.append(1e6, np.ones(299))
    assert AdditiveIndexRegressor().fit(X, y, weights).score(X, X[:, 0]) > 0.98


def test_rare_large_amounts_above_a_floor(rng):
    X = rng.normal(size=(3000, 3))
    y = 1 + (rng.random(3000) < 0.1) * np.exp(5 + X[:, 0] + 0.3 * rng.normal(size=3000))
    y[0] = -5
    model = AdditiveIndexRegressor().fit(X, y)
    assert model.structure_found_
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.1)


def test_large_values_that_the_columns_explain_are_no_outliers(rng):
    X = np.c_[rng.normal(size=(600, 3)), np.arange(600) < 30]
    for mean in np.exp(1.5 * X[:, 0]), X[:, 0] + 1000 * X[:, 3]:
        y = mean * np.exp(0.1 * rng.normal(size=600))
        assert AdditiveIndexRegressor().fit(X, y).score(X, mean) > 0.95


def test_ordered_classes_need_few_directions():
    def trial(rng):
        X = rng.normal(size=(400, 3))
        return (
            AdditiveIndexClassifier().fit(X, rng.poisson(np.exp(X[:, 0])).clip(0, 6)).n_components_
        )

    assert rate(trial, 4) < 2


def test_weights_count_by_their_proportions(rng):
    X = rng.normal(size=(400, 2))
    signs = np.where(np.arange(400) < 200, 1, -1)
    y, weights = signs * X[:, 0] + 0.3 * rng.normal(size=400), np.where(signs > 0, 1, 1e-3)
    model = AdditiveIndexRegressor().fit(X, y, weights)
    assert model.score(X, X[:, 0]) > 0.98
    scaled = AdditiveIndexRegressor().fit(X, y, 1e6 * weights)
    assert_allclose(scaled.predict(X), model.predict(X), atol=1e-6)


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(0), 2500
    shops, days = rng.integers(200, size=n), rng.integers(1100, size=n)
    frame = pd.DataFrame(
        {
            "shop": [f"s{shop}" for shop in shops],
            "kind": pd.Categorical(rng.choice([1, 2, 3], n)),
            "day": pd.Timestamp("2021-01-01") + pd.to_timedelta(days, "D"),
            "size": np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n)),
            "open": rng.random(n) < 0.5,
            "note": [f"n{row}" for row in range(n)],
        }
    )
    mean = rng.normal(size=200)[shops] + (frame["kind"] == 2) + frame["size"].fillna(2)
    mean += np.sin(2 * np.pi * days / 365.25) + (frame["day"].dt.day_of_week > 4) + frame["open"]
    y = mean + 0.3 * rng.normal(size=n)
    return frame, y, mean, AdditiveIndexRegressor().fit(frame[:2000], y[:2000])


def test_a_table_as_it_is(table):
    frame, y, mean, model = table
    assert model.score(frame[2000:], mean[2000:]) > 0.98
    assert model.shapes_.tolist() == [
        "labels",
        "labels",
        "curved",
        "straight",
        "straight",
        "unused",
    ]
    as_polars = pl.from_pandas(frame.astype({"kind": str}).astype({"kind": "category"}))
    again = AdditiveIndexRegressor().fit(as_polars[:2000], y[:2000])
    assert_allclose(again.predict(as_polars), model.predict(frame), atol=1e-6)


def test_an_unseen_label_is_an_average_one(table):
    frame, _, _, model = table
    row = frame[:1]
    average = model.transform(row.merge(frame[:2000][["shop"]], "cross", suffixes=("_", ""))).mean()
    assert_allclose(model.transform(row.assign(shop="new")), average, atol=0.01)


def test_a_score_is_the_sum_of_the_curves(table):
    model = table[-1]
    curves = model.curves()
    cells = curves.groupby("variable", sort=False)["value"].nth(1)
    row = pd.DataFrame([cells.to_list()], columns=curves["variable"][cells.index]).assign(note="")
    assert_allclose(model.transform(row)[0, 0], curves["effect"][cells.index].sum(), atol=1e-6)
    assert curves.query("variable == 'size'")["value"].iloc[-1] is None


def test_plots(table):
    frame, y, _, model = table
    assert len(model.plot_curves().axes) == 5
    assert model.plot_curves("size").axes[0].get_xlabel() == "size (dotted: missing)"
    assert model.plot_directions(frame, y).axes[0].get_xlabel() == "direction 1"


def test_one_odd_row_makes_no_leading_variable(rng):
    frame = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc"))
    y = frame.sum(axis=1) + 0.3 * rng.normal(size=300) + 30 * (frame.index == 0)
    frame["roof"] = np.where(frame.index == 0, "clay", rng.choice(["slate", "tin"], 300))
    frame["flag"] = frame.index == 0
    assert AdditiveIndexRegressor().fit(frame, y).feature_importances_[3:].sum() < 0.05


def test_a_wide_table(rng):
    X = rng.normal(size=(160, 1500))
    y = 2 * X[:, 0] + 2 * np.abs(X[:, 1]) + 0.2 * rng.normal(size=160)
    model = AdditiveIndexRegressor().fit(X[:80], y[:80])
    assert model.feature_importances_[:2].sum() > 0.95
    assert model.score(X[80:], y[80:]) > 0.85


@pytest.mark.parametrize("is_lazy", [False, True])
def test_rows_beyond_the_sample_count(is_lazy, monkeypatch, rng):
    import dask.dataframe as dd

    monkeypatch.setattr("lowfold.supervised.additive.table.SEARCH_ROWS", 500)
    monkeypatch.setattr("lowfold.supervised.additive.table.MAX_SAMPLE_ROWS", 1000)
    frame = pd.DataFrame(rng.normal(size=(30_000, 8))).add_prefix("x")
    frame["site"] = rng.choice(list("abc"), 30_000)
    mean = frame.iloc[:, :8].sum(axis=1) + 2 * (frame["site"] == "b")
    both = frame.assign(y=mean + 2 * rng.normal(size=30_000))
    both = dd.from_pandas(both, 3) if is_lazy else both
    model = AdditiveIndexRegressor().fit(both.drop(columns="y"), both["y"])
    # The sample alone would leave 11 × 4 / 1,000.
    assert np.mean((model.predict(frame) - mean) ** 2) < 0.01


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (AdditiveIndexRegressor(3), np.arange(20.0), "only 2 feature"),
        (AdditiveIndexRegressor(likelihood="tweedie"), np.arange(20.0) - 1, "runs from -1 to 18"),
        (AdditiveIndexRegressor(likelihood="normal"), np.arange(20.0), "must be one of"),
        (AdditiveIndexRegressor(), np.where(np.arange(20) == 7, np.nan, 1), "NaN at row 7"),
        (AdditiveIndexClassifier(), ["a"] * 20, "one class"),
    ],
)
def test_refusals(model, y, message, rng):
    with pytest.raises(ValueError, match=message):
        model.fit(rng.normal(size=(20, 2)), y)


def test_the_band_of_a_units_trait_counts_units(rng):
    units, covered = np.arange(40).repeat(8), np.zeros(2)
    for _ in range(12):
        trait, effect = rng.normal(size=(2, 40))[:, units]
        X = np.column_stack([trait, rng.normal(size=320)])
        y = 2 * X.sum(axis=1) + effect + 0.3 * rng.normal(size=320)
        for kind, groups in enumerate([None, units]):
            curves = AdditiveIndexRegressor(1).fit(X, y, groups=groups).curves()
            own, other = (curves[curves["variable"] == name] for name in ("x0", "x1"))
            # Both slopes are equal, and the second is well known.
            slope = np.polyfit(other["value"].astype(float), other["effect"], 1)[0]
            truth = slope * (own["value"].astype(float) - trait.mean())
            covered[kind] += truth.between(own["low"], own["high"]).mean() / 12
    assert covered[0] < 0.8 < covered[1]


def test_nearly_collinear_features_in_single_precision_have_a_covariance(rng):
    flags = np.tile((rng.random((2, 3000)) < 0.3) - 0.3, (100, 1))
    features = (flags * rng.uniform(1, 2, (200, 1))).astype(np.float32)
    covariance, _ = Covariance.of(features, np.full(3000, 1e6), np.ones(200))
    exact = np.linalg.inv(1e6 * features.astype(float) @ features.T + np.eye(200))
    np.testing.assert_allclose(covariance.diagonal(), exact.diagonal(), rtol=0.01)
