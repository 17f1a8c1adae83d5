"""What the spaces of symmetric matrices share: their checks, and functions of eigenvalues."""

from collections.abc import Callable
from typing import Any

import numpy as np
from array_api_compat import array_namespace

from lowfold.numerics import Array
from lowfold.numerics.linalg import all_definite
from lowfold.numerics.parallel import map_rows
from lowfold.validation import check_points, check_positive, refuse_points

# Violations below this fraction of a matrix's size are rounding, even in single precision.
ROUNDING = 1e-6


def symmetrised(matrices: Array) -> Array:
    return (matrices + matrices.mT) / 2


def map_eigenvalues(matrices: Array, function: Callable[[Array], Array]) -> Array:
    """Apply `function` to each symmetric matrix's eigenvalues, for an exactly symmetric result."""
    values, vectors = array_namespace(matrices).linalg.eigh(matrices)
    return symmetrised((vectors * function(values)[..., None, :]) @ vectors.mT)


def embed_power(matrices: np.ndarray, power: float) -> np.ndarray:
    """Raise validated semi-definite matrices to a power, without magnifying their rounding."""
    if power == 1:
        return symmetrised(matrices)

    def raised(values: np.ndarray) -> np.ndarray:
        # A negative eigenvalue can only be rounding, so it shows how large rounding is.
        return _without_noise(values, floor=-2 * values[:, :1]) ** power

    return map_eigenvalues(symmetrised(matrices), raised)


def restore_power(coordinates: np.ndarray, power: float) -> np.ndarray:
    """The semi-definite matrices whose powers are nearest to symmetric `coordinates`."""
    coordinates = symmetrised(coordinates)
    if power == 1 and all_definite(coordinates):
        return coordinates
    return map_eigenvalues(coordinates, lambda values: _without_noise(values) ** (1 / power))


def _without_noise(values: np.ndarray, floor: np.ndarray | float = 0.0) -> np.ndarray:
    """Zero the eigenvalues that cannot be told from zero: a square root turns 1e-16 into 1e-8."""
    noise = 2 * values.shape[1] * np.finfo(float).eps * np.abs(values).max(axis=1, keepdims=True)
    return np.where(values > np.maximum(noise, floor), values, 0)


def check_power(power: Any, at_zero: str) -> float:
    """Return a metric's power, which must be positive. `at_zero` is the advice for power 0."""
    if np.ndim(power) == 0 and power == 0:
        raise ValueError(f"power must be a positive number, but got 0. {at_zero}")
    return check_positive("power", power)


def check_matrices(points: Any, space: object, *, definite: bool) -> np.ndarray:
    """Return a stack of positive definite, or semi-definite, matrices as float64."""
    matrices = check_points(points, 2, type(space).__name__)
    require_positive(matrices, definite=definite)
    return matrices


def decimal_rounding(matrix: np.ndarray) -> float:
    """How far an entry may have moved, if the matrix was written with six digits or fewer.

    It is half a unit in the last digit of the largest entry, and at most 0.5% of that entry,
    since a matrix with fewer digits is more likely typed than rounded.
    """
    sizes = np.abs(matrix[np.abs(matrix) >= np.finfo(float).tiny])
    mantissas = sizes / 10 ** np.ceil(np.log10(sizes))
    for digits in range(1, 7):
        scaled = mantissas * 10**digits
        # The tolerance lets decimals pass through single precision.
        if sizes.size and np.allclose(scaled, np.round(scaled), rtol=1e-7, atol=0):
            return min(10 ** (np.ceil(np.log10(sizes.max())) - digits) / 2, sizes.max() / 200)
    return 0.0


def require_symmetric(matrices: np.ndarray) -> None:
    """Refuse a stack unless its matrices are square, and symmetric to within rounding."""
    if matrices.shape[1] != matrices.shape[2]:
        raise ValueError(
            f"The matrices must be square, but the stack has shape {matrices.shape}. Put the "
            "observations on the first axis, for example with numpy.moveaxis(points, -1, 0)."
        )

    def asymmetry(chunk: np.ndarray) -> np.ndarray:
        sizes = np.abs(chunk).max(axis=(1, 2))
        return np.abs(chunk - chunk.mT).max(axis=(1, 2)) / np.where(sizes > 0, sizes, 1)

    gaps = map_rows(asymmetry, matrices)
    refuse_points(
        gaps > ROUNDING,
        lambda i: (
            f"is not symmetric: mirrored entries differ by {gaps[i]:.2g} of its largest "
            "entry. If that is error, replace M by (M + M.T) / 2."
        ),
    )


def require_positive(matrices: np.ndarray, *, definite: bool) -> None:
    """Refuse a stack unless its matrices are symmetric and positive definite, or semi-definite."""
    require_symmetric(matrices)
    k = matrices.shape[1]
    # A fraction of the trace: rounding leaves a singular matrix with eigenvalues of this size.
    margin = 4 * np.finfo(float).eps if definite else -ROUNDING

    def violations(chunk: np.ndarray) -> np.ndarray:
        floors = margin * np.abs(np.trace(chunk, axis1=1, axis2=2))
        if all_definite(chunk - floors[:, None, None] * np.eye(k)):
            return np.zeros(len(chunk), bool)
        smallest = np.linalg.eigvalsh(chunk)[:, 0]
        if definite:
            return smallest <= floors
        invalid = smallest < floors
        # Rounding never makes a variance negative. Errors of ±δ have a norm near 1.2 √k δ.
        for i in np.flatnonzero(invalid & (chunk.diagonal(axis1=1, axis2=2) >= 0).all(axis=1)):
            invalid[i] = -smallest[i] > min(k, 2 * k**0.5) * decimal_rounding(chunk[i])
        return invalid

    def complaint(i: int) -> str:
        values = np.linalg.eigvalsh(matrices[i])
        remedy = (
            "Add a small multiple of the identity, or use a metric that allows singular matrices, "
            "such as PowerEuclidean or BuresWasserstein."
            if definite
            else "Set its negative eigenvalues to zero, or add a multiple of the identity."
        )
        return (
            f"is not positive {'definite' if definite else 'semi-definite'}: its smallest "
            f"eigenvalue is {values[0]:.3g}, and its largest {values[-1]:.3g}. {remedy}"
        )

    refuse_points(map_rows(violations, matrices), complaint)
