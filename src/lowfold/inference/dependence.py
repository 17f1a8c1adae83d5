"""Which rows depend on each other: those of one group, neighbours in time, and copies."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lowfold.inference.resampling import Units
from lowfold.model_selection.serial import (
    N_BLOCKS,
    autocorrelations,
    prewhitened,
    time_blocks,
    time_steps,
)
from lowfold.preprocessing.duplicates import groups_of_copies

# Filtered rows have a short memory, so they can be cut into more blocks, which adds power.
_N_FILTERED_BLOCKS = 30
# The 1% point of Dickey and Fuller's n (1 − ρ), for a walk of 25 steps about its fitted line.
_UNIT_ROOT = 22.5
_FEWEST_BLOCKS = 4


@dataclass(frozen=True)
class Timeline:
    """Each row's place among the distinct times, and its time as a column of mean 0 and norm 1."""

    steps: np.ndarray
    line: np.ndarray

    @classmethod
    def of(cls, time: Any, n_rows: int) -> "Timeline":
        steps, cells = time_steps(time, n_rows), pd.Series(np.asarray(time)).infer_objects()
        if cells.dtype.kind in "mM":
            cells = (cells - cells.min()).dt.total_seconds()
        line = np.array(cells if cells.dtype.kind in "fiu" else steps, float)[:, None]
        line -= line.mean()
        return cls(steps, line / np.linalg.norm(line))

    @property
    def short_blocks(self) -> np.ndarray:
        """Groups that are nearly independent once the rows have been through a `whitener`."""
        return time_blocks(self.steps, _N_FILTERED_BLOCKS)

    def n_long_blocks(self, residuals: np.ndarray) -> int:
        """Into how many nearly independent blocks unfiltered rows with these errors can be cut.

        Each is worth two independent rows, by the effective size of an AR(1) series.
        """
        correlation = max(_autocorrelation(residuals, self.steps), 0)
        size = (self.steps.max() + 1) * (1 - correlation) / (1 + correlation)
        return int(np.clip(size / 2, _FEWEST_BLOCKS, N_BLOCKS))

    def trend(self, design: np.ndarray) -> np.ndarray:
        """The `line`, lest two trends pass for an effect, or no column if time is a predictor."""
        centred = design - design.mean(axis=0)
        is_time = np.abs(self.line.T @ centred) > 0.9999 * np.linalg.norm(centred, axis=0)
        return self.line[:, :0] if is_time.any() else self.line

    def whitener(self, residuals: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """A filter of tables that whitens these `residuals` of the fit without the tested terms.

        A fit with those terms would absorb part of a drift, and leave too weak a filter. But the
        filter for residuals that hold a trend removes it, so their trend is taken out first if the
        blocks' means of what is left are clearly no random walk (Dickey and Fuller, 1979).
        """
        detrended, blocks = residuals - self.line @ (self.line.T @ residuals), self.short_blocks
        is_steady = (blocks.max() + 1) * (1 - _autocorrelation(detrended, blocks)) > _UNIT_ROOT
        return partial(
            prewhitened, residuals=detrended if is_steady else residuals, steps=self.steps
        )


def _autocorrelation(table: np.ndarray, steps: np.ndarray) -> float:
    return float(np.average(autocorrelations(table, steps), weights=table.var(axis=0) + 1e-300))


def independent_units(design: np.ndarray, points: np.ndarray, groups: Any, time: Any) -> Units:
    """The `groups`, or else blocks of `time`, or else each row with its copies."""
    if groups is not None and time is not None:
        raise ValueError(
            "Give groups or time, not both. The rows of a group may depend on each other in any "
            "way, so time is for one series, or for units that drift together."
        )
    if time is not None:
        groups = time_blocks(time_steps(time, len(points)))
    elif groups is None:
        groups = groups_of_copies(design, points)
    return Units.of(groups, points, design)
