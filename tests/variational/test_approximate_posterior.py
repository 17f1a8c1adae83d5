import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import digamma, expit, gammaln, polygamma, softmax

from lowfold import approximate_posterior

families = pytest.mark.parametrize("family", ["full", "diagonal"])


def gaussian(mean, correlation, scales=1.0):
    precision = np.linalg.inv(correlation)

    def log_density(x):
        z = (x - mean) / scales
        return -z @ precision @ z / 2, -precision @ z / scales

    return log_density


def log_gamma(x):
    return np.sum(3 * x - np.exp(x)), 3 - np.exp(x)


def funnel(x):
    v, z, precision = x[0], x[1:], np.exp(-x[0])
    energy = precision * z @ z / 2
    gradient = np.append(-v / 9 - len(z) / 2 + energy, -precision * z)
    return -(v**2) / 18 - len(z) * v / 2 - energy, gradient


def two_modes(gap):
    return lambda x: (np.logaddexp(gap * x, -gap * x) - x**2 / 2, gap * np.tanh(gap * x) - x)


def student(freedom):
    power = (freedom + 1) / 2
    return lambda x: (-power * np.log(freedom + x**2).sum(), -2 * power * x / (freedom + x**2))


@families
def test_correlated_gaussian(family):
    covariance = np.array([[1, 0.9], [0.9, 1]])
    fit = approximate_posterior(gaussian(2, covariance), [0, 5], family=family)
    evidence = np.log(2 * np.pi * np.sqrt(0.19))
    np.testing.assert_allclose(fit.mean, 2)
    np.testing.assert_allclose(fit.covariance, covariance, rtol=1e-7)
    np.testing.assert_allclose(fit.mean_field_covariance, 0.19 * np.eye(2), rtol=1e-7)
    assert fit.elbo == pytest.approx(evidence + (family == "diagonal") * np.log(0.19) / 2)
    assert fit.log_evidence == pytest.approx(evidence)
    np.testing.assert_allclose(fit.interval(0.9), [stats.norm(2).interval(0.9)] * 2)
    np.testing.assert_allclose(np.cov(fit.sample(20_000, 0).T), covariance, atol=0.04)


@families
@pytest.mark.parametrize("distance", [0, 1e3, 1e8])
def test_scales_and_start_do_not_matter(family, distance):
    scales, correlation = np.logspace(-6, 6, 5), 0.01 * np.eye(5) + 0.99
    start = distance * np.array([1, -1, 1, 1, -1])
    fit = approximate_posterior(gaussian(50 * scales, correlation, scales), start, family=family)
    np.testing.assert_allclose(fit.mean / scales, 50, atol=2e-3)
    np.testing.assert_allclose(fit.covariance / np.outer(scales, scales), correlation, rtol=1e-5)


@families
@pytest.mark.parametrize("start", [0, 300, -1e4])
def test_skewed_target_that_overflows(family, start):
    scales = np.array([1e-6, 1, 1e6])

    def log_density(x):
        value, gradient = log_gamma(x / scales)
        return value, gradient / scales

    fit = approximate_posterior(log_density, start * scales, family=family)
    np.testing.assert_allclose(fit.mean / scales, digamma(3), atol=0.02)
    np.testing.assert_allclose(fit.sd / scales, polygamma(1, 3) ** 0.5, rtol=0.03)
    assert fit.log_evidence == pytest.approx(3 * gammaln(3), abs=0.03)
    assert np.all(np.diff(fit.elbo_history) > 0)


@families
@pytest.mark.parametrize("link", ["logistic", "poisson"])
def test_regression_matches_quadrature(family, link):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(30), rng.normal(1, 1, 30)])
    y = rng.poisson(np.exp(X[:, 1] / 2)) if link == "poisson" else rng.random(30) < expit(X[:, 1])

    def log_density(b):
        eta = b @ X.T
        mean = np.exp(eta) if link == "poisson" else expit(eta)
        cumulant = mean if link == "poisson" else np.logaddexp(0, eta)
        return (y * eta - cumulant).sum(-1) - (b * b).sum(-1) / 18, (y - mean) @ X - b / 9

    grid = np.mgrid[-6:6:0.05, -6:6:0.05].reshape(2, -1).T
    truth = np.cov(grid.T, aweights=softmax(log_density(grid)[0]), ddof=0)
    fit = approximate_posterior(log_density, [40, -30], family=family)
    np.testing.assert_allclose(fit.sd, np.sqrt(truth.diagonal()), rtol=0.05)


@families
def test_covariance_is_the_response_to_a_tilt(family):
    def fit(tilt):
        def log_density(x):
            value, slope = log_gamma(x.sum())
            return value - x @ x / 2 + tilt * x[0], slope - x + [tilt, 0]

        return approximate_posterior(log_density, [0, 0], family=family, tol=1e-12)

    response = (fit(0.01).mean - fit(-0.01).mean) / 0.02
    np.testing.assert_allclose(fit(0).covariance[0], response, rtol=0.01)


@pytest.mark.parametrize("start", [1e-8, 1, 1e5])
def test_density_that_is_zero_for_negative_values(start):
    def log_density(x):
        return (19 * math.log(x[0]) - x[0], 19 / x - 1) if x[0] > 0 else (-np.inf, None)

    fit = approximate_posterior(log_density, start)
    np.testing.assert_allclose([fit.mean[0], fit.sd[0]], [20, 20**0.5], rtol=0.03)


def test_start_beside_a_wall():
    fit = approximate_posterior(lambda x: (np.log(x > 0) - (x - 8) ** 2 / 2, 8 - x), 1e-3)
    np.testing.assert_allclose([fit.mean[0], fit.sd[0]], [8, 1], rtol=0.01)


@families
def test_laplace_prior(family):
    def log_density(x):
        return -np.sum((x - 0.5) ** 2 / 2 + np.abs(x)), 0.5 - x - np.sign(x)

    grid = np.linspace(-8, 8, 1601)
    variance = np.cov(grid, aweights=softmax([log_density(x)[0] for x in grid]), ddof=0)
    fit = approximate_posterior(log_density, [0, 3], family=family)
    np.testing.assert_allclose(fit.sd, np.sqrt(variance), rtol=0.1)


def test_single_precision():
    fit = approximate_posterior(lambda x: log_gamma(x.astype(np.float32)), [0, 0])
    np.testing.assert_allclose(fit.sd, polygamma(1, 3) ** 0.5, rtol=0.03)


def test_many_dimensions():
    fit = approximate_posterior(log_gamma, np.zeros(200))
    np.testing.assert_allclose(fit.sd, polygamma(1, 3) ** 0.5, rtol=0.1)
    assert fit.family == "diagonal"
    assert fit.n_calls < 60_000


@families
@pytest.mark.parametrize(
    ("log_density", "start", "words"),
    [
        (funnel, np.ones(2), "funnel"),
        (funnel, np.ones(10), "funnel"),
        (two_modes(2), 0.3, "more than one mode"),
        (two_modes(5), 4, "more than one mode"),
        (student(1), 3, "tails are heavy"),
        (student(2), np.ones(3), "tails are heavy"),
        (lambda x: (-(x[0] ** 2), np.array([-2 * x[0], 0])), [1, 1], "improper"),
        (lambda x: (-((x[0] - x[1]) ** 2), 2 * (x[::-1] - x)), [1, 0], "improper"),
        (lambda x: (-np.logaddexp(0, -x), expit(-x)), 0, "improper"),
        (lambda x: (np.log(x > 0) - x, -np.ones(1)), 1, "log or logit"),
    ],
)
def test_diagnostic_fires(log_density, start, words, family):
    with pytest.warns(RuntimeWarning, match=words):
        fit = approximate_posterior(log_density, start, family=family, n_draws=256)
    assert not fit.trustworthy
    assert "Do not trust" in repr(fit)


@pytest.mark.parametrize(
    ("log_density", "start", "words"),
    [
        (lambda x: (-x @ x, 2 * x), [1, 2], "does not match"),
        (lambda x: (-x @ x, -x), [0, 0], "does not match"),
        (lambda x: (-x @ x, -2 * x + [0, 1]), [0, 0], r"does not match.*x\[1\]"),
        (lambda x: (-x @ x, 0 * x), [0, 0], "does not match"),
        (lambda x: (-x @ x, -2 * x[:, None]), [1, 2], r"shape \(2, 1\)"),
        (lambda x: (-x * x, -2 * x), [1, 2], "one number"),
        (lambda x: -x @ x, [1, 2], "pair"),
        (log_gamma, [0, np.nan], r"start is nan for x\[1\]"),
        (log_gamma, [1000], "-inf at start"),
        (lambda x: (0, 1 / x), [1, 0], r"gradient for x\[1\] is inf"),
        (log_gamma, np.eye(2), "Flatten"),
        (log_gamma, np.zeros(5001), "at most 5,000"),
    ],
)
def test_errors_name_the_cause(log_density, start, words):
    with pytest.raises((TypeError, ValueError), match=words):
        approximate_posterior(log_density, start)


def test_names_and_repeatability():
    start = pd.Series({"slope": 1.0, "level": 2.0})
    first, second = (approximate_posterior(student(20), start) for _ in range(2))
    assert list(first.summary().index) == ["slope", "level"]
    assert repr(first).endswith("No problem found.")
    np.testing.assert_array_equal(first.covariance, second.covariance)
    assert start.tolist() == [1, 2]


@pytest.mark.parametrize("n_groups", [30, 100])
def test_non_centred_hierarchy_matches_quadrature(n_groups):
    y = np.random.default_rng(0).normal(0, np.sqrt(2), n_groups)

    def log_density(x):
        tau, z = np.exp(x[1]), x[2:]
        r = y - x[0] - tau * z
        return -(r @ r + x @ x) / 2, np.concatenate([[r.sum(), tau * r @ z], tau * r]) - x

    mu, log_tau = grid = np.mgrid[-2:2:0.02, -5:3:0.02].reshape(2, -1)
    marginal = stats.norm.logpdf(y[:, None], mu, np.hypot(1, np.exp(log_tau))).sum(axis=0)
    truth = np.cov(grid, aweights=softmax(marginal - (mu**2 + log_tau**2) / 2), ddof=0)
    fit = approximate_posterior(log_density, np.zeros(n_groups + 2))
    np.testing.assert_allclose(fit.sd[:2], np.sqrt(truth.diagonal()), rtol=0.1)


@pytest.mark.parametrize("d", [1, 5, 60])
@pytest.mark.parametrize(
    ("log_density", "variance"),
    [(student(5), 5 / 3), (lambda x: (-np.abs(x).sum(), -np.sign(x)), 2)],
)
def test_mildly_heavy_tails_widen_the_sds(log_density, variance, d):
    fit = approximate_posterior(log_density, np.ones(d))
    np.testing.assert_allclose(fit.sd, np.sqrt(variance), rtol=0.07)
