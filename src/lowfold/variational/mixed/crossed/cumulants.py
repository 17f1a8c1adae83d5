"""The cumulant correction to expectation propagation, for the skewness and kurtosis of levels.

The likelihood is its estimate times E_q Πᵢ tiltedᵢ / q. Opper, Paquet and Winther expand the log
of that factor as Σᵢ<ⱼ Σₗ cₗᵢ cₗⱼ ρᵢⱼˡ / l!, where c are the standardised cumulants of the tilted
densities and ρ is the correlation of two rows' η under q. Here l is 3 or 4, and ρ is the
correlation that passes through one level's effect and those of the levels that contain it, so the
cost is linear in the rows.
"""

from collections import Counter
from itertools import combinations_with_replacement
from math import factorial, prod

import numpy as np

from lowfold.variational.mixed.crossed.posterior import EffectsPosterior
from lowfold.variational.mixed.crossed.sites import Tilted, tilted_moments


def cumulant_correction(q: EffectsPosterior) -> float:
    """The amount to add to the log-likelihood of a settled expectation propagation."""
    problem = q.factor.design.problem
    terms, tilted = problem.terms, tilted_moments(problem, q)
    columns = q.by_term(np.arange(q.cross.shape[1])[None])
    cross = q.cross / np.sqrt(np.maximum(q.variance, 1e-12))[:, None]
    covariances = q.row_covariances()

    total, correlations = 0.0, {}
    counts: dict[int, Counter[int]] = {}
    for t in sorted(range(len(terms)), key=lambda t: terms[t].n_levels):
        codes = terms[t].codes
        above = [s for s in counts if terms[t].per_level(terms[s].codes) is not None]
        path = np.hstack([columns[s] for s in [*above, t]])[0]
        members = np.empty(terms[t].n_levels, int)
        members[codes] = np.arange(len(codes))
        root = np.linalg.cholesky(covariances[np.ix_(members, path, path)])
        own = np.einsum("iab,ib->ia", np.linalg.inv(root)[codes], cross[:, path])
        correlations[t] = own / np.maximum(np.linalg.norm(own, axis=1, keepdims=True), 1)
        # Pairs within a level were counted already, less well, in the levels above it.
        counts[t] = Counter({t: 1})
        for s in above:
            counts[t].subtract(counts[s])
        total += sum(n * _pairs(codes, correlations[s], tilted) for s, n in counts[t].items() if n)
    return total


def _pairs(codes: np.ndarray, correlations: np.ndarray, tilted: Tilted) -> float:
    """The expansion over pairs in one level, where ρᵢⱼ is an inner product of `correlations`."""
    total = 0.0
    for order, cumulants in (3, tilted.skewness), (4, tilted.kurtosis):
        # By the multinomial theorem ρᵢⱼˡ / l! is a sum of products of monomials.
        for axes in combinations_with_replacement(range(correlations.shape[1]), order):
            monomials = prod((correlations[:, a] for a in axes), start=cumulants)
            pairs = (np.sum(np.bincount(codes, monomials) ** 2) - monomials @ monomials) / 2
            total += pairs / prod(map(factorial, Counter(axes).values()))
    return total
