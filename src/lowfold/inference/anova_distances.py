"""Each point's squared distance to the mean of its sample, for many labellings at once."""

from collections.abc import Callable
from functools import partial

import numpy as np

from lowfold.inference.linearised import has_coordinates
from lowfold.spaces import EmbeddedSpace, Space
from lowfold.spaces.base import Averager

# From rows of labels, and the number of different labels, to rows of squared distances.
Squares = Callable[[np.ndarray, int], np.ndarray]


def squares_to_means(
    space: Space, points: np.ndarray, codes: np.ndarray
) -> tuple[Squares, np.ndarray]:
    """The quickest exact way to those distances in this space, and the means for `codes`."""
    weights = _weights(codes[None], codes.max() + 1)
    if not has_coordinates(space):
        pairwise = space.pairwise(points) ** 2
        return partial(_to_candidates, pairwise), points[np.argmin(weights @ pairwise, axis=1)]
    averager = space.averager(points)
    means = averager(weights).checked("sample")
    is_constant = np.all(points == points[0])
    if not (is_constant or (isinstance(space, EmbeddedSpace) and space.projects_exactly)):
        return partial(_to_searched_means, space, averager, points), means
    return partial(_to_averages, compact(space.coordinates(points) * (not is_constant))), means


def compact(table: np.ndarray) -> np.ndarray:
    """Centred rows with the same distances, in no more columns than there are rows."""
    table = table - table[0]
    table -= table.mean(axis=0)
    return np.linalg.qr(table.T).R.T if table.shape[1] > len(table) else table


def _weights(codes: np.ndarray, k: int) -> np.ndarray:
    """A row of weights for each of the `k` samples in each labelling."""
    members = (codes[:, None] == np.arange(k)[:, None]).reshape(-1, codes.shape[1])
    return members / members.sum(axis=1, keepdims=True)


def _own(codes: np.ndarray, k: int) -> np.ndarray:
    """The row of `_weights` that each point belongs to."""
    return codes + k * np.arange(len(codes))[:, None]


def _to_averages(table: np.ndarray, codes: np.ndarray, k: int) -> np.ndarray:
    means, own = _weights(codes, k) @ table, _own(codes, k)
    inner = (means @ table.T)[own, np.arange(len(table))]
    return np.maximum(np.vecdot(table, table) - 2 * inner + np.vecdot(means, means)[own], 0)


def _to_candidates(pairwise: np.ndarray, codes: np.ndarray, k: int) -> np.ndarray:
    costs = _weights(codes, k) @ pairwise
    # Ties are routine, and rounding must not settle them one way here and another in a resample.
    best = np.argmax(costs <= costs.min(axis=1, keepdims=True) * (1 + 1e-12), axis=1)
    return pairwise[best[_own(codes, k)], np.arange(len(pairwise))]


def _to_searched_means(
    space: Space, averager: Averager, points: np.ndarray, codes: np.ndarray, k: int
) -> np.ndarray:
    means = averager(_weights(codes, k)).points
    return np.array([space.metric(means[own], points) ** 2 for own in _own(codes, k)])
