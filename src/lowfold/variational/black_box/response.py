"""Linear response: how the fitted mean moves when the density is tilted by exp(tᵀx).

That derivative is the block for the mean in the inverse of the ELBO's negative Hessian. All the
work is done in coordinates where q is N(0, I), in which A is the negative Hessian of log p.
"""

from collections.abc import Iterator

import numpy as np

from lowfold.numerics.linalg import conjugate_gradients, inverse_cholesky
from lowfold.variational.black_box.elbo import FixedDrawElbo, times

_CALLS = 30_000
_FEWEST_PAIRS = 16
_SPIKE = 200  # times the mean curvature: only a short step across a kink gives so much


def response_factor(elbo: FixedDrawElbo, mean: np.ndarray, factor: np.ndarray) -> np.ndarray | None:
    """A square root of the linear-response covariance, or None if q is not at a maximum."""
    try:
        precision = (_full_precision if elbo.full else _diagonal_precision)(elbo, mean, factor)
        root = times(inverse_cholesky((precision + precision.T) / 2), factor.T).T
    except np.linalg.LinAlgError:
        return None
    return root if np.isfinite(root).all() else None


def _diagonal_precision(elbo: FixedDrawElbo, mean: np.ndarray, factor: np.ndarray) -> np.ndarray:
    d = len(mean)
    draws = elbo.draws[: 2 * max(_FEWEST_PAIRS, _CALLS // (2 * d))]
    means, mixed, spreads = np.zeros((3, d, d))
    diagonals = []
    # The step is short because strong correlations, which q ignores, magnify its error.
    for z, A in zip(draws, _curvatures(elbo, mean, factor, draws, 1e-4), strict=True):
        means += A
        mixed += z[:, None] * A
        spreads += np.outer(z, z) * A
        diagonals.append(A.diagonal().copy())
    # At the maximum E[A] has a unit diagonal. A clear shortfall is the curvature at kinks, which
    # short steps miss.
    shortfall = 1 - np.mean(diagonals, axis=0)
    noise = np.std(diagonals, axis=0) / np.sqrt(len(draws))
    kinks = np.diag(shortfall * (shortfall > 0.02 + 5 * noise))
    coupling = inverse_cholesky(spreads / len(draws) + np.eye(d)) @ mixed / len(draws)
    return means / len(draws) + kinks - coupling.T @ coupling


def _full_precision(elbo: FixedDrawElbo, mean: np.ndarray, factor: np.ndarray) -> np.ndarray:
    Z, (n, d) = elbo.draws, elbo.draws.shape
    # The step is long enough to straddle kinks, such as a Laplace prior's.
    A = np.array(list(_curvatures(elbo, mean, factor, Z, 0.05)))
    lower, identity = np.tri(d), np.eye(d)

    def on_factor(changes: np.ndarray) -> np.ndarray:
        """Turn the gradient's changes (draw, row, tilt) into those for L (tilt, row, column)."""
        return np.tensordot(changes, Z, (0, 0)).transpose(1, 0, 2) * lower / n

    def apply(moves: np.ndarray) -> np.ndarray:
        return on_factor(A @ np.tensordot(Z, moves.T, 1)) + moves * identity

    mixed = on_factor(A)
    run = conjugate_gradients(apply, mixed, lambda r: r / (1 + identity), tol=1e-4, max_iter=200)
    return A.mean(axis=0) - mixed.reshape(d, -1) @ run.state.reshape(d, -1).T


def _curvatures(
    elbo: FixedDrawElbo, mean: np.ndarray, factor: np.ndarray, draws: np.ndarray, step: float
) -> Iterator[np.ndarray]:
    """A at each draw, from one-sided differences whose side alternates between pairs."""
    axes = factor.T if elbo.full else np.diag(factor)
    for index, z in enumerate(draws):
        point, forward = mean + times(z, factor.T), step * (-1) ** (index // 2)
        gradient = elbo.target(point)[1]
        A = np.zeros((len(z), len(z)))
        for row, axis in enumerate(axes):
            for h in (forward, -forward):
                value, moved = elbo.target(point + h * axis)
                if value > -np.inf:
                    A[row] = (gradient - moved) / h
                    if abs(A[row] @ axis) < _SPIKE:
                        break
        A = times(A, factor)
        yield (A + A.T) / 2
