"""Adjusters enter the model but not the directions, however strongly they are confounded with X."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import lowfold
from lowfold import AdditiveIndexClassifier, AdditiveIndexRegressor, AdditiveIndexSurvival
from lowfold.supervised.additive import table


def confounded(rng, n, p, confounder):
    """A table whose column z shifts all but two columns by three deviations, and z's effect."""
    if confounder in ("age", "threshold"):
        z = rng.uniform(20, 80, n)
        effect = ((z - 50) / 17) ** 2 - 1 if confounder == "age" else np.sign(z - 55)
    else:
        z = rng.integers(confounder, size=n)
        effect, z = rng.permutation(np.linspace(-1.5, 1.5, confounder))[z], pd.Categorical(z)
    shifts = np.append([0.7, 0.7], 3 * rng.normal(size=p - 2))
    X = pd.DataFrame(rng.normal(size=(n, p)) + np.outer(effect, shifts)).add_prefix("x")
    return X.assign(z=z), effect


def fitted(rng, kind, X, eta):
    if kind == "number":
        return AdditiveIndexRegressor(adjust="z").fit(X, eta + rng.normal(size=len(X)))
    if kind == "count":
        return AdditiveIndexRegressor(adjust="z").fit(X, rng.poisson(np.exp(eta / 2)))
    if kind == "time":
        times, ends = rng.exponential(np.exp(-eta)), rng.exponential(3, len(X))
        return AdditiveIndexSurvival(adjust="z").fit(X, (np.minimum(times, ends), times < ends))
    odds = softmax(np.outer(eta, [0, 1, -1][:kind]), axis=1)
    y = np.sum(odds.cumsum(axis=1) < rng.random((len(X), 1)), axis=1)
    return AdditiveIndexClassifier(adjust="z").fit(X, y)


CASES = [
    ("number", 200, 10, 5),
    ("number", 80, 200, "age"),
    ("number", 600, 5, "threshold"),
    ("number", 600, 5, 150),
    ("count", 200, 10, 5),
    ("time", 200, 10, "age"),
    (2, 150, 200, 4),
    (3, 200, 10, "age"),
    ("time", 600, 5, 200),
]


@pytest.mark.rate(0.95)
@pytest.mark.parametrize(("kind", "n", "p", "confounder"), CASES[1:3] + CASES[6:7])
def test_nothing_is_found_beyond_a_confounder(kind, n, p, confounder, rng):
    X, effect = confounded(rng, n, p, confounder)
    assert not fitted(rng, kind, X, 2 * effect).structure_found_


@pytest.mark.parametrize(("kind", "n", "p", "confounder"), CASES)
def test_the_true_columns_are_found(kind, n, p, confounder, rng):
    X, effect = confounded(rng, n, p, confounder)
    model = fitted(rng, kind, X, 2 * effect + 1.5 * (X.x0 - X.x1).to_numpy())
    assert model.structure_found_
    assert set(np.argsort(-model.feature_importances_)[:2]) == {0, 1}


def test_an_interaction_is_found_among_shifted_columns(rng):
    X, effect = confounded(rng, 800, 8, 6)
    mean = 2 * effect + X.x0 * X.x1
    y = mean + 0.5 * rng.normal(size=800)
    model = AdditiveIndexRegressor(adjust="z").fit(X[:400], y[:400])
    assert model.link_ == "curved"
    assert model.feature_importances_[:2].sum() > 0.98
    assert model.score(X[400:], mean[400:]) > 0.98


@pytest.mark.parametrize("form", ["short", "long", "dask"])
def test_straight_effects_are_those_of_weighted_least_squares(form, rng, monkeypatch):
    if form != "short":  # the sample is then far too small to give the answer
        monkeypatch.setattr(table, "SEARCH_ROWS", 200)
        monkeypatch.setattr(table, "MAX_SAMPLE_ROWS", 200)
    X, effect = confounded(rng, 4000, 3, 5)
    y = 2 * effect + X.x0 - X.x1 + 0.5 * X.x2 + rng.uniform(-1, 1, 4000)
    weights = rng.uniform(0.5, 1, 4000)
    design = pd.get_dummies(X, dtype=float).to_numpy()
    exact = design @ np.linalg.solve(design.T * weights @ design, design.T * weights @ y)
    given = [dd.from_pandas(part, npartitions=3) if form == "dask" else part for part in (X, y)]
    model = AdditiveIndexRegressor(1, adjust="z").fit(*given, sample_weight=weights)
    assert np.std(model.predict(X) - exact) < 0.025


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(0)
    X, effect = confounded(rng, 500, 4, "age")
    X["site"] = rng.choice(["a", "b", "c", None], 500)
    y = (10 * (effect + (X.site == "a") + X.x0 + 0.5 * rng.normal(size=500))).rename("y")
    return X, y, AdditiveIndexRegressor(adjust=["z", 5]).fit(X, y)


def test_adjusters_move_predictions_but_not_directions(study):
    X, _, model = study
    moved = X.assign(z=X.z.to_numpy()[::-1], site="b")
    assert_array_equal(model.transform(moved), model.transform(X))
    assert model.shapes_[4:].tolist() == ["adjusted"] * 2
    assert not model.loadings_[:, 4:].any()
    assert not model.feature_importances_[4:].any()
    assert set(model.curves().variable).isdisjoint({"z", "site"})
    gap = model.predict(X.assign(site="a")) - model.predict(X.assign(site="b"))
    sites = model.curves("site").set_index("value").effect
    assert_allclose(gap, sites["a"] - sites["b"], rtol=1e-3)
    assert_allclose(gap, 10, atol=1.5)


def test_an_adjusters_curve_is_its_own_effect_in_the_units_of_y(study):
    X, _, model = study
    curve = model.curves("z")
    truth = 10 * (((curve.value.astype(float) - 50) / 17) ** 2 - np.mean(((X.z - 50) / 17) ** 2))
    assert (curve.direction == 0).all()
    assert truth.between(curve.low, curve.high).mean() > 0.85
    assert np.mean(curve.high - curve.low) < 4


def test_the_gain_is_over_the_adjusters_alone(study):
    _, y, model = study
    # The adjusters leave 10² + 5² of the variance, of which x0 explains 10².
    assert model.adjusters_score_ == pytest.approx(1 - 125 / y.var(), abs=0.04)
    assert model.dimension_table_.query("chosen").score.item() == pytest.approx(0.8, abs=0.05)
    assert "Adjusted for z, site" in model.summary()


def test_a_model_survives_saving(study, tmp_path):
    X, _, model = study
    lowfold.save(model, tmp_path / "model.lowfold")
    for copy in lowfold.load(tmp_path / "model.lowfold"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict(X), model.predict(X))
        assert copy.curves("z").equals(model.curves("z"))
        assert copy.summary() == model.summary()


def test_each_class_has_its_own_curve_of_an_adjuster(rng):
    X, effect = confounded(rng, 400, 3, 2)
    model = fitted(rng, 3, X, effect)
    curves = model.curves("z").pivot(index="value", columns="class", values="effect")
    odds = np.log(model.predict_proba(X[:1].loc[[0, 0]].assign(z=[0, 1])))
    assert_allclose(np.diff(np.diff(curves, axis=0)), np.diff(np.diff(odds, axis=0)), rtol=0.15)
    assert len(model.plot_curves("z").axes) >= 3


@pytest.mark.parametrize("coding", ["numbers", "singletons"])
def test_batches_coded_as_numbers_or_seen_once_are_no_loophole(coding, rng):
    X, effect = confounded(rng, 400, 10, 50)
    X["z"] = X.z.astype(int)
    if coding == "singletons":
        X["z"] = [f"batch {z if row >= 150 else -1 - row}" for row, z in enumerate(X.z)]
    assert not fitted(rng, "number", X, 2 * effect).structure_found_


def test_traits_of_groups_count_once_for_each(rng):
    units, effect = confounded(rng, 40, 10, 4)
    groups = np.repeat(np.arange(40), 8)
    X = units.iloc[groups].assign(dose=rng.normal(size=320))
    y = (2 * effect + rng.normal(size=40))[groups] + 0.5 * rng.normal(size=320)
    model = AdditiveIndexRegressor(adjust="z")
    assert not model.fit(X, y, groups=groups).structure_found_
    assert model.fit(X, y + X.dose, groups=groups).structure_found_


def test_a_constant_adjuster_or_none_changes_nothing(study):
    X, y, _ = study
    X = X[["x0", "x1"]].assign(one="site")
    plain = AdditiveIndexRegressor().fit(X, y)
    for adjust in "one", []:
        model = AdditiveIndexRegressor(adjust=adjust).fit(X, y)
        assert_array_equal(model.predict(X), plain.predict(X))


@pytest.mark.parametrize(
    ("adjust", "message"),
    [
        ("y", "names 'y', the target"),
        ("copy", "'copy' of X is the target or a recoding"),
        ("sites", "'sites', which is not a column of X. Did you mean 'site'"),
        (8, "position from 0 to 7"),
        (range(8), "every column"),
        ([True, False], "names or positions"),
        ("id", "'id' of X has a label of its own in 500 of 500 rows"),
    ],
)
def test_bad_adjusters_are_refused(study, adjust, message):
    X, y, _ = study
    X = X.assign(copy=-np.exp(y / 50), id=[f"row {row}" for row in range(len(X))])
    with pytest.raises(ValueError, match=message):
        AdditiveIndexRegressor(adjust=adjust).fit(X, y)


def test_relabelled_classes_are_refused(study):
    X, y, _ = study
    with pytest.raises(ValueError, match="'batch' of X is the target or a recoding"):
        AdditiveIndexClassifier(adjust="batch").fit(X.assign(batch=np.where(y > 0, 7, 3)), y > 0)
