"""The correlations of a long table after its columns are permuted, drawn without moving rows.

A correlation after permutation is a sum of n products, with variance 1 / (n − 1) whatever the
columns hold. The products of ordinary cells add up as they would for normal data. Large cells,
as in rare indicators and heavy tails, share a row too seldom for that, so are put in random rows.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from lowfold.arrays import beside, namespace, to_host
from lowfold.decomposition.partitioned import Summed
from lowfold.numerics.coordinates import Scaling
from lowfold.numerics.parallel import row_chunks


def large_cell_limit(n: int) -> float:
    """The SDs beyond which a cell is large. A column can have at most 16 √n such cells.

    Two cells within the limit move a correlation by at most a sixteenth of its standard error.
    """
    return n**0.25 / 4


def large_cells(X: np.ndarray | Summed, columns: Scaling) -> list[np.ndarray]:
    """For each column, the standardised values of its large cells, in row order."""
    deviations = np.where(columns.deviations > 0, columns.deviations, np.inf)
    search = partial(_cells_beyond, columns.mean, large_cell_limit(X.shape[0]) * deviations)
    places, centred = map(np.concatenate, X.sum(search) if isinstance(X, Summed) else search(X))
    values = (centred / deviations[places])[np.argsort(places, kind="stable")]
    return np.split(values, np.bincount(places, minlength=len(deviations)).cumsum()[:-1])


def _cells_beyond(mean: np.ndarray, limits: np.ndarray, part: Any) -> tuple[list, list]:
    """The columns of the cells further than `limits` from the mean, and their centred values."""
    xp, mean, limits = namespace(part), beside(mean, part), beside(limits, part)
    columns, values = [], []
    for rows in row_chunks(part.shape[0], part.shape[1], like=part):
        centred = part[rows, :] - mean
        cells = xp.nonzero(xp.reshape(xp.abs(centred) > limits, (-1,)))[0]
        columns.append(to_host(cells) % part.shape[1])
        values.append(to_host(xp.take(xp.reshape(centred, (-1,)), cells)))
    return [np.concatenate(columns)], [np.concatenate(values)]


def permuted_correlations(large: list[np.ndarray], n: int, rng: np.random.Generator) -> np.ndarray:
    """One draw, for `n` rows and these standardised large cells of each column."""
    shares = np.array([cells @ cells for cells in large]) / (n - 1)
    correlations = _normal_correlations(len(large), n, rng)
    correlations *= np.sqrt(np.maximum(1 - np.outer(shares, shares), 0))
    places = np.concatenate([rng.choice(n, len(cells), replace=False) for cells in large])
    used, rows = np.unique(places, return_inverse=True)
    ends = np.cumsum([0, *map(len, large)])
    scattered = csc_array((np.concatenate(large), rows, ends), shape=(len(used), len(large)))
    sums = scattered.sum(axis=0)
    correlations += ((scattered.T @ scattered).toarray() - np.outer(sums, sums) / n) / (n - 1)
    np.fill_diagonal(correlations, 1)
    return correlations


def _normal_correlations(p: int, n: int, rng: np.random.Generator) -> np.ndarray:
    """The correlations of p independent normal columns, from Bartlett's factor of their scatter."""
    rank = min(p, n - 1)
    factor = np.tril(rng.standard_normal((p, rank)))
    np.fill_diagonal(factor[:rank], np.sqrt(rng.chisquare(n - 1 - np.arange(rank))))
    factor /= np.linalg.norm(factor, axis=1, keepdims=True)
    return factor @ factor.T
