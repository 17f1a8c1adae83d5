"""``lowfold mixed`` reports the library's tests, means and checks, in words that fit the model."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lowfold import MixedModel
from lowfold.cli import main

pytestmark = pytest.mark.usefixtures("no_pictures")
LIMITS = ["prediction_low", "prediction_high"]


@pytest.fixture
def rows(run):
    rng, n = np.random.default_rng(0), 240
    g, x, arm = np.arange(n) // 12, rng.normal(size=n).round(3), np.arange(n) % 3
    side, size = np.arange(n) // 3 % 2, rng.integers(5, 20, n)
    eta = 0.5 * x + 0.4 * arm + rng.normal(0, 0.4, 20)[g]
    columns = {
        "g": g,
        "x": x,
        "arm": np.array(["a", "B", "c"])[arm],
        "side": np.array(["left", "right"])[side],
        "size": size,
        "y": eta + rng.normal(0, 0.5, n),
        "crossed": (arm - 1) * (2 * side - 1) + rng.normal(0, 0.5, n),
        "cost": np.exp(4 + eta + rng.normal(0, 0.4, n)),
        "count": rng.poisson(np.exp(2 + eta) * rng.gamma(2, 0.5, n)),
        "share": rng.binomial(size, 1 / (1 + np.exp(-eta))) / size,
        "ill": (eta + rng.normal(size=n) > 0).astype(int),
    }
    pd.DataFrame(columns).to_csv("t.csv", index=False)
    return pd.read_csv("t.csv")


def fit(run, formula, *options, **settings):
    return run("mixed", "t.csv", "--formula", formula, *options, **settings)


def page(folder="out"):
    text = Path(folder, "report.html").read_text(encoding="utf-8")
    return html.unescape(re.sub("<[^>]*>", "", text))


def test_tests_means_and_contrasts_are_the_librarys(run, rows):
    summary = fit(run, formula := "y ~ x + arm + (1 | g)")
    model = MixedModel(formula).fit(rows)
    assert_allclose(pd.read_csv("out/term_tests.csv", index_col="term"), model.anova())
    means, expected = pd.read_csv("out/marginal_means.csv"), model.marginal_means("arm")
    assert means["level"].tolist() == ["a", "B", "c"]
    assert_allclose(means[expected.columns], expected)
    found, expected = pd.read_csv("out/contrasts.csv"), model.contrasts("arm")
    assert (found["level"] + found["against"]).tolist() == ["Ba", "ca", "cB"]
    assert_allclose(
        found[["estimate", "lower", "upper"]], -expected[["estimate", "upper", "lower"]]
    )
    assert_allclose(found["pvalue"], expected["pvalue"])
    assert summary["icc"] == pytest.approx(model.icc_.to_dict())
    statistics = pd.read_csv("out/fit_statistics.csv", index_col="statistic")["value"]
    assert_allclose(statistics[["bic", "r2_marginal"]], [model.bic_, model.r2_marginal_])
    assert summary["residual_check"]["findings"] == []
    assert "y is higher with higher x, and related to arm" in page()


@pytest.mark.parametrize(
    ("response", "options", "arguments", "said"),
    [
        ("count", "--family Negative-Binomial", {"family": "negative_binomial"}, "the rate of"),
        ("cost", "--family gamma", {"family": "gamma"}, "multiplies the mean of cost"),
        (
            "ill",
            "--family bernoulli --link probit",
            {"family": "bernoulli", "link": "probit"},
            "the probit of",
        ),
        (
            "share",
            "--family binomial --weights SIZE",
            {"family": "binomial", "weights": "size"},
            "the odds of",
        ),
        ("y", "--no-reml --weights size", {"reml": False, "weights": "size"}, "changes y by"),
    ],
)
def test_options_reach_the_model_and_the_words(run, rows, response, options, arguments, said):
    fit(run, formula := f"{response} ~ x + arm + (1 | g)", *options.split())
    model = MixedModel(formula, **arguments).fit(rows)
    assert_allclose(pd.read_csv("out/coefficients.csv", index_col="term"), model.intervals())
    assert said in page()
    assert ("odds" in page()) == (response == "share")
    predictions = pd.read_csv("out/predictions.csv")
    if response == "ill":
        assert "prediction_low" not in predictions
        assert "ratio" not in pd.read_csv("out/contrasts.csv")
    else:
        assert_allclose(predictions[LIMITS], model.predict_interval(rows))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--link probit", "--family gaussian takes --link identity"),
        ("--weights sise", "Did you mean 'size'"),
        ("--weights arm", "--weights needs numbers"),
        ("--weights x", "on line"),
        ("--family binomial", "--weights"),
    ],
)
def test_mistakes_name_options(run, rows, options, message):
    assert message in fit(run, "share ~ x", *options.split(), status=1)


def test_a_formula_needs_no_groups(run, rows, capsys):
    assert main(["mixed", "t.csv", "--formula", "y ~ x", "--out", "out"]) == 0
    printed = capsys.readouterr().out
    assert printed.split("\n\n")[1].startswith("y is higher with higher x.")
    assert "take rows to be independent" in printed
    assert pd.read_csv("out/group_effects.csv").empty
    run("apply", "out", "t.csv", out="new")
    line = np.polyval(np.polyfit(rows.x, rows.y, 1), rows.x)
    assert_allclose(pd.read_csv("new/predictions.csv")["prediction"], line)


def test_a_clear_interaction_is_not_averaged_over(run, rows):
    summary = fit(run, "crossed ~ arm * side + (1 | g)")
    ends = [row for row in summary["contrasts"] if (row["level"], row["against"]) == ("c", "a")]
    assert [row["by"] for row in ends] == ["side = left", "side = right"]
    assert_allclose([row["estimate"] for row in ends], [-2, 2], atol=0.3)
    assert {row["by"] for row in fit(run, "y ~ arm * side + (1 | g)")["contrasts"]} == {""}


@pytest.mark.parametrize("response", ["y", "crossed"])
def test_an_empty_cell_costs_only_its_own_mean(run, rows, response):
    rows.query("arm != 'c' or side == 'left'").to_csv("t.csv", index=False)
    summary = fit(run, f"{response} ~ arm * side + (1 | g)")
    missing = [row for row in summary["marginal_means"] if row["estimate"] is None]
    assert missing
    assert all({"c", "right"} & {row["level"]} for row in missing)
    assert {row["predictor"] for row in summary["contrasts"]} == {"arm", "side"}
    assert "could not be estimated" in page()


def test_one_lucky_level_does_not_make_a_factor_clear(run, rng):
    noise = rng.normal(size=(40, 5))
    y = noise - noise.mean(axis=1, keepdims=True) + 2 * (np.arange(40) == 7)[:, None]
    pd.DataFrame({"k": np.arange(40).repeat(5), "y": y.ravel()}).to_csv("t.csv", index=False)
    summary = fit(run, "y ~ factor(k)")
    assert min(row["pvalue"] for row in summary["coefficients"]) < 0.01
    assert "No term has a clear effect on y" in page()
    assert len(summary["contrasts"]) == 39


def test_terms_that_repeat_each_other_are_not_said_to_have_no_effect(run, rows):
    rows.assign(twice=2 * rows.x).to_csv("t.csv", index=False)
    fit(run, "y ~ x + twice + side + (1 | g)")
    assert "The effect of x and twice on y cannot be tested" in page()
    assert "No term has a clear effect" not in page()


def test_a_factor_is_not_clear_for_standing_in_for_the_intercept(run, rows):
    fit(run, "I(y + 100) ~ 0 + side + (1 | g)")
    assert "No term has a clear effect" in page()


@pytest.mark.parametrize("curve", ["ns(x, 3)", "poly(x, 2)", "poly(x, 1)", "x + I(x^2)", "I(x^3)"])
def test_a_curve_is_told_by_its_means(run, rows, curve):
    fit(run, f"y ~ {curve} + (1 | g)")
    assert "y is related to x" in page()
    assert "Along x" in page()
    assert "more unit" not in page()


def test_misfits_are_named_with_a_remedy(run, rows):
    assert fit(run, "count ~ x + arm + (1 | g)", "--family", "poisson")["overdispersed"]
    assert "The intervals and p-values allow for that" in page()
    assert "Try --family negative_binomial" in page()
    assert "log(cost)" in fit(run, "cost ~ x + arm + (1 | g)")["residual_check"]["remedy"]


def test_no_pvalue_is_zero(run, rows):
    rows.assign(y=rows.y + 1e4 * (rows.x + (rows.arm == "c"))).to_csv("t.csv", index=False)
    summary = fit(run, "y ~ x + arm + (1 | g)")
    assert min(row["pvalue"] for row in summary["term_tests"]) < 1e-300
    for name in "term_tests", "coefficients", "contrasts", "residual_checks":
        assert (pd.read_csv(f"out/{name}.csv", dtype=str)["pvalue"].map(float) > 0).all()
        assert all(row["pvalue"] > 0 for row in summary.get(name, []))
    assert not re.search(r"p = 0(?!\.)", page())


def test_a_transformed_response_is_also_given_in_its_own_units(run, rows):
    fit(run, formula := "log(cost) ~ x + arm + (1 | g)")
    model = MixedModel(formula).fit(rows)
    means = pd.read_csv("out/marginal_means.csv")
    assert_allclose(means["original_upper"], np.exp(means["upper"]))
    run("apply", "out", "t.csv", "--level", 0.5, out="new")
    for folder, level in ("out", 0.9), ("new", 0.5):
        found = pd.read_csv(f"{folder}/predictions.csv")
        assert set(found["prediction_scale"]) == {"log(cost)"}
        assert_allclose(found["prediction"], model.predict(rows))
        assert_allclose(found["prediction_original"], np.exp(found["prediction"]))
        limits = found[["prediction_original_low", "prediction_original_high"]]
        assert_allclose(limits, np.exp(model.predict_interval(rows, level)))
        assert "median of cost" in page(folder)
    assert not fit(run, "I(cost / 10) ~ x")["has_original_scale"]
    assert "not of cost itself" in page()


def test_rows_without_a_weight_are_accounted_for(run, rows):
    rows.assign(size=rows["size"] * (rows.arm != "c")).to_csv("t.csv", index=False)
    summary = fit(run, "y ~ x + arm + (1 | g)", "--weights", "size")
    assert summary["rows_used"] == 160
    assert "is 0 in 80 rows" in summary["notes"][-1]
    run("apply", "out", "t.csv", out="new")
    found = pd.read_csv("new/predictions.csv")
    assert found["prediction"].notna().all()
    assert found["prediction_low"].isna().tolist() == (rows.arm == "c").tolist()
    rows.drop(columns="size").to_csv("new.csv", index=False)
    assert run("apply", "out", "new.csv", out="new")["prediction_level"] is None
    assert "need valid values of size" in page("new")


def test_a_fixed_number_of_trials_gives_every_row_limits(run, rows):
    fit(run, "cbind(ill, 3 - ill) ~ x", "--family", "binomial")
    assert pd.read_csv("out/predictions.csv")[LIMITS].notna().all(axis=None)


def test_slow_limits_wait_to_be_asked_for(run, rows, monkeypatch):
    monkeypatch.setattr("lowfold.cli.commands.mixed.predictions.MAX_SLOW_LIMITS", 100)
    assert fit(run, "count ~ x", "--family", "poisson")["prediction_level"] is None
    run("apply", "out", "t.csv", "--level", 0.9, out="new")
    assert pd.read_csv("new/predictions.csv")[LIMITS].notna().all(axis=None)


def test_labels_stay_text(run, rows):
    rows.replace({"arm": {"a": "=1+1", "B": "<script>"}}).to_csv("t.csv", index=False)
    fit(run, "crossed ~ arm * side")
    assert "<script>" not in Path("out/report.html").read_text(encoding="utf-8")
    assert "'=1+1" in set(pd.read_csv("out/marginal_means.csv")["level"])


def test_means_with_an_offset_say_at_what_exposure(run, rows):
    fit(run, "count ~ arm + offset(log(size))", "--family", "poisson")
    assert "at the average of each column in offset()" in page()
