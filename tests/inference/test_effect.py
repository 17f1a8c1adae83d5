import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import f_oneway
from sklearn.linear_model import LinearRegression

from lowfold import GlobalFrechetRegression, LocalFrechetRegression, effect_test, spaces
from lowfold.frechet.forest import FrechetForest
from lowfold.inference.effects.flips import SignFlips
from lowfold.inference.effects.variances import covariance, decorrelator
from lowfold.inference.resampling import Units, monte_carlo_pvalue, resample
from lowfold.plot import png_bytes

GLOBAL, LOCAL = GlobalFrechetRegression(), LocalFrechetRegression()
both_models = pytest.mark.parametrize("model", [GLOBAL, LOCAL], ids=["global", "local"])


def correlated(rng, n=80):
    return rng.normal(size=(n, 3)) + rng.normal(size=(n, 1))


def residual_squares(X, y):
    return np.sum((y - LinearRegression().fit(X, y).predict(X)) ** 2)


def laplacians(edges):
    edges = np.tril(edges, -1)
    edges = edges + edges.mT
    return np.eye(edges.shape[1]) * edges.sum(axis=2, keepdims=True) - edges


@pytest.mark.parametrize("n", [40, 900])
def test_statistic_is_the_partial_r2(rng, n):
    X = correlated(rng, n)
    y = X[:, :2] + rng.normal(size=(n, 2))
    assert_allclose(
        effect_test(GLOBAL, X, y).statistic, GlobalFrechetRegression().fit(X, y).score(X, y)
    )
    expected = 1 - residual_squares(X, y) / residual_squares(X[:, 1:], y)
    assert_allclose(effect_test(GLOBAL, X, y, 0).statistic, expected)


@pytest.mark.parametrize("n", [30, 600])
def test_flips_match_their_definition(rng, n):
    basis, table = np.linalg.qr(rng.normal(size=(n, 5)))[0], rng.normal(size=(n, 4))
    given, tested = basis[:, :3], basis[:, 3:]
    units = Units.of(np.arange(n) // 2, table)
    flips = SignFlips.draw(units, given, tested, table, 5, 0)
    flipped = flips.signs[:, flips.blocks.codes, None] * tested
    left = flipped - given @ (given.T @ flipped)
    expected = np.sum(left * (covariance(units, given, table)(np.eye(n)) @ left), axis=(1, 2))
    gains = expected[0] / expected
    squares = np.sum((flipped.mT @ table) ** 2, axis=1) * gains[:, None]
    assert_allclose(flips.squares(table), squares.sum(axis=1))
    squares /= np.sum(flips.blocks.totals(tested[:, :, None] * table[:, None]) ** 2, axis=(0, 1))
    observed, largest = flips.column_squares(table)
    assert_allclose(observed, squares[0])
    assert_allclose(largest, squares.max(axis=1))


def test_variances_allow_for_terms_that_absorb_half_of_the_groups(rng):
    units = Units(np.repeat(np.arange(20), rng.integers(2, 7, 20)), 20)
    n, members = len(units.codes), np.eye(20)[units.codes]
    basis = np.linalg.qr(members @ rng.normal(size=(20, 10)) + 0.1 * rng.normal(size=(n, 10)))[0]
    errors = 2 * members @ rng.normal(size=(20, 4000)) + rng.normal(size=(n, 4000))
    residuals, truth = errors - basis @ (basis.T @ errors), np.eye(n) + 4 * members @ members.T
    root = decorrelator(units, basis, residuals)(np.eye(n))
    assert_allclose(root @ truth @ root, np.eye(n), atol=0.02)
    found = covariance(units, basis, residuals)(np.eye(n)) / 4000
    assert np.linalg.norm(found - truth) < 0.2 * np.linalg.norm(truth)


@pytest.mark.parametrize(("width", "spread"), [(60, 5), (2, 15)])
def test_a_noisy_row_of_high_leverage_is_no_effect(rng, width, spread):
    pvalues = []
    for _ in range(60):
        X, y = rng.normal(size=(60, 2)), rng.normal(size=(60, width))
        X[0], y[0] = (30, 10), spread * y[0]
        pvalues.append(effect_test(GLOBAL, X, y, 0, n_resamples=99).pvalue)
    assert np.mean(np.array(pvalues) <= 0.05) < 0.15


def test_a_text_column_is_all_its_indicators(rng):
    labels = np.repeat(list("abc"), 60)
    y = rng.normal(size=180) + 0.3 * (labels == "c")
    X = pd.DataFrame({"site": labels, "constant": 1.0})
    result = effect_test(GLOBAL, X, y, "site", n_resamples=9999)
    classical = f_oneway(*y.reshape(3, 60))
    assert_allclose(result.statistic / (1 - result.statistic) * 177 / 2, classical.statistic)
    assert result.pvalue == pytest.approx(classical.pvalue, abs=0.02)


@both_models
@pytest.mark.parametrize("grouped", [False, True])
def test_order_units_and_threads_change_nothing(rng, model, grouped):
    X, y = correlated(rng), rng.normal(size=(80, 2))
    groups, order = np.arange(80) // 3, rng.permutation(80)
    X.flags.writeable = y.flags.writeable = False
    first = effect_test(model, X, y, 0, groups if grouped else None)
    moved = X[order, ::-1] * [1e-8, 1, 1e8] + [0, 1e8, 0]
    second = effect_test(
        model, moved, y[order] + 1e8, 2, -groups[order] if grouped else None, n_jobs=2
    )
    assert_allclose(second.resampled, first.resampled, rtol=1e-4)
    assert second.pvalue == first.pvalue


def test_resamples_do_not_depend_on_the_workers():
    draw = Units(np.arange(9), 9).signs
    with parallel_config("threading"):
        assert_array_equal(resample(draw, 300, 0, 2), resample(draw, 300, 0, None))
    assert monte_carlo_pvalue(949.5, np.arange(999)) == 0.05


@both_models
def test_level_with_unequal_spreads_and_repeated_visits(rng, model):
    groups, pvalues = np.repeat(np.arange(40), np.arange(40) % 4 + 1), []
    for _ in range(200):
        X = correlated(rng, 40)[groups]
        noise = rng.normal(size=(40, 2))[groups] + 0.5 * rng.normal(size=(100, 2))
        y = X[:, 1:] + noise * np.abs(X[:, :1])
        pvalues.append(effect_test(model, X, y, 0, groups, n_resamples=99).pvalue)
    # Three binomial standard errors.
    assert np.mean(np.array(pvalues) <= 0.1) == pytest.approx(0.1, abs=0.064)


@pytest.mark.parametrize("effect", [lambda X: np.cos(2 * X[:, 0]), lambda X: X[:, 0] * X[:, 1]])
@pytest.mark.rate(0.9)
def test_local_test_finds_what_a_linear_one_cannot(rng, effect):
    X = rng.normal(size=(100, 2))
    X = np.vstack([X, -X])
    y = effect(X) + rng.normal(size=200)
    assert effect_test(LOCAL, X, y, 0).pvalue <= 0.002
    assert effect_test(GLOBAL, X, y, 0).pvalue > 0.05


@pytest.mark.rate(0.9)
def test_a_forest_is_tested_for_curves_too(rng):
    X = correlated(rng, 200)
    y = 2.0 * (np.abs(X[:, 0]) > 1) + rng.normal(size=200)
    assert effect_test(FrechetForest(), X, y, 0).pvalue == 0.001
    assert effect_test(FrechetForest(), X, y, [1, 2]).pvalue > 0.01


@pytest.mark.rate(0.9)
def test_local_test_allows_for_a_curve_in_the_others(rng):
    z = rng.normal(size=300)
    X, y = np.column_stack([z**2 + rng.normal(size=300), z]), np.abs(z) + 0.3 * rng.normal(size=300)
    assert effect_test(GLOBAL, X, y, 0).pvalue == 0.001
    assert effect_test(LOCAL, X, y, 0).pvalue > 0.05


@both_models
def test_distances_alone_give_the_global_test(rng, model):
    X, y = correlated(rng, 40), rng.normal(size=(40, 3))
    custom = type(model)(spaces.CustomMetric(lambda a, b: np.linalg.norm(a - b)))
    assert_allclose(effect_test(custom, X, y).resampled, effect_test(model, X, y).resampled)
    assert effect_test(custom, X, 0 * y).pvalue == 1
    with pytest.raises(ValueError, match="partial test needs a space with an embedding or a log"):
        effect_test(custom, X, y, 0)


@pytest.mark.parametrize(
    "name", ["Sphere", "Grassmann", "KendallShape", "AffineInvariant", "BuresWasserstein"]
)
def test_curved_spaces(rng, name):
    X = correlated(rng)
    points = np.eye(4, 2) + 0.05 * (rng.normal(size=(80, 4, 2)) + X[:, :1, None] * np.eye(4, 2, -1))
    y = {
        "Sphere": points[:, :, 0] / np.linalg.norm(points[:, :, 0], axis=1, keepdims=True),
        "Grassmann": np.linalg.qr(points)[0],
        "KendallShape": points,
    }.get(name, points.mT @ points)
    model, order = GlobalFrechetRegression(getattr(spaces, name)()), rng.permutation(80)
    assert effect_test(model, X, y, 0).pvalue == 0.001
    idle = effect_test(model, X, y, 1)
    assert idle.pvalue > 0.01
    assert_allclose(effect_test(model, X[order], y[order], 1).resampled, idle.resampled, rtol=1e-5)


def test_entries_find_the_edge_and_its_slope(rng):
    X = pd.DataFrame(correlated(rng, 150), columns=["$x_{$", "b", "c"])
    edges = rng.uniform(10, 12, size=(150, 6, 6))
    edges[:, 3, 1] += X["$x_{$"]
    edges[:, 5, 4] = 0.1
    model = GlobalFrechetRegression(spaces.GraphLaplacian())
    result = effect_test(model, X, laplacians(edges), "$x_{$")
    entries = result.entries.set_index(["row", "column"])
    assert set(entries.query("adjusted_pvalue <= 0.05").index) == {(1, 1), (3, 1), (3, 3)}
    assert_allclose(
        entries.loc[(3, 1), "slope[$x_{$]"], LinearRegression().fit(X, edges[:, 3, 1]).coef_[0]
    )
    assert entries.loc[(5, 4), "adjusted_pvalue"] == 1
    assert "3 of 21 entries" in repr(result)
    assert result.to_frame().loc["$x_{$", "pvalue"] == result.pvalue
    assert png_bytes(result.plot()).startswith(b"\x89PNG")


def test_nothing_left_to_explain(rng):
    X = correlated(rng)
    assert effect_test(GLOBAL, X, np.full(80, 0.1)).pvalue == 1
    assert effect_test(GLOBAL, X, X[:, 1:] / 3, 0).pvalue == 1


def test_copies_of_rows_in_one_group_add_no_evidence(rng):
    X, y = correlated(rng), rng.normal(size=80)
    copied = effect_test(GLOBAL, X.repeat(3, axis=0), y.repeat(3), 0, np.arange(240) // 3)
    assert_allclose(copied.statistic, effect_test(GLOBAL, X, y, 0).statistic)
    assert copied.pvalue == pytest.approx(effect_test(GLOBAL, X, y, 0).pvalue, abs=0.07)


@both_models
def test_bad_input(rng, model):
    X, y = pd.DataFrame(correlated(rng), columns=["age", "b", "c"]), rng.normal(size=80)
    for arguments, complaint in [
        ((X, y, "agee"), "Did you mean 'age'"),
        ((X, y, []), "nothing to test"),
        ((X.assign(twin=2 * X["age"]), y, "age"), "determined by the other"),
        ((X.assign(one=1.0), y, "one"), "constant"),
        ((rng.normal(size=(80, 100)), y), "fit all 80 rows exactly"),
        ((X, y, None, np.zeros(80)), "one group"),
        ((X, y[1:]), "inconsistent"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            effect_test(model, *arguments)
    with pytest.raises(TypeError, match="Fréchet regression"):
        effect_test(LinearRegression(), X, y)


@pytest.mark.parametrize("name", ["LogCholesky", "Cholesky"])
def test_entries_do_not_depend_on_the_variables_units(rng, name):
    X, signals = rng.normal(size=(60, 1)), rng.normal(size=(60, 3, 20))
    signals[:, 2] += 0.3 * X * signals[:, 1]
    y, units = signals @ signals.mT, np.array([1e-5, 1e-13, 1e-14])
    pair = [y, y * np.outer(units, units)]
    model = GlobalFrechetRegression(getattr(spaces, name)())
    plain, tiny = (effect_test(model, X, each, groups=np.arange(60) // 2).entries for each in pair)
    assert_allclose(tiny["statistic"], plain["statistic"], rtol=1e-6)
    assert_array_equal(tiny["adjusted_pvalue"], plain["adjusted_pvalue"])
    assert tiny.set_index(["row", "column"]).loc[(2, 1), "adjusted_pvalue"] <= 0.01


def test_entries_of_real_covariances_in_any_units(shared):
    data = np.load(shared("data/erp_covariances.npz"))
    X, model = pd.DataFrame({"label": data["label"]}), GlobalFrechetRegression(spaces.LogCholesky())
    raw, scaled = (effect_test(model, X, data["covariances"] * k).entries for k in (1, 1e26))
    assert_array_equal(raw["adjusted_pvalue"], scaled["adjusted_pvalue"])
    assert (raw["adjusted_pvalue"] <= 0.05).sum() > 40
