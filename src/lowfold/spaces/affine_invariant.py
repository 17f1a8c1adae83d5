"""Positive definite matrices, with a distance that no change of coordinates alters."""

import math
from typing import Any

import numpy as np

from lowfold.arrays import beside, is_on_device, namespace, to_host
from lowfold.numerics import Array
from lowfold.numerics.linalg import eigh
from lowfold.numerics.parallel import map_rows, row_chunks, stack_chunks, thread_map, threads
from lowfold.spaces.base import require_few_pairs
from lowfold.spaces.curved import CurvedSpace
from lowfold.spaces.matrices import check_matrices, map_eigenvalues, symmetrised
from lowfold.spaces.newton import Expansion, newton_steps, summed_hessian
from lowfold.spaces.stacks import (
    EPS,
    TINY,
    averages,
    lengths,
    norms,
    piled,
    positive_shares,
    scaled,
    together,
    transposed,
    weighted_only,
)
from lowfold.state import saved

# The first step is shared only while the points' eigenvectors take at most 32 MB.
_SHARED_ENTRIES = 2**22

# Squaring a factor loses its small singular values, so a spectrum wider than this takes an SVD.
_WIDE = 1e-5

# The compiled loops beat LAPACK once the points fill most of a block that stays in the cache.
_COMPILED_POINTS = 32
_COMPILED_SIZE = 64


@saved("AffineInvariant")
class AffineInvariant(CurvedSpace):
    """Positive definite matrices, with the distance ‖log(A^(−½) B A^(−½))‖.

    Replacing every matrix P by G P Gᵀ, as a change of units or a mixing of sensors does, leaves
    distances alone and changes the mean in the same way (Pennec, Fillard and Ayache, 2006). With
    positive weights it is unique.

    A point is lifted to a factor F with F Fᵀ = P, which has half the orders of magnitude to lose
    to rounding. The tangent T there leads to F exp(T) Fᵀ. A step of the search costs an
    eigendecomposition for each weighted point, and a mean usually takes one to four steps.

    Examples
    --------
    >>> AffineInvariant().mean([np.diag([16, 1]), np.diag([1, 9])]).round(9)
    array([[4., 0.],
           [0., 3.]])
    """

    point_ndim = 2
    free_entries = "symmetric"
    runs_on_devices = True
    longest_step = 3.0  # a search for a mean beyond floating point then ends before it overflows
    roughness = 1.0  # the Hessian's eigenvalues x coth x have slopes below 1

    def validate(self, points: Any) -> Array:
        return check_matrices(points, self, definite=True)

    def lift(self, points: Array) -> Array:
        return namespace(points).linalg.cholesky(symmetrised(points))

    def lower(self, lifted: Array, reference: Array) -> Array:
        return symmetrised(lifted @ lifted.mT)

    def exp(self, bases: Array, tangents: Array) -> Array:
        return bases @ map_eigenvalues(tangents / 2, namespace(bases).exp)

    def log(self, bases: Array, points: Array) -> Array:
        logs, axes = _relative_spectra(bases, points)
        return symmetrised((axes.mT * logs[..., None, :]) @ axes)

    def metric(self, a: Array, b: Array) -> Array:
        a, b = together(*((a, b) if a.shape[0] <= b.shape[0] else (b, a)))
        single = _inverses(self.lift(a)) if a.shape[0] == 1 else None

        def of(rows: slice) -> Array:
            inverses = _inverses(self.lift(a[rows, ...])) if single is None else single
            return _distances(inverses @ self.lift(b[rows, ...]))

        return namespace(b).concat(list(thread_map(of, stack_chunks(b), like=b)))

    def pairwise(self, points: Array) -> np.ndarray:
        if is_on_device(points):
            return super().pairwise(points)
        n, k, _ = points.shape
        require_few_pairs(n)
        factors, distances = map_rows(self.lift, points), np.zeros((n, n))
        inverses, blocks = _inverses(factors), None
        if n >= _COMPILED_POINTS and k <= _COMPILED_SIZE:
            from lowfold.spaces import pencils

            blocks = pencils.in_lanes(factors)

        def fill(rows: slice) -> None:
            band = distances[rows]
            band[np.tri(len(band), n, rows.start - 1, dtype=bool)] = np.nan
            if blocks is not None:
                for row in range(max(rows.start, 1), rows.stop):
                    distances[row, :row] = pencils.log_lengths(factors[row], blocks, row, _WIDE)
            left = np.argwhere(np.isnan(band))
            for part in row_chunks(len(left), k * k):
                i, j = left[part].T
                band[i, j] = _distances(inverses[rows.start + i] @ factors[j])

        with threads():
            list(thread_map(fill, row_chunks(n, n * k * k)))
        return distances + distances.T

    def expand(self, bases: Array, points: Array, weights: Array) -> Expansion:
        return _expansion(*_relative_spectra(bases[:, None, ...], points), weights)

    def starts(self, points: Array, weights: Array) -> Array:
        """Newton's step from a common centre, where all rows share their eigendecompositions."""
        xp, (weights, points) = namespace(points), weighted_only(weights, points)
        # An average of triangular factors with positive diagonals is another.
        shares, size = positive_shares(weights), math.prod(points.shape)
        if weights.shape[0] < 3 or size > _SHARED_ENTRIES:
            return averages(shares, points)
        overall = xp.mean(shares, axis=0, keepdims=True)
        centre = averages(overall, points)
        centre = self._step(centre, self.expand(centre, points, overall))
        spectra = _relative_spectra(centre, points)

        def start(rows: slice) -> Array:
            own, logs, axes = weighted_only(weights[rows, :], *spectra)
            return self._step(centre, _expansion(logs[None, ...], axes[None, ...], own))

        batches = row_chunks(weights.shape[0], size, like=points)
        return xp.concat(list(thread_map(start, batches, like=points)))

    def resolution(self, bases: np.ndarray) -> np.ndarray:
        values = np.linalg.svd(_balanced(bases)[0], compute_uv=False)
        return 8 * EPS * values[:, 0] / np.maximum(values[:, -1], 1e-8 * values[:, 0])

    def _step(self, base: Array, near: Expansion) -> Array:
        assert near.hessian is not None
        pull, hessian = to_host(near.pull), summed_hessian([near.hessian], base)
        size = lengths(pull)
        limit = np.minimum(2 * size, 10 * self.longest_step)
        return self.exp(base, beside(newton_steps(hessian, pull, 1e-4 * size, limit)[0], base))


def _expansion(logs: Array, axes: Array, weights: Array) -> Expansion:
    """From the spectra at each row's base, or at one base that all rows of `weights` share."""
    xp = namespace(axes)
    pull = piled(scaled(weights[..., None] * logs, axes)).mT @ piled(axes)
    # The Hessian only steers, so single precision will do, at half the time and memory.
    gains, rough = scaled(_single(weights), _gains(logs)), _single(axes)

    def hessian(tangents: Array) -> Array:
        turned = xp.reshape(piled(rough) @ _single(tangents), gains.shape)
        images = (gains * (rough @ transposed(turned))) @ rough
        return symmetrised(piled(rough).mT @ piled(images))

    return Expansion(norms(logs), symmetrised(pull), hessian)


def _single(array: Array) -> Array:
    xp = namespace(array)
    return xp.astype(array, xp.float32)


def _balanced(factors: Array) -> tuple[Array, Array]:
    """Factors with their rows, whose sizes are only the variables' units, scaled alike."""
    xp = namespace(factors)
    units = xp.max(xp.abs(factors), axis=-1, keepdims=True)
    return factors / units, units


def _inverses(factors: Array) -> Array:
    """Of lower triangular factors. Transposed they need no pivoting, so units cannot matter."""
    return transposed(namespace(factors).linalg.inv(factors.mT))


def _distances(whitened: Array) -> Array:
    """From the identity to the matrices with these factors, which needs no eigenvectors."""
    xp, squares = namespace(whitened), whitened @ transposed(whitened)
    values = eigh(squares)[0] if is_on_device(squares) else np.linalg.eigvalsh(squares)
    if xp.any(wide := values[..., 0] < _WIDE * values[..., -1]):
        values[wide] = xp.clip(xp.linalg.svdvals(whitened[wide]) ** 2, TINY, None)
    return norms(xp.log(values))


def _relative_spectra(bases: Array, points: Array) -> tuple[Array, Array]:
    """The log eigenvalues, and eigenvectors in rows, of each point whitened by its base."""
    xp, (balanced, units) = namespace(points), _balanced(bases)
    left, sizes, right = xp.linalg.svd(balanced)
    sizes = xp.maximum(sizes, EPS * sizes[..., :1])
    whitened = (right.mT / sizes[..., None, :]) @ (left / units).mT @ points
    values, vectors = eigh(whitened @ transposed(whitened))
    if xp.any(wide := values[..., 0] < _WIDE * values[..., -1]):
        vectors[wide], roots, _ = xp.linalg.svd(whitened[wide])
        values[wide] = xp.clip(roots**2, TINY, None)
    return xp.log(values), transposed(vectors)


def _gains(logs: Array) -> Array:
    """The eigenvalues of one point's Hessian: x coth x, for half of each gap between `logs`."""
    xp, halves = namespace(logs), _single(logs / 2)
    gaps = xp.abs(halves[..., :, None] - halves[..., None, :]) + 1e-10
    return gaps / xp.tanh(gaps)
