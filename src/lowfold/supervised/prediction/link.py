"""Smooth functions from any reducer's scores to the response."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve

from lowfold.model_selection.clustering import Clustering, design_effect, of_rows
from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.logistic import fit_logistic
from lowfold.numerics.parallel import row_chunks, thread_map
from lowfold.numerics.smoother import cauchy_kernel
from lowfold.preprocessing.target import Response
from lowfold.state import saved
from lowfold.supervised.legacy.index_function import IndexFunction
from lowfold.supervised.legacy.index_model import IndexModel, Problem, Start
from lowfold.supervised.legacy.noise import outlier_weights
from lowfold.supervised.legacy.optimise import optimise, optimise_round, with_more_inducing_points
from lowfold.supervised.legacy.search import LANDMARK_DIMENSIONS, SEARCH_ROWS, with_missed_columns
from lowfold.supervised.legacy.tempering import fit_tempered

# Prior standard deviations of a log odds: its intercept, its slopes on unit scores, and the
# departure from that plane in each of the rival links.
_INTERCEPT, _SLOPE, _CURVATURES = 30, 5, (0.3, 3, 20)
_LOGISTIC_ROWS = 20_000
# The exact rival's rows and ridge, and the log odds that a fitted indicator of 1 stands for.
_EXACT_ROWS, _EXACT_RIDGE, _EXACT_SLOPE = 1500, 0.03, 10
# Added to the unit scores' variance within classes, of which a reducer that overfits leaves none.
_LEAST_VARIANCE = 0.02


@saved("mean_link")
@dataclass(frozen=True)
class MeanLink:
    """The targets' conditional mean given the scores."""

    coordinates: PrincipalCoordinates
    model: IndexFunction
    to_user: np.ndarray
    mean: np.ndarray

    @classmethod
    def fit(
        cls,
        scores: np.ndarray,
        response: Response,
        order: np.ndarray,
        groups: np.ndarray | None = None,
    ) -> "MeanLink":
        """Fit the Gaussian-process smoother with a full metric, on the rows in a random `order`."""
        coordinates = PrincipalCoordinates.of(scores, standardise=True)
        if len(coordinates.variances) == 0:  # constant scores, which give a constant link
            coordinates = replace(
                coordinates, axes=np.zeros((scores.shape[1], 1)), variances=np.ones(1)
            )
        clustering = Clustering.among(groups, scores, response.outputs, order)
        problem = Problem.of(scores, coordinates, response, order, clustering)
        model = fit_tempered(problem, _fit_robustly)[1]
        return cls(coordinates, model.function, response.to_user, response.mean)

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return self.model(self.coordinates(scores)) @ self.to_user + self.mean


def _fit_robustly(problem: Problem) -> IndexModel:
    weights = outlier_weights(problem.Y) if problem.is_continuous else None
    start = Start.along(np.eye(len(problem.variances)), problem)
    model = _fit_smoother(replace(problem, weights=weights), start)
    if weights is not None:  # extreme rows that follow the trend get their weight back
        weights = outlier_weights(problem.Y, model(problem.X))
        model = _fit_smoother(replace(problem, weights=weights), model)
    return model


def _fit_smoother(problem: Problem, start: Start) -> IndexModel:
    sample = problem.take(slice(SEARCH_ROWS))
    model = optimise(sample, optimise_round(sample, start))
    # The polish stops at a round that loses evidence, even if that was for want of landmarks.
    if (larger := with_more_inducing_points(sample, model)) is not None:
        rival = optimise(sample, optimise_round(sample, larger))
        model = rival if rival.evidence > model.evidence else model
    model = with_missed_columns(sample, model)
    if len(problem.X) > SEARCH_ROWS:
        return optimise_round(problem, model, max_iter=1, growth=len(problem.X) / SEARCH_ROWS)
    return model


@saved("odds_link")
@dataclass(frozen=True)
class OddsLink:
    """Rival log odds of each class, from nearly linear to freely curved: n × n_classes × 4.

    Three share the metric and the landmarks of a least-squares link. That link alone would ripple
    around a rare class, and forget a class beyond the edge of the data. The fourth is an exact
    kernel ridge regression on the standardised scores, for when they are too many for landmarks.
    Otherwise it has a single centre, and is zero. With so many scores the stiffest rival is
    Fisher's linear discriminant, which needs fewer rows for its slopes than a logistic one.
    """

    shape: MeanLink
    coefficients: np.ndarray
    centres: np.ndarray
    heights: np.ndarray

    @classmethod
    def fit(
        cls,
        scores: np.ndarray,
        response: Response,
        order: np.ndarray,
        groups: np.ndarray | None = None,
    ) -> "OddsLink":
        shape, rows = MeanLink.fit(scores, response, order, groups), order[:_LOGISTIC_ROWS]
        # A narrower prior has the same effect as a tempered likelihood.
        effect = design_effect(
            of_rows(Clustering.among(groups, scores, response.outputs, rows), rows)
        )
        features = _features(shape, scores[rows])
        indicators = np.eye(response.values.max() + 1)[response.values[rows]]
        is_curved = np.arange(features.shape[1]) > shape.model.dimension
        are_many = shape.model.dimension > LANDMARK_DIMENSIONS
        rivals = [_discriminant(features, indicators, shape.model.dimension)] if are_many else []
        for curvature in _CURVATURES[len(rivals) :]:  # each starts from the stiffer one before it
            scales = np.where(is_curved, curvature, 1.0)[:, None] / np.sqrt(effect)
            start = rivals[-1] / scales if rivals else None
            rivals.append(scales * fit_logistic(features * scales.T, indicators, start))
        exact = slice(_EXACT_ROWS if are_many else 1)
        centres, known = _unit_rows(shape, scores[rows[exact]]), indicators[exact]
        gram = cauchy_kernel(centres, centres) + effect * _EXACT_RIDGE * np.eye(len(centres))
        heights = _EXACT_SLOPE * solve(gram, known - known.mean(axis=0), assume_a="pos")
        return cls(shape, np.stack(rivals, axis=-1), centres, heights)

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        def log_odds(chunk: np.ndarray) -> np.ndarray:
            rivals = np.tensordot(_features(self.shape, chunk), self.coefficients, axes=1)
            exact = cauchy_kernel(_unit_rows(self.shape, chunk), self.centres) @ self.heights
            return np.dstack([rivals, exact])

        chunks = row_chunks(len(scores), len(self.centres) + len(self.coefficients))
        return np.concatenate(list(thread_map(lambda rows: log_odds(scores[rows]), chunks)))


def _discriminant(features: np.ndarray, indicators: np.ndarray, dimension: int) -> np.ndarray:
    """The log odds of Gaussian classes with one covariance, as coefficients of the `_features`."""
    scores, counts = features[:, 1 : dimension + 1] / _SLOPE, indicators.sum(axis=0)
    means = scores.T @ indicators / np.maximum(counts, 1)
    within = scores - indicators @ means.T
    covariance = within.T @ within / len(scores) + _LEAST_VARIANCE * np.eye(dimension)
    slopes = np.linalg.solve(covariance, means)
    intercepts = np.log(counts + 0.5) - np.sum(means * slopes, axis=0) / 2
    linear = np.vstack([intercepts / _INTERCEPT, slopes / _SLOPE])
    linear -= linear.mean(axis=1, keepdims=True)
    return np.pad(linear, ((0, features.shape[1] - len(linear)), (0, 0)))


def _unit_rows(link: MeanLink, scores: np.ndarray) -> np.ndarray:
    """Standardised scores, scaled to a mean squared length of 1."""
    return link.coordinates(scores) / np.sqrt(link.coordinates.variances.sum())


def _features(link: MeanLink, scores: np.ndarray) -> np.ndarray:
    X, model = link.coordinates(scores), link.model
    curved = model.smoother.features(model.inputs(X))
    return np.hstack([np.full((len(X), 1), _INTERCEPT), _SLOPE * X @ model.basis, curved])
