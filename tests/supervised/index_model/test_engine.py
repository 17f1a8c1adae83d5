"""The parts of the engine, each against a closed form, SciPy or finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import quad
from scipy.special import expit

from lowfold.preprocessing.table_encoder import TableEncoder
from lowfold.supervised.index_model.basis import Basis
from lowfold.supervised.index_model.covariance import Covariance
from lowfold.supervised.index_model.fit import Fit
from lowfold.supervised.index_model.likelihoods import (
    Bernoulli,
    Gaussian,
    Multinomial,
    MultivariateGaussian,
    NegativeBinomial,
    Tweedie,
)
from lowfold.supervised.index_model.link import Link
from lowfold.supervised.index_model.problem import Problem
from lowfold.supervised.index_model.sweeps import converge

COUNTS = np.array([0.0, 1, 4, 0, 9, 2])
COLUMNS = np.column_stack([COUNTS, COUNTS[::-1] ** 2])
LIKELIHOODS = {
    "gaussian": (Gaussian.of(COUNTS), COUNTS, 1),
    "several": (MultivariateGaussian.of(COLUMNS), COLUMNS, 2),
    "negative-binomial": (NegativeBinomial(9, 0.7), COUNTS, 1),
    "tweedie": (Tweedie(9, 0.7), COUNTS, 1),
    "bernoulli": (Bernoulli(), np.array([0, 1, 1, 0, 1, 0]), 1),
    "multinomial": (Multinomial(3), np.array([0, 1, 2, 0, 1, 2]), 3),
}


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_a_likelihood_has_the_gradient_of_its_objective(name, rng):
    likelihood, y, n_outputs = LIKELIHOODS[name]
    eta, step = rng.normal(size=(2, n_outputs, 6))
    nuisance, step = rng.uniform(0.5, 1, 6), 1e-6 * step
    above, below = (likelihood.objective(y, eta + s, nuisance) for s in (step, -step))
    gradient = likelihood.derivatives(y, eta, nuisance).gradient
    assert_allclose(np.sum(gradient * step, axis=0), (above - below) / 2, rtol=1e-6)


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_a_likelihood_has_the_slopes_of_its_mean(name, rng):
    likelihood, _, n_outputs = LIKELIHOODS[name]
    eta, step = rng.uniform(0, 1, size=(2, n_outputs, 6))
    above, below = (likelihood.mean(eta + s * step, 0 * eta) for s in (1e-6, -1e-6))
    assert_allclose(likelihood.mean_slopes(eta, step[None])[0], (above - below) / 2e-6, atol=1e-7)


@pytest.mark.parametrize("name", ["bernoulli", "multinomial"])
def test_the_information_of_classes_is_their_curvature(name, rng):
    likelihood, y, n_outputs = LIKELIHOODS[name]
    eta, step = rng.normal(size=(2, n_outputs, 6))
    nuisance, step = rng.uniform(0.5, 1, 6), 1e-5 * step
    above, below = (likelihood.derivatives(y, eta + s, nuisance).gradient for s in (step, -step))
    product = likelihood.derivatives(y, eta, nuisance).times(step)
    assert_allclose(product, (below - above) / 2, atol=1e-12)


def test_densities_are_scipys(rng):
    eta, variance = rng.normal(size=(1, 6)), rng.uniform(0.5, 2, 6)
    size = 1 / 0.7
    assert_allclose(
        NegativeBinomial(9, 0.7).log_density(COUNTS, eta, variance),
        stats.nbinom.logpmf(COUNTS, size, size / (size + np.exp(eta[0]))),
    )
    assert_allclose(
        replace(Gaussian.of(COUNTS), centre=0, scale=1).log_density(COUNTS, eta, variance),
        stats.t.logpdf(COUNTS, 10, eta[0], np.sqrt(variance)),
    )


def test_the_tweedie_density_has_its_mass_mean_and_variance():
    ceiling, mean, dispersion = 1000.0, 2.0, 0.05
    likelihood = Tweedie(ceiling, dispersion)

    def density(y):
        return np.exp(likelihood.log_density(np.array([y]), np.log([[mean]]), np.ones(1))[0])

    moments = [quad(lambda y, k=k: y**k * density(y) / ceiling, 0, 200)[0] for k in range(3)]
    variance = dispersion * ceiling**0.5 * mean**1.5
    assert_allclose(moments, [1 - density(0.0), mean, variance + mean**2], rtol=1e-6)


def test_tempering_averages_the_probability():
    eta, variance = np.array([[-2.0, 0.5, 3.0]]), np.array([[0.5, 2.0, 4.0]])
    draws = stats.norm.ppf((np.arange(2000)[:, None] + 0.5) / 2000, eta, np.sqrt(variance))
    assert_allclose(Bernoulli().mean(eta, variance)[1], expit(draws).mean(axis=0), atol=0.01)


@pytest.mark.parametrize("shape", [(4, 30), (30, 4)])
def test_both_forms_of_the_covariance_are_the_inverse(shape, rng):
    features, queries = rng.normal(size=shape), rng.normal(size=(shape[0], 3))
    weights, prior = rng.uniform(0.5, 2, shape[1]), rng.uniform(0.1, 3, shape[0])
    exact = np.linalg.inv((features * weights) @ features.T + np.diag(1 / prior))
    covariance, log_determinant = Covariance.of(features, weights, prior)
    assert_allclose(covariance.block(np.arange(shape[0])), exact, atol=1e-12)
    assert_allclose(covariance.diagonal(), exact.diagonal())
    assert_allclose(covariance.times(queries[:, 0]), exact @ queries[:, 0])
    assert_allclose(covariance.variances(queries), np.diag(queries.T @ exact @ queries))
    assert_allclose(log_determinant, np.log(prior).sum() - np.linalg.slogdet(exact)[1])


def test_the_links_slopes_and_shift(rng):
    link = Link(np.array([0.5, 2.0]), rng.normal(size=(7, 2)), rng.normal(size=(3, 10)))
    U, step = rng.normal(size=(2, 5)), 1e-6 * rng.normal(size=(2, 5))
    change, features = (link(U + step) - link(U - step)) / 2, link.features(U)
    assert_allclose(link.heights @ features, link(U))
    assert_allclose(link.slopes(features).push(step), change, rtol=1e-6)
    by_features = np.einsum("cm,mkn,kn->cn", link.heights, link.feature_slopes(features), step)
    assert_allclose(by_features, change, rtol=1e-6)
    offset = np.array([0.3, -1.0])
    assert_allclose(link.shifted(offset)(U + offset[:, None]), link(U))


def test_the_additive_fit_is_a_weighted_ridge_whose_rows_can_be_left_out(rng):
    X = rng.normal(size=(80, 3))
    y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.3 * rng.normal(size=80)
    problem = Problem.of(Basis.of(X, TableEncoder.of(X), np.ones(80)), X, y, np.ones(80))
    start = Fit.constant(problem, Gaussian.of(y)).on(problem)
    fit = converge(start, min_iter=40, max_iter=40)
    posterior, derivatives = fit.directions[0].posterior, fit.rows.derivatives(fit.eta)
    design = np.vstack([np.ones(80), problem.features[posterior.active]])
    penalty = np.diag(1 / np.append(100, posterior.prior_variances))
    weights = derivatives.diagonal[0]
    working = fit.eta[0] + derivatives.gradient[0] / weights

    def ridge(weights):
        solution = np.linalg.solve(
            (design * weights) @ design.T + penalty, design @ (weights * working)
        )
        return solution @ design

    assert_allclose(fit.eta[0], ridge(weights), atol=2e-3)
    without = [ridge(weights * (np.arange(80) != row))[row] for row in range(80)]
    assert_allclose(fit.left_out[0][0], without, atol=0.02)
    assert np.abs(fit.eta[0] - without).max() > 0.1
