"""Units whose rows only lie close together: Ward's clusters, in a metric learnt from the rows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, ward
from scipy.spatial.distance import pdist, squareform
from scipy.special import ndtr
from sklearn.metrics import silhouette_score

from lowfold.model_selection.clusters import repeats_ranks
from lowfold.model_selection.leakage import flatters, likeliest_partition
from lowfold.model_selection.sketch import LEVEL, MIN_CLUSTERS, Sketch, n_distinct, normal_scores

# Ward's method is quadratic, so a longer table is cut into cells of this many rows.
_CELL_ROWS, _N_CUTS = 1500, 30
_N_QUERIES, _COLUMN_FOLDS, _ROUNDS = 400, 8, 4
# No column is dropped for good, and none decides the distances alone.
_RELIABILITY_RANGE = (0.02, 0.9)
# Kaufman and Rousseeuw's (1990) mean silhouette of a "reasonable structure".
_DISTINCT = 0.5


def ward_clusters(sketch: Sketch) -> tuple[np.ndarray | None, bool]:
    """Clusters that would flatter a score, if there are any, and whether they are distinct."""
    sample = sketch.numbers[:: len(sketch.table) // _CELL_ROWS + 1]
    numbers = sketch.numbers[:, (n_distinct(sample) > 2) & ~repeats_ranks(sample)]
    if numbers.shape[1] < 2 or len(numbers) <= 2 * MIN_CLUSTERS:
        return None, False
    numbers = numbers / numbers.std(axis=0)
    rows = next(_cells(numbers, np.arange(len(numbers))))
    if (weights := _metric(normal_scores(numbers[rows]))) is None:
        return None, False
    if (groups := _clusters(sketch, numbers * weights, is_blurred=False)) is not None:
        return groups, True
    # Normal scores close the gaps between distinct units, but keep long tails from hiding others.
    return _clusters(sketch, normal_scores(numbers) * weights, is_blurred=True), False


def _clusters(sketch: Sketch, points: np.ndarray, *, is_blurred: bool) -> np.ndarray | None:
    """Cut Ward's tree where it best suits y, if the clusters then matter."""
    first, *others = _cells(points, np.arange(len(points)))
    distances = pdist(points[first])
    tree = ward(distances)
    counts = np.unique(np.geomspace(MIN_CLUSTERS, len(first) / 2, _N_CUTS).astype(int))
    cuts = (fcluster(tree, count, "maxclust") - 1 for count in counts)
    if (best := likeliest_partition(sketch, cuts, first)) is None:
        return None
    if not is_blurred:
        if silhouette_score(squareform(distances), best, metric="precomputed") < _DISTINCT:
            return None
        # y would part two units that coincide, even at the cost of splitting others.
        best = fcluster(tree, _widest_gap(tree[::-1, 2], best.max() + 1), "maxclust") - 1
    if not flatters(sketch, best, first, is_blurred=is_blurred):
        return None
    groups, height = np.empty(len(points), int), tree[-best.max() - 1 :][:2, 2].mean()
    groups[first] = best
    for number, rows in enumerate(others, start=1):
        groups[rows] = number * len(points) + fcluster(ward(points[rows]), height, "distance")
    groups = pd.factorize(groups)[0]
    # The first cell is one corner of the table, and may be unlike the rest.
    return groups if not others or flatters(sketch, groups, is_blurred=is_blurred) else None


def _widest_gap(heights: np.ndarray, most: int) -> int:
    """The count of clusters, from half of `most` to all, after which the merges fall furthest."""
    counts = np.arange(min(max(MIN_CLUSTERS, most // 2), most), most + 1)
    return int(counts[np.argmax(heights[counts - 2] / (heights[counts - 1] + 1e-12))])


def _metric(scores: np.ndarray) -> np.ndarray | None:
    """A weight for each column, or None unless the rows clump in at least two.

    Columns that vary freely within units would hide them. So, as in the method of Art, Gnanadesikan
    and Kettenring (1982), close pairs of rows and the metric that finds them are improved in turn.
    """
    weights = np.ones(scores.shape[1])
    for _ in range(_ROUNDS):
        likeness = _morans_i(scores, weights)
        reliability = np.clip(likeness, *_RELIABILITY_RANGE)
        weights = np.sqrt(reliability / (1 - reliability))
    is_clumped = ndtr(-likeness * np.sqrt(min(len(scores), _N_QUERIES))) < LEVEL
    return weights if is_clumped.sum() > 1 else None


def _morans_i(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each column's correlation between rows that are nearest neighbours in other columns.

    Its ridge regression on the rest is taken out first, so Gaussian rows give about 0.
    """
    n, p = points.shape
    points = points - points.mean(axis=0)
    residuals = points @ np.linalg.inv(points.T @ points + p * np.eye(p))
    residuals /= residuals.std(axis=0) + 1e-300
    queries, found = np.linspace(0, n - 1, min(n, _N_QUERIES)).astype(int), np.empty(p)
    weighted = (points * weights).astype(np.float32)
    for fold in range(min(p, _COLUMN_FOLDS)):
        is_held = np.arange(p) % _COLUMN_FOLDS == fold
        others, own = weighted[:, ~is_held], residuals[:, is_held]
        nearness = others[queries] @ others.T
        nearness -= np.vecdot(others, others) / 2
        nearness[np.arange(len(queries)), queries] = -np.inf
        found[is_held] = np.mean(own[queries] * own[nearness.argmax(axis=1)], axis=0)
    return found


def _cells(points: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Halve the rows across their longest reach until they are few. Most clusters stay whole."""
    if len(rows) <= _CELL_ROWS:
        yield rows
        return
    sample = points[rows[:: len(rows) // _CELL_ROWS]]
    axis = np.linalg.eigh(np.cov(sample.T))[1][:, -1]
    for half in np.array_split(rows[np.argsort(points[rows] @ axis)], 2):
        yield from _cells(points, half)
