"""SIR, SAVE, pHd, localized SIR and sectioned SIR."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import eigh, subspace_angles
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from lowfold import (
    PHD,
    SAVE,
    SIR,
    LocalizedSIR,
    PrincipalFittedComponents,
    SectionedSIR,
    SubspaceRegressor,
)
from lowfold.datasets import make_swiss_roll

every_method = pytest.mark.parametrize("method", [SIR, SAVE, PHD, LocalizedSIR, SectionedSIR])


@pytest.fixture
def curved(rng):
    """One direction, the first column, with both a trend and a curve."""
    X = rng.normal(size=(600, 6))
    return X, (X[:, 0] + 0.7) ** 2 + 0.3 * rng.normal(size=600)


@pytest.mark.parametrize(
    ("name", "reducer"),
    [
        ("sir_H8", SIR(7, n_slices=8)),
        ("sir_H11", SIR(8, n_slices=11)),
        ("save_H8", SAVE(8, n_slices=8)),
        ("save_H11", SAVE(8, n_slices=11)),
        ("phdy", PHD(8, residuals=False)),
        ("phdres", PHD(8)),
    ],
)
def test_agreement_with_dr(reference, athletes, name, reducer):
    expected = reference("dr_ais")["cases"][name]["outputs"]
    reducer.fit(*athletes)
    assert_allclose(reducer.eigenvalues_, expected["eigenvalues"], rtol=1e-8, atol=1e-12)
    ours = reducer.components_ / np.linalg.norm(reducer.components_, axis=1, keepdims=True)
    theirs = np.transpose(expected["directions"])[: len(ours)]
    assert_allclose(ours * np.sign(np.vecdot(ours, theirs))[:, None], theirs, atol=1e-8)
    columns = {
        "Stat": "statistic",
        "df": "df",
        "df(Nor)": "df",
        "p.value": "pvalue_normal" if name == "phdy" else "pvalue",
        "p.value(Nor)": "pvalue_normal",
        "p.value(Gen)": "pvalue",
        "Normal theory": "pvalue_normal",
        "General theory": "pvalue",
    }
    for key in expected["tests"].keys() - {"Indep. test"}:
        found = reducer.dimension_tests_[columns[key]][:4]
        assert_allclose(found, expected["tests"][key], rtol=1e-8, atol=1e-12)


def test_sir_on_classes_is_discriminant_analysis(subspace_error):
    X, y = load_wine(return_X_y=True)
    reducer, peer = SIR().fit(X, y), LinearDiscriminantAnalysis().fit(X, y)
    assert (reducer.n_components_, reducer.shrinkage_) == (2, 0)
    assert subspace_error(reducer.components_, peer.scalings_.T) < 1e-12
    assert_allclose(np.cov(reducer.transform(X).T, ddof=0), np.eye(2), atol=1e-10)


def test_shrunken_sir_solves_its_eigenproblem_in_the_span_of_the_rows(rng, subspace_error):
    X, y = rng.normal(size=(30, 50)) * rng.uniform(1, 9, 50), np.arange(30) % 3
    scaled = (X - X.mean(axis=0)) / np.ptp(X, axis=0)
    covariance = scaled.T @ scaled / 30
    means = np.array([scaled[y == label].mean(axis=0) for label in range(3)])
    ridge = 0.2 / 0.8 * np.trace(covariance) / 29
    values, vectors = eigh(means.T @ means / 3, covariance + ridge * np.eye(50))
    reducer = SIR(2, shrinkage=0.2).fit(X, y)
    assert_allclose(reducer.eigenvalues_[:2], values[:-3:-1])
    assert subspace_error(reducer.components_, vectors[:, -2:].T / np.ptp(X, axis=0)) < 1e-12
    assert reducer.dimension_tests_ is None


@pytest.mark.parametrize(
    "reducer",
    [LocalizedSIR(2, n_slices=5, n_neighbors=600), SectionedSIR(2, n_slices=5, n_sections=1)],
)
def test_local_methods_contain_sir(curved, reducer):
    expected = SIR(2, n_slices=5).fit(*curved).components_
    assert_allclose(reducer.fit(*curved).components_, expected, atol=1e-9)


def test_one_section_gives_the_squared_gradient_of_a_gaussian_linear_model(rng):
    X = rng.normal(size=(20_000, 3))
    reducer = SectionedSIR(n_sections=1, n_slices=100).fit(X, 2 * X[:, 0] + rng.normal(size=20_000))
    assert_allclose(reducer.eigenvalues_, [4, 0, 0], atol=0.1)


@every_method
def test_one_direction_is_found(method, curved, subspace_error):
    reducer = method().fit(*curved)
    assert (reducer.n_components_, reducer.structure_found_) == (1, True)
    assert subspace_error(reducer.components_, np.eye(1, 6)) < 0.05


@pytest.mark.parametrize("method", [SAVE, PHD, SectionedSIR])
@pytest.mark.rate(0.9)
def test_exclusive_or(method, rng, subspace_error):
    X = rng.normal(size=(800, 6))
    reducer = method().fit(X, X[:, 0] * X[:, 1] > 0)
    assert reducer.n_components_ == 2
    assert subspace_error(reducer.components_, np.eye(2, 6)) < 0.05


@pytest.mark.parametrize("method", [LocalizedSIR, SectionedSIR])
def test_swiss_roll(method, subspace_error):
    X, y, truth = make_swiss_roll(600)
    reducer = method().fit(X, y)
    assert reducer.n_components_ == 3
    assert subspace_error(reducer.loadings_, truth.T) < 0.1


@every_method
def test_unrelated_responses_are_rarely_called_structure(method, rng):
    found = 0
    for _ in range(6):
        for X, y in [
            (np.exp(rng.normal(size=(150, 4))), rng.standard_cauchy(150)),
            (rng.normal(size=(150, 4)) > 1, np.arange(150) < 8),
            (rng.normal(size=(30, 100)), rng.normal(size=30)),
            (np.tile(rng.normal(size=(60, 4)), (3, 1)), np.tile(rng.normal(size=60), 3)),
        ]:
            reducer = method().fit(X, y)
            found += reducer.structure_found_
            assert reducer.structure_found_ or reducer.n_components_ == 1
    assert found <= 2


@every_method
@pytest.mark.parametrize("shape", [(100, 3), (20, 40)])
def test_constant_response(method, shape, rng):
    X = rng.normal(size=shape)
    reducer = method().fit(X, np.full(len(X), 0.1))
    assert (reducer.n_components_, reducer.structure_found_) == (1, False)
    assert np.isfinite(reducer.transform(X)).all()


@every_method
@pytest.mark.parametrize("kind", ["binary", "tied below", "tied above"])
def test_rows_sorted_within_ties(method, kind, rng):
    X = rng.normal(size=(600, 4))
    edge = np.quantile(X[:, 0], 0.95)
    y = np.maximum(X[:, 0], edge)
    y = {"binary": 1.0 * (X[:, 0] > 0.5), "tied below": y, "tied above": -y}[kind]
    order = np.lexsort([X[:, 3], y])
    reducer = method(1, target="continuous")
    expected = reducer.fit(X, y).loadings_
    assert_allclose(reducer.fit(X[order], y[order]).loadings_, expected, atol=1e-9)
    assert expected[0, 0] > 0.9


@every_method
@pytest.mark.parametrize("column", [0, 4])
def test_a_wild_cell(method, column, curved, subspace_error):
    X, y = curved
    X[3, column] = -999
    assert subspace_error(method(1).fit(X, y).components_, np.eye(1, 6)) < 0.1


@every_method
def test_several_response_columns(method, rng, subspace_error):
    X = rng.normal(size=(1000, 5))
    Y = np.column_stack([(X[:, 0] + 0.7) ** 2, -1e6 * (X[:, 1] + 0.7) ** 2, np.ones(1000)])
    reducer = method().fit(X, Y)
    assert reducer.n_components_ == 2
    assert subspace_error(reducer.components_, np.eye(2, 5)) < 0.05


def test_opposite_curvatures_do_not_cancel(curved):
    X, y = curved
    single = PHD().fit(X, y / y.std()).eigenvalues_
    assert_allclose(PHD().fit(X, np.column_stack([y, -y])).eigenvalues_, np.abs(single))


def test_a_plane_has_no_curvature(rng):
    X = rng.normal(size=(200, 4))
    assert not PHD().fit(X, X @ [1, 2, 3, 4]).structure_found_


@every_method
def test_wide_fits_are_free_of_units_and_order(method, rng):
    X = rng.normal(size=(50, 80)) + 2 * np.outer(rng.normal(size=50), np.arange(80) < 20)
    y, order, units = X[:, :20].mean(axis=1), rng.permutation(50), np.logspace(-8, 8, 80)
    reducer, changed = method(1).fit(X, y), method(1).fit((X * units)[order], y[order])
    assert changed.shrinkage_ == reducer.shrinkage_ > 0
    assert_allclose(changed.transform(X * units), reducer.transform(X), atol=1e-7)


@every_method
def test_very_wide_data(method, rng):
    factor = rng.exponential(size=80)
    X = rng.normal(size=(80, 20_000)) + 2 * np.outer(factor, np.arange(20_000) < 1000)
    tracemalloc.start()
    reducer = method(1).fit(X[:40], factor[:40] ** 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * X[:40].nbytes
    assert np.corrcoef(reducer.transform(X[40:])[:, 0], factor[40:])[0, 1] ** 2 > 0.9


def test_nearly_collinear_columns_get_little_shrinkage(rng):
    X = rng.normal(size=(300, 1)) + 0.01 * rng.normal(size=(300, 20))
    y = X[:, 0] - X[:, 1]
    scores = SIR(1).fit(X[:150], y[:150]).transform(X[150:])
    assert np.corrcoef(scores[:, 0], y[150:])[0, 1] ** 2 > 0.95


def test_golub(shared):
    golub = np.load(shared("data/golub.npz"))
    X, y = (np.concatenate([golub[f"{name}_train"], golub[f"{name}_test"]]) for name in "Xy")
    reducer = SIR().fit(X, y)
    assert (reducer.n_components_, reducer.structure_found_) == (2, True)
    assert cross_val_score(make_pipeline(SIR(), KNeighborsClassifier(3)), X, y).mean() > 0.85


@pytest.mark.rate(0.9)
def test_localized_sir_keeps_the_clusters_of_a_class_apart(rng, subspace_error):
    corners = rng.choice([-2, 2], size=(200, 2))
    X = rng.normal(size=(200, 8)) / 2 + corners @ np.eye(2, 8)
    y = corners.prod(axis=1) > 0
    reducer = LocalizedSIR().fit(X, y)
    assert reducer.n_components_ == 2
    assert subspace_error(reducer.loadings_, np.eye(2, 8)) < 0.1
    assert not SIR().fit(X, y).structure_found_


def test_large_samples_are_fitted_from_their_moments_alone(rng, subspace_error):
    X = rng.normal(size=(100_001, 3))
    Y = X[:, :2] + rng.normal(size=(100_001, 2))
    for y, d in [(Y[:, 0], 1), (Y, 2)]:
        reducer = SIR().fit(X + 1e8, y)
        assert reducer.n_components_ == d
        assert subspace_error(reducer.components_, np.eye(d, 3)) < 1e-3


@pytest.mark.parametrize("method", [SIR, PrincipalFittedComponents])
@pytest.mark.parametrize(("n", "n_wild"), [(400, 1), (120_000, 1), (120_000, 300)])
def test_wild_cells_do_not_hide_their_column(method, n, n_wild, rng, subspace_error):
    X = rng.normal(size=(n, 4))
    y = X[:, 0] + X[:, 1] + rng.normal(size=n) / 2
    X[:n_wild, 0] = -99_999
    assert subspace_error(method().fit(X, y).components_, np.array([[1.0, 1, 0, 0]])) < 0.02


@pytest.mark.parametrize("method", [SIR, PrincipalFittedComponents])
def test_copies_in_a_tall_table_count_once(method, rng):
    X = rng.normal(size=(2000, 5))
    y = X[:, 0] + rng.normal(size=2000)
    assert method().fit(np.tile(X, (60, 1)), np.tile(y, 60)).n_components_ == 1


@every_method
def test_a_category_for_each_row_ties_every_eigenvalue(method, rng):
    for n in (20, 30, 40):
        assert not method().fit(np.eye(n), rng.normal(size=n)).structure_found_


@every_method
def test_kinds_of_response(method, curved):
    X, y = curved
    rating = np.digitize(y, [0.5, 2])
    reducer = method(1).fit(X, pd.Series(["a", "b", "c"])[rating])
    assert (reducer.target_type_, reducer.classes_.tolist()) == ("classes", ["a", "b", "c"])
    assert_array_equal(method(1).fit(X, rating).components_, reducer.components_)
    assert method(1, target="continuous").fit(X, rating).target_type_ == "continuous"


def test_a_regressor_says_that_y_is_continuous(curved):
    X, y = curved
    assert SubspaceRegressor(SIR()).fit(X, np.round(y / 2)).reducer_.target_type_ == "continuous"


@pytest.mark.parametrize(
    ("reducer", "message"),
    [
        (SIR(shrinkage=1), "shrinkage must be 'auto', or at least 0 and below 1"),
        (SIR(n_slices=1), "n_slices must be at least 2"),
        (SIR(3, n_slices=3), "can find at most 2. Ask for fewer"),
        (SAVE(7), "varies in only 6"),
        (PHD(residuals="yes"), "residuals must be one of"),
        (LocalizedSIR(n_neighbors=0), "n_neighbors must be a positive whole number"),
        (SectionedSIR(n_sections=1.5), "n_sections must be a positive whole number"),
        (SIR(target="numbers"), "target must be one of"),
    ],
)
def test_bad_settings(reducer, message, curved):
    with pytest.raises(ValueError, match=message):
        reducer.fit(*curved)


def test_impossible_requests(rng):
    X, y = rng.normal(size=(500, 600)), rng.normal(size=500)
    with pytest.raises(ValueError, match=r"fit any y perfectly\. Use shrinkage='auto'"):
        SIR(shrinkage=0).fit(X, y)
    with pytest.raises(ValueError, match=r"over its limit.*Reduce X"):
        SAVE(n_slices=250).fit(X, y)


@pytest.mark.parametrize("method", [SectionedSIR, LocalizedSIR])
@pytest.mark.parametrize("case", ["two classes", "three classes", "a step in y"])
def test_clusters_that_lie_far_apart_are_told_apart(method, case, rng):
    d = 2 if case == "three classes" else 1
    codes, X = rng.integers(d + 1, size=400), rng.normal(size=(400, 5))
    X[:, :d] += 6 * np.eye(d + 1)[codes, :d]
    y = codes + 0.1 * rng.normal(size=400) if case == "a step in y" else codes
    scores = method(d).fit_transform(X, y)
    angles = subspace_angles(scores, X[:, :d] - X[:, :d].mean(axis=0))
    assert np.degrees(angles.max()) < 10
