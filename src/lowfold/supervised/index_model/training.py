"""The rows that the engine is given: a sample in memory, and passes over the rest."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lowfold.model_selection.effective_size import effective_weights
from lowfold.numerics.sampling import generator

# The search starts on this many rows. A longer table gives a sample of at most so many, and is then
# finished by passes over all of it.
SEARCH_ROWS, MAX_SAMPLE_ROWS = 5000, 60_000

# A function of some encoded rows, their y and their weights, whose results can be added.
RowSum = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class AllRows:
    """A table of which the training rows are a sample. `total` makes one pass over it."""

    total: Callable[[RowSum], np.ndarray]
    effective_size: float


@dataclass(frozen=True)
class Training:
    """Observations, shuffled in a way that does not depend on the order in which they came.

    `y` holds numbers, or positions among the `classes`.
    """

    values: np.ndarray
    y: np.ndarray
    classes: np.ndarray | None
    weights: np.ndarray
    groups: np.ndarray | None
    all_rows: AllRows | None
    # The columns that may enter only as straight lines.
    straight: tuple[int, ...] = ()

    def first(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]:
        """The first rows, their y, weights that sum to their effective number, and their groups."""
        groups = None if self.groups is None else self.groups[:count]
        return self.values[:count], self.y[:count], effective_weights(self.weights[:count]), groups


def search_generator(n_rows: int, random_state: Any) -> np.random.Generator:
    """The generator of the rows' order. Where every row is searched, nothing is left to chance."""
    return generator(random_state if n_rows > SEARCH_ROWS else 0)
