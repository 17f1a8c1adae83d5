"""Screen the modes of a response for dependence on X, however little variance they have.

The reducers later test the chosen modes against the same X. So the tests here are strict: for an
unrelated response they almost never choose anything, and the later tests keep their level.
"""

import numpy as np
from scipy.linalg import orthogonal_procrustes
from scipy.special import ndtri
from scipy.stats import rankdata

from lowfold.model_selection.cluster_tests import association_pvalue
from lowfold.model_selection.clustering import Clustering
from lowfold.model_selection.folds import deal_folds
from lowfold.numerics.coordinates import PrincipalCoordinates, partial_whitening
from lowfold.numerics.sampling import generator
from lowfold.supervised.pillai import score_pvalues

_LEVEL = 0.005
_PRODUCT_COLUMNS = 30
# A variate must beat the best of permuted data by this many SDs, which chance does once in 1,000.
_N_PERMUTATIONS, _VARIATE_Z = 40, 4.5
_N_FOLDS = 10


def polynomial_features(X: np.ndarray) -> list[np.ndarray]:
    """Three sets of uncorrelated functions of X: linear ones, squares, and all products."""
    linear = _decorrelated(X)
    few = linear[:, :_PRODUCT_COLUMNS]
    left, right = np.triu_indices(few.shape[1])
    squares = _normal_scores(X) ** 2
    return [linear, _decorrelated(squares), _decorrelated(few[:, left] * few[:, right])]


def related_modes(
    modes: np.ndarray, functions: list[np.ndarray], clustering: Clustering | None
) -> np.ndarray:
    """The modes whose normal scores follow some `functions`, by Bonferroni's test, surest first."""
    n, count = modes.shape
    scores = _normal_scores(modes)
    scores -= scores.mean(axis=0)
    scores /= scores.std(axis=0) + (np.ptp(scores, axis=0) == 0)
    pvalues = np.ones(count)
    for table in functions:
        if table.size and clustering is not None:
            tested = [association_pvalue(table, s[:, None], clustering.groups) for s in scores.T]
            pvalues = np.minimum(pvalues, tested)
        elif table.size:
            variances, crosses = table.var(axis=0), scores.T @ table / n
            tested = [score_pvalues(variances, cross[:, None], n)[0] for cross in crosses]
            pvalues = np.minimum(pvalues, tested)
    ranked = np.argsort(pvalues, kind="stable")
    return ranked[pvalues[ranked] * count * len(functions) < _LEVEL]


def related_variates(modes: np.ndarray, sample: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """Canonical variates of `modes` with the `linear` functions of the rows in `sample`.

    A signal no wider than the noise is spread over many modes, and shows in none of them alone.
    The variates must pass a permutation test. They are cross-fitted, or each row's noise would be
    fitted to X as well.
    """
    if min(modes.shape[1], linear.shape[1] + 1) < 2 or len(sample) < 2 * _N_FOLDS:
        return modes[:, :0]
    spreads = modes.std(axis=0)
    units = modes / spreads
    known, rng = units[sample], generator(0)
    cross = linear.T @ known
    chance = [np.linalg.norm(linear.T @ rng.permutation(known), 2) for _ in range(_N_PERMUTATIONS)]
    _, strengths, axes = np.linalg.svd(cross, full_matrices=False)
    # Where every permutation does equally well, rounding must not decide.
    axes = axes[strengths > 1.001 * np.mean(chance) + _VARIATE_Z * np.std(chance)].T
    variates = units @ axes
    if axes.size:
        for _, held in deal_folds(_N_FOLDS, sample):
            rest = cross - linear[held].T @ known[held]
            own = np.linalg.svd(rest, full_matrices=False)[2][: axes.shape[1]].T
            variates[sample[held]] = known[held] @ own @ orthogonal_procrustes(own, axes)[0]
    return variates * np.linalg.norm(spreads[:, None] * axes, axis=0)


def _normal_scores(table: np.ndarray) -> np.ndarray:
    return ndtri(rankdata(table, axis=0) / (len(table) + 1))


def _decorrelated(table: np.ndarray) -> np.ndarray:
    if not np.ptp(table, axis=0).any():
        return table[:, :0]
    coordinates = PrincipalCoordinates.of(table, standardise=True)
    return coordinates(table) * partial_whitening(coordinates.variances, len(table))
