"""The families, links and weights of MixedModel, and models without random effects."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize
from scipy.special import ndtr

from lowfold import MixedModel
from lowfold.variational.mixed.families import FAMILIES

from .exact_likelihood import exact_log_likelihood, log_density

NEW = [("negative_binomial", None), ("gamma", None), ("binomial", "probit")]
ALL = [*NEW, ("poisson", None), ("binomial", None)]


def draw(family, seed=0, n=240):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {"g": np.arange(n) // 12, "h": rng.integers(8, size=n), "k": np.arange(n) // 4}
    )
    rows = rows.assign(x=rng.normal(size=n), w=rng.integers(0, 4, n), n=6)
    eta = 0.5 * rows.x + sum(rng.normal(0, 0.5, n)[rows[name]] for name in "ghk")
    mean = 4 * np.exp(eta) * (1 if family == "poisson" else rng.gamma(3, 1 / 3, n))
    ys = {
        "gamma": mean,
        "gaussian": eta + rng.normal(size=n),
        "binomial": rng.binomial(6, ndtr(eta)),
    }
    return rows.assign(y=ys.get(family, rng.poisson(mean)))


def fit(rows, terms, family, link=None, **settings):
    response = "cbind(y, n - y)" if family == "binomial" else "y"
    return MixedModel(f"{response} ~ {terms}", family, link=link, **settings).fit(rows)


@pytest.mark.parametrize(("name", "link"), ALL)
def test_each_familys_form_is_its_density_with_true_derivatives(name, link):
    family = FAMILIES[name][link or next(iter(FAMILIES[name]))](dispersion=0.4)
    y, eta, trials, h = np.array([1.0, 2, 5]), np.array([-2, 0.3, 1.5]), np.full(3, 6.0), 1e-5
    linear, scale, constant, observed = family.form(
        y, trials if name == "binomial" else None, np.ones(3)
    )
    expected = log_density(MixedModel("", name, link=link), y, trials, eta, 0.4)
    assert_allclose(linear * eta - scale * family.cumulant(eta, observed)[0] + constant, expected)
    up, here, down = (np.array(family.cumulant(eta + s, observed, 4)) for s in (h, 0, -h))
    assert_allclose((up - down)[:4] / (2 * h), here[1:], atol=1e-7)
    law = family.distribution(eta, 1)
    assert_allclose(law.mean(), family.mean(eta))
    assert_allclose(family.slope(eta) ** 2 / law.var(), family.information(eta))


@pytest.mark.parametrize(("family", "link"), NEW)
@pytest.mark.parametrize("terms", ["(1 | g)", "(x | g)", "(1 | g/k)", "(1 | g) + (1 | h)"])
def test_new_families_reach_the_maximum_of_the_likelihood(family, link, terms):
    model = fit(rows := draw(family), f"x + {terms}", family, link)

    def at(shift=0, scale=1, dispersion=1):
        covariances = {name: scale * own for name, own in model.random_covariances_.items()}
        coef = model.coef_ + shift * model.standard_errors_
        return exact_log_likelihood(
            model, rows, coef, covariances, dispersion * model.dispersion_, 500
        )

    assert model.converged_
    assert model.log_likelihood_ == pytest.approx(peak := at(), abs=0.1)
    moves = [{"shift": np.array(s)} for s in ([0.2, 0], [-0.2, 0], [0, 0.2], [0, -0.2])]
    moves += [{key: ratio} for key in ("scale", "dispersion") for ratio in (0.93, 1.07)]
    assert max(at(**move) for move in moves) <= peak


@pytest.mark.parametrize(("family", "link"), ALL)
def test_without_random_effects_it_is_a_generalised_linear_model(family, link):
    model = fit(rows := draw(family), "x", family, link, reml=False, overdispersion=False)

    def loss(at):
        return -log_density(model, rows.y, 6, at[0] + at[1] * rows.x, np.exp(at[2])).sum()

    best = minimize(loss, np.zeros(3), method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-9})
    assert model.log_likelihood_ == pytest.approx(-best.fun, abs=1e-5)
    assert_allclose(model.coef_, best.x[:2], atol=1e-4)
    count = 2 + (family in ("gamma", "negative_binomial"))
    assert model.bic_ == pytest.approx(2 * best.fun + count * np.log(240))
    assert "mixed" not in model.summary()


def test_without_random_effects_a_gaussian_model_is_least_squares():
    model, line = fit(rows := draw("gaussian"), "x", "gaussian"), stats.linregress(rows.x, rows.y)
    expected = [line.slope, line.stderr, 238, line.pvalue]
    assert_allclose(
        model.intervals().loc["x", ["estimate", "standard_error", "df", "pvalue"]], expected
    )
    assert model.r2_marginal_ == pytest.approx(line.rvalue**2, rel=0.01)
    assert model.predict(rows[:2]) == pytest.approx(line.intercept + line.slope * rows.x[:2])
    with pytest.raises(ValueError, match="no random effect to draw"):
        model.plot_group_effects()


def test_counts_that_are_not_overdispersed_give_poissons_fit():
    rows = draw("poisson").assign(y=np.random.default_rng(0).binomial(8, 0.5, 240))
    model, plain = (fit(rows, "x + (1 | g)", family) for family in ("negative_binomial", "poisson"))
    assert model.converged_
    assert model.dispersion_ < 1e-4
    assert model.log_likelihood_ == pytest.approx(plain.log_likelihood_, abs=1e-3)
    assert not plain.overdispersed_


@pytest.mark.parametrize(("family", "link"), ALL)
@pytest.mark.parametrize("terms", ["x", "x + (1 | g)", "x + (1 | g) + (1 | h)"])
def test_a_weight_counts_a_row_that_many_times(family, link, terms):
    rows = draw(family)
    weighted = fit(rows, terms, family, link, weights="w")
    repeated = fit(rows.loc[rows.index.repeat(rows.w)], terms, family, link)
    assert weighted.log_likelihood_ == pytest.approx(repeated.log_likelihood_, abs=0.05)
    assert weighted.bic_ == pytest.approx(repeated.bic_, abs=0.1)
    assert weighted.overdispersed_ == repeated.overdispersed_
    for key in "estimate", "standard_error":
        assert_allclose(weighted.intervals()[key], repeated.intervals()[key], 0.01, 1e-3)


def test_shares_with_their_sizes_are_successes_and_failures():
    rows = draw("binomial").assign(share=lambda rows: (rows.y / 6).round(3))
    rows.loc[0, ["y", "n", "share"]] = 0, 0, np.nan
    shares = MixedModel("share ~ x + (1 | g)", "binomial", weights="n").fit(rows)
    counts = fit(rows[1:], "x + (1 | g)", "binomial")
    assert_allclose(shares.intervals(), counts.intervals())
    assert shares.log_likelihood_ == pytest.approx(counts.log_likelihood_)
    assert shares.simulate(rows[1:], random_state=0) * 6 == pytest.approx(
        counts.simulate(rows[1:], random_state=0)
    )


def test_gaussian_weights_are_relative_and_may_be_an_expression():
    rows = draw("gaussian").assign(
        se=lambda rows: 1 + rows.w, precision=lambda rows: 1e6 / rows.se**2
    )
    one, other = (
        fit(rows, "x + (x | g)", "gaussian", weights=w) for w in ("1 / se^2", "precision")
    )
    assert_allclose(one.intervals(), other.intervals(), rtol=1e-4)
    assert one.log_likelihood_ == pytest.approx(other.log_likelihood_)
    assert one.r2_conditional_ == pytest.approx(other.r2_conditional_, rel=1e-4)


@pytest.mark.parametrize(
    ("formula", "family", "settings", "complaint"),
    [
        ("y", "poisson", {"weights": "x"}, r"weight 'x' is -.* at row \d+ .* must be 0 or more"),
        ("y", "poisson", {"weights": "n / 1440"}, "add up to 1 rows, too few"),
        ("y", "gaussian", {"weights": "0 * w"}, "is 0 in every row"),
        ("y", "gaussian", {"weights": "W"}, "No column is named 'W'.* Did you mean 'w'"),
        ("y", "gaussian", {"weights": np.ones(240)}, "takes a column's name"),
        ("y", "gamma", {}, r"'y' is 0.0 at row \d+ .* above 0"),
        ("y", "poisson", {"link": "probit"}, "takes the link 'log', not 'probit'"),
        ("y / 6", "binomial", {}, "shares and their sizes in weights="),
        ("y", "binomial", {"weights": "n"}, "a share from 0 to 1"),
        ("y / 6", "binomial", {"weights": "n + 1"}, "a whole number of successes"),
        ("y / 6", "binomial", {"weights": "n / 4"}, "a whole number of trials"),
    ],
)
def test_bad_weights_and_responses_are_named(formula, family, settings, complaint):
    with pytest.raises(ValueError, match=complaint):
        MixedModel(f"{formula} ~ x + (1 | g)", family, **settings).fit(draw("binomial"))


def test_errors_count_rows_whose_weight_is_zero():
    rows = draw("poisson").assign(w=np.arange(240) >= 100)
    rows.loc[150, "x"] = np.nan
    with pytest.raises(ValueError, match="at row 150"):
        fit(rows, "x + (1 | g)", "poisson", weights="w")


@pytest.mark.parametrize("family", [FAMILIES["poisson"]["log"], *FAMILIES["binomial"].values()])
def test_the_link_of_a_mean_gives_that_mean(family):
    eta, variance = np.array([-6, -1, 0, 0.5, 4]), np.array([0.2, 3, 1, 0, 2])
    link = family().link_of_mean(eta, variance)
    assert_allclose(family().mean(link), family().mean(eta, variance), rtol=1e-6)
