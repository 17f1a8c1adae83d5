"""Keep the doubt about a variance that very few groups have estimated as zero.

Satterthwaite's method takes such a variance as known, and pools its stratum with another. A split
plot in three blocks then rejects up to 7.7% of true nulls at 5%.
"""

import numpy as np

from lowfold.variational.mixed.crossed.gaussian import DENSE_LIMIT
from lowfold.variational.mixed.crossed.layout import arrange
from lowfold.variational.mixed.crossed.posterior import EffectsDesign, PrecisionFactor
from lowfold.variational.mixed.problem import MixedProblem, Solution, covariance_changes

# With more degrees of freedom for the variance, pooling keeps the rate below 6.5%.
_FEW_DF = 4
_RECTIFIED = (1 - 1 / np.pi) / 2  # the variance of max(0, z), for a standard normal z


def boundary_fluctuations(problem: MixedProblem, solution: Solution) -> list[np.ndarray]:
    """A Gaussian model's further `Linear.fluctuations`, one for each such variance."""
    p, terms, roots = len(solution.coef), problem.terms, solution.roots
    designs = [
        np.eye(term.n_levels)[term.codes] * term.Z[:, [j]]
        for term, root in zip(terms, roots, strict=True)
        if term.n_levels <= p + _FEW_DF
        for j in np.flatnonzero(~root.any(axis=1))
    ]
    if not designs:
        return []
    covariance, joint = solution.parameter_covariance[:p, :p], solution.parameter_covariance[p:, p:]
    variance, layout = solution.family.dispersion, arrange(terms, DENSE_LIMIT)
    factor = PrecisionFactor(
        EffectsDesign(problem, layout, roots), np.full_like(problem.y, 1 / variance)
    )
    H = factor.smooth(problem.X)[1] @ covariance / variance  # the estimates are Hᵀy

    def changes(columns: np.ndarray) -> np.ndarray:
        in_noise = 2 * np.sqrt(variance) * columns.T @ columns
        return np.array([*covariance_changes(terms, roots, columns), in_noise][: len(joint)])

    fluctuations = []
    for Z in designs:
        projected = factor.smooth(Z - problem.X @ (H.T @ Z))[1] / variance
        sizes = np.linalg.eigvalsh(Z.T @ projected)
        if np.sum(sizes > 1e-8 * sizes[-1]) > _FEW_DF:
            continue
        # REML's information about this variance, and how the other estimates would move with it.
        own, shared = sizes @ sizes / 2, np.einsum("aii->a", changes(projected)) / 2
        drift = joint @ shared
        change = H.T @ Z @ Z.T @ H - np.tensordot(drift, changes(H), 1)
        fluctuations.append(change * np.sqrt(_RECTIFIED / max(own - drift @ shared, own / 100)))
    return fluctuations
