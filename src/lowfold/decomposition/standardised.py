"""A reducer that works on standardised columns, and takes and gives rows in their own units."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from lowfold.arrays import to_host
from lowfold.state import saved
from lowfold.validation import all_or_nothing, check_features


def standardise(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and deviation of each column's observed cells, which is 1 if they are equal."""
    mean = np.nanmean(X, axis=0)
    counts = np.count_nonzero(~np.isnan(X), axis=0)
    deviations = np.sqrt(np.nansum((X - mean) ** 2, axis=0) / np.maximum(counts - 1, 1))
    # A column that differs only in its last bits is a constant that was computed.
    return mean, np.where(deviations > 2 * np.finfo(X.dtype).eps * np.abs(mean), deviations, 1.0)


@saved("Standardised", fitted="estimator_ mean_ n_features_in_ scale_")
class Standardised(TransformerMixin, BaseEstimator):
    """Give a reducer that has no ``scale`` setting its columns at mean 0 and variance 1.

    Parameters
    ----------
    estimator : ProbabilisticPCA, PrincipalCurve, PrincipalTree or PrincipalSurface
        Its settings, such as a curve's ``root``, refer to the standardised columns.

    Attributes
    ----------
    estimator_ : estimator
        A fitted copy.
    mean_, scale_ : ndarray of shape (n_features,)
        What is subtracted from each column, and what it is then divided by.

    Examples
    --------
    >>> from lowfold import PrincipalCurve
    >>> model = Standardised(PrincipalCurve()).fit([[x, 1000 * x] for x in range(11)])
    >>> model.inverse_transform(model.transform([[3, 5000]])).round(2)
    array([[   4., 4000.]])
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, *, groups: Any = None) -> Self:
        """Fit a copy of the estimator to the standardised columns and `groups`. `y` is ignored."""
        X = self._checked(X, reset=True)
        self.mean_, self.scale_ = standardise(X)
        self.estimator_ = clone(self.estimator).fit((X - self.mean_) / self.scale_, groups=groups)
        return self

    @staticmethod
    def mean_and_scale(X: Any) -> tuple[np.ndarray, np.ndarray]:
        """The `mean_` and `scale_` that a fit to `X` will have, for settings such as ``root``."""
        return standardise(np.asarray(X, float))

    def transform(self, X: Any) -> np.ndarray:
        """The estimator's scores for rows in their own units."""
        rows = (self._checked(X) - self.mean_) / self.scale_
        return np.asarray(self.estimator_.transform(rows))

    @available_if(lambda self: hasattr(self.estimator, "predict"))
    def predict(self, X: Any) -> np.ndarray:
        """The estimator's labels, such as a tree's branches, for rows in their own units."""
        return np.asarray(self.estimator_.predict((self._checked(X) - self.mean_) / self.scale_))

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The rows, in their own units, that the scores `X` stand for."""
        return np.asarray(self.estimator_.inverse_transform(to_host(X)) * self.scale_ + self.mean_)

    @available_if(lambda self: hasattr(self.estimator, "impute"))
    def impute(self, X: Any, *, return_std: bool = False) -> Any:
        """As `ProbabilisticPCA.impute`, but always as arrays."""
        X = self._checked(X)
        filled, std = self.estimator_.impute((X - self.mean_) / self.scale_, return_std=True)
        filled = np.where(np.isnan(X), filled * self.scale_ + self.mean_, X)
        return (filled, std * self.scale_) if return_std else filled

    def _checked(self, X: Any, *, reset: bool = False) -> np.ndarray:
        return check_features(self, X, reset=reset, allow_nan=get_tags(self).input_tags.allow_nan)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = get_tags(self.estimator).input_tags.allow_nan
        return tags


def unwrapped(model: Any) -> Any:
    """The fitted reducer itself, whether or not it is standardised."""
    return model.estimator_ if isinstance(model, Standardised) else model
