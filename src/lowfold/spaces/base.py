"""What every space offers, and the first tier: a space that knows only its distances."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from lowfold.arrays import alike, is_on_device, namespace, take, to_host
from lowfold.numerics import Array
from lowfold.numerics.iteration import iterate
from lowfold.numerics.linalg import leading_eigenpairs
from lowfold.spaces.stacks import together
from lowfold.validation import check_mean_weights, check_points, check_sample_weight, warn_caller

# The search among candidates keeps every pairwise distance: 800 MB at this size.
MAX_CANDIDATES = 10_000


class NonUniqueMeanWarning(UserWarning):
    """Several distinct points are equally good means, or may be, and one was returned."""


@dataclass(frozen=True)
class Means:
    """A stack of weighted means, with how the search for each one ended.

    Attributes
    ----------
    points : array of shape (n_means, ...)
        On the device of the points that were averaged. The other two are always NumPy's.
    converged : ndarray of bool, of shape (n_means,)
    unique : ndarray of bool, of shape (n_means,)
        False where another point was found to be just as good, or where there are so many local
        means that the search could not confirm the lowest.
    """

    points: Array
    converged: np.ndarray
    unique: np.ndarray

    @classmethod
    def exact(cls, points: Array) -> "Means":
        return cls(points, np.ones(points.shape[0], bool), np.ones(points.shape[0], bool))

    @classmethod
    def joined(cls, parts: list["Means"]) -> "Means":
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(namespace(field[0]).concat(field) for field in fields))

    def take(self, rows: np.ndarray) -> "Means":
        return Means(take(self.points, rows), self.converged[rows], self.unique[rows])

    def checked(self, noun: str = "row of weights") -> Array:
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
                "is not unique, or has minima too close to rank; the best found is returned",
            ),
        ]
        for sound, category, fault in faults:
            if (doubtful := np.flatnonzero(~sound)).size:
                others = f" (and {len(doubtful) - 1} more)" if len(doubtful) > 1 else ""
                message = f"The mean for {noun} {doubtful[0]}{others} {fault}."
                warn_caller(message, category)
        return self.points


class Averager(Protocol):
    """Points made ready for many weighted means."""

    def __call__(self, weights: Array) -> Means:
        """One mean for each row of `weights` (m × n). Rows sum to 1 and may have either sign."""


class Space(BaseEstimator, ABC):
    """A metric space. Subclass it with `point_ndim`, `metric` and, as needed, `validate`.

    Its means are the best of the given points. `EmbeddedSpace` and `CurvedSpace` search the whole
    space instead. Points come in stacks, with the observations along the first axis.

    Attributes
    ----------
    runs_on_devices : bool
        Whether arrays of PyTorch, CuPy or another library of the array API stay on their device,
        where the results then are too. Otherwise `validate` copies them to the host.
    free_entries : {"all", "symmetric", "off-diagonal", "lower"}
        The form of the space's embedded or tangent matrices, whose other entries `SpaceCoordinates`
        leaves out. "off-diagonal" ones are symmetric with a constant diagonal.
    """

    point_ndim: ClassVar[int] = 1
    free_entries: ClassVar[str] = "all"
    runs_on_devices: ClassVar[bool] = False

    def validate(self, points: Any) -> Array:
        """Return a stack of points as a float64 array, or name the first that is invalid."""
        name = type(self).__name__
        return check_points(points, self.point_ndim, name, keep_device=self.runs_on_devices)

    @abstractmethod
    def metric(self, a: Array, b: Array) -> Array:
        """The distances between two validated stacks, pair by pair. Either may hold one point."""

    def averager(self, points: Array) -> Averager:
        """Do once whatever work all the means of these validated points share."""
        return _BestCandidate(points, self.pairwise(points) ** 2)

    def coordinates(self, points: Array) -> Array:
        """A row of numbers for each validated point, whose distances approximate the space's.

        They serve where a close answer will do, as in choosing a bandwidth.
        """
        inner = -(self.pairwise(points) ** 2) / 2
        inner -= inner.mean(axis=0)
        values, vectors = leading_eigenpairs(inner - inner.mean(axis=1, keepdims=True), rtol=1e-10)
        return alike(vectors * np.sqrt(values), points)

    def distance(self, a: Any, b: Any) -> Any:
        """The distance between two points, or between stacks that broadcast against each other."""
        (a, a_shape), (b, b_shape) = as_stack(self, a), as_stack(self, b)
        if (sizes := tuple(a.shape[1:])) != (others := tuple(b.shape[1:])):
            raise ValueError(f"Points of shapes {sizes} and {others} cannot be compared.")
        shape = np.broadcast_shapes(a_shape, b_shape)
        if min(a.shape[0], b.shape[0]) > 1 and a_shape != b_shape:
            a = take(a, np.broadcast_to(np.arange(a.shape[0]).reshape(a_shape), shape).ravel())
            b = take(b, np.broadcast_to(np.arange(b.shape[0]).reshape(b_shape), shape).ravel())
        distances = self.metric(*together(a, b))
        distances = namespace(distances).reshape(distances, shape)
        return distances if shape else distances[()]

    def mean(self, points: Any, weights: Any = None) -> Any:
        """The Fréchet mean: the point m that minimises Σᵢ wᵢ d²(m, pointᵢ).

        Parameters
        ----------
        points : array of shape (n, ...)
        weights : array of shape (n,) or (m, n), optional
            They may be negative, but each row must have a positive sum. A matrix gives m means.
        """
        means = self.find_means(points, weights).checked()
        return means if np.ndim(weights) == 2 else _point(means, 0)

    def find_means(self, points: Any, weights: Any = None) -> Means:
        """As `mean`, but always a stack, and with a report on each in place of warnings."""
        points = self.validate(points)
        return self.averager(points)(check_mean_weights(weights, points.shape[0], like=points))

    def variance(self, points: Any, weights: Any = None) -> Any:
        """The Fréchet variance Σᵢ wᵢ d²(mean, pointᵢ) / Σᵢ wᵢ, one for each row of `weights`."""
        points = self.validate(points)
        shares = check_mean_weights(weights, points.shape[0], like=points)
        found = self.averager(points)(shares)
        # Tied means share one variance.
        means = Means(found.points, found.converged, np.ones_like(found.unique)).checked()
        variances = [
            shares[i, :] @ self.metric(means[i : i + 1, ...], points) ** 2
            for i in range(shares.shape[0])
        ]
        return namespace(shares).stack(variances) if np.ndim(weights) == 2 else variances[0]

    def median(self, points: Any, weights: Any = None) -> Any:
        """The point m that minimises Σᵢ wᵢ d(m, pointᵢ), for non-negative `weights` of shape (n,).

        Unlike the mean, it is barely moved by a few outliers.
        """
        points = self.validate(points)
        shares = check_sample_weight(to_host(weights), points.shape[0], "weights")
        averager = self.averager(points)
        if isinstance(averager, _BestCandidate):
            return points[np.argmin(np.sqrt(averager.squared_distances) @ shares)]
        return _point(self._search_median(points, shares / shares.sum(), averager), 0)

    def _search_median(self, points: Array, shares: np.ndarray, averager: Averager) -> Array:
        return weiszfeld(self, points, shares, averager, averager(shares[None]).points)

    def pairwise(self, points: Array) -> np.ndarray:
        """The matrix of distances among validated points, on the host."""
        n = points.shape[0]
        require_few_pairs(n)
        distances = np.zeros((n, n))
        for i in range(1, n):
            row = self.metric(points[i : i + 1, ...], points[:i, ...])
            distances[i, :i] = distances[:i, i] = to_host(row)
        return distances


@dataclass(frozen=True)
class _BestCandidate:
    points: np.ndarray
    squared_distances: np.ndarray

    def __call__(self, weights: np.ndarray) -> Means:
        # Ties among a few candidates are routine, and say nothing about the space's own mean.
        return Means.exact(self.points[np.argmin(weights @ self.squared_distances, axis=1)])


def require_few_pairs(n: int) -> None:
    if n > MAX_CANDIDATES:
        raise ValueError(
            f"A space with only a distance compares all pairs of points, and takes at most "
            f"{MAX_CANDIDATES:,}; got {n:,}. Use a sample, or a space with an embedding."
        )


def as_stack(space: Space, points: Any) -> tuple[Array, tuple[int, ...]]:
    """Points with any leading axes as one validated stack, and the shape of those axes."""
    array = points if is_on_device(points) else np.asarray(to_host(points))
    split = max(array.ndim - space.point_ndim, 0)
    stack = namespace(array).reshape(array, (-1, *array.shape[split:]))
    return space.validate(stack), tuple(array.shape[:split])


def _point(stack: Array, row: int) -> Any:
    # NumPy's plain index gives a number, or an object, in place of an array with no axes.
    return stack[row, ...] if is_on_device(stack) else stack[row]


def weiszfeld(
    space: Space, points: Array, shares: np.ndarray, averager: Averager, start: Array
) -> Array:
    """Weiszfeld's iteration: the mean, reweighted by inverse distances. Points are stacks of one.

    The steps slow down as they near a median that is one of the points, so that is tried too.
    """

    def distances_from(candidate: Array) -> np.ndarray:
        return to_host(space.metric(candidate, points))

    def step(current: Array) -> tuple[Array, float]:
        distances = distances_from(current)
        typical = np.quantile(distances, 0.75, weights=shares, method="inverted_cdf")
        if typical == 0:
            return current, 0.0
        weights = shares / np.maximum(distances, 1e-6 * typical)
        moved = averager(weights[None] / weights.sum()).points
        return moved, float(space.metric(moved, current)[0]) / typical

    median = iterate(step, start, tol=1e-9, max_iter=2000).state
    nearest = take(points, [np.argmin(distances_from(median))])
    return min(nearest, median, key=lambda point: shares @ distances_from(point))
