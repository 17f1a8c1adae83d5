"""What the spaces of symmetric matrices share: their checks, and functions of eigenvalues."""

from collections.abc import Callable

import numpy as np
from array_api_compat import array_namespace

from lowfold.numerics import Array
from lowfold.numerics.parallel import map_rows
from lowfold.validation import refuse_points

# Violations below this fraction of a matrix's size are rounding, even in single precision.
ROUNDING = 1e-6


def symmetrised(matrices: Array) -> Array:
    return (matrices + matrices.mT) / 2


def map_eigenvalues(matrices: Array, function: Callable[[Array], Array]) -> Array:
    """Apply `function` to each symmetric matrix's eigenvalues, for an exactly symmetric result."""
    values, vectors = array_namespace(matrices).linalg.eigh(matrices)
    return symmetrised((vectors * function(values)[..., None, :]) @ vectors.mT)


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
        try:
            np.linalg.cholesky(chunk - floors[:, None, None] * np.eye(k))
        except np.linalg.LinAlgError:  # only now are the slower eigenvalues needed
            smallest = np.linalg.eigvalsh(chunk)[:, 0]
            return smallest <= floors if definite else smallest < floors
        return np.zeros(len(chunk), bool)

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
