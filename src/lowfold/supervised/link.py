"""A smooth function from any reducer's scores to the response."""

from dataclasses import dataclass

import numpy as np

from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.supervised.index_model import IndexModel, Problem, Start
from lowfold.supervised.polish import polish, polish_round
from lowfold.supervised.response import Response
from lowfold.supervised.search import SEARCH_ROWS


@dataclass(frozen=True)
class Link:
    """The targets' conditional mean given the scores. Constant scores leave no `model`."""

    coordinates: PrincipalCoordinates
    model: IndexModel | None
    to_user: np.ndarray
    mean: np.ndarray

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        if self.model is None:
            return np.tile(self.mean, (len(scores), 1))
        return self.model(self.coordinates(scores)) @ self.to_user + self.mean


def fit_link(scores: np.ndarray, response: Response, order: np.ndarray) -> Link:
    """Fit the Gaussian-process smoother with a full metric, on the rows in a random `order`."""
    coordinates = PrincipalCoordinates.of(scores, standardise=True)
    problem = Problem.of(scores, coordinates, response, order)
    model = None
    if rank := len(coordinates.variances):
        sample = problem.take(slice(SEARCH_ROWS))
        model = polish(sample, polish_round(sample, Start.along(np.eye(rank), sample), max_iter=6))
        if len(order) > SEARCH_ROWS:
            model = polish_round(problem, model, max_iter=1, turn_only=True)
    return Link(coordinates, model, response.to_user, response.mean)
