"""How much to shrink the covariance of X, for the fit and for the test of its dimension."""

import numpy as np

from lowfold.model_selection.cluster_tests import rank_pvalues
from lowfold.numerics.coordinates import partial_whitening
from lowfold.supervised.fitted_components.regression import BasisRegression
from lowfold.supervised.inverse.held_out import SHRINKAGES
from lowfold.supervised.inverse.whitening import PLENTY, whitening_factors
from lowfold.supervised.pillai import score_pvalues


def choose_shrinkage(regression: BasisRegression) -> float:
    """0 if rows are plenty, and otherwise the shrinkage with the greatest marginal likelihood.

    The shrunken directions span the coefficients of a ridge regression of the basis on X. Its
    marginal likelihood has a closed form, so no rows need be held out.
    """
    if _has_plenty(regression):
        return 0.0
    variances, n = regression.coordinates.variances, regression.effective_size

    def log_evidence(shrinkage: float) -> float:
        factors = whitening_factors(variances, shrinkage)
        explained = np.linalg.svd(regression.whitened(factors), compute_uv=False) ** 2
        price = np.log1p(-variances * factors**2).sum()
        gains = price - (n - 1) * np.log(np.maximum(1 - explained, np.finfo(float).eps))
        # Functions that X says nothing about would ask for far more shrinkage than the others need.
        return gains.cumsum().max() / 2

    return max(SHRINKAGES, key=log_evidence)


def dimension_pvalues(regression: BasisRegression) -> np.ndarray:
    """The score test of each dimension, at shrinkages that are fixed without looking at y.

    With few rows, heavy shrinkage has most of the power, but misses a signal in a contrast of
    nearly collinear columns. So both tests are made, with Bonferroni's correction.
    Clustered rows get one cluster-robust test, at a shrinkage between those.
    """
    variances, n = regression.coordinates.variances, regression.effective_size
    if regression.rows and regression.groups is not None:
        (X, functions), count = regression.rows, min(len(variances), regression.cross.shape[1])
        return rank_pvalues(
            X * partial_whitening(variances, n), functions, regression.groups, count
        )
    shrinkages = [0.0] * (len(variances) < n - 1) + [0.5] * (not _has_plenty(regression))
    pvalues = []
    for shrinkage in shrinkages:
        factors = whitening_factors(variances, shrinkage)
        rows = regression.rows and (regression.rows[0] * factors, regression.rows[1])
        pvalues.append(score_pvalues(variances * factors**2, regression.whitened(factors), n, rows))
    return np.minimum(len(pvalues) * np.min(pvalues, axis=0), 1)


def _has_plenty(regression: BasisRegression) -> bool:
    return regression.effective_size >= PLENTY * len(regression.coordinates.variances)
