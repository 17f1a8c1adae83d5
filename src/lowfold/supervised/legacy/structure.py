"""Decide whether the response depends on the columns at all.

The evidence alone cannot: it assumes Gaussian noise, and a rare class or a skewed response can
raise it by chance. The checks here use ranks, and run from the cheapest to the dearest.
"""

import numpy as np
from scipy.stats import rankdata

from lowfold.model_selection.cluster_tests import association_pvalue
from lowfold.model_selection.clustering import folds_of
from lowfold.supervised.gradient.proposals import partial_whitening
from lowfold.supervised.inverse.held_out import agreement
from lowfold.supervised.legacy.index_model import IndexModel, Problem
from lowfold.supervised.legacy.search import SEARCH_ROWS, find_model

_N_PERMUTATIONS = 499
_TREND_LEVEL = 0.02
# Folds share training rows, which widens the null distribution of their pooled z by up to √2.
_HELD_OUT_Z = 3.0


def has_structure(problem: Problem, model: IndexModel, rng: np.random.Generator) -> bool:
    """Whether y is related to X, given a fitted model. Wrong for about 2% of unrelated y."""
    if not problem.Y.any():
        return False
    return (
        fits_beyond_chance(problem, model)
        or _has_linear_trend(problem.take(slice(SEARCH_ROWS)), rng)
        or _predicts_held_out_rows(problem, model)
    )


def fits_beyond_chance(problem: Problem, model: IndexModel, log_choices: float = 0) -> bool:
    """By chance, −n log(1 − ρ²) is about the number of parameters. Ask for thrice as much.

    `log_choices` is the log of the number of models from which this one was picked.
    """
    n, c = problem.size, problem.Y.shape[1]
    correlations = np.sum(_unit_ranks(problem.Y) * _unit_ranks(model(problem.X)), axis=0)
    gain = -np.log1p(-(np.clip(correlations, 0, 0.999) ** 2)).sum()
    parameters = model.basis.size + c * model.dof
    return (n - parameters) * gain > 3 * parameters + 2 * log_choices + 30


def _has_linear_trend(problem: Problem, rng: np.random.Generator) -> bool:
    """A permutation or cluster-robust test of the columns' covariance with the ranks of y."""
    X = problem.X * partial_whitening(problem.variances, problem.size)
    ranks = _unit_ranks(problem.Y)
    if problem.clustering is not None:
        return association_pvalue(X, ranks, problem.clustering.groups) < _TREND_LEVEL
    observed = np.sum((ranks.T @ X) ** 2) * (1 - 1e-9)  # a tie counts against the trend
    allowed = round(_TREND_LEVEL * (_N_PERMUTATIONS + 1)) - 1
    for _ in range(_N_PERMUTATIONS):
        allowed -= np.sum((ranks[rng.permutation(len(X))].T @ X) ** 2) >= observed
        if allowed < 0:
            return False
    return True


def _predicts_held_out_rows(problem: Problem, model: IndexModel) -> bool:
    """Repeat the fit without each fifth of the rows, if the evidence gives any hope."""
    if model.evidence < 0 and model.dimension > 1:
        model = find_model(problem, None)  # spare directions may have cost it the evidence
    if model.evidence < 0 or len(problem.X) < 20:
        return False
    pairs, splits = [], folds_of(len(problem.X), 5, None, problem.clustering)
    for training, held_out in splits:
        fitted = find_model(problem.take(training), model.dimension)(problem.X[held_out])
        pairs.append((_unit_ranks(fitted), _unit_ranks(problem.Y[held_out])))
    if problem.clustering is not None:
        groups = [problem.clustering.groups[held_out] for _, held_out in splits]
        return agreement(pairs, groups) > _HELD_OUT_Z
    z_scores = [np.sum(a * b) * np.sqrt((len(a) - 1) / a.shape[1]) for a, b in pairs]
    return sum(z_scores) / np.sqrt(len(z_scores)) > _HELD_OUT_Z


def _unit_ranks(Y: np.ndarray) -> np.ndarray:
    """Each column's ranks, centred and at unit length; zeros for a constant column."""
    ranks = rankdata(Y, axis=0) - (len(Y) + 1) / 2
    return ranks / np.maximum(np.linalg.norm(ranks, axis=0), 1e-100)
