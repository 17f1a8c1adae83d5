"""A predictor's training rows, and the folds on which it is judged."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lowfold.model_selection.clustering import Clustering, design_effect, of_rows
from lowfold.model_selection.folds import splits
from lowfold.numerics.iteration import progress
from lowfold.numerics.parallel import thread_map
from lowfold.numerics.sampling import folds, generator
from lowfold.preprocessing.shuffle import Shuffle
from lowfold.preprocessing.target import Response

N_FOLDS = 5
# With fewer rows for each column, a reducer's training scores overfit, even to noise.
FAIR_ROWS_PER_COLUMN = 8
# Held-out rows outside the commonest class that fix a calibration's few weights.
_CALIBRATION_ROWS = 2000

# The positions of a fold's training rows, in a random order, and a mask of those that it holds out.
Split = tuple[np.ndarray, np.ndarray]


def projections_overfit(n_samples: float, n_features: int) -> bool:
    """Whether a reducer's projections of its own rows would show order even in noise.

    That is so with under eight rows for each column. Draw `held_out_projections` instead.

    Parameters
    ----------
    n_samples : float
        The number of rows, or their `effective_sample_size`.
    n_features : int
        The number of columns, counting an indicator for each label.
    """
    return bool(FAIR_ROWS_PER_COLUMN * n_features > n_samples)


class HeldOut(NamedTuple):
    """What fits that each miss one fold make of the rows that they never saw.

    `refits` pairs each fit's reducer with the mask of those rows.
    """

    predictions: np.ndarray
    refits: list[tuple[Any, np.ndarray]]

    @property
    def is_held(self) -> np.ndarray:
        """Which rows some fold holds out."""
        return np.any([held for _, held in self.refits], axis=0)

    def against_others(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Masks of each fold and of the other folds, if there are others."""
        every = self.is_held
        return [(held, every & ~held) for _, held in self.refits if len(self.refits) > 1]


@dataclass(frozen=True)
class TrainingRows:
    """X and y as a reducer should see them, the encoded response, and a random row order.

    `values` is X as an array.
    """

    X: Any
    y: np.ndarray
    values: np.ndarray
    response: Response
    shuffle: Shuffle
    groups: np.ndarray | None

    @cached_property
    def effective_size(self) -> float:
        """The number of independent rows that the distinct rows are worth."""
        rows = self.shuffle.distinct
        clustering = Clustering.among(self.groups, self.values, self.response.outputs, rows)
        return len(rows) / design_effect(of_rows(clustering, rows))

    @property
    def can_overfit(self) -> bool:
        """Whether a reducer has columns enough to overfit its training rows."""
        return projections_overfit(self.effective_size, self.values.shape[1])

    @property
    def n_folds_needed(self) -> int:
        """How many of the folds it takes to correct a link that is fitted to these rows."""
        if self.can_overfit:
            return N_FOLDS
        if self.response.classes is None:
            return 0
        if (
            self.groups is not None
        ):  # a few groups cannot settle a calibration, however many rows they have
            return N_FOLDS
        counts = np.bincount(self.response.values[self.shuffle.distinct])
        wanted = N_FOLDS * _CALIBRATION_ROWS / max(int(counts.sum() - counts.max()), 1)
        return min(N_FOLDS, int(np.ceil(wanted)))

    def splits(self, cv: Any, strata: np.ndarray | None = None) -> list[Split]:
        """The folds of `cv`. A number keeps groups whole, or else a row with its duplicates.

        Each of the `strata` is dealt evenly. By default they are the classes.
        """
        shuffle, groups = self.shuffle, self.groups
        if strata is None and self.response.classes is not None:
            strata = self.response.values
        if groups is None and isinstance(cv, Integral) and int(cv) > 1:
            pairs = folds(shuffle.distinct, min(int(cv), shuffle.n_distinct), strata)
            return [(training, np.isin(shuffle.originals, held)) for training, held in pairs]
        if groups is not None and isinstance(cv, Integral):
            # Numbered in the random order, they are dealt alike whatever the order of the rows.
            groups = pd.Index(pd.unique(groups[shuffle.order])).get_indexer(pd.Index(groups))
        y = self.response.values if strata is None else strata
        masks = splits(self.values, y, cv, generator(0), stratify=strata is not None, groups=groups)
        return [(shuffle.order[training[shuffle.order]], held) for training, held in masks]

    def held_out(
        self,
        fit_fold: Callable[[np.ndarray, np.ndarray], tuple[Any, np.ndarray]],
        pairs: list[Split],
    ) -> HeldOut:
        """Gather the reducers and values of ``fit_fold(training, held)`` on these folds.

        A row that none of them holds out gets NaN.
        """
        if not pairs:
            return HeldOut(np.full(len(self.y), np.nan), [])
        parts = []
        with progress("Predicting held-out rows") as tick:
            for part in thread_map(lambda pair: fit_fold(pair[0], np.flatnonzero(pair[1])), pairs):
                parts.append(part)
                tick()
        values, refits = np.full((len(self.y), *parts[0][1].shape[1:]), np.nan), []
        for (_, held), (reducer, found) in zip(pairs, parts, strict=True):
            values[held] = found
            refits.append((reducer, held))
        return HeldOut(values, refits)
