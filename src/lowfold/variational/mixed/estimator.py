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
from lowfold.variational.mixed.analysis.explained import variance_parts
from lowfold.variational.mixed.analysis.methods import AnalysisMethods
from lowfold.variational.mixed.analysis.predictive import mean_limits, response_limits
from lowfold.variational.mixed.analysis.record import analysis_of, family_of, record
from lowfold.variational.mixed.analysis.rows import Groups, Rows, known_groupings
from lowfold.variational.mixed.analysis.scales import to_original
from lowfold.variational.mixed.analysis.working import sampling_errors
from lowfold.variational.mixed.design import Coding, Design
from lowfold.variational.mixed.families import Gaussian, family_named
from lowfold.variational.mixed.problem import MixedProblem, Solution
from lowfold.variational.mixed.response import Response, read_response, weighted_rows
from lowfold.variational.mixed.solvers import solve
from lowfold.variational.mixed.standardise import Grouping, UserUnits, standardise
from lowfold.variational.mixed.summary import REMEDY, Summary, summarise
from lowfold.variational.mixed.uncertainty import estimates


def _from_version_1(arguments: dict[str, Any], fitted: dict[str, Any]) -> None:
    """Those fits were by maximum likelihood with the default link, and kept no `Analysis`."""
    arguments |= {"reml": False, "overdispersion": False}
    if "family_" in fitted:
        sd, count = fitted["residual_sd_"], fitted["aic_"] / 2 + fitted["log_likelihood_"]
        fitted |= dict.fromkeys(["analysis_", "icc_", "r2_conditional_", "r2_marginal_"]) | {
            "bic_": float(count * np.log(fitted["n_rows_"]) - 2 * fitted["log_likelihood_"]),
            "dispersion_": np.nan if sd is None else sd**2,
            "link_": family_named(fitted["family_"]).link_name,
            "overdispersed_": False,
        }


@saved(
    "MixedModel",
    fitted="aic_ analysis_ bic_ boundary_ coding_ coef_ coef_covariance_ converged_ dispersion_ "
    "elbo_ elbo_history_ estimates_ family_ group_effect_sds_ group_effects_ icc_ "
    "likelihood_is_exact_ link_ log_likelihood_ method_ n_iter_ n_rows_ overdispersed_ "
    "r2_conditional_ r2_marginal_ random_covariances_ residual_sd_ standard_errors_",
    upgrades=[_from_version_1],
)
class MixedModel(AnalysisMethods, BaseEstimator):
    """Generalised linear mixed model: regression with random effects for groups.

    Row i has the linear predictor ηᵢ = offsetᵢ + xᵢ·β + Σₜ zₜᵢ·uₜ, where uₜ ~ N(0, Σₜ) is the
    effect of its level of grouping t. A Gaussian model is fitted by REML. Any other maximises the
    Gaussian variational bound (Ormerod and Wand, 2012), and then removes its bias to reach the
    maximum of the likelihood. Tests and intervals have Satterthwaite's degrees of freedom.

    Parameters
    ----------
    formula : str
        In the notation of lme4, such as ``"y ~ x + offset(log(t)) + (1 + x | g) + (1 | h)"``.
    family : str, default="gaussian"
        One of "gaussian", "poisson", "negative_binomial", "gamma", "bernoulli" and "binomial". A
        binomial response is ``cbind(successes, failures)``, or shares with `weights`.
    link : str, optional
        "probit" in place of the logit, for the last two. Counts and the gamma have a log link.
    weights : str, optional
        A column, or an expression such as ``"1 / se^2"``. It divides a Gaussian row's variance, and
        is the number of trials behind a binomial share. Otherwise a row counts that many times.
    reml : bool, default=True
        If false, variances and standard errors are those of maximum likelihood. In other families
        than the Gaussian it changes only the coefficients' errors.
    overdispersion : bool, default=True
        Test Poisson and binomial counts for overdispersion, and allow for any that is found in all
        errors, intervals and tests.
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
    dispersion_ : float
        σ² for the Gaussian family, and α in the variance μ + α μ² of the negative binomial or α μ²
        of the gamma. For Poisson and binomial counts, Pearson's χ² over its degrees of freedom.
    overdispersed_ : bool
        Whether overdispersion was found, and allowed for.
    r2_marginal_, r2_conditional_ : float
        The share of the variance on the link's scale that the fixed effects explain, and that they
        and the groups explain.
    icc_ : Series
        Each grouping's share of the variance that the fixed effects leave.
    log_likelihood_, aic_, bic_ : float
        At the maximum of the likelihood, even under REML, and with all constants. They are
        approximate unless `likelihood_is_exact_`.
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
        link: str | None = None,
        weights: str | None = None,
        reml: bool = True,
        overdispersion: bool = True,
        refine: bool = True,
        tol: float = 1e-6,
        max_iter: int = 200,
    ) -> None:
        self.formula = formula
        self.family = family
        self.link = link
        self.weights = weights
        self.reml = reml
        self.overdispersion = overdispersion
        self.refine = refine
        self.tol = tol
        self.max_iter = max_iter

    @all_or_nothing
    def fit(self, frame: Any, y: None = None) -> Self:
        """Fit to a pandas, polars or Dask frame with the formula's columns, response included."""
        if y is not None:
            raise ValueError("The formula names the response. Put y in the frame, and pass that.")
        family = family_named(self.family, self.link)
        for name in "reml", "overdispersion", "refine":
            check_choice(name, getattr(self, name), [True, False])
        check_positive("tol", self.tol)
        check_positive("max_iter", self.max_iter, whole=True)
        with weighted_rows(in_memory(frame), self.weights) as (frame, weights):
            design = Design(Coding(self.formula), frame, learn=True)
            require_rows(design.table.n_rows, 3, "MixedModel")
            response, fixed = read_response(design, self.family, weights), design.fixed()
            # One grouping and few columns make only thin products, which BLAS's threads slow down.
            is_thin = len(design.groupings) <= 1 and len(fixed.names) <= 16
            with threads(1) if is_thin else nullcontext():
                self._fit(design, response, *standardise(design, fixed, response, family))
        if not self.converged_:
            warn_unconverged("MixedModel", self.n_iter_, REMEDY)
        return self

    def _fit(
        self, design: Design, response: Response, problem: MixedProblem, units: UserUnits
    ) -> None:
        family, reml = problem.family, self.reml
        solution = solve(
            problem, reml=reml, refine=self.refine, tol=self.tol, max_iter=self.max_iter
        )
        sampling = sampling_errors(problem, solution, reml=reml, overdispersion=self.overdispersion)
        is_gaussian = isinstance(family, Gaussian)
        self.analysis_ = record(design, response, problem, solution, units, sampling, self.weights)
        self.estimates_ = fitted = estimates(
            problem,
            solution,
            units,
            sampling,
            self.analysis_.errors,
            is_restricted=self.reml and is_gaussian,
        )
        self.coding_, self.n_rows_ = design.coding, len(problem.y)
        self.family_, self.link_ = self.family, family.link_name
        self.coef_ = fitted.coefficients["estimate"]
        self.standard_errors_ = fitted.coefficients["standard_error"]
        self.coef_covariance_ = pd.DataFrame(fitted.covariance, self.coef_.index, self.coef_.index)
        dispersion = units.scale**2 * solution.family.dispersion
        self.dispersion_ = dispersion if family.has_dispersion else sampling.pearson_ratio
        self.residual_sd_ = dispersion**0.5 if is_gaussian else None
        self.overdispersed_, self.boundary_ = bool(sampling.overdispersion), fitted.boundary
        self._keep_groups(units.groupings)
        self._keep_shares(
            *variance_parts(problem, solution, response, units.shift, sampling.overdispersion)
        )
        log_jacobian = self.n_rows_ * np.log(units.scale)
        if response.precisions is not None:
            log_jacobian -= np.log(response.precisions).sum() / 2
        self._keep_likelihood(solution, log_jacobian, problem.size)

    def _keep_groups(self, groupings: list[Grouping]) -> None:
        self.random_covariances_, self.group_effects_, self.group_effect_sds_ = {}, {}, {}
        for grouping, effects in zip(groupings, self.analysis_.effects, strict=True):
            name, columns = grouping.name, pd.Index(grouping.columns)
            varies = (root := self.estimates_.roots[name]).any(axis=1)  # no variance, no effect
            sds = np.sqrt(np.einsum("mii->mi", effects.covariances).clip(0)) * varies
            self.random_covariances_[name] = pd.DataFrame(root @ root.T, columns, columns)
            self.group_effects_[name] = pd.DataFrame(
                effects.means * varies, grouping.levels, columns
            )
            self.group_effect_sds_[name] = pd.DataFrame(sds, grouping.levels, columns)

    def _keep_shares(self, fixed: float, groupings: np.ndarray, noise: float) -> None:
        left = float(groupings.sum()) + noise
        self.r2_marginal_, self.r2_conditional_ = fixed / (fixed + left), 1 - noise / (fixed + left)
        self.icc_ = pd.Series(groupings / left, list(self.group_effects_), dtype=float)

    def _keep_likelihood(self, solution: Solution, log_jacobian: float, size: float) -> None:
        count = self.analysis_.n_parameters
        self.log_likelihood_ = float(solution.log_likelihood - log_jacobian)
        self.aic_ = 2 * (count - self.log_likelihood_)
        self.bic_ = float(count * np.log(size) - 2 * self.log_likelihood_)
        self.elbo_history_ = solution.elbo_history - log_jacobian
        self.elbo_ = float(self.elbo_history_[-1])
        self.likelihood_is_exact_, self.method_ = solution.is_exact, solution.method
        self.n_iter_, self.converged_ = solution.n_iter, solution.converged

    def predict(self, frame: Any, *, scale: str = "response", groups: Groups = True) -> np.ndarray:
        """The expected response of each row; for binomial data, the chance of one success.

        A known group's estimated effect is put in. For a new group the mean is integrated over
        its unknown effect, which on the response scale differs from setting the effect to zero.

        Parameters
        ----------
        frame : DataFrame
            A Dask frame gives a lazy series.
        scale : {"response", "link", "original"}, default="response"
            "original" undoes the transform of a response such as ``log(y)``, to give y's median.
        groups : bool or list of str, default=True
            The groupings whose estimated effects are used: all, none or those named. In the others
            every row is taken to be in a new group, and their columns are not needed.
        """
        check_is_fitted(self)
        check_choice("scale", scale, ["response", "link", "original"])
        return self._predict(frame, scale, known_groupings(self, groups))

    @by_rows
    def _predict(self, frame: Any, scale: str, known: list[str]) -> np.ndarray:
        rows = Rows(self, frame, known)
        if scale == "link":
            return rows.link
        mean = family_of(self).mean(rows.link, rows.unknown.sum(axis=0))
        return to_original(self.coding_.formula, mean) if scale == "original" else mean

    def predict_interval(
        self,
        frame: Any,
        level: float = 0.9,
        *,
        noise: bool = True,
        scale: str = "response",
        groups: Groups = True,
    ) -> np.ndarray:
        """Limits between which a new row's response falls with probability `level`.

        They allow for the errors of the coefficients and of known groups' effects, for the unknown
        effects of new groups, and for the noise. Limits for counts hold at least that probability.

        Parameters
        ----------
        frame : DataFrame
            With the weights or trials, if the noise depends on them. Binomial limits are shares.
        level : float, default=0.9
        noise : bool, default=True
            If false, the limits are for the row's expected value in its own groups.
        scale : {"response", "original"}, default="response"
        groups : bool or list of str, default=True
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_rows, 2)
        """
        analysis_of(self)
        check_choice("noise", noise, [True, False])
        check_choice("scale", scale, ["response", "original"])
        return self._limits(frame, check_level(level), noise, scale, known_groupings(self, groups))

    @by_rows
    def _limits(
        self, frame: Any, level: float, noise: bool, scale: str, known: list[str]
    ) -> np.ndarray:
        limits = (response_limits if noise else mean_limits)(Rows(self, frame, known), level)
        return to_original(self.coding_.formula, limits) if scale == "original" else limits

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
        """The fit as text: its likelihood, coefficients, random effects and any doubts."""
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
        if not self.group_effects_:
            raise ValueError(
                "The formula has no random effect to draw. Add one, as in (1 | group)."
            )
        grouping = next(iter(self.group_effects_)) if grouping is None else grouping
        check_choice("grouping", grouping, list(self.group_effects_))
        effects, sds = self.group_effects_[grouping], self.group_effect_sds_[grouping]
        return plot.group_effects(effects, sds, level)
