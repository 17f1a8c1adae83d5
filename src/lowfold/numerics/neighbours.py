"""Distances between rows, nearest neighbours, and farthest-point sampling."""

import numpy as np

from lowfold.arrays import namespace
from lowfold.numerics import Array
from lowfold.numerics.parallel import row_chunks, thread_map


def squared_distances(A: Array, B: Array, plus: float = 0.0) -> Array:
    """|aᵢ − bⱼ|² + `plus` for rows that lie near the origin, as a single matrix product.

    Rounding can leave the distance between equal rows slightly negative.
    """
    return _lift(A, plus) @ _lift_partner(B).T


def _lift(A: Array, plus: float = 0.0) -> Array:
    xp = namespace(A)
    norms = xp.vecdot(A, A)[:, None]
    return xp.concat([A, norms + plus, xp.ones_like(norms)], axis=1)


def _lift_partner(B: Array) -> Array:
    xp = namespace(B)
    norms = xp.vecdot(B, B)[:, None]
    return xp.concat([-2 * B, xp.ones_like(norms), norms], axis=1)


def nearest_rows(queries: np.ndarray, X: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The indices of each query's `k` nearest rows of `X`, and their squared distances, ascending.

    The search is exhaustive: trees do not pay beyond a few dimensions.
    """
    lifted = _lift_partner(X).T

    def search(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        distances = _lift(queries[rows]) @ lifted
        query = np.arange(len(distances))[:, None]
        nearest = np.argpartition(distances, k - 1, axis=1)[:, :k]
        nearest = nearest[query, np.argsort(distances[query, nearest], axis=1)]
        return nearest, np.maximum(distances[query, nearest], 0)

    chunks = row_chunks(len(queries), len(X), min_rows=32)
    indices, distances = zip(*thread_map(search, chunks), strict=True)
    return np.concatenate(indices), np.concatenate(distances)


def spread_rows(X: np.ndarray, count: int) -> np.ndarray:
    """Farthest-point sampling: up to `count` distinct rows, each the farthest from those before."""
    distances = squared_distances(X, X)
    negligible = 1e-12 * distances.max()
    gaps, chosen = distances[0].copy(), [0]
    while len(chosen) < count and gaps[farthest := int(gaps.argmax())] > negligible:
        chosen.append(farthest)
        np.minimum(gaps, distances[farthest], out=gaps)
    return np.array(chosen)
