"""Positive definite matrices, with a distance that no change of coordinates alters."""

from typing import Any

import numpy as np

from lowfold.numerics.parallel import thread_map
from lowfold.spaces.curved import CurvedSpace
from lowfold.spaces.matrices import map_eigenvalues, require_positive, symmetrised
from lowfold.spaces.newton import Expansion, lengths, newton_steps, scaled

_EPS = np.finfo(float).eps
# The first step is shared only while the points' eigenvectors take at most 32 MB.
_SHARED_ENTRIES = 2**22


class AffineInvariant(CurvedSpace):
    """Positive definite matrices, with the distance ‖log(A^(−½) B A^(−½))‖.

    Replacing every matrix P by G P Gᵀ, as a change of units or a mixing of sensors does, leaves
    distances alone and changes the mean in the same way. With positive weights it is unique.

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
    longest_step = 3.0  # a search for a mean beyond floating point then ends before it overflows
    roughness = 1.0  # the Hessian's eigenvalues x coth x have slopes below 1

    def validate(self, points: Any) -> np.ndarray:
        points = super().validate(points)
        try:
            require_positive(points, definite=True)
        except ValueError:
            # Variables in very different units only look singular, and this metric ignores units.
            variances = points.diagonal(axis1=1, axis2=2)
            if points.shape[1] != points.shape[2] or variances.min() <= 0:
                raise
            units = np.sqrt(variances)
            require_positive(points / units[:, None] / units[:, :, None], definite=True)
        return points

    def lift(self, points: np.ndarray) -> np.ndarray:
        return np.linalg.cholesky(symmetrised(points))

    def lower(self, lifted: np.ndarray, reference: np.ndarray) -> np.ndarray:
        return symmetrised(lifted @ lifted.mT)

    def exp(self, bases: np.ndarray, tangents: np.ndarray) -> np.ndarray:
        return bases @ map_eigenvalues(tangents / 2, np.exp)

    def log(self, bases: np.ndarray, points: np.ndarray) -> np.ndarray:
        logs, axes = _relative_spectra(bases, points)
        return symmetrised((axes.mT * logs[..., None, :]) @ axes)

    def expand(self, bases: np.ndarray, points: np.ndarray, weights: np.ndarray) -> Expansion:
        return _expansion(*_relative_spectra(bases[:, None], points), weights)

    def starts(self, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Newton's step from a common centre, where all rows share their eigendecompositions."""
        # An average of triangular factors with positive diagonals is another.
        shares = np.maximum(weights, 0)
        shares /= shares.sum(axis=1, keepdims=True)
        used = weights.any(axis=0)
        if len(weights) < 3 or used.sum() * points[0].size > _SHARED_ENTRIES:
            return np.tensordot(shares, points, axes=1)
        points, overall = points[used], shares.mean(axis=0, keepdims=True)[:, used]
        centre = np.tensordot(overall, points, axes=1)
        centre = self._step(centre, self.expand(centre, points, overall))
        logs, axes = _relative_spectra(centre, points)

        def start(row: np.ndarray) -> np.ndarray:
            own = slice(None) if row.all() else row != 0
            return self._step(centre, _expansion(logs[None, own], axes[None, own], row[None, own]))

        return np.concatenate(list(thread_map(start, list(weights[:, used]))))

    def resolution(self, bases: np.ndarray) -> np.ndarray:
        values = np.linalg.svd(_balanced(bases)[0], compute_uv=False)
        return 8 * _EPS * values[:, 0] / np.maximum(values[:, -1], 1e-8 * values[:, 0])

    def _step(self, base: np.ndarray, near: Expansion) -> np.ndarray:
        assert near.hessian is not None
        size = lengths(near.pull)
        limit = np.minimum(2 * size, 10 * self.longest_step)
        return self.exp(base, newton_steps(near.hessian, near.pull, 1e-4 * size, limit)[0])


def _expansion(logs: np.ndarray, axes: np.ndarray, weights: np.ndarray) -> Expansion:
    flat = (len(weights), -1, logs.shape[-1])
    pull = scaled(weights[..., None] * logs, axes).reshape(flat).mT @ axes.reshape(flat)
    # The Hessian only steers, so single precision will do, at half the time and memory.
    gains, rough = scaled(weights.astype(np.float32), _gains(logs)), axes.astype(np.float32)

    def hessian(tangents: np.ndarray) -> np.ndarray:
        turned = (rough.reshape(flat) @ tangents.astype(np.float32)).reshape(rough.shape)
        images = (gains * (rough @ np.ascontiguousarray(turned.mT))) @ rough
        return symmetrised(rough.reshape(flat).mT @ images.reshape(flat))

    return Expansion(np.linalg.norm(logs, axis=-1), symmetrised(pull), hessian)


def _balanced(factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Factors with their rows, whose sizes are only the variables' units, scaled alike."""
    units = np.abs(factors).max(axis=-1, keepdims=True)
    return factors / units, units


def _relative_spectra(bases: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log eigenvalues, and eigenvectors in rows, of each point whitened by its base."""
    balanced, units = _balanced(bases)
    left, sizes, right = np.linalg.svd(balanced)
    sizes = np.maximum(sizes, _EPS * sizes[..., :1])
    whitened = (right.mT / sizes[..., None, :]) @ (left / units).mT @ points
    values, vectors = np.linalg.eigh(whitened @ np.ascontiguousarray(whitened.mT))
    # Squaring a factor drowns its small singular values, so wide spectra are done again.
    if (wide := values[..., 0] < 1e-5 * values[..., -1]).any():
        vectors[wide], roots, _ = np.linalg.svd(whitened[wide])
        values[wide] = np.maximum(roots**2, np.finfo(float).tiny)
    return np.log(values), np.ascontiguousarray(vectors.mT)


def _gains(logs: np.ndarray) -> np.ndarray:
    """The eigenvalues of one point's Hessian: x coth x, for half of each gap between `logs`."""
    halves = (logs / 2).astype(np.float32)
    gaps = np.abs(halves[..., :, None] - halves[..., None, :]) + np.float32(1e-10)
    return gaps / np.tanh(gaps)
