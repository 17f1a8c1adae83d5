"""The linear model that a survival model has to beat."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from lowfold.model_selection.survival import SurvivalMixin
from lowfold.numerics.iteration import iterate
from lowfold.numerics.linalg import leading_eigenpairs
from lowfold.numerics.survival import RiskSets, TimeGrid, relative_hazards
from lowfold.preprocessing.indicators import one_hot
from lowfold.preprocessing.survival import Survival, joined
from lowfold.preprocessing.table_encoder import TableEncoder, as_table
from lowfold.validation import all_or_nothing, check_sample_weight, paired_in_memory


class RidgeCox(SurvivalMixin, BaseEstimator):
    """Cox's regression with Efron's ties and a ridge penalty, as a baseline for any table.

    Labels become indicators, and a missing cell takes its column's mean.

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        The penalty is alpha / 2 times the sum of squares of the standardised columns' coefficients.
        "auto" maximises the evidence, by MacKay's (1992) updates.

    Attributes
    ----------
    coef_ : ndarray
        The log hazard ratios for one unit of each column of numbers, and then for each label.
    alpha_ : float

    Examples
    --------
    >>> RidgeCox(0).fit([[1], [0], [1], [0]], ([1, 2, 3, 4], [1, 1, 1, 0])).coef_.round(2)
    array([0.94])
    """

    def __init__(self, alpha: float | str = "auto") -> None:
        self.alpha = alpha

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a frame or an array, and a y such as `AdditiveIndexSurvival` takes."""
        if self.alpha != "auto" and (isinstance(self.alpha, str) or not self.alpha >= 0):
            raise ValueError(f"alpha is {self.alpha!r}. Give 'auto', or a number from 0 up.")
        X, y, sample_weight = paired_in_memory(X, joined(y), sample_weight)
        X = as_table(X)
        outcome, weights = Survival.of(y, len(X)), check_sample_weight(sample_weight, len(X))
        outcome.require_events(kept := weights > 0)
        self._encoder = TableEncoder.of(X)
        values, weights = self._numbers(X)[kept], weights[kept] / weights[kept].mean()
        self._mean = weights @ np.nan_to_num(values) / (weights @ ~np.isnan(values) + 1e-300)
        values = np.nan_to_num(values - self._mean)
        scale = np.sqrt(weights @ values**2 / len(values))
        values /= (scale := np.where(np.ptp(values, axis=0) > 0, scale, np.inf))
        time, event = outcome.time[kept], outcome.event[kept]
        slopes, self.alpha_ = _ridge_cox(values, time, event, weights, self.alpha)
        self.coef_, self.n_features_in_ = slopes / scale, X.shape[1]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The log of each row's hazard, relative to that of the average row."""
        check_is_fitted(self)
        return np.nan_to_num(self._numbers(X) - self._mean) @ self.coef_

    def _numbers(self, X: Any) -> np.ndarray:
        counts = {j: len(labels) for j, labels in self._encoder.labels.items()}
        return one_hot(self._encoder(X), {j: range(n == 2, n) for j, n in counts.items()})


def _ridge_cox(
    X: np.ndarray, time: np.ndarray, event: np.ndarray, weights: np.ndarray, alpha: float | str
) -> tuple[np.ndarray, float]:
    """Newton's method on the principal scores, of which a wide table has only as many as rows."""
    if not X.any():
        return np.zeros(X.shape[1]), 0.0
    if X.shape[1] > len(X):
        squares, left = leading_eigenpairs(X @ X.T, rtol=1e-10)
        axes = X.T @ left / np.sqrt(squares)
    else:
        axes = leading_eigenpairs(X.T @ X, rtol=1e-10)[1]
    grid = TimeGrid(np.unique(time[event]))
    Z, codes, n_times = (X @ axes).T, grid(time, event).astype(int), len(grid.times)

    def objective(slopes: np.ndarray, penalty: float) -> float:
        log_hazards = RiskSets.of(codes, weights, slopes @ Z, n_times).log_hazards[codes]
        return weights @ (event * (slopes @ Z) + log_hazards) - penalty * slopes @ slopes / 2

    def step(state: tuple[np.ndarray, float]) -> tuple[tuple[np.ndarray, float], float]:
        slopes, penalty = state
        eta = slopes @ Z
        sets, hazards = RiskSets.of(codes, weights, eta, n_times), weights * relative_hazards(eta)
        gradient = Z @ (weights * event - hazards * sets.exposures[codes])
        root, sizes = sets.information_root(codes, hazards, Z)
        information, turn = np.linalg.eigh((root * sizes) @ root.T)
        information = np.maximum(information, 1e-9)
        # The evidence is maximised on the likelihood's quadratic approximation.
        score = turn.T @ gradient + information * (turn.T @ slopes)
        for _ in range(50 * (alpha == "auto")):
            freedom = np.sum(information / (information + penalty))
            penalty = (freedom + 0.01) / (np.sum((score / (information + penalty)) ** 2) + 1e-6)
        change, before = (
            turn @ (score / (information + penalty)) - slopes,
            objective(slopes, penalty),
        )
        while objective(slopes + change, penalty) < before - 1e-9 * abs(before):
            change /= 2
        return (slopes + change, penalty), np.std(change @ Z)

    start = np.zeros(len(Z)), float(X.shape[1] if alpha == "auto" else alpha)
    tol = 1e-3 if alpha == "auto" else 1e-8
    slopes, penalty = iterate(step, start, tol=tol, max_iter=50).state
    return axes @ slopes, float(penalty)
