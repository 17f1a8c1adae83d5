"""Tests of normality and of linearity, for the directions outside a subspace.

The joint likelihood rewards a subspace for any non-Gaussian direction that it takes in, whether or
not y depends on it. Along the directions that fail, a chain follows the conditional likelihood.
"""

import numpy as np
from scipy.stats import normaltest

from lowfold.numerics.linalg import leading_eigenpairs

_LEVEL = 0.01
_MIN_ROWS = 20


def directions_to_guard(
    z: np.ndarray, frame: np.ndarray, columns: np.ndarray, attractors: np.ndarray
) -> np.ndarray:
    """Orthonormal rows that span what is suspect outside the `frame`.

    `columns` holds the directions of the original columns, and `attractors` those to which
    unguarded chains were drawn, both in rows.
    """
    (n, q), d = z.shape, len(frame)
    if d == q or n < _MIN_ROWS:
        return np.empty((0, q))
    outside = np.linalg.svd(frame)[2][d:]
    rest = z @ outside.T
    # A direction that was searched for has had q chances, not one, to look unusual.
    suspects = [
        _non_gaussian(rest, columns @ outside.T, 2 * np.log(len(columns) / _LEVEL)),
        _non_gaussian(rest, attractors @ outside.T, 2 * (q - d) + 25),
        _nonlinear(rest, z @ frame.T),
    ]
    stacked = np.vstack(suspects)
    strengths, axes = np.linalg.eigh(stacked.T @ stacked)
    found = axes[:, strengths > 0.1].T
    return np.eye(q) if 2 * len(found) > q - d else found @ outside


def _non_gaussian(rest: np.ndarray, directions: np.ndarray, threshold: float) -> np.ndarray:
    """The `directions` in which D'Agostino's K², of skewness and kurtosis, passes `threshold`."""
    lengths = np.linalg.norm(directions, axis=1)
    units = directions[lengths > 1e-6] / lengths[lengths > 1e-6, None]
    return units[normaltest(rest @ units.T).statistic > threshold] if len(units) else units


def _nonlinear(rest: np.ndarray, u: np.ndarray) -> np.ndarray:
    """The directions whose mean given `u` is not linear, by Roy's largest root."""
    (n, d), clipped = u.shape, np.clip(u, -3, 3)
    first, second = np.triu_indices(min(d, 4), 1)
    curves = [clipped**2, clipped[:, first] * clipped[:, second], np.tanh(2 * u), np.sin(3 * u)]
    basis = np.linalg.qr(np.hstack([np.ones((n, 1)), u, *curves]))[0][:, d + 1 :]
    overlap = basis.T @ rest
    strengths, axes = leading_eigenpairs(overlap.T @ overlap)
    # The largest singular value of a Gaussian matrix is rarely far above this sum of roots.
    return axes[:, strengths > (np.sqrt(overlap.shape).sum() + 1) ** 2].T
