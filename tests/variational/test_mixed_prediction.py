"""Prediction intervals, simulation and residuals of MixedModel."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

from lowfold import MixedModel

FAMILIES = ["gaussian", "poisson", "negative_binomial", "gamma", "binomial"]


def draw(rng, family, groups=40, rows=10):
    n = groups * rows
    frame = pd.DataFrame({"g": np.arange(n) // rows, "h": rng.integers(12, size=n), "n": 30})
    frame["x"] = rng.normal(size=n)
    eta = (
        0.5 * frame.x + 0.7 * rng.normal(size=groups)[frame.g] + 0.4 * rng.normal(size=12)[frame.h]
    )
    amounts = 20 * np.exp(eta) * rng.gamma(3, 1 / 3, n)
    ys = {
        "gaussian": eta + rng.normal(size=n),
        "poisson": rng.poisson(20 * np.exp(eta)),
        "negative_binomial": rng.poisson(amounts),
        "gamma": amounts,
        "binomial": rng.binomial(30, expit(eta)),
    }
    return frame.assign(y=ys[family])


def fit(rows, family="gaussian", terms="x + (1 | g) + (1 | h)", **settings):
    response = "cbind(y, n - y)" if family == "binomial" else "y"
    return MixedModel(f"{response} ~ {terms}", family, **settings).fit(rows)


@pytest.mark.parametrize("groups", [True, ["g"], "h", False])
def test_a_predictions_error_is_that_of_hendersons_equations(rng, groups):
    rows = draw(rng, "gaussian", 15, 6).assign(x=lambda rows: 10 + 3 * rows.x)
    model = fit(rows, terms="x + (x | g) + (1 | h)")
    known = {True: "gh", False: ""}[groups] if isinstance(groups, bool) else "".join(groups)
    X = np.column_stack([np.ones(90), rows.x])
    columns, wanted, unknown = [X], [X], 0
    for name, root in model.estimates_.roots.items():
        Z = X[:, : len(root)] @ root
        indicators = pd.get_dummies(rows[name]).to_numpy()
        columns.append((indicators[:, :, None] * Z[:, None]).reshape(90, -1))
        wanted.append(columns[-1] * (name in known))
        unknown += np.sum(Z**2, axis=1) * (name not in known)
    C, W = np.hstack(columns), np.hstack(wanted)
    precision = C.T @ C / model.dispersion_ + np.diag(np.arange(C.shape[1]) >= 2)
    mean = W @ np.linalg.solve(precision, C.T @ rows.y / model.dispersion_)
    sd = np.sqrt(np.sum(W * np.linalg.solve(precision, W.T).T, axis=1) + unknown)
    assert_allclose(model.predict(rows, groups=groups), mean, atol=1e-6)
    # So narrow an interval hardly depends on its degrees of freedom.
    limits = model.predict_interval(rows, 0.01, noise=False, groups=groups)
    assert_allclose(np.diff(limits)[:, 0] / 2 / stats.norm.ppf(0.505), sd, rtol=0.05)
    assert_allclose(model._rows(rows, groups).error + unknown, sd**2, rtol=1e-6)


def test_without_groups_the_limits_are_those_of_least_squares(rng):
    rows = draw(rng, "gaussian", 2, 6)
    model, x = fit(rows, terms="x"), rows.x - rows.x.mean()
    reach = stats.t.ppf(0.95, 10) * model.residual_sd_ * np.sqrt(1 + 1 / 12 + x**2 / (x @ x))
    assert_allclose(model.predict_interval(rows)[:, 1] - model.predict(rows), reach)


@pytest.mark.rate(0.95)
@pytest.mark.parametrize(
    ("truth", "family"), [*zip(FAMILIES, FAMILIES, strict=True), ("negative_binomial", "poisson")]
)
def test_limits_cover_new_rows_of_known_and_new_groups(rng, truth, family):
    rows = draw(rng, truth, 400, 6)
    model, new = fit(rows[(rows.g < 200) & (rows.index % 6 < 4)], family), rows[rows.index % 6 >= 4]
    low, high = model.predict_interval(new).T
    y = new.y / (30 if family == "binomial" else 1)
    for share in ((low <= y) & (y <= high)).groupby(new.g < 200).mean():
        assert 0.83 < share < 0.975
    assert_allclose(model.predict_interval(new[7:8])[0], [low[7], high[7]])


@pytest.mark.parametrize("family", FAMILIES)
def test_simulations_have_the_models_means_and_shared_effects(rng, family):
    model = fit(rows := draw(rng, family), family)
    size, rows = 30 if family == "binomial" else 1, rows[:20].assign(x=0.0, h=np.arange(20) % 10)
    for groups in False, True:
        draws = model.simulate(rows, 4000, groups=groups, random_state=0) / size
        error = draws.mean(axis=0) - model.predict(rows, groups=groups)
        assert np.all(np.abs(error) < 4.5 * draws.std(axis=0) / 4000**0.5)
        correlations = np.corrcoef(draws.T)
        assert (correlations[0, 1] > 0.1) != groups
        assert abs(correlations[0, 11]) < 0.08
    assert_allclose(model.simulate(rows, random_state=1), model.simulate(rows, random_state=1))


def test_residuals_follow_their_definitions(rng):
    model = fit(rows := draw(rng, "poisson"), "poisson")
    mean = model.predict(rows)
    assert_allclose(model.residuals(rows), rows.y - mean)
    assert_allclose(model.residuals(rows, "pearson"), (rows.y - mean) / np.sqrt(mean))
    assert stats.kstest(model.residuals(rows, "quantile"), "norm").pvalue > 0.001


@pytest.mark.rate(0.9)
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("size", [2, 10])
def test_a_right_model_passes_its_residual_check(rng, family, size):
    rows = draw(rng, family, 300 // size, size)
    assert not fit(rows, family).check_residuals(rows, n_draws=399).findings()


@pytest.mark.rate(0.95)
@pytest.mark.parametrize(
    ("truth", "family", "change", "check"),
    [
        ("negative_binomial", "poisson", lambda rows: rows.y, "dispersion"),
        (
            "negative_binomial",
            "negative_binomial",
            lambda rows: rows.y * (rows.index % 4 > 0),
            "zeros",
        ),
        ("gamma", "gaussian", lambda rows: rows.y, "spread"),
        ("gaussian", "gaussian", lambda rows: rows.y + 12 * (rows.index % 50 == 0), "shape"),
        ("gaussian", "gaussian", lambda rows: rows.y + 3 * rows.x + rows.x**2, "curvature"),
    ],
)
def test_a_wrong_model_fails_the_check_that_names_its_fault(rng, truth, family, change, check):
    rows = draw(rng, truth).assign(y=change)
    result = fit(rows, family).check_residuals(rows)
    assert result.to_frame()["pvalue"][check] < 0.01
    assert result.pvalue <= 0.05
    assert result.findings()[0] in repr(result)


def test_the_check_draws_every_residual(rng):
    rows = draw(rng, "poisson")
    result = fit(rows, "poisson").check_residuals(rows, n_draws=99)
    points = result.plot().axes[0].collections[-1].get_offsets()
    assert_allclose(points[:, 1], np.sort(result.residuals))


def test_unknown_groupings_and_missing_trials_are_named(rng):
    model = fit(rows := draw(rng, "binomial"), "binomial")
    with pytest.raises(ValueError, match=r"groups.*'g', 'h'"):
        model.predict(rows, groups=["school"])
    with pytest.raises(ValueError, match="No column is named 'y'"):
        model.predict_interval(rows.drop(columns="y"))
    assert model.predict_interval(rows[["x"]], noise=False, groups=False).shape == (400, 2)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_skewed_posteriors_of_small_groups_do_not_fail_the_check(family):
    rng, g = np.random.default_rng(0), np.arange(5000) // 2
    mean = np.exp(rng.normal(-0.5, 1.5, 2500))[g]
    y = rng.poisson(mean) if family == "poisson" else rng.exponential(mean)
    rows = pd.DataFrame({"y": y, "g": g})
    assert not fit(rows, family, "1 + (1 | g)").check_residuals(rows, n_draws=399).findings()


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("kind", ["response", "pearson", "quantile"])
def test_rows_of_no_weight_have_no_residual(rng, family, kind):
    rows = draw(rng, family).assign(y=lambda rows: rows.y / 30)
    rows.loc[:1, "n"], rows.loc[0, "y"] = 0, np.nan
    model = MixedModel("y ~ x + (1 | g)", family, weights="n").fit(rows)
    assert_allclose(model.residuals(rows, kind), [np.nan] * 2 + [*model.residuals(rows[2:], kind)])
    assert len(model.check_residuals(rows, n_draws=9).residuals) == 398


def test_a_share_of_zero_keeps_its_trials_when_alone(rng):
    rows = draw(rng, "binomial").assign(y=lambda rows: rows.y / 30 * (rows.index > 0))
    model = MixedModel("y ~ x + (1 | g)", "binomial", weights="n").fit(rows)
    assert_allclose(model.residuals(rows[:1], "pearson"), model.residuals(rows, "pearson")[:1])
