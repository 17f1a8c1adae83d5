"""Prediction intervals: quantiles of held-out residuals, each divided by its row's noise scale.

This is locally weighted conformal prediction (Lei and others, 2018), with a quantile for each side.
The shape of the noise changes with the prediction too, as a count's does, so the quantiles are
taken among the rows whose predictions are near each of a few knots.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from lowfold.model_selection.conformal import effective_rows, highest_level
from lowfold.preprocessing.table_encoder import TableEncoder
from lowfold.state import saved
from lowfold.supervised.additive.extrapolation import Extrapolation
from lowfold.supervised.additive.noise import Noise, fit_noise
from lowfold.supervised.index_model.analysis import Analysis
from lowfold.supervised.index_model.basis import LEVEL, Basis
from lowfold.supervised.index_model.held_out import held_out_means
from lowfold.supervised.index_model.model import IndexModel
from lowfold.supervised.index_model.problem import Problem

_MOST_ROWS, _MOST_KNOTS, _SWAPPED_ROWS = 10_000, 9, 500
_LEVELS = np.array([0, 0.2, 0.35, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.975, 0.99, 0.995, 0.999])
# A knot's window widens until about this many of its rows lie beyond each limit.
_TAIL_ROWS = 10
# Beyond the residuals the tails are Student's, with these degrees of freedom: heavier than most.
_TAIL_FREEDOM = 4
# An end of y's range that holds this share of the rows is a floor or a ceiling.
_HEAPED = 0.05


@saved("additive_intervals")
@dataclass(frozen=True)
class Intervals:
    """limits = prediction ∓ noise scale · quantile, and wider for a row outside the data.

    Attributes
    ----------
    knots : ndarray of shape (n_knots,)
        Quantiles of the predictions.
    levels : ndarray of shape (n_levels,)
    quantiles : ndarray of shape (n_levels, 2, n_knots)
        How many scales the lower and the upper limit lie from the prediction.
    support : ndarray of shape (2,)
        The values that y cannot pass, which may be infinite.
    n_rows : float
        How many independent rows the residuals are worth.
    """

    knots: np.ndarray
    noise: Noise
    levels: np.ndarray
    quantiles: np.ndarray
    support: np.ndarray
    extrapolation: Extrapolation
    n_rows: float

    @classmethod
    def of(cls, analysis: Analysis, encoder: TableEncoder, importances: np.ndarray) -> "Intervals":
        fit, model, training = analysis.fit, analysis.model, analysis.training
        assert training is not None
        values, y, weights, groups = training.first(_MOST_ROWS)
        fitted = fit.likelihood.mean(fit.eta, fit.variance)[0, :_MOST_ROWS]
        held_out, optimism = held_out_means(fit, training, _MOST_ROWS)
        errors = np.abs(y - held_out)
        knots = _knots(fitted, np.abs(fitted - held_out), errors)
        positions = np.interp(held_out, knots, np.arange(len(knots)))

        problem, bases, effects = fit.problem, [model.basis], fitted.std() * np.sqrt(importances)
        if model.adjustment is not None:  # the noise may follow them like any other column
            problem = Problem.of(Basis.of(values, encoder, weights), values, y, weights)
            bases.append(model.adjustment.basis)
            effects = np.sqrt(importances) * _spread(model, values, model.basis.column)
            for column in np.unique(model.adjustment.basis.column):
                effects[column] = _spread(model, values, column)
        shares = weights / weights.sum()
        worth = shares * effective_rows(errors, weights, groups)
        noise, scales = fit_noise(problem, errors, worth, positions, len(knots))

        scores, (support, heaps) = (y - held_out) / scales, _support(training.y, shares)
        n_rows = effective_rows(scores, weights, groups)
        quantiles = optimism * _quantiles(scores, shares * n_rows, positions, len(knots), heaps)
        used = np.unique(np.concatenate([b.column for b in (*bases, noise.basis) if b is not None]))
        # The scales are mean absolute errors, of which a long-tailed deviation is about 1.5.
        error = 1.5 * float(scales.mean())
        labels, coded = list(encoder.labels), bases[-1].column[bases[-1].form == LEVEL]
        outside = Extrapolation.of(values, groups, used, labels, effects, error, coded)
        return cls(knots, noise, _LEVELS, quantiles, support, outside, n_rows)

    def __call__(self, values: np.ndarray, means: np.ndarray, level: float) -> np.ndarray:
        """The limits for encoded rows that have these predictions, of shape (n_rows, 2)."""
        steps = np.arange(len(self.knots))
        positions = np.interp(means, self.knots, steps)
        wanted, known = (_student(np.add(1, each) / 2) for each in (level, self.levels))
        quantiles = np.apply_along_axis(lambda q: np.interp(wanted, known, q), 0, self.quantiles)
        quantiles *= max(wanted / known[-1], 1)
        reach = np.array([np.interp(positions, steps, side) for side in quantiles])
        reach *= self.noise(values, positions)
        reach = np.hypot(reach, -ndtri((1 - level) / 2) * self.extrapolation(values))
        low, high = np.minimum(self.support[0], means), np.maximum(self.support[1], means)
        return np.column_stack(
            [np.maximum(means - reach[0], low), np.minimum(means + reach[1], high)]
        )


def _spread(model: IndexModel, values: np.ndarray, columns: np.ndarray) -> float:
    """The deviation of what some columns add to the prediction, by giving them another row's."""
    values = values[:_SWAPPED_ROWS]
    swapped = values.copy()
    swapped[:, columns] = np.roll(values[:, columns], 1, axis=0)
    return float(np.std(model.predict(swapped) - model.predict(values)) / 2**0.5)


def _support(y: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values that y cannot pass, and which of the first rows are heaped at each."""
    ends = np.array([y.min(), y.max()])
    at_end = y[: len(shares)] == ends[:, None]
    is_heaped = (at_end @ shares >= _HEAPED) & (at_end.sum(axis=1) > 2)
    support = np.where(is_heaped, ends, [0 if ends[0] >= 0 else -np.inf, np.inf])
    return support, at_end & is_heaped[:, None]


def _knots(fitted: np.ndarray, shifts: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Quantiles of the predictions, but no closer than twice their standard error.

    Leaving a row out `shifts` its prediction against its residual. Among predictions that hardly
    differ, closer knots would sort the rows by their residuals.
    """
    gap = 2 * np.sqrt(np.median(shifts)) * np.sqrt(np.median(errors))
    knots, *others = np.quantile(fitted, np.linspace(0, 1, _MOST_KNOTS))[:, None]
    for knot in others:
        if knot > knots[-1] + gap:
            knots = np.append(knots, knot)
    return knots


def _quantiles(
    scores: np.ndarray, weights: np.ndarray, positions: np.ndarray, n_knots: int, heaps: np.ndarray
) -> np.ndarray:
    """The `Intervals.quantiles`. The `weights` sum to the effective number of rows.

    Where the floor or the ceiling holds more rows than a side may miss, that limit reaches it, and
    the other side takes all the misses. `heaps` marks the rows at each.
    """
    order = np.argsort(scores, kind="stable")
    scores, weights, heaps = scores[order], weights[order], heaps[:, order]
    distances, n = np.abs(positions[order] - np.arange(n_knots)[:, None]), weights.sum()
    sides = np.array([-scores, scores])
    to_heaps = np.max(sides, axis=1, where=heaps, initial=0)[:, None]
    quantiles = np.zeros((len(_LEVELS), 2, n_knots))
    for found, miss in zip(quantiles[1:], 1 - _LEVELS[1:], strict=True):
        width = max(1, n_knots * _TAIL_ROWS / (n * miss / 2))
        # One row's worth of weight is spread over all of them, so that no window is empty.
        kernel = np.maximum(1 - distances / width, 1 / max(n, 2))
        counts = (kernel @ weights) ** 2 / (kernel**2 @ weights)
        shares = kernel * weights / (kernel @ weights)[:, None]
        is_reached = heaps @ shares.T > miss / 2
        below, above = 1 - np.where(is_reached[::-1], miss, miss / 2)
        found[0] = _upper_quantiles(sides[0, ::-1], shares[:, ::-1], counts, below)
        found[1] = _upper_quantiles(sides[1], shares, counts, above)
        np.maximum(found, is_reached * to_heaps, out=found)
    return np.maximum.accumulate(quantiles)


def _upper_quantiles(
    scores: np.ndarray, shares: np.ndarray, counts: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """For each row of `shares` of the sorted `scores`, what a new score is below at its level."""
    highest = highest_level(counts)
    pairs = zip(levels / highest, np.cumsum(shares, axis=1), strict=True)
    found = np.array([np.interp(share, totals, scores) for share, totals in pairs])
    freedom = np.clip(counts - 1, 1, _TAIL_FREEDOM)
    return found * np.maximum(
        _student(levels, freedom) / _student(np.maximum(highest, 0.6), freedom), 1
    )


def _student(levels: np.ndarray, freedom: np.ndarray | float = _TAIL_FREEDOM) -> np.ndarray:
    return stdtrit(freedom, np.minimum(levels, 1 - 1e-16))
