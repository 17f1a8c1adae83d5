"""Local linear weights, in blocks of queries and chunks of rows so that memory stays bounded."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from lowfold.messages import FROM_ZERO
from lowfold.numerics.linalg import all_definite
from lowfold.numerics.parallel import CHUNK_ENTRIES, row_chunks, thread_map
from lowfold.state import saved

KERNEL_NAMES = ("gaussian", "epanechnikov")

_BLOCK = 32
# A Gaussian window with no row within 8 bandwidths counts as empty. Rows beyond 12 then weigh less
# than e⁻⁴⁰ of the nearest, and are skipped.
_GAUSSIAN_REACH, _GAUSSIAN_FLOOR = 12, np.exp(-32)
_MAX_DOUBLINGS = 40
# A smaller eigenvalue of a window's scaled covariance counts as 0.
_RESOLVED = 1e-9

# Called with the queries' numbers, a chunk of the rows, and the weights between the two.
Consumer = Callable[[np.ndarray, slice, np.ndarray], None]


class EmptyWindowError(ValueError):
    """A compact kernel's window holds no row."""

    def __init__(self, query: int) -> None:
        super().__init__(query)
        self.query = query

    def __str__(self) -> str:
        return (
            f"No training row lies within the bandwidth of query {self.query}"
            + FROM_ZERO
            + ". Widen the bandwidth, or use kernel='gaussian'."
        )


@saved("local_linear")
@dataclass(frozen=True)
class LocalLinear:
    """Training rows, and the weights with which a local linear fit averages them.

    The kernel acts on the first ``len(bandwidths)`` columns of `X`, and the fit is linear in all of
    them. The rows are sorted by the first column. A period of infinity means none.

    A window widens where it cannot determine the fit. It also widens where the fit's variance
    would exceed `max_variance` times one row's, as in gaps, at outliers and beyond the data. Given
    several such limits, the window hands an equal share of the fit to a wider one at each.
    A query outside the `limits`, a row of lows and a row of highs, is answered at the limit.
    """

    X: np.ndarray
    sample_weight: np.ndarray
    kernel: str
    bandwidths: np.ndarray
    periods: np.ndarray
    max_variance: float | np.ndarray = np.inf
    limits: np.ndarray | None = None

    def average(
        self, queries: np.ndarray, table: np.ndarray, groups: tuple | None = None
    ) -> np.ndarray:
        """The fit of the rows of `table` at each query.

        Given `groups` for the queries and for the rows, each query leaves out its own group.
        """
        averages = np.zeros((len(queries), table.shape[1]))

        def add(numbers: np.ndarray, rows: slice, weights: np.ndarray) -> None:
            averages[numbers] += weights @ table[rows]

        self._each_block(queries, groups, add)
        return averages

    def weights(self, queries: np.ndarray) -> np.ndarray:
        """The whole matrix of weights, with a row for each query."""
        matrix = np.zeros((len(queries), len(self.X)))

        def fill(numbers: np.ndarray, rows: slice, weights: np.ndarray) -> None:
            matrix[numbers, rows] += weights

        self._each_block(queries, None, fill)
        return matrix

    def kernel_and_offsets(
        self, queries: np.ndarray, rows: slice, groups: tuple | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Kernel weights (queries × rows), and offsets (queries × columns × rows)."""
        offsets = np.ascontiguousarray(self.X[rows].T) - queries[:, :, None]
        kernel = np.tile(self.sample_weight[rows], (len(queries), 1))
        for column, bandwidth in enumerate(self.bandwidths):
            offset, period = offsets[:, column], self.periods[column]
            if np.isfinite(period):
                offset -= period * np.round(offset / period)
            factor = offset * offset
            if self.kernel == "gaussian":
                factor *= -0.5 / bandwidth**2
                # Subnormal numbers are slow, and a weight this small is as good as zero.
                kernel *= np.exp(
                    np.maximum(factor, -300 / len(self.bandwidths) - 75, out=factor), out=factor
                )
            else:
                kernel *= np.maximum(1 - factor / bandwidth**2, 0)
        if groups is not None:
            kernel[groups[0][:, None] == groups[1][rows]] = 0
        return kernel, offsets

    def _each_block(self, queries: np.ndarray, groups: tuple | None, consume: Consumer) -> None:
        """Pass on every query's weights, doubling the bandwidth wherever they are not trusted.

        A window that is trusted in part gives that share of the weights, and leaves the rest to
        the wider ones, so that predictions stay continuous.
        """
        if self.limits is not None:
            queries = queries.clip(*self.limits)

        def of_block(numbers: np.ndarray) -> None:
            fit, remaining = self, np.ones(len(numbers))
            for doublings in range(_MAX_DOUBLINGS + 1):
                own = None if groups is None else (groups[0][numbers], groups[1])
                window = _Window(fit, queries[numbers], own)
                if doublings == 0 and window.is_empty.any():
                    self._refuse_empty(queries, numbers[window.is_empty])
                shares = remaining * (window.trust if doublings < _MAX_DOUBLINGS else 1)
                for rows in window.chunks if shares.any() else ():
                    consume(numbers, rows, window.weights(rows, shares))
                left = remaining > shares
                if not left.any():
                    return
                numbers, remaining = numbers[left], (remaining - shares)[left]
                fit = replace(fit, bandwidths=2 * fit.bandwidths)

        order = np.argsort(queries[:, 0], kind="stable")
        # Small blocks have narrow windows, but with few rows the cost is in the number of calls.
        n, p = self.X.shape
        size = max(4, _BLOCK * 4 // max(4, p), CHUNK_ENTRIES // (n * (p + 1)))
        for _ in thread_map(of_block, np.array_split(order, -(-len(order) // size))):
            pass

    def _refuse_empty(self, queries: np.ndarray, numbers: np.ndarray) -> None:
        """An empty compact window is an error, unless windows adapt and it lies amid the data."""
        if np.isfinite(self.max_variance).all():
            smooth, X = queries[numbers, : len(self.bandwidths)], self.X[:, : len(self.bandwidths)]
            beyond = np.maximum(X.min(axis=0) - smooth, smooth - X.max(axis=0))
            numbers = numbers[np.any((beyond >= self.bandwidths) & np.isinf(self.periods), axis=1)]
        if self.kernel != "gaussian" and numbers.size:
            raise EmptyWindowError(int(numbers.min()))


class _Window:
    """The local fits of a block of nearby queries.

    With kernel weights k, offsets δ = x − query, and their weighted mean μ and covariance C, a
    row's weight is k (1 − μᵀC⁺(δ − μ)) / Σk. It is determined if μ lies in the range of C.
    The weight that a row at the query itself would get bounds the fit's variance, in units of one
    row's.
    """

    def __init__(self, fit: LocalLinear, queries: np.ndarray, groups: tuple | None) -> None:
        n, p = fit.X.shape
        start, stop = 0, n
        if len(fit.bandwidths) and np.isinf(fit.periods[0]):
            reach = fit.bandwidths[0] * (_GAUSSIAN_REACH if fit.kernel == "gaussian" else 1)
            ends = queries[:, 0].min() - reach, queries[:, 0].max() + reach
            start, stop = np.searchsorted(fit.X[:, 0], ends)
        chunks = row_chunks(max(stop - start, 1), len(queries) * (p + 1), min_rows=256)
        self.chunks = [slice(start + rows.start, min(start + rows.stop, n)) for rows in chunks]

        @lru_cache(8)
        def terms(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
            return fit.kernel_and_offsets(queries, slice(start, stop), groups)

        self._terms = terms
        mass, first, second = np.zeros(len(queries)), np.zeros(queries.shape), 0.0
        for rows in self.chunks:
            kernel, offsets = terms(rows.start, rows.stop)
            mass += kernel.sum(axis=1)
            first += (offsets @ kernel[:, :, None])[:, :, 0]
            second = second + (offsets * kernel[:, None, :]) @ offsets.mT

        self.is_empty = mass <= (_GAUSSIAN_FLOOR if fit.kernel == "gaussian" else 0)
        mass = np.where(self.is_empty, 1, mass)
        slopes, in_range = _solve_centred(first / mass[:, None], second / mass[:, None, None])
        self._intercept = (1 + np.vecdot(slopes, first) / mass) / mass
        self._slopes = slopes / mass[:, None]
        variance_share = np.clip(2 - self._intercept[:, None] / fit.max_variance, 0, 1).mean(axis=1)
        self.trust = variance_share * (in_range & ~self.is_empty)
        # With nearly all of the weight inside the window, a wider one would tell no more.
        others = n if groups is None else n - np.bincount(groups[1], fit.sample_weight)[groups[0]]
        self.trust[(mass > 0.99 * others) & ~self.is_empty] = 1

    def weights(self, rows: slice, shares: np.ndarray) -> np.ndarray:
        """The weights of a chunk of rows, multiplied by each query's share."""
        kernel, offsets = self._terms(rows.start, rows.stop)
        weights = np.einsum("qp,qpr->qr", -shares[:, None] * self._slopes, offsets)
        weights += (shares * self._intercept)[:, None]
        weights *= kernel
        return weights


def _solve_centred(mean: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """C⁺μ from the first and second moments of each query, and whether μ lies in C's range."""
    scale = np.sqrt(np.diagonal(second, axis1=1, axis2=2))
    scale = np.where(scale > 0, scale, 1)
    mean = mean / scale
    covariance = second / (scale[:, :, None] * scale[:, None]) - mean[:, :, None] * mean[:, None]
    if all_definite(covariance - _RESOLVED * np.eye(mean.shape[1])):
        slopes = np.linalg.solve(covariance, mean[:, :, None])[:, :, 0]
        return slopes / scale, np.ones(len(mean), bool)
    values, vectors = np.linalg.eigh(covariance)
    along, resolved = np.einsum("qpk,qp->qk", vectors, mean), values > _RESOLVED
    slopes = np.einsum("qpk,qk->qp", vectors, along / np.where(resolved, values, np.inf))
    return slopes / scale, np.all(resolved | (np.abs(along) < 1e-5), axis=1)
