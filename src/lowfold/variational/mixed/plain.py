"""A model without random effects: least squares, or a generalised linear model."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from lowfold.variational.mixed.newton import Point, ascend, invert_curvature, with_dispersion
from lowfold.variational.mixed.problem import Linear, MixedProblem, Solution


def solve_gaussian(problem: MixedProblem, *, reml: bool, **_: object) -> Solution:
    """The closed form, for a noise that is estimated."""
    X, y, n = problem.X, problem.y - problem.offset, problem.size
    inverse = invert_curvature(X.T @ X)
    coef = inverse @ (y @ X)
    squares, df = float(np.sum((y - X @ coef) ** 2)), n - reml * len(coef)
    variance, value = squares / df, -n * (1 + np.log(2 * np.pi * squares / n)) / 2
    return Solution(
        coef=coef,
        roots=(),
        family=replace(problem.family, dispersion=variance),
        parameter_covariance=block_diag(variance * inverse, variance / (2 * df)),
        effects=(),
        information=1 / variance,
        log_likelihood=value,
        is_exact=True,
        elbo_history=np.array([value]),
        method="least squares",
        n_iter=1,
        converged=True,
        linear=Linear(np.sqrt(2 / df) * variance * inverse[None], squares / n * inverse),
    )


def solve(problem: MixedProblem, *, tol: float, max_iter: int, **_: object) -> Solution:
    """Newton's method in the coefficients and any dispersion."""
    X, family, p = problem.X, problem.family, problem.X.shape[1]

    def at(parameters: np.ndarray) -> Point:
        own = problem.at(parameters[-1])
        (linear, scale, constant, observed), eta = own.form, problem.offset + X @ parameters[:p]
        b, rate, bend = own.family.cumulant(eta, observed)
        value, curvature = np.sum(linear * eta - scale * b + constant), (X.T * scale * bend) @ X
        return Point(parameters, float(value), (linear - scale * rate) @ X, curvature)

    def objective(parameters: np.ndarray, *_: object) -> Point:
        return with_dispersion(at(parameters), at) if family.has_dispersion else at(parameters)

    linear, scale, constant, observed = problem.form
    weights, shift = family.expansion(linear, scale, observed)
    coef = invert_curvature((X.T * weights) @ X) @ ((shift - weights * problem.offset) @ X)
    start = objective(np.append(coef, [family.coordinate] * family.has_dispersion))
    # A step costs little, and users compare these estimates with other programs' digit by digit.
    noise = max(tol, 1e-14 * np.abs(constant).sum())
    run = ascend(objective, start, tol=tol**2, max_iter=max_iter, noise=noise)
    coef, family = run.state.parameters[:p], problem.at(run.state.parameters[-1]).family
    return Solution(
        coef=coef,
        roots=(),
        family=family,
        parameter_covariance=invert_curvature(run.state.curvature),
        effects=(),
        information=problem.counts * family.information(problem.offset + X @ coef),
        log_likelihood=run.state.value,
        is_exact=True,
        elbo_history=np.array(run.history),
        method="exact maximum likelihood",
        n_iter=run.n_iter,
        converged=run.converged,
    )
