"""P-splines: penalised cubic B-splines on a line, a ring or a rectangle (Eilers and Marx, 1996)."""

from dataclasses import dataclass
from functools import cached_property, reduce
from math import prod

import numpy as np
from scipy.linalg import eigh

_NODES_PER_CELL = 3
_N_BANDWIDTHS = 40


@dataclass(frozen=True)
class SplineFit:
    """Smoothed columns, each with its own bandwidth and degrees of freedom.

    `cost` is what the log evidence charges for their roughness and for their freedom to be rough.
    """

    coefficients: np.ndarray
    bandwidths: np.ndarray
    dof: np.ndarray
    cost: float


@dataclass(frozen=True)
class SplineGrid:
    """Tensor-product B-splines on square `cells`, for data gathered at evenly spaced nodes.

    Positions run from 0 to 1 on each axis. A `closed` grid has one axis, whose ends are joined.
    """

    cells: tuple[int, ...]
    closed: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of nodes along each axis."""
        return tuple(_NODES_PER_CELL * count for count in self.cells)

    @property
    def positions(self) -> list[np.ndarray]:
        """Where the nodes stand on each axis."""
        return [(np.arange(count) + 0.5) / count for count in self.shape]

    @cached_property
    def basis(self) -> np.ndarray:
        """The value of each spline, in columns, at each node."""
        return reduce(np.kron, map(self._basis_along, self.cells, self.positions))

    def nodes_at(self, positions: np.ndarray) -> np.ndarray:
        """The index of the node nearest to each row of `positions`."""
        # Gridded data stand exactly halfway between nodes, and must all fall the same way.
        indices = (positions * self.shape + 1e-6).astype(int)
        return np.ravel_multi_index(tuple(indices.T), self.shape, "clip")

    def evaluate(self, coefficients: np.ndarray, positions: list[np.ndarray]) -> np.ndarray:
        """The splines' values at every combination of the `positions` on each axis."""
        values = coefficients.reshape(*self._sizes, -1)
        for axis, basis in enumerate(map(self._basis_along, self.cells, positions)):
            values = np.moveaxis(np.tensordot(basis, values, (1, axis)), 0, axis)
        return values

    def blur(self, counts: np.ndarray) -> np.ndarray:
        """Average the nodes' counts over about a cell."""
        return self.basis @ (counts @ self.basis / self.basis.sum(axis=0))

    def smooth(
        self, counts: np.ndarray, sums: np.ndarray, noise: np.ndarray, bandwidth: float | None
    ) -> SplineFit:
        """Fit each column of observations, given their `counts` and `sums` at the nodes.

        A column's fit minimises its mean squared error plus h⁴ times the mean of its squared second
        derivatives, on a domain whose longest side is 1. Without a `bandwidth` h, each column takes
        the posterior mean of log h under its `noise` variance, which unlike the mode cannot jump.
        """
        gram = self._gram(counts)
        penalty = self._penalty * counts.sum() / prod(self.cells)
        # Directions that make both matrices diagonal give the fit at every bandwidth at once.
        seen, directions = eigh(gram, gram + penalty, check_finite=False)
        penalised = slice(len(seen) - (1 if self.closed else len(self.cells) + 1))
        seen, rough = np.maximum(seen, 0), np.zeros_like(seen)
        rough[penalised] = (1 - seen[penalised]) * max(self.cells) ** 4
        signal = directions.T @ (self.basis.T @ sums)

        def occam_penalty(bandwidths: np.ndarray) -> np.ndarray:
            ratios = seen[penalised] / rough[penalised]
            return np.log1p(ratios / bandwidths[:, None] ** 4).sum(axis=1)

        if bandwidth is None:
            widest = 0.1 if self.closed else 1  # smoothing straightens a line, but shrinks a ring
            trials = np.geomspace(0.1 / max(self.cells), widest, _N_BANDWIDTHS)
            explained = 1 / (seen + trials[:, None] ** 4 * rough) @ signal**2 / noise
            evidence = (explained - occam_penalty(trials)[:, None]) / 2
            posterior = np.exp(evidence - evidence.max(axis=0))
            bandwidths = np.exp(np.log(trials) @ posterior / posterior.sum(axis=0))
        else:
            bandwidths = np.full(len(noise), float(bandwidth))
        penalties = rough[:, None] * bandwidths**4
        shrinkage = 1 / (seen[:, None] + penalties)
        fitted = signal * shrinkage
        cost = np.sum(penalties * fitted**2 / noise) + occam_penalty(bandwidths).sum()
        return SplineFit(directions @ fitted, bandwidths, seen @ shrinkage, cost / 2)

    def _gram(self, counts: np.ndarray) -> np.ndarray:
        """basisᵀ diag(counts) basis, which on a rectangle is summed along one axis at a time."""
        if len(self.cells) == 1:
            return (self.basis.T * counts) @ self.basis
        (a, b), (first, second) = self._sizes, self._products
        gram = first.T @ counts.reshape(self.shape) @ second
        return gram.reshape(a, a, b, b).swapaxes(1, 2).reshape(a * b, -1)

    @cached_property
    def _products(self) -> list[np.ndarray]:
        """For each axis, the product of every pair of its splines at each of its nodes."""
        bases = map(self._basis_along, self.cells, self.positions)
        return [(basis[:, :, None] * basis[:, None]).reshape(len(basis), -1) for basis in bases]

    @property
    def _sizes(self) -> list[int]:
        return [count if self.closed else count + 3 for count in self.cells]

    def _basis_along(self, n_cells: int, positions: np.ndarray) -> np.ndarray:
        offsets = positions[:, None] * n_cells - np.arange(-1, n_cells + (-1 if self.closed else 2))
        if self.closed:
            offsets = (offsets + n_cells / 2) % n_cells - n_cells / 2
        outer, inner = (np.maximum(reach - np.abs(offsets), 0) for reach in (2, 1))
        return (outer**3 - 4 * inner**3) / 6

    @cached_property
    def _penalty(self) -> np.ndarray:
        """The thin-plate energy of the coefficients: all their squared second differences."""
        identity = np.eye(prod(self._sizes))
        unit = identity.reshape(*self._sizes, -1)

        def difference(array: np.ndarray, axis: int) -> np.ndarray:
            return np.roll(array, -1, axis) - array if self.closed else np.diff(array, axis=axis)

        axes = range(len(self.cells))
        seconds = (difference(difference(unit, a), b) for a in axes for b in axes)
        stacked = np.vstack([second.reshape(-1, len(identity)) for second in seconds])
        return stacked.T @ stacked
