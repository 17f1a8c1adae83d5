"""The whitening and the eigenproblem that every inverse regression shares.

In principal coordinates whitening multiplies each column by a factor, whatever the shrinkage. One
decomposition therefore serves every shrinkage, and nothing is larger than the shorter side of X.
"""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from lowfold.numerics.coordinates import PrincipalCoordinates, Scaling
from lowfold.numerics.linalg import leading_eigenpairs, partial_eigenpairs
from lowfold.numerics.moments import Moments, moments

# With this many rows for each column, the covariance needs no shrinkage.
PLENTY = 10


def range_coordinates(
    X: np.ndarray | Moments, ranges: np.ndarray, dtype: np.dtype
) -> PrincipalCoordinates:
    """Principal coordinates of the columns divided by their ranges: the metric of the shrinkage.

    Deviations would be as free of units, but they magnify a column that is nearly always zero, such
    as a rare category or a pixel at the edge, and that is the column to be trusted least. `X` is
    the rows, which were stored as `dtype`, or their moments.
    """
    total = X if isinstance(X, Moments) else moments(X, diagonal=True)
    columns = Scaling.of(total, dtype, standardise=True)
    columns = replace(columns, scale=np.where(columns.deviations > 0, ranges, 1.0))
    if isinstance(X, Moments):
        scaled = Moments(X.weight, np.zeros_like(X.mean), columns.products(X.scatter))
        found = PrincipalCoordinates.of_moments(scaled, np.dtype(np.float64), standardise=False)
    else:
        found = PrincipalCoordinates.of(columns.rows(X), standardise=False)
    found = replace(found, mean=columns.mean, deviations=columns.deviations, scale=columns.scale)
    return found.without_rounding(dtype)


def whitening_factors(variances: np.ndarray, shrinkage: float) -> np.ndarray:
    """The inverse root of Σ + s / (1 − s) · v I, where v is the mean of the `variances`."""
    return 1 / np.sqrt(variances + shrinkage / (1 - shrinkage) * variances.mean())


def spectrum(candidate: np.ndarray, count: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues from the largest in size down, with eigenvectors in columns.

    Asking for only the first `count` is quicker, but is for matrices with no negative eigenvalue.
    """
    if count is not None:
        return partial_eigenpairs(candidate, count)
    values, vectors = leading_eigenpairs(candidate)
    order = np.argsort(-np.abs(values), kind="stable")
    return values[order], vectors[:, order]


def unwhitened(vectors: np.ndarray, factors: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Eigenvectors as directions in principal coordinates, whose scores have unit variance."""
    directions = factors[:, None] * vectors
    return directions / np.sqrt(variances @ directions**2)


def check_shrinkage(value: Any) -> float | None:
    """The setting `shrinkage` as a number, or None for "auto"."""
    if isinstance(value, str) and value == "auto":
        return None
    if isinstance(value, bool) or not (isinstance(value, Real) and 0 <= float(value) < 1):
        raise ValueError(f"shrinkage must be 'auto', or at least 0 and below 1, but got {value!r}.")
    return float(value)
