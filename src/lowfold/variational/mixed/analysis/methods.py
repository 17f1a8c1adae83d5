"""The methods of `MixedModel` that test and describe a fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lowfold.validation import check_choice, check_level, check_positive, in_memory
from lowfold.variational.mixed.analysis import comparison, means, predictive
from lowfold.variational.mixed.analysis.means import Names, as_names
from lowfold.variational.mixed.analysis.multiplicity import ADJUSTMENTS
from lowfold.variational.mixed.analysis.record import analysis_of, family_of
from lowfold.variational.mixed.analysis.residuals import ResidualCheck, check_residuals, residuals
from lowfold.variational.mixed.analysis.rows import Groups, Rows, known_groupings
from lowfold.variational.mixed.analysis.scales import is_logged, to_original
from lowfold.variational.mixed.analysis.terms import term_tests
from lowfold.variational.mixed.design import Coding
from lowfold.variational.mixed.response import read_weights, weighted_rows

_LIMITS = ["estimate", "lower", "upper"]


class AnalysisMethods:
    """Tests, marginal means, residuals and simulation."""

    coding_: Coding
    link_: str

    def anova(self, kind: int = 2) -> pd.DataFrame:
        """An F test of each term, with Satterthwaite's degrees of freedom.

        Parameters
        ----------
        kind : {2, 3}, default=2
            Type II tests a term after all those that do not contain it. Type III, lmerTest's
            default, averages it equally over the levels of the factors that it interacts with, and
            takes it where the numbers that it interacts with are zero.

        Returns
        -------
        DataFrame
            By term, the "statistic", its "numerator_df" and denominator "df", and the "pvalue".
        """
        analysis = analysis_of(self)
        check_choice("kind", kind, [2, 3])
        return term_tests(analysis, set(self.coding_.levels), kind)

    def compare(self, *others: Any, nested: bool = False) -> pd.DataFrame:
        """Likelihood-ratio tests between this fit and `others` to the same rows.

        Parameters
        ----------
        *others : MixedModel
        nested : bool, default=False
            Test even where the formulas do not show that each model is a case of the next.

        Returns
        -------
        DataFrame
            A row for each fit, fewest parameters first, with its "log_likelihood", "aic" and
            "bic". Where the fit above is nested in it there are also the "statistic", "df" and
            "pvalue". If only fixed effects differ, "pvalue_f" is that of the F test, which is the
            safer one with few groups. Random effects get no test if `overdispersed_`.
        """
        analysis_of(self)
        check_choice("nested", nested, [True, False])
        if not others:
            raise ValueError("Give a model to compare with, as in smaller.compare(larger).")
        return comparison.compare([self, *others], nested)

    def marginal_means(
        self,
        columns: Names,
        *,
        by: Names = None,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        scale: str = "response",
    ) -> pd.DataFrame:
        """The mean for each level of `columns`, in a group whose effects are zero.

        The linear predictor is averaged equally over the other categorical columns' levels, with
        numbers at their means.

        Parameters
        ----------
        columns, by : str or list of str
            Columns of the frame. There is a row for each combination, with `by` outermost.
        at : dict, optional
            The value or values that some columns are to take.
        level : float, default=0.95
        scale : {"response", "link", "original"}, default="response"
            As in `predict`.

        Returns
        -------
        DataFrame
            "estimate", "standard_error", "df", "lower" and "upper".
        """
        check_choice("scale", scale, ["response", "link", "original"])
        names = [*as_names(by), *as_names(columns)]
        table = means.marginal_means(self, names, at or {}, check_level(level))
        if scale == "link":
            return table

        def inverse(link: np.ndarray) -> np.ndarray:
            mean = family_of(self).mean(link)
            return to_original(self.coding_.formula, mean) if scale == "original" else mean

        return _mapped(table, inverse)

    def contrasts(
        self,
        columns: Names,
        kind: str | Mapping[str, Any] = "pairwise",
        *,
        by: Names = None,
        at: Mapping[str, Any] | None = None,
        adjust: str = "auto",
        level: float = 0.95,
        ratio: bool = False,
    ) -> pd.DataFrame:
        """Differences between `marginal_means` on the scale of the link, adjusted for multiplicity.

        Parameters
        ----------
        columns : str or list of str
        kind : {"pairwise", "control"} or dict, default="pairwise"
            All pairs, each level against the first, or your own weights by name, as in
            ``{"drugs": {"a": 0.5, "b": 0.5, "placebo": -1}}``.
        by : str or list of str, optional
            The contrasts are made and adjusted separately within each level of these.
        at : dict, optional
        adjust : {"auto", "tukey", "sidak", "holm", "bonferroni", "none"}, default="auto"
            For the p-values and the intervals. "auto" is Tukey's for all pairs, else Šidák's.
        level : float, default=0.95
        ratio : bool, default=False
            Give exp of the differences: ratios of means for a log link, and of odds for a logit.

        Returns
        -------
        DataFrame
            By contrast, "estimate", "standard_error", "df", "lower", "upper" and "pvalue".
        """
        analysis_of(self)
        if not isinstance(kind, Mapping):
            check_choice("kind", kind, ["pairwise", "control"])
        check_choice("adjust", adjust, ["auto", *ADJUSTMENTS])
        if ratio and self.link_ not in ("log", "logit") and not is_logged(self.coding_.formula):
            raise ValueError(
                f"Differences under the {self.link_} link are no ratios. Use ratio=False."
            )
        names, level = as_names(columns), check_level(level)
        table = means.contrasts(self, names, as_names(by), at or {}, kind, adjust, level)
        return _mapped(table, np.exp) if ratio else table

    def residuals(self, frame: Any, kind: str = "response", *, random_state: Any = 0) -> np.ndarray:
        """Each row's residual, given its groups' estimated effects. A weight of 0 gives NaN.

        Parameters
        ----------
        frame : DataFrame
        kind : {"response", "pearson", "quantile"}, default="response"
            y minus its prediction; that over the family's standard deviation; or a randomised
            quantile residual, which is near standard normal in every family if the model is right.
        random_state : int or Generator, default=0
        """
        check_choice("kind", kind, ["response", "pearson", "quantile"])
        frame, rng = in_memory(frame), np.random.default_rng(random_state)
        with weighted_rows(frame, name := analysis_of(self).weights) as (kept, _):
            found = residuals(self._rows(kept, True), kind, rng)
        if (weights := read_weights(name, frame)) is None:
            return found
        padded = np.full(len(weights), np.nan)
        padded[weights > 0] = found
        return padded

    def check_residuals(
        self, frame: Any, *, n_draws: int = 999, random_state: Any = 0
    ) -> ResidualCheck:
        """Test the fitted rows' residuals against responses simulated from the fitted family.

        Parameters
        ----------
        frame : DataFrame
            The rows of the fit. Of more than 5,000, a random 5,000 are checked.
        n_draws : int, default=999
        random_state : int or Generator, default=0

        Returns
        -------
        ResidualCheck
            With `summary()`, `to_frame()`, `plot()` and an overall `pvalue`.
        """
        check_positive("n_draws", n_draws, whole=True)
        rng = np.random.default_rng(random_state)
        with weighted_rows(in_memory(frame), analysis_of(self).weights) as (frame, _):
            return check_residuals(self._rows(frame, True), n_draws, rng)

    def simulate(
        self, frame: Any, n_draws: int = 1, *, groups: Groups = False, random_state: Any = None
    ) -> np.ndarray:
        """Responses drawn for the rows of `frame`, at the estimates and any overdispersion found.

        Parameters
        ----------
        frame : DataFrame
        n_draws : int, default=1
        groups : bool or list of str, default=False
            The groupings whose estimated effects are kept. The others get new ones in each draw.
        random_state : int or Generator, optional

        Returns
        -------
        ndarray of shape (n_draws, n_rows)
            Successes for ``cbind(successes, failures)``, and 0 or 1 for two labels.
        """
        check_positive("n_draws", n_draws, whole=True)
        rng = np.random.default_rng(random_state)
        return predictive.simulate(self._rows(frame, groups), n_draws, rng)

    def _rows(self, frame: Any, groups: Groups) -> Rows:
        analysis_of(self)
        return Rows(self, in_memory(frame), known_groupings(self, groups))


def _mapped(table: pd.DataFrame, increasing: Any) -> pd.DataFrame:
    """Take estimates and limits through a function, and errors by the delta method."""
    estimate, error = table[["estimate", "standard_error"]].to_numpy().T
    step = 1e-4 * error + 1e-6 * np.abs(estimate)  # a large mean would round a smaller one away
    error = error * (increasing(estimate + step) - increasing(estimate - step)) / (2 * step)
    return table.assign(
        standard_error=error, **{n: increasing(table[n].to_numpy()) for n in _LIMITS}
    )
