"""What the predictors share whose few directions are each a sum of one curve for each column."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from lowfold import plot
from lowfold.arrays import beside
from lowfold.messages import listing
from lowfold.numerics.parallel import threads
from lowfold.partitions import TransformerMixin, by_rows
from lowfold.preprocessing.table_encoder import TableEncoder
from lowfold.state import saved
from lowfold.supervised.additive.adjusters import adjustable, adjuster_positions, refuse_targets
from lowfold.supervised.additive.reading import (
    Reading,
    column_design_effects,
    curved_columns,
    curves_table,
)
from lowfold.supervised.additive.sparse import ScreenedEncoder, SparseInputMixin
from lowfold.supervised.index_model.analysis import Analysis, analyse
from lowfold.supervised.index_model.basis import STRAIGHT, Basis
from lowfold.supervised.index_model.likelihoods import Likelihood
from lowfold.supervised.index_model.training import Training
from lowfold.validation import (
    check_columns,
    check_level,
    check_positive,
    paired_in_memory,
)

_LEADING_COLUMNS = 10


@saved(
    fitted="adjusters_score_ converged_ dimension_table_ direction_shares_ feature_importances_ "
    "likelihood_ link_ loadings_ n_components_ n_features_in_ n_iter_ n_outliers_ shapes_ "
    "structure_found_",
    added={"adjusters_score_": None},
    stored_as={
        "_design_effects": "design_effects",
        "_encoder": "encoder",
        "_model": "model",
        "_turn": "turn",
    },
)
class AdditiveIndex(
    SparseInputMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
    n_components: int | str
    adjust: Any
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
            By default all those that the directions use, the most important first.
        level : float, default=0.95
            That of the pointwise credible band, which takes the link as known.

        Returns
        -------
        DataFrame
            With the columns ``variable``; ``value``, a number in the column's own units, a date, a
            label, or None for a missing cell; ``direction``, counted from 1; and ``effect``,
            ``low`` and ``high``, in standard deviations of the direction. An adjuster has the
            direction 0, and its effect is on y or, for other likelihoods than the Gaussian, on the
            log mean, log odds or log hazard. With over two classes it has one for each ``class``.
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
        beyond = ""
        if self.adjusters_score_ is not None:
            adjusters = np.flatnonzero(self.shapes_ == "adjusted").tolist()
            names = listing(map(self._encoder.name, adjusters))
            gain = self.dimension_table_.query("chosen")["score"].iloc[-1]
            lines.append(
                f"Adjusted for {names}. In left-out rows the adjusters alone explain "
                f"{max(self.adjusters_score_, 0):.0%}, and the directions {max(gain, 0):.0%} of "
                "the rest."
            )
            beyond = " beyond the adjusters"
        if not self.structure_found_:
            lines.append(f"No relationship was found{beyond}, so the directions may be mere noise.")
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
        curves = self._curves(chosen, level)
        if "class" in curves:
            panels = curves["variable"].astype(str) + ": " + curves["class"].astype(str)
            curves["variable"] = panels.where(curves["class"].notna(), curves["variable"])
        return plot.column_curves(curves)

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
        self,
        encoder: TableEncoder,
        training: Training,
        likelihoods: list[Likelihood],
        targets: Sequence[Any] = (),
    ) -> Analysis:
        """`targets` are the names of y, which may not be adjusters."""
        dimension = check_positive("n_components", self.n_components, whole=True, auto=True)
        adjusters = adjuster_positions(self.adjust, encoder.names, encoder.n_columns, targets)
        are_classes = training.classes is not None
        refuse_targets(self.adjust, encoder, training.values, [training.y], are_classes=are_classes)
        training = adjustable(training, encoder, adjusters)
        table = training.values, encoder, training.weights
        basis, adjusting = Basis.of(*table, adjusters), Basis.of_adjusters(*table, adjusters)
        is_allowed = (basis.form == STRAIGHT) | ~np.isin(basis.column, training.straight)
        basis = basis.take(np.flatnonzero(is_allowed))
        analysis = analyse(basis, training, likelihoods, dimension, adjusting)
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
        self.shapes_[adjusters] = "adjusted"
        self.adjusters_score_ = 0.0 if len(adjusters) else None
        if analysis.adjusters_alone is not None:
            self.adjusters_score_ = float(analysis.adjusters_alone["score"])
        self.link_ = "straight" if model.link.is_straight else "curved"
        self.likelihood_ = model.likelihood.name
        self.structure_found_, self.dimension_table_ = analysis.structure_found, analysis.table
        self.n_outliers_ = int(fit.likelihood.are_outliers(fit.problem.y, fit.eta).sum())
        self.n_iter_, self.converged_ = len(fit.history), fit.converged
        return analysis

    def _curves(self, columns: np.ndarray, level: float) -> pd.DataFrame:
        def table_of(encoder: TableEncoder, columns: np.ndarray) -> pd.DataFrame:
            fitted = self._model, self._turn, encoder, self._design_effects
            return curves_table(
                *fitted, columns, check_level(level), getattr(self, "classes_", None)
            )

        if isinstance(encoder := self._encoder, ScreenedEncoder):
            return encoder.curves(table_of, encoder.pooled_slopes(self._model, self._turn), columns)
        return table_of(encoder, columns)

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
        order = order[self.shapes_[order] != "adjusted"]
        return order[: max(np.sum(self.shapes_[order] != "unused"), 1)]

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
