"""The engine's starts and sweeps, with the noise estimated from each row's whole leverage."""

from dataclasses import fields, replace
from functools import cached_property

import numpy as np

from lowfold.supervised.index_model.direction import Direction
from lowfold.supervised.index_model.fit import Fit
from lowfold.supervised.index_model.link_posterior import LinkSettings
from lowfold.supervised.index_model.sweeps import converge, sweep, with_link_refitted
from lowfold.supervised.multi_task.noise import task_noise
from lowfold.supervised.multi_task.random_effects import task_parts


class TaskFit(Fit):
    """A fit whose leverages can be high, so that the variance of a prediction counts."""

    @classmethod
    def of(cls, fit: Fit) -> "TaskFit":
        return cls(*(getattr(fit, field.name) for field in fields(fit)))

    @cached_property
    def left_out_densities(self) -> np.ndarray:  # type: ignore[override]
        noise, (eta, variance) = task_noise(self), self.left_out
        predictive = replace(noise, variances=noise.variances + variance)
        return predictive.log_density(self.problem.y, eta, self.rows.nuisance)


def started(fit: Fit, coefficients: np.ndarray, settings: LinkSettings) -> Fit:
    """A start along the rows of `coefficients`, with the noise of `fit`."""
    directions = tuple(Direction.along(w, fit.problem) for w in coefficients)
    return restarted(replace(fit, directions=directions), settings)


def restarted(fit: Fit, settings: LinkSettings) -> Fit:
    return with_link_refitted(replace(fit, settings=settings, history=()))


def converge_tasks(fit: Fit, *, max_iter: int = 12) -> Fit:
    return TaskFit.of(converge(fit, max_iter=max_iter, sweep=_sweep))


def _sweep(fit: Fit) -> Fit:
    """The noise is refitted first, so that the leverages belong to the noise that is kept."""
    problem, noise = fit.problem, fit.likelihood
    if fit.link_posterior is not None:
        odds = fit.rows.derivatives(fit.eta).information * fit.left_out[1]
        noise = noise.refit(problem.y, problem.weights, fit.eta, np.sum(odds / (1 + odds), axis=0))
    swept = sweep(replace(fit, likelihood=noise))
    settings, variance = task_parts(swept)[0], swept.cavity_variance.copy()
    for t, curve in settings.curves.items():
        variance[:, settings.parts[t].rows] += curve.left_out[1]
    fit = replace(swept, likelihood=noise, cavity_variance=variance)
    gain = problem.weights @ (fit.log_densities(fit.eta) - swept.log_densities(fit.eta))
    return replace(fit, history=(*fit.history[:-1], fit.evidence + gain))
