"""The sums behind principal Hessian directions: r z zᵀ, for residuals r and coordinates z."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lowfold.numerics.moments import Moments, moments
from lowfold.preprocessing.target import Centring
from lowfold.supervised.inverse.candidates import hessian_candidate
from lowfold.supervised.inverse.sample import RowSums, Sample

# Entries in the matrices that one pass adds up: 64 MB.
_BATCH_ENTRIES = 2**23

# Adds up a function over a sample's rows.
Adder = Callable[[RowSums], tuple[Any, ...]]


@dataclass(frozen=True)
class Residuals:
    """The centred response, less the coordinates times `slopes`."""

    centring: Centring
    slopes: np.ndarray

    @property
    def n_columns(self) -> int:
        return self.slopes.shape[1]

    def __call__(self, z: np.ndarray, Y: np.ndarray) -> np.ndarray:
        return self.centring(Y) - z @ self.slopes


class Curvatures(NamedTuple):
    """The mean of r z zᵀ for each column r, their moments, and a way to sum terms like r² |z|⁴."""

    hessians: np.ndarray
    residuals: Moments
    add_up: Adder


def hessians(sample: Sample, residuals: Residuals) -> Iterator[np.ndarray]:
    """The mean of r z zᵀ for each column of the residuals, a batch at a time."""
    step = max(1, _BATCH_ENTRIES // sample.shape[1] ** 2)
    for start in range(0, residuals.n_columns, step):
        yield from curvatures(sample, residuals, slice(start, start + step)).hessians


def curvatures(
    sample: Sample, residuals: Residuals, columns: slice = slice(None), *, distinct: bool = False
) -> Curvatures:
    """For these columns of the residuals, over all the rows or over distinct ones."""
    distinct = distinct and sample.has_duplicates
    # The tests ask again for what the fit has just summed, which would cost another pass.
    key = residuals.slopes.tobytes(), columns.indices(residuals.n_columns), distinct
    last = sample.table.cached("curvatures", dict)
    if key not in last:
        last.clear()
        sizes = partial(_sizes, residuals, 1 / sample.coordinates.variances)
        sums = partial(_sums, residuals, columns)
        last[key] = _sum_and_adder(sample, sums, sizes, distinct)
    (products, total, squares), add_up = last[key]
    # What an exactly linear y leaves is rounding, whose pattern must not pass for curvature.
    is_real = total.scatter.diagonal() > 1e-20 * squares
    real = Moments(total.weight, total.mean * is_real, total.scatter * np.outer(is_real, is_real))
    return Curvatures(products * (is_real / total.weight)[:, None, None], real, add_up)


def _sum_and_adder(
    sample: Sample, function: RowSums, sizes: Callable[..., np.ndarray], distinct: bool
) -> tuple[tuple[Any, ...], Adder]:
    """The sum of `function`, and a way to take later sums whose terms grow as `sizes` do.

    For a tall table those need no new pass. They are exact over the largest rows, about as many as
    were drawn, which this pass keeps. A ratio estimator from the drawn rows gives the rest.
    """
    add_up = partial(sample.sum, distinct=distinct)
    if not sample.table.is_tall:
        return add_up(function), add_up
    z, targets = sample.drawn()
    drawn = sizes(z, targets.columns)
    # The margin keeps rounding from putting a row on both sides.
    limit = np.quantile(drawn, 1 - len(z) / sample.shape[0]) * (1 + 1e-6)
    largest, rest, *sums = add_up(partial(_with_largest, function, sizes, limit))
    is_small = drawn <= limit

    def estimate(later: RowSums) -> tuple[Any, ...]:
        exact = later(*map(np.concatenate, zip(*largest, strict=True)))
        sampled = later(z[is_small], targets.columns[is_small])
        ratio = rest / (drawn[is_small].sum() or 1)
        return tuple(a + ratio * b for a, b in zip(exact, sampled, strict=True))

    return tuple(sums), estimate


def _with_largest(
    function: RowSums, sizes: Callable[..., np.ndarray], limit: float, z: np.ndarray, Y: np.ndarray
) -> tuple[Any, ...]:
    """The rows whose size is above `limit`, the total size of the others, and the sums of all."""
    found = sizes(z, Y)
    is_large = found > limit
    return [(z[is_large], Y[is_large])], found[~is_large].sum(), *function(z, Y)


def _sums(residuals: Residuals, columns: slice, z: np.ndarray, Y: np.ndarray) -> tuple[Any, ...]:
    left = residuals(z, Y)[:, columns]
    products = np.stack([len(z) * hessian_candidate(z, r) for r in left.T])
    return products, moments(left), np.sum(residuals.centring(Y)[:, columns] ** 2, axis=0)


def _sizes(residuals: Residuals, weights: np.ndarray, z: np.ndarray, Y: np.ndarray) -> np.ndarray:
    left = residuals(z, Y)
    return np.vecdot(left, left) * (1 + z**2 @ weights) ** 2
