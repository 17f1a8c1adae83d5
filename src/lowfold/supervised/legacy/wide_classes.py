"""Several classes with few rows for each column.

The optimiser can then separate the training rows' classes on too few axes, or on arbitrary ones,
and the directions that new rows will need do not raise the evidence. A ridge regression on the
class indicators, judged by leave-one-out cross-validation, says which those are.
"""

from dataclasses import replace

import numpy as np

from lowfold.supervised.gradient.proposals import ridge_directions
from lowfold.supervised.legacy.index_model import IndexModel, Problem, Start
from lowfold.supervised.legacy.optimise import optimise, optimise_round
from lowfold.supervised.legacy.search import SEARCH_ROWS, find_model

# A spare direction costs less than a missing one, so this is lenient.
_MIN_Z = 2.0


def with_every_class(problem: Problem, model: IndexModel, dimension: int | None) -> IndexModel:
    """`model`, or a better one if it is of three or more classes and could overfit them."""
    n, c, p = problem.size, problem.Y.shape[1], problem.X.shape[1]
    if problem.is_continuous or c == 1 or model.dimension > c or 5 * model.basis.size < n:
        return model
    rows = problem.take(slice(SEARCH_ROWS)).thinned()
    X, Y = rows.X, rows.Y
    directions = ridge_directions(X, Y, _MIN_Z / np.sqrt(len(X)))[:, : min(dimension or p, p)]
    count = directions.shape[1]
    if count < model.dimension:  # the classes are not merely shifted, and the model knows more
        return model
    if 2 * p > n:
        return _link_along(directions, problem)
    return find_model(problem, count) if count > model.dimension else model


def _link_along(directions: np.ndarray, problem: Problem) -> IndexModel:
    """The model whose link is fitted, but whose directions stay as given."""
    basis = directions @ problem.orthonormalising(directions)
    scores = replace(problem, X=problem.X @ basis, variances=np.ones(basis.shape[1]))
    start = Start.along(np.eye(basis.shape[1]), scores)
    model = optimise(scores, optimise_round(scores, start))
    return replace(model, basis=basis @ model.basis)
