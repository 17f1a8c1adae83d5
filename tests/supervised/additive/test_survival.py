"""`AdditiveIndexSurvival` against R's coxph, known hazards, and what users do with it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import lowfold
from lowfold import AdditiveIndexRegressor, AdditiveIndexSurvival
from lowfold.model_selection import (
    RidgeCox,
    concordance_score,
    cross_fit,
    survival_losses,
    survival_target,
)
from lowfold.numerics.survival import TimeGrid
from lowfold.supervised.additive import table
from lowfold.supervised.index_model.basis import Basis
from lowfold.supervised.index_model.cox import Cox, with_profile_covariances
from lowfold.supervised.index_model.fit import Fit
from lowfold.supervised.index_model.model import IndexModel
from lowfold.supervised.index_model.problem import Problem
from lowfold.supervised.index_model.sweeps import converge

SLOPES = np.array([1.2, -0.6, 0.8])


def censored(rng, log_hazard, step=None):
    """Exponential times, perhaps seen only at visits that are a `step` apart."""
    time, end = rng.exponential(np.exp(-log_hazard)), rng.exponential(2, len(log_hazard))
    seen = np.minimum(time, end)
    return survival_target(seen if step is None else np.floor(seen / step) * step, time <= end)


def unit_ratios(model, columns):
    """The log hazard ratios from −0.5 to 0.5, and their standard errors."""
    ratios = model.hazard_ratios({column: [-0.5, 0.5] for column in columns})
    return np.log(ratios.hazard_ratio), np.log(ratios.high / ratios.low) / (2 * 1.96)


@pytest.fixture(scope="module")
def trial():
    rng = np.random.default_rng(0)
    arm = rng.choice(["control", "high", "low"], 500)
    X = pd.DataFrame({"age": rng.normal(60, 10, 500), "arm": arm, "noise": rng.normal(size=500)})
    y = censored(rng, (X.age.to_numpy() - 60) / 10 - (arm == "high"))
    return X, y, AdditiveIndexSurvival().fit(X, y)


@pytest.mark.parametrize("case", ["distinct", "tied", "weighted"])
def test_straight_fit_agrees_with_coxph(reference, case):
    stored = reference("coxph")
    X, event, R = np.array(stored["input"]["X"]), stored["input"]["event"], stored["cases"][case]
    y, weights = survival_target(R["time"], event), np.array(R["weights"], float)
    grid, basis = TimeGrid.of(y["time"], y["event"]), Basis.straight(X, weights)
    # Rows that count a thousand times each leave the prior no say.
    problem = Problem.of(basis, X, grid(y["time"], y["event"]), 1000 * weights)
    fit = converge(Fit.constant(problem, Cox.on(len(grid.times))).on(problem), min_iter=8)
    np.testing.assert_allclose(fit.coefficients[0] / basis.scale, R["coef"], rtol=1e-3)
    variances = with_profile_covariances(IndexModel.of(fit), fit).covariances[0].diagonal()
    np.testing.assert_allclose(np.sqrt(1000 * variances) / basis.scale, R["se"], rtol=1e-3)


@pytest.mark.parametrize(("step", "adjust"), [(None, None), (0.5, None), (0.1, [0])])
def test_default_fit_to_linear_data_is_cox_regression(rng, step, adjust):
    X = rng.normal(size=(3000, 3))
    X[:, 1] += 0.5 * X[:, 0]
    y = censored(rng, X @ SLOPES, step)
    model, cox = AdditiveIndexSurvival(adjust=adjust).fit(X, y), RidgeCox(0).fit(X, y)
    assert model.link_ == "straight"
    assert step or not model.curved_.any()  # heavy ties bend the curves a little
    slopes = np.linalg.lstsq(X - X.mean(axis=0), model.predict(X))[0]
    np.testing.assert_allclose(slopes, cox.coef_, atol=0.03)
    np.testing.assert_allclose(unit_ratios(model, [1])[0], cox.coef_[1], atol=0.02)


def test_a_rows_density_follows_the_partial_likelihood_far_from_the_fit(rng):
    eta, ones = 2 * rng.normal(size=(1, 100)), np.ones(100)
    y = censored(rng, eta[0])
    grid = TimeGrid.of(y["time"], y["event"])
    codes = grid(y["time"], y["event"])
    likelihood = Cox.on(len(grid.times)).refit(codes, ones, eta, 0 * ones)
    nuisance = likelihood.nuisance(eta, 0 * eta)
    before, after = (likelihood.log_density(codes, eta + shift, nuisance) for shift in (0, 3))
    whole = survival_losses(y, eta[0]).sum()
    assert -before.sum() == pytest.approx(whole + y["event"].sum())
    exact = [whole - survival_losses(y, eta[0] + shift).sum() for shift in 3 * np.eye(100)]
    errors = np.abs(after - before - exact) / (1 + np.abs(exact))
    assert np.median(errors) < 0.02
    assert errors.max() < 0.6  # it takes a row's share of all its risk sets to be the same


def test_curves_follow_the_true_survival(rng):
    X = rng.normal(size=(3000, 3))
    truth = np.sin(2 * X[:, 0]) + X[:, 1] / 2
    model, times = AdditiveIndexSurvival().fit(X, censored(rng, truth)), [0, 0.3, 1, 2]
    curves = model.predict_survival_function(X, times)
    assert np.abs(curves - np.exp(-np.outer(np.exp(truth), times))).mean() < 0.02
    assert np.median(np.abs(np.log(model.predict_median(X) / np.log(2)) + truth)) < 0.1
    assert abs(model.predict(X).mean()) < 1e-3
    assert len(model.times_) <= 1000


@pytest.mark.parametrize("step", [None, 0.5])
def test_an_interaction_is_found(rng, step):
    X = rng.normal(size=(1400, 6))
    truth = 1.5 * X[:, 0] * X[:, 1]
    y = censored(rng, truth, step)
    model = AdditiveIndexSurvival().fit(X[:700], y[:700])
    assert model.feature_importances_[:2].sum() > 0.9
    assert model.hazard_ratios().low.isna().all()
    assert model.score(X[700:], y[700:]) > concordance_score(y[700:], truth[700:])["score"] - 0.03


@pytest.mark.rate(0.95)
@pytest.mark.parametrize("strength", [0, 1.5])
def test_no_structure_where_only_the_censoring_depends_on_x(rng, strength):
    X, time = rng.normal(size=(250, 6)), rng.exponential(size=250)
    end = rng.exponential(2 * np.exp(strength * (X[:, 0] - X[:, 1] ** 2 / 2)))
    assert not AdditiveIndexSurvival().fit(X, (np.minimum(time, end), time < end)).structure_found_


@pytest.mark.rate(0.9)
def test_a_confounded_batch_is_not_structure(rng):
    batch = rng.integers(3, size=300)
    X = pd.DataFrame(rng.normal(size=(300, 4)) + batch[:, None]).assign(batch=batch.astype(str))
    model = AdditiveIndexSurvival(adjust="batch").fit(X, censored(rng, batch - 1.0))
    assert not model.structure_found_
    assert model.adjusters_score_ > 0.3


@pytest.mark.rate(0.9)
@pytest.mark.parametrize("adjust", [None, [0]])
def test_the_interval_of_a_strong_hazard_ratio_covers_it(rng, adjust):
    X = np.column_stack([rng.choice([-0.5, 0.5], 300), rng.normal(size=(300, 2))])
    model = AdditiveIndexSurvival(adjust=adjust).fit(X, censored(rng, X @ [3, 1, 0]))
    logs, errors = unit_ratios(model, [0])
    assert abs(logs[0] - 3) < 1.96 * errors[0]


def test_the_interval_of_a_weak_hazard_ratio_spans_cox_regressions(rng):
    X = np.column_stack([rng.choice([-0.5, 0.5], (300, 2)), rng.normal(size=(300, 3))])
    y = censored(rng, X @ [0.3, 0.3, 0.5, 0, 0])
    ratios = AdditiveIndexSurvival(adjust=0).fit(X, y).hazard_ratios([0, 1])
    logs, cox = np.log(ratios[["hazard_ratio", "low", "high"]].to_numpy()), RidgeCox(0).fit(X, y)
    margin = 1.96 * 2 / np.sqrt(y["event"].sum())  # Schoenfeld's, for two equal arms
    np.testing.assert_allclose(logs[0], cox.coef_[0] + [0, -margin, margin], atol=0.04)
    assert logs[1, 1] < cox.coef_[1] - margin + 0.04
    assert logs[1, 2] > cox.coef_[1] + margin - 0.04


def test_an_age_in_whole_years_has_one_hazard_ratio(trial):
    X, y, _ = trial
    model = AdditiveIndexSurvival(1, adjust="age").fit(X.round({"age": 0}), y)
    assert len(model.hazard_ratios("age")) == 1


@pytest.mark.parametrize("role", ["time", "event"])
def test_the_outcome_may_not_be_left_among_the_columns(trial, role):
    X, y, _ = trial
    leak = {"time": y["time"], "event": np.where(y["event"], "dead", X.arm)}[role]
    with pytest.raises(ValueError, match=f"'leak' of X gives the {role} itself"):
        AdditiveIndexSurvival().fit(X.assign(leak=leak), y)


def test_the_regressor_points_here(trial):
    with pytest.raises(ValueError, match="use AdditiveIndexSurvival"):
        AdditiveIndexRegressor().fit(*trial[:2])


def test_hazard_ratios_are_those_of_the_predictions(trial):
    X, _, model = trial
    ratios = model.hazard_ratios(["age", "arm"])
    assert ratios.reference.tolist()[1:] == ["control"] * 2
    np.testing.assert_allclose(ratios.value[0], X.age.quantile(0.75), atol=0.2)
    for row in ratios.itertuples():
        both = model.predict(X[:2].assign(**{row.variable: [row.reference, row.value]}))
        base = model.predict(X[:2].assign(**{row.variable: row.reference}))
        assert row.hazard_ratio == pytest.approx(np.exp(both[1] - base[1]))
    assert ratios.low[1] < np.exp(-1) < ratios.high[1] < 1
    with pytest.raises(ValueError, match="no label 'none'"):
        model.hazard_ratios({"arm": ["none", "low"]})


def test_the_reference_is_a_categorys_own_first(trial, tmp_path):
    X, y, model = trial
    order = sorted(set(X.arm), reverse=True)
    ordered = X.assign(arm=pd.Categorical(X.arm, ["unused", *order]))
    lowfold.save(AdditiveIndexSurvival().fit(ordered, y), tmp_path / "model.lowfold")
    ratios = lowfold.load(tmp_path / "model.lowfold").hazard_ratios("arm")
    expected = model.hazard_ratios({"arm": [order[0], *order[:0:-1]]})
    pd.testing.assert_frame_equal(ratios, expected)


def test_hazard_ratios_say_where_nothing_was_fitted(trial):
    X, _, model = trial
    model.hazard_ratios({"age": [X.age.min(), X.age.max()]})
    with pytest.warns(UserWarning, match="at 500.0 is extrapolated"):
        model.hazard_ratios({"age": [50, 500]})
    with pytest.raises(ValueError, match="no effect for a missing 'age'"):
        model.hazard_ratios({"age": [50, None]})


def test_order_of_rows_and_scale_of_time_change_nothing(trial, rng):
    X, y, model = trial
    order = rng.permutation(len(y))
    days = pd.to_timedelta(100 * np.sqrt(y["time"]), "D")
    outcome = pd.DataFrame({"died": y["event"], "followed": days})
    other = AdditiveIndexSurvival().fit(X.iloc[order], outcome.iloc[order])
    np.testing.assert_allclose(other.predict(X), model.predict(X), atol=1e-6)
    np.testing.assert_allclose(
        other.predict_survival_function(X, pd.Timedelta(days=100)),
        model.predict_survival_function(X, 1),
        atol=1e-6,
    )


def test_rows_without_weight_are_absent(trial):
    X, y, model = trial
    more = pd.concat([X, X[:50]]), np.append(y, survival_target(np.arange(50), np.ones(50)))
    other = AdditiveIndexSurvival().fit(*more, sample_weight=np.arange(550) < 500)
    np.testing.assert_allclose(other.cumulative_hazard_, model.cumulative_hazard_, rtol=1e-6)
    assert (other.n_events_, other.follow_up_) == (y["event"].sum(), y["time"].max())


def test_the_limits_of_follow_up(trial):
    X, _, model = trial
    with pytest.warns(UserWarning, match="No row was followed beyond"):
        late = model.predict_survival_function(X, 1e6)
    np.testing.assert_array_equal(late[:, 0], model.predict_survival_function(X)[:, -1])
    assert np.isinf(model.predict_median(X[:1].assign(age=20, arm="high")))
    with pytest.raises(ValueError, match="cannot be negative"):
        model.predict_survival_function(X, [-1])


def test_kaplan_meier_curves_part_along_the_direction(trial):
    X, y, model = trial
    curves = model.kaplan_meier(X, y).query("time < 0.5").groupby("group", sort=False)
    assert curves.at_risk.first().sum() == len(y)
    assert curves.survival.last().is_monotonic_decreasing
    texts = [text.get_text() for text in model.plot_directions(X, y).axes[0].texts]
    assert {"number at risk", "low", "high", "167"} <= set(texts)


def test_scikit_learn_can_search_it(trial):
    X, y, _ = trial
    X, pipeline = X[["age", "noise"]], make_pipeline(StandardScaler(), AdditiveIndexSurvival(1))
    frame = pd.DataFrame(y)
    assert cross_val_score(pipeline, X, frame, cv=2).min() > 0.65
    search = GridSearchCV(pipeline, {"standardscaler__with_std": [True]}, cv=2).fit(X, y)
    assert search.best_score_ > 0.65


def test_cross_fit_deals_events_evenly_and_pools_the_risks(trial):
    X, y, model = trial
    found = cross_fit(AdditiveIndexSurvival(1), X, (y["time"], y["event"]), cv=3)
    assert np.ptp([y["event"][held].sum() for _, held in found.refits]) <= 1
    for _, held in found.refits:
        assert abs(np.mean(found.predictions[held] - model.predict(X[held]))) < 0.15


def test_it_is_saved_without_its_rows(trial, tmp_path):
    X, _, model = trial
    lowfold.save(model, tmp_path / "model.lowfold")
    for copy in lowfold.load(tmp_path / "model.lowfold"), pickle.loads(pickle.dumps(model)):
        expected = model.predict_survival_function(X)
        np.testing.assert_array_equal(copy.predict_survival_function(X), expected)
        pd.testing.assert_frame_equal(copy.hazard_ratios(), model.hazard_ratios())
    held = pickle.dumps(model)
    assert sum(np.float64(age).tobytes() in held for age in X.age) <= 66  # its quantiles


@pytest.mark.parametrize("lazy", [False, True])
def test_a_long_table_sorted_by_time_is_finished_on_all_rows(rng, monkeypatch, lazy):
    monkeypatch.setattr(table, "SEARCH_ROWS", 1500)
    monkeypatch.setattr(table, "MAX_SAMPLE_ROWS", 1500)
    X = rng.normal(size=(20_000, 3))
    y = censored(rng, X @ SLOPES / 2)
    frame = pd.DataFrame(X, columns=list("abc")).join(pd.DataFrame(y)).sort_values("time")
    if lazy:
        frame = pytest.importorskip("dask.dataframe").from_pandas(frame, 4, sort=False)
    model = AdditiveIndexSurvival(1).fit(frame[list("abc")], (frame["time"], frame["event"]))
    cox = RidgeCox(0).fit(X, y)
    np.testing.assert_allclose(unit_ratios(model, "abc")[0], cox.coef_, atol=0.02)
    np.testing.assert_allclose(
        model.predict_survival_function(0 * X[:1], 1), np.exp(-1), atol=0.015
    )
    assert model.score(frame[list("abc")], frame[["time", "event"]]) > 0.65


@pytest.mark.parametrize("adjust", ["time", "months", "died"])
def test_an_adjuster_may_not_be_the_outcome(trial, adjust):
    X, y, _ = trial
    X = X.assign(months=12 * y["time"], died=np.where(y["event"], "yes", "no"))
    with pytest.raises(ValueError, match="the target"):
        AdditiveIndexSurvival(adjust=adjust).fit(X, y)


@pytest.mark.parametrize("kind", ["one event", "all at zero", "none censored", "separated"])
def test_extreme_outcomes_give_finite_answers(rng, kind):
    X, time = rng.normal(size=(60, 3)), rng.exponential(size=60)
    y = {
        "one event": (time, np.arange(60) == 7),
        "all at zero": (0 * time, X[:, 0] > 0),
        "none censored": (time, np.ones(60)),
        "separated": (np.exp(X[:, 0]), X[:, 1] > -1),
    }[kind]
    model = AdditiveIndexSurvival().fit(X, y)
    curves = model.predict_survival_function(100 * X)
    assert np.all((curves >= 0) & (curves <= 1))
    assert np.isfinite(model.dimension_table_.score).all()
    assert model.structure_found_ == (kind in ("all at zero", "separated"))
