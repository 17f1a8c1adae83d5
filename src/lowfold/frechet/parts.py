"""Sums over predictors, points and weights that are visited part by part."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lowfold.arrays import is_lazy, to_host
from lowfold.partitions import Partitions, is_partitioned
from lowfold.validation import (
    as_pandas,
    check_sample_weight,
    require_same_length,
    require_target,
)


def sum_of_parts(function: Callable[..., Any], X: Any, y: Any, weights: Any = None) -> Any:
    """Add up ``function(X, y, weights)`` over unchecked parts of the rows.

    The parts are those of whichever of X and y is cut more finely, so that neither is gathered.
    If both are in memory there is one part.
    """
    require_target(y)
    if not (is_partitioned(X) or is_partitioned(y)):
        return function(X, y, weights)
    if _fineness(X) >= _fineness(y):
        return Partitions(X).sum(function, y, weights, raw=True)
    X = as_pandas(X)  # whose slices keep their names
    points = Partitions(y, stack=True)
    require_same_length(len(Partitions(X)) if is_lazy(X) else np.shape(X)[0], len(points))
    return points.sum(partial(_swapped, function), X, weights, raw=True)


def _fineness(table: Any) -> tuple[int, int]:
    """A rank: Dask's tables by their partitions, then maps and devices' by size, then the rest."""
    if is_lazy(table):
        return 2, table.numblocks[0] if hasattr(table, "chunks") else table.npartitions
    return (1, int(np.prod(table.shape))) if is_partitioned(table) else (0, 0)


def _swapped(function: Callable[..., Any], y: Any, X: Any, weights: Any) -> Any:
    return function(X, y, weights)


def weights_of_part(weights: Any, n_rows: int) -> np.ndarray:
    """Checked weights, which in one part may all be zero."""
    weights = to_host(weights)
    if weights is not None and not np.asarray(weights, np.float64).any():
        return np.zeros(n_rows)
    return check_sample_weight(weights, n_rows)


def require_weight(total: float) -> None:
    """Raise the usual error if no part had any weight."""
    check_sample_weight([total], 1)
