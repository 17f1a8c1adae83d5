"""The gradient outer product from a linear inverse regression in each section of the rows."""

from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from lowfold.numerics.linalg import leading_eigenpairs
from lowfold.numerics.moments import Moments, moments
from lowfold.preprocessing.target import Target
from lowfold.supervised.inverse.candidates import average, save_candidate, sir_candidate
from lowfold.supervised.inverse.slices import SliceMeans, SliceMoments, slice_codes, slices_of

_N_ROUNDS = 3
# This many rows, in a random order, are enough to place a cut.
_AXIS_ROWS = 5000
# Sections are thin along the very directions that matter, so more than this would flatten them.
_POOLED_ROWS = 0.25
# The indicators of classes sum to 1, so their covariance is singular.
_ROUNDING = 1e-10


class Cut(NamedTuple):
    """Some rows, and the two parts into which they were cut, if they were."""

    rows: np.ndarray
    parts: list["Cut"]


def sectioned_candidate(
    z: np.ndarray, targets: Target, n_sections: int, n_slices: int
) -> np.ndarray:
    """The outer product over sections that are cut across the directions on which y depends.

    Cuts in other directions would leave y as curved in each section as it is overall. The first
    directions come from slice means and covariances, and later ones from the last round.
    """
    sections = Sections(z, z.T @ z / len(z), targets, targets.numbers(), n_slices)
    if n_sections == 1:
        return sections.outer_product(Cut(np.arange(len(z)), []))[0]
    # Cutting the codes again keeps many classes from costing a covariance each.
    coarse = (slice_codes(column, "continuous", max(n_slices, 5)) for column in targets.columns.T)
    slices = (SliceMoments.of(z, codes) for codes in coarse)
    metric = average(sir_candidate(each) + save_candidate(each) for each in slices)
    for _ in range(_N_ROUNDS):
        values, vectors = leading_eigenpairs(metric, rtol=1e-10)
        if len(values) == 0:  # y is constant
            break
        # The low power lets weak directions be cut too, and so be found.
        metric = sections.outer_product(bisect(z @ (vectors * values**0.25), n_sections))[0]
    return metric


def bisect(positions: np.ndarray, n_sections: int) -> Cut:
    """The tree of sections, from cutting the largest in turn across its longest axis."""
    root = Cut(np.arange(len(positions)), [])
    sections = [root]
    for _ in range(n_sections - 1):
        # Equal sizes are settled by the first row, as the sign of an axis is arbitrary.
        sections.sort(key=lambda section: (len(section.rows), section.rows[0]))
        rows, parts = sections.pop()
        total = moments(positions[rows[:_AXIS_ROWS]])
        axis = leading_eigenpairs(total.scatter)[1][:, 0]
        above = (positions @ axis)[rows] > total.mean @ axis
        parts += [Cut(part, []) for part in (rows[above], rows[~above]) if len(part)]
        sections += parts
    return root


class Sections(NamedTuple):
    """Whitened rows with their `overall` covariance, and their response, also as `numbers`."""

    z: np.ndarray
    overall: np.ndarray
    targets: Target
    numbers: np.ndarray
    n_slices: int

    def outer_product(self, cut: Cut) -> tuple[np.ndarray, Moments]:
        """The sum over a cut's sections, and the joint moments of their rows and `numbers`.

        A mean squared gradient is at least the square of the mean gradient. So along a direction
        in which the parts show less than a plane through them all, y jumps between them, as it does
        between classes that lie far apart. There the plane's slope is taken.
        """
        if not cut.parts:
            joint = moments(np.hstack([self.z[cut.rows], self.numbers[cut.rows]]))
            return self._of_slices(cut.rows, joint), joint
        products, joints = zip(*map(self.outer_product, cut.parts), strict=True)
        total, joint = sum(products), reduce(add, joints)
        values, vectors = np.linalg.eigh(self._of_plane(joint) - total)
        return total + vectors * np.maximum(values, 0) @ vectors.T, joint

    def _of_slices(self, rows: np.ndarray, joint: Moments) -> np.ndarray:
        """m σ² Σ⁻¹ Ω Σ⁻¹ for one section, averaged over the columns of the response."""
        (n, q), part, local = self.z.shape, self.z[rows], self.targets.take(rows)
        variances, total = local.numbers().var(axis=0), np.zeros((q, q))
        if local.kind == "classes":
            variances = variances.sum(keepdims=True)
        for codes, variance in zip(slices_of(local, self.n_slices), variances, strict=True):
            slices = SliceMeans.about(part, codes, joint.mean[:q])
            slopes = np.linalg.solve(self._covariance(joint), slices.means.T).T
            total += len(rows) / n * variance * sir_candidate(SliceMeans(slices.shares, slopes))
        return total / local.columns.shape[1]

    def _of_plane(self, joint: Moments) -> np.ndarray:
        """The same from a least-squares plane, which needs no further look at the rows."""
        (n, q), covariance = self.z.shape, joint.covariance()
        slopes, of_y = (
            np.linalg.solve(self._covariance(joint), covariance[:q, q:]),
            covariance[q:, q:],
        )
        weights = np.eye(len(of_y)) / len(of_y)
        if self.targets.kind == "classes":
            weights = of_y.trace() * np.linalg.inv(of_y + _ROUNDING * np.eye(len(of_y)))
        return joint.weight / n * slopes @ weights @ slopes.T

    def _covariance(self, joint: Moments) -> np.ndarray:
        """Σ, pooled with a fraction of a row of the overall one, since a column may be constant.

        It also gets the ridge that the whitening gave the overall covariance.
        """
        q, trust = len(self.overall), joint.weight / (joint.weight + _POOLED_ROWS)
        return np.eye(q) + trust * (joint.covariance()[:q, :q] - self.overall)
