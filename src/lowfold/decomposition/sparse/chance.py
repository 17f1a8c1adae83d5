"""Which correlations with a score could be chance, judged from the covariance matrix alone."""

import numpy as np
from scipy.linalg import lapack

from lowfold.decomposition.sparse.covariance_operator import Covariance, FormedCovariance

# A pivot below this share of the largest is rounding.
_NULL = 1e-9
# Chance has a median size of 0.67 standard errors. A bulk well above that is signal.
_NOISY_MEDIAN = 1.0
# Where even the best column is weak, those with this share of its correlation still stand.
_STANDING_SHARE = 2 / 3


def chance_error(S: Covariance) -> float:
    """The standard error of a chance correlation, or zero if S does not reveal it.

    S does not record its n rows, but with many more columns than rows its rank is n − 1.
    """
    variances = S.variances
    factors = 1 / np.sqrt(np.where(variances > 0, variances, np.inf))
    if isinstance(S, FormedCovariance):
        products = S.matrix * factors
        products *= factors[:, None]
    else:
        standardised = S.factor * factors[:, None]
        products = standardised.T @ standardised
    rank = lapack.dpstrf(products.T, tol=_NULL * products.max(), overwrite_a=True)[2]
    p = np.count_nonzero(variances)
    # A higher rank may come of a few collinear columns. At a lower one, chance explains anything.
    return rank**-0.5 if 2 * np.log(p) < rank < p / 2 else 0.0


def beyond_chance(correlations: np.ndarray, error: float) -> np.ndarray:
    """Mark the entries of each row that exceed the largest of as many chance correlations.

    All of a row is marked if its bulk is too large to be chance.
    """
    sizes = np.abs(correlations)
    largest = error * np.sqrt(2 * np.log(sizes.shape[1]))
    floors = np.minimum(largest, _STANDING_SHARE * sizes.max(axis=1, keepdims=True))
    return (sizes >= floors) | (np.median(sizes, axis=1, keepdims=True) > _NOISY_MEDIAN * error)
