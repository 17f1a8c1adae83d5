"""A response as the scalar columns over which a candidate matrix is averaged."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lowfold.model_selection.clustering import Clustering, design_effect, of_rows
from lowfold.supervised.inverse.slices import edges_of, slice_codes
from lowfold.validation import TargetType, check_choice, check_labels, check_numbers, target_type


@dataclass(frozen=True)
class Scaling:
    """Standardises the `kept` columns of a response."""

    kept: np.ndarray
    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, columns: np.ndarray) -> "Scaling":
        kept = np.flatnonzero(np.ptp(columns, axis=0) > 0)
        if not kept.size:
            return cls(np.array([0]), np.zeros(1), np.ones(1))
        varying = columns[:, kept]
        return cls(kept, varying.mean(axis=0), varying.std(axis=0))

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        return (columns[:, self.kept] - self.mean) / self.scale


@dataclass(frozen=True)
class Centring:
    """Centres columns of numbers, or the indicators of some class `codes`."""

    origin: np.ndarray
    mean: np.ndarray
    codes: np.ndarray | None = None

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        table = columns if self.codes is None else columns == self.codes
        return table - self.origin - self.mean


@dataclass(frozen=True)
class Targets:
    """One column of class codes, or any number of columns of numbers.

    Several columns are standardised, so that each has the same say. `n_outliers` counts the points
    of a space that were pulled in.
    """

    kind: TargetType
    columns: np.ndarray
    classes: np.ndarray | None = None
    scaling: Scaling | None = None
    clustering: Clustering | None = None
    n_outliers: int = 0

    @classmethod
    def read(cls, y: Any, n_rows: int, target: str) -> "Targets":
        """Check `y` as the kind that `target` names, or that it looks like."""
        check_choice("target", target, ["auto", "continuous", "classes"])
        kind = target_type(y) if target == "auto" and y is not None else target
        if kind == "classes":
            classes, codes = check_labels(y, n_rows)
            return cls("classes", codes[:, None], classes)
        columns = check_numbers(y, n_rows).reshape(n_rows, -1)
        if columns.shape[1] == 1:
            return cls("continuous", columns)
        scaling = Scaling.of(columns)
        return cls("continuous", scaling(columns), scaling=scaling)

    def encode(self, y: Any) -> np.ndarray:
        """The `columns` for some rows of the y that was read."""
        if self.classes is not None:
            return pd.Index(self.classes).get_indexer(np.asarray(y).ravel())[:, None]
        columns = check_numbers(y, len(y)).reshape(len(y), -1)
        return columns if self.scaling is None else self.scaling(columns)

    def take(self, rows: np.ndarray | slice) -> "Targets":
        return replace(self, columns=self.columns[rows], clustering=of_rows(self.clustering, rows))

    def clustered(
        self, groups: np.ndarray | None, X: np.ndarray, rows: np.ndarray | slice
    ) -> "Targets":
        """The response with the clustering of its `groups`, given these `rows` of X."""
        if groups is None:
            return self
        return replace(self, clustering=Clustering.of(groups, X, self.take(rows).numbers(), rows))

    def effective_size(self, n_distinct: float) -> float:
        """The effective sample size."""
        return min(n_distinct, len(self.columns) / design_effect(self.clustering))

    def slices(self, n_slices: int) -> list[np.ndarray]:
        """The slice codes of each column."""
        return [slice_codes(column, self.kind, n_slices) for column in self.columns.T]

    def edges(self, n_slices: int) -> list[np.ndarray]:
        """The largest value in each slice but the last, for each column."""
        return [edges_of(column, self.kind, n_slices) for column in self.columns.T]

    def numbers(self) -> np.ndarray:
        """The centred columns or class indicators. Of two classes, only the second has one."""
        return self.centring()(self.columns)

    def centring(self) -> Centring:
        """The map from any rows of `columns` to their `numbers`."""
        if self.kind == "classes":
            shares = np.bincount(self.columns[:, 0]) / len(self.columns)
            present = np.flatnonzero(shares)
            codes = present if len(present) > 2 else present[-1:]
            return Centring(np.zeros(len(codes)), shares[codes], codes)
        origin = self.columns[0].copy()  # so that a constant column becomes exactly zero
        return Centring(origin, (self.columns - origin).mean(axis=0))

    def key(self) -> np.ndarray:
        """A number for each row that differs where the responses do."""
        return self.columns @ np.exp(np.linspace(0, 1, self.columns.shape[1]))
