"""Directions: unit vectors in any dimension."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from lowfold.arrays import beside, is_on_device, namespace, to_host
from lowfold.messages import slot
from lowfold.numerics import Array
from lowfold.numerics.parallel import row_chunks
from lowfold.spaces.arcs import arc_minima
from lowfold.spaces.base import as_stack
from lowfold.spaces.curved import CompactSpace
from lowfold.spaces.newton import Expansion
from lowfold.spaces.stacks import inner, lengths, norms, quotient, scaled
from lowfold.state import saved
from lowfold.validation import refuse_points, require_finite

# The direction to a point this near the antipode is all rounding error.
_ANTIPODAL = 1e-10


@saved("Sphere")
class Sphere(CompactSpace):
    """Unit vectors, with the angle between them, in radians, as the distance.

    Points that are spread widely, or weights that extrapolate far, can give several local means
    (Buss and Fillmore, 2001). On the circle all of them are then compared, and in more dimensions
    the search restarts until one is confirmed as the lowest. A tie gives a warning.

    Examples
    --------
    >>> poles = Sphere.from_lat_lon([0, 0], [10, 30])
    >>> np.round(Sphere.to_lat_lon(Sphere().mean(poles, weights=[-1, 2])), 6)
    array([ 0., 50.])
    """

    cut_distance = np.pi
    runs_on_devices = True

    @staticmethod
    def from_lat_lon(latitude: Any, longitude: Any) -> np.ndarray:
        """Unit vectors (x, y, z), along a new last axis, from degrees north and east."""
        degrees = np.stack(np.broadcast_arrays(latitude, longitude), axis=-1).astype(float)
        pairs = degrees.reshape(-1, 2)
        require_finite(pairs, "The table of positions", ["latitude", "longitude"])
        refuse_points(
            np.abs(pairs[:, 0]) > 90,
            lambda i: (
                f"has latitude {pairs[i, 0]:g}, outside −90 to 90. Give the latitude first and "
                "the longitude second, in degrees."
            ),
        )
        north, east = np.moveaxis(np.radians(degrees), -1, 0)
        ring = np.cos(north)
        return np.stack([ring * np.cos(east), ring * np.sin(east), np.sin(north)], axis=-1)

    @staticmethod
    def to_lat_lon(points: Any) -> tuple[np.ndarray, np.ndarray]:
        """The latitudes and the longitudes (−180 to 180) of unit vectors (x, y, z), in degrees."""
        stack, shape = as_stack(Sphere(), to_host(points))
        if stack.shape[1] != 3:
            raise ValueError(f"Latitude and longitude need 3 coordinates, not {stack.shape[1]}.")
        x, y, z = stack.T.reshape(3, *shape)
        return np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))

    def validate(self, points: Any) -> Array:
        if getattr(points, "ndim", None) == 1:
            raise ValueError(
                "Sphere needs a stack of shape (n, size), with a unit vector in each row, but got "
                f"shape {tuple(points.shape)}. For plain angles use Angle."
            )
        points = super().validate(points)
        if points.shape[1] < 2:
            raise ValueError(
                "Sphere needs 2 or more coordinates. Give an angle as (cos, sin), or use Angle."
            )
        sizes = to_host(lengths(points))
        refuse_points(
            np.abs(sizes - 1) > 1e-6,
            lambda i: (
                f"is not a unit vector: its length is {sizes[i]:.8g}. "
                + _remedy(to_host(points), i)
            ),
        )
        return points

    def lift(self, points: Array) -> Array:
        return points / lengths(points)[:, None]

    def exp(self, bases: Array, tangents: Array) -> Array:
        return along_great_circle(bases, tangents)

    def log(self, bases: Array, points: Array) -> Array:
        xp = namespace(points)
        cosines = xp.vecdot(bases, points)[..., None]
        across = _tangential(bases, points - xp.sign(cosines) * bases)
        sines = norms(across)[..., None]
        antipodal = (sines < _ANTIPODAL) & (cosines < 0)
        directions = xp.where(antipodal, _any_direction(bases), quotient(across, sines))
        return xp.atan2(sines, cosines) * directions

    def expand(self, bases: Array, points: Array, weights: Array) -> Expansion:
        xp = namespace(points)
        # The chords to a point and to its antipode give every angle to full precision.
        near, far = _chords(bases, points), _chords(-bases, points)
        angles, sines = 2 * xp.atan2(near, far), near * far / 2
        antipodal = far < _ANTIPODAL
        stretch = xp.where(antipodal, 0.0, quotient(angles, sines, 1.0))
        pull = (weights * stretch) @ points
        opposed = inner(weights, xp.astype(antipodal, weights.dtype))
        pull += scaled(np.pi * opposed, _any_direction(bases))
        # Each point's Hessian is 1 along its geodesic, and θ cot θ across it.
        across = stretch * (1 - near**2 / 2)
        isotropic = inner(weights, across)
        along = weights * (1 - across) / xp.clip(sines**2, 1e-12, None)

        def hessian(tangents: Array) -> Array:
            image = (along * (tangents @ points.T)) @ points + scaled(isotropic, tangents)
            return _tangential(bases, image)

        return Expansion(angles, _tangential(bases, _tangential(bases, pull)), hessian)

    def starts(self, points: Array, weights: Array) -> Array:
        averages, heaviest = weights @ points, super().starts(points, weights)
        cancelled = lengths(averages)[:, None] < 1e-6
        return self.lift(namespace(points).where(cancelled, heaviest, averages))

    def shortlist(self, points: Array, weights: Array) -> np.ndarray | None:
        if points.shape[1] > 2:
            return None
        x, y = to_host(points).T
        angles, weights = np.arctan2(y, x), to_host(weights)
        order = np.argsort(angles)
        batches = row_chunks(len(weights), len(angles))
        means = np.hstack([_lowest_arcs(angles[order], weights[rows, order]) for rows in batches])
        return np.stack([np.cos(means), np.sin(means)], axis=-1)


def _remedy(points: np.ndarray, i: int) -> str:
    """What to do about point i, whose length is not 1, judging by what the points look like."""
    if not points[i].any():
        return "A zero vector has no direction, so drop it."
    divide = "Divide each point by its length"
    if points.min() >= 0:
        for_shares = "use " + slot("composition", "Composition") + ", with rows that sum to 1"
        totals = points.sum(axis=1)
        if np.allclose(totals, 1, rtol=0.05) or np.allclose(totals, 100, rtol=0.05):
            return "For shares of a whole, " + for_shares + f". For directions, {divide.lower()}."
        if points.shape[1] > 2 or points.max() <= 1:
            return f"{divide}, or for shares of a whole or their square roots, " + for_shares + "."
    if points.shape[1] > 2:
        return f"{divide}."
    return f"{divide}, or " + slot("from_degrees", "convert degrees with Sphere.from_lat_lon") + "."


def _lowest_arcs(angles: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The three best means of sorted `angles` on different arcs, in a column for each row."""
    means, costs = arc_minima(angles, weights, 2 * np.pi)
    return np.take_along_axis(means, np.argsort(costs, axis=1)[:, :3], axis=1).T


def along_great_circle(bases: Array, tangents: Array) -> Array:
    """The exponential map for a stack of arrays of unit length."""
    xp, angles = namespace(bases), lengths(tangents)
    ends = scaled(xp.cos(angles), bases) + scaled(quotient(xp.sin(angles), angles, 1.0), tangents)
    return scaled(1 / lengths(ends), ends)


def _chords(bases: Array, points: Array) -> Array:
    return norms(bases[:, None, :] - points) if is_on_device(points) else cdist(bases, points)


def _tangential(bases: Array, vectors: Array) -> Array:
    return vectors - namespace(bases).vecdot(bases, vectors)[..., None] * bases


def _any_direction(bases: Array) -> Array:
    xp = namespace(bases)
    axes = beside(np.arange(bases.shape[-1]), bases) == xp.argmin(xp.abs(bases), axis=-1)[..., None]
    directions = _tangential(bases, xp.astype(axes, bases.dtype))
    return directions / norms(directions)[..., None]
