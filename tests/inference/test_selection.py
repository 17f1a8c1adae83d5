import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

from lowfold import GlobalFrechetRegression, LocalFrechetRegression, spaces
from lowfold.inference import select_variables, stability_selection
from lowfold.plot import png_bytes

MODEL = GlobalFrechetRegression()
RNG = np.random.default_rng(4)
X = RNG.normal(size=(120, 8)) + 0.7 * RNG.normal(size=(120, 1))
Y = np.column_stack([X[:, 1] - X[:, 4], X[:, 6]]) + 0.5 * RNG.normal(size=(120, 2))
TRUE = ["x1", "x4", "x6"]


def path(X, y, budgets, model=MODEL):
    return select_variables(model, X, y, budgets=budgets, cv=None).path.to_numpy()


def test_the_reference(reference):
    recorded = reference("frechet_friso")
    given, model = recorded["input"], GlobalFrechetRegression(spaces.Wasserstein())
    found = path(given["X"], given["Y"], given["tau"], model)
    assert_allclose(found.T, recorded["cases"]["tight"]["outputs"]["lambda"], atol=1e-5)


def test_uncorrelated_columns_have_a_closed_form(rng):
    """The error is Σ c² / (1 + λ)², so 1 + λ is proportional to the cube root of c²."""
    Z = np.linalg.qr(X[:, :4] - X[:, :4].mean(axis=0))[0]
    assert_allclose(path(Z, Z @ [27, 8, 0.5, 1], 11), [[8, 3, 0, 0]], atol=1e-5)


@pytest.mark.parametrize("n", [120, 7])
@pytest.mark.parametrize("budget", [0.3, 4, 60])
def test_a_general_solver_does_no_better(n, budget):
    Z, y = (X[:n] - X[:n].mean(axis=0)) / X[:n].std(axis=0), Y[:n] - Y[:n].mean(axis=0)

    def error(shares):
        return np.log(np.sum(np.linalg.solve(np.eye(n) + Z * shares @ Z.T * budget / n, y) ** 2))

    total = {"type": "eq", "fun": lambda shares: shares.sum() - 1}
    rival = minimize(error, np.full(8, 1 / 8), bounds=[(0, 1)] * 8, constraints=total, tol=1e-13)
    found = path(X[:n], Y[:n], budget)[0]
    assert found.min() >= 0
    assert found.sum() == pytest.approx(budget)
    assert error(found / budget) <= rival.fun + 1e-9


@pytest.mark.parametrize("select", [select_variables, stability_selection])
def test_order_units_and_threads_change_nothing(select, rng):
    options = {"n_pairs": 4} if select is stability_selection else {}
    expected = select(MODEL, X, Y, **options)
    assert expected.selected == TRUE
    order, changed = rng.permutation(120), (X + 1e4) * np.logspace(-8, 8, 8)
    found = select(MODEL, changed[order], Y[order] * 1e-30, n_jobs=2, **options)
    assert_allclose(found.to_frame().astype(float), expected.to_frame().astype(float), atol=1e-4)


def test_constant_and_copied_columns():
    found = path(np.column_stack([X, np.full(120, 0.1), X[:, 6]]), Y, 3)[0]
    assert found[8] == 0
    assert found[6] == pytest.approx(found[9], rel=1e-3)
    assert_allclose(found[:8] + found[9] * np.eye(8)[6], path(X, Y, 3)[0], atol=1e-4)


@pytest.mark.parametrize("select", [select_variables, stability_selection])
def test_nothing_varies(select):
    assert select(MODEL, X, np.full(120, 0.1)).selected == []
    assert select(MODEL, np.ones((120, 2)), Y).selected == []


def test_an_exact_fit_with_effects_far_apart():
    result = select_variables(MODEL, X, X[:, [1, 4, 6]] @ [1, 0.03, 1e-3])
    assert result.selected == TRUE
    assert result.converged


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_factor_is_one_variable_whatever_its_first_level(frame, rng):
    site, other = rng.integers(4, size=120), rng.choice(list("abcdefgh"), 120)
    y, results = Y[:, 1] + 2 * (site == 0), []
    for labels in ("abcd", "zyxw"):
        columns = {"site": np.array(list(labels))[site], "dose": X[:, 6], "other": other}
        results.append(select_variables(MODEL, frame(columns | {"age": X[:, 0]}), y, budgets=[2]))
    assert results[0].selected == ["site", "dose"]
    assert_allclose(results[0].path, results[1].path, atol=1e-5)


@pytest.mark.parametrize(
    "space", [spaces.Sphere(), spaces.LogEuclidean(), spaces.AffineInvariant()]
)
def test_other_spaces(space):
    y = np.column_stack([Y, np.full(120, 5)])
    y /= np.linalg.norm(y, axis=1, keepdims=True)
    if space.point_ndim == 2:
        y = np.exp(y)[:, None] * np.eye(3)
    assert select_variables(GlobalFrechetRegression(space), X, y, cv=5).selected == TRUE


def test_more_columns_than_rows(rng):
    false_selections = []
    for _ in range(5):
        wide = np.hstack([X[:70], rng.normal(size=(70, 400))])
        selected = select_variables(MODEL, wide, Y[:70], cv=5, max_variables=15).selected
        assert set(selected) >= set(TRUE)
        false_selections.append(len(selected) - 3)
    assert np.mean(false_selections) < 1
    assert stability_selection(MODEL, wide, Y[:70], n_variables=8, n_pairs=10).selected == TRUE


def test_repeated_measures_need_their_groups(rng):
    groups = np.arange(160) // 8
    A, y = rng.normal(size=(20, 12))[groups], rng.normal(size=(20, 5))[groups]
    A += 0.01 * rng.normal(size=A.shape)  # exact copies need no groups
    assert len(select_variables(MODEL, A, y, cv=5).selected) > 5
    assert select_variables(MODEL, A, y, cv=5, groups=groups).selected == []
    assert stability_selection(MODEL, A, y, groups=groups, n_pairs=10).selected == []


def test_copied_rows_do_not_vouch_for_each_other(rng):
    A = rng.normal(size=(50, 40))
    y = A[:, 0] + rng.normal(size=50)
    once, thrice = (
        select_variables(MODEL, np.tile(A, (k, 1)), np.tile(y, k), max_variables=10) for k in (1, 3)
    )
    assert "x0" in thrice.selected
    assert len(thrice.selected) <= len(once.selected) + 1
    assert thrice.scores["r2"].max() == pytest.approx(once.scores["r2"].max(), abs=0.1)


def test_one_wild_predictor_value_does_not_empty_the_selection(rng):
    A = rng.normal(size=(200, 6))
    y = A[:, 0] + A[:, 1] + 0.5 * rng.normal(size=200)
    A[0, 0] = 60
    assert "x1" in select_variables(MODEL, A, y).selected


@pytest.mark.rate(0.9)
def test_a_lone_column_is_not_stable_for_want_of_rivals(rng):
    A, noise = rng.normal(size=(2, 100, 1))
    assert stability_selection(MODEL, A, noise, n_pairs=3).selected == []
    assert stability_selection(MODEL, A, A + noise, n_pairs=3).selected == ["x0"]


def test_results_print_tabulate_and_plot():
    frame = pd.DataFrame(X, columns=[f"${name}_{{$" for name in "abcdefgh"])
    for result in (
        select_variables(MODEL, frame, Y),
        stability_selection(MODEL, frame, Y, n_pairs=3),
    ):
        assert "3 of 8 selected" in repr(result)
        assert_array_equal(result.to_frame()["selected"], frame.columns.isin(result.selected))
        assert png_bytes(result.plot()).startswith(b"\x89PNG")
    empty = select_variables(MODEL, X, np.ones(120))
    assert "0 of 8 selected" in repr(empty)
    assert png_bytes(empty.plot()).startswith(b"\x89PNG")
    assert "Raise max_variables" in repr(select_variables(MODEL, X, Y, max_variables=2))


@pytest.mark.parametrize(
    ("select", "options", "message"),
    [
        (select_variables, {"budgets": [-1, 2]}, "budgets must be"),
        (select_variables, {"budgets": [1, np.nan]}, "budgets must be"),
        (select_variables, {"budgets": "auto"}, "budgets must be"),
        (select_variables, {"cv": 1}, "at least 2 folds"),
        (select_variables, {"groups": np.arange(120) % 3}, "at least 6 groups, but got 3"),
        (stability_selection, {"threshold": 0.5}, "above 0.5"),
        (stability_selection, {"n_variables": 9}, "only 8 columns vary"),
    ],
)
def test_bad_settings(select, options, message):
    with pytest.raises(ValueError, match=message):
        select(MODEL, X, Y, **options)


def test_other_models_are_refused():
    with pytest.raises(TypeError, match="GlobalFrechetRegression"):
        select_variables(LocalFrechetRegression(), X, Y)
    with pytest.raises(ValueError, match="an embedding or a log map"):
        select_variables(GlobalFrechetRegression(spaces.CustomMetric(max)), X, Y)
