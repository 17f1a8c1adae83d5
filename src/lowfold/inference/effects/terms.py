"""The functions of the predictors that a test allows for, and those in which it seeks an effect."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import comb

import numpy as np
from scipy.interpolate import BSpline
from scipy.stats import rankdata
from sklearn.preprocessing import PolynomialFeatures

from lowfold.numerics.coordinates import column_scales
from lowfold.numerics.linalg import orthonormal_basis, project_out
from lowfold.numerics.moments import moments

_MAX_FREQUENCY = 8
_MAX_DEGREE = 5
# The most columns that curves, or products, may add on either side.
_MAX_TERMS = 150


@dataclass(frozen=True)
class Terms:
    """Columns that are `given`, and blocks of `tested` ones with each block's weight.

    The first tested block holds the predictors themselves, divided by `scales`.
    """

    given: np.ndarray
    tested: list[np.ndarray]
    weights: list[float]
    scales: np.ndarray

    @classmethod
    def linear(cls, design: np.ndarray, is_tested: np.ndarray) -> "Terms":
        columns, scales = _standardised(design)
        given = np.column_stack([np.ones(len(design)), columns[:, ~is_tested]])
        return cls(given, [columns[:, is_tested]], [1.0], scales[is_tested])

    @classmethod
    def curved(
        cls, design: np.ndarray, is_tested: np.ndarray, is_smooth: np.ndarray, units: np.ndarray
    ) -> "Terms":
        """The linear terms, with curves in the smooth columns and products of columns."""
        linear = cls.linear(design, is_tested)
        x, z = linear.tested[0], linear.given[:, 1:]
        given = [linear.given, *_adjustments(x, z, is_smooth[~is_tested], _max_terms(z, units))]

        # Cosines of the ranks are bounded, so that no outlying row can dominate them.
        ranks = (rankdata(design[:, is_tested & is_smooth], axis=0) - 0.5) / len(x)
        max_terms = _max_terms(x, units)
        frequencies = range(2, min(_MAX_FREQUENCY, 2 + max_terms // max(2 * ranks.shape[1], 1)) + 1)
        tested = [x, *(np.cos(np.pi * j * ranks) for j in frequencies)]
        weights = [1.0, *(j**-0.5 for j in frequencies)]

        first, second = np.triu_indices(x.shape[1], 1, design.shape[1])
        if 0 < len(first) <= max_terms:
            # What the others cannot predict of a tested column stays so when multiplied by them.
            factors = np.hstack([project_out(orthonormal_basis(np.hstack(given)), x), z])
            tested.append(factors[:, first] * factors[:, second])
            weights.append(min(0.7, 2 * x.shape[1] / len(first)))
        return cls(np.hstack(given), tested, weights, linear.scales)

    def mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> "Terms":
        """The terms after a linear map of their rows."""
        return replace(self, given=function(self.given), tested=list(map(function, self.tested)))

    def bases(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """Orthonormal bases of the given columns, and of what each tested block adds in turn."""
        bases = [orthonormal_basis(self.given)]
        for block in self.tested:
            bases.append(orthonormal_basis(block, np.hstack(bases)))
        return bases[0], bases[1:]


def _standardised(design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Columns of unit variance, or of zeros where they are constant, and their divisors."""
    total = moments(design, diagonal=True)
    deviations, scales = column_scales(total, design.dtype, standardise=True)
    return (design - total.mean) * ((deviations > 0) / scales), scales


def _max_terms(columns: np.ndarray, units: np.ndarray) -> int:
    """How many curves or products of `columns` the rows can support.

    Rows of one unit that share their values tell no more of a curve than one of them does.
    """
    return min(len(np.unique(np.column_stack([units, columns]), axis=0)) // 4, _MAX_TERMS)


def _adjustments(
    x: np.ndarray, z: np.ndarray, is_smooth: np.ndarray, max_terms: int
) -> list[np.ndarray]:
    """Splines and products of the given columns `z`, at most `max_terms` of each kind.

    A test errs only by what these miss both of the response and of the tested terms. So there are
    also curves in the best linear prediction of each tested column in `x`.
    """
    p = z.shape[1]
    curves = z[:, is_smooth]
    if p > 1 and is_smooth.any():
        predicted = x - project_out(orthonormal_basis(z), x)
        curves = np.hstack([curves, predicted[:, predicted.std(axis=0) > 1e-6]])
    terms = [_splines(column, max_terms // curves.shape[1]) for column in curves.T]
    degrees = [
        d for d in range(2, _MAX_DEGREE + 1) if comb(p + d, d) - p * d - 1 <= max_terms * 2 // 3
    ]
    if p > 1 and degrees:
        monomials = PolynomialFeatures(max(degrees)).fit(z)
        terms.append(monomials.transform(z)[:, np.count_nonzero(monomials.powers_, axis=1) > 1])
    return terms


def _splines(column: np.ndarray, max_terms: int) -> np.ndarray:
    """Cubic splines with knots at quantiles, or a polynomial, that add at most `max_terms`."""
    # Rounding must not split tied values, since a knot between them would fit that rounding.
    distinct = np.unique(column.round(9))
    if max_terms < 3 or len(distinct) < 3:
        return column[:, None] ** np.arange(2, 2 + min(max_terms, 2))
    n_knots = min(max_terms - 2, round(1.5 * len(distinct) ** (1 / 3)))
    knots = np.quantile(distinct, np.linspace(0, 1, n_knots + 2))
    return BSpline.design_matrix(column, np.pad(knots, 3, "edge"), 3, extrapolate=True).toarray()
