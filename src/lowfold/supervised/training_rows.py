"""A predictor's training rows, and the folds on which it is judged."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lowfold.numerics.iteration import progress
from lowfold.numerics.parallel import thread_map
from lowfold.numerics.sampling import Shuffle, folds
from lowfold.supervised.response import Response

N_FOLDS = 5
# With fewer rows for each column, even noise looks orderly in a reducer's training scores.
FAIR_ROWS_PER_COLUMN = 8
# Held-out rows outside the commonest class that fix a calibration's few weights.
_CALIBRATION_ROWS = 2000


class HeldOut(NamedTuple):
    """What fits that each miss a fifth of the rows make of the rows that they never saw.

    `refits` pairs each fit's reducer with the mask of those rows.
    """

    predictions: np.ndarray
    refits: list[tuple[Any, np.ndarray]]


def can_overfit(X: Any, shuffle: Shuffle) -> bool:
    """Whether a reducer has columns enough to make its training scores flatter it."""
    return FAIR_ROWS_PER_COLUMN * np.shape(X)[1] > shuffle.n_distinct


@dataclass(frozen=True)
class TrainingRows:
    """X and y as a reducer should see them, the encoded response, and a random row order."""

    X: Any
    y: np.ndarray
    response: Response
    shuffle: Shuffle

    @property
    def n_folds_needed(self) -> int:
        """How many of the folds it takes to correct a link that is fitted to these rows."""
        if can_overfit(self.X, self.shuffle):
            return N_FOLDS
        if self.response.classes is None:
            return 0
        counts = np.bincount(self.response.values[self.shuffle.distinct])
        wanted = N_FOLDS * _CALIBRATION_ROWS / max(int(counts.sum() - counts.max()), 1)
        return min(N_FOLDS, int(np.ceil(wanted)))

    def held_out(
        self, fit_fold: Callable[[np.ndarray, np.ndarray], tuple[Any, np.ndarray]], count: int
    ) -> HeldOut:
        """Gather the reducers and values of ``fit_fold(training, held)`` on `count` of the folds.

        A row's value is from a fit that saw neither it nor any copy of it, or is NaN if there was
        no such fit.
        """
        if count == 0:
            return HeldOut(np.full(len(self.y), np.nan), [])
        strata = None if self.response.classes is None else self.response.values
        splits, parts = folds(self.shuffle.distinct, N_FOLDS, strata)[:count], []
        with progress("Predicting held-out rows") as tick:
            for part in thread_map(lambda split: fit_fold(*split), splits):
                parts.append(part)
                tick()
        values, refits = np.full((len(self.y), *parts[0][1].shape[1:]), np.nan), []
        for (_, held), (reducer, found) in zip(splits, parts, strict=True):
            values[held] = found
            refits.append((reducer, np.isin(self.shuffle.originals, held)))
        return HeldOut(values[self.shuffle.originals], refits)
