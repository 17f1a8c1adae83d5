"""Predictors whose few directions are each a sum of one curve for each column."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from lowfold import plot
from lowfold.arrays import beside
from lowfold.numerics.parallel import threads
from lowfold.partitions import ClassifierMixin, RegressorMixin, TransformerMixin, by_rows
from lowfold.preprocessing.table_encoder import TableEncoder
from lowfold.state import saved
from lowfold.supervised.additive.reading import (
    Reading,
    column_design_effects,
    curved_columns,
    curves_table,
)
from lowfold.supervised.additive.table import read_table
from lowfold.supervised.index_model.analysis import analyse
from lowfold.supervised.index_model.basis import Basis
from lowfold.supervised.index_model.likelihoods import Likelihood
from lowfold.supervised.index_model.targets import LIKELIHOODS, for_classes, for_numbers
from lowfold.supervised.index_model.training import Training
from lowfold.validation import (
    all_or_nothing,
    check_choice,
    check_columns,
    check_level,
    check_positive,
    paired_in_memory,
)

_LEADING_COLUMNS = 10


@saved(
    fitted="converged_ dimension_table_ direction_shares_ feature_importances_ likelihood_ "
    "link_ loadings_ n_components_ n_features_in_ n_iter_ n_outliers_ shapes_ structure_found_",
    stored_as={
        "_design_effects": "design_effects",
        "_encoder": "encoder",
        "_model": "model",
        "_turn": "turn",
    },
)
class _AdditiveIndex(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    n_components: int | str
    random_state: Any
    n_jobs: int | None

    @by_rows
    def transform(self, X: Any) -> np.ndarray:
        """Each row's scores on the directions, which had mean 0 and variance 1 in the fit.

        Returns
        -------
        ndarray of shape (n_samples, n_components_)
        """
        check_is_fitted(self)
        with threads(self.n_jobs):
            return beside((self._turn @ self._model.scores(self._encoder(X))).T, X)

    def curves(self, columns: Any = None, level: float = 0.95) -> pd.DataFrame:
        """What each column adds to each direction. A row's score is the sum over its cells.

        Parameters
        ----------
        columns : name, position or a list of them, optional
            By default all those that the model uses, the most important first.
        level : float, default=0.95
            That of the pointwise credible band, which takes the link as known.

        Returns
        -------
        DataFrame
            With the columns ``variable``; ``value``, a number in the column's own units, a date, a
            label, or None for a missing cell; ``direction``, counted from 1; and ``effect``,
            ``low`` and ``high``, in standard deviations of the direction.
        """
        check_is_fitted(self)
        chosen = self._ranking() if columns is None else self._positions(columns)
        return self._curves(chosen, level)

    def summary(self) -> str:
        """The dimension, the link, and the leading columns with their importances and shapes."""
        check_is_fitted(self)
        lines = [
            f"{self.n_components_} direction(s) and a {self.link_} link; {self.likelihood_} y.",
            f"{self.curved_.sum()} column(s) curve." if self.curved_.any() else "No column curves.",
        ]
        if not self.structure_found_:
            lines.append("No relationship was found, so the directions may be mere noise.")
        if self.n_outliers_:
            lines.append(f"{self.n_outliers_} far-out value(s) of y were winsorized.")
        for column in self._ranking()[:_LEADING_COLUMNS]:
            name, share = self._encoder.name(column), self.feature_importances_[column]
            lines.append(f"{share:7.1%}  {name} ({self.shapes_[column]})")
        return "\n".join(lines)

    def plot_curves(self, columns: Any = None, level: float = 0.95) -> Any:
        """Plot the `curves` of these columns, by default the six most important, as a figure."""
        check_is_fitted(self)
        chosen = self._ranking()[:6] if columns is None else self._positions(columns)
        return plot.column_curves(self._curves(chosen, level))

    def plot_directions(self, X: Any, y: Any) -> Any:
        """Plot `y` along the leading directions, beside the importances, as a figure."""
        X, y = paired_in_memory(X, y)
        scores = np.asarray(self.transform(X))
        names = map(str, map(self._encoder.name, range(self.n_features_in_)))
        return plot.reduction_figure(
            scores,
            y,
            classes=hasattr(self, "classes_"),
            name=getattr(y, "name", None) or "y",
            importances=dict(zip(names, self.feature_importances_, strict=True)),
        )

    @property
    def curved_(self) -> np.ndarray:
        return self.shapes_ == "curved"

    def _fit(
        self, encoder: TableEncoder, training: Training, likelihoods: list[Likelihood]
    ) -> None:
        dimension = check_positive("n_components", self.n_components, whole=True, auto=True)
        basis = Basis.of(training.values, encoder, training.weights)
        analysis = analyse(basis, training, likelihoods, dimension)
        fit, model, reading = analysis.fit, analysis.model, Reading.of(analysis, training)
        self._encoder, self._model, self._turn = encoder, model, reading.turn
        self._design_effects = column_design_effects(fit, training)
        self.n_features_in_ = encoder.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if encoder.names is not None and all(isinstance(name, str) for name in encoder.names):
            self.feature_names_in_ = np.array(encoder.names, dtype=object)
        self.n_components_, self.direction_shares_ = len(reading.turn), reading.shares
        self.loadings_, self.feature_importances_ = reading.loadings, reading.importances
        self.shapes_ = np.where(curved_columns(model), "curved", "straight")
        self.shapes_[list(encoder.labels)] = "labels"
        self.shapes_[~reading.loadings.any(axis=0)] = "unused"
        self.link_ = "straight" if model.link.is_straight else "curved"
        self.likelihood_ = model.likelihood.name
        self.structure_found_, self.dimension_table_ = analysis.structure_found, analysis.table
        self.n_outliers_ = int(fit.likelihood.are_outliers(fit.problem.y, fit.eta).sum())
        self.n_iter_, self.converged_ = len(fit.history), fit.converged

    def _curves(self, columns: np.ndarray, level: float) -> pd.DataFrame:
        fitted = self._model, self._turn, self._encoder, self._design_effects
        return curves_table(*fitted, columns, check_level(level))

    def _means(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        with threads(self.n_jobs):
            return self._model.predict(self._encoder(X))

    def _positions(self, columns: Any) -> np.ndarray:
        """A frame's names come first, even if they are numbers."""
        names, wanted = self._encoder.names or [], np.atleast_1d(columns).tolist()
        if all(name in names for name in wanted) and np.asarray(columns).dtype != bool:
            return np.array([names.index(name) for name in wanted], dtype=int)
        return check_columns(self, columns)

    def _ranking(self) -> np.ndarray:
        order = np.argsort(-self.feature_importances_, kind="stable")
        return order[: max(np.sum(self.shapes_ != "unused"), 1)]

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


@saved("AdditiveIndexRegressor")
class AdditiveIndexRegressor(RegressorMixin, _AdditiveIndex):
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
        Whether y is related to X at all.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's share of the mean squared change in the prediction that comes from giving it
        another row's value.
    loadings_ : ndarray of shape (n_components_, n_features_in_)
        The standard deviation of each column's curve, negative if the curve falls on the whole.
        Each row has unit length.
    direction_shares_ : ndarray of shape (n_components_,)
        Each direction's share of the link's mean squared gradient, greatest first.
    shapes_ : ndarray of shape (n_features_in_,)
        "straight", "curved", "labels" or "unused". ``curved_`` marks the second kind.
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
        likelihood: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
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
        with threads(self.n_jobs):
            encoder, training = read_table(
                X, y, sample_weight, groups, has_classes=False, random_state=self.random_state
            )
            self._fit(encoder, training, for_numbers(training.y, self.likelihood))
        return self

    @by_rows
    def predict(self, X: Any) -> np.ndarray:
        """The estimated mean of y at each row. It is never negative if no fitted y was."""
        return beside(self._means(X)[0], X)


@saved("AdditiveIndexClassifier", fitted="classes_")
class AdditiveIndexClassifier(ClassifierMixin, _AdditiveIndex):
    """Predict classes by an additive multi-index model: sufficient dimension reduction by curves.

    This is `AdditiveIndexRegressor` with a logistic or softmax likelihood. Its probabilities are
    averaged over the posterior, and need no further calibration. With a straight
    link, K classes have up to K − 1 directions. There may be at most 200 classes.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The number of directions. "auto" takes the fewest that predict about as well as any.
    random_state : int, generator or None, default=0
        Samples a table of over 5,000 rows. The fit to a shorter one draws nothing at random.
    n_jobs : int, optional
        The number of threads, which never changes the result. By default, as many as BLAS uses.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The other attributes are those of `AdditiveIndexRegressor`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = AdditiveIndexClassifier().fit(X[::2], y[::2])
    >>> model.n_components_, model.score(X[1::2], y[1::2]) > 0.9
    (2, True)
    """

    def __init__(
        self, n_components: int | str = "auto", *, random_state: Any = 0, n_jobs: int | None = None
    ) -> None:
        self.n_components = n_components
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit as `AdditiveIndexRegressor.fit` does. `y` holds one label for each row."""
        with threads(self.n_jobs):
            encoder, training = read_table(
                X, y, sample_weight, groups, has_classes=True, random_state=self.random_state
            )
            assert training.classes is not None
            self._fit(encoder, training, for_classes(len(training.classes)))
        self.classes_ = training.classes
        return self

    @by_rows
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probabilities, with one column for each of `classes_`."""
        return beside(self._means(X).T, X)

    @by_rows
    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        best = self._means(X).argmax(axis=0)
        labels = self.classes_[best]
        return beside(labels, X) if labels.dtype.kind in "biuf" else labels
