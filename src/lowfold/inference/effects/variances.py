"""Variance components within and between units, corrected for the leverage of the fit."""

from collections.abc import Callable

import numpy as np

from lowfold.inference.resampling import Units

# Each step removes most of the bias that is left.
_STEPS = 3
# This many rows, spread over the sizes of residual, are enough to judge their dimension.
_SAMPLE = 128


def decorrelator(
    units: Units, basis: np.ndarray, residuals: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """A map of tables that undoes the correlation which a random effect for each unit causes.

    It takes from each row a share of its unit's mean, as generalised least squares does. The two
    variances equate sums of squares of the `residuals` on the orthonormal `basis` to their
    expectations, since terms that vary between few units absorb much of the units' effects.
    """
    (n, width), sizes = basis.shape, units.sizes
    totals = units.totals(basis)
    gram, mean_gram = totals.T @ totals, totals.T @ (totals / sizes[:, None])
    expectations = [
        [n - width, n - gram.trace()],
        [units.count - mean_gram.trace(), n - 2 * gram.trace() + np.vdot(gram, mean_gram)],
    ]
    sums = units.totals(residuals)
    squares = [np.vdot(residuals, residuals), np.sum(np.vecdot(sums, sums) / sizes)]
    # The equations are singular where the basis fits every unit's mean.
    within, between = np.linalg.lstsq(expectations, squares, rcond=1e-9)[0]
    # Rows that merely repeat must leave something of their unit's mean.
    ratio = between / max(within, 1e-3 * between) if between > 0 else 0.0
    shares = ((1 - (1 + sizes * ratio) ** -0.5) / sizes)[:, None]
    return lambda table: table - (shares * units.totals(table))[units.codes]


def covariance(
    units: Units, basis: np.ndarray, residuals: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """Multiplication by an estimate of the errors' covariance, summed over the response's columns.

    Each unit's mean has a variance of its own, and so has each row's departure from that mean.
    A row of high leverage leaves much of its error in the residuals of the others. So variances are
    rescaled until the residuals on `basis` that they predict are about as large as those seen.
    """
    n, count, sizes = len(basis), units.count, units.sizes
    if count == n:
        variances = _variances(basis, residuals, np.ones(n))
        return lambda table: variances[:, None] * table
    roots = np.sqrt(sizes)[:, None]

    def split(table: np.ndarray) -> np.ndarray:
        means = units.totals(table) / roots
        return np.vstack([means, table - (means / roots)[units.codes]])

    dof = np.append(np.ones(count), 1 - 1 / sizes[units.codes])
    variances = _variances(split(basis), split(residuals), dof)

    def multiply(table: np.ndarray) -> np.ndarray:
        means, departures = np.split(variances[:, None] * split(table), [count])
        return departures + ((means - units.totals(departures) / roots) / roots)[units.codes]

    return multiply


def _variances(basis: np.ndarray, residuals: np.ndarray, dof: np.ndarray) -> np.ndarray:
    """A variance for each row, which had `dof` degrees of freedom before the fit."""
    squares, leverages = np.vecdot(residuals, residuals), np.vecdot(basis, basis)
    variances = squares / np.maximum(dof - leverages, 1e-6)
    # In d dimensions a square has relative variance 2 / d, and a step must not follow that noise.
    # But a row that holds much of the variance surely inflates the others' residuals.
    precision = 1 - 2 / _dimension(residuals, squares)
    for _ in range(_STEPS):
        exponent = max(precision, variances.max() / (variances.sum() or 1))
        fitted = np.vecdot(basis @ (basis.T @ (variances[:, None] * basis)), basis)
        expected = variances * (dof - 2 * leverages) + fitted
        is_known = expected > 1e-9 * variances.max()
        variances[is_known] *= (squares[is_known] / expected[is_known]) ** exponent
    return variances


def _dimension(residuals: np.ndarray, squares: np.ndarray) -> float:
    """How many directions the rows effectively span: one over their mean squared cosine."""
    rows = np.argsort(squares)[np.count_nonzero(squares <= 1e-12 * squares.max()) :]
    rows = rows[:: 1 + len(rows) // _SAMPLE]
    if len(rows) < 2:
        return 1.0
    directions = residuals[rows] / np.sqrt(squares[rows, None])
    cosines = (directions @ directions.T)[np.triu_indices(len(rows), 1)]
    return 1 / max(float(np.mean(cosines**2)), 1e-12)
