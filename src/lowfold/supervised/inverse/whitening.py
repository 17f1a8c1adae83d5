"""The whitening and the eigenproblem that every inverse regression shares.

In principal coordinates whitening multiplies each column by a factor, whatever the shrinkage. One
decomposition therefore serves every shrinkage, and nothing is larger than the shorter side of X.
"""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from lowfold.numerics.coordinates import PrincipalCoordinates, column_scales
from lowfold.numerics.linalg import leading_eigenpairs, partial_eigenpairs
from lowfold.numerics.moments import Moments, moments

# With this many rows for each column, the covariance needs no shrinkage.
PLENTY = 10


def range_coordinates(X: np.ndarray) -> PrincipalCoordinates:
    """Principal coordinates of the columns divided by their ranges: the metric of the shrinkage.

    Deviations would be as free of units, but they magnify a column that is nearly always zero, such
    as a rare category or a pixel at the edge, and that is the column to be trusted least.
    """
    total = moments(X, diagonal=True)
    deviations = column_scales(total, X.dtype, standardise=True)[0]
    scale = np.where(deviations > 0, X.max(axis=0).astype(np.float64) - X.min(axis=0), 1.0)
    scaled = X - total.mean
    scaled *= (deviations > 0) / scale
    found = PrincipalCoordinates.of(scaled, standardise=False)
    found = replace(found, mean=total.mean, deviations=deviations, scale=scale)
    return found.without_rounding(X.dtype)


def range_coordinates_of_moments(
    total: Moments, ranges: np.ndarray, dtype: np.dtype
) -> PrincipalCoordinates:
    """`range_coordinates`, from the whole scatter matrix of rows that were stored as `dtype`."""
    deviations = column_scales(total, dtype, standardise=True)[0]
    scale = np.where(deviations > 0, ranges, 1.0)
    factor = (deviations > 0) / scale
    scaled = Moments(total.weight, np.zeros(len(scale)), total.scatter * np.outer(factor, factor))
    found = PrincipalCoordinates.of_moments(scaled, np.dtype(np.float64), standardise=False)
    found = replace(found, mean=total.mean, deviations=deviations, scale=scale)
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
