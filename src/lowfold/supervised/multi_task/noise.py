"""Student's likelihood with a noise variance for each task."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lowfold.supervised.index_model.fit import Fit
from lowfold.supervised.index_model.likelihoods import MultivariateGaussian

# Each task's noise variance is shrunk towards the common one, as by this many rows.
_PRIOR_ROWS = 10
# Added to the noise variance. Without a large floor, the likelihood of separable classes would grow
# without bound as the link sharpened into a step.
_FLOOR, _CLASS_FLOOR = 1e-6, 0.2
# Classes get Gaussian tails, since Student's would downweight the rows of a rare class as outliers.
_DEGREES_OF_FREEDOM, _NORMAL = 10.0, 1e6


@dataclass(frozen=True)
class TaskNoise(MultivariateGaussian):
    """The likelihood of rows in these `tasks`. Its `variances` have a column for each row.

    Classes are fitted by least squares too, so that f₀ and fₜ add up on the scale of the results.
    Their tasks share one variance, since indicators have no units in which tasks could differ.
    """

    tasks: np.ndarray
    is_indicator: bool
    has_normal_tails: bool = False

    @classmethod
    def of_tasks(cls, y: np.ndarray, tasks: np.ndarray, *, is_indicator: bool) -> Self:
        pooled = MultivariateGaussian.of(y)
        scale = np.ones_like(pooled.scale) if is_indicator else pooled.scale
        return cls(0 * scale, scale, np.ones(y.T.shape), tasks, is_indicator)

    def on(self, tasks: np.ndarray) -> Self:
        """The same noise for other rows of the same tasks."""
        firsts = np.unique(self.tasks, return_index=True)[1]
        return replace(self, variances=self.variances[:, firsts[tasks]], tasks=tasks)

    def log_density(self, y: np.ndarray, eta: np.ndarray, nuisance: np.ndarray) -> np.ndarray:
        """Up to a constant, which is the same for every model of these rows."""
        misfit = (self._tails + len(eta)) * np.log1p(self.distances(y, eta) / self._tails)
        return -(misfit + np.log(self.variances).sum(axis=0)) / 2

    def objective(self, y: np.ndarray, eta: np.ndarray, nuisance: np.ndarray) -> np.ndarray:
        return self.log_density(y, eta, nuisance)

    def refit(
        self, y: np.ndarray, weights: np.ndarray, eta: np.ndarray, leverage: np.ndarray
    ) -> Self:
        weights = weights * self._robust_weights(y, eta)
        squares = self._residuals(y, eta) ** 2 / (1 - np.minimum(leverage / len(eta), 0.95))
        sums = np.array([np.bincount(self.tasks, weights * own) for own in squares])
        counts = np.bincount(self.tasks, weights)
        common = sums.sum(axis=1, keepdims=True) / counts.sum()
        if self.is_indicator:
            return replace(self, variances=np.tile(common + _CLASS_FLOOR, len(y)))
        variances = (sums + _PRIOR_ROWS * common) / (counts + _PRIOR_ROWS)
        return replace(self, variances=variances[:, self.tasks] + _FLOOR)

    @property
    def _tails(self) -> float:
        return _NORMAL if self.is_indicator or self.has_normal_tails else _DEGREES_OF_FREEDOM

    def _robust_weights(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return (self._tails + len(eta)) / (self._tails + self.distances(y, eta))


def task_noise(fit: Fit) -> TaskNoise:
    assert isinstance(fit.likelihood, TaskNoise)
    return fit.likelihood
