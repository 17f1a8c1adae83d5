"""Search for the directions and their number, by multi-start optimisation of the evidence."""

from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np
from scipy.linalg import block_diag

from lowfold.numerics.iteration import progress
from lowfold.numerics.parallel import row_chunks, thread_map
from lowfold.supervised.gradient.proposals import (
    missed_column,
    moment_directions,
    refined_directions,
    ridge_directions,
)
from lowfold.supervised.legacy.all_rows import GradientSum, fit_all_rows
from lowfold.supervised.legacy.index_model import IndexModel, Problem, Start
from lowfold.supervised.legacy.noise import differ, outlier_weights, residual_weights
from lowfold.supervised.legacy.optimise import MAX_INDUCING, multi_start, optimise, optimise_round

# The search runs on this many rows, and goes on to the larger samples only if they could change it.
SEARCH_ROWS = 5000
MAX_SEARCH_ROWS = 125_000
_LARGER_SAMPLES = (25_000, MAX_SEARCH_ROWS)
# The noise at the boundary between even classes is about 1. Past this, it is allowed for.
_USUAL_BOUNDARY_NOISE = 2
_BOUNDARY_SHARE = 0.4
# The inducing points cover this many dimensions well.
LANDMARK_DIMENSIONS = 3
# Skewed columns let a plane predict a contrast that has no direction of its own, but less well.
_CLEAR_CORRELATION = 0.45
# A link that starts on a cosine needs this much for each half period, or takes it for noise. A
# uniform column spans 3.5 deviations, so this stretch makes a half period about one length scale.
_STRETCH_PER_HALF_PERIOD, _INDUCING_PER_HALF_PERIOD = 0.25, 16


def find_model(problem: Problem, dimension: int | None) -> IndexModel:
    """The best model with `dimension` directions, or with as many as the evidence supports."""
    search = _Search(problem.take(slice(SEARCH_ROWS)))
    refined = search.refined_directions()
    search.allow_for_rare_classes(refined)
    problem = replace(problem, class_noise=search.problem.class_noise)
    first = dimension or search.rough_dimension(refined)
    least = dimension or search.least_dimension(first)
    model = search.reweigh(search.best_of(search.starts(max(first, least), None, refined)))
    if dimension is None:
        model = search.prune(search.grow(model, refined), least)
    for size in _LARGER_SAMPLES:
        # Past some hundreds of nats the margin for a new direction grows with the rows.
        is_settled = model.uncertainty < 0.02 and (dimension or model.evidence > 500)
        # More rows of the same few groups would tell the search little.
        is_spent = problem.clustering is not None and problem.size < 2 * search.problem.size
        if is_settled or is_spent or len(search.problem.X) == len(problem.X):
            break
        search = _Search(problem.take(slice(size)))
        model = search.reweigh(search.best_of([model, *search.starts(model.dimension, None, None)]))
        if dimension is None:
            model = search.grow(model, None)
    sample = problem.take(slice(MAX_SEARCH_ROWS))
    if (growth := len(sample.X) / len(search.problem.X)) > 1:
        # From so near the optimum a few steps suffice, and the link's settings can stay.
        weighed = replace(sample, weights=_noise_weights(sample, model))
        turned = optimise_round(weighed, model, max_iter=2 + int(np.log(growth)), growth=growth)
        model = replace(turned, n_iter=model.n_iter + 1, converged=model.converged)
    if len(problem.X) == len(sample.X):
        return model

    def total(pull: GradientSum) -> np.ndarray:
        chunks = row_chunks(len(problem.X), problem.X.shape[1], min_rows=4096)
        return reduce(add, thread_map(lambda rows: pull(problem.X[rows], problem.Y[rows]), chunks))

    return fit_all_rows(sample, model, len(problem.X), total)


def _noise_weights(problem: Problem, model: IndexModel | None) -> np.ndarray | None:
    if not problem.is_continuous:
        return None
    # The residuals of an uncertain model are overfitted, and say nothing about the noise.
    if model is None or model.evidence < 0 or model.uncertainty > 0.5:
        return outlier_weights(problem.Y)
    return residual_weights(problem.X @ model.basis, problem.Y, model(problem.X))


def _boundary_noise(problem: Problem, model: IndexModel) -> float:
    """The mean squared residual, with each row weighted by the link's squared slope there."""
    steepness = np.sum(model.gradients(problem.X) ** 2, axis=(1, 2)) + 1e-100
    squares = np.mean((problem.Y - model(problem.X)) ** 2, axis=1)
    return float(np.average(squares, weights=steepness))


def _clipped_residuals(problem: Problem, model: IndexModel | None) -> np.ndarray:
    residuals = problem.Y - (np.median(problem.Y, axis=0) if model is None else model(problem.X))
    return residuals if problem.weights is None else residuals * np.sqrt(problem.weights)[:, None]


class _Search:
    """A problem and its current row weights. Evidence compares only under the same weights."""

    def __init__(self, problem: Problem) -> None:
        self.problem = replace(problem, weights=_noise_weights(problem, None))
        self._most = most_directions(problem)

    def refined_directions(self) -> np.ndarray:
        problem = self.problem
        return refined_directions(problem.X, _clipped_residuals(problem, None), problem.variances)

    def allow_for_rare_classes(self, refined: np.ndarray) -> None:
        """Raise the noise floor towards the noise at the classes' boundary, if that is far higher.

        Where nearly all rows are of one class, the few near the boundary hold all the information
        and all the noise. Against the mean noise each would be worth hundreds of nats, enough to
        pay for a jagged link and a further direction that isolate it.
        """
        problem = self.problem
        # A row on a boundary has a residual of half its class's output.
        if problem.is_continuous or np.mean(problem.Y**2, axis=1).max() < 4 * _USUAL_BOUNDARY_NOISE:
            return
        # A single step leaves the link too smooth to hide that noise by overfitting it.
        starts = self.starts(1, None, refined)
        rough = [optimise_round(problem, start, max_iter=1) for start in starts]
        improved = [optimise_round(problem, model) for model in rough]
        best = int(np.argmax([model.evidence for model in improved]))
        noise = max(_boundary_noise(problem, model) for model in (rough[best], improved[best]))
        if noise > _USUAL_BOUNDARY_NOISE and improved[best].evidence > 10:
            self.problem = replace(problem, class_noise=_BOUNDARY_SHARE * noise)

    def rough_dimension(self, refined: np.ndarray) -> int:
        """How many refined directions clearly help. Optimising too few is slow, so skip those."""
        evidence = 0.0
        for d in range(1, min(self._most, refined.shape[1]) + 1):
            start = Start.along(refined[:, :d], self.problem)
            gain = optimise_round(self.problem, start).evidence - evidence
            if d > 1 and gain < 10 + max(0.03 * evidence, -evidence):
                return d - 1
            evidence += gain
        return d

    def least_dimension(self, rough: int) -> int:
        """Where classes need many directions, one for each contrast that a plane clearly predicts.

        The inducing points cannot cover so many, so the last ones would not raise the evidence.
        """
        problem = self.problem
        if problem.is_continuous or not LANDMARK_DIMENSIONS < rough <= problem.Y.shape[1]:
            return 1
        rows = problem.thinned()
        count = ridge_directions(rows.X, rows.Y, _CLEAR_CORRELATION).shape[1]
        return int(np.clip(count, 1, self._most))

    def starts(
        self, dimension: int, smaller: IndexModel | None, refined: np.ndarray | None
    ) -> list[Start]:
        """Starts with `dimension` directions: what the residuals suggest, and the refined ones."""
        problem = self.problem
        known = np.empty((problem.X.shape[1], 0)) if smaller is None else smaller.basis
        residuals, count = _clipped_residuals(problem, smaller), dimension - known.shape[1]
        extra = moment_directions(problem.X, residuals, problem.variances, known, count)
        start = Start.along(np.hstack([known, extra]), problem)
        starts = [start if smaller is None else extended(smaller, start.basis[:, -1:])]
        if refined is not None and dimension <= refined.shape[1]:
            starts.append(Start.along(refined[:, :dimension], problem))
        return starts

    def best_of(self, starts: list[Start]) -> IndexModel:
        """Optimise the best of the starts, and then try the columns that it missed."""
        with progress(f"Fitting {starts[0].dimension} direction(s)"):
            model = optimise(self.problem, multi_start(self.problem, starts))
            return with_missed_columns(self.problem, model)

    def reweigh(self, model: IndexModel) -> IndexModel:
        """Alternate between weighing the rows by their noise and optimising the model."""
        for _ in range(2):
            weights = _noise_weights(self.problem, model)
            if not differ(weights, self.problem.weights):
                break
            self.problem = replace(self.problem, weights=weights)
            with progress(f"Fitting {model.dimension} direction(s)"):
                model = optimise(self.problem, optimise_round(self.problem, model))
        return model

    def grow(self, best: IndexModel, refined: np.ndarray | None) -> IndexModel:
        """Add directions one at a time while the evidence rises."""
        model = best
        while model.dimension < self._most:
            model = self.best_of(self.starts(model.dimension + 1, model, refined))
            if model.evidence > max(best.evidence, 0) + margin(best) * (
                model.dimension - best.dimension
            ):
                best = model = self.reweigh(model)
            # A pure interaction shows nothing until all of its directions are there.
            elif best.evidence > 10 or model.dimension >= 3:
                break
        return best

    def prune(self, best: IndexModel, least: int) -> IndexModel:
        """Drop directions that won only because a smaller model had stuck in a poor optimum."""
        while best.dimension > least:
            smaller = optimise_round(self.problem, _without_last(best))
            if smaller.evidence > 0.9 * best.evidence - 20:
                smaller = optimise(self.problem, smaller)
            if smaller.evidence < best.evidence - margin(smaller):
                break
            best = smaller
        return best


def most_directions(problem: Problem) -> int:
    """Where the search for directions stops."""
    n, p, c = int(problem.size), problem.X.shape[1], problem.Y.shape[1]
    return min(p, max(10, c + 2), max(c, n // 10))


def margin(model: IndexModel) -> float:
    """The log evidence that a further direction must add.

    It has a relative part because no link is exact, and with enough rows any direction helps a
    little to mend it.
    """
    return 2 + 0.01 * max(model.evidence, 0)


def extended(model: IndexModel, direction: np.ndarray) -> Start:
    """The model with one more direction, along which its link barely changes at first."""
    gentle = 0.3 * np.linalg.norm(model.stretch) / np.sqrt(model.dimension)
    basis = np.hstack([model.basis, direction])
    return Start(basis, block_diag(model.stretch, gentle), model.ridge, model.n_landmarks)


def with_missed_columns(problem: Problem, model: IndexModel) -> IndexModel:
    """Swap in the columns on which the residuals still depend, while the evidence rises.

    An effect that oscillates has no low moments and no stable local gradient, so the other starts
    miss it, and a link that starts smooth takes it for noise.
    """
    # A cosine that is worth a fit already shows in the first sample.
    if (axes := problem.column_axes) is None or len(problem.X) > SEARCH_ROWS:
        return model
    for _ in range(model.dimension):
        scores = problem.X @ model.basis if problem.is_continuous else None
        missed = missed_column(problem.column_orders, _clipped_residuals(problem, model), scores)
        if missed is None:
            break
        column, half_periods = missed
        start = _with_column(problem, model, axes[:, [column]], half_periods)
        # A few steps cannot judge it, since the optimiser must first add enough inducing points.
        candidate = optimise(problem, optimise_round(problem, start))
        if candidate.evidence < model.evidence + margin(model):
            break
        model = candidate
    return model


def _with_column(problem: Problem, model: IndexModel, axis: np.ndarray, half_periods: int) -> Start:
    """The model with a column's `axis` in place of the direction that it can then best spare."""
    # Once whitened, the directions of uncorrelated scores are orthogonal.
    deviations = np.sqrt(problem.variances)[:, None]
    old, new = deviations * model.basis, deviations * axis / np.linalg.norm(deviations * axis)
    slopes = np.linalg.norm(model.gradients(problem.X), axis=(0, 1))
    steepest = np.linalg.svd((old - new @ (new.T @ old)) * slopes, full_matrices=False)[0]
    frame = np.linalg.qr(np.hstack([new, steepest[:, :-1]]))[0]
    kept_stretch = np.linalg.qr(model.stretch.T @ old.T @ frame[:, 1:]).R.T
    stretch = block_diag(_STRETCH_PER_HALF_PERIOD * half_periods, kept_stretch)
    n_landmarks = min(_INDUCING_PER_HALF_PERIOD * half_periods, MAX_INDUCING)
    return Start(frame / deviations, stretch, model.ridge, max(n_landmarks, model.n_landmarks))


def _without_last(model: IndexModel) -> Start:
    stretch = np.linalg.qr(model.stretch[:-1].T).R.T
    return Start(model.basis[:, :-1], stretch, model.ridge, model.n_landmarks)
