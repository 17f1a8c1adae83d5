"""Directions: unit vectors in any dimension."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from lowfold.spaces.curved import CompactSpace
from lowfold.spaces.newton import Expansion, inner, lengths, quotient, scaled
from lowfold.validation import refuse_points, require_finite

# A point this near the antipode gives no direction that rounding leaves intact.
_ANTIPODAL = 1e-10


class Sphere(CompactSpace):
    """Unit vectors, with the angle between them, in radians, as the distance.

    Points that are spread widely, or weights that extrapolate far, can give several local means.
    The search then restarts from eight other places, and warns if the best are tied.

    Examples
    --------
    >>> poles = Sphere.from_lat_lon([0, 0], [10, 30])
    >>> np.round(Sphere.to_lat_lon(Sphere().mean(poles, weights=[-1, 2])), 6)
    array([ 0., 50.])
    """

    cut_distance = np.pi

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
        stack, shape = Sphere()._as_stack(points)
        if stack.shape[1] != 3:
            raise ValueError(f"Latitude and longitude need 3 coordinates, not {stack.shape[1]}.")
        x, y, z = stack.T.reshape(3, *shape)
        return np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))

    def validate(self, points: Any) -> np.ndarray:
        points = super().validate(points)
        if points.shape[1] < 2:
            raise ValueError("Sphere needs 2 or more coordinates. Give an angle as (cos, sin).")
        norms = lengths(points)
        refuse_points(
            np.abs(norms - 1) > 1e-6,
            lambda i: (
                f"is not a unit vector: its length is {norms[i]:.8g}. Divide each point by its "
                "length, or convert degrees with Sphere.from_lat_lon."
            ),
        )
        return points

    def lift(self, points: np.ndarray) -> np.ndarray:
        return points / lengths(points)[:, None]

    def exp(self, bases: np.ndarray, tangents: np.ndarray) -> np.ndarray:
        return along_great_circle(bases, tangents)

    def log(self, bases: np.ndarray, points: np.ndarray) -> np.ndarray:
        cosines = np.vecdot(bases, points)[..., None]
        across = _tangential(bases, points - np.sign(cosines) * bases)
        sines = np.linalg.norm(across, axis=-1, keepdims=True)
        antipodal = (sines < _ANTIPODAL) & (cosines < 0)
        directions = np.where(antipodal, _any_direction(bases), quotient(across, sines))
        return np.arctan2(sines, cosines) * directions

    def expand(self, bases: np.ndarray, points: np.ndarray, weights: np.ndarray) -> Expansion:
        # The chords to a point and to its antipode give every angle to full precision.
        near, far = cdist(bases, points), cdist(-bases, points)
        angles, sines = 2 * np.arctan2(near, far), near * far / 2
        antipodal = far < _ANTIPODAL
        stretch = np.where(antipodal, 0, quotient(angles, sines, 1.0))
        pull = (weights * stretch) @ points
        pull += scaled(np.pi * inner(weights, antipodal), _any_direction(bases))
        # Each point's Hessian is 1 along its geodesic, and θ cot θ across it.
        across = stretch * (1 - near**2 / 2)
        isotropic = inner(weights, across)
        along = weights * (1 - across) / np.maximum(sines**2, 1e-12)

        def hessian(tangents: np.ndarray) -> np.ndarray:
            image = (along * (tangents @ points.T)) @ points + scaled(isotropic, tangents)
            return _tangential(bases, image)

        return Expansion(angles, _tangential(bases, _tangential(bases, pull)), hessian)

    def starts(self, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
        averages = weights @ points
        cancelled = lengths(averages)[:, None] < 1e-6
        return self.lift(np.where(cancelled, super().starts(points, weights), averages))


def along_great_circle(bases: np.ndarray, tangents: np.ndarray) -> np.ndarray:
    """The exponential map for a stack of arrays of unit length."""
    angles = lengths(tangents)
    ends = scaled(np.cos(angles), bases) + scaled(np.sinc(angles / np.pi), tangents)
    return scaled(1 / lengths(ends), ends)


def _tangential(bases: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return vectors - np.vecdot(bases, vectors)[..., None] * bases


def _any_direction(bases: np.ndarray) -> np.ndarray:
    axes = np.arange(bases.shape[-1]) == np.abs(bases).argmin(axis=-1, keepdims=True)
    directions = _tangential(bases, axes)
    return directions / np.linalg.norm(directions, axis=-1, keepdims=True)
