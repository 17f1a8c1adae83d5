"""The columns of a sparse matrix that are related to y on their own, in any way.

Each is judged by 2 × 2 tables: some range of its values against a class, or a range of y. The
likelihood ratio bounds such a table's tail however small its counts, where Pearson's χ² would take
three cells of a rare class for a discovery.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import xlogy
from scipy.stats import rankdata

from lowfold.model_selection.effective_size import design_effects
from lowfold.numerics.sparse import column_sums, major_parts
from lowfold.partitions.limits import PART_ENTRIES

# Bonferroni's level. The bound exceeds a tail this far out about sevenfold, so the rate is near 1%.
_LEVEL = 0.05
# Non-zero cells fall in four bins. These unions of them show trends, peaks and troughs.
_RANGES = np.array(
    [
        [1, 1, 1, 1],
        [1, 0, 0, 0],
        [1, 1, 0, 0],
        [0, 0, 1, 1],
        [0, 0, 0, 1],
        [0, 1, 1, 0],
        [1, 0, 0, 1],
    ]
)
# With groups, this many candidates for each place have their design effects measured.
_CANDIDATES = 5


def best_markers(
    X: Any,
    spread: tuple[np.ndarray, np.ndarray],
    marks: np.ndarray,
    residuals: np.ndarray | None,
    groups: np.ndarray | None,
    count: int,
) -> np.ndarray:
    """Up to `count` columns that beat chance, the best first. The marks take turns to choose.

    Parameters
    ----------
    X : CSR matrix of shape (n, p)
    spread : tuple
        The `column_scatter` of X.
    marks : ndarray of shape (n, m)
        Indicators of sets of rows, such as classes.
    residuals : ndarray of shape (n, m) or None
        What covariates leave of the marks. A column must then be related to these as well.
    """
    evidence = _evidence(X, spread, marks, residuals)
    limit = np.log(evidence.size * len(_RANGES) / _LEVEL)
    columns = _in_turns(evidence, limit)[: count if groups is None else _CANDIDATES * count]
    if groups is None or not len(columns):
        return columns
    cells, step = X[:, columns].tocsc(), max(1, PART_ENTRIES // X.shape[0])
    parts = (cells[:, i : i + step].toarray().astype(float) for i in range(0, len(columns), step))
    effects = np.concatenate([design_effects(part, marks, groups) for part in parts])
    return columns[_in_turns(evidence[columns] / effects[:, None], limit)[:count]]


def _in_turns(evidence: np.ndarray, limit: float) -> np.ndarray:
    """Order those that pass by their best rank for any mark, so that a rare class has its say."""
    passed = np.flatnonzero(evidence.max(axis=1) > limit)
    evidence = evidence[passed]
    ranks = np.where(evidence > limit, rankdata(-evidence, "min", axis=0), np.inf).min(axis=1)
    return passed[np.lexsort([-evidence.max(axis=1), ranks])]


def _evidence(
    X: Any, spread: tuple[np.ndarray, np.ndarray], marks: np.ndarray, residuals: np.ndarray | None
) -> np.ndarray:
    """The greatest log likelihood ratio of each column with each mark."""
    (n, m), totals = marks.shape, marks.sum(axis=0)
    outputs = np.column_stack([np.ones(n), marks, *([] if residuals is None else [residuals])])
    sums, best = _sums_by_bin(X, spread, outputs), np.zeros((X.shape[1], m))
    for bins in _RANGES:
        size, both, rest = np.split(bins @ sums, [1, m + 1], axis=1)
        cells = both, size - both, totals - both, n - size - totals + both
        ratios = sum(map(_n_log_n, cells)) + _n_log_n(n)
        ratios -= _n_log_n(size) + _n_log_n(n - size) + _n_log_n(totals) + _n_log_n(n - totals)
        if residuals is not None:
            variances = size * (1 - size / n) * residuals.var(axis=0)
            ratios = np.minimum(ratios, rest**2 / (2 * variances + 1e-9))
        np.maximum(best, ratios, out=best)
    return best


def _n_log_n(counts: Any) -> Any:
    return xlogy(counts, counts)


def _sums_by_bin(X: Any, spread: tuple[np.ndarray, np.ndarray], outputs: np.ndarray) -> np.ndarray:
    """The sums of the `outputs` over the rows of each bin of each column: (p, 4, n_outputs).

    The bins meet at the mean of the column's non-zero cells, and one deviation to either side.
    """
    (n, p), (mean, scatter) = X.shape, spread
    counts = np.maximum(column_sums(X)[0], 1)
    centre = n * mean / counts
    variance = (scatter - (n - counts) * mean**2) / counts - (centre - mean) ** 2
    unit, sums = np.sqrt(np.maximum(variance, 0)), np.zeros((4 * p, outputs.shape[1]))
    for rows in major_parts(X, max(2**20, 4 * p)):
        part = X[rows]
        part.eliminate_zeros()
        columns = part.indices.astype(np.intp)
        cells, units = part.data - centre[columns], unit[columns]
        bins = 4 * columns + (cells > -units) + (cells > 0) + (cells > units)
        binned = csr_array((np.ones(len(bins)), bins, part.indptr), shape=(part.shape[0], 4 * p))
        sums += binned.T @ outputs[rows]
    return sums.reshape(p, 4, -1)
