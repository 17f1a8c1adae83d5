"""Rows as noisy points of a spline curve or surface, fitted by expectation–maximisation.

A row is f(u) plus Gaussian noise, where u is a node of a grid, drawn from a smooth density
(Tibshirani, 1992; Bishop, Svensén and Williams, 1998). A longer curve spreads that density thinner,
so the likelihood pays for length. And a row's u is uncertain, so the surplus of rows outside a bend
is expected, and does not pull the curve outward as it does a curve of averaged projections.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import entr

from lowfold.numerics.parallel import row_chunks, thread_map
from lowfold.numerics.splines import SplineFit, SplineGrid

# The share of the density that is spread evenly, which draws in ends that have no rows.
_UNIFORM_SHARE = 0.1
# The least and the greatest share of rows that may be outliers, which belong to no node.
_OUTLIER_SHARES = (1e-4, 0.1)
# A row is remote at this many times the radius that holds nine tenths of the rows.
_REMOTE = 4


@dataclass(frozen=True)
class WeightedPoints:
    """Distinct points in principal coordinates, with weights that sum to their effective number.

    That is at most `max_size`, the effective sample size of dependent rows.
    """

    points: np.ndarray
    weights: np.ndarray
    max_size: float = np.inf

    @classmethod
    def of(cls, points: np.ndarray, weights: np.ndarray) -> "WeightedPoints":
        """Merge duplicates, which are no fresh evidence, and put the rows in a canonical order."""
        keys = points @ np.pi ** -np.linspace(0, 1, points.shape[1])
        order = np.argsort(keys)
        firsts = np.flatnonzero(np.append(True, np.diff(keys[order]) > 1e-13 * np.ptp(keys)))
        return cls._rescaled(points[order[firsts]], np.add.reduceat(weights[order], firsts), np.inf)

    def sample(self, count: int) -> "WeightedPoints":
        """A systematic sample of at most `count` rows, at even steps of cumulative weight."""
        if len(self.points) <= count:
            return self
        # An irrational offset keeps the steps off the boundaries between equal weights.
        steps = (np.arange(count) + 1 / np.pi) * self.weights.sum() / count
        chosen, times = np.unique(np.searchsorted(self.weights.cumsum(), steps), return_counts=True)
        return self._rescaled(self.points[chosen], times, self.max_size)

    def inliers(self) -> "WeightedPoints":
        """The rows without those that lie far outside the bulk."""
        radii = np.linalg.norm(self.points - np.median(self.points, axis=0), axis=1)
        return self.where(radii <= _REMOTE * np.quantile(radii, 0.9))

    def where(self, is_kept: np.ndarray) -> "WeightedPoints":
        """Some of the rows."""
        return self._rescaled(self.points[is_kept], self.weights[is_kept], self.max_size)

    def with_effective_size(self, max_size: float) -> "WeightedPoints":
        """The same rows, as the evidence of no more than `max_size` independent ones."""
        return self._rescaled(self.points, self.weights, max_size)

    @classmethod
    def _rescaled(
        cls, points: np.ndarray, weights: np.ndarray, max_size: float
    ) -> "WeightedPoints":
        # The perplexity, unlike Kish's effective number, survives one row that is very common.
        shares = weights / weights.sum()
        return cls(points, shares * min(np.exp(entr(shares).sum()), max_size), max_size)


@dataclass(frozen=True)
class NodeStatistics:
    """The weight and the sum of the rows at each node, and the sum of all their squares."""

    counts: np.ndarray
    sums: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, rows: WeightedPoints, nodes: np.ndarray, n_nodes: int) -> "NodeStatistics":
        """Give each row wholly to one node."""
        weighted = rows.points.T * rows.weights
        sums = np.column_stack([np.bincount(nodes, column, n_nodes) for column in weighted])
        return cls(np.bincount(nodes, rows.weights, n_nodes), sums, rows.weights @ rows.points**2)

    def errors(self, centres: np.ndarray) -> np.ndarray:
        """The sum of squared distances from the rows to their nodes' `centres`, on each axis."""
        return self.squares + np.sum(centres * (self.counts[:, None] * centres - 2 * self.sums), 0)


@dataclass(frozen=True)
class SplineModel:
    """A spline, the density of rows over its nodes, and the variance of the noise on each axis.

    Outliers follow a Gaussian with the `spread` of the whole cloud. `evidence` is the log evidence
    before the latest step, less that of this Gaussian alone, for each row.
    """

    grid: SplineGrid
    spline: SplineFit
    density: np.ndarray
    noise: np.ndarray
    spread: np.ndarray
    bandwidth: float | None
    is_coarse: bool
    outlier_share: float = 0.01
    evidence: float = -np.inf

    @classmethod
    def started_at(
        cls,
        rows: WeightedPoints,
        nodes: np.ndarray,
        grid: SplineGrid,
        spread: np.ndarray,
        bandwidth: float | None,
    ) -> Self:
        """The model that smooths the rows, given the node of each."""
        statistics = NodeStatistics.of(rows, nodes, len(grid.basis))
        # The first pass only measures the noise, which the choice of bandwidths needs.
        noise = cls.fitted_to(statistics, grid, spread, spread, bandwidth).noise
        return cls.fitted_to(statistics, grid, noise, spread, bandwidth)

    @classmethod
    def fitted_to(
        cls,
        statistics: NodeStatistics,
        grid: SplineGrid,
        noise: np.ndarray,
        spread: np.ndarray,
        bandwidth: float | None,
    ) -> Self:
        """The M-step, from the previous `noise`."""
        total = statistics.counts.sum()
        # A trace of weight everywhere defines the spline even if all rows are at one node.
        counts = statistics.counts + 1e-9 * total / len(statistics.counts)
        spline = grid.smooth(counts, statistics.sums, noise, bandwidth)
        density = grid.blur(counts)
        density = (1 - _UNIFORM_SHARE) * density / density.sum() + _UNIFORM_SHARE / len(density)
        centres = grid.basis @ spline.coefficients
        dof = np.maximum(total - spline.dof, 1)
        noise = np.maximum(statistics.errors(centres) / dof, 1e-10 * spread)
        noise = _shrunk_variances(cls._constrained(noise, dof), dof)
        # With less noise than this the nodes would be separate clusters.
        steps = counts @ cls._squared_slopes(centres, grid) / counts.sum()
        floor = np.minimum(steps, steps.sum() / 4)
        is_coarse = any(noise < floor) or spline.dof.max() > 0.75 * len(spline.coefficients)
        # With more than the cloud's own spread, every row would do better as an outlier.
        noise = np.minimum(np.maximum(noise, floor), spread)
        return cls(grid, spline, density, noise, spread, bandwidth, is_coarse)

    def step(self, rows: WeightedPoints, grid: SplineGrid | None = None) -> tuple[Self, float]:
        """The next model, on a finer `grid` if one is given, and the change in evidence."""
        statistics, likelihood = self._e_step(rows, grid or self.grid)
        total = rows.weights.sum()
        model = self.fitted_to(
            statistics, grid or self.grid, self.noise, self.spread, self.bandwidth
        )
        outlier_share = np.clip(1 - statistics.counts.sum() / total, *_OUTLIER_SHARES)
        evidence = (likelihood - self.spline.cost) / total
        change = abs(evidence - self.evidence)
        return replace(model, outlier_share=outlier_share, evidence=evidence), change

    def _e_step(self, rows: WeightedPoints, grid: SplineGrid) -> tuple[NodeStatistics, float]:
        """The E-step, and the log-likelihood less that of the outliers' Gaussian alone."""
        centres = self.grid.evaluate(self.spline.coefficients, grid.positions)
        centres = centres.reshape(-1, len(self.noise))
        density = self.density.reshape(self.grid.shape)
        density = np.kron(density, np.ones(np.floor_divide(grid.shape, self.grid.shape))).ravel()
        offsets = np.log((1 - self.outlier_share) * density / density.sum())
        offsets += (np.log(self.spread / self.noise).sum() - centres**2 @ (1 / self.noise)) / 2
        partner = np.vstack([(centres / self.noise).T, offsets])

        def of_chunk(chunk: slice) -> tuple[np.ndarray, np.ndarray, float]:
            points, weights = rows.points[chunk], rows.weights[chunk]
            lifted, squares = np.column_stack([points, np.ones(len(points))]), points**2
            common = squares @ (1 / self.spread - 1 / self.noise) / 2
            responsibilities = partner.T @ lifted.T
            outlying = np.log(self.outlier_share) - common
            peaks = np.maximum(responsibilities.max(axis=0), outlying)
            responsibilities -= peaks
            np.maximum(responsibilities, -60, out=responsibilities)  # underflow is slow
            np.exp(responsibilities, out=responsibilities)
            at_nodes = responsibilities.sum(axis=0)
            totals = at_nodes + np.exp(outlying - peaks)
            shares = weights / totals
            likelihood = weights @ (np.log(totals) + peaks + common)
            sums = responsibilities @ (lifted * shares[:, None])
            return sums, (shares * at_nodes) @ squares, likelihood

        parts = thread_map(of_chunk, row_chunks(len(rows.points), len(centres)))
        sums, squares, likelihood = next(parts)
        for part in parts:
            sums, squares, likelihood = sums + part[0], squares + part[1], likelihood + part[2]
        return NodeStatistics(sums[:, -1], sums[:, :-1], squares), likelihood

    @staticmethod
    def _constrained(variances: np.ndarray, dof: np.ndarray) -> np.ndarray:
        """Decreasing noise variances, by isotonic regression.

        If the first axis could have the least noise, the curve could become a regression on it.
        """
        return isotonic_regression(variances, weights=dof, increasing=False).x

    @staticmethod
    def _squared_slopes(centres: np.ndarray, grid: SplineGrid) -> np.ndarray:
        """The mean squared step from each node to its neighbours, along each principal axis."""
        lattice = centres.reshape(*grid.shape, -1)
        slopes = [np.gradient(lattice, axis=axis) for axis in range(len(grid.shape))]
        return np.mean(np.square(slopes), axis=0).reshape(centres.shape)


def _shrunk_variances(variances: np.ndarray, dof: np.ndarray) -> np.ndarray:
    """James–Stein shrinkage of the variances' logarithms."""
    logs = np.log(variances)
    common = np.average(logs, weights=dof)
    # A log variance has variance 2 / dof, and differences within twice that count as chance.
    chance, gaps = 4 * np.sum(1 / dof), np.sum((logs - common) ** 2)
    return np.exp(common + (logs - common) * (1 - chance / max(gaps, chance)))
