"""What the Fréchet regressions share: reading their input, predicting and scoring."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from lowfold.arrays import beside, is_lazy, is_on_device, to_host
from lowfold.frechet.parts import require_weight, sum_of_parts, weights_of_part
from lowfold.frechet.predictors import Encoding
from lowfold.frechet.scoring import (
    ScoreSums,
    constant_r_squared,
    r_squared,
    score_distances,
)
from lowfold.numerics import Array
from lowfold.numerics.iteration import progress
from lowfold.numerics.parallel import DEVICE_ENTRIES, threads
from lowfold.partitions import by_rows, is_partitioned
from lowfold.spaces import EmbeddedSpace, Euclidean, Means, Space
from lowfold.spaces.base import Averager
from lowfold.state import saved
from lowfold.validation import (
    check_device_features,
    check_groups,
    check_sample_weight,
    in_memory,
    keeps_rows_paired,
    paired_in_memory,
    require_rows,
    require_same_length,
    require_target,
)

# The most weights, over all queries, that a space is given at once: 32 MB.
_MAX_WEIGHTS = 2**22


class TrainingRows(NamedTuple):
    """The training rows that have weight: checked, encoded, and in memory wherever they were."""

    X: np.ndarray
    points: np.ndarray
    weights: np.ndarray
    groups: np.ndarray


@saved(fitted="n_features_in_ space_", stored_as={"_encoding": "encoding"})
class FrechetRegressor(RegressorMixin, BaseEstimator, ABC):
    """A regression whose prediction is a weighted Fréchet mean of the training responses."""

    space: Space | None
    n_jobs: int | None

    # Whether `_averages` and `_searched_means` take queries that are on a device.
    _takes_device_queries: ClassVar[bool] = True

    @by_rows
    def predict(self, X: Any) -> np.ndarray:
        """The conditional Fréchet mean at each row of `X`, as a stack of the space's points.

        Dask's rows give a lazy result, and a device's rows give one on that device.
        """
        return self.find_means(X).checked("query")

    def find_means(self, X: Any) -> Means:
        """As `predict`, but at once, with a report on each query's search in place of warnings."""
        check_is_fitted(self)
        stays = is_on_device(X) and self._takes_device_queries and self.space_.runs_on_devices
        if stays and not self._encoding.levels:
            return self._means(check_device_features(self, X))
        means = self._means(self._encoding(self, X))
        if is_on_device(X) and means.points.dtype != object:
            return replace(means, points=beside(means.points, X))
        return means

    @keeps_rows_paired
    def residual_distances(self, X: Any, y: Any) -> np.ndarray:
        """The distance from each response in `y` to its prediction, in memory or on X's device."""
        check_is_fitted(self)
        if not (is_partitioned(X) or is_partitioned(y)):
            return self._residuals(X, y)[1]
        with threads(self.n_jobs):
            return beside(np.concatenate(sum_of_parts(self._distances_of_part, X, y)), X)

    @keeps_rows_paired
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The Fréchet R²: one minus the mean squared residual distance over the variance of `y`.

        In a flat space it takes one pass over partitions. Any other space collects `y`.
        """
        check_is_fitted(self)
        space = self.space_
        if isinstance(space, EmbeddedSpace) and (is_partitioned(X) or is_partitioned(y)):
            with threads(self.n_jobs):
                sums = sum_of_parts(self._score_of_part, X, y, sample_weight)
            require_weight(sums.embedded.weight)
            if sums.only_point is not None:
                return constant_r_squared(sums.error(), sums.only_point, sums.n_rows)
            return r_squared(sums.error(), sums.variance(space))
        if is_lazy(X):
            X, y, sample_weight = paired_in_memory(X, y, sample_weight)
        distances = to_host(self.residual_distances(X, y))
        weights = check_sample_weight(in_memory(sample_weight), len(distances))
        points = space.validate(y if is_on_device(y) else in_memory(y))
        with threads(self.n_jobs):
            return score_distances(space, points, distances, weights)

    @abstractmethod
    def _averages(self, queries: Array) -> Array:
        """In a flat space, the weighted average of the embedded responses for each query."""

    @abstractmethod
    def _searched_means(self, queries: Array, chosen: np.ndarray) -> Means:
        """In any other space, the weighted mean for each of the `chosen` queries."""

    def _means(self, queries: Array) -> Means:
        with threads(self.n_jobs), progress("Predicting"):
            if not isinstance(self.space_, EmbeddedSpace):
                # A search is costly, and designed studies repeat a few values many times.
                _, firsts, duplicates = np.unique(to_host(queries), True, True, axis=0)
                return self._searched_means(queries, firsts).take(duplicates.ravel())
            return self.space_.restored(self._averages(queries), "query")

    def _residuals(self, X: Any, y: Any) -> tuple[Array, np.ndarray]:
        """The validated responses, and their distances from the predictions."""
        predicted = self.predict(X)
        points = self.space_.validate(y)
        if self.space_.runs_on_devices:
            points, predicted = beside(points, predicted), beside(predicted, points)
        else:
            predicted = to_host(predicted)
        require_same_length(predicted.shape[0], points.shape[0])
        are_numbers = is_on_device(points) or object not in (points.dtype, predicted.dtype)
        if are_numbers and np.prod(points.shape) != np.prod(predicted.shape):
            raise ValueError(
                f"The points of y have shape {tuple(points.shape[1:])}, but the fitted ones have "
                f"{tuple(predicted.shape[1:])}. Prepare y as you did for the fit."
            )
        with threads(self.n_jobs):
            return points, to_host(self.space_.metric(points, predicted))

    def _distances_of_part(self, X: Any, y: Any, weights: None) -> list[np.ndarray]:
        return [self._residuals(X, y)[1]]

    def _score_of_part(self, X: Any, y: Any, weights: Any) -> ScoreSums:
        points, distances = self._residuals(X, y)
        weights = weights_of_part(weights, len(distances))
        return ScoreSums.of(self.space_, points, distances, weights)

    def _read(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> TrainingRows:
        space = new_space(self.space)
        if is_lazy(X):
            X, y, sample_weight, groups = paired_in_memory(X, y, sample_weight, groups)
        self._encoding, X, weights = Encoding.learn_weighted(self, X, sample_weight)
        self.space_ = space
        require_target(y)
        with threads(self.n_jobs):
            points = to_host(space.validate(y if is_on_device(y) else in_memory(y)))
        require_same_length(len(X), len(points))
        rows = slice(None) if weights.all() else weights > 0
        require_rows(int(np.count_nonzero(weights)), 2, type(self).__name__)
        groups = check_groups(in_memory(groups), len(X), rows)
        return TrainingRows(X[rows], points[rows], weights[rows] / weights[rows].mean(), groups)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def new_space(space: Any) -> Any:
    """A copy of the `space` that was asked for, which by default is Euclidean."""
    if not isinstance(space, Space | None):
        raise TypeError(
            f"space must be an instance such as lowfold.spaces.Sphere(), not {space!r:.80}."
        )
    return Euclidean() if space is None else clone(space)


def read_rows(model: FrechetRegressor, X: Any, y: Any) -> tuple[FrechetRegressor, TrainingRows]:
    """The rows as `model` would fit them, and an unfitted copy that knows their columns."""
    reader = clone(model)
    return reader, reader._read(X, y)


def encoding_of(model: FrechetRegressor) -> Encoding:
    """How a model that has read its rows turns their columns into numbers."""
    return model._encoding


def batches(queries: np.ndarray, n_rows: int, like: Any = None) -> list[np.ndarray]:
    """The numbered `queries` in runs whose weights fit in memory, or on the device of `like`."""
    limit = DEVICE_ENTRIES if is_on_device(like) else _MAX_WEIGHTS
    return np.array_split(queries, min(len(queries), -(-len(queries) * n_rows // limit)))


def means_in_batches(
    averager: Averager,
    weights_of: Callable[[np.ndarray], Array],
    queries: np.ndarray,
    n_rows: int,
    like: Any = None,
) -> Means:
    """The means for the numbered `queries`, without ever holding all of their weights.

    If the array `like` is on a device, they are found there. A fitted model holds only NumPy's
    arrays, so that it can be saved and used anywhere.
    """
    if is_on_device(like):
        averager = replace(averager, points=beside(averager.points, like))  # type: ignore
    return Means.joined([averager(weights_of(batch)) for batch in batches(queries, n_rows, like)])
