"""Linear response: how the fitted mean moves when the density is tilted by exp(tᵀx).

That derivative is the block for the mean in the inverse of the bound's negative Hessian. All the
work is done in coordinates where q is N(0, I), in which A is the negative Hessian of log p.
"""

from collections.abc import Iterator

import numpy as np

from lowfold.numerics.linalg import conjugate_gradients, inverse_cholesky
from lowfold.variational.black_box.bound import Bound, times

_CALLS = 30_000
_FEWEST_PAIRS = 16


def response_factor(bound: Bound, mean: np.ndarray, factor: np.ndarray) -> np.ndarray | None:
    """A square root of the linear-response covariance, or None if q is not at a maximum."""
    try:
        precision = (_full_precision if bound.full else _diagonal_precision)(bound, mean, factor)
        root = times(inverse_cholesky((precision + precision.T) / 2), factor.T).T
    except np.linalg.LinAlgError:
        return None
    return root if np.isfinite(root).all() else None


def _diagonal_precision(bound: Bound, mean: np.ndarray, factor: np.ndarray) -> np.ndarray:
    d = len(mean)
    draws = bound.draws[: 2 * max(_FEWEST_PAIRS, _CALLS // (2 * d))]
    means, mixed, spreads = np.zeros((3, d, d))
    # The step is short because strong correlations, which q ignores, magnify its error.
    for z, A in zip(draws, _curvatures(bound, mean, factor, draws, 1e-4), strict=True):
        means += A
        mixed += z[:, None] * A
        spreads += np.outer(z, z) * A
    coupling = inverse_cholesky(spreads / len(draws) + np.eye(d)) @ mixed / len(draws)
    return means / len(draws) - coupling.T @ coupling


def _full_precision(bound: Bound, mean: np.ndarray, factor: np.ndarray) -> np.ndarray:
    Z, (n, d) = bound.draws, bound.draws.shape
    # The step is long enough to straddle kinks, such as a Laplace prior's.
    A = np.array(list(_curvatures(bound, mean, factor, Z, 0.05)))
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
    bound: Bound, mean: np.ndarray, factor: np.ndarray, draws: np.ndarray, step: float
) -> Iterator[np.ndarray]:
    """A at each draw, from differences taken towards the centre, away from any wall."""
    axes = factor.T if bound.full else np.diag(factor)
    for z in draws:
        point, steps = mean + times(z, factor.T), -np.copysign(step, z)
        gradient = bound.target(point)[1]
        A = np.zeros((len(z), len(z)))
        for row, axis in enumerate(axes):
            value, moved = bound.target(point + steps[row] * axis)
            if value > -np.inf:
                A[row] = (gradient - moved) / steps[row]
        A = times(A, factor)
        yield (A + A.T) / 2
