"""Shapes: what is left of a set of landmarks when position, size and rotation are removed."""

from typing import Any

import numpy as np

from lowfold.numerics.parallel import map_rows
from lowfold.spaces.curved import CompactSpace
from lowfold.spaces.newton import Expansion
from lowfold.spaces.procrustes import align, horizontal_projector
from lowfold.spaces.sphere import along_great_circle
from lowfold.spaces.stacks import inner, lengths, quotient, scaled, weighted_sum
from lowfold.state import saved
from lowfold.validation import refuse_points


@saved("KendallShape")
class KendallShape(CompactSpace):
    """Configurations of k landmarks in the plane or in space, as a stack of shape (n, k, 2 or 3).

    The distance, at most π/2, is the angle between two configurations once both are centred, scaled
    to a unit sum of squares and rotated to fit best (Kendall, 1984). Mirror images are different
    shapes. Landmarks need no alignment beforehand. Means are centred, of unit size, and rotated to
    fit the first configuration, so that they can be drawn over one another.

    Examples
    --------
    >>> triangle = np.array([[0, 0], [1, 0], [0, 2]])
    >>> moved = 5 * triangle @ [[0, 1], [-1, 0]] + 7
    >>> print(KendallShape().distance(triangle, moved).round(9))
    0.0
    """

    point_ndim = 2
    cut_distance = np.pi / 2

    def validate(self, points: Any) -> np.ndarray:
        points = super().validate(points)
        if points.shape[1] < 3 or points.shape[2] not in (2, 3):
            raise ValueError(
                "KendallShape needs a stack of shape (n, landmarks, 2 or 3) with at least 3 "
                f"landmarks, but got {points.shape}. Reorder the axes with numpy.transpose."
            )
        sizes = map_rows(lambda chunk: lengths(_centred(chunk)), points)
        refuse_points(
            sizes <= 1e-14 * lengths(points),
            lambda i: f"has no shape: its landmarks coincide (size {sizes[i]:.2g}). Drop it.",
        )
        return points

    def lift(self, points: np.ndarray) -> np.ndarray:
        centred = _centred(_centred(points))  # twice, for the rounding of a distant origin
        return scaled(1 / lengths(centred), centred)

    def lower(self, lifted: np.ndarray, reference: np.ndarray) -> np.ndarray:
        return align(lifted, reference, reflect=False).aligned

    def exp(self, bases: np.ndarray, tangents: np.ndarray) -> np.ndarray:
        return _centred(along_great_circle(bases, tangents))

    def log(self, bases: np.ndarray, points: np.ndarray) -> np.ndarray:
        return scaled(*_arcs(bases, align(points, bases, reflect=False).aligned))

    def cut_distances(self, bases: np.ndarray) -> np.ndarray:
        if bases.shape[2] == 2:
            return super().cut_distances(bases)
        # In space, the best rotation is no longer unique once the landmarks fall on a line.
        sizes = np.linalg.svd(bases, compute_uv=False)
        return np.arctan2(lengths(sizes[:, 1:]), sizes[:, 0])

    def expand(self, bases: np.ndarray, points: np.ndarray, weights: np.ndarray) -> Expansion:
        fit, horizontal = align(points, bases[:, None], reflect=False), horizontal_projector(bases)
        angles, directions = _arcs(bases[:, None], fit.aligned)
        stretch = 1 / np.sinc(angles / np.pi)
        across = stretch * np.cos(angles)
        turning = fit.turning(weights * stretch)

        def hessian(tangents: np.ndarray) -> np.ndarray:
            # The sphere's Hessian, less what is gained as each configuration turns to follow.
            along = np.einsum("jikl,jkl->ji", directions, tangents)
            image = scaled(inner(weights, across), tangents)
            image += weighted_sum(weights * (1 - across) * along, directions)
            image -= turning(tangents)
            return horizontal(image - scaled(inner(image, bases), bases))

        return Expansion(angles, weighted_sum(weights * angles, directions), hessian)


def _centred(points: np.ndarray) -> np.ndarray:
    return points - points.mean(axis=1, keepdims=True)


def _arcs(bases: np.ndarray, aligned: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The angle and the unit direction from each base to a configuration aligned with it."""
    cosines = np.einsum("...kl,...kl->...", bases, aligned)
    across = aligned - scaled(cosines, bases)
    sines = np.sqrt(np.einsum("...kl,...kl->...", across, across))
    return np.arctan2(sines, cosines), scaled(quotient(np.ones(()), sines), across)
