import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, softmax
from sklearn.exceptions import ConvergenceWarning

from lowfold.variational import (
    Beta,
    Binomial,
    Categorical,
    Dirichlet,
    Factor,
    Gamma,
    GammaRate,
    Gaussian,
    Linear,
    Logistic,
    Multinomial,
    Normal,
    Poisson,
    Variable,
    Wishart,
    ascend,
)
from lowfold.variational.engine.logistic import softplus_means


def never_falls(posterior):
    return np.diff(posterior.elbo_history).min() > -1e-11 * (1 + abs(posterior.elbo))


def deviation(values, chances):
    return np.sqrt(np.sum(chances * (values - np.sum(chances * values)) ** 2))


def test_normal_mean_is_exact_in_one_sweep(rng):
    y, mean = rng.normal(size=12), Variable("mean", Gaussian(1, 9))
    posterior = ascend([Normal(y, mean, 4)], accelerate=False)
    evidence = stats.multivariate_normal(np.ones(12), 9 + np.eye(12) / 4).logpdf(y)
    assert_allclose(posterior.elbo_history, [evidence] * 2)
    assert_allclose(posterior[mean].var(), 1 / (48 + 1 / 9))


def test_linear_model_reaches_its_evidence(rng):
    X, y = rng.normal(size=(20, 3)), rng.normal(size=20)
    posterior = ascend([Linear(y, X, Variable("w", Gaussian(np.zeros(3), 2)), 4)])
    marginal = stats.multivariate_normal(cov=2 * X @ X.T + np.eye(20) / 4)
    assert_allclose(posterior.elbo, marginal.logpdf(y))
    assert_allclose(posterior.covariance(), np.linalg.inv(4 * X.T @ X + np.eye(3) / 2))


def test_counts_reach_their_evidence_and_covariance():
    chance = ascend([Binomial([3, 1], [10, 4], Variable("x", Beta([2, 2], 3)))])
    assert_allclose(chance.elbo, stats.betabinom([10, 4], 2, 3).logpmf([3, 1]).sum())
    rate = ascend([Poisson([5, 0], Variable("x", Gamma([2, 2], 3)), [1, 0], exposure=2)])
    assert_allclose(rate.elbo, stats.nbinom(2, 3 / 5).logpmf([5, 0]).sum())
    for posterior in (chance, rate):
        assert_allclose(posterior.standard_deviations("x"), posterior["x"].std())
    shares = ascend([Multinomial([4, 0, 2], Variable("x", Dirichlet([1, 2, 3])))])
    assert_allclose(shares.elbo, stats.dirichlet_multinomial([1, 2, 3], 6).logpmf([4, 0, 2]))
    assert_allclose(shares.covariance(), shares["x"].cov())


def test_precision_matrix_reaches_its_evidence(rng):
    x, precision = rng.normal(size=(1, 2)), Variable("precision", Wishart(5, np.eye(2)))
    posterior = ascend([Normal(x, 0, precision)])
    assert_allclose(posterior.elbo, stats.multivariate_t(shape=np.eye(2) / 4, df=4).logpdf(x))
    assert_allclose(posterior.standard_deviations(precision) ** 2, posterior[precision].var())


@pytest.mark.parametrize("accelerate", [False, True])
def test_linear_response_is_exact_on_a_gaussian(accelerate):
    class Correlated(Factor):
        variables = (Variable("a", start=Gaussian(1, 1)), Variable("b", start=Gaussian(2, 1)))

        def expected_log_density(self, q):
            (a, aa), (b, bb) = (q[v].statistics for v in self.variables)
            return -(aa + bb - 1.8 * a * b).item() / 0.38 - np.log(2 * np.pi * 0.19**0.5)

        def message(self, variable, q):
            (other,) = set(self.variables) - {variable}
            return 0.9 * q[other].mean / 0.19, -0.5 / 0.19

    posterior = ascend([Correlated()], accelerate=accelerate)
    assert never_falls(posterior)
    assert_allclose(posterior.elbo, np.log(0.19) / 2, atol=1e-7)
    assert_allclose(posterior["a"].var(), 0.19)
    assert_allclose(posterior.covariance("a", "b"), [[1, 0.9], [0.9, 1]], rtol=1e-6)


@pytest.mark.parametrize(("shift", "unit"), [(0, 1), (1e4, 1), (1e8, 1), (0, 1e-8), (0, 1e8)])
def test_group_means_match_quadrature(rng, shift, unit):
    groups = np.repeat(np.arange(40), 2)
    y = rng.normal(size=40)[groups] + rng.normal(size=80)
    mean = Variable("mean", Gaussian(shift, 100 * unit**2))
    effects = Variable("effects", start=Gaussian(np.full((40, 1), shift), unit**2))
    between = Variable("between", Gamma(5, 5 * unit**2))
    posterior = ascend(
        [Normal(shift + unit * y, effects, unit**-2, groups), Normal(effects, mean, between)]
    )
    m, t = np.meshgrid(np.linspace(-2, 2, 81), np.linspace(0.05, 6, 200))
    logs = stats.norm(m, np.sqrt(0.5 + 1 / t)).logpdf(y.reshape(40, 2).mean(axis=1)[:, None, None])
    chances = softmax(logs.sum(axis=0) - m**2 / 200 + 4 * np.log(t) - 5 * t)
    assert_allclose(posterior.standard_deviations(mean) / unit, deviation(m, chances), rtol=0.1)
    assert posterior[mean].std() / unit < 0.9 * deviation(m, chances)
    spread = posterior.standard_deviations(between) * unit**2
    assert_allclose(spread, deviation(t, chances), rtol=0.1)


def test_a_latent_variable_for_each_row(rng):
    y = rng.normal(size=20_000) + 1.5 * (rng.random(20_000) < 0.3)
    logs = stats.norm([1.5, 0]).logpdf(y[:, None])
    share = Variable("share", Beta(1, 1))
    labels = Variable("labels", start=Categorical(np.full(logs.shape, 0.5)))

    class Mixture(Factor):
        variables = (labels, share)

        def expected_log_density(self, q):
            return np.sum(q[labels].mean * (logs + q[share].statistics))

        def message(self, variable, q):
            if variable is labels:
                return (logs + q[share].statistics,)
            return tuple(q[labels].mean.sum(axis=0))

    posterior = ascend([Mixture()])
    tracemalloc.start()
    corrected = posterior.standard_deviations(share)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    grid = np.linspace(0.26, 0.34, 41)
    exact = deviation(grid, softmax(np.log(np.exp(logs) @ [grid, 1 - grid]).sum(axis=0)))
    assert_allclose(corrected, exact, rtol=0.01)
    assert posterior[share].std() < 0.7 * exact
    assert peak < 30 * logs.nbytes
    with pytest.raises(ValueError, match="40,000 entries"):
        posterior.covariance(labels)


@pytest.mark.parametrize("seed", range(4))
def test_the_bound_never_falls(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(3, size=(30, 3))
    w = Variable("w", start=Gaussian(np.zeros(3), 1))
    shrinkage = Variable("shrinkage", start=Gamma(np.ones(3), 1))
    centre, precision = Variable("c", Gaussian([0, 0, 0], 9)), Variable("P", Wishart(4, np.eye(3)))
    factors = [
        Logistic(X[:, 0] > 0, X, w),
        Linear(X[:5, 0], X[:5], w, Variable("noise", Gamma(1, 1))),
        Normal(w, 0, shrinkage),
        GammaRate(shrinkage, 2, Variable("rate", Gamma(1, 1))),
        Normal(X, centre, precision),
    ]
    slow, quick = ascend(factors, accelerate=False), ascend(factors)
    assert never_falls(slow)
    assert never_falls(quick)
    assert_allclose(quick.elbo, slow.elbo, atol=1e-6)


@pytest.mark.parametrize("variance", [0, 0.01, 0.011, 4, 400])
def test_logistic_expectations(variance):
    means, z = np.array([-15, -1, 0.3, 8]), np.linspace(-10, 10, 8001)
    x = means[:, None] + np.sqrt(variance) * z
    s, variances = expit(x), np.full(4, variance)
    b = s * (1 - s)
    exact = np.array([np.logaddexp(0, x), s, b, b * (1 - 2 * s), b * (1 - 6 * b)])
    ours = [*softplus_means(means, variances), *softplus_means(means, variances, higher=True)]
    assert_allclose(ours, exact @ softmax(-(z**2) / 2), atol=1e-7)


def test_running_out_of_steps_warns():
    with pytest.warns(ConvergenceWarning):
        assert not ascend([Poisson(1, Variable("x", Gamma(1, 1)))], max_iter=1).converged


def test_mistakes_are_named():
    mean, rate = Variable("mean", Gaussian(np.zeros((2, 1)), 1)), Variable("rate", Gamma(1, 1))
    for mistake, message in [
        (lambda: Normal([1, np.nan], mean, 1), "NaN at row 1"),
        (lambda: Normal([1, 2, 3], mean, 1), "with groups"),
        (lambda: Normal([1, 2, 3], mean, 1, [0, 1, 2]), "holds 2 at row 2"),
        (lambda: Normal([1, 2], rate, 1), "Gaussian family"),
        (lambda: Normal([1, 2], mean, -1), "positive definite"),
        (lambda: Poisson([1, 0.5], rate), "0.5 at row 1"),
        (lambda: Binomial([1, 5], 4, Variable("x", Beta(1, 1))), "Row 1 has more"),
        (lambda: Variable("x"), "a prior or a start"),
        (lambda: ascend([Poisson(1, Variable("rate", Gamma(1, 1))), Poisson(1, rate)]), "Rename"),
        (lambda: ascend([Poisson(1, rate)])["mean"], "no 'mean'"),
    ]:
        with pytest.raises((ValueError, TypeError, KeyError), match=message):
            mistake()


class Exponential(Factor):
    """Three waits that sum to 6, whose true message is (3, −6)."""

    def __init__(self, rate, says):
        self.variables, self.says = (rate,), says

    def expected_log_density(self, q):
        return np.dot((3, -6), q[self.variables[0]].statistics)

    def message(self, variable, q):
        return self.says


@pytest.mark.parametrize("says", [(9, -6), (3, -3), (2, -6), (0, 0)])
def test_a_wrong_message_that_converges_is_reported(says):
    with pytest.warns(RuntimeWarning, match="Exponential to 'rate' is not the gradient"):
        ascend([Exponential(Variable("rate", Gamma(1, 1)), says)])


def test_malformed_models_are_named():
    rate = Variable("rate", Gamma(1, 1))
    assert ascend(Exponential(rate, (3, -6)))["rate"].mean() == pytest.approx(4 / 7)
    for factors, words in [
        ([Exponential(rate, 3)], "tuple of 2"),
        ([Exponential(rate, (3,))], "tuple of 2"),
        ([Exponential(Gamma(1, 1), (3, -6))], "only Variables"),
        ([rate], "only factors"),
    ]:
        with pytest.raises(TypeError, match=words):
            ascend(factors)
