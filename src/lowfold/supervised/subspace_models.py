"""Predictors that fit a smooth link on a reducer's projection."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import column_or_1d

from lowfold.numerics.iteration import progress
from lowfold.numerics.parallel import thread_map, threads
from lowfold.numerics.sampling import folds, generator, shuffled_order
from lowfold.supervised.calibration import Calibration
from lowfold.supervised.gradient_learning import MIN_ROWS, GradientLearning
from lowfold.supervised.link import Link, fit_link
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

    def __init__(
        self, reducer: Any = None, *, random_state: Any = 0, n_jobs: int | None = None
    ) -> None:
        self.reducer = reducer
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _read(self, X: Any, y: Any) -> tuple[Any, np.ndarray, Response, np.ndarray]:
        """X and y as the reducer should see them, the encoded response, and a random row order."""
        array = check_features(self, X, reset=True)
        response = read_response(y, len(array), self._target)
        require_rows(len(array), MIN_ROWS + 2, type(self).__name__)
        order = shuffled_order(array, response.values, generator(self.random_state))
        y = np.asarray(y, float) if response.classes is None else response.classes[response.values]
        return X if hasattr(self, "feature_names_in_") else array, y, response, order

    def _fit_pair(self, X: Any, y: np.ndarray, order: np.ndarray) -> tuple[Any, Link]:
        """Fit a copy of the reducer, and the link on its scores."""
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
            return reducer, fit_link(_project(reducer, X), response, order)

    def _estimates(self, X: Any) -> np.ndarray:
        array = check_features(self, X, reset=False)
        names = getattr(self, "feature_names_in_", None)
        return self._link(
            _project(self.reducer_, array if names is None else in_fitted_order(X, names))
        )

    def _held_out_estimates(
        self, X: Any, y: np.ndarray, response: Response, order: np.ndarray
    ) -> np.ndarray:
        """Each row's conditional mean, or class probabilities, from a fit that never saw it."""
        classes = response.classes
        estimates = np.zeros((len(y), len(response.mean if classes is None else classes)))

        def fill(fold: tuple[np.ndarray, np.ndarray]) -> None:
            training, held_out = fold
            reducer, link = self._fit_pair(
                take_rows(X, training), y[training], np.arange(len(training))
            )
            values = link(_project(reducer, take_rows(X, held_out)))
            if classes is None:
                estimates[held_out] = values
            else:
                seen = np.unique(response.values[training])  # a rare class may be absent
                estimates[np.ix_(held_out, seen)] = _by_class(values, len(seen))

        splits = folds(order, _N_FOLDS, None if classes is None else response.values)
        with threads(self.n_jobs), progress("Predicting held-out rows") as tick:
            for _ in thread_map(fill, splits):
                tick()
        return estimates


def _project(reducer: Any, X: Any) -> np.ndarray:
    scores = np.asarray(reducer.transform(X), dtype=np.float64)
    require_finite(scores, "The reducer's output")
    return scores


def _by_class(estimates: np.ndarray, n_classes: int) -> np.ndarray:
    """A column for every class: the link gives only the second of two."""
    return np.hstack([1 - estimates, estimates]) if n_classes == 2 else estimates


class SubspaceRegressor(RegressorMixin, _SubspaceModel):
    """Predict numbers by a smooth function of a reducer's projection.

    The link is a low-rank Gaussian process whose metric and noise level maximise the evidence.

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

    Examples
    --------
    >>> from lowfold.datasets import make_swiss_roll
    >>> X, y, _ = make_swiss_roll(600)
    >>> SubspaceRegressor().fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.97
    True
    """

    _target = "continuous"

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the reducer and the link. `y` has shape (n_samples,) or (n_samples, n_targets)."""
        X, y, response, order = self._read(X, y)
        self.reducer_, self._link = self._fit_pair(X, y, order)
        self._is_single = response.is_single
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The estimated mean of y at each row of `X`."""
        estimates = self._estimates(X)
        return estimates[:, 0] if self._is_single else estimates

    def held_out_predictions(self, X: Any, y: Any) -> np.ndarray:
        """Predict each fifth of the rows from a fit, reducer included, to the other four."""
        X, y, response, order = clone(self)._read(X, y)
        return self._held_out_estimates(X, y, response, order).reshape(y.shape)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class SubspaceClassifier(ClassifierMixin, _SubspaceModel):
    """Predict classes by a smooth function of a reducer's projection.

    The link is a low-rank Gaussian process fitted to the class indicators. Its output is calibrated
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

    _target = "classes"

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the reducer, the link and the calibration. `y` holds one label for each row."""
        X, y, response, order = self._read(X, y)
        self.classes_ = np.unique(y)
        self.reducer_, self._link = self._fit_pair(X, y, order)
        held_out = self._held_out_estimates(X, y, response, order)
        self._calibration = Calibration.fit(held_out, response.values)
        return self

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The log of `predict_proba`."""
        estimates = self._estimates(X)
        return self._calibration.log_probabilities(_by_class(estimates, len(self.classes_)))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities, with one column for each of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row of `X`."""
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def held_out_predictions(self, X: Any, y: Any) -> np.ndarray:
        """Predict each fifth of the rows from a fit, reducer included, to the other four."""
        X, y, response, order = clone(self)._read(X, y)
        return np.unique(y)[self._held_out_estimates(X, y, response, order).argmax(axis=1)]

    def _read(self, X: Any, y: Any) -> tuple[Any, np.ndarray, Response, np.ndarray]:
        if y is not None:
            y = column_or_1d(y, warn=True) if np.ndim(np.asarray(y)) > 1 else y
            require_whole_labels(y)
        return super()._read(X, y)
