"""Series fitted as steps under autoregressive noise, by generalised least squares."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from lowfold.inference.changes.autoregression import Autoregression, separated


@dataclass(frozen=True)
class Steps:
    """A stack of multivariate series, each with its own changes, levels and noise.

    The noise is fitted to what the steps leave, so a true shift does not pass for a long memory.

    Attributes
    ----------
    series, residuals : ndarray of shape (size, width, n)
    positions : ndarray of shape (size, n_changes)
        The first row of each new segment, in order.
    noise : Autoregression
    shares : ndarray of shape (size, width)
        Each column's share of the Fréchet variance, so that it counts as it does in the distance.
    min_size : int
        The fewest rows in a segment. It is at least the order of the noise.
    """

    series: np.ndarray
    residuals: np.ndarray
    positions: np.ndarray
    noise: Autoregression
    shares: np.ndarray
    min_size: int

    @classmethod
    def level(
        cls, series: np.ndarray, order: int, min_size: int, shares: np.ndarray | None = None
    ) -> "Steps":
        """The fit with no change. Unless their `shares` are given, the columns are `separated`."""
        centred = series - series.mean(axis=-1, keepdims=True)
        centred = separated(centred) if shares is None else centred
        noise, positions = Autoregression.of(centred, order), np.zeros((len(series), 0), int)
        if shares is None:
            shares = noise.variances[..., 0] / noise.variances[..., 0].sum(axis=1, keepdims=True)
        return cls(centred, centred, positions, noise, shares, max(min_size, order))

    @property
    def deviance(self) -> np.ndarray:
        """−2 times the Gaussian log-likelihood, averaged over the columns by their `shares`."""
        return self.series.shape[-1] * np.vecdot(self.shares, np.log(self.noise.variances[..., -1]))

    def at(self, positions: np.ndarray, rounds: int = 1) -> "Steps":
        """The fit with changes at other positions. Each round fits the levels, then the noise."""
        noise, edges = self.noise, _edges(positions, self.series.shape[-1])
        for _ in range(rounds):
            residuals = self.series - _by_row(_levels(self.series, edges, noise), edges)
            noise = Autoregression.of(residuals, noise.order)
        return replace(self, residuals=residuals, positions=positions, noise=noise)

    def scan(self) -> np.ndarray:
        """About how far a further change before each row would lower the deviance.

        For independent rows, with a before it in the segment and b after, that is ab / (a + b)
        times the squared standardised distance between their means. Rows with no room get −1.
        """
        n, noise = self.series.shape[-1], self.noise
        edges = _edges(self.positions, n)
        before = np.arange(n) - _by_row(edges[:, None, :-1], edges)
        after = _by_row(edges[:, None, 1:], edges) - np.arange(n)
        # The weighed residuals of each segment sum to zero, so one running sum serves them all.
        weighed = noise.weigh(self.residuals)
        sums = np.cumsum(weighed, axis=-1) - weighed
        allowed = np.minimum(before, after) >= self.min_size
        sizes = np.where(allowed, before * after / (before + after), n)
        gains = sums**2 / (noise.level_precision * sizes + noise.jump_precision)
        gains *= (self.shares / noise.variances[..., -1])[..., None]
        return np.where(allowed[:, 0], gains.sum(axis=1), -1)

    def grown(self) -> Iterator["Steps"]:
        """Add the best change to each series in turn, for as long as all of them have room."""
        fit = self
        while (scan := fit.scan()).max(axis=1).min() >= 0:
            fit = fit.at(np.sort(np.column_stack([fit.positions, scan.argmax(axis=1)])))
            yield fit


def _levels(series: np.ndarray, edges: np.ndarray, noise: Autoregression) -> np.ndarray:
    """Segments that outlast the filter meet only their neighbours in the normal equations."""
    totals = np.cumsum(noise.weigh(series), axis=-1)
    sums = np.diff(np.take_along_axis(totals, edges[:, None, 1:] - 1, axis=-1), prepend=0)
    identity = np.eye(sums.shape[-1])
    jumps = np.diff(identity, axis=0)
    information = (noise.level_precision * np.diff(edges)[:, None])[..., None] * identity
    information += noise.jump_precision[..., None] * (jumps.T @ jumps)
    return np.linalg.solve(information, sums[..., None])[..., 0]


def _edges(positions: np.ndarray, n: int) -> np.ndarray:
    ends = np.ones((len(positions), 1), int)
    return np.hstack([0 * ends, positions, n * ends])


def _by_row(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Repeat the values of segments, of shape (size, width, n_segments), for each of their rows."""
    lengths = np.broadcast_to(np.diff(edges)[:, None], values.shape)
    return np.repeat(values, lengths.ravel()).reshape(*values.shape[:2], -1)
