"""The weighted sums over pairs of rows that make up the gradient-learning loss.

At centre j, a gradient g costs Σᵢ wᵢⱼ |(yᵢ − bⱼ) − g·(xᵢ − aⱼ)|² = gᵀBⱼg − 2gᵀRⱼ + constant, where
(aⱼ, bⱼ) is the anchor of the Taylor expansion, Bⱼ = Σᵢ wᵢⱼ (xᵢ − aⱼ)(xᵢ − aⱼ)ᵀ and
Rⱼ = Σᵢ wᵢⱼ (xᵢ − aⱼ)(yᵢ − bⱼ). Gradients have the shape (n_centres, n_outputs, n_features).
"""

from typing import Protocol

from array_api_compat import array_namespace

from lowfold.numerics import Array
from lowfold.numerics.neighbours import squared_distances
from lowfold.numerics.parallel import row_chunks, thread_map


class LocalSums(Protocol):
    right_side: Array  # every Rⱼ
    traces: Array  # every tr Bⱼ
    total: Array  # Σⱼ Bⱼ

    def apply(self, gradients: Array) -> Array:
        """Every Bⱼgⱼ."""


class AllPairs:
    """Sums over all rows at every centre, by matrix products that never form a Bⱼ.

    The centres are the first rows, each is its own anchor, and `weights` is n_centres × n_rows.
    """

    def __init__(self, X: Array, Y: Array, weights: Array) -> None:
        xp = array_namespace(X)
        n_centres = weights.shape[0]
        self._X, self._centres, self._weights = X, X[:n_centres, :], weights
        self._chunks = row_chunks(n_centres, X.shape[0] * Y.shape[1], min_rows=16)

        def rises(rows: slice) -> Array:
            return self._collect(Y.T - Y[rows, :][:, :, None], rows)

        self.right_side = xp.concat(list(thread_map(rises, self._chunks)))
        self.traces = xp.sum(weights * squared_distances(self._centres, X), axis=1)
        across = self._centres.T @ (weights @ X)
        self.total = (
            (X.T * xp.sum(weights, axis=0)) @ X
            + (self._centres.T * xp.sum(weights, axis=1)) @ self._centres
            - (across + across.T)
        )

    def apply(self, gradients: Array) -> Array:
        xp = array_namespace(gradients)

        def at(rows: slice) -> Array:
            chunk = gradients[rows, ...]
            rises = _flat_product(chunk, self._X.T)
            rises -= chunk @ self._centres[rows, :][:, :, None]
            return self._collect(rises, rows)

        return xp.concat(list(thread_map(at, self._chunks)))

    def _collect(self, rises: Array, rows: slice) -> Array:
        """Σᵢ wᵢⱼ riseᵢⱼ (xᵢ − xⱼ) at a chunk of centres; `rises` is overwritten."""
        rises *= self._weights[rows, :][:, None, :]
        mass = array_namespace(rises).sum(rises, axis=2, keepdims=True)
        return _flat_product(rises, self._X) - mass * self._centres[rows, :][:, None, :]


class Neighbourhoods:
    """Sums over a few neighbours of each centre.

    `members` and `weights` are n_centres × k. The anchor is each centre's first member or, if
    `centred`, the weighted mean of its members, which keeps the centre's own noise out of its
    gradient.
    """

    def __init__(
        self, X: Array, Y: Array, members: Array, weights: Array, *, centred: bool
    ) -> None:
        xp = array_namespace(X)
        shares = (weights / xp.sum(weights, axis=1, keepdims=True))[:, None, :] if centred else None

        def offsets(table: Array) -> Array:
            near = xp.take(table, xp.reshape(members, (-1,)), axis=0)
            near = xp.reshape(near, (*members.shape, -1))
            near = near - (near[:, :1, :] if shares is None else shares @ near)
            near *= xp.sqrt(weights)[:, :, None]
            return near

        self._steps = offsets(X)
        self.right_side = offsets(Y).mT @ self._steps
        by_centre = xp.reshape(self._steps, (members.shape[0], -1))
        self.traces = xp.vecdot(by_centre, by_centre)
        by_pair = xp.reshape(self._steps, (-1, X.shape[1]))
        self.total = by_pair.T @ by_pair

    def apply(self, gradients: Array) -> Array:
        return (gradients @ self._steps.mT) @ self._steps


def _flat_product(stack: Array, matrix: Array) -> Array:
    """``stack @ matrix`` as one large product instead of many small ones."""
    xp = array_namespace(stack)
    product = xp.reshape(stack, (-1, stack.shape[-1])) @ matrix
    return xp.reshape(product, (*stack.shape[:-1], -1))
