"""Angles, times of day and other numbers that wrap around."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lowfold.arrays import to_host
from lowfold.messages import slot
from lowfold.numerics.parallel import row_chunks
from lowfold.spaces.arcs import arc_minima, summed_arcs
from lowfold.spaces.base import Averager, Means
from lowfold.spaces.curved import CurvedSpace
from lowfold.spaces.newton import Expansion
from lowfold.spaces.stacks import EPS, scaled, weighted_only, weighted_sum
from lowfold.state import saved
from lowfold.validation import check_points, check_positive, check_sample_weight, refuse_points

# Means closer than this share of a turn are one minimum, found from the arcs on either side of it.
_SAME_MEAN = 1e-5


@saved("Angle")
class Angle(CurvedSpace):
    """One number for each point, with the shorter way round the circle as the distance.

    The mean is the lowest of all the local means, for weights of either sign, and a tie gives a
    warning. It minimises squared arcs, so it is not quite the direction of the mean unit vector.

    Parameters
    ----------
    period : float, optional
        A full turn: 360 for degrees, or 24 for hours of the day. Distances are in the same unit,
        and points may lie any number of turns from 0. Without it they are radians, and one beyond
        two turns is refused, since it is more likely in degrees.
    signed : bool, default=False
        Whether results lie within half a turn of 0, rather than from 0 up to a full turn.

    Examples
    --------
    >>> Angle(period=360).mean([350, 20]).round(9)
    np.float64(5.0)
    >>> Angle(period=24).distance([23, 12], 1)
    array([ 2., 11.])
    """

    point_ndim = 0

    def __init__(self, period: float | None = None, signed: bool = False) -> None:
        self.period = period
        self.signed = signed

    @property
    def turn(self) -> float:
        """The `period`, or 2π."""
        return 2 * np.pi if self.period is None else check_positive("period", self.period)

    @property
    def cut_distance(self) -> float:  # type: ignore[override]
        return self.turn / 2

    def validate(self, points: Any) -> np.ndarray:
        shape = np.shape(points := to_host(points))
        if len(shape) == 2 and shape[1] > 1:
            raise ValueError(
                f"Angle takes one number for each point, but got shape {shape}. For unit vectors "
                "such as (cos, sin) use Sphere, and fit several angles one at a time."
            )
        angles = check_points(points, 1 if len(shape) == 2 else 0, "Angle").ravel()
        refuse_points(
            (np.abs(angles) > 2 * self.turn) & (self.period is None),
            lambda i: (
                f"is {angles[i]:.6g}, which in radians is over two turns. "
                + slot(
                    "angle_unit",
                    "For degrees use Angle(period=360), and for radians Angle(period=2 * np.pi).",
                )
            ),
        )
        return angles

    def lift(self, points: np.ndarray) -> np.ndarray:
        return _shortest(points, self.turn)[..., None]

    def lower(self, lifted: np.ndarray, reference: np.ndarray) -> np.ndarray:
        angles = _shortest(lifted[..., 0], self.turn)
        if self.signed:
            return angles
        # A rounding error below 0 is not to become a full turn.
        return np.where(angles < -16 * EPS * self.turn, angles + self.turn, np.maximum(angles, 0))

    def exp(self, bases: np.ndarray, tangents: np.ndarray) -> np.ndarray:
        return _shortest(bases + tangents, self.turn)

    def log(self, bases: np.ndarray, points: np.ndarray) -> np.ndarray:
        return _shortest(points - bases, self.turn)

    def expand(self, bases: np.ndarray, points: np.ndarray, weights: np.ndarray) -> Expansion:
        arcs, mass = self.log(bases[:, None], points[None]), weights.sum(axis=1)
        return Expansion(
            np.abs(arcs[..., 0]), weighted_sum(weights, arcs), lambda steps: scaled(mass, steps)
        )

    def starts(self, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.lift(self.averager(points[:, 0])(weights).points)

    def resolution(self, bases: np.ndarray) -> np.ndarray:
        return np.full(len(bases), EPS * self.turn)

    def averager(self, points: np.ndarray) -> Averager:
        angles = _shortest(points, self.turn)
        order = np.argsort(angles)
        return _LowestMean(self, angles[order], order)

    def median(self, points: Any, weights: Any = None) -> Any:
        angles = self.validate(points)
        shares = check_sample_weight(to_host(weights), len(angles), "weights")
        lifted = self.lift(angles)
        best = np.argmin(summed_arcs(lifted[:, 0], shares, self.turn))
        return self.lower(lifted, lifted[0])[best]


@saved("lowest_angle")
@dataclass(frozen=True)
class _LowestMean:
    space: Angle
    angles: np.ndarray  # ascending
    order: np.ndarray

    def __call__(self, weights: np.ndarray) -> Means:
        weights = to_host(weights)
        batches = row_chunks(*weights.shape)
        return Means.joined([self._lowest(weights[rows][:, self.order]) for rows in batches])

    def _lowest(self, weights: np.ndarray) -> Means:
        turn, (weights, angles) = self.space.turn, weighted_only(weights, self.angles)
        means, costs = arc_minima(angles, weights, turn)
        best = np.take_along_axis(means, costs.argmin(axis=1, keepdims=True), axis=1)
        rounding = 64 * EPS * turn**2 * np.abs(weights).sum(axis=1, keepdims=True)
        as_low = costs <= costs.min(axis=1, keepdims=True) + rounding
        tied = as_low & (np.abs(self.space.log(best, means)) > _SAME_MEAN * turn)
        return Means(self.space.lower(best, best), np.ones(len(best), bool), ~tied.any(axis=1))


def _shortest(arcs: np.ndarray, turn: float) -> np.ndarray:
    """Arcs less their whole turns. Unlike a remainder, this keeps a small arc's digits."""
    return arcs - turn * np.round(arcs / turn)
