"""The elastic net on a covariance matrix, solved exactly by an active-set method."""

import numpy as np

from lowfold.decomposition.sparse.covariance_operator import Covariance
from lowfold.numerics.iteration import iterate

# A round usually doubles the support or settles it, so this is only a backstop.
_MAX_ROUNDS = 1000


def soft_threshold(values: np.ndarray, level: np.ndarray | float) -> np.ndarray:
    """Move each value towards zero by `level`, and stop there."""
    return values - np.clip(values, -level, level)


def elastic_net(
    S: Covariance, target: np.ndarray, l1: float, ridge: float, start: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the b that minimises bᵀ(S + ridge · I)b − 2 targetᵀb + l1 · |b|₁, and S b.

    For given signs the minimum is one linear solve. A start with the right signs costs just that
    and one product with S, however correlated the columns are.
    """
    slack = 1e-13 * np.abs(target).max()

    def admit(state: tuple) -> tuple[tuple, float]:
        previous, signs, _ = state
        b = _settle(S, target - l1 / 2 * signs, ridge, previous, signs)
        image = S.times(b[None])[0]
        # If every entering column was dropped again, their violations were only rounding.
        stalled = signs[previous == 0].any() and np.array_equal(b, previous)
        pull = np.where(b == 0, target - image, 0)
        entering = np.flatnonzero(np.abs(pull) > l1 / 2 + slack)
        strongest = entering[np.argsort(-np.abs(pull[entering]))[: 4 + np.count_nonzero(b)]]
        signs = np.sign(b)
        signs[strongest] = np.sign(pull[strongest])
        return (b, signs, image), 0 if stalled else len(entering)

    run = iterate(admit, (start, np.sign(start), start), tol=0, max_iter=_MAX_ROUNDS)
    return run.state[0], run.state[2]


def _settle(
    S: Covariance, right_side: np.ndarray, ridge: float, b: np.ndarray, signs: np.ndarray
) -> np.ndarray:
    """Descend from `b` to the minimum on a subset of these signs, dropping those that flip."""
    support = np.flatnonzero(signs)
    values = b[support]
    while len(support):
        goal = S.solve(support, ridge, right_side[support])
        flipped = goal * signs[support] <= 0
        if not flipped.any():
            values = goal
            break
        # Walk towards the goal until the first entry reaches zero.
        reach = np.full(len(goal), np.inf)
        reach[flipped] = values[flipped] / np.where(goal == values, 1, values - goal)[flipped]
        kept = reach > reach.min()
        support, values = support[kept], (values + reach.min() * (goal - values))[kept]
    settled = np.zeros_like(b)
    settled[support] = values
    return settled
