"""Predictors that fit a smooth link on a reducer's projection."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, column_or_1d

from lowfold.arrays import beside, is_on_device
from lowfold.model_selection.cross_fitting import HeldOut, hold_out
from lowfold.model_selection.folds import N_FOLDS, Fold, deal_folds
from lowfold.model_selection.groups import groups_option, read_groups
from lowfold.numerics.iteration import progress
from lowfold.numerics.parallel import threads
from lowfold.numerics.sampling import generator
from lowfold.partitions import ClassifierMixin, RegressorMixin, by_rows
from lowfold.preprocessing.indicators import IndicatorsMixin
from lowfold.preprocessing.outliers import winsorized
from lowfold.preprocessing.shuffle import Shuffle
from lowfold.preprocessing.table_encoder import sketch
from lowfold.preprocessing.target import Response, read_response
from lowfold.reducer import LinearReducer
from lowfold.state import saved
from lowfold.supervised.base import MIN_ROWS
from lowfold.supervised.gradient.estimator import GradientLearning
from lowfold.supervised.gradient.large_tables import Sample
from lowfold.supervised.prediction.assessment import effective_size, projections_overfit
from lowfold.supervised.prediction.calibration import (
    Calibration,
    held_out_slopes,
    model_chi_squared,
)
from lowfold.supervised.prediction.link import MeanLink, OddsLink
from lowfold.validation import (
    MatrixTable,
    TargetType,
    all_or_nothing,
    check_device_features,
    check_features,
    in_fitted_order,
    in_memory,
    is_large_sparse,
    is_matrix_table,
    paired_in_memory,
    record_columns,
    require_finite,
    require_rows,
    require_whole_labels,
    take_rows,
)

# Held-out rows outside the commonest class that fix a calibration's few weights.
_CALIBRATION_ROWS = 2000


@dataclass(frozen=True)
class TrainingRows:
    """X and y as a reducer should see them, the encoded response, and a random row order.

    `values` is X as an array, or the `sketch` of a large sparse one.
    """

    X: Any
    y: np.ndarray
    values: np.ndarray
    response: Response
    shuffle: Shuffle
    groups: np.ndarray | None

    @property
    def n_columns(self) -> int:
        return self.X.shape[1]

    @cached_property
    def can_overfit(self) -> bool:
        """Whether a reducer has columns enough to overfit its training rows."""
        size = effective_size(self.values, self.response, self.shuffle, self.groups)
        return projections_overfit(size, self.n_columns)

    def n_folds_needed(self, reducer: Any, left_out: Any) -> int:
        """How many of the folds it takes to correct a link on this `reducer`'s scores."""
        if self.can_overfit:
            return N_FOLDS
        if self.response.classes is None:
            return 0
        if self.groups is not None:
            # A few groups cannot settle a calibration, however many rows they have.
            return N_FOLDS
        codes = self.response.values[self.shuffle.distinct]
        # A linear reducer gains about one unit of χ² by chance for each column. Beside a far larger
        # gain that is harmless, and the link's own leave-one-out values serve.
        chi_squared = model_chi_squared(left_out[:, :, 0], codes)
        is_overfitted = projections_overfit(chi_squared, self.n_columns)
        if isinstance(reducer, LinearReducer) and not is_overfitted:
            return 0
        counts = np.bincount(codes)
        wanted = N_FOLDS * _CALIBRATION_ROWS / max(int(counts.sum() - counts.max()), 1)
        return min(N_FOLDS, int(np.ceil(wanted)))

    def folds(self, cv: Any) -> list[Fold]:
        """The folds of `cv`, with the classes dealt evenly."""
        y, shuffle, groups = self.response.values, self.shuffle, self.groups
        strata = None if self.response.classes is None else y
        folds = deal_folds(cv, self.values, y, strata=strata, groups=groups, shuffle=shuffle)
        if groups is not None or not isinstance(cv, Integral):
            return folds
        # The copies of a training row add nothing, and would overfit the link.
        return [Fold(rows[shuffle.originals[rows] == rows], held) for rows, held in folds]


@saved(
    fitted="n_clipped_scores_ n_features_in_ reducer_",
    stored_as={"_link": "link"},
    added={"winsorize": True, "n_clipped_scores_": None},
)
class _SubspaceModel(IndicatorsMixin, BaseEstimator):
    _target: TargetType
    _link_type: type[MeanLink] | type[OddsLink]

    def __init__(
        self,
        reducer: Any = None,
        *,
        winsorize: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.reducer = reducer
        self.winsorize = winsorize
        self.random_state = random_state
        self.n_jobs = n_jobs

    def held_out_predictions(
        self, X: Any, y: Any, *, groups: Any = None, cv: Any = N_FOLDS
    ) -> np.ndarray:
        """Predict each fold from a fit, reducer included, to the others.

        Parameters
        ----------
        X, y, groups
            As for `fit`. Whole groups are held out.
        cv : int, splitter or list of (train, test), default=5
            The number of folds, or scikit-learn's splits, which may hold a row out at most once.
            A row that is never held out gets NaN, or for classes None.
        """
        rows = clone(self)._read(X, y, groups)
        return self._corrected(self._fit_folds(rows, rows.folds(cv)), rows)

    @all_or_nothing
    def fit_and_hold_out(self, X: Any, y: Any, *, groups: Any = None, cv: Any = N_FOLDS) -> HeldOut:
        """Do both `fit` and `held_out_predictions`, in one more fit than there are folds.

        Returns
        -------
        predictions : ndarray of the shape of y
        refits : list of (transformer, ndarray)
            Each fold's reducer, and a mask of the rows that it held out.
        """
        rows = self._read(X, y, groups)
        folds = rows.folds(cv)
        left_out = self._fit_all(rows)
        raw = self._fit_folds(rows, folds)
        self._set_correction(raw, left_out, rows)
        for reducer, _ in raw.refits:
            self._share_indicators(reducer)
        return HeldOut(self._corrected(raw, rows), raw.refits)

    def summary(self) -> str:
        """The reducer's summary, and how many of its scores the link clipped."""
        check_is_fitted(self)
        lines = [getattr(self.reducer_, "summary", self.reducer_.__repr__)()]
        if self.n_clipped_scores_ is not None and (count := self.n_clipped_scores_.sum()):
            lines.append(f"{count:,} far-out score(s) were winsorized for the link.")
        return "\n".join(lines)

    def _fit(self, X: Any, y: Any, groups: Any) -> Self:
        """Fit on a sample of a large partitioned table, which a reducer of ours sees whole."""
        with threads(self.n_jobs):
            sample = Sample.of(X, y, groups, self._target, self.random_state)
        rows = self._read(sample.X, sample.y, sample.groups)
        left_out = self._fit_all(rows, None if sample.table is None else (X, y, groups))
        count = rows.n_folds_needed(self.reducer_, left_out)
        raw = self._fit_folds(rows, rows.folds(N_FOLDS)[:count] if count else [])
        self._set_correction(raw, left_out, rows)
        return self

    def _fit_all(self, rows: TrainingRows, whole: Any = None) -> Any:
        """Fit the reducer and the link, and give any leave-one-out values of the link."""
        self.reducer_, self._link, left_out, self.n_clipped_scores_ = self._fit_pair(
            rows.X, rows.y, rows.groups, rows.shuffle.distinct, whole
        )
        self._share_indicators(self.reducer_)
        return left_out

    def _share_indicators(self, reducer: Any) -> None:
        """Let a reducer that was fitted to the encoded columns take the frame itself, if it can."""
        if self._indicators is not None and isinstance(reducer, IndicatorsMixin):
            record_columns(reducer, self._indicators)

    def _for_reducer(self, X: Any, array: np.ndarray) -> Any:
        """The checked columns of `X`, with their names if they have any."""
        if self._indicators is not None:
            return pd.DataFrame(array, columns=self._indicators.names, copy=False)
        if not hasattr(self, "feature_names_in_"):
            return array
        if not is_matrix_table(X):
            return in_fitted_order(self, X)
        table = MatrixTable(array, list(self.feature_names_in_))
        if not issparse(array):
            return table.dense()
        return table if self.reducer is None or isinstance(self.reducer, LinearReducer) else array

    def _set_correction(self, raw: HeldOut, left_out: Any, rows: TrainingRows) -> None:
        """Learn how to correct the fitted link from the folds' values, or its own `left_out`."""
        raise NotImplementedError

    def _corrected(self, raw: HeldOut, rows: TrainingRows) -> np.ndarray:
        """Turn the links' held-out values into predictions of y."""
        raise NotImplementedError

    def _read(self, X: Any, y: Any, groups: Any) -> TrainingRows:
        X, y, groups = paired_in_memory(X, y, groups)
        checked = check_features(self, X, reset=True, sparse=is_large_sparse(X))
        array = sketch(checked) if issparse(checked) else checked
        response = read_response(y, len(array), self._target)
        require_rows(len(array), MIN_ROWS + 2, type(self).__name__)
        shuffle = Shuffle.of(array, response.values, generator(self.random_state))
        y = np.asarray(y, float) if response.classes is None else response.classes[response.values]
        X = self._for_reducer(X, checked)
        return TrainingRows(X, y, array, response, shuffle, read_groups(groups, len(array)))

    def _fit_pair(
        self, X: Any, y: np.ndarray, groups: np.ndarray | None, order: np.ndarray, whole: Any = None
    ) -> tuple[Any, Any, Any, np.ndarray]:
        """A fitted copy of the reducer, and the link on the rows in `order`.

        Also the link's leave-one-out values, and the number of each score that it clipped.
        `whole` is the table, response and groups of which these are a sample, if they are one.
        """
        if self.reducer is None:
            reducer = GradientLearning(random_state=self.random_state, n_jobs=self.n_jobs)
        else:
            reducer = clone(self.reducer)
        if not self.winsorize and "winsorize" in reducer.get_params():
            reducer.set_params(winsorize=False)
        undecided = [
            name
            for name, value in reducer.get_params().items()
            if name.split("__")[-1] == "target" and isinstance(value, str) and value == "auto"
        ]
        reducer.set_params(**dict.fromkeys(undecided, self._target))
        options = groups_option(reducer, groups)
        if whole and isinstance(reducer, LinearReducer):
            reducer.fit(*whole[:2], **dict.fromkeys(options, whole[2]))
        else:
            reducer.fit(X, y, **options)
        with threads(self.n_jobs), progress("Fitting the link"):
            response = read_response(y, len(y), self._target)
            winsorize = getattr(reducer, "winsorize", True) and self.winsorize
            scores, clipping = winsorized(_project(reducer, X), winsorize)
            link, left_out = self._link_type.fit(scores, response, order, groups)
        return reducer, link, left_out, clipping.counts

    def _link_values(self, X: Any) -> np.ndarray:
        if is_on_device(X) and isinstance(getattr(self, "reducer_", None), LinearReducer):
            return self._link(_project(self.reducer_, check_device_features(self, X)))
        check_is_fitted(self)
        if self._indicators is None or not isinstance(self.reducer_, IndicatorsMixin):
            checked = check_features(self, X, reset=False, sparse=is_large_sparse(X))
            X = self._for_reducer(X, checked)
        return self._link(_project(self.reducer_, X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _fit_folds(self, rows: TrainingRows, folds: list[Fold]) -> HeldOut:
        """The link at the held-out rows of each fold, from a fit to its training rows."""
        X, y, response = rows.X, rows.y, rows.response

        def fit_fold(fold: Fold) -> tuple[Any, np.ndarray]:
            training, held = fold
            order = np.arange(len(training))
            groups = None if rows.groups is None else rows.groups[training]
            reducer, link, *_ = self._fit_pair(take_rows(X, training), y[training], groups, order)
            found = link(_project(reducer, take_rows(X, held)))
            if response.classes is None:
                return reducer, found
            # A class with one row is absent from one fold, and ranks last there.
            odds = np.repeat(found.min(axis=1, keepdims=True), len(response.classes), axis=1)
            odds[:, np.unique(response.values[training])] = found
            return reducer, odds

        with threads(self.n_jobs):
            return hold_out(fit_fold, folds, len(y), self.n_jobs)


def _project(reducer: Any, X: Any) -> np.ndarray:
    scores = np.asarray(in_memory(reducer.transform(X)), dtype=np.float64)
    require_finite(scores, "The reducer's output")
    return scores


@saved("SubspaceRegressor", fitted="shrinkage_", stored_as={"_is_single": "is_single"})
class SubspaceRegressor(RegressorMixin, _SubspaceModel):
    """Predict numbers by a smooth function of a reducer's projection.

    The link is an index model of the scores: a straight function or a sparse Gaussian process
    (Rasmussen and Williams, 2006), with a likelihood chosen as in `AdditiveIndexRegressor`.
    With fewer than eight rows for each column the reducer's training scores are overfitted, so five
    more fits measure, on held-out rows, how far to shrink its predictions towards the mean.
    For a large table in Dask, in a memory map or on a device, a linear reducer of this library sees
    all the rows, and any other a sample. The link always sees at most 60,000.

    Parameters
    ----------
    reducer : transformer, optional
        Any scikit-learn transformer; by default `GradientLearning`. A copy is fitted, and told that
        y is continuous if it has ``target="auto"``.
    winsorize : bool, default=True
        Whether the link clips far-out scores for its fit. False is passed on to the reducer, and a
        reducer's own False holds for the link too.
    random_state : int, generator or None, default=0
        Orders the rows for the link, and deals the folds.
    n_jobs : int, optional
        The number of threads, which never changes the result. By default, as many as BLAS uses.

    Attributes
    ----------
    reducer_ : transformer
        The fitted reducer. Its ``n_clipped_`` counts the cells of X that it winsorized.
    n_clipped_scores_ : ndarray of shape (n_scores,)
        The number of values of each score that the link clipped.
    shrinkage_ : ndarray of shape (n_targets,)
        The factor, at most 1, that multiplies departures from the mean.

    Examples
    --------
    >>> from lowfold.datasets import make_swiss_roll
    >>> X, y, _ = make_swiss_roll(600)
    >>> SubspaceRegressor().fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.97
    True
    """

    _target, _link_type = "continuous", MeanLink

    @all_or_nothing
    def fit(self, X: Any, y: Any, *, groups: Any = None) -> Self:
        """Fit the reducer and the link. `y` has shape (n_samples,) or (n_samples, n_targets).

        `groups` label the independent units, and are passed on to a reducer that takes them.
        """
        return self._fit(X, y, groups)

    @by_rows
    def predict(self, X: Any) -> np.ndarray:
        """The estimated mean of y at each row of `X`."""
        departures = self._link_values(X) - self._link.mean
        estimates = self._link.mean + self.shrinkage_ * departures
        return beside(estimates[:, 0] if self._is_single else estimates, X)

    def _set_correction(self, raw: HeldOut, left_out: Any, rows: TrainingRows) -> None:
        self._is_single, self.shrinkage_ = rows.response.is_single, np.ones(len(rows.response.mean))
        if rows.can_overfit:
            Y = rows.y.reshape(len(rows.y), -1)
            self.shrinkage_ = held_out_slopes(raw.predictions[raw.is_held], Y[raw.is_held])

    def _corrected(self, raw: HeldOut, rows: TrainingRows) -> np.ndarray:
        values, Y = raw.predictions, rows.y.reshape(raw.predictions.shape)
        shrunk = values.copy()
        if rows.can_overfit:
            # The other folds fit each correction, or the R² of noise would be biased upwards.
            for held, others in raw.against_others():
                mean, slopes = Y[others].mean(axis=0), held_out_slopes(values[others], Y[others])
                shrunk[held] = mean + slopes * (values[held] - mean)
        return shrunk.reshape(rows.y.shape)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


@saved("SubspaceClassifier", fitted="classes_", stored_as={"_calibration": "calibration"})
class SubspaceClassifier(ClassifierMixin, _SubspaceModel):
    """Predict classes by a smooth function of a reducer's projection.

    The link is an index model of the scores, whose log odds are straight or a sparse Gaussian
    process. With over three scores it is stacked with a kernel ridge regression. The weights also
    calibrate it, as in Platt (1999), on leave-one-out values. Those could overfit with `groups`,
    few rows or a weak signal for the number of columns, or a reducer other than a linear one of
    this library. Up to five more fits of both the reducer and the link then give held-out values.
    For a large table in Dask, in a memory map or on a device, a linear reducer of this library sees
    all the rows. Any other, and the further fits, see a sample. The link sees at most 60,000.

    Parameters
    ----------
    reducer : transformer, optional
        Any scikit-learn transformer; by default `GradientLearning`. A copy is fitted, and told that
        y holds classes if it has ``target="auto"``.
    winsorize : bool, default=True
        Whether the link clips far-out scores for its fit. False is passed on to the reducer, and a
        reducer's own False holds for the link too.
    random_state : int, generator or None, default=0
        Orders the rows for the link, and deals the folds.
    n_jobs : int, optional
        The number of threads, which never changes the result. By default, as many as BLAS uses.

    Attributes
    ----------
    reducer_ : transformer
        The fitted reducer. Its ``n_clipped_`` counts the cells of X that it winsorized.
    n_clipped_scores_ : ndarray of shape (n_scores,)
        The number of values of each score that the link clipped.
    classes_ : ndarray of shape (n_classes,)

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> SubspaceClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    _target, _link_type = "classes", OddsLink

    @all_or_nothing
    def fit(self, X: Any, y: Any, *, groups: Any = None) -> Self:
        """Fit the reducer, the link and the calibration. `y` holds one label for each row.

        `groups` label the independent units, and are passed on to a reducer that takes them.
        """
        return self._fit(X, y, groups)

    @by_rows
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The log of `predict_proba`."""
        return beside(self._log_probabilities(X), X)

    @by_rows
    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities, with one column for each of `classes_`."""
        return beside(np.exp(self._log_probabilities(X)), X)

    @by_rows
    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row of `X`."""
        best = self._log_probabilities(X).argmax(axis=1)
        labels = self.classes_[best]
        return beside(labels, X) if labels.dtype.kind in "biuf" else labels

    def _log_probabilities(self, X: Any) -> np.ndarray:
        odds = self._link_values(X)
        return self._calibration.log_probabilities(odds)

    def _set_correction(self, raw: HeldOut, left_out: Any, rows: TrainingRows) -> None:
        odds, judged = left_out, rows.shuffle.distinct[: len(left_out)]
        # Only the folds that `fit` takes, so that `fit_and_hold_out` gives the same model.
        if refits := raw.refits[: rows.n_folds_needed(self.reducer_, left_out)]:
            judged = np.any([held for _, held in refits], axis=0)
            odds = raw.predictions[judged]
        self.classes_ = np.unique(rows.y)
        self._calibration = Calibration.fit(odds, rows.response.values, judged)

    def _corrected(self, raw: HeldOut, rows: TrainingRows) -> np.ndarray:
        odds, codes = raw.predictions, rows.response.values
        # A few groups are too few to judge a calibration that was fitted to them.
        pairs = raw.against_others() if rows.groups is not None else []
        best = np.zeros(len(codes), int)
        for held, others in pairs or [(raw.is_held, raw.is_held)]:
            calibration = Calibration.fit(odds[others], codes, others)
            best[held] = calibration.log_probabilities(odds[held]).argmax(axis=1)
        labels = np.unique(rows.y)[best]
        return labels if raw.is_held.all() else np.where(raw.is_held, labels, np.array(None))

    def _read(self, X: Any, y: Any, groups: Any) -> TrainingRows:
        X, y, groups = paired_in_memory(X, y, groups)
        if y is not None:
            y = column_or_1d(y, warn=True) if np.ndim(np.asarray(y)) > 1 else y
            require_whole_labels(y)
        return super()._read(X, y, groups)
