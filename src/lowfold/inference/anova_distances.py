"""Each point's squared distance to the mean of its sample: exactly, or for many labellings."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from lowfold.spaces import Space
from lowfold.spaces.chart import has_coordinates, linearise

# Two points are equally far from their mean, so their squared distances have no variance.
MIN_ROWS = 3
# From rows of labels, and the number of different labels, to rows of squared distances.
Squares = Callable[[np.ndarray, int], np.ndarray]


@dataclass(frozen=True)
class Samples:
    """Labelled points, described by their Fréchet means.

    Attributes
    ----------
    means : ndarray of shape (n_labels, ...)
    squares : ndarray of shape (n,)
        Each point's squared distance to the mean of its sample.
    pooled : float
        The Fréchet variance of all the points.
    relabelled : callable
        Gives such squares under any labels, without a search for means. In a curved space they are
        those of the tangents from the pooled mean, which no labelling changes.
    """

    means: np.ndarray
    squares: np.ndarray
    pooled: float
    relabelled: Squares

    @classmethod
    def of(cls, space: Space, points: np.ndarray, codes: np.ndarray) -> "Samples":
        n, k = len(codes), codes.max() + 1
        weights, together = _weights(codes[None], k), np.zeros((1, n), int)
        if has_coordinates(space):
            averager = space.averager(points)
            means = averager(weights).checked("sample")
            centre = averager(_weights(together, 1)).points[0]
            table = linearise(space, points, "A comparison", centre).reshape(n, -1)
            relabelled = partial(_to_averages, compact(table))
            squares = space.metric(means[codes], points) ** 2
        else:
            pairwise = space.pairwise(points) ** 2
            means = points[np.argmin(weights @ pairwise, axis=1)]
            relabelled = partial(_to_candidates, pairwise)
            squares = relabelled(codes[None], k)[0]
        pooled = float(relabelled(together, 1).mean())
        # Equal points differ from their mean only by its rounding.
        return cls(means, squares * (pooled > 0), pooled, relabelled)


def compact(table: np.ndarray) -> np.ndarray:
    """Centred rows with the same distances, in no more columns than there are rows."""
    table = table - table[0]
    table -= table.mean(axis=0)
    return np.linalg.qr(table.T).R.T if table.shape[1] > len(table) else table


def less_averages(tables: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The rows of a table, or of a stack of them, less the averages of their samples."""
    members = np.eye(codes.max() + 1)[codes]
    return tables - members @ ((members / members.sum(axis=0)).T @ tables)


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
