"""Compiled walks from the roots of trees to their leaves. A leaf has a negative column."""

import numpy as np

from lowfold.numerics.compiled import compiled


@compiled
def find_leaves(
    X: np.ndarray,
    roots: np.ndarray,
    columns: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """Fill `leaves` (rows × trees), a tree at a time so that its nodes stay in the cache."""
    for tree in range(len(roots)):
        for row in range(len(X)):
            node = roots[tree]
            while columns[node] >= 0:
                node = children[node, int(X[row, columns[node]] > thresholds[node])]
            leaves[row, tree] = node


@compiled
def add_permutation_losses(
    X: np.ndarray,
    table: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    donors: np.ndarray,
    leaves: np.ndarray,
    means: np.ndarray,
    sources: np.ndarray,
    columns: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
    losses: np.ndarray,
) -> None:
    """Add the rise in one tree's squared error as each row takes one predictor from its donor.

    Only a predictor that turns the row off its own path can matter, so the cost does not grow
    with the number of predictors. `sources` gives the predictor that each column encodes.
    """
    last_changed = np.empty(len(losses), np.int64)
    last_changed[:] = -1
    for i in range(len(rows)):
        row, donor, node = rows[i], donors[i], 0
        while columns[node] >= 0:
            column, predictor = columns[node], sources[columns[node]]
            side = int(X[row, column] > thresholds[node])
            if side != int(X[donor, column] > thresholds[node]) and last_changed[predictor] != i:
                last_changed[predictor], other = i, node
                while columns[other] >= 0:
                    source = donor if sources[columns[other]] == predictor else row
                    other = children[other, int(X[source, columns[other]] > thresholds[other])]
                rise = 0.0
                for k in range(table.shape[1]):
                    rise += (table[row, k] - means[other, k]) ** 2
                    rise -= (table[row, k] - means[leaves[i], k]) ** 2
                losses[predictor] += weights[row] * rise
            node = children[node, side]
