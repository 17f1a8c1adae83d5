"""Covariance matrices, compared as optimal transport compares their centred Gaussians."""

from typing import Any

import numpy as np

from lowfold.arrays import namespace
from lowfold.numerics import Array
from lowfold.numerics.linalg import eigh
from lowfold.spaces.curved import CurvedSpace
from lowfold.spaces.matrices import map_eigenvalues, require_positive, symmetrised
from lowfold.spaces.newton import Expansion
from lowfold.spaces.procrustes import align, horizontal_projector
from lowfold.spaces.stacks import (
    EPS,
    averages,
    lengths,
    norms,
    positive_shares,
    scaled,
    weighted_sum,
)
from lowfold.state import saved

# A factor's singular value below this share of its largest is lost to rounding once squared.
_NULL = 1e-7


@saved("BuresWasserstein")
class BuresWasserstein(CurvedSpace):
    """Positive semi-definite matrices, with d²(A, B) = tr(A + B − 2 (A^½ B A^½)^½).

    This is the 2-Wasserstein distance between N(0, A) and N(0, B). It is computed, without the
    formula's cancellation, as the least distance between factors F with F Fᵀ = A and with
    F Fᵀ = B (Bhatia, Jain and Lim, 2019).

    Singular matrices are allowed. Negative weights can drive a variance to zero, and the mean is
    then singular. With them the cost is not convex, and the mean is a local minimum.
    A singular matrix with a negative weight also puts kinks in the cost. A search that ends at
    one is reported as not converged; adding a little of the identity to the matrices avoids it.

    Examples
    --------
    >>> BuresWasserstein().mean([np.diag([1, 0]), np.diag([9, 4])]).round(9)
    array([[4., 0.],
           [0., 1.]])
    """

    point_ndim = 2
    runs_on_devices = True

    def validate(self, points: Any) -> Array:
        points = super().validate(points)
        require_positive(points, definite=False)
        return points

    def lift(self, points: Array) -> Array:
        return map_eigenvalues(symmetrised(points), _roots)

    def lower(self, lifted: Array, reference: Array) -> Array:
        return symmetrised(lifted @ lifted.mT)

    def exp(self, bases: Array, tangents: Array) -> Array:
        # A standard deviation that would pass through zero stops there, at the space's boundary.
        xp, ends = namespace(bases), bases + tangents
        overlaps, axes = eigh(symmetrised(bases.mT @ ends))
        negative = overlaps < -(_NULL**2) * lengths(bases)[:, None] ** 2
        crossed = xp.where(negative[:, None, :], axes, 0.0)
        return ends - ends @ crossed @ crossed.mT

    def log(self, bases: Array, points: Array) -> Array:
        return align(points, bases, reflect=True).aligned - bases

    def expand(self, bases: Array, points: Array, weights: Array) -> Expansion:
        xp, each = namespace(points), bases[:, None, ...]
        fit, horizontal = align(points, each, reflect=True), horizontal_projector(bases)
        gaps = fit.aligned - each
        pull, totals = weighted_sum(weights, gaps), xp.sum(weights, axis=1)
        left, right = _null_spaces(bases)
        null_projector = right.mT @ right
        if xp.any(right != 0):
            # A singular base leaves part of each rotation free. Take the one that is the limit
            # from inside the space, under which each point pulls the null variances upward.
            free = left.mT[:, None, ...] @ fit.aligned @ right.mT[:, None, ...]
            axes, sizes, _ = xp.linalg.svd(free)
            growth = weighted_sum(weights, (axes * sizes[..., None, :]) @ axes.mT)
            pull += left @ growth @ right - (pull + scaled(totals, bases)) @ null_projector

        turning = fit.turning(weights)

        def hessian(tangents: Array) -> Array:
            turned = turning(tangents - tangents @ null_projector)
            return horizontal(scaled(totals, tangents) - turned + turned @ null_projector)

        distances = norms(xp.reshape(gaps, (*weights.shape, -1)))
        return Expansion(distances, horizontal(pull), hessian)

    def feasible(self, bases: np.ndarray, pull: np.ndarray) -> np.ndarray:
        left, right = _null_spaces(bases)
        targets = symmetrised(left.mT @ (bases + pull) @ right.mT)
        return pull - left @ map_eigenvalues(targets, lambda values: np.minimum(values, 0)) @ right

    def starts(self, points: Array, weights: Array) -> Array:
        return averages(positive_shares(weights), points)

    def resolution(self, bases: np.ndarray) -> np.ndarray:
        sizes = np.linalg.svd(bases, compute_uv=False)
        spread = np.divide(
            sizes[:, :1], sizes, np.ones_like(sizes), where=sizes > _NULL * sizes[:, :1]
        )
        return super().resolution(bases) * spread.max(axis=1)


def _roots(values: Array) -> Array:
    # The root of a rounding error would be a false standard deviation of 1e-8.
    xp = namespace(values)
    return xp.sqrt(xp.where(values > 8 * EPS * values[..., -1:], values, 0.0))


def _null_spaces(factors: Array) -> tuple[Array, Array]:
    """Left null vectors in columns and right ones in rows, with zeros in place of the others."""
    xp = namespace(factors)
    left, sizes, right = xp.linalg.svd(factors)
    null = sizes <= _NULL * sizes[:, :1]
    return xp.where(null[:, None, :], left, 0.0), xp.where(null[..., None], right, 0.0)
