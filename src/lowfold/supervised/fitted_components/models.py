"""The fits of every dimension to one regression, in the user's units."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lowfold.supervised.fitted_components.dimension import dimension_table
from lowfold.supervised.fitted_components.likelihood import (
    Fit,
    fit_diagonal,
    fit_isotropic,
    fit_unstructured,
)
from lowfold.supervised.fitted_components.regression import BasisRegression
from lowfold.supervised.fitted_components.shrinkage import choose_shrinkage, dimension_pvalues
from lowfold.supervised.inverse.whitening import whitening_factors

NOISES = ["unstructured", "diagonal", "isotropic"]


@dataclass(frozen=True)
class Models:
    """`fits[d]` has d directions. Only unstructured noise has any `shrinkage`."""

    regression: BasisRegression
    noise: str
    shrinkage: float
    fits: list[Fit]

    @classmethod
    def of(
        cls,
        regression: BasisRegression,
        noise: str,
        shrinkage: float | None,
        tol: float,
        max_iter: int,
    ) -> "Models":
        coordinates = regression.coordinates
        largest = min(len(coordinates.variances), regression.cross.shape[1])
        if noise == "unstructured":
            shrinkage = choose_shrinkage(regression) if shrinkage is None else shrinkage
            return cls(regression, noise, shrinkage, _fit_shrunken(regression, shrinkage, largest))
        varies = coordinates.deviations > 0
        if noise == "isotropic":
            fits = fit_isotropic(regression.cross[varies], coordinates.deviations[varies], largest)
        else:
            fits = fit_diagonal(regression.cross[varies], largest, tol, max_iter)
        # As principal components of the fitted values, their variances take the divisor n − 1.
        ratio = regression.n_rows / (regression.n_rows - 1)
        fits = [fit._replace(eigenvalues=fit.eigenvalues * ratio) for fit in fits]
        return cls(regression, noise, 0.0, fits)

    def table(self) -> pd.DataFrame:
        """The log-likelihood, the information criteria and the tests of each dimension."""
        regression, coordinates = self.regression, self.regression.coordinates
        n = regression.n_rows / regression.design_effect
        p = int(np.count_nonzero(coordinates.deviations))
        if self.noise == "unstructured" and not self.shrinkage:
            p = len(coordinates.variances)  # dependent columns confine the density to their span
        n_noise = {"isotropic": 1, "diagonal": p, "unstructured": p * (p + 1) // 2}[self.noise]
        means = np.array([fit.log_likelihood for fit in self.fits])
        log_likelihoods = n * (means - np.log(coordinates.scale).sum())
        pvalues, shape = dimension_pvalues(regression), (p, regression.cross.shape[1])
        return dimension_table(log_likelihoods, pvalues, n, shape, n_noise)

    def directions(self, dimension: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows of Δ⁻¹Γ, scaled to give scores of unit variance, and those of Γ."""
        fit, coordinates = self.fits[dimension], self.regression.coordinates
        fitted = self.regression.cross @ fit.mixing
        if self.noise == "unstructured":
            factors = whitening_factors(coordinates.variances, self.shrinkage)
            weights = coordinates.axes @ (self.regression.whitened(factors**2) @ fit.mixing)
        else:
            weights = fitted.copy()
            weights[coordinates.deviations > 0] /= fit.noise[:, None]
        # Where the mean does not move at all, any direction fits as well as another.
        is_idle = ~fitted.any(axis=0)
        weights[:, is_idle] = coordinates.axes[:, :dimension][:, is_idle]
        weights /= np.sqrt(coordinates.variances @ (coordinates.axes.T @ weights) ** 2)
        return weights.T / coordinates.scale, fitted.T * coordinates.scale


def _fit_shrunken(regression: BasisRegression, shrinkage: float, largest: int) -> list[Fit]:
    coordinates = regression.coordinates
    cross, rank = regression.cross[coordinates.deviations > 0], len(coordinates.variances)
    if not shrinkage and rank + cross.shape[1] >= regression.n_distinct:
        raise ValueError(
            f"With shrinkage=0, {regression.n_distinct:.0f} distinct rows are too few for "
            f"{len(cross)} columns and {cross.shape[1]} functions of y: the likelihood has no "
            "maximum. Use shrinkage='auto', or noise='diagonal'."
        )
    factors = whitening_factors(coordinates.variances, shrinkage)
    variances = factors**-2
    if shrinkage:  # off the span of the rows, the ridge is all the variance there is
        ridge = variances[-1] - coordinates.variances[-1]
        variances = np.pad(variances, (0, len(cross) - rank), constant_values=ridge)
    return fit_unstructured(cross, regression.whitened(factors), variances, largest)
