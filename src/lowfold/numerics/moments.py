"""Means and centred sums of products, in float64, that merge across chunks."""

from dataclasses import dataclass
from functools import reduce
from math import prod
from operator import add

import numpy as np
from scipy.sparse import csc_array

from lowfold.arrays import namespace, to_host
from lowfold.numerics import Array
from lowfold.numerics.parallel import row_chunks, thread_map
from lowfold.state import saved


@saved("moments")
@dataclass(frozen=True)
class Moments:
    """The total weight of some rows, their mean, and their scatter Σ wᵢ (xᵢ − mean)(xᵢ − mean)ᵀ.

    A one-dimensional scatter holds the diagonal alone. ``a + b`` gives the moments of the union
    of two sets of rows. Nothing is squared before it is centred, so a large offset costs no digits.
    """

    weight: float
    mean: Array
    scatter: Array

    @classmethod
    def of(cls, X: Array, weights: Array | None = None, *, diagonal: bool = False) -> "Moments":
        """The moments of one chunk of rows, which is copied."""
        xp = namespace(X)
        weight = float(X.shape[0] if weights is None else xp.sum(weights))
        if weight == 0:
            mean = xp.sum(X[:0, :], axis=0, dtype=xp.float64)
            return cls(0.0, mean, mean if diagonal else mean[:, None] * mean)
        first = xp.astype(X[0, :], xp.float64)  # subtracting it also promotes the chunk
        if weights is None and X.shape[0] >= (16 if diagonal else 1024):
            # Every 16th row gives a centre within four deviations of the mean, whatever the
            # order. The rest can come off after squaring, which saves a pass over the chunk.
            centre = first + xp.mean(X[::16, :] - first, axis=0)
            centred = X - centre
            offset = xp.ones_like(centred[:, 0]) @ centred / weight
            if diagonal:
                return cls(weight, centre + offset, _column_squares(centred) - weight * offset**2)
            scatter = centred.T @ centred
            scatter -= weight * (offset[:, None] * offset)
            return cls(weight, centre + offset, scatter)
        # Measuring from the first row makes the scatter of a constant column exactly zero.
        centred = X - first
        offset = (xp.sum(centred, axis=0) if weights is None else weights @ centred) / weight
        centred -= offset
        if weights is not None:
            centred *= xp.sqrt(weights)[:, None]
        scatter = _column_squares(centred) if diagonal else centred.T @ centred
        return cls(weight, first + offset, scatter)

    def __add__(self, other: "Moments") -> "Moments":
        if self.weight == 0 or other.weight == 0:
            return self if other.weight == 0 else other
        weight = self.weight + other.weight
        gap = other.mean - self.mean
        between = gap * gap if self.scatter.ndim == 1 else gap[:, None] * gap
        return Moments(
            weight,
            self.mean + gap * (other.weight / weight),
            self.scatter + other.scatter + between * (self.weight * other.weight / weight),
        )

    def on_host(self) -> "Moments":
        """The same moments as NumPy arrays."""
        return Moments(self.weight, to_host(self.mean), to_host(self.scatter))

    def covariance(self, ddof: int = 0) -> Array:
        """The scatter divided by ``weight - ddof``."""
        return self.scatter / (self.weight - ddof)


def _column_squares(X: Array) -> Array:
    if isinstance(X, np.ndarray):  # einsum needs no temporary, but is not in the array API
        return np.einsum("ij,ij->j", X, X)
    return namespace(X).sum(X * X, axis=0)


def moments(X: Array, weights: Array | None = None, *, diagonal: bool = False) -> Moments:
    """The moments of the rows of `X`, taken in chunks so that `X` is never copied whole."""
    errors = np.geterr()  # worker threads do not inherit the caller's

    def of_chunk(rows: slice) -> Moments:
        with np.errstate(**errors):
            part = None if weights is None else weights[rows]
            return Moments.of(X[rows, :], part, diagonal=diagonal)

    # Merging costs as much as a few dozen rows, so chunks must be much longer than that.
    chunks = row_chunks(X.shape[0], X.shape[1], min_rows=32 if diagonal else 2048, like=X)
    return reduce(add, thread_map(of_chunk, chunks))


def group_sums(values: np.ndarray, codes: np.ndarray, n_groups: int) -> np.ndarray:
    """The sum of each group's rows, in float64. The `codes` run from 0 to `n_groups` − 1."""
    n, shape = len(codes), values.shape[1:]
    membership = csc_array((np.ones(n), codes, np.arange(n + 1)), shape=(n_groups, n))
    membership.check_format()  # the product does not check its indices
    return (membership @ values.reshape(n, prod(shape))).reshape(n_groups, *shape)
