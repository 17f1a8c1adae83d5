"""Principal variances and axes, by whichever solver suits the table."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import eigvalsh, qr
from scipy.sparse import issparse

from lowfold.decomposition.centred import SMALL_SIDE, Centred
from lowfold.decomposition.eigensolvers import (
    RELIABLE,
    Eigenpairs,
    block_eigenpairs,
    direct_eigenpairs,
    lanczos_eigenpairs,
    lapack_threads,
    refined_eigenpairs,
)
from lowfold.decomposition.partitioned import CentredParts, Summed
from lowfold.numerics.coordinates import MAX_SHORTER_SIDE, Scaling
from lowfold.numerics.moments import Moments
from lowfold.numerics.parallel import threads
from lowfold.numerics.sampling import generator

# Entries in the axes of a sparse table, which are dense: 4 GB.
_MAX_AXIS_ENTRIES = 500_000_000
# Sums of squares within this factor of one neither overflow nor underflow in single precision.
_SINGLE_RANGE = 1e15


@dataclass(frozen=True)
class Spectrum:
    """The eigenproblem of a covariance or correlation matrix, given by rows, moments or both.

    `X` may be None, or a `Summed` table, if `total` holds the whole scatter matrix.
    """

    X: Any
    total: Moments
    columns: Scaling
    dtype: np.dtype
    random_state: Any

    @cached_property
    def rng(self) -> np.random.Generator:
        """Made on demand, since seeding takes a quarter of the time of a small fit."""
        return generator(self.random_state)

    @property
    def max_rank(self) -> int:
        return min(int(self.total.weight) - 1, int(np.count_nonzero(self.columns.deviations)))

    @property
    def total_variance(self) -> float:
        return float(np.sum(self.columns.scaled_deviations**2))

    @cached_property
    def table(self) -> Any:
        """The centred rows, which may be a copy and so are made only on demand."""
        if isinstance(self.X, Summed):
            return CentredParts(self.X, self.columns.factors)
        return Centred.of(self.X, self.columns)

    @property
    def _scatter(self) -> np.ndarray:
        return self.columns.products(self.total.scatter)

    def counts_to_try(self) -> list[int]:
        """How many variances to look at in turn, when the number wanted depends on them."""
        if self.X is None:
            return [self.max_rank]
        counts = (16 * 3**power for power in range(6))
        few = [k for k in counts if k < self.max_rank and _needs_lanczos(self.X, k)]
        return [*few, self.max_rank]

    def variances(self, count: int) -> np.ndarray:
        """The leading variances, accurate enough to choose among them."""
        if self.total.scatter.ndim == 2:
            return leading_values(self._scatter, count) / (self.total.weight - 1)
        return table_variances(self.table, count, self.rng)

    def count_explaining(self, fraction: float) -> int:
        """The fewest components whose variances reach this fraction of the total."""
        target = fraction * self.total_variance * (1 - 1e-12)
        for count in self.counts_to_try():
            if (reached := np.cumsum(self.variances(count)) >= target).any():
                return int(reached.argmax()) + 1
        return self.max_rank

    def solve(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The leading variances, and orthonormal axes in the scaled columns, one in each row."""
        if self.total.scatter.ndim == 2:
            within = None if self.X is None else lambda V: self.table.gram_within(V)
            values, axes = direct_eigenpairs(self._scatter, count, within)
        else:
            values, axes = self._solve_table(count)
        vars(self).pop("table", None)  # its memory is better spent on the axes
        values[self.max_rank :] = 0
        # Rounding must not give a constant column a say in the scores of new rows.
        axes[np.ix_(self.columns.deviations == 0, values > 0)] = 0
        return values / (self.total.weight - 1), axes.T

    def rank(self, variances: np.ndarray, axes: np.ndarray) -> int:
        """How many of these components come before those that hold only rounding error."""
        rounding = self.columns.rounding_variances(axes, self.dtype)
        return int(np.flatnonzero(variances > rounding).max(initial=0)) + 1

    def _solve_table(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        p = self.X.shape[1]
        if issparse(self.X) and count * p > _MAX_AXIS_ENTRIES:
            raise ValueError(
                f"{count:,} components of {p:,} columns would take {count * p * 8e-9:.0f} GB. "
                f"Set n_components to at most {_MAX_AXIS_ENTRIES // p:,}."
            )
        if not _needs_lanczos(self.X, count):
            require_small(self.X)
        table = self.table
        values, vectors = self._gram_eigenpairs(table, count)
        if not table.is_wide:
            return values, vectors
        axes = table.times(vectors)
        if values[-1] > RELIABLE * values[0]:
            axes /= np.sqrt(values)
            return values, axes
        # The product magnifies what the small vectors hold of the large ones, which this removes.
        return values, qr(axes, mode="economic", overwrite_a=True, check_finite=False)[0]

    def _gram_eigenpairs(self, table: Centred, count: int) -> Eigenpairs:
        """Try the solvers that may suit the table, from the cheapest up."""
        size, length = sorted(self.X.shape)
        is_dense = not issparse(self.X) and not table.has_gram
        if is_dense and (pairs := block_eigenpairs(table.gram_times, size, count, self.rng)):
            return pairs
        if _needs_lanczos(self.X, count):
            with threads() if issparse(self.X) else nullcontext():
                return lanczos_eigenpairs(table.gram_times, size, count, self.rng)
        # Single precision must save more than the further products and eigenvectors cost.
        pays = size >= 250 + 10 * count and length >= 15 * size and isinstance(self.X, np.ndarray)
        pays = pays and is_dense and 1 / _SINGLE_RANGE < self.total_variance < _SINGLE_RANGE
        if pays and (pairs := refined_eigenpairs(table.rough_gram(), table.gram_times, count)):
            return pairs
        pairs = block_eigenpairs(table.gram.dot, size, count, self.rng, is_formed=True)
        return pairs or direct_eigenpairs(table.gram, count, table.gram_within)


def table_variances(table: Centred, count: int, rng: np.random.Generator) -> np.ndarray:
    """The leading variances of centred rows, accurate enough to choose among them."""
    n, p = table.body.shape
    if _needs_lanczos(table.body, count):
        return lanczos_eigenpairs(table.gram_times, min(n, p), count, rng)[0] / (n - 1)
    require_small(table.body)
    return leading_values(table.gram, count) / (n - 1)


def leading_values(gram: np.ndarray, count: int) -> np.ndarray:
    """The `count` largest eigenvalues of a positive semi-definite matrix."""
    with lapack_threads(len(gram)):
        return np.maximum(eigvalsh(gram, check_finite=False)[::-1][:count], 0)


def _needs_lanczos(X: Any, count: int) -> bool:
    """Whether the Gram matrix is too large to form, and few enough axes are wanted to avoid it."""
    side = min(X.shape)
    return side > (SMALL_SIDE if issparse(X) else MAX_SHORTER_SIDE) and 10 * count <= side


def require_small(X: Any) -> None:
    """Refuse a table that is too large for all its components to be found."""
    n, p = X.shape
    if min(n, p) > MAX_SHORTER_SIDE:
        raise ValueError(
            f"X is {n:,} × {p:,}. With both sides above {MAX_SHORTER_SIDE:,}, only the leading "
            f"components can be found. Set n_components to a count of at most {min(n, p) // 10:,}, "
            "such as 50."
        )
