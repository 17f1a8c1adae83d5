"""The additive index model for numbers."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from lowfold.arrays import beside
from lowfold.numerics.parallel import threads
from lowfold.partitions import RegressorMixin, by_rows
from lowfold.preprocessing.survival import is_survival
from lowfold.state import saved
from lowfold.supervised.additive.base import AdditiveIndex
from lowfold.supervised.additive.intervals import Intervals
from lowfold.supervised.additive.table import read_table
from lowfold.supervised.index_model.targets import LIKELIHOODS, for_numbers
from lowfold.validation import (
    all_or_nothing,
    check_choice,
    check_level,
    warn_caller,
)


@saved("AdditiveIndexRegressor", stored_as={"_intervals": "intervals"})
class AdditiveIndexRegressor(RegressorMixin, AdditiveIndex):
    """Predict numbers by an additive multi-index model: sufficient dimension reduction by curves.

    Each direction is u_k = Σ_j f_jk(x_j), and the mean of y follows a Gaussian process in u. With
    one direction and a straight link this is a generalised additive model, and with straight
    curves a multi-index model. A hierarchical prior selects the columns and smooths the curves, so
    nothing needs tuning. Time is linear in the rows.

    X may hold numbers, text, categories, dates and missing values. A label that the fit saw once or
    never counts as an average one.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The number of directions. "auto" takes the fewest that predict about as well as any.
    adjust : name, position or a list of them, optional
        Covariates, such as age, sex or batch, that enter the model but not the directions.
    likelihood : {"auto", "gaussian", "negative_binomial", "tweedie"}, default="auto"
        "gaussian" noise may be heteroscedastic, skewed and heavy-tailed. The others have a log
        link, for counts and for amounts with exact zeros. "auto" takes one of those for counts,
        many zeros or a very long upper tail, unless "gaussian" predicts clearly better.
    random_state : int, generator or None, default=0
        Samples a table of over 5,000 rows. The fit to a shorter one draws nothing at random.
    n_jobs : int, optional
        The number of threads, which never changes the result. By default, as many as BLAS uses.

    Attributes
    ----------
    n_components_ : int
    structure_found_ : bool
        Whether y is related to X at all or, with `adjust`, beyond the adjusters.
    adjusters_score_ : float or None
        The leave-one-out score of any adjusters alone. They then stand for the constant in
        ``dimension_table_``.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's share of the mean squared change in the prediction that comes from giving it
        another row's value.
    loadings_ : ndarray of shape (n_components_, n_features_in_)
        The standard deviation of each column's curve, negative if the curve falls on the whole.
        Each row has unit length.
    direction_shares_ : ndarray of shape (n_components_,)
        Each direction's share of the link's mean squared gradient, greatest first.
    shapes_ : ndarray of shape (n_features_in_,)
        "straight", "curved", "labels", "unused" or "adjusted". ``curved_`` marks the second kind.
    link_ : {"straight", "curved"}
    likelihood_ : str
    dimension_table_ : DataFrame
        Each model that was tried: its ``n_components``, ``link`` and ``n_rows``; its
        ``log_evidence`` and approximate leave-one-out ``log_predictive``, both as gains over a
        constant; its leave-one-out ``score``; and whether it was ``chosen``.
    n_outliers_ : int
        The rows whose y was so far out that it was winsorized.
    n_iter_, converged_
        The chosen model's sweeps, and whether its evidence had stopped rising.

    Examples
    --------
    >>> from lowfold.datasets import load_concrete
    >>> X = load_concrete()
    >>> y = X.pop("compressive_strength")
    >>> model = AdditiveIndexRegressor().fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.85
    True
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        adjust: Any = None,
        likelihood: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.adjust = adjust
        self.likelihood = likelihood
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to a pandas, polars or Dask frame, or to an array.

        In a contingency table whole `sample_weight` are frequencies.
        Elsewhere only their proportions matter. `groups` names each row's patient, site or
        other unit, whose rows then count for no more than their likeness leaves them worth.
        """
        check_choice("likelihood", self.likelihood, ["auto", *LIKELIHOODS])
        if hasattr(y, "shape") and is_survival(y):
            raise ValueError(
                "y should be a 1d array, but has several columns. For a time and an event use "
                "AdditiveIndexSurvival, and for several numbers SubspaceRegressor."
            )
        with threads(self.n_jobs):
            encoder, training = read_table(
                X, y, sample_weight, groups, has_classes=False, random_state=self.random_state
            )
            likelihoods = for_numbers(training.y, self.likelihood)
            analysis = self._fit(encoder, training, likelihoods, [getattr(y, "name", None)])
            self._intervals = Intervals.of(analysis, encoder, self.feature_importances_)
        return self

    @by_rows
    def predict(self, X: Any) -> np.ndarray:
        """The estimated mean of y at each row. It is never negative if no fitted y was."""
        return beside(self._means(X)[0], X)

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """Limits between which a new row's y falls with probability `level`.

        `fit` calibrates them on held-out residuals, as in conformal prediction. Their width follows
        the noise, and each side misses about equally often. After a fit with `groups` they are for
        a row of a new unit. They hold the prediction, and are never negative if no fitted y was.

        Parameters
        ----------
        X : frame or array of shape (n_samples, n_features)
        level : float, default=0.9
            If the fitted rows are too few to show so rare a miss, the residuals' tails are
            continued as Student's, with a warning.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and the upper limits. Lazy for a Dask collection.
        """
        check_is_fitted(self)
        needed, n_rows = check_level(level) / (1 - level) - 1e-9, self._intervals.n_rows
        if n_rows < needed:
            warn_caller(
                f"Intervals at level {level} need {np.ceil(needed):.0f} independent rows or "
                f"groups, but the fitted ones count as {np.floor(n_rows):.0f}. The limits are "
                "extrapolated. Lower the level, or add data."
            )
        return self._limits(X, level)

    @by_rows
    def _limits(self, X: Any, level: float) -> np.ndarray:
        with threads(self.n_jobs):
            values = self._encoder(X)
            return beside(self._intervals(values, self._model.predict(values)[0], level), X)
