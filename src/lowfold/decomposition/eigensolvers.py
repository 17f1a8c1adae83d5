"""Leading eigenpairs of a Gram matrix, with the small ones accurate too.

Squaring leaves every eigenvalue an error near 1e-16 of the largest. So each solver accepts only
those within a factor `RELIABLE` of the largest, and seeks the rest after deflating those.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import LinearOperator, eigsh

from lowfold.numerics.iteration import iterate
from lowfold.numerics.linalg import leading_eigenpairs, partial_eigenpairs
from lowfold.numerics.parallel import threads

Product = Callable[[np.ndarray], np.ndarray]
Eigenpairs = tuple[np.ndarray, np.ndarray]

RELIABLE = 1e-5
# Eigenvalues below this fraction of the largest are rounding even when taken from the rows.
_NEGLIGIBLE = 1e-24
# Residuals relative to each eigenvalue. The eigenvalue's own error is about the square of this.
_TOLERANCE = 1e-10
_OVERSAMPLING = 12


def lapack_threads(size: int) -> AbstractContextManager:
    """One thread for a middling eigenproblem, whose many short steps lose by waiting for more."""
    return threads(1) if 32 < size <= 600 else nullcontext()


def direct_eigenpairs(gram: np.ndarray, count: int, within: Product | None = None) -> Eigenpairs:
    """The `count` leading eigenpairs, by LAPACK. Eigenvalues that are rounding become zero.

    ``within(V)`` gives Vᵀ gram V from the rows. Without it, small eigenvalues are still accurate
    where they come of columns in small units, though not where they come of collinearity.
    """
    size = len(gram)
    if 5 * count <= size:
        with lapack_threads(size):
            values, vectors = partial_eigenpairs(gram, count)
        if values[-1] > RELIABLE * values[0]:
            return values, vectors
    with lapack_threads(size):
        values, vectors = leading_eigenpairs(gram)
    vectors, floor, done = np.asfortranarray(vectors), _NEGLIGIBLE * values[0], 0
    while values[done] > floor:
        done += int(np.sum(values[done:] > RELIABLE * values[done]))
        if done >= count:
            break
        rest = vectors[:, done:]
        deflated = within(rest) if within else rest.T @ gram @ rest
        values[done:], rotation = leading_eigenpairs(deflated)
        vectors[:, done:] = rest @ rotation
    if within is None:
        floor = np.maximum(floor, 1e-14 * (np.sqrt(gram.diagonal()) @ np.abs(vectors)) ** 2)
    values = np.where(values > floor, values, 0)
    order = np.argsort(-values, kind="stable")[:count]
    return values[order], vectors[:, order]


def block_eigenpairs(
    product: Product, size: int, count: int, rng: np.random.Generator, *, is_formed: bool = False
) -> Eigenpairs | None:
    """Try block Lanczos on a dense table, or on its Gram matrix. None means that it does not pay.

    A block costs little more than one vector, since either reads the whole table. The attempt is
    given up as soon as its rate of convergence says that it will not pay.
    """
    width = count + _OVERSAMPLING
    # Forming the Gram matrix, or reducing one that is formed, costs as much as this many steps.
    budget = size // (width + 40 if is_formed else 4 * (width + 8))
    if budget < 8:
        return None
    found: list[Eigenpairs] = []
    errors: list[float] = []

    def step(state: tuple[np.ndarray, np.ndarray, np.ndarray]) -> tuple[tuple, float]:
        basis, images, block = state
        for _ in range(2):
            block = np.linalg.qr(block - basis @ (basis.T @ block))[0]
        image = product(block)
        basis, images = np.hstack([basis, block]), np.hstack([images, image])
        with lapack_threads(basis.shape[1]):
            values, rotation = leading_eigenpairs(basis.T @ images)
        values, rotation = values[:count], rotation[:, :count]
        vectors = basis @ rotation
        if values[-1] <= RELIABLE * values[0]:
            return state, 0  # so wide a range is for the direct solver
        errors.append(np.linalg.norm(images @ rotation / values - vectors, axis=0).max())
        if errors[-1] <= _TOLERANCE:
            found.append((values, vectors))
        # The rate improves as the basis grows, so the forecast is given twice the budget.
        is_slow = (
            len(errors) >= 3
            and errors[-1] * min(errors[-1] / errors[-2], 1) ** (2 * budget - len(errors))
            > _TOLERANCE
        )
        return (basis, images, image), 0 if is_slow else errors[-1]

    empty = np.empty((size, 0))
    start = (empty, empty, rng.standard_normal((size, width)))
    iterate(step, start, tol=_TOLERANCE, max_iter=min(3 * budget // 2, size // width))
    return found[0] if found else None


def refined_eigenpairs(rough: np.ndarray, product: Product, count: int) -> Eigenpairs | None:
    """Correct the leading eigenpairs of a `rough` Gram matrix by Newton's method on the true one.

    A step costs one `product`, and gains about six digits. None means that the rough matrix is too
    rough: the last eigenvalue wanted is tiny, or ties with the next.
    """
    with lapack_threads(len(rough)):
        guesses, basis = eigh(rough, driver="evd", check_finite=False)
    others, rest = guesses[:-count, None], basis[:, :-count].astype(float)
    if guesses[-count] - guesses[-count - 1] <= RELIABLE * guesses[-1]:
        return None
    roughness = []

    def step(pairs: Eigenpairs) -> tuple[Eigenpairs, float]:
        vectors = np.linalg.qr(pairs[1])[0]
        images = product(vectors)
        values, rotation = leading_eigenpairs(vectors.T @ images)
        vectors, images = vectors @ rotation, images @ rotation
        residuals = images - vectors * values
        moves = rest @ (rest.T @ residuals / (values - others))
        # The first residuals sample the rough matrix's error, which is all that a move overlooks.
        roughness.append(np.linalg.norm(residuals, axis=0).max())
        error = 4 * roughness[0] * np.max(np.linalg.norm(moves, axis=0) / values)
        moved = vectors + moves
        values, rotation = eigh(
            images.T @ moved + moves.T @ (images + rough @ moves), moved.T @ moved
        )
        return (values[::-1], moved @ rotation[:, ::-1]), error

    start = guesses[-count:], basis[:, -count:].astype(float)
    run = iterate(step, start, tol=_TOLERANCE, max_iter=3)
    return run.state if run.converged else None


def lanczos_eigenpairs(
    product: Product, size: int, count: int, rng: np.random.Generator
) -> Eigenpairs:
    """The `count` leading eigenpairs by ARPACK, which needs no more than the `product`.

    One Lanczos run can miss copies of a repeated eigenvalue, as balanced indicator columns have.
    So it is repeated with the vectors found deflated, until no larger eigenvalue is left.
    """
    values, vectors = np.empty(0), np.empty((size, 0))

    def deflated(x: np.ndarray) -> np.ndarray:
        return x - vectors @ (vectors.T @ x)

    def search(wanted: int, tol: float) -> Eigenpairs:
        start = deflated(rng.standard_normal(size))
        # ARPACK's tolerance turns absolute for small eigenvalues, so the operator is normalised.
        unit = np.linalg.norm(deflated(product(start))) / np.linalg.norm(start)
        if unit <= _NEGLIGIBLE * values.max(initial=0):
            return np.zeros(1), start[:, None]
        operator = LinearOperator(
            (size, size), lambda x: deflated(product(deflated(x))) / unit, dtype=float
        )
        n_vectors = min(size, max(2 * wanted + 1, 30))
        scaled, found = eigsh(operator, wanted, which="LA", v0=start, ncv=n_vectors, tol=tol)
        return scaled * unit, found

    while len(values) < count or search(1, 1e-4)[0][0] > values[count - 1] * (1 + 1e-9):
        new_values, new_vectors = search(max(count - len(values), 1), _TOLERANCE / 100)
        keep = new_values > max(RELIABLE * new_values.max(), _NEGLIGIBLE * values.max(initial=0))
        if not keep.any():
            break
        values = np.append(values, new_values[keep])
        order = np.argsort(-values)
        values, vectors = values[order], np.hstack([vectors, new_vectors[:, keep]])[:, order]
    if (missing := count - len(values)) > 0:
        spare = np.linalg.qr(deflated(rng.standard_normal((size, missing))))[0]
        values, vectors = np.append(values, np.zeros(missing)), np.hstack([vectors, spare])
    return values[:count], vectors[:, :count]
