"""A posterior over coefficients, and what both regressions report from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.parallel import row_chunks
from lowfold.preprocessing.indicators import IndicatorsMixin
from lowfold.state import saved
from lowfold.validation import check_level

# Each sweep factorises a dense matrix of this side a few times.
MAX_DENSE_SIDE = 2_000


@saved("regression_coefficients")
@dataclass(frozen=True)
class Coefficients:
    """The mean and covariance of the weights on (1, coordinates).

    Along scaled directions in which the training rows do not vary, the weights keep their prior,
    of variance `unseen_variance`.
    """

    mean: np.ndarray
    covariance: np.ndarray
    unseen_variance: float

    def in_columns(self, coordinates: PrincipalCoordinates) -> tuple[np.ndarray, np.ndarray]:
        """Means and standard deviations in the user's units, with the intercept first."""
        axes, varies = coordinates.axes, coordinates.deviations > 0
        means = coordinates.in_columns(self.mean[1:])
        unseen = _beyond_rounding(1 - np.vecdot(axes, axes), 1)
        variances = np.vecdot(axes @ self.covariance[1:, 1:], axes) + self.unseen_variance * unseen
        deviations = np.where(varies, np.sqrt(variances) / coordinates.scale, np.inf)
        intercept, variance = self.predictor(coordinates, np.zeros((1, len(axes))))
        return np.r_[intercept, means], np.r_[np.sqrt(variance), deviations]

    def predictor(self, coordinates: PrincipalCoordinates, X: np.ndarray) -> np.ndarray:
        """The means and the variances of the linear predictor at the rows of `X`."""
        result = np.empty((2, len(X)))
        factor = (coordinates.deviations > 0) / coordinates.scale
        for rows in row_chunks(len(X), X.shape[1], min_rows=256):
            scaled = (X[rows] - coordinates.mean) * factor
            inside = scaled @ coordinates.axes
            whole = np.vecdot(scaled, scaled)
            unseen = _beyond_rounding(whole - np.vecdot(inside, inside), whole)
            design = np.insert(inside, 0, 1, axis=1)
            variances = np.vecdot(design @ self.covariance, design) + self.unseen_variance * unseen
            result[:, rows] = design @ self.mean, variances
        return result


def _beyond_rounding(difference: np.ndarray, whole: Any) -> np.ndarray:
    return np.where(difference > 1e-10 * whole, difference, 0)


def require_dense_side(side: int, what: str) -> None:
    """Refuse a fit whose dense covariance would be too large."""
    if side > MAX_DENSE_SIDE:
        raise ValueError(
            f"{what} is {side:,}, but may be at most {MAX_DENSE_SIDE:,}. Keep fewer columns, or "
            "reduce them first with PCA."
        )


class CoefficientReporter(IndicatorsMixin, BaseEstimator):
    """An estimator with `coef_`, `intercept_` and their corrected standard errors."""

    def _interval_frame(self, means: Any, errors: Any, level: Any, df: float) -> pd.DataFrame:
        names = self.encoded_names_
        reach = stats.t.ppf((1 + check_level(level)) / 2, df) * np.sqrt(1 - 2 / df) * errors
        columns = {"estimate": means, "standard_error": errors}
        return pd.DataFrame(
            {**columns, "lower": means - reach, "upper": means + reach},
            index=pd.Index(["intercept", *names], name="term"),
        )

    def _with_intercepts(self) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self)
        return (
            np.column_stack([self.intercept_, np.atleast_2d(self.coef_)]),
            np.column_stack([self.intercept_standard_error_, np.atleast_2d(self.standard_errors_)]),
        )
