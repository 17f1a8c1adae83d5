"""Eigenproblems, signs, conjugate gradients and projections."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from math import prod

import numpy as np
import scipy.linalg
from scipy.linalg import LinAlgError, lapack

from lowfold.arrays import is_on_device, namespace
from lowfold.numerics import Array
from lowfold.numerics.iteration import Run, iterate

# CUDA's batched eigensolver is reported to fail past about 32,000 matrices.
_DEVICE_BATCH = 2**14


def eigh(matrices: Array) -> tuple[Array, Array]:
    """Ascending eigenvalues, and eigenvectors in columns, of any stack of symmetric matrices."""
    xp, count = namespace(matrices), prod(matrices.shape[:-2])
    if count <= _DEVICE_BATCH or not is_on_device(matrices):
        return xp.linalg.eigh(matrices)
    stack = xp.reshape(matrices, (count, *matrices.shape[-2:]))
    starts = range(0, count, _DEVICE_BATCH)
    batches = (xp.linalg.eigh(stack[i : min(count, i + _DEVICE_BATCH), ...]) for i in starts)
    values, vectors = map(xp.concat, zip(*batches, strict=True))
    return xp.reshape(values, matrices.shape[:-1]), xp.reshape(vectors, matrices.shape)


def leading_eigenpairs(matrix: Array, rtol: float | None = None) -> tuple[Array, Array]:
    """Eigenvalues of a symmetric matrix from the largest down, and eigenvectors in columns.

    With `rtol`, only those above that fraction of the largest are kept.
    """
    xp = namespace(matrix)
    values, vectors = xp.linalg.eigh(matrix)
    values, vectors = xp.flip(values), xp.flip(vectors, axis=1)
    if rtol is None:
        return values, vectors
    rank = int(xp.sum(xp.astype(values > rtol * xp.abs(values[:1]), xp.int64)))
    return values[:rank], vectors[:, :rank]


def partial_eigenpairs(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The first `count` of the `leading_eigenpairs`, without the cost of the others."""
    size = len(matrix)
    # LAPACK's search for a subset can fail, or return too few, where eigenvalues tie.
    with suppress(LinAlgError):
        values, vectors = scipy.linalg.eigh(matrix, subset_by_index=(size - count, size - 1))
        if len(values) == count:
            return values[::-1], vectors[:, ::-1]
    values, vectors = leading_eigenpairs(matrix)
    return values[:count], vectors[:, :count]


def leading_signs(directions: np.ndarray) -> np.ndarray:
    """The sign for each row that makes its largest entry positive: the library's one sign rule.

    Entries that tie to within rounding defer to the first of them.
    """
    size = np.abs(directions)
    leading = (size >= size.max(axis=1, keepdims=True) * (1 - 1e-9)).argmax(axis=1)
    return np.where(directions[np.arange(len(directions)), leading] < 0, -1.0, 1.0)


def all_definite(matrices: Array) -> bool:
    """Whether every symmetric matrix is positive definite, at a fraction of eigenvalues' cost."""
    xp = namespace(matrices)
    try:
        factors = xp.linalg.cholesky(matrices)
    except (np.linalg.LinAlgError, RuntimeError):  # PyTorch's is a RuntimeError
        return False
    # CuPy reports failure by NaN.
    return xp is np or bool(xp.all(xp.isfinite(factors)))


def inverse_cholesky(matrix: np.ndarray) -> np.ndarray:
    """The lower triangular R with R · matrix · Rᵀ = I, for a positive definite matrix."""
    # LAPACK is called directly because SciPy's wrappers cost more than a small factorisation.
    factor, failed = lapack.dpotrf(matrix, lower=True)
    if failed:
        raise LinAlgError("The matrix is not positive definite.")
    return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]


def _dot(a: Array, b: Array) -> float:
    return float(namespace(a).sum(a * b))


def conjugate_gradients(
    apply: Callable[[Array], Array],
    right_side: Array,
    precondition: Callable[[Array], Array] = lambda residual: residual,
    *,
    tol: float,
    max_iter: int,
    inner: Callable[[Array, Array], float] = _dot,
    if_indefinite: str | None = None,
    name: str | None = None,
    remedy: str = "",
) -> Run[Array]:
    """Solve ``apply(x) = right_side`` by preconditioned conjugate gradients, on any shape of array.

    The operator must be self-adjoint and positive definite in the `inner` product. With
    `if_indefinite`, a direction without positive curvature raises a ValueError with that message.
    `tol` bounds the residual relative to the right side, in the preconditioner's norm. SciPy's
    solver takes only NumPy vectors and the Euclidean inner product.
    """
    xp = namespace(right_side)
    direction = precondition(right_side)
    initial_size = inner(right_side, direction)
    if initial_size == 0:
        return Run(xp.zeros_like(right_side), [], converged=True)

    def step(state: tuple[Array, Array, Array, float]) -> tuple[tuple, float]:
        solution, residual, direction, size = state
        image = apply(direction)
        curvature = inner(direction, image)
        if if_indefinite and curvature <= 0:
            raise ValueError(if_indefinite)
        length = size / curvature
        solution, residual = solution + length * direction, residual - length * image
        descent = precondition(residual)
        new_size = abs(inner(residual, descent))
        direction = descent + (new_size / size) * direction
        return (solution, residual, direction, new_size), (new_size / initial_size) ** 0.5

    start = (xp.zeros_like(right_side), right_side, direction, initial_size)
    run = iterate(step, start, tol=tol, max_iter=max_iter, name=name, remedy=remedy)
    return replace(run, state=run.state[0])


def project_out(basis: np.ndarray, table: np.ndarray) -> np.ndarray:
    """The residuals of `table` on an orthonormal `basis`."""
    fitted = basis @ (basis.T @ table)
    return np.subtract(table, fitted, out=fitted)


def orthonormal_basis(columns: np.ndarray, known: np.ndarray | None = None) -> np.ndarray:
    """An orthonormal basis of what `columns` add to the orthonormal columns `known`."""
    lengths = np.linalg.norm(columns, axis=0)
    basis = columns[:, lengths > 0] / lengths[lengths > 0]
    for _ in range(2):  # a Gram matrix loses half of the digits, and a second pass restores them
        basis = basis if known is None else project_out(known, basis)
        if not basis.any():
            return basis[:, :0]
        values, vectors = leading_eigenpairs(basis.T @ basis, 1e-12)
        basis = basis @ (vectors / np.sqrt(values))[:, values > 1e-12]
    return basis
