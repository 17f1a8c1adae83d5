"""Search for the directions and their number: propose, race the proposals, polish the winner."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from lowfold.numerics.iteration import progress
from lowfold.supervised.noise import differ, outlier_weights, residual_weights
from lowfold.supervised.polish import IndexModel, Problem, Start, polish, polish_round
from lowfold.supervised.proposals import moment_directions, refined_directions

# The search runs on this many rows, and only its winner is polished on all of them.
SEARCH_ROWS = 5000
_RACE_STEPS = 6


def find_model(problem: Problem, dimension: int | None) -> IndexModel:
    """The best model with `dimension` directions, or with as many as the evidence supports."""
    search = _Search(problem.take(slice(SEARCH_ROWS)))
    refined = search.refined_directions()
    model = search.reweigh(search.best_of(search.starts(dimension or 1, None, refined)))
    if dimension is None:
        model = search.prune(search.grow(model, refined))
    if len(problem.X) > SEARCH_ROWS:
        search = _Search(problem)
        model = search.reweigh(model, refit=True)
        if dimension is None:
            model = search.grow(model, None)
    return model


class _Search:
    """A problem and its current row weights. Evidence compares only under the same weights."""

    def __init__(self, problem: Problem) -> None:
        weights = outlier_weights(problem.Y) if problem.is_continuous else None
        self.problem = replace(problem, weights=weights)

    def refined_directions(self) -> np.ndarray:
        problem = self.problem
        return refined_directions(problem.X, self._tamed_residuals(None), problem.variances)

    def starts(
        self, dimension: int, smaller: IndexModel | None, refined: np.ndarray | None
    ) -> list[Start]:
        """Starts with `dimension` directions: what the residuals suggest, and the refined ones."""
        problem = self.problem
        known = np.empty((problem.X.shape[1], 0)) if smaller is None else smaller.basis
        residuals, count = self._tamed_residuals(smaller), dimension - known.shape[1]
        extra = moment_directions(problem.X, residuals, problem.variances, known, count)
        start = Start.along(np.hstack([known, extra]), problem)
        starts = [start if smaller is None else _extended(smaller, start.basis[:, -1:])]
        if refined is not None and dimension <= refined.shape[1]:
            starts.append(Start.along(refined[:, :dimension], problem))
        return starts

    def best_of(self, starts: list[Start]) -> IndexModel:
        """Give each start a few steps, and polish the leader."""
        with progress(f"Fitting {starts[0].dimension} direction(s)"):
            raced = [polish_round(self.problem, start, max_iter=_RACE_STEPS) for start in starts]
            return polish(self.problem, max(raced, key=lambda model: model.evidence))

    def reweigh(self, model: IndexModel, *, refit: bool = False) -> IndexModel:
        """Alternate between weighing the rows by their noise and polishing the model."""
        for _ in range(2 if self.problem.is_continuous else 0):
            X, Y = self.problem.X, self.problem.Y
            weights = residual_weights(X @ model.basis, Y, model(X))
            if not differ(weights, self.problem.weights):
                break
            self.problem = replace(self.problem, weights=weights)
            model, refit = self.best_of([model]), False
        return self.best_of([model]) if refit else model

    def grow(self, best: IndexModel, refined: np.ndarray | None) -> IndexModel:
        """Add directions one at a time while the evidence rises."""
        n, c = self.problem.Y.shape
        most = min(self.problem.X.shape[1], max(10, c + 2), max(c, n // 10))
        model = best
        while model.dimension < most:
            model = self.best_of(self.starts(model.dimension + 1, model, refined))
            if model.evidence > best.evidence + _margin(best) * (model.dimension - best.dimension):
                best = model = self.reweigh(model)
            # A pure interaction shows nothing until all of its directions are there.
            elif best.evidence > 10 or model.dimension >= 3:
                break
        return best

    def prune(self, best: IndexModel) -> IndexModel:
        """Drop directions that won only because a smaller model had stuck in a poor optimum."""
        while best.dimension > 1:
            smaller = polish_round(self.problem, _without_last(best), max_iter=_RACE_STEPS)
            if smaller.evidence > best.evidence - 20:
                smaller = polish(self.problem, smaller)
            if smaller.evidence < best.evidence - _margin(smaller):
                break
            best = smaller
        return best

    def _tamed_residuals(self, model: IndexModel | None) -> np.ndarray:
        X, Y, weights = self.problem.X, self.problem.Y, self.problem.weights
        residuals = Y - (np.median(Y, axis=0) if model is None else model(X))
        return residuals if weights is None else residuals * np.sqrt(weights)[:, None]


def _margin(model: IndexModel) -> float:
    """The log evidence that a further direction must add.

    It has a relative part because no link is exact, and with enough rows any direction helps a
    little to mend it.
    """
    return 2 + 0.01 * max(model.evidence, 0)


def _extended(model: IndexModel, direction: np.ndarray) -> Start:
    """The model with one more direction, along which its link barely changes at first."""
    gentle = 0.3 * np.linalg.norm(model.stretch) / np.sqrt(model.dimension)
    basis = np.hstack([model.basis, direction])
    return Start(basis, block_diag(model.stretch, gentle), model.ridge, model.n_landmarks)


def _without_last(model: IndexModel) -> Start:
    stretch = np.linalg.qr(model.stretch[:-1].T, mode="r").T
    return Start(model.basis[:, :-1], stretch, model.ridge, model.n_landmarks)
