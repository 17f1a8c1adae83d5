import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from lowfold import PCA
from lowfold.decomposition.eigensolvers import block_eigenpairs, refined_eigenpairs
from lowfold.numerics.coordinates import PrincipalCoordinates


def by_svd(X, scale=False):
    """Variances and axes from the definition, with no squaring."""
    Z = np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=float)
    Z = Z - Z[0]
    Z -= Z.mean(axis=0)
    if scale:
        Z /= np.where(Z.any(axis=0), Z.std(axis=0, ddof=1), 1)
    _, singular, axes = np.linalg.svd(Z, full_matrices=False)
    return singular**2 / (len(Z) - 1), axes


def assert_matches_svd(model, X, rtol=1e-9, atol=1e-7):
    variances, axes = by_svd(X, model.scale)
    d, found = model.n_components_, model.components_ * model.scale_
    assert_allclose(model.explained_variance_, variances[:d], rtol=rtol)
    assert_allclose(model.explained_variance_ratio_, variances[:d] / variances.sum(), rtol=rtol)
    assert_allclose(found * np.sign(np.vecdot(found, axes[:d]))[:, None], axes[:d], atol=atol)


def with_deviations(deviations, n, p, rng):
    """A table whose principal deviations are exactly these."""
    left = rng.normal(size=(n, len(deviations)))
    left = np.linalg.qr(left - left.mean(axis=0))[0]
    right = np.linalg.qr(rng.normal(size=(p, len(deviations))))[0]
    return left * deviations * np.sqrt(n - 1) @ right.T


def planted(n, p, rank, rng):
    return rng.normal(size=(n, rank)) @ rng.normal(size=(rank, p)) + rng.normal(size=(n, p))


def random_sparse(n, p, density, rng):
    return sparse.random_array((n, p), density=density, format="csr", random_state=rng)


def peak_bytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_pitprops(pitprops):
    model = PCA(6).fit_covariance(pitprops)
    shares = [32.45, 18.29, 14.45, 8.53, 7.00, 6.27]
    assert_allclose(100 * model.explained_variance_ratio_, shares, atol=0.005)
    first = [404, 406, 124, 173, 57, 284, 400, 294, 357, 379, -11, -115, -113]
    assert_allclose(1000 * model.components_[0], first, atol=0.6)


def test_threes(shared):
    data = np.load(shared("data/usps.npz"))
    threes = data["X_train"][data["y_train"] == 3]
    shares = 100 * PCA().fit(threes).explained_variance_ratio_.cumsum()
    assert_allclose(shares[[11, 49]], [63.40, 89.73], atol=0.005)
    assert PCA(0.9).fit(threes).n_components_ == 52


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("count", [3, None])
@pytest.mark.parametrize("shift", [0, 2, 1e8])
@pytest.mark.parametrize("shape", [(3000, 20), (30, 3000), (25, 25)])
def test_dense_tables(rng, shape, shift, count, scale):
    X = rng.standard_t(3, size=shape) + shift
    model = PCA(count, scale=scale).fit(X)
    assert model.n_components_ == (count or min(shape[0] - 1, shape[1]))
    assert_matches_svd(model, X, rtol=1e-8)


def test_shifted_single_precision(rng):
    X = (rng.normal(size=(100_000, 3)) * [3, 1, 0.3] + 1e4).astype(np.float32)
    for table in (X, sparse.csr_array(X)):
        model = PCA().fit(table)
        assert_allclose(model.explained_variance_, [9, 1, 0.09], rtol=0.02)
        assert_matches_svd(model, X)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(300, 40), (40, 300)])
def test_variances_over_eighteen_orders(rng, shape, form):
    deviations = np.logspace(0, -9, 10)
    model = PCA().fit(form(with_deviations(deviations, *shape, rng)))
    assert_allclose(model.explained_variance_, deviations**2, rtol=1e-6)
    assert_allclose(model.components_ @ model.components_.T, np.eye(10), atol=1e-10)


def test_mixed_units_need_no_rows(rng):
    X = planted(200, 6, 2, rng) * [1e-4, 1e5, 1, 1e-2, 1e3, 1e-5]
    expected = by_svd(X[:, [1, 4, 2, 3, 0, 5]])[0]
    for model in (PCA().fit(X), PCA().partial_fit(X), PCA().fit_covariance(np.cov(X.T))):
        assert_allclose(model.explained_variance_, expected, rtol=1e-8)


def test_large_table_with_a_flat_spectrum(rng):
    X = rng.normal(size=(1100, 1020)) + 100
    assert_matches_svd(PCA(5).fit(X), X)


def test_block_solver_is_exact_or_declines(rng):
    def solve(diagonal):
        return block_eigenpairs(lambda V: diagonal[:, None] * V, 2000, 5, rng)

    values, vectors = solve(np.append([90, 90, 90, 70, 50], rng.random(1995)))
    assert_allclose(values, [90, 90, 90, 70, 50], rtol=1e-13)
    assert np.abs(vectors[5:]).max() < 1e-9
    assert solve(1 + rng.random(2000)) is None
    assert solve(np.append(1, np.zeros(1999))) is None


@pytest.mark.parametrize("shape", [(1500, 1100), (1100, 1500)])
def test_large_table_with_a_few_strong_components(rng, shape):
    deviations = np.append([30, 20, 10], np.full(100, 0.1))
    model = PCA(3).fit(with_deviations(deviations, *shape, rng) + 50)
    assert_allclose(model.explained_variance_, [900, 400, 100], rtol=1e-11)


@pytest.mark.parametrize(
    ("shape", "density", "scale"),
    [
        ((400, 30), 0.02, True),
        ((400, 30), 0.4, False),
        ((30, 400), 0.1, True),
        ((1200, 1010), 0.01, False),
        ((1010, 1200), 0.01, True),
    ],
)
def test_sparse_tables_with_a_shifted_and_a_constant_column(rng, shape, density, scale):
    full = np.column_stack([1e8 + rng.normal(size=shape[0]), np.full(shape[0], 0.1)])
    X = sparse.hstack([random_sparse(*shape, density, rng), full], format="csr")
    before = X.toarray()
    model = PCA(4, scale=scale).fit(X)
    assert_matches_svd(model, X, rtol=1e-8, atol=1e-6)
    assert_allclose(model.transform(X), model.transform(before), atol=1e-6)
    assert_array_equal(X.toarray(), before)


def test_sparse_table_with_repeated_eigenvalues(rng):
    levels = np.repeat(np.arange(1200), np.append(np.full(8, 30), rng.integers(1, 29, 1192)))
    X = sparse.eye_array(1200, format="csr")[levels]
    assert_allclose(PCA(7).fit(X).explained_variance_, 30 / (len(levels) - 1), rtol=1e-11)


def test_sparse_table_of_low_rank_and_mixed_units(rng):
    core = random_sparse(1500, 4, 0.2, rng) * np.array([1e6, 1e2, 1, 1e-2])
    X = sparse.hstack([core, core, sparse.csr_array((1500, 1200))])
    model = PCA(10).fit(X)
    assert_allclose(model.explained_variance_, np.append(2 * by_svd(core)[0], [0] * 6), rtol=1e-8)
    assert_allclose(model.components_ @ model.components_.T, np.eye(10), atol=1e-9)


def test_sparse_tables_stay_sparse(rng):
    X = random_sparse(20_000, 30_000, 2e-4, rng) * np.arange(1, 30_001) ** -0.5
    assert peak_bytes(lambda: PCA(3).fit_transform(X)) < 40e6
    with pytest.raises(ValueError, match="Set n_components to"):
        PCA().fit(X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(40_000, 50), (100, 20_000)])
def test_memory(rng, shape, dtype):
    X = (rng.normal(size=shape) + 100).astype(dtype)
    assert peak_bytes(lambda: PCA(5, scale=True).fit(X)) < 3 * X.nbytes


@pytest.mark.parametrize("shape", [(60, 4), (8, 30)])
def test_all_means_the_rank_and_a_count_is_honoured(rng, shape):
    X = rng.normal(size=shape) + 1e6
    rank = min(shape[0] - 1, shape[1])
    X = np.column_stack([X, X[:, 0], np.full(len(X), 0.1)])[[*range(len(X)), 0, 1]]
    assert PCA("all").fit(X).n_components_ == PCA().partial_fit(X).n_components_ == rank
    model = PCA(rank + 2).fit(X)
    assert_array_equal(model.explained_variance_[rank:], 0)
    assert_allclose(model.components_ @ model.components_.T, np.eye(rank + 2), atol=1e-10)
    assert np.isfinite(model.loadings_).all()


def test_fractions():
    S = np.diag([5.0, 3, 1, 1])
    counts = [PCA(share).fit_covariance(S).n_components_ for share in (0.1, 0.5, 0.8, 0.81, 1.0)]
    assert counts == [1, 1, 2, 3, 4]


@pytest.mark.parametrize("scale", [False, True])
def test_reconstruction_loses_the_variance_left_out(rng, scale):
    X = planted(80, 6, 2, rng) * np.arange(1, 7) + 5
    model = PCA(2, scale=scale).fit(X)
    residuals = (X - model.inverse_transform(model.transform(X))) / model.scale_
    assert_allclose(np.sum(residuals**2) / 79, by_svd(X, scale)[0][2:].sum())
    with pytest.raises(ValueError, match="a column for each of the 2 components"):
        model.inverse_transform(X)


@pytest.mark.parametrize(
    "settings", [{}, {"n_components": 4, "scale": True}, {"n_components": 0.9}]
)
@pytest.mark.parametrize("cuts", [range(1, 90), [1, 2, 50], [89]])
def test_chunks_give_the_same_fit(rng, cuts, settings):
    X = planted(90, 6, 2, rng) + 1e5
    model = PCA(**settings)
    for i, chunk in enumerate(np.split(X, cuts)):
        model.partial_fit(sparse.csr_array(chunk) if i % 2 else chunk)
    assert model.n_samples_seen_ == 90
    assert_allclose(model.transform(X), PCA(**settings).fit(X).transform(X), atol=1e-8)


def test_what_partial_fit_continues_from(rng):
    X = planted(90, 6, 2, rng)
    assert_matches_svd(PCA().fit(X[:40]).partial_fit(X[40:]), X)
    with pytest.raises(NotFittedError):
        PCA().partial_fit(X[:1]).transform(X)
    with pytest.raises(ValueError, match="cannot continue"):
        PCA().fit(X[:4]).partial_fit(X)
    with pytest.raises(ValueError, match="at most 10,000 columns"):
        PCA().partial_fit(np.zeros((2, 10_001)))


@pytest.mark.parametrize("scale", [False, True])
def test_labelled_covariance_gives_the_same_fit(rng, scale):
    X = pd.DataFrame(planted(50, 4, 2, rng) + 3, columns=list("abcd"))
    model = PCA(3, scale=scale).fit_covariance(X.cov()[::-1], X.mean()[::-1])
    assert_allclose(model.transform(X), PCA(3, scale=scale).fit_transform(X), atol=1e-10)


@pytest.mark.parametrize(
    ("S", "mean", "message"),
    [
        (np.ones((3, 2)), None, r"shape \(3, 2\)"),
        ([[1, np.nan], [np.nan, 1]], None, "S contains NaN at row 0, column 1"),
        ([[1, 0], [0, -2]], None, "column 1 the negative variance"),
        ([[1e-20, 5e-21], [0, 1e-20]], None, "not symmetric"),
        ([[1e10, 2], [2, 1e-10]], None, "smallest eigenvalue of its correlations is -1"),
        (np.eye(2), [1, 2, 3], "each of the 2 columns"),
        (np.zeros((2, 2)), None, "constant"),
    ],
)
def test_bad_covariances(S, mean, message):
    with pytest.raises(ValueError, match=message):
        PCA().fit_covariance(S, mean)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("shape", [(300, 30), (40, 300)])
@pytest.mark.rate(0.9)
def test_auto_finds_the_planted_rank(rng, shape, scale):
    model = PCA("auto", scale=scale).fit(planted(*shape, 3, rng) + 100)
    assert model.n_components_ == 3
    assert model.structure_found_
    assert_allclose(model.spectrum_[:3], model.explained_variance_)
    assert model.spectrum_[3] < model.scrambled_spectrum_[3]


@pytest.mark.parametrize("size", [200, 1100])
def test_auto_on_sparse_blocks(rng, size):
    blocks = [random_sparse(size // 4 + 9, size // 4, 25 / size * 4, rng) for _ in range(4)]
    assert PCA("auto").fit(sparse.block_diag(blocks) > 0).n_components_ == 3


def test_auto_seldom_finds_structure_in_independent_columns(rng):
    fits = [PCA("auto").fit(rng.exponential(size=(40, 6))) for _ in range(200)]
    assert 2 <= sum(fit.structure_found_ for fit in fits) <= 20
    assert min(fit.n_components_ for fit in fits) == 1


@pytest.mark.parametrize("wanted", [0, -1, 1.5, True, "mle", [2], np.nan, 4])
def test_bad_counts(rng, wanted):
    with pytest.raises(ValueError, match="n_components"):
        PCA(wanted).fit(rng.normal(size=(9, 3)))


def test_auto_needs_the_rows():
    for method in (PCA("auto").fit_covariance, PCA("auto").partial_fit):
        with pytest.raises(ValueError, match="Give a count or a fraction"):
            method(np.eye(3))


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
def test_bad_values_in_a_long_table(rng, form):
    X = rng.normal(size=(9000, 20))
    X[8000, 3] = np.inf
    with pytest.raises(ValueError, match="infinity at row 8000, column 3"):
        PCA().fit(form(X))
    X[8000, 3] = 1e200
    with pytest.raises(ValueError, match="overflow"):
        PCA().fit(form(X))


@pytest.mark.parametrize(("dtype", "shift"), [(np.float32, 0), (np.float32, 1e3), (float, 1e12)])
def test_rounding_of_a_collinear_column_is_no_component(rng, dtype, shift):
    X = rng.normal(size=(500, 3))
    X = (np.c_[X, X[:, 0] + 2 * X[:, 1]] + shift).astype(dtype)
    assert PCA().fit(X).n_components_ == 3
    assert len(PrincipalCoordinates.of(X, standardise=True).variances) == 3


def test_auto_seldom_finds_structure_in_rare_flags(rng):
    flags = np.eye(100, 5) + np.eye(100, 5, -9)
    fits = [PCA("auto").fit(rng.permuted(flags, axis=0)) for _ in range(150)]
    assert sum(fit.structure_found_ for fit in fits) <= 10


@pytest.mark.parametrize("shift", [0, 1e3])
def test_very_wide_table_is_exact_despite_single_precision(rng, shift):
    X = planted(300, 4500, 1, rng) * 1e-3 + shift
    assert_matches_svd(PCA(3).fit(X), X, rtol=1e-11, atol=1e-9)


def test_polishing_is_exact_or_declines(rng):
    def solve(values):
        gram = (turn * values) @ turn.T
        return refined_eigenpairs(gram.astype(np.float32), gram.dot, 3)

    turn, rest = np.linalg.qr(rng.normal(size=(60, 60)))[0], rng.random(56)
    values, vectors = solve(np.append([9, 9, 2.001, 2], rest))
    assert_allclose(values, [9, 9, 2.001], rtol=1e-12)
    assert np.abs(turn[:, 3:].T @ vectors).max() < 1e-8
    assert solve(np.append([9, 5, 2, 2], rest)) is None
    assert solve(np.append([1e9, 5, 3, 2], rest)) is None


def test_auto_does_not_copy_a_long_table(rng):
    X, model = planted(110_000, 12, 2, rng), PCA("auto", scale=True)
    assert peak_bytes(lambda: model.fit(X)) < X.nbytes / 2
    assert model.n_components_ == 2
