"""What the spaces of symmetric matrices share: their checks, and functions of eigenvalues."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg.lapack import dgejsv

from lowfold.arrays import beside, namespace, take, to_host
from lowfold.messages import slot
from lowfold.numerics import Array
from lowfold.numerics.linalg import all_definite, eigh
from lowfold.numerics.parallel import map_rows
from lowfold.spaces.base import Space
from lowfold.spaces.stacks import EPS, quotient
from lowfold.validation import check_positive, refuse_points

# Violations below this fraction of a matrix's size are rounding, even in single precision.
ROUNDING = 1e-6

# `eigh` loses half the digits of an eigenvalue below this share of the largest.
_WIDE = 1e-8


def symmetrised(matrices: Array) -> Array:
    return (matrices + matrices.mT) / 2


def map_eigenvalues(matrices: Array, function: Callable[[Array], Array]) -> Array:
    """Apply `function` to each symmetric matrix's eigenvalues, for an exactly symmetric result."""
    values, vectors = eigh(matrices)
    return symmetrised((vectors * function(values)[..., None, :]) @ vectors.mT)


def map_positive_eigenvalues(
    matrices: Array,
    function: Callable[[Array], Array],
    denoise: Callable[[Array], Array] | None = None,
) -> Array:
    """As `map_eigenvalues`, but keep the digits of variables in much smaller units than the rest.

    Matrices that need not be definite come with `denoise`, which rids eigenvalues of rounding.
    """
    xp = namespace(matrices)
    values, vectors = eigh(matrices)
    wide = np.flatnonzero(to_host(values[:, 0] < _WIDE * values[:, -1]))
    if denoise is not None:
        values, variances = denoise(values), to_host(xp.linalg.diagonal(matrices))[wide]
        wide = wide[variances.min(axis=1) < _WIDE**0.5 * variances.max(axis=1)]
        if wide.size:
            wide = wide[~_violations(take(matrices, wide), definite=True)]
    if wide.size:
        values, vectors = to_host(values), to_host(vectors)
        for i, factor in zip(wide, np.linalg.cholesky(to_host(take(matrices, wide))), strict=True):
            # Jacobi's method is accurate however the columns are scaled.
            roots, _, vectors[i], scales, *_ = dgejsv(factor.T, joba=0)
            values[i] = (roots * scales[0] / scales[1]) ** 2
        values, vectors = beside(values, matrices), beside(vectors, matrices)
    return symmetrised((vectors * function(values)[..., None, :]) @ vectors.mT)


def embed_power(matrices: Array, power: float) -> Array:
    """Raise validated semi-definite matrices to a power, without magnifying their rounding."""
    if power == 1:
        return symmetrised(matrices)
    return map_positive_eigenvalues(
        symmetrised(matrices),
        lambda values: values ** float(power),
        # A negative eigenvalue can only be rounding, so it shows how large rounding is.
        lambda values: _without_noise(values, floor=-2 * values[:, :1]),
    )


def restore_power(coordinates: Array, power: float) -> Array:
    """The semi-definite matrices whose powers are nearest to symmetric `coordinates`."""
    coordinates = symmetrised(coordinates)
    if power == 1 and all_definite(coordinates):
        return coordinates
    return map_positive_eigenvalues(
        coordinates, lambda values: values ** float(1 / power), _without_noise
    )


def _without_noise(values: Array, floor: Array = 0.0) -> Array:
    """Zero the eigenvalues that cannot be told from zero: a square root turns 1e-16 into 1e-8."""
    xp = namespace(values)
    noise = 2 * values.shape[1] * EPS * xp.max(xp.abs(values), axis=1, keepdims=True)
    return xp.where((values > noise) & (values > floor), values, 0.0)


def check_power(power: Any, at_zero: str) -> float:
    """Return a metric's power, which must be positive. `at_zero` is the advice for power 0."""
    if np.ndim(power) == 0 and power == 0:
        raise ValueError(f"power must be a positive number, but got 0. {at_zero}")
    return check_positive("power", power)


def check_matrices(points: Any, space: Space, *, definite: bool) -> Array:
    """Return a stack of positive definite, or semi-definite, matrices as float64."""
    matrices = Space.validate(space, points)
    require_positive(matrices, definite=definite)
    return matrices


def decimal_rounding(matrix: np.ndarray) -> float:
    """How far an entry may have moved, if the matrix was written with six digits or fewer.

    It is half a unit in the last digit of the largest entry, and at most 0.5% of that entry,
    since a matrix with fewer digits is more likely typed than rounded.
    """
    sizes, digits = _digits(matrix)
    if not digits.size:
        return 0.0
    return min(10 ** (np.ceil(np.log10(sizes.max())) - digits.max()) / 2, sizes.max() / 200)


def _digits(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The non-zero entries' sizes, and their numbers of digits if none has more than six."""
    sizes = np.abs(matrix[np.abs(matrix) >= np.finfo(float).tiny])
    scaled = sizes / 10 ** np.ceil(np.log10(sizes)) * 10 ** np.arange(1, 7)[:, None]
    # The tolerance lets decimals pass through single precision.
    is_whole = np.isclose(scaled, np.round(scaled), rtol=1e-7, atol=0)
    return sizes, is_whole.argmax(axis=0) + 1 if is_whole[-1].all() else np.zeros(0)


def _rounding_by_variable(matrix: np.ndarray) -> np.ndarray:
    """The `decimal_rounding`, but less for a small variance that was given finer decimals."""
    variances, (sizes, digits) = matrix.diagonal(), _digits(matrix)
    if not digits.size:
        return np.zeros(len(matrix))
    coarsest, finest = decimal_rounding(matrix), 10 ** np.min(np.ceil(np.log10(sizes)) - digits) / 2
    return np.minimum(np.maximum(10 * coarsest * variances / sizes.max(), finest), coarsest)


def _own_variances(matrices: Array) -> Array:
    """The squared unit of each variable. One without variance borrows a unit from the others."""
    xp = namespace(matrices)
    variances = xp.linalg.diagonal(matrices)
    if xp.all(variances > 0):
        return variances
    largest = xp.max(xp.abs(matrices), axis=(1, 2))[:, None]
    return xp.where(variances > 0, variances, xp.where(largest > 0, _WIDE * largest, 1.0))


def _standardised(matrices: Array) -> Array:
    units = namespace(matrices).sqrt(_own_variances(matrices))
    return matrices / units[:, :, None] / units[:, None, :]


def require_square(matrices: Array) -> None:
    if matrices.shape[1] != matrices.shape[2]:
        raise ValueError(
            f"The matrices must be square, but the stack has shape {tuple(matrices.shape)}. Put "
            "the observations on the first axis, for example with numpy.moveaxis(points, -1, 0)."
        )


def require_symmetric(matrices: Array, *, standardise: bool = False) -> None:
    """Refuse a stack unless its matrices are square, and symmetric to within rounding.

    With `standardise` they are covariances, and each variable is judged in its own unit.
    """
    require_square(matrices)

    def asymmetry(chunk: Array) -> Array:
        xp = namespace(chunk)
        if xp.all(chunk == chunk.mT):  # the usual case, and much quicker to see
            return xp.zeros_like(chunk[:, 0, 0])
        chunk = _standardised(chunk) if standardise else chunk
        gaps = xp.max(xp.abs(chunk - chunk.mT), axis=(1, 2))
        return quotient(gaps, xp.max(xp.abs(chunk), axis=(1, 2)))

    gaps = to_host(map_rows(asymmetry, matrices))
    refuse_points(
        gaps > ROUNDING,
        lambda i: (
            f"is not symmetric: mirrored entries differ by {gaps[i]:.2g} of its scale. "
            + _symmetry_remedy(to_host(matrices[i, ...]))
        ),
    )


def _symmetry_remedy(matrix: np.ndarray) -> str:
    if not (np.triu(matrix, 1).any() and np.tril(matrix, -1).any()):
        # Averaging the two triangles would halve every entry.
        return "One triangle is zero. If it was left empty, copy the other into it."
    return "If that is error, " + slot("symmetrise", "replace M by (M + M.T) / 2") + "."


def require_positive(
    matrices: Array, *, definite: bool, remedy: Callable[[np.ndarray], str] | None = None
) -> None:
    """Refuse a stack unless its matrices are symmetric and positive definite, or semi-definite.

    They are judged as correlations, so the variables' units have no effect. `remedy` gives the
    advice for a refused matrix, in place of that for a covariance.
    """
    require_symmetric(matrices, standardise=True)

    def complaint(i: int) -> str:
        matrix = to_host(matrices[i : i + 1, ...])
        values = np.linalg.eigvalsh(matrix[0])
        found = f"its smallest eigenvalue is {values[0]:.3g}, and its largest {values[-1]:.3g}"
        if abs(values[0]) < _WIDE * values[-1] and (matrix[0].diagonal() > 0).all():
            least = np.linalg.eigvalsh(_standardised(matrix)[0])[0]
            found = f"the smallest eigenvalue of its correlations is {least:.3g}"
        advice = remedy(matrix[0]) if remedy else _covariance_remedy(matrix[0], definite)
        return f"is not positive {'definite' if definite else 'semi-definite'}: {found}. " + advice

    refuse_points(map_rows(lambda chunk: _violations(chunk, definite), matrices), complaint)


def _covariance_remedy(matrix: np.ndarray, definite: bool) -> str:
    variances = matrix.diagonal()
    for_networks = slot("laplacian", "GraphLaplacian")
    if matrix.any() and not variances.any():
        return (
            "Its diagonal is zero. Restore the variances, or 1 for correlations. If these are edge "
            "weights, use " + for_networks + slot("from_adjacency", ".from_adjacency") + "."
        )
    if variances.min() < 0:
        return (
            f"Diagonal entry {variances.argmin()} is negative, which no variance is. Give the "
            "matrices themselves, not their logarithms, differences or standardised entries."
        )
    if not definite:
        return "Set its negative eigenvalues to zero, or add a multiple of the identity."
    if _violations(matrix[None], definite=False)[0]:  # no other metric would take it either
        return "Raise its negative eigenvalues above zero, as by adding a multiple of the identity."
    remedy = (
        "Add a small multiple of the identity, or use a metric that allows singular matrices, "
        "such as " + slot("singular_spaces", "PowerEuclidean or BuresWasserstein") + "."
    )
    is_balanced = np.abs(matrix.sum(axis=1)).max() < ROUNDING * variances.max()
    if is_balanced and np.triu(matrix, 1).max() <= 0:
        return remedy + " For networks, use " + for_networks + "."
    return remedy


def _violations(matrices: Array, definite: bool) -> np.ndarray:
    """Which symmetric matrices are not positive definite, or semi-definite, beyond rounding."""
    xp, k = namespace(matrices), matrices.shape[1]
    # Rounding leaves a singular matrix of correlations with eigenvalues of this size.
    floor = k * (4 * EPS if definite else -ROUNDING)
    floors = floor * _own_variances(matrices)[:, None, :] * beside(np.eye(k), matrices)
    if all_definite(matrices - floors):
        return np.zeros(matrices.shape[0], bool)
    invalid = to_host(eigh(_standardised(matrices))[0][:, 0]) <= floor
    if definite:
        return invalid
    # Decimals never make a variance negative. Errors of ±δ have a norm near 1.2 √k δ.
    suspects = np.flatnonzero(invalid & to_host(xp.all(xp.linalg.diagonal(matrices) >= 0, axis=1)))
    for i, matrix in zip(suspects, to_host(take(matrices, suspects)), strict=True):
        allowance = min(k, 2 * k**0.5) * _rounding_by_variable(matrix)
        invalid[i] = not all_definite(matrix + np.diag(allowance))
    return invalid
