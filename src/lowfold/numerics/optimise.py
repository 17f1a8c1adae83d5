"""Anderson acceleration and the L-BFGS recursion.

Each extrapolates from an iteration's recent steps. The caller owns the memory of those steps, the
line search and the safeguards, since those depend on its problem.
"""

from collections.abc import Callable, Sequence

import numpy as np

# For each recent step, oldest first, the change in the position and the change in the gradient.
SecantPairs = Sequence[tuple[np.ndarray, np.ndarray]]


def anderson_weights(residuals: np.ndarray, *, rcond: float | None = None) -> np.ndarray:
    """Anderson's mixing weights: those that sum to 1 and minimise the norm of Σ wᵢ rᵢ.

    `residuals` has a row rᵢ for each recent iterate, the latest last. The least squares are solved
    by their normal equations, less the singular values below `rcond` times the largest.
    """
    changes = residuals[-1] - residuals[:-1]
    weights = np.linalg.lstsq(changes @ changes.T, changes @ residuals[-1], rcond=rcond)[0]
    return np.append(weights, 1 - weights.sum())


def lbfgs_direction(
    gradient: np.ndarray, secants: SecantPairs, precondition: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """The L-BFGS inverse Hessian times `gradient`, by the two-loop recursion.

    `precondition` applies the initial inverse Hessian. Pairs without positive curvature are
    skipped. To maximise, give each pair the fall in the gradient: the result then points uphill.
    """
    direction, used = gradient, []
    for move, change in reversed(secants):
        if (curvature := np.vdot(move, change)) > 0:
            weight = np.vdot(move, direction) / curvature
            direction = direction - weight * change
            used.append((move, change, curvature, weight))
    direction = precondition(direction)
    for move, change, curvature, weight in reversed(used):
        direction = direction + (weight - np.vdot(change, direction) / curvature) * move
    return direction
