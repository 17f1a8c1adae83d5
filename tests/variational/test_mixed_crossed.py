import tracemalloc
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize
from scipy.special import comb, expit, gammaln, logsumexp

from lowfold.variational.mixed import crossed as several
from lowfold.variational.mixed.crossed import gaussian, solver
from lowfold.variational.mixed.crossed import nested as nested_rule
from lowfold.variational.mixed.families import Gaussian, Poisson, family_named
from lowfold.variational.mixed.problem import MixedProblem, Term, free_entries, unpack_root
from lowfold.variational.mixed.solvers import solve

FAMILIES = ["gaussian", "poisson", "binomial"]


def draw(family, codes, deviations, *, widths=None, intercept=0.0, trials=None, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    n = len(codes[0])
    X = np.c_[np.ones(n), rng.normal(size=n)]
    eta, terms = X @ (intercept, 0.5), []
    for own, deviation, k in zip(codes, deviations, widths or [1] * len(codes), strict=True):
        levels, own = np.unique(own, return_inverse=True)
        eta += np.sum(X[:, :k] * rng.normal(0, deviation, (len(levels), k))[own], axis=1)
        terms.append(Term(own, X[:, :k], len(levels), (k,)))
    if family == "gaussian":
        y = rng.normal(eta, noise)
    elif family == "poisson":
        y = rng.poisson(np.exp(eta))
    else:
        y = rng.binomial(trials or 1, expit(eta))
    trials = None if trials is None else np.full(n, float(trials))
    return MixedProblem(family_named(family), y.astype(float), X, tuple(terms), np.zeros(n), trials)


def crossed(n, *levels):
    return list(np.random.default_rng(1).integers(levels, size=(n, len(levels))).T)


def nested(n, *sizes):
    return [np.arange(n) // size for size in sizes]


def pack(problem, fit):
    pairs = zip(fit.roots, problem.terms, strict=True)
    entries = [root[free_entries(term.blocks)] for root, term in pairs]
    return np.concatenate(
        [fit.coef, *entries, [fit.family.dispersion**0.5] * (isinstance(problem.family, Gaussian))]
    )


def unpack(problem, parameters):
    counts = [len(free_entries(term.blocks)[0]) for term in problem.terms]
    coef, *entries, noise = np.split(parameters, np.cumsum([problem.X.shape[1], *counts]))
    return coef, list(map(unpack_root, entries, [term.blocks for term in problem.terms])), noise


def loadings(problem, roots):
    """The dense matrix that takes whitened effects to η."""
    blocks = [
        np.eye(term.n_levels)[term.codes][:, :, None] * (term.Z @ root)[:, None]
        for term, root in zip(problem.terms, roots, strict=True)
    ]
    return np.hstack([block.reshape(len(block), -1) for block in blocks])


def errors(fit):
    return np.sqrt(np.diag(fit.parameter_covariance))


def row_densities(problem, eta):
    """log p(y | η), with rows on the last axis."""
    y, trials = problem.y, 1 if problem.trials is None else problem.trials
    if isinstance(problem.family, Poisson):
        return y * eta - np.exp(eta) - gammaln(y + 1)
    return y * eta - trials * np.log1p(np.exp(eta)) + np.log(comb(trials, y))


def newton_check(function, at, scales):
    """The distance to a function's maximum and its standard errors, by central differences."""
    steps = np.diag(0.01 * scales)
    gradient = np.array([function(at + a) - function(at - a) for a in steps]) / 0.02
    bends = np.empty((len(at), len(at)))
    for i, j in zip(*np.triu_indices(len(at)), strict=True):
        a, b = steps[i], steps[j]
        apart = function(at + a - b) + function(at - a + b)
        bends[i, j] = bends[j, i] = apart - function(at + a + b) - function(at - a - b)
    covariance = np.linalg.inv(bends / 0.0004)
    return scales * (covariance @ gradient), scales * np.sqrt(np.diag(covariance))


DESIGNS = {
    "crossed": (crossed(120, 15, 8), [1, 1]),
    "crossed slopes": (crossed(150, 12, 10), [2, 2]),
    "three terms": (crossed(120, 4, 20, 9), [1, 1, 1]),
    "nested": (nested(144, 24, 2, 6), [1, 1, 2]),
    "nested and crossed": (nested(120, 4, 12) + crossed(120, 7), [1, 1, 2]),
}


@pytest.mark.parametrize("design", DESIGNS)
def test_gaussian_fit_maximises_the_dense_likelihood(design):
    codes, widths = DESIGNS[design]
    problem = draw("gaussian", codes, [1] * len(codes), widths=widths)
    problem = replace(problem, offset=np.sin(np.arange(len(problem.y))))

    def marginal(parameters):
        coef, roots, noise = unpack(problem, parameters)
        A = loadings(problem, roots)
        return problem.y - problem.offset - problem.X @ coef, A @ A.T + noise**2 * np.eye(len(A))

    def likelihood(parameters):
        residual, V = marginal(parameters)
        return -(residual @ np.linalg.solve(V, residual) + np.linalg.slogdet(2 * np.pi * V)[1]) / 2

    fit = solve(problem)
    best = pack(problem, fit)
    assert fit.is_exact
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(likelihood(best), abs=1e-8)
    assert fit.elbo_history[-1] == pytest.approx(fit.log_likelihood, abs=1e-5)
    step, expected = newton_check(likelihood, best, errors(fit))
    assert np.abs(step / expected).max() < 0.01
    assert_allclose(errors(fit)[2:], expected[2:], rtol=0.02)

    residual, V = marginal(best)
    information = problem.X.T @ np.linalg.solve(V, problem.X)
    assert_allclose(fit.parameter_covariance[:2, :2], np.linalg.inv(information), rtol=1e-4)
    A, root = loadings(problem, fit.roots), fit.roots[0]
    first = A[:, : len(root)]
    assert_allclose(
        fit.effects[0].means[0], root @ first.T @ np.linalg.solve(V, residual), atol=1e-7
    )
    whitened = np.eye(len(root)) - first.T @ np.linalg.solve(V, first)
    assert_allclose(fit.effects[0].covariances[0], root @ whitened @ root.T, atol=1e-7)


def test_nested_gaussian_terms_of_any_size_are_exact():
    """Balanced analysis of variance gives the maximum in closed form."""
    problem = draw("gaussian", nested(24_000, 2, 6), [1, 1])
    fit = solve(replace(problem, X=problem.X[:, :1]))
    y = problem.y.reshape(-1, 3, 2)
    within, middle = y.var(axis=2, ddof=1).mean(), y.mean(axis=2).var(axis=1, ddof=1).mean()
    expected = within, middle - within / 2, y.mean(axis=(1, 2)).var() - middle / 3
    assert fit.is_exact
    assert_allclose(
        np.square([fit.family.dispersion**0.5, *np.ravel(fit.roots)]), expected, rtol=1e-4
    )


def test_unrefined_fit_maximises_the_bound_over_all_gaussians():
    problem = draw("poisson", crossed(60, 5, 4), [1, 1], intercept=-0.5)
    fit, lower = solve(problem, refine=False), np.tril_indices(9)

    def loss(free):
        coef, roots, _ = unpack(problem, free[:4])
        mean, root = free[4:13], np.zeros((9, 9))
        root[lower] = free[13:]
        np.fill_diagonal(root, np.exp(np.diag(root)))
        A = loadings(problem, roots)
        eta, variance = problem.X @ coef + A @ mean, np.sum((A @ root) ** 2, axis=1)
        expected = row_densities(problem, eta) - np.exp(eta) * np.expm1(variance / 2)
        divergence = (mean @ mean + np.sum(root**2) - 9) / 2 - np.log(np.diag(root)).sum()
        return divergence - expected.sum()

    direct = minimize(loss, np.r_[0, 0, 0.5, 0.5, np.zeros(54)])
    assert fit.elbo_history[-1] == pytest.approx(-direct.fun, abs=1e-5)
    assert_allclose(np.abs(pack(problem, fit)), np.abs(direct.x[:4]), atol=1e-3)


def nested_likelihood(problem, parameters, shape):
    """Two nested intercepts by the trapezoid rule."""
    grid = np.linspace(-6, 6, 41)
    weights = -(grid**2) / 2 - logsumexp(-(grid**2) / 2)
    effects = parameters[3] * grid[:, None] + parameters[2] * grid
    logs = row_densities(problem, problem.X @ parameters[:2] + effects[:, :, None])
    inner = logsumexp(logs.reshape(41, 41, *shape).sum(axis=-1).T + weights[:, None], axis=2)
    return logsumexp(inner.sum(axis=0) + weights, axis=1).sum()


@pytest.mark.parametrize(
    ("family", "trials"), [("binomial", None), ("binomial", 3), ("poisson", None)]
)
def test_nested_fit_maximises_the_exact_likelihood(family, trials):
    deviations, intercept = ([0.8, 0.6], -1.5) if family == "poisson" else ([1.5, 1], 0)
    problem = draw(
        family, nested(180, 2, 6), deviations, trials=trials, intercept=intercept, seed=1
    )
    fit = solve(problem)

    def likelihood(parameters):
        return nested_likelihood(problem, parameters, (30, 3, 2))

    best = pack(problem, fit)
    step, expected = newton_check(likelihood, best, errors(fit))
    assert fit.is_exact
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(likelihood(best), abs=0.01)
    assert np.abs(step / expected).max() < 0.02
    assert_allclose(errors(fit), expected, rtol=0.02)


@pytest.mark.parametrize("family", FAMILIES)
def test_one_term_with_slopes_agrees_with_the_other_solver(family):
    problem = draw(family, nested(400, 8), [0.8], widths=[2])
    other, settings = solve(problem, tol=1e-8), {"refine": True, "tol": 1e-6, "max_iter": 100}
    is_gaussian = family == "gaussian"
    fit = (partial(several.solve_gaussian, reml=False) if is_gaussian else several.solve)(
        problem, **settings
    )
    assert fit.log_likelihood == pytest.approx(other.log_likelihood, abs=0.01)
    assert np.abs((pack(problem, fit) - pack(problem, other)) / errors(other)).max() < 0.02
    assert_allclose(errors(fit), errors(other), rtol=0.02)


@pytest.mark.parametrize("widths", [[1, 1], [1, 2]])
def test_skewness_correction_closes_most_of_the_bounds_gap(widths, monkeypatch):
    problem = draw("binomial", nested(180, 3, 12), [2, 1], widths=widths)
    exact, bound = solve(problem), solve(problem, refine=False)
    monkeypatch.setattr(nested_rule, "is_affordable", lambda layout: False)
    fit = solve(problem)
    assert "skewness" in fit.method
    assert not fit.is_exact
    for figure in lambda fit: fit.log_likelihood, lambda fit: fit.roots[0][0, 0]:
        assert abs(figure(fit) - figure(exact)) < abs(figure(bound) - figure(exact)) / 4


def test_crossed_likelihood_agrees_with_importance_sampling(rng):
    problem = draw("binomial", crossed(90, 20, 12), [2, 1.5])
    fit = solve(problem)
    A, base, mode = loadings(problem, fit.roots), problem.X @ fit.coef, 0
    for _ in range(30):
        chance = expit(base + A @ (mode + np.zeros(A.shape[1])))
        precision = np.eye(A.shape[1]) + A.T * (chance * (1 - chance)) @ A
        mode = mode + np.linalg.solve(precision, A.T @ (problem.y - chance) - mode)
    proposal = stats.multivariate_normal(mode, 1.15 * np.linalg.inv(precision))
    v = proposal.rvs(40_000, random_state=rng)
    logs = row_densities(problem, base + v @ A.T).sum(axis=1) + stats.norm.logpdf(v).sum(axis=1)
    exact = logsumexp(logs - proposal.logpdf(v)) - np.log(len(v))
    assert abs(fit.log_likelihood - exact) < (exact - fit.elbo_history[-1]) / 4


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("design", ["two terms", "three terms", "nested pair"])
def test_factorised_fit_is_a_lower_bound_close_to_the_dense_one(family, design, monkeypatch):
    a, b, c = crossed(1500, 150, 80, 40)
    codes = {"two terms": [a, b], "three terms": [a, b, c], "nested pair": [a, b, b // 2]}[design]
    problem = draw(family, codes, [0.7] * len(codes))
    dense = solve(problem)
    monkeypatch.setattr(solver, "DENSE_LIMIT", 0)
    monkeypatch.setattr(gaussian, "DENSE_LIMIT", 0)
    fit = solve(problem)
    assert fit.converged
    assert not fit.is_exact
    assert fit.elbo_history[-1] < dense.elbo_history[-1]
    assert np.abs((pack(problem, fit) - pack(problem, dense)) / errors(dense)).max() < 0.2
    assert_allclose(errors(fit), errors(dense), rtol=0.03)
    assert fit.log_likelihood == pytest.approx(dense.log_likelihood, abs=0.5)
    assert "independent" in fit.method
    assert "independent" not in dense.method


@pytest.mark.parametrize("n_holders", [1, 2])
def test_a_term_that_holds_a_large_one_keeps_its_variance(n_holders, monkeypatch):
    students, teachers = crossed(6000, 600, 480)
    codes = [students, teachers, teachers % 8, students % 8][: 2 + n_holders]
    problem = draw("gaussian", codes, [0.5, 0.5, 0.15, 0.15][: len(codes)])
    dense = solve(problem)
    monkeypatch.setattr(gaussian, "DENSE_LIMIT", 100)
    fit = solve(problem)
    assert not fit.is_exact
    assert np.abs((pack(problem, fit) - pack(problem, dense)) / errors(dense)).max() < 0.2
    assert_allclose(errors(fit)[:2], errors(dense)[:2], rtol=0.05)


def test_a_term_that_nearly_holds_a_large_one_keeps_its_variance(monkeypatch):
    students, teachers = crossed(1200, 200, 160)
    schools = np.where(np.arange(1200) % 100, teachers, students) % 8
    problem = draw("gaussian", [students, teachers, schools], [1, 1, 0.4])
    dense = solve(problem)
    monkeypatch.setattr(gaussian, "DENSE_LIMIT", 100)
    fit = solve(problem)
    assert solve(problem, refine=False).log_likelihood < dense.log_likelihood - 2
    assert fit.log_likelihood == pytest.approx(dense.log_likelihood, abs=1)
    assert_allclose(np.ravel(fit.roots), np.ravel(dense.roots), rtol=0.05)
    assert_allclose(errors(fit)[:2], errors(dense)[:2], rtol=0.05)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_term_that_explains_nothing_ends_on_the_boundary(family):
    """Each row appears once in every level of the second term."""
    half = draw(family, nested(200, 5), [1])
    codes, twice = np.tile(half.terms[0].codes, 3), np.tile(np.arange(200), 3)
    ones = np.ones((600, 1))
    terms = Term(codes, ones, 40, (1,)), Term(np.arange(600) // 200, ones, 3, (1,))
    fit = solve(
        MixedProblem(family_named(family), half.y[twice], half.X[twice], terms, np.zeros(600))
    )
    assert fit.converged
    assert fit.roots[1][0, 0] == 0
    assert fit.roots[0][0, 0] > 0.5
    assert np.linalg.eigvalsh(fit.parameter_covariance).min() > 0


AWKWARD = {
    "counts near 5,000": ("poisson", crossed(600, 60, 30), [1, 0.5], {"intercept": 8.5}),
    "rare events": ("poisson", crossed(2000, 200, 40), [1.5, 1], {"intercept": -4}),
    "a level for each row": ("poisson", [np.arange(600), *crossed(600, 30, 20)], [2, 1, 1], {}),
    "overdispersed": ("binomial", [np.arange(400), *crossed(400, 30)], [1, 1], {"trials": 20}),
    "few levels": ("binomial", crossed(500, 3, 5), [1, 1], {}),
    "wide effects": ("binomial", crossed(800, 150, 60), [5, 2], {}),
    "little noise": ("gaussian", crossed(500, 50, 20), [1, 0.5], {"noise": 1e-4}),
}


@pytest.mark.parametrize("case", AWKWARD)
@pytest.mark.parametrize("refine", [False, True])
def test_awkward_designs_converge_near_the_truth(case, refine):
    family, codes, deviations, options = AWKWARD[case]
    problem = draw(family, codes, deviations, **options)
    fit = solve(problem, refine=refine)
    assert fit.converged
    assert np.all(np.diff(fit.elbo_history) >= 0)
    assert fit.log_likelihood > fit.elbo_history[-1] - 1e-3
    truth = options.get("intercept", 0), 0.5, *deviations
    assert np.all(np.abs(pack(problem, fit)[: len(truth)] - truth) < 4 * errors(fit)[: len(truth)])


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("dense_limit", [0, 800])
def test_errors_are_the_classical_ones_when_effects_are_all_but_seen(
    family, dense_limit, monkeypatch
):
    monkeypatch.setattr(solver, "DENSE_LIMIT", dense_limit)
    monkeypatch.setattr(gaussian, "DENSE_LIMIT", dense_limit)
    problem = draw(family, crossed(2000, 200, 100), [1, 0.5], intercept=10, noise=1e-4)
    fit = solve(problem)
    spreads = np.ravel(fit.roots) / np.sqrt([term.n_levels for term in problem.terms])
    assert fit.converged
    assert_allclose(errors(fit)[[0, 2, 3]], [np.hypot(*spreads), *spreads / 2**0.5], rtol=0.01)


@pytest.mark.parametrize("family", FAMILIES)
def test_order_of_rows_and_terms_does_not_matter(family, rng):
    problem = draw(family, crossed(400, 30, 20), [0.7, 0.7], widths=[2, 1])
    rows = rng.permutation(400)
    terms = tuple(replace(t, codes=t.codes[rows], Z=t.Z[rows]) for t in problem.terms[::-1])
    fit = solve(problem)
    other = solve(replace(problem, y=problem.y[rows], X=problem.X[rows], terms=terms))
    assert other.log_likelihood == pytest.approx(fit.log_likelihood, abs=1e-4)
    assert_allclose(other.effects[1].means, fit.effects[0].means, atol=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("codes", [crossed(300, 30, 20), nested(300, 5, 20)])
def test_no_fixed_effects(family, codes):
    problem = draw(family, codes, [0.7, 0.7])
    fit = solve(replace(problem, X=problem.X[:, :0], offset=problem.X[:, 1] / 2))
    assert fit.converged
    assert fit.coef.shape == (0,)
    assert fit.log_likelihood <= solve(problem).log_likelihood


def test_running_out_of_steps_is_reported():
    assert not solve(draw("poisson", crossed(400, 40, 20), [2, 0.1]), max_iter=1).converged


def test_large_crossed_model_takes_linear_memory():
    problem = draw("poisson", crossed(100_000, 5000, 2000), [1, 0.5])
    solve(draw("poisson", crossed(100, 5, 4), [1, 1]))  # compiling is not counted
    tracemalloc.start()
    fit = solve(problem)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.converged
    assert peak < 1000 * 100_000
    assert np.all(np.abs(pack(problem, fit) - (0, 0.5, 1, 0.5)) < 4 * errors(fit))
