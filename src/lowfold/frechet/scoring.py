"""The Fréchet R², from responses that are held whole or from sums over their parts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from lowfold.arrays import beside, namespace, to_host
from lowfold.numerics import Array
from lowfold.numerics.moments import Moments, moments
from lowfold.spaces import EmbeddedSpace, Space
from lowfold.validation import warn_caller


def only_point(points: Array) -> np.ndarray | None:
    """The point that a stack repeats, or None if it holds several."""
    if isinstance(points, np.ndarray) and points.dtype == object:
        return None
    is_constant = namespace(points).all(points == points[:1, ...])
    return np.array(to_host(points[:1, ...])) if is_constant else None


def score_distances(space: Space, points: Array, distances: Any, weights: Any = None) -> float:
    """The Fréchet R² of predictions that are already made, as a regression's ``score`` gives it.

    Parameters
    ----------
    space : Space
    points : array of shape (n_samples, ...)
        The responses, as ``space.validate`` returns them.
    distances : array of shape (n_samples,)
        From each response to its prediction.
    weights : array of shape (n_samples,), optional

    Examples
    --------
    >>> from lowfold.spaces import Euclidean
    >>> score_distances(Euclidean(), np.array([[0.0], [4.0]]), [1, 1])
    0.75
    """
    error = np.average(np.square(distances), weights=weights)
    if len(distances) < 2 or only_point(points) is not None:
        return constant_r_squared(error, to_host(points[:1, ...]), len(distances))
    return r_squared(error, float(space.variance(points, weights)))


def r_squared(error: float, variance: float) -> float:
    return float(1 - error / variance if variance > 0 else error == 0)


def constant_r_squared(error: float, point: np.ndarray, n_rows: int) -> float:
    """The score where every response is `point`, so that their variance would be rounding error."""
    if n_rows < 2:
        warn_caller("R² is not defined for a single row.", UndefinedMetricWarning)
        return np.nan
    # As in scikit-learn, only a perfect fit scores.
    return float(error <= 1e-20 * max(np.vdot(point, point), 1))


@dataclass(frozen=True)
class ScoreSums:
    """What some rows add to the R² in a flat space. ``a + b`` is that of their union."""

    n_rows: int
    squared_error: float
    embedded: Moments
    shape: tuple[int, ...]
    only_point: np.ndarray | None

    @classmethod
    def of(
        cls, space: EmbeddedSpace, points: Array, distances: np.ndarray, weights: np.ndarray
    ) -> "ScoreSums":
        embedded = space.embed(points)
        table = namespace(embedded).reshape(embedded, (len(weights), -1))
        spread = moments(table, beside(weights, table), diagonal=True).on_host()
        shape = tuple(embedded.shape[1:])
        return cls(len(weights), weights @ distances**2, spread, shape, only_point(points))

    def __add__(self, other: "ScoreSums") -> "ScoreSums":
        a, b = self.only_point, other.only_point
        return ScoreSums(
            self.n_rows + other.n_rows,
            self.squared_error + other.squared_error,
            self.embedded + other.embedded,
            self.shape,
            a if a is not None and b is not None and np.array_equal(a, b) else None,
        )

    def error(self) -> float:
        return self.squared_error / self.embedded.weight

    def variance(self, space: EmbeddedSpace) -> float:
        """The spread about the average embedding, and the way from there to the space's mean."""
        average = self.embedded.mean.reshape(1, *self.shape)
        gap = space.embed(space.restored(average, "row of weights").points) - average
        return float(self.embedded.covariance().sum() + np.vdot(gap, gap))
