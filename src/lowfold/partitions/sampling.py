"""Random samples of rows. They are drawn by position, so how a table is cut has no effect."""

from dataclasses import dataclass

import numpy as np

_ROWS_PER_GROUP = 4


def sample_rows(
    n_rows: int, count: int, rng: np.random.Generator, groups: np.ndarray | None = None
) -> np.ndarray:
    """Up to `count` positions, drawn without replacement and in a random order.

    With `groups`, numbered from 0, it is a two-stage cluster sample. That takes several rows from
    each group that it draws, as an intraclass correlation needs.
    """
    if groups is None or n_rows <= count:
        return rng.choice(n_rows, min(n_rows, count), replace=False)
    sizes = np.bincount(groups)
    order = rng.permutation(len(sizes))
    enough = np.searchsorted(np.minimum(sizes[order], _ROWS_PER_GROUP).cumsum(), count) + 1
    return rng.choice(np.flatnonzero(np.isin(groups, order[:enough])), count, replace=False)


@dataclass(frozen=True)
class HeldRows:
    """The `values` of a table at increasing `positions`, indexed as the table itself would be."""

    positions: np.ndarray
    values: np.ndarray
    shape: tuple[int, int]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self.values[np.searchsorted(self.positions, rows)]
