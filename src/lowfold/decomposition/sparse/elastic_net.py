"""The Zou–Hastie–Tibshirani criterion: elastic nets in turn with a Procrustes rotation."""

import numpy as np

from lowfold.decomposition.sparse.acceleration import Sweep, descend
from lowfold.decomposition.sparse.covariance_operator import Covariance
from lowfold.numerics.iteration import Run, iterate

# A round usually doubles the support or settles it, so this is only a backstop.
_MAX_ROUNDS = 1000


def alternate(
    S: Covariance,
    l1: np.ndarray,
    ridge: float,
    axes: np.ndarray,
    loadings: np.ndarray,
    *,
    tol: float,
    max_iter: int,
) -> Run[Sweep]:
    """Minimise Σⱼ bⱼᵀ(S + ridge · I)bⱼ − 2 aⱼᵀS bⱼ + l1ⱼ |bⱼ|₁ over B and orthonormal A.

    The rows of A start at `axes` and end as the sweep's image. Those of B start at `loadings`,
    which affects only the cost. An infinite ridge gives the limit of ridge · B.
    """

    def sweep(point: np.ndarray, previous: np.ndarray) -> Sweep:
        A = _nearest_orthonormal(point)
        targets = S.times(A)
        if np.isinf(ridge):
            B = soft_threshold(targets, l1[:, None] / 2)
            images = S.times(B)
        else:
            problems = zip(targets, l1, previous, strict=True)
            solved = [_elastic_net(S, target, cost, ridge, b) for target, cost, b in problems]
            B, images = map(np.array, zip(*solved, strict=True))
        # At an elastic net's minimum, the quadratic term is minus half of the other two.
        loss = l1 @ np.abs(B).sum(axis=1) / 2 - np.vdot(targets, B)
        return Sweep(A, _best_axes(images, A), B, loss)

    return descend(sweep, axes, loadings, tol=tol, max_iter=max_iter)


def _best_axes(images: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """The orthonormal rows most aligned with `images`. An empty component's moves least."""
    live = images.any(axis=1)
    axes = np.empty_like(previous)
    axes[live] = _nearest_orthonormal(images[live])
    if not live.all():
        idle = previous[~live]
        axes[~live] = _nearest_orthonormal(idle - idle @ axes[live].T @ axes[live])
    return axes


def _nearest_orthonormal(rows: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(rows.T, full_matrices=False)
    return (left @ right).T


def soft_threshold(values: np.ndarray, level: np.ndarray | float) -> np.ndarray:
    """Move each value towards zero by `level`, and stop there."""
    return values - np.clip(values, -level, level)


def _elastic_net(
    S: Covariance, target: np.ndarray, l1: float, ridge: float, start: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the b that minimises bᵀ(S + ridge · I)b − 2 targetᵀb + l1 · |b|₁, and S b.

    For given signs the minimum is one linear solve. A start with the right signs costs just that
    and one product with S, however correlated the columns are.
    """
    slack = 1e-13 * np.abs(target).max()

    def admit(state: tuple) -> tuple[tuple, float]:
        previous, signs, _ = state
        b = _solve_on_signs(S, target - l1 / 2 * signs, ridge, previous, signs)
        image = S.times(b[None])[0]
        # If every entering column was dropped again, their violations were only rounding.
        stalled = signs[previous == 0].any() and np.array_equal(b, previous)
        residual = np.where(b == 0, target - image, 0)
        entering = np.flatnonzero(np.abs(residual) > l1 / 2 + slack)
        strongest = entering[np.argsort(-np.abs(residual[entering]))[: 4 + np.count_nonzero(b)]]
        signs = np.sign(b)
        signs[strongest] = np.sign(residual[strongest])
        return (b, signs, image), 0 if stalled else len(entering)

    run = iterate(admit, (start, np.sign(start), start), tol=0, max_iter=_MAX_ROUNDS)
    return run.state[0], run.state[2]


def _solve_on_signs(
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
