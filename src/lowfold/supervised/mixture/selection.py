"""Judge by held-out rows how many directions y needs, and whether it needs any."""

from functools import cached_property

import numpy as np

from lowfold.numerics.iteration import progress
from lowfold.numerics.sampling import folds
from lowfold.supervised.mixture.model import Rows, log_gains
from lowfold.supervised.mixture.pilots import PILOT_ROWS, Pilot, Starts, best_pilot
from lowfold.supervised.mixture.target import Target
from lowfold.supervised.mixture.workspace import Workspace

_DIMENSIONS = (1, 2, 3, 4, 5, 6, 8, 10, 14, 20)
_N_FOLDS = 5
_MIN_ROWS = 20
# Unrelated rows give a likelihood ratio above e³ at most about one time in twenty.
_MIN_GAIN = 3.0


class CrossValidation:
    """Held-out log p(y | x) − log p(y). Each fold narrows X anew, so that nothing leaks."""

    def __init__(
        self, X: np.ndarray, target: Target, order: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.X, self.target, self.order, self.rng = X, target, order[:PILOT_ROWS], rng
        self._gains: dict[int, np.ndarray] = {}

    def gains(self, d: int) -> np.ndarray:
        """Each held-out row's gain with `d` directions, or with all if a fold has fewer."""
        if d not in self._gains:
            gains = [np.zeros(1)]
            with progress(f"Trying {d} direction(s)"):
                for starts, held_out in self._folds:
                    pilot = best_pilot(starts, min(d, held_out.z.shape[1]), self.rng)
                    gains.append(log_gains(pilot.draws, held_out))
            self._gains[d] = np.concatenate(gains)
        return self._gains[d]

    def finds_structure(self, d: int) -> bool:
        return bool(self.gains(d).sum() > _MIN_GAIN)

    def dimension(self, most: int) -> int:
        """The smallest dimension within one paired standard error of the best."""
        tried: list[int] = []
        for d in (d for d in _DIMENSIONS if d <= most):
            tried.append(d)
            best = max(tried, key=lambda d: self.gains(d).sum())
            chosen = next(d for d in tried if self._is_as_good(d, best))
            # A pure interaction shows nothing until all of its directions are there.
            if len(tried) - tried.index(chosen) > 2:
                break
        return chosen if self.finds_structure(chosen) else 1

    def _is_as_good(self, d: int, best: int) -> bool:
        gaps = self.gains(best) - self.gains(d)
        return bool(gaps.sum() <= np.sqrt(len(gaps)) * gaps.std())

    @cached_property
    def _folds(self) -> list[tuple[Starts, Rows]]:
        X, target, prepared = self.X, self.target, []
        if len(self.order) < _MIN_ROWS:
            return []
        for training, held_out in folds(self.order, _N_FOLDS, target.groups):
            if np.ptp(X[training], axis=0).any():
                space = Workspace.of(X[training], target.take(training), 1)
                starts = Starts(Rows(space(X[training]), target.take(training)), space.correlations)
                prepared.append((starts, Rows(space(X[held_out]), target.take(held_out))))
        return prepared


def fits_beyond_chance(pilot: Pilot, rows: Rows) -> bool:
    """Whether a pilot gains so much on its own rows that no held-out ones are needed."""
    d, q = pilot.frame.shape
    parameters = d * (q - d) + (d + 1) * (rows.target.n_groups + 2)
    return bool(log_gains(pilot.draws, rows).sum() > 1.5 * parameters + 30)
