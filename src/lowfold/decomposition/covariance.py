"""Checks on a covariance matrix, and on the mean that goes with it, given in place of data."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import eigvalsh, lapack
from sklearn.base import BaseEstimator

from lowfold.arrays import to_host
from lowfold.validation import (
    check_features,
    column_names,
    fitted_columns,
    in_fitted_order,
    require_finite,
)


def check_covariance(estimator: BaseEstimator, S: Any) -> np.ndarray:
    """Return `S` as a new, exactly symmetric float64 matrix, and record its columns.

    `S` must be symmetric and positive semi-definite to within rounding. Both are judged on the
    correlations, so that no column's units hide a fault in another.
    """
    shape = np.shape(S := to_host(S))
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(
            f"A covariance matrix is square, but S has shape {shape}. Pass rows of data to fit."
        )
    if isinstance(S, pd.DataFrame) and set(S.index) == set(S.columns) and S.index.is_unique:
        S = S.loc[S.columns]
    given = check_features(estimator, S, reset=True, finite=False)
    require_finite(given, "S", fitted_columns(estimator))
    labels = fitted_columns(estimator) or range(len(given))
    variances = given.diagonal().astype(np.float64)
    if variances.min() < 0:
        raise ValueError(
            f"S gives column {labels[variances.argmin()]!r} the negative variance "
            f"{variances.min():.3g}. Correct its diagonal."
        )
    deviations = np.sqrt(np.where(variances > 0, variances, variances.max() or 1))
    correlations = given / deviations / deviations[:, None]
    tolerance = np.sqrt(np.finfo(given.dtype).eps)
    differences = correlations - correlations.T
    if differences.max() > tolerance:
        i, j = np.unravel_index(differences.argmax(), shape)
        raise ValueError(
            f"S is not symmetric: it holds {given[i, j]:.9g} for columns {labels[i]!r} and "
            f"{labels[j]!r}, but {given[j, i]:.9g} the other way round. Use (S + S.T) / 2 if that "
            "is rounding, or pass rows of data to fit."
        )
    # A Cholesky factor proves the point at a tenth of the cost of the eigenvalues.
    if lapack.dpotrf(correlations + tolerance * np.eye(len(given)), overwrite_a=True)[1]:
        raise ValueError(
            "S is not positive semi-definite: the smallest eigenvalue of its correlations is "
            f"{eigvalsh(correlations, subset_by_index=(0, 0))[0]:.3g}. Rounded entries and "
            "pairwise deletion cause this. Compute S from complete rows, or set its negative "
            "eigenvalues to zero."
        )
    varies = ~_is_rounding(variances, correlations)
    return np.add(given, given.T, dtype=np.float64) * np.outer(varies, varies / 2)


def _is_rounding(variances: np.ndarray, correlations: np.ndarray) -> np.ndarray:
    """Which columns are constants that rounding in their mean has left with a trace of variance.

    A real column in tiny units has as little, but it is not uncorrelated to ten digits as well.
    """
    is_tiny = variances < 1e-16 * variances.max()
    is_diagonal = np.count_nonzero(correlations) <= len(variances)
    coupling = np.abs(correlations[np.ix_(is_tiny, ~is_tiny)]).max(axis=1, initial=0)
    is_tiny[is_tiny] = (coupling < 1e-10) & (not is_diagonal)
    return is_tiny


def check_mean(estimator: BaseEstimator, mean: Any) -> np.ndarray:
    """Return a mean for each column that `check_covariance` recorded. None gives zeros."""
    n_columns, labels = estimator.n_features_in_, fitted_columns(estimator)
    if mean is None:
        return np.zeros(n_columns)
    if isinstance(mean, pd.Series):
        mean = mean.to_frame().T
    names = column_names(mean)
    is_labelled = names not in (None, list(range(n_columns)))
    if is_labelled and (lacking := set(labels or ()) - set(names or ())):
        raise ValueError(f"mean has no entry for {min(lacking)!r}. Give it the labels of S.")
    mean = in_fitted_order(estimator, to_host(mean))
    values = np.array(mean, dtype=np.float64)
    if values.shape not in [(n_columns,), (1, n_columns)]:
        raise ValueError(
            f"mean has shape {values.shape}. Give one number for each of the {n_columns} columns."
        )
    require_finite(values.reshape(1, -1), "mean", labels)
    return values.ravel()
