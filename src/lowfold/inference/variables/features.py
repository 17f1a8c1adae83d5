"""Expand each column into a few features, and the columns of near-copies into clusters."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from lowfold.inference.variables.strata import Strata
from lowfold.numerics.linalg import orthonormal_basis
from lowfold.numerics.parallel import row_chunks

# A number's normal scores or a label's indicators; a U shape; finer curves; whether the cell is
# missing; and the number itself, which controls but is not tested, since a few rows may rule it.
TREND, BEND, WAVES, GAP, RAW = range(5)
_NUMBER_KINDS = np.array([TREND, BEND, WAVES, WAVES, GAP, RAW])
_MAX_LABELS, _ROWS_PER_LABEL = 100, 5
_TINY = 1e-4


@dataclass(frozen=True)
class Features:
    """Rows of unit length, with each one's column and kind. Those of one of each form a term."""

    values: np.ndarray
    columns: np.ndarray
    kinds: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray, labels: list[int]) -> "Features":
        """Expand a `TableEncoder`'s codes. A constant column has no features."""
        numbers, parts = np.setdiff1d(np.arange(table.shape[1]), labels), []
        for chunk in row_chunks(len(numbers), len(table)) if len(numbers) else []:
            values = _of_numbers(table[:, numbers[chunk]].T)
            column, feature = np.nonzero(values.any(axis=2))
            parts.append((values[column, feature], numbers[chunk][column], _NUMBER_KINDS[feature]))
        for j in labels:
            values = _of_labels(table[:, j])
            parts.append((values, np.full(len(values), j), np.full(len(values), TREND)))
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def loose(cls, values: np.ndarray) -> "Features":
        """Each row as a term of its own. Single-precision `values` are scaled in place."""
        values = values.astype(np.float32, copy=False)
        return cls(_unit(values, values), np.arange(len(values)), np.full(len(values), TREND))

    @property
    def starts(self) -> np.ndarray:
        """Where each term begins."""
        return np.flatnonzero(np.diff(self.columns * (RAW + 1) + self.kinds, prepend=-1))

    def whitened(self, strata: Strata) -> "Features":
        """Whiten in place, since the features are several times the size of the table."""
        for rows in row_chunks(*self.values.shape) if strata.is_grouped else []:
            self.values[rows] = _unit(strata.whiten(self.values[rows]))
        return self

    def take(self, columns: np.ndarray, *kinds: int) -> np.ndarray:
        return self.values[np.isin(self.columns, columns) & np.isin(self.kinds, kinds)].astype(
            float
        )


def merged_indicators(
    table: np.ndarray, labels: list[int], apart: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Undo one-hot encoding, under which each indicator would be hidden by the others.

    A run of columns with a single 1 in each row becomes labels in its first column, and constants.
    Returns the table, and for each column the first of its run. Those `apart` join no run.
    """
    is_binary = np.all((table == 0) | (table == 1), axis=0)
    is_binary[labels], is_binary[apart] = False, False
    owners, merged = np.arange(table.shape[1]), table
    for first in np.flatnonzero(is_binary):
        end, counts = first + 1, table[:, first].copy()
        while end < len(owners) and is_binary[end] and counts.max() <= 1 and not counts.all():
            end, counts = end + 1, counts + table[:, end]
        if owners[first] == first and end > first + 1 and np.all(counts == 1):
            merged = table.copy() if merged is table else merged
            merged[:, first:end], owners[first:end] = 0, first
            merged[:, first] = table[:, first:end].argmax(axis=1)
    return merged, owners


def near_copies(features: Features, n_columns: int, limit: float, apart: np.ndarray) -> np.ndarray:
    """For each column, the leader of its cluster, with which its correlation is over `limit`.

    The columns with the most near-copies lead first, and a follower recruits no others, so chains
    of correlations do not merge. Numbers are compared by their normal scores, and labels by the
    root mean square of their canonical correlations. Those `apart` stay single.
    """
    is_trend = (features.kinds == TREND) & ~np.isin(features.columns, apart)
    trends, leaders = features.values[is_trend], np.arange(n_columns)
    if limit >= 1 or not len(trends):
        return leaders
    starts = np.flatnonzero(np.diff(features.columns[is_trend], prepend=-1))
    columns, edges = features.columns[is_trend][starts], np.append(starts, len(trends))
    sizes = np.diff(edges)

    def are_near(first: int, last: int, since: int = 0) -> np.ndarray:
        squares = trends[edges[first] : edges[last]] @ trends[edges[since] :].T
        np.square(squares, out=squares)
        if len(starts) < len(trends):
            squares = np.add.reduceat(squares, starts[first:last] - edges[first], axis=0)
            squares = np.add.reduceat(squares, starts[since:] - edges[since], axis=1)
            squares /= np.minimum.outer(sizes[first:last], sizes[since:])
        return squares > limit**2

    counts = np.zeros(len(starts), int)
    for part in row_chunks(len(starts), len(trends), min_rows=256):
        near = are_near(part.start, part.stop, part.start)
        counts[part] += np.count_nonzero(near, axis=1)
        counts[part.stop :] += np.count_nonzero(near[:, part.stop - part.start :], axis=0)
    is_free = counts > 1
    for j in np.argsort(-counts, kind="stable")[: is_free.sum()]:
        if is_free[j]:
            members = is_free & are_near(j, j + 1)[0]
            leaders[columns[members]], is_free[members] = columns[j], False
    return leaders


def finer_features(table: np.ndarray, trends: np.ndarray) -> np.ndarray:
    """Products and hinges of a few numeric columns, given as rows, and products of their `trends`.

    They are centred. The knots grow as the cube root of the rows, so that the error of a curve
    shrinks faster than the tests' standard errors.
    """
    n = table.shape[1]
    raw, trends = _standardised(table).astype(np.float32), trends.astype(np.float32)
    levels = np.linspace(0, 1, round(min(n ** (1 / 3), 24)) + 2)[1:-1]
    places = (n * levels).astype(int)
    hinges = [(x, knot) for x in raw for knot in np.setdiff1d(np.sort(x)[places], x.max())]
    pairs = [*combinations_with_replacement(raw, 2), *combinations_with_replacement(trends, 2)]
    values = np.empty((len(hinges) + len(pairs), n), np.float32)
    for row, (x, knot) in zip(values, hinges, strict=False):
        np.maximum(x, knot, out=row)
    for row, (a, b) in zip(values[len(hinges) :], pairs, strict=True):
        np.multiply(a, b, out=row)
    values -= values.mean(axis=1, keepdims=True)
    return values


def _of_numbers(table: np.ndarray) -> np.ndarray:
    """For each row of `table`, the features of `_NUMBER_KINDS`, or zeros for those it lacks."""
    is_missing = np.isnan(table)
    counts = np.maximum(np.sum(~is_missing, axis=1, keepdims=True), 1)
    ranks = rankdata(np.where(is_missing, np.inf, table), axis=1)
    shares = np.where(is_missing, 0.5, (ranks - 0.5) / counts)
    scores, angles = ndtri(shares), np.pi * shares
    shapes = [scores, np.minimum(scores**2, 4), np.cos(3 * angles), np.cos(4 * angles)]
    features: list[np.ndarray] = []
    for shape in shapes:
        shape = _centred(shape, is_missing, counts)
        for earlier in features:
            shape -= earlier * np.sum(earlier * shape, axis=1, keepdims=True)
        features.append(_unit(shape))
    gaps = _unit(is_missing - is_missing.mean(axis=1, keepdims=True))
    # Where the values never vary, whether they are missing is all that the column says.
    is_flat = ~features[0].any(axis=1, keepdims=True)
    raw = _unit(_standardised(table)) * features[1].any(axis=1, keepdims=True)
    stack = [features[0] + gaps * is_flat, *features[1:], gaps * ~is_flat, raw]
    return np.stack(stack, axis=1, dtype=np.float32)


def _of_labels(codes: np.ndarray) -> np.ndarray:
    """Orthonormal contrasts of the commonest labels. A missing one is a label, as are the rest."""
    labels, counts = np.unique(codes := np.nan_to_num(codes, nan=-2), return_counts=True)
    most = np.clip(len(codes) // _ROWS_PER_LABEL, 1, _MAX_LABELS)
    indicators = codes[:, None] == labels[np.argsort(-counts, kind="stable")[:most]]
    return orthonormal_basis(indicators - indicators.mean(axis=0)).T.astype(np.float32)


def _standardised(table: np.ndarray) -> np.ndarray:
    is_missing = np.isnan(table)
    centred = _centred(table, is_missing, np.maximum(np.sum(~is_missing, 1, keepdims=True), 1))
    spreads = centred.std(axis=1, keepdims=True)
    return centred / np.where(spreads > 0, spreads, 1)


def _centred(values: np.ndarray, is_missing: np.ndarray, counts: np.ndarray) -> np.ndarray:
    means = values.sum(axis=1, keepdims=True, where=~is_missing) / counts
    return np.where(is_missing, 0, values - means)


def _unit(values: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    lengths = np.sqrt(np.vecdot(values, values))[:, None]
    return np.divide(values, np.where(lengths > _TINY, lengths, np.inf), out=out)
