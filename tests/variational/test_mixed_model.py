import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from lowfold import MixedModel

RESPONSES = {"gaussian": "y", "poisson": "count", "bernoulli": "hit", "binomial": "cbind(s, 5 - s)"}


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(1)
    g = np.repeat(range(30), 12)
    h, t, x = rng.integers(15, size=len(g)), rng.normal(size=len(g)), rng.normal(size=30)[g]
    link = 0.3 * x + 0.4 * t + rng.normal(0, 0.8, 30)[g] + rng.normal(0, 0.5, 30)[g] * t
    link += rng.normal(0, 0.4, 15)[h]
    return pd.DataFrame(
        {
            "g": g,
            "h": [f"site {level}" for level in h],
            "x": x,
            "t": t,
            "arm": rng.choice(list("abc"), len(g)),
            "exposure": rng.uniform(1, 2, len(g)),
            "y": 10 + 3 * (link + rng.normal(size=len(g))),
            "count": rng.poisson(np.exp(link)),
            "many": rng.poisson(5000 * np.exp(link / 4)),
            "hit": rng.binomial(1, expit(link)),
            "s": rng.binomial(5, expit(link)),
        }
    )


def fit(rows, terms, family="gaussian", **settings):
    return MixedModel(f"{RESPONSES[family]} ~ {terms}", family, **settings).fit(rows)


@pytest.mark.parametrize("terms", ["(t | g)", "(t || g)", "(t | g) + (1 | h)", "(1 | g/arm)"])
@pytest.mark.parametrize(("reml", "weights"), [(True, None), (False, None), (False, "exposure")])
def test_gaussian_fit_is_generalised_least_squares_in_the_users_units(rows, terms, reml, weights):
    rows = rows.assign(t=3 * rows.t + 7, Intercept=1.0)
    formula = f"x + t + offset(exposure) + {terms}"
    model = fit(rows, formula, reml=reml, weights=weights)
    V, parts = model.residual_sd_**2 * np.diag(1 / rows[weights or "Intercept"]), {}
    for name, covariance in model.random_covariances_.items():
        codes = rows.groupby(name.split(":")).ngroup().to_numpy()
        Z = rows[covariance.columns].to_numpy()
        V += Z @ covariance.to_numpy() @ Z.T * (codes[:, None] == codes)
        parts[name] = covariance.to_numpy() @ Z.T * (codes == 0)
    X, y = rows[model.coef_.index].to_numpy(), (rows.y - rows.exposure).to_numpy()
    covariance = np.linalg.inv(X.T @ np.linalg.solve(V, X))
    assert_allclose(model.coef_, covariance @ X.T @ np.linalg.solve(V, y), rtol=1e-3)
    assert_allclose(model.standard_errors_, np.sqrt(covariance.diagonal()), rtol=1e-3)
    residuals = y - X @ model.coef_.to_numpy()
    at_estimates = stats.multivariate_normal(cov=V).logpdf(residuals)
    maximum = fit(rows, formula, reml=False).log_likelihood_ if reml else at_estimates
    assert model.log_likelihood_ == pytest.approx(maximum)
    for name, cross in parts.items():
        posterior = model.random_covariances_[name] - cross @ np.linalg.solve(V, cross.T)
        mean = cross @ np.linalg.solve(V, residuals)
        assert_allclose(model.group_effects_[name].iloc[0], mean, atol=1e-3)
        assert_allclose(model.group_effect_sds_[name].iloc[0], np.diag(posterior) ** 0.5, atol=1e-3)


def test_balanced_intervals_are_those_of_the_analysis_of_variance(rows):
    rows = rows.assign(t=rows.t - rows.groupby("g").t.transform("mean"))
    model = fit(rows, "x + t + (1 | g)")
    table, means = model.intervals(0.9), rows.groupby("g")[["x", "y"]].mean()
    line = stats.linregress(means.x, means.y)
    reach = stats.t.ppf(0.95, 28) * line.stderr
    expected = [line.slope - reach, line.slope + reach, 28, line.pvalue]
    assert_allclose(table.loc["x", ["lower", "upper", "df", "pvalue"]], expected, rtol=2e-3)
    assert table.loc["t", "df"] == pytest.approx(360 - 30 - 1, rel=0.01)
    # The mean square between groups is χ², and estimates σ²(g) + σ² / 12.
    squares = np.sum((means.y - line.intercept - line.slope * means.x) ** 2)
    ends = np.sqrt(squares / stats.chi2.ppf([0.95, 0.05], 28) - model.residual_sd_**2 / 12)
    random = model.intervals(0.9, kind="random")
    assert_allclose(random.loc[("g", "sd(Intercept)"), ["lower", "upper"]], ends, rtol=5e-3)


def test_degrees_of_freedom_of_balanced_designs(rng):
    a, b, t = np.indices((12, 8, 3)).reshape(3, -1)
    y = rng.normal(size=12)[a] + rng.normal(size=8)[b] + rng.normal(size=(12, 8))[a, b]
    y += rng.normal(size=12)[a] * t + rng.normal(size=len(t))
    frame = pd.DataFrame({"y": y, "a": a, "b": b, "t": t, "arm": a % 2})
    assert_allclose(fit(frame, "arm + (1 | a/b)").intervals()["df"], 10, rtol=1e-3)
    assert_allclose(fit(frame, "arm * t + (t | a)").intervals()["df"], 10, rtol=1e-3)
    means = [frame.groupby(name).y.transform("mean") - frame.y.mean() for name in "ab"]
    parts = [*means, frame.y - frame.y.mean() - sum(means)]
    dfs = np.array([11, 7, 269])
    squares = np.sum(np.square(parts), axis=1) / dfs * [1, 1, -1]
    expected = squares.sum() ** 2 / np.sum(squares**2 / dfs)
    crossed = fit(frame, "(1 | a) + (1 | b)").intervals()
    assert crossed.loc["Intercept", "df"] == pytest.approx(expected, rel=1e-3)


def test_separation_by_the_reference_of_many_levels_is_named_briefly(rng):
    level = np.repeat(range(60), 10)
    frame = pd.DataFrame({"f": level, "g": rng.integers(9, size=600), "count": level})
    with pytest.raises(ValueError, match=r"and 54 more predicts .* in 10 of 600 rows"):
        fit(frame, "C(f) + (1 | g)", "poisson")


@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize(("unit", "shift"), [(365.25, 0), (1, 2000), (1e-8, 0), (1e8, 0), (1, 1e8)])
def test_units_shifts_and_row_order_change_nothing(rows, family, unit, shift):
    first = fit(rows, "x + t + (t | g)", family)
    moved = rows.assign(t=unit * rows.t + shift).sample(frac=1, random_state=0)
    second = fit(moved, "x + t + (t | g)", family)
    assert second.log_likelihood_ == pytest.approx(first.log_likelihood_, abs=1e-4)
    assert_allclose(
        second.intervals().loc["t", ["lower", "upper"]] * unit,
        first.intervals().loc["t", ["lower", "upper"]],
        rtol=1e-3,
    )
    for groups in (True, False):
        expected = first.predict(rows, groups=groups)[moved.index]
        assert_allclose(second.predict(moved, groups=groups), expected, rtol=1e-3)


@pytest.mark.parametrize(("unit", "shift"), [(1e-8, 0), (1e8, 0), (1, 1e8)])
def test_a_gaussian_responses_units_change_nothing(rows, unit, shift):
    first = fit(rows, "t + (1 | g)")
    second = fit(rows.assign(y=unit * rows.y + shift), "t + (1 | g)")
    assert_allclose(second.intervals(kind="random") / unit, first.intervals(kind="random"), 1e-5)
    assert second.elbo_ + len(rows) * np.log(unit) == pytest.approx(first.elbo_)


@pytest.mark.parametrize("terms", ["(1 | g)", "(1 | g) + (1 | h)"])
def test_large_counts_in_years_or_days_and_with_doubled_exposure(rows, terms):
    model = MixedModel(f"many ~ t + offset(log(exposure)) + {terms}", "poisson")
    first = clone(model).fit(rows)
    days = clone(model).fit(rows.assign(t=365 * (rows.t + 2000)))
    doubled = clone(model).fit(rows.assign(exposure=2 * rows.exposure))
    assert_allclose(days.predict(rows.assign(t=365 * (rows.t + 2000))), first.predict(rows), 1e-5)
    assert_allclose(doubled.coef_, first.coef_ - [np.log(2), 0], atol=1e-4)


@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize("others", ["", "+ (1 | h)"])
def test_zero_group_variance_is_reported_as_the_boundary(rows, family, others):
    copies = pd.concat([rows[:60].assign(g=copy) for copy in range(6)])
    model = fit(copies, f"t + (1 | g) {others}", family)
    assert model.boundary_ == ["g"]
    assert model.random_covariances_["g"].iloc[0, 0] == 0
    assert "boundary: the variance of Intercept by g is zero" in model.summary()
    _, lower, upper = model.intervals(kind="random").loc["g", "sd(Intercept)"]
    assert lower == 0 < upper < np.inf
    assert np.isfinite(model.intervals()[["lower", "upper"]]).all(axis=None)


def test_perfect_correlation_is_reported_as_the_boundary(rng):
    t, g = np.tile([-1.0, 0, 1, 2], 20), np.repeat(range(20), 4)
    y = rng.normal(size=20)[g] * (2 + t) + rng.normal(size=20)[g] * np.tile([1, -1, -1, 1], 20)
    model = fit(pd.DataFrame({"y": y, "t": t, "g": g}), "t + (t | g)")
    assert "perfectly correlated" in model.summary()
    assert_allclose(model.intervals(kind="random").loc["g", "corr(Intercept, t)"], [1, -1, 1])


@pytest.mark.parametrize(
    ("family", "change", "culprit"),
    [
        ("bernoulli", lambda r: {"hit": r.t > 0.3}, "'t' predicts"),
        ("bernoulli", lambda r: {"hit": r.t + r.x > 0}, "'x' with 't' predicts"),
        ("bernoulli", lambda r: {"hit": r.hit | (r.arm == "b")}, r"'arm\[T.b\]' predicts"),
        ("bernoulli", lambda r: {"hit": 0}, "'Intercept' predicts"),
        ("binomial", lambda r: {"s": r.s * (r.arm != "c")}, r"'arm\[T.c\]' predicts"),
        ("poisson", lambda r: {"count": r["count"] * (r.arm != "c")}, r"'arm\[T.c\]' predicts"),
        ("poisson", lambda r: {"count": r["count"] * (r.arm != "a")}, r"T.b\]' with 'arm\[T.c"),
    ],
)
@pytest.mark.parametrize("shift", [0, 1e6, 1e8])
def test_separation_names_the_column(rows, family, change, culprit, shift):
    with pytest.raises(ValueError, match=f"Separation: [^ ]*{culprit}"):
        fit(rows.assign(**change(rows), t=rows.t + shift), "x + t + arm + (1 | g)", family)


@pytest.mark.parametrize(
    ("terms", "kept", "family"),
    [
        ("one + t + I(2*t + 1) + single + x + (1|g)", "t + x + (1|g)", "gaussian"),
        ("t + zero + I(t - x) + x + arm + (1|g)", "t + I(t - x) + arm + (1|g)", "bernoulli"),
        ("t + single + x + (1|g) + (1|h)", "t + x + (1|g) + (1|h)", "gaussian"),
    ],
)
def test_collinear_fixed_effects_are_left_out(rows, terms, kept, family):
    rows = rows.assign(one=0.1, zero=0, single=(rows.t / 3).astype(np.float32))
    model, expected = fit(rows, terms, family), fit(rows, kept, family)
    pd.testing.assert_frame_equal(model.intervals().dropna(), expected.intervals(), rtol=1e-4)
    assert_allclose(model.predict(rows), expected.predict(rows), rtol=1e-6)
    assert model.aic_ == pytest.approx(expected.aic_)
    left_out = model.coef_.index.drop(expected.coef_.index)
    assert model.coef_covariance_[left_out].isna().all(axis=None)
    assert f"collinear with earlier columns: {', '.join(left_out)}." in model.summary()


@pytest.mark.parametrize(
    ("formula", "family", "complaint"),
    [
        ("y ~ (t + single|g)", "gaussian", "by 'g' 'single' is 0 in every row or collinear"),
        ("y ~ 0 + I(one - 1) + (1|g)", "gaussian", "Every fixed effect is 0"),
        ("y ~ t + (1|one)", "gaussian", "'one' has only one level"),
        ("y ~ t + (1|row)", "gaussian", "'row' has 360 random effects for 360 rows"),
        ("hit ~ t + (1|row)", "bernoulli", "'row' has 360 random effects"),
        ("x ~ t + (1|g)", "gaussian", "never varies within a level of 'g'"),
        ("y ~ y + (1|g)", "gaussian", "give 'y' exactly"),
        ("y ~ (1|g) + (t|g)", "gaussian", "'Intercept' varies by 'g' twice"),
        ("y ~ (1|g) + (1|x)", "gaussian", "the same groups"),
        ("exposure ~ (1|g)", "poisson", "'exposure' is .* at row 0 .* whole number"),
        ("s ~ (1|g)", "binomial", "must be 0 or 1"),
        ("cbind(s, 4 - s) ~ (1|g)", "binomial", "'4 - s' is -1.0 at row"),
        ("cbind(s, s) ~ (1|g)", "poisson", "needs family='binomial'"),
        ("arm ~ (1|g)", "bernoulli", "has 3 levels"),
        ("arm ~ (1|g)", "gaussian", "'arm' must be numeric, but row 0"),
        ("y ~ log(s) + (1|g)", "gaussian", r"'log\(s\)' is NaN or infinity at row"),
        ("y ~ gap + (1|g)", "gaussian", "'gap' has a missing value .* at row 5"),
        ("y ~ (1|gap)", "gaussian", "'gap' has a missing value .* at row 5"),
        ("y ~ day + (1|g)", "gaussian", "'day' holds times"),
        ("y ~ (1|arms)", "gaussian", "Did you mean 'arm'"),
        ("y ~ (1|g)", "normal", "family must be one of"),
    ],
)
@pytest.mark.parametrize("convert", [pd.DataFrame, lambda r: pl.DataFrame(r.to_dict("list"))])
def test_bad_input_is_named(rows, formula, family, complaint, convert):
    odd = rows.assign(one=1, row=rows.index, gap=rows.t.mask(rows.index == 5))
    odd["day"] = pd.Timestamp("2020-01-01")
    frame = convert(odd)
    single = (rows.t / 3).to_numpy(np.float32)
    is_pandas = isinstance(frame, pd.DataFrame)
    frame = frame.assign(single=single) if is_pandas else frame.with_columns(single=single)
    with pytest.raises(ValueError, match=complaint):
        MixedModel(formula, family).fit(frame)


@pytest.mark.parametrize(("family", "inverse"), [("poisson", np.exp), ("bernoulli", expit)])
def test_a_new_groups_mean_is_integrated_over_its_effect(rows, family, inverse):
    model = fit(rows, "t + (t | g)", family)
    query, z = pd.DataFrame({"t": [2.0, 2.0], "g": [4, 999]}), np.array([1, 2])
    fixed, sd = model.coef_ @ z, np.sqrt(z @ model.random_covariances_["g"] @ z)
    known = fixed + model.group_effects_["g"].loc[4] @ z
    new = integrate.quad(lambda u: inverse(fixed + sd * u) * stats.norm.pdf(u), -12, 12)[0]
    assert_allclose(model.predict(query), [inverse(known), new])
    assert_allclose(model.predict(query, scale="link"), [known, fixed])
    assert_allclose(model.predict(query[["t"]], groups=False), [new, new])


def test_prediction_refuses_what_it_would_misread(rows):
    model = fit(rows, "arm + (1 | g)")
    with pytest.raises(ValueError, match="'arm' is 'd' at row 0"):
        model.predict(rows.assign(arm="d"))
    with pytest.raises(ValueError, match="levels of 'g' were int64"):
        model.predict(rows.astype({"g": str}))
    with pytest.raises(NotFittedError):
        clone(model).predict(rows)


def test_polars_single_rows_and_copies_agree_and_the_frame_is_untouched(rows):
    frame = rows.assign(hit=np.where(rows.hit, "yes", "no")).set_axis(rows.index[::-1])
    before, terms = frame.copy(), "poly(t, 2) + arm + (1 | g) + (1 | h:arm)"
    model = fit(frame, terms, "bernoulli")
    other = fit(pl.DataFrame(rows.to_dict("list")), terms, "bernoulli")
    pd.testing.assert_frame_equal(frame, before)
    assert_allclose(other.coef_, model.coef_)
    assert "the chance of yes, against no" in model.summary()
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(rows[9:10]), other.predict(rows)[9])


@pytest.mark.parametrize("family", RESPONSES)
def test_the_bound_rises_and_stays_below_the_likelihood(rows, family):
    model = fit(rows, "t + (1 | g)", family)
    assert np.diff(model.elbo_history_).min(initial=0) > -1e-8
    assert model.elbo_ <= model.log_likelihood_ + 1e-8
    assert fit(rows, "t + (1 | g)", family, refine=False).elbo_ == pytest.approx(model.elbo_)


def test_plots_show_the_fit(rows):
    model = fit(rows, "t + (t | g)", "poisson")
    assert_allclose(model.plot_bound().axes[0].lines[0].get_ydata(), model.elbo_history_)
    assert_allclose(
        model.plot_coefficients().axes[0].collections[1].get_offsets()[:, 0], model.coef_
    )
    assert [panel.get_xlabel() for panel in model.plot_group_effects().axes] == ["Intercept", "t"]


@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
@pytest.mark.parametrize("terms", ["t + (t | g)", "t + (1 | g) + (1 | h)"])
def test_an_unconverged_fit_warns(rows, terms, family):
    with pytest.warns(ConvergenceWarning, match="MixedModel had not converged") as caught:
        model = fit(rows, terms, family, max_iter=1)
    assert len(caught) == 1
    assert not model.converged_
    assert "had not converged" in model.summary()


def test_decimals_are_numbers(rows):
    exact = rows.assign(t=rows.t.map(Decimal), y=rows.y.map(Decimal))
    terms = "t + I(t^2) + (1 | g)"
    assert_allclose(fit(exact, terms).coef_, fit(rows, terms).coef_)


def test_date_objects_are_times(rows):
    times = rows.assign(day=pd.to_datetime(rows.g, unit="D"))
    dates = times.assign(day=times.day.dt.date)
    with pytest.raises(ValueError, match="'day' holds times"):
        fit(dates, "day + (1 | h)")
    expected = fit(rows, "t + (1 | g)").predict(rows)
    assert_allclose(fit(dates, "t + (1 | day)").predict(times), expected)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (float, str),
        ("{:03d}".format, int),
        (pd.Timestamp, lambda g: pd.Timestamp(g, tz="UTC")),
    ],
)
def test_known_groups_of_another_type_do_not_pass_for_new_ones(rows, before, after):
    model = fit(rows.assign(g=rows.g.map(before)), "t + (1 | g)")
    with pytest.raises(ValueError, match="Convert the column"):
        model.predict(rows.assign(g=rows.g.map(after)))
    assert_allclose(model.predict(rows.assign(g="new")), model.predict(rows, groups=False))
    with pytest.raises(ValueError, match="groups must be"):
        model.predict(rows, groups="no")


@pytest.mark.parametrize("terms", ["h + (1 | h)", "h + (t | h)", "h:t + (t || h)"])
def test_an_effect_cannot_be_both_fixed_and_random(rows, terms):
    with pytest.raises(ValueError, match="already give each level of 'h'"):
        fit(rows, terms)


def test_fixed_intercepts_can_have_random_slopes(rows):
    assert fit(rows, "C(g) + t + (0 + t | g)").random_covariances_["g"].loc["t", "t"] > 0


def test_spellings_from_r(rows):
    frame = rows.assign(high=rows.t > 0, TRUEST=rows.s)
    formula = "as.factor(hit) ~ I(high == TRUE) + TRUEST + (1 | as.factor(g))"
    expected = fit(frame, "high + s + (1 | g)", "bernoulli").coef_
    assert_allclose(MixedModel(formula, "bernoulli").fit(frame).coef_, expected)
    with pytest.raises(ValueError, match="is categorical"):
        MixedModel(formula).fit(frame)


def test_a_dask_frame_is_collected_to_fit_and_predicted_lazily(rng, uneven):
    frame = pd.DataFrame({"g": np.repeat(list("abcdefghij"), 10), "t": rng.uniform(1, 3, 100)})
    frame["arm"] = rng.choice(["old", "new"], 100)
    frame["y"] = frame.t + np.repeat(rng.normal(size=10), 10) + rng.normal(size=100)
    formula = "y ~ scale(log(t)) + arm + (1 | g)"
    model, held = (MixedModel(formula).fit(rows) for rows in (uneven(frame), frame))
    assert_allclose(model.coef_, held.coef_)
    for fit, groups in (model, True), (held, True), (held, False):
        lazy = fit.predict(uneven(frame), groups=groups)
        assert_allclose(lazy.compute(), held.predict(frame, groups=groups))
    assert_allclose(model.predict(frame=frame), held.predict(frame))
