"""Generalised linear mixed models, from a formula and a frame."""

from contextlib import nullcontext
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from lowfold import plot
from lowfold.numerics.iteration import warn_unconverged
from lowfold.numerics.parallel import threads
from lowfold.partitions import by_rows
from lowfold.state import saved
from lowfold.validation import (
    all_or_nothing,
    check_choice,
    check_level,
    check_positive,
    in_memory,
    require_rows,
)
from lowfold.variational.mixed import crossed, independent
from lowfold.variational.mixed.design import Coding, Design, match_levels
from lowfold.variational.mixed.families import mean_response
from lowfold.variational.mixed.standardise import standardise
from lowfold.variational.mixed.summary import REMEDY, Summary, summarise
from lowfold.variational.mixed.uncertainty import estimates


@saved(
    "MixedModel",
    fitted="aic_ boundary_ coding_ coef_ coef_covariance_ converged_ elbo_ elbo_history_ "
    "estimates_ family_ group_effect_sds_ group_effects_ likelihood_is_exact_ "
    "log_likelihood_ method_ n_iter_ n_rows_ random_covariances_ residual_sd_ "
    "standard_errors_",
)
class MixedModel(BaseEstimator):
    """Regression with random effects for groups, by maximum likelihood.

    Row i has the linear predictor ηᵢ = offsetᵢ + xᵢ·β + Σₜ zₜᵢ·uₜ, where uₜ ~ N(0, Σₜ) is the
    effect of its level of grouping t. The fit maximises the Gaussian variational bound on
    log p(y | β, Σ) (Ormerod and Wand, 2012), and then removes the ELBO's bias: by quadrature
    where there is one grouping. Standard errors come from the objective's curvature.

    Parameters
    ----------
    formula : str
        In the notation of lme4, such as ``"y ~ x + offset(log(t)) + (1 + x | g) + (1 | h)"``.
    family : {"gaussian", "poisson", "bernoulli", "binomial"}, default="gaussian"
        Poisson models have a log link, and the last two a logit link. A binomial response is
        written ``cbind(successes, failures)``.
    refine : bool, default=True
        If false, stop at the maximum of the ELBO.
    tol : float, default=1e-6
        Stop when less than this many nats are left to gain.
    max_iter : int, default=200
        The most steps in each stage. A fit that has not converged gives a warning.

    Attributes
    ----------
    coef_, standard_errors_ : Series
        NaN for a column that is collinear with earlier ones. The fit leaves it out, as lme4 does.
    coef_covariance_ : DataFrame
    random_covariances_ : dict of DataFrame
        Σ for each grouping.
    residual_sd_ : float or None
        None unless the family is Gaussian.
    group_effects_, group_effect_sds_ : dict of DataFrame
        For each grouping, the mean and SD of each level's effects given y and the estimates.
    boundary_ : list of str
        The groupings for which a variance is zero or effects are perfectly correlated.
    log_likelihood_, aic_ : float
        With all constants. They are approximate unless `likelihood_is_exact_`.
    elbo_ : float
    elbo_history_ : ndarray
        The ELBO after each step.
    method_ : str
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> rng = np.random.default_rng(0)
    >>> rows = pd.DataFrame({"clinic": np.repeat(range(100), 20), "dose": rng.normal(size=2000)})
    >>> effects = rng.normal(size=100)
    >>> rows["visits"] = rng.poisson(np.exp(1 + 0.5 * rows.dose + effects[rows.clinic]))
    >>> model = MixedModel("visits ~ dose + (1 | clinic)", family="poisson").fit(rows)
    >>> print(model.coef_["dose"].round(1))
    0.5
    """

    def __init__(
        self,
        formula: str,
        family: str = "gaussian",
        *,
        refine: bool = True,
        tol: float = 1e-6,
        max_iter: int = 200,
    ) -> None:
        self.formula = formula
        self.family = family
        self.refine = refine
        self.tol = tol
        self.max_iter = max_iter

    @all_or_nothing
    def fit(self, frame: Any, y: None = None) -> Self:
        """Fit to a pandas, polars or Dask frame with the formula's columns, response included."""
        if y is not None:
            raise ValueError("The formula names the response. Put y in the frame, and pass that.")
        check_choice("family", self.family, ["gaussian", "poisson", "bernoulli", "binomial"])
        check_choice("refine", self.refine, [True, False])
        check_positive("tol", self.tol)
        check_positive("max_iter", self.max_iter, whole=True)
        coding = Coding(self.formula)
        problem, units = standardise(Design(coding, in_memory(frame), learn=True), self.family)
        solve = independent.solve if len(problem.terms) == 1 else crossed.solve
        # One grouping and few columns make only thin products, which BLAS's threads slow down.
        is_thin = len(problem.terms) == 1 and len(units.columns) <= 16
        with threads(1) if is_thin else nullcontext():
            solution = solve(problem, refine=self.refine, tol=self.tol, max_iter=self.max_iter)

        self.estimates_ = fitted = estimates(problem, solution, units)
        self.coding_, self.family_, self.n_rows_ = coding, self.family, len(problem.y)
        self.coef_ = fitted.coefficients["estimate"]
        self.standard_errors_ = fitted.coefficients["standard_error"]
        self.coef_covariance_ = pd.DataFrame(fitted.covariance, units.columns, units.columns)
        self.residual_sd_ = units.scale * solution.noise if self.family == "gaussian" else None
        self.boundary_ = fitted.boundary
        self.random_covariances_, self.group_effects_, self.group_effect_sds_ = {}, {}, {}
        for grouping, means, covariances in zip(
            units.groupings, solution.effects, solution.effect_covariances, strict=True
        ):
            name, columns, root = grouping.name, grouping.columns, fitted.roots[grouping.name]
            to_user = grouping.to_user * root.any(axis=1, keepdims=True)  # no variance, no effect
            sds = np.sqrt(np.einsum("ij,mjk,ik->mi", to_user, covariances, to_user).clip(0))
            self.random_covariances_[name] = pd.DataFrame(root @ root.T, columns, columns)
            self.group_effects_[name] = pd.DataFrame(means @ to_user.T, grouping.levels, columns)
            self.group_effect_sds_[name] = pd.DataFrame(sds, grouping.levels, columns)

        log_jacobian = self.n_rows_ * np.log(units.scale)
        self.log_likelihood_ = float(solution.log_likelihood - log_jacobian)
        self.aic_ = 2 * (len(solution.parameter_covariance) - self.log_likelihood_)
        self.elbo_history_ = solution.elbo_history - log_jacobian
        self.elbo_ = float(self.elbo_history_[-1])
        self.likelihood_is_exact_, self.method_ = solution.is_exact, solution.method
        self.n_iter_, self.converged_ = solution.n_iter, solution.converged
        if not self.converged_:
            warn_unconverged("MixedModel", self.n_iter_, REMEDY)
        return self

    def predict(self, frame: Any, *, scale: str = "response", groups: bool = True) -> np.ndarray:
        """The expected response of each row; for binomial data, the chance of one success.

        A known group's estimated effect is put in. For a new group the mean is integrated over
        its unknown effect, which on the response scale differs from setting the effect to zero.

        Parameters
        ----------
        frame : DataFrame
            A Dask frame gives a lazy series.
        scale : {"response", "link"}, default="response"
        groups : bool, default=True
            If false, every row is taken to be in new groups, and their columns are not needed.
        """
        check_is_fitted(self)
        check_choice("scale", scale, ["response", "link"])
        check_choice("groups", groups, [True, False])
        return self._predict(frame, scale, groups)

    @by_rows
    def _predict(self, frame: Any, scale: str, groups: bool) -> np.ndarray:
        design = Design(self.coding_, frame, learn=False)
        require_rows(design.table.n_rows, 1, "Prediction")
        link = design.offset() + design.fixed().values @ self.coef_.fillna(0).to_numpy()
        variance = np.zeros(len(link))
        for name, effects in self.group_effects_.items():
            Z = np.hstack([block.values for block in design.random(name)])
            positions = np.full(len(link), -1)
            if groups:
                codes, levels = design.groups(name)
                positions = match_levels(effects.index, levels)[codes]
            link += np.sum(Z * effects.to_numpy()[positions], axis=1) * (positions >= 0)
            variance += np.sum((Z @ self.estimates_.roots[name]) ** 2, axis=1) * (positions < 0)
        return link if scale == "link" else mean_response(self.family_, link, variance)

    def intervals(self, level: float = 0.95, *, kind: str = "fixed") -> pd.DataFrame:
        """Confidence intervals that allow for few groups, in "estimate", "lower" and "upper".

        Parameters
        ----------
        level : float, default=0.95
        kind : {"fixed", "random"}, default="fixed"
            The coefficients, which also get "standard_error", "df" and "pvalue"; or the random
            effects' SDs and correlations, with the residual SD.
        """
        check_is_fitted(self)
        check_choice("kind", kind, ["fixed", "random"])
        check_level(level)
        if kind == "fixed":
            return self.estimates_.fixed_intervals(level)
        return self.estimates_.random_intervals(level)

    def summary(self, level: float = 0.95) -> Summary:
        """The fit as text: its likelihood, coefficients, random effects and any boundary."""
        return summarise(self, level)

    def plot_bound(self, **options: Any) -> Any:
        """Draw the ELBO at each step, with `lowfold.plot.bound_trace`."""
        check_is_fitted(self)
        return plot.bound_trace(self.elbo_history_, self.log_likelihood_, **options)

    def plot_coefficients(self, level: float = 0.95, **options: Any) -> Any:
        """Draw the coefficients' intervals, with `lowfold.plot.estimate_intervals`."""
        return plot.estimate_intervals(self.intervals(level).dropna(), **options)

    def plot_group_effects(self, grouping: str | None = None, level: float = 0.95) -> Any:
        """Draw a grouping's effects, by default the first's, with `lowfold.plot.group_effects`."""
        check_is_fitted(self)
        grouping = next(iter(self.group_effects_)) if grouping is None else grouping
        check_choice("grouping", grouping, list(self.group_effects_))
        effects, sds = self.group_effects_[grouping], self.group_effect_sds_[grouping]
        return plot.group_effects(effects, sds, level)
