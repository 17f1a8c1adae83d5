"""The solver for one grouping column, against direct transcriptions of its objectives."""

import tracemalloc
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, roots_hermitenorm

from lowfold.variational.mixed.families import Gaussian, Poisson, family_named
from lowfold.variational.mixed.independent import rules
from lowfold.variational.mixed.newton import Point, ascend
from lowfold.variational.mixed.problem import MixedProblem, Term, free_entries, unpack_root
from lowfold.variational.mixed.solvers import solve

FAMILIES = ["gaussian", "poisson", "binomial"]


def draw(family, sizes, sds=(1.0,), *, p=2, intercept=0.0, blocks=None, trials=None, noise=1.0):
    rng = np.random.default_rng(0)
    codes = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    n, k = len(codes), len(sds)
    Q, R = np.linalg.qr(np.column_stack([np.ones(n), rng.normal(size=(n, max(p, k) - 1))]))
    columns = Q * np.sign(np.diag(R)) * np.sqrt(n)
    X, Z, offset = columns[:, :p], columns[:, :k], rng.normal(size=n) / 10
    effects = rng.normal(size=(len(sizes), k)) * sds
    eta = offset + intercept + 0.4 * X[:, 1:2].sum(axis=1) + np.sum(Z * effects[codes], axis=1)
    if family == "gaussian":
        y = rng.normal(eta, noise)
    else:
        y = (
            rng.poisson(np.exp(eta))
            if family == "poisson"
            else rng.binomial(trials or 1, expit(eta))
        )
    term = Term(codes, Z, len(sizes), blocks or (k,))
    return MixedProblem(
        family_named(family), y * 1.0, X, (term,), offset, trials and np.full(n, float(trials))
    )


def packed(problem, solution):
    root = solution.roots[0][free_entries(problem.terms[0].blocks)]
    return np.concatenate(
        [
            solution.coef,
            root,
            [solution.family.dispersion**0.5] * (isinstance(problem.family, Gaussian)),
        ]
    )


def log_densities(problem, rows, eta):
    y = problem.y[rows, None]
    if isinstance(problem.family, Poisson):
        return stats.poisson.logpmf(y, np.exp(eta))
    trials = 1 if problem.trials is None else problem.trials[rows, None]
    signed = y * eta - trials * np.logaddexp(0, eta)
    return signed + stats.binom.logpmf(y, trials, 0.5) + trials * np.log(2)


def direct(problem, parameters):
    """The log-likelihood and the effects' posterior means: dense if Gaussian, else on a grid."""
    (term,), p = problem.terms, problem.X.shape[1]
    root = unpack_root(parameters[p : p + len(free_entries(term.blocks)[0])], term.blocks)
    base, k = problem.offset + problem.X @ parameters[:p], len(root)
    if isinstance(problem.family, Gaussian):
        loadings = term.Z @ root
        V = loadings @ loadings.T * (term.codes[:, None] == term.codes)
        V += parameters[-1] ** 2 * np.eye(len(V))
        pulls = loadings @ root.T * np.linalg.solve(V, problem.y - base)[:, None]
        means = np.column_stack([np.bincount(term.codes, pull) for pull in pulls.T])
        return stats.multivariate_normal(base, V).logpdf(problem.y), means
    axis = np.linspace(-6, 6, 601 if k == 1 else 61)
    v = np.reshape(np.meshgrid(*[axis] * k), (k, -1))
    logs = np.tile(np.sum(stats.norm.logpdf(v) + np.log(axis[1] - axis[0]), 0), (term.n_levels, 1))
    rows = log_densities(problem, slice(None), base[:, None] + term.Z @ root @ v)
    logs += (term.codes == np.arange(term.n_levels)[:, None]) @ rows
    totals = logsumexp(logs, axis=1, keepdims=True)
    return totals.sum(), np.exp(logs - totals) @ (root @ v).T


def assert_is_maximum(objective, parameters, covariance):
    """Along whitened axes and their sums, the slope is zero and the curvature is minus one."""
    axes = np.linalg.cholesky(covariance).T
    peak, h = objective(parameters), 0.003
    pairs = list(combinations(axes, 2))
    for direction in [*axes, *np.sum(pairs, axis=1) / np.sqrt(2)]:
        up, down = objective(parameters + h * direction), objective(parameters - h * direction)
        assert abs(up - down) / (2 * h) < 0.01
        assert (2 * peak - up - down) / h**2 == pytest.approx(1, abs=0.02)


def test_newton_leaves_a_stationary_point_that_is_no_maximum():
    def well(x, *_):
        return Point(x, -((x[0] ** 2 - 1) ** 2), 4 * x * (1 - x**2), np.diag(12 * x**2 - 4))

    run = ascend(well, well(np.zeros(1)), tol=1e-12, max_iter=50)
    assert run.converged
    assert abs(run.state.parameters[0]) == pytest.approx(1)


@pytest.mark.parametrize(
    "problem",
    [
        draw("gaussian", [1, 2, 5, 9] * 8),
        draw("gaussian", [1, 2, 5, 9] * 10, (1, 0.7, 0.8), p=3),
        draw("gaussian", [1, 2, 5, 9] * 10, (1, 0.7, 0.8), blocks=(1, 2)),
        draw("poisson", [1, 2, 5, 9] * 8),
        draw("poisson", [2, 6] * 12, (0.6, 0.5)),
        draw("poisson", [3, 8] * 15, (0.7, 0.6)),
        draw("binomial", [2] * 100, (4,)),
        draw("binomial", [1, 4] * 15, trials=12),
        draw("binomial", [3, 7] * 12, (1, 0.8), blocks=(1, 1), trials=3),
    ],
)
def test_the_fit_is_the_maximum_of_the_likelihood(problem):
    solution = solve(problem)
    parameters = packed(problem, solution)
    value, means = direct(problem, parameters)
    assert solution.converged
    assert solution.is_exact
    assert solution.log_likelihood == pytest.approx(value, abs=1e-3)
    assert_allclose(solution.effects[0].means, means, atol=1e-3)
    assert np.all(np.diff(solution.elbo_history) >= 0)
    assert solution.elbo_history[-1] <= solution.log_likelihood + 1e-9
    covariance = solution.parameter_covariance
    if not isinstance(problem.family, Gaussian):
        assert_is_maximum(lambda at: direct(problem, at)[0], parameters, covariance)
        return

    # The coefficients' curvature is at fixed variances, and theirs has the coefficients profiled.
    p = len(solution.coef)

    def in_coef(coef, rest=parameters[p:]):
        return direct(problem, np.r_[coef, rest])[0]

    def profiled(rest):
        steps = np.linalg.cholesky(covariance[:p, :p]).T
        slopes = [
            in_coef(solution.coef + s, rest) - in_coef(solution.coef - s, rest) for s in steps
        ]
        return in_coef(solution.coef + slopes @ steps / 2, rest)

    assert_is_maximum(in_coef, solution.coef, covariance[:p, :p])
    assert_is_maximum(profiled, parameters[p:], covariance[p:, p:])


def direct_bound(problem, parameters):
    """Each group's best Gaussian, found by a general optimiser."""
    (term,), p = problem.terms, problem.X.shape[1]
    root, k = unpack_root(parameters[p:], term.blocks), term.Z.shape[1]
    base, (x, weights) = problem.offset + problem.X @ parameters[:p], roots_hermitenorm(30)

    def loss(q, rows):
        m, C, W = q[:k], unpack_root(q[k:], (k,)), term.Z[rows] @ root
        eta = (base[rows] + W @ m)[:, None] + np.linalg.norm(W @ C, axis=1)[:, None] * x
        logs = log_densities(problem, rows, eta)
        divergence = (q @ q - k) / 2 - np.log(np.abs(np.diag(C))).sum()
        return divergence - logs.sum(axis=0) @ weights / weights.sum()

    start = np.concatenate([np.zeros(k), np.eye(k)[np.tril_indices(k)] / 2])
    return -sum(minimize(loss, start, (term.codes == g,)).fun for g in range(term.n_levels))


@pytest.mark.parametrize(
    "problem", [draw("poisson", [3, 6] * 4), draw("binomial", [6] * 6, (1.5, 1), trials=5)]
)
def test_without_refinement_the_fit_is_the_maximum_of_the_bound(problem):
    solution = solve(problem, refine=False)
    parameters = packed(problem, solution)
    assert not solution.is_exact
    assert solution.elbo_history[-1] == pytest.approx(direct_bound(problem, parameters), abs=1e-5)
    covariance = solution.parameter_covariance
    assert_is_maximum(lambda at: direct_bound(problem, at), parameters, covariance)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("k", [1, 2])
def test_identical_groups_have_exactly_no_variance(family, k):
    one = draw(family, [20], (0,) * k)
    rows, codes = np.tile(np.arange(20), 15), np.repeat(np.arange(15), 20)
    term = Term(codes, one.terms[0].Z[rows], 15, (k,))
    solution = solve(
        MixedProblem(family_named(family), one.y[rows], one.X[rows], (term,), one.offset[rows])
    )
    assert solution.converged
    assert not solution.roots[0].any()
    assert not solution.effects[0].means.any()
    assert np.linalg.eigvalsh(solution.parameter_covariance).min() > 0


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_with_huge_counts_the_fit_is_a_regression_on_the_log_scale(family):
    """Sampling noise is then negligible, so the groups' own intercepts are as good as observed."""
    options = {"intercept": 8.5} if family == "poisson" else {"trials": 10**5}
    problem = draw(family, [10] * 50, (0.5,), **options)
    eta = np.log(problem.y if family == "poisson" else problem.y / (10**5 - problem.y))
    own = np.bincount(problem.terms[0].codes, eta - problem.offset - 0.4 * problem.X[:, 1]) / 10
    solution = solve(problem)
    assert_allclose(solution.coef, [own.mean(), 0.4], atol=2e-3)
    assert solution.roots[0][0, 0] == pytest.approx(own.std(), rel=5e-3)
    assert solution.parameter_covariance[0, 0] == pytest.approx(own.var() / 50, rel=0.01)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_quadrature_agrees_with_the_bound_when_groups_are_huge(family):
    problem = draw(family, [100_000, 3000, 3000, 5000, 2000, 2000], (1, 0.5))
    exact, bound = solve(problem), solve(problem, refine=False)
    assert exact.log_likelihood == pytest.approx(bound.log_likelihood, abs=0.01)
    assert_allclose(*(np.diag(fit.parameter_covariance) for fit in (exact, bound)), rtol=0.01)
    assert_allclose(
        exact.effects[0].covariances, bound.effects[0].covariances, rtol=0.02, atol=1e-5
    )


def test_sobol_points_agree_with_the_grid(monkeypatch):
    problem = draw("binomial", [15] * 40, (1, 0.8, 0.8))
    grid = solve(problem)
    monkeypatch.setattr(rules, "_MOST_NODES", 0)
    sobol = solve(problem)
    errors = np.sqrt(np.diag(grid.parameter_covariance))
    assert "Monte Carlo" in sobol.method
    assert sobol.log_likelihood == pytest.approx(grid.log_likelihood, abs=0.05)
    assert np.abs((packed(problem, sobol) - packed(problem, grid)) / errors).max() < 0.15


@pytest.mark.parametrize("family", FAMILIES)
def test_no_fixed_effects_is_the_same_as_known_ones(family):
    problem = draw(family, [6] * 40)
    full = solve(problem)
    offset = problem.offset + problem.X @ full.coef
    known = solve(replace(problem, X=problem.X[:, :0], offset=offset))
    assert_allclose(known.roots, full.roots, atol=1e-3)


def test_tiny_noise_is_estimated_and_none_is_refused():
    assert solve(draw("gaussian", [5] * 100, noise=1e-5)).family.dispersion ** 0.5 == pytest.approx(
        1e-5, rel=0.1
    )
    with pytest.raises(ValueError, match="reproduce the response exactly"):
        solve(draw("gaussian", [5] * 100, noise=0))


def test_an_unbounded_variance_and_too_few_steps_are_not_convergence():
    assert not solve(draw("binomial", [4] * 100, (1e4,))).converged
    assert not solve(draw("poisson", [4] * 100), max_iter=1).converged


def test_memory_is_a_small_multiple_of_the_rows():
    problem = draw("poisson", [10] * 20_000)
    tracemalloc.start()
    solve(problem)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * len(problem.y)
