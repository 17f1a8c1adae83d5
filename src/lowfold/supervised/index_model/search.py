"""Fit the additive model, and then curved links with more and more directions."""

from dataclasses import replace

import numpy as np

from lowfold.numerics.iteration import progress
from lowfold.supervised.index_model.basis import CURVES
from lowfold.supervised.index_model.direction import Direction
from lowfold.supervised.index_model.fit import Fit
from lowfold.supervised.index_model.likelihoods import Likelihood
from lowfold.supervised.index_model.path import Path
from lowfold.supervised.index_model.problem import Problem
from lowfold.supervised.index_model.starts import Starts
from lowfold.supervised.index_model.sweeps import converge

MAX_DIMENSION = 8
# A curve is doubtful below the first of these log Bayes factors, and sure above the second.
_DOUBTFUL_NATS, _DECISIVE_NATS = 0.5, 6
# Curves are made straight if that lowers the fit's `merit` by less than this.
_STRAIGHT_NATS = 2


class Search:
    """The path of one problem under one likelihood. `finish` extends it by a direction at a time.

    It can begin where the search of fewer of the same rows ended, at its choice `earlier`.
    """

    def __init__(
        self, problem: Problem, likelihood: Likelihood, dimension: int | None, earlier: Fit | None
    ) -> None:
        self._dimension = dimension
        self._most = dimension or min(MAX_DIMENSION, problem.basis.n_columns_used)
        constant = Fit.constant(problem, likelihood)
        with progress(f"Fitting {problem.n_rows:,} rows"):
            # From a wide noise scale, a large effect in a few rows is not mistaken for outliers.
            first = (earlier or replace(constant, likelihood=likelihood)).on(problem)
            # Classes that nearly separate need more sweeps than the change in evidence suggests.
            is_quick = earlier is not None or (
                problem.basis.is_straight and likelihood.is_quadratic
            )
            least = 3 if is_quick else min(5 + len(first.eta), 16)
            first = converge(first, min_iter=least, max_iter=least + 6)
        self._starts, self._last = Starts(constant, first), first
        self.path = Path(constant, (first,))
        if not first.link.is_straight:
            return
        if dimension and problem.basis.is_straight:
            # Smaller models matter only as steps towards a column that the direct fit misses.
            self._extend(self._starts.first(dimension))
            if dimension == 1 or not self._starts.missed_columns(self._last):
                return
        self._extend(self._starts.first(min(self._starts.least_dimension(), self._most)))

    def finish(self) -> Path:
        best, is_stalled = self._last, False
        while (last := self._last).dimension < self._most:
            # An interaction can show nothing until all its directions are there, so after one
            # that did not help, gradient learning may still propose them all at once.
            starts = self._starts.afresh(last, last.dimension + 1)
            starts = starts if is_stalled else self._starts.following(last) + starts
            if not starts:
                break
            self._extend(starts)
            if self._dimension is not None or self.path.is_worth_extending(best, self._last):
                best, is_stalled = self._last, False
            elif is_stalled:
                break
            else:
                is_stalled = True
        while self._dimension is None and (turn := self.path.useful_axes()) is not None:
            smaller = converge(self._starts.along(self.path.choice(None), turn))
            self.path = self.path.up_to(smaller.dimension).plus(smaller)
        return self.path

    def _extend(self, starts: list[Fit]) -> None:
        """Multi-start: run two sweeps from each start, and continue from the best."""
        with progress(f"Fitting {starts[0].dimension} direction(s)"):
            if len(starts) > 1:
                candidates = (converge(start, max_iter=2) for start in starts)
                starts = [max(candidates, key=lambda fit: fit.evidence)]
            self._last = converge(starts[0])
        self.path = self.path.plus(self._last)


def straightened(fit: Fit) -> Fit:
    """The fit without any curve, or else without the doubtful ones, if it is then about as good."""
    is_curve = fit.problem.basis.kind == CURVES
    factors = np.array([direction.prior.log_factors for direction in fit.directions]) * is_curve
    trials = [is_curve & (factors < _DOUBTFUL_NATS)] * bool(is_curve.any())
    if _DOUBTFUL_NATS <= factors.max() < _DECISIVE_NATS:
        trials.insert(0, np.broadcast_to(is_curve, factors.shape))
    for dropped in trials:
        trial = replace(fit, directions=tuple(map(Direction.without, fit.directions, dropped)))
        trial = converge(trial, tol=0.3, min_iter=2, max_iter=4)
        if trial.merit > fit.merit - _STRAIGHT_NATS:
            return replace(trial, converged=trial.converged or fit.converged)
    return fit
