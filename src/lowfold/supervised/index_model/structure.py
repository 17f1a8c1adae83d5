"""Decide whether the response depends on the columns at all.

A fit's own evidence cannot, since a few extreme values of a skewed response raise it by chance.
Unless the ranks leave no doubt, the search is repeated on a response that has no such values.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from lowfold.model_selection.comparison import paired_difference
from lowfold.supervised.base import MIN_ROWS
from lowfold.supervised.index_model.fit import Fit
from lowfold.supervised.index_model.likelihoods import (
    Bernoulli,
    Gaussian,
    Likelihood,
    MultivariateGaussian,
)
from lowfold.supervised.index_model.path import Path
from lowfold.supervised.index_model.problem import Problem
from lowfold.supervised.index_model.search import Search

# A gain in evidence shows structure if it is this large, times the root of the number of outputs,
# and left-out rows bear it out by so many standard errors.
_NATS, _ERRORS = 2, 1
# A rank correlation this many standard errors above zero needs no second search.
_CERTAIN = 7
# A feature with no greater design effect than this varies freely within the groups.
_UNCLUSTERED = 2


def has_structure(path: Path, fit: Fit) -> bool:
    problem, likelihood = fit.problem, fit.likelihood
    is_grouped = problem.design_effects.max() > 1
    if not is_grouped and (likelihood.ignores_scale or not _is_likelier(path, fit)):
        return beats_constant(path, fit)
    if not likelihood.ignores_scale and _rank_correlation_z(path, fit) > _CERTAIN:
        return True
    robust = [(problem, likelihood)] if likelihood.ignores_scale else _by_ranks(problem)
    searches = (
        Search(independent, likelihood, None, None).finish()
        for problem, likelihood in robust
        for independent in _as_independent(problem)
    )
    return any(beats_constant(path, path.choice(None)) for path in searches)


def _is_likelier(path: Path, fit: Fit) -> bool:
    return fit.evidence > path.constant.evidence + _NATS * np.sqrt(len(fit.eta))


def beats_constant(path: Path, fit: Fit) -> bool:
    gain, error = paired_difference(
        fit.left_out_densities, path.constant.left_out_densities, fit.problem.weights
    )
    return bool(_is_likelier(path, fit) and gain > _ERRORS * error)


def _rank_correlation_z(path: Path, fit: Fit) -> float:
    problem = fit.problem
    first = [fit.likelihood.observed(problem.y)[0], fit.left_out[0][0]]
    if fit.effects is not None:
        first = [path.constant.residuals[0], fit.left_out_link[0]]
    covariance = np.cov(rankdata(first, axis=1), aweights=problem.weights)
    size = problem.weights.sum() / problem.design_effects.max()
    return covariance[0, 1] * np.sqrt(size / (covariance[0, 0] * covariance[1, 1] + 1e-300))


def _by_ranks(problem: Problem) -> Iterator[tuple[Problem, Likelihood]]:
    """The problem of y's normal scores. If most rows share one value, it is tested as a hurdle."""
    if problem.y.ndim > 1:
        scores = _normal_scores(problem.y)
        yield replace(problem, y=scores), MultivariateGaussian.of(scores)
        return
    is_other = problem.y != np.median(problem.y)
    if is_other.mean() < 0.5:
        yield replace(problem, y=is_other.astype(int)), Bernoulli()
        problem = problem.take(is_other)
    if problem.n_rows >= MIN_ROWS:
        scores = _normal_scores(problem.y)
        yield replace(problem, y=scores), Gaussian.of(scores)


def _normal_scores(y: np.ndarray) -> np.ndarray:
    return ndtri((rankdata(y, axis=0) - 0.5) / len(y))


def _as_independent(problem: Problem) -> Iterator[Problem]:
    """Rows tempered for the most clustered feature: of all, and of those that vary in a group."""
    effects = problem.design_effects
    for limit in np.unique([effects.max(), min(effects.max(), _UNCLUSTERED)]):
        if (is_kept := effects <= limit).any():
            features, weights = (
                problem.features * is_kept[:, None],
                problem.weights / effects[is_kept].max(),
            )
            yield replace(problem, features=features, weights=weights, design_effects=effects**0)
