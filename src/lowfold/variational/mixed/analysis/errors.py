"""The one covariance behind every error, interval and test, with Satterthwaite's method."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular
from scipy.special import chdtrc, fdtrc, stdtr, stdtrit

from lowfold.state import saved
from lowfold.variational.mixed.standardise import UserUnits

SMALLEST_PVALUE = float(np.finfo(float).tiny)  # one that underflows is still not zero
_MOST_DF = 1e8
_ROUNDING = 1e-7


@saved("mixed_errors")
@dataclass(frozen=True)
class Errors:
    """The coefficients are ``spread @ z``, where the r entries of z have independent unit errors.

    Attributes
    ----------
    z : ndarray of shape (r,)
    spread : ndarray of shape (p, r)
        A column of the design that was left out has a row of zeros.
    loadings : ndarray of shape (r, p)
        Each column of the design in the coordinates of z.
    fluctuations : ndarray of shape (n_parameters, r, r)
        How z's covariance changes with independent unit errors in the variance parameters.
    """

    z: np.ndarray
    spread: np.ndarray
    loadings: np.ndarray
    fluctuations: np.ndarray

    @classmethod
    def of(
        cls, coef: np.ndarray, root: np.ndarray, fluctuations: np.ndarray, units: UserUnits
    ) -> "Errors":
        """From a problem's coefficients, and the lower triangular root of their covariance."""
        spread = np.zeros(units.loadings.T.shape)
        spread[pd.Index(units.columns).isin(units.kept)] = units.to_user @ root
        whitened = solve_triangular(
            root, np.column_stack([units.shift + coef, units.loadings / units.scale]), lower=True
        )
        return cls(whitened[:, 0], spread, whitened[:, 1:], fluctuations)

    def is_estimable(self, rows: np.ndarray, rounding: float = _ROUNDING) -> np.ndarray:
        """Whether each row's product with the coefficients is free of what was left out."""
        weights = rows @ self.spread
        sizes = np.linalg.norm(weights, axis=1)[:, None] * np.linalg.norm(self.loadings, axis=0)
        is_same = np.abs(weights @ self.loadings - rows) <= rounding * (sizes + np.abs(rows))
        return is_same[:, ~self.spread.any(axis=1)].all(axis=1)

    def df(self, weights: np.ndarray) -> np.ndarray:
        """The degrees of freedom of each row of `weights` times z: 2 v² / var(v) for variance v."""
        weights = weights / np.linalg.norm(weights, axis=1, keepdims=True)
        inverse = np.sum(np.sum(weights @ self.fluctuations * weights, axis=2) ** 2, axis=0) / 2
        df = np.divide(1, inverse, out=np.full_like(inverse, np.inf), where=inverse > 1 / _MOST_DF)
        return np.maximum(df, 1)

    def f_test(self, hypothesis: np.ndarray) -> tuple[float, int, float, float]:
        """Wald's F that ``hypothesis @ z`` is zero, both degrees of freedom, and the p-value.

        The denominator's are those of Fai and Cornelius, which match the mean of the independent
        t statistics along the hypothesis's principal axes.
        """
        axes = np.linalg.svd(hypothesis, full_matrices=False)[2]
        dfs, q = self.df(axes), len(axes)
        statistic = float(np.mean((axes @ self.z) ** 2))
        if dfs.min() <= 2 or np.isinf(dfs).all():  # there is no mean to match
            df = min(dfs.mean(), 2) if dfs.min() <= 2 else np.inf
        else:
            df = 2 + 1 / np.mean(1 / (dfs - 2))
        pvalue = fdtrc(q, df, statistic) if np.isfinite(df) else chdtrc(q, q * statistic)
        return statistic, q, float(df), max(float(pvalue), SMALLEST_PVALUE)


def t_table(estimate: np.ndarray, error: np.ndarray, df: np.ndarray, level: float) -> pd.DataFrame:
    """Student's intervals, and the p-values of zero that agree with them."""
    reach = error * stdtrit(df, (1 + level) / 2)
    pvalue = np.maximum(2 * stdtr(df, -np.abs(estimate / error)), SMALLEST_PVALUE)
    return pd.DataFrame(
        np.column_stack([estimate, error, df, estimate - reach, estimate + reach, pvalue]),
        columns=["estimate", "standard_error", "df", "lower", "upper", "pvalue"],
    )


def basis_beyond(columns: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Orthonormal columns that span what `columns` add to the span of `others`."""
    known = _basis(_of_unit_length(others))
    columns = _of_unit_length(columns)
    return _basis(columns - known @ (known.T @ columns))


def _of_unit_length(columns: np.ndarray) -> np.ndarray:
    return columns / np.maximum(np.linalg.norm(columns, axis=0), SMALLEST_PVALUE)


def _basis(columns: np.ndarray) -> np.ndarray:
    axes, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return axes[:, sizes > 1e-11]
