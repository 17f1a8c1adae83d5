"""Lone rows far from the rest, whose squares would outweigh a whole series."""

import numpy as np

# Of the rows in a window of five, two are on a row's own side of any step.
_WINDOW = 5
# A spike is this many times as far from its neighbours as all but this share of the rows are.
_RATIO, _RARE_SHARE = 2, 0.05


def winsorised(table: np.ndarray, min_size: int) -> np.ndarray:
    """Pull each spike of one or two rows toward its neighbours in time. Steps stay as they are.

    Fewer than `min_size` rows cannot be a segment, so that many may always be spikes.
    """
    rows = np.arange(len(table))
    windows = np.clip(rows - _WINDOW // 2, 0, len(table) - _WINDOW) + np.arange(_WINDOW)[:, None]
    distances = np.array([np.linalg.norm(table[others] - table, axis=1) for others in windows])
    # The nearest is the row itself, and the next may be the other of a pair.
    choices = np.argsort(distances, axis=0, kind="stable")[2]
    gaps, anchors = distances[choices, rows], windows[choices, rows]
    rank = max(min_size, int(_RARE_SHARE * np.count_nonzero(gaps)))
    limit = _RATIO * np.sort(gaps)[-rank]
    far = np.flatnonzero(gaps > limit)
    table = table.copy()
    inner = table[anchors[far]]
    table[far] = inner + (table[far] - inner) * (limit / gaps[far, None])
    return table
