"""Exact means and medians on a circle, by running sums over its sorted points."""

import numpy as np


def arc_minima(
    angles: np.ndarray, weights: np.ndarray, turn: float
) -> tuple[np.ndarray, np.ndarray]:
    """The best mean on each arc, and its cost less a constant, for each row of `weights`.

    The `angles` ascend and span at most a `turn`. Between the antipodes of angles j − 1 and j, the
    first j angles count a full turn more, and the cost is a parabola.
    """
    centres = (weights @ angles)[:, None] + turn * (weights.cumsum(axis=1) - weights)
    gains = weights * turn * (2 * angles + turn)
    ends = angles + turn / 2
    means = np.clip(centres, np.r_[ends[-1] - turn, ends[:-1]], ends)
    return means, gains.cumsum(axis=1) - gains + means * (means - 2 * centres)


def summed_arcs(angles: np.ndarray, weights: np.ndarray, turn: float) -> np.ndarray:
    """Σᵢ wᵢ d(a, angleᵢ) at each a of the `angles`, which span at most a `turn`.

    The sum bends upwards only at the angles, so one of them is a median.
    """
    order = np.argsort(angles)
    unrolled = np.concatenate([angles[order] + shift for shift in (-turn, 0, turn)])
    repeated = np.tile(weights[order], 3)
    mass, moment = (np.r_[0, np.cumsum(terms)] for terms in (repeated, repeated * unrolled))
    first, own = np.searchsorted(unrolled, [angles - turn / 2, angles])
    last = first + len(angles)
    ahead_less_behind = [sums[last] - 2 * sums[own] + sums[first] for sums in (moment, mass)]
    return ahead_less_behind[0] - angles * ahead_less_behind[1]
