"""Judge by held-out rows how many directions y needs, if any, and how stable they are."""

from typing import NamedTuple

import numpy as np

from lowfold.model_selection.clustering import Clustering, design_effect, folds_of, of_rows
from lowfold.model_selection.folds import N_FOLDS
from lowfold.model_selection.one_standard_error import simplest_within_one_error
from lowfold.numerics.iteration import progress
from lowfold.spaces.grassmann import Grassmann
from lowfold.supervised.inverse.held_out import STRUCTURE_Z, agreement
from lowfold.supervised.mixture.model import Rows, log_gains
from lowfold.supervised.mixture.pilots import PILOT_ROWS, Pilot, Starts, good_pilots
from lowfold.supervised.mixture.target import MixtureTarget
from lowfold.supervised.mixture.workspace import Workspace

_DIMENSIONS = (1, 2, 3, 4, 5, 6, 8, 10, 14, 20)
_MIN_ROWS = 20
# With this many training rows, a rough start is enough, and one kind of it serves every fold.
_STEADY_ROWS = 400
# Unrelated rows give a likelihood ratio above e³ at most about one time in twenty.
_MIN_GAIN, _PLAIN_GAIN = 3.0, 7.0


class _Fold(NamedTuple):
    whitening: np.ndarray
    starts: Starts
    held_out: Rows


class _Trial(NamedTuple):
    """A fold's best pilot, and its gain at each held-out row."""

    pilot: Pilot
    gains: np.ndarray


class CrossValidation:
    """Held-out log p(y | x) − log p(y). Each fold narrows X anew, so that nothing leaks."""

    def __init__(
        self,
        X: np.ndarray,
        target: MixtureTarget,
        order: np.ndarray,
        rng: np.random.Generator,
        n_jobs: int | None = None,
        clustering: Clustering | None = None,
    ) -> None:
        self.X, self.target, self.rng, self.n_jobs = X, target, rng, n_jobs
        rows, clustering = order[:PILOT_ROWS], of_rows(clustering, slice(PILOT_ROWS))
        splits = [
            (training, held_out)
            for training, held_out in folds_of(len(rows), N_FOLDS, target.groups[rows], clustering)
            if len(order) >= _MIN_ROWS and np.ptp(X[rows[training]], axis=0).any()
        ]
        self.folds = [(rows[training], rows[held_out]) for training, held_out in splits]
        self._effect = design_effect(clustering)
        self._groups = [clustering.groups[held] for _, held in splits] if clustering else None
        self._prepared: dict[int, _Fold] = {}
        self._trials: dict[tuple[int, int], _Trial] = {}

    def finds_structure(self, d: int) -> bool:
        """Whether `d` directions predict held-out rows. Folds are run until that is plain."""
        total = 0.0
        for fold in range(len(self.folds)):
            # Half the weight stays on p(y), so that too much confidence cannot hide a relation.
            total += np.sum(np.logaddexp(self._trial(d, fold).gains, 0) - np.log(2)) / self._effect
            if total > _PLAIN_GAIN:
                break
        return bool(total > _MIN_GAIN or self._agreement(d) > STRUCTURE_Z)

    def dimension(self, most: int) -> int:
        """The smallest dimension within one paired standard error of the best."""
        if not self.folds:
            return 1
        groups = np.concatenate(self._groups) if self._groups else None
        losses = []
        for d in (d for d in _DIMENSIONS if d <= most):
            losses.append(-self._all_gains(d))
            position = simplest_within_one_error(losses, groups)
            # A pure interaction shows nothing until all of its directions are there.
            if len(losses) - position > 2:
                break
        chosen = _DIMENSIONS[position]
        return chosen if self.finds_structure(chosen) else 1

    def jackknife_variance(self, basis: np.ndarray, root: np.ndarray) -> float:
        """The mean squared error of `basis`, from how far it moves when a fold is left out.

        Angles are those between scores, for columns whose covariance is rootᵀ · root.
        """
        d, squares = basis.shape[1], []
        for fold in range(len(self.folds)):
            other = root @ self._fold(fold).whitening @ self._trial(d, fold).pilot.frame.T
            if other.shape[1] == d:
                squares.append(Grassmann().distance(root @ basis, other) ** 2)
        return float((N_FOLDS - 1) * np.mean(squares or 0))

    def _agreement(self, d: int) -> float:
        """The covariance of y with its held-out predictions, over its deviation under shuffling.

        Narrowed fits can be so overconfident that good predictions earn no likelihood.
        """
        pairs = []
        for fold in range(len(self.folds)):
            draws, rows = self._trial(d, fold).pilot.draws, self._fold(fold).held_out
            if rows.target.is_continuous:
                seen = rows.target.y
                guess = sum(np.vecdot(m.shares(rows.z), m.means(rows.z)) for m in draws)
            else:
                seen = np.eye(rows.target.n_groups)[rows.target.groups]
                guess = sum(m.probabilities(rows.z) for m in draws)
            pairs.append((np.reshape(guess, seen.shape), seen))
        return agreement(pairs, self._groups)

    def _all_gains(self, d: int) -> np.ndarray:
        return np.concatenate([self._trial(d, fold).gains for fold in range(len(self.folds))])

    def _fold(self, fold: int) -> _Fold:
        if fold not in self._prepared:
            X, target, (training, held_out) = self.X, self.target, self.folds[fold]
            space = Workspace.of(X[training], target.take(training), 1)
            rows = Rows(space(X[training]), target.take(training))
            starts = Starts(rows, space.correlations)
            rest = Rows(space(X[held_out]), target.take(held_out))
            self._prepared[fold] = _Fold(space.whitening, starts, rest)
        return self._prepared[fold]

    def _trial(self, d: int, fold: int) -> _Trial:
        """With `d` directions, or with all if the fold has fewer."""
        if (d, fold) not in self._trials:
            with progress(f"Trying {d} direction(s)"):
                pilot = self._best_pilot(d, fold)
            self._trials[d, fold] = _Trial(pilot, log_gains(pilot.draws, self._fold(fold).held_out))
        return self._trials[d, fold]

    def _best_pilot(self, d: int, fold: int) -> Pilot:
        """From the first fold's kind of start if that fits as well here, and else from any."""
        starts = self._fold(fold).starts
        n, q = starts.rows.z.shape
        if fold and n >= _STEADY_ROWS:
            first = self._trial(d, 0).pilot
            pilot = good_pilots(starts, min(d, q), self.rng, self.n_jobs, first.start)[0]
            if pilot.scores.mean() > first.scores.mean() - 2 * first.scores.std() / np.sqrt(n):
                return pilot
        return good_pilots(starts, min(d, q), self.rng, self.n_jobs)[0]


def fits_beyond_chance(pilot: Pilot, rows: Rows) -> bool:
    """Whether a pilot gains so much on its own rows that no held-out ones are needed."""
    d, q = pilot.frame.shape
    parameters = d * (q - d) + (d + 1) * (rows.target.n_groups + 2)
    return bool(log_gains(pilot.draws, rows).sum() > 1.5 * parameters + 30)
