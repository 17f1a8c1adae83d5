import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import eigh, subspace_angles
from scipy.optimize import minimize
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import NearestCentroid

from lowfold import SIR, SubspaceRegressor
from lowfold import PrincipalFittedComponents as PFC
from lowfold.supervised.fitted_components.basis import Basis
from lowfold.supervised.inverse.training import joint_moments
from lowfold.supervised.pillai import score_pvalues

NOISES = {"isotropic": "iso", "diagonal": "aniso", "unstructured": "unstr"}


def two_directions(rng, n=400, p=6):
    y, X = rng.uniform(-2, 2, n), rng.normal(size=(n, p))
    X[:, 0] += 2 * y
    X[:, 1] += y**2
    return X, y


def fitted_values(X, y, degree):
    powers = np.vander(y, degree + 1)
    return powers @ np.linalg.lstsq(powers, X)[0] - X.mean(axis=0)


def angle(rows, others):
    return subspace_angles(np.transpose(rows), np.transpose(others)).max()


@pytest.fixture(scope="module")
def ais(reference, athletes):
    X, y = athletes
    return X, (y - y.mean()) / y.std(ddof=1), reference("pfc_ais")["cases"]


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("noise", NOISES)
def test_matches_ldr(ais, noise, d):
    X, y, cases = ais
    case, model = cases[f"{NOISES[noise]}_d{d}"], PFC(d, noise=noise, degree=3).fit(X, y)
    peer = case["outputs"]
    assert angle(model.components_, np.transpose(peer["reduction_basis"])) < 1e-6
    assert angle(model.mean_directions_, np.transpose(peer["Gamma"])) < 1e-6
    assert_allclose(model.log_likelihood_, case["exact_ml_loglik"], rtol=0, atol=1e-6)
    assert_allclose(model.eigenvalues_[:d], peer["eigenvalues"], rtol=1e-6)
    divisors = 1 if noise == "diagonal" else (len(X) - 1) / len(X)
    assert_allclose(model.noise_variance_, np.diag(peer["Delta"]) * divisors, rtol=1e-6)


@pytest.mark.parametrize("noise", NOISES)
def test_table_matches_ldr(ais, noise):
    X, y, cases = ais
    case = cases[f"{NOISES[noise]}_by_dimension"]
    table = PFC(noise=noise, degree=3).fit(X, y).dimension_table_
    offset = 0 if noise == "diagonal" else X.size / 2 * np.log(len(X) / (len(X) - 1))
    exact = [case["exact_ml_loglik_d0"], *np.add(case["outputs"]["loglik"][1:], offset)]
    assert_allclose(table["log_likelihood"], exact, rtol=0, atol=1e-6)
    assert_array_equal(table["n_parameters"], case["outputs"]["numpar"])


@pytest.mark.parametrize("noise", NOISES)
def test_log_likelihood_is_the_density_of_the_rows(rng, noise):
    X, y = two_directions(rng)
    X = X @ (np.eye(6) + 0.3 * rng.normal(size=(6, 6)))
    model = PFC(2, noise=noise, degree=3).fit(X, y)
    A, W = model.mean_directions_, model.components_
    residuals = X - model.mean_ - fitted_values(X, y, 3) @ W.T @ np.linalg.solve(A @ W.T, A)
    covariance = residuals.T @ residuals / len(X)
    if noise != "unstructured":
        covariance = np.diag(model.noise_variance_)
    density = multivariate_normal(cov=covariance).logpdf(residuals).sum()
    assert_allclose(model.log_likelihood_, density, rtol=1e-10)
    assert_allclose(model.transform(X).std(axis=0), 1)


def test_diagonal_noise_agrees_with_direct_maximisation(rng):
    X, y = two_directions(rng, 100, 4)
    centred, f = X - X.mean(axis=0), np.column_stack([y - y.mean(), y**2 - np.mean(y**2)])

    def loss(theta):
        variances = np.mean((centred - np.outer(f @ theta[:2], theta[2:])) ** 2, axis=0)
        return len(X) / 2 * np.sum(np.log(2 * np.pi * variances) + 1)

    best = min(minimize(loss, rng.normal(size=6)).fun for _ in range(4))
    assert_allclose(PFC(1, noise="diagonal", degree=2).fit(X, y).log_likelihood_, -best, rtol=1e-8)
    with pytest.warns(ConvergenceWarning, match="diagonal noise"):
        assert not PFC(1, noise="diagonal", max_iter=1).fit(X, y).converged_


def test_classes_give_discriminant_analysis_and_slices_give_sir(rng):
    X, y = two_directions(rng)
    labels = np.array(list("abcd"))[np.digitize(y, [-1, 0, 1])]
    model = PFC(2).fit(X, labels)
    assert model.target_type_ == "classes"
    assert model.classes_.tolist() == list("abcd")
    peer = LinearDiscriminantAnalysis(solver="eigen").fit(X, labels)
    assert angle(model.components_, peer.scalings_[:, :2].T) < 1e-8
    sliced = PFC(2, n_slices=7).fit(X, y)
    assert angle(sliced.components_, SIR(2, n_slices=7).fit(X, y).components_) < 1e-8


@pytest.mark.parametrize("p", [20, 60])
def test_shrinkage_is_a_ridge_on_the_residual_covariance(rng, p):
    X, y = two_directions(rng, 30, p)
    X /= X.std(axis=0)
    fitted = fitted_values(X, y, 3)
    between = fitted.T @ fitted / 30
    within = np.cov(X.T, ddof=0) - between + p / min(p, 29) * np.eye(p)
    values, vectors = eigh(between, within)
    model = PFC(2, degree=3, shrinkage=0.5).fit(X, y)
    assert angle(model.components_, vectors[:, -2:].T) < 1e-8
    assert_allclose(model.eigenvalues_, values[:-4:-1])
    log_determinant = np.linalg.slogdet(2 * np.pi * within)[1] + np.log1p(values[-3])
    assert_allclose(model.log_likelihood_, -15 * (log_determinant + p))


@pytest.mark.parametrize("criterion", ["score", "lrt", "aic", "bic"])
@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.rate(0.9, draws=10)
def test_finds_the_dimension(rng, noise, criterion):
    model = PFC(noise=noise, criterion=criterion).fit(*two_directions(rng))
    assert model.n_components_ == 2
    assert model.structure_found_
    assert model.dimension_table_["log_likelihood"].is_monotonic_increasing


def test_score_test_follows_the_law_of_random_rotations(rng):
    X = rng.normal(size=(25, 60)) + rng.normal(size=(25, 1))
    left, singular, _ = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    pvalues = []
    for functions in rng.normal(size=(1500, 25, 2)):
        cross = (left * singular).T @ np.linalg.qr(functions - functions.mean(axis=0))[0]
        pvalues.append(score_pvalues(singular**2, cross, 25)[0])
    for level in (0.01, 0.05, 0.25):
        assert abs(np.mean(np.less(pvalues, level)) - level) < 3 * np.sqrt(level / 1500)


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("shape", [(300, 5), (60, 57), (40, 500)])
def test_unrelated_response_with_correlated_columns(rng, shape, noise):
    found = 0
    for _ in range(20):
        X = rng.standard_t(4, shape) + 2 * rng.normal(size=(shape[0], 1))
        model = PFC(noise=noise).fit(X, rng.standard_cauchy(shape[0]))
        found += model.structure_found_
        assert model.structure_found_ or model.n_components_ == 1
    assert found <= 2


@pytest.mark.parametrize("shape", [(300, 8), (60, 200)])
def test_outlying_rows_in_a_rare_class_are_no_evidence(rng, shape):
    def heavy_rows():
        return rng.normal(size=shape) / np.sqrt(rng.chisquare(3, (shape[0], 1)))

    y = np.arange(shape[0]) < 3
    assert sum(PFC().fit(heavy_rows(), y).structure_found_ for _ in range(100)) <= 4
    assert PFC().fit(rng.normal(size=shape) + 3 * y[:, None], y).structure_found_


@pytest.mark.rate(0.9, draws=10)
def test_copied_rows_are_no_evidence(rng):
    X, y = rng.normal(size=(50, 20)), rng.normal(size=50)
    once, often = (PFC(degree=3).fit(np.tile(X, (k, 1)), np.tile(y, k)) for k in (1, 5))
    assert_allclose(often.dimension_table_["score_pvalue"], once.dimension_table_["score_pvalue"])
    assert not often.structure_found_


@pytest.mark.parametrize("noise", NOISES)
def test_constant_and_exactly_fitted_responses(rng, noise):
    X = rng.normal(size=(80, 4))
    for target in ("classes", "continuous"):
        model = PFC(noise=noise, target=target).fit(X, np.ones(80))
        assert not model.structure_found_
        assert np.isfinite(model.transform(X)).all()
    X[:, 2] = 10 * (X[:, 2] > 0)
    model = PFC(noise=noise).fit(X, X[:, 2])
    assert model.structure_found_
    assert np.isfinite(model.log_likelihood_)
    assert model.loadings_[0, 2] > 0.99


@pytest.mark.parametrize(
    "change",
    [
        lambda t: np.exp(8 * t),
        lambda t: t + 1e9,
        lambda t: np.where(t == t.max(), 1e12, t),
        lambda t: np.maximum(t, np.quantile(t, 0.9)),
        lambda t: np.digitize(t, [-1, 1]) / 7,
    ],
    ids=["heavy", "shifted", "outlier", "tied", "three values"],
)
def test_awkward_responses(rng, subspace_error, change):
    X, truth = rng.normal(size=(2000, 8)), np.array([[1.0, -1, 0, 0, 0, 0, 0, 0]])
    model = PFC().fit(X, change(X @ truth[0] + 0.2 * rng.normal(size=2000)))
    assert model.target_type_ == "continuous"
    assert model.n_components_ == 1
    assert subspace_error(model.components_, truth) < 0.03


@pytest.mark.parametrize("basis", ["polynomial", "ranks"])
def test_units_and_sign_of_y_change_nothing(rng, basis):
    X, y = two_directions(rng)
    expected = PFC(basis=basis).fit(X, y).components_
    assert_allclose(PFC(basis=basis).fit(X, 1e-3 - 1e-9 * y).components_, expected, atol=1e-6)


@pytest.mark.parametrize("n_columns", [2, 200])
def test_several_response_columns(rng, subspace_error, n_columns):
    X = rng.normal(size=(500, 6))
    Y = X[:, np.arange(n_columns) % 2] + 0.2 * rng.normal(size=(500, n_columns))
    model = PFC().fit(X, pd.DataFrame(Y))
    assert model.n_components_ == 2
    assert subspace_error(model.components_, np.eye(6)[:2]) < 0.01


@pytest.mark.parametrize("p", [95, 99, 105])
def test_about_as_many_columns_as_rows(rng, subspace_error, p):
    X, truth = rng.normal(size=(100, p)), rng.normal(size=(1, p))
    model = PFC(1).fit(X, X @ truth[0] + rng.normal(size=100))
    assert model.shrinkage_ > 0
    assert subspace_error(model.components_, truth) < 0.35


def test_contrast_of_nearly_collinear_columns(rng):
    X = rng.normal(size=(400, 1)) + 0.01 * rng.normal(size=(400, 30))
    y = X[:, 0] - X[:, 1] + 0.002 * rng.normal(size=400)
    model = PFC().fit(X[:100], y[:100])
    assert model.structure_found_
    assert abs(np.corrcoef(model.transform(X[100:])[:, 0], y[100:])[0, 1]) > 0.95


@pytest.mark.parametrize("noise", NOISES)
def test_very_wide_data_need_little_memory(rng, noise):
    X, y = rng.normal(size=(80, 20_000)), rng.normal(size=80)
    X[:, :1000] += y[:, None]
    tracemalloc.start()
    model = PFC(noise=noise).fit(X[:40], y[:40])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * X[:40].nbytes
    assert model.structure_found_
    assert abs(np.corrcoef(model.transform(X[40:])[:, 0], y[40:])[0, 1]) > 0.95


def test_golub(shared):
    data = np.load(shared("data/golub.npz"))
    model = PFC().fit(data["X_train"], data["y_train"])
    classifier = NearestCentroid().fit(model.transform(data["X_train"]), data["y_train"])
    assert model.n_components_ == 2
    assert classifier.score(model.transform(data["X_test"]), data["y_test"]) > 0.85


def test_moments_of_partitions_merge(rng):
    X, y = two_directions(rng)
    Y = y[:, None]
    basis = Basis.of_numbers(Y, "ranks", None)
    merged = joint_moments(basis, X[:7], Y[:7]) + joint_moments(basis, X[7:], Y[7:])
    expected = np.cov(X, basis(Y), rowvar=False, ddof=0)
    assert_allclose(merged.covariance(), expected, atol=1e-10)


def test_a_regressor_says_that_ratings_are_numbers(rng):
    X, y = two_directions(rng, 100)
    assert PFC().fit(X, y.round()).target_type_ == "classes"
    assert SubspaceRegressor(PFC()).fit(X, y.round()).reducer_.target_type_ == "continuous"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"noise": "full"}, "noise must be one of"),
        ({"n_components": 4}, "only 3 independent functions"),
        ({"degree": 2, "n_slices": 4}, "Drop one"),
        ({"n_slices": 1}, "at least 2"),
        ({"degree": 19}, "20 rows allow at most 18"),
        ({"shrinkage": 0}, "no maximum"),
        ({"shrinkage": 2}, "shrinkage must be"),
    ],
)
def test_refusals(rng, settings, message):
    with pytest.raises(ValueError, match=message):
        PFC(**settings).fit(*two_directions(rng, 20, 18))


def test_a_huge_degree_is_refused_before_it_is_evaluated(rng):
    with pytest.raises(ValueError, match="1,000,000,000,000 functions"):
        PFC(degree=10**12).fit(*two_directions(rng, 100))
