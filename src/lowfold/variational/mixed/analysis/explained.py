"""Shares of the variance on the scale of the link (Nakagawa, Johnson and Schielzeth, 2017)."""

import numpy as np

from lowfold.variational.mixed.analysis.overdispersion import Overdispersion
from lowfold.variational.mixed.families import Binomial, NegativeBinomial, Poisson
from lowfold.variational.mixed.problem import MixedProblem, Solution
from lowfold.variational.mixed.response import Response


def variance_parts(
    problem: MixedProblem,
    solution: Solution,
    response: Response,
    shift: np.ndarray,
    excess: Overdispersion,
) -> tuple[float, np.ndarray, float]:
    """The variances of the fixed part, of each grouping (Johnson, 2014) and of the noise."""
    n, family = len(response.y), solution.family
    shares = np.full(n, 1 / n) if problem.weights is None else problem.weights / problem.size
    spreads = 1.0 if response.precisions is None else 1 / response.precisions
    fixed = problem.X @ (shift + solution.coef) * np.sqrt(spreads)
    groupings = [
        np.sum((term.Z.T * (shares * spreads)) @ term.Z * (root @ root.T))
        for term, root in zip(problem.terms, solution.roots, strict=True)
    ]
    mean, extra = float(shares @ response.observed), 0.0
    if excess and isinstance(family, Poisson):
        family = NegativeBinomial((excess.ratio(mean) - 1) / mean)
    elif excess and isinstance(family, Binomial):
        information = float(np.mean(solution.information))
        extra = (excess.ratio(information) - 1) / information
    noise = family.latent_variance(mean) * np.sum(shares * spreads) + extra
    between = shares @ (fixed - shares @ fixed) ** 2 * problem.size / max(problem.size - 1, 1)
    return float(between), np.array(groupings), float(noise)
