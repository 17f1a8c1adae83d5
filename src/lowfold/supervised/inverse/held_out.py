"""Choose the shrinkage and the dimension by cross-validation.

The predictor is the mean over the nearest training rows in the projection, which assumes nothing
about the shape of the relationship and so is fair to every method.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from lowfold.model_selection.cluster_tests import association_pvalue
from lowfold.model_selection.clustering import Clustering, design_effect, of_rows
from lowfold.model_selection.comparison import paired_difference
from lowfold.model_selection.one_standard_error import simplest_within_one_error
from lowfold.numerics.neighbours import nearest_rows
from lowfold.supervised.inverse.targets import ClusteredTarget

# From the heaviest down. Nearly collinear columns, such as spectra, need the lightest.
SHRINKAGES = [ridge / (1 + ridge) for ridge in (30, 10, 3, 1, 0.3, 0.1, 1e-2, 1e-3, 1e-4, 1e-6)]
N_FOLDS = 4
MAX_DIMENSION = 20

_NEIGHBOUR_ROWS, _QUERY_ROWS = 3000, 1000
# Folds share training rows, which widens the null law of their pooled z by up to √2, and the best
# of several settings is the one tested.
STRUCTURE_Z = 3.5
# The search ends after this many dimensions in a row that are clearly worse than the best.
_PATIENCE = 3

Scorer = Callable[[float], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Fold:
    """Training and held-out rows, and a map from a shrinkage to the scores of both."""

    training: np.ndarray
    held_out: np.ndarray
    scores: Scorer


@dataclass(frozen=True)
class Trial:
    """A setting, each held-out row's squared error under it, and how far it beats chance."""

    shrinkage: float
    dimension: int
    errors: np.ndarray
    z_score: float
    groups: np.ndarray | None

    def trails(self, other: "Trial") -> bool:
        """Whether it is clearly worse: by three standard errors."""
        weights = np.ones(len(self.errors))
        difference, error = paired_difference(self.errors, other.errors, weights, self.groups)
        return difference > 3 * error


def cross_validate(
    folds: Sequence[Fold],
    targets: ClusteredTarget,
    shrinkages: Sequence[float],
    dimension: int | None,
) -> tuple[float, int]:
    """The best shrinkage, and the fewest directions that predict about as well as any number.

    That count is 0 if the predictions are no better than chance. A given `dimension` is the one
    for which the shrinkage is chosen.
    """
    outputs = _outputs(targets)
    scores: dict[float, list[tuple[np.ndarray, np.ndarray]]] = {}

    @cache
    def trial(shrinkage: float, d: int) -> Trial:
        return Trial(
            shrinkage, d, *_judge(folds, scores[shrinkage], outputs, d, targets.clustering)
        )

    trials: list[Trial] = []
    for shrinkage in shrinkages:
        scores[shrinkage] = [fold.scores(shrinkage) for fold in folds]
        most = min(training.shape[1] for training, _ in scores[shrinkage])
        if len(shrinkages) == 1:
            break
        coarse = {min(d, most) for d in ([dimension] if dimension else [1, 2, 4, 8, 16])}
        trials.append(_best([trial(shrinkage, d) for d in sorted(coarse)]))
        if trials[-1].trails(_best(trials)):
            break
    shrinkage = _best(trials).shrinkage if trials else shrinkages[0]
    # With the dimension given, only the verdict is wanted, and spare directions could hide it.
    dimensions = {1, 2, 4, most} if dimension else range(1, most + 1)
    trials = []
    for d in sorted(d for d in dimensions if d <= most):
        trials.append(trial(shrinkage, d))
        best = _best(trials)
        # Each useless direction adds error, so a useful one this late is unlikely to win.
        if best.z_score >= STRUCTURE_Z and all(t.trails(best) for t in trials[-_PATIENCE:]):
            break
    if max(each.z_score for each in trials) < STRUCTURE_Z:
        return shrinkage, 0
    chosen = simplest_within_one_error([each.errors for each in trials], best.groups)
    return shrinkage, trials[chosen].dimension


def _best(trials: Sequence[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.errors.mean())


def _outputs(targets: ClusteredTarget) -> np.ndarray:
    """Class indicators, or ranks and their distances from the middle, which show a spread."""
    if targets.kind == "classes":
        return targets.numbers()
    ranks = (rankdata(targets.columns, axis=0) - 0.5) / len(targets.columns) - 0.5
    return np.hstack([ranks, np.abs(ranks)])


def _judge(
    folds: Sequence[Fold],
    scores: Sequence[tuple[np.ndarray, np.ndarray]],
    outputs: np.ndarray,
    d: int,
    clustering: Clustering | None,
) -> tuple[np.ndarray, float, np.ndarray | None]:
    """The squared errors, the predictions' `agreement` with the truth, and the errors' groups."""
    pairs = []
    for fold, (known, queries) in zip(folds, scores, strict=True):
        known, queries = known[:_NEIGHBOUR_ROWS, :d], queries[:_QUERY_ROWS, :d]
        effect = design_effect(of_rows(clustering, fold.training[:_NEIGHBOUR_ROWS]))
        nearest = nearest_rows(queries, known, round(effect * (len(known) / effect) ** 0.4))[0]
        predicted = outputs[fold.training[nearest]].mean(axis=1)
        pairs.append((predicted, outputs[fold.held_out[:_QUERY_ROWS]]))
    errors = [np.sum((predicted - actual) ** 2, axis=1) for predicted, actual in pairs]
    if clustering is None:
        return np.concatenate(errors), agreement(pairs), None
    groups = [clustering.groups[fold.held_out[:_QUERY_ROWS]] for fold in folds]
    return np.concatenate(errors), agreement(pairs, groups), np.concatenate(groups)


def agreement(
    pairs: Sequence[tuple[np.ndarray, np.ndarray]], groups: Sequence[np.ndarray] | None = None
) -> float:
    """The covariance of each fold's predictions with the truth, over its deviation by chance.

    Given each fold's `groups`, it is the normal score of a cluster-robust test.
    """
    if groups:
        sides = ([side - side.mean(axis=0) for side in each] for each in zip(*pairs, strict=True))
        predicted, actual = map(np.concatenate, sides)
        pvalue = association_pvalue(
            predicted, actual, np.concatenate(groups), np.vdot, positive=True
        )
        return float(-ndtri(pvalue / 2))
    total, variance = 0.0, 0.0
    for pair in pairs:
        predicted, actual = (side - side.mean(axis=0) for side in pair)
        total += np.sum(predicted * actual)
        # The exact variance of that sum when the held-out responses are permuted.
        products = (predicted.T @ predicted) * (actual.T @ actual)
        variance += products.sum() / max(len(actual) - 1, 1)
    return total / np.sqrt(variance) if variance > 0 else 0.0
