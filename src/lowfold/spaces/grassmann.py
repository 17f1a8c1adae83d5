"""Subspaces of one dimension, each given by a basis."""

from typing import Any

import numpy as np

from lowfold.numerics.parallel import map_rows, row_chunks
from lowfold.spaces.base import as_stack
from lowfold.spaces.curved import CompactSpace
from lowfold.spaces.newton import Expansion
from lowfold.spaces.procrustes import align
from lowfold.spaces.stacks import quotient, scaled, weighted_sum
from lowfold.state import saved
from lowfold.validation import refuse_points


@saved("Grassmann")
class Grassmann(CompactSpace):
    """The d-dimensional subspaces of p-dimensional space, as bases in a stack of shape (n, p, d).

    The distance is the 2-norm of the principal angles (Edelman, Arias and Smith, 1998). The columns
    of a basis need only be independent; for a reducer, give ``components_.T``. A mean is the
    orthonormal basis of its subspace that is nearest to the first point. No p × p matrix is formed.

    Examples
    --------
    >>> plane, tilted = [[1, 0], [0, 1], [0, 0]], [[2, 0], [0, 1], [0, 1]]
    >>> np.degrees(Grassmann().principal_angles(plane, tilted)).round(9)
    array([ 0., 45.])
    >>> print(Grassmann().accuracy(plane, tilted).round(9))
    0.75
    """

    point_ndim = 2
    cut_distance = np.pi / 2

    def validate(self, points: Any) -> np.ndarray:
        points = super().validate(points)
        if points.shape[2] > points.shape[1]:
            raise ValueError(
                f"A basis has its d vectors in columns, so p × d with d ≤ p, but the stack has "
                f"shape {points.shape}. Transpose each basis."
            )
        independence = map_rows(_independence, points)
        refuse_points(
            independence < 1e-12,
            lambda i: (
                "is not a basis: with its columns at unit length, its smallest singular value is "
                f"{independence[i]:.2g}. Drop the dependent columns, and use a lower dimension."
            ),
        )
        return points

    def principal_angles(self, a: Any, b: Any) -> np.ndarray:
        """The angles between subspaces, in radians and from the smallest up, along a last axis.

        Stacks broadcast. Subspaces of unequal dimension have as many angles as the smaller.
        """
        a, b = sorted(self._comparable(a, b), key=lambda basis: -basis.shape[-1])
        overlap = a.mT @ b
        sines = np.linalg.svd(b - a @ overlap, compute_uv=False)[..., ::-1]
        return np.arctan2(sines, np.linalg.svd(overlap, compute_uv=False))

    def accuracy(self, estimate: Any, truth: Any) -> Any:
        """The mean squared length of an orthonormal basis of `estimate`, projected on `truth`.

        It is 1 if the estimate lies within the true subspace, and 0 if orthogonal to it. For
        equal dimensions it is the mean squared cosine of the principal angles.
        """
        estimate, truth = self._comparable(estimate, truth)
        return np.sum((truth.mT @ estimate) ** 2, axis=(-2, -1)) / estimate.shape[-1]

    def lift(self, points: np.ndarray) -> np.ndarray:
        if _are_orthonormal(points):
            return points
        bases, triangles = np.linalg.qr(points)
        return bases * np.sign(np.diagonal(triangles, axis1=1, axis2=2))[:, None]

    def lower(self, lifted: np.ndarray, reference: np.ndarray) -> np.ndarray:
        return align(lifted, reference, reflect=True).aligned

    def exp(self, bases: np.ndarray, tangents: np.ndarray) -> np.ndarray:
        normals, angles, axes = np.linalg.svd(tangents, full_matrices=False)
        angles = angles[:, None]
        return self.lift((bases @ axes.mT * np.cos(angles) + normals * np.sin(angles)) @ axes)

    def log(self, bases: np.ndarray, points: np.ndarray) -> np.ndarray:
        angles, normals, axes = _principal_frames(bases, points)
        return normals.mT @ scaled(angles, axes)

    def expand(self, bases: np.ndarray, points: np.ndarray, weights: np.ndarray) -> Expansion:
        angles, normals, axes = _principal_frames(bases[:, None], points)
        m, p, d = bases.shape
        all_normals = normals.reshape(m, -1, p)
        # One point's Hessian has eigenvalues x cot x: at each angle θ, for motion out of the span
        # of the two subspaces, and at θᵢ ∓ θⱼ for symmetric and antisymmetric motion within it.
        rows, columns = angles[..., :, None], angles[..., None, :]
        outside, even, odd = map(_x_cot_x, (columns, rows - columns, rows + columns))
        isotropic = weighted_sum(weights, (axes.mT * outside) @ axes)
        direct = scaled(weights, (even + odd) / 2 - outside)
        mirrored = scaled(weights, (even - odd) / 2)

        def combined(blocks: np.ndarray) -> np.ndarray:
            total = all_normals.mT @ blocks.reshape(m, -1, d)
            return total - bases @ (bases.mT @ total)

        def hessian(tangents: np.ndarray) -> np.ndarray:
            within = (all_normals @ tangents).reshape(axes.shape) @ axes.mT
            return tangents @ isotropic + combined((direct * within + mirrored * within.mT) @ axes)

        pull = combined(scaled(weights[..., None] * angles, axes))
        return Expansion(np.linalg.norm(angles, axis=-1), pull, hessian)

    def starts(self, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Approach the leading eigenvectors of the average projector by the power method."""
        bases = super().starts(points, weights)
        for base, row in zip(bases, weights, strict=True):
            used = np.flatnonzero(row > 0)
            for _ in range(3):
                image = np.zeros_like(base)
                for chunk in row_chunks(len(used), base.size):
                    vectors = points[used[chunk]].mT.reshape(-1, len(base))
                    shares = np.repeat(row[used[chunk]], base.shape[1])
                    image += vectors.T @ scaled(shares, vectors @ base)
                base[:] = np.linalg.qr(image)[0]
        return bases

    def _comparable(self, a: Any, b: Any) -> list[np.ndarray]:
        """Orthonormal bases with their leading axes kept, for subspaces of the same space."""
        stacks = [as_stack(self, points) for points in (a, b)]
        a, b = (self.lift(stack).reshape(shape + stack.shape[1:]) for stack, shape in stacks)
        if a.shape[-2] != b.shape[-2]:
            raise ValueError(
                f"Bases with {a.shape[-2]} and {b.shape[-2]} rows cannot be compared. Give each "
                "one row for every variable."
            )
        return [a, b]


def _are_orthonormal(bases: np.ndarray) -> bool:
    """Whether a stack can skip being factorised, which costs as much as a step of the search."""
    return bool(np.abs(bases.mT @ bases - np.eye(bases.shape[2])).max() < 2e-15)


def _independence(bases: np.ndarray) -> np.ndarray:
    if _are_orthonormal(bases):
        return np.ones(len(bases))
    units = quotient(bases, np.linalg.norm(bases, axis=1, keepdims=True))
    return np.linalg.svd(units, compute_uv=False)[:, -1]


def _principal_frames(bases: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, ...]:
    """The angles; in rows, the unit directions of turning, and the base's axes that turn."""
    overlap = points.mT @ bases
    partners, cosines, axes = np.linalg.svd(overlap)
    across = partners.mT @ (points.mT - overlap @ bases.mT)
    sines = np.sqrt(np.vecdot(across, across))
    return np.arctan2(sines, cosines), scaled(quotient(np.ones(()), sines), across), axes


def _x_cot_x(x: np.ndarray) -> np.ndarray:
    x = np.clip(np.abs(x), 1e-10, np.pi - 1e-6)
    return x / np.tan(x)
