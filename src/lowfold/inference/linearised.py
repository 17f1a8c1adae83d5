"""A Fréchet regression's data as two tables of numbers, on which inference is linear algebra."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lowfold.frechet.base import FrechetRegressor, encoding_of, read_rows
from lowfold.frechet.predictors import Encoding
from lowfold.inference.dependence import independent_units
from lowfold.inference.resampling import Units
from lowfold.spaces import Space
from lowfold.validation import column_names, paired_in_memory


@dataclass(frozen=True)
class Study:
    """Checked predictors and responses, as a Fréchet regression reads them.

    Attributes
    ----------
    model : FrechetRegressor
        A copy that knows the columns and its `space_`, but is not fitted.
    encoding : Encoding
    design : ndarray of shape (n, n_encoded)
        The numeric columns, then an indicator of every level but the first of the others.
    names : list of str
        The names of the columns of X.
    points : ndarray of shape (n, ...)
    units : Units
        The groups, or else blocks of time. Without either, a row and its copies are one unit.
    """

    model: FrechetRegressor
    encoding: Encoding
    design: np.ndarray
    names: list[str]
    points: np.ndarray
    units: Units

    @classmethod
    def of(cls, model: Any, X: Any, y: Any, groups: Any = None, time: Any = None) -> "Study":
        """Read the data with the settings of `model`, which may be fitted or not."""
        if not isinstance(model, FrechetRegressor):
            raise TypeError(
                "model must be a Fréchet regression, such as GlobalFrechetRegression(space), "
                f"not {model!r:.80}."
            )
        X, y, groups, time = paired_in_memory(X, y, groups, time)
        model, (design, points, _, _) = read_rows(model, X, y)
        encoding = encoding_of(model)
        numbered = (f"x{j}" for j in range(len(encoding.is_categorical)))
        names = [str(name) for name in column_names(X) or numbered]
        units = independent_units(design, points, groups, time)
        return cls(model, encoding, design, names, points, units)

    def grouped_by(self, groups: np.ndarray) -> "Study":
        """The same rows, in other units."""
        return replace(self, units=Units.of(groups, self.points, self.design))

    @property
    def sources(self) -> np.ndarray:
        """The position in X of the column behind each encoded one."""
        return self.encoding.sources

    @property
    def space(self) -> Space:
        return self.model.space_

    def encode(self, X: Any) -> np.ndarray:
        """Other rows, in the columns of `design`."""
        return self.encoding(self.model, X)
