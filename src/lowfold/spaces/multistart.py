"""Multi-start search for the global Fréchet mean, where spread-out points have local ones."""

import math
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from lowfold.arrays import beside, namespace, take, to_host
from lowfold.numerics import Array
from lowfold.numerics.parallel import row_chunks, thread_map
from lowfold.spaces.newton import TOLERANCE, Geometry, NewtonState, descend
from lowfold.spaces.stacks import flattened, lengths, scaled, weighted_only

_STARTS_PER_ROUND = 8
_MAX_ROUNDS = 8

# The rounds after the first are as many as visit this many of the points' entries.
_ROUND_ENTRIES = 2**15

# A minimum is trusted once this many searches have ended there, and none anywhere lower.
_CONFIRMATIONS = 3

# Searches that end within this share of Σ |w| d have found the same minimum.
_SAME_MINIMUM = 1e-4


class Restartable(Geometry, Protocol):
    """What the restarts ask of a space. `CurvedSpace` describes each part."""

    def starts(self, points: Array, weights: Array) -> Array: ...
    def restarts(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray: ...
    def shortlist(self, points: Array, weights: Array) -> np.ndarray | None: ...


@dataclass(frozen=True)
class Multistart:
    """Lifted `points`, sorted so that their given order has no effect, and places to start from."""

    space: Restartable
    points: Array
    order: np.ndarray
    candidates: np.ndarray

    @classmethod
    def of(cls, space: Restartable, points: Array) -> Self:
        order = np.lexsort(flattened(to_host(points)).T)
        count = 2 * _STARTS_PER_ROUND * (_n_rounds(points) + 1)
        picks = np.linspace(0, len(order) - 1, count).round().astype(int)
        rng = np.random.default_rng(0)
        seeds = to_host(take(points, order[rng.permutation(picks)]))
        return cls(space, take(points, order), order, space.restarts(seeds, rng))

    def __call__(self, weights: Array) -> tuple[NewtonState, np.ndarray]:
        """The best search for each row of `weights`, and whether its minimum is unique."""
        weights, points = weighted_only(take(weights, self.order, axis=1), self.points)
        if (shortlist := self.space.shortlist(points, weights)) is not None:
            ends = self._descend(shortlist, points, weights)
            best = _lowest(ends)
            best.converged[:] = True  # the list is exact, even at a kink
            return best, ~self._is_tied(best, ends)
        return self._basin_hopping(points, weights)

    def _basin_hopping(self, points: Array, weights: Array) -> tuple[NewtonState, np.ndarray]:
        """Search from the cheapest candidates, and go on for as long as the searches disagree.

        Later rounds also hop from the best minimum part of the way to each candidate, since a
        rugged cost has its lowest minima side by side (basin hopping).
        """
        space = self.space
        ranked = np.argsort(self._costs(points, weights), axis=1, kind="stable")
        own = to_host(space.starts(points, weights))[None]
        starts = np.concatenate([own, self.candidates[ranked.T[:_STARTS_PER_ROUND]]])
        ends = self._descend(starts, points, weights)
        best = _lowest(ends)
        tied, votes = self._is_tied(best, ends), _votes(best, ends)
        rows = np.flatnonzero(votes < len(ends))
        for turn in range(1, _n_rounds(self.points)):
            if not rows.size:
                break
            old = best[rows]
            fresh = ranked[rows, turn * _STARTS_PER_ROUND : (turn + 1) * _STARTS_PER_ROUND]
            goals = self.candidates[fresh.T]
            shares = np.geomspace(0.1, 0.8, len(goals))
            paths = scaled(shares, space.log(old.bases[None], goals))
            hops = [space.exp(old.bases, path) for path in paths]
            ends = self._descend(np.concatenate([goals, hops]), points, take(weights, rows))
            best[rows] = new = _lowest([old, *ends])
            stands = _costs_tie(new, old)
            tied[rows] = tied[rows] & stands | self._is_tied(new, [old, *ends])
            # A short hop comes back whether or not the minimum is the lowest, so it has no vote.
            votes[rows] = votes[rows] * stands + _votes(new, ends[: len(goals)])
            # Searches stall at different places along a kink, so more of them confirm nothing.
            rows = rows[new.converged & (~stands | (votes[rows] < _CONFIRMATIONS))]
        return best, ~tied & ((votes >= _CONFIRMATIONS) | ~best.converged)

    def _costs(self, points: Array, weights: Array) -> np.ndarray:
        """Σ w d² at every candidate, for each row of `weights`."""
        xp, candidates = namespace(points), beside(self.candidates, points)

        def of_chunk(rows: slice) -> np.ndarray:
            chunk = points[rows, ...]
            unweighted = beside(np.zeros((len(self.candidates), chunk.shape[0])), points)
            distances = self.space.expand(candidates, chunk, unweighted).distances
            return to_host(weights[:, rows] @ xp.matrix_transpose(distances**2))

        chunks = row_chunks(points.shape[0], self.candidates.size, like=points)
        return sum(thread_map(of_chunk, chunks, like=points), np.zeros(()))

    def _descend(self, starts: np.ndarray, points: Array, weights: Array) -> list[NewtonState]:
        """A search of all m rows for each of the k × m `starts`."""
        (k, m), flat = starts.shape[:2], starts.reshape(-1, *starts.shape[2:])
        # A row's starts stay together, so that a batch weighs few of a local fit's points.
        order = np.arange(k * m).reshape(k, m).T.ravel()

        def of_batch(batch: slice) -> NewtonState:
            own, weighed = weighted_only(take(weights, order[batch] % m), points)
            return descend(self.space, flat[order[batch]], weighed, own)

        batches = row_chunks(k * m, math.prod(points.shape), like=points)
        found = NewtonState.joined(list(thread_map(of_batch, batches, like=points)))
        return [found[np.arange(m) * k + i] for i in range(k)]

    def _is_tied(self, best: NewtonState, ends: list[NewtonState]) -> np.ndarray:
        """Whether any search ended as low as the best, but somewhere else."""
        gaps = (lengths(self.space.log(best.bases, end.bases)) for end in ends)
        ties = [
            _costs_tie(best, end) & (gap > _SAME_MINIMUM * best.reach)
            for end, gap in zip(ends, gaps, strict=True)
        ]
        return np.any(ties, axis=0)


def _n_rounds(points: Array) -> int:
    return min(1 + _ROUND_ENTRIES // math.prod(points.shape), _MAX_ROUNDS)


def _costs_tie(best: NewtonState, other: NewtonState) -> np.ndarray:
    # A search that ends at a kink has an error in its cost as large as that in its place.
    kink = np.where(other.converged, 0, 10 * TOLERANCE * best.reach * best.farthest)
    return other.cost <= best.cost + 100 * best.slack + kink


def _votes(best: NewtonState, ends: list[NewtonState]) -> np.ndarray:
    return np.sum([_costs_tie(best, end) for end in ends], axis=0)


def _lowest(searches: list[NewtonState]) -> NewtonState:
    """Row by row, the search with the least cost. Among equals, the first that converged."""
    best = searches[0][np.arange(len(searches[0].cost))]
    for other in searches[1:]:
        margin = np.where(other.converged & ~best.converged, best.slack, -best.slack)
        better = other.cost < best.cost + margin
        best[better] = other[better]
    return best
