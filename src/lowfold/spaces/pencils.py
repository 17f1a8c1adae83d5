"""The eigenvalues of many small matrix pencils at once, in compiled loops.

LAPACK spends its time on a small matrix in overhead and in chains of dependent divisions. Here the
last axis of every array holds `LANES` separate problems, which take the same steps in the
processor's vector registers.
"""

import numpy as np

from lowfold.numerics.compiled import compiled

# Rows of a power of two would compete for the same lines of the cache.
LANES = 48
_EPS = np.finfo(float).eps
_MAX_SWEEPS = 30


def in_lanes(factors: np.ndarray) -> np.ndarray:
    """n matrices as blocks of shape (k, k, LANES). Repeats of the first fill the last block."""
    n, k, _ = factors.shape
    padded = np.resize(factors, (-(-n // LANES), LANES, k, k))
    return np.ascontiguousarray(padded.transpose(0, 2, 3, 1))


def log_lengths(base: np.ndarray, blocks: np.ndarray, count: int, spread: float) -> np.ndarray:
    """‖log λ‖ for the eigenvalues λ of A⁻¹B, from Cholesky factors of A and the first `count` B.

    Errors are relative to the largest eigenvalue, so the result is NaN where the least is below
    `spread` times that. So it is where they are too far from 1 to be squared safely.
    """
    k, blocks = len(base), blocks[: -(-count // LANES)]
    values, work = np.empty((len(blocks), k, LANES)), np.empty((k, k, LANES))
    _solve_blocks(base, blocks, work, values, *np.empty((3, k, LANES)))
    least, largest = values.min(axis=1), values.max(axis=1)
    is_sound = (least > spread * largest) & (least > _EPS) & (largest < 1 / _EPS)
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(values)
    return np.where(is_sound, np.sqrt(np.einsum("bkl,bkl->bl", logs, logs)), np.nan).ravel()[:count]


@compiled
def _solve_blocks(
    base: np.ndarray,
    blocks: np.ndarray,
    work: np.ndarray,
    values: np.ndarray,
    squares: np.ndarray,
    reflector: np.ndarray,
    image: np.ndarray,
) -> None:
    for block in range(len(blocks)):
        _whiten(base, blocks[block], work)
        _square(work)
        _tridiagonalise(work, values[block], squares, reflector, image)
        _diagonalise(values[block], squares)


@compiled
def _whiten(base: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    """Solve base · out = factors by forward substitution. All three are lower triangular."""
    total = np.empty(LANES)
    for i in range(len(base)):
        for j in range(i + 1):
            for lane in range(LANES):
                total[lane] = factors[i, j, lane]
            for m in range(j, i):
                entry = base[i, m]
                for lane in range(LANES):
                    total[lane] -= entry * out[m, j, lane]
            pivot = base[i, i]
            for lane in range(LANES):
                out[i, j, lane] = total[lane] / pivot


@compiled
def _square(factors: np.ndarray) -> None:
    """Overwrite each lower triangular W with the lower triangle of WᵀW."""
    k, total = len(factors), np.empty(LANES)
    for i in range(k):
        for j in range(i + 1):
            for lane in range(LANES):
                total[lane] = 0.0
            for m in range(i, k):
                for lane in range(LANES):
                    total[lane] += factors[m, i, lane] * factors[m, j, lane]
            for lane in range(LANES):
                factors[i, j, lane] = total[lane]


@compiled
def _tridiagonalise(
    matrices: np.ndarray, diagonal: np.ndarray, squares: np.ndarray, v: np.ndarray, w: np.ndarray
) -> None:
    """Householder's reduction of lower triangles. ``squares[i]`` is that of entry (i, i − 1).

    Reflecting in a vector v of length √2 takes A to A − v wᵀ − w vᵀ, where w = Av − ½ (vᵀAv) v.
    """
    total, scale = np.empty(LANES), np.empty(LANES)
    for row in range(len(matrices) - 1, -1, -1):
        for lane in range(LANES):
            diagonal[row, lane], total[lane] = matrices[row, row, lane], 0.0
        for i in range(row):
            for lane in range(LANES):
                total[lane] += matrices[row, i, lane] ** 2
        for lane in range(LANES):
            squares[row, lane] = total[lane]
        if row < 2:
            continue
        for lane in range(LANES):
            last = matrices[row, row - 1, lane]
            length = np.copysign(np.sqrt(total[lane]), last)
            matrices[row, row - 1, lane] = last + length
            half_square = total[lane] + last * length
            scale[lane] = 1 / np.sqrt(half_square) if half_square > _EPS**8 else 0.0
        for i in range(row):
            for lane in range(LANES):
                v[i, lane] = matrices[row, i, lane] * scale[lane]
        _reflect(matrices, row, v, w, total)


@compiled
def _reflect(a: np.ndarray, size: int, v: np.ndarray, w: np.ndarray, total: np.ndarray) -> None:
    for i in range(size):
        for lane in range(LANES):
            total[lane] = a[i, i, lane] * v[i, lane]
        for j in range(i):
            for lane in range(LANES):
                total[lane] += a[i, j, lane] * v[j, lane]
            for lane in range(LANES):
                w[j, lane] += a[i, j, lane] * v[i, lane]
        for lane in range(LANES):
            w[i, lane] = total[lane]
    for lane in range(LANES):
        total[lane] = 0.0
    for i in range(size):
        for lane in range(LANES):
            total[lane] += v[i, lane] * w[i, lane]
    for i in range(size):
        for lane in range(LANES):
            w[i, lane] -= total[lane] / 2 * v[i, lane]
        for j in range(i + 1):
            for lane in range(LANES):
                a[i, j, lane] -= v[i, lane] * w[j, lane] + w[i, lane] * v[j, lane]


@compiled
def _diagonalise(diagonal: np.ndarray, squares: np.ndarray) -> None:
    """Sweep until the last row of every lane has split off, and go on with the rows above it."""
    for last in range(len(diagonal) - 1, 0, -1):
        for sweep in range(_MAX_SWEEPS + 1):
            n_coupled = 0
            for lane in range(LANES):
                size = diagonal[last, lane] + diagonal[last - 1, lane]
                n_coupled += squares[last, lane] > (_EPS * size) ** 2
            if n_coupled == 0:
                break
            if sweep < _MAX_SWEEPS:
                _sweep(diagonal, squares, last)
            else:
                for lane in range(LANES):
                    diagonal[last, lane] = np.nan


@compiled
def _sweep(diagonal: np.ndarray, squares: np.ndarray, last: int) -> None:
    """A QR step with Wilkinson's shift, on squared sines and cosines, so without square roots.

    Each rotation meets a `pivot`, held as its square, and leaves `gamma` on the shifted diagonal.
    """
    shift, gamma, pivot = np.empty(LANES), np.empty(LANES), np.empty(LANES)
    cosine, sine, spare = np.empty(LANES), np.empty(LANES), np.empty(LANES)
    for lane in range(LANES):
        gap, square = (diagonal[last - 1, lane] - diagonal[last, lane]) / 2, squares[last, lane]
        root = gap + np.copysign(np.sqrt(gap * gap + square), gap)
        shift[lane] = diagonal[last, lane] - (square / root if root != 0 else 0.0)
    for lane in range(LANES):
        gamma[lane] = diagonal[0, lane] - shift[lane]
        pivot[lane], cosine[lane], sine[lane] = gamma[lane] ** 2, 1.0, 0.0
    for i in range(last):
        # The compiler vectorises only loops that touch few arrays.
        for lane in range(LANES):
            square = squares[i + 1, lane]
            radius = pivot[lane] + square
            squares[i, lane] = sine[lane] * radius
            spare[lane] = cosine[lane] * square
            cosine[lane] = pivot[lane] / radius if radius > 0 else 1.0
            sine[lane] = square / radius if radius > 0 else 0.0
        for lane in range(LANES):
            below, old = diagonal[i + 1, lane], gamma[lane]
            gamma[lane] = cosine[lane] * (below - shift[lane]) - sine[lane] * old
            diagonal[i, lane] = old + (below - gamma[lane])
        for lane in range(LANES):
            pivot[lane] = gamma[lane] ** 2 / cosine[lane] if cosine[lane] > _EPS**8 else spare[lane]
    for lane in range(LANES):
        squares[last, lane] = sine[lane] * pivot[lane]
        diagonal[last, lane] = gamma[lane] + shift[lane]
