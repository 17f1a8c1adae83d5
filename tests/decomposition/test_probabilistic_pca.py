import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.stats import multivariate_normal
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.decomposition import PCA, FactorAnalysis
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from lowfold import ProbabilisticPCA
from lowfold.decomposition.factors import fitting
from lowfold.decomposition.factors.problem import FactorProblem

both_noises = pytest.mark.parametrize("noise", ["isotropic", "diagonal"])


def draw(rng, n, p, d, spread=0.5):
    signal = rng.normal(size=(n, d)) @ rng.normal(size=(d, p))
    return signal + spread * rng.normal(size=(n, p)) + np.arange(p)


def hide(rng, X, share=0.2):
    return np.where(rng.random(X.shape) < share, np.nan, X)


def log_densities(X, mean, covariance):
    """By SciPy, one pattern of gaps at a time."""
    result, seen = np.zeros(len(X)), ~np.isnan(X)
    for pattern in np.unique(seen[seen.any(axis=1)], axis=0):
        rows = (seen == pattern).all(axis=1)
        law = multivariate_normal(mean[pattern], covariance[np.ix_(pattern, pattern)])
        result[rows] = law.logpdf(X[np.ix_(rows, pattern)])
    return result


def test_closed_form_is_pca(rng):
    X = draw(rng, 200, 8, 3)
    model, peer = ProbabilisticPCA(3).fit(X), PCA(3, svd_solver="full").fit(X)
    assert_allclose(model.components_, peer.components_, atol=1e-10)
    assert_allclose(model.explained_variance_, peer.explained_variance_ * 199 / 200)
    assert_allclose(model.get_covariance(), peer.get_covariance() * 199 / 200)
    assert_allclose(
        model.inverse_transform(model.transform(X)), peer.inverse_transform(peer.transform(X))
    )
    assert (model.n_iter_, model.converged_) == (1, True)


def test_wide_noise_averages_over_every_discarded_direction(rng):
    X = rng.normal(size=(20, 500))
    model = ProbabilisticPCA(2).fit(X)
    assert 0.8 < model.noise_variance_ < 0.9
    assert_allclose(model.noise_variance_, np.linalg.eigvalsh(np.cov(X.T, ddof=0))[:-2].mean())
    assert_allclose(model.score_samples(X), log_densities(X, model.mean_, model.get_covariance()))


@both_noises
@pytest.mark.parametrize("share", [0, 0.4])
def test_likelihood_is_scipys(rng, noise, share):
    X = hide(rng, draw(rng, 150, 6, 2), share)
    model = ProbabilisticPCA(2, noise=noise).fit(X)
    exact = log_densities(X, model.mean_, model.get_covariance())
    assert_allclose(model.score_samples(X), exact, atol=1e-8)
    assert_allclose([model.log_likelihood_, model.score(X)], [exact.sum(), exact.mean()])


@both_noises
@pytest.mark.parametrize("spread", [0.5, 1e-4])
def test_gaps_follow_gaussian_conditioning(rng, noise, spread):
    X = hide(rng, draw(rng, 100, 7, 2, spread), 0.4)
    X[0] = np.nan
    model = ProbabilisticPCA(2, noise=noise).fit(X)
    covariance, scores = model.get_covariance(), model.transform(X)
    filled, std = model.impute(X, return_std=True)
    assert_allclose(scores, (filled - model.mean_) @ model.components_.T, atol=1e-9)
    if noise == "isotropic":
        variances = model.explained_variance_
        scores = scores * np.sqrt(variances - model.noise_variance_) / variances
    for i, seen in enumerate(~np.isnan(X)):
        block, centred = covariance[np.ix_(seen, seen)], (X[i] - model.mean_)[seen]
        slopes = np.linalg.solve(block, covariance[seen])
        assert_allclose(filled[i], model.mean_ + centred @ slopes, atol=1e-6)
        variances = np.diag(covariance - covariance[:, seen] @ slopes)
        assert_allclose(std[i, ~seen] ** 2, variances[~seen], rtol=1e-5)
        factors = model.factor_loadings_[:, seen] @ np.linalg.solve(block, centred)
        assert_allclose(scores[i], factors, atol=1e-6)
        assert_array_equal(filled[i, seen], X[i, seen])
        assert not std[i, seen].any()


@pytest.mark.parametrize(("noise", "n_variances"), [("isotropic", 1), ("diagonal", 4)])
def test_a_general_optimiser_finds_the_same_maximum(rng, noise, n_variances):
    X = draw(rng, 80, 4, 1) + rng.normal(size=(80, 1))
    X[:20, 0] = X[10:40, 2] = np.nan

    def covariance(v):
        return np.outer(v[4:8], v[4:8]) + np.eye(4) * np.exp(v[8:])

    start = np.r_[np.arange(4), np.ones(4), np.zeros(n_variances)]
    best = minimize(lambda v: -log_densities(X, v[:4], covariance(v)).mean(), start)
    model = ProbabilisticPCA(1, noise=noise).fit(X)
    assert_allclose(model.score(X), -best.fun, rtol=1e-7)
    assert_allclose(model.mean_, best.x[:4], atol=1e-3)
    assert_allclose(model.get_covariance(), covariance(best.x), atol=1e-3)


@pytest.mark.parametrize(("n", "p"), [(400, 10), (40, 60)])
def test_diagonal_noise_is_factor_analysis(rng, n, p):
    X = draw(rng, n, p, 2, rng.uniform(0.5, 2, p))
    model = ProbabilisticPCA(2, noise="diagonal", tol=1e-14).fit(X)
    peer = FactorAnalysis(2, tol=1e-11, max_iter=10_000, svd_method="lapack").fit(X)
    assert_allclose(model.noise_variance_, peer.noise_variance_, rtol=1e-4)
    assert_allclose(np.abs(model.transform(X)), np.abs(peer.transform(X)), atol=1e-4)
    assert_allclose(
        model.inverse_transform(model.transform(X)),
        peer.transform(X) @ peer.components_ + peer.mean_,
        atol=1e-4,
    )


@pytest.mark.parametrize("d", [4, 6])
def test_a_poor_local_maximum_is_avoided(d):
    X = load_breast_cancer().data
    X = X / X.std(axis=0)
    model, peer = ProbabilisticPCA(d, noise="diagonal"), FactorAnalysis(d, svd_method="lapack")
    assert model.fit(X).score(X) >= peer.fit(X).score(X)


def test_heywood_case_reaches_the_boundary():
    """One factor of the iris measurements is the petal length itself."""
    X = load_iris().data
    model = ProbabilisticPCA(1, noise="diagonal").fit(X)
    assert model.noise_at_floor_.tolist() == [False, False, True, False]
    assert model.n_iter_ < 50
    unexplained = X.var(axis=0) * (1 - np.corrcoef(X.T)[2] ** 2)
    assert_allclose(model.noise_variance_, unexplained, atol=1e-4)


@both_noises
@pytest.mark.parametrize("kind", ["too-many-factors", "heavy-tails", "copies", "units"])
def test_likelihood_never_falls(rng, noise, kind):
    X, d = {
        "too-many-factors": (draw(rng, 200, 12, 1), 5),
        "heavy-tails": (rng.standard_t(1.5, (200, 8)), 3),
        "copies": (draw(rng, 200, 6, 2)[:, [0, 1, 2, 3, 4, 5, 5]], 6),
        "units": (load_wine().data, 6),
    }[kind]
    X = hide(rng, X)
    model = ProbabilisticPCA(d, noise=noise).fit(X)
    assert model.converged_
    assert np.diff(model.log_likelihood_history_).min() >= 0
    assert_allclose(model.score_samples(X).sum(), model.log_likelihood_, rtol=1e-7)


def test_noiseless_matrix_is_completed(rng):
    X = draw(rng, 100, 20, 3, spread=0)
    gappy = hide(rng, X, 0.3)
    model = ProbabilisticPCA().fit(gappy)
    assert model.n_components_ == 3
    assert model.noise_at_floor_.all()
    assert_allclose(model.impute(gappy), X, atol=1e-6)


@both_noises
def test_intervals_cover(rng, noise):
    X = draw(rng, 3000, 15, 3, rng.uniform(0.2, 2, 15) if noise == "diagonal" else 0.5)
    gappy = hide(rng, X, 0.3)
    filled, std = ProbabilisticPCA(noise=noise).fit(gappy).impute(gappy, return_std=True)
    assert 0.94 < np.mean((np.abs(filled - X) < 1.96 * std)[np.isnan(gappy)]) < 0.96


def test_mean_is_right_when_gaps_depend_on_what_is_seen(rng):
    X = rng.normal(size=(2000, 1)) + 0.3 * rng.normal(size=(2000, 4))
    X[X[:, 0] > 0, 1] = np.nan
    assert np.nanmean(X[:, 1]) < -0.6
    assert abs(ProbabilisticPCA(1).fit(X).mean_[1]) < 0.1


@both_noises
@pytest.mark.parametrize("share", [0, 0.2])
@pytest.mark.parametrize(("n", "p", "d"), [(500, 12, 1), (300, 30, 6), (40, 400, 3)])
def test_automatic_count(rng, noise, share, n, p, d):
    X = hide(rng, draw(rng, n, p, d), share)
    assert ProbabilisticPCA(noise=noise).fit(X).n_components_ == d


def test_automatic_count_does_not_interpolate_a_sparse_table(rng):
    model = ProbabilisticPCA().fit(hide(rng, draw(rng, 25, 10, 2), 0.5))
    assert model.n_components_ <= 2
    assert 0.1 < model.noise_variance_ < 1


@pytest.mark.parametrize(
    ("noise", "n", "share"),
    [
        *(("isotropic", n, 0) for n in (200, 400, 600)),
        ("isotropic", 200, 0.2),
        ("diagonal", 200, 0),
    ],
)
@pytest.mark.filterwarnings("ignore:.*standard deviations out")
def test_automatic_count_survives_nearly_constant_columns(rng, noise, n, share):
    digits = load_digits().data
    training, new = hide(rng, digits[:n], share), digits[600:1000]
    model, gappy = ProbabilisticPCA(noise=noise).fit(training), hide(rng, new)
    filled, means = model.impute(gappy), np.where(np.isnan(gappy), model.mean_, gappy)
    assert np.linalg.norm(filled - new) < 0.9 * np.linalg.norm(means - new)
    assert np.abs(filled).max() < 3 * digits.max()
    if noise == "isotropic":
        assert model.score(new) > ProbabilisticPCA(2).fit(training).score(new) - 5


def test_automatic_count_ignores_the_order_of_rows(rng):
    X = load_digits().data[:200]
    assert len({ProbabilisticPCA().fit(rng.permutation(X)).n_components_ for _ in range(5)}) == 1


@both_noises
def test_automatic_count_with_a_column_seen_once(rng, noise):
    X = draw(rng, 200, 12, 3)
    X[1:, 0] = np.nan
    assert ProbabilisticPCA(noise=noise).fit(X).n_components_ == 3


@both_noises
def test_prediction_errors_are_those_of_imputing_each_cell(rng, noise):
    X = hide(rng, draw(rng, 60, 6, 2))
    fitted, hidden = ProbabilisticPCA(2, noise=noise).fit(X), X.copy()
    hidden[:, 3] = np.nan
    model = fitted._model()
    expected = np.nan_to_num(X - fitted.impute(hidden))[:, 3]
    assert_allclose(model.prediction_errors(model.posterior(X))[:, 3], expected, atol=1e-8)


def test_explained_variance_ratio(rng):
    X = draw(rng, 200, 8, 3)
    ratios = ProbabilisticPCA(3).fit(X).explained_variance_ratio_
    assert_allclose(ratios, PCA(3).fit(X).explained_variance_ratio_)
    model = ProbabilisticPCA(3, noise="diagonal").fit(np.c_[X, np.ones(200)])
    uniqueness = np.mean(model.noise_variance_[:-1] / X.var(axis=0))
    assert_allclose(model.explained_variance_ratio_.sum(), 1 - uniqueness, rtol=1e-4)


def test_a_factor_weaker_than_the_noise_floor(rng):
    X = draw(rng, 50, 9, 1, spread=1e-4)
    model = ProbabilisticPCA(2, noise="diagonal").fit(X)
    assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-3)
    assert np.isfinite(model.loadings_).all()


def test_diagonal_model_with_gaps_is_free_of_units(rng):
    X, units = hide(rng, draw(rng, 200, 8, 2)), np.logspace(-8, 8, 8)
    plain, scaled = (ProbabilisticPCA(noise="diagonal").fit(A) for A in (X, (X + 1e4) * units))
    assert_allclose(scaled.transform((X + 1e4) * units), plain.transform(X), atol=1e-7)
    assert_allclose(scaled.noise_variance_, plain.noise_variance_ * units**2, rtol=1e-7)


@both_noises
def test_samples_have_the_models_moments(rng, noise):
    model = ProbabilisticPCA(2, noise=noise).fit(draw(rng, 100, 5, 2))
    rows, covariance = model.sample(100_000, random_state=0), model.get_covariance()
    assert_allclose(rows.mean(axis=0), model.mean_, atol=0.02)
    assert_allclose(np.cov(rows.T), covariance, atol=0.02 * covariance.max())
    assert_allclose(model.transform(rows).var(axis=0), model.explained_variance_, rtol=0.02)
    assert_array_equal(model.sample(3, random_state=1), model.sample(3, random_state=1))


@pytest.mark.parametrize("library", ["pandas", "pandas-objects", "polars"])
def test_frames_come_back_as_they_went_in(rng, library):
    X, names = hide(rng, draw(rng, 60, 4, 1)), list("abcd")
    frame = pd.DataFrame(X, np.arange(60)[::-1], names).astype("Float64")
    if library == "pandas-objects":
        frame = frame.astype(object)
    if library == "polars":
        frame = pl.DataFrame(X, names, orient="row").fill_nan(None)
    results = ProbabilisticPCA(1).fit(frame).impute(frame[names[::-1]], return_std=True)
    arrays = ProbabilisticPCA(1).fit(X).impute(X, return_std=True)
    for result, array in zip(results, arrays, strict=True):
        assert type(result) is type(frame)
        assert list(result.columns) == names[::-1]
        assert_allclose(result.to_numpy(), array[:, ::-1])
        assert library == "polars" or result.index.equals(frame.index)


@both_noises
def test_empty_rows_change_nothing(rng, noise):
    X = draw(rng, 50, 5, 1)
    padded = np.vstack([X, np.full((9, 5), np.nan)])
    model, plain = (ProbabilisticPCA(noise=noise).fit(A) for A in (padded, X))
    assert_allclose(model.get_covariance(), plain.get_covariance())
    assert_allclose(model.impute(padded)[-1], model.mean_)
    assert_allclose(model.score_samples(padded)[-1], 0, atol=1e-12)


@both_noises
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_constant_column_with_gaps(rng, noise, dtype):
    X = hide(rng, np.insert(draw(rng, 200, 8, 2), 0, 0.1, axis=1)).astype(dtype)
    model = ProbabilisticPCA(noise=noise).fit(X)
    assert model.n_components_ == 2
    assert_allclose(model.impute(X)[:, 0], dtype(0.1))
    assert_allclose(model.score_samples(X).sum(), model.log_likelihood_)


@both_noises
def test_wide_data_form_nothing_square(rng, noise):
    X = hide(rng, draw(rng, 60, 20_000, 2))
    tracemalloc.start()
    model = ProbabilisticPCA(2, noise=noise).fit(X)
    model.impute(X, return_std=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * X.nbytes + 50e6
    with pytest.raises(ValueError, match="too large to form"):
        model.get_covariance()


def test_chunks_on_threads_add_up(rng):
    X = hide(rng, draw(rng, 3000, 100, 2))
    X[:1000] = np.nan_to_num(X[:1000], nan=np.nanmean(X, axis=0))  # one chunk without gaps
    for count in (1, 3):
        with threadpool_limits(count):
            model = ProbabilisticPCA(2).fit(X)
        assert_allclose(model.log_likelihood_, model.score_samples(X).sum(), rtol=1e-12)


def test_running_out_of_steps_warns(rng):
    with pytest.warns(ConvergenceWarning, match="after 2 steps"):
        model = ProbabilisticPCA(2, max_iter=2).fit(hide(rng, draw(rng, 50, 6, 2)))
    assert (model.n_iter_, model.converged_) == (2, False)


def test_faults_are_named(rng):
    frame = pd.DataFrame(hide(rng, draw(rng, 30, 4, 1)), columns=list("abcd"))
    for settings, X, message in [
        ({}, frame.assign(c=np.nan), "Column 'c' of X has no observed value"),
        ({}, frame.assign(d=np.inf), "infinity at row 0, column 'd'"),
        ({}, frame * 0, "Every column of X is constant"),
        ({"n_components": 4}, frame, "fewer components than there are columns"),
        ({"n_components": 3}, rng.normal(size=(3, 9)), "Ask for at most 1"),
        ({"noise": "full"}, frame, "noise must be one of"),
    ]:
        with pytest.raises(ValueError, match=message):
            ProbabilisticPCA(**settings).fit(X)
    with pytest.raises(ValueError, match="a column for each of the 1 components"):
        ProbabilisticPCA(1).fit(frame).inverse_transform(np.ones((3, 2)))


def test_a_lone_wild_cell_is_drawn_in_but_a_remote_row_is_not(rng):
    model = ProbabilisticPCA(1, noise="diagonal").fit(draw(rng, 200, 6, 1, 0.01))
    remote = model.inverse_transform([[500]])
    gappy = np.where(np.arange(6) == 0, np.nan, [model.mean_, model.mean_, remote[0]])
    gappy[:2, 1] = 1e3, 1e6
    with pytest.warns(UserWarning, match=r"2 cell\(s\) in column\(s\) 1 lie over 10"):
        filled = model.impute(gappy)
    assert_allclose(filled[:, 0], [filled[0, 0], filled[0, 0], remote[0, 0]], rtol=1e-4)
    assert_array_equal(filled[:, 1:], gappy[:, 1:])
    with pytest.warns(UserWarning, match="2 cell"):
        scores = model.transform(gappy)
    assert_allclose(scores, model.transform(filled))
    # Complete rows have no gap for a wild cell to move, so there is nothing to warn of.
    assert_array_equal(model.impute(filled), filled)


def test_a_sample_that_cannot_fit_in_memory_is_refused(rng):
    with pytest.raises(ValueError, match=r"rows of 6 columns would take .* GB"):
        ProbabilisticPCA(1).fit(draw(rng, 20, 6, 1)).sample(10**13)


def test_too_many_factors_for_the_memory_are_refused(rng, monkeypatch):
    monkeypatch.setattr("lowfold.memory.available_memory", lambda: 1e5)
    with pytest.raises(ValueError, match="10 factors of 20 columns would take"):
        ProbabilisticPCA(10).fit(hide(rng, draw(rng, 50, 20, 2)))


def test_columns_in_mixed_units_reach_the_largest_count_in_two_fits(monkeypatch):
    rng = np.random.default_rng(0)
    X = draw(rng, 200, 30, 3) * np.geomspace(1, 1000, 30)
    X[rng.random(X.shape) < 0.01] = np.nan
    tried, fit = [], fitting._rough_fit
    monkeypatch.setattr(
        fitting, "_rough_fit", lambda problem, d: tried.append(d) or fit(problem, d)
    )
    assert fitting._penalised_count(FactorProblem(X, is_isotropic=True)) == 20
    assert sorted(tried) == [19, 20]


@both_noises
@pytest.mark.parametrize("kind", ["few-rows", "copied-rows", "dependent-columns", "gaps"])
def test_a_count_that_leaves_no_noise_is_refused_with_the_largest_that_does(rng, noise, kind):
    X, most = {
        "few-rows": (rng.normal(size=(6, 50)), 4),
        "copied-rows": (np.tile(rng.normal(size=(6, 50)), (10, 1)), 4),
        "dependent-columns": (draw(rng, 100, 9, 4, spread=0), 3),
        "gaps": (np.where(np.tile(np.eye(6), 8), np.nan, rng.normal(size=(6, 48))), 3),
    }[kind]
    for count in (most + 1, 60):
        with pytest.raises(ValueError, match=f"Ask for at most {most}"):
            ProbabilisticPCA(count, noise=noise).fit(X)
    assert ProbabilisticPCA(noise=noise).fit(X).n_components_ <= most
    assert ProbabilisticPCA(most).fit(X).noise_variance_ > 1e-3


def test_rows_on_a_line_have_no_sound_count(rng):
    with pytest.raises(ValueError, match="No count is sound: use PCA"):
        ProbabilisticPCA().fit(draw(rng, 30, 4, 1, spread=0))
