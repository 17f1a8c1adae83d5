"""The principal curve's model on a tree, fitted so that it does not wind through wide noise."""

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from lowfold.decomposition.manifolds.model import SplineModel, WeightedPoints
from lowfold.decomposition.manifolds.skeleton import Skeleton
from lowfold.decomposition.manifolds.tree_grid import TreeGrid
from lowfold.numerics.splines import SplineGrid

# At 2 many zigzags remain, and at 5 short branches of noisy trees contract too.
_TEMPERATURE = 3


@dataclass(frozen=True)
class TreeModel(SplineModel):
    """A `SplineModel` on a `TreeGrid`."""

    def step(self, rows: WeightedPoints, grid: SplineGrid | None = None) -> tuple[Self, float]:
        """A step at inflated noise that moves the tree, then a plain one that measures the noise.

        Where the rows spread widely across a branch, a tree that zigzags through them is as likely
        as a straight one with more noise, so plain EM keeps whichever it began with. Inflated noise
        contracts such zigzags, and leaves structure that stands clear of the noise.
        """
        hot = SplineModel.step(replace(self, noise=_TEMPERATURE * self.noise), rows, grid)[0]
        cooled = replace(
            hot, noise=self.noise, outlier_share=self.outlier_share, evidence=self.evidence
        )
        return SplineModel.step(cooled, rows)

    def skeleton(self, edges_per_cell: int = 1) -> Skeleton:
        """The splines as straight edges."""
        return cast(TreeGrid, self.grid).skeleton(self.spline.coefficients, edges_per_cell)

    @staticmethod
    def _constrained(variances: np.ndarray, dof: np.ndarray) -> np.ndarray:
        # Noise that had to decrease would force the tree along any later axis that is wide.
        return variances

    @staticmethod
    def _squared_slopes(centres: np.ndarray, grid: SplineGrid) -> np.ndarray:
        return cast(TreeGrid, grid).slopes(centres) ** 2
