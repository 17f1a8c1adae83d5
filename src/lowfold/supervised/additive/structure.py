"""Decide whether the response depends on the columns at all.

A fit's own evidence cannot, since a few extreme values of a skewed response raise it by chance.
Unless the ranks leave no doubt, the search is repeated on a response that has no such values.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from lowfold.model_selection.comparison import paired_difference
from lowfold.supervised.additive.fit import Fit
from lowfold.supervised.additive.likelihoods import Bernoulli, Gaussian, Likelihood
from lowfold.supervised.additive.path import Path
from lowfold.supervised.additive.problem import Problem
from lowfold.supervised.additive.search import Search

# A gain in evidence shows structure if it is this large, and left-out rows bear it out by so many
# standard errors.
_NATS, _ERRORS = 2, 1
# A rank correlation this many standard errors above zero needs no second search.
_CERTAIN = 7


def has_structure(path: Path, fit: Fit) -> bool:
    if fit.likelihood.has_classes:
        return _beats_constant(path, fit)
    if fit.evidence < path.constant.evidence + _NATS:
        return False
    problem = fit.problem
    ranks = rankdata([problem.y, fit.left_out[0][0]], axis=1)
    covariance = np.cov(ranks, aweights=problem.weights)
    size = problem.weights.sum()
    if covariance[0, 1] * size**0.5 > _CERTAIN * np.sqrt(covariance[0, 0] * covariance[1, 1]):
        return True
    tamed = Search(*_by_ranks(problem), None, None).finish()
    return _beats_constant(tamed, tamed.choice(None))


def _beats_constant(path: Path, fit: Fit) -> bool:
    gain, error = paired_difference(
        fit.left_out_densities, path.constant.left_out_densities, fit.problem.weights
    )
    return bool(fit.evidence > path.constant.evidence + _NATS and gain > _ERRORS * error)


def _by_ranks(problem: Problem) -> tuple[Problem, Likelihood]:
    """The problem of y's normal scores or, if most rows share one value, of having another."""
    median = np.median(problem.y)
    if np.mean(problem.y == median) > 0.5:
        return replace(problem, y=(problem.y != median).astype(int)), Bernoulli()
    scores = ndtri((rankdata(problem.y) - 0.5) / problem.n_rows)
    return replace(problem, y=scores), Gaussian.of(scores)
