import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.linalg import fractional_matrix_power

from lowfold import GlobalFrechetRegression, LocalFrechetRegression, confidence_band
from lowfold.inference.bands.errors import as_displacements
from lowfold.inference.bands.estimates import LinearEstimates, global_estimates
from lowfold.inference.resampling import Units
from lowfold.plot import png_bytes
from lowfold.spaces import (
    AffineInvariant,
    BuresWasserstein,
    CustomMetric,
    Grassmann,
    KendallShape,
    LogEuclidean,
    Sphere,
    Wasserstein,
)

SHAPE = stats.norm.ppf((np.arange(10) + 0.5) / 10)
GLOBAL = GlobalFrechetRegression(Wasserstein())
LOCAL = LocalFrechetRegression(Wasserstein(), 0.4)


def quantiles(rng, n=60, p=1):
    X = rng.uniform(-1, 1, (n, p))
    noise = rng.normal(size=(n, 1)) * (1 + X[:, :1] / 2)
    return X, X[:, :1] + noise + rng.gamma(4, 1 / 4, (n, 1)) * SHAPE


def test_the_mean_of_a_symmetric_sample_gets_students_interval(rng):
    y = 3 + np.outer([1, -1], rng.normal(size=6)).ravel()
    ball = confidence_band(
        GlobalFrechetRegression(), np.ones((12, 1)), y, [[1]], n_resamples=99_999
    )
    expected = stats.ttest_1samp(y, 0).confidence_interval()
    assert_allclose(
        ball.to_frame().loc[0, ["lower", "upper"]], expected, atol=0.01 * ball.radius[0]
    )


@pytest.mark.parametrize("count", [4, 10, 30])
@pytest.mark.parametrize("model", [GlobalFrechetRegression(), GLOBAL], ids=["ball", "band"])
def test_the_rate_of_a_rare_event_reaches_its_exact_upper_limit(model, count):
    y = np.outer(np.arange(400) < count, [1.0, 1.0])
    found = confidence_band(model, np.ones((400, 1)), y, [[1]], n_resamples=9999)
    exact = stats.binomtest(count, 400).proportion_ci().high
    assert found.contains(np.full(2, 0.96 * exact)).all()
    assert not found.contains(np.full(2, 1.04 * exact)).any()


def test_grouped_errors_are_bell_and_mccaffreys(rng):
    X, y = quantiles(rng, p=2)
    groups, design = rng.integers(12, size=60), np.c_[np.ones(60), X]
    solver = np.linalg.pinv(design)
    leaves = np.eye(60) - design @ solver
    expected = sum(
        (solver[1, g] @ fractional_matrix_power(leaves[np.ix_(g, g)], -0.5) @ (leaves @ y)[g]) ** 2
        for g in (groups == k for k in np.unique(groups))
    )
    units = Units.of(groups, y)
    fit = global_estimates(X, np.eye(1, 2), units, slopes=True)
    assert_allclose(np.sum(units.totals(fit.inflated.T * fit.residuals(y)) ** 2, axis=0), expected)


def test_degrees_of_freedom_follow_their_definition(rng):
    X, groups = rng.standard_cauchy((40, 2)), rng.integers(15, size=40)
    units, kernel = Units.of(groups, X), rng.uniform(size=40)
    fit = LinearEstimates.of(np.c_[np.ones(40), X], kernel, np.eye(3)[1:2], units)
    contributions = units.totals(fit.inflated.T * fit.residuals(np.eye(40)))
    covariance = contributions @ (np.eye(40) + (groups == groups[:, None])) @ contributions.T
    assert_allclose(fit.dof, np.trace(covariance) ** 2 / np.sum(covariance**2))


def test_many_equal_dimensions_give_the_chi_squared_radius(rng):
    y = rng.normal(size=(60, 200))
    ball = confidence_band(GlobalFrechetRegression(), np.ones((60, 1)), y, [[1]])
    assert_allclose(ball.radius, np.sqrt(stats.chi2.ppf(0.95, 200) / 60), rtol=0.025)


def test_curvature_lengthens_a_pull():
    # On a ring at angle θ from the pole, the Hessian is (1 + θ cot θ) / 2.
    ring = Sphere.from_lat_lon(np.full(8, 30), 45 * np.arange(8))
    pulls = np.eye(2, 3)
    moves = as_displacements(Sphere(), np.eye(3)[2], ring, np.full(8, 1 / 8), pulls)
    assert_allclose(np.linalg.norm(moves, axis=1), 2 / (1 + np.pi / 3 / np.tan(np.pi / 3)))


def test_bands_cover(rng):
    def covers():
        X, y = quantiles(rng)
        at = np.array([[0], [1]])
        return confidence_band(GLOBAL, X, y, at, level=0.8, n_resamples=199).contains(at + SHAPE)

    assert 0.73 < np.mean([covers().all() for _ in range(300)]) < 0.87


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_local_bands_remove_the_bias_of_curvature(kernel, rng):
    X, at = rng.uniform(-1, 1, (200, 2)), np.array([[0, 0], [1, 0.5]])

    def truth(X):
        return (X[:, :1] ** 2 + X[:, :1] * X[:, 1:]) + SHAPE

    model = LocalFrechetRegression(Wasserstein(), 0.5, kernel).fit(X, truth(X))
    assert np.abs(model.predict(at) - truth(at)).max() > 0.01
    assert_allclose(confidence_band(model, X, truth(X), at).estimate, truth(at), atol=1e-10)


def test_a_period_is_respected(rng):
    X, y = quantiles(rng)
    model = LocalFrechetRegression(Wasserstein(), 0.3, period={0: 2})
    band = confidence_band(model, X, y, [[-1], [1]])
    assert_allclose(band.lower[0], band.lower[1])


def test_many_queries_agree_with_one_and_with_the_fit(rng):
    X, y = quantiles(rng, p=2)
    band = confidence_band(GLOBAL, X, y, X[:9], jointly=False)
    assert_allclose(band.estimate, GlobalFrechetRegression(Wasserstein()).fit(X, y).predict(X[:9]))
    assert_allclose(band.upper[:1], confidence_band(GLOBAL, X, y, X[:1]).upper)
    assert np.all(confidence_band(GLOBAL, X, y, X[:9]).upper > band.upper)


@pytest.mark.parametrize("model", [GLOBAL, LOCAL])
def test_order_shift_units_and_threads_change_nothing(model, rng):
    X, y = quantiles(rng)
    groups, order = rng.integers(20, size=60), rng.permutation(60)
    band = confidence_band(model, X, y, X[:2], groups=groups)
    moved = confidence_band(
        model, X[order] + 1e8, 1e-8 * y[order], X[:2] + 1e8, groups=-groups[order], n_jobs=2
    )
    assert_allclose(1e8 * moved.upper, band.upper, atol=1e-5)


def test_constant_and_repeated_columns_change_nothing(rng):
    X, y = quantiles(rng)
    wide = np.c_[X, X, np.ones(60)]
    expected = confidence_band(GLOBAL, X, y, X[:2]).upper
    assert_allclose(confidence_band(GLOBAL, wide, y, wide[:2]).upper, expected)
    with pytest.raises(ValueError, match=r"effect of 'x1'.*collinear"):
        confidence_band(GLOBAL, wide, y, effect=1)


def test_copies_within_groups_add_no_certainty(rng):
    X, y = quantiles(rng)
    rows = np.arange(60).repeat(4)
    once = confidence_band(GLOBAL, X, y, effect=0, n_resamples=9999)
    copied = confidence_band(GLOBAL, X[rows], y[rows], effect=0, groups=rows, n_resamples=9999)
    assert_allclose(copied.upper - copied.lower, once.upper - once.lower, rtol=0.03)


def test_bands_are_quantile_functions_within_the_bounds(rng):
    X, y = quantiles(rng)
    y = np.maximum(y, 0) * (SHAPE > -1)
    band = confidence_band(
        GlobalFrechetRegression(Wasserstein(bounds=(0, None))), X, y, [[-3], [0]]
    )
    assert np.all(np.diff([band.lower, band.upper]) >= 0)
    assert band.lower.min() == 0
    assert band.contains(band.estimate).all()


@pytest.mark.parametrize("y", [np.tile(SHAPE, (60, 1)), np.full(60, 3.0)])
def test_no_noise_gives_no_width(y, rng):
    model = GLOBAL if y.ndim == 2 else GlobalFrechetRegression()
    found = confidence_band(model, rng.normal(size=(60, 1)), y, [[0]])
    assert found.contains(y[0]).all()
    assert not found.contains(y[0] + 1e-9).any()


def test_effects_of_labels_print_tabulate_and_plot(rng):
    X, y = quantiles(rng)
    frame = pd.DataFrame({"$arm_{$": ["a", "b", "c"] * 20, "dose": X[:, 0]})
    band = confidence_band(GLOBAL, frame, y, effect=["dose", "$arm_{$"])
    design = np.c_[X, np.tile(np.eye(3)[:, 1:], (20, 1)), np.ones(60)]
    assert_allclose(band.estimate, np.linalg.lstsq(design, y)[0][:3])
    assert "$arm_{$: c − a" in repr(band)
    assert band.to_frame().shape == (30, 5)
    assert png_bytes(band.plot())
    assert png_bytes(confidence_band(LOCAL, frame, y, frame[:8]).plot())


@pytest.mark.parametrize("fitter", [GlobalFrechetRegression, LocalFrechetRegression])
@pytest.mark.parametrize(
    "space",
    [Sphere(), Grassmann(), KendallShape(), LogEuclidean(), AffineInvariant(), BuresWasserstein()],
    ids=repr,
)
def test_balls_hold_the_centre_of_symmetric_noise(space, fitter, rng):
    def points(noise):
        factors = np.eye(3) + 0.1 * noise
        if isinstance(space, Sphere):
            return space.lift(factors[:, 0])
        return (
            factors[:, :, :2]
            if isinstance(space, Grassmann | KendallShape)
            else factors @ factors.mT
        )

    noise = rng.normal(size=(30, 3, 3))
    X, y = np.tile(rng.uniform(-1, 1, (30, 1)), (2, 1)), points(np.r_[noise, -noise])
    ball = confidence_band(fitter(space), X, y, [[0], [0.5]])
    assert ball.contains(points(0 * noise)[0]).all()
    assert not ball.contains(points(3 * noise[:2])).any()
    assert "the true mean" in repr(ball)


@pytest.mark.parametrize("count", [1, 3, 12])
def test_balls_plot(count, rng):
    X, y = quantiles(rng)
    for responses in y, y[:, 0]:
        ball = confidence_band(GlobalFrechetRegression(), X, responses, X[:count])
        assert_array_equal(ball.to_frame()["radius"], ball.radius)
        assert len(ball.plot().axes[0].lines[0].get_ydata()) == count


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (GLOBAL, {}, "either at"),
        (GLOBAL, {"effect": 0, "level": 95}, "between 0 and 1"),
        (GLOBAL, {"effect": 0, "level": 0.9999}, "10000 resamples"),
        (GLOBAL, {"effect": 0, "n_resamples": 10**13}, "GB.*Lower n_resamples"),
        (GLOBAL, {"at": [[np.nan]]}, "NaN"),
        (LOCAL, {"effect": 0}, "needs GlobalFrechetRegression"),
        (GlobalFrechetRegression(CustomMetric(max)), {"at": [[0]]}, "only distances"),
    ],
)
def test_refusals(model, settings, message, rng):
    with pytest.raises(ValueError, match=message):
        confidence_band(model, *quantiles(rng), **settings)


def test_an_effect_that_rests_on_one_group_is_refused(rng):
    X, y = quantiles(rng)
    groups = np.arange(60) // 5
    X = np.c_[X, groups == 0]
    assert np.isfinite(confidence_band(GLOBAL, X, y, effect=0, groups=groups).upper).all()
    with pytest.raises(ValueError, match="single row or group"):
        confidence_band(GLOBAL, X, y, effect=1, groups=groups)


def test_a_bend_that_noise_hides_from_cross_validation_is_still_covered():
    at, hits = np.array([[-0.5], [0.5]]), []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-1, 1, (100, 1))
        y = np.sin(2 * x) + 0.6 * rng.normal(size=(100, 1))
        model = LocalFrechetRegression().fit(x, y)
        if model.bandwidth_[0] > 1:
            hits.append(confidence_band(model, x, y, at).contains(np.sin(2 * at)).all())
    assert len(hits) > 20
    assert np.mean(hits) > 0.75


def test_one_wild_cell_widens_its_level_by_little_more_than_its_variance(rng):
    X, y = rng.normal(size=(40, 1)), 100 * np.arange(50.0) + rng.normal(size=(40, 50))
    y[0, -1] += 30
    band = confidence_band(GlobalFrechetRegression(Wasserstein()), X, y, X.mean(0, keepdims=True))
    widths = (band.upper - band.lower)[0] / y.std(axis=0)
    assert widths[-1] < 1.1 * np.median(widths)
