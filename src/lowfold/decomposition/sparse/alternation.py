"""The Zou–Hastie–Tibshirani criterion, minimised by alternating between its two halves."""

import numpy as np

from lowfold.decomposition.sparse.acceleration import Sweep, descend
from lowfold.decomposition.sparse.covariance_operator import Covariance
from lowfold.decomposition.sparse.elastic_net import elastic_net, soft_threshold
from lowfold.numerics.iteration import Run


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
            solved = [elastic_net(S, target, cost, ridge, b) for target, cost, b in problems]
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
