"""A response as the scalar columns over which a candidate matrix is averaged."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lowfold.supervised.inverse.slices import slice_codes
from lowfold.validation import TargetType, check_choice, check_labels, check_numbers, target_type


@dataclass(frozen=True)
class Targets:
    """One column of class codes, or any number of columns of numbers.

    Several columns are standardised, so that each has the same say.
    """

    kind: TargetType
    columns: np.ndarray
    classes: np.ndarray | None = None

    @classmethod
    def read(cls, y: Any, n_rows: int, target: str) -> "Targets":
        """Check `y` as the kind that `target` names, or that it looks like."""
        check_choice("target", target, ["auto", "continuous", "classes"])
        kind = target_type(y) if target == "auto" and y is not None else target
        if kind == "classes":
            classes, codes = check_labels(y, n_rows)
            return cls("classes", codes[:, None], classes)
        columns = check_numbers(y, n_rows).reshape(n_rows, -1)
        if columns.shape[1] > 1:
            varies = np.ptp(columns, axis=0) > 0
            kept = columns[:, varies]
            columns = (kept - kept.mean(axis=0)) / kept.std(axis=0) if kept.size else columns[:, :1]
        return cls("continuous", columns)

    def take(self, rows: np.ndarray) -> "Targets":
        return replace(self, columns=self.columns[rows])

    def slices(self, n_slices: int) -> list[np.ndarray]:
        """The slice codes of each column."""
        return [slice_codes(column, self.kind, n_slices) for column in self.columns.T]

    def numbers(self) -> np.ndarray:
        """The centred columns or class indicators. Of two classes, only the second has one."""
        table = self.columns
        if self.kind == "classes":
            present = np.unique(table)
            table = (table == (present if len(present) > 2 else present[-1:])).astype(float)
        table = table - table[0]  # so that a constant column becomes exactly zero
        return table - table.mean(axis=0)

    def key(self) -> np.ndarray:
        """A number for each row that differs where the responses do."""
        return self.columns @ np.exp(np.linspace(0, 1, self.columns.shape[1]))
