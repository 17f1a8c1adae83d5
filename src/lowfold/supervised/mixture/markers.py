"""Find a subgroup within a class of wide data, by sparse 2-means on its marker columns.

With few rows and many columns, some direction clusters the rows in any way that one likes. What
chance does not give is many single columns that agree on one split.
"""

from typing import NamedTuple

import numpy as np

from lowfold.numerics.linalg import leading_eigenpairs
from lowfold.supervised.inverse.slices import slice_members

_MIN_ROWS, _MAX_ROWS = 12, 500
_N_MARKERS, _N_SEEDS, _N_ROUNDS = 25, 40, 3
# Smooth factors that touch most columns, such as a sample's quality, would pass for a split.
_N_BACKGROUND_FACTORS = 2
# Splitting explains 64% of a normal variable's variance, and 75% of a uniform one's.
_BIMODAL_SHARE = 0.85
_MARGIN_OVER_CHANCE, _N_ROTATIONS = 1.25, 3


class Split(NamedTuple):
    """A group that falls in two along a direction."""

    group: int
    direction: np.ndarray

    def refine(self, clusters: np.ndarray, X: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Cut the group in two, if it has too few rows for the mixture to have done so."""
        members = groups == self.group
        if np.ptp(clusters[members]):
            return clusters
        sides = np.zeros_like(clusters)
        sides[members] = _splits(_unit((X @ self.direction)[members, None]))[1][:, 0]
        return np.unique(2 * clusters + sides, return_inverse=True)[1]


def marked_split(X: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> Split | None:
    """The best-marked split of any group, if one beats chance."""
    best, split = 0.0, None
    for rows in slice_members(groups):
        part = X[rows[:_MAX_ROWS]].astype(np.float64)
        varies = np.flatnonzero(np.ptp(part, axis=0))
        if len(part) < _MIN_ROWS or len(varies) < 2 * _N_MARKERS:
            continue
        part = part[:, varies]
        table = _winsorized_units(part)
        evidence, weights = _best_split(table)
        chance = _null_evidence(table, rng)
        if evidence - _MARGIN_OVER_CHANCE * chance > best:
            best, direction = evidence - _MARGIN_OVER_CHANCE * chance, np.zeros(X.shape[1])
            direction[varies] = weights / part.std(axis=0)
            split = Split(groups[rows[0]], direction)
    return split


def _null_evidence(table: np.ndarray, rng: np.random.Generator) -> float:
    """The evidence for the best split of tables that are like this one, but have no subgroups.

    A permutation test keeps each column's distribution. Correlated columns agree on a split without
    any subgroup, so there is also a rotation test, which keeps the correlations.
    """
    rotations = np.linalg.qr(rng.standard_normal((_N_ROTATIONS, len(table), len(table)))).Q
    mixed = np.median(
        [_best_split(_winsorized_units(rotation @ table))[0] for rotation in rotations]
    )
    return max(float(mixed), _best_split(rng.permuted(table, axis=0))[0])


def _best_split(table: np.ndarray) -> tuple[float, np.ndarray]:
    """Sparse 2-means from the most bimodal columns: its markers' mean deviance and weights."""
    factors = leading_eigenpairs(table @ table.T)[1][:, :_N_BACKGROUND_FACTORS]
    factors = factors[:, _splits(_unit(factors))[0] < _BIMODAL_SHARE]
    table = _unit(table - factors @ (factors.T @ table))
    shares, sides = _splits(table)
    weights = _markers(table, sides[:, np.argsort(-shares, kind="stable")[:_N_SEEDS]])
    for _ in range(_N_ROUNDS):
        weights = _markers(table, _splits(_unit(table @ weights))[1])
    deviances = -np.log1p(-0.999 * weights**2).sum(axis=0) * len(table) / _N_MARKERS
    return float(deviances.max()), weights[:, deviances.argmax()]


def _markers(table: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Each column's correlation with each split, or zero if it is not among the strongest."""
    correlations = table.T @ _unit(sides)
    sizes = np.abs(correlations)
    return correlations * (sizes >= np.partition(sizes, -_N_MARKERS, axis=0)[-_N_MARKERS])


def _splits(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The share of each unit column's variance that its best cut explains, and each row's side."""
    n, ordered = len(table), np.sort(table, axis=0)
    least = max(3, n // 10)
    below = np.arange(least, n - least + 1)
    shares = np.cumsum(ordered, axis=0)[below - 1] ** 2 * (n / (below * (n - below)))[:, None]
    cuts = np.take_along_axis(ordered, below[shares.argmax(axis=0)][None] - 1, axis=0)
    return shares.max(axis=0), table > cuts


def _winsorized_units(table: np.ndarray) -> np.ndarray:
    """Unit columns, winsorized at their outer tenths."""
    return _unit(np.clip(table, *np.quantile(table, [0.1, 0.9], axis=0)))


def _unit(table: np.ndarray) -> np.ndarray:
    """Centred columns of unit length, or of zeros where they are constant."""
    centred = table - table.mean(axis=0)
    return centred / np.where(np.ptp(centred, axis=0) > 0, np.linalg.norm(centred, axis=0), np.inf)
