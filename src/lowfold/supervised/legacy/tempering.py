"""Temper the likelihood of clustered rows, by the clustering of y that a model leaves over."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lowfold.model_selection.clustering import folds_of, of_rows
from lowfold.numerics.neighbours import spread_rows
from lowfold.supervised.legacy.index_model import IndexModel, Problem
from lowfold.supervised.legacy.search import SEARCH_ROWS

_MAX_REFITS, _N_FOLDS = 3, 5
# The effective number of rows must grow by this factor to be worth a new fit.
_LEAST_GROWTH = 1.5


def fit_tempered(
    problem: Problem, fit: Callable[[Problem], IndexModel]
) -> tuple[Problem, IndexModel]:
    """The `fit`, repeated while its residuals raise the effective sample size, and its problem.

    Only the noise's clustering lowers the rows' worth. But the first fit must take all of y for
    noise, or it could explain the clustering by memorising the groups.
    """
    if (clustering := problem.clustering) is None:
        return problem, fit(problem)
    first = slice(SEARCH_ROWS)
    sample = problem.take(first)
    model = fit(sample)
    for _ in range(_MAX_REFITS):
        left = clustering.given(_held_out_residuals(sample, model))
        if clustering.design_effect < _LEAST_GROWTH * left.design_effect:
            break
        clustering, sample = left, replace(sample, clustering=of_rows(left, first))
        model = fit(sample)
    problem = replace(problem, clustering=clustering)
    return problem, model if len(problem.X) <= SEARCH_ROWS else fit(problem)


def _held_out_residuals(problem: Problem, model: IndexModel) -> np.ndarray:
    """What the link leaves of each group, when it is refitted to other groups."""
    residuals, inputs = problem.Y.copy(), model.inputs(problem.X)
    for training, held in folds_of(len(inputs), _N_FOLDS, None, problem.clustering):
        count = min(len(model.smoother.landmarks), len(training))
        known = inputs[training]
        link = problem.take(training).smooth(known, spread_rows(known, count), model.ridge)
        residuals[held] -= link.smoother(inputs[held])
    return residuals
