"""The changes found in a series."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lowfold.inference.result import Result
from lowfold.plot.canvas import panel_grid
from lowfold.plot.changes import segmented_series
from lowfold.plot.significance import null_histogram

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class ChangePoints(Result):
    """Where a series changes in Fréchet mean or variance.

    Attributes
    ----------
    positions : ndarray of shape (n_changes,)
        The index of the first row of each new segment, in order.
    pvalues : ndarray of shape (n_changes,)
        For each change, given the others. They allow for the search over the whole series.
    kinds : ndarray of shape (n_changes,)
        What was found to change: "mean", "spread" or "both".
    statistic : float
        The larger of the two standardised terms.
    pvalue : float
        For the hypothesis that nothing changes.
    resampled : ndarray of shape (n_resamples,)
    means : ndarray of shape (n_changes + 1, ...)
        The segments' Fréchet means.
    distances : ndarray of shape (n_samples,)
        From each point to the mean of its segment.
    scores : ndarray of shape (n_samples,)
        The points along their first principal axis, in units of their total deviation.
    time : Index
        The rows' times or labels, or else their numbers.
    n_lags : int
        The order of the autoregression of the points about their means.
    """

    positions: np.ndarray
    pvalues: np.ndarray
    kinds: np.ndarray
    statistic: float
    pvalue: float
    resampled: np.ndarray
    means: np.ndarray
    distances: np.ndarray
    scores: np.ndarray
    time: pd.Index
    n_lags: int

    @property
    def segments(self) -> pd.DataFrame:
        """Each segment's first and last time, number of rows and Fréchet variance."""
        edges = np.r_[0, self.positions, len(self.time)]
        sizes = np.diff(edges)
        return pd.DataFrame(
            {
                "first": self.time[edges[:-1]],
                "last": self.time[edges[1:] - 1],
                "n_rows": sizes,
                "variance": np.add.reduceat(self.distances**2, edges[:-1]) / sizes,
            }
        )

    def summary(self) -> str:
        count = len(self.positions)
        noise = (
            f"autoregressive noise of order {self.n_lags}" if self.n_lags else "independent rows"
        )
        table = self.to_frame().to_string(float_format="{:.4g}".format, index=False, max_rows=20)
        return (
            f"{count or 'No'} change{'s' * (count > 1)} in Fréchet mean or variance found in "
            f"{len(self.time):,} rows\n"
            f"  p = {self.pvalue:.3g} ({len(self.resampled):,} resamples, {noise})"
            + (f"\n{table}" if count else "")
        )

    def to_frame(self) -> pd.DataFrame:
        """A row for each change."""
        frame = pd.DataFrame({"position": self.positions, "kind": self.kinds})
        if not self.time.equals(pd.RangeIndex(len(self.time))):
            frame.insert(1, "time", self.time[self.positions])
        return frame.assign(pvalue=self.pvalues)

    def plot(self) -> "Figure":
        """The series and its spread in their segments, and the statistic among its resamples."""
        figure, (left, middle, right) = panel_grid(3, "Fréchet change points")
        segmented_series(self.time, self.scores, self.positions, "First principal axis", ax=left)
        label = "Distance from the segment's mean"
        segmented_series(self.time, self.distances, self.positions, label, ax=middle)
        null_histogram(self.resampled, self.statistic, self.pvalue, "Statistic", ax=right)
        return figure
