"""SparsePCA and SCoTLASS, against published tables, a peer, and slow transcriptions."""

import tracemalloc
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import polar
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lars_path_gram

from lowfold import SCoTLASS, SparsePCA
from lowfold.decomposition.sparse.problem import adjusted_variances

PENALTIES = [0.06, 0.16, 0.1, 0.5, 0.5, 0.5]

MODELS = [
    SparsePCA(),
    SparsePCA(n_nonzero=[6, 4]),
    SparsePCA(l1=0.3),
    SparsePCA(l1=0.1, ridge=5.0, scale=True),
    SparsePCA(l1=1.0, ridge=np.inf),
    SCoTLASS(),
    SCoTLASS(bound=1.8, scale=True),
]


def factors(rng, n=200, p=20):
    """Noise, with one factor on columns 0 to 5 and a weaker one on 6 to 9."""
    X = rng.normal(size=(n, p))
    X[:, :10] += np.repeat(rng.normal(size=(n, 2)) * [3, 2], [6, 4], axis=1)
    return X


def assert_same_up_to_sign(found, expected, atol):
    assert_allclose(found * np.sign(np.vecdot(found, expected))[:, None], expected, atol=atol)


def plain_alternation(S, k, l1, ridge):
    A, p = np.linalg.eigh(S)[1][:, : -k - 1 : -1], len(S)
    for _ in range(5000):
        options = {"Gram": S + ridge * np.eye(p), "n_samples": 1, "alpha_min": l1 / 2}
        B = np.array([lars_path_gram(S @ a, method="lasso", **options)[2][:, -1] for a in A.T])
        A, previous = polar(S @ B.T)[0], A
        if np.abs(A - previous).max() < 1e-9:
            return B / np.linalg.norm(B, axis=1, keepdims=True)
    raise AssertionError("The transcription did not converge.")


def test_the_published_table(pitprops):
    model = SparsePCA(6, l1=PENALTIES).fit_covariance(pitprops)
    assert_array_equal(model.n_nonzero_, [7, 4, 4, 1, 1, 1])
    percent = (100 * model.explained_variance_ratio_).round(1)
    assert_array_equal(percent, [28.0, 14.0, 13.3, 7.4, 6.8, 6.2])
    first = [0.477, 0.476, 0, 0, -0.177, 0, 0.250, 0.344, 0.416, 0.400, 0, 0, 0]
    assert_allclose(model.components_[0], first, atol=0.007)
    assert model.n_iter_ < 50  # the plain alternation takes over 150


@pytest.mark.parametrize(
    ("name", "case", "l1", "ridge"),
    [
        ("pitprops", "penalty_tight", PENALTIES, "auto"),
        ("data_matrix", "penalty_tight", [100 / 59, 60 / 59], "auto"),
        ("data_matrix", "ridge_tight", [100 / 59, 60 / 59], 50 / 59),
    ],
)
def test_converged_peer_at_default_settings(pitprops, reference, name, case, l1, ridge):
    recorded = reference(f"spca_{name}")
    given, outputs = recorded["input"], recorded["cases"][case]["outputs"]
    model = SparsePCA(len(l1), l1=l1, ridge=ridge)
    model.fit(given["X"]) if "X" in given else model.fit_covariance(pitprops)
    assert_same_up_to_sign(model.components_, np.transpose(outputs["loadings"]), 1e-5)
    assert_allclose(model.explained_variance_ratio_, outputs["pev"], atol=1e-6)


@pytest.mark.parametrize(("n", "p", "ridge"), [(100, 12, 1e-6), (15, 30, 1e-3), (8, 30, 20.0)])
def test_acceleration_keeps_the_optimum(rng, n, p, ridge):
    X = factors(rng, n, p)
    expected = plain_alternation(np.cov(X.T), 2, 0.8, ridge)
    found = SparsePCA(l1=0.8, ridge=ridge).fit(X).components_
    assert_same_up_to_sign(found, expected, 1e-6)


def test_infinite_ridge_is_the_limit(rng):
    X = factors(rng)
    limit, large = (SparsePCA(l1=2, ridge=ridge).fit(X).components_ for ridge in (np.inf, 1e9))
    assert_allclose(limit, large, atol=1e-6)


@pytest.mark.parametrize("n", [200, 12])
@pytest.mark.parametrize(
    "model", [SparsePCA(3, l1=0), SparsePCA(3, n_nonzero=20), SCoTLASS(3, 5)], ids=repr
)
def test_no_constraint_gives_pca(rng, model, n):
    X = factors(rng, n)
    values, vectors = np.linalg.eigh(np.cov(X.T))
    assert_same_up_to_sign(clone(model).fit(X).components_, vectors.T[:-4:-1], 1e-6)
    assert_allclose(clone(model).fit(X).explained_variance_, values[:-4:-1])


@pytest.mark.parametrize("n", [200, 15])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_rows_and_covariance_agree(rng, model, n):
    X = factors(rng, n) + 5
    rows, matrix = clone(model).fit(X), clone(model).fit_covariance(np.cov(X.T), X.mean(axis=0))
    assert_allclose(rows.transform(X), matrix.transform(X), atol=1e-6)
    assert_allclose(np.linalg.norm(rows.components_ * X.std(0, ddof=1) ** model.scale, axis=1), 1)
    R = np.linalg.qr(rows.transform(X), mode="r")
    assert_allclose(rows.explained_variance_, R.diagonal() ** 2 / (n - 1))


def test_adjusted_variance():
    assert_allclose(adjusted_variances(np.array([[1, 0.8], [0.8, 1]]))[0], [1, 0.36])
    model = SparsePCA(n_nonzero=1).fit_covariance([[1, 0.8], [0.8, 1]])
    assert_allclose(model.explained_variance_, [1, 0.36])
    repeated = np.array([[2.0, 2, 0], [2, 2, 0], [0, 0, 3]])
    assert_allclose(adjusted_variances(repeated)[0], [2, 0, 3])


@pytest.mark.parametrize("estimator", [SparsePCA, SCoTLASS])
def test_defaults_are_sparse_and_scale_free(rng, estimator):
    X = factors(rng)
    expected = estimator().fit(X).components_
    assert [np.flatnonzero(np.abs(row) > 0.1).tolist() for row in expected] == [
        [0, 1, 2, 3, 4, 5],
        [6, 7, 8, 9],
    ]
    assert np.count_nonzero(expected) <= 12
    for changed in (X * 1e-6, X + 100):
        assert_allclose(estimator().fit(changed).components_, expected, atol=1e-7)


@pytest.mark.parametrize("load", [load_iris, load_breast_cancer])
def test_default_bounds_keep_the_variance_of_default_counts(load):
    bounded, counted = (model.fit(load().data) for model in (SCoTLASS(), SparsePCA()))
    assert_allclose(
        bounded.explained_variance_ratio_, counted.explained_variance_ratio_, atol=0.005
    )


@pytest.mark.parametrize(("size", "most"), [(10, 12), (150, 200)])
def test_default_finds_the_factors_of_wide_data(rng, size, most):
    X = rng.normal(size=(50, 500))
    X[:, : 2 * size] += np.repeat(rng.normal(size=(50, 2)) * [3, 1.5], size, axis=1)
    model = SparsePCA(scale=True)
    found = model.fit(X).components_
    assert model.n_nonzero_.max() <= most
    assert found[:, : 2 * size].any(axis=0).all()
    assert_allclose(model.fit_covariance(np.cov(X.T)).components_, found, atol=1e-6)


def test_default_sees_no_chance_in_a_small_matrix(pitprops):
    assert_array_equal(SparsePCA(6).fit_covariance(pitprops).n_nonzero_, [7, 2, 6, 1, 2, 1])


@pytest.mark.parametrize("n", [200, 15])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_inverse_transform_is_least_squares(rng, model, n):
    X = np.column_stack([factors(rng, n) + 5, np.full(n, 3.0)])
    fitted = clone(model).fit(X)
    scores = fitted.transform(X)
    design = np.column_stack([np.ones(n), scores])
    assert_allclose(fitted.inverse_transform(scores), design @ np.linalg.lstsq(design, X)[0])
    assert_allclose(fitted.scale_[:-1], X.std(axis=0, ddof=1)[:-1] ** model.scale)
    with pytest.raises(ValueError, match="Pass scores"):
        fitted.inverse_transform(X)


def test_slow_penalties_get_advice_that_works():
    X = load_breast_cancer().data
    with pytest.warns(ConvergenceWarning, match="scale=True.*n_nonzero"):
        SparsePCA(3, l1=0.1, max_iter=50).fit(X)
    assert SparsePCA(3, l1=0.1, scale=True).fit(X).converged_
    assert SparsePCA(3, n_nonzero=5).fit(X).converged_


def test_counts_are_exact(rng):
    for X in (factors(rng), rng.standard_t(2, (9, 40)), np.tile(factors(rng), 2)):
        found = SparsePCA(n_nonzero=[3, 2]).fit(X).components_
        assert_array_equal(np.count_nonzero(found, axis=1), [3, 2])


def test_counts_beat_the_peer_on_pitprops(pitprops):
    model = SparsePCA(6, n_nonzero=[7, 4, 4, 1, 1, 1]).fit_covariance(pitprops)
    assert_array_equal(model.n_nonzero_, [7, 4, 4, 1, 1, 1])
    assert model.explained_variance_ratio_.sum() > 0.7579  # elasticnet 1.3 reaches 0.75783


@pytest.mark.parametrize("count", [2, 3, 5, 7])
def test_one_component_matches_exhaustive_search(pitprops, count):
    subsets = np.array(list(combinations(range(13), count)))
    best = np.linalg.eigvalsh(pitprops[subsets[:, :, None], subsets[:, None]]).max()
    model = SparsePCA(1, n_nonzero=count).fit_covariance(pitprops)
    assert_allclose(model.explained_variance_, best)


def test_counts_reach_a_maximum_on_their_columns(pitprops):
    model = SparsePCA(3, n_nonzero=[6, 5, 4]).fit_covariance(pitprops)
    support = model.components_ != 0

    def loss(values):
        B = np.zeros(support.shape)
        B[support] = values
        B /= np.linalg.norm(B, axis=1, keepdims=True)
        return -np.sum(np.linalg.cholesky(B @ pitprops @ B.T).diagonal() ** 2)

    best = minimize(loss, model.components_[support] + 0.05).fun
    assert_allclose(model.explained_variance_.sum(), -best, rtol=1e-8)


def test_a_count_that_nothing_can_fill_is_reported():
    with pytest.warns(UserWarning, match="Component 0.* has 1 non-zero loadings, not 2"):
        SparsePCA(1, n_nonzero=2).fit_covariance(np.diag([3.0, 2, 1]))


@pytest.mark.parametrize("model", [SparsePCA(), SparsePCA(l1=5), SCoTLASS(bound=2)], ids=repr)
def test_wide_data_stay_small(rng, model):
    X = factors(rng, 60, 10_000)
    X[:, :10] *= 3
    tracemalloc.start()
    fitted = clone(model).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * X.nbytes
    assert np.abs(fitted.components_).argmax(axis=1).max() < 10


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SparsePCA(l1=[0.1, 50]), r"l1=50 empties component 1.*Lower l1"),
        (SparsePCA(l1=50), r"empties component 0"),
        (SparsePCA(l1=0.1, n_nonzero=2), "Give one of them"),
        (SparsePCA(l1=[1, 2, 3]), "one for each of the n_components=2"),
        (SparsePCA(l1=-1), "at least 0"),
        (SparsePCA(n_nonzero=2.5), "whole numbers"),
        (SparsePCA(n_nonzero=14), "at most 13"),
        (SparsePCA(ridge=-1), "ridge must be"),
        (SparsePCA(14), "at most 13"),
        (SCoTLASS(bound=0.9), "at least 1"),
    ],
)
def test_bad_settings(pitprops, model, message):
    with pytest.raises(ValueError, match=message):
        model.fit_covariance(pitprops)


def test_degenerate_data(rng):
    with pytest.raises(ValueError, match="only 1 direction"):
        SparsePCA().fit(np.outer(rng.normal(size=30), [1, 2, 3]))
    with pytest.raises(ValueError, match="Every column is constant"):
        SparsePCA().fit(np.ones((9, 3)))
    with pytest.raises(ValueError, match="too extreme to square"):
        SparsePCA().fit(factors(rng) * 1e-100)
    with pytest.raises(ValueError, match="Raise ridge"):
        SparsePCA(l1=1e-6, ridge=0).fit(rng.normal(size=(6, 30)))


@pytest.mark.parametrize("model", [SparsePCA(3, l1=0.1), SCoTLASS(3, 2)], ids=repr)
def test_running_out_of_steps(pitprops, model):
    with pytest.warns(ConvergenceWarning, match="[Rr]aise max_iter"):
        assert not clone(model).set_params(max_iter=2).fit_covariance(pitprops).converged_


def test_default_path(rng):
    frame, model = pd.DataFrame(factors(rng)), SparsePCA(scale=True)
    path = model.path(frame)
    totals = path.explained_variance_ratio.sum(axis=1)
    assert_array_equal(path.n_nonzero, path.settings)
    assert_array_equal(path.settings[[0, -1], 0], [20, 1])
    assert_allclose(totals[0], path.pca_ratio)
    assert np.all(np.diff(totals) < 0)
    assert not hasattr(model, "n_features_in_")
    alone = SparsePCA(n_nonzero=path.settings[4], scale=True).fit(frame)
    assert_allclose(path.components[4], alone.components_, atol=1e-6)
    assert_allclose(path.plot().axes[0].lines[1].get_ydata(), totals[::-1])


def test_penalty_path_passes_through_empty_components(pitprops):
    path = SparsePCA().path(covariance=pitprops, l1=[0.1, 0.5, [0.5, 9], 9, 0.5])
    assert_array_equal(path.n_nonzero.all(axis=1), [True, True, False, False, True])
    assert_array_equal(path.explained_variance_ratio[3], 0)
    alone = SparsePCA(l1=0.5).fit_covariance(pitprops)
    assert_allclose(path.components[1], alone.components_, atol=1e-6)


@pytest.mark.parametrize(("bound", "percent"), [(1.75, 19.65), (2.25, 26.80)])
def test_scotlass_on_pitprops(pitprops, bound, percent):
    model = SCoTLASS(6, bound).fit_covariance(pitprops)
    V = model.components_
    assert round(100 * model.explained_variance_ratio_[0], 2) == percent
    assert_allclose(V @ V.T, np.eye(6), atol=1e-8)
    assert_allclose(np.abs(V).sum(axis=1), bound)


@pytest.mark.parametrize(
    ("is_white", "count", "bound"), [(False, 13, None), (False, 6, 1.6), (True, 3, None)]
)
def test_scotlass_stays_orthogonal_in_tight_corners(pitprops, is_white, count, bound):
    S = np.eye(5) if is_white else pitprops
    V = SCoTLASS(count, bound).fit_covariance(S).components_
    assert_allclose(V @ V.T, np.eye(count), atol=1e-8)


@pytest.mark.parametrize("j", [1, 2, 3])
def test_scotlass_against_a_general_optimiser(pitprops, rng, j):
    V = SCoTLASS(j + 1, 2).fit_covariance(pitprops).components_
    signed = np.hstack([np.eye(13), -np.eye(13)])  # v as its positive and negative parts
    S, earlier = signed.T @ pitprops @ signed, V[:j] @ signed
    constraints = [
        {"type": "eq", "fun": lambda x: np.append(earlier @ x, np.sum((signed @ x) ** 2) - 1)},
        {"type": "ineq", "fun": lambda x: 2 - x.sum()},
    ]
    options = {"jac": lambda x: -2 * S @ x, "bounds": [(0, 1)] * 26, "constraints": constraints}
    runs = [minimize(lambda x: -x @ S @ x, x, tol=1e-10, **options) for x in rng.random((12, 26))]
    assert_allclose(V[j] @ pitprops @ V[j], max(-run.fun for run in runs if run.success), rtol=1e-6)


@pytest.mark.parametrize("bound", [1, 1.2, 2])
def test_scotlass_parts_copies_of_a_column(rng, bound):
    V = SCoTLASS(3, bound).fit(np.tile(factors(rng, p=10), 5)).components_
    assert_allclose(V @ V.T, np.eye(3), atol=1e-8)
    assert_allclose(np.abs(V).sum(axis=1), bound)


@pytest.mark.parametrize("method", [SparsePCA, SCoTLASS])
def test_auto_counts_the_blocks_and_needs_rows(method):
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(100, 3)) * [1.2, 1.1, 1], 4, axis=1)
    X += 0.3 * rng.normal(size=X.shape)
    assert_array_equal(method("auto").fit(X).components_, method(3).fit(X).components_)
    with pytest.raises(ValueError, match="Give a count"):
        method("auto").fit_covariance(np.cov(X.T))
