"""Newton's method for many weighted means at once, in any space with an exponential map.

Only the sums over points run on the points' device. The search's own state, a few small arrays
for each mean, is NumPy's: it branches row by row, and a device pays for every small call.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from lowfold.arrays import beside, namespace, take, to_host
from lowfold.numerics import Array
from lowfold.numerics.iteration import iterate
from lowfold.numerics.parallel import row_chunks, thread_map
from lowfold.spaces.stacks import TINY, inner, lengths, quotient, scaled

# The gradient allowed at a mean, as a fraction of Σ |w| d, the sum of the sizes of its terms.
TOLERANCE = 1e-10
_MAX_STEPS = 200
_MAX_INNER_STEPS = 50

Hessian = Callable[[Array], Array]


@dataclass(frozen=True)
class Expansion:
    """The cost ½ Σᵢ wᵢ d²(base, pointᵢ) near each of m bases.

    Attributes
    ----------
    distances : array of shape (m, n)
    pull : array of shape (m, ...)
        The negative gradient, Σᵢ wᵢ log(base, pointᵢ).
    hessian : callable, optional
        Applies each base's Hessian to one tangent vector there.
    """

    distances: Array
    pull: Array
    hessian: Hessian | None = None


class Geometry(Protocol):
    """What the search asks of a space. `CurvedSpace` describes each part."""

    @property
    def longest_step(self) -> float: ...
    @property
    def roughness(self) -> float: ...
    def exp(self, bases: np.ndarray, tangents: np.ndarray) -> np.ndarray: ...
    def log(self, bases: np.ndarray, points: np.ndarray) -> np.ndarray: ...
    def expand(self, bases: Array, points: Array, weights: Array) -> Expansion: ...
    def feasible(self, bases: np.ndarray, pull: np.ndarray) -> np.ndarray: ...
    def resolution(self, bases: np.ndarray) -> np.ndarray: ...


@dataclass
class NewtonState:
    """The best base so far for each row of weights, and the step to try from it."""

    bases: np.ndarray
    cost: np.ndarray
    reach: np.ndarray  # Σ |w| d
    farthest: np.ndarray  # the distance to the farthest point that has any weight
    slack: np.ndarray  # costs that differ by less than this are equal to rounding
    pull: np.ndarray
    step: np.ndarray
    converged: np.ndarray

    @classmethod
    def joined(cls, parts: list["NewtonState"]) -> "NewtonState":
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, fields))

    def __getitem__(self, rows: np.ndarray) -> "NewtonState":
        return NewtonState(*(field[rows] for field in vars(self).values()))

    def __setitem__(self, rows: np.ndarray, other: "NewtonState") -> None:
        for name, field in vars(self).items():
            field[rows] = getattr(other, name)


def _shortened(steps: np.ndarray, limits: np.ndarray) -> np.ndarray:
    sizes = lengths(steps)
    return scaled(quotient(np.minimum(sizes, limits), sizes), steps)


def descend(space: Geometry, starts: Array, points: Array, weights: Array) -> NewtonState:
    """Find a local minimum of ½ Σᵢ wᵢ d²(·, pointᵢ) from each start, for its row of `weights`.

    Each round tries one step for every unfinished row, and shortens those that failed to lower
    the cost. A row whose step collapses is given up, and is not marked as converged.
    """
    search = _evaluate(space, to_host(starts), points, weights)

    def advance(rows: np.ndarray) -> tuple[np.ndarray, float]:
        old = search[rows]
        new = _evaluate(space, space.exp(old.bases, old.step), points, take(weights, rows), old)
        better = new.cost <= old.cost - 1e-4 * inner(old.pull, old.step) + old.slack
        # Near the minimum, rounding hides a fall in the cost long before one in the gradient.
        level = new.cost <= old.cost + TOLERANCE * old.reach * old.farthest
        better |= level & (lengths(new.pull) < lengths(old.pull) / 2)
        search[rows[better]] = new[better]
        search.step[rows[~better]] /= 4
        collapsed = ~better & (lengths(old.step) <= TOLERANCE * old.reach)
        rows = rows[~(search.converged[rows] | collapsed)]
        return rows, len(rows)

    if (unfinished := np.flatnonzero(~search.converged)).size:
        iterate(advance, unfinished, tol=0, max_iter=_MAX_STEPS)
    # The last step is too short for the cost to judge. A longer one runs along a flat valley.
    trusted = search.converged & (lengths(search.step) <= np.sqrt(TOLERANCE) * search.reach)
    return replace(search, bases=space.exp(search.bases, scaled(trusted, search.step)))


def _evaluate(
    space: Geometry,
    bases: np.ndarray,
    points: Array,
    weights: Array,
    last: NewtonState | None = None,
) -> NewtonState:
    """Measure the cost at `bases`, which the steps of `last` led to, and propose the next steps."""
    distances, total, hessians = _expand_in_chunks(space, bases, points, weights)
    mass, reach, farthest, cost, gross_cost = _summaries(weights, distances)
    pull = space.feasible(bases, total)
    size = lengths(pull)
    rounding = space.resolution(bases) * mass
    allowed = TOLERANCE * reach + rounding
    converged = size <= allowed
    limits = np.minimum(2 * reach, space.longest_step)

    if hessians:
        if last is not None:
            limits = np.minimum(limits, np.maximum(2 * lengths(last.step), size))
        # Solve no more finely than Newton's own error, or the tolerance, can make use of.
        targets = np.maximum(size * np.clip(quotient(size, reach) / 10, 1e-5, 0.03), allowed / 2)
        step, left = newton_steps(summed_hessian(hessians, points), pull, targets, limits)
        # Predicting the gradient after this step spares a closing evaluation. It is bounded
        # by the space's roughness, and shrinks at least as fast as the steps last did.
        stride = lengths(step)
        remainder = space.roughness * np.maximum(mass * stride**2, TINY)
        if last is not None:
            remainder = np.minimum(remainder, size * quotient(stride, lengths(last.step), 1.0))
        converged |= (left + remainder <= allowed) & (stride <= np.sqrt(TOLERANCE) * reach)
    elif last is not None:
        # Barzilai and Borwein's length, from the change in slope along the last geodesic.
        bend = inner(last.pull, last.step) + inner(pull, space.log(bases, last.bases))
        step = scaled(quotient(inner(last.step, last.step), bend, 4.0), pull)
    else:
        step = pull
    return NewtonState(
        bases=bases.copy(),
        cost=cost,
        reach=reach,
        farthest=farthest,
        slack=1e-14 * gross_cost + rounding * (reach + rounding),
        pull=pull,
        step=_shortened(step, limits),
        converged=converged,
    )


def _expand_in_chunks(
    space: Geometry, bases: np.ndarray, points: Array, weights: Array
) -> tuple[Array, np.ndarray, list[Hessian]]:
    """The distances, which stay beside the points; the pull; and each chunk's Hessian."""
    chunks, there = row_chunks(points.shape[0], bases.size, like=points), beside(bases, points)
    pieces, hessians, total = [], [], np.zeros(())
    for part in thread_map(
        lambda rows: space.expand(there, points[rows, ...], weights[:, rows]), chunks, like=points
    ):
        pieces.append(part.distances)
        hessians += [part.hessian] if part.hessian else []
        total = total + to_host(part.pull)
    return namespace(points).concat(pieces, axis=1), total, hessians


def _summaries(weights: Array, distances: Array) -> np.ndarray:
    """Σ |w|, Σ |w| d, the farthest weighted d, ½ Σ w d² and Σ |w| d², in one transfer."""
    xp = namespace(weights)
    sizes, squares = xp.abs(weights), distances**2
    rows = [
        xp.sum(sizes, axis=1),
        xp.vecdot(sizes, distances),
        xp.max(xp.where(sizes > 0, distances, 0.0), axis=1),
        xp.vecdot(weights, squares) / 2,
        xp.vecdot(sizes, squares),
    ]
    return to_host(xp.concat(rows)).reshape(len(rows), -1)


def summed_hessian(hessians: list[Hessian], points: Array) -> Hessian:
    """The sum of Hessians that work beside the `points`, as a function of NumPy's arrays."""

    def apply(tangents: np.ndarray) -> np.ndarray:
        there = beside(tangents, points)
        images = thread_map(lambda hessian: to_host(hessian(there)), hessians, like=points)
        return sum(images, np.zeros(tangents.shape))

    return apply


def newton_steps(
    hessian: Hessian, pull: np.ndarray, targets: np.ndarray, limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Steihaug's conjugate gradients for each row, and the lengths of their residuals.

    Negative weights and positive curvature make Hessians indefinite. A row that meets negative
    curvature, or would outgrow its limit, stops at that limit with an infinite residual.
    """
    step, residual, direction = np.zeros_like(pull), pull, pull
    size, stopped = inner(pull, pull), np.zeros(len(pull), bool)
    for _ in range(_MAX_INNER_STEPS):
        if not (active := (size > targets**2) & ~stopped).any():
            break
        direction = scaled(active, direction)
        image = hessian(direction)
        span = lengths(direction)
        ahead = quotient(inner(step, direction), span)
        room = np.sqrt(np.maximum(ahead**2 + limits**2 - inner(step, step), 0)) - ahead
        free, longest = quotient(size, inner(direction, image), np.inf), quotient(room, span)
        stopped |= active & (free > longest)
        length = np.minimum(free, longest)
        step, residual = step + scaled(length, direction), residual - scaled(length, image)
        size, previous = inner(residual, residual), size
        direction = residual + scaled(quotient(size, previous), direction)
    return step, np.where(stopped, np.inf, np.sqrt(size))
