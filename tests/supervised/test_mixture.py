import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import trapezoid
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from lowfold import BayesianMixtureOfInverses, plot
from lowfold.datasets import make_swiss_roll
from lowfold.spaces import Grassmann
from lowfold.supervised.mixture.markers import marked_split

TRUTH = np.eye(10, 2).sum(axis=1, keepdims=True) / np.sqrt(2)


def quick(d, **settings):
    return BayesianMixtureOfInverses(d, n_chains=2, n_draws=60, max_r_hat=None, **settings)


def accuracy(model, truth):
    return Grassmann().accuracy(model.components_.T, truth)


def link(X, rng):
    u = X @ TRUTH[:, 0]
    return u + np.sin(u) + 0.3 * rng.normal(size=len(X))


def xor_clusters(rng, n=200):
    corners, X = rng.choice([-1, 1], (n, 2)), rng.normal(size=(n, 10))
    X[:, :2] = corners + 0.4 * X[:, :2]
    return X, np.where(corners.prod(axis=1) > 0, "same", "other"), corners @ [2, 1]


@pytest.fixture(scope="module")
def roll():
    X, y, truth = make_swiss_roll(200)
    X = pd.DataFrame(X, columns=list("abcdefghij"))
    return X, y, truth, BayesianMixtureOfInverses(3).fit(X, y)


def test_swiss_roll(roll):
    *_, truth, model = roll
    assert accuracy(model, truth) > 0.98
    assert model.structure_found_
    assert model.converged_
    assert (model.n_guarded_, model.is_narrowed_, len(model.outliers_)) == (0, False, 0)
    assert model.distance_to(truth) < model.credible_radius(0.95)


def test_summaries_are_those_of_the_scores_on_the_grassmannian(roll):
    X, _, truth, model = roll
    centred, space = X.to_numpy() - model.mean_, Grassmann()
    scores, draws = model.transform(X), centred @ model.draws_
    assert_allclose(scores.T @ scores / len(X), np.eye(3), atol=1e-10)
    assert space.distance(space.mean(draws), scores) < 1e-7
    assert_allclose(model.variance_, space.variance(draws))
    assert_allclose(model.credible_radius(0.5), np.median(space.distance(draws, scores)))
    assert_allclose(model.distance_to(truth), space.distance(centred @ truth, scores))


def test_intervals_tell_the_columns_that_matter(roll):
    table = roll[-1].variable_intervals(0.95)
    assert np.all((table["lower"] < table["estimate"]) & (table["estimate"] < table["upper"]))
    excluding_zero = (table["lower"] * table["upper"] > 0).groupby("variable").sum()
    assert excluding_zero[["a", "b", "c"]].all()
    # Of 21 intervals at this level, more than three miss less than 2% of the time.
    assert excluding_zero.drop(["a", "b", "c"]).sum() <= 3


def test_the_density_integrates_to_one_and_to_the_prediction(roll):
    X, y, _, model = roll
    grid = np.linspace(-4, 5, 1500)
    densities = model.predict_density(X[:4], grid[None])
    assert_allclose(trapezoid(densities, grid), 1, atol=0.01)
    assert_allclose(trapezoid(densities * grid, grid), model.predict(X[:4]), atol=0.03)
    assert_allclose(model.predict_density(X[:4], grid[[700] * 4]), densities[:, 700])
    assert np.mean((model.predict(X) - y) ** 2) < 0.25 * y.var()
    assert not hasattr(model, "predict_proba")


def test_the_parameters_of_a_known_inverse_regression(rng):
    noise = np.array([[1, 0.5, 0], [0.5, 2, 0.3], [0, 0.3, 1]])
    y, shift = np.arange(3000) % 2, np.array([4.0, 2, -2])
    X = 7 + np.outer(y - 0.5, shift) + rng.multivariate_normal(np.zeros(3), noise, 3000)
    model = quick(1).fit(X, y)
    assert_allclose(model.mean_, 7, atol=0.1)
    assert_allclose(model.noise_covariance(), noise, atol=0.1)
    assert_allclose(model.noise_covariance([2, 0]), model.noise_covariance()[::-2, ::-2])
    recovered = np.linalg.solve(model.noise_covariance(), model.inverse_loadings_)
    assert accuracy(model, recovered) > 0.999
    assert accuracy(model, np.linalg.solve(noise, shift)[:, None]) > 0.995


def test_xor_clusters_their_dimension_and_their_subgroups(rng):
    X, y, corners = xor_clusters(rng)
    model = quick("auto").fit(X, y)
    assert model.n_components_ == 2
    assert accuracy(model, np.eye(10, 2)) > 0.98
    assert adjusted_rand_score(corners, model.clusters_) > 0.9
    fresh, labels, _ = xor_clusters(rng)
    assert np.mean(model.predict(fresh) == labels) > 0.95
    assert_allclose(model.predict_proba(fresh).sum(axis=1), 1)


@pytest.mark.parametrize(
    "fault", ["binary", "rare", "uncommon", "bimodal", "skewed", "curved", "outliers", "cauchy"]
)
def test_irrelevant_non_gaussian_directions_do_not_draw_the_posterior(fault, rng):
    X, signs = rng.normal(size=(200, 10)), rng.choice([-1, 1], 200)
    y = link(X, rng) + (fault == "cauchy") * 0.3 * rng.standard_cauchy(200)
    columns = {
        "binary": signs,
        "rare": np.arange(200) < 3,
        "uncommon": np.arange(200) < 14,
        "bimodal": 3 * signs + X[:, 9] / 2,
        "curved": X[:, 0] ** 2 + 0.3 * X[:, 9],
    }
    X[:, 9] = columns.get(fault, X[:, 9])
    if fault == "skewed":
        X[:, 2:] = np.exp(X[:, 2:])
    if fault == "outliers":
        X[:3] += 30 * rng.normal(size=(3, 10))
    model = quick(1).fit(X, y)
    assert accuracy(model, TRUTH) > 0.95
    if fault == "outliers":
        assert_array_equal(model.outliers_, [0, 1, 2])


def test_irrelevant_subgroups_stay_among_the_structure_components(rng):
    X = rng.normal(size=(200, 10))
    X[:, 9] = 3 * rng.choice([-1, 1], 200) + X[:, 9] / 2
    model = quick(1).fit(X, link(X, rng) > 0)
    assert accuracy(model, TRUTH) > 0.95
    assert_allclose(model.structure_components_[:1], model.components_)
    assert abs(np.corrcoef(X @ model.structure_components_[1], X[:, 9])[0, 1]) > 0.95


def test_a_shuffled_response_finds_nothing(rng):
    X, y, truth = make_swiss_roll(200)
    model = quick(3).fit(X, rng.permutation(y))
    assert not model.structure_found_
    assert accuracy(model, truth) < 0.5


@pytest.mark.parametrize("p", [34, 100])
def test_many_columns_in_any_units_keep_the_signal(p):
    X, y, truth = make_swiss_roll(100, p)
    units = np.logspace(-4, 4, p)
    model = BayesianMixtureOfInverses(3, n_structure_components=3).fit(X * units, y)
    assert model.is_narrowed_
    assert model.structure_found_
    assert Grassmann().accuracy((model.components_ * units).T, truth) > 0.9


def test_narrowing_does_not_invent_structure(rng):
    assert not quick(1).fit(rng.normal(size=(40, 500)), np.arange(40) % 2).structure_found_


def test_a_marked_subgroup_of_wide_data(rng):
    kinds, X = np.repeat([0, 1, 2], [20, 10, 15]), rng.normal(size=(45, 1000))
    X[kinds == 2, :60] += 2
    X[kinds == 1, 60:90] += 3
    model = quick(1).fit(X, kinds == 2)
    assert adjusted_rand_score(kinds, model.clusters_) > 0.9


def test_correlated_columns_mark_no_subgroup(rng):
    tables = rng.normal(size=(10, 40, 300)) + np.repeat(rng.normal(size=(10, 40, 10)), 30, axis=2)
    found = [marked_split(X, np.zeros(40, int), rng) is not None for X in tables]
    assert sum(found) <= 1


@pytest.mark.parametrize(("p", "power"), [(10, 2), (60, 1)])
def test_gaussian_rows_form_one_cluster(p, power, rng):
    X = rng.normal(size=(200, p))
    y = (X @ rng.normal(size=p) / np.sqrt(p)) ** power + 0.3 * rng.normal(size=200)
    assert not quick(1).fit(X, y).clusters_.any()


def test_a_dense_signal_is_found_though_the_narrowed_fit_is_overconfident(rng):
    X = rng.normal(size=(100, 100))
    assert quick(1).fit(X, X.sum(axis=1) + 3 * rng.normal(size=100)).structure_found_


def test_golub_shows_b_and_t_cells(shared):
    data = np.load(shared("data/golub.npz"))
    X, kinds = data["X_train"], data["y_train"]
    model = quick(1).fit(X, kinds == "AML")
    view = (X - model.mean_) @ model.structure_components_.T
    distances = np.linalg.norm(view[:, None] - view, axis=2) + 1e9 * np.eye(len(X))
    assert np.mean(kinds[distances.argmin(axis=1)] == kinds) > 0.9
    assert adjusted_rand_score(kinds, model.clusters_) > 0.8


def test_a_constant_response_is_predicted_as_it_is(rng):
    X = rng.normal(size=(15, 3))
    model = quick(1).fit(X, np.full(15, 1.5))
    assert not model.structure_found_
    assert_allclose(model.predict(X), 1.5)


def test_the_dimension_of_many_rows_comes_from_few_starts(rng, monkeypatch):
    monkeypatch.setattr("lowfold.supervised.mixture.selection._STEADY_ROWS", 100)
    X = rng.normal(size=(150, 3))
    assert quick("auto").fit(X, X[:, 0] * X[:, 1] + 0.2 * rng.normal(size=150)).n_components_ == 2


def test_threaded_chains_give_the_same_draws(rng):
    X = rng.normal(size=(1000, 10))
    y = link(X, rng)
    one, three = (quick(1, n_jobs=n_jobs).set_params(n_draws=8).fit(X, y) for n_jobs in (1, 3))
    assert_array_equal(one.draws_, three.draws_)


def test_chains_that_disagree_warn(rng):
    X = rng.choice([-1.0, 1.0], (200, 10))
    y = link(X, rng)
    with pytest.warns(ConvergenceWarning, match="R-hat is .* raise n_draws"):
        model = BayesianMixtureOfInverses(1, n_draws=20).fit(X, y)
    assert not model.converged_


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("r_hat", "worth", "multiple"), [(1.0, 32, 1), (1.0, 31, 4), (1.2, 32, 31), (2.0, 32, 7)]
)
def test_chains_run_on_only_while_that_may_help(roll, monkeypatch, r_hat, worth, multiple):
    monkeypatch.setattr("lowfold.supervised.mixture.posterior.r_hat", lambda _: r_hat)
    monkeypatch.setattr(
        "lowfold.supervised.mixture.posterior.effective_sample_size", lambda _: worth
    )
    model = BayesianMixtureOfInverses(3, n_draws=20).fit(*roll[:2])
    assert model.n_iter_ == 10 + 60 * multiple
    assert model.distances_.shape == (4, 20)
    assert model.score(*roll[:2]) > 0.5


@pytest.mark.filterwarnings("ignore::FutureWarning:arviz", "ignore::DeprecationWarning")
def test_export_to_arviz(roll):
    pytest.importorskip("arviz")
    model = roll[-1]
    posterior = model.to_arviz().posterior
    assert_array_equal(posterior["basis"].sel(feature="b")[1, 0], model.draws_[250, 1])
    assert_array_equal(posterior["distance"], model.distances_)


def test_export_without_arviz(roll, monkeypatch):
    monkeypatch.setitem(sys.modules, "arviz", None)
    with pytest.raises(ImportError, match=r"lowfold\[arviz\]"):
        roll[-1].to_arviz()


def test_figures(roll):
    model = roll[-1]
    traces, _ = plot.chain_distances(model.distances_).axes
    assert_array_equal(traces.lines[2].get_ydata(), model.distances_[2])
    table = model.variable_intervals().rename(index={"a": "$x_{$"})
    figure = plot.coefficient_intervals(table)
    assert len(figure.axes) == 3
    assert plot.png_bytes(figure).startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y, model: model.credible_radius(95), "between 0 and 1"),
        (lambda X, y, model: model.distance_to(model.components_), r"needs \(10, 3\)"),
        (lambda X, y, model: model.predict_density(X, y[1:]), "200 rows but y has 199"),
        (lambda X, y, model: quick(11).fit(X, y), "at most 10"),
        (lambda X, y, model: quick(1).fit(X, np.c_[y, -y]), "y has 2 columns"),
        (lambda X, y, model: quick(1).set_params(n_draws=2).fit(X, y), "at least 4"),
        (lambda X, y, model: quick(1).set_params(n_draws=10**12).fit(X, y), "draws would .* GB"),
        (lambda X, y, model: quick(1).set_params(max_r_hat=0.05).fit(X, y), "above 1"),
    ],
)
def test_bad_requests(roll, call, message):
    X, y, _, model = roll
    with pytest.raises(ValueError, match=message):
        call(X, y, model)


def test_the_radius_and_the_intervals_allow_for_the_narrowing(rng):
    X, truth = rng.normal(size=(100, 100)), rng.normal(size=100) / 10
    model = quick(1).fit(X, X @ truth + 0.3 * rng.normal(size=100))
    assert model.is_narrowed_
    assert model.distances_.max() < model.distance_to(truth) < model.credible_radius() < 1
    intervals, score = model.variable_intervals(), X @ truth
    coefficients = truth * X.std(axis=0) / score.std() * np.sign(score @ model.transform(X))
    assert np.mean((intervals["lower"] < coefficients) & (coefficients < intervals["upper"])) > 0.88
    assert np.all(intervals["upper"] - intervals["lower"] < 0.4)


@pytest.mark.parametrize(("effect", "n_left_out"), [(8, 0), (0, 4)])
def test_a_rare_flag_is_kept_if_it_bears_on_y(rng, effect, n_left_out):
    X = rng.normal(size=(200, 6))
    X[:, 2] = np.arange(200) < 4
    model = quick(1).fit(X, X[:, 0] + effect * X[:, 2] + 0.3 * rng.normal(size=200))
    assert len(model.outliers_) == n_left_out
    unflagged = X[:4] * (np.arange(6) != 2)
    assert np.mean(model.predict(X[:4]) - model.predict(unflagged)) >= effect / 2 - 0.1
