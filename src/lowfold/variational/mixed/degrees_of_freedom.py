"""Satterthwaite's degrees of freedom for a mixed model's coefficients.

Maximum likelihood treats estimated variances as known, and shrinks them: with m groups and q
coefficients that compare groups, by (m − q) / m. Intervals undo that factor and use Student's t on
m − q degrees of freedom, which is exact in a balanced Gaussian design.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from lowfold.variational.mixed.problem import MixedProblem, Solution, Term

# With this many levels for each coefficient, the allowance would widen an interval by under 0.4%.
_AMPLE_LEVELS = 500


@dataclass(frozen=True)
class Stratum:
    """What the comparisons between one term's levels give to the coefficients.

    Attributes
    ----------
    shares : ndarray of shape (p,)
        The part of each coefficient's variance that comes from those comparisons.
    used : float
        How many coefficients they estimate, over all the term's effects.
    df : float
        The degrees of freedom that are left for a coefficient.
    size : float
        The variance that the term gives to an average over its levels.
    """

    term: Term
    shares: np.ndarray
    used: float
    df: float
    size: float


def stratum(
    X: np.ndarray,
    spread: np.ndarray,
    directions: np.ndarray,
    term: Term,
    weights: np.ndarray,
    variance: float,
) -> Stratum:
    """Describe a term whose levels' estimated effects have a total `variance`.

    `spread` is a root of the covariance of X's coefficients, and `directions` holds each of the
    user's coefficients as a unit vector in that root's coordinates.
    """
    m, k, p = term.n_levels, term.Z.shape[1], len(spread)
    if m >= _AMPLE_LEVELS * p:
        return Stratum(term, np.zeros(p), 0, m, variance / m)
    whitened = X @ spread
    between = _between_share(whitened, term.codes, term.Z, weights)
    used = most = np.trace(between)
    if k > 1:
        most = max(used / k, np.trace(_between_share(whitened, term.codes, term.Z[:, :1], weights)))
    # Where the other effects have fewer predictors than the first, they act as covariates for it,
    # and each costs a degree of freedom (Rao's covariance adjustment).
    df = max(m - most - min(k - 1, k * most - used), 1)
    shares = np.sum(directions @ between * directions, axis=1).clip(0, 1)
    return Stratum(term, shares, used, df, variance / m)


def satterthwaite(
    strata: list[Stratum], residual_df: float, residual_bias: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each coefficient's degrees of freedom, and the factor that undoes its error's shrinkage."""
    shares = np.array([own.shares for own in strata])
    between = shares.max(axis=0)
    for row, own in zip(shares, strata, strict=True):
        # The mean square between schools already holds the variance of the classes inside them.
        for outer in strata:
            is_coarser = outer.used and outer.term.n_levels < own.term.n_levels
            if is_coarser and own.term.per_level(outer.term.codes) is not None:
                np.minimum(row, (own.shares - outer.shares).clip(0), out=row)
        row *= own.size
    shares *= between / np.maximum(shares.sum(axis=0), np.finfo(float).tiny)
    counts, dfs = np.array([(own.term.n_levels, own.df) for own in strata]).T
    inverse = (1 / dfs) @ shares**2 + (1 - between) ** 2 / residual_df
    bias = (counts / dfs) @ shares + (1 - between) * residual_bias
    # Past 10,000 degrees of freedom Student's t is the normal law.
    df = np.divide(1, inverse, out=np.full_like(inverse, np.inf), where=inverse > 1e-4)
    return df, np.sqrt(bias)


def row_information(problem: MixedProblem, solution: Solution) -> np.ndarray:
    """Each row's information about its linear predictor, at the fitted effects."""
    if problem.family == "gaussian":
        return np.full(len(problem.y), solution.noise**-2)
    link = problem.offset + problem.X @ solution.coef
    for term, effects in zip(problem.terms, solution.effects, strict=True):
        link += np.einsum("ij,ij->i", term.Z, effects.take(term.codes, axis=0))
    if problem.family == "poisson":
        return np.exp(link)
    probability = expit(-np.abs(link))
    return probability * (1 - probability) * (1 if problem.trials is None else problem.trials)


def _between_share(
    X: np.ndarray, codes: np.ndarray, Z: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The part of the coefficients' information that comes from comparing a term's levels.

    `X` is in coordinates where all the information is the identity. What is not between levels
    would remain if each level's effects were free. That can pass 1 if other terms take it away.
    """
    weighted = Z.T * weights

    def level_sums(matrix: np.ndarray) -> np.ndarray:
        sums = [[np.bincount(codes, z * column) for z in weighted] for column in matrix.T]
        return np.transpose(sums)

    cross = level_sums(X)
    fitted = np.linalg.pinv(level_sums(Z), rtol=1e-10, hermitian=True) @ cross
    within = (X.T * weights) @ X - np.tensordot(cross, fitted, axes=([0, 1], [0, 1]))
    shares, axes = np.linalg.eigh(within)
    return axes * np.clip(1 - shares, 0, 1) @ axes.T
