"""Shares of a whole: points of the simplex."""

from typing import Any

import numpy as np
from scipy.special import softmax

from lowfold.messages import FROM_ZERO
from lowfold.spaces.embedded import EmbeddedSpace
from lowfold.state import saved
from lowfold.validation import check_positive, refuse_points

# Published shares often miss their total by a rounded per cent, but seldom by more.
_SUM_TOLERANCE = 0.01


@saved("Composition")
class Composition(EmbeddedSpace):
    """Non-negative shares that sum to 1. Some may be zero.

    Each share is raised to a power α, and the results are scaled to sum to 1 again. The distance
    between compositions of D parts is the Euclidean one between those, times D / α: the
    α-transformation, which tends to Aitchison's log-ratio distance as α tends to 0.

    The mean is the weighted average of the transformed shares, projected onto the simplex and
    transformed back. It is exact for weights of either sign, and always a composition.

    Parameters
    ----------
    power : float, default=0.5
        α. At 1 the mean is the ordinary average of the shares. Lower powers give more weight to
        changes in small shares. At 0 only ratios matter, and no share may be zero.

    Notes
    -----
    A row whose sum is within 0.01 of 1, or as near as rounding to hundredths explains, is divided
    by that sum.

    Examples
    --------
    >>> Composition().mean([[0.5, 0.5, 0], [0.8, 0.2, 0]], weights=[-1, 2]).round(3)
    array([0.962, 0.038, 0.   ])
    >>> Composition().mean([[0.5, 0.5, 0], [0.8, 0.2, 0]], weights=[-9, 10])
    array([1., 0., 0.])
    """

    def __init__(self, power: float = 0.5) -> None:
        self.power = power

    def validate(self, points: Any) -> np.ndarray:
        if np.ndim(self.power) or self.power != 0:
            check_positive("power", self.power)
        shares = super().validate(points)
        if shares.shape[1] < 2:
            raise ValueError(
                "Composition needs 2 or more parts. Give a single proportion p as (p, 1 − p)."
            )
        refuse_points(
            shares.min(axis=1) < -1e-12,  # a last share found by subtraction may be just below 0
            lambda i: (
                f"has the negative share {shares[i].min():.3g}, for part {shares[i].argmin()}"
                + FROM_ZERO
                + ". Give the shares themselves, not their logarithms or changes. If it stands "
                "for a trace amount, set it to 0."
            ),
        )
        _require_unit_sums(shares)
        if self.power == 0:
            refuse_points(
                shares.min(axis=1) <= 0,
                lambda i: "has a zero share, which has no logarithm. Use a power above 0, as 0.5.",
            )
        return _closed(np.maximum(shares, 0))

    def embed(self, points: np.ndarray) -> np.ndarray:
        if self.power == 0:
            logs = np.log(points)
            return logs - logs.mean(axis=1, keepdims=True)
        return (points.shape[1] * _powered(points, self.power) - 1) / self.power

    def restore(self, coordinates: np.ndarray) -> np.ndarray:
        if self.power == 0:
            # An underflow to zero would leave the space.
            return np.maximum(softmax(coordinates, axis=1), np.finfo(float).tiny)
        shares = nearest_shares(coordinates * (self.power / coordinates.shape[1]))
        return _powered(shares, 1 / self.power)


def nearest_shares(vectors: np.ndarray) -> np.ndarray:
    """Project each row onto the simplex: subtract one level from its entries, and clip at 0.

    If the j largest entries are kept, the level is their sum, less 1, over j. The right j gives
    the highest level.
    """
    vectors = vectors - vectors.max(axis=1, keepdims=True)  # or far rows would round the 1 away
    sums = np.cumsum(-np.sort(-vectors, axis=1), axis=1)
    level = np.max((sums - 1) / np.arange(1, vectors.shape[1] + 1), axis=1, keepdims=True)
    # What rounding leaves of a zero share must not pass for a trace of it.
    return np.where(vectors - level > 8 * np.finfo(float).eps, vectors - level, 0.0)


def _closed(amounts: np.ndarray) -> np.ndarray:
    return amounts / amounts.sum(axis=1, keepdims=True)


def _powered(shares: np.ndarray, power: float) -> np.ndarray:
    return _closed((shares / shares.max(axis=1, keepdims=True)) ** power)


def _sum_to_one(shares: np.ndarray) -> np.ndarray:
    """Which rows do, but for rounding. D errors of up to δ seldom add to more than 2 √D δ."""
    gaps, parts = np.abs(shares.sum(axis=1) - 1) - 1e-6, shares.shape[1]
    fits = gaps <= _SUM_TOLERANCE
    in_hundredths = np.all(np.abs(shares[~fits] - shares[~fits].round(2)) < 1e-7, axis=1)
    fits[~fits] = in_hundredths & (gaps[~fits] <= 0.005 * min(parts, 2 * parts**0.5))
    return fits


def _require_unit_sums(shares: np.ndarray) -> None:
    fits = _sum_to_one(shares)

    def complaint(i: int) -> str:
        row, divide = shares[i : i + 1], "divide each row by its sum"
        if not row.any():
            remedy = "A total of zero has no shares, so drop it."
        elif _sum_to_one(row / 100)[0]:
            remedy = "If these are percentages, divide them by 100."
        elif not np.any(row % 1):
            remedy = f"If these are counts, {divide}."
        elif not fits.any() and _sum_to_one(shares.T).all():
            remedy = "The columns do, so transpose the table: a composition is a row."
        elif row.sum() < 1:
            remedy = f"Add the remainder as a part of its own, or {divide}."
        else:
            remedy = f"Leave out any column of totals, and if these are amounts, {divide}."
        return f"is not a composition: its shares sum to {row.sum():.6g}, not 1. {remedy}"

    refuse_points(~fits, complaint)
