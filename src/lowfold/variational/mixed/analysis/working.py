"""The coefficients' sampling errors, with few groups or overdispersion allowed for.

A Gaussian model has REML and Satterthwaite's method. Any other borrows both from its *working
model*: the Gaussian one for η + (y − μ) / μ′ that matches it at the estimates.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.linalg import solve_triangular

from lowfold.variational.mixed.analysis.boundary import boundary_fluctuations
from lowfold.variational.mixed.analysis.link_variance import Membership, link_variances
from lowfold.variational.mixed.analysis.overdispersion import Overdispersion, find_overdispersion
from lowfold.variational.mixed.families import Binomial
from lowfold.variational.mixed.families.gaussian import Gaussian, UnitGaussian
from lowfold.variational.mixed.problem import MixedProblem, Solution, covariance_changes
from lowfold.variational.mixed.solvers import solve

# With this many levels for each coefficient, the allowance would widen an interval by under 0.4%.
AMPLE_LEVELS = 500
_TOL = 1e-4


@dataclass(frozen=True)
class Sampling:
    """A lower triangular root of the covariance, and its fluctuations where it is the identity."""

    root: np.ndarray
    fluctuations: np.ndarray
    pearson_ratio: float = np.nan
    overdispersion: Overdispersion = field(default_factory=Overdispersion)


def sampling_errors(
    problem: MixedProblem, solution: Solution, *, reml: bool, overdispersion: bool
) -> Sampling:
    """How the estimates would vary from one sample to another."""
    p, family = len(solution.coef), solution.family
    covariance = solution.parameter_covariance[:p, :p]
    if solution.linear is not None:
        return Sampling(*_linear(problem, solution))

    link = problem.link(solution)
    information = problem.counts * family.information(link)
    has_own_effects = any(term.n_levels == problem.size for term in problem.terms)
    ratio, excess = np.nan, Overdispersion()
    if not (family.has_dispersion or (isinstance(family, Binomial) and problem.trials is None)):
        ratio, excess = _dispersion(problem, solution, link)
    if has_own_effects or not overdispersion:
        excess = Overdispersion()

    counts = [term.n_levels for term in problem.terms]
    has_noise = bool(excess) or (family.has_dispersion and not has_own_effects)
    fewest = min([*counts, problem.size if has_noise else np.inf])
    if fewest >= AMPLE_LEVELS * p and not excess:
        return Sampling(np.linalg.cholesky(covariance), np.zeros((0, p, p)), ratio)

    copies = 1 if problem.weights is None else problem.weights
    precisions = information / excess.ratio(information / copies)
    response = link + _working_residuals(problem, link) - problem.offset - problem.X @ solution.coef
    working, unit = _working_problem(problem, response, precisions, has_noise)
    fit = solve(working, reml=reml, refine=False, tol=_TOL)
    assert fit.linear is not None
    if excess:
        root, fluctuations = _sandwich(problem, solution, working, fit, precisions)
        return Sampling(root, fluctuations, ratio, excess)
    restricted = fit.parameter_covariance[:p, :p]
    gains, axes = np.linalg.eigh(restricted - fit.linear.unrestricted_covariance)
    root = np.linalg.cholesky(covariance + axes * gains.clip(0) @ axes.T / unit**2)
    return Sampling(root, _linear(working, fit)[1], ratio)


def _linear(problem: MixedProblem, solution: Solution) -> tuple[np.ndarray, np.ndarray]:
    assert solution.linear is not None
    p, fluctuations = len(solution.coef), solution.linear.fluctuations
    if further := boundary_fluctuations(problem, solution):
        fluctuations = np.concatenate([fluctuations, further])
    return _whitened(solution.parameter_covariance[:p, :p], fluctuations)


def _whitened(covariance: np.ndarray, fluctuations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    root = np.linalg.cholesky(covariance)
    inverse = solve_triangular(root, np.eye(len(root)), lower=True)
    return root, inverse @ fluctuations @ inverse.T


def _working_residuals(problem: MixedProblem, link: np.ndarray) -> np.ndarray:
    # Rows whose mean has run to its limit hold no information, and need only stay finite.
    slopes = np.maximum(problem.family.slope(link), 1e-150)
    return (problem.form.observed - problem.family.mean(link)) / slopes


def _dispersion(
    problem: MixedProblem, solution: Solution, link: np.ndarray
) -> tuple[float, Overdispersion]:
    p = len(solution.coef)
    root = np.linalg.cholesky(solution.parameter_covariance[:p, :p])
    members = [Membership(term.codes, term.Z) for term in problem.terms]
    effects = [replace(own, drift=own.drift @ root) for own in solution.effects]
    by_coefficients, by_effects = link_variances(problem.X @ root, members, effects)
    # Residuals are from the posterior mean of μ. Those from the mean of η are biased, which many
    # small groups would show as overdispersion.
    link = solution.family.link_of_mean(link, by_effects)
    copies = np.ones_like(link) if problem.weights is None else problem.weights
    information = problem.counts * solution.family.information(link) / copies
    squares = information * _working_residuals(problem, link) ** 2
    leverages = information * (by_coefficients + by_effects)
    return find_overdispersion(squares, information, leverages, copies)


def _working_problem(
    problem: MixedProblem, response: np.ndarray, precisions: np.ndarray, has_noise: bool
) -> tuple[MixedProblem, float]:
    """The working model, and the `unit` that its coefficients and effects are multiplied by."""
    unit = float(np.sqrt(precisions.mean()))
    scales = np.sqrt(precisions)[:, None] / unit
    working = MixedProblem(
        Gaussian() if has_noise else UnitGaussian(),
        response * np.sqrt(precisions),
        problem.X * scales,
        tuple(replace(term, Z=term.Z * scales) for term in problem.terms),
        np.zeros(len(response)),
        weights=problem.weights,
    )
    return working, unit


def _sandwich(
    problem: MixedProblem,
    solution: Solution,
    working: MixedProblem,
    fit: Solution,
    precisions: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The estimates are Hᵀy in the working response y.

    `fit` gives the effects' part of y's covariance. Of the noise, whose variance the `precisions`
    already hold, it gives only the relative error.
    """
    p, left = len(solution.coef), problem.X.copy()
    for term, own in zip(problem.terms, solution.effects, strict=True):
        left -= term.at_rows(own.drift)
    H = left * np.reshape(solution.information, (-1, 1))
    H = H @ np.linalg.inv(problem.X.T @ H) / np.sqrt(precisions)[:, None]
    noise, gram = np.sqrt(fit.family.dispersion), H.T @ H
    covariance = gram.copy()
    for term, root in zip(working.terms, fit.roots, strict=True):
        sums = (root.T @ term.level_sums(H)).reshape(-1, p)
        covariance += sums.T @ sums
    changes = np.array([*covariance_changes(working.terms, fit.roots, H), 2 / noise * gram])
    variances, axes = np.linalg.eigh(fit.parameter_covariance[p:, p:])
    return _whitened(covariance, np.tensordot(axes * np.sqrt(variances.clip(0)), changes, (0, 0)))
