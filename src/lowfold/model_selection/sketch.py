"""A table and its y as a few plain matrices, for quick checks before any model is fitted."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import rankdata

from lowfold.preprocessing.table_encoder import TableEncoder, filled

# The level of each test, which its columns share by Bonferroni's rule.
LEVEL = 0.005
# Fewer clusters than this are kinds of row, such as species, and not a sample of units.
MIN_CLUSTERS = 10
_MAX_FEATURES, _MAX_OUTPUTS = 200, 20


@dataclass(frozen=True)
class Sketch:
    """Each matrix is made when it is first asked for, and of a wide table holds some columns."""

    table: Any
    y: Any
    classes: bool

    @cached_property
    def encoder(self) -> TableEncoder:
        return TableEncoder.of(self.table)

    @cached_property
    def values(self) -> np.ndarray:
        return self.encoder(self.table)

    @cached_property
    def number_columns(self) -> np.ndarray:
        """The positions in the table of the `numbers`."""
        kept = np.setdiff1d(np.arange(self.values.shape[1]), list(self.encoder.labels))
        return _some(kept, _MAX_FEATURES)

    @cached_property
    def numbers(self) -> np.ndarray:
        """The columns that are not labels, without gaps."""
        kept = self.number_columns
        return filled(self.values if len(kept) == self.values.shape[1] else self.values[:, kept])

    @cached_property
    def targets(self) -> np.ndarray:
        """The indicators of y's classes or its columns, or for want of a y those of X."""
        if self.classes:
            return _indicators(pd.factorize(np.asarray(self.y))[0])
        y = self.numbers if self.y is None else np.asarray(self.y, float).reshape(len(self.y), -1)
        return y[:, _some(np.arange(y.shape[1]), _MAX_OUTPUTS)]

    @cached_property
    def outputs(self) -> np.ndarray:
        """The `targets`, with numbers as normal scores."""
        return self.targets if self.classes else normal_scores(self.targets)

    def features(self, rows: np.ndarray) -> np.ndarray:
        """Some rows' numbers, beside the indicators of their commonest labels."""
        labels = _some(np.array(list(self.encoder.labels), int), _MAX_FEATURES)
        codes = (pd.factorize(self.values[rows, j], use_na_sentinel=False)[0] for j in labels)
        return np.hstack([self.numbers[rows], *map(_indicators, codes)])


def normal_scores(values: np.ndarray) -> np.ndarray:
    """Each column's ranks as Gaussian quantiles, so that no far-out value decides a check."""
    return ndtri((rankdata(values, axis=0) - 0.5) / len(values))


def n_distinct(values: np.ndarray) -> np.ndarray:
    """The number of values in each column."""
    return 1 + (np.diff(np.sort(values, axis=0), axis=0) > 0).sum(axis=0)


def _indicators(codes: np.ndarray) -> np.ndarray:
    commonest = np.argsort(-np.bincount(codes), kind="stable")[:_MAX_OUTPUTS]
    return (codes[:, None] == (commonest[:1] if len(commonest) == 2 else commonest)).astype(float)


def _some(positions: np.ndarray, most: int) -> np.ndarray:
    return positions[:: len(positions) // (most + 1) + 1]
