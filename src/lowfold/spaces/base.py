"""What every space offers, and the first tier: a space that knows only its distances."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from lowfold.numerics.iteration import iterate
from lowfold.numerics.linalg import leading_eigenpairs
from lowfold.validation import check_mean_weights, check_points, check_sample_weight

# The search among candidates keeps every pairwise distance: 800 MB at this size.
MAX_CANDIDATES = 10_000


class NonUniqueMeanWarning(UserWarning):
    """Several distinct points are equally good means, and one of them was returned."""


@dataclass(frozen=True)
class Means:
    """A stack of weighted means, with how the search for each one ended.

    Attributes
    ----------
    points : ndarray of shape (n_means, ...)
    converged : ndarray of bool, of shape (n_means,)
    unique : ndarray of bool, of shape (n_means,)
        False where another point was found to be just as good.
    """

    points: np.ndarray
    converged: np.ndarray
    unique: np.ndarray

    @classmethod
    def exact(cls, points: np.ndarray) -> "Means":
        return cls(points, np.ones(len(points), bool), np.ones(len(points), bool))

    @classmethod
    def joined(cls, parts: list["Means"]) -> "Means":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def take(self, rows: np.ndarray) -> "Means":
        return Means(self.points[rows], self.converged[rows], self.unique[rows])

    def checked(self, noun: str = "row of weights") -> np.ndarray:
        """The points, after a warning that names any which are in doubt."""
        faults = [
            (
                self.converged,
                ConvergenceWarning,
                "did not converge; with negative weights it may not exist",
            ),
            (
                self.unique,
                NonUniqueMeanWarning,
                "is not unique; one of the best points is returned",
            ),
        ]
        for sound, category, fault in faults:
            if (doubtful := np.flatnonzero(~sound)).size:
                others = f" (and {len(doubtful) - 1} more)" if len(doubtful) > 1 else ""
                message = f"The mean for {noun} {doubtful[0]}{others} {fault}."
                warnings.warn(message, category, stacklevel=3)
        return self.points


class Averager(Protocol):
    """Points made ready for many weighted means."""

    def __call__(self, weights: np.ndarray) -> Means:
        """One mean for each row of `weights` (m × n). Rows sum to 1 and may have either sign."""


class Space(BaseEstimator, ABC):
    """A metric space. Subclass it with `point_ndim`, `metric` and, as needed, `validate`.

    Its means are the best of the given points. `EmbeddedSpace` and `CurvedSpace` search the whole
    space instead. Points come in stacks, with the observations along the first axis.
    """

    point_ndim: ClassVar[int] = 1

    def validate(self, points: Any) -> np.ndarray:
        """Return a stack of points as a float64 array, or name the first that is invalid."""
        return check_points(points, self.point_ndim, type(self).__name__)

    @abstractmethod
    def metric(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The distances between two validated stacks, pair by pair. Either may hold one point."""

    def averager(self, points: np.ndarray) -> Averager:
        """Do once whatever work all the means of these validated points share."""
        return _BestCandidate(points, self.pairwise(points) ** 2)

    def coordinates(self, points: np.ndarray) -> np.ndarray:
        """A row of numbers for each validated point, whose distances approximate the space's.

        They serve where a close answer will do, as in choosing a bandwidth.
        """
        inner = -(self.pairwise(points) ** 2) / 2
        inner -= inner.mean(axis=0)
        values, vectors = leading_eigenpairs(inner - inner.mean(axis=1, keepdims=True), rtol=1e-10)
        return vectors * np.sqrt(values)

    def distance(self, a: Any, b: Any) -> Any:
        """The distance between two points, or between stacks that broadcast against each other."""
        (a, a_shape), (b, b_shape) = self._as_stack(a), self._as_stack(b)
        if a.shape[1:] != b.shape[1:]:
            raise ValueError(
                f"Points of shapes {a.shape[1:]} and {b.shape[1:]} cannot be compared."
            )
        shape = np.broadcast_shapes(a_shape, b_shape)
        if min(len(a), len(b)) > 1 and a_shape != b_shape:
            a = a[np.broadcast_to(np.arange(len(a)).reshape(a_shape), shape).ravel()]
            b = b[np.broadcast_to(np.arange(len(b)).reshape(b_shape), shape).ravel()]
        return self.metric(a, b).reshape(shape)[()]

    def mean(self, points: Any, weights: Any = None) -> Any:
        """The Fréchet mean: the point m that minimises Σᵢ wᵢ d²(m, pointᵢ).

        Parameters
        ----------
        points : array of shape (n, ...)
        weights : array of shape (n,) or (m, n), optional
            They may be negative, but each row must have a positive sum. A matrix gives m means.
        """
        means = self.find_means(points, weights).checked()
        return means if np.ndim(weights) == 2 else means[0]

    def find_means(self, points: Any, weights: Any = None) -> Means:
        """As `mean`, but always a stack, and with a report on each in place of warnings."""
        points = self.validate(points)
        return self.averager(points)(check_mean_weights(weights, len(points)))

    def variance(self, points: Any, weights: Any = None) -> Any:
        """The Fréchet variance Σᵢ wᵢ d²(mean, pointᵢ) / Σᵢ wᵢ, one for each row of `weights`."""
        points = self.validate(points)
        shares = check_mean_weights(weights, len(points))
        found = self.averager(points)(shares)
        # Tied means share one variance.
        means = Means(found.points, found.converged, np.ones_like(found.unique)).checked()
        variances = [w @ self.metric(means[[i]], points) ** 2 for i, w in enumerate(shares)]
        return np.array(variances) if np.ndim(weights) == 2 else variances[0]

    def median(self, points: Any, weights: Any = None) -> Any:
        """The point m that minimises Σᵢ wᵢ d(m, pointᵢ), for non-negative `weights` of shape (n,).

        Unlike the mean, it is barely moved by a few wild points.
        """
        points = self.validate(points)
        shares = check_sample_weight(weights, len(points), "weights")
        averager = self.averager(points)
        if isinstance(averager, _BestCandidate):
            return points[np.argmin(np.sqrt(averager.squared_distances) @ shares)]
        return _weiszfeld(self, points, shares / shares.sum(), averager)

    def _as_stack(self, points: Any) -> tuple[np.ndarray, tuple[int, ...]]:
        array = np.asarray(points)
        split = max(array.ndim - self.point_ndim, 0)
        return self.validate(array.reshape(-1, *array.shape[split:])), array.shape[:split]

    def pairwise(self, points: np.ndarray) -> np.ndarray:
        """The matrix of distances among validated points."""
        n = len(points)
        if n > MAX_CANDIDATES:
            raise ValueError(
                f"A space with only a distance compares all pairs of points, and takes at most "
                f"{MAX_CANDIDATES:,}; got {n:,}. Use a sample, or a space with an embedding."
            )
        distances = np.zeros((n, n))
        for i in range(1, n):
            distances[i, :i] = distances[:i, i] = self.metric(points[i : i + 1], points[:i])
        return distances


@dataclass(frozen=True)
class _BestCandidate:
    points: np.ndarray
    squared_distances: np.ndarray

    def __call__(self, weights: np.ndarray) -> Means:
        # Ties among a few candidates are routine, and say nothing about the space's own mean.
        return Means.exact(self.points[np.argmin(weights @ self.squared_distances, axis=1)])


def _weiszfeld(space: Space, points: np.ndarray, shares: np.ndarray, averager: Averager) -> Any:
    """Reweigh the mean by inverse distances until it settles.

    The steps slow down as they near a median that is one of the points, so that is tried too.
    """

    def cost(candidate: np.ndarray) -> float:
        return shares @ space.metric(candidate, points)

    def step(current: np.ndarray) -> tuple[np.ndarray, float]:
        distances = space.metric(current, points)
        typical = np.quantile(distances, 0.75, weights=shares, method="inverted_cdf")
        if typical == 0:
            return current, 0.0
        pulls = shares / np.maximum(distances, 1e-6 * typical)
        moved = averager(pulls[None] / pulls.sum()).points
        return moved, float(space.metric(moved, current)[0] / typical)

    median = iterate(step, averager(shares[None]).points, tol=1e-9, max_iter=2000).state
    nearest = points[[np.argmin(space.metric(median, points))]]
    return min(nearest, median, key=cost)[0]
