"""Term tests, comparisons of fits, marginal means and overdispersion."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from lowfold import MixedModel
from lowfold.numerics.studentised_range import largest_t_pvalue, largest_t_quantile


@pytest.fixture(scope="module")
def plots():
    """A split plot: four blocks, three varieties on whole plots, and four doses within each."""
    rng = np.random.default_rng(3)
    block, variety, dose = np.indices((4, 3, 4)).reshape(3, -1)
    y = 4 * rng.normal(size=4)[block] + 2 * rng.normal(size=(4, 3))[block, variety] + variety
    y += 0.5 * dose + rng.normal(size=48)
    names = np.array(["early", "Late", "mid"])[variety]
    return pd.DataFrame(
        {"y": 30 + y, "block": block, "variety": names, "dose": dose, "x": rng.normal(size=48)}
    )


def fit(rows, terms, family="gaussian", **settings):
    return MixedModel(f"y ~ {terms}", family, **settings).fit(rows)


def counts(rng, size, groups=20, rows=10):
    frame = pd.DataFrame({"g": np.repeat(range(groups), rows), "x": rng.normal(size=groups * rows)})
    mean = 20 * np.exp(0.5 * rng.normal(size=groups))[frame.g]
    return frame.assign(y=rng.poisson(mean * rng.gamma(size, 1 / size, len(frame))))


def test_a_balanced_split_plot_has_the_tests_of_the_analysis_of_variance(plots):
    y = plots.y.to_numpy().reshape(4, 3, 4)
    whole = y.mean(axis=2) - y.mean(axis=(1, 2))[:, None]
    error = 4 * np.sum((whole - whole.mean(axis=0)) ** 2) / 6
    F = 16 * np.sum(whole.mean(axis=0) ** 2) / 2 / error
    model = fit(plots, "variety * factor(dose) + (1 | block/variety)")
    for kind in 2, 3:
        table = model.anova(kind)
        assert_allclose(table.loc["variety"], [F, 2, 6, stats.f.sf(F, 2, 6)], rtol=1e-3)
        assert_allclose(table["df"], [6, 27, 27], rtol=1e-3)
    pairs = model.contrasts("variety")
    assert list(pairs.index) == ["early - Late", "early - mid", "Late - mid"]
    reach = stats.studentized_range.ppf(0.95, 3, 6) * np.sqrt(error / 16)
    assert_allclose(pairs["upper"] - pairs["estimate"], reach, rtol=1e-3)
    assert_allclose(model.marginal_means("variety")["estimate"], y.mean(axis=(0, 2)))


def test_one_covariance_stands_behind_every_figure(plots, rng):
    models = [
        fit(plots[3:], "x + variety + (1 | block/variety)"),
        fit(counts(rng, 2), "x + (1 | g)", "poisson"),
    ]
    for model in models:
        table = model.intervals()
        assert_allclose(table["standard_error"], np.diag(model.coef_covariance_) ** 0.5)
        assert_allclose(table["standard_error"], model.standard_errors_)
        t = table["estimate"] / table["standard_error"]
        assert_allclose(table["pvalue"], 2 * stats.t.sf(t.abs(), table["df"]))
        assert_allclose(model.anova().loc["x"], [t["x"] ** 2, 1, *table.loc["x", ["df", "pvalue"]]])
        step = model.contrasts("x", "control", at={"x": [0, 1]})
        assert_allclose(step.iloc[0], table.loc["x"])


@pytest.mark.parametrize("kind", [2, 3])
def test_term_tests_do_not_depend_on_the_reference_level(plots, kind):
    rows = plots.sample(frac=0.85, random_state=0)
    one = fit(rows, "variety * x + factor(dose) + (1 | block)").anova(kind)
    other = fit(rows, "relevel(variety, 'mid') * x + factor(dose) + (1 | block)").anova(kind)
    assert_allclose(one["statistic"], other["statistic"], rtol=1e-4)


def test_a_variance_that_three_blocks_put_at_zero_keeps_some_doubt(rng):
    block, a, _ = np.indices((3, 2, 4)).reshape(3, -1)
    noise = rng.normal(size=(6, 4))
    y = 5 * block + (noise - 0.99 * noise.mean(axis=1, keepdims=True)).ravel()
    model = fit(pd.DataFrame({"y": y, "a": a, "block": block}), "a + (1 | block/a)")
    rectified = (1 - 1 / np.pi) / 2
    assert model.boundary_ == ["block:a"]
    assert 1 / model.anova()["df"]["a"] == pytest.approx(
        rectified / 2 + (1 - rectified) / 20, rel=0.01
    )


def test_an_empty_cell_spoils_only_what_needs_it(plots):
    rows = plots[(plots.variety != "mid") | (plots.dose != 3)]
    model = fit(rows, "variety * factor(dose) + (1 | block)")
    assert list(model.anova()["numerator_df"]) == [2, 3, 5]
    with pytest.raises(ValueError, match=r"contrast 'early - mid' cannot be estimated.* at="):
        model.contrasts("variety")
    with pytest.raises(ValueError, match="mean for mid cannot be estimated"):
        model.marginal_means("variety")
    with pytest.raises(ValueError, match=r"type III test .* cannot be estimated"):
        model.anova(kind=3)
    model.predict_interval(rows)
    with pytest.warns(UserWarning, match=r"never saw.*'variety\[T.mid\]:factor"):
        model.predict_interval(plots)
    means = rows[rows.dose < 3].groupby("variety").y.mean()
    kept = model.marginal_means("variety", at={"dose": [0, 1, 2]})
    assert_allclose(kept["estimate"], means[kept.index])
    own = model.contrasts("variety", {"gap": {"early": 1, "Late": -1}})
    assert own["estimate"]["gap"] == pytest.approx(rows.groupby("variety").y.mean().diff()["early"])


def test_marginal_means_average_predictions_over_the_grid(plots):
    rows = plots.assign(y=plots.y.round(), t=1 + plots.x.abs(), wet=plots.x > 0.3)[5:]
    model = fit(rows, "variety * ns(dose, 2) + wet * x + offset(log(t)) + (1 | block)", "poisson")
    table = model.marginal_means("dose", by="variety", at={"dose": [0.5, 2]})
    for (variety, dose), estimate in table["estimate"].items():
        grid = pd.DataFrame({"wet": [False, True], "x": rows.x.mean(), "t": rows.t.mean()})
        link = model.predict(grid.assign(variety=variety, dose=dose), scale="link", groups=False)
        assert estimate == pytest.approx(np.exp(link.mean()))
    ratios = model.contrasts("dose", by="variety", at={"dose": [0.5, 2]}, ratio=True)["estimate"]
    assert_allclose(ratios, table["estimate"][::2] / table["estimate"][1::2].to_numpy())


def test_a_transformed_response_is_given_on_its_own_scale_too(plots):
    model = MixedModel("log(y + 1) ~ variety + (1 | block)").fit(plots)
    means = model.marginal_means("variety", scale="original")["estimate"]
    assert_allclose(means, (plots.y + 1).groupby(plots.variety).agg(stats.gmean)[means.index] - 1)
    assert_allclose(model.predict(plots, scale="original"), np.expm1(model.predict(plots)))
    with pytest.raises(ValueError, match="cannot be turned back"):
        MixedModel("sin(y) ~ x").fit(plots).predict(plots, scale="original")


def test_adjustments_follow_their_definitions(plots):
    model = fit(plots, "factor(dose) + (1 | block/variety)")
    raw = model.contrasts("dose", adjust="none")["pvalue"].to_numpy()
    ranks = np.argsort(np.argsort(raw))
    holm = [min(max((6 - ranks[raw <= p]) * raw[raw <= p]), 1) for p in raw]
    for method, expected in [
        ("sidak", 1 - (1 - raw) ** 6),
        ("bonferroni", np.minimum(6 * raw, 1)),
        ("holm", holm),
    ]:
        assert_allclose(model.contrasts("dose", adjust=method)["pvalue"], expected)
    for method in "tukey", "sidak", "bonferroni":
        p = model.contrasts("dose", adjust=method)["pvalue"].iloc[1]
        table = model.contrasts("dose", adjust=method, level=1 - p)
        assert table[["lower", "upper"]].iloc[1].abs().min() < 1e-3


@pytest.mark.parametrize(("k", "df"), [(3, 1), (3, 2), (5, 12.5), (40, 6), (100, 300), (4, np.inf)])
def test_the_studentised_range_is_scipys(k, df):
    t, law = np.array([0.5, 2, 3.5, 5]), stats.studentized_range(k, df)
    assert_allclose(largest_t_pvalue(t, k, np.full(4, df)), law.sf(t * 2**0.5), 1e-3, 1e-9)
    assert law.sf(largest_t_quantile(0.95, k, np.array([df])) * 2**0.5) == pytest.approx(
        0.05, rel=1e-3
    )


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda m: m.marginal_means("varity"), "Did you mean 'variety'"),
        (lambda m: m.marginal_means("x"), r"holds numbers.*at=\{'x'"),
        (lambda m: m.marginal_means("variety", at={"variety": "late"}), "Did you mean 'Late'"),
        (lambda m: m.contrasts("variety", {"a": [1, -1]}), "each of the 3 means"),
        (lambda m: m.contrasts("variety", {"a": [0, 0, 0]}), "cannot be estimated"),
        (lambda m: m.contrasts("variety", "control", adjust="tukey"), "for all pairs"),
        (lambda m: m.contrasts("variety", ratio=True), "no ratios"),
        (lambda m: m.anova(kind=1), "kind"),
        (lambda m: m.compare(), "Give a model"),
    ],
)
def test_bad_requests_are_named(plots, call, complaint):
    with pytest.raises(ValueError, match=complaint):
        call(fit(plots, "variety + x + (1 | block)"))


def test_nested_fits_get_a_likelihood_ratio_test(plots):
    small, large = (
        fit(plots, "dose + (1 | block)"),
        fit(plots[::-1], "dose + variety + (1 | block)"),
    )
    table = large.compare(small)
    statistic = 2 * (large.log_likelihood_ - small.log_likelihood_)
    assert list(table["n_parameters"]) == [4, 6]
    assert_allclose(
        table.iloc[1][["statistic", "df", "pvalue"]].astype(float),
        [statistic, 2, stats.chi2.sf(statistic, 2)],
    )
    assert table["pvalue_f"].iloc[1] == pytest.approx(large.anova()["pvalue"]["variety"])


@pytest.mark.parametrize(
    ("small", "large", "dfs"),
    [
        ("dose + (1 | block)", "ns(dose, 3) + (1 | block)", [2]),
        ("log(dose + 1) + (1 | block)", "factor(dose) + (1 | block)", [2]),
        ("dose", "dose + (1 | block)", [0, 1]),
        ("dose + (1 | block)", "dose + (dose | block)", [1, 2]),
        ("dose + (dose || block)", "dose + (dose | block)", [1]),
        ("log(dose + 1) + (1 | block)", "poly(dose, 2) + (1 | block)", None),
        ("x + (1 | block)", "variety + (1 | block)", None),
        ("x + (1 | variety)", "x + dose + (1 | block)", None),
    ],
)
def test_only_nested_fits_are_tested_and_a_new_variance_halves_the_null(plots, small, large, dfs):
    one, other = fit(plots, small), fit(plots, large)
    statistic, pvalue = one.compare(other).iloc[1][["statistic", "pvalue"]]
    if dfs is None:
        assert np.isnan(pvalue)
        assert one.compare(other, nested=True)["pvalue"].iloc[1] > 0
    else:
        assert pvalue == pytest.approx(np.mean([df and stats.chi2.sf(statistic, df) for df in dfs]))


def test_fits_to_other_rows_or_responses_are_not_compared(plots):
    model, rows = fit(plots[1:], "x + (1 | block)"), plots.assign(y=plots.index % 2)
    for other in fit(plots, "x"), fit(plots[:-1], "x"), MixedModel("log(y) ~ x").fit(plots[1:]):
        with pytest.raises(ValueError, match="different rows or responses"):
            model.compare(other)
    with pytest.raises(ValueError, match="differ in the column 'x'"):
        fit(rows[:24], "x", "bernoulli").compare(fit(rows[24:], "x + dose", "bernoulli"))
    with pytest.raises(ValueError, match="a probability and the other a density"):
        fit(rows, "x").compare(fit(rows, "x", "poisson"))


def test_overdispersion_is_found_said_and_allowed_for(rng):
    rows = counts(rng, 2, groups=60)
    model, plain = (fit(rows, "x + (1 | g)", "poisson", overdispersion=on) for on in (True, False))
    assert model.overdispersed_
    assert "overdispersed" in model.summary()
    assert not plain.overdispersed_
    assert_allclose(model.coef_, plain.coef_)
    right = fit(rows, "x + (1 | g)", "negative_binomial")
    assert 0.9 < model.standard_errors_["x"] / right.standard_errors_["x"] < 1.35
    assert model.compare(right)["pvalue"].iloc[1] < 1e-100
    against_less = fit(rows, "1 + (1 | g)", "poisson").compare(model)
    assert against_less["pvalue"].iloc[1] == pytest.approx(model.intervals()["pvalue"]["x"])


@pytest.mark.parametrize(
    ("family", "size"), [("poisson", 2), ("poisson", 1e6), ("negative_binomial", 2)]
)
def test_null_slopes_of_counts_are_rarely_rejected(rng, family, size):
    models = [fit(counts(rng, size), "x + (1 | g)", family) for _ in range(60)]
    assert sum(model.anova()["pvalue"]["x"] < 0.05 for model in models) <= 9
    assert sum(model.overdispersed_ for model in models) in (
        range(8) if size > 2 or family != "poisson" else [60]
    )


def test_no_pvalue_is_zero(plots):
    model = fit(
        pd.concat([plots] * 50).assign(y=lambda rows: rows.y + 1e3 * rows.x), "x + (1 | block)"
    )
    assert 0 < model.intervals()["pvalue"]["x"] == model.anova()["pvalue"]["x"] < 1e-300


def test_many_small_groups_of_low_counts_are_not_overdispersed():
    rng, g = np.random.default_rng(0), np.arange(30_000) // 3
    y = rng.poisson(np.exp(rng.normal(-2, 1.5, 10_000))[g])
    assert not fit(pd.DataFrame({"y": y, "g": g}), "1 + (1 | g)", "poisson").overdispersed_


def test_the_responses_units_change_neither_errors_nor_comparisons(plots):
    errors = [
        fit(rows, "variety + (1 | block)").marginal_means("variety")["standard_error"]
        for rows in (plots, plots.assign(y=plots.y + 1e12))
    ]
    assert_allclose(*errors, rtol=1e-3)
    pvalues = [
        fit(rows, "x").compare(fit(rows[::-1], "x + dose"))["pvalue"]
        for rows in (plots, plots.assign(y=plots.y * 1e-12))
    ]
    assert_allclose(*pvalues)


def test_ratios_need_the_whole_response_to_be_a_logarithm(plots):
    model = MixedModel("log(y) ~ variety").fit(plots)
    assert (model.contrasts("variety", ratio=True)["lower"] > 0).all()
    with pytest.raises(ValueError, match="no ratios"):
        MixedModel("log(y) / 2 ~ variety").fit(plots).contrasts("variety", ratio=True)


def test_overdispersion_is_not_taken_for_a_random_effect(rng):
    rows = counts(rng, 2)
    small, large = (fit(rows, f"x + ({own} | g)", "poisson") for own in "1x")
    with pytest.warns(UserWarning, match="overdispersed.*negative_binomial"):
        assert small.compare(large)["pvalue"].isna().all()
