"""Predictors that fit a smooth link on a reducer's projection."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import column_or_1d

from lowfold.numerics.iteration import progress
from lowfold.numerics.parallel import thread_map, threads
from lowfold.numerics.sampling import Shuffle, folds, generator
from lowfold.supervised.calibration import Calibration, held_out_slopes
from lowfold.supervised.gradient_learning import MIN_ROWS, GradientLearning
from lowfold.supervised.link import MeanLink, OddsLink
from lowfold.supervised.response import Response, read_response
from lowfold.validation import (
    TargetType,
    check_features,
    in_fitted_order,
    require_finite,
    require_rows,
    require_whole_labels,
    take_rows,
)

_N_FOLDS = 5


class _SubspaceModel(BaseEstimator):
    _target: TargetType
    _link_type: type[MeanLink] | type[OddsLink]

    def __init__(
        self, reducer: Any = None, *, random_state: Any = 0, n_jobs: int | None = None
    ) -> None:
        self.reducer = reducer
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _read(self, X: Any, y: Any) -> tuple[Any, np.ndarray, Response, Shuffle]:
        """X and y as the reducer should see them, the encoded response, and a random row order."""
        array = check_features(self, X, reset=True)
        response = read_response(y, len(array), self._target)
        require_rows(len(array), MIN_ROWS + 2, type(self).__name__)
        shuffle = Shuffle.of(array, response.values, generator(self.random_state))
        y = np.asarray(y, float) if response.classes is None else response.classes[response.values]
        return X if hasattr(self, "feature_names_in_") else array, y, response, shuffle

    def _fit_pair(self, X: Any, y: np.ndarray, order: np.ndarray) -> tuple[Any, Any]:
        """Fit a copy of the reducer, and the link on the scores of the rows in `order`."""
        if self.reducer is None:
            reducer = GradientLearning(random_state=self.random_state, n_jobs=self.n_jobs)
        else:
            reducer = clone(self.reducer)
        undecided = [
            name
            for name, value in reducer.get_params().items()
            if name.split("__")[-1] == "target" and isinstance(value, str) and value == "auto"
        ]
        reducer.set_params(**dict.fromkeys(undecided, self._target)).fit(X, y)
        with threads(self.n_jobs), progress("Fitting the link"):
            response = read_response(y, len(y), self._target)
            return reducer, self._link_type.fit(_project(reducer, X), response, order)

    def _link_values(self, X: Any) -> np.ndarray:
        array = check_features(self, X, reset=False)
        X = in_fitted_order(self, X) if hasattr(self, "feature_names_in_") else array
        return self._link(_project(self.reducer_, X))

    def _held_out_values(
        self, X: Any, y: np.ndarray, response: Response, shuffle: Shuffle
    ) -> np.ndarray:
        """The link at each row, from a fit that saw neither the row nor any copy of it."""
        strata = None if response.classes is None else response.values

        def values(fold: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
            training, held_out = fold
            reducer, link = self._fit_pair(
                take_rows(X, training), y[training], np.arange(len(training))
            )
            found = link(_project(reducer, take_rows(X, held_out)))
            if strata is None:
                return found
            # A class with one row is absent from one fold, and ranks last there.
            odds = np.repeat(found.min(axis=1, keepdims=True), strata.max() + 1, axis=1)
            odds[:, np.unique(strata[training])] = found
            return odds

        splits, parts = folds(shuffle.distinct, _N_FOLDS, strata), []
        with threads(self.n_jobs), progress("Predicting held-out rows") as tick:
            for part in thread_map(values, splits):
                parts.append(part)
                tick()
        position = np.empty(len(y), int)
        position[np.concatenate([rows for _, rows in splits])] = np.arange(shuffle.n_distinct)
        return np.concatenate(parts)[position[shuffle.originals]]


def _can_overfit(X: Any, shuffle: Shuffle) -> bool:
    """Whether the reducer has columns enough to make its training scores flatter the link."""
    return 8 * np.shape(X)[1] > shuffle.n_distinct


def _project(reducer: Any, X: Any) -> np.ndarray:
    scores = np.asarray(reducer.transform(X), dtype=np.float64)
    require_finite(scores, "The reducer's output")
    return scores


class SubspaceRegressor(RegressorMixin, _SubspaceModel):
    """Predict numbers by a smooth function of a reducer's projection.

    The link is a low-rank Gaussian process whose metric and noise level maximise the evidence.
    With fewer than eight rows for each column the reducer's training scores flatter it, so five
    more fits measure, on held-out rows, how far to shrink its predictions towards the mean.

    Parameters
    ----------
    reducer : transformer, optional
        Any scikit-learn transformer; by default `GradientLearning`. A copy is fitted, and told that
        y is continuous if it has ``target="auto"``.
    random_state : int, generator or None, default=0
        Chooses the landmarks and the folds.
    n_jobs : int, optional
        The number of threads, which never changes the result. By default, as many as BLAS uses.

    Attributes
    ----------
    reducer_ : transformer
        The fitted reducer.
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

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the reducer and the link. `y` has shape (n_samples,) or (n_samples, n_targets)."""
        X, y, response, shuffle = self._read(X, y)
        self.reducer_, self._link = self._fit_pair(X, y, shuffle.distinct)
        self._is_single, self.shrinkage_ = response.is_single, np.ones(len(response.mean))
        if _can_overfit(X, shuffle):
            held_out = self._held_out_values(X, y, response, shuffle)
            self.shrinkage_ = held_out_slopes(held_out, y.reshape(held_out.shape))
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The estimated mean of y at each row of `X`."""
        departures = self._link_values(X) - self._link.mean
        estimates = self._link.mean + self.shrinkage_ * departures
        return estimates[:, 0] if self._is_single else estimates

    def held_out_predictions(self, X: Any, y: Any) -> np.ndarray:
        """Predict each fifth of the rows from a fit, reducer included, to the other four."""
        X, y, response, shuffle = clone(self)._read(X, y)
        values = self._held_out_values(X, y, response, shuffle)
        if _can_overfit(X, shuffle):
            slopes = held_out_slopes(values, y.reshape(values.shape))
            values = response.mean + slopes * (values - response.mean)
        return values.reshape(y.shape)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class SubspaceClassifier(ClassifierMixin, _SubspaceModel):
    """Predict classes by a smooth function of a reducer's projection.

    The link is a kernel logistic regression. Its flexibility is chosen, and its output calibrated,
    on held-out rows, from five more fits of both the reducer and the link, because the training
    rows' own projections separate perfectly whenever the columns outnumber them.

    Parameters
    ----------
    reducer : transformer, optional
        Any scikit-learn transformer; by default `GradientLearning`. A copy is fitted, and told that
        y holds classes if it has ``target="auto"``.
    random_state : int, generator or None, default=0
        Chooses the landmarks and the folds.
    n_jobs : int, optional
        The number of threads, which never changes the result. By default, as many as BLAS uses.

    Attributes
    ----------
    reducer_ : transformer
        The fitted reducer.
    classes_ : ndarray of shape (n_classes,)

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> SubspaceClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    _target, _link_type = "classes", OddsLink

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the reducer, the link and the calibration. `y` holds one label for each row."""
        X, y, response, shuffle = self._read(X, y)
        self.classes_ = np.unique(y)
        self.reducer_, self._link = self._fit_pair(X, y, shuffle.distinct)
        odds = self._held_out_values(X, y, response, shuffle)
        self._calibration = Calibration.fit(odds, response.values)
        return self

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The log of `predict_proba`."""
        odds = self._link_values(X)
        return self._calibration.log_probabilities(odds)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities, with one column for each of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row of `X`."""
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def held_out_predictions(self, X: Any, y: Any) -> np.ndarray:
        """Predict each fifth of the rows from a fit, reducer included, to the other four."""
        X, y, response, shuffle = clone(self)._read(X, y)
        odds = self._held_out_values(X, y, response, shuffle)
        logs = Calibration.fit(odds, response.values).log_probabilities(odds)
        return np.unique(y)[logs.argmax(axis=1)]

    def _read(self, X: Any, y: Any) -> tuple[Any, np.ndarray, Response, Shuffle]:
        if y is not None:
            y = column_or_1d(y, warn=True) if np.ndim(np.asarray(y)) > 1 else y
            require_whole_labels(y)
        return super()._read(X, y)
