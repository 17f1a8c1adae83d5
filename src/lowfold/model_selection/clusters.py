"""Units whose rows share values exactly, in a table that has lost its identifier."""

from collections.abc import Iterator
from functools import reduce

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from lowfold.model_selection.effective_size import intraclass_correlations
from lowfold.model_selection.leakage import PLAIN_CORRELATION
from lowfold.model_selection.sketch import MIN_CLUSTERS, n_distinct, normal_scores

_HEAD_ROWS, _MAX_COLUMNS, _SEEDS = 20_000, 30, 3
# Rows that share some columns must share the next this many times more often than chance.
_LIFT = 2
# A column that spares this share of the tied pairs tells apart units that were alike by chance.
_MOSTLY_SPARED = 0.9
# A column with more distinct values than this share of its rows repeats only through rounding.
_MOST_DISTINCT = 0.95
# Columns with this rank correlation are one measurement, but for rounding.
_SAME_RANKS = 0.999


def nested_partitions(values: np.ndarray) -> Iterator[np.ndarray]:
    """Group the rows by columns that repeat together, as a patient's age, height and weight do."""
    head = values[:_HEAD_ROWS]
    counts = n_distinct(head)
    repeating = np.flatnonzero((counts > 1) & (counts < _MOST_DISTINCT * len(head)))
    finest = repeating[np.argsort(-counts[repeating], kind="stable")][:_MAX_COLUMNS]
    finest = finest[~repeats_ranks(head[:, finest])]
    columns = [_codes(head[:, j]) for j in finest]
    # A column whose every value comes in one run of rows may itself be the lost identifier.
    in_runs = [j for j in range(_SEEDS, len(columns)) if (np.diff(columns[j]) >= 0).all()]
    seeds = [*range(len(columns))[:_SEEDS], *in_runs[:_SEEDS]]
    for chosen in filter(None, dict.fromkeys(_nested(columns, seed) for seed in seeds)):
        yield reduce(crossed, (_codes(values[:, j]) for j in finest[list(chosen)]))


def repeats_ranks(values: np.ndarray) -> np.ndarray:
    """Mark the columns that are monotone functions of an earlier one, as log x is of x."""
    ranks = rankdata(np.nan_to_num(values, nan=np.inf), axis=0) - (len(values) + 1) / 2
    ranks /= np.linalg.norm(ranks, axis=0) + 1e-300
    return np.triu(np.abs(ranks.T @ ranks) > _SAME_RANKS, 1).any(axis=0)


def _nested(columns: list[np.ndarray], seed: int) -> tuple[int, ...]:
    """The columns that units share, found by splitting the seed's groups as little as can be."""
    groups = columns[seed]
    chances = np.array([_tied_share(column) for column in columns])
    while tied := _tied_share(groups):
        splits = [crossed(groups, column) for column in columns]
        spared = np.array([_tied_share(each) for each in splits]) / tied
        is_nested = spared > _LIFT * chances
        is_shared, spared = spared == 1, np.where(is_nested & (spared < 1), spared, 0)
        has_units = (is_nested & is_shared).sum() > 1 and groups.max() >= MIN_CLUSTERS - 1
        if has_units and spared.max() < _MOSTLY_SPARED:
            return tuple(np.flatnonzero(is_shared))
        if not spared.any():
            break
        groups = splits[spared.argmax()]
    return ()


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
    counts = n_distinct(head)
    is_code = (counts >= MIN_CLUSTERS) & (counts <= len(head) / 2)
    is_code &= ~(head % 1 > 0).any(axis=0)
    traits = normal_scores(traits) if is_code.any() else traits
    for j in np.flatnonzero(is_code)[:_MAX_COLUMNS]:
        shares = intraclass_correlations(traits, _codes(head[:, j]))
        # A count that measures something is itself correlated with what goes with it.
        ranks = normal_scores(np.nan_to_num(head[:, j]))
        smooth = (ranks @ traits) ** 2 / (ranks @ ranks * np.sum(traits**2, axis=0) + 1e-300)
        if (others := smooth < 0.999).any() and np.median(
            (shares - smooth)[others]
        ) > PLAIN_CORRELATION:
            yield _codes(values[:, j])


def _tied_share(codes: np.ndarray) -> float:
    """The share of the pairs of rows that have one code."""
    sizes = np.bincount(codes).astype(float)
    return float(sizes @ (sizes - 1) / (len(codes) * (len(codes) - 1.0)))
