"""Find the units of a table that has lost its identifier, from its predictors alone."""

from collections.abc import Iterator
from functools import reduce

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, ward
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from lowfold.model_selection.effective_size import intraclass_correlations
from lowfold.model_selection.sketch import normal_scores

# Fewer clusters than this are kinds of row, such as species, and not a sample of units.
MIN_CLUSTERS = 10
_HEAD_ROWS, _MAX_COLUMNS, _SEEDS, _MANY_SCORES = 20_000, 30, 3, 8
# Rows that share some columns must share the next this many times more often than chance.
_LIFT = 2
# Ward's method is quadratic, so a longer table is cut into cells of this many rows.
_CELL_ROWS = 1500
# Between separate clusters and their parts, the log of the merges' height falls this many times as
# steeply as is usual within a window of cluster counts, and by more than chance at that count.
_STEEPER, _FALL_ERROR, _WINDOW = 2.5, 1.3, 1.15
# Rows clump if their nearest neighbours are at this share of the distance that chance would give.
_CLUMPED = 0.9


def nested_partitions(values: np.ndarray) -> Iterator[np.ndarray]:
    """Group the rows by columns that repeat together, as a patient's age, height and weight do."""
    head = values[:_HEAD_ROWS]
    n_distinct = _n_distinct(head)
    repeating = np.flatnonzero((n_distinct > 1) & (n_distinct < 0.95 * len(head)))
    finest = repeating[np.argsort(-n_distinct[repeating], kind="stable")][:_MAX_COLUMNS]
    columns = [_codes(head[:, j]) for j in finest]
    # A column whose every value comes in one run of rows may itself be the lost identifier.
    in_runs = [j for j in range(_SEEDS, len(columns)) if (np.diff(columns[j]) >= 0).all()]
    seeds = [*range(len(columns))[:_SEEDS], *in_runs[:_SEEDS]]
    for chosen in dict.fromkeys(each for seed in seeds for each in _nested(columns, seed)):
        yield reduce(crossed, (_codes(values[:, j]) for j in finest[list(chosen)]))


def _nested(columns: list[np.ndarray], seed: int) -> Iterator[tuple[int, ...]]:
    """Split the seed's groups by the column that spares most of them, again and again."""
    groups, least = columns[seed], 0.0
    chances = np.array([_tied_share(column) for column in columns])
    while tied := _tied_share(groups):
        splits = [crossed(groups, column) for column in columns]
        spared = np.array([_tied_share(each) for each in splits]) / tied
        is_nested = spared > _LIFT * chances
        is_shared, spared = spared == 1, np.where(is_nested & (spared < 1), spared, 0)
        has_units = (is_nested & is_shared).sum() > 1 and groups.max() >= MIN_CLUSTERS - 1
        # A column that splits only a few groups tells apart units that were alike by chance.
        if has_units and spared.max() < 0.9:
            yield tuple(np.flatnonzero(is_shared))
            least = 0.5  # and one that splits most of these units varies within them
        if spared.max() <= least:
            return
        groups = splits[spared.argmax()]


def _codes(column: np.ndarray) -> np.ndarray:
    return pd.factorize(column, use_na_sentinel=False)[0]


def crossed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number the pairs of codes that occur."""
    return _codes(first * (second.max() + 1) + second)


def labelled_partitions(values: np.ndarray, numbers: np.ndarray) -> Iterator[np.ndarray]:
    """Group the rows by a column of many labels or codes, if most measurements go with it.

    Such a column names units, whatever it is called. One that only y follows is a predictor.
    """
    head, traits = values[:_HEAD_ROWS], numbers[:_HEAD_ROWS, :_MAX_COLUMNS]
    n_distinct = _n_distinct(head)
    is_code = (n_distinct >= MIN_CLUSTERS) & (n_distinct <= len(head) / 2)
    is_code &= ~(head % 1 > 0).any(axis=0)
    traits = normal_scores(traits) if is_code.any() else traits
    for j in np.flatnonzero(is_code)[:_MAX_COLUMNS]:
        shares = intraclass_correlations(traits, _codes(head[:, j]))
        # A count that measures something is itself correlated with what goes with it.
        ranks = normal_scores(np.nan_to_num(head[:, j]))
        smooth = (ranks @ traits) ** 2 / (ranks @ ranks * np.sum(traits**2, axis=0) + 1e-300)
        if (others := smooth < 0.999).any() and np.median((shares - smooth)[others]) > 1 / 3:
            yield _codes(values[:, j])


def measurements(numbers: np.ndarray) -> np.ndarray:
    """The columns that have many values or, if they are many, three, in standard deviations."""
    sample = numbers[:: len(numbers) // _HEAD_ROWS + 1]
    n_distinct = _n_distinct(sample)
    is_measured = n_distinct > MIN_CLUSTERS
    if (n_distinct > 2).sum() >= max(_MANY_SCORES, 2 * is_measured.sum()):
        is_measured = n_distinct > 2
    return numbers[:, is_measured] / sample[:, is_measured].std(axis=0)


def separate_clusters(points: np.ndarray) -> Iterator[np.ndarray]:
    """Group rows that lie close together and far from the rest, as repeat scans do, if any do."""
    if len(points) < 2 * MIN_CLUSTERS or not points.size:
        return
    groups, height = np.empty(len(points), int), None
    for rows in _cells(points, np.arange(len(points))):
        tree = ward(pdist(points[rows]))
        if height is None and (height := _jump(tree[::-1, 2])) is None:
            return
        groups[rows] = rows[0] * _CELL_ROWS + fcluster(tree, height, "distance")
    yield _codes(groups)


def blurred_clusters(points: np.ndarray) -> Iterator[np.ndarray]:
    """Ward's clusters at several sizes, if the rows clump by Clark and Evans's (1954) index."""
    n, p = points.shape
    if not (2 * MIN_CLUSTERS < n <= _CELL_ROWS and 1 < p <= _MAX_COLUMNS):
        return
    left, sizes, _ = np.linalg.svd(normal_scores(points), full_matrices=False)
    scores = left * sizes
    own, chance = (
        np.median(KDTree(each).query(each, 2)[0][:, 1])
        for each in (scores, np.random.default_rng(0).permuted(scores, axis=0))
    )
    if own < _CLUMPED * chance:
        tree = ward(pdist(points))
        for count in np.geomspace(MIN_CLUSTERS, n / 2, 12).astype(int):
            yield fcluster(tree, count, "maxclust") - 1


def _n_distinct(values: np.ndarray) -> np.ndarray:
    return 1 + (np.diff(np.sort(values, axis=0), axis=0) > 0).sum(axis=0)


def _tied_share(codes: np.ndarray) -> float:
    """The share of the pairs of rows that have one code."""
    sizes = np.bincount(codes).astype(float)
    return float(sizes @ (sizes - 1) / (len(codes) * (len(codes) - 1.0)))


def _cells(points: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Halve the rows across their longest reach until they are few. Most clusters stay whole."""
    if len(rows) <= _CELL_ROWS:
        yield rows
        return
    sample = points[rows[:: len(rows) // _CELL_ROWS]]
    axis = np.linalg.eigh(np.atleast_2d(np.cov(sample.T)))[1][:, -1]
    for half in np.array_split(rows[np.argsort(points[rows] @ axis)], 2):
        yield from _cells(points, half)


def _jump(heights: np.ndarray) -> float | None:
    """The height at which falling merges drop abruptly, if they do with many clusters left."""
    counts = np.arange(MIN_CLUSTERS, int(0.65 * len(heights)))
    above = heights[(counts / _WINDOW).astype(int) - 1]
    below = heights[np.ceil(counts * _WINDOW).astype(int) - 1]
    # Equal rows are left to `nested_partitions`: a few discrete columns give them by chance.
    counts, above, below = (each[below > 0] for each in (counts, above, below))
    falls = np.log(above / below)
    usual = np.median(falls) if len(falls) else 0
    # Kinds within kinds fall ever more steeply towards the top, and units only in one place.
    earlier = np.log(heights[counts // 3 - 1] / above) * np.log(_WINDOW**2) / np.log(3 / _WINDOW)
    margin = _FALL_ERROR / np.sqrt(counts)
    is_abrupt = falls > np.maximum(_STEEPER * usual, np.maximum(usual, earlier) + margin)
    if not is_abrupt.any():
        return None
    counts = counts[is_abrupt]
    count = counts[np.argmax(heights[counts - 2] / heights[counts - 1])]
    return float(heights[count - 2 : count].mean())
