"""The covariances of X with functions of the response, from sums that add across sets of rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from lowfold.numerics.moments import Moments
from lowfold.numerics.parallel import row_chunks, thread_map


@dataclass(frozen=True)
class CrossMoments:
    """The `mean` of X, the moments of some `functions`, and the centred `products` of the two."""

    mean: np.ndarray
    functions: Moments
    products: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, values: np.ndarray) -> "CrossMoments":
        """For one chunk of rows, and the functions' `values` at them."""
        functions, origin = Moments.of(values), X[0].astype(np.float64)
        sums = np.column_stack([np.ones(len(X)), values - functions.mean]).T @ (X - origin)
        return cls(origin + sums[0] / len(X), functions, sums[1:].T)

    def __add__(self, other: "CrossMoments") -> "CrossMoments":
        functions, gap = self.functions + other.functions, other.mean - self.mean
        share = other.functions.weight / functions.weight
        between = np.outer(gap, other.functions.mean - self.functions.mean)
        products = self.products + other.products + self.functions.weight * share * between
        return CrossMoments(self.mean + share * gap, functions, products)

    def covariance(self) -> np.ndarray:
        """A row for each column of X, and a column for each function."""
        return self.products / self.functions.weight


def cross_moments(
    functions: Callable[[np.ndarray], np.ndarray], X: np.ndarray, Y: np.ndarray
) -> CrossMoments:
    """Those of X with ``functions(Y)``, which is never held whole."""
    chunks = row_chunks(*X.shape, min_rows=2048)
    return reduce(
        add, thread_map(lambda rows: CrossMoments.of(X[rows], functions(Y[rows])), chunks)
    )
