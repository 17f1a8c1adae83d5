"""Censored outcomes: reading them, and the scores and the baseline beside R's survival package."""

import numpy as np
import pandas as pd
import pytest

from lowfold.model_selection import (
    RidgeCox,
    beats_baseline,
    concordance_score,
    is_survival,
    kaplan_meier,
    martingale_residuals,
    survival_losses,
    survival_target,
)
from lowfold.numerics.survival import RiskSets, TimeGrid
from lowfold.preprocessing.survival import Survival

TIME, EVENT = np.array([3.0, 0, 2, 5]), np.array([1, 0, 1, 0])


@pytest.fixture(params=["distinct", "tied", "weighted"])
def case(request, reference):
    stored = reference("coxph")
    R = {**stored["input"], **stored["cases"][request.param]}
    return survival_target(R["time"], R["event"]), R


def test_the_partial_likelihood_is_efrons(case):
    y, R = case
    rows = y, R["eta"], R["weights"]
    assert -survival_losses(*rows) @ R["weights"] == pytest.approx(R["loglik"])
    np.testing.assert_allclose(martingale_residuals(*rows)[:20], R["martingale"], atol=1e-8)


def test_the_information_is_the_residuals_derivative(case, rng):
    y, R = case
    eta, weights, change = np.array(R["eta"]), np.array(R["weights"]), rng.normal(size=len(y))
    grid = TimeGrid.of(y["time"], y["event"])
    codes = grid(y["time"], y["event"]).astype(int)
    sets, hazards = RiskSets.of(codes, weights, eta, len(grid.times)), weights * np.exp(eta)
    found = hazards * sets.exposures[codes] * change - sets.absorbed(codes, hazards, change)
    below, above = (martingale_residuals(y, eta + h * change, weights) for h in (-1e-5, 1e-5))
    np.testing.assert_allclose(found, weights * (below - above) / 2e-5, atol=1e-6)


def test_without_a_penalty_ridge_cox_is_coxph(case):
    y, R = case
    X, weights = np.array(R["X"]), np.array(R["weights"])
    model = RidgeCox(0).fit(X, y, weights)
    np.testing.assert_allclose(model.coef_, R["coef"], rtol=1e-6)
    grid, risk = TimeGrid.of(y["time"], y["event"]), model.predict(X)
    sets = RiskSets.of(grid(y["time"], y["event"]), weights, risk, len(grid.times))
    baseline = np.append(0, sets.cumulative_hazard)[
        np.searchsorted(grid.times, R["times"], "right")
    ]
    np.testing.assert_allclose(np.exp(-np.outer(np.exp(risk[:3]), baseline)), R["survival"], 1e-5)


def test_ridge_cox_tunes_itself_on_a_wide_untidy_table(rng):
    X = rng.normal(size=(400, 1)) + rng.normal(size=(400, 300))
    y = survival_target(rng.exponential(np.exp(-X.mean(axis=1))), rng.random(400) < 0.8)
    frame = pd.DataFrame(np.where(rng.random(X.shape) < 0.1, np.nan, X))
    frame = frame.assign(site=rng.choice(list("abc"), 400), same=1.0)
    model = RidgeCox().fit(frame[:150], y[:150])
    assert model.score(frame[150:], y[150:]) > 0.68
    assert RidgeCox().fit(frame[:150], y[150:300]).alpha_ > model.alpha_


def test_concordance_and_its_errors_are_rs(case):
    y, R = case
    plain = concordance_score(y, R["eta"], sample_weight=R["weights"])
    grouped = concordance_score(y, R["eta"], R["groups"], sample_weight=R["weights"])
    assert plain["score"] == pytest.approx(R["concordance"])
    assert plain["standard_error"] == pytest.approx(R["concordance_se"])
    assert grouped["standard_error"] == pytest.approx(R["grouped_se"])
    assert beats_baseline(plain)


@pytest.mark.parametrize("seed", range(5))
def test_concordance_counts_every_pair(seed):
    rng = np.random.default_rng(seed)
    time, risk, other = rng.integers(2 + 7 * seed, size=(3, 70))
    event = rng.random(70) < 0.6
    first = event[:, None] & ((time[:, None] < time) | ((time[:, None] == time) & ~event))
    shares = [np.mean(np.sign(r[:, None] - r)[first] + 1) / 2 for r in (risk, other)]
    assert concordance_score((time, event), risk)["score"] == pytest.approx(shares[0])
    gain = concordance_score((time, event), risk, against=other)
    assert gain["score"] == pytest.approx(shares[0] - shares[1])


@pytest.mark.rate(0.95, draws=40)
def test_the_interval_counts_groups(rng):
    groups = np.arange(400) // 10
    risk, frailty = rng.normal(size=(2, 40))[:, groups]
    y = rng.exponential(np.exp(2 * frailty)), rng.random(400) < 0.7
    low, high = concordance_score(y, risk, groups)["interval"]
    assert low < 0.5 < high


def test_a_perfect_order_of_few_rows_is_unsure():
    found = concordance_score((TIME, EVENT), -TIME)
    assert found["score"] == 1
    assert not beats_baseline(found)


def test_kaplan_meier_is_survfit(case):
    y, R = case
    curve = kaplan_meier(y)
    rows = np.searchsorted(curve.time, R["times"][1:], "right") - 1
    for name, expected in R["km"].items():
        np.testing.assert_allclose(curve[name][rows], expected, rtol=1e-7)
    sizes = kaplan_meier(y, np.arange(300.0)).groupby("group", sort=False).at_risk.first()
    assert sizes.to_dict() == {"low": 100, "middle": 100, "high": 100}


@pytest.mark.parametrize(
    "y",
    [
        (TIME, EVENT),
        (EVENT > 0, TIME),
        np.c_[TIME, EVENT],
        np.c_[EVENT, TIME].tolist(),
        pd.DataFrame({"a": EVENT, "b": pd.to_timedelta(TIME, "D")}),
        pd.DataFrame({"a": pd.array(TIME, "Int64"), "b": pd.array(EVENT > 0, "boolean")}),
        pd.DataFrame({"a": TIME, "b": pd.Categorical(EVENT)}),
        np.rec.fromarrays([EVENT > 0, TIME], names="p,q"),
        np.rec.fromarrays([TIME, EVENT], names="p,q"),
    ],
)
def test_every_form_is_read_alike(y):
    assert is_survival(y)
    assert Survival.of(y).records.tolist() == list(zip(EVENT > 0, TIME, strict=True))


def test_names_decide_where_values_cannot():
    one, other = [0, 1, 1], [1, 1, 0]
    assert Survival.of(pd.DataFrame({"status": one, "years": other})).time.tolist() == other
    assert Survival.of((one, other)).time.tolist() == one
    assert Survival.of(np.rec.fromarrays([one, other], names="p,q")).time.tolist() == other


@pytest.mark.parametrize(
    ("y", "words"),
    [
        (([3, 1, -2, 5], EVENT), "is -2 at row 2.*cannot be negative"),
        (([3, None, 2, 5], EVENT), "time is missing at row 1"),
        (([3, 1, np.inf, 5], EVENT), "is inf at row 2"),
        ((["3", "1", "2", ">5"], EVENT), "is '>5' at row 3"),
        ((pd.to_datetime(TIME), EVENT), "holds dates"),
        ((TIME, [1, np.nan, 0, 1]), "event is missing at row 1"),
        (pd.DataFrame({"status": EVENT + 1, "t": TIME}), "'status' is 2 at row 0.*subtract 1"),
        ((TIME, [0, 1, 2, 0]), "is 2 at row 2.*several kinds"),
        ((TIME, ["dead", "alive"] * 2), "is 'dead' at row 0.*must be 0 or 1"),
        (pd.DataFrame({"t": TIME, "censored": EVENT}), "rows that had no event"),
        (pd.DataFrame({"AVAL": TIME, "CNSR": EVENT}), "rows that had no event"),
        (pd.DataFrame({"t": TIME, "OS_censored": EVENT}), "rows that had no event"),
        (pd.DataFrame({"t": TIME, "stillAlive": EVENT}), "rows that had no event"),
        (pd.DataFrame({"t": TIME, "Censored (1=yes)": EVENT}), "rows that had no event"),
        ((TIME, 0 * EVENT), "no events"),
        ((TIME, EVENT[:3]), "4 and 3 rows"),
        (TIME, "needs a time and an event"),
        (np.c_[TIME, TIME, EVENT], "3 column"),
    ],
)
def test_a_bad_outcome_is_named(y, words):
    with pytest.raises(ValueError, match=words):
        RidgeCox().fit(TIME[:, None], y)


@pytest.mark.parametrize("name", ["cens", "not_censored", "uncensored", "status (0=alive, 1=dead)"])
def test_an_event_may_mention_censoring(name):
    assert concordance_score(pd.DataFrame({"t": TIME, name: EVENT}), -TIME)["score"] == 1
