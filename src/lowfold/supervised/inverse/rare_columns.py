"""Set aside columns that vary in too few rows to show their own scale.

A fit that is free of units divides each column by its spread. If a few faint values are all that
the spread rests on, as in a pixel at the corner, an ordinary value in a new row swamps the score.
"""

from collections.abc import Callable

import numpy as np

from lowfold.supervised.inverse.whitening import PLENTY

# A rare column has one value in all but this many rows, and in all but this share of them.
# More rows than two bring little safety, and cost a sparse table some of its signal.
_MAX_ROWS, _MAX_SHARE = 2, 0.05
# Among fewer columns than this, each was chosen on purpose and may be asked for as a direction.
_MIN_COLUMNS = 20
_LEVEL = 0.01


def without_rare_columns(
    X: np.ndarray, outputs: Callable[[], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """`X`, or, if its rows are scarce, a copy in which the rare columns are constant.

    Also gives the number of odd cells that each column has lost.

    A column stays if it is a flag whose value repeats, or if it clearly bears on a column of the
    centred `outputs`. All stay if most are rare, since a sparse table has little else.
    """
    (n, p), lost = X.shape, np.zeros(X.shape[1], int)
    if p < _MIN_COLUMNS or not 1 / _MAX_SHARE <= n < PLENTY * p:
        return X, lost
    usual = np.sort(X[: 2 * _MAX_ROWS + 1], axis=0)[_MAX_ROWS]
    counts = np.count_nonzero(usual != X, axis=0)
    is_common = counts > min(_MAX_ROWS, _MAX_SHARE * n)
    rare, n_common = np.flatnonzero((counts > 0) & ~is_common), is_common.sum()
    if not 0 < len(rare) < n_common or n >= PLENTY * n_common:
        return X, lost
    offsets = X[:, rare].astype(np.float64) - usual[rare]
    offsets /= np.abs(offsets).max(axis=0)
    is_indicator = (counts[rare] > 1) & (np.abs(offsets.sum(axis=0)) == counts[rare])
    Y = outputs()
    squares, chance = (offsets.T @ Y) ** 2, np.outer(np.sum(offsets**2, axis=0), Y.var(axis=0))
    # A normal score's square rarely passes this in any of so many tests.
    bound = 2 * np.log(p * max(Y.shape[1], 1) / _LEVEL)
    idle = rare[~is_indicator & ~np.any(squares > bound * chance, axis=1)]
    if not len(idle):
        return X, lost
    muted = X.copy()
    muted[:, idle] = X[:, idle].mean(axis=0, dtype=np.float64)
    lost[idle] = counts[idle]
    return muted, lost
