"""The sampler against posteriors that are computed without it."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import trapezoid
from scipy.special import gammaln, ive, logsumexp
from scipy.stats import multivariate_normal, wishart

from lowfold.numerics.diagnostics import effective_sample_size
from lowfold.supervised.mixture import kernels
from lowfold.supervised.mixture.model import Mixture, Rows
from lowfold.supervised.mixture.sampler import BaseMeasure, Chain
from lowfold.supervised.mixture.target import MixtureTarget, NormalScale

N_ATOMS = 2


def white(table):
    left, _, right = np.linalg.svd(table - table.mean(axis=0), full_matrices=False)
    return left @ right * np.sqrt(len(table))


def chain_means(rows, d, statistics, n_sweeps, rng):
    """The means of some statistics of a chain, and their standard errors."""
    q = rows.z.shape[1]
    chain, trace = Chain(rows, np.eye(d, q), np.empty((0, q)), rng, N_ATOMS), []
    chain.run(1, 100)
    for _ in range(n_sweeps):
        chain.sweep()
        trace.append(statistics(chain))
    trace = np.array(trace, float)
    sizes = [effective_sample_size(column[None]) for column in trace.T]
    return trace.mean(axis=0), trace.std(axis=0) / np.sqrt(sizes)


def test_the_base_measure_matches_quadrature(rng):
    atoms, precision = rng.normal(3, [0.5, 2], (4, 2)), np.array([[6, 1], [1, 0.7]])
    base, trace = BaseMeasure.standard(2), []
    for _ in range(20_000):
        base = base.redrawn(atoms, precision, 1, rng)
        trace.append([*np.log(np.diag(base.root @ base.root.T)), *base.centre])
    # The blocks are independent. With the centre integrated out, each has one parameter.
    logs = np.linspace(-8, 8, 801)[:, None]
    scatter = 4 * atoms.var(axis=0) + 0.01
    from_atoms = -3 / 2 * logs - scatter / 2 / np.exp(logs)
    weights = np.exp(from_atoms + 4 / 2 * logs - np.diag(precision) * np.exp(logs) / 4)
    expected = [*np.sum(weights * logs, axis=0) / weights.sum(axis=0), *atoms.mean(axis=0)]
    trace = np.array(trace[500:])
    errors = trace.std(axis=0) / np.sqrt([effective_sample_size(part[None]) for part in trace.T])
    assert np.all(np.abs(trace.mean(axis=0) - expected) < 4 * errors)
    assert np.all(errors < 0.03)
    assert_allclose(base.root @ base.inverse_root, np.eye(2), atol=1e-10)


def test_atoms_follow_their_conditional_law_under_any_base_measure(rng):
    target = MixtureTarget(np.zeros(20, np.intp), np.empty((20, 0)), 1)
    rows = Rows(white(rng.normal(size=(20, 3))), target)
    chain, root = Chain(rows, np.eye(2, 3), np.empty((0, 3)), rng), np.array([[2, 1], [0, 0.5]])
    chain.base = BaseMeasure(np.array([1.0, -2]), root, np.linalg.inv(root))
    chain.precision, total = np.array([[1, 0.3], [0.3, 2]]), np.array([0.5, 3])
    chain._draw_atoms(np.full(100_000, 2), np.tile(total, (100_000, 1)))
    prior = np.linalg.inv(root @ root.T)
    covariance = np.linalg.inv(prior + 2 * chain.precision)
    mean = covariance @ (prior @ chain.base.centre + chain.precision @ total)
    assert_allclose(chain.atoms.mean(axis=0), mean, atol=0.01)
    assert_allclose(np.cov(chain.atoms.T), covariance, atol=0.01)


def test_classes_match_the_enumeration_of_all_partitions(rng):
    z = white(np.array([[-1, 0.3], [-1.1, -1], [1, 0.9], [1.2, -0.5], [0, 1.5], [0.1, -1.2]]))
    groups = np.array([0, 0, 0, 0, 1, 1])
    angles = np.linspace(0, np.pi, 60, endpoint=False)
    precisions, alphas = np.geomspace(1e-3, 200, 200)[:, None], np.geomspace(1e-3, 80, 200)
    u = z @ np.array([np.cos(angles), np.sin(angles)])
    mass, moments = 0, np.zeros(5)
    for labels in product(range(N_ATOMS), repeat=len(z)):
        members = np.eye(2 * N_ATOMS)[groups * N_ATOMS + labels]
        counts, sums = members.sum(axis=0), members.T @ u
        # The atoms and the weights are integrated exactly, and the rest on grids.
        log_fit = (0.5 + len(z) / 2) * np.log(precisions) - precisions * (0.25 + len(z) / 2)
        log_prior = np.log(alphas) - alphas / 2
        for count, total in zip(counts, sums, strict=True):
            spread = 1 + count * precisions
            log_fit = log_fit + (precisions * total) ** 2 / (2 * spread) - np.log(spread) / 2
            log_prior += gammaln(count + alphas / N_ATOMS) - gammaln(alphas / N_ATOMS)
        log_prior += sum(gammaln(alphas) - gammaln(alphas + size) for size in (4, 2))
        fit, prior = np.exp(log_fit), np.exp(log_prior)
        values = [1, np.cos(2 * angles), np.sin(2 * angles), precisions, labels[0] == labels[2]]
        whole, *parts = (trapezoid(fit * value, precisions, axis=0).sum() for value in values)
        mass += whole * trapezoid(prior, alphas)
        moments[:4] += np.array(parts) * trapezoid(prior, alphas)
        moments[4] += whole * trapezoid(prior * alphas, alphas)

    def statistics(chain):
        (cosine, sine), together = chain.frame[0], chain.labels[0] == chain.labels[2]
        doubled = cosine**2 - sine**2, 2 * cosine * sine
        return *doubled, chain.precision[0, 0], together, chain.concentration

    rows = Rows(z, MixtureTarget(groups, np.empty((6, 0)), 2))
    means, errors = chain_means(rows, 1, statistics, 30_000, rng)
    assert np.all(np.abs(means - moments / mass) < 4 * errors)
    assert np.all(errors < [0.02, 0.02, 0.2, 0.02, 0.2])


def test_numbers_in_a_plane_match_importance_sampling_from_the_prior(rng):
    z, count = white(rng.normal(size=(5, 4))), 150_000
    y = z[:, :1] * 0.8
    frames = np.linalg.qr(rng.normal(size=(count, 4, 2))).Q
    roots = np.sqrt(2) * rng.normal(size=(count, 3, 5))
    precisions, alphas = roots @ roots.mT, rng.gamma(2, 2, count)
    first = rng.beta(alphas / 2, alphas / 2)
    points = np.concatenate([z @ frames, np.broadcast_to(y, (count, 5, 1))], axis=2)
    # The atoms are integrated exactly, along the precision's axes, for each set of labels.
    values, axes = np.linalg.eigh(precisions)
    points, fits = points @ axes, 0
    common = np.sum(2.5 * np.log(values) - values * np.sum(points**2, axis=1) / 2, axis=1)
    for labels in np.array(list(product([0.0, 1.0], repeat=5))):
        log_fit = common.copy()
        for members in (labels, 1 - labels):
            spread = 1 + members.sum() * values
            gain = (values * np.einsum("i,nij->nj", members, points)) ** 2 / spread
            log_fit += (gain - np.log(spread)) @ np.full(3, 0.5)
        fits += np.exp(log_fit) * first ** labels.sum() * (1 - first) ** (5 - labels.sum())
    weights = fits / fits.sum()
    table = np.column_stack(
        [np.sum(frames[:, :2] ** 2, axis=2), precisions[:, 2, 2], np.log(values).sum(axis=1)]
    )
    expected = weights @ table
    expected_errors = np.sqrt(weights**2 @ (table - expected) ** 2)

    def statistics(chain):
        precision = chain.precision
        return *np.sum(chain.frame**2, axis=0)[:2], precision[2, 2], np.linalg.slogdet(precision)[1]

    rows = Rows(z, MixtureTarget(np.zeros(5, np.intp), y, 1))
    means, errors = chain_means(rows, 2, statistics, 8000, rng)
    errors = np.hypot(errors, expected_errors)
    assert np.all(np.abs(means - expected) < 4 * errors)
    assert np.all(errors < 0.1 * expected)


@pytest.mark.parametrize(("q", "strength"), [(2, 1.0), (6, 0.1), (6, 30.0), (40, 500.0)])
def test_a_row_has_the_mean_of_its_von_mises_fisher_law(q, strength, rng):
    frame, cosines, half = np.eye(1, q), [], (q - 1) / 2
    for _ in range(3000):
        noise = rng.normal(size=(1, q)), rng.beta(half, half, (1, 20)), rng.random((1, 20))
        kernels.turn_frame(frame, strength * np.eye(1, q), *noise)
        cosines.append(frame[0, 0])
    expected = ive(q / 2, strength) / ive(q / 2 - 1, strength)
    assert abs(np.mean(cosines) - expected) < 4 * np.std(cosines) / np.sqrt(len(cosines))


def test_the_predictive_density_is_the_joint_over_the_marginal(rng):
    precision, atoms = wishart.rvs(6, np.eye(3), random_state=rng), rng.normal(size=(4, 3))
    log_weights, covariance = np.log(rng.dirichlet(np.ones(4), 1)), np.linalg.inv(precision)
    w = rng.normal(size=(7, 3)) / 2

    def log_density(columns):
        laws = [multivariate_normal(atom[columns], covariance[columns, columns]) for atom in atoms]
        return logsumexp([law.logpdf(w[:, columns]) for law in laws] + log_weights.T, axis=0)

    mixture = Mixture(np.eye(2), atoms, log_weights, precision)
    rows = Rows(w[:, :2], MixtureTarget(np.zeros(7, np.intp), w[:, 2:], 1))
    assert_allclose(
        np.log(mixture.conditional(rows)), log_density(slice(3)) - log_density(slice(2))
    )
    assert_allclose(np.log(mixture.marginal(rows)), log_density(slice(2, 3)))


def test_the_noise_is_that_of_the_clusters_however_they_are_tiled(rng):
    grid = np.linspace(-3, 3, 25)
    atoms, weights = np.append(grid - 20, grid + 20)[:, None], np.tile(np.exp(-(grid**2) / 1.5), 2)
    mixture = Mixture(np.eye(1), atoms, np.log(weights / weights.sum())[None], np.array([[4.0]]))
    found = np.mean([mixture.noise_covariance(rng) for _ in range(20)])
    assert_allclose(found, 0.75 + 0.25, rtol=0.05)


def test_the_normal_scale_tames_a_heavy_tail_and_keeps_the_order(rng):
    y = np.sort(np.append(rng.standard_cauchy(500), np.zeros(100)))
    scores = NormalScale.of(y)(y)
    assert np.array_equal(np.diff(scores) > 0, np.diff(y) > 0)
    assert np.abs(scores).max() < 3.5
    assert 0.9 < scores.std() < 1.1
