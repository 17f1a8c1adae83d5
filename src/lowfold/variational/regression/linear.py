"""Bayesian linear regression."""

from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from lowfold.numerics.coordinates import column_scales
from lowfold.numerics.moments import moments
from lowfold.numerics.parallel import map_rows
from lowfold.numerics.sampling import generator
from lowfold.partitions import RegressorMixin, by_rows
from lowfold.state import saved
from lowfold.validation import (
    all_or_nothing,
    check_choice,
    check_features,
    check_numbers,
    paired_in_memory,
    require_rows,
)
from lowfold.variational.engine import Posterior
from lowfold.variational.regression.base import CoefficientReporter, require_dense_side
from lowfold.variational.regression.linear_finish import LinearFit, by_propagation, by_quadrature
from lowfold.variational.regression.linear_fit import LinearProblem, maximise_elbo
from lowfold.variational.regression.linear_sampling import by_sampling


@saved(
    "BayesianLinearRegression",
    fitted="coef_ converged_ elbo_ elbo_history_ intercept_ intercept_standard_error_ "
    "n_features_in_ n_iter_ noise_variance_ prior_scales_ standard_errors_",
    stored_as={
        "_centre": "centre",
        "_coefficients": "coefficients",
        "_coordinates": "coordinates",
        "_degrees_of_freedom": "degrees_of_freedom",
        "_unit": "unit",
    },
)
class BayesianLinearRegression(RegressorMixin, CoefficientReporter):
    """Linear regression that learns its own shrinkage, with corrected error bars.

    On standardised columns and response, y ~ N(a + x · w, σ²) and wⱼ ~ N(0, sⱼ²), with a flat
    prior on a and half-Cauchy priors on σ and s. The fit maximises the evidence lower bound with
    w independent of the scales. From there it integrates the scales out: exactly, by quadrature,
    or with `relevance` by expectation propagation (Minka, 2001), or sampling where that is unsafe.

    Parameters
    ----------
    relevance : {"auto", False, True}
        If false, all columns share one s, as in ridge regression. "auto" starts so, and widens the
        prior of weights that stand out from the rest. If true, each column has its own sⱼ (the
        horseshoe of Carvalho, Polson and Scott, 2010), so that irrelevant ones shrink almost to
        zero. That is for at most 2,000 columns.
    max_iter : int
    tol : float
        Stop once a step raises the ELBO by at most this many nats.
    random_state : int, Generator or None
        For the sampling that `relevance` needs when columns are dependent or rows few.

    Attributes
    ----------
    coef_, standard_errors_ : ndarray of shape (n_features,)
        Posterior means and corrected standard deviations. A constant column has 0 and infinity.
    intercept_, intercept_standard_error_ : float
    noise_variance_ : float
    prior_scales_ : ndarray of shape (n_features,)
        The fitted sⱼ, in SDs of y for each SD of a column.
    elbo_ : float
        A lower bound on the log density of y's n − 1 contrasts, in y's units. With "auto" it is
        that of the shared prior.
    elbo_history_ : ndarray of shape (n_iter_,)
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 2))
    >>> model = BayesianLinearRegression().fit(X, X @ [2, -1] + rng.normal(size=500) / 4)
    >>> model.coef_.round(1)
    array([ 2., -1.])
    """

    def __init__(
        self,
        *,
        relevance: bool | str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-10,
        random_state: Any = 0,
    ):
        self.relevance = relevance
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: Any, y: Any) -> Self:
        """Find the posterior, in a few passes over the rows."""
        check_choice("relevance", self.relevance, ["auto", False, True])
        X, y = paired_in_memory(X, y)
        X = check_features(self, X, reset=True)
        require_rows(n := len(X), 2, type(self).__name__)
        y = column_or_1d(check_numbers(y, n), warn=True)
        is_horseshoe = self.relevance not in ("auto", False)
        if is_horseshoe:
            require_dense_side(X.shape[1], "With relevance=True, the number of columns")
        total = moments(y[:, None])
        (deviation,), (unit,) = column_scales(total, y.dtype, standardise=True)
        problem = LinearProblem.of(X, (y - total.mean) * (deviation > 0) / unit)
        problem, fit, posterior = self._solve(problem, is_horseshoe)

        self._coordinates, self._coefficients = problem.coordinates, fit.coefficients
        self._centre, self._unit = float(total.mean[0]), float(unit)
        self._degrees_of_freedom = float(fit.degrees_of_freedom)
        means, errors = fit.coefficients.in_columns(problem.coordinates)
        self.intercept_, self.coef_ = float(self._centre + unit * means[0]), unit * means[1:]
        self.intercept_standard_error_ = float(unit * errors[0])
        self.standard_errors_ = unit * errors[1:]
        self.noise_variance_ = float(fit.noise_variance * unit**2)
        self.prior_scales_ = problem.coordinates.deviations / problem.coordinates.scale
        self.prior_scales_[self.prior_scales_ > 0] *= np.sqrt(fit.prior_variances)
        self.elbo_history_ = posterior.elbo_history - (n - 1) * np.log(unit)
        self.elbo_ = float(self.elbo_history_[-1])
        self.n_iter_, self.converged_ = posterior.n_iter, posterior.converged
        return self

    def _solve(
        self, problem: LinearProblem, is_horseshoe: bool
    ) -> tuple[LinearProblem, LinearFit, Posterior]:
        """Fit the shared prior and go on from it. Gives the last problem, its fit and the ELBO."""
        n, p = problem.n_rows, np.count_nonzero(problem.coordinates.deviations)
        start = partial(maximise_elbo, tol=self.tol, max_iter=self.max_iter)
        posterior = start(problem, scale := p**-0.5)
        fit = by_quadrature(problem, scale, posterior)
        if is_horseshoe:
            # One standard error, or less when the rows can support only a part of the columns.
            scale = np.sqrt(fit.noise_variance / n) * min(1, n / p)
            problem = problem.on_columns()
            given = problem, scale, (posterior := start(problem, scale))
            fit = by_propagation(*given) or by_sampling(*given, generator(self.random_state))
        elif self.relevance == "auto" and (
            wider := problem.with_heavy_tails(fit.noise_variance, float(fit.prior_variances), scale)
        ):
            # The first ELBO is kept: that of a prior estimated from these rows is optimistic.
            problem, fit = wider, by_quadrature(wider, scale, start(wider, scale))
        return problem, fit, posterior

    @by_rows
    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The mean of y at each row and, with `return_std`, its SD, noise included."""
        X = check_features(self, X, reset=False)
        mean = self._centre + map_rows(lambda rows: (rows - self._coordinates.mean) @ self.coef_, X)
        if not return_std:
            return mean
        variance = self._coefficients.predictor(self._coordinates, X)[1]
        return mean, np.sqrt(self.noise_variance_ + variance * self._unit**2)

    def intervals(self, level: float = 0.95) -> pd.DataFrame:
        """The estimate, standard_error, lower and upper limit of the intercept and each column.

        The limits use Student's t, on the degrees of freedom that the fit leaves to the noise.
        """
        (means,), (errors,) = self._with_intercepts()
        return self._interval_frame(means, errors, level, self._degrees_of_freedom)
